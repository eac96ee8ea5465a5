"""Hypothesis strategies for vbucket maps. They shrink towards a few equal nodes in no zone."""

from collections.abc import Sequence
from itertools import count

from hypothesis import strategies as st

from placement.vbuckets.maps import VBucketMap
from placement.vbuckets.nodes import Node

_WEIGHTS = st.sampled_from([1, 2, 3, 5, 0.5, 0.1, 40, 0])


@st.composite
def node_lists(
    draw: st.DrawFn, min_nodes: int = 1, max_nodes: int = 8, max_zones: int = 4
) -> list[Node]:
    """Nodes `n0`, `n1`... in uneven zones, with mixed weights. At least one weight is not 0."""
    zones = [f"z{number}" for number in range(draw(st.integers(0, max_zones)))]
    zone = st.sampled_from([None, *zones] if not zones or draw(st.booleans()) else zones)
    weight = _WEIGHTS if draw(st.booleans()) else st.just(1)
    traits = draw(st.lists(st.tuples(zone, weight), min_size=min_nodes, max_size=max_nodes))
    return _usable([Node(f"n{number}", *trait) for number, trait in enumerate(traits)])


@st.composite
def vbucket_maps(
    draw: st.DrawFn,
    nodes: Sequence[Node] | None = None,
    max_vbuckets: int = 32,
    max_replicas: int = 3,
) -> VBucketMap:
    """Well-formed maps over `nodes` with no care for balance: skewed, holed, blind to zones."""
    nodes = draw(node_lists()) if nodes is None else nodes
    places = draw(st.integers(0, max_replicas)) + 1
    names = st.sampled_from([node.name for node in nodes])
    fewest = 0 if draw(st.booleans()) else min(places, len(nodes))
    members = st.lists(names, min_size=fewest, max_size=places, unique=True)
    repeats = st.integers(1, max(1, max_vbuckets // draw(st.sampled_from([max_vbuckets, 8, 2]))))
    runs = draw(st.lists(st.tuples(members, repeats), min_size=1, max_size=max_vbuckets))
    chains = [[*chain, *[None] * (places - len(chain))] for chain, n in runs for _ in range(n)]
    return VBucketMap(chains[:max_vbuckets], nodes=nodes)


@st.composite
def membership_changes(draw: st.DrawFn, nodes: Sequence[Node], max_changes: int = 4) -> list[Node]:
    """The cluster after some of `nodes` are removed, reweighted or moved, and some are added."""
    wanted = {node.name: node for node in nodes}
    taken = set(wanted)
    fresh = (name for number in count() if (name := f"n{number}") not in taken)
    zones = st.sampled_from([*dict.fromkeys(node.zone for node in nodes), "new-zone"])
    kinds = st.sampled_from(["add", "remove", "reweight", "move"])
    for kind in draw(st.lists(kinds, max_size=max_changes)):
        if kind == "add" or not wanted:
            name = next(fresh)
            wanted[name] = Node(name, draw(zones), draw(_WEIGHTS))
            continue
        node = draw(st.sampled_from(list(wanted.values())))
        if kind == "reweight":
            wanted[node.name] = Node(node.name, node.zone, draw(_WEIGHTS))
        elif kind == "move":
            wanted[node.name] = Node(node.name, draw(zones), node.weight)
        elif len(wanted) > 1:
            del wanted[node.name]
    return _usable(list(wanted.values()) or [Node(next(fresh))])


def _usable(nodes: list[Node]) -> list[Node]:
    if nodes and not any(node.weight for node in nodes):
        nodes[0] = Node(nodes[0].name, nodes[0].zone)
    return nodes
