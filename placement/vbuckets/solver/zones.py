"""Which nodes may join a chain (B1), for many chains at once.

A zone's nodes have consecutive numbers, so each member of a chain bars one range of nodes: itself,
or its whole zone once the chain has no more room there. That makes it cheap both to test one node
and to draw from all the nodes that are left, without ever listing them.
"""

import numpy as np
from numpy.typing import NDArray

from placement.vbuckets.shares import Cluster
from placement.vbuckets.solver.arrays import NODE, Ints, Mask, sorted_down


class ZoneRule:
    """In each method, `others` is a table of the members that stay, a column for each chain."""

    def __init__(self, cluster: Cluster) -> None:
        self.nobody = len(cluster.nodes)
        sizes = [*map(len, cluster.zones), 1]
        starts = [*(zone.start for zone in cluster.zones), self.nobody]
        self._start = np.array(starts, NODE).repeat(sizes)
        self._stop = np.array([*starts[1:], self.nobody], NODE).repeat(sizes)
        self._level = cluster.level
        self._extras = cluster.extras

    def allows(self, others: Ints, nodes: Ints) -> Mask:
        """Tell whether each node may join its chain. `nodes` is one row or a table."""
        allowed = np.ones(nodes.shape, np.bool_)
        for start, stop in zip(*self._barred(others), strict=True):
            allowed &= (nodes < start) | (nodes >= stop)
        return allowed

    def draw(self, others: Ints, lottery: "Lottery", luck: NDArray[np.uint32]) -> Ints:
        """Draw a node that may join each chain; `nobody` only if none that has a ticket may."""
        start, stop = self._barred(others)
        first = lottery.first_ticket.take(start)
        barred = lottery.first_ticket.take(stop) - first
        ticket: Ints = luck * (lottery.first_ticket[-1] - barred.sum(axis=0)) >> 32
        for range_first, range_length in zip(first, barred, strict=True):
            ticket += range_length * (ticket >= range_first)
        return lottery.owner.take(ticket)

    def _barred(self, others: Ints) -> tuple[Ints, Ints]:
        """Return a range of nodes for each member, ascending and without overlap."""
        members = sorted_down(others)
        start, stop = self._start.take(members), self._stop.take(members)
        if self._level + (self._extras > 0) == 1:
            return start, stop
        present = members < self.nobody
        together = present.astype(np.int8)
        same_zone = start[1:] == start[:-1]
        for row, same in enumerate(same_zone):
            together[row + 1] += together[row] * same * present[row + 1]
        room = self._level + ((together > self._level).sum(axis=0) < self._extras)
        for row in reversed(range(len(same_zone))):
            together[row] = np.where(same_zone[row], together[row + 1], together[row])
        full = together >= room
        start, stop = np.where(full, start, members), np.where(full, stop, members + present)
        start[1:] = np.maximum(start[1:], stop[:-1])
        return start, stop


class Lottery:
    """Numbered tickets, `tickets[node]` for each node, and one last ticket for nobody."""

    def __init__(self, tickets: Ints) -> None:
        self.first_ticket = np.concatenate(([0], tickets.cumsum()), dtype=np.int64)
        self.owner: Ints = np.arange(len(tickets) + 1, dtype=NODE).repeat(np.append(tickets, 1))
