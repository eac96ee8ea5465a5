"""Keeping a group's `Contents` in step with its object rows."""

from __future__ import annotations

from zlib import crc32

from placement.groups.rows import Condition, Contents, ObjectRow


def counted_in(contents: Contents, row: ObjectRow, sign: int) -> Contents:
    """Return a group's contents with one object more, or with one fewer if `sign` is -1."""
    objects, size, large, small, busy, checksum, conditions = contents
    for start, stop in row.large:
        large += sign * (stop - start)
    for start, stop in row.small:
        small += sign * (stop - start)
    if row.state != "stored" or row.deleted:
        busy += sign
    if row.state != "writing" and (condition := row.condition):
        counts = dict(conditions)
        counts[condition] = count = counts.get(condition, 0) + sign
        if not count:
            del counts[condition]
        conditions = tuple(sorted(counts.items(), key=_order) if count == 1 else counts.items())
    checksum ^= crc32(row.id.encode(errors="replace"))
    return Contents(
        objects + sign, size + sign * row.size, large, small, busy, checksum, conditions
    )


def _order(pair: tuple[Condition, int]) -> tuple[object, ...]:
    held, damaged, tried, copied = pair[0]
    return held, damaged, tried is not None, tried or (), copied is not None, copied or ()
