"""The generator matrices, and the algebra over GF(2^8) that they need.

A matrix is a list of rows, each a `bytes`. A generator has k+m rows: the identity, then parity.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate

from erasure._isal import allocate, lib

Matrix = list[bytes]

_POWERS = list(accumulate(range(254), lambda x, _: x << 1 ^ (0x11D if x & 0x80 else 0), initial=1))
_LOGS = {value: exponent for exponent, value in enumerate(_POWERS)}


def power(base: int, exponent: int) -> int:
    """`base` to the `exponent`, which may be negative."""
    return _POWERS[_LOGS[base] * exponent % 255] if base else int(exponent == 0)


@cache
def _times(factor: int) -> bytes:
    """A table for `bytes.translate` that multiplies by `factor`."""
    return bytes(
        _POWERS[(_LOGS[factor] + _LOGS[x]) % 255] if factor and x else 0 for x in range(256)
    )


def _weighted_sum(weights: Iterable[int], rows: Sequence[bytes]) -> bytes:
    total = 0
    for weight, row in zip(weights, rows, strict=True):
        if weight:
            total ^= int.from_bytes(row.translate(_times(weight)), "big")
    return total.to_bytes(len(rows[0]), "big")


def transposed(matrix: Matrix) -> Matrix:
    """The matrix's columns."""
    flat, width = b"".join(matrix), len(matrix[0])
    return [flat[column::width] for column in range(width)]


def in_terms_of(basis: Matrix, rows: Matrix) -> Matrix:
    """Express each of `rows` as a combination of the independent rows of the square `basis`."""
    order = len(basis)
    flat = allocate(order * order)
    # ISA-L overwrites its input. The extra byte makes `join` copy even a single row.
    if not lib.sp_invert(b"".join([*basis, b"\0"]), flat, order):
        raise ArithmeticError("the rows are not independent")
    inverse = [flat[start : start + order] for start in range(0, len(flat), order)]
    return [_weighted_sum(row, inverse) for row in rows]


def independent_rows(matrix: Matrix, candidates: Iterable[int]) -> list[int]:
    """Those of the candidate rows that are not combinations of earlier candidates."""
    chosen: list[int] = []
    pivots: dict[int, bytes] = {}
    for index in candidates:
        row = matrix[index]
        for column, pivot in pivots.items():
            row = _weighted_sum((1, row[column]), (row, pivot))
        if rest := row.lstrip(b"\0"):
            pivots[len(row) - len(rest)] = row.translate(_times(power(rest[0], -1)))
            chosen.append(index)
    return chosen


def _vandermonde(k: int, m: int) -> Matrix:
    return [bytes(power(2, i * j) for j in range(k)) for i in range(m)]


def _cauchy(k: int, m: int) -> Matrix:
    return [bytes(power((k + i) ^ j, -1) for j in range(k)) for i in range(m)]


def _evaluating_at(points: Sequence[int]) -> Callable[[int, int], Matrix]:
    """Data are a polynomial's values at the first k points, and parity its values at the rest."""

    def parity_rows(k: int, m: int) -> Matrix:
        rows = [bytes(power(x, j) for j in range(k)) for x in points[: k + m]]
        return in_terms_of(rows[:k], rows[k:])

    return parity_rows


_PARITY_ROWS = {
    "vandermonde": _vandermonde,
    "cauchy": _cauchy,
    "backblaze": _evaluating_at(range(256)),
    "zfec": _evaluating_at([0, *_POWERS]),
    "vand_inv": _evaluating_at([*_POWERS[1:], 1, 2]),
}


def identity_matrix(order: int) -> Matrix:
    """The rows that leave `order` shards as they are."""
    return [bytes(i) + b"\1" + bytes(order - i - 1) for i in range(order)]


def generator(name: str, k: int, m: int) -> Matrix:
    """The k+m rows that give each shard from the data shards."""
    return identity_matrix(k) + _PARITY_ROWS[name](k, m)


def vandermonde_is_safe(k: int, m: int) -> bool:
    """Whether ISA-L's Vandermonde matrix survives every loss of m shards."""
    small, large = sorted((k, m))
    return small <= 3 or (small == 4 and large <= 21) or large == 5
