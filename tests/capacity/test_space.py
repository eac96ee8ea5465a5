import pickle
import random
from collections import Counter

import networkx
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

import placement
from placement import InputError, Member, Tier
from placement.capacity import capacity
from placement.capacity._simulation.bound import Part
from placement.capacity._simulation.fill import FillSimulation
from placement.groups.planning.pool import pools
from placement.testing import damaged_topologies
from placement.testing.plans.facts import pool_facts
from placement.topology.importers import import_swift
from tests.capacity.small import EXTENT, GIB, TIB, case, toy, toys, unreserved
from tests.groups.builders import hosts, with_disks, with_state


def only(topology, *reserve):
    (tier,) = capacity(topology, reserve).tiers
    return tier


def test_one_small_disk_holds_just_under_two_tib_and_is_named():
    tier = only(unreserved(case("one-small-disk")))
    assert 1.95 * TIB < tier.usable_bytes <= tier.bound_bytes < 2 * TIB
    assert tier.raw_bytes == 7 * TIB
    (stranding,) = tier.strandings
    assert stranding.stranded_bytes == pytest.approx(3 * TIB, rel=0.01)
    assert {disk.disk for disk in stranding.disks} == {"sdb", "sdc", "sdd"}
    assert stranding.limiting == (Member("default_1_1", "sda"),)
    assert "default_1_1/sda" in stranding.message


def test_the_advice_frees_what_is_stranded():
    topology = unreserved(case("one-small-disk"))
    (advice,) = only(topology).strandings
    assert advice.add_disks == 1
    larger = with_disks(topology, str(advice.limiting[0]), size=TIB + advice.add_bytes)
    assert only(larger).stranded_bytes < advice.stranded_bytes / 100


