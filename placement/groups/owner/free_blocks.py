"""The blocks of a group that may be written again, in pages of bits (S6)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from attrs import evolve

from placement.groups.owner.state import OwnerState
from placement.groups.rows import PAGE_BLOCKS, FreeBlocksRow, SpaceRow, free_listing
from placement.groups.shares import BlockClass, EventError, Runs, count_blocks
from placement.groups.stores import scan


def pages(
    group: int, block_class: BlockClass, runs: Iterable[tuple[int, int]]
) -> list[FreeBlocksRow]:
    """Return the rows that have just these blocks free."""
    bits: defaultdict[int, int] = defaultdict(int)
    for start, stop in runs:
        while start < stop:
            page, first = divmod(start, PAGE_BLOCKS)
            count = min(stop - start, PAGE_BLOCKS - first)
            bits[page] |= ((1 << count) - 1) << first
            start += count
    return [FreeBlocksRow(group, block_class, page, f"{bits[page]:x}") for page in sorted(bits)]


def give_back(state: OwnerState, space: SpaceRow, large: Runs, small: Runs) -> None:
    """Mark a group's blocks as free."""
    for row in *pages(space.group, "large", large), *pages(space.group, "small", small):
        old = state.free_page(row.key)
        state.put(old, _with_bits(row, int(row.bits, 16) | int(old.bits, 16)) if old else row)
    free_large, free_small = (
        space.free_large + count_blocks(large),
        space.free_small + count_blocks(small),
    )
    state.put(space, evolve(space, free_large=free_large, free_small=free_small))


def take(
    state: OwnerState, group: int, block_class: BlockClass, count: int, free: int, written: int
) -> Runs:
    """Take `count` blocks: the first of those that are `free`, then those after the `written`."""
    runs: list[tuple[int, int]] = []
    left = min(count, free)
    for key in scan(state.store, free_listing(group, block_class)) if left else ():
        row = state.free_page(key)
        assert row
        for start, stop in row.runs():
            stop = min(stop, start + left)
            _extend(runs, start, stop)
            left -= stop - start
            if not left:
                break
        taken = runs[-1][1] - row.page * PAGE_BLOCKS
        if rest := int(row.bits, 16) >> taken << taken:
            state.put(row, _with_bits(row, rest))
        else:
            state.drop(row)
        if not left:
            break
    if left:
        raise EventError(
            f"the store lacks free blocks of group {group}; store every outcome's rows"
        )
    if count > free:
        _extend(runs, written, written + count - free)
    return tuple(runs)


def _extend(runs: list[tuple[int, int]], start: int, stop: int) -> None:
    runs.append((runs.pop()[0] if runs and runs[-1][1] == start else start, stop))


def _with_bits(row: FreeBlocksRow, bits: int) -> FreeBlocksRow:
    return FreeBlocksRow(row.group, row.block_class, row.page, f"{bits:x}")
