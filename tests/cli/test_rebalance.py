import json
from pathlib import Path

import pytest

from placement.testing.maps.checks import check_map
from placement.vbuckets import Node, VBucketMap


def saved(name):
    return VBucketMap.from_json(Path(name).read_text())


@pytest.fixture
def built(stripeplan):
    nodes = ["--add", "a,b,zone=r1", "--add", "c, d, zone=r2, weight=2"]
    assert stripeplan("rebalance", "--vbuckets", 48, *nodes, "-o", "map.json").status == 0
    return saved("map.json")


def test_a_fresh_map_remembers_zones_and_weights(built):
    nodes = (Node("a", "r1"), Node("b", "r1"), Node("c", "r2", 2), Node("d", "r2", 2))
    assert (built.nodes, len(built.chains), check_map(built, nodes)) == (nodes, 48, [])


def test_the_moves_lead_from_the_old_map_to_the_new(stripeplan, built):
    edits = ["--add", "e,zone=r1", "--remove", "b", "--set", "d,weight=0.5"]
    outcome = stripeplan("rebalance", "map.json", *edits, "-o", "map.json", "--moves", "moves.json")
    nodes = [Node("a", "r1"), Node("c", "r2", 2), Node("d", "r2", 0.5), Node("e", "r1")]
    assert check_map(saved("map.json"), nodes, before=built) == []
    chains = list(built.chains)
    for move in json.loads(Path("moves.json").read_text())["moves"]:
        assert chains[move["vbucket"]] == tuple(move["before"])
        chains[move["vbucket"]] = tuple(move["after"])
    assert tuple(chains) == saved("map.json").chains
    assert outcome.out.splitlines()[3].split()[:6] == ["b", "r1", "0", "24", "->", "0"]


@pytest.mark.parametrize(("replicas", "copies"), [(0, 0), (1, 0), (2, 48)])
def test_the_replica_count_of_a_map_can_be_changed(stripeplan, built, replicas, copies):
    out = stripeplan("rebalance", "map.json", "--replicas", replicas, "--json").out
    new = VBucketMap.from_json(out)
    assert (new.replicas, json.loads(out)["rebalance"]["copies"]) == (replicas, copies)
    assert check_map(new, built.nodes, before=built) == []


def test_json_output_is_itself_a_map(stripeplan, built):
    first = stripeplan("rebalance", "map.json", "--add", "e,zone=r2,weight=2", "--json").out
    assert json.loads(first)["rebalance"]["copies"] == 16
    second = stripeplan("rebalance", "-", "-o", "-", stdin=first).out
    assert VBucketMap.from_json(second) == VBucketMap.from_json(first)


def test_nothing_is_written_unless_asked(stripeplan, built):
    assert "not saved" in stripeplan("rebalance", "map.json", "--remove", "a").err
    assert saved("map.json") == built


def test_lost_vbuckets_are_refused_until_the_loss_is_accepted(stripeplan, built):
    lost = [v for v, chain in enumerate(built.chains) if set(chain) == {"a", "c"}]
    outcome = stripeplan("rebalance", "map.json", "--failover", "a,c", "-o", "map.json")
    assert (outcome.status, saved("map.json").lost) == (1, tuple(lost))
    assert "--accept-loss" in outcome.err
    assert stripeplan("rebalance", "map.json", "--accept-loss", "-o", "map.json").status == 0
    assert set(saved("map.json").chains) == {("b", "d"), ("d", "b")}


def test_nodes_from_a_topology(stripeplan):
    stripeplan("init", "--hosts", 6, "--disks", 2, "-o", "cluster.yaml")
    stripeplan("rebalance", "--topology", "cluster.yaml", "--zone", "host", "-o", "map.json")
    current = saved("map.json")
    assert (len({node.zone for node in current.nodes}), check_map(current, current.nodes)) == (
        6,
        [],
    )


def edited(stripeplan, *arguments):
    outcome = stripeplan("rebalance", "map.json", *arguments, "-o", "map.json", "--json")
    assert outcome.status == 0
    return json.loads(outcome.out)["rebalance"]


def actives():
    return {chain[0] for chain in saved("map.json").chains}


def test_slashes_nest_zones(stripeplan):
    nodes = "--add a,b,zone=eu/r1 --add c,zone=eu/r2 --add d,zone=us"
    out = stripeplan("rebalance", *nodes.split(), "--replicas", 2, "-o", "map.json").out
    assert [node.zone for node in saved("map.json").nodes[2:]] == [("eu", "r2"), "us"]
    assert {frozenset(chain) for chain in saved("map.json").chains} == {
        frozenset("acd"),
        frozenset("bcd"),
    }
    assert out.splitlines()[2].split()[:2] == ["a", "eu/r1"]


def test_a_node_joins_a_zone_whose_name_has_a_slash(stripeplan):
    Path("map.json").write_text(VBucketMap([["a"]], nodes=[Node("a", "ams/r1")]).to_json())
    edited(stripeplan, "--add", "b,zone=ams/r1")
    assert {node.zone for node in saved("map.json").nodes} == {"ams/r1"}


