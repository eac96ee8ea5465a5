"""Which nodes hold each vbucket (B1, B2, B3, B5)."""

from collections.abc import Sequence

import numpy as np

from placement.vbuckets.shares import Cluster, Share
from placement.vbuckets.solver.arrays import Ints, sorted_down, spaced
from placement.vbuckets.solver.flow import Flow
from placement.vbuckets.solver.holdings import Holdings
from placement.vbuckets.solver.quotas import Quotas
from placement.vbuckets.solver.zones import Lottery, ZoneRule


def place_copies(old: Ints, cluster: Cluster, shares: Sequence[Share]) -> Ints:
    """Return the table that gives every node its share with the fewest copies not in `old`."""
    rule = ZoneRule(cluster)
    table = _keep_what_fits(old, rule, cluster.copies)
    quotas = Quotas(shares, table.size, _load(table, rule))
    _fill_holes(table, rule, quotas.current())
    # While all prices are 0, a chain that keeps all it can is at its cheapest, however filled.
    Flow(Holdings(table, old, old[0], rule), quotas, new_copies=True).settle()
    return table


def _load(table: Ints, rule: ZoneRule) -> Ints:
    return np.bincount(table.reshape(-1), minlength=rule.nobody + 1)[:-1]


def _keep_what_fits(old: Ints, rule: ZoneRule, copies: int) -> Ints:
    """Keep each old copy, the active first, unless those kept before it leave it no room."""
    table = old.copy()
    for place in range(1, len(table)):
        fits = rule.allows(table[:place], table[place])
        if place >= copies:
            fits &= (table[:place] != rule.nobody).sum(axis=0) < copies
        table[place][~fits] = rule.nobody
    return table if copies == len(table) else sorted_down(table)[:copies]


def _fill_holes(table: Ints, rule: ZoneRule, quota: Ints) -> None:
    """Draw nodes for the holes by how far each is below its quota, leaving the flow little to do.

    Chains that start alike get consecutive, evenly spaced draws, which spreads every node's
    replicas over its peers more evenly than chance would.
    """
    for place, row in enumerate(table):
        for tickets in (np.maximum(quota - _load(table, rule), 0), quota + 1):
            holes = (row == rule.nobody).nonzero()[0]
            if not len(holes):
                break
            if place:
                holes = holes[np.lexsort(table[:place][:2][::-1].take(holes, axis=1))]
            others = np.delete(table, place, axis=0).take(holes, axis=1)
            row[holes] = rule.draw(others, Lottery(tickets), spaced(np.arange(len(holes)), place))
