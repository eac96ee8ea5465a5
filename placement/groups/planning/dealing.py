"""Which instances each owner's groups lie on during one lap (C3, C8, C9).

First each part of the pool gets a whole number of members: its share rounded down or up, with the
error carried from lap to lap. Then the lap's groups are dealt down the tree like cards, so that a
part with `c` members among `n` groups is in each group `c / n` times, rounded down or up. That
keeps every limit. Last, each group is given to an owner that holds one of its members.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from operator import add, sub
from random import Random

from placement.groups.planning.pool import Domain, InstanceSlot
from placement.groups.planning.weights import ONE, Path, ShareNode, can_exchange

Shuffle = Callable[[Sequence[int]], list[int]]


class LapQuotas:
    """Whole numbers of members for the `leaves` of a tree, lap after lap.

    The numbers repeat after `period` laps, so that any lap is quick to reach.
    """

    def __init__(self, root: ShareNode, leaf: type, period: int) -> None:
        self.leaves: list[ShareNode] = []
        self.nodes = [root]  # Parents come before their children.
        for node in self.nodes:
            if isinstance(node.part, leaf):
                self.leaves.append(node)
            else:
                self.nodes += node.children
        self.place = {node: place for place, node in enumerate(self.nodes)}
        self._floors = [node.share // ONE for node in self.nodes]
        self._fractions = [node.share % ONE for node in self.nodes]
        self._families = [
            (place, sum(child.share // ONE for child in node.children), uneven)
            for place, node in enumerate(self.nodes)
            if not isinstance(node.part, leaf)
            and (uneven := [self.place[child] for child in node.children if child.share % ONE])
        ]
        self.period = period if self._families else 1
        self._credits = [0] * len(self.nodes)
        self._totals = [[0] * len(self.nodes)]  # Of the laps before each one.

    def before(self, lap: int) -> list[int]:
        """Return each node's members in all earlier laps together, by its `place`."""
        periods, phase = divmod(lap, self.period)
        while len(self._totals) <= (self.period if periods else phase):
            self._extend()
        if not periods:
            return self._totals[phase]
        pairs = zip(self._totals[self.period], self._totals[phase], strict=True)
        return [periods * whole + part for whole, part in pairs]

    def during(self, lap: int) -> list[int]:
        """Return each node's members in one lap, by its `place`."""
        phase = lap % self.period
        return list(map(sub, self.before(phase + 1), self.before(phase)))

    def _extend(self) -> None:
        counts = self._floors.copy()
        credits = list(map(add, self._credits, self._fractions))
        for parent, floors, children in self._families:
            owed_most = sorted(children, key=credits.__getitem__, reverse=True)
            for child in owed_most[: counts[parent] - floors]:
                counts[child] += 1
                credits[child] -= ONE
        self._credits = credits
        self._totals.append(list(map(add, self._totals[-1], counts)))


def shuffler(seed: int) -> Shuffle:
    """`Random.random` is the one method whose values Python promises never to change."""
    draw = Random(seed).random
    return lambda cards: sorted(cards, key=lambda _: draw())


class Deal:
    """One lap's `groups`: for each owner, the instances of its members, its own first."""

    def __init__(
        self, quotas: LapQuotas, lap: int, owners: Sequence[ShareNode], shuffle: Shuffle
    ) -> None:
        self._counts, self._place, self._shuffle = quotas.during(lap), quotas.place, shuffle
        self._cards = range(len(owners))
        self._members: list[list[ShareNode]] = [[] for _ in owners]
        self._hands: dict[ShareNode, list[int]] = {}  # The groups that each instance is in.
        self._paths: dict[ShareNode, Path] = {}
        self._doubled: dict[ShareNode, set[int]] = {}  # Where a domain has its second member.
        self._deal(quotas.nodes[0], (), [])
        self.groups = self._match(owners)

    def _deal(self, node: ShareNode, path: Path, extra: list[int]) -> None:
        """Share out what a node holds: every card some times over, and the `extra` once more."""
        cards, shuffle = self._cards, self._shuffle
        if isinstance(node.part, InstanceSlot):
            hand = list(extra)
            for _ in range(self._counts[self._place[node]] // len(cards)):
                hand += cards
            self._hands[node], self._paths[node] = hand, path
            for card in hand:
                self._members[card].append(node)
            return
        if isinstance(node.part, Domain) and node.share > node.unit:
            self._doubled[node] = set(extra)
        if len(node.children) == 1:
            self._deal(node.children[0], (*path, node.children[0]), extra)
            return
        deck, top = shuffle(extra), 0
        for index in shuffle(range(len(node.children))):
            child = node.children[index]
            wanted = self._counts[self._place[child]] % len(cards)
            hand, top = deck[top : top + wanted], top + wanted
            if len(hand) < wanted:  # A new deck has the cards of this hand too; it skips those.
                held, fresh = set(hand), shuffle(cards)
                more = [card for card in fresh if card not in held][: wanted - len(hand)]
                drawn = set(more)
                hand, deck, top = hand + more, [card for card in fresh if card not in drawn], 0
            self._deal(child, (*path, child), hand)

    def _match(self, owners: Sequence[ShareNode]) -> list[list[ShareNode]]:
        unclaimed, card_of, late = set(self._cards), {}, []
        for owner in sorted(owners, key=lambda owner: len(self._hands[owner])):
            hand = self._hands[owner]
            if doubled := self._doubled.get(self._paths[owner][-2]):  # Rounds start at home.
                hand = sorted(hand, key=doubled.__contains__, reverse=True)
            card = next(filter(unclaimed.__contains__, hand), None)
            if card is None:
                late.append(owner)
            else:
                unclaimed.remove(card)
                card_of[owner] = card
        for owner, card in zip(late, sorted(unclaimed), strict=True):
            self._bring_into(card, owner)
            card_of[owner] = card
        groups = [self._members[card_of[owner]] for owner in owners]
        for owner, members in zip(owners, groups, strict=True):
            start = members.index(owner)
            members[:] = members[start:] + members[:start]
        return groups

    def _bring_into(self, card: int, owner: ShareNode) -> None:
        """Exchange a member of an unclaimed group with the owner's in some other group.

        Nested limits form a matroid, so one of its members can always be exchanged.
        """
        here, paths = self._members[card], self._paths
        if owner in here:
            return
        other_card = self._hands[owner][0]
        there, path = self._members[other_card], paths[owner]
        counts = [
            Counter([node for each in group for node in paths[each]]) for group in (here, there)
        ]
        member = next(
            each
            for each in here
            if can_exchange(counts[0], paths[each], path)
            and can_exchange(counts[1], path, paths[each])
        )
        here[here.index(member)], there[there.index(owner)] = owner, member
        self._hands[member][self._hands[member].index(card)] = other_card
        self._hands[owner][0] = card
