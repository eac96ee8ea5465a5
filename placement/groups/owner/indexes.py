"""Indexes over one owner's groups: where there is room, and where there is waste."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sortedcontainers import SortedList

from placement.groups.blocks import Geometry
from placement.groups.rows import SpaceRow

BlocksNeeded = tuple[bool, bool]  # Whether a write needs large blocks, and whether small ones.
SPARSE = 5 / 6  # A group is sparse when no more than this part of its written blocks is live.
REFILLED = 0.95  # A sparse group is kept if the others have enough to fill it this far.
STILL_KEPT = 2 / 3  # Below this, its waste costs more than copying some objects again.


class SparseGroup(NamedTuple):
    """A group's bytes on each member, by block class: those that are live, and the rest.

    It is `kept` from when compaction puts an object in it until deletes make it sparser again.
    """

    kept: bool
    density: float
    group: int
    live: tuple[int, int]
    dead: tuple[int, int]


def sparse_group(sizes: Geometry, space: SpaceRow) -> SparseGroup | None:
    """Return a group's waste, if it is worth compacting (S9)."""
    contents = space.live
    live = contents.large * sizes.large_block, contents.small * sizes.small_block
    dead = space.large * sizes.large_block - live[0], space.small * sizes.small_block - live[1]
    density = sum(live) / (sum(live) + sum(dead)) if contents.objects else 1
    # Compacting an open group seals it early, which is not worth less than an extent.
    if density > SPARSE or not (space.closed or sum(dead) >= sizes.extent_bytes):
        return None
    return SparseGroup(
        0 < SPARSE * space.refilled < contents.size, density, space.group, live, dead
    )


def sealed_room(sizes: Geometry, space: SpaceRow) -> tuple[int, int]:
    """Return the most blocks of each class that a write could get from a sealed group."""
    left = sizes.tier.pg_size_max - space.live.size
    if left <= sizes.tier.inline_max:
        return 0, 0
    large, small = sizes.to_extent_ends(space.large, space.small)
    large, small = large - space.large + space.free_large, small - space.small + space.free_small
    if left >= (large + 1) * sizes.tier.stripe_size:
        return large, small
    most_large, most_small = sizes.blocks(left)
    return min(large, most_large), small if most_large else min(small, most_small)


class OwnerGroups:
    """One owner's groups in one tier: the active by age, the sealed by room, and the sparse.

    `rooms` has a sorted list of (blocks, group) for each kind of write.
    """

    def __init__(self) -> None:
        self.active: list[int] = []
        self.waiting: set[str] = set()
        self.rooms: dict[BlocksNeeded, list[tuple[int, int]]] = {
            kind: [] for kind in ((True, False), (False, True), (True, True))
        }
        self.sparse: dict[int, SparseGroup] = {}
        self._listed: dict[int, tuple[int, int]] = {}
        self._by_density: SortedList[SparseGroup] = SortedList()
        self._sparse_live = 0, 0

    def set_room(self, group: int, large: int, small: int) -> None:
        """Note how many blocks of each class a sealed group can take at most."""
        room = large if large < 16 else _roughly(large), small if small < 16 else _roughly(small)
        if room == self._listed.get(group, (0, 0)):
            return
        for kind, blocks in _rooms(*self._listed.pop(group, (0, 0))):
            del self.rooms[kind][bisect_left(self.rooms[kind], (blocks, group))]
        for kind, blocks in _rooms(*room):
            insort(self.rooms[kind], (blocks, group))
            self._listed[group] = room

    def sealed(self, large: int, small: int) -> Iterable[int]:
        """Return the sealed groups that may have that many blocks, the tightest fit first."""
        rooms = self.rooms[large > 0, small > 0]
        if not rooms or rooms[-1][0] < (large or small):
            return ()
        return (rooms[i][1] for i in range(bisect_left(rooms, (large or small,)), len(rooms)))

    def set_sparse(self, group: int, sparse: SparseGroup | None) -> None:
        large, small = self._sparse_live
        if old := self.sparse.pop(group, None):
            self._by_density.remove(old)
            large, small = large - old.live[0], small - old.live[1]
        if sparse:
            self.sparse[group] = sparse
            self._by_density.add(sparse)
            large, small = large + sparse.live[0], small + sparse.live[1]
        self._sparse_live = large, small

    def densest(self) -> Iterator[SparseGroup]:
        return reversed(self._by_density)

    def to_refill(self, first_group: int) -> Iterator[int]:
        """Yield the densest sparse groups, as long as the rest have enough to fill them.

        Compaction empties the rest into these, whose own objects then need no copying. Once one
        has been given an object it is kept, or that object would be copied twice.
        Groups before `first_group` have outdated settings, and take nothing.
        """
        large, small = self._sparse_live
        for kept, _, group, live, dead in self.densest():
            if group < first_group:
                continue
            others = max(0, large - live[0]), max(0, small - live[1])
            gained = min(others[0], dead[0]), min(others[1], dead[1])
            density = (sum(live) + sum(gained)) / (sum(live) + sum(dead))
            if density >= (STILL_KEPT if kept else REFILLED):
                large, small = others[0] - gained[0], others[1] - gained[1]
                yield group
            elif not kept:
                return


def _roughly(blocks: int) -> int:
    """Round up to four binary digits, so that few writes change a group's place in the order."""
    shift = blocks.bit_length() - 4
    return -(-blocks >> shift) << shift


def _rooms(large: int, small: int) -> Iterator[tuple[BlocksNeeded, int]]:
    if large:
        yield (True, False), large
    if small:
        yield (False, True), small
    if large and small:
        yield (True, True), large
