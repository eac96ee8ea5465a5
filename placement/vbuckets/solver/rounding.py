"""Which nodes have their share of actives rounded up, so that a failure is shared evenly (B5).

A node that is rounded up can take one vbucket less from every peer. So the extra active role is
passed on, along chains in which the active node and its first replica swap, to a node with room.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from placement.vbuckets.shares import NodeShare
from placement.vbuckets.solver.arrays import Ints
from placement.vbuckets.solver.failure_limits import FailureLimits

# For an active node and each of its chains: the replica, the added changes of active node, and by
# how much the swapped pair would pass its limit.
Swaps = Callable[[int], dict[int, list[int]]]


def pass_on_actives(
    table: Ints, old_actives: Ints, shares: Sequence[NodeShare], limits: FailureLimits
) -> None:
    """Relieve the nodes that pass a limit, without adding to the changes of active node."""
    pairs, counts = limits.counted(table)
    worst = np.full(limits.nodes, -1)
    np.maximum.at(worst, pairs % limits.nodes, counts - limits.most(pairs))
    loads = zip(limits.actives.tolist(), shares, strict=True)
    rounding = np.array([(load * d > n) - (load * d < n) for load, (n, d, _) in loads])
    crowded = ((rounding > 0) & (worst > 0)).nonzero()[0]
    if not len(crowded):
        return
    swaps, least_over = _swaps(table, old_actives, limits)
    for start in crowded[(-worst[crowded]).argsort(kind="stable")].tolist():
        has_room = (rounding < 0) & (worst + 1 < worst[start])
        in_reach = (limits.ranks == limits.ranks[start]) & (least_over <= worst[start])
        ends = (has_room & in_reach).nonzero()[0].tolist()
        if path := _free_path(swaps, start, set(ends), int(worst[start])):
            end = table[1, path[-1]]
            rounding[end] = 1
            limits.actives[[start, end]] += (-1, 1)
            for chain in path:
                del swaps(int(table[0, chain]))[chain]
            table[:2, path] = table[1::-1, path]


def _swaps(table: Ints, old_actives: Ints, limits: FailureLimits) -> tuple[Swaps, Ints]:
    """List the swaps that add no change of active node, or lead to one that takes a change back.

    Also return, for each node, the least by which a swap that makes it active passes a limit.
    """
    active, replica = table[:2]
    extra = (active == old_actives).astype(np.int8) - (replica == old_actives)
    useful = (extra <= 0) | np.isin(replica, active[extra < 0])
    chains = (useful & (limits.ranks.take(active) == limits.ranks.take(replica))).nonzero()[0]
    swapped = limits.pairs(replica[chains], active[chains])
    over = limits.count_of(table, swapped) + 1 - limits.most(swapped)
    rows = np.stack((chains, replica[chains], extra[chains], over)).T
    owners, least_over = active[chains], np.full(limits.nodes, table.size)
    np.minimum.at(least_over, replica[chains], over)
    return cache(lambda node: {v: swap for v, *swap in rows[owners == node].tolist()}), least_over


def _free_path(swaps: Swaps, start: int, ends: set[int], worst: int) -> list[int]:
    """Find chains that lead to one of `ends`, and leave each pair less than `worst` over."""
    queue: list[tuple[int, int, list[int]]] = [(start, 0, [])]
    seen = {start}
    for node, cost, path in queue:
        if ends <= seen:
            break
        for chain, (peer, extra, over) in swaps(node).items():
            if peer in seen or over - (node == start) >= worst:
                continue
            if cost + extra == 0 and peer in ends:
                return [*path, chain]
            seen.add(peer)
            queue.append((peer, cost + extra, [*path, chain]))
    return []
