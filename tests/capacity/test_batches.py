"""Shortcuts for large inputs, each beside the long way."""

import cProfile
import pstats
import random
from collections import Counter
from itertools import product
from unittest.mock import patch

import pytest
from attrs import evolve
from hypothesis import assume, given
from hypothesis import strategies as st

from placement import InputError
from placement.capacity import (
    Assumptions,
    capacity,
    durability,
    schemes,
    sweep,
    what_if,
    with_scheme,
)
from placement.capacity._simulation import batches, rebuild, sampling
from placement.capacity._simulation.bound import CapacityBound
from placement.capacity._simulation.fill import FillSimulation
from placement.capacity._simulation.reserve import reserved_domains, suspects
from placement.capacity._simulation.search import first_true
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.pool import pools
from tests.capacity.small import toy, toys
from tests.groups.builders import with_disks, with_state

UNEVEN = [[9000, 4000], [6000, 6000, 2500], [12000], [5000, 7000], [3000, 3000], [8000]]


@pytest.mark.parametrize("hosts", [UNEVEN, [[6000] * 3] * 5, [[5000, 7000, 7000, 8000, 9000]]])
def test_batches_give_nearly_what_single_groups_do(hosts, monkeypatch):
    topology = toy("2+2", hosts)

    def answers():
        (tier,) = capacity(topology).tiers
        (failed,) = what_if(topology, fail="disk=default_1_1/d0", fill=0.5).effect.tiers
        return FillSimulation(pools(topology)[0]).batch_size, tier, failed

    one, single, repaired = answers()
    monkeypatch.setattr(batches, "SINGLY_PLACED_MEMBERS", 0)
    several, batched, repaired_in_batches = answers()
    assert one == 1 < several
    assert batched.usable_bytes == pytest.approx(single.usable_bytes, rel=0.003)
    assert batched.usable_bytes <= batched.bound_bytes
    assert all(disk.written_bytes <= disk.size for disk in batched.disks)
    assert repaired_in_batches.rebuild.written_bytes == pytest.approx(
        repaired.rebuild.written_bytes, rel=0.02
    )


WIDE = [[size] * disks for size, disks in [(300, 7), (900, 5), (500, 6), (900, 4)] * 5]


@pytest.mark.parametrize("hosts", [WIDE, [[700] * (4 + host % 4) for host in range(12)], UNEVEN])
def test_batches_never_hide_risk(hosts, monkeypatch):
    """In batches, stand-ins are fewer and chains turn less, so the rows show fewer fatal sets."""
    topology = toy("2+2", hosts)
    (single,) = durability(topology, fill=0.9).tiers
    monkeypatch.setattr(batches, "SINGLY_PLACED_MEMBERS", 0)
    monkeypatch.setattr(batches, "SINGLY_PLACED_GROUPS_PER_DISK", 5)
    (batched,) = durability(topology, fill=0.9).tiers
    assert single.fatal_sets <= batched.fatal_sets <= 4 * single.fatal_sets
    for one, many in zip(single.bursts, batched.bursts, strict=True):
        assert one.low <= many.loss <= many.high <= 1


def test_batches_add_no_risk_where_the_chains_have_come_round(monkeypatch):
    topology = toy("2+2", [[6000] * 3] * 5, scatter="narrow")
    assumed = Assumptions(repair_days=3)
    single = durability(topology, assumed)
    monkeypatch.setattr(batches, "SINGLY_PLACED_MEMBERS", 0)
    assert durability(topology, assumed).cluster == single.cluster


def test_a_candidate_in_coarse_batches_is_near_the_scheme_in_full(monkeypatch):
    topology = toy("2+2", [[size * 4 for size in host] for host in WIDE])
    monkeypatch.setattr(batches, "COARSE_MEMBERS", 0)
    own, coarse = schemes(topology, "4+2").choices
    in_full = schemes(with_scheme(topology, "4+2"), []).choices[0]
    assert own.usable_bytes == capacity(topology).tiers[0].usable_bytes
    assert coarse.usable_bytes == pytest.approx(in_full.usable_bytes, rel=0.003)
    assert in_full.any_group.nines - 0.6 < coarse.any_group.nines < in_full.any_group.nines


@pytest.mark.parametrize("scatter", ["wide", "narrow"])
def test_a_candidate_on_a_sample_is_near_the_scheme_on_the_whole_pool(scatter, monkeypatch):
    topology = toy("2+2", [[size] * 3 for size in (300, 500, 800)] * 20, racks=4, scatter=scatter)
    topology, assumed = with_disks(topology, "default_1_1/d0", used=1 << 29), Assumptions(0.02, 1)
    _, whole = schemes(topology, "4+2", assumed, fill=0.7).choices
    monkeypatch.setattr(sampling, "SAMPLED_DISKS", 60)
    monkeypatch.setattr(sampling, "SAMPLED_DOMAINS", 20)
    _, sampled = schemes(topology, "4+2", assumed, fill=0.7).choices
    assert sampled != whole
    assert (sampled.raw_bytes, sampled.survives) == (whole.raw_bytes, whole.survives)
    assert sampled.space.remaining_bytes == pytest.approx(whole.space.remaining_bytes, rel=0.01)
    assert whole.any_group.nines - 0.4 < sampled.any_group.nines < whole.any_group.nines + 0.1


