"""Reads and writes on one node, each shown to the oracle.

`try_get` and `try_put` say whether the node served. `get` and `put` repeat until it does.
"""

from functools import partial

from placement.testing.migration.disk import PowerCut
from placement.testing.migration.history import Value
from placement.testing.migration.runtime import Runtime
from placement.vbuckets.moving import Refusal


def try_get(runtime: Runtime, name: str, vbucket: int, key: bytes) -> bool:
    value = runtime.call(name, runtime.running[name].get, vbucket, key)
    runtime.note("{} is asked for {} in vbucket {}: {}", name, key, vbucket, value)
    if isinstance(value, Refusal | PowerCut):
        return False
    runtime.oracle.check_read(name, vbucket, key, value)
    return True


def try_put(
    runtime: Runtime, name: str, vbucket: int, key: bytes, value: Value, durable: bool = True
) -> bool:
    history = runtime.oracle.history[vbucket]
    runtime.note("{} is given {} = {} in vbucket {}", name, key, value, vbucket)
    history.attempted(key, value)
    put = runtime.running[name].put
    outcome = runtime.call(name, put, vbucket, key, value, durable, runtime.now)
    history.under_way = None
    if isinstance(outcome, Refusal):
        runtime.note("{} refuses: {}", name, outcome.value)
        history.refused(key)
    elif outcome is None:
        if durable:
            history.acknowledged(key)
        runtime.oracle.check_node(name, vbucket)
    return outcome is None


def get(runtime: Runtime, name: str, vbucket: int, key: bytes) -> None:
    served = partial(try_get, runtime, name, vbucket, key)
    problem = f"{name} refuses reads of its vbucket {vbucket}"
    runtime.wait_until_right("K2", lambda: None if served() else problem)


def put(runtime: Runtime, name: str, vbucket: int, key: bytes, value: Value) -> None:
    served = partial(try_put, runtime, name, vbucket, key, value)
    problem = f"{name} refuses writes to its vbucket {vbucket}"
    runtime.wait_until_right("K2", lambda: None if served() else problem)
