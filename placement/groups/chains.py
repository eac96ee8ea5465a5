"""The planned positions of every owner's groups. Health and free space play no part (C2)."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

from attrs import define

from placement.groups.pool import Domain, Holder, Pool, Seat
from placement.groups.ring import Ring
from placement.groups.values import Member
from placement.topology.positions import Position


@define(eq=False)
class Lineup:
    """The planned seats of one group, in fragment order, with their disks and positions."""

    seats: tuple[Seat, ...]
    members: tuple[Member, ...]
    positions: tuple[Position, ...]


class Chain:
    """One owner's groups: its first group's seats, each moved on by one subdomain per group."""

    def __init__(self, first: Sequence[Seat]) -> None:
        self._starts = [(seat.holder.seats, seat.holder.seats.index(seat)) for seat in first]
        self.period = math.lcm(*(len(seats) for seats, _ in self._starts))
        self._lineups: dict[int, Lineup] = {}

    def lineup(self, n: int) -> Lineup:
        phase = n % self.period
        return self._lineups.get(phase) or self._lineups.setdefault(phase, self._turned(phase))

    def _turned(self, steps: int) -> Lineup:
        seats = [row[(start + steps) % len(row)] for row, start in self._starts]
        if len({seat.disk_domain for seat in seats}) < len(seats):
            _part_collisions(seats)
        return Lineup(
            tuple(seats),
            tuple([seat.member for seat in seats]),
            tuple([seat.position for seat in seats]),
        )


def _part_collisions(seats: list[Seat]) -> None:
    """Instances of one domain with different subdomains turn out of step; G3 comes first."""
    taken = {seat.disk_domain for seat in seats}
    for fragment, seat in enumerate(seats):
        if any(earlier.disk_domain == seat.disk_domain for earlier in seats[:fragment]):
            nearby = (*seat.holder.seats, *seat.domain.seats)
            seats[fragment] = next(other for other in nearby if other.disk_domain not in taken)
            taken.add(seats[fragment].disk_domain)


def chains(pool: Pool) -> dict[Holder, Chain]:
    """Return the chain of every position in a pool whose layout is not refused."""
    width = pool.tier.scheme.width
    if pool.layout == "spread":
        return {owner: Chain(seats) for owner, seats in _Dealer(pool).deal().items()}
    return {
        owner: Chain(_from(owner.seats, owner.rank)[:width])
        for owner in pool.holders
        if len(owner.seats) >= width
    }


def _from(seats: list[Seat], start: int) -> list[Seat]:
    start %= len(seats)
    return seats[start:] + seats[:start]


class _Dealer:
    """Deals out the first spread group of every owner, so that together they load disks evenly."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._uses = [0] * len(pool.seats)
        self._turn = dict.fromkeys(pool.domains, 0)

    def deal(self) -> dict[Holder, list[Seat]]:
        stretches = dict(Ring(self._pool.domains, self._pool.tier.scheme).stretches())
        hands: dict[Holder, dict[Domain, Iterator[Seat]]] = {}
        # At home there is less choice, so everyone is served there first.
        for home in self._pool.domains:
            for turn, owner in enumerate(home.holders):
                count = stretches[owner].count(home)
                hands[owner] = {home: iter(self._take(home, count, turn, at_home=True))}
        for owner, hand in hands.items():
            for domain in stretches[owner]:
                if domain not in hand:
                    count, turn = stretches[owner].count(domain), self._turn[domain]
                    hand[domain] = iter(self._take(domain, count, turn, at_home=False))
                    self._turn[domain] += count
        return {
            owner: [next(hand[domain]) for domain in stretches[owner]]
            for owner, hand in hands.items()
        }

    def _take(self, domain: Domain, count: int, turn: int, *, at_home: bool) -> list[Seat]:
        """Take `count` seats of a domain from its instances in turn."""
        seats: list[Seat] = []
        while len(seats) < count:
            holder = domain.holders[turn % len(domain.holders)]
            turn += 1
            offered = _from(holder.seats, holder.rank)
            if at_home and not seats:
                offered = offered[:1]
            if seat := self._least_used(offered, [each.disk_domain for each in seats]):
                self._uses[seat.index] += 1
                seats.append(seat)
        return seats

    def _least_used(self, seats: Iterable[Seat], taken: Collection[int]) -> Seat | None:
        free = (seat for seat in seats if seat.disk_domain not in taken)
        return min(free, key=lambda seat: self._uses[seat.index], default=None)
