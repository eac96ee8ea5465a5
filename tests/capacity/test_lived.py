"""Answers on a running cluster's own topology, beside what that cluster then does."""

import random

import pytest

from placement import Tier, Topology
from placement.capacity import what_if
from placement.groups import DiskChanged, DiskId
from tests.capacity.test_after_balance import as_it_lies, host, join
from tests.cluster.lived import Lived


def grown_and_repaired(seed, fill, group):
    draw = random.Random(seed)
    hosts = [host(n, n % 4, draw.choice([(4, 4), (8,), (4, 8)])) for n in range(15)]
    tier = Tier("standard", "4+2", pg_size_max=group, extent_size="4MiB")
    lived = Lived(Topology([tier], hosts[:12]), parts=7).fill(fill)
    lived.send(DiskChanged(DiskId("h0_1", "d0"), "failed"))
    join(lived, hosts[12:])
    lived.heal()
    return lived.fill(fill)


@pytest.mark.parametrize(("fill", "group"), [(0.4, "512MiB"), (0.1, "4GiB"), (0.3, "8GiB")])
@pytest.mark.parametrize("seed", range(3))
def test_a_lost_rack_s_extents_are_rebuilt_as_if_they_were_full(seed, fill, group):
    lived = grown_and_repaired(seed, fill, group)
    now, tier = as_it_lies(lived), lived.tier
    answer = what_if(now, fail="rack=r1")
    rack = [each for each in now.instances if each.labels["rack"] == "r1"]
    disks = {DiskId(each.name, disk.name): disk.used for each in rack for disk in each.disks}
    fragment, said = tier.stripe_size // tier.scheme.k, answer.effect.damage.rebuild_bytes
    per_extent = tier.extent_bytes // tier.large_block

    unwritten = 0  # Blocks on the rack that open groups and the tails of sealed ones hold.
    for each in lived.cluster.groups():
        empty = each.row.extents.total * per_extent - each.size // tier.stripe_size
        unwritten += empty * sum(disk in disks for disk in each.row.members)
    lived.repairs.clear()
    for disk in disks:
        lived.send(DiskChanged(disk, "failed"))
    lived.heal()
    rebuilt = sum(len(each.targets) * each.stripes for each in lived.repairs)
    assert said == pytest.approx((rebuilt + unwritten) * fragment, rel=0.04)
