"""Exchanges of one node each between two chains, which leave B1, B2 and B3 as they were.

An exchange is free when both copies are new, or when one chain takes back an old holder and the
other takes over its new copy. There are too many to list, so they are drawn as if by chance.
"""

import numpy as np

from placement.vbuckets.solver.arrays import Ints, Mask, found_in, hashed, others_of
from placement.vbuckets.solver.zones import ZoneRule

PATIENCE = 4  # A search ends after this many draws in a row that gain nothing.
_DRAWS = 2048
_MOST_DRAWS_PER_SLOT = 128
_NEW_COPY_COST = 3  # More than two kept replicas cost.


class Exchanges:
    def __init__(self, old: Ints, rule: ZoneRule) -> None:
        self._old = old
        self._rule = rule

    def draw(self, table: Ints, slots: Ints, partners: Mask, salt: int) -> Ints:
        """Return two rows: some of `slots`, and for each a slot of `partners` to exchange with."""
        old, node, vbuckets = self._old, table.reshape(-1), table.shape[1]
        is_new = ~found_in(table, old).reshape(-1)
        dropped = (old != self._rule.no_node) & ~found_in(old, table)

        def with_dropped_holders(new_slots: Ints) -> tuple[Ints, Ints]:
            chains = new_slots % vbuckets
            found = np.flatnonzero(dropped.take(chains, axis=1))
            return new_slots.take(found, mode="wrap"), old.take(chains, axis=1).take(found)

        slots = slots.repeat(min(-(-_DRAWS // len(slots)), _MOST_DRAWS_PER_SLOT))
        ours, theirs = slots.compress(is_new.take(slots)), (is_new & partners).nonzero()[0]
        kept, their_kept = slots.compress(~is_new.take(slots)), (partners & ~is_new).nonzero()[0]
        matches = [
            _matched(ours, np.zeros_like(ours), theirs, np.zeros(len(theirs), np.int8), salt),
            _matched(kept, node.take(kept), *with_dropped_holders(theirs), salt),
            _matched(*with_dropped_holders(ours), their_kept, node.take(their_kept), salt),
        ]
        pairs = np.concatenate(matches, axis=1)
        holders, leaving = old.take(pairs % vbuckets, axis=1), node.take(pairs)
        extra = _cost(holders, leaving[::-1]) - _cost(holders, leaving)
        pairs = pairs.compress((extra[0] == -extra[1]) & (leaving[0] != leaving[1]), axis=1)
        for side in (0, 1):
            fits = self._rule.allows(others_of(table, pairs[side]), node.take(pairs[1 - side]))
            pairs = pairs.compress(fits, axis=1)
        return pairs

    def shuffle_actives(self, table: Ints, salt: int) -> None:
        """Among chains of the same two nodes, of which one is new, change which has it active.

        No count or cost changes, but other chains then have the new copy as their replica.
        """
        chains = (
            (table == self._old[0]).any(axis=0) & ~found_in(table, self._old).all(axis=0)
        ).nonzero()[0]
        old_active = self._old[0].take(chains).astype(np.int32)
        key = old_active << 16 | table.take(chains, axis=1).sum(axis=0) - old_active
        shuffled = chains[np.lexsort((hashed(chains, salt), key))]
        table[:, chains[key.argsort(kind="stable")]] = table.take(shuffled, axis=1)


def _cost(holders: Ints, nodes: Ints) -> Ints:
    held = holders == nodes
    cost: Ints = ~held.any(axis=0) * np.int8(_NEW_COPY_COST - 1) + ~held[0]
    return cost


def _matched(slots: Ints, keys: Ints, others: Ints, other_keys: Ints, salt: int) -> Ints:
    """Pair each of `slots` with one of the `others` that has the same key, if any has."""
    if not len(slots):
        return np.empty((2, 0), np.int64)
    counts = np.bincount(other_keys, minlength=int(keys.max()) + 1)
    found = counts.take(keys) > 0
    slots, keys = slots.compress(found), keys.compress(found)
    offset = hashed(np.arange(len(slots)), salt) * counts.take(keys) >> 32
    chosen = other_keys.argsort(kind="stable").take((counts.cumsum() - counts).take(keys) + offset)
    return np.array((slots, others.take(chosen)))
