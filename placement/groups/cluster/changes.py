"""The administrator's changes to a disk's size, a host's place, a position or a tier."""

from __future__ import annotations

from operator import attrgetter

from attrs import evolve

from placement._util.sizes import format_size
from placement.groups import events
from placement.groups.cluster.formation import lift_stops
from placement.groups.cluster.lifecycle import reconcile, reconcile_all
from placement.groups.cluster.limits import advise_limits, record_limits
from placement.groups.cluster.membership import check_topology, reconcile_disks, tier_added
from placement.groups.cluster.replacement import with_intended
from placement.groups.cluster.state import ClusterState
from placement.groups.rows import EarlierTier, GroupRow
from placement.groups.shares import EventError
from placement.topology.tiers import Tier

# These settings say how a group's bytes lie on its disks, so it keeps them for life.
_format_of = attrgetter(
    "scheme", "code", "stripe_size", "small_block", "extent_size", "pg_size_max", "spare_extents"
)


def disk_resized(state: ClusterState, event: events.DiskResized) -> None:
    old = state.disk(event.disk)
    if old.disk.size == event.size:
        return
    state.require_not_lost(old.id)
    if event.size < (holds := old.disk.used + state.given[old.id]):
        raise EventError(
            f"disk {old.id} holds {format_size(holds)}, which {format_size(event.size)} would not; "
            "drain it first"
        )
    state.put(old, evolve(old, disk=evolve(old.disk, size=event.size), limit=None))
    reconcile_disks(state, state.instance_of(old), [old.id], better=True)


def relabelled(state: ClusterState, event: events.Relabelled) -> None:
    moved = []
    for old in map(state.instance, dict.fromkeys(event.instances)):
        new = evolve(old, instance=evolve(old.instance, failure_domain=event.failure_domain))
        if new.instance.site != old.instance.site:
            raise EventError(f"{old.instance.name} cannot leave site {old.instance.site} (T1)")
        if new != old:
            record_limits(state)
            state.put(old, new)
            moved.append(new)
    check_topology(state)
    disks = {row: state.disks_of[row.instance.name, row.incarnation] for row in moved}
    groups = {group for own in disks.values() for disk in own for group in state.groups_on[disk]}
    for group in sorted(groups):
        _require_domains(state, state.groups[group])
    reconcile_all(state, groups, relabelled=True)
    for row, own in disks.items():
        reconcile_disks(state, row, own, better=True)
    advise_limits(state)


def _require_domains(state: ClusterState, group: GroupRow) -> None:
    """G3 is never given up, and a spread group must know which of its members fail together."""
    first: dict[object, int] = {}
    for share in group.shares:
        row = state.disks[share.disk]
        domain = state.instance_of(row).instance.domain
        if group.layout == "spread" and not domain:
            raise EventError(f"{share.disk.instance} is in spread groups, so it needs a domain")
        if first.setdefault((domain, row.disk.bay), share.fragment) != share.fragment:
            raise EventError(
                f"{share.disk} would share a disk domain with another member of group {group.id}; "
                "drain it first"
            )


def retired(state: ClusterState, event: events.Retired) -> None:
    row = state.incarnation(event.name, event.incarnation)
    place = row.instance.site, row.position
    holders = [
        each for each in state.instances.values() if (each.instance.site, each.position) == place
    ]
    for each in holders:
        if each.instance.state != "expelled":
            name = each.instance.name
            raise EventError(f"{name} holds position {row.position}; drain and expel it first")
    if place in state.retired:
        return
    state.put(row, evolve(row, retired=True))
    for each in holders:
        for disk in sorted(state.disks_of[each.instance.name, each.incarnation]):
            if not state.disks[disk].removed:
                state.put(state.disks[disk], evolve(state.disks[disk], removed=True))
    check_topology(state)
    for pool in state.pools_named(None, None):
        for group in [state.groups[each] for each in sorted(state.asymmetric[pool])]:
            intended = list(group.intended)
            for fragment in group.off_position:
                position = state.position(group.members[fragment])
                if state.is_retired(group, fragment) and position not in intended:
                    intended[fragment] = position
            reconcile(state, with_intended(state, group, intended))
    reconcile_all(state, list(state.groups_of(None)))
    reconcile_disks(state, state.instances[event.name, event.incarnation], (), better=False)


def tier_changed(state: ClusterState, event: events.TierChanged) -> None:
    tier = event.tier
    if tier.name not in state.tiers:
        raise EventError(f"there is no tier {tier.name!r:.80}; add it with TierAdded")
    if state.tiers[tier.name].subdomains is None or state.tiers[tier.name].tier == tier:
        tier_added(state, events.TierAdded(tier))
        return
    record_limits(state)
    old = state.tiers[tier.name]
    row = evolve(old, tier=tier)
    if _format_of(tier) != _format_of(old.tier):
        earlier = EarlierTier(old.tier, old.held_to_m or (), state.settings.next_group)
        row = evolve(row, earlier=(*old.earlier, earlier))
    if tier.scheme != old.tier.scheme:
        row = evolve(row, held_to_m=None, advised=())
    state.put(old, evolve(row, earlier=tuple(_with_limits(each, tier) for each in row.earlier)))
    check_topology(state)
    record_limits(state)
    advise_limits(state)
    lift_stops(state, None, tier.name)
    groups = [group for group in state.groups.values() if group.tier == tier.name]
    reconcile_all(state, [group.id for group in groups], relabelled=True)
    for group in groups:
        if group.state == "active":
            state.out.review(group.owner, group.id)
    for owner in state.live:
        state.out.review(owner)


def _with_limits(earlier: EarlierTier, tier: Tier) -> EarlierTier:
    """Limits are chosen for a scheme, so they hold for all of its groups and for no others."""
    if earlier.tier.scheme != tier.scheme:
        return earlier
    return evolve(earlier, tier=evolve(earlier.tier, max_members=tier.max_members))
