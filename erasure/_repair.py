"""Rebuild one lost fragment, or a stream's file, from the nearest and fewest bytes."""

from collections.abc import Iterable
from io import BytesIO
from itertools import islice

from erasure._buffers import checked_indices
from erasure._codec import Codec
from erasure._extents import BlockRange, Extent, ExtentReader, Read, fetch_all
from erasure._format import Manifest
from erasure._layout import Layout, checked_plans, layouts

_ROUND_BYTES = 8 << 20  # A round covers this much of the object, or one stripe.
_SMALLEST_STRIPE = 8 << 10  # Smaller stripes count as this, for what we keep about each.


class Repair(ExtentReader):
    """The repair of the fragment, or the stream's file, of this `index`. It leaves the I/O to you.

    Fetch the extents that `needed` lists and `supply` each, until it lists none; then take the
    `result`. Fragments whose indices are in `lost` are never asked for. As little as possible is
    asked of those not `near`, and then as little as possible in all. With `stripes`, the result is
    only the fragments of the stripes of those numbers.
    """

    def __init__(
        self,
        codec: Codec,
        manifest: Manifest,
        index: int,
        *,
        lost: Iterable[int] = (),
        near: Iterable[int] = (),
        stripes: Iterable[int] | None = None,
    ) -> None:
        super().__init__()
        plans, width = checked_plans(codec, manifest), codec.k + codec.m
        self._index, *others = checked_indices([index, *lost], width)
        self._wanted = plans.sub_blocks_of([self._index])
        self._lost = self._wanted + plans.sub_blocks_of(others)
        self._near = frozenset(checked_indices(near, width))
        self._waiting = layouts(codec, manifest, stripes)
        self._per_round = max(1, _ROUND_BYTES // max(manifest.stripe_size, _SMALLEST_STRIPE))
        self._open: list[BlockRange] = []
        self._file = BytesIO()

    def needed(self) -> list[Extent]:
        """The extents to fetch next. Raises NotEnoughFragments if too much is lost or damaged."""
        while not (extents := self._ask((b, b.needs(self._near)) for b in self._open)):
            for blocks in self._open:
                blocks.compute_wanted()
                computed = [blocks.good[sub_block] for sub_block in self._wanted]
                blocks.layout.write_fragment(self._file, self._index, computed)
            self._open = [*map(self._whole, islice(self._waiting, self._per_round))]
            if not self._open:
                break
        return extents

    def result(self) -> bytes:
        """Exactly the bytes that were lost."""
        if self.needed():
            raise ValueError("some extents are still needed")
        return self._file.getvalue()

    def _whole(self, layout: Layout) -> BlockRange:
        blocks = BlockRange(layout, 0, layout.blocks, self._lost, headers=True)
        blocks.wanted += self._wanted
        return blocks


def repair_fragment(
    codec: Codec,
    manifest: Manifest,
    read: Read,
    index: int,
    *,
    lost: Iterable[int] = (),
    near: Iterable[int] = (),
    stripes: Iterable[int] | None = None,
) -> bytes:
    """The whole file of this index, as `Repair` gives it, through `read(index, offset, size)`.

    Where `read` returns None or damage, or raises OSError, other fragments are read instead.
    """
    repair = Repair(codec, manifest, index, lost=lost, near=near, stripes=stripes)
    fetch_all(repair, read)
    return repair.result()
