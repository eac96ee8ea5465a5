"""The most that any placement could store under the same limits and overheads.

A slice is one extent on each member of a group. Over `s` slices a disk domain gives at most `s`
extents (G3), and a domain or a rack at most its limit times `s` (L3, L6). These limits are nested,
so `s` slices exist exactly when the disks' capped extents add up to `(k + m) * s`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from placement.capacity._simulation.packing import stripes_in
from placement.groups.planning.limits import Limits
from placement.groups.planning.pool import DiskSlot, Domain, Enclosure, Pool

# The most members of a group in some part of a pool, its disk domains' extents, and its parts.
Capped = tuple[int, Sequence[int], Sequence["Capped"]]


class CapacityBound:
    """The upper bound on what a pool can store, if its disks give so many `extents` each."""

    def __init__(self, pool: Pool, limits: Limits, extents: Sequence[int]) -> None:
        self._pool, self._limits, self.extents = pool, limits, extents
        self._cells = pool.cells
        self._parts = [self._capped(cell, ()) for cell in self._cells]
        self._slices = list(map(most_slices, self._parts))
        self.slices = sum(self._slices)

    @cached_property
    def _demands(self) -> list[tuple[int, int]]:
        """Each cell's extents, and the slices from which no part inside it reaches its limit."""
        unlimited = 1 + sum(self.extents)
        return [_demand((unlimited, *each[1:])) for each in self._parts]

    @cached_property
    def _cell_of(self) -> dict[DiskSlot, int]:
        return {slot: i for i, cell in enumerate(self._cells) for slot in cell}

    @property
    def stripes(self) -> int:
        """The most stripes that fit in the slices.

        A full group may leave the tail of its last extent empty, but one that is sealed early does
        not. Only a disk that fills up seals a group early, so each disk causes at most one.
        """
        tier = self._pool.tier
        whole = tier.member_bytes // tier.extent_bytes
        early = min(self.slices, sum(map(bool, self.extents)) * (whole - 1))
        packed = early * (tier.extent_bytes // tier.large_block)
        return packed + (self.slices - early) * stripes_in(tier, whole) // whole

    def slices_without(self, slots: Sequence[DiskSlot]) -> int:
        """Return the slices that would be left without the given disks."""
        taken: Counter[int] = Counter()
        for slot in slots:
            if slot in self._cell_of:
                taken[self._cell_of[slot]] += self.extents[slot.index]
        slices, gone = self.slices, set(slots)
        for cell, lost in taken.items():
            total, unlimited_from = self._demands[cell]
            left = (total - lost) // self._pool.tier.scheme.width
            if left < unlimited_from:
                left = most_slices(self._capped(self._cells[cell], gone))
            slices -= self._slices[cell] - left
        return slices

    def _capped(self, cell: Iterable[DiskSlot], gone: Container[DiskSlot]) -> Capped:
        width = self._pool.tier.scheme.width
        if self._pool.layout == "instance":
            return width, [self.extents[slot.index] for slot in cell if slot not in gone], ()

        def part(at: Enclosure) -> Capped:
            extents: defaultdict[int, int] = defaultdict(int)
            for slot in at.slots if isinstance(at, Domain) else ():
                extents[slot.disk_domain] += 0 if slot in gone else self.extents[slot.index]
            limit = self._limits[at.level] if at.parent else width
            return limit, list(extents.values()), list(map(part, at.children))

        return part(self._pool.root)


def _total(part: Capped) -> int:
    return sum(part[1]) + sum(map(_total, part[2]))


def _demand(part: Capped) -> tuple[int, int]:
    """Return a part's extents, and the fewest slices over which it could give them all."""
    limit, extents, parts = part
    inner = [*((each, each) for each in extents), *map(_demand, parts)]
    total = sum(each for each, _ in inner)
    return total, max([-(-total // limit), *(slices for _, slices in inner)])


def _line(part: Capped, slices: int) -> tuple[int, int]:
    """Return the extents that a part gives over about so many slices, as a slope and a constant."""
    limit, extents, parts = part
    below = [each for each in extents if each < slices]
    lines = [(len(extents) - len(below), sum(below)), *(_line(each, slices) for each in parts)]
    slope, fixed = map(sum, zip(*lines, strict=True))
    return (limit, 0) if slope * slices + fixed >= limit * slices else (slope, fixed)


def most_slices(pool: Capped) -> int:
    """Return the most slices of a pool, whose own limit is the width of its groups.

    The sum of capped extents is concave and piecewise linear, so Newton's method from above ends
    on the exact answer in a few steps.
    """
    width = pool[0]
    slices = _total(pool) // width
    while slices:
        slope, fixed = _line(pool, slices)
        if slope == width:
            break
        slices = fixed // (width - slope)
    return slices
