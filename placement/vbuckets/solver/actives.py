"""Which of its holders is each vbucket's active node (B4).

This is the problem of placing copies again, with one copy that may go only to a holder.
"""

from collections.abc import Sequence

import numpy as np

from placement.vbuckets.shares import Cluster, Share
from placement.vbuckets.solver.arrays import Ints
from placement.vbuckets.solver.flow import Flow
from placement.vbuckets.solver.holdings import Holdings
from placement.vbuckets.solver.quotas import Quotas
from placement.vbuckets.solver.zones import ZoneRule


def choose_actives(table: Ints, old: Ints, cluster: Cluster, shares: Sequence[Share]) -> Ints:
    """Return a holder for each vbucket, by `shares`, differing from `old` as seldom as can be.

    Now and then the holdings rule out the rounded shares. Then the sum of the squared misses is
    made least first. That also makes the widest miss least, so any slack that works is enough.
    """
    rule = ZoneRule(cluster)
    start = np.where((table == old).any(axis=0), old, table[0])
    load = np.bincount(start, minlength=rule.nobody)
    slack = 0
    while True:
        holdings = Holdings(start[None].copy(), table, old, rule)
        quotas = Quotas(shares, len(old), load, slack, penalty=holdings.new_cost)
        if Flow(holdings, quotas, new_copies=False).settle():
            return holdings.node
        slack = 2 * slack + 1
