"""Reed-Solomon erasure coding through ISA-L, with fragments that describe and check themselves."""

from erasure._codec import Codec, Recovery
from erasure._errors import (
    AmbiguousFragments,
    ErasureError,
    NotEnoughFragments,
    Reason,
    SetAside,
    StreamError,
)
from erasure._format import Stripe
from erasure._triage import Health, read_header

__all__ = [
    "AmbiguousFragments",
    "Codec",
    "ErasureError",
    "Health",
    "NotEnoughFragments",
    "Reason",
    "Recovery",
    "SetAside",
    "StreamError",
    "Stripe",
    "read_header",
]
