"""How many of a node's active vbuckets each peer may take over if that node fails (B5).

A pair is a failing node and a survivor, numbered `failing * N + survivor`. The limits use floats,
but only operations that IEEE 754 rounds the same way on every machine.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.vbuckets.nodes import RANKS
from placement.vbuckets.shares import NodeShare
from placement.vbuckets.solver.arrays import Ints
from placement.vbuckets.solver.zones import ZoneRule
from placement.vbuckets.zones import ZoneTree

Floats = NDArray[np.floating[Any]]

_TOLERANCE = 1.03
_MARGIN = 3
_ROUNDING = 1e-6
_LEAST_WEIGHT = 1e-300  # Keeps a weight that underflows from dividing by zero.


class Limits(NamedTuple):
    """Three counts of chains for each pair."""

    even: Ints
    """It brings the survivor to its share among the peers that B1 allows."""
    with_margin: Ints
    """It is below `most`, so that the next change of the cluster is unlikely to pass that."""
    most: Ints
    """It keeps the survivor within the tolerance of its share among all nodes."""


class FailureLimits:
    def __init__(
        self, tree: ZoneTree, rule: ZoneRule, shares: Sequence[NodeShare], actives: Ints
    ) -> None:
        self.nodes = len(shares)
        self.ranks: Ints = np.array(tree.ranks)
        # With far more pairs than vbuckets, a limit of 0 would reorder many chains at every change.
        self._least = int(self.nodes**2 > 2 * len(actives))
        self.actives = np.bincount(actives, minlength=self.nodes)
        self._share = np.array([numerator / denominator for numerator, denominator, _ in shares])
        total = tree.weight_of(tree.root)
        self._weight = np.maximum([weight / total for weight in tree.weights], _LEAST_WEIGHT)
        self._rank_weight = np.bincount(self.ranks, self._weight)
        self._zone = rule.leaf_zone[:-1].astype(np.int64) * len(RANKS)
        self._zone_weight: NDArray[Any] = np.bincount(
            self._zone + self.ranks, self._weight, self.nodes * len(RANKS)
        )
        # A search asks for the same pairs again and again, so they are listed if they are few.
        is_dense = tree.copies == 2 and not self._least
        self._listed = self._loads(np.arange(self.nodes**2)) if is_dense else None

    def pairs(self, failing: Ints, survivors: Ints) -> Ints:
        return failing.astype(np.int32) * np.int32(self.nodes) + survivors

    def of(self, pairs: Ints) -> Limits:
        loads = self._loads(pairs) if self._listed is None else self._listed.take(pairs, axis=1)
        even, most = np.maximum(loads[:2] - self.actives.take(loads[3]), self._least)
        aim = np.minimum(np.maximum(loads[2], np.maximum(most - _MARGIN, self._least)), most)
        return Limits(even, aim, most)

    def counted(self, table: Ints) -> tuple[Ints, Ints]:
        """Count the pairs of active and first replica, leaving out those below every limit."""
        if self._listed is None:
            pairs, counts = np.unique(self.pairs(table[0], table[1]), return_counts=True)
            return pairs[counts > self._least], counts[counts > self._least]
        counts = np.bincount(self.pairs(table[0], table[1]))
        pairs = (counts > self._least).nonzero()[0]
        return pairs, counts.take(pairs)

    def count_of(self, table: Ints, pairs: Ints) -> Ints:
        """Count the chains that begin with each of `pairs`."""
        present = self.pairs(table[0], table[1])
        if self._listed is not None:
            return np.bincount(present, minlength=self.nodes**2).take(pairs)
        present.sort()
        return present.searchsorted(pairs, "right") - present.searchsorted(pairs)

    def numbered(self, pairs: Ints) -> tuple[Ints, Ints]:
        """Return the different `pairs`, and the position of each of the given ones among them."""
        if self._listed is None:
            return np.unique(pairs, return_inverse=True)
        found = (np.bincount(pairs) > 0).nonzero()[0]
        positions = np.empty(self.nodes**2, np.int64)
        positions[found] = np.arange(len(found))
        return found, positions.take(pairs)

    def _loads(self, pairs: Ints) -> Ints:
        """Return four rows: the even load, the most, the part taken over, and the survivor."""
        failing, survivor = np.divmod(pairs, self.nodes)
        rank, share = self.ranks.take(survivor), self._share.take(survivor)
        part = self._part(
            failing, survivor, self._zone_weight.take(self._zone.take(failing) + rank)
        )
        absent = self._weight.take(failing) * (self.ranks.take(failing) == rank)
        fair = share + self._part(failing, survivor, absent)
        even = np.ceil(share + part - _ROUNDING)
        most = np.maximum(np.maximum(fair * _TOLERANCE, fair + 1) + _ROUNDING, even)
        return np.array((even, most, np.ceil(part - _ROUNDING), survivor), np.int32)

    def _part(self, failing: Ints, survivor: Ints, absent: Floats) -> Floats:
        """Split the failing node's share among the survivor's rank, less the `absent` weight."""
        weight = self._weight.take(survivor)
        peers = np.maximum(self._rank_weight.take(self.ranks.take(survivor)) - absent, weight)
        part: Floats = self._share.take(failing) * (weight / peers)
        return part
