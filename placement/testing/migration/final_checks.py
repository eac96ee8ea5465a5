"""The checks that end every run, once the rebalance and the faults are over."""

from placement.testing.migration.data import ODD_ITEMS
from placement.testing.migration.oracle import RuleBrokenError
from placement.testing.migration.requests import get, put
from placement.testing.migration.runtime import Runtime
from placement.vbuckets import VBucketMap
from placement.vbuckets.moving import Refusal

KEY = b"probe"


def check_service(runtime: Runtime, target: VBucketMap) -> None:
    """Read and write every vbucket, so that a node which refuses everything is caught."""
    oracle, runtime.network.perfect = runtime.oracle, True
    actives = {v: chain[0] for v, chain in enumerate(target.chains) if chain[0]}

    def write(vbucket: int, key: bytes, value: bytes) -> None:
        put(runtime, actives[vbucket], vbucket, key, value)
        get(runtime, actives[vbucket], vbucket, key)

    for vbucket, active in actives.items():
        _check_refused(runtime, vbucket, active)
        for key in oracle.history[vbucket].written_keys():
            get(runtime, active, vbucket, key)
        write(vbucket, KEY, b"to replicate")
    for key, value in ODD_ITEMS.items() if actives else ():
        write(min(actives), key, value)
    runtime.wait_until_right("M9", lambda: oracle.disagreement(target))
    runtime.wait_until_right("M14", lambda: _unsafe(runtime, actives))
    # Every replica has acknowledged the write by now, so it must outlive a power cut.
    for name in dict.fromkeys(node for chain in target.chains for node in chain[1:] if node):
        runtime.power_cycle(name)
    if difference := oracle.disagreement(target):
        raise RuleBrokenError("M14", f"after a power cut of the replicas, {difference}")
    # A random cut seldom falls between an acknowledgement and the background writer.
    for active, vbucket in {name: v for v, name in actives.items()}.items():
        write(vbucket, KEY, b"to outlive a power cut")
        runtime.power_cycle(active)
        get(runtime, active, vbucket, KEY)


def _check_refused(runtime: Runtime, vbucket: int, active: str) -> None:
    for name, node in runtime.oracle.nodes():
        if name != active:
            read = runtime.call(name, node.get, vbucket, KEY)
            written = runtime.call(name, node.put, vbucket, KEY, b"astray", True, runtime.now)
            if not (isinstance(read, Refusal) and isinstance(written, Refusal)):
                problem = f"{name} serves vbucket {vbucket}, and is not active for it"
                raise RuleBrokenError("K2", problem)


def _unsafe(runtime: Runtime, actives: dict[int, str]) -> str | None:
    for vbucket, name in actives.items():
        node, disk = runtime.running[name], runtime.machines[name].disk
        latest = max((item.seqno for item in disk.latest(vbucket).values()), default=0)
        if hasattr(node, "safe_seqno") and node.safe_seqno(vbucket) < latest:
            return f"{name} does not call the writes to its vbucket {vbucket} safe"
    return None
