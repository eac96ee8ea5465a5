"""Streams give the whole object, in order, or an error."""

import io
import json
import pickle
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from erasure import (
    AmbiguousFragments,
    Codec,
    Manifest,
    StreamDecoder,
    StreamEncoder,
    StreamError,
    decode_stream,
    encode_stream,
    read_header,
    read_manifest,
    rebuild_stream,
    verify_stream,
)
from tests.erasure import oracle
from tests.erasure.oracle import blocks, flipped, noise

CODEC = Codec(4, 2)
SIZE = 1000
PITCH = CODEC.fragment_size(SIZE)


def encoded(data, size=SIZE, codec=CODEC):
    encoder = StreamEncoder(codec, size)
    return encoder.push(data) + encoder.finish(), encoder.manifest


def disks(stripes):
    return [b"".join(fragments) for fragments in zip(*stripes, strict=True)]


def decoded(contents, codec=CODEC, **options):
    files = [io.BytesIO(item) if isinstance(item, bytes) else item for item in contents]
    return b"".join(decode_stream(codec, files, **options))


def pipe(content):
    return SimpleNamespace(read=io.BytesIO(content).read)


def pushed(stripes, manifest=None):
    decoder = StreamDecoder(CODEC, manifest)
    data = b"".join(map(decoder.push, stripes))
    decoder.finish()
    return data


DATA = noise(4500)
STRIPES, MANIFEST = encoded(DATA)
DISKS = disks(STRIPES)


def test_e3_stripes_are_chained_as_the_format_page_says():
    previous = 0
    for number, piece in enumerate(blocks(DATA, SIZE)):
        expected = oracle.encode(piece, 4, 2, "vandermonde", number, previous, last=number == 4)
        assert STRIPES[number] == expected
        previous = int.from_bytes(expected[0][16:24], "little")
        assert MANIFEST.identities[number] == previous


@given(st.integers(0, 3000), st.integers(1, 1200), st.sampled_from([1, 2]), st.randoms())
def test_files_and_chunks_give_the_same_stream(length, size, threads, rng):
    data, sinks = noise(length), [io.BytesIO() for _ in range(6)]
    manifest = encode_stream(CODEC, io.BytesIO(data), sinks, stripe_size=size, threads=threads)
    encoder, stripes, reused = StreamEncoder(CODEC, size), [], bytearray()
    for chunk in blocks(data, rng.randint(1, 2 * size)):
        reused[:] = chunk
        stripes += encoder.push(rng.choice([reused, chunk])) + encoder.push(b"")
    stripes += encoder.finish()
    assert (disks(stripes), encoder.manifest) == ([sink.getvalue() for sink in sinks], manifest)

    some = rng.sample(disks(stripes), 4)
    loaded = Manifest(*json.loads(json.dumps(manifest)))
    assert {loaded, pickle.loads(pickle.dumps(loaded))} == {manifest}
    assert decoded(some, threads=threads) == decoded([None, *some], manifest=loaded) == data
    found = read_manifest(CODEC, map(io.BytesIO, some))
    assert (found.length, found.identities) == (length, manifest.identities)
    assert decoded(some, manifest=found) == decoded(map(pipe, some), threads=threads) == data
    assert pushed(rng.sample(stripe, 4) for stripe in stripes) == data


@pytest.mark.parametrize("length", [0, 1, SIZE])
def test_a_stream_of_one_stripe_is_a_plain_object(length):
    assert encoded(noise(length))[0] == [CODEC.encode(noise(length))]


def test_e1_decode_does_not_pass_off_one_stripe_as_the_object():
    for number in (0, 4):
        with pytest.raises(StreamError, match=f"only stripe {number}"):
            CODEC.decode(STRIPES[number])
        with pytest.raises(StreamError):
            CODEC.decode_many([STRIPES[number]])
    assert CODEC.decode(STRIPES[1], identity=MANIFEST.identities[1]) == DATA[SIZE : 2 * SIZE]
    assert CODEC.rebuild(STRIPES[1][2:], [0]) == STRIPES[1][:1]


