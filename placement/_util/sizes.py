"""Byte counts as people write them."""

import re

from placement._util.errors import InputError

KIB, MIB, GIB, TIB = 1 << 10, 1 << 20, 1 << 30, 1 << 40
_PREFIXES = "KMGTPE"
_UNITS: dict[str, int] = {
    "": 1,
    "b": 1,
    **{f"{prefix.lower()}b": 1000**power for power, prefix in enumerate(_PREFIXES, 1)},
    **{f"{prefix.lower()}ib": 1024**power for power, prefix in enumerate(_PREFIXES, 1)},
}
_SIZE = re.compile(r"\s*([0-9]{1,30}(?:\.[0-9]{1,30})?)\s*([a-zA-Z]*)\s*")


def parse_size(size: int | str) -> int:
    """Return the bytes in `8TiB`, `1.92 TB` or `4096`. TB is 10^12 and TiB is 2^40."""
    if type(size) is int:
        return size
    match = _SIZE.fullmatch(str(size))
    if not match:
        raise InputError(f"{size!r:.80} is not a size; write it like 8TiB, 1.92TB or 4096")
    number, unit = match.groups()
    if unit.lower() in _UNITS:
        whole, _, decimals = number.partition(".")
        scale: int = 10 ** len(decimals)
        return int(whole + decimals) * _UNITS[unit.lower()] // scale
    if (prefix := unit.upper()) in tuple(_PREFIXES):
        raise InputError(f"{size!r} is ambiguous; write {number}{prefix}B or {number}{prefix}iB")
    raise InputError(f"{size!r:.80} has an unknown unit; use B, KB to EB, or KiB to EiB")


def format_size(size: float) -> str:
    """Round a byte count for reading, as in `7.28 TiB`."""
    power = min(len(_PREFIXES), max(0, int(abs(size)).bit_length() - 1) // 10)
    return f"{size / 1024**power:.2f} {_PREFIXES[power - 1]}iB" if power else f"{size:.0f} B"
