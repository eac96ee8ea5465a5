"""Read part of an object from the fewest blocks that can be verified.

A block's checksum is salted with its stripe's identity and its place, so no header need be read.
A block that is lost or damaged is computed from the same block of k other fragments.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from erasure._buffers import Buffer, byte_view
from erasure._codec import Codec
from erasure._errors import NotEnoughFragments
from erasure._format import BLOCK_SIZE, CHECKSUM_SIZE, HEADER_SIZE, Manifest, checked_identity
from erasure._isal import lib, pin
from erasure._shards import compute

_STRIDE = BLOCK_SIZE + CHECKSUM_SIZE


class Extent(NamedTuple):
    """`size` bytes at `offset` in the fragment, or the stream's file, of this `index`."""

    index: int  # type: ignore[assignment]
    offset: int
    size: int


class _Column:
    """The same block of all of a stripe's fragments: those wanted, and those found good or bad."""

    __slots__ = ("bad", "good", "wanted")

    def __init__(self, lost: set[int]) -> None:
        self.wanted: list[int] = []
        self.good: dict[int, Buffer] = {}
        self.bad = set(lost)

    def needs(self, k: int, width: int) -> list[int]:
        unread = [index for index in self.wanted if index not in self.good]
        if self.bad.isdisjoint(unread):
            return unread
        if width - len(self.bad) < k:
            raise NotEnoughFragments(width - len(self.bad), k)
        choices = dict.fromkeys([*unread, *range(width)])
        usable = [i for i in choices if i not in self.bad and i not in self.good]
        return usable[: max(0, k - len(self.good))]


class RangeRead:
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
        manifest.check(codec.matrix, codec.k, codec.m)
        self._codec, self._manifest = codec, manifest
        self._pitch = codec.fragment_size(manifest.stripe_size)
        self._columns: dict[tuple[int, int], _Column] = {}
        self._pieces: list[tuple[_Column, int, int, int]] = []
        self._asked: dict[Extent, tuple[int, range]] = {}
        self.failed: list[Extent] = []
        """What was supplied but could not be used in full, and so wants repair."""

        absent = set(codec._indices(lost, codec.k + codec.m))
        at, stop, _ = slice(start, stop).indices(manifest.length)
        while at < stop:
            number, inside = divmod(at, manifest.stripe_size)
            length, shard = self._sizes(number)
            index, offset = divmod(inside, shard)
            block, skip = divmod(offset, BLOCK_SIZE)
            size = min(stop - at, length - inside, shard - offset, BLOCK_SIZE - skip)
            if (number, block) not in self._columns:
                self._columns[number, block] = _Column(absent)
            column = self._columns[number, block]
            column.wanted.append(index)
            self._pieces.append((column, index, skip, skip + size))
            at += size

    def needed(self) -> list[Extent]:
        """The extents to fetch next. Raises NotEnoughFragments if too much is lost or damaged."""
        k, width = self._codec.k, self._codec.k + self._codec.m
        blocks = sorted(
            (index, number, block)
            for (number, block), column in self._columns.items()
            for index in column.needs(k, width)
        )
        extents = {self._extent(*run): run[1:] for run in _runs(blocks)}
        self._asked.update(extents)
        return list(extents)

    def supply(self, extent: Extent, data: Buffer | None) -> None:
        """Hand in what was read for an extent, or None if it could not be read."""
        if extent not in self._asked:
            raise ValueError(f"{extent} was not asked for, or was supplied already")
        number, blocks = self._asked.pop(extent)
        run = byte_view(
            data if type(data) is bytes else bytes(byte_view(b"" if data is None else data))
        )
        place = checked_identity(self._manifest.identities[number]), self._sizes(number)[0]

        def is_sound(part: memoryview, size: int, block: int) -> bool:
            held = [part]
            return len(part) == size and lib.sp_check_blocks(pin(held), *place, extent.index, block)

        if not (all_sound := is_sound(run, extent.size, blocks[0])):
            self.failed.append(extent)
        for block, at in zip(blocks, range(0, extent.size, _STRIDE), strict=True):
            column, size = self._columns[number, block], min(_STRIDE, extent.size - at)
            if all_sound or is_sound(run[at : at + size], size, block):
                column.good[extent.index] = run[at : at + size - CHECKSUM_SIZE]
            elif extent.index not in column.good:
                column.bad.add(extent.index)

    def result(self) -> bytes:
        """The bytes of the range, all verified."""
        if self.needed():
            raise ValueError("some extents are still needed")
        for column in self._columns.values():
            if lost := bytes(index for index in column.wanted if index not in column.good):
                sources = bytes(sorted(column.good)[: self._codec.k])
                plan = self._codec._planner.computing(sources, lost)
                blocks = compute(plan, [column.good[index] for index in sources])
                column.good.update(zip(lost, blocks, strict=True))
        return b"".join(memoryview(column.good[i])[a:b] for column, i, a, b in self._pieces)

    def _sizes(self, number: int) -> tuple[int, int]:
        """The bytes in a stripe, and in each of its shards."""
        stripe_size = self._manifest.stripe_size
        length = min(stripe_size, self._manifest.length - number * stripe_size)
        return length, -(-length // self._codec.k)

    def _extent(self, index: int, number: int, blocks: range) -> Extent:
        payload = min(self._sizes(number)[1], blocks.stop * BLOCK_SIZE) - blocks.start * BLOCK_SIZE
        offset = number * self._pitch + HEADER_SIZE + blocks.start * _STRIDE
        return Extent(index, offset, payload + len(blocks) * CHECKSUM_SIZE)


def _runs(blocks: list[tuple[int, int, int]]) -> Iterator[tuple[int, int, range]]:
    """Join sorted (index, stripe number, block) triples into runs of neighbouring blocks."""
    first = 0
    for after, (index, number, block) in enumerate(blocks, 1):
        if after == len(blocks) or blocks[after] != (index, number, block + 1):
            yield index, number, range(blocks[first][2], block + 1)
            first = after


def read_range(
    codec: Codec,
    manifest: Manifest,
    read: Callable[[int, int, int], Buffer | None],
    start: int | None,
    stop: int | None = None,
    *,
    lost: Iterable[int] = (),
) -> bytes:
    """`object[start:stop]`, verified, through `read(index, offset, size)`.

    Where `read` returns None or damage, or raises OSError, other fragments are read instead.
    """
    reading = RangeRead(codec, manifest, start, stop, lost=lost)
    while extents := reading.needed():
        for extent in extents:
            try:
                data = read(*extent)
            except OSError:
                data = None
            reading.supply(extent, data)
    return reading.result()