def test_a_bar_lasts_until_it_is_lifted(stripeplan, built):
    assert (edited(stripeplan, "--bar", "c")["copies"], actives()) == (0, set("abd"))
    edited(stripeplan, "--set", "c,weight=3", "--add", "e,zone=r1")
    assert actives() == set("abde")
    assert (edited(stripeplan, "--unbar", "c")["copies"], actives()) == (0, set("abcde"))


def test_a_bar_that_cannot_be_kept_is_refused(stripeplan, built):
    outcome = stripeplan("rebalance", "map.json", "--bar", "a,c")
    assert (outcome.status, "only barred nodes hold" in outcome.err) == (1, True)


def test_a_preferred_zone_takes_in_its_new_nodes_until_the_preference_ends(stripeplan, built):
    assert (edited(stripeplan, "--prefer", "r1")["copies"], actives()) == (0, set("ab"))
    edited(stripeplan, "--add", "e,zone=r1", "--add", "f,zone=r2", "--set", "b,zone=r2")
    assert actives() == set("ae")
    assert (edited(stripeplan, "--prefer", "")["copies"], actives()) == (0, set("abcdef"))


def test_a_topology_gives_nested_zones_and_the_map_keeps_its_roles(stripeplan):
    disks = [{"name": "d", "size": 100}]
    instances = [
        {"name": f"i{n}", "failure_domain": {"rack": f"r{n % 3}", "host": f"h{n}"}, "disks": disks}
        for n in range(9)
    ]

    def described(count):
        tiers = {"standard": {"scheme": "2+1"}}
        Path("c.json").write_text(json.dumps({"tiers": tiers, "instances": instances[:count]}))
        return "--topology", "c.json"

    roles = "--replicas 2 --prefer r0 --bar i0"
    stripeplan("rebalance", *described(6), *roles.split(), "-o", "map.json")
    edited(stripeplan, *described(9))
    chains = saved("map.json").chains
    assert all(len({int(name[1]) % 3 for name in chain}) == 3 for chain in chains)
    assert all(chain[0] in ("i3", "i6") or chain[2] == "i0" for chain in chains)


def test_steps_go_on_from_the_saved_map(stripeplan, built):
    edits = ["--add", "e,f,zone=r3", "--remove", "b", "--replicas", 2]
    whole = json.loads(stripeplan("rebalance", "map.json", *edits, "--json").out)["rebalance"]
    steps = [edited(stripeplan, *edits, "--max-copies", 20)]
    while steps[-1]["remaining"]:
        steps.append(edited(stripeplan, "--max-copies", 20))
    assert [step["copies"] for step in steps] == [20, 20, 20, whole["copies"] - 60]
    assert check_map(saved("map.json"), saved("map.json").nodes) == []
    assert "b" not in {name for chain in saved("map.json").chains for name in chain}


def test_an_input_is_not_overwritten_by_something_else(stripeplan, built):
    stripeplan("init", "--hosts", 6, "--disks", 2, "-o", "cluster.yaml")
    before = Path("cluster.yaml").read_text()
    for outputs in (
        "--moves map.json",
        "--moves cluster.yaml",
        "-o cluster.yaml",
        "-o x --moves x",
    ):
        outcome = stripeplan(
            "rebalance", "map.json", "--topology", "cluster.yaml", *outputs.split()
        )
        assert (outcome.status, "would overwrite" in outcome.err) == (2, True)
    assert (saved("map.json"), Path("cluster.yaml").read_text()) == (built, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no nodes"),
        ("map.json --add a", "'a' is repeated"),
        ("map.json --add e,weight=-1", "negative weight"),
        ("map.json --add e,weight=big", "'big' is not a number"),
        ("map.json --add e,rack=r1", "one zone="),
        ("map.json --add zone=r1", "names no node"),
        ("map.json --remove x", "no node 'x'"),
        ("map.json --remove a,b,c,d", "no nodes"),
        ("map.json --bar x", "--bar: there is no node 'x'"),
        ("map.json --bar a --unbar a", "both --bar and --unbar"),
        ("map.json --prefer r9", "the zones are: r1"),
        ("map.json --prefer nowhere", "cannot prefer zone 'nowhere': no node"),
        ("map.json --prefer r1/h9", "cannot prefer zone 'r1/h9': no node"),
        ("map.json --max-copies 0", "whole number from 1"),
        ("map.json --add e,zone=eu//r1", "the zone of node 'e'"),
        ("map.json --set a", "say what to change"),
        ("map.json --failover x", "no such node"),
        ("map.json --vbuckets 2", "for a fresh map"),
        ("map.json --replicas -1", "0 to 15 replicas, not -1"),
        ("map.json --zone r1", "go with --topology"),
        ("map.json --json --moves -", "standard output"),
        ("--add a --vbuckets 9999999999", "limit"),
        ("missing.json", "missing.json"),
        ("--add e", "--output would overwrite map.json"),
        ("map.json --add e --moves ./map.json", "--moves would overwrite"),
        ("map.json --add e,weight=1,5", "decimals as 1.5"),
        ("map.json --add e,zone=r1,f", "names before settings"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(stripeplan, built, arguments, message):
    outcome = stripeplan("rebalance", *arguments.split(), "-o", "map.json")
    assert (outcome.status, outcome.out, saved("map.json")) == (2, "", built)
    assert message in outcome.err