def test_the_advice_frees_what_is_stranded_on_a_large_host():
    sizes = [[2700, 2700], *[[900, 900]] * 3]
    (advice,) = only(toy("2+2", sizes)).strandings
    assert (advice.add_disks, advice.add_domains) == (2, 1)
    assert {disk.instance for disk in advice.disks} == {"default_1_1"}
    enlarged = [900 + advice.add_bytes // 2 // EXTENT] * 2
    assert only(toy("2+2", [*sizes[:3], enlarged])).stranded_bytes < advice.stranded_bytes / 50


def test_l3_holds_the_swift_ring_below_its_bound_and_the_advice_says_so(reference_data):
    """Three hosts each have 12, 16 and 40 TB, and the bound gives each member 21 TB.

    While all nine have room, each gets a member, which allows 12 TB. After that the middle hosts
    have 12 TB left between them for four members, which allows 3 TB.
    """
    text = (reference_data / "clusters/swift_sap_builder_output.txt").read_text()
    tier = only(import_swift(text, "8+2").topology)
    assert tier.usable_bytes / tier.bound_bytes == pytest.approx(15 / 21, abs=0.02)
    assert "(L3)" in tier.strandings[0].message
    assert "max_members" in tier.strandings[0].message
    ring = import_swift(text, "8+2").topology
    waived = only(evolve(ring, tiers=[evolve(ring.tiers[0], max_members={"host": 2})]))
    assert waived.usable_bytes >= 0.98 * tier.bound_bytes


@pytest.mark.parametrize(
    ("sizes", "blamed"),
    [
        ([[900, 900], [900, 900], [300], [300]], True),
        ([[900, 900], [900, 900], [300], [300], [300]], False),
        ([[900, 900], [300, 300]], False),
    ],
)
def test_rounds_are_blamed_only_where_they_cost_space(sizes, blamed):
    (advice,) = only(toy("2+2", sizes)).strandings
    assert advice.by_rounds == blamed


def test_a_worked_example():
    """Of 23 extents 2 are for small blocks: five groups of 4 extents, and 3 are too few to join."""
    tier = only(toy("2+1", [[23, 23, 23]]))
    assert (tier.groups, tier.usable_bytes) == (5, 5 * 24 << 20)
    # With one more the sixth group forms, fills 2 extents of 3 stripes each, and is sealed.
    tier = only(toy("2+1", [[24, 24, 24]]))
    assert (tier.groups, tier.usable_bytes) == (6, 5 * 24 + 12 << 20)


@given(toys() | damaged_topologies())
def test_the_bound_holds_and_every_byte_is_accounted_for(topology):
    answer = capacity(topology)
    for tier in answer.tiers:
        k, width = tier.scheme.k, tier.scheme.width
        assert 0 <= tier.usable_bytes <= tier.bound_bytes <= tier.raw_bytes * k // width
        assert all(disk.used_bytes + disk.written_bytes <= disk.size for disk in tier.disks)
        written = sum(disk.written_bytes for disk in tier.disks)
        assert tier.usable_bytes + tier.parity_bytes <= written
        settings = topology.tier(tier.tier)
        leftovers = tier.overhead_bytes - (written - tier.usable_bytes - tier.parity_bytes)
        assert 0 <= leftovers < len(tier.disks) * settings.joining_bytes
        assert all(each.add_bytes > 0 and each.add_disks > 0 for each in tier.strandings)
        if not tier.usable_bytes:
            assert any((r.site, r.tier) == (tier.site, tier.tier) for r in answer.refusals)


@given(
    st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=4), min_size=1, max_size=6),
    st.integers(2, 7),
    st.integers(1, 3),
    st.integers(1, 7),
)
def test_the_most_slices_are_those_that_a_flow_can_carry(domains, width, per_domain, per_rack):
    def fits(slices):
        graph = networkx.DiGraph()
        for number, offers in enumerate(domains):
            graph.add_edge("in", f"rack {number % 2}", capacity=per_rack * slices)
            graph.add_edge(f"rack {number % 2}", number, capacity=per_domain * slices)
            for disk, offer in enumerate(offers):
                graph.add_edge(number, (number, disk), capacity=slices)
                graph.add_edge((number, disk), "out", capacity=offer)
        return networkx.maximum_flow_value(graph, "in", "out") >= width * slices

    def around(limit, parts):
        return Part(limit, [each for part in parts for each in part.levelled])

    racks = [around(per_rack, [Part(per_domain, each) for each in domains[i::2]]) for i in (0, 1)]
    most = around(width, racks).slices
    assert fits(most)
    assert not fits(most + 1)


