"""The kit says what is wrong with an argument, and its strategies draw what they promise."""

import importlib
import sys

import pytest
from hypothesis import find, given
from hypothesis import strategies as st

from placement import InputError, Scheme, Tier, plan, testing
from placement.testing.plans.facts import pool_facts
from tests.groups.builders import cluster, hosts, server, with_disks

SITE = hosts("1+1", 2)
GROUP = [("default_1_1", "sda"), ("default_2_1", "sda")]


def simplest(strategy):
    return find(strategy, lambda _: True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: testing.check_groups(SITE, GROUP), "list of lists"),
        (lambda: testing.check_groups(SITE, plan(SITE).groups[0].members), "list of lists"),
        (lambda: testing.check_groups(SITE, [[GROUP[0], None]]), "None is not a pair"),
        (lambda: testing.check_groups(SITE, [["s0/a", "s1/a"]]), "'s0/a' is not a pair"),
        (lambda: testing.check_groups(SITE, [GROUP], "cold"), "one of standard"),
        (lambda: testing.check_groups(SITE, None), "list of groups"),
        (lambda: testing.check_plan(SITE, [GROUP]), "must be a Plan"),
        (lambda: testing.check_map(["n1", "n2"], ["n1", "n2"]), "not the text"),
        (lambda: testing.check_map([[0], [1]], ["a", "b"]), "node names"),
        (lambda: testing.vbucket_maps(testing.node_lists()), "not a strategy"),
        (lambda: testing.vbucket_maps([]), "at least one node"),
        (lambda: testing.membership_changes(testing.node_lists()), "not a strategy"),
        (lambda: testing.node_lists(5, 2), "max_nodes"),
        (lambda: testing.topologies(Scheme(4, 2)), "st.just"),
        (lambda: simplest(testing.uneven_topologies(st.just("4+2"))), "must be a Scheme"),
        (
            lambda: simplest(
                testing.refused_topologies("not_enough_instances", st.just(Scheme(2, 2)))
            ),
            "k above m",
        ),
    ],
)
def test_a_bad_argument_is_explained(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_groups_may_be_a_plan_s_or_none():
    assert testing.check_groups(SITE, plan(SITE).groups) == testing.check_groups(SITE, []) == []


def test_without_hypothesis_the_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'stripeplan\[testing\]'"):
        importlib.reload(testing)


def test_nodes_may_be_names():
    assert len(simplest(testing.vbucket_maps(["a", "b"])).nodes) == 2
    assert [node.name for node in simplest(testing.membership_changes(["a", "b"]))] == ["a", "b"]


@given(testing.damaged_topologies())
def test_a_damaged_site_has_damage(topology):
    assert not any(pool.healthy for pool in pool_facts(topology).values())


@pytest.mark.parametrize("missing", [0, 1])
def test_the_checker_and_the_tier_agree_on_when_a_disk_is_full(missing):
    used = 8 * 2**40 - Tier("standard", "1+1").joining_bytes + missing
    topology = with_disks(cluster("1+1", server(1, host="n1")), "default_1_1/sda", used=used)
    (pool,) = pool_facts(topology).values()
    assert pool.healthy == (not missing)
