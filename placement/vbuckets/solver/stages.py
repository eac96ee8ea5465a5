"""The solver's stages in order. Each keeps the optimum that the earlier ones reached."""

from collections.abc import Sequence

import numpy as np

from placement.vbuckets.shares import NodeShare
from placement.vbuckets.solver.actives import ActiveChoice, spread_barred
from placement.vbuckets.solver.arrays import NODE, Ints, sort_columns
from placement.vbuckets.solver.copies import place_copies
from placement.vbuckets.solver.exchanges import Exchanges
from placement.vbuckets.solver.failure_limits import FailureLimits
from placement.vbuckets.solver.first_replicas import reorder_replicas
from placement.vbuckets.solver.peers import exchange_copies
from placement.vbuckets.solver.rounding import pass_on_actives
from placement.vbuckets.solver.zones import ZoneRule
from placement.vbuckets.zones import ZoneTree


def solve(old: Ints, tree: ZoneTree, shares: Sequence[NodeShare]) -> tuple[Ints, list[NodeShare]]:
    """Return the new table in chain order, and each node's share of the actives."""
    rule = ZoneRule(tree)
    ranks = np.array(tree.ranks, np.int32)
    table = place_copies(old, rule, shares)
    exchanges = Exchanges(old, rule)
    spread_barred(table, ranks, exchanges)
    choice = ActiveChoice(old[0], tree, rule, ranks, table)
    actives = choice.best(table)
    while True:
        table = _in_chain_order(table, actives, old, ranks)
        changed = (table != old[: len(table)]).any(axis=0)
        if len(table) == 1 or not changed.any():
            return table, choice.shares
        limits = FailureLimits(tree, rule, choice.shares, actives)
        if reorder_replicas(table, limits, changed):
            return table, choice.shares
        pass_on_actives(table, old[0], choice.shares, limits)
        exchanged = exchange_copies(table, limits, exchanges)
        pass_on_actives(table, old[0], choice.shares, limits)
        reorder_replicas(table, limits, changed)
        if not (exchanged and choice.may_improve(table)):
            return table, choice.shares
        # The exchanged copies may allow better actives than the earlier ones did.
        actives = choice.best(table)
        if choice.cost(actives) == choice.cost(table[0]):
            return table, choice.shares


def _in_chain_order(holders: Ints, actives: Ints, old: Ints, ranks: Ints) -> Ints:
    """Put the active node first. Order replicas by rank, then as in `old`, then the new ones."""
    key = np.arange(len(holders), dtype=np.int32)[:, None].repeat(len(actives), 1) + len(old)
    for place, row in enumerate(old):
        np.copyto(key, place, where=holders == row)
    if ranks.min() < ranks.max():
        key += ranks.take(holders) << 8
    np.copyto(key, -1, where=holders == actives)
    return (sort_columns(key << 16 | holders) & 0xFFFF).astype(NODE)
