"""Minimum-cost flow by prices, on a graph that has a vertex for each node and none for vbuckets.

Each node has a price (its potential). The invariant is that no single allowed move lowers a chain's
sum of copy costs and node prices. The chains that B1 allows are the bases of a matroid, so each
chain is then the cheapest there is. Once every node also meets its quota, the prices prove that no
other map costs less.

A move is free if it leaves that sum the same, and free moves keep the invariant whichever are
made. So the work is a series of sweeps, each on whole arrays:

1. Search backwards from the nodes that are short, in layers, along free moves.
2. If the search ends without meeting a surplus, lower the prices of the nodes it reached until
   another move into them may be free, and search on.
3. Push surpluses down the layers, with at most one move for each vbucket.

Most sweeps look at a small sample of the slots, which is enough to find most free moves. Prices
change only in sweeps that see every slot, so sampling affects the speed but never the cost.
"""

from zlib import crc32

import numpy as np

from placement.vbuckets.solver.arrays import Ints, Mask, Moves, first_of_each, hashed
from placement.vbuckets.solver.assignment import Assignment
from placement.vbuckets.solver.quotas import Quotas
from placement.vbuckets.solver.zones import WeightedNodes

_SAMPLE_PER_NODE = 6
_SAMPLE_PER_SURPLUS = 4
_NO_STEP = np.iinfo(np.int64).max


class MinCostFlow:
    """Moves copies until each node meets its quota. Every chain must start at its cheapest."""

    def __init__(self, assignment: Assignment, quotas: Quotas, *, new_copies: bool) -> None:
        self.assignment = assignment
        self.quotas = quotas
        self.new_copies = new_copies
        load = np.bincount(assignment.node, minlength=quotas.pool)
        self.surplus = np.append(load - quotas.current(), 0)
        self.price: Ints = np.zeros(len(self.surplus), np.int64)
        # With a fixed salt, every rebalance would pick the same vbuckets to move, and over time
        # each node's replicas would gather on a few peers.
        self.salt = crc32(assignment.node.astype("<i2").tobytes())

    def solve(self) -> bool:
        """Find the cheapest assignment that meets the quotas, or return False if there is none."""
        worth_sampling = len(self.assignment.node) > 4096 + 2 * _SAMPLE_PER_NODE * len(self.price)
        sampling = worth_sampling
        while outstanding := self._outstanding():
            self.salt += 1
            search = _LayerSearch(self, self._sample() if sampling else None)
            if search.run():
                self._push(search.layers, search.room)
            elif not sampling:
                return False
            sampling = worth_sampling and self._outstanding() <= outstanding * 3 // 4
        return True

    def break_even(self, slots: Ints) -> Ints:
        """For each slot, the price at which a new copy on another node would be a free move."""
        price: Ints = (self.price - self.assignment.new_cost).take(self.assignment.node.take(slots))
        price += self.assignment.cost.take(slots)
        return price

    def _outstanding(self) -> int:
        return int(np.maximum(self.surplus, 0).sum())

    def _sample(self) -> Mask:
        """Choose a few promising slots on each node, and more where there is more to move."""
        slots: Ints = np.arange(len(self.assignment.node))
        if self.new_copies:
            slots = (self.break_even(slots) >= self.price.min()).nonzero()[0]
        node = self.assignment.node.take(slots)
        wanted = _SAMPLE_PER_NODE + _SAMPLE_PER_SURPLUS * np.maximum(self.surplus, 0)
        odds = (wanted << 32) // np.maximum(np.bincount(node, minlength=len(wanted)), 1)
        chosen = np.zeros(len(self.assignment.node), np.bool_)
        chosen[slots] = hashed(slots, -self.salt) < odds.take(node)
        return chosen

    def _push(self, layers: list[Moves], room: Ints) -> None:
        # A chain changes once in a sweep, so that what the search saw of it still holds.
        # Each dummy counts as a chain of its own, at the end of this array.
        vbuckets = self.assignment.vbuckets
        unchanged = np.ones(vbuckets + self.quotas.dummies, np.bool_)
        for layer in reversed(layers):
            moves = layer.where((self.surplus > 0).take(layer.source))
            shuffle = (hashed(moves.slot, self.salt << 16) >> np.uint32(16)).astype(np.uint16)
            moves = moves.at(shuffle.argsort(kind="stable"))
            while len(moves.slot):
                chain = np.where(moves.slot < 0, moves.slot, moves.slot % vbuckets)
                useful = (self.surplus > 0).take(moves.source) & (room > 0).take(moves.target)
                usable = (useful & unchanged.take(chain)).nonzero()[0]
                if not len(usable):
                    break
                moves, chain = moves.at(usable), chain[usable]
                picked = first_of_each(moves.source, self.surplus).nonzero()[0]
                picked = picked[first_of_each(moves.target[picked], room)]
                picked = picked[np.unique(chain[picked], return_index=True)[1]]
                unchanged[chain[picked]] = False
                self._apply(moves.at(picked), room)

    def _apply(self, moves: Moves, room: Ints) -> None:
        arrivals = np.bincount(moves.target, minlength=len(room))
        room -= arrivals
        self.surplus += arrivals - np.bincount(moves.source, minlength=len(room))
        self.assignment.apply(moves.where(moves.slot >= 0))
        self.quotas.apply(moves.where(moves.slot < 0))