@given(toys(), st.integers(0, 1000))
def test_no_other_placement_beats_the_bound(topology, seed):
    """Another placer, which prefers the disks with the most room, keeps the same books."""
    tier, chance = topology.tiers[0], random.Random(seed)
    free = {(i.name, d.name): d.size // EXTENT for i in topology.instances for d in i.disks}
    limit = tier.scheme.m if len(topology.instances) > 1 else tier.scheme.width
    rack = {each.name: each.labels.get("rack") for each in topology.instances}
    (pool,) = pool_facts(topology).values()
    per_rack = pool.label_limits.get("rack", tier.scheme.width) if pool.layout == "spread" else 64
    per_extent, small, stripes = EXTENT // tier.large_block, 1 + tier.spare_extents, 0
    while True:
        members, held = [], Counter()
        for disk in sorted(free, key=lambda disk: -free[disk] + 5 * chance.random()):
            if (
                free[disk] >= 2 * small
                and held[disk[0]] < limit
                and held[rack[disk[0]]] < per_rack
                and len(members) < tier.scheme.width
            ):
                members.append(disk)
                held.update([disk[0], rack[disk[0]]])
        if len(members) < tier.scheme.width:
            break
        stored = min(12, (min(map(free.get, members)) - small) * per_extent)
        stripes += stored
        for disk in members:
            free[disk] -= -(-stored // per_extent)
    assert stripes * tier.stripe_size <= only(topology).bound_bytes


@pytest.mark.parametrize(
    "sizes",
    [
        [[400] * 3] * 5,
        [[300, 500], [400] * 3, [900], [350, 700], [200] * 4, [300] * 3],
        [[400, 500, 600, 700]],
        [[400] * 5],
    ],
)
def test_skipping_laps_changes_nothing(sizes, monkeypatch):
    topology, quick, slow = toy("2+1", sizes), [], []
    fast = capacity(topology, progress=lambda *step: quick.append(step))
    monkeypatch.setattr(FillSimulation, "_skip_laps", lambda self: None)
    assert capacity(topology, progress=lambda *step: slow.append(step)) == fast
    assert len(quick) < len(slow) / 3


def test_the_first_groups_are_the_plans():
    topology = with_disks(hosts("4+2", 7, "abc"), "default_2_1/sdb", size="5TB")
    planned = placement.plan(topology, groups=20).groups
    simulation = FillSimulation(pools(topology)[0]).run()
    slots = simulation.pool.slots
    first = simulation.groups(len(planned) * 6 * topology.tiers[0].member_bytes)
    filled = Counter(tuple(slots[i].member for i in row[:6]) for row in first)
    assert filled == Counter(group.members for group in planned)


def test_the_live_cluster_fills_nearly_all_of_its_bound(live_cluster):
    hdd, ssd = capacity(live_cluster).tiers
    assert hdd.usable_bytes >= 0.99 * hdd.bound_bytes
    assert ssd.usable_bytes >= 0.97 * ssd.bound_bytes


def test_a_reserved_domain_stays_empty_and_is_no_refusal():
    answer = capacity(hosts("4+2", 6), "host=N2")
    (tier,) = answer.tiers
    assert {d.disk.instance for d in tier.disks if not d.written_bytes} == {"default_2_1"}
    assert tier.idle_bytes == 16 * TIB
    assert tier.usable_bytes == pytest.approx(only(hosts("4+2", 5)).usable_bytes, rel=0.01)
    assert answer.refusals == ()


def test_a_reserved_kind_is_the_costliest_and_not_the_largest():
    topology = toy("2+2", [[100, 100], [900], [100], [100]])
    tier = only(topology, "host")
    assert (tier.reserved, tier.usable_bytes) == (("host=n1",), 0)
    twice = only(toy("2+1", [[100], [100], [150], [100], [140], [100]]), "host", "host")
    assert twice.reserved == ("host=n3", "host=n5")


def test_space_in_use_and_out_of_service_is_left_out():
    topology = unreserved(hosts("4+2", 6))
    names = [f"{each.name}/{disk.name}" for each in topology.instances for disk in each.disks]
    half = only(with_disks(topology, *names, used=4 * TIB))
    assert half.used_bytes == 48 * TIB
    assert half.usable_bytes == pytest.approx(only(topology).usable_bytes / 2, rel=0.01)
    assert only(with_state(topology, "default_1_1", "offline")).idle_bytes == 16 * TIB
    assert only(with_state(topology, "default_1_1", "expelled")).raw_bytes == 80 * TIB
    (refusal, *_) = capacity(with_disks(topology, *names, used=8 * TIB - GIB)).refusals
    assert refusal.reason == "no_room"


@pytest.mark.parametrize("name", ["two-hosts", "nothing-declared", "undeclared-instances"])
def test_a_refused_tier_is_reported_as_the_planner_does(name):
    answer = capacity(case(name))
    assert answer.refusals == placement.plan(case(name)).refusals != ()
    assert [(tier.usable_bytes, tier.bound_bytes) for tier in answer.tiers] == [(0, 0)]


def test_too_many_groups_are_refused_at_once():
    topology = evolve(hosts("4+2", 6), tiers=[Tier("standard", "4+2", 0, 1, 1, 1)])
    with pytest.raises(InputError, match="raise pg_size_max"):
        capacity(topology)


def test_the_answer_is_a_value_and_progress_only_grows():
    seen = []
    answer = capacity(case("three-sites"), progress=lambda done, total: seen.append(done / total))
    assert hash(pickle.loads(pickle.dumps(answer))) == hash(answer)
    assert seen == sorted(seen)
    assert 0.99 < seen[-1] <= 1