@pytest.mark.parametrize("length", [4500, 5000])
@pytest.mark.parametrize(
    "order", ["", "0", "0123", "1234", "0134", "01324", "011234", "012344", "0123401234"]
)
def test_missing_reordered_and_repeated_stripes_are_errors(length, order):
    stripes, manifest = encoded(noise(length))
    wrong = [stripes[int(number)] for number in order]
    for known in (None, manifest):
        with pytest.raises(StreamError):
            pushed(wrong, known)
        for threads in (1, 2):
            with pytest.raises(StreamError):
                decoded(disks(wrong), manifest=known, threads=threads)


@pytest.mark.parametrize("number", range(4))
def test_a_stripe_of_another_version_of_the_object_is_an_error(number):
    other, _ = encoded(flipped(DATA, number * SIZE))
    with pytest.raises(StreamError, match="of another object") as caught:
        decoded(disks([*STRIPES[:number], other[number], *STRIPES[number + 1 :]]))
    assert caught.value.position == number + 1


def test_a_manifest_admits_no_other_object():
    other, _ = encoded(flipped(DATA, -1))
    with pytest.raises(StreamError, match="stripe 4"):
        decoded(disks(other), manifest=MANIFEST)
    assert decoded(disks(other)[:4] + DISKS[2:], manifest=MANIFEST) == DATA


@pytest.mark.parametrize("size", [SIZE, 700])
def test_e3_two_streams_that_could_each_be_decoded(size):
    other = disks(encoded(noise(4500, 1), size)[0])
    with pytest.raises(AmbiguousFragments):
        decoded(other[:4] + DISKS[2:])
    assert decoded(other[:3] + DISKS[2:]) == DATA


def test_a_stream_cut_anywhere_is_an_error():
    for length in range(len(DISKS[0])):
        with pytest.raises(StreamError):
            decoded([disk[:length] for disk in DISKS])
    assert decoded([DISKS[0][:500], DISKS[1] + b"more", *DISKS[2:]]) == DATA


@pytest.mark.parametrize("offset", [0, 9, 47, 100])
def test_damage_costs_one_fragment_and_not_the_rest_of_its_file(offset):
    """Every file is damaged, so none can be given up."""
    damaged = [flipped(disk, i % 5 * PITCH + offset) for i, disk in enumerate(DISKS)]
    assert decoded(damaged) == DATA
    report = verify_stream(CODEC, map(io.BytesIO, damaged))
    assert [health.missing for health in report] == [(0, 5), (1,), (2,), (3,), (4,)]
    sinks = {index: io.BytesIO() for index in (5, 0, 3)}
    rebuild_stream(CODEC, map(io.BytesIO, damaged), sinks)
    assert [sink.getvalue() for sink in sinks.values()] == [DISKS[5], DISKS[0], DISKS[3]]


class BadSector(io.BytesIO):
    def __init__(self, content, place):
        super().__init__(content)
        self.place = place

    def read(self, size):
        if self.tell() <= self.place < self.tell() + size:
            raise OSError("Input/output error")
        return super().read(size)


def test_a_read_error_costs_one_fragment():
    assert decoded(BadSector(disk, i % 5 * PITCH + 9) for i, disk in enumerate(DISKS)) == DATA
    unseekable = SimpleNamespace(read=BadSector(DISKS[0], PITCH).read)
    assert decoded([unseekable, *DISKS[2:]]) == DATA


def test_a_stripe_beyond_repair_is_named_and_may_be_pushed_again():
    decoder = StreamDecoder(CODEC, None)
    decoder.push(STRIPES[0])
    with pytest.raises(StreamError, match=r"stripe 1: .*have 3, need 4"):
        decoder.push(STRIPES[1][:3])
    assert decoder.push(STRIPES[1]) == DATA[SIZE : 2 * SIZE]


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 7))

    def write(self, data):
        return super().write(data[:7])


