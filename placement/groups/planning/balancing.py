"""Which disks give members to which, so that all end equally full (F9).

Members go from the disks furthest above the mean fill to those furthest below it. A limit, or a
group's spread, can hold some disks far from the mean. The others are then evened out without them,
and last the disks within each rack and host.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from itertools import takewhile

from placement.groups.planning.drift import Ranking, tolerances
from placement.groups.planning.pool import DiskSlot, Enclosure, Pool

MOST_GAPS = 1.9  # A move of twice the gap between two disks would only make them change places.

# Moves a member of at most so many bytes from one disk to another. Returns its size, or 0.
MoveMember = Callable[[DiskSlot, DiskSlot, float], int]
Moved = tuple[DiskSlot, DiskSlot, int]  # From where, to where, and the bytes.
Surplus = dict[DiskSlot, float]  # The bytes above the mean fill.


def balance(pool: Pool, loads: dict[DiskSlot, int], move: MoveMember) -> Iterator[None]:
    """Even out the bytes that groups have on these disks. Yields after each move."""
    filled = {slot: load + slot.disk.used for slot, load in loads.items()}
    near = dict(zip(pool.slots, tolerances(pool), strict=True))
    cells = list(pool.cells)
    if pool.layout == "spread":
        inside: defaultdict[Enclosure, list[DiskSlot]] = defaultdict(list)
        for slot in pool.slots:
            for at in slot.domain.path:
                inside[at].append(slot)
        cells += [inside[at] for at in sorted(inside, key=lambda at: at.level)]

    def even_out(disks: list[DiskSlot]) -> Generator[None, None, Surplus]:
        mean = sum(map(filled.__getitem__, disks)) / (sum(s.disk.size for s in disks) or 1)
        surplus = {slot: filled[slot] - mean * slot.disk.size for slot in disks}
        for source, target, size in _Cell(near, surplus, move).run():
            filled[source] -= size
            filled[target] += size
            yield
        return surplus

    for cell in cells:
        whole = yield from even_out([slot for slot in cell if slot in loads])
        # Leave out the disks that stay too full, and then instead those that stay too empty.
        for side in 1, -1:
            left = whole
            while len(rest := [s for s in left if side * left[s] <= near[s]]) < len(left):
                left = yield from even_out(rest)


def _most(source: DiskSlot, gives: float, target: DiskSlot, takes: float) -> float:
    """Return the largest move that brings two disks with these surpluses nearer to each other."""
    gap = gives / source.disk.size - takes / target.disk.size
    return MOST_GAPS * gap / (1 / source.disk.size + 1 / target.disk.size)


class _Cell:
    """Disks that can exchange members, in the order of their surplus as a part of their size."""

    def __init__(self, near: dict[DiskSlot, int], surplus: Surplus, move: MoveMember) -> None:
        self._near, self._surplus, self._move = near, surplus, move
        self._disks = Ranking({slot: self._rank(slot) for slot in surplus})
        self._no_way: set[tuple[DiskSlot, object]] = set()

    def run(self) -> Iterator[Moved]:
        """Take the disk furthest from the mean, until all are near or can get no nearer."""
        settled: set[DiskSlot] = set()
        while True:
            ends = (next((s for s in end if s not in settled), None) for end in self._ends())
            worst = max(filter(None, ends), key=lambda slot: abs(self._rank(slot)[0]), default=None)
            if worst is None:
                return
            far = abs(self._surplus[worst]) > self._near[worst]
            if moved := far and self._relieve(worst):
                yield moved
            else:
                settled.add(worst)

    def _rank(self, slot: DiskSlot) -> tuple[float, int]:
        return self._surplus[slot] / slot.disk.size, slot.index

    def _ends(self) -> tuple[Iterator[DiskSlot], Iterator[DiskSlot]]:
        """Return the disks below the mean and those above, each with the furthest first."""
        below = takewhile(lambda slot: self._surplus[slot] < 0, self._disks.order)
        return below, takewhile(lambda slot: self._surplus[slot] > 0, reversed(self._disks.order))

    def _relieve(self, worst: DiskSlot) -> Moved | None:
        """Try the other side of the mean, and then the disks of its own side that stay near it."""
        gives, surplus = self._surplus[worst] > 0, self._surplus
        for other in self._disks.order if gives else reversed(self._disks.order):
            source, target = (worst, other) if gives else (other, worst)
            if (source, target.parent) in self._no_way:
                continue
            most = _most(source, surplus[source], target, surplus[target])
            if surplus[other] * surplus[worst] >= 0:
                most = min(most, self._near[other] - abs(surplus[other]))
            if most <= 0:
                continue
            if not (size := self._move(source, target, most)):
                self._no_way.add((source, target.parent))
                continue
            for slot, change in (source, -size), (target, size):
                surplus[slot] += change
                self._disks.put(slot, self._rank(slot))
            return source, target, size
        return None
