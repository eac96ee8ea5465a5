"""Stripes and manifests, and parsing the headers that C has checked."""

import operator
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from erasure._errors import StreamError
from erasure._isal import ffi, lib
from erasure._less_schemes import LESS_SCHEMES

HEADER_SIZE: int = lib.SP_HEADER_SIZE
BLOCK_SIZE: int = lib.SP_BLOCK_SIZE
CHECKSUM_SIZE: int = lib.SP_CHECKSUM_SIZE
MATRIX_NUMBERS = {"vandermonde": 1, "cauchy": 2, "backblaze": 3, "zfec": 4, "less": 5}

_MATRIX_NAMES = {number: name for name, number in MATRIX_NUMBERS.items()}
_STRIPE_FIELDS = struct.Struct("<5xBBBQQQQ?BB")
STRIPE_AND_INDEX = struct.Struct("43sB4x")  # A stripe's fragments share their first 43 bytes.


class Stripe(NamedTuple):
    """What every fragment of one stripe says about it.

    A whole object is stripe `number` 0 and the `last`. In a stream, `previous` is the identity of
    the stripe before, and `length` counts this stripe's bytes only.
    """

    matrix: str
    k: int
    m: int
    length: int
    identity: int
    previous: int
    number: int
    last: bool


def require_whole_object(stripe: Stripe, advice: str) -> None:
    """Raise StreamError if the stripe is only a part of its object."""
    if stripe.number or not stripe.last:
        raise StreamError(f"these fragments hold only stripe {stripe.number} of a stream; {advice}")


class _ManifestFields(NamedTuple):
    matrix: str
    k: int
    m: int
    length: int
    stripe_size: int
    identities: tuple[int, ...]


class Manifest(_ManifestFields):
    """What to keep about a stored object, in order to read ranges and to tell it from any other.

    It holds only numbers and a name: `Manifest(*json.loads(json.dumps(manifest))) == manifest`.
    """

    __slots__ = ()

    def __new__(
        cls, matrix: str, k: int, m: int, length: int, stripe_size: int, identities: Iterable[int]
    ) -> "Manifest":
        return super().__new__(cls, matrix, k, m, length, stripe_size, tuple(identities))

    @classmethod
    def of(cls, stripe: Stripe) -> "Manifest":
        """The manifest of an object of one stripe. Part of a longer stream is a StreamError."""
        require_whole_object(stripe, "use read_manifest on its files")
        matrix, k, m, length, identity, *_ = stripe
        return cls(matrix, k, m, length, max(length, 1), (identity,))

    def stripe(self, number: int) -> Stripe:
        """What the headers of the stripe of this number say."""
        identities = self.identities
        if not 0 <= number < len(identities):
            raise ValueError(f"there is no stripe {number}: the object has {len(identities)}")
        length = min(self.stripe_size, self.length - number * self.stripe_size)
        previous = checked_identity(identities[number - 1]) if number else 0
        identity, last = checked_identity(identities[number]), number == len(identities) - 1
        return Stripe(self.matrix, self.k, self.m, length, identity, previous, number, last)

    def check(self, matrix: str, k: int, m: int) -> None:
        """Raise ValueError unless the manifest is consistent and has this matrix and scheme."""
        if self[:3] != (matrix, k, m):
            raise ValueError(
                f"the manifest is of {self.k}+{self.m} {self.matrix}, the codec of {k}+{m} {matrix}"
            )
        in_range = 0 <= self.length < 1 << 63 and self.stripe_size > 0
        if not in_range or len(self.identities) != max(1, -(-self.length // self.stripe_size)):
            raise ValueError("the manifest's length, stripe size and identities do not add up")


def _less_fields(matrix: str, k: int, m: int) -> tuple[int, int] | None:
    """The sub-blocks and generator in a header, or None if there is no such scheme."""
    return LESS_SCHEMES.get((k, m)) if matrix == "less" else (0, 0)


@lru_cache(32)
def c_scheme(matrix: str, k: int, m: int) -> Any:
    """The `sp_scheme *` that C writes to headers and compares with them."""
    return ffi.new(
        "sp_scheme *", (MATRIX_NUMBERS[matrix], k, m, *(_less_fields(matrix, k, m) or ()))
    )


def checked_identity(identity: int) -> int:
    """An identity from a caller. 0 is refused, because C takes it to mean any identity."""
    if not 0 < (identity := operator.index(identity)) < 1 << 64:
        raise ValueError(f"an identity is between 1 and 2**64 - 1, not {identity}")
    return identity


@lru_cache(16)  # The fragments of one stripe are parsed one after another.
def parse_stripe(shared: bytes) -> Stripe:
    """The stripe that the first part of a checked header describes."""
    number, *fields, sub_blocks, generator = _STRIPE_FIELDS.unpack(shared)
    stripe = Stripe(_MATRIX_NAMES.get(number, "unknown"), *fields)
    known = _less_fields(*stripe[:3]) == (sub_blocks, generator)
    return stripe if known else stripe._replace(matrix="unknown")


def fragment_size(length: int, k: int, sub_blocks: int) -> int:
    """The bytes in each fragment of a stripe that holds `length` bytes."""
    size = -(-length // (k * sub_blocks))
    return HEADER_SIZE + sub_blocks * (size - (-size // BLOCK_SIZE) * CHECKSUM_SIZE)


def written_size(stripe: Stripe) -> int:
    """The bytes in each fragment of a stripe that a header describes."""
    sub_blocks = LESS_SCHEMES[stripe.k, stripe.m][0] if stripe.matrix == "less" else 1
    return fragment_size(stripe.length, stripe.k, sub_blocks)
