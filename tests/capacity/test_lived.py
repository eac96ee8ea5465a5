"""Answers on a running cluster's own topology, beside what that cluster then does."""

import random

import pytest

from placement import Tier, Topology
from placement.capacity import capacity, what_if
from placement.groups import DiskChanged, DiskId
from tests.capacity.test_after_balance import as_it_lies, host, join
from tests.cluster.lived import Lived

SMALL_GROUPS = {"pg_size_max": "2GiB", "extent_size": "16MiB"}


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


@pytest.mark.parametrize("scheme", ["3+2", "4+2"])
@pytest.mark.parametrize("seed", range(4))
def test_groups_that_are_open_when_a_rack_joins_do_not_break_the_promise(seed, scheme):
    """They go on to fill the old racks, whose room then limits the new one."""
    draw, tier = random.Random(seed), Tier("standard", scheme, **SMALL_GROUPS)
    lived = Lived(Topology([tier], [host(n, n % 4, (24,)) for n in range(20)]), parts=12)
    lived.size -= lived.size % tier.stripe_size
    lived.fill(0.5, draw.choices(lived.cluster.owners(), k=200))
    join(lived, [host(n, 4, (72,)) for n in range(20, 25)])
    space, before = capacity(as_it_lies(lived), object_size=lived.size).tiers[0].space, lived.stored
    while lived.write(draw.choice(lived.cluster.owners())):
        pass
    assert 0 <= lived.stored - before - space.remaining_bytes <= 0.07 * space.total_bytes


def test_the_rest_of_a_large_rack_takes_the_share_of_its_failed_host():
    tier = Tier("standard", "4+2", **SMALL_GROUPS)
    hosts = [host(n, min(n // 3, 4), (6, 8, 6, 8) if n < 12 else (36,) * 4) for n in range(15)]
    lived = Lived(Topology([tier], hosts))
    said = what_if(as_it_lies(lived), fail="host=h12").usable[0].after
    for disk in hosts[12].disks:
        lived.send(DiskChanged(DiskId(hosts[12].name, disk.name), "failed"))
    lived.heal()
    assert lived.fill_up().stored >= said.remaining_bytes
