"""What `what_if` and `forecast` promise after `Balance`, beside a cluster that really balances."""

import random

import pytest
from attrs import evolve

from placement import Disk, Instance, Tier, Topology
from placement.capacity import capacity, forecast, what_if
from placement.groups import Balance, DiskChanged, DiskId, Joined
from tests.cluster.lived import Lived

GIB = 1 << 30


def host(number, rack, sizes=(40,)):
    disks = [Disk(f"d{i}", size * GIB, f"b{i}") for i, size in enumerate(sizes)]
    return Instance(f"h{number}_1", disks, {"rack": f"r{rack}", "host": f"h{number}"})


def filled(scheme, hosts, share):
    tier = Tier("standard", scheme, pg_size_max="512MiB", extent_size="4MiB")
    return Lived(Topology([tier], hosts)).fill(share)


def as_it_lies(lived):
    topology = lived.cluster.topology
    given = {disk: used for disk, (_, used) in lived.disks().items()}
    instances = [
        evolve(each, disks=[evolve(d, used=given.get((each.name, d.name), 0)) for d in each.disks])
        for each in topology.live_instances
    ]
    return evolve(topology, instances=instances)


def join(lived, hosts):
    for each in hosts:
        lived.send(Joined(each))


def balance(lived):
    """Return the bytes that were copied."""
    lived.repairs.clear()
    lived.send(Balance())
    lived.heal()
    assert lived.log[-1].endswith("is balanced")
    return sum(len(each.targets) for each in lived.repairs) * lived.size / lived.tier.scheme.k


def uneven(seed):
    """Return a part-filled cluster with one large rack, and hosts for other racks or a new one."""
    draw = random.Random(seed)
    scheme, racks = draw.choice([("3+2", 4), ("3+2", 3), ("4+2", 4), ("4+2", 5), ("2+2", 3)])
    kinds = draw.choice([[(20,)], [(10, 10), (20,)], [(15,), (20,), (15, 15)]])
    counts = [draw.randint(3, 6), *(draw.choice([2, 2, 3]) for _ in range(racks - 1))]
    places = [rack for rack, count in enumerate(counts) for _ in range(count)]
    hosts = [host(n, rack, draw.choice(kinds)) for n, rack in enumerate(places)]
    growing = draw.sample(range(1, racks + 1), draw.choice([1, 1, 2]))
    new = [
        host(n, draw.choice(growing), draw.choice(kinds)) for n in range(50, draw.randint(53, 58))
    ]
    return filled(scheme, hosts, draw.uniform(0.4, 0.7)), new


def check_what_if(lived, new, failing=()):
    """Add hosts, fail disks and balance. Return what `what_if` said of that beforehand."""
    before = as_it_lies(lived)
    after = evolve(before, instances=[*before.instances, *new])
    (change,) = what_if(before, becomes=after, fail=[f"disk={n}/d0" for n in failing]).usable
    join(lived, new)
    for name in failing:
        lived.send(DiskChanged(DiskId(name, "d0"), "failed"))
    lived.heal()
    moved, real = balance(lived), capacity(as_it_lies(lived)).tiers[0].space
    error = change.balanced.space.remaining_bytes - real.remaining_bytes
    assert abs(error) <= 0.02 * real.total_bytes
    assert change.balanced.moved_bytes == pytest.approx(moved, rel=0.1)
    return change


def two_large_racks():
    """Each group has one member in each of two small racks, which `Balance` cannot relieve."""
    hosts = [host(n, rack) for n, rack in enumerate([0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 3, 3])]
    return filled("3+2", hosts, 0.65), [host(n, 2) for n in range(20, 26)]


def test_racks_that_balance_cannot_relieve_limit_what_remains():
    change = check_what_if(*two_large_racks())
    assert change.balanced.space.total_bytes < 0.8 * change.after_bytes


@pytest.mark.parametrize("seed", range(24))
def test_what_if_follows_balance_in_uneven_racks(seed):
    check_what_if(*uneven(seed))


@pytest.mark.parametrize("seed", range(30, 33))
def test_what_if_follows_balance_after_repairs(seed):
    check_what_if(*uneven(seed), failing=["h0_1"])


def test_groups_that_one_host_formed_stay_on_it():
    lived = filled("2+1", [host(0, 0, [10] * 4)], 0.7)
    change = check_what_if(lived, [host(n, 0, [10] * 4) for n in range(1, 4)])
    assert change.balanced.moved_bytes == 0


def check_purchase(lived, total, reserve):
    """Ask for hosts like h0 that bring the total to so much, add them, and balance."""
    now = as_it_lies(lived)
    growth = int(total) - capacity(now).tiers[0].space.used_bytes
    answer = forecast(now, f"{growth}B/year", last="1y", like="h0", reserve=reserve)
    (purchase,), (tier,) = answer.purchases, answer.tiers
    racks = [rack.removeprefix("rack=r") for rack, hosts in purchase.racks for _ in range(hosts)]
    sizes = [disk.size // GIB for disk in now.instance("h0_1").disks]
    join(lived, [host(n, rack, sizes) for n, rack in enumerate(racks, 70)])
    balance(lived)
    after = as_it_lies(lived)
    hosts = [f"host={each.labels['host']}" for each in after.instances]
    real = min(
        capacity(after, lost, max_fill=0.85).tiers[0].space.total_bytes
        for lost in (hosts if reserve == "host" else [reserve])
    )
    assert real >= tier.needed_bytes
    return purchase, tier.balanced_space.total_bytes / real


@pytest.mark.parametrize("reserve", [(), "host"])
def test_hosts_are_bought_for_racks_that_balance_cannot_relieve(reserve):
    lived, new = two_large_racks()
    join(lived, new)
    purchase, promised = check_purchase(lived, 1.4 * lived.stored, reserve)
    assert purchase.hosts
    assert promised == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("seed", "reserve"), [(0, ()), (1, "host=h5"), (2, ()), (3, "host=h0"), (6, ()), (48, ())]
)
def test_a_purchase_lasts_as_long_as_promised(seed, reserve):
    lived, _ = uneven(seed)
    _, promised = check_purchase(lived, 1.7 * lived.stored, reserve)
    assert promised == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("seed", [1, 4, 22, 36])
def test_a_purchase_lasts_whichever_host_is_lost(seed):
    lived, _ = uneven(seed)
    _, promised = check_purchase(lived, 1.7 * lived.stored, "host")
    assert promised == pytest.approx(1, abs=0.02)
