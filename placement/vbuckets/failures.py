"""Taking failed nodes out of a map at once (B7)."""

from collections.abc import Iterable

from placement.topology.errors import InputError, require_kind
from placement.vbuckets.maps import VBucketMap
from placement.vbuckets.nodes import Node, names_of


def failover(current: VBucketMap, failed: Node | str | Iterable[Node | str]) -> VBucketMap:
    """Drop the `failed` nodes and promote each first surviving replica. Nothing is copied.

    A vbucket with no copy left is listed in the new map's `lost`. A rebalance under way is given
    up: the new map has no forward map. Fail a live cluster over with `Orchestrator.fence` instead,
    for a map does not show a takeover in doubt.
    """
    require_kind("the current map", current, VBucketMap)
    gone = set(names_of(failed))
    if unknown := gone - {node.name for node in current.nodes}:
        raise InputError(f"cannot fail over {min(unknown)!r}: the map has no such node")
    if not gone:
        return current
    chains, lost = list(current.chains), list(current.lost)
    for vbucket, chain in enumerate(chains):
        if not gone.isdisjoint(chain):
            survivors = tuple(node for node in chain if node and node not in gone)
            chains[vbucket] = survivors + (None,) * (len(chain) - len(survivors))
            if not survivors:
                lost.append(vbucket)
    nodes = [node for node in current.nodes if node.name not in gone]
    return current.replace(chains=chains, forward=None, rev=current.rev + 1, nodes=nodes, lost=lost)
