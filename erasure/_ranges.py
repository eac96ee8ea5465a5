"""Read part of an object from the fewest blocks that can be verified. No header is read."""

from collections.abc import Iterable
from itertools import pairwise

from erasure._buffers import checked_indices
from erasure._codec import Codec
from erasure._extents import BlockRange, Extent, ExtentReader, Read, fetch_all
from erasure._format import BLOCK_SIZE, Manifest
from erasure._isal import allocate, lib, pin
from erasure._layout import Layout, checked_plans


class RangeRead(ExtentReader):
    """A read of `object[start:stop]`, with the bounds of a slice, that leaves the I/O to you.

    Fetch the extents that `needed` lists and `supply` each, until it lists none; then take the
    `result`. Fragments whose indices are in `lost` are never asked for.
    """

    def __init__(
        self,
        codec: Codec,
        manifest: Manifest,
        start: int | None,
        stop: int | None = None,
        *,
        lost: Iterable[int] = (),
    ) -> None:
        super().__init__()
        plans = checked_plans(codec, manifest)
        self._lost = plans.sub_blocks_of(checked_indices(lost, codec.k + codec.m))
        self._ranges: list[BlockRange] = []
        self._pieces: list[tuple[BlockRange, int, int, int]] = []

        start, stop, _ = slice(start, stop).indices(manifest.length)
        self._size, size = max(0, stop - start), manifest.stripe_size
        for number in range(start // size, -(-stop // size)) if start < stop else ():
            bounds = max(0, start - number * size), min(size, stop - number * size)
            self._plan_stripe(Layout(codec, manifest, number), *bounds)

    def needed(self) -> list[Extent]:
        """The extents to fetch next. Raises NotEnoughFragments if too much is lost or damaged."""
        return self._ask((blocks, blocks.needs()) for blocks in self._ranges)

    def result(self) -> bytes:
        """The bytes of the range, all verified."""
        if self.needed():
            raise ValueError("some extents are still needed")
        for blocks in self._ranges:
            blocks.compute_wanted()
        data, at = allocate(self._size), 0
        for blocks, sub_block, start, stop in self._pieces:
            lib.sp_copy_payload(pin([blocks.good[sub_block]]), start, stop, data, at)
            at += stop - start
        return data

    def _plan_stripe(self, layout: Layout, start: int, stop: int) -> None:
        """Start a new block range wherever the set of wanted sub-blocks changes."""
        size = layout.size
        wanted = {
            sub_block: (max(0, start - sub_block * size), min(size, stop - sub_block * size))
            for sub_block in range(start // size, -(-stop // size))
        }
        cuts = {cut for a, b in wanted.values() for cut in (a // BLOCK_SIZE, -(-b // BLOCK_SIZE))}
        pieces = []
        for first, after in pairwise(sorted(cuts)):
            low, high = first * BLOCK_SIZE, min(size, after * BLOCK_SIZE)
            blocks = BlockRange(layout, first, after, self._lost)
            self._ranges.append(blocks)
            for sub_block, (a, b) in wanted.items():
                if a < high and b > low:
                    blocks.wanted.append(sub_block)
                    pieces.append((blocks, sub_block, max(a, low) - low, min(b, high) - low))
        self._pieces += sorted(pieces, key=lambda piece: piece[1])


def read_range(
    codec: Codec,
    manifest: Manifest,
    read: Read,
    start: int | None,
    stop: int | None = None,
    *,
    lost: Iterable[int] = (),
) -> bytes:
    """`object[start:stop]`, verified, through `read(index, offset, size)`.

    Where `read` returns None or damage, or raises OSError, other fragments are read instead.
    """
    reading = RangeRead(codec, manifest, start, stop, lost=lost)
    fetch_all(reading, read)
    return reading.result()
