import math
from itertools import combinations_with_replacement

import pytest
from attrs import evolve

from placement import Disk, Instance, Tier, Topology
from placement.capacity import capacity, forecast
from tests.capacity.small import TIB, case, mixed, real
from tests.groups.builders import with_disks

HOST = [TIB] * 2


def test_a_tier_is_full_when_growth_has_used_what_remains():
    topology = real("4+2", [HOST] * 8, used=0.4)
    space, reserved = (
        capacity(topology, each, max_fill=0.85).tiers[0].space for each in ((), "host")
    )
    (tier,) = forecast(topology, "70GiB/week").tiers
    assert (tier.space, tier.reserved_space) == (space, reserved)
    assert tier.days == pytest.approx(space.remaining_bytes / (10 << 30))
    (tier,) = forecast(topology, {"standard": "100%/year"}).tiers
    assert tier.reserved_days == pytest.approx(
        365 * math.log2(reserved.total_bytes / space.used_bytes)
    )
    assert forecast(topology, "0TiB/day").tiers[0].days is None
    assert forecast(topology, "1TiB/day", max_fill=0.3).tiers[0].days == 0


def in_racks(counts, used=0):
    racks = [f"r{rack}" for rack, count in enumerate(counts, 1) for _ in range(count)]
    topology = real("4+2", [HOST] * len(racks), used=used)
    pairs = zip(topology.instances, racks, strict=True)
    return evolve(
        topology, instances=[evolve(i, failure_domain=i.labels | {"rack": r}) for i, r in pairs]
    )


@pytest.mark.parametrize("years", [0.1, 2, 3.5])
def test_no_fewer_hosts_would_do_in_any_racks(years):
    counts = [3, 5, 4]
    answer = forecast(in_racks(counts, 0.3), "2TiB/year", last=f"{years} years", like="n1")
    (purchase,), (tier,) = answer.purchases, answer.tiers

    def lasts(racks):
        grown = in_racks([count + racks.count(f"rack=r{i}") for i, count in enumerate(counts, 1)])
        return capacity(grown, "host", max_fill=0.85).tiers[0].usable_bytes >= tier.needed_bytes

    bought = [rack for rack, hosts in purchase.racks for _ in range(hosts)]
    assert (len(bought), lasts(bought), bool(bought)) == (purchase.hosts, True, years > 1)
    fewer = combinations_with_replacement(
        ["rack=r1", "rack=r2", "rack=r3"], max(0, len(bought) - 1)
    )
    assert not bought or not any(map(lasts, fewer))
    assert tier.balanced_days >= 365 * years


def placed(places, sizes=None, tiers=("standard",)):
    """One host at each place, such as `a/r1` for a room and a rack, with a disk of each tier."""
    return Topology(
        [Tier(name, "4+2") for name in tiers],
        [
            Instance(
                f"default_{n}_1",
                [Disk(t + bay, size, t + bay, tier=t) for t in tiers for bay in "ab"],
                dict(zip(("rack", "room"), place.split("/")[::-1], strict=False))
                | {"host": f"n{n}"},
            )
            for n, (place, size) in enumerate(
                zip(places, sizes or [TIB // 2] * len(places), strict=True), 1
            )
        ],
    )


THREE = ["r1", "r2", "r3"] * 3
UNEVEN = {
    "failed disks": (
        with_disks(placed(THREE), "default_3_1/standarda", "default_3_1/standardb", state="failed"),
        "host",
        3,
    ),
    "no reserve": (placed(THREE[:8], [4 * TIB, *[TIB // 2] * 7]), (), 4),
    "a named reserve": (placed(THREE), "host=n3", 4.5),
    "hosts of three sizes": (
        placed(["r1", "r2", "r3", "r4"] * 2, [n * TIB // 8 for n in (5, 6, 2, 2, 5, 2, 6, 3)]),
        "host",
        4.7,
    ),
    "a room of one rack": (placed(["a/r1", "b/r2", "b/r3", "b/r4"] * 2), (), 6),
    "a tier that one rack is short of": (
        with_disks(
            placed(THREE, tiers=("ssd", "standard")),
            *(f"default_{n}_1/standard{bay}" for n in (3, 6) for bay in "ab"),
            size=TIB // 100,
        ),
        (),
        5.2,
    ),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_no_fewer_hosts_would_do_in_uneven_racks(name):
    topology, reserve, tib = UNEVEN[name]
    answer = forecast(topology, f"{int(tib * TIB)}B/year", last="1y", like="n2", reserve=reserve)
    (purchase,) = answer.purchases
    places = {
        ",".join(f"{key}={i.labels[key]}" for key in ("room", "rack") if key in i.labels): i.labels
        for i in topology.instances
    }

    def lasts(racks):
        new = [
            Instance(f"x{n}_1", topology.instances[1].disks, places[rack] | {"host": f"x{n}"})
            for n, rack in enumerate(racks)
        ]
        grown = evolve(topology, instances=[*topology.instances, *new])
        return all(
            t.usable_bytes >= tib * TIB for t in capacity(grown, reserve, max_fill=0.85).tiers
        )

    assert lasts([rack for rack, hosts in purchase.racks for _ in range(hosts)])
    assert not any(map(lasts, combinations_with_replacement(places, purchase.hosts - 1)))


def test_two_hosts_in_the_right_racks_do_what_three_do_one_by_one():
    answer = forecast(mixed(), "4.8TB/month", last="2years", like="c2")
    assert answer.purchases[0].racks == (("rack=r2", 1), ("rack=r4", 1))
    assert answer.tiers[0].balanced_days >= 730


def test_a_purchase_that_needs_balance_shows_both_figures():
    topology = real("4+2", [HOST] * 6, used=0.8)
    (tier,) = forecast(topology, "1TiB/year", last="1 year", like="host=n1").tiers
    assert tier.bought_days < 365 <= tier.balanced_days


def test_a_tier_that_the_host_has_no_disks_for_stays_short():
    topology = real("2+1", [HOST] * 8)
    other = [
        evolve(i, disks=[evolve(d, tier="ssd") for d in i.disks]) for i in topology.instances[4:]
    ]
    topology = evolve(
        topology,
        tiers=[*topology.tiers, Tier("ssd", "2+1")],
        instances=[*topology.instances[:4], *other],
    )
    (purchase,) = forecast(topology, "5TiB/year", last="1y", like="n1").purchases
    assert (purchase.short, purchase.hosts) == (("ssd",), 2)


def test_every_site_gets_its_own_hosts():
    topology = case("three-sites")
    answer = forecast(topology, "100TiB/year", last="1y", like="site=ams,host=n1")
    assert [each.site for each in answer.purchases] == list(topology.sites)
    assert len({each.hosts for each in answer.purchases}) == 1
    assert all(tier.balanced_days >= 365 for tier in answer.tiers)


def test_a_cluster_that_lasts_buys_nothing_and_keeps_its_space():
    topology = real("2+1", [[TIB] * 2] * 5, used=0.3)
    answer = forecast(topology, "1%/year", last="1year", like="n1")
    (reserved,) = capacity(topology, "host", max_fill=0.85).tiers
    assert (answer.purchases[0].hosts, answer.tiers[0].bought_space) == (0, reserved.space)
