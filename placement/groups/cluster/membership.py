"""The events that change instances, disks and tiers."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count

from attrs import evolve

from placement._util.errors import require_whole
from placement.groups import events
from placement.groups.actions import Log
from placement.groups.cluster.allocations import resend
from placement.groups.cluster.formation import lift_stops, record_tiers
from placement.groups.cluster.lifecycle import advance_formation, reconcile_all
from placement.groups.cluster.limits import advise_limits, record_limits
from placement.groups.cluster.pools import describe, with_disks
from placement.groups.cluster.state import ClusterState
from placement.groups.rows import DiskRow, InstanceRow, SettingsRow, TierRow
from placement.groups.shares import DiskId, EventError
from placement.topology.positions import Position, instance_positions, replication_factor
from placement.topology.tiers import Tier
from placement.topology.validation import MAX_DISKS
from placement.topology.values import Instance, Topology


def form(state: ClusterState, event: events.Form) -> None:
    topology = event.topology
    if state.settings.sites:
        if _is_registered(state, topology):
            return
        raise EventError(
            "the cluster exists already; change it with Joined, DiskAdded and the like"
        )
    factor = replication_factor(topology)
    state.put(None, SettingsRow(topology.sites, factor, topology.storage_classes))
    for tier in topology.tiers:
        state.put(None, TierRow(tier))
    placed = zip(topology.instances, instance_positions(topology), strict=True)
    for instance, position in sorted(placed, key=lambda pair: pair[0].state != "expelled"):
        _register(state, instance, position)
    record_tiers(state, checked=False)
    advance_formation(state)


def _is_registered(state: ClusterState, topology: Topology) -> bool:
    """Whether the cluster has or had all that a topology names, in whatever state of health."""
    instances = {evolve(row.instance, state="online") for row in state.instances.values()}
    tiers = {_as_given(row.tier) for row in state.tiers.values()}
    disks = {(row.id.instance, evolve(row.disk, state="active")) for row in state.disks.values()}
    return (
        topology.sites == state.settings.sites
        and replication_factor(topology) == state.settings.replication_factor
        and set(topology.storage_classes) <= set(state.settings.storage_classes)
        and set(topology.tiers) <= tiers | {row.tier for row in state.tiers.values()}
        and all(
            evolve(each, disks=(), state="online") in instances
            and all((each.name, evolve(disk, state="active")) in disks for disk in each.disks)
            for each in topology.instances
        )
    )


def _as_given(tier: Tier) -> Tier:
    """Return a stored tier as a description from before the setting `small_block` now gives it."""
    return evolve(tier, small_block=Tier(tier.name, tier.scheme).small_block)


def joined(state: ClusterState, event: events.Joined) -> None:
    instance = event.instance
    known = state.instances.get((instance.name, event.incarnation))
    if known and known is state.live.get(instance.name):
        own = (state.disks[disk].disk for disk in state.disks_of[instance.name, known.incarnation])
        had = {evolve(disk, state="active") for disk in own}
        same_disks = all(evolve(disk, state="active") in had for disk in instance.disks)
        if same_disks and known.instance == evolve(instance, disks=(), state=known.instance.state):
            return
        raise EventError(f"{instance.name} has joined already, with another description")
    _require_next(instance.name, event.incarnation, next_instance(state, instance.name))
    if instance.name in state.live or instance.state == "expelled":
        raise EventError(
            f"only a live instance can join, and only under a free name: {instance.name}"
        )
    record_limits(state)  # Release 0.1 recorded none.
    position = _position_for(state, instance)
    for old in list(state.instances.values()):
        if old.retired and (old.instance.site, old.position) == (instance.site, position):
            state.put(old, evolve(old, retired=False))
    row = _register(state, instance, position)
    check_topology(state)
    state.out.review(instance.name)
    reconcile_disks(state, row, state.disks_of[instance.name, row.incarnation], better=True)
    advise_limits(state)


def instance_changed(state: ClusterState, event: events.InstanceChanged) -> None:
    old = state.incarnation(event.name, event.incarnation)
    if old.instance.state == event.state:
        return
    if old.instance.state == "expelled":
        raise EventError(f"incarnation {event.incarnation} of {event.name} is expelled for good")
    row = evolve(old, instance=evolve(old.instance, state=event.state))
    state.put(old, row)
    if event.state == "expelled":
        check_topology(state)
        reconcile_all(state, list(state.groups_of(event.name)))
        state.out.review(event.name)
    elif event.state == "online":
        state.out.review(event.name, *state.groups_of(event.name))
    disks = state.disks_of[event.name, event.incarnation]
    reconcile_disks(state, row, disks, better=event.state == "online")


def disk_added(state: ClusterState, event: events.DiskAdded) -> None:
    instance, disk = state.instance(event.instance), event.disk
    known = state.disks.get(DiskId(event.instance, disk.name, event.incarnation))
    present = known and state.health(known.id) != "lost"
    if known and present and known.disk == evolve(disk, state=known.disk.state):
        return
    expected = next_disk(state, event.instance, disk.name)
    _require_next(f"{event.instance}/{disk.name}", event.incarnation, expected.incarnation)
    for other in sorted(state.disks_of[event.instance, instance.incarnation]):
        row = state.disks[other]
        clashes = other.name == disk.name or (row.disk.tier, row.disk.bay) == (disk.tier, disk.bay)
        if clashes and row.disk.state == "failed" and not row.removed:
            state.put(row, evolve(row, removed=True))
    state.put(None, DiskRow(expected, instance.incarnation, disk))
    # Only this instance is checked, and the pool is left to be built when a group needs it.
    with_disks(state, instance)
    if len(state.disks) > MAX_DISKS:
        check_topology(state)
    state.out.review(event.instance)
    reconcile_disks(state, instance, [expected], better=True)


def disk_changed(state: ClusterState, event: events.DiskChanged) -> None:
    old = state.disk(event.disk)
    limit = None if event.state == "active" else old.limit
    row = evolve(old, disk=evolve(old.disk, state=event.state), limit=limit)
    if row == old:
        return
    state.require_not_lost(old.id)
    state.put(old, row)
    reconcile_disks(state, state.instance_of(row), [row.id], better=event.state == "active")


def retry_disk(state: ClusterState, event: events.RetryDisk) -> None:
    row = state.disk(event.disk)
    if row.limit is not None and state.health(row.id) != "lost":
        state.put(row, evolve(row, limit=None))
        reconcile_disks(state, state.instance_of(row), [row.id], better=True)


def disk_removed(state: ClusterState, event: events.DiskRemoved) -> None:
    row = state.disk(event.disk)
    if not row.removed:
        state.put(row, evolve(row, removed=True))
        check_topology(state)
        reconcile_disks(state, state.instance_of(row), [row.id], better=False)


def tier_added(state: ClusterState, event: events.TierAdded) -> None:
    tier, known = event.tier, state.tiers.get(event.tier.name)
    if known and known.subdomains is not None:
        if tier not in (known.tier, _as_given(known.tier)):
            raise EventError(f"tier {tier.name!r} is recorded, so change it with TierChanged")
    elif not known or known.tier != tier:
        state.put(known, TierRow(tier))
    added = ((name, tier.name) for name in event.storage_classes)
    classes = {*state.settings.storage_classes, *added}
    state.put(state.settings, evolve(state.settings, storage_classes=tuple(sorted(classes))))
    check_topology(state)
    record_tiers(state)


def check_topology(state: ClusterState) -> None:
    """Raise `InputError` unless the rows make a valid topology, other sites' instances included."""
    if len(state.topology().instances) < len(state.instances):
        describe(state, [with_disks(state, row) for row in state.instances.values()])


