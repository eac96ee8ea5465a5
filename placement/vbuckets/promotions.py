"""Which surviving replicas to promote, so that actives are as even by weight as can be (B7)."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from placement.vbuckets.nodes import BARRED, ORDINARY, Node

_Moves = defaultdict[str, defaultdict[str, dict[int, None]]]
"""For each node and each other node, the vbuckets that the first could pass to the second."""


class ActiveCounts:
    """How many vbuckets each node is active for. Even means the least sum of count² / weight."""

    def __init__(self, nodes: Sequence[Node], actives: Iterable[str | None]) -> None:
        self.counts = Counter(filter(None, actives))
        self._weights = {node.name: 0 if node.barred else node.weight for node in nodes}
        self._ranks = {node.name: node.rank if node.weight else BARRED for node in nodes}

    def rank(self, node: str) -> int:
        """Return the lowest number for a preferred node, and the highest if barred or draining."""
        return self._ranks.get(node, ORDINARY)

    def cost(self, node: str, change: int = 1) -> float:
        """Return what the node's next vbucket adds to that sum or, with -1, what its last adds."""
        weight = self._weights.get(node, 1)
        return (2 * self.counts[node] + change) / weight if weight else math.inf

    def spread(self, candidates: Mapping[int, Sequence[str]]) -> dict[int, str]:
        """Give each vbucket to one of its best-ranked candidates, as evenly as can be.

        The choice starts greedy. Then vbuckets are passed along paths of nodes, from the costliest
        node to a cheaper one, until no such path is left.
        """
        lowest = {vbucket: min(map(self.rank, nodes)) for vbucket, nodes in candidates.items()}
        candidates = {
            vbucket: [node for node in nodes if self.rank(node) == lowest[vbucket]]
            for vbucket, nodes in candidates.items()
        }
        chosen: dict[int, str] = {}
        moves: _Moves = defaultdict(lambda: defaultdict(dict))

        def assign(vbucket: int, node: str) -> None:
            if old := chosen.get(vbucket):
                self.counts[old] -= 1
                for other in candidates[vbucket]:
                    del moves[old][other][vbucket]
            chosen[vbucket] = node
            self.counts[node] += 1
            for other in candidates[vbucket]:
                moves[node][other][vbucket] = None

        for vbucket in sorted(candidates, key=lambda vbucket: len(candidates[vbucket])):
            assign(vbucket, min(candidates[vbucket], key=self.cost))
        contested = {node for nodes in candidates.values() if nodes[1:] for node in nodes}
        unsettled = {n: None for nodes in candidates.values() for n in nodes if n in contested}
        while unsettled:
            costliest = max(unsettled, key=lambda node: self.cost(node, -1))
            least = min(map(self.cost, unsettled))
            came_from = self._reachable(costliest, moves, least)
            node = min(came_from, key=self.cost)
            if self.cost(node) >= self.cost(costliest, -1):
                unsettled = {other: None for other in unsettled if other not in came_from}
                continue
            while node != costliest:
                assign(next(reversed(moves[came_from[node]][node])), node)
                node = came_from[node]
        return chosen

    def _reachable(self, start: str, moves: _Moves, least: float) -> dict[str, str]:
        """Return the nodes that `start` can pass a vbucket on to, each with the node before it.

        The search ends early at a node of the `least` cost, if that is worth passing one to.
        """
        came_from, queue, worthwhile = {start: start}, [start], least < self.cost(start, -1)
        for node in queue:
            for other, vbuckets in moves[node].items():
                if vbuckets and other not in came_from:
                    came_from[other] = node
                    if worthwhile and self.cost(other) == least:
                        return came_from
                    queue.append(other)
        return came_from
