"""Whether a cluster's events, memory and rows cost more as it ages."""

from __future__ import annotations

import cProfile
import gc
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from types import FunctionType, ModuleType

from placement.groups import events, rows
from placement.groups.running import Cluster
from placement.testing.violation import Broken
from placement.testing.years.server import Server

MOST_GROWTH = 2
_KIT = str(Path(__file__).parents[1])
_SHARED = type, ModuleType, FunctionType
# There is one of these for each object, group, disk or instance. All other rows are to end in time.
_LASTING = (
    rows.ObjectRow | rows.FreeBlocksRow | rows.SpaceRow | rows.GroupRow
    | rows.DiskRow | rows.InstanceRow | rows.ChainRow
)  # fmt: skip


class Creep:
    """Remembers what events cost at first, and the most memory that the rows ever needed."""

    def __init__(self, server: Server) -> None:
        self._server, self._first_cost, self._most_needed = server, _cost(server), 0

    def check(self, state: list[rows.Row]) -> Broken:
        """Python's tables keep their largest size, so memory is held against the greatest need."""
        if (cost := _cost(self._server) / self._first_cost) > MOST_GROWTH:
            yield "creep", f"events cost {cost:.1f} times what they did at first"
        cluster, reloaded = self._server.cluster, Cluster(state)
        reloaded.best_owner()  # This builds the caches that any cluster in use has.
        self._most_needed = max(self._most_needed, bytes_of(reloaded))
        if (memory := bytes_of(cluster) / self._most_needed) > MOST_GROWTH:
            yield "creep", f"it takes {memory:.1f} times the memory of its rows"
        passing = Counter(type(row).__name__ for row in state if not isinstance(row, _LASTING))
        for kind, count in passing.items():
            if count > MOST_GROWTH * len(cluster.owners()):
                yield "creep", f"it keeps {count} rows of type {kind}"


def _cost(server: Server) -> float:
    """Return the function calls of a usual small write and delete, and of an owner's tick."""

    def work(owner: str, taker: str) -> None:
        if id_ := server.write(5000, taker):
            server.delete([id_])
        server.send(events.Tick(owner))

    calls = []
    for owner in server.cluster.owners()[-9:]:
        server.send(events.Tick(owner))  # It may open a group, at more than its usual cost.
        taker = server.cluster.best_owner() or owner  # A write that is passed on is two events.
        calls.append(calls_in(work, owner, taker))
    return median(calls)


def calls_in(work: Callable[..., object], *args: object) -> int:
    """Do the work, and count the calls that code outside this kit makes meanwhile."""
    with cProfile.Profile() as profile:
        work(*args)
    return sum(
        called.callcount
        for caller in profile.getstats()
        if not (isinstance(caller.code, str) or caller.code.co_filename.startswith(_KIT))
        for called in caller.calls or ()
    )


def bytes_of(root: object) -> int:
    """Return the memory of all that can be reached from an object, but for code."""
    seen, level, total = {id(root)}, [root], 0
    while level:
        total += sum(map(sys.getsizeof, level))
        referents = gc.get_referents(*level)
        found = dict(zip(map(id, referents), referents, strict=True))
        fresh = found.keys() - seen
        seen |= fresh
        level = [each for each in map(found.get, fresh) if not isinstance(each, _SHARED)]
    return total
