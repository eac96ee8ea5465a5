"""Fetch blocks of stored fragments by their place, and verify them. Ranges and repair build on it.

A block's checksum is salted with its stripe's identity and its place, so blocks verify alone.
Those that are lost or damaged are computed from the same blocks of other sub-blocks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from erasure._buffers import Buffer, byte_view
from erasure._errors import NotEnoughFragments, Reason, SetAside
from erasure._format import BLOCK_SIZE, CHECKSUM_SIZE, HEADER_SIZE
from erasure._isal import lib, pin
from erasure._layout import Layout
from erasure._plans import Plans
from erasure._shards import compute

Read = Callable[[int, int, int], Buffer | None]


class Extent(NamedTuple):
    """`size` bytes at `offset` in the fragment, or the stream's file, of this `index`."""

    index: int  # type: ignore[assignment]
    offset: int
    size: int


class BlockRange:
    """Adjacent blocks of a stripe, and the sub-blocks in which they are wanted, good or bad.

    With `headers`, a fragment's first sub-block is fetched with its header, and is good only if
    that is what the manifest implies.
    """

    def __init__(
        self, layout: Layout, first: int, after: int, lost: Iterable[int], headers: bool = False
    ) -> None:
        self.layout, self._first, self._headers = layout, first, headers
        self._start = first * (BLOCK_SIZE + CHECKSUM_SIZE)
        self._size = min(layout.stride, after * (BLOCK_SIZE + CHECKSUM_SIZE)) - self._start
        self.wanted: list[int] = []
        self.good: dict[int, Buffer] = {}
        self.bad = set(lost)
        self._faults: dict[int, SetAside] = {}
        self._to_retry: set[int] = set()  # Unreadable, but perhaps only in another stripe.
        self.read_alone = False

    def extent(self, sub_block: int) -> Extent:
        """Where these blocks of a sub-block are stored."""
        index, s = divmod(sub_block, self.layout.plans.sub_blocks)
        offset = self.layout.offset + HEADER_SIZE + s * self.layout.stride + self._start
        header = HEADER_SIZE if self._headers and not s else 0
        return Extent(index, offset - header, header + self._size)

    def take(
        self, sub_block: int, extent: Extent, data: memoryview, error: OSError | None, shared: bool
    ) -> bool:
        """Verify what was read for a sub-block, note it as good or bad, and say if it is good.

        `error` is why the read failed, if known. A `shared` read covered other stripes too.
        """
        layout, (index, offset, size) = self.layout, extent
        header = size - self._size
        run = data[header:]
        first = sub_block % layout.plans.sub_blocks * layout.blocks + self._first
        salt = layout.stripe.identity, layout.stripe.length, index, first
        if len(data) < size:
            cause = "" if error is None else f" ({type(error).__name__}: {error})"
            why = Reason.CUT, f"{len(data)} of the {size} bytes at {offset} could be read{cause}"
            if shared:
                self._to_retry.add(sub_block)
        elif not lib.sp_check_blocks(pin([run]), *salt):
            why = Reason.DAMAGED, f"the bytes at {offset} are not this fragment's by checksum"
        elif header and bytes(data[:header]) != layout.header(index):
            why = Reason.DAMAGED, f"the header at {offset} does not match the manifest"
        else:
            self.good[sub_block] = run
            return True
        self.bad.add(sub_block)
        self._faults[sub_block] = SetAside(index, index, *why)
        return False

    def not_enough(self, have: int, need: int) -> NotEnoughFragments:
        """The error for this stripe, with one fault of each bad fragment."""
        faults = {fault.index: fault for fault in reversed(self._faults.values())}
        error = NotEnoughFragments(have, need, tuple(reversed(faults.values())))
        error.position = self.layout.stripe.number
        return error

    def needs(self, near: frozenset[int] = frozenset()) -> list[int]:
        """The sub-blocks to fetch next: the wanted ones, and sources for those that are bad."""
        unread = [sub_block for sub_block in self.wanted if sub_block not in self.good]
        if self.bad.isdisjoint(unread):
            return unread
        readable = [sub_block for sub_block in unread if sub_block not in self.bad]
        sources = self._sources(frozenset([*self.good, *readable]), near)
        return sorted({*readable, *sources}.difference(self.good))

    def compute_wanted(self) -> None:
        """Compute the wanted sub-blocks that were not read. Their checksums mean nothing."""
        if lost := self._lost():
            sources = self._sources(frozenset(self.good), frozenset())
            plan = self.layout.plans.computing_sub_blocks(sources, lost)
            runs = compute(plan, [self.good[source] for source in sources])
            self.good.update(zip(lost, runs, strict=True))

    def _lost(self) -> bytes:
        return bytes(s for s in self.wanted if s in self.bad and s not in self.good)

    def _sources(self, free: frozenset[int], near: frozenset[int]) -> bytes:
        plans, bad = self.layout.plans, frozenset(self.bad.difference(self.good))
        if sources := _cheapest_sources(plans, self._lost(), bad, free, near):
            return sources
        if self._to_retry:  # One bad sector fails a whole read. Slow disks make this a last resort.
            for sub_block in self._to_retry:
                self.bad.remove(sub_block)
                del self._faults[sub_block]
            self._to_retry, self.read_alone = set(), True
            return self._sources(free, near)
        have = plans.k + plans.m - len({sub_block // plans.sub_blocks for sub_block in bad})
        raise self.not_enough(have, plans.k)


@lru_cache(256)
def _cheapest_sources(
    plans: Plans, lost: bytes, bad: frozenset[int], free: frozenset[int], near: frozenset[int]
) -> bytes | None:
    """The sources with the fewest sub-blocks to fetch from afar, and then the fewest in all."""

    def cost(sub_blocks: Sequence[int]) -> tuple[int, int]:
        fetched = [sub_block for sub_block in sub_blocks if sub_block not in free]
        return sum(s // plans.sub_blocks not in near for s in fetched), len(fetched)

    ways = (
        bytes(sorted(chain(*sorted(groups, key=cost)[:need])))
        for need, groups in plans.choices(lost, bad)
    )
    return min(ways, key=cost, default=None)


class ExtentReader(ABC):
    """Says which extents to fetch, and verifies them as they are handed in."""

    def __init__(self) -> None:
        self._asked: dict[Extent, list[tuple[BlockRange, int, Extent]]] = {}
        self.failed: list[Extent] = []
        """The extents that could not be read or were damaged, and so need repair."""

    @abstractmethod
    def needed(self) -> list[Extent]:
        """The extents to fetch next."""

    def supply(self, extent: Extent, data: Buffer | OSError | None) -> None:
        """Hand in what was read for an extent, or if it could not be read, the OSError or None."""
        if extent not in self._asked:
            raise ValueError(f"{extent} was not asked for, or was supplied already")
        error, data = (data, None) if isinstance(data, OSError) else (None, data)
        run = data if type(data) is bytes else bytes(byte_view(b"" if data is None else data))
        _, offset, size = extent
        if len(run) > size:
            raise ValueError(f"got {len(run)} bytes for {extent}")
        parts, view = self._asked.pop(extent), memoryview(run)
        shared = parts[0][0].layout is not parts[-1][0].layout
        verdicts = [
            blocks.take(sub_block, part, view[part.offset - offset :][: part.size], error, shared)
            for blocks, sub_block, part in parts
        ]
        if not all(verdicts):
            self.failed.append(extent)

    def _ask(self, needs: Iterable[tuple[BlockRange, Iterable[int]]]) -> list[Extent]:
        """The extents that hold these sub-blocks. Touching parts join, unless `read_alone`."""
        parts = [(blocks, s, blocks.extent(s)) for blocks, sub_blocks in needs for s in sub_blocks]
        runs: dict[tuple[int, int, object], list[tuple[BlockRange, int, Extent]]] = {}  # By end.
        for part in sorted(parts, key=itemgetter(2)):
            blocks, sub_block, (index, offset, size) = part
            if size:
                alone = blocks if blocks.read_alone else None
                runs[index, offset + size, alone] = run = runs.pop((index, offset, alone), [])
                run.append(part)
            else:
                blocks.good[sub_block] = b""
        extents = {
            Extent(index, run[0][2].offset, end - run[0][2].offset): run
            for (index, end, _), run in runs.items()
        }
        self._asked.update(extents)
        return sorted(extents)


def fetch_all(reader: ExtentReader, read: Read) -> None:
    """Supply all that the reader needs. An OSError counts as an extent that could not be read."""
    while extents := reader.needed():
        for extent in extents:
            try:
                data = read(*extent)
            except OSError as error:
                reader.supply(extent, error)
            else:
                reader.supply(extent, data)
