"""What one lost fragment costs: bytes read, bytes across racks, and time."""

import random

import pytest

import erasure
from erasure import Codec

DATA = random.Random(0).randbytes(1 << 20)


class Stored:
    def __init__(self, codec, size=None):
        self.codec, self.fragments, self.bytes_read = codec, codec.encode(DATA[:size]), 0
        self.manifest = erasure.Manifest.of(erasure.read_header(self.fragments[0])[0])

    def read(self, index, offset, size):
        self.bytes_read += size
        return self.fragments[index][offset : offset + size]

    def repair(self, index, near=()):
        return erasure.repair_fragment(self.codec, self.manifest, self.read, index, near=near)

    def shares(self, total):
        """A total over the repair of every fragment, as a mean in shares of the object."""
        return total / len(self.fragments) / (len(DATA) / self.codec.k)


@pytest.mark.parametrize(
    ("k", "m", "ideal"),
    [(4, 2, 3), (6, 3, 32 / 9), (8, 3, 50 / 11), (10, 4, 65 / 14), (12, 4, 87 / 16), (17, 3, 9)],
)
def test_bytes_read(figure, k, m, ideal):
    less, plain = Stored(Codec(k, m, "less")), Stored(Codec(k, m))
    for stored in less, plain:
        assert [*map(stored.repair, range(k + m))] == stored.fragments
    measured = (
        f"{less.shares(less.bytes_read):.3f}, {plain.bytes_read / less.bytes_read:.2f}x fewer"
    )
    figure("fragments that LESS reads", f"{k}+{m}", measured, f"within 3% of {ideal:.3f}")


@pytest.mark.parametrize("matrix", [None, "less"])
@pytest.mark.parametrize(
    ("k", "m", "racks", "ideal"), [(4, 2, 3, 2), (8, 3, 4, 2.18), (10, 4, 4, 2)]
)
def test_bytes_across_racks(figure, k, m, racks, ideal, matrix):
    stored, domains = Stored(Codec(k, m, matrix)), [str(i % racks) for i in range(k + m)]
    codec, manifest, sent, fetched = stored.codec, stored.manifest, 0, 0
    for index, home in enumerate(domains):
        plan = erasure.plan_sums(codec, index, domains)
        sums = {s: erasure.partial_sum(codec, manifest, stored.read, plan, s) for s in plan.senders}
        assert erasure.add_sums(codec, manifest, plan, sums) == stored.fragments[index]
        sent += sum(len(sums[sender]) for sender in sums if sender != home)
        near = [i for i, domain in enumerate(domains) if domain == home]
        extents = erasure.Repair(codec, manifest, index, near=near).needed()
        fetched += sum(extent.size for extent in extents if extent.index not in near)
    measured = f"{stored.shares(sent):.3f}, without sums {stored.shares(fetched):.3f}"
    case = f"{k}+{m} {codec.matrix} on {racks} racks"
    figure("fragments across racks", case, measured, f"within 3% of {ideal}, or fewer")


@pytest.mark.parametrize("matrix", [None, "less"])
@pytest.mark.parametrize(("k", "m"), [(4, 2), (10, 4)])
def test_repair_time(race, k, m, matrix):
    stored = Stored(Codec(k, m, matrix))
    left = stored.fragments[1 : k + 1]
    peers = {"our rebuild from k in memory": (lambda: stored.codec.rebuild(left, [0]), None)}
    race("repair, 1 MiB", f"{k}+{m} {stored.codec.matrix}", lambda: stored.repair(0), peers)


@pytest.mark.parametrize("size", [4 << 10, 1 << 20])
@pytest.mark.parametrize("matrix", [None, "less"])
def test_partial_sums_time(race, matrix, size):
    stored = Stored(Codec(10, 4, matrix), size)
    codec, manifest = stored.codec, stored.manifest
    plan = erasure.plan_sums(codec, 0, [str(i % 4) for i in range(14)])

    def by_sums():
        sums = {s: erasure.partial_sum(codec, manifest, stored.read, plan, s) for s in plan.senders}
        return erasure.add_sums(codec, manifest, plan, sums)

    peers = {"our repair_fragment": (lambda: stored.repair(0), None)}
    race("all partial sums, and adding them", f"10+4 {codec.matrix}, {size:,} B", by_sums, peers)
