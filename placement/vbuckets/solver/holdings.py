"""The copies being placed: where each one is, what it costs there, and where else it could go."""

import numpy as np

from placement.vbuckets.solver.arrays import Ints, Mask, Moves, blocks, found_in, scrambled
from placement.vbuckets.solver.zones import Lottery, ZoneRule


class Holdings:
    """A `table` of nodes, changed in place.

    A copy costs 0 on its vbucket's `favourite` node, 1 on the vbucket's other `homes`, and
    `new_cost` anywhere else. That is more than all the 1s together, so new copies count first.
    """

    def __init__(self, table: Ints, homes: Ints, favourite: Ints, rule: ZoneRule) -> None:
        self.table = table
        self.node = table.reshape(-1)
        self.vbuckets = table.shape[1]
        self.new_cost = self.vbuckets + 2
        at_home = np.where(found_in(table, homes), np.int32(1), np.int32(self.new_cost))
        self.cost = (at_home * (table != favourite)).reshape(-1)
        self._homes = homes
        self._favourite = favourite
        self._rule = rule

    def moves_home(self, chosen: Mask) -> list[Moves]:
        """List every allowed move of the `chosen` slots to a home that has no copy."""
        vacant = (self._homes != self._rule.nobody) & ~found_in(self._homes, self.table)
        moves = []
        for slots in blocks(np.flatnonzero(chosen.reshape(self.table.shape) & vacant.any(axis=0))):
            vbuckets = slots % self.vbuckets
            homes = self._homes.take(vbuckets, axis=1)
            allowed = vacant.take(vbuckets, axis=1) & self._rule.allows(self._others(slots), homes)
            found = np.flatnonzero(allowed)
            which = found % len(slots)
            slot, target = slots.take(which), homes.take(found)
            extra = (target != self._favourite.take(vbuckets.take(which))) - self.cost.take(slot)
            moves.append(Moves(slot.astype(np.int32), self.node.take(slot), target, extra))
        return moves

    def moves_away(self, slots: Ints, lottery: Lottery, salt: int) -> list[Moves]:
        """Draw one new copy for each slot that may go to some node with a ticket."""
        moves = []
        for block in blocks(slots):
            target = self._rule.draw(self._others(block), lottery, scrambled(block, salt))
            extra = np.int32(self.new_cost) - self.cost.take(block)
            found = Moves(block.astype(np.int32), self.node.take(block), target, extra)
            moves.append(found.where(target != self._rule.nobody))
        return moves

    def apply(self, moves: Moves) -> None:
        self.node[moves.slot] = moves.target
        self.cost[moves.slot] += moves.extra

    def _others(self, slots: Ints) -> Ints:
        """The other members of each slot's chain."""
        steps = np.arange(self.vbuckets, self.node.size, self.vbuckets)
        return self.node.take(slots - steps[:, None])  # Negative positions wrap round.
