"""Runs a pool's chains: owners take turns to open a group, fill it with large objects and seal it.

Every disk comes from the planner's `Chooser`. This module only counts the extents in use.
"""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from heapq import nlargest
from itertools import accumulate, compress
from operator import itemgetter

import numpy as np
from attrs import define
from numpy.typing import NDArray

from placement._util.order import grouped
from placement.capacity._simulation.batches import batch_size, sets_with_stand_ins
from placement.capacity._simulation.bound import CapacityBound
from placement.capacity._simulation.packing import (
    WHOLE_STRIPES,
    Packing,
    object_bytes,
    stripes_in,
    unwritable_extents,
)
from placement.capacity._simulation.progress import Progress
from placement.capacity._simulation.search import first_true
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.drift import TOLERANCES_PER_DISK
from placement.groups.planning.fullness import out_of_service
from placement.groups.planning.pool import DiskSlot, InstanceSlot, Pool
from placement.groups.planning.reserve import reserved_bytes
from placement.groups.planning.rotation import Indexes
from placement.groups.values import Refusal

# A row for each batch: its slots' indexes, then its extents and its number of groups.
Batches = NDArray[np.int32]
TO_COME = 0.5  # An open group counts as half full.


@define
class _Round:
    """One turn of every owner. `written` is the bytes that it added to all disks together."""

    batches: Indexes  # The rows of `Batches`, end to end.
    written: int
    uncounted_sets: int  # The part of `FillSimulation.uncounted_sets` that its stand-ins cause.


