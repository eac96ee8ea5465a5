"""Simulates the repairs. Every replacement comes from the planner's `Chooser`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from operator import add, sub

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from placement.capacity._simulation.damage import (
    ABSENT,
    DRAINING,
    GONE,
    SERVING,
    Conditions,
    member_counts,
)
from placement.capacity._simulation.groups import PlacedGroups
from placement.capacity._simulation.repair_reads import less_reads
from placement.capacity._simulation.traffic import Traffic, hosts_of
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.limits import Limits, keepable, limits_of
from placement.groups.planning.pool import DiskSlot, Pool
from placement.groups.planning.replacement import FormedGroup
from placement.groups.planning.sources import Reads, spread_reads
from placement.groups.values import Member

# With more rows than this and than there are disks, one is repaired in place of several like it.
SINGLY_REPAIRED_ROWS = 2_000


@frozen
class Rebuild:
    """The repairs of one tier on one site.

    `stuck` groups found no disk for a member. `crowded` ones are exposed (L7): a member had to go
    where it passes a limit of L6, or new labels or limits put one past it. The busiest disk reads
    and writes `busiest_bytes` in all.
    """

    read_bytes: int = 0
    written_bytes: int = 0
    stuck: int = 0
    crowded: int = 0
    busiest_disk: Member | None = None
    busiest_bytes: int = 0


@frozen
class Repairs:
    """The figures, the traffic, and the bytes in use afterwards on each slot of the new pool."""

    rebuild: Rebuild
    traffic: Traffic
    used: list[int]


def _past_limits(
    rows: NDArray[np.int32], slots: Sequence[DiskSlot | None], limits: Limits
) -> NDArray[np.bool_]:
    """Return which rows pass a limit, if their disks are in these slots."""
    passed = np.zeros(len(rows), bool)
    for level, limit in enumerate(limits):
        # A member that is nowhere gets a number of its own.
        places = [s.domain.path[level] if s and s.domain.path else i for i, s in enumerate(slots)]
        numbers = {place: number for number, place in enumerate(places)}
        ordered = np.sort(np.array([numbers[place] for place in places], np.int32)[rows])
        passed |= (ordered[:, limit:] == ordered[:, :-limit]).any(axis=1)
    return passed


class RepairSimulation:
    """Moves the groups' members off the disks that are gone or draining.

    A lost member is decoded on its group's owner. A draining one is copied from disk to disk.
    A disk counts as full at `max_fill`.
    """

    def __init__(
        self, placed: PlacedGroups, after: Pool, conditions: Conditions, max_fill: float = 1
    ) -> None:
        self._placed, self._after, self._conditions, before = placed, after, conditions, placed.pool
        self._states: list[int] = conditions.tolist()
        present = {slot.member: slot for slot in after.present}
        self._slots = [present.get(disk) if disk else None for disk in placed.pool_disks]
        at_position = {slot.position: slot for slot in present.values()}
        self._intended = [at_position.get(slot.position) for slot in before.slots]
        # Work is counted in stripes, by the index of a slot.
        self._written = [0] * len(after.slots)
        self._reads: list[Reads[int]] = []
        self._readers: list[int] = []  # For each of the reads, a slot of the host that gets it.
        self._parts: list[tuple[int, int, float]] = []  # Source, reader and stripes, under LESS.
        self._hosts, self._traffic = hosts_of(after), Traffic()
        self._inherited = [0] * len(after.instances)
        pairs = zip(self._slots, self._states, strict=True)
        self._running = {slot.parent for slot, state in pairs if slot and state < ABSENT}
        held_to_m = keepable(before) if before.layout == "spread" else None
        # A new disk has what its topology says.
        known = dict(zip(placed.pool_disks, placed.used, strict=True))
        used = [0 if s.parent.vacant else known.get(s.member, s.disk.used) for s in after.slots]
        self._headroom = [
            min(int(slot.disk.size * (1 - max_fill)), max(0, slot.disk.size - used[slot.index]))
            for slot in after.slots
        ]
        self._chooser = Chooser(after, list(map(add, used, self._headroom)), None, held_to_m)
        for slot, state in zip(self._slots, self._states, strict=True):
            if slot and state == GONE:
                self._chooser.update(slot, self._chooser.used[slot.index], "disk_failed")
        self._exposed = self._newly_exposed(held_to_m)
        self._stuck, self._crowded = 0, int(placed.counts @ self._exposed)

    def _newly_exposed(self, held_to_m: Collection[str] | None) -> NDArray[np.bool_]:
        """Return the rows in which new labels or limits put members that stay past a limit."""
        before, rows = self._placed.pool, self._placed.table.rows
        pairs = zip(self._slots, self._states, strict=True)
        staying = [slot if state in (SERVING, ABSENT) else None for slot, state in pairs]
        unchanged = before.tier == self._after.tier and all(
            not new or new.domain.labels == old.domain.labels
            for old, new in zip(before.slots, staying, strict=True)
        )
        if held_to_m is None or unchanged:
            return np.zeros(len(rows), bool)
        already = _past_limits(rows, before.slots, limits_of(before, before.tier, held_to_m))
        return _past_limits(rows, staying, self._chooser.limits) & ~already

    def run(self) -> Repairs:
        """Repair the readable groups, those with the least redundancy first (F8)."""
        for turn in self._turns():
            self._repair(*turn)
        work: dict[int, int] = dict(enumerate(self._written))
        for source, _, stripes in self._parts:
            work[source] += round(stripes)
        read = sum(needed * stripes for _, needed, stripes in self._reads)
        spread_reads(self._reads, work)
        traffic, size, hosts = self._traffic, self._placed.fragment_bytes, self._hosts
        sent, received = [0.0] * len(hosts), [0.0] * len(hosts)
        whole = (
            (source, reader, stripes)
            for (sources, needed, stripes), reader in zip(self._reads, self._readers, strict=True)
            for source in sources[:needed]
        )
        for source, reader, moved in (*self._parts, *whole):
            if hosts[source] != hosts[reader]:
                sent[source] += moved
                received[reader] += moved
        for slot, host in zip(self._after.slots, hosts, strict=True):
            if work[slot.index] or sent[slot.index] or received[slot.index]:
                traffic.disks[slot.member] = work[slot.index] * size
                traffic.sent[host] += round(sent[slot.index] * size)
                traffic.received[host] += round(received[slot.index] * size)
        rebuild = Rebuild(
            round((read + sum(stripes for _, _, stripes in self._parts)) * size),
            sum(self._written) * size,
            self._stuck,
            self._crowded,
            *traffic.busiest_disk,
        )
        return Repairs(rebuild, traffic, list(map(sub, self._chooser.used, self._headroom)))

    def _turns(self) -> Iterator[tuple[int, int, int]]:
        """Yield a row, the groups that it stands for, and how many of them go in a step."""
        placed = self._placed
        _, missing, leaving = member_counts(placed, self._conditions)
        rows = np.flatnonzero((leaving > 0) & (missing <= placed.tier.scheme.m))
        keys = np.array([leaving[rows], -placed.extents[rows], -missing[rows]])
        step = 1 + len(rows) // max(SINGLY_REPAIRED_ROWS, placed.table.disks)
        if step > 1:  # Only rows that leave the same disk stand for each other.
            leaves = np.isin(self._conditions, (GONE, DRAINING))
            left = np.where(leaves, np.arange(len(leaves)), -1)[placed.table.rows[rows]].max(axis=1)
            keys = np.vstack([self._exposed[rows], left, keys])
        order = np.lexsort(keys)
        rows, keys = rows[order], keys[:, order]
        starts = np.arange(len(rows)) % step == 0
        starts[1:] |= (keys[:, 1:] != keys[:, :-1]).any(axis=0)
        counts = np.bincount(np.cumsum(starts) - 1, placed.counts[rows]).astype(np.int64)
        return zip(rows[starts].tolist(), counts.tolist(), repeat(step * placed.batch_size))

    def _repair(self, row: int, count: int, step: int) -> None:
        """Repair every group that a row stands for, `step` at a time."""
        placed = self._placed
        disks, stripes = placed.table.rows[row].tolist(), placed.stripes.item(row)
        states = [self._states[disk] for disk in disks]
        leaving = [i for i, state in enumerate(states) if state not in (SERVING, ABSENT)]
        slots = [self._slots[disk] for disk in disks]
        group = FormedGroup(
            self._chooser,
            placed.pool.layout,
            next((slot.parent for slot in slots if slot), None),
            slots,
            {fragment for fragment in leaving if states[fragment] == GONE},
            [self._intended[disk] for disk in disks],
            self._chooser.limits,
            placed.extents.item(row) * placed.tier.extent_bytes,
        )
        survivors = [slot for slot, s in zip(slots, states, strict=True) if slot and s < ABSENT]
        while count:
            group.targets.clear()
            stuck = group.replace(leaving)
            if not group.targets:  # No disk was found, so none would be for the remaining groups.
                self._stuck += count
                break
            groups = self._move(group, stripes, min(count, step))
            count -= groups
            self._stuck += groups * bool(stuck)
            self._crowded += groups * (_moves_past_limits(group) and not self._exposed[row])
            if not group.targets.keys().isdisjoint(group.lost):
                self._decode(group, survivors, groups * stripes)
            for fragment, target in group.targets.items():
                if states[fragment] == DRAINING and (source := slots[fragment]):
                    self._chooser.charge([source.index], -groups * group.needs)
                    self._reads.append(([source.index], 1, groups * stripes))
                    self._readers.append(target.index)

    def _decode(self, group: FormedGroup, survivors: Sequence[DiskSlot], stripes: int) -> None:
        """Count what the owner reads, and what it sends to the new disks."""
        tier, owner = self._placed.tier, group.members[0]
        if not (owner and owner.parent in self._running):  # F6: the least burdened member inherits.
            owner = min(survivors, key=lambda slot: self._inherited[slot.parent.rank])
            self._inherited[owner.parent.rank] += stripes
        alone = tier.code == "less" and len(survivors) == tier.scheme.width - 1
        if parts := alone and less_reads(tier.scheme, *group.lost):
            pairs = zip(survivors, filter(None, parts), strict=True)
            self._parts += [(slot.index, owner.index, stripes * part) for slot, part in pairs]
        else:
            self._reads.append(([slot.index for slot in survivors], tier.scheme.k, stripes))
            self._readers.append(owner.index)
        home, size = self._hosts[owner.index], stripes * self._placed.fragment_bytes
        for fragment, target in group.targets.items():
            if fragment in group.lost and (host := self._hosts[target.index]) != home:
                self._traffic.sent[home] += size
                self._traffic.received[host] += size

    def _move(self, group: FormedGroup, stripes: int, most: int) -> int:
        """Make the same moves for up to `most` equal groups. Return how many the disks can take."""
        chooser, targets, tier = self._chooser, group.targets, self._placed.tier
        if most > 1:
            spare = min(map(chooser.free, targets.values())) - max(group.needs, tier.joining_bytes)
            most = min(most, 1 + spare // group.needs)
        chooser.fill(targets.values(), most * group.needs)
        for slot in targets.values():
            self._written[slot.index] += most * stripes
        return most


def _moves_past_limits(group: FormedGroup) -> bool:
    if not group.tried_past_limits:
        return False
    members = [group.targets.get(fragment, slot) for fragment, slot in enumerate(group.members)]
    repaired = evolve(group, members=members, lost={*group.lost} - group.targets.keys())
    return not repaired.crowding().keys().isdisjoint(group.targets)
