"""Array tools whose results are the same on every machine and numpy release."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

NODE = np.int16  # Sixteen bits also get numpy's radix sort.
_BLOCK = 1 << 15
_GOLDEN = np.uint32(0x9E3779B9)


class Moves(NamedTuple):
    """Parallel arrays: each `slot` could go from `source` to `target`, at an `extra` cost."""

    slot: Ints
    source: Ints
    target: Ints
    extra: Ints

    @staticmethod
    def joined(parts: Sequence["Moves"]) -> "Moves":
        return Moves(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, positions: Ints) -> "Moves":
        return Moves(*[column.take(positions) for column in self])

    def where(self, mask: Mask) -> "Moves":
        return self.at(mask.nonzero()[0])


def blocks(values: Ints) -> Iterator[Ints]:
    """Cut an array into pieces whose temporaries stay in the processor's cache."""
    for start in range(0, len(values), _BLOCK):
        yield values[start : start + _BLOCK]


def spaced(values: Ints, salt: int) -> NDArray[np.uint32]:
    """Map whole numbers to 32 bits so that any run of them covers the range evenly."""
    return values.astype(np.uint32) * _GOLDEN + np.uint32(salt * 0x6A09E667 & 0xFFFFFFFF)


def hashed(values: Ints, salt: int) -> NDArray[np.uint32]:
    """Map whole numbers to 32 bits that look random."""
    bits = spaced(values, salt)
    for _ in range(2):
        bits ^= bits >> np.uint32(15)
        bits *= _GOLDEN
    return bits


def first_of_each(nodes: Ints, limit: Ints) -> Mask:
    """Mark the first `limit[node]` appearances of each node."""
    order = nodes.argsort(kind="stable")
    counts = np.bincount(nodes, minlength=len(limit))
    stop = counts.cumsum() - counts + limit
    marked = np.empty(len(nodes), np.bool_)
    marked[order] = np.arange(len(nodes)) < stop.repeat(counts)
    return marked


def sort_columns(table: Ints) -> Ints:
    """Sort each column. For a few long rows this is many times faster than `np.sort`."""
    table = table.copy()
    for end in range(1, len(table)):
        for row in range(end, 0, -1):
            low = np.minimum(table[row - 1], table[row])
            np.maximum(table[row - 1], table[row], out=table[row])
            table[row - 1] = low
    return table


def found_in(table: Ints, other: Ints) -> Mask:
    """Mark the entries of `table` that appear in the same column of `other`."""
    found = np.zeros(table.shape, np.bool_)
    for row in other:
        found |= table == row
    return found


def others_of(table: Ints, slots: Ints) -> Ints:
    """Return the other members of each slot's chain, a column for each slot."""
    steps = np.arange(table.shape[1], table.size, table.shape[1])
    return table.take(slots - steps[:, None])  # Negative positions wrap round.