class FillSimulation:
    """The sealed groups of one pool so far, in the order in which they were formed.

    Disks start with the `used` bytes, or else the topology's. Writes leave each disk's part of the
    repair reserve free (S8), and fill none past `max_fill`. A `coarse` simulation uses larger
    batches. It is for callers that fill a large pool many times.
    """

    def __init__(
        self,
        pool: Pool,
        used: Sequence[int] | None = None,
        max_fill: float = 1,
        *,
        coarse: int = False,
    ) -> None:
        self.pool, self.max_fill, tier = pool, max_fill, pool.tier
        self.used = used or pool.used
        self.reserved = reserved_bytes(pool)
        self.room: list[int] = []  # The bytes that writes may take on each disk.
        weights, joining = [], tier.joining_bytes
        for slot, in_use, reserved in zip(pool.slots, self.used, self.reserved, strict=True):
            size = slot.disk.size
            limit = size - int(size * (1 - max_fill))
            serves = not out_of_service(slot.parent.instance.state, slot.disk.state)
            self.room.append(max(0, min(limit, size - reserved) - in_use) * serves)
            # A disk that can take nothing is given no weight, which saves searching for stand-ins.
            weights.append(limit - in_use if self.room[-1] >= joining else 0)
        taken = [slot.disk.size - room for slot, room in zip(pool.slots, self.room, strict=True)]
        self.chooser = Chooser(pool, taken, weights)
        self._member_bytes, self._extent_bytes = tier.member_bytes, tier.extent_bytes
        self._whole_extents = tier.member_bytes // tier.extent_bytes
        self.by_extents: Counter[int] = Counter()  # Groups, by their extents on each member.
        self.written = 0  # Bytes of extents, over all disks.
        self.filled: list[DiskSlot] = []  # The slots that ran out of room, in that order.
        self._refused: dict[InstanceSlot, Refusal] = {}  # The owners that got no group at all.
        self._owners: set[InstanceSlot] = set()  # Those that can still get a group.
        unavailable = next(filter(self.chooser.why_unavailable, pool.slots), None)
        for owner in pool.owners.values():
            if refusal := self._refusal_of(owner, unavailable):
                self._refused[owner] = refusal
            else:
                self._owners.add(owner)
        self._served = bool(self._owners)
        self._skipped = 0  # The first rounds, of which only the sum was worked out.
        self._rounds: list[_Round] = []  # The later ones.
        # Up to this many bytes in use, a disk takes a whole group and can still join another.
        self._ample = [slot.disk.size - self._member_bytes - joining for slot in pool.slots]
        self._room = sum(room for room in self.room if room >= joining)
        self.batch_size = batch_size(pool, self._room, coarse=coarse)

    @cached_property
    def bound(self) -> CapacityBound:
        """The most that any placement could have stored in the same room."""
        chooser, tier = self.chooser, self.pool.tier
        least = math.inf if chooser.refusal else tier.joining_bytes
        unwritable = unwritable_extents(tier)
        extents = [r // self._extent_bytes - unwritable if r >= least else 0 for r in self.room]
        return CapacityBound(self.pool, chooser.limits_now, extents)

    def usable_bytes(self, packing: Packing = WHOLE_STRIPES) -> int:
        """Return the bytes stored, less the margin."""
        return int(self._stored_bytes * packing.density) - self.margin_bytes(packing)

    def margin_bytes(self, packing: Packing = WHOLE_STRIPES) -> int:
        """Return the bytes that another order of writes may fail to store.

        The order matters only where disks can be chosen, and in two ways. A disk ends with anything
        between its unwritable extents and the room to join a group, so each is taken to end with
        the latter. And the last `k + m - 1` disks with room form no group, where each may have
        fallen behind by the tolerance of C8. But writes end only once a disk is full, so any order
        stores as many slices as the smallest has extents.
        """
        pool, tier, bound = self.pool, self.pool.tier, self.bound
        extents, behind = list(bound.extents), 0.0
        unwritable, loose = unwritable_extents(tier), packing.open_extents * len(pool.owners)
        held_open = loose * tier.scheme.width / max(1, sum(map(bool, extents)))  # On each disk.
        for cell in pool.cells:
            disks = [slot for slot in cell if extents[slot.index]]
            chosen = len(disks) > tier.scheme.width or (bool(disks) and pool.layout == "spread")
            for slot in disks:
                left = extents[slot.index] - unwritable * chosen
                extents[slot.index] = max(0, left - packing.left_of(left - held_open))
            if chosen:
                rooms = nlargest(tier.scheme.width - 1, (self.room[slot.index] for slot in disks))
                least = max(self._member_bytes, tier.joining_bytes)
                behind += sum(max(least, room / TOLERANCES_PER_DISK) for room in rooms)
        cases = extents, *self._after_earlier_groups(extents)
        limits = self.chooser.limits_now
        slices = bound.slices - min(CapacityBound(pool, limits, each).slices for each in cases)
        slices += math.ceil(behind / self._extent_bytes / tier.scheme.width)
        margin = (slices + loose) * stripes_in(tier, 1) * tier.stripe_size
        smallest = min(compress(extents, bound.extents), default=0) - loose
        certain = object_bytes(tier, smallest * self._extent_bytes * tier.scheme.width)
        most = self._stored_bytes if loose else self._stored_bytes // 2
        margin = min(margin, most, max(0, self._stored_bytes - certain))
        return int(margin * packing.density)

    def _after_earlier_groups(self, extents: list[int]) -> Iterator[list[int]]:
        """Yield the extents that count if groups are still open from before a rack joined.

        Those grow where the data lies, and may use up racks that later groups need. Each owner
        is taken to have one, until the emptiest rack shows that so many were written since.
        """
        pool = self.pool
        disks = list(compress(pool.slots, extents)) if pool.layout == "spread" else []
        if not (self.written and (used := sum(self.used[slot.index] for slot in disks))):
            return
        since = min(
            sum(self.used[slot.index] for slot in rack)
            * self.written
            / max(1, sum(map(self.written_on, rack)))
            for rack in grouped(disks, lambda slot: slot.domain.path[:1]).values()
        )
        one_each = len(pool.owners) * pool.tier.scheme.width * self._member_bytes
        if (to_come := (min(used, one_each) - since) * TO_COME / self._extent_bytes) > 0:
            left = list(extents)
            for slot in disks:
                more = self.used[slot.index] / used - self.written_on(slot) / self.written
                left[slot.index] = max(0, left[slot.index] - round(to_come * more))
            yield left

    def written_at(self, fill: float, used: int = 0) -> float:
        """Return what must be written, on top of `used`, to hold a share of the total.

        The total leaves out the margin. A share of 1 is filled until no group fits.
        """
        promised = self.usable_bytes() / max(1, self._stored_bytes) if fill < 1 else 1
        return fill * (used + self.written * promised) - used

    def written_on(self, slot: DiskSlot) -> int:
        return self.room[slot.index] - self.chooser.free(slot)

    @property
    def _stored_bytes(self) -> int:
        tier = self.pool.tier
        stripes = (stripes_in(tier, extents) * count for extents, count in self.by_extents.items())
        return sum(stripes) * tier.stripe_size

    @property
    def refusals(self) -> list[Refusal]:
        """Why owners got no group. If any did, owners that are full or away are left out."""
        weights = self.chooser.weights
        reported = (
            refusal
            for owner, refusal in self._refused.items()
            if not self._served
            or (refusal.reason != "no_room" and any(weights[slot.index] for slot in owner.slots))
        )
        return list(dict.fromkeys(reported))

    def run(self, progress: Progress | None = None) -> FillSimulation:
        """Run until no group fits."""
        if self._owners:
            self._skip_laps()
        while self._owners:
            self._run_round()
            if progress:
                progress(self.written, max(self.written, self._room))
        return self

    def groups(self, until: float = math.inf) -> Batches:
        """Return the groups of the rounds that wrote the first `until` bytes."""
        skipped, rounds = self._rounds_before(until)
        columns = self.pool.tier.scheme.width + 2
        later = (np.asarray(each.batches, np.int32).reshape(-1, columns) for each in rounds)
        return np.vstack([np.empty((0, columns), np.int32), *self._as_planned(skipped), *later])

    def uncounted_sets(self, until: float) -> int:
        """Return the most sets of `m + 1` disks that batches leave out of `groups(until)`.

        Placed one by one, each group would have its own stand-ins and advance its chain.
        """
        (skipped, rounds), scheme = self._rounds_before(until), self.pool.tier.scheme
        turns = skipped + len(rounds)
        period = self.chooser.chains.period if turns else 0
        left_out = min(period, turns * self.batch_size) - min(period, turns)
        on_plan = int(left_out) * len(self.pool.owners) * math.comb(scheme.width, scheme.m + 1)
        return on_plan + sum(each.uncounted_sets for each in rounds)

    def _rounds_before(self, until: float) -> tuple[int, list[_Round]]:
        """Return how many skipped rounds, and which later ones, began before `until` bytes."""
        skipped_bytes = self.written - sum(each.written for each in self._rounds)
        if 0 < until < skipped_bytes:
            return math.ceil(self._skipped * until / skipped_bytes), []
        starts = accumulate((each.written for each in self._rounds), initial=skipped_bytes)
        return self._skipped * (until > 0), self._rounds[: bisect_left(list(starts), until)]

    def _as_planned(self, rounds: int) -> Iterator[Batches]:
        """Yield the first rounds, lap by lap. If chains repeat, a row stands for its repeats."""
        if not rounds:
            return
        chains, width = self.chooser.chains, self.pool.tier.scheme.width
        lap, cycle = chains.lap_length, rounds + 1
        if chains.period < math.inf:
            cycle = math.lcm(int(chains.period), lap)
        for times, length in (rounds // cycle, cycle), (1, rounds % cycle):
            for first in range(0, length, lap) if times else ():
                in_lap = [chains.round(n) for n in range(first, min(first + lap, length))]
                rows = np.empty((len(chains.owners), len(in_lap), width + 2), np.int32)
                rows[..., :width] = np.reshape(in_lap, (len(in_lap), -1, width)).swapaxes(0, 1)
                rows[..., width:] = self._whole_extents, times * self.batch_size
                yield rows.reshape(-1, width + 2)

    def _skip_laps(self) -> None:
        """Go past the laps that every disk has room for, without placing each of their groups."""
        chooser, chains, tier = self.chooser, self.chooser.chains, self.pool.tier
        if not chains.knows_loads or self._owners != set(chains.owners):
            return
        size, loads = self.batch_size * tier.member_bytes, cache(chains.loads)
        pairs = zip(self._ample, chooser.used, strict=True)
        spare = [max(0, ample - used) // size for ample, used in pairs]

        def too_many(laps: int) -> bool:
            return any(members > spare[index] for index, members in loads(laps).items())

        groups = len(self._owners) * chains.lap_length * self.batch_size  # In a lap.
        lap_bytes = groups * tier.scheme.width * tier.member_bytes
        most = self._room // lap_bytes
        # In an even pool only the last lap or two are too many, so those are tried first.
        if laps := first_true(too_many, 1, most + 1, most) - 1:
            for index, members in loads(laps).items():
                chooser.charge([index], members * size)
            self.by_extents[self._whole_extents] = laps * groups
            self.written, self._skipped = laps * lap_bytes, laps * chains.lap_length

    def _run_round(self) -> None:
        """Give each owner a turn."""
        chooser, chains, tier = self.chooser, self.chooser.chains, self.pool.tier
        used, ample, member_bytes = chooser.used, self._ample, self._member_bytes
        n, most = self._skipped + len(self._rounds), self.batch_size
        batches, slices, uncounted = list[int](), 0, 0
        for owner, planned in zip(chains.owners, chains.in_groups(chains.round(n)), strict=True):
            if owner not in self._owners:
                continue
            indexes, extents, count = planned, self._whole_extents, 1
            spare = min([ample[index] - used[index] for index in indexes])
            if spare < 0:  # So it is for any disk that is unavailable.
                indexes = self._with_stand_ins(owner, planned)
                if not indexes:
                    self._owners.remove(owner)
                    continue
                spare = min([ample[index] - used[index] for index in indexes])
            if spare < 0:
                extents = self._fill_nearly_full(itemgetter(*indexes)(self.pool.slots))
            else:
                if most > 1:
                    count = min(most, 1 + spare // member_bytes)
                    if indexes != planned:
                        uncounted += (count - 1) * sets_with_stand_ins(
                            tier.scheme, indexes, planned
                        )
                chooser.charge(indexes, count * member_bytes)
            batches += (*indexes, extents, count)
            self.by_extents[extents] += count
            slices += extents * count
        written = slices * tier.extent_bytes * tier.scheme.width
        self._rounds.append(_Round(array("i", batches), written, uncounted))
        self.written += written

    def _with_stand_ins(self, owner: InstanceSlot, planned: tuple[int, ...]) -> tuple[int, ...]:
        """Return the slots that a group gets. There are none if it cannot be formed."""
        slots = itemgetter(*planned)(self.pool.slots)
        if self.chooser.takes_all(slots):
            return planned
        if self._has_no_disk(owner):
            return ()  # Building its refusal would scan the whole site.
        chosen = self.chooser.choose(owner, slots)
        return () if isinstance(chosen, Refusal) else tuple([slot.index for slot in chosen])

    def _refusal_of(self, owner: InstanceSlot, unavailable: DiskSlot | None) -> Refusal | None:
        """No plan decides whether a group exists (R5), so the chains are not dealt for this."""
        refusal = self.chooser.layout_refusal(owner)
        if refusal or not unavailable:
            return refusal
        if self._owners and self.pool.layout == "spread" and not self._has_no_disk(owner):
            return None  # Limits are nested, so if one group exists, any disk can start one.
        found = self.chooser.choose(owner, [unavailable] * self.pool.tier.scheme.width)
        return found if isinstance(found, Refusal) else None

    def _has_no_disk(self, owner: InstanceSlot) -> bool:
        return all(map(self.chooser.why_unavailable, owner.slots))

    def _fill_nearly_full(self, slots: Sequence[DiskSlot]) -> int:
        """Fill a group that may be sealed early because a member has no extent to give (S4)."""
        tier, chooser = self.pool.tier, self.chooser
        least = min(map(chooser.free, slots))
        extents = min(self._whole_extents, least // self._extent_bytes - unwritable_extents(tier))
        chooser.fill(slots, extents * self._extent_bytes)
        self.filled += filter(chooser.why_unavailable, slots)
        return extents
