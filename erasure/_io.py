"""Checked reads and writes, spooling and a threaded `map`, for streams in files."""

import io
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from types import CoroutineType
from typing import Any, Protocol, TypeVar

from erasure._buffers import byte_view

_LONGEST_READ = 16 << 20
_SPOOLED_IN_MEMORY = 4 << 20
_BYTES_PER_TASK = 3 << 20
_OFFSET_LIMIT = 1 << 63
_T = TypeVar("_T")
_R = TypeVar("_R")


class Reader(Protocol):
    """A binary file, or anything with its `read`."""

    def read(self, size: int, /) -> bytes | None: ...


class Writer(Protocol):
    """A binary file, or anything with its `write`."""

    def write(self, data: bytes, /) -> int | None: ...


def check_file(file: object, method: str, name: str) -> None:
    """Raise TypeError if the file is open as text or lacks the method."""
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{name} is open as text; open it in binary mode")
    if not hasattr(file, method):
        kind = type(file).__name__
        raise TypeError(f"{name} must be an open binary file, but {kind} has no {method}()")


def checked_files(files: Iterable[_T], method: str) -> list[_T]:
    """A list of different files, with None for the absent."""
    if hasattr(files, method):
        raise TypeError("need a file for each fragment, not a single file")
    listed = list(files)
    first_seen: dict[int, int] = {}
    for position, file in enumerate(listed):
        if file is not None:
            check_file(file, method, f"file {position}")
        if (
            hasattr(file, "tell")
            and (first := first_seen.setdefault(id(file), position)) < position
        ):
            raise ValueError(f"files {first} and {position} are the same; each needs its own")
    return listed


def _refuse_coroutine(result: object) -> None:
    if isinstance(result, CoroutineType):
        result.close()
        raise TypeError("the file is asynchronous; push chunks to a StreamEncoder or StreamDecoder")


def read_fully(file: Reader, size: int) -> bytes:
    """`size` bytes, or fewer only at the end. Memory is taken as data arrives, not beforehand."""
    pieces: list[bytes] = []
    while size:
        asked = size if size < _LONGEST_READ else _LONGEST_READ
        piece = file.read(asked)
        if type(piece) is not bytes:
            piece = _copy_of_read(piece)
        if len(piece) > asked:
            raise ValueError(f"read({asked}) returned {len(piece)} bytes")
        if len(piece) == size and not pieces:
            return piece
        if not piece:
            break
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _copy_of_read(piece: Any) -> bytes:
    """Copy what `read` returned, because the next call may reuse its buffer."""
    if piece is None:
        raise ValueError("the file is non-blocking; push chunks to a StreamEncoder or Decoder")
    _refuse_coroutine(piece)
    try:
        return bytes(byte_view(piece))
    except TypeError as error:
        raise TypeError(f"read() must return bytes, not {type(piece).__name__}") from error


class Sink:
    """A file to write to. Its `write` returns either a count every time, or None every time."""

    def __init__(self, file: Writer) -> None:
        self._file = file
        self._counts = True if isinstance(file, io.RawIOBase) else None

    def write(self, data: bytes) -> None:
        """Write everything, even to an unbuffered file that takes part of it at a time."""
        while data:
            written = self._file.write(data)
            if self._counts is None:
                self._counts = written is not None
            if self._counts != (written is not None):  # From such a file, None means "try later".
                raise ValueError("the file is non-blocking; push chunks to a StreamEncoder instead")
            if written is None:
                return
            if type(written) is not int:
                _refuse_coroutine(written)
                if isinstance(written, bool) or not hasattr(written, "__index__"):
                    raise TypeError(f"write() must return a count of bytes, not {written!r}")
            if not 0 < written <= len(data):
                raise ValueError(f"write() was given {len(data)} bytes, and returned {written}")
            data = data[written:]


def spooled(items: Iterable[_T]) -> Iterator[_T]:
    """Yield the items only after the last has arrived. They wait in a temporary file."""
    import pickle  # These are slow to import, and seldom needed.
    from tempfile import SpooledTemporaryFile

    with SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
        count = 0
        for item in items:
            pickle.dump(item, spool)
            count += 1
        spool.seek(0)
        for _ in range(count):
            yield pickle.load(spool)


class FragmentFile:
    """One disk's file of a stream. A failed read returns b"", and the next starts after it."""

    def __init__(self, file: Any) -> None:
        self._file, self.absent = file, file is None
        self._start: int | None = None
        with suppress(OSError):
            self._start = file.tell() if getattr(file, "seekable", bool)() else None
        self.seekable = self.absent or self._start is not None
        self._offset, self._needs_seek = 0, False

    def read(self, size: int, offset: int | None = None) -> bytes:
        """The next `size` bytes, or those at `offset` if the file can seek."""
        if offset is not None:
            self._offset, self._needs_seek = offset, True
        offset, self._offset = self._offset, self._offset + size
        try:
            if self._needs_seek:
                if self._start is None or self._start + offset >= _OFFSET_LIMIT:
                    return b""
                self._file.seek(self._start + offset)
            data, self._needs_seek = read_fully(self._file, size), False
        except io.UnsupportedOperation:
            raise
        except OSError:
            data, self._needs_seek = b"", True
        return data


def map_ahead(
    work: Callable[[_T], _R], items: Iterable[_T], threads: int, item_size: int
) -> Iterator[_R]:
    """`map`, on threads that take a few MiB of items at a time and run only a little ahead."""
    if operator.index(threads) < 1:
        raise ValueError(f"need at least one thread, not {threads}")
    batch = max(1, _BYTES_PER_TASK // max(item_size, 1 << 16))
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
