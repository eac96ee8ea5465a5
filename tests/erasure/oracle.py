"""The field, the matrices and docs/fragment-format.md, written out plainly and slowly."""

import functools
import random
import struct
import zlib

BLOCK = 16384
HEADER = 48
MATRICES = ["vandermonde", "cauchy", "backblaze", "zfec"]


def noise(length, seed=0):
    return random.Random(seed).randbytes(length)


def flipped(fragment, offset):
    changed = bytearray(fragment)
    changed[offset] ^= 0x40
    return bytes(changed)


def without(fragments, lost):
    return [fragment for index, fragment in enumerate(fragments) if index not in lost]


def times(a, b):
    product = 0
    while b:
        product ^= a * (b & 1)
        a, b = (a << 1) ^ (0x11D if a & 0x80 else 0), b >> 1
    return product


@functools.cache
def table(a):
    return bytes(times(a, b) for b in range(256))


def power(a, exponent):
    return functools.reduce(times, [a] * exponent, 1)


def inverse(a):
    return table(a).index(1)


def lagrange(points, j, x):
    others = points[:j] + points[j + 1 :]
    return functools.reduce(times, (times(x ^ p, inverse(points[j] ^ p)) for p in others), 1)


@functools.cache
def parity_rows(matrix, k, m):
    if matrix == "vandermonde":
        return [[power(2, i * j) for j in range(k)] for i in range(m)]
    if matrix == "cauchy":
        return [[inverse((k + i) ^ j) for j in range(k)] for i in range(m)]
    points = [i if matrix == "backblaze" else i and power(2, i - 1) for i in range(k + m)]
    return [[lagrange(points[:k], j, x) for j in range(k)] for x in points[k:]]


def parity(matrix, shards, m):
    def dot(row):
        total = 0
        for weight, shard in zip(row, shards, strict=True):
            total ^= int.from_bytes(bytes(shard).translate(table(weight)), "big")
        return total.to_bytes(len(shards[0]), "big")

    return [dot(row) for row in parity_rows(matrix, len(shards), m)]


CRC32C_TABLE = [
    functools.reduce(lambda crc, _: crc >> 1 ^ (0x82F63B78 if crc & 1 else 0), range(8), byte)
    for byte in range(256)
]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC32C_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def mix(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def blocks(run, size=BLOCK):
    return [run[start : start + size] for start in range(0, len(run), size)]


def payload(fragment):
    return b"".join(block[:-4] for block in blocks(fragment[HEADER:], BLOCK + 4))


def resealed(fragment, offset, replacement):
    """The fragment with other bytes in its header, under a correct header checksum."""
    head = bytearray(fragment[:44])
    head[offset : offset + len(replacement)] = replacement
    return bytes(head) + struct.pack("<I", crc32c(head)) + fragment[HEADER:]


def encode(data, k, m, matrix, number=0, previous=0, last=True):
    size, matrix_number = -(-len(data) // k), MATRICES.index(matrix) + 1
    shards = [data[i * size : (i + 1) * size].ljust(size, b"\0") for i in range(k)]
    identity = 0
    for n, column in enumerate(zip(*map(blocks, shards), strict=True)):
        for i, block in enumerate(column):
            unpadded = data[i * size + n * BLOCK :][: len(block)]
            identity = mix(identity ^ (zlib.crc32(unpadded) << 32 | crc32c(block)))
    for word in (matrix_number | k << 8 | m << 16 | last << 24, len(data), number, previous):
        identity = mix(identity ^ word)

    fragments = []
    for index, shard in enumerate(shards + parity(matrix, shards, m)):
        fields = (1, matrix_number, k, m, len(data), identity, previous, number, last, index)
        fragment = b"SPLN" + struct.pack("<4B4QB2xB", *fields)
        fragment += struct.pack("<I", crc32c(fragment))
        for n, block in enumerate(blocks(shard)):
            salt = mix(mix(identity ^ len(data)) ^ (n << 8 | index)) % 2**32
            fragment += block + struct.pack("<I", crc32c(block) ^ salt)
        fragments.append(fragment)
    return fragments