class _LayerSearch:
    """Steps 1 and 2 of a sweep, over a `sample` of the slots or over all of them.

    `layers[k]` holds free moves from the nodes that are k + 1 steps from a shortage to nearer
    nodes. `room` estimates what each node can take in: its shortage, or what it can pass on.
    """

    def __init__(self, flow: MinCostFlow, sample: Mask | None) -> None:
        self.layers: list[Moves] = []
        self.room = np.maximum(-flow.surplus, 0)
        self._flow = flow
        self._reached = flow.surplus < 0
        self._may_reprice = sample is None
        chosen = np.ones(len(flow.assignment.node), np.bool_) if sample is None else sample
        self._listed = Moves.joined(
            [flow.quotas.moves(), *flow.assignment.moves_to_holders(chosen)]
        )
        self._slots = chosen.nonzero()[0] if flow.new_copies else np.empty(0, np.int64)

    def run(self) -> bool:
        """Build the layers, and tell whether they reach a surplus."""
        surplus = self._flow.surplus
        frontier = self._reached.copy()
        while (surplus[~self._reached] > 0).any():
            layer = self._free_moves_into(frontier)
            if len(layer.slot):
                self.layers.append(layer)
                ways_out = np.bincount(layer.source, minlength=len(surplus))
                frontier = ways_out > 0
                self.room[frontier] = np.maximum(ways_out - surplus, 1)[frontier]
                self._reached |= frontier
            elif (surplus[self._reached] > 0).any():
                break
            elif self._may_reprice and (step := self._price_step()) != _NO_STEP:
                self._flow.price[self._reached] -= step
                frontier = self._reached.copy()
            else:
                return False
        return True

    def _free_moves_into(self, frontier: Mask) -> Moves:
        price = self._flow.price
        listed = self._listed_into(frontier)
        found = [listed.where(self._reduced_cost(listed) == 0)]
        if len(outside := self._slots_outside()):
            break_even = self._flow.break_even(outside)
            for level in np.unique(price[frontier]):
                if len(slots := outside[break_even == level]):
                    choice = WeightedNodes((self.room * (frontier & (price == level)))[:-1])
                    found += self._flow.assignment.new_copies(slots, choice, self._flow.salt)
        return Moves.joined(found)

    def _price_step(self) -> int:
        """How far the reached nodes' prices can fall before a move into them could pay.

        New copies are counted without regard to zones. That can only make the step shorter.
        """
        price = self._flow.price
        step = self._reduced_cost(self._listed_into(self._reached)).min(initial=_NO_STEP)
        break_even = self._flow.break_even(self._slots_outside())
        for level in np.unique(price[self._reached]):
            if len(below := break_even[break_even < level]):
                step = min(step, level - below.max())
        return int(step)

    def _slots_outside(self) -> Ints:
        """The slots that could become new copies, on the nodes not yet reached."""
        nodes = self._flow.assignment.node.take(self._slots)
        self._slots = self._slots[(~self._reached).take(nodes)]
        return self._slots

    def _listed_into(self, nodes: Mask) -> Moves:
        listed = self._listed
        inward = nodes.take(listed.target).nonzero()[0]
        return listed.at(inward[~self._reached.take(listed.source.take(inward))])

    def _reduced_cost(self, moves: Moves) -> Ints:
        price = self._flow.price
        return moves.extra + price.take(moves.target) - price.take(moves.source)
