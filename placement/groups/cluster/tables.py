"""The cluster's rows, their indexes, and what follows from them about each disk."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from placement.groups.blocks import Geometry
from placement.groups.rows import (
    BalanceRow,
    ChainRow,
    DiskRow,
    GroupRow,
    InstanceRow,
    PendingAllocationRow,
    Row,
    SettingsRow,
    StoppedRow,
    TierRow,
    WeightsRow,
)
from placement.groups.shares import DiskId, EventError
from placement.groups.transaction import Key, Tables, Transaction, set_row
from placement.groups.view import Health
from placement.topology.positions import Position
from placement.topology.values import Instance

ChainKey = tuple[str, str, Position]
GroupWatcher = Callable[[GroupRow | None, GroupRow | None], None]
_NO_SETTINGS = SettingsRow((), 0, ())


class ClusterTables(Tables):
    """Each of the `watchers` hears of every change to a group's row, also when it is undone."""

    def __init__(self, out: Transaction) -> None:
        self.out = out
        self.watchers: list[GroupWatcher] = []
        self.settings = _NO_SETTINGS
        self.tiers: dict[str, TierRow] = {}
        self.instances: dict[tuple[str, int], InstanceRow] = {}
        self.disks: dict[DiskId, DiskRow] = {}
        self.chains: dict[ChainKey, ChainRow] = {}
        self.stops: dict[tuple[str, str, str | None], StoppedRow] = {}
        self.weights: dict[tuple[str, str], WeightsRow] = {}
        self.balances: dict[tuple[str, str], BalanceRow] = {}
        self.groups: dict[int, GroupRow] = {}
        self.pending: dict[int, dict[int, PendingAllocationRow]] = {}  # By group and serial.

        self.geometry: dict[str, Geometry] = {}
        self._classes: dict[str, Geometry] = {}  # By storage class, as far as asked for.
        self.live: dict[str, InstanceRow] = {}
        self.online: set[str] = set()
        self.retired: set[tuple[str, Position]] = set()
        self.disks_of: defaultdict[tuple[str, int], set[DiskId]] = defaultdict(set)
        # Instances with their disks, once those are checked and until one of their rows changes.
        self.checked: dict[tuple[str, int], Instance] = {}
        self.groups_on: defaultdict[DiskId, list[int]] = defaultdict(list)  # Sorted.
        self.given: defaultdict[DiskId, int] = defaultdict(int)
        self.expected: defaultdict[DiskId, int] = defaultdict(int)  # By open groups, beyond that.
        self.balancing: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        # The groups with a move, for whatever reason, that can be expected to end.
        self.moving: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        self.lent: set[int] = set()  # Opened for another owner, and not yet handed to it.
        self.chain_lengths: defaultdict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        self.forming: dict[ChainKey, int] = {}
        self.stuck: defaultdict[tuple[str, str], set[int]] = defaultdict(set)  # Wait for a disk.
        self.asymmetric: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        self.touched_disks: set[DiskId] = set()  # Since the choosers last heard of them.
        self.refusing: set[DiskId] = set()  # Those with a `limit`.
        self._health: dict[DiskId, Health] = {}
        self.health = self._health.__getitem__  # No call is made more often.
        self._owned: defaultdict[str | None, set[int]] = defaultdict(set)
        self._pending_on: defaultdict[DiskId, set[tuple[int, int]]] = defaultdict(set)

    def invalidate(self, *, topology: bool) -> None:
        """Drop what is cached about disks' health and, if that has changed too, the topology."""
        raise NotImplementedError

    def all_rows(self) -> Iterator[Row]:
        if self.settings.sites:
            yield self.settings
        tables: list[dict[Any, Any]] = [self.tiers, self.instances, self.disks, self.chains]
        tables += self.stops, self.weights, self.balances, self.groups, *self.pending.values()
        for table in tables:
            yield from table.values()

    def groups_of(self, owner: str | None) -> set[int]:
        return self._owned.get(owner, set())

    def pending_on(self, disk: DiskId) -> list[PendingAllocationRow]:
        return [self.pending[group][serial] for group, serial in sorted(self._pending_on[disk])]

    def instance(self, name: str) -> InstanceRow:
        if name not in self.live:
            raise EventError(f"there is no live instance {name!r:.80}")
        return self.live[name]

    def incarnation(self, name: str, number: int) -> InstanceRow:
        if (name, number) not in self.instances:
            raise EventError(f"there is no incarnation {number} of {name!r:.80}")
        return self.instances[name, number]

    def disk(self, disk: DiskId) -> DiskRow:
        if disk not in self.disks:
            raise EventError(f"there is no disk {disk!s:.160}")
        return self.disks[disk]

    def pools_named(self, site: str | None, tier: str | None) -> list[tuple[str, str]]:
        """Return each site and tier, or those with the given names."""
        sites, tiers = self.settings.sites, sorted(self.tiers)
        for what, name, known in ("site", site, sites), ("tier", tier, tiers):
            if name is not None and name not in known:
                raise EventError(f"there is no {what} {name!r:.80}")
        return [(s, t) for s in sites for t in tiers if site in (None, s) and tier in (None, t)]

    def instance_of(self, disk: DiskRow) -> InstanceRow:
        return self.instances[disk.id.instance, disk.holder]

    def position(self, disk: DiskId) -> Position:
        row = self.disks[disk]
        place = self.instance_of(row).position
        return Position(place.replicaset, place.number, row.disk.bay)

    def _health_of(self, row: DiskRow) -> Health:
        instance, state = self.instance_of(row).instance.state, row.disk.state
        if row.removed or state == "failed" or instance == "expelled":
            return "lost"
        if instance == "offline" or state in ("maintenance", "unreachable"):
            return "away"
        return "draining" if state == "draining" else "up"

    def require_not_lost(self, disk: DiskId) -> None:
        if self.health(disk) == "lost":
            raise EventError(f"disk {disk} is lost for good; add its replacement with DiskAdded")

    def must_leave(self, disk: DiskId) -> bool:
        """Whether members on this disk are to be replaced (F1)."""
        health = self.health(disk)
        return health != "up" and (health == "lost" or self.disks[disk].disk.state == "draining")

    def is_retired(self, group: GroupRow, fragment: int) -> bool:
        """Whether a member's intended position has been given up for good."""
        position = group.intended[fragment]
        return (group.site, Position(position.replicaset, position.number)) in self.retired

    def leaving(self, group: GroupRow) -> list[int]:
        """Return the members to replace: those, and any that cannot catch up with the group."""
        pending = self.pending.get(group.id, {}).values()
        behind = [row.share.disk for row in pending if row.refused and row.lagging]
        return [
            fragment
            for fragment, disk in enumerate(group.members)
            if disk in behind or (self.health(disk) != "up" and self.must_leave(disk))
        ]

    def free(self, disk: DiskId) -> int:
        """Return the bytes that a disk can still give."""
        row = self.disks[disk]
        size = row.disk.size - row.disk.used
        return (size if row.limit is None else min(size, row.limit)) - self.given[disk]

    def sizes(self, group: GroupRow) -> Geometry:
        """Return the sizes that a group was formed with."""
        return self.geometry[group.tier].of(group.id)

    def extent_bytes(self, row: PendingAllocationRow) -> int:
        return self.geometry[row.tier].of(row.share.group).extent_bytes

    def member_bytes(self, group: GroupRow) -> int:
        """Return the bytes that a group has asked of each member."""
        return group.asked.total * self.sizes(group).extent_bytes

    def _settings(self, _: SettingsRow, old: SettingsRow | None, new: SettingsRow | None) -> None:
        self.settings = new or _NO_SETTINGS
        if not (old and new and old.storage_classes == new.storage_classes):
            self._classes.clear()
            self.invalidate(topology=True)

    def _tier(self, row: TierRow, old: TierRow | None, new: TierRow | None) -> None:
        self._classes.clear()
        self.invalidate(topology=True)
        if old and not (new and new.tier.scheme == old.tier.scheme):
            self.checked.clear()
        set_row(self.tiers, row.tier.name, new)
        if new:
            sizes, first_group = None, 0
            for earlier in new.earlier:
                sizes, first_group = Geometry(earlier.tier, sizes, first_group), earlier.until_group
            self.geometry[new.tier.name] = Geometry(new.tier, sizes, first_group)
            for group in self.groups.values() if old and old.tier != new.tier else ():
                for watcher in self.watchers:
                    watcher(group, group)
        else:
            del self.geometry[row.tier.name]

    def _instance(self, row: InstanceRow, old: InstanceRow | None, new: InstanceRow | None) -> None:
        name, place = row.instance.name, (row.instance.site, row.position)
        was_live, is_live = (each and each.instance.state != "expelled" for each in (old, new))
        relabelled = old and old.instance.failure_domain != row.instance.failure_domain
        self.invalidate(topology=bool(relabelled or not (was_live and is_live)))
        self.checked.pop((name, row.incarnation), None)
        set_row(self.instances, (name, row.incarnation), new)
        if was_live or is_live:
            set_row(self.live, name, new if is_live else None)
            _include(self.online, name, is_live and row.instance.state == "online")
        if row.retired or (old and old.retired):
            _include(self.retired, place, new and new.retired)
        for disk in self.disks_of[name, row.incarnation]:
            self._health[disk] = self._health_of(self.disks[disk])
            self.touched_disks.add(disk)

    def _disk(self, row: DiskRow, old: DiskRow | None, new: DiskRow | None) -> None:
        same = old and new and (old.removed, old.disk.size) == (new.removed, new.disk.size)
        self.invalidate(topology=not same)
        self.checked.pop((row.id.instance, row.holder), None)
        set_row(self.disks, row.id, new)
        set_row(self._health, row.id, self._health_of(new) if new else None)
        _include(self.disks_of[row.id.instance, row.holder], row.id, new)
        _include(self.refusing, row.id, new and new.limit is not None)
        self.touched_disks.add(row.id)

    def _chain(self, row: ChainRow, old: ChainRow | None, new: ChainRow | None) -> None:
        set_row(self.chains, (row.site, row.tier, row.position), new)
        if old:
            self.chain_lengths[old.site, old.tier] -= Counter([old.length])
        if new:
            self.chain_lengths[new.site, new.tier][new.length] += 1

    def _stopped(self, row: StoppedRow, _: Row | None, new: StoppedRow | None) -> None:
        set_row(self.stops, (row.site, row.tier, row.owner), new)

    def _weights(self, row: WeightsRow, _: Row | None, new: WeightsRow | None) -> None:
        set_row(self.weights, (row.site, row.tier), new)

    def _balance(self, row: BalanceRow, _: Row | None, new: BalanceRow | None) -> None:
        set_row(self.balances, (row.site, row.tier), new)

    def _group(self, row: GroupRow, old: GroupRow | None, new: GroupRow | None) -> None:
        set_row(self.groups, row.id, new)
        if old:
            for index in self._sets_with(old):
                index.remove(old.id)
            if old.state == "new":
                del self.forming[old.site, old.tier, old.chain]
        if new:
            for index in self._sets_with(new):
                index.add(new.id)
            if new.state == "new":
                self.forming[new.site, new.tier, new.chain] = new.id
        self._count_on_disks(
            old if old and old.state != "draining" else None,
            new if new and new.state != "draining" else None,
        )
        for watcher in self.watchers:
            watcher(old, new)

    def _sets_with(self, group: GroupRow) -> Iterator[set[int]]:
        """Yield the indexes that a group belongs in."""
        yield self._owned[group.owner]
        if group.state == "draining":
            return
        pool = group.site, group.tier
        if group.moves:
            if any(move.balancing and not move.blocked for move in group.moves):
                yield self.balancing[pool]
            if group.owner and not all(move.withdrawn or move.blocked for move in group.moves):
                yield self.moving[pool]
        if group.shortage or group.exposed:
            yield self.stuck[pool]
        if group.off_position:
            yield self.asymmetric[pool]
        if group.opened_for:
            yield self.lent

    def _count_on_disks(self, old: GroupRow | None, new: GroupRow | None) -> None:
        """Touch only the disks whose load changes, as the choosers must then rank them anew."""
        left, joined = list(old.disks if old else ()), list(new.disks if new else ())
        if old and new and (old.state, old.asked) == (new.state, new.asked):
            for disk in old.disks:
                if disk in joined:
                    left.remove(disk)
                    joined.remove(disk)
        if old and left:
            self._charge(old, left, -1)
        if new and joined:
            self._charge(new, joined, 1)

    def _charge(self, group: GroupRow, disks: list[DiskId], sign: int) -> None:
        size = self.member_bytes(group)
        self.touched_disks.update(disks)
        for disk in disks:
            self.given[disk] += sign * size
            if sign > 0:
                insort(self.groups_on[disk], group.id)
            else:
                del self.groups_on[disk][bisect_left(self.groups_on[disk], group.id)]
        if group.state != "sealed":
            # An open group may fill up or stay as it is, so it is taken to end half full.
            to_come = max(0, self.sizes(group).tier.member_bytes // 2 - size)
            for disk in disks:
                self.expected[disk] += sign * to_come

    def _allocation(
        self,
        row: PendingAllocationRow,
        old: PendingAllocationRow | None,
        new: PendingAllocationRow | None,
    ) -> None:
        if row.lagging or (old and old.lagging):
            self.invalidate(topology=False)
        share = row.share
        set_row(of_group := self.pending.setdefault(share.group, {}), share.serial, new)
        if not of_group:
            del self.pending[share.group]
        _include(self._pending_on[share.disk], (share.group, share.serial), new)
        for each, sign in (old, -1), (new, 1):
            if each and each.change < 0:  # Extents count as given until they are back.
                self.given[share.disk] -= sign * each.change * self.extent_bytes(each)
                self.touched_disks.add(share.disk)

    indexers: ClassVar = {
        SettingsRow: _settings,
        TierRow: _tier,
        InstanceRow: _instance,
        DiskRow: _disk,
        ChainRow: _chain,
        StoppedRow: _stopped,
        WeightsRow: _weights,
        BalanceRow: _balance,
        GroupRow: _group,
        PendingAllocationRow: _allocation,
    }


def _include(index: set[Key], key: Key, belongs: object) -> None:
    if belongs:
        index.add(key)
    else:
        index.discard(key)
