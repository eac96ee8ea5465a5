"""Which disks give members to which, so that all end equally full (F9).

Members only ever go from a disk above its fair share to one below it. So every byte that is copied
brings two disks nearer to their shares. Where racks cannot exchange members without narrowing a
group's spread, the disks within each are then evened out among themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product, takewhile

from placement.groups.planning.chooser import Chooser
from placement.groups.planning.drift import FairShares, Ranking
from placement.groups.planning.pool import DiskSlot, Enclosure

NEAR = 1  # In tolerances. A disk this near to its share is left as it is.
MOST_GAPS = 1.9  # A move of twice the gap between two disks would only make them change places.

# Moves a member of at most so many bytes from one disk to another. Returns its size, or 0.
MoveMember = Callable[[DiskSlot, DiskSlot, float], int]
Moved = tuple[DiskSlot, DiskSlot, int]  # From where, to where, and the bytes.


def balance(
    chooser: Chooser, loads: dict[DiskSlot, int], move: MoveMember, *, mixed: bool = False
) -> Iterator[None]:
    """Even out the bytes that groups have on these disks. Yields after each move.

    The shares are those of today's scheme and limits. If the groups are `mixed`, earlier ones may
    allow more, so disks are first evened out by their fill alone, and no move goes against that.
    """
    pool = chooser.pool
    fill = sum(load + slot.disk.used for slot, load in loads.items()) / sum(
        s.disk.size for s in loads
    )
    weights = [max(0, int(fill * s.disk.size) - s.disk.used) * (s in loads) for s in pool.slots]
    fair = FairShares(chooser, weights)
    cells = list(pool.cells)
    if pool.layout == "spread":
        inside: defaultdict[Enclosure, list[DiskSlot]] = defaultdict(list)
        for slot in pool.slots:
            for at in slot.domain.path:
                inside[at].append(slot)
        cells += [inside[at] for at in sorted(inside, key=lambda at: at.level)]
    loads = {slot: load for slot, load in loads.items() if slot in fair.paths}

    def over(slot: DiskSlot) -> float:
        return loads[slot] - weights[slot.index]

    def to_emptier(source: DiskSlot, target: DiskSlot, most: float) -> int:
        return move(source, target, min(most, _most(source, over(source), target, over(target))))

    for by_fill, cell in [*product([True] * mixed, pool.cells), *product([False], cells)]:
        held = {slot: loads[slot] for slot in cell if slot in loads}
        surplus = {slot: over(slot) for slot in held} if by_fill else fair.surplus(held)
        for source, target, size in _Cell(fair, surplus, to_emptier if mixed else move).run():
            loads[source] -= size
            loads[target] += size
            yield


def _most(source: DiskSlot, gives: float, target: DiskSlot, takes: float) -> float:
    """Return the largest move that brings two disks with these surpluses nearer to each other."""
    gap = gives / source.disk.size - takes / target.disk.size
    return MOST_GAPS * gap / (1 / source.disk.size + 1 / target.disk.size)


class _Cell:
    """Disks that can exchange members, in the order of their surplus as a part of their size."""

    def __init__(self, fair: FairShares, surplus: dict[DiskSlot, float], move: MoveMember) -> None:
        self._tolerances, self._surplus, self._move = fair.tolerances, surplus, move
        self._disks = Ranking({slot: self._rank(slot) for slot in surplus})
        self._no_way: set[tuple[DiskSlot, object]] = set()

    def run(self) -> Iterator[Moved]:
        """Take the disk furthest from its share, until all are near or can get no nearer."""
        settled: set[DiskSlot] = set()
        while True:
            ends = (next((s for s in end if s not in settled), None) for end in self._ends())
            worst = max(filter(None, ends), key=lambda slot: abs(self._rank(slot)[0]), default=None)
            if worst is None:
                return
            far = abs(self._surplus[worst]) > NEAR * self._tolerances[worst.index]
            if moved := far and self._relieve(worst):
                yield moved
            else:
                settled.add(worst)

    def _rank(self, slot: DiskSlot) -> tuple[float, int]:
        return self._surplus[slot] / slot.disk.size, slot.index

    def _ends(self) -> tuple[Iterator[DiskSlot], Iterator[DiskSlot]]:
        """Return the disks below their shares and those above, each with the furthest first."""
        below = takewhile(lambda slot: self._surplus[slot] < 0, self._disks.order)
        return below, takewhile(lambda slot: self._surplus[slot] > 0, reversed(self._disks.order))

    def _relieve(self, worst: DiskSlot) -> Moved | None:
        gives, surplus = self._surplus[worst] > 0, self._surplus
        below, above = self._ends()
        for other in below if gives else above:
            source, target = (worst, other) if gives else (other, worst)
            if (source, target.parent) in self._no_way:
                continue
            size = self._move(
                source, target, _most(source, surplus[source], target, surplus[target])
            )
            if not size:
                self._no_way.add((source, target.parent))
                continue
            for slot, change in (source, -size), (target, size):
                surplus[slot] += change
                self._disks.put(slot, self._rank(slot))
            return source, target, size
        return None
