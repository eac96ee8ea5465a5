"""The fragment format as Python sees it. C writes and checks fragments; this only reads them."""

import struct
from typing import NamedTuple

from erasure._buffers import Buffer
from erasure._isal import lib

HEADER_SIZE: int = lib.SP_HEADER_SIZE
BLOCK_SIZE: int = lib.SP_BLOCK_SIZE
CHECKSUM_SIZE: int = lib.SP_CHECKSUM_SIZE
MATRIX_NUMBERS = {"vandermonde": 1, "cauchy": 2, "backblaze": 3, "zfec": 4}

_MATRIX_NAMES = {number: name for name, number in MATRIX_NUMBERS.items()}
_FIELDS = struct.Struct("<5xBBBQQQQ?2xB")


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


def parse_header(fragment: Buffer) -> tuple[Stripe, int]:
    """The stripe and the index in a header that C has found sound."""
    matrix, *fields, index = _FIELDS.unpack_from(fragment)
    return Stripe(_MATRIX_NAMES.get(matrix, "unknown"), *fields), index


def fragment_size(length: int, k: int) -> int:
    """The bytes in each fragment of a stripe that holds `length` bytes."""
    shard = -(-length // k)
    return HEADER_SIZE + shard - (-shard // BLOCK_SIZE) * CHECKSUM_SIZE
