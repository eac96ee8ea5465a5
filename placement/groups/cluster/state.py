"""The cluster's state: its tables, their caches, and the answers that `ClusterView` promises."""

from __future__ import annotations

from collections.abc import Sequence

from placement.groups.actions import Allocate, Release
from placement.groups.blocks import Geometry
from placement.groups.cluster.pools import PoolView, TopologyCache
from placement.groups.cluster.tables import ClusterTables
from placement.groups.rows import GroupRow, InstanceRow, PendingAllocationRow
from placement.groups.shares import DiskId, Extents
from placement.groups.transaction import Transaction
from placement.groups.view import WITHIN_REACH, Availability, counted_shares
from placement.topology.values import Topology

MAX_CACHED_GROUPS = 4096


class ClusterState(ClusterTables):
    """What the handler of a `ClusterEvent` works on."""

    def __init__(self, out: Transaction) -> None:
        super().__init__(out)
        self._cache: TopologyCache | None = None
        self._outdated = False
        self._available: dict[int, Availability] = {}

    def invalidate(self, *, topology: bool) -> None:
        self._available.clear()
        if topology:
            self._outdated = True  # The next cache takes over what has not changed.

    def _cached(self) -> TopologyCache:
        if self._outdated or not self._cache:
            self._cache, self._outdated = TopologyCache(self, self._cache), False
        return self._cache

    @property
    def sites(self) -> tuple[str, ...]:
        return self.settings.sites

    @property
    def next_group(self) -> int:
        return self.settings.next_group

    def topology(self) -> Topology:
        """Return the topology of the cluster's sites, or raise `InputError` if it is not valid."""
        return self._cached().topology

    def pool(self, site: str, tier: str) -> PoolView:
        """Return a pool, up to date with every disk's health and fullness."""
        return self._cached().pool(site, tier)

    def storage_class(self, name: str) -> Geometry:
        """Return the sizes of the tier that a storage class picks."""
        if name not in self._classes:
            self._classes[name] = self.geometry[self.topology().tier_of_class(name).name]
        return self._classes[name]

    def recorded_tiers(self, owner: InstanceRow) -> set[str]:
        """Return the tiers that make groups (T2) and that an instance has disks in."""
        disks = (self.disks[disk] for disk in self.disks_of[owner.instance.name, owner.incarnation])
        tiers = {row.disk.tier for row in disks if not row.removed}
        return {tier for tier in tiers if self.tiers[tier].subdomains is not None}

    def chain_length(self, owner: InstanceRow, tier: str) -> int:
        """Return the number of an owner's next group (C1)."""
        chain = self.chains.get((owner.instance.site, tier, owner.position))
        return chain.length if chain else 0

    def forming_group(self, owner: InstanceRow, tier: str) -> GroupRow | None:
        """Return the group of an owner's chain that is still `new`, if there is one."""
        return self.groups.get(self.forming.get((owner.instance.site, tier, owner.position), -1))

    def allocating(self, group: GroupRow) -> list[PendingAllocationRow]:
        """Return the allocations, unanswered or refused, that a group waits for."""
        rows = [row for row in self.pending.get(group.id, {}).values() if row.change > 0]
        if group.without_absent:
            return [row for row in rows if self.health(row.share.disk) != "away"]
        return rows

    def was_refused(self, group: GroupRow) -> bool:
        """Whether a disk has refused extents that a group waits for."""
        return any(row.refused for row in self.allocating(group))

    def can_give(self, group: GroupRow, extents: Extents, from_reserve: bool = False) -> bool:
        """Whether every share of a group is on a working disk with room to grow to `extents`."""
        size = (extents.total - group.asked.total) * self.sizes(group).extent_bytes
        absent_too = group.without_absent and self.availability(group).quorum
        working = ("up", "away") if absent_too else ("up",)
        return all(
            self.health(disk) in working
            and self.free(disk) - (0 if from_reserve else self.reserved(disk)) >= size
            for disk in group.disks
        )

    def reserved(self, disk: DiskId) -> int:
        """Return the bytes that writes leave free on a disk (S8)."""
        row = self.disks[disk]
        view = self._cached().layout(self.instance_of(row).instance.site, row.disk.tier)
        return view.chooser.reserved[view.slots[disk].index] if disk in view.slots else 0

    def is_stopped(self, owner: InstanceRow, tier: str) -> bool:
        """Whether an owner was refused a group, and nothing has changed for the better since."""
        site, stops = owner.instance.site, self.stops if self.settings.formed else {}
        return (site, tier, None) in stops or (site, tier, owner.instance.name) in stops

    def refusing_disks(self, owner: InstanceRow) -> list[DiskId]:
        """Return an instance's working disks that count as full for having refused extents."""
        disks = self.refusing & self.disks_of[owner.instance.name, owner.incarnation]
        return sorted(disk for disk in disks if self.health(disk) != "lost")

    def owners_by_room(self, site: str, tier: str) -> Sequence[str]:
        """Return a pool's online owners, first those whose disks are furthest behind (C8)."""
        return self.pool(site, tier).owners_by_room() if site in self.settings.sites else ()

    def has_disks_for(self, owner: InstanceRow, tier: str) -> bool:
        """Whether an instance has the working disks, full or not, that a new group needs of it."""
        view = self.pool(owner.instance.site, tier)
        home = view.pool.owners.get(owner.instance.name)
        return home is not None and view.chooser.domains_in_service(home) >= view.owners_members

    def has_room_for_group(self, owner: InstanceRow, tier: str, extents: Extents) -> bool:
        """Whether those disks are also within reach, and have these extents for a write."""
        view = self.pool(owner.instance.site, tier)
        home, chooser = view.pool.owners.get(owner.instance.name), view.chooser
        size = extents.total * view.pool.tier.extent_bytes
        slots = home.slots if home else ()
        roomy = sum(chooser.has_room(slot, size + chooser.reserved[slot.index]) for slot in slots)
        return roomy >= view.owners_members

    def opened_for(self, owner: str, tier: str) -> bool:
        """Whether an online instance is opening a group for this owner."""
        lent = (self.groups[group] for group in self.lent)
        return any((g.opened_for, g.tier) == (owner, tier) and g.owner in self.online for g in lent)

    def is_ahead(self, owner: InstanceRow, tier: str) -> bool:
        """Whether an owner's disks are so far ahead that another should take its writes."""
        site = owner.instance.site
        running = self.settings.formed and site in self.settings.sites
        if not running or self.forming_group(owner, tier):
            return False
        return self.pool(site, tier).is_ahead(owner.instance.name)

    def action_for(self, row: PendingAllocationRow) -> Allocate | Release:
        if row.change <= 0:
            return Release(row.share, row.extents)
        return Allocate(row.share, row.extents, self.extent_bytes(row))

    def unanswered(self, owner: InstanceRow) -> list[Allocate | Release]:
        """Return the actions that an instance's disks still owe, unless they are away."""
        disks = sorted(self.disks_of[owner.instance.name, owner.incarnation])
        present = (disk for disk in disks if self.health(disk) != "away")
        return [self.action_for(row) for disk in present for row in self.pending_on(disk)]

    def availability(self, group: GroupRow) -> Availability:
        """Return what can be reached of a group."""
        known = self._available.get(group.id)
        if known and known.group is group:
            return known
        if len(self._available) >= MAX_CACHED_GROUPS:
            self._available.clear()
        unready = [move.share.serial for move in group.moves if not move.ready]
        found = [(s, self.health(s.disk)) for s in group.shares if s.serial not in unready]
        shares = readable = tuple([share for share, health in found if health in WITHIN_REACH])
        if lagging := [row.share for row in self.pending.get(group.id, {}).values() if row.lagging]:
            shares = tuple(share for share in readable if share not in lagging)
        _, members = counted_shares(group, {share.serial for share in shares})
        quorum = members >= self.sizes(group).quorum
        away = any(health == "away" for _, health in found) and not (
            group.without_absent and quorum
        )
        self._available[group.id] = Availability(group, shares, readable, members, quorum, away)
        return self._available[group.id]