def test_a_candidate_with_too_many_groups_does_not_refuse_the_table(monkeypatch):
    topology = toy("1+2", [[400] * 3] * 6)
    monkeypatch.setattr(batches, "MAX_GROUPS", 400)
    with pytest.raises(InputError, match="raise pg_size_max"):
        capacity(with_scheme(topology, "4+2"))
    assert [str(each.scheme) for each in schemes(topology, "4+2").choices] == ["1+2", "4+2"]


def test_millions_of_groups_take_few_turns_and_repairs_overfill_no_disk():
    topology = toy("2+2", [[size * 1000 for size in host] for host in UNEVEN])
    rounds = []
    (tier,) = capacity(topology, progress=lambda *step: rounds.append(step)).tiers
    assert tier.groups > 2_000_000
    assert len(rounds) < 20_000
    (failed,) = what_if(topology, fail="host=n1", fill=0.5).effect.tiers
    assert failed.rebuild.stuck == 0
    assert failed.rebuild.written_bytes == failed.damage.rebuild_bytes > 0
    (full,) = what_if(topology, fail="host=n1", fill=1).effect.tiers
    assert full.rebuild.stuck > 0
    assert full.rebuild.written_bytes <= sum(d.size - d.written_bytes for d in tier.disks)


@given(toys() | st.just(toy("2+1", [[400] * 3] * 5)), st.floats(0.01, 1))
def test_the_start_of_a_simulation_is_that_of_one_that_skips_no_lap(topology, share):
    (pool,) = pools(topology)
    whole = FillSimulation(pool).run()
    goal = share * whole.written
    with patch.object(FillSimulation, "_skip_laps"):
        assert tally(whole.groups(goal)) == tally(FillSimulation(pool).run().groups(goal))
    assert tally(whole.groups()).total() == whole.by_extents.total()


def tally(batches):
    return Counter(tuple(row[:-1]) for row in batches.tolist() for _ in range(row[-1]))


@given(toys() | st.just(toy("2+1", [[50, 60, 70]] * 9)), st.data())
def test_the_bound_without_disks_is_that_with_them_failed(topology, data):
    (pool,) = pools(topology)
    slots = data.draw(st.lists(st.sampled_from(pool.slots), unique=True, max_size=4))
    failed = with_disks(topology, *(str(slot.member) for slot in slots), state="failed")
    before, after = FillSimulation(pool), FillSimulation(pools(failed)[0])
    assume(before.chooser.limits_now == after.chooser.limits_now)
    assert before.bound.slices_without(slots) == after.bound.slices


def zoned(hosts):
    """Unlike hosts in three unequal zones, so that the limit of a zone binds."""
    draw = random.Random(hosts)
    plain = toy("6+3", [draw.choices(range(50, 150), k=draw.randint(2, 5)) for _ in range(hosts)])
    zones = [draw.choice("aabbc") for _ in range(hosts)]
    instances = [
        evolve(each, failure_domain={**each.labels, "zone": zone, "rack": f"{zone}{number % 4}"})
        for number, (each, zone) in enumerate(zip(plain.instances, zones, strict=True))
    ]
    return evolve(plain, instances=instances)


@pytest.mark.parametrize("disks", [1, 5, 60])
def test_the_bound_without_disks_holds_where_a_zone_s_limit_binds(disks):
    (pool,) = pools(zoned(40))
    bound, draw = FillSimulation(pool).bound, random.Random(disks)
    assert bound.slices < sum(bound.extents) // 9
    for _ in range(20):
        gone = draw.sample(pool.slots, disks)
        left = [0 if slot in gone else bound.extents[slot.index] for slot in pool.slots]
        assert bound.slices_without(gone) == CapacityBound(pool, Chooser(pool).limits, left).slices


def test_choosing_the_costliest_host_takes_calls_in_step_with_the_hosts():
    def calls(hosts):
        topology, profile = zoned(hosts), cProfile.Profile()
        (pool,) = pools(topology)
        _, (domains,) = profile.runcall(reserved_domains, topology, pool, "host")
        assert profile.runcall(suspects, pool, domains, 1)
        return pstats.Stats(profile).total_calls

    assert calls(300) < 12 * calls(30)


@pytest.mark.parametrize("change", ["fail", "drain"])
def test_one_row_repaired_for_several_gives_nearly_the_same(change, monkeypatch):
    topology, question = toy("4+2", [[1500] * 4] * 12), {change: "host=n1"}
    single = what_if(topology, **question).effect
    monkeypatch.setattr(rebuild, "SINGLY_REPAIRED_ROWS", 600)
    thinned = what_if(topology, **question).effect
    assert thinned.rebuild_seconds == pytest.approx(single.rebuild_seconds, rel=0.05)
    one, many = single.tiers[0].rebuild, thinned.tiers[0].rebuild
    assert (one.read_bytes, one.written_bytes) == (many.read_bytes, many.written_bytes)


def test_a_sweep_of_a_damaged_cluster_is_each_failure_by_itself():
    topology = with_state(toy("2+2", [[90, 60]] * 6, racks=3), "default_2_1", "offline")
    topology = with_disks(topology, "default_3_1/d0", state="maintenance")
    for failure in sweep(topology, worst=0).failures:
        assert failure.damage == what_if(topology, fail=failure.name).effect.damage


def test_too_many_draws_are_refused_with_the_most_that_will_do():
    with pytest.raises(InputError, match="at most 1,666,666 trials"):
        durability(toy("2+2", UNEVEN), trials=10_000_000)


def test_a_search_from_any_guess_finds_the_first_number_that_passes():
    for answer, guess in product(range(25), repeat=2):
        assert first_true(answer.__le__, 3, 20, guess) == min(max(answer, 3), 20)
