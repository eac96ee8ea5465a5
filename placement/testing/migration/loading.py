"""The data that a cluster holds before its rebalance, written through the nodes."""

from placement.testing.migration.data import key_name, value_of
from placement.testing.migration.requests import put
from placement.testing.migration.runtime import Runtime


def load(runtime: Runtime) -> None:
    """Fill every vbucket of the old map. A replica is made to lag by losing its last batches."""
    scenario, oracle, network = runtime.scenario, runtime.oracle, runtime.network
    actives = {v: chain[0] for v, chain in enumerate(scenario.old.chains) if chain[0]}
    stops_at = {
        (name, v): max(0, scenario.items - runtime.random.randint(0, scenario.replica_lag))
        for v in actives
        for name in filter(None, scenario.old.chains[v][1:])
    }

    def difference() -> str | None:
        for name, v in stops_at:
            if (name, v) not in network.blocked and (
                text := oracle.difference(actives[v], name, v)
            ):
                return text
        return None

    runtime.pass_time(0)
    written = 0
    for count in sorted({*stops_at.values(), scenario.items}):
        for vbucket, active in actives.items():
            for n in range(written, count):
                put(runtime, active, vbucket, key_name(n), value_of(n, scenario.value_bytes))
        runtime.wait_until_right("M9", difference)
        lagging = {vbucket for _, vbucket in network.blocked}
        for vbucket in actives.keys() - lagging:
            for n in range(written, count):
                oracle.history[vbucket].on_every_copy(key_name(n))
        network.blocked.update(copy for copy, stop in stops_at.items() if stop == count)
        written = count
    network.blocked.clear()
