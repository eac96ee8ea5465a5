"""How far a running cluster's disks have drifted from their fair shares, and what to do (C8).

The chains fill disks evenly if all owners write alike. When they do not, a new group's planned
members are exchanged for disks that have fallen behind, and an owner whose own disks are ahead
passes its writes on.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from math import fsum, inf
from typing import Generic, TypeVar
from zlib import crc32

from placement.groups.planning.chooser import Chooser
from placement.groups.planning.pool import DiskSlot, InstanceSlot, Pool
from placement.groups.planning.weights import (
    ONE,
    ROUNDING,
    Path,
    can_exchange,
    instance_shares,
    spread_shares,
)

# A disk's tolerance is this part of its size, or one member if that is more. It is a third of the
# 1.5 points that fill may differ by, since a disk strays both ways and groups fill unseen.
TOLERANCES_PER_DISK = 200
# The rest are in tolerances.
OWNER_AHEAD = 0.2  # Small, as member 0 stays on its owner whatever the other disks' state.
LEAST_GAIN = 0.25  # A smaller gap between two disks is not worth leaving the plan for.
ON_COURSE = 2  # What is left to the plan, where that is more than a lap's members of one disk.
STALE = 6  # Exchanges have not kept up, so the weights no longer describe the pool.
CATCHING_UP = 0.25  # Nor do they if a disk is behind by this part of the room that it has left.
JITTER = 1  # In members. With less, a large pool rebuilds no faster than a random one.
FREED_PARTS = 100  # The weights lack freed space, so they are recorded anew after this part of all.
CANDIDATES = 128  # Disks tried for one member, so that a group costs the same in any pool.

Item = TypeVar("Item")


def tolerances(pool: Pool) -> list[int]:
    member = max(pool.tier.member_bytes, pool.tier.joining_bytes)
    return [max(member, slot.disk.size // TOLERANCES_PER_DISK) for slot in pool.slots]


class FairShares:
    """Each disk's share of a pool's members, if every owner wrote as much as suits its disks."""

    def __init__(self, chooser: Chooser, weights: Sequence[int]) -> None:
        pool, tier = chooser.pool, chooser.pool.tier
        self.shares = [0] * len(pool.slots)  # Only their ratios have a meaning.
        self.paths: dict[DiskSlot, Path] = {}
        if pool.layout == "spread":
            trees = [spread_shares(pool, chooser.plan_limits, weights)]
        else:
            owners = [each for each in pool.instances if not chooser.layout_refusal(each)]
            trees = [instance_shares(each, tier.scheme.width, weights) for each in owners]
        for tree in trees:
            for slot, path in tree.paths():
                self.paths[slot] = path
                self.shares[slot.index] = path[-1].share * tree.weight // ONE
        self.member = max(tier.member_bytes, tier.joining_bytes)
        self.tolerances = tolerances(pool)


class Ranking(Generic[Item]):
    """Items in the `order` of their keys, of which no two are equal."""

    def __init__(self, keys: dict[Item, tuple[float, ...]]) -> None:
        self.keys = keys
        self.order = sorted(keys, key=keys.__getitem__)

    def put(self, item: Item, key: tuple[float, ...] | None) -> None:
        keys, order = self.keys, self.order
        if item in keys:
            del order[bisect_left(order, keys[item], key=keys.__getitem__)]
            del keys[item]
        if key:
            keys[item] = key
            insort(order, item, key=keys.__getitem__)


class Drift:
    """The bytes `written` to each available disk since the weights were recorded, beside its share.

    Disks and online owners are ranked by when they would fall one tolerance behind. That does not
    depend on the others, so a write moves only its own disks. Sums are whole numbers, so the order
    of updates leaves no trace.
    """

    def __init__(
        self, chooser: Chooser, written: Mapping[DiskSlot, int], online: Iterable[str]
    ) -> None:
        self._pool, self._fair = chooser.pool, FairShares(chooser, chooser.weights)
        self._chooser, self._equal = chooser, len(set(chooser.weights)) == 1
        self._written = {slot: written[slot] for slot in self._fair.paths if slot in written}
        self._bytes = sum(self._written.values())
        self._most_freed = sum(slot.disk.size for slot in self._pool.slots) // FREED_PARTS
        self._shares = sum(self._fair.shares[slot.index] for slot in self._written)
        self._disks = Ranking({slot: self._key(slot) for slot in self._written})
        owners = [self._pool.owners[name] for name in online]
        self._owners = Ranking({o.instance.name: self._owners_key(o) for o in owners})

    def update(self, slot: DiskSlot, written: int | None, *, online: bool) -> None:
        """Set a disk's bytes, or `None` if it is unavailable, and whether its owner is online."""
        owner, share = slot.parent, self._fair.shares[slot.index]
        name, written = owner.instance.name, written if slot in self._fair.paths else None
        if written == self._written.get(slot) and online == (name in self._owners.keys):
            return  # Most allocations were expected, and so are counted already.
        if slot in self._written:
            self._bytes -= self._written.pop(slot)
            self._shares -= share
        if written is not None:
            self._written[slot] = written
            self._bytes += written
            self._shares += share
        self._disks.put(slot, None if written is None else self._key(slot))
        if not owner.vacant:
            self._owners.put(name, self._owners_key(owner) if online else None)

    @property
    def owners(self) -> Sequence[str]:
        """The online owners, first those whose disks are furthest behind."""
        return self._owners.order

    def is_ahead(self, owner: InstanceSlot) -> bool:
        """Whether member 0 of its groups alone gives an owner's disks more than their share."""
        own = [self._ahead(slot) for slot in owner.slots if slot in self._written]
        # Unlike `sum`, `fsum` rounds alike in every Python version (P4).
        return fsum(own) > OWNER_AHEAD * len(own) and not self.is_stale(owner.slots)

    def is_stale(self, slots: Iterable[DiskSlot]) -> bool:
        """Whether freed space, one of these disks, or the first or last, calls for new weights."""
        return self._bytes < -self._most_freed or any(
            not -self._most_behind(slot) <= self._ahead(slot) <= STALE
            for slot in self._with_extremes(slots)
        )

    def _most_behind(self, slot: DiskSlot) -> float:
        """A disk with little room left must get its greater share in time to fill with the rest."""
        room = self._chooser.weights[slot.index] - self._written[slot]
        return min(STALE, max(1, CATCHING_UP * room / self._fair.tolerances[slot.index]))

    def is_on_course(self) -> bool:
        """Whether the disks are equal, and no further apart than they can be within a lap."""
        lap = self._pool.tier.scheme.width * self._fair.member
        return self._equal and all(
            abs(self._ahead(slot)) <= max(ON_COURSE, lap / self._fair.tolerances[slot.index])
            for slot in self._with_extremes(())
        )

    def corrected(self, planned: Sequence[DiskSlot]) -> list[DiskSlot]:
        """Return the planned members, with those that are ahead exchanged for others."""
        slots, paths, pool = list(planned), self._fair.paths, self._pool
        wide = pool.layout == "spread" and pool.tier.scatter == "wide"
        counts = Counter(node for slot in slots for node in paths[slot])
        available = [i for i, slot in enumerate(slots) if slot in self._written]
        for fragment in sorted(available, key=lambda i: -self._ahead(slots[i])):
            old = slots[fragment]
            taken = {slot.disk_domain for slot in slots if slot is not old}
            beside = sorted(filter(self._written.__contains__, old.parent.slots), key=self._ahead)
            # Member 0 stays on its owner (G2).
            anywhere = self._disks.order[:CANDIDATES] if wide and fragment else []
            for candidates in anywhere, beside:
                fit = (
                    new
                    for new in takewhile(partial(self._worth_exchanging, old), candidates)
                    if new.disk_domain not in taken
                    # A rack at its limit could never make up for a member that it gave away.
                    and can_exchange(counts, paths[old], paths[new], ROUNDING)
                )
                if new := next(fit, None):
                    counts.subtract(paths[old])
                    counts.update(paths[new])
                    slots[fragment] = new
                    break
        return slots

    def _worth_exchanging(self, old: DiskSlot, new: DiskSlot) -> bool:
        """Whether one of the two is within a member of its tolerance, and they are far apart."""
        step = self._fair.member / self._fair.tolerances[old.index]
        ahead, behind = self._ahead(old), self._ahead(new)
        return max(ahead, -behind) + step > 1 and ahead - behind > LEAST_GAIN

    def _ahead(self, slot: DiskSlot) -> float:
        """Return a disk's bytes above its share of all that was written, in tolerances."""
        due = self._bytes * self._fair.shares[slot.index] / (self._shares or inf)
        return (self._written[slot] - due) / self._fair.tolerances[slot.index]

    def _key(self, slot: DiskSlot) -> tuple[float, ...]:
        """Add jitter that changes with each write, or equal disks would share group after group."""
        jitter = crc32(b"%d %d" % (self._written[slot], slot.index)) / (1 << 32)
        return self._due([slot], jitter * JITTER * self._fair.member), slot.index

    def _owners_key(self, owner: InstanceSlot) -> tuple[float, ...]:
        """One without room for a member comes last, though its rack's share may be far behind."""
        weights, reserved = self._chooser.weights, self._chooser.reserved
        full = all(
            weights[slot.index] - reserved[slot.index] - self._written[slot] < self._fair.member
            for slot in filter(self._written.__contains__, owner.slots)
        )
        return full, self._due(owner.slots), owner.rank

    def _due(self, slots: Iterable[DiskSlot], load: float = 0) -> float:
        fair, written, share = self._fair, self._written, 0
        for slot in filter(written.__contains__, slots):
            load += written[slot] + fair.tolerances[slot.index]
            share += fair.shares[slot.index]
        return load / share if share else inf

    def _with_extremes(self, slots: Iterable[DiskSlot]) -> list[DiskSlot]:
        order = self._disks.order
        return [*filter(self._written.__contains__, slots), *order[:1], *order[-1:]]
