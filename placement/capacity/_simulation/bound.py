"""The most that any placement could store under the same limits and overheads.

A slice is one extent on each member of a group. Over `s` slices a disk domain gives at most `s`
extents (G3), and a domain or a rack at most its limit times `s` (L3, L6). These limits are nested,
so `s` slices exist exactly when the disks' capped extents add up to `(k + m) * s`.

A part that holds at most `n` members of a group gives, over any number of slices, exactly what
some `n` disk domains would. Those stand for it in the part around it, so a change to one host is
worked out along its path to the site.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence

from placement.capacity._simulation.packing import stripes_in
from placement.groups.planning.limits import Limits
from placement.groups.planning.pool import DiskSlot, Domain, Enclosure, InstanceSlot, Pool


class CapacityBound:
    """The upper bound on what a pool can store, if its disks give so many `extents` each."""

    def __init__(self, pool: Pool, limits: Limits, extents: Sequence[int]) -> None:
        self._pool, self._limits, self.extents = pool, limits, extents
        self._parts: dict[Enclosure | InstanceSlot, Part] = {}
        cells = pool.owners.values() if pool.layout == "instance" else [pool.root]
        self.slices = sum(self._add(cell).slices for cell in cells)

    @property
    def stripes(self) -> int:
        """The most stripes that fit in the slices.

        A full group may leave the tail of its last extent empty, but one that is sealed early does
        not. Only a disk that fills up seals a group early, so each disk causes at most one.
        """
        tier = self._pool.tier
        whole = tier.member_bytes // tier.extent_bytes
        early = min(self.slices, sum(map(bool, self.extents)) * (whole - 1))
        packed = early * (tier.extent_bytes // tier.large_block)
        return packed + (self.slices - early) * stripes_in(tier, whole) // whole

    def slices_without(self, slots: Sequence[DiskSlot], taken: int = 0) -> int:
        """Return the slices that are sure to be left without these disks and `taken` extents."""
        gone, slices = set(slots), self.slices
        homes: set[Domain | InstanceSlot] = {
            s.parent if self._pool.layout == "instance" else s.domain for s in slots
        }
        changed: dict[Enclosure | InstanceSlot, list[int]] = {
            at: Part(self._parts[at].limit, self._disk_domains(at, gone)).levelled
            for at in homes
            if at in self._parts
        }
        while changed:
            before: defaultdict[Enclosure, list[int]] = defaultdict(list)
            after: defaultdict[Enclosure, list[int]] = defaultdict(list)
            for at, levelled in changed.items():
                if isinstance(at, Enclosure) and at.parent:
                    before[at.parent] += self._parts[at].levelled
                    after[at.parent] += levelled
                else:
                    slices += levelled[-1] - self._parts[at].slices
            changed = {
                at: self._parts[at].exchanged(before[at], after[at], 0 if at.parent else taken)
                for at in before
            }
        return slices - taken * (self._pool.layout == "instance")

    def _add(self, at: Enclosure | InstanceSlot) -> Part:
        limit = self._pool.tier.scheme.width
        if isinstance(at, Enclosure) and at.parent:
            limit = self._limits[at.level]
        if isinstance(at, Domain | InstanceSlot):
            extents = self._disk_domains(at, ())
        else:
            extents = (each for child in at.children for each in self._add(child).levelled)
        self._parts[at] = Part(limit, extents)
        return self._parts[at]

    def _disk_domains(self, at: Domain | InstanceSlot, gone: Container[DiskSlot]) -> Iterable[int]:
        extents: defaultdict[int, int] = defaultdict(int)
        for slot in at.slots:
            if slot not in gone:
                extents[slot.disk_domain] += self.extents[slot.index]
        return extents.values()


class Part:
    """Disk domains of so many `extents`, which hold at most `limit` members of a group together.

    `levelled` has the extents of the `limit` disk domains that stand for them, the largest first.
    """

    def __init__(self, limit: int, extents: Iterable[int]) -> None:
        self.limit, self._extents = limit, sorted(extents, reverse=True)
        self._total = sum(self._extents)
        self.levelled = self._level(self._extents, self._total)

    @property
    def slices(self) -> int:
        """The most slices in which the part gives `limit` extents."""
        return self.levelled[-1]

    def exchanged(self, old: Sequence[int], new: Sequence[int], taken: int) -> list[int]:
        """Return `levelled` with `new` extents for `old` ones, and `taken` from the smallest."""
        largest = Counter(self._extents[: self.limit + len(old)])
        largest.subtract(old)
        total = self._total - sum(old) + sum(new) - taken
        return self._level(sorted([*largest.elements(), *new], reverse=True), total)

    def _level(self, largest: Sequence[int], total: int) -> list[int]:
        """Keep the extents that are above an even share, and share out the rest of `total`."""
        kept, shares = [], self.limit
        for each in largest[: shares - 1]:
            if each * shares <= total:
                break
            kept.append(each)
            total, shares = total - each, shares - 1
        share, odd = divmod(total, shares)
        return kept + [share + 1] * odd + [share] * (shares - odd)
