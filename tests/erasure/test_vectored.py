"""Fragments in pieces are the same bytes as whole ones, and borrow only what cannot change."""

import gzip
import io
import os
import tracemalloc
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from erasure import Codec, VectoredStreamEncoder, encode_stream
from tests.erasure.oracle import BLOCK, noise
from tests.erasure.test_repair import CODECS, both_codes
from tests.erasure.test_streams import disks, encoded

DATA = noise(500_001)


def joined(fragments):
    return [b"".join(pieces) for pieces in fragments]


@given(st.sampled_from(CODECS), st.sampled_from([0, 4096, BLOCK, 40_000]), st.integers(-70, 70))
def test_the_pieces_are_the_fragment(codec, size, extra):
    data = noise(max(0, codec.k * codec.sub_blocks * size + extra))
    for given_as in (data, memoryview(b"." + data)[1:], bytearray(data)):
        assert joined(codec.encode_vectored(given_as)) == codec.encode(data)


@both_codes
def test_bytes_are_not_copied(codec):
    data = noise(4 << 20)
    tracemalloc.start()
    fragments = codec.encode_vectored(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert joined(fragments) == codec.encode(data)
    assert peak < 1.1 * len(data) * codec.m / codec.k


def test_e5_a_buffer_that_can_change_is_not_borrowed():
    codec, buffer = Codec(4, 2), bytearray(DATA)
    fragments = codec.encode_vectored(memoryview(buffer).toreadonly())
    buffer[:] = b"resized, too"
    assert joined(fragments) == codec.encode(DATA)


@pytest.mark.parametrize("codec", [Codec(1, 1), Codec(1, 3, "less")], ids=repr)
def test_one_writev_takes_a_fragment_of_any_size(codec, tmp_path):
    data = noise((9 << 20) + 1)
    with open(tmp_path / "fragment", "wb") as file:
        os.writev(file.fileno(), codec.encode_vectored(data)[0])
    assert (tmp_path / "fragment").read_bytes() == codec.encode(data)[0]


@both_codes
def test_the_vectored_stream_encoder(codec):
    encoder, buffer = VectoredStreamEncoder(codec, 150_000), bytearray(DATA[200_000:])
    stripes = encoder.push(DATA[:200_000]) + encoder.push(buffer)
    buffer.clear()
    stripes += encoder.finish()
    assert len(stripes[0][0]) > 1
    assert ([*map(joined, stripes)], encoder.manifest) == encoded(DATA, 150_000, codec)


@both_codes
@pytest.mark.parametrize(("mode", "buffering"), [("wb", 0), ("wb", -1), ("ab", -1), ("w+b", -1)])
def test_a_stream_goes_to_files_between_other_writes(codec, mode, buffering, tmp_path):
    paths, expected = [tmp_path / str(i) for i in range(6)], disks(encoded(DATA, 160_000, codec)[0])
    with ExitStack() as stack:
        sinks = [stack.enter_context(open(path, mode, buffering)) for path in paths]
        sinks[0].write(b"before")
        encode_stream(codec, io.BytesIO(DATA), sinks, stripe_size=160_000)
        assert sinks[0].tell() == 6 + len(expected[0])
        sinks[0].write(b"after")
    assert [path.read_bytes() for path in paths] == [b"before%bafter" % expected[0], *expected[1:]]


def test_a_file_that_transforms_its_bytes_is_not_bypassed(tmp_path):
    with gzip.open(tmp_path / "file", "wb", 1) as file:
        encode_stream(Codec(1, 1), io.BytesIO(DATA), [file, None])
    assert gzip.decompress((tmp_path / "file").read_bytes()) == Codec(1, 1).encode(DATA)[0]
