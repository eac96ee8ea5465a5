"""From a key to its vbucket, as Couchbase clients do it (V1)."""

from collections.abc import Iterable
from zlib import crc32

from placement.topology.errors import InputError
from placement.vbuckets.limits import MAX_HASHED_VBUCKETS


def vbucket_of(key: str | bytes, count: int) -> int:
    """Return the vbucket, out of `count`, that holds `key`. Text is hashed as UTF-8."""
    if not 0 < count <= MAX_HASHED_VBUCKETS:
        raise _beyond_the_hash(count)
    return (crc32(key.encode() if isinstance(key, str) else key) >> 16 & 0x7FFF) % count


def vbuckets_of(keys: Iterable[str | bytes], count: int) -> list[int]:
    """Return `vbucket_of` each key, without the cost of a call for each."""
    if not 0 < count <= MAX_HASHED_VBUCKETS:
        raise _beyond_the_hash(count)
    return [
        (crc32(key.encode() if isinstance(key, str) else key) >> 16 & 0x7FFF) % count
        for key in keys
    ]


def _beyond_the_hash(count: int) -> InputError:
    return InputError(
        f"cannot hash keys into {count:,} vbuckets: the hash has 15 bits, so it serves "
        f"1 to {MAX_HASHED_VBUCKETS:,}; index a larger map with a hash of your own"
    )
