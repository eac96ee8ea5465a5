"""What a transition works on: the tables, the time, and the output so far."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from attrs import Factory, define

from placement.groups.life.actions import Action
from placement.groups.life.blocks import Geometry
from placement.groups.life.events import Event
from placement.groups.life.rows import DiskRow, GroupRow, InstanceRow
from placement.groups.life.tables import Tables
from placement.groups.life.values import DiskId, EventError, Share
from placement.topology.positions import Position

if TYPE_CHECKING:
    from placement.groups.life.seating import Seating

# A draining disk still serves its groups. One that is away will be back with its data.
Health = Literal["up", "draining", "away", "lost"]
MAX_CACHED_REACHES = 4096


@define
class Reach:
    """The shares of a group that can be read and written now."""

    group: GroupRow
    shares: tuple[Share, ...]
    quorum: bool
    away: bool


@define(eq=False, repr=False)
class State(Tables):
    """The tables, and the questions about health that both machines ask of them."""

    now: float = 0.0
    actions: list[Action] = Factory(list)
    follow_ups: list[Event] = Factory(list)
    reviews: dict[str, set[int]] = Factory(dict)
    seating: Seating | None = None
    reaches: dict[int, Reach] = Factory(dict)
    classes: dict[str, Geometry] = Factory(dict)

    def changed(self, *, shape: bool) -> None:
        self.reaches.clear()
        if shape:
            self.seating = None
            self.classes.clear()

    def review(self, owner: str | None, *groups: int) -> None:
        """Have an owner look at these groups, and at its waiting writes, after this event."""
        if owner is not None:
            self.reviews.setdefault(owner, set()).update(groups)

    def instance(self, name: str) -> InstanceRow:
        if name not in self.live:
            raise EventError(f"there is no live instance {name!r:.80}")
        return self.live[name]

    def disk(self, disk: DiskId) -> DiskRow:
        if disk not in self.disks:
            raise EventError(f"there is no disk {disk!s:.160}")
        return self.disks[disk]

    def holder(self, disk: DiskRow) -> InstanceRow:
        return self.instances[disk.id.instance, disk.holder]

    def position(self, disk: DiskId) -> Position:
        row = self.disks[disk]
        place = self.holder(row).position
        return Position(place.replicaset, place.number, row.disk.bay)

    def health(self, disk: DiskId) -> Health:
        row = self.disks[disk]
        instance, state = self.holder(row).instance.state, row.disk.state
        if row.removed or state == "failed" or instance == "expelled":
            return "lost"
        if instance == "offline" or state in ("maintenance", "unreachable"):
            return "away"
        return "draining" if state == "draining" else "up"

    def must_leave(self, disk: DiskId) -> bool:
        """Whether members on this disk are to be replaced (F1)."""
        return self.disks[disk].disk.state == "draining" or self.health(disk) == "lost"

    def free(self, disk: DiskId) -> int:
        """Return the bytes that a disk can still give."""
        row = self.disks[disk]
        size = row.disk.size - row.disk.used
        return (size if row.limit is None else min(size, row.limit)) - self.given[disk]

    def reach(self, group: GroupRow) -> Reach:
        """Return what can be reached of a group."""
        reach = self.reaches.get(group.id)
        if reach is None or reach.group is not group:
            if len(self.reaches) >= MAX_CACHED_REACHES:
                self.reaches.clear()
            reach = self.reaches[group.id] = self._reach(group)
        return reach

    def keepers(self, group: GroupRow, serials: set[int]) -> tuple[tuple[int, ...], bool]:
        """Return which of the shares that took a write count, and whether they are a quorum (Q1).

        A member counts only along with the share that is replacing it, or the switch could take
        an acknowledged fragment away.
        """
        behind = (m.share for m in group.moves if m.ready and m.share.serial not in serials)
        counted = serials.difference(group.serials[share.fragment] for share in behind)
        count = len(counted.intersection(group.serials))
        whole = count == len(counted) == len(group.serials)
        held = group.serials if whole else tuple(sorted(counted))
        return held, count >= self.geometry[group.tier].quorum

    def _reach(self, group: GroupRow) -> Reach:
        unready = [move.share for move in group.moves if not move.ready]
        health = {share: self.health(share.disk) for share in group.shares if share not in unready}
        shares = tuple(share for share in health if health[share] in ("up", "draining"))
        _, quorum = self.keepers(group, {share.serial for share in shares})
        return Reach(group, shares, quorum, "away" in health.values())
