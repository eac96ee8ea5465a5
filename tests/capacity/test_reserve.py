"""A bare kind in reserve, beside the loss of each of its domains by name."""

import random
from itertools import combinations

import pytest
from attrs import evolve

from placement import Tier, Topology
from placement.capacity import capacity
from placement.capacity._simulation import reserve
from placement.capacity._simulation.bound import CapacityBound
from placement.capacity._simulation.fill import FillSimulation
from placement.capacity._simulation.groups import place_in_pool, with_used
from placement.groups.planning.pool import pools
from tests.capacity.small import TIB, real
from tests.capacity.test_after_balance import host


def grown(seed, scale=1):
    """Uneven racks that hold data, and some empty hosts."""
    draw = random.Random(seed)
    scheme, racks = draw.choice([("3+2", 4), ("3+2", 3), ("4+2", 4), ("2+2", 3), ("6+3", 4)])
    kinds = draw.choice([[(10, 10), (20,)], [(15,), (20,), (15, 15)], [(10, 10), (10, 30, 20)]])
    counts = [draw.randint(3, 6), *(draw.randint(2, 3) for _ in range(racks - 1))]
    places = [rack for rack, count in enumerate(counts) for _ in range(count * scale)]
    hosts = [host(n, rack, draw.choice(kinds)) for n, rack in enumerate(places)]
    tier = Tier("standard", scheme, pg_size_max="1GiB", extent_size="4MiB")
    (pool,) = pools(empty := Topology([tier], hosts))
    placed = place_in_pool(empty, FillSimulation(pool), draw.choice([0.4, 0.6]), None)
    old = with_used(empty, pool, placed.used)
    new = [host(100 + n, draw.randrange(racks + 1), draw.choice(kinds)) for n in range(2 * scale)]
    return evolve(old, instances=[*old.instances, *new])


def total(topology, *names):
    return capacity(topology, names, max_fill=0.85).tiers[0].space.total_bytes


def named(topology, kind):
    return sorted({f"{kind}={each.labels[kind]}" for each in topology.instances})


@pytest.mark.parametrize("kind", ["host", "rack"])
@pytest.mark.parametrize("seed", range(10))
def test_a_kind_leaves_room_to_lose_any_one(seed, kind):
    topology = grown(seed)
    (tier,) = capacity(topology, kind, max_fill=0.85).tiers
    assert tier.space.total_bytes == min(total(topology, name) for name in named(topology, kind))
    assert tier.space.total_bytes == total(topology, *tier.reserved)


def test_a_kind_named_twice_leaves_room_to_lose_any_two():
    topology = grown(1)
    pairs = combinations(named(topology, "host"), 2)
    assert total(topology, "host", "host") == min(total(topology, *pair) for pair in pairs)


@pytest.mark.parametrize("seed", range(8))
def test_hosts_that_the_bound_rules_out_cost_next_to_nothing_more(seed, monkeypatch):
    monkeypatch.setattr(reserve, "TRIED_DISKS", 0)
    topology = grown(seed, 2)
    least = min(total(topology, name) for name in named(topology, "host"))
    assert least <= total(topology, "host") <= 1.005 * least


def test_one_host_is_simulated_if_no_limit_is_near(monkeypatch):
    runs, run = [], FillSimulation.run
    monkeypatch.setattr(FillSimulation, "run", lambda it, **kw: runs.append(it) or run(it, **kw))
    topology = real("4+2", [[TIB] * 4, [2 * TIB] * 4] * 30, racks=10, used=0.5)
    assert capacity(topology, "host").tiers[0].reserved == ("host=n2",)
    assert len(runs) == 2  # The other finds the groups that are stored.


@pytest.mark.parametrize("seed", range(10))
def test_no_way_to_take_extents_leaves_a_bound_below_the_lowest(seed):
    (pool,), draw = pools(grown(seed)), random.Random(seed)
    simulation = FillSimulation(pool)
    gone, bound = draw.choice(pool.instances).slots, simulation.bound
    for rack in pool.root.children:
        left = [bound.extents[slot.index] * (slot not in gone) for slot in pool.slots]
        taken = 0
        for slot in (slot for domain in rack.children for slot in domain.slots):
            taken += (some := draw.randint(0, left[slot.index]))
            left[slot.index] -= some
        after = CapacityBound(pool, simulation.chooser.limits, left)
        assert bound.slices_without(gone, taken) <= after.slices
