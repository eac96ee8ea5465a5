"""The cluster's disks as the planner sees them: a topology and its pools, cached from the rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from attrs import evolve, frozen

from placement.groups.cluster.tables import ClusterTables
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.drift import Drift
from placement.groups.planning.fullness import out_of_service
from placement.groups.planning.limits import limits_of
from placement.groups.planning.pool import DiskSlot, Domain, InstanceSlot, Pool
from placement.groups.planning.replacement import FormedGroup
from placement.groups.rows import GroupRow, InstanceRow, WeightsRow
from placement.groups.shares import DiskId
from placement.groups.values import Member, OffReason
from placement.topology.positions import Position
from placement.topology.validation import check_disks
from placement.topology.values import Instance, Topology


@frozen(cache_hash=True)
class _FormedTopology(Topology):
    """A topology whose sites stay as they were at formation, whoever comes or goes (T1)."""

    fixed_sites: tuple[str, ...] = ()

    @property
    def sites(self) -> tuple[str, ...]:
        return self.fixed_sites

    def _check_disks(self) -> None:
        """`with_disks` has checked each instance that changed."""


def with_disks(state: ClusterTables, row: InstanceRow) -> Instance:
    """Return an instance with the disks that it has now, or raise `InputError` if they clash."""
    key = row.instance.name, row.incarnation
    if key not in state.checked:
        disks = (state.disks[disk] for disk in sorted(state.disks_of[key]))
        instance = evolve(row.instance, disks=[disk.disk for disk in disks if not disk.removed])
        check_disks(instance, {name: each.tier.scheme for name, each in state.tiers.items()}, ())
        state.checked[key] = instance
    return state.checked[key]


def describe(state: ClusterTables, instances: Iterable[Instance]) -> Topology:
    """Return a checked topology of these instances, with the cluster's tiers and settings."""
    tiers, settings = [state.tiers[name].tier for name in sorted(state.tiers)], state.settings
    return _FormedTopology(
        tiers, instances, settings.replication_factor, settings.storage_classes, settings.sites
    )


class PoolView:
    """One pool's chooser, and the mapping between its slots and the cluster's disks."""

    def __init__(self, state: ClusterTables, pool: Pool, disks: list[DiskId]) -> None:
        self._state = state
        self.pool, self._tier = pool, state.tiers[pool.tier.name]
        self.disks, self.slots = disks, dict(zip(disks, pool.slots, strict=True))
        self._domains = {parent.domain.labels: parent.domain for parent in pool.instances}
        self._left: dict[tuple[Domain, str], int] = {}  # Disk domains that the pool has no more.
        used = [slot.disk.size - state.free(disk) for disk, slot in self.slots.items()]
        self.chooser = Chooser(pool, used, None, self._tier.held_to_m)
        self._drift: Drift | None = None
        self._unranked: set[DiskId] = set()  # Refreshed since the drift was last asked for.
        self.reweigh()
        for disk, slot in self.slots.items():  # The topology may be older than a change of state.
            if state.health(disk) != "up" or not self.chooser.in_service(slot):
                self.refresh(disk)

    @cached_property
    def at(self) -> dict[Position, DiskSlot]:
        return {slot.position: slot for slot in self.pool.slots}

    def reweigh(self) -> None:
        """Take up the recorded weights. A disk that came since then has its whole size."""
        self.weights = self._state.weights.get((self.pool.site, self.pool.tier.name))
        recorded, self._drift = dict(self.weights.weights if self.weights else ()), None
        self.chooser.reweigh([recorded.get(d) or slot.weight for d, slot in self.slots.items()])

    def refresh(self, disk: DiskId) -> None:
        state, slot = self._state, self.slots[disk]
        row = state.disks[disk]
        why = out_of_service(state.instance_of(row).instance.state, row.disk.state)
        self.chooser.update(slot, row.disk.size - state.free(disk), why)
        self._unranked.add(disk)

    def _written(self, slot: DiskSlot) -> int | None:
        """Return the bytes that a disk has got since the weights, if writes can use it."""
        state, disk = self._state, self.disks[slot.index]
        free = state.free(disk)
        for_writes = free - self.chooser.reserved[slot.index]
        if for_writes < self.pool.tier.joining_bytes or state.health(disk) != "up":
            return None
        return self.chooser.weights[slot.index] - free + state.expected[disk]

    @property
    def drift(self) -> Drift:
        """Ask only if the pool's layout is not refused."""
        if self._drift:
            for disk in self._unranked:
                slot, online = self.slots[disk], disk.instance in self._state.online
                self._drift.update(slot, self._written(slot), online=online)
        else:
            loads = ((slot, self._written(slot)) for slot in self.pool.slots)
            written = {slot: load for slot, load in loads if load is not None}
            self._drift = Drift(self.chooser, written, self._state.online & self.pool.owners.keys())
        self._unranked.clear()
        return self._drift

    @property
    def is_on_course(self) -> bool:
        """Equal disks under owners that keep in step are even by C3, so their plan stands."""
        lengths = self._state.chain_lengths[self.pool.site, self.pool.tier.name]
        in_step = len(lengths) <= 2 and max(lengths, default=0) - min(lengths, default=0) <= 1
        return in_step and self.drift.is_on_course()

    def weights_now(self) -> WeightsRow:
        """Return each disk's free bytes."""
        state = self._state
        return self._weights({d: state.free(d) - state.expected[d] for d in self.slots})

    def weights_when_empty(self) -> WeightsRow:
        """Return the weights under which writes keep the disks equally full."""
        return self._weights({disk: slot.weight for disk, slot in self.slots.items()})

    def _weights(self, free: dict[DiskId, int]) -> WeightsRow:
        """A disk that must be left has the least weight there is."""
        weights = ((d, 1 if self._state.must_leave(d) else max(1, free[d])) for d in free)
        return WeightsRow(self.pool.site, self.pool.tier.name, tuple(weights))

    def weighs_lost(self, slots: Iterable[DiskSlot]) -> bool:
        """Whether one of these disks must be left, and still has the weight of a working one."""
        weights, state = self.chooser.weights, self._state
        return any(weights[s.index] > 1 and state.must_leave(self.disks[s.index]) for s in slots)

    @property
    def owners_members(self) -> int:
        """The members of a new group that must lie on its owner's disks (G2, L2)."""
        return 1 if self.pool.layout == "spread" else self.pool.tier.scheme.width

    def owners_by_room(self) -> Sequence[str]:
        if self.chooser.refusal:
            return [name for name in self.pool.owners if name in self._state.online]
        return self.drift.owners

    def is_ahead(self, owner: str) -> bool:
        slot = self.pool.owners.get(owner)
        if not slot or self.chooser.refusal:
            return False
        return self.drift.is_ahead(slot) and not self.is_on_course

    def why_unavailable(self, slot: DiskSlot | None) -> OffReason | None:
        return self.chooser.why_unavailable(slot) if slot else "position_removed"

    def _slot_of(self, disk: DiskId) -> DiskSlot:
        """Return a member's slot. A disk that has left the topology still takes up its domain."""
        if disk in self.slots:
            return self.slots[disk]
        row = self._state.disks[disk]
        parent = self._state.instance_of(row)
        # A domain that has left the pool gets no labels, so that the chooser seeks no slot in it.
        domain = self._domains.setdefault(parent.instance.domain, Domain(-1, labels=()))
        unused = self._left.setdefault((domain, row.disk.bay), len(self.disks) + len(self._left))
        disk_domain = domain.disk_domains.get(row.disk.bay, unused)
        vacancy = InstanceSlot(-1, parent.position, parent.instance, domain)
        member = Member(disk.instance, disk.name)
        return DiskSlot(
            -1, self._state.position(disk), member, row.disk, vacancy, domain, disk_domain
        )

    def home_of(self, group: GroupRow) -> InstanceSlot | None:
        """Return the instance that an `instance` group stays on: its members', or its owner."""
        left = (disk.instance for disk in group.members if self._state.health(disk) != "lost")
        return self.pool.owners.get(next(left, group.owner or ""))

    def formed(self, group: GroupRow) -> FormedGroup:
        """Return a group as the chooser sees it."""
        state, positions = self._state, group.intended
        earlier = next((each for each in self._tier.earlier if group.id < each.until_group), None)
        limits = self.chooser.limits
        if earlier:
            limits = limits_of(self.pool, earlier.tier, earlier.held_to_m)
        going = (move.share for move in group.moves if not move.withdrawn)
        return FormedGroup(
            self.chooser,
            group.layout,
            self.home_of(group),
            [self._slot_of(disk) for disk in group.members],
            {i for i, disk in enumerate(group.members) if state.health(disk) == "lost"},
            [self.at.get(position) for position in positions],
            limits,
            state.member_bytes(group),
            {share.fragment: self._slot_of(share.disk) for share in going},
            [self._slot_of(move.share.disk) for move in group.moves if move.withdrawn],
        )


