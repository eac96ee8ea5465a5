"""The planned members of every owner's groups. They follow from the weights, never from health."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import compress, count
from math import inf, lcm
from typing import TypeVar

from placement.groups.planning.clashes import Clashes
from placement.groups.planning.dealing import Deal, LapQuotas, shuffler
from placement.groups.planning.limits import Limits
from placement.groups.planning.pool import DiskSlot, Domain, InstanceSlot, Pool
from placement.groups.planning.rotation import (
    EqualDisks,
    Indexes,
    UnequalDisks,
    choose_fragments,
    offset_patterns,
    separate,
)
from placement.groups.planning.weights import ONE, ShareNode, instance_shares, spread_shares
from placement.groups.values import Member
from placement.topology.positions import Position

# One group's planned disks in fragment order: as slots, as members and as positions.
PlannedMembers = tuple[tuple[DiskSlot, ...], tuple[Member, ...], tuple[Position, ...]]
Item = TypeVar("Item")
PERIOD_LAPS = 256
CACHED_LAPS = 8
FEW_MEMBERS = 200


class Chains:
    """The chains of a pool whose layout is not refused. An instance of no weight has none.

    A lap is as many groups as most instances have disks. Within it, no member changes instance.
    """

    def __init__(self, pool: Pool, weights: Sequence[int]) -> None:
        self.pool = pool
        self.owners = [i for i in pool.instances if any(weights[slot.index] for slot in i.slots)]
        sizes = Counter(len(each.slots) for each in pool.instances)
        self.lap_length = max(sizes, key=lambda size: (sizes[size], size))
        self.period: float = inf  # After how many groups every chain repeats itself.
        self.knows_loads = True  # Whether `loads` may be asked. If not, only dealing would tell.
        self._width = pool.tier.scheme.width

    def planned(self, owner: InstanceSlot, n: int) -> PlannedMembers:
        return planned_members([self.pool.slots[index] for index in self._group(owner, n)])

    def round(self, n: int) -> Indexes:
        """Return the slots of group `n` of each of the `owners`, end to end."""
        raise NotImplementedError

    def in_groups(self, members: Iterable[Item]) -> Iterator[tuple[Item, ...]]:
        """Split a `round`, or what its indexes stand for, into groups."""
        return zip(*[iter(members)] * self._width, strict=True)

    def loads(self, laps: int) -> dict[int, int]:
        """Return each slot's members in the first `laps`."""
        raise NotImplementedError

    def _group(self, owner: InstanceSlot, n: int) -> Indexes:
        raise NotImplementedError


def planned_members(slots: Sequence[DiskSlot]) -> PlannedMembers:
    members, positions = [slot.member for slot in slots], [slot.position for slot in slots]
    return tuple(slots), tuple(members), tuple(positions)


def _weighted(node: ShareNode) -> tuple[list[int], list[int] | None]:
    """Return an instance's slots that have a share, and those shares unless they are equal."""
    disks = [each for each in node.children if each.share] or node.children
    indexes = [each.part.index for each in disks if isinstance(each.part, DiskSlot)]
    equal = len({each.weight for each in disks}) == 1
    return indexes, None if equal or not node.share else [each.share for each in disks]


