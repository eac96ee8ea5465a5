"""Which chains get the new copies, so that any one failure is shared evenly (B5).

This is a local search by free exchanges, for what reordering replicas cannot reach. With one
replica there is nothing to reorder, and a later change may offer few exchanges, so the search
then also aims to stay a margin below the limits.
"""

import numpy as np

from placement.vbuckets.solver.arrays import Ints, hashed
from placement.vbuckets.solver.exchanges import PATIENCE, Exchanges
from placement.vbuckets.solver.failure_limits import FailureLimits
from placement.vbuckets.solver.first_replicas import put_first

_MOST_ROUNDS = 64
_WORTHWHILE = 0.95  # Once no limit is passed, a round must leave less than this part of the cost.
_LIMIT_WEIGHT = 8  # Passing a limit counts this many times as much as using up the margin.


def exchange_copies(table: Ints, limits: FailureLimits, exchanges: Exchanges) -> bool:
    """Lower the sum of the squared overflows, and tell whether the table has changed."""
    node, vbuckets, start = table.reshape(-1), table.shape[1], table.copy()
    failures, least = 0, None
    for salt in range(_MOST_ROUNDS):
        pairs, counts = limits.counted(table)
        over_aim, over_limit = np.maximum(counts - _bounds(pairs, limits, len(table)), 0)
        cost = (over_aim * (over_aim + 1) + _LIMIT_WEIGHT * over_limit * (over_limit + 1)).sum()
        needed = 1 if over_limit.any() else _WORTHWHILE
        failures = 0 if least is None or cost < least * needed else failures + 1
        if not (least := cost) or failures >= (PATIENCE if over_limit.any() else 1):
            break
        overfull = pairs[(over_limit if salt % 2 and over_limit.any() else over_aim) > 0]
        if len(table) == 2:
            exchanges.shuffle_actives(table, salt)
        current = limits.pairs(table[0], table[1])
        chains = np.isin(current, overfull).nonzero()[0]
        places = np.arange(len(table))[:, None]
        ranks = limits.ranks.take(table.take(chains, axis=1))
        slots = (places * vbuckets + chains)[(ranks == ranks[1]) | (places == 0)]
        drawn = exchanges.draw(table, slots, np.ones(len(node), np.bool_), salt)
        # Actives change only with actives, and ranks with equal ranks, so that B4 still holds.
        kinds = limits.ranks.take(node.take(drawn)) * 2 + (drawn < vbuckets)
        drawn = drawn.compress(kinds[0] == kinds[1], axis=1)
        # The hashes all differ, so any sort gives the same order.
        drawn = drawn.take(hashed(np.arange(drawn.shape[1]), salt).argsort(), axis=1)
        drawn = drawn[:, _worth_making(table, drawn, current, limits)]
        node[drawn] = node[drawn[::-1]]
        put_first(table, *np.divmod(drawn[0, drawn[0] >= vbuckets], vbuckets))
    return not np.array_equal(table, start)


def _bounds(pairs: Ints, limits: FailureLimits, copies: int) -> Ints:
    """Return two rows: the count to aim for, and the limit."""
    _, with_margin, most = limits.of(pairs)
    return np.array((with_margin if copies == 2 else most, most))


def _worth_making(table: Ints, slots: Ints, current: Ints, limits: FailureLimits) -> list[int]:
    """Pick exchanges, at most one for a chain, that each lower the overflow or pass it on."""
    places, chains = np.divmod(slots, table.shape[1])
    incoming = table.take(slots[::-1])
    places[0] = np.minimum(places[0], 1)
    after = limits.pairs(
        np.where(places == 0, incoming, table[0].take(chains)),
        np.where(places == 1, incoming, table[1].take(chains)),
    )
    pairs, numbers = limits.numbered(np.concatenate((current.take(chains), after), axis=None))
    numbers = numbers.reshape(4, -1)  # Two pairs that lose a chain, and two that gain one.
    counts = limits.count_of(table, pairs)
    bounds = _bounds(pairs, limits, len(table))
    over = counts - bounds
    last, next_ = (aim + _LIMIT_WEIGHT * limit for aim, limit in np.maximum((over, over + 1), 0))
    gains = last.take(numbers[:2]) - next_.take(numbers[2:])
    gain = gains[0] + gains[1] * (numbers[1] != numbers[3])
    hopeful = (-gain).argsort(kind="stable")[: (gain >= 0).sum()]

    count, (aim, limit) = counts.tolist(), bounds.tolist()

    def added(pair: int, step: int) -> int:
        """Add 1 or -1 to a pair's count, and return what that adds to the cost."""
        top: int = count[pair] + (step > 0)
        count[pair] += step
        cost: int = max(top - aim[pair], 0) + _LIMIT_WEIGHT * max(top - limit[pair], 0)
        return step * cost

    used, picked = set[int](), []
    columns = chains.take(hopeful, axis=1).tolist(), numbers.take(hopeful, axis=1).tolist()
    for number, one, two, ends in zip(
        hopeful.tolist(), *columns[0], zip(*columns[1], strict=True), strict=True
    ):
        if one in used or two in used or count[ends[0]] <= aim[ends[0]]:
            continue
        if sum(map(added, ends, (-1, -1, 1, 1))) <= 0:
            used |= {one, two}
            picked.append(number)
        else:
            for pair, step in zip(ends, (1, 1, -1, -1), strict=True):
                count[pair] += step
    return picked
