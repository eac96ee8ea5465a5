"""A server whose disks answer at once, and remember which blocks each object was given."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from placement.groups import actions, events
from placement.groups.running import Cluster
from placement.groups.shares import DiskId, Runs, Share

Path = tuple[str, ...]  # A rack, a host in it and a bay, or the start of that.


class Server:
    """`sizes` has the objects that were acknowledged and not deleted."""

    def __init__(self, cluster: Cluster, counts: Counter[str], now: float = 0) -> None:
        self.cluster, self.now, self._counts = cluster, now, counts
        self.sizes: dict[str, int] = {}
        self.allocated: defaultdict[DiskId, dict[Share, int]] = defaultdict(dict)
        self.wiped: set[DiskId] = set()
        self._extent: dict[int, int] = {}
        self._written: defaultdict[Share, dict[str, tuple[Runs, Runs]]] = defaultdict(dict)

    def send(self, event: events.Event, *, crash: bool = False) -> bool:
        """Do all that follows, or with `crash` nothing. Return whether an object was stored."""
        queue, stored = [event], False
        for each in queue:
            for action in self.cluster.handle(each, self.now).actions:
                stored |= isinstance(action, actions.Stored)
                if not crash and (answer := self._do(action)):
                    queue.append(answer)
        self._counts["events"] += len(queue)
        return stored

    def _do(self, action: actions.Action) -> events.Event | None:
        match action:
            case actions.Allocate(share, extents, size) if share.disk not in self.wiped:
                self._extent[share.group] = size
                self.allocated[share.disk][share] = extents.total * size
                return events.Done(action)
            case actions.Release(share, keep):
                self.allocated[share.disk][share] = keep.total * self._extent.get(share.group, 0)
                if not keep.total:
                    self._drop(share)
                return events.Done(action)
            case actions.Put():
                self._write(action, action.shares, action.source)
                return events.Written(action)
            case actions.Repair():
                self._counts["repairs"] += 1
                self._write(action, action.targets, action)
                return events.Repaired(action)
        return None

    def _write(
        self, to: actions.Location, shares: Iterable[Share], source: actions.Location | None
    ) -> None:
        """What cannot be read is reported as written all the same, so that the loss shows."""
        for share in shares if not source or self.spare(source) >= 0 else ():
            if share in self.allocated[share.disk]:
                self._written[share][to.row.id] = to.row.large, to.row.small

    def _drop(self, share: Share) -> None:
        del self.allocated[share.disk][share]
        self._written.pop(share, None)

    def wipe(self, disk: DiskId) -> None:
        self.wiped.add(disk)
        for share in list(self.allocated[disk]):
            self._drop(share)

    def disks(self) -> dict[DiskId, tuple[Path, int]]:
        """Return the path and the size of each disk that works."""
        return {
            id_: ((host.labels["rack"], host.name, disk.name), disk.size)
            for host in self.cluster.topology.live_instances
            for disk in host.disks
            if (id_ := self.cluster.disk(host.name, disk.name).id) not in self.wiped
        }

    def spare(self, at: actions.Location) -> int:
        """Return how many more than `k` fragments the disks really have there."""
        good = (
            s for s in at.shares if self._written[s].get(at.row.id) == (at.row.large, at.row.small)
        )
        return len({share.fragment for share in good}) - at.tier.scheme.k

    def write(self, size: int, owner: str) -> str | None:
        """Return the new object's id, unless it was refused."""
        self._counts["writes"] += 1
        id_ = str(self._counts["writes"])
        if not self.send(events.Write(id_, size, owner, self.now + 30)):
            return None
        self.sizes[id_] = size
        return id_

    def delete(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            del self.sizes[id_]
            self.send(events.Delete(id_))

    def wait(self, seconds: float) -> None:
        self.now += seconds
        self.send(events.Tick())

    def repair(self) -> None:
        while queue := list(self.cluster.repairs()):
            for id_ in queue:
                self.send(events.StartRepair(id_))

    def compact(self) -> None:
        moved = 1
        while moved:
            self.wait(60)
            moved = sum(self.send(events.Relocate(id_)) for id_ in self.cluster.compactions())
            self._counts["compactions"] += moved
