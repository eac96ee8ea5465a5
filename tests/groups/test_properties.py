"""Every placement rule on random topologies, judged by the checkers and by max-flow."""

import pickle
from collections import Counter
from itertools import combinations
from typing import get_args

import networkx as nx
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from placement import plan, plan_group
from placement.groups.values import Reason
from placement.testing.group_checks import check_groups
from placement.testing.plan_checks import check_plan
from placement.testing.survey import survey
from placement.testing.topology_strategies import (
    damaged_topologies,
    multi_site_topologies,
    refused_topologies,
    symmetric_topologies,
    topologies,
    uneven_topologies,
)

thorough = settings(max_examples=4 * settings().max_examples)


def group_exists(stock, owner):
    """Max-flow through instance domains and disk domains, member 0 forced onto the owner."""
    spread = stock.layout == "spread"
    spots = [s for s in stock.spots if s.available and (spread or s.instance == owner)]
    for first in (spot for spot in spots if spot.instance == owner):
        graph = nx.DiGraph()
        graph.add_nodes_from(["source", "sink"])
        for spot in spots:
            if spot.disk_domain != first.disk_domain:
                limit = stock.m - (spot.domain == first.domain) if spread else len(spots)
                graph.add_edge("source", spot.domain, capacity=limit)
                graph.add_edge(spot.domain, spot.disk_domain, capacity=1)
                graph.add_edge(spot.disk_domain, "sink", capacity=1)
        if 1 + nx.maximum_flow_value(graph, "source", "sink") >= stock.k + stock.m:
            return True
    return False


@thorough
@given(topologies(), st.integers(1, 5))
def test_plans_keep_every_rule(topology, count):
    assert check_plan(topology, plan(topology, count)) == []


@thorough
@given(uneven_topologies())
def test_uneven_sites_are_planned_in_full(topology):
    result = plan(topology, 7)
    assert len(result.groups) == 7 * len(topology.instances)
    assert check_plan(topology, result) == []


@given(topologies())
def test_r5_an_owner_is_refused_only_if_max_flow_finds_no_group(topology):
    served = {(group.site, group.tier, group.owner) for group in plan(topology).groups}
    for (site, tier), stock in survey(topology).items():
        if all(spot.domain for spot in stock.spots):
            for owner in stock.by_instance:
                assert ((site, tier, owner) in served) == group_exists(stock, owner)


@given(uneven_topologies())
def test_l5_racks_are_safe_whenever_some_choice_of_hosts_is(topology):
    (stock,) = survey(topology).values()
    width = stock.k + stock.m
    for claim in plan(topology, 2).survival:
        if len(stock.room) >= width:
            values = [dict(domain)[claim.label] for domain in stock.room]
            choices = combinations(values, width)
            assert claim.survives == any(max(Counter(c).values()) <= stock.m for c in choices)


@pytest.mark.parametrize("reason", get_args(Reason))
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_refusals_give_their_reason(reason, data):
    topology = data.draw(refused_topologies(reason))
    result = plan(topology)
    assert check_plan(topology, result) == []
    assert not result.groups
    assert {refusal.reason for refusal in result.refusals} == {reason}


@thorough
@given(symmetric_topologies())
def test_symmetric_sites_keep_every_rule(topology):
    assert check_plan(topology, plan(topology, 3)) == []


@thorough
@given(symmetric_topologies())
def test_first_groups_load_an_instance_s_disks_evenly(topology):
    groups = plan(topology).groups
    disks = [disk.name for disk in topology.instances[0].disks]
    hosts = len({instance.failure_domain for instance in topology.instances})
    if hosts < min(len(topology.instances), len(groups[0].members)):
        return  # Instances of one host share groups, so G3 narrows the choice of disks.
    load = Counter((each.instance, each.disk) for group in groups for each in group.members)
    for instance in topology.instances:
        counts = [load[instance.name, disk] for disk in disks]
        assert max(counts) - min(counts) <= 1


@given(multi_site_topologies())
def test_p4_symmetric_sites_get_the_same_positions(topology):
    groups = plan(topology, 3).groups
    by_site = [[g.intended for g in groups if g.site == site] for site in topology.sites]
    assert by_site[0]
    assert all(positions == by_site[0] for positions in by_site)


@given(topologies(), st.randoms(use_true_random=True))
def test_p4_input_order_does_not_matter(topology, random):
    def shuffled(values):
        return random.sample(values, len(values))

    instances = [evolve(each, disks=shuffled(each.disks)) for each in shuffled(topology.instances)]
    reordered = evolve(topology, instances=instances, tiers=shuffled(topology.tiers))
    assert plan(reordered, 3) == plan(topology, 3)


@given(topologies())
def test_t3_a_shorter_plan_starts_a_longer_one(topology):
    short, long = plan(topology, 2), plan(topology, 4)
    assert long.groups[: len(short.groups)] == short.groups
    assert long.refusals == short.refusals


@given(topologies(), st.data())
def test_plan_group_agrees_with_plan(topology, data):
    result, n = plan(topology, 4), data.draw(st.integers(0, 3))
    instance = data.draw(st.sampled_from(topology.live_instances))
    tier = instance.disks[0].tier
    wanted = [g for g in result.groups if (g.owner, g.tier, g.n) == (instance.name, tier, n)]
    assert plan_group(topology, instance.name, tier, n) in (wanted or result.refusals)


@given(topologies())
def test_plans_are_values(topology):
    result = plan(topology, 2)
    assert {pickle.loads(pickle.dumps(result)), plan(pickle.loads(pickle.dumps(topology)), 2)} == {
        result
    }


@thorough
@given(damaged_topologies() | topologies())
def test_stand_ins_keep_every_rule(topology):
    result = plan(topology, 3)
    assert check_plan(topology, result) == []
    assert check_groups(topology, result.groups) == []


@given(damaged_topologies())
def test_c2_health_has_no_say_in_planned_positions(topology):
    instances = [
        evolve(each, state="online", disks=[evolve(d, state="active", used=0) for d in each.disks])
        for each in topology.instances
    ]
    healed = plan(evolve(topology, instances=instances), 3).groups
    intended = {(group.owner, group.n, group.layout): group.intended for group in healed}
    for group in plan(topology, 3).groups:
        assert group.intended == intended.get((group.owner, group.n, group.layout), group.intended)
