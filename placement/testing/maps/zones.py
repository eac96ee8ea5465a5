"""Which chains B1 allows and what B2's shares are, written plainly and apart from the balancer."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction
from functools import cache

from placement.vbuckets.nodes import Node, in_order

Parts = dict[str, Fraction]


class ChainRule:
    """The zones of the nodes that take data, and the least and most copies of a chain in each.

    `zones[name]` lists a node's zones, outermost first. The last is the node itself.
    """

    def __init__(self, nodes: Iterable[Node | str], places: int) -> None:
        self.nodes = {node.name: node for node in in_order(nodes) if node.weight > 0}
        self.weights = {name: Fraction(str(node.weight)) for name, node in self.nodes.items()}
        self.copies = min(places, len(self.nodes))
        self.zones: dict[str, list[Hashable]] = {
            name: [*(node.path[: depth + 1] for depth in range(len(node.path))), name]
            for name, node in self.nodes.items()
        }
        self._depth = max(map(len, self.zones.values()), default=0)
        best: list[str] = []
        for _ in range(self.copies):
            others = (name for name in self.nodes if name not in best)
            best.append(min(others, key=lambda name: self._crowding([*best, name])))
        self._best = self._crowding(best)
        # Any count that B1 allows a zone is one replacement away from any chain that it allows.
        self.least, self.most = self.counts(best), self.counts(best)
        for leaving in best:
            for joining in self.nodes.keys() - best:
                chain = [joining if name == leaving else name for name in best]
                if self.allows(chain):
                    self.least &= (counts := self.counts(chain))
                    for zone in self.zones[joining]:
                        self.most[zone] = max(self.most[zone], counts[zone])

    def counts(self, chain: Iterable[str]) -> Counter[Hashable]:
        return Counter(zone for name in chain for zone in self.zones[name])

    def allows(self, chain: Sequence[str]) -> bool:
        """Tell whether a full chain of distinct nodes is spread as well as any can be."""
        return self._crowding(chain) == self._best

    def shares(self, vbuckets: int) -> Parts:
        """Return B2's exact share for each node."""
        parts = self._split(self.copies, *self._node_bounds(list(self.nodes), 0))
        return {name: parts[name] * vbuckets for name in self.nodes}

    def _crowding(self, chain: Sequence[str]) -> list[int]:
        """Count, for each level, the pairs of copies that share a zone."""
        pairs = [0] * self._depth
        for place, name in enumerate(chain):
            for earlier in chain[:place]:
                for depth, zone in enumerate(self.zones[name]):
                    if zone not in self.zones[earlier]:
                        break
                    pairs[depth] += 1
        return pairs

    def _node_bounds(self, names: list[str], depth: int) -> tuple[Parts, Parts]:
        """Return each node's part of a chain when its zone at `depth` is emptiest, and fullest."""
        members = defaultdict(list)
        for name in names:
            members[self.zones[name][depth]].append(name)
        least: Parts = {}
        most: Parts = {}
        for zone, inside in members.items():
            if len(inside) == 1:
                least[inside[0]], most[inside[0]] = (
                    Fraction(self.least[zone]),
                    Fraction(self.most[zone]),
                )
            else:
                inner = self._node_bounds(inside, depth + 1)
                least |= self._split(self.least[zone], *inner)
                most |= self._split(self.most[zone], *inner)
        return least, most

    def _split(self, total: int, least: Parts, most: Parts) -> Parts:
        """Find the rate at which weight times rate, within each node's bounds, sums to `total`."""
        if sum(least.values()) == total:
            return least

        def parts(rate: Fraction) -> Parts:
            return {n: min(max(rate * self.weights[n], least[n]), most[n]) for n in least}

        @cache
        def held(rate: Fraction) -> Fraction:
            return sum(parts(rate).values(), Fraction(0))

        rates = sorted({bound[n] / self.weights[n] for n in least for bound in (least, most)})
        after = bisect_left(rates, Fraction(total), key=held)
        low, high = rates[after - 1], rates[after]
        return parts(low + (high - low) * (total - held(low)) / (held(high) - held(low)))


def fair_shares(nodes: Iterable[Node | str], vbuckets: int, copies: int) -> dict[str, Fraction]:
    """Return B2's exact share for each node whose weight is not 0."""
    return ChainRule(nodes, copies).shares(vbuckets)