def reconcile_disks(
    state: ClusterState, instance: InstanceRow, disks: Iterable[DiskId], *, better: bool
) -> None:
    """Do what follows from a change to some disks of one instance.

    A change for the `better` may be what degraded and ownerless groups are waiting for.
    """
    if better or instance.instance.state == "expelled":  # That may change the layout back (L4).
        lift_stops(state, instance.instance.site, None)
    groups: set[int] = set()
    for disk in sorted(disks):
        groups.update(state.groups_on[disk])
        if state.health(disk) == "lost":
            _log_losses(state, disk)
            for pending in state.pending_on(disk):
                groups.add(pending.share.group)
                state.drop(pending)
        else:
            resend(state, disk)
        if better:
            groups |= state.stuck[instance.instance.site, state.disks[disk].disk.tier]
    reconcile_all(state, groups | state.groups_of(None) if better else groups)
    for group in groups & state.groups.keys():
        if state.groups[group].state in ("new", "active") or state.groups[group].moves:
            state.out.review(state.groups[group].owner, group)
    record_tiers(state)
    record_limits(state)
    advance_formation(state)


def _log_losses(state: ClusterState, disk: DiskId) -> None:
    for group in (state.groups[each] for each in state.groups_on[disk]):
        lost = [each for each in group.members if group.in_use and state.health(each) == "lost"]
        if disk in lost and len(lost) > state.sizes(group).tier.scheme.m:
            outcome = "objects that were not rebuilt in time cannot be read from it"
            state.out.actions.append(Log(f"{group.name} has lost {len(lost)} members: {outcome}"))


def _register(state: ClusterState, instance: Instance, position: Position) -> InstanceRow:
    row = InstanceRow(evolve(instance, disks=()), next_instance(state, instance.name), position)
    state.put(None, row)
    for disk in instance.disks:
        state.put(None, DiskRow(next_disk(state, instance.name, disk.name), row.incarnation, disk))
    return row


def next_instance(state: ClusterState, name: str) -> int:
    return next(number for number in count() if (name, number) not in state.instances)


def next_disk(state: ClusterState, instance: str, name: str) -> DiskId:
    return next(
        disk for number in count() if (disk := DiskId(instance, name, number)) not in state.disks
    )


def _require_next(name: str, incarnation: int, expected: int) -> None:
    require_whole("incarnation", incarnation, 0)
    if incarnation != expected:
        raise EventError(f"a new {name} would be incarnation {expected}, not {incarnation}")


def _position_for(state: ClusterState, instance: Instance) -> Position:
    """Return a newcomer's position (P1, P3). Nobody else's ever changes."""
    peers = [
        row
        for row in state.instances.values()
        if (row.instance.site, row.instance.replicaset) == (instance.site, instance.replicaset)
    ]
    taken = {row.position: row.instance.name for row in peers if row.instance.state != "expelled"}
    bare, numbered = Position(instance.replicaset), Position(instance.replicaset, instance.number)
    all_numbered = len(state.settings.sites) == 1 and state.settings.replication_factor > 1
    bare_is_open = not peers or bare in {row.position for row in peers} - taken.keys()
    position = bare if bare_is_open and not all_numbered else numbered
    if position in taken:
        raise EventError(
            f"{instance.name} would take position {position}, which {taken[position]} holds"
        )
    return position
