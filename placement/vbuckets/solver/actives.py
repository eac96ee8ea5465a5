"""Which of its holders is each vbucket's active node (B4).

This is the problem of placing copies again, with one copy that may go only to a holder of the
lowest `Node.rank` in its chain.
"""

from itertools import count

import numpy as np

from placement.vbuckets.nodes import BARRED, RANKS
from placement.vbuckets.shares import active_shares
from placement.vbuckets.solver.arrays import Ints
from placement.vbuckets.solver.assignment import Assignment
from placement.vbuckets.solver.exchanges import PATIENCE, Exchanges
from placement.vbuckets.solver.flow import MinCostFlow
from placement.vbuckets.solver.quotas import Quotas
from placement.vbuckets.solver.zones import ZoneRule
from placement.vbuckets.zones import ZoneTree


class ActiveChoice:
    """Chooses actives for `table`, or for any table whose chains have the same ranks."""

    def __init__(self, old: Ints, tree: ZoneTree, rule: ZoneRule, ranks: Ints, table: Ints) -> None:
        self._old = old
        self._rule = rule
        self._ranks = ranks
        self._lowest = ranks.take(table).min(axis=0)
        self.shares = active_shares(tree, np.bincount(self._lowest, minlength=len(RANKS)).tolist())

    def best(self, table: Ints) -> Ints:
        """Return a holder for each vbucket, by `shares`, differing from `old` as seldom as can be.

        If `table` rules out the rounded shares, the sum of the squared misses is minimised first.
        That also minimises the largest miss, so any slack that has a solution gives the optimum.
        """
        old, no_node, first = self._old, self._rule.no_node, table[0]
        slack = 0
        if self._ranks.min() < self._ranks.max():
            eligible = self._ranks.take(table) == self._lowest
            first = np.take_along_axis(table, eligible.argmax(axis=0)[None], axis=0)[0]
            table = np.where(eligible, table, no_node).astype(table.dtype)
            slack = self._least_slack(table)
        start = np.where((table == old).any(axis=0) & (old != no_node), old, first)
        load = np.bincount(start, minlength=no_node)
        while True:
            assignment = Assignment(start[None].copy(), table, old, self._rule)
            quotas = Quotas(self.shares, len(old), load, slack, penalty=assignment.new_cost)
            if MinCostFlow(assignment, quotas, new_copies=False).solve():
                return assignment.node
            slack = 2 * slack + 1

    def _least_slack(self, eligible: Ints) -> int:
        """Skip the slacks that fail as one node must serve too much, or can serve too little."""
        nodes = len(self.shares)
        only = eligible.min(axis=0)[(eligible < nodes).sum(axis=0) == 1]
        must, can = (np.bincount(t.reshape(-1), minlength=nodes).tolist() for t in (only, eligible))
        bounds = zip(must, can, self.shares, strict=False)
        miss = max(max(least + -n // d, n // d - most, 0) for least, most, (n, d, _) in bounds)
        return (1 << int(miss).bit_length()) - 1

    def may_improve(self, table: Ints) -> bool:
        """Tell whether the first row misses a share, or keeps fewer old actives than might stay."""
        held = self._old[(table == self._old).any(axis=0)]
        could_stay = np.bincount(held, minlength=len(self.shares))
        quotas = Quotas(self.shares, len(self._old), could_stay).current()
        return self.cost(table[0]) > (0, len(self._old) - np.minimum(could_stay, quotas).sum())

    def cost(self, actives: Ints) -> tuple[int, int]:
        """Return what `best` minimises: the squared misses, then the changes of active node."""
        loads = np.bincount(actives, minlength=len(self.shares)).tolist()
        misses = sum(
            max(n // d - load, load + -n // d, 0) ** 2
            for load, (n, d, _) in zip(loads, self.shares, strict=True)
        )
        return misses, int((actives != self._old).sum())


def spread_barred(table: Ints, ranks: Ints, exchanges: Exchanges) -> None:
    """Give each chain a node that may be active, as far as exchanges that cost nothing can."""
    if not ranks.min() < ranks.max() == BARRED:
        return
    may_serve, node, vbuckets = ranks != BARRED, table.reshape(-1), table.shape[1]
    failures = 0
    for salt in count():
        servers = may_serve.take(table).sum(axis=0)
        if failures == PATIENCE or servers.min() > 0 or servers.max() < 2:
            return
        needy = np.flatnonzero(np.tile(servers == 0, len(table)))
        spare = np.tile(servers > 1, len(table)) & may_serve.take(node)
        pairs = exchanges.draw(table, needy, spare, salt)
        for chains in (0, 1):
            pairs = pairs[:, np.unique(pairs[chains] % vbuckets, return_index=True)[1]]
        node[pairs] = node[pairs[::-1]]
        failures = 0 if pairs.size else failures + 1
