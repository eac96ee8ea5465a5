"""The buffers that callers hand in."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    Buffer = bytes | bytearray | memoryview

__all__ = ["Buffer", "byte_view", "miscount"]


def byte_view(buffer: Buffer) -> memoryview:
    """See any contiguous buffer as a flat run of bytes."""
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise TypeError("the buffer is not contiguous; copy it with bytes() first")
    return view.cast("B") if view.nbytes else memoryview(b"")


def miscount(what: str, need: int, got: int) -> ValueError:
    """The error for too many or too few buffers."""
    return ValueError(f"need {need} {what}, got {got}")
