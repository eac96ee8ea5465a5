"""Reading, writing and working ahead, for streams in files."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, TypeVar

_LONGEST_READ = 16 << 20
_T = TypeVar("_T")
_R = TypeVar("_R")


class Reader(Protocol):
    """A binary file, or anything with its `read`."""

    def read(self, size: int, /) -> bytes | None: ...


class Writer(Protocol):
    """A binary file, or anything with its `write`."""

    def write(self, data: bytes, /) -> int | None: ...


def read_fully(file: Reader, size: int) -> bytes:
    """`size` bytes, or fewer only at the end. Memory is taken as data arrives, not beforehand."""
    pieces: list[bytes] = []
    while size:
        piece = file.read(min(size, _LONGEST_READ))
        if piece is None:
            raise ValueError("the file is non-blocking; push chunks to a StreamEncoder or Decoder")
        if type(piece) is bytes and len(piece) == size and not pieces:
            return piece
        if not piece:
            break
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def write_fully(file: Writer, data: bytes) -> None:
    """Write everything, even to an unbuffered file that takes part of it at a time."""
    while (written := file.write(data)) is not None and written < len(data):
        data = data[written:]
    if written is None and isinstance(file, io.RawIOBase):
        raise ValueError("the file is non-blocking; push chunks to a StreamEncoder instead")


class FragmentFile:
    """One disk's part of a stream. A read that fails gives nothing, and the next one skips it."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._place = file.tell() if getattr(file, "seekable", bool)() else None
        self._failed = file is None

    def read(self, size: int) -> bytes:
        """The next `size` bytes, if they can be had."""
        place = self._place
        if place is not None:
            self._place = place + size
        elif self._failed:
            return b""
        try:
            if self._failed:
                self._file.seek(place)
            data, self._failed = read_fully(self._file, size), False
        except io.UnsupportedOperation:
            raise
        except OSError:
            data, self._failed = b"", True
        return data


def map_ahead(
    work: Callable[[_T], _R], items: Iterable[_T], threads: int, batch: int
) -> Iterator[_R]:
    """`map`, on threads that take `batch` items at a time and run only a little ahead."""
    if threads < 1:
        raise ValueError(f"need at least one thread, not {threads}")
    return map(work, items) if threads == 1 else _map_on_threads(work, iter(items), threads, batch)


def _map_on_threads(
    work: Callable[[_T], _R], items: Iterator[_T], threads: int, batch: int
) -> Iterator[_R]:
    from concurrent.futures import Future, ThreadPoolExecutor  # Slow to import, and seldom needed.

    running: deque[Future[list[_R]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while some := list(islice(items, batch)):
            running.append(pool.submit(list, map(work, some)))
            if len(running) > threads + 1:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
