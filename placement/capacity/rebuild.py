"""Plays the repairs through: every replacement comes from the planner's `Chooser`."""

from __future__ import annotations

from collections import Counter

import numpy as np
from attrs import frozen

from placement.capacity.damage import ABSENT, DRAINING, GONE, Conditions, touched_rows
from placement.capacity.stock import Stock
from placement.groups.chooser import Chooser
from placement.groups.pool import Pool, Seat
from placement.groups.values import Member


@frozen
class Rebuild:
    """The repairs of one tier on one site.

    `stuck` groups found no disk for a member, and `crowded` ones had to put more than `m` members
    in one failure domain. The busiest disk reads and writes `busiest_bytes` together.
    """

    read_bytes: int = 0
    written_bytes: int = 0
    stuck: int = 0
    crowded: int = 0
    busiest_disk: Member | None = None
    busiest_bytes: int = 0


class Repairs:
    """Moves a stock's members off the disks that are gone or draining."""

    def __init__(self, stock: Stock, before: Pool, after: Pool, of_disks: Conditions) -> None:
        self._stock, self._before, self._after = stock, before, after
        self._of_disks = of_disks
        self._chooser = Chooser(after)
        present = {seat.member: seat for seat in after.seats if not seat.holder.vacant}
        self._seats = [present.get(disk) if disk else None for disk in stock.pool_disks]
        self._at_position = {seat.position: seat for seat in present.values()}
        self._read = [0.0] * len(after.seats)  # In stripes, as is the next.
        self._written = [0] * len(after.seats)
        self._stuck = self._crowded = 0
        self._needed = 0  # The free bytes without which a disk counts as full, for now.
        held = dict(zip(self._seats, stock.per_disk(stock.extents).tolist(), strict=True))
        self._chooser.fullness.used[:] = [
            held.get(seat, 0) * stock.tier.extent_bytes for seat in after.seats
        ]

    def run(self) -> Rebuild:
        """Repair the readable groups, those with the least redundancy first (F8)."""
        stock = self._stock
        rows = touched_rows(stock, self._of_disks)
        members = self._of_disks[stock.table.rows[rows]]
        missing = (members >= ABSENT).sum(axis=1)
        due = ((members == GONE) | (members == DRAINING)).any(axis=1)
        due &= missing <= stock.tier.scheme.m
        for row in rows[due][np.lexsort((-stock.extents[rows[due]], -missing[due]))].tolist():
            self._repair(row)
        loads = [read + written for read, written in zip(self._read, self._written, strict=True)]
        busiest = max(loads, default=0)
        return Rebuild(
            read_bytes=round(sum(self._read)) * stock.fragment_bytes,
            written_bytes=sum(self._written) * stock.fragment_bytes,
            stuck=self._stuck,
            crowded=self._crowded,
            busiest_disk=self._after.seats[loads.index(busiest)].member if busiest else None,
            busiest_bytes=round(busiest * stock.fragment_bytes),
        )

    def _require_room(self, needed: int) -> None:
        """Have the chooser pass over the disks that a member of this size would not fit on."""
        fullness = self._chooser.fullness
        for seat in self._after.seats if needed != self._needed else ():
            if fullness.blocked.get(seat) in (None, "position_full"):
                used = fullness.used[seat.index]
                fullness.update(
                    seat, used, "position_full" if seat.disk.size - used < needed else None
                )
        self._needed = needed

    def _repair(self, row: int) -> None:
        """Repair every group that a row stands for, one after the other."""
        stock = self._stock
        disks: list[int] = stock.table.rows[row].tolist()
        count, stripes = int(stock.counts[row]), int(stock.stripes[row])
        size = int(stock.extents[row]) * stock.tier.extent_bytes
        self._require_room(max(size, stock.tier.joining_bytes))
        states = self._of_disks[disks].tolist()
        leaving = [i for state in (GONE, DRAINING) for i, s in enumerate(states) if s == state]
        seats = [self._seats[disk] for disk in disks]
        moved: Counter[int] = Counter()
        decoded = 0
        while count:
            most = min(count, stock.batch_size)
            placed, groups = self._replace(disks, seats, leaving, size, stripes, most)
            if not placed:  # Nothing changed, so the rest would fare the same.
                self._stuck += count
                break
            count -= groups
            self._stuck += groups * (len(placed) < len(leaving))
            decoded += groups * (states[placed[0]] == GONE)
            for fragment in placed:
                moved[fragment] += groups

        sources = [seat for seat, s in zip(seats, states, strict=True) if seat and s < ABSENT]
        for seat in sources:  # One decoding reads k fragments, and the survivors take turns.
            self._read[seat.index] += decoded * stripes * stock.tier.scheme.k / len(sources)
        for fragment, times in moved.items():
            if states[fragment] == DRAINING and (source := seats[fragment]):
                self._read[source.index] += times * stripes

    def _replace(
        self,
        disks: list[int],
        seats: list[Seat | None],
        leaving: list[int],
        size: int,
        stripes: int,
        groups: int,
    ) -> tuple[list[int], int]:
        """Find new seats for the leaving members of up to so many groups on the same disks.

        Return the members that got one, and the number of groups that those seats have room for.
        """
        chooser, fullness, layout = self._chooser, self._chooser.fullness, self._before.layout
        now, placed, crowded = seats.copy(), {}, False
        for fragment in leaving:
            now[fragment] = None
            others = list(filter(None, now))
            planned = self._at_position.get(self._before.seats[disks[fragment]].position)
            home = others[0] if others else seats[fragment]
            seat = chooser.replacement(others, layout, home.holder, planned) if home else None
            now[fragment] = seat or seats[fragment]
            if seat:
                placed[fragment] = seat
                spare = seat.disk.size - fullness.used[seat.index] - self._needed
                groups = min(groups, 1 + spare // size)
                if layout == "spread" and not crowded:
                    neighbours = [other.domain for other in others].count(seat.domain)
                    crowded = neighbours >= self._stock.tier.scheme.m
        for seat in placed.values():
            self._written[seat.index] += groups * stripes
            used = fullness.used[seat.index] = fullness.used[seat.index] + groups * size
            if seat.disk.size - used < self._needed:
                fullness.update(seat, used, "position_full")
        self._crowded += groups * crowded
        return list(placed), groups
