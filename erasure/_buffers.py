"""Viewing, copying and releasing the caller's buffers, and checking their indices."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from traceback import clear_frames
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from typing_extensions import Buffer as Buffer
else:
    Buffer = bytes | bytearray | memoryview

_P = ParamSpec("_P")
_R = TypeVar("_R")


def byte_view(buffer: Buffer) -> memoryview:
    """A one-dimensional view of the bytes of any contiguous buffer."""
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise TypeError("the buffer is not contiguous; copy it with bytes() first")
    return view.cast("B") if view.nbytes else memoryview(b"")


def snapshot(buffer: Buffer) -> bytes | memoryview:
    """The buffer's bytes as they are now. They are copied unless they cannot change."""
    if type(buffer) is bytes:
        return buffer
    view = byte_view(buffer)
    return view if type(view.obj) is bytes else bytes(view)


def listed(buffers: Iterable[Buffer | None], what: str) -> list[Any]:
    """A new list of the buffers. An iterator may reuse one buffer, so its items are copied."""
    if type(buffers) is list:
        return buffers.copy()
    if isinstance(buffers, bytes | bytearray | memoryview | Mapping):
        raise TypeError(f"need a list of {what}s, not one {what} or a mapping")
    if isinstance(buffers, Collection):
        return [*buffers]
    return [None if buffer is None else snapshot(buffer) for buffer in buffers]


def releases_buffers(call: Callable[_P, _R]) -> Callable[_P, _R]:
    """Release the caller's buffers when `call` raises.

    Its traceback would keep our views of them alive, so that no mmap could be closed and no
    bytearray resized while the error is handled.
    """

    @wraps(call)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            clear_frames(error.__traceback__)
            raise

    return wrapper


def checked_indices(indices: Iterable[int], limit: int, what: str = "index") -> list[int]:
    """A caller's indices as a list. Each must be from 0 to `limit` - 1."""
    checked = list(map(operator.index, indices))
    for index in checked:
        if not 0 <= index < limit:
            raise ValueError(f"{what} {index} is out of range: it must be 0 to {limit - 1}")
    return checked


def count_error(what: str, need: int, got: int) -> ValueError:
    """The error for too many or too few buffers."""
    return ValueError(f"need {need} {what}, got {got}")
