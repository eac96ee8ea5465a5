"""Barred nodes and preferred zones (B4, B7)."""

from collections import Counter

import pytest

from placement import InputError
from placement.testing import Scenario, check_map, simulate_rebalance
from placement.vbuckets import Node, VBucketMap, failover, rebalance

SITES = [Node(f"{site}{n}", (site, f"r{n % 2}")) for site in ("eu", "us") for n in range(4)]


def actives(current):
    return Counter(chain[0] for chain in current.chains)


def test_barring_a_node_copies_nothing_and_neither_does_ending_it():
    old = rebalance(VBucketMap.empty(120, 2), list("abcd")).map
    barred = rebalance(old, [Node("a", barred=True), *"bcd"])
    assert (barred.copies, barred.swaps, actives(barred.map)) == (0, 30, dict.fromkeys("bcd", 40))
    assert all(chain[2] == "a" for chain in barred.map.chains if "a" in chain)
    restored = rebalance(barred.map, list("abcd"))
    assert (restored.copies, actives(restored.map)) == (0, dict.fromkeys("abcd", 30))


def test_preferring_a_zone_copies_nothing():
    old = rebalance(VBucketMap.empty(1024, 2), SITES).map
    result = rebalance(old, SITES, prefer="eu")
    assert (result.copies, result.swaps) == (0, 512)
    assert actives(result.map) == {f"eu{n}": 256 for n in range(4)}
    assert check_map(result.map, result.map.nodes, before=old) == []
    assert rebalance(result.map, result.map.nodes).map == result.map


def test_a_preferred_zone_serves_all_that_it_holds_and_the_others_share_the_rest():
    result = rebalance(VBucketMap.empty(1200, 1), SITES, prefer=("eu", "r0"))
    served = actives(result.map)
    assert (served["eu0"], served["eu2"]) == (300, 300)
    assert {count for name, count in served.items() if name not in ("eu0", "eu2")} == {100}


def test_the_fewest_copies_can_rule_out_even_actives_beside_a_preferred_zone():
    """Every new copy goes to a2, which cannot join a1. So a1 keeps only chains that have p."""
    nodes = [Node("a1", "a"), Node("b", "b"), Node("p", "p", weight=2)]
    old = rebalance(VBucketMap.empty(240, 1), nodes, prefer="p").map
    assert actives(old) == {"p": 240}
    grown = rebalance(old, [*nodes, Node("a2", "a")], prefer="p")
    a1, a2, *_ = grown.loads
    assert grown.copies == a2.share == 96
    assert (a1.actives, a1.active_share) == (0, 16)
    assert check_map(grown.map, grown.map.nodes, before=old) == []


def test_two_barred_nodes_do_not_get_a_chain_to_themselves():
    nodes = [Node("a", barred=True), Node("b", barred=True), *"cdef"]
    first = rebalance(VBucketMap.empty(1024, 1), nodes)
    second = rebalance(first.map, nodes[:-1])
    assert first.barred_actives == second.barred_actives == ()
    assert check_map(second.map, nodes[:-1], before=first.map) == []


def test_a_vbucket_with_only_barred_holders_is_served_and_reported():
    result = rebalance(VBucketMap([["a"], ["b"]]), ["a", Node("b", barred=True)])
    assert (result.copies, result.barred_actives) == (0, (1,))


def test_a_failover_promotes_a_preferred_node_first_and_a_barred_one_last():
    nodes = [Node("b", barred=True), Node("p", preferred=True)]
    old = VBucketMap([["a", "b", "c"], ["a", "b", None], *[["a", "c", "p"]] * 3], nodes=nodes)
    assert [chain[0] for chain in failover(old, "a").chains] == list("cbppp")


@pytest.mark.parametrize("seed", range(3))
def test_a_running_cluster_takes_swaps_and_new_replica_orders(seed):
    old = rebalance(VBucketMap.empty(12, 2), list("abcd")).map
    result = rebalance(old, [Node("a", barred=True), *"bcd"])
    assert any(change.before[0] == change.after[0] for change in result.changes)
    simulate_rebalance(seed, scenario=Scenario(old, result.map))


@pytest.mark.parametrize(
    ("zone", "hint"),
    [
        (("eu", "r9"), "the zones in eu are: r1, r2"),
        (("eu", "r1", "h9"), "the zones in eu/r1 are: h1"),
        ("eu/r1", "as a tuple, ('eu', 'r1')"),
        ("r1", "the zones are: eu, us"),
    ],
)
def test_a_wrong_preferred_zone_is_told_the_right_ones(zone, hint):
    nodes = [Node("a", ("eu", "r1", "h1")), Node("b", ("eu", "r2")), Node("c", "us")]
    with pytest.raises(InputError) as refused:
        rebalance(VBucketMap.empty(4), nodes, prefer=zone)
    assert str(refused.value).endswith(hint)
