"""The one place where disks are picked: for new groups, stand-ins and replacements.

A stand-in for an unavailable slot keeps the limits, spreads the group as widely as it can, is least
full, and comes first by position (C7). The limits are nested, so taking one stand-in at a time
completes a group whenever that is possible at all (R5).
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple, get_args

from placement.groups.planning.chains import Chains, InstanceChains, PlannedMembers, SpreadChains
from placement.groups.planning.fullness import ChosenMembers, Fullness, out_of_service
from placement.groups.planning.limits import Limits, disk_domains, keepable, limits_of, room
from placement.groups.planning.pool import DiskSlot, InstanceSlot, Pool
from placement.groups.planning.refusals import owner_refusal, pool_refusal, shortage
from placement.groups.planning.reserve import reserved_bytes
from placement.groups.values import Group, OffReason, Refusal

_GRAVEST_FIRST: tuple[OffReason, ...] = get_args(OffReason)


def gravest(reasons: Iterable[OffReason]) -> OffReason:
    """Return the reason that a group reports when its members have several."""
    return min(reasons, key=_GRAVEST_FIRST.index)


class _Service(NamedTuple):
    """What the disks in service offer, full or not: a new group's limits, and its most members."""

    disk_domains: int
    limits: Limits
    room: int


class Chooser:
    """Picks slots in one pool.

    Its disks start with the `used` bytes, or else the topology's. Its chains follow the `weights`,
    or else the topology's free space. The labels `held_to_m` are those that a running cluster has
    recorded (L6); without them they are all that the pool can keep.
    """

    def __init__(
        self,
        pool: Pool,
        used: Iterable[int] | None = None,
        weights: Sequence[int] | None = None,
        held_to_m: Collection[str] | None = None,
    ) -> None:
        self.pool = pool
        self.weights = weights or [slot.weight for slot in pool.slots]
        self.keepable = keepable(pool, held_to_m or ()) if pool.layout == "spread" else ()
        self.limits = limits_of(pool, pool.tier, self.keepable if held_to_m is None else held_to_m)
        self.plan_limits = limits_of(pool, pool.tier, self.keepable)
        self.refusal = pool_refusal(pool, self.limits)
        self.used = list(used or (slot.disk.used for slot in pool.slots))  # By a slot's index.
        reasons = ((s, out_of_service(s.parent.instance.state, s.disk.state)) for s in pool.slots)
        self._out_of_service = {slot: why for slot, why in reasons if why}
        self._kept_up: list[Fullness] = []
        self._fullness = self._fullness_of([slot.disk.size for slot in pool.slots])
        self._width, self._joining = pool.tier.scheme.width, pool.tier.joining_bytes
        self._offer: _Service | None = None

    @cached_property
    def chains(self) -> Chains:
        """The planned members. Ask only if there is no `refusal`."""
        if self.pool.layout == "instance":
            return InstanceChains(self.pool, self.weights)
        return SpreadChains(self.pool, self.plan_limits, self.weights)

    def reweigh(self, weights: Sequence[int]) -> None:
        """Let the chains follow other weights from now on."""
        self.weights = weights
        self.__dict__.pop("chains", None)

    @cached_property
    def reserved(self) -> list[int]:
        """Each disk's part of the repair reserve, by its slot's index."""
        return reserved_bytes(self.pool)

    @cached_property
    def _beside_reserve(self) -> Fullness:
        pairs = zip(self.pool.slots, self.reserved, strict=True)
        return self._fullness_of([slot.disk.size - reserved for slot, reserved in pairs])

    def _fullness_of(self, usable: Sequence[int]) -> Fullness:
        self._kept_up.append(Fullness(self.pool, self.used, usable, self._out_of_service))
        return self._kept_up[-1]

    @contextmanager
    def leaving_reserve(self) -> Iterator[None]:
        """Within this, the repair reserve does not count as free. It is for writes (S8)."""
        outside, self._fullness = self._fullness, self._beside_reserve
        try:
            yield
        finally:
            self._fullness = outside

    def free(self, slot: DiskSlot) -> int:
        return self._fullness.free(slot)

    def why_unavailable(self, slot: DiskSlot) -> OffReason | None:
        """Return why a disk cannot join a new group (C5), or `None` if it can."""
        why = self._fullness.blocked.get(slot)
        return None if why == "position_full" and self.free(slot) >= self._joining else why

    def in_service(self, slot: DiskSlot) -> bool:
        """Whether a disk is available, or would be if it were not full."""
        return slot not in self._out_of_service

    def has_room(self, slot: DiskSlot, needs: int) -> bool:
        """Whether a disk could join a group, and has `needs` bytes free."""
        return self.in_service(slot) and self.free(slot) >= max(needs, self._joining)

    @property
    def limits_now(self) -> Limits:
        """The limits for a new group. They are `limits`, unless racks are out of service (L7)."""
        return self._service().limits

    def update(self, slot: DiskSlot, used: int, why: OffReason | None) -> None:
        """Set a disk's bytes in use, and why it is out of service if it is."""
        emptier, self.used[slot.index] = used < self.used[slot.index], used
        if why != self._out_of_service.get(slot):
            if why:
                self._out_of_service[slot] = why
            else:
                del self._out_of_service[slot]
            self._offer = None
        for each in self._kept_up:
            each.update(slot, emptier=emptier)

    def charge(self, indexes: Iterable[int], size: int) -> None:
        """Count `size` more bytes on these slots when ranking stand-ins. None becomes full."""
        used = self.used
        for index in indexes:
            used[index] += size

    def fill(self, slots: Collection[DiskSlot], size: int) -> None:
        """Put `size` more bytes on each of these available disks, which may then be full."""
        self.charge([slot.index for slot in slots], size)
        for each in self._kept_up:
            for slot in slots:
                each.update(slot)

    def takes_all(self, slots: Iterable[DiskSlot]) -> bool:
        """Whether all of these disks are available."""
        if self._fullness.needed != self._joining:  # An earlier search asked for more room.
            self._fullness.require(self._joining)
        return self._fullness.blocked.keys().isdisjoint(slots)

    def layout_refusal(self, owner: InstanceSlot) -> Refusal | None:
        """Return why an owner has no chain, whatever the state of the disks (R1 to R4)."""
        if not self.refusal and self.pool.layout == "instance" and len(owner.slots) < self._width:
            return owner_refusal(self.pool, owner)
        return self.refusal

    def refusal_of(self, owner: InstanceSlot) -> Refusal | None:
        """Return why an owner can get no group now, if it cannot."""
        if refusal := self.layout_refusal(owner):
            return refusal
        first = self.choose(owner, self.chains.planned(owner, 0)[0])
        return first if isinstance(first, Refusal) else None

    def choose(
        self, owner: InstanceSlot, planned: Sequence[DiskSlot], needs: int = 0, absent: int = 0
    ) -> Sequence[DiskSlot] | Refusal:
        """Return the slots of a new group: the `planned` ones, or stand-ins where needed (C5).

        Each has room to join a group, and for `needs` bytes if that is more. If there is no other
        way, up to `absent` of them are on disks that are away (Q3).
        """

        def search() -> Sequence[DiskSlot]:
            available = self._fullness.blocked.keys().isdisjoint(planned)
            return planned if available else self._substitute(owner, planned, 0)

        found = self._with_room(search, needs) or (
            absent and self._substitute(owner, planned, absent)
        )
        return found or self.shortage(owner)

    def group(
        self, owner: InstanceSlot, n: int, planned: PlannedMembers, slots: Sequence[DiskSlot]
    ) -> Group:
        """Return the value for a group on the slots that `choose` has just given."""
        pool, (wanted, members, positions) = self.pool, planned
        identity = pool.site, pool.tier.name, owner.instance.name, n, pool.layout
        off = tuple([i for i, slot in enumerate(slots) if slot is not wanted[i]])
        if not off:
            return Group(*identity, members, positions)
        why = gravest(self._fullness.blocked.get(wanted[i], "reformable") for i in off)
        return Group(*identity, tuple([slot.member for slot in slots]), positions, off, why)

    def emptiest_of(self, slots: Iterable[DiskSlot], chosen: ChosenMembers) -> DiskSlot | None:
        """Return the emptiest of these disks that shares no disk domain (G3)."""
        fit = (slot for slot in slots if slot.disk_domain not in chosen.disk_domains)
        return min(fit, key=self._fullness.rank, default=None)

    def stand_in(self, chosen: ChosenMembers, limits: Limits, needs: int) -> DiskSlot | None:
        """Return the best disk for one more member of a spread group (C7)."""

        def search() -> Sequence[DiskSlot]:
            slot = self._fullness.best(chosen, limits)
            return [slot] if slot else []

        found = self._with_room(search, needs)
        return found[0] if found else None

    def domains_in_service(self, home: InstanceSlot | None) -> int:
        """Count the disk domains, full or not, of one instance or else of the whole pool (F2)."""
        if home:
            return sum(map(self.in_service, home.slots))
        return self._service().disk_domains

    def shortage(self, owner: InstanceSlot) -> Refusal:
        """Blame failed and absent disks if they alone explain a shortage, else full ones."""
        pool, fullness, spread = self.pool, self._fullness, self.pool.layout == "spread"
        limits = self.limits_now
        if spread and (have := self._service().room) < self._width:
            return shortage(pool, have, full=False)
        if (have := self.domains_in_service(owner)) < (1 if spread else self._width):
            return shortage(pool, have, full=False, owner=owner)
        chosen = ChosenMembers(())
        for have in range(self._width) if spread else ():
            if not (slot := fullness.best(chosen, limits)):
                return shortage(pool, have, full=True)
            chosen.add((slot,))
        have = sum(slot not in fullness.blocked for slot in owner.slots)
        return shortage(pool, have, full=True, owner=owner)

    def _service(self) -> _Service:
        """Racks' limits rise as far as disks out of service demand, never for full ones (L7)."""
        pool = self.pool
        if not self._offer:
            offered = disk_domains(filterfalse(self._out_of_service.__contains__, pool.slots))
            limits = self.limits
            for level in range(len(limits) - 1):
                # A level gives way only as far as it must, even if those inside it had no limit.
                inside = (*[self._width] * (len(limits) - level - 2), limits[-1])
                for limit in range(limits[level], self._width + 1):
                    limits = (*limits[:level], limit, *limits[level + 1 :])
                    if room(pool.root, (*limits[: level + 1], *inside), offered) >= self._width:
                        break
            fit = room(pool.root, limits, offered)
            self._offer = _Service(offered.total(), limits, fit)
        return self._offer

    def _with_room(
        self, search: Callable[[], Sequence[DiskSlot]], needs: int
    ) -> Sequence[DiskSlot]:
        """Changing what counts as full visits every disk, so it is done only when it matters."""
        fullness, needs = self._fullness, max(needs, self._joining)
        if needs < fullness.needed:
            fullness.require(needs)
        found = search()
        if needs > fullness.needed and min(map(fullness.free, found), default=0) < needs:
            fullness.require(needs)
            found = search()
        return found

    def _substitute(
        self, owner: InstanceSlot, planned: Sequence[DiskSlot], absent: int
    ) -> list[DiskSlot]:
        fullness, blocked = self._fullness, self._fullness.blocked
        kept = {fragment: slot for fragment, slot in enumerate(planned) if slot not in blocked}
        if 0 not in kept:
            # G2: if every disk of the owner clashes with another member, that member gives way.
            taken = {slot.disk_domain for slot in kept.values()}
            own = sorted((slot for slot in owner.slots if slot not in blocked), key=fullness.rank)
            first = min(own, key=lambda slot: slot.disk_domain in taken, default=None)
            if first is None:
                return []
            kept = {i: slot for i, slot in kept.items() if slot.disk_domain != first.disk_domain}
            kept[0] = first
        chosen, limits = ChosenMembers(kept.values()), self.limits_now
        for fragment, wanted in enumerate(planned):
            if fragment in kept:
                continue
            if self.pool.layout == "spread":
                slot = fullness.best(chosen, limits)
            else:
                slot = self.emptiest_of(filterfalse(blocked.__contains__, owner.slots), chosen)
            if slot is None and absent:
                slot, absent = self._away(owner, wanted, chosen, limits), absent - 1
            if slot is None:
                return []
            kept[fragment] = slot
            if len(kept) < len(planned):
                chosen.add((slot,))
        return [kept[fragment] for fragment in range(len(planned))]

    def _away(
        self, owner: InstanceSlot, planned: DiskSlot, chosen: ChosenMembers, limits: Limits
    ) -> DiskSlot | None:
        """Return the planned disk or else the best other one, among those that are only away."""
        fullness = self._fullness
        away = [
            slot
            for slot, why in fullness.blocked.items()
            if why == "held_back" and fullness.free(slot) >= fullness.needed
        ]
        if self.pool.layout == "spread":
            away = [slot for slot in away if slot.domain.labels and chosen.admits(slot, limits)]
        else:
            away = [
                s for s in away if s.parent is owner and s.disk_domain not in chosen.disk_domains
            ]
        return min(
            away,
            key=lambda s: (chosen.crowding(s), s is not planned, fullness.rank(s)),
            default=None,
        )
