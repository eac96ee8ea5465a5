"""Where the members of a formed group move to (F1, F4, L7), in a cluster and in a forecast."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product

from attrs import Factory, define

from placement.groups.planning.chooser import Chooser
from placement.groups.planning.fullness import ChosenMembers
from placement.groups.planning.limits import Limits
from placement.groups.planning.pool import DiskSlot, Enclosure, InstanceSlot
from placement.groups.values import Layout

Moves = Mapping[int, DiskSlot]  # New disks, by fragment.
_NO_MOVES: Moves = {}


@define
class FormedGroup:
    """A group in the terms of one chooser. Each method that finds a move adds it to `targets`.

    `members` has `None` for a disk that the pool no longer knows, and `intended` for a position.
    A new disk must have `needs` bytes free. An `instance` group stays on its `home`.
    """

    chooser: Chooser
    layout: Layout
    home: InstanceSlot | None
    members: Sequence[DiskSlot | None]
    lost: Collection[int]
    intended: Sequence[DiskSlot | None]
    limits: Limits
    needs: int
    targets: dict[int, DiskSlot] = Factory(dict)
    given_up: Sequence[DiskSlot] = ()  # Disks that still have the share of a withdrawn move.
    tried_past_limits: bool = False  # Whether `replace` found no disk within the limits.

    def replace(self, leaving: Iterable[int]) -> list[int]:
        """Move members that must leave, the lost ones first. Return those with nowhere to go."""
        stuck = []
        for fragment in sorted(leaving, key=lambda fragment: fragment not in self.lost):
            if slot := self._planned_or_best(fragment, self.limits) or self._past_limits(fragment):
                self.targets[fragment] = slot
            else:
                stuck.append(fragment)
        return stuck

    def crowding(self) -> dict[int, set[str]]:
        """Return the members that lie where a limit is passed, each with those labels."""
        levels = self.chooser.pool.levels
        return {
            fragment: {label for level in passed for label in levels[level]}
            for fragment, passed in self._passed_limits().items()
        }

    def mend(self) -> None:
        """Move one member out of a crowded rack or domain, for choice one that is a stand-in.

        If the racks cannot be mended, a host within them still is, and no rack gets fuller than
        the one that the member leaves.
        """
        passed = self._passed_limits()
        order = sorted(passed, key=lambda i: (self.members[i] is self.intended[i], -i))
        for depth, fragment in product(range(len(self.limits)), order):
            if max(passed[fragment]) < depth:
                continue
            outer = [passed[fragment].get(level, self.limits[level]) for level in range(depth)]
            limits = (*outer, *self.limits[depth:]) if depth else self.limits
            if slot := self._planned_or_best(fragment, limits):
                self.targets[fragment] = slot
                return

    def restore(self) -> None:
        """Move the members that can go to their intended positions now, or make way for one."""
        homes = {
            fragment: slot
            for fragment, slot in enumerate(self.intended)
            if slot and slot is not self.members[fragment] and self._has_room(slot)
        }
        for fragment, home in homes.items():
            if self._admits(self._others(fragment), home, self.limits):
                self.targets[fragment] = home
        for fragment in () if self.targets else self._in_the_way(homes):
            if aside := self._best(self._others(fragment, homes), self.limits):
                self.targets[fragment] = aside
                return

    def spreads_as_widely(self, fragment: int, slot: DiskSlot) -> bool:
        """Whether a member could move to a disk and leave the group no narrower at any level.

        That must hold whichever of the other moves are called off.
        """
        chosen, here = self._others(fragment), self.members[fragment]
        if here is None or not self._admits(chosen, slot, self.limits):
            return False
        if self.layout == "instance":
            return slot.parent is self.home
        stay = [
            (each.domain.path, self.targets.get(i, each).domain.path)
            for i, each in self._present().items()
            if i != fragment
        ]
        return all(
            new is old or chosen.counted.get(new, 0) <= sum(old in a and old in b for a, b in stay)
            for new, old in zip(slot.domain.path, here.domain.path, strict=False)
        )

    def _passed_limits(self) -> dict[int, dict[int, int]]:
        """Return the members that lie where a limit is passed, with the count at those levels."""
        present = self._present() if self.layout == "spread" else {}
        held = ChosenMembers(present.values()).held
        passed = {at for at, count in held.items() if count > self.limits[at.level]}
        return {
            fragment: {at.level: held[at] for at in inside}
            for fragment, slot in (present.items() if passed else ())
            if (inside := passed.intersection(slot.domain.path))
        }

    def _in_the_way(self, homes: Moves) -> Iterator[int]:
        """Yield the members that take the disk domain, or fill the rack, of another's home."""
        present = self._present()
        for other, home in homes.items():
            held = self._others(other).counted if self.layout == "spread" else {}
            full = {at for at in home.domain.path if held.get(at, 0) >= self.limits[at.level]}
            for fragment in sorted(homes.keys() & present.keys() - {other}):
                here = present[fragment]
                if here.disk_domain == home.disk_domain or full.intersection(here.domain.path):
                    yield fragment

    def _past_limits(self, fragment: int) -> DiskSlot | None:
        """Return the disk that passes the limits least. Any is better than a missing fragment."""
        width, self.tried_past_limits = len(self.members), True
        for per_domain in range(self.limits[-1], width + 1) if self.layout == "spread" else ():
            limits = (*[width] * (len(self.limits) - 1), per_domain)
            if slot := self._planned_or_best(fragment, limits):
                return slot
        return None

    def _planned_or_best(self, fragment: int, limits: Limits) -> DiskSlot | None:
        """F1: the planned disk comes first, unless it narrows a spread that another would keep."""
        chosen = self._others(fragment)
        planned, here = self.intended[fragment], self.members[fragment]
        if not (planned and self._admits(chosen, planned, limits)):
            return self._best(chosen, limits)
        if limits is self.limits and here and chosen.crowding(planned) <= chosen.crowding(here):
            return planned
        return min(planned, self._best(chosen, limits) or planned, key=chosen.crowding)

    def _best(self, chosen: ChosenMembers, limits: Limits) -> DiskSlot | None:
        if self.layout == "spread":
            return self.chooser.stand_in(chosen, limits, self.needs)
        own = self.home.slots if self.home else ()
        return self.chooser.emptiest_of(filter(self._has_room, own), chosen)

    def _has_room(self, slot: DiskSlot) -> bool:
        return self.chooser.has_room(slot, self.needs)

    def _admits(self, chosen: ChosenMembers, slot: DiskSlot, limits: Limits) -> bool:
        if not self._has_room(slot):
            return False
        if self.layout == "spread":
            return bool(slot.domain.labels) and chosen.admits(slot, limits)
        return self.home is not None and slot.disk_domain not in chosen.disk_domains

    def _others(self, fragment: int, homes: Moves = _NO_MOVES) -> ChosenMembers:
        """Return the other members.

        They are ranked where they are going. G3 and the limits hold wherever they are, are going
        or have their `homes`, so that it does not matter which move ends first.
        """
        going = list(self.members)
        for moving, target in self.targets.items():
            going[moving] = target
        going[fragment] = None
        chosen = ChosenMembers(filter(None, going))
        if self.given_up:
            chosen.bar(self.given_up)
        if homes or self.targets or len(self.lost) > (fragment in self.lost):
            chosen.bar(filter(None, [*homes.values(), *(self.members[i] for i in self.targets)]))
            places = {i: [slot] for i, slot in self._present().items()}
            for i, slot in (*self.targets.items(), *homes.items()):
                places.setdefault(i, []).append(slot)
            chosen.counted = _counted(slots for i, slots in places.items() if i != fragment)
        return chosen

    def _present(self) -> dict[int, DiskSlot]:
        return {i: slot for i, slot in enumerate(self.members) if slot and i not in self.lost}


def _counted(members: Iterable[Sequence[DiskSlot]]) -> dict[Enclosure, int]:
    """Count the members in each enclosure. One that has several disks in it counts once."""
    held: dict[Enclosure, int] = {}
    for slots in members:
        for at in {at for slot in slots for at in slot.domain.path}:
            held[at] = held.get(at, 0) + 1
    return held
