"""Which nodes have their share of actives rounded up, so that a failure is shared evenly (B5).

A node that is rounded up can take one vbucket less from every peer. So the extra active role is
passed on, along chains in which the active node and its first replica swap, to a node with room.
"""

from collections.abc import Sequence

import numpy as np

from placement.vbuckets.shares import NodeShare
from placement.vbuckets.solver.arrays import NODE, Ints, Mask, Moves, first_of_each
from placement.vbuckets.solver.failure_limits import FailureLimits


def pass_on_actives(
    table: Ints, old_actives: Ints, shares: Sequence[NodeShare], limits: FailureLimits
) -> None:
    """Relieve the nodes that pass a limit, without adding to the changes of active node."""
    pairs, counts = limits.counted(table)
    worst = np.full(limits.nodes, -1)
    np.maximum.at(worst, pairs % limits.nodes, counts - limits.of(pairs).most)
    loads = zip(limits.actives.tolist(), shares, strict=True)
    rounding = np.array([(load * d > n) - (load * d < n) for load, (n, d, _) in loads])
    crowded = ((rounding > 0) & (worst > 0)).nonzero()[0]
    if not len(crowded):
        return
    swaps, over = _swaps(table, old_actives, limits)
    for start in crowded[(-worst[crowded]).argsort(kind="stable")].tolist():
        has_room = (rounding < 0) & (worst + 1 < worst[start])
        ends = has_room & (limits.ranks == limits.ranks[start])
        usable = over - (swaps.source == start) < worst[start]
        if path := _free_path(swaps, usable, start, ends):
            end, chains = swaps.target[path[0]], swaps.slot[path]
            rounding[end] = 1
            limits.actives[[start, end]] += (-1, 1)
            over[path] = table.size  # A chain swaps only once.
            table[:2, chains] = table[1::-1, chains]


def _swaps(table: Ints, old_actives: Ints, limits: FailureLimits) -> tuple[Moves, Ints]:
    """List the swaps that add no change of active node, or lead to one that takes a change back.

    Also return by how much each swapped pair would pass its limit.
    """
    active, replica = table[:2]
    extra = (active == old_actives).astype(np.int8) - (replica == old_actives)
    useful = (extra <= 0) | np.isin(replica, active[extra < 0])
    chains = (useful & (limits.ranks.take(active) == limits.ranks.take(replica))).nonzero()[0]
    swapped = limits.pairs(replica[chains], active[chains])
    over = limits.count_of(table, swapped) + 1 - limits.of(swapped).most
    return Moves(np.arange(len(active)), active, replica, extra).at(chains), over


def _free_path(swaps: Moves, usable: Mask, start: int, ends: Mask) -> list[int]:
    """Search breadth first for swaps that add no change in all, and list them from the end back."""
    cost, came_by = np.zeros((2, len(ends)), np.int64)
    unseen, layer = np.arange(len(ends)) != start, np.array([start])
    while len(layer) and (ends & unseen).any():
        turn = np.full(len(ends), -1)
        turn[layer] = np.arange(len(layer))
        ways = (usable & (turn >= 0).take(swaps.source) & unseen.take(swaps.target)).nonzero()[0]
        ways = ways[turn[swaps.source[ways]].astype(NODE).argsort(kind="stable")]
        ways = ways[first_of_each(swaps.target[ways], np.ones_like(turn))]
        layer = swaps.target[ways]
        unseen[layer], came_by[layer] = False, ways
        cost[layer] = cost[swaps.source[ways]] + swaps.extra[ways]
        if path := ways[ends[layer] & (cost[layer] == 0)][:1].tolist():
            while (node := swaps.source[path[-1]]) != start:
                path.append(came_by[node])
            return list(path)
    return []
