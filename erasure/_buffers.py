"""Check the buffers that callers hand in, before C sees them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from erasure._isal import lib, pin

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    Buffer = bytes | bytearray | memoryview

__all__ = ["Buffer", "byte_view", "output_views", "pin_apart"]


def byte_view(buffer: Buffer) -> memoryview:
    """See any contiguous buffer as a flat run of bytes."""
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise TypeError("the buffer is not contiguous; copy it with bytes() first")
    if view.format.endswith("O"):
        raise TypeError("the buffer holds Python objects, not bytes")
    return view.cast("B") if view.nbytes else memoryview(bytearray())


def output_views(buffers: Iterable[Buffer], count: int, size: int) -> list[memoryview]:
    """The first `size` bytes of each of `count` writable buffers."""
    views = [byte_view(buffer) for buffer in buffers]
    if len(views) != count:
        raise ValueError(f"need {count} output buffers, got {len(views)}")
    for position, view in enumerate(views):
        if view.readonly:
            raise TypeError(f"output buffer {position} is read-only")
        if len(view) < size:
            raise ValueError(f"output buffer {position} holds {len(view)} bytes, need {size}")
    return [view[:size] for view in views]


def pin_apart(buffers: list[Any], inputs: int) -> bytes:
    """Pin some inputs followed by outputs, which must not share memory with anything else."""
    spans = pin(buffers)
    if lib.sp_overlap(spans, len(buffers), inputs):
        raise ValueError("an output buffer overlaps an input or another output")
    return spans
