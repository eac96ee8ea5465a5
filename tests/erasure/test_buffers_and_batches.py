"""The caller's buffers, and many objects in one call: both must equal the plain calls."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from erasure import Codec, NotEnoughFragments
from tests.erasure.oracle import flipped, noise

CODEC = Codec(4, 2)


@pytest.mark.parametrize("length", [0, 1, 5, 4096, 150_001])
def test_into_buffers_writes_exactly_the_result(length):
    data, fragments = noise(length), CODEC.encode(noise(length))
    out = [bytearray(b"\xff" * (len(fragment) + 7)) for fragment in fragments]
    assert CODEC.encode_into(data, out) == len(fragments[0])
    assert out == [fragment + b"\xff" * 7 for fragment in fragments]
    for stored in (fragments, fragments[2:], [flipped(fragments[0], -1), *fragments[1:]]):
        target = bytearray(b"\xff" * (length + 7))
        assert CODEC.decode_into(stored, target) == length
        assert target == data + b"\xff" * 7


def test_e6_unfit_buffers_are_refused_untouched():
    fragments, small = CODEC.encode(noise(1000)), bytearray(999)
    with pytest.raises(ValueError, match="holds 999 bytes, need 1000"):
        CODEC.decode_into(fragments, small)
    with pytest.raises(TypeError, match="read-only"):
        CODEC.decode_into(fragments, bytes(1000))
    with pytest.raises(ValueError, match="overlaps"):
        CODEC.encode_into(noise(1000), [small] * 6)
    with pytest.raises(ValueError, match="need 6 output buffers"):
        CODEC.encode_into(noise(1000), [small])
    assert small == bytes(999)
    arena = memoryview(bytearray(fragments[0] + bytes(1000)))
    with pytest.raises(ValueError, match="overlaps"):
        CODEC.decode_into([arena[: len(fragments[0])], *fragments[1:]], arena)


@given(st.sampled_from([(1, 1), (4, 2), (10, 4)]), st.lists(st.integers(0, 70_000)), st.randoms())
def test_batches_equal_single_calls(scheme, lengths, rng):
    codec = Codec(*scheme)
    objects = [rng.choice([bytes, bytearray])(noise(n, seed)) for seed, n in enumerate(lengths)]
    stripes = codec.encode_many(iter(objects))
    assert stripes == list(map(codec.encode, objects))
    stored = [rng.sample(stripe, rng.randint(codec.k, len(stripe))) for stripe in stripes]
    for fragments in stored[::3]:
        fragments.insert(0, flipped(fragments[0], -1))
    assert codec.decode_many(stored) == codec.decode_many(map(iter, stored)) == objects


@pytest.mark.parametrize("spoil", [lambda f: f[:3], lambda f: [flipped(f[0], -1), *f[1:4]]])
def test_a_batch_names_the_object_that_failed(spoil):
    stripes = CODEC.encode_many([b"one", b"two", b"three"])
    stripes[1] = spoil(stripes[1])
    with pytest.raises(NotEnoughFragments) as caught:
        CODEC.decode_many(stripes)
    assert caught.value.position == 1


def test_verify_reports_a_stripe_beyond_repair_without_raising():
    health = CODEC.verify(CODEC.encode(b"data")[3:])
    assert (health.good, health.missing, health.decodable) == ((3, 4, 5), (0, 1, 2), False)
    assert CODEC.verify([]).stripe is None
