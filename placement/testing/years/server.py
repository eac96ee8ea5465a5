"""A server whose disks remember what each block holds, until it is overwritten or released."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placement.groups import actions, events
from placement.groups.running import Cluster
from placement.groups.shares import DiskId, Extents, Share
from placement.testing.terms import sizes_of

Path = tuple[str, ...]  # A rack, a host in it and a bay, or the start of that.


class _Blocks(NamedTuple):
    """A bit for each block of an object, and the extents that a share needs to hold them."""

    large: int
    small: int
    extents: Extents


def _blocks(at: actions.Location) -> _Blocks:
    large, small = (
        sum((1 << stop) - (1 << start) for start, stop in runs)
        for runs in (at.row.large, at.row.small)
    )
    sizes = sizes_of(at.tier)
    extents = Extents(
        -(-large.bit_length() // sizes.large_per_extent),
        -(-small.bit_length() // sizes.small_per_extent),
    )
    return _Blocks(large, small, extents)


class Server:
    """`sizes` has the objects that were acknowledged and not deleted.

    Disks that are `wiped` or `away` do nothing that they are asked. A server that `steps` passes
    on each follow-up itself, so that no owner can count on having the others' rows.
    """

    def __init__(
        self, cluster: Cluster, counts: Counter[str], now: float = 0, *, steps: bool = False
    ) -> None:
        self.cluster, self.now, self._counts, self.steps = cluster, now, counts, steps
        self.sizes: dict[str, int] = {}
        self.allocated: defaultdict[DiskId, dict[Share, int]] = defaultdict(dict)
        self.wiped: set[DiskId] = set()
        self.away: set[DiskId] = set()
        self._extent_bytes: dict[int, int] = {}  # By group.
        self._extents: dict[Share, Extents] = {}
        self._written: defaultdict[Share, dict[str, _Blocks]] = defaultdict(dict)

    def send(self, event: events.Event) -> bool:
        """Do all that follows. Return whether an object was stored."""
        return self.finish(self.begin(event))

    def begin(self, event: events.Event) -> list[actions.Action]:
        """Return what an event asks for, and do none of it yet."""
        self._counts["events"] += 1
        if not self.steps:
            return self.cluster.handle(event, self.now).actions
        queue = deque([event])
        begun: list[actions.Action] = []
        if isinstance(event, events.Tick | events.Restarted) and not event.owner:
            queue = deque(map(type(event), self.cluster.owners()))
        while queue:
            outcome = self.cluster.step(queue.popleft(), self.now)
            queue += (each for each in outcome.follow_ups if each not in queue)
            for action in outcome.actions:
                if isinstance(action, actions.Adopt):
                    queue.append(events.Adopted(action.owner, action.group))
                else:
                    begun.append(action)
        return begun

    def finish(self, begun: Iterable[actions.Action]) -> bool:
        queue = list(begun)
        for action in queue:
            if answer := self._do(action):
                queue += self.begin(answer)
        return actions.Stored in map(type, queue)

    def _do(self, action: actions.Action) -> events.Event | None:
        match action:
            case actions.Allocate(share, extents, size) if self._answers(share.disk):
                self._extent_bytes[share.group] = size
                self._resize(share, extents.raised_to(self._extents.get(share, extents)))
                return events.Done(action)
            case actions.Release(share, keep) if self._answers(share.disk):
                self._resize(share, keep)
                return events.Done(action)
            case actions.Put():
                return events.Written(action, self._write(action, action.shares, action.source))
            case actions.Repair():
                self._counts["repairs"] += 1
                return events.Repaired(action, self._write(action, action.targets, action))
        return None

    def _answers(self, disk: DiskId) -> bool:
        return disk not in self.wiped and disk not in self.away

    def _write(
        self, to: actions.Location, shares: Sequence[Share], source: actions.Location | None
    ) -> list[Share]:
        """Return the shares that were missed, as their disks did not answer.

        What has no source or no extent is reported as written all the same, so that the loss shows.
        """
        new, missed = _blocks(to), [share for share in shares if not self._answers(share.disk)]
        for share in shares if not source or self.spare(source) >= 0 else ():
            if share not in missed and self._extents.get(share, Extents()).covers(new.extents):
                self._written[share] = {
                    id_: old
                    for id_, old in self._written[share].items()
                    if not (old.large & new.large or old.small & new.small)
                } | {to.row.id: new}
        return missed

    def _resize(self, share: Share, extents: Extents) -> None:
        written = self._written.pop(share, {}).items()
        self._extents.pop(share, None)
        self.allocated[share.disk].pop(share, None)
        if extents.total:
            self._written[share] = {id_: at for id_, at in written if extents.covers(at.extents)}
            self._extents[share] = extents
            size = self._extent_bytes.get(share.group, 0)
            self.allocated[share.disk][share] = extents.total * size

    def damage(self, id_: str, share: Share) -> None:
        self._written[share].pop(id_, None)

    def wipe(self, disk: DiskId) -> None:
        self.wiped.add(disk)
        for share in list(self.allocated[disk]):
            self._resize(share, Extents())

    def disks(self) -> dict[DiskId, tuple[Path, int]]:
        """Return the path and the size of each disk that works."""
        return {
            id_: ((host.labels["rack"], host.name, disk.name), disk.size)
            for host in self.cluster.topology.live_instances
            for disk in host.disks
            if (id_ := self.cluster.disk(host.name, disk.name).id) not in self.wiped
        }

    def free(self) -> dict[DiskId, int]:
        """Return the bytes that no group has, on each disk that answers and is not draining."""
        return {
            id_: disk.size - sum(self.allocated[id_].values())
            for host in self.cluster.topology.live_instances
            for disk in host.disks
            if disk.state == "active"
            and self._answers(id_ := self.cluster.disk(host.name, disk.name).id)
        }

    def spare(self, at: actions.Location) -> int:
        """Return how many more than `k` fragments the disks really have there."""
        blocks = _blocks(at)
        good = (share for share in at.shares if self._written[share].get(at.row.id) == blocks)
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
