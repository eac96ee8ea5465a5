"""Runs a pool's chains: owners take turns to open a group, fill it with large objects and seal it.

Every disk comes from the planner's `Chooser`. This module only keeps the books of extents.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from placement.capacity.work import Progress
from placement.groups.chooser import Chooser
from placement.groups.pool import Holder, Pool, Seat
from placement.groups.values import Refusal
from placement.topology.errors import InputError
from placement.topology.tiers import Tier

MAX_GROUPS = 20_000_000
Shape = tuple[tuple[Seat, ...], int]  # A group's seats, and the extents it has on each.


def stripes_in(tier: Tier, extents: int) -> int:
    """Return the stripes in a group that has filled so many extents on each member."""
    most = max(1, tier.pg_size_max // tier.stripe_size)
    return min(most, extents * (tier.extent_bytes // tier.large_block))


def unwritable_extents(tier: Tier) -> int:
    """Return how many of a disk's last extents large objects never reach.

    The last group on the disk holds them for small blocks until it is sealed (S3).
    """
    return 1 + tier.spare_extents


class Filling:
    """The sealed groups of one pool so far. Groups of the same shape are only counted."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.chooser = Chooser(pool)
        self.groups: Counter[Shape] = Counter()
        self.written = 0  # Bytes of extents, over all disks.
        self.filled: list[Seat] = []  # The seats that ran out of room, in that order.
        self._refused: dict[Holder, Refusal] = {}  # The owners that got no group at all.
        self._owners = list(pool.owners.values())
        self._round = 0
        self._period = math.lcm(*(len(holder.seats) for holder in pool.holders))
        tier, blocked = pool.tier, self.chooser.fullness.blocked
        # Up to this many bytes in use, a disk takes a whole group and can still join another.
        self._easy = [s.disk.size - tier.member_bytes - tier.joining_bytes for s in pool.seats]
        self._room = sum(s.disk.size - s.disk.used for s in pool.seats if s not in blocked)
        self._refuse_oversized()

    @property
    def stripes(self) -> int:
        tier = self.pool.tier
        return sum(stripes_in(tier, extents) * count for (_, extents), count in self.groups.items())

    @property
    def refusals(self) -> list[Refusal]:
        """Why owners got no group. One that is full or wholly away is no news if others did."""
        news = (
            refusal
            for owner, refusal in self._refused.items()
            if not (self.groups and (self._has_no_disk(owner) or refusal.reason == "no_room"))
        )
        return list(dict.fromkeys(news))

    def run(self, until: float = math.inf, progress: Progress | None = None) -> Filling:
        """Run whole rounds, at least one, until so many bytes are written or nobody finds room."""
        lap: list[Shape] = []
        regular_rounds = 0
        while self._owners and (self.written < until or not self._round):
            shapes = self._run_round()
            if shapes is None:
                lap, regular_rounds = [], 0
            else:
                lap += shapes
                regular_rounds += 1
            if regular_rounds == self._period:
                self._repeat(lap, until)
                lap, regular_rounds = [], 0
            if progress:
                progress(self.written, max(self.written, int(min(until, self._room))))
        return self

    def _run_round(self) -> list[Shape] | None:
        """Give each owner a group. Return them if all lie as planned, on disks with ample room."""
        chooser, tier, n = self.chooser, self.pool.tier, self._round
        used, easy, member_bytes = chooser.fullness.used, self._easy, tier.member_bytes
        whole = member_bytes // tier.extent_bytes
        served, shapes, regular, extents_written = [], [], True, 0
        for owner in self._owners:
            seats = chooser.as_planned(owner, n)
            if seats is None:
                regular = False
                if n and self._has_no_disk(owner):
                    continue  # Wording its refusal would mean counting the whole site.
                chosen = chooser.choose(owner, n)
                if isinstance(chosen, Refusal):
                    if n == 0:
                        self._refused[owner] = chosen
                    continue
                seats = chosen
            extents = whole
            for seat in seats:
                if used[seat.index] > easy[seat.index]:
                    regular = False
                    extents = self._fill_tight_group(seats, whole)
                    break
            else:
                chooser.fullness.charge(seats, member_bytes)
            served.append(owner)
            shapes.append((tuple(seats), extents))
            extents_written += extents
        self.groups.update(shapes)
        self.written += extents_written * tier.extent_bytes * tier.scheme.width
        self._owners, self._round = served, n + 1
        return shapes if regular else None

    def _has_no_disk(self, owner: Holder) -> bool:
        return all(map(self.chooser.fullness.blocked.__contains__, owner.seats))

    def _fill_tight_group(self, seats: Sequence[Seat], whole: int) -> int:
        """Fill a group that may be sealed early because a member has no extent to give (S4)."""
        tier, fullness = self.pool.tier, self.chooser.fullness
        free = [seat.disk.size - fullness.used[seat.index] for seat in seats]
        extents = min(whole, min(free) // tier.extent_bytes - unwritable_extents(tier))
        size = extents * tier.extent_bytes
        fullness.charge(seats, size)
        needed = size + tier.joining_bytes
        for seat, before in zip(seats, free, strict=True):
            if before < needed:
                fullness.update(seat, fullness.used[seat.index], "position_full")
                self.filled.append(seat)
        return extents

    def _repeat(self, lap: list[Shape], until: float) -> None:
        """Repeat an undisturbed lap of the chains for as long as every disk has room."""
        fullness, member_bytes = self.chooser.fullness, self.pool.tier.member_bytes
        visits = Counter(seat for seats, _ in lap for seat in seats)
        lap_bytes = visits.total() * member_bytes
        laps = min(
            (self._easy[seat.index] - fullness.used[seat.index]) // (count * member_bytes)
            for seat, count in visits.items()
        )
        if until < math.inf:
            laps = min(laps, int(until - self.written) // lap_bytes)
        if laps <= 0:
            return
        for seat, count in visits.items():
            fullness.charge([seat], laps * count * member_bytes)
        for shape in lap:
            self.groups[shape] += laps
        self.written += laps * lap_bytes
        self._round += laps * self._period

    def _refuse_oversized(self) -> None:
        tier = self.pool.tier
        groups = self._room // (tier.member_bytes * tier.scheme.width)
        if groups > MAX_GROUPS:
            raise InputError(
                f"tier {tier.name!r} would hold {groups:,} groups on site {self.pool.site!r}, and "
                f"the limit is {MAX_GROUPS:,}; check the disks' sizes, or raise pg_size_max"
            )