class InstanceChains(Chains):
    """Each group lies on its owner's disks (L2)."""

    def __init__(self, pool: Pool, weights: Sequence[int]) -> None:
        super().__init__(pool, weights)
        self.owners = [each for each in self.owners if len(each.slots) >= self._width]
        self._disks: dict[InstanceSlot, EqualDisks | LapQuotas] = {}
        for owner in self.owners:
            node = instance_shares(owner, self._width, weights)
            indexes, shares = _weighted(node)
            unequal = LapQuotas(node, DiskSlot, 4 * PERIOD_LAPS) if shares else None
            self._disks[owner] = unequal or EqualDisks(indexes, self._width)
        if all(isinstance(disks, EqualDisks) for disks in self._disks.values()):
            self.period = lcm(*(len(owner.slots) for owner in self.owners))

    def round(self, n: int) -> Indexes:
        indexes = array("i")
        for owner in self.owners:
            indexes += self._group(owner, n)
        return indexes

    def loads(self, laps: int) -> dict[int, int]:
        loads: dict[int, int] = {}
        groups = laps * self.lap_length
        for owner, disks in self._disks.items():
            if isinstance(disks, EqualDisks):
                spans = ((owner.rank + i, owner.rank + i + groups) for i in range(self._width))
                loads.update(zip(disks.indexes, disks.loads(spans), strict=True))
            else:
                loads.update(enumerate(disks.before(groups)[1:], owner.slots[0].index))
        return loads

    def _group(self, owner: InstanceSlot, n: int) -> Indexes:
        disks = self._disks[owner]
        if isinstance(disks, EqualDisks):
            return disks.track(owner.rank + n)
        indexes = array("i", compress(count(owner.slots[0].index), disks.during(n)[1:]))
        turn = (owner.rank + n) % self._width
        return indexes[turn:] + indexes[:turn]  # Data and parity take turns on each disk.


