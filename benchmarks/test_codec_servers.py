"""Streams, batches, ranges and the caller's buffers."""

import random
import tracemalloc
from collections import deque
from itertools import cycle, islice, repeat

import pytest
from pyeclib.ec_iface import ECDriver

import erasure
from erasure import Codec

KIB, MIB = 1 << 10, 1 << 20
NOISE = random.Random(0).randbytes(16 * MIB)
STRIPES = 1024
PIECES = [NOISE[start : start + MIB] for start in range(0, len(NOISE), MIB)]


class Replay:
    """A file that hands out prepared pieces without copying, so that only the codec is timed."""

    def __init__(self, pieces):
        self.pieces, self.rest = iter(pieces), b""

    def read(self, size):
        piece = self.rest or next(self.pieces, b"")
        self.rest = piece[size:]
        return piece[:size]


class Discard:
    write = len


def drain(results):
    deque(results, maxlen=0)


def gibibyte():
    return islice(cycle(PIECES), STRIPES)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("work", ["encode", "degraded decode", "healthy decode"])
@pytest.mark.parametrize(("k", "m"), [(4, 2), (10, 4)])
def test_a_stream_of_one_gibibyte(race, figure, k, m, work, threads):
    codec = Codec(k, m)
    if work == "encode":

        def one_shot():
            drain(map(codec.encode, gibibyte()))

        def stream():
            erasure.encode_stream(
                codec, Replay(gibibyte()), repeat(Discard, k + m), threads=threads
            )
    else:
        used = slice(m, None) if work == "degraded decode" else slice(k)
        encoder = erasure.StreamEncoder(codec)
        stripes = [stripe[used] for piece in gibibyte() for stripe in encoder.push(piece)]
        stripes += [stripe[used] for stripe in encoder.finish()]
        files, manifest = list(zip(*stripes, strict=True)), encoder.manifest
        identities = manifest.identities

        def one_shot():
            drain(codec.decode(s, identity=i) for s, i in zip(stripes, identities, strict=True))

        def stream():
            sources = map(Replay, files)
            drain(erasure.decode_stream(codec, sources, manifest=manifest, threads=threads))

    case = f"{work} {k}+{m}, {'two threads' if threads == 2 else 'one thread'}"
    peers = {"our one-shot calls on 1 MiB": (one_shot, 1.5 if threads == 2 else 0.85)}
    race("a 1 GiB stream", case, stream, peers, rounds=3)
    tracemalloc.start()
    stream()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figure("memory of a 1 GiB stream", case, f"{peak / MIB:.1f} MiB", "under 64 MiB")


@pytest.mark.parametrize("work", ["encode", "degraded decode"])
@pytest.mark.parametrize(("k", "m"), [(2, 2), (4, 2), (8, 3), (10, 4), (17, 3)])
def test_batches(race, k, m, work):
    codec = Codec(k, m)
    driver = ECDriver(k=k, m=m, ec_type="isa_l_rs_cauchy", chksum_type="inline_crc32")
    ours = theirs = [NOISE[start : start + 4 * KIB] for start in range(0, MIB, 4 * KIB)]
    many, one = codec.encode_many, driver.encode
    if work == "degraded decode":
        ours, theirs = [s[m:] for s in many(ours)], [one(data)[m:] for data in theirs]
        many, one = codec.decode_many, driver.decode
    peers = {"pyeclib, inline_crc32": (lambda: list(map(one, theirs)), 3)}
    race("batches of 256 objects of 4 KiB", f"{work} {k}+{m}", lambda: many(ours), peers)


@pytest.mark.parametrize("lost", [(), (0,)], ids=["healthy", "degraded"])
@pytest.mark.parametrize("size", [4 * KIB, MIB])
def test_ranges(race, size, lost):
    codec = Codec(4, 2)
    fragments = codec.encode(NOISE)
    manifest = erasure.Manifest.of(erasure.read_header(fragments[0])[0])
    left, start = fragments[len(lost) :], 100_001

    def read(index, offset, length):
        return fragments[index][offset : offset + length]

    def ours():
        return erasure.read_range(codec, manifest, read, start, start + size, lost=lost)

    peers = {"our decode, then a slice": (lambda: codec.decode(left)[start : start + size], None)}
    case = f"{size // KIB} KiB, {'degraded' if lost else 'healthy'}"
    race("a range of a 16 MiB object under 4+2", case, ours, peers, rounds=5)


@pytest.mark.parametrize("size", [64, 4 * KIB, 64 * KIB, MIB, 16 * MIB])
@pytest.mark.parametrize(("k", "m"), [(4, 2), (10, 4), (17, 3)])
@pytest.mark.parametrize("work", ["encode_into", "decode_into"])
def test_the_callers_buffers(race, work, k, m, size):
    codec, data = Codec(k, m), NOISE[:size]
    fragments = codec.encode(data)
    left, buffers, out = fragments[m:], list(map(bytearray, fragments)), bytearray(size)
    ours, allocating = {
        "encode_into": (lambda: codec.encode_into(data, buffers), lambda: codec.encode(data)),
        "decode_into": (lambda: codec.decode_into(left, out), lambda: codec.decode(left)),
    }[work]
    race(work, f"{k}+{m}, {size:,} B", ours, {"our allocating call": (allocating, 1)}, rounds=5)