class TopologyCache:
    """The topology of the cluster's sites, and its pools as they are needed."""

    def __init__(self, state: ClusterTables, earlier: TopologyCache | None) -> None:
        self._state = state
        everyone = [state.instances[key] for key in sorted(state.instances)]
        rows = [row for row in everyone if row.instance.site in state.settings.sites]
        instances = [with_disks(state, row) for row in rows]
        self.topology = describe(state, instances)
        self._positions = [row.position for row in rows]
        self._incarnations = {
            id(each): row.incarnation for each, row in zip(instances, rows, strict=True)
        }
        self._pools: dict[tuple[str, str], PoolView] = {}
        # The last view of each pool, until a new one has taken over its unchanged instances.
        self._outdated: dict[tuple[str, str], PoolView] = (
            earlier._outdated | earlier._pools if earlier else {}
        )

    def layout(self, site: str, tier: str) -> PoolView:
        """Return a pool whose disks' health and fullness may be out of date."""
        if (site, tier) not in self._pools:
            self._pools[site, tier] = self._build(site, tier)
        return self._pools[site, tier]

    def _build(self, site: str, tier: str) -> PoolView:
        state, old = self._state, self._outdated.pop((site, tier), None)
        kept = {id(each.instance): each.slots for each in old.pool.instances} if old else {}
        pool = Pool(self.topology, site, state.tiers[tier].tier, self._positions, kept)
        disks: list[DiskId] = []
        for each in pool.instances:
            if old and (slots := kept.get(id(each.instance))):
                disks += old.disks[slots[0].index : slots[-1].index + 1]
            else:
                own = state.disks_of[each.instance.name, self._incarnations[id(each.instance)]]
                ids = {disk.name: disk for disk in own if not state.disks[disk].removed}
                disks += [ids[slot.disk.name] for slot in each.slots]
        return PoolView(state, pool, disks)

    def pool(self, site: str, tier: str) -> PoolView:
        touched = self._state.touched_disks
        for view in self._pools.values() if touched else ():
            for disk in view.slots.keys() & touched:
                view.refresh(disk)
        touched.clear()
        view = self.layout(site, tier)
        if view.weights is not self._state.weights.get((site, tier)):
            view.reweigh()
        return view
