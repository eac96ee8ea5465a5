"""Parting the members of a dealt lap that meet in one disk domain (G3)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from placement._util.order import grouped
from placement.groups.planning.pool import InstanceSlot, Pool
from placement.groups.planning.rotation import Indexes


class Clashes:
    """A member is known by its place in the `lap`: by owner, then by fragment, then by group.

    One that clashes swaps disks with another on its instance, which keeps the loads (C8). Only if
    there is none does it move to a free disk.
    """

    def __init__(self, pool: Pool, weights: Sequence[int], lap: Indexes, length: int) -> None:
        self._slots, self._width, self._weights = pool.slots, pool.tier.scheme.width, weights
        self._lap, self._length = lap, length
        self._disk_domains = [pool.slots[index].disk_domain for index in lap]

    def part(self) -> None:
        size, length, disk_domains = self._width * self._length, self._length, self._disk_domains
        for start in range(0, len(self._lap), size):
            for first in range(start, start + length):
                if len(set(disk_domains[first : start + size : length])) == self._width:
                    continue
                for member in self._group(first):
                    earlier = range(first, member, length)
                    if met := [at for at in earlier if disk_domains[at] == disk_domains[member]]:
                        self._part(member, met[0])

    def _part(self, member: int, met: int) -> None:
        lap, slot = self._lap, self._slots[self._lap[member]]
        for one in filter(self._may_move, (member, met)):
            for other in self._partners(one):
                mine, theirs = lap[one], lap[other]
                self._put(one, theirs)
                self._put(other, mine)
                return
        own, taken = slot.parent.slots, self._beside(member)
        nearby = own[own.index(slot) :] + own[: own.index(slot)]
        free = [each.index for each in nearby if each.disk_domain not in taken]
        free = free or [each.index for each in slot.domain.slots if each.disk_domain not in taken]
        self._put(member, max(free, key=self._weight_per_member))

    def _weight_per_member(self, index: int) -> int:
        on_instance = self._movable.get(self._slots[index].parent, ())
        return self._weights[index] // (1 + sum(self._lap[at] == index for at in on_instance))

    def _partners(self, member: int) -> Iterator[int]:
        """Yield the members that one can swap with, first those of its own chain and fragment."""
        disk_domains, taken = self._disk_domains, self._beside(member)
        parent, track = self._slots[self._lap[member]].parent, member // self._length
        others = sorted(self._movable.get(parent, ()), key=lambda at: at // self._length != track)
        for other in others:
            if (
                disk_domains[other] not in taken
                and disk_domains[member] not in self._beside(other)
                and self._slots[self._lap[other]].parent is parent
            ):
                yield other

    @cached_property
    def _movable(self) -> dict[InstanceSlot, list[int]]:
        """The members that were dealt to each instance."""
        members = filter(self._may_move, range(len(self._lap)))
        return grouped(members, lambda at: self._slots[self._lap[at]].parent)

    def _may_move(self, member: int) -> bool:
        """Member 0 keeps its order (C2)."""
        return member // self._length % self._width > 0

    def _group(self, member: int) -> range:
        first = member - member // self._length % self._width * self._length
        return range(first, first + self._width * self._length, self._length)

    def _beside(self, member: int) -> set[int]:
        return {self._disk_domains[at] for at in self._group(member) if at != member}

    def _put(self, member: int, index: int) -> None:
        self._lap[member], self._disk_domains[member] = index, self._slots[index].disk_domain