class SpreadChains(Chains):
    """Each lap's instances are dealt afresh, or for narrow scatter once and for all (C9).

    A track is one member's disks in each group of a lap. A lap is stored as each owner's tracks.
    """

    def __init__(self, pool: Pool, limits: Limits, weights: Sequence[int]) -> None:
        super().__init__(pool, weights)
        self.owners = [each for each in self.owners if each.domain.labels]
        root = spread_shares(pool, limits, weights, self.owners)
        self._narrow = pool.tier.scatter == "narrow"
        self._quotas = LapQuotas(root, InstanceSlot, 1 if self._narrow else PERIOD_LAPS)
        node_of = {node.part: node for node in self._quotas.leaves}
        self._owners = [node_of[owner] for owner in self.owners]
        self._ranks = {node_of[owner]: owner.rank for owner in self.owners}
        self._places = {owner: place for place, owner in enumerate(self.owners)}
        domains = [node for node in self._quotas.nodes if isinstance(node.part, Domain)]
        self._domain = {child: node for node in domains for child in node.children}
        self._doubles = any(node.share > node.unit for node in domains)
        self.knows_loads = not self._doubles
        self._equal: dict[ShareNode, EqualDisks] = {}
        self._unequal: dict[ShareNode, UnequalDisks] = {}
        for node in self._quotas.leaves:
            indexes, shares = _weighted(node)
            if shares:
                self._unequal[node] = UnequalDisks(indexes, shares)
            else:
                self._equal[node] = EqualDisks(indexes, self.lap_length)
        self._weights = weights
        # These instances give each member every disk once in a lap, wherever it starts.
        self._whole = {
            node: [disks.track(start) for start in range(self.lap_length)]
            for node, disks in self._equal.items()
            if len(disks.indexes) == self.lap_length
        }
        self._offsets = [self._offsets_of(owner) for owner in self.owners]
        # One member too many in mid-lap matters only on disks that hold few.
        smallest = min(filter(None, weights), default=inf)
        self._passes = 2 if smallest < FEW_MEMBERS * pool.tier.member_bytes else 0
        if self._narrow and len(self._whole) == len(self._quotas.leaves):
            self.period = self.lap_length
        self._lap = lru_cache(CACHED_LAPS)(self._deal)

    def round(self, n: int) -> Indexes:
        number, step = divmod(n, self.lap_length)
        return self._lap(number)[step :: self.lap_length]

    def loads(self, laps: int) -> dict[int, int]:
        loads: dict[int, int] = {}
        for node, members in self._members_before(laps).items():
            if unequal := self._unequal.get(node):
                indexes, counts = unequal.indexes, unequal.loads(members * self.lap_length)
            elif node in self._whole:
                indexes, counts = self._equal[node].indexes, [members] * self.lap_length
            else:
                spans = zip(
                    self._starts(node, 0, 0), self._starts(node, laps, members), strict=True
                )
                indexes, counts = self._equal[node].indexes, self._equal[node].loads(spans)
            loads.update(zip(indexes, counts, strict=True))
        return loads

    def _group(self, owner: InstanceSlot, n: int) -> Indexes:
        (number, step), size = divmod(n, self.lap_length), self._width * self.lap_length
        first = self._places[owner] * size
        return self._lap(number)[first + step : first + size : self.lap_length]

    def _deal(self, number: int) -> Indexes:
        shuffle = list if self._narrow else shuffler(number)
        groups = Deal(self._quotas, number, self._owners, shuffle).groups
        carried = self._carried_tracks(groups, number)
        for members in groups if self._doubles else ():
            members[1:] = sorted(members[1:], key=partial(self._in_order, members[0]))
        domains = self._domain if self._doubles else None
        chosen = choose_fragments(groups, self._offsets, self._whole, domains, self._passes)
        lap = array("i")
        for owner, (home, *others), offsets, fragments in zip(
            self.owners, groups, self._offsets, chosen, strict=True
        ):
            own = self._equal.get(home)
            first = own.track(owner.rank + number * self.lap_length) if own else carried[home].pop()
            tracks = [first] * self._width
            for node, fragment in zip(others, fragments, strict=True):
                whole = self._whole.get(node)
                tracks[fragment] = whole[offsets[fragment]] if whole else carried[node].pop()
            for track in tracks:
                lap += track
        if self._doubles:
            Clashes(self.pool, self._weights, lap, self.lap_length).part()
        return lap

    def _in_order(self, home: ShareNode, node: ShareNode) -> tuple[bool, int]:
        domain = self._domain[node]
        return domain is not self._domain[home], self._quotas.place[domain]

    def _offsets_of(self, owner: InstanceSlot) -> list[int]:
        """Return the subdomain that each fragment starts every lap on, so that C2 spans laps."""
        width, length = self._width, self.lap_length
        patterns = [list(range(width))] if self._doubles else offset_patterns(length, width)
        return [(owner.rank + each) % length for each in patterns[owner.rank % len(patterns)]]

    def _members_before(self, lap: int) -> dict[ShareNode, int]:
        before, place = self._quotas.before(lap), self._quotas.place
        return {node: before[place[node]] for node in self._quotas.leaves}

    def _starts(self, node: ShareNode, lap: int, earlier: int) -> list[int]:
        """Return where a lap's tracks start on equal disks that have had `earlier` tracks.

        Those that the instance has in every lap are spaced out, and the first is the owner's own.
        The last, which it has only in some laps, goes on from where it last ended.
        """
        always, disks = node.share // ONE, len(self._equal[node].indexes)
        first = lap * self.lap_length + self._ranks.get(node, 0)
        steady = [first + each * disks // always for each in range(always)]
        return [*steady, (earlier - lap * always) * self.lap_length]

    def _carried_tracks(
        self, groups: Sequence[Sequence[ShareNode]], number: int
    ) -> dict[ShareNode, list[Indexes]]:
        """Return the tracks, last first, of the instances that go on where the last lap ended."""
        if len(self._whole) == len(self._quotas.leaves):
            return {}
        hands: dict[ShareNode, list[int]] = {}
        for card, members in enumerate(groups):
            for node in members:
                if node not in self._whole:
                    hands.setdefault(node, []).append(card)
        before, length, tracks = self._members_before(number), self.lap_length, {}
        for node, hand in hands.items():
            if disks := self._equal.get(node):
                starts = self._starts(node, number, before[node])[: len(hand)]
                tracks[node] = list(map(disks.track, starts))
            else:
                order = self._unequal[node].order(before[node] * length, len(hand) * length)
                if node.share > node.unit:
                    separate(order, hand)
                tracks[node] = [order[i :: len(hand)] for i in reversed(range(len(hand)))]
        return tracks
