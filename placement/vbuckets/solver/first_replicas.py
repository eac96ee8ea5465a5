"""Which replica comes first in each chain, so that any one failure is shared evenly (B5).

This costs no copy and no change of active node, and it meets the limits if any order does.
"""

from collections import defaultdict

import numpy as np

from placement.vbuckets.solver.arrays import Ints, Mask, first_of_each
from placement.vbuckets.solver.failure_limits import FailureLimits


def reorder_replicas(table: Ints, limits: FailureLimits, changed: Mask) -> bool:
    """Choose other first replicas for the nodes that pass a limit. Tell whether none is passed.

    Chains that are `changed` anyway are tried first, to keep the list of changes short.
    """
    if len(table) == 2:
        return False
    pairs, counts = limits.counted(table)
    if not len(overfull := pairs[counts > limits.of(pairs).most]):
        return True
    chains = _chains_of(table[0], overfull // limits.nodes, limits.nodes).nonzero()[0]
    chains = chains[(~changed[chains]).argsort(kind="stable")]
    members = table.take(chains, axis=1)
    ranks = limits.ranks.take(members[1:])
    eligible = np.where(ranks == ranks[0], members[1:], members[1])
    pairs, numbers = np.unique(limits.pairs(members[0], eligible), return_inverse=True)
    options = numbers.reshape(eligible.shape)
    first = options[0].copy()

    even, _, most = limits.of(pairs)
    for row in options[1:]:
        over = np.bincount(first, minlength=len(pairs)) - even
        moving = ((over.take(first) > 0) & (over.take(row) < 0)).nonzero()[0]
        moving = moving[first_of_each(row[moving], -over)]
        moving = moving[first_of_each(first[moving], over)]
        first[moving] = row[moving]
    over = np.bincount(first, minlength=len(pairs)) - most
    left = _chains_of(members[0], pairs[over > 0] // limits.nodes, limits.nodes)
    if left.any():
        first[left] = _along_paths(first[left].tolist(), options[:, left].T.tolist(), over)

    moved = (first != options[0]).nonzero()[0]
    put_first(table, (options[:, moved] == first[moved]).argmax(axis=0) + 1, chains[moved])
    return bool(over.max() <= 0)


def _chains_of(actives: Ints, nodes: Ints, count: int) -> Mask:
    return np.bincount(nodes, minlength=count).astype(np.bool_).take(actives)


def put_first(table: Ints, places: Ints, chains: Ints) -> None:
    table[1, chains], table[places, chains] = table[places, chains], table[1, chains]


def _along_paths(first: list[int], options: list[list[int]], over: Ints) -> list[int]:
    """Pass chains from each pair that is `over` its limit to less full ones, by shortest paths."""
    chains_of: dict[int, dict[int, None]] = defaultdict(dict)
    for chain, pair in enumerate(first):
        chains_of[pair][chain] = None

    def relieve(start: int) -> bool:
        came_by, queue, enough = {start: -1}, [start], over[start] - 2
        for pair in queue:
            for chain in chains_of[pair]:
                for other in options[chain]:
                    if other in came_by:
                        continue
                    came_by[other] = chain
                    queue.append(other)
                    if over[other] <= enough:
                        over[[start, other]] += (-1, 1)
                        while other != start:
                            step = came_by[other]
                            chains_of[other][step] = chains_of[first[step]].pop(step)
                            first[step], other = other, first[step]
                        return True
        return False

    relieved = True
    while relieved:
        relieved = False
        for pair in (over > 0).nonzero()[0].tolist():
            while over[pair] > 0 and relieve(pair):
                relieved = True
    return first