def test_short_reads_and_writes():
    sinks = [Trickle() for _ in range(5)]
    encode_stream(CODEC, Trickle(DATA), [None, *sinks], stripe_size=SIZE)
    assert [sink.getvalue() for sink in sinks] == DISKS[1:]
    assert decoded(map(Trickle, DISKS[2:])) == DATA


def test_e6_a_false_stripe_size_is_not_allocated(tmp_path):
    for index, disk in enumerate(DISKS):
        (tmp_path / str(index)).write_bytes(oracle.resealed(disk, 8, (2**60).to_bytes(8, "little")))
    files = [path.open("rb") for path in tmp_path.iterdir()]
    with pytest.raises(StreamError):
        decoded(files)
    for file in files:
        file.close()


@pytest.mark.parametrize("threads", [1, 2])
def test_memory_is_bounded(threads, tmp_path):
    left = iter(range(80))
    source = SimpleNamespace(read=lambda size: bytes(size) if next(left, None) is not None else b"")
    files = [(tmp_path / str(index)).open("w+b") for index in range(4)]
    tracemalloc.start()
    encode_stream(CODEC, source, [None, None, *files], threads=threads)
    for file in files:
        file.seek(0)
    length = sum(map(len, decode_stream(CODEC, files, threads=threads)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    for file in files:
        file.close()
    assert length == 80 << 20
    assert peak < 48 << 20


def test_mistakes():
    finished = StreamEncoder(CODEC)
    finished.finish()
    sinks = [io.BytesIO() for _ in range(6)]
    for message, mistake in [
        ("must be positive", lambda: StreamEncoder(CODEC, 0)),
        ("only after finish", lambda: StreamEncoder(CODEC).manifest),
        ("is finished", lambda: finished.push(b"x")),
        ("is finished", finished.finish),
        ("need 6 sinks", lambda: encode_stream(CODEC, io.BytesIO(), sinks[:5])),
        ("at most 2", lambda: encode_stream(CODEC, io.BytesIO(), [None] * 3 + sinks[:3])),
        ("0 and 1 are the same", lambda: encode_stream(CODEC, io.BytesIO(), sinks[:1] * 6)),
        ("can seek", lambda: read_manifest(CODEC, map(pipe, DISKS))),
        ("one thread", lambda: encode_stream(CODEC, io.BytesIO(), sinks, threads=0)),
        ("non-blocking", lambda: encode_stream(CODEC, SimpleNamespace(read={}.get), sinks)),
        ("manifest is of 4", lambda: StreamDecoder(Codec(3, 3), MANIFEST)),
        ("do not add up", lambda: StreamDecoder(CODEC, MANIFEST._replace(length=5001))),
        ("do not add up", lambda: StreamDecoder(CODEC, MANIFEST._replace(stripe_size=0))),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


def test_the_manifest_of_a_plain_object():
    fragments = CODEC.encode(DATA)
    assert decoded(fragments, manifest=Manifest.of(read_header(fragments[0])[0])) == DATA


@pytest.mark.parametrize("number", [0, 1, 4])
def test_e1_one_stripe_of_a_longer_stream_makes_no_manifest(number):
    with pytest.raises(StreamError, match=f"only stripe {number} .*read_manifest"):
        Manifest.of(read_header(STRIPES[number][0])[0])


def test_e5_stripes_may_be_pushed_in_any_buffer():
    assert pushed([None, *map(bytearray, stripe[1:])] for stripe in STRIPES) == DATA


def test_e2_one_header_that_claims_the_end_is_outvoted():
    first = [oracle.resealed(STRIPES[0][0], 40, b"\1"), *STRIPES[0][1:]]
    assert pushed([first, *STRIPES[1:]]) == DATA
