"""Whether a stored cluster row fits those loaded before it."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from placement.groups import rows
from placement.groups.cluster.allocations import pending_for
from placement.groups.cluster.state import ClusterState


def _instance(state: ClusterState, row: rows.InstanceRow) -> bool:
    clash = row.instance.state != "expelled" and row.instance.name in state.live
    clash |= (row.instance.name, row.incarnation) in state.instances
    return bool(state.tiers) and not (clash or row.instance.disks or row.position.subdomain)


def _disk(state: ClusterState, row: rows.DiskRow) -> bool:
    known = (row.id.instance, row.holder) in state.instances and row.disk.tier in state.tiers
    return known and row.id.name == row.disk.name and row.id not in state.disks


def _chain(state: ClusterState, row: rows.ChainRow) -> bool:
    fresh = (row.site, row.tier, row.position) not in state.chains
    return fresh and row.tier in state.tiers and row.length > 0 and not row.position.subdomain


def _is_new_pool(
    state: ClusterState, row: rows.WeightsRow | rows.BalanceRow, table: Container[tuple[str, str]]
) -> bool:
    known = row.site in state.settings.sites and row.tier in state.tiers
    return known and (row.site, row.tier) not in table


def _group(state: ClusterState, row: rows.GroupRow) -> bool:
    known = row.tier in state.tiers and row.site in state.settings.sites
    if row.id in state.groups or not known:
        return False
    fragments = range(state.sizes(row).tier.scheme.width)
    moved = [move.share for move in row.moves]
    serials = [*row.serials, *[share.serial for share in moved]]
    return (
        0 <= row.id < state.settings.next_group
        and len(row.members) == len(row.serials) == len(row.intended) == len(fragments)
        and state.disks.keys() >= set(row.disks)
        and all(share.group == row.id and share.fragment in fragments for share in moved)
        and all(fragment in fragments for fragment in row.off_position)
        and len(set(serials)) == len(serials)
        and max(serials) < row.next_serial
        and row.n >= 0
        and row.asked.covers(row.extents)
        and min(row.extents.large, row.extents.small) >= 0
        and not (row.state == "new" and (row.site, row.tier, row.chain) in state.forming)
    )


def _allocation(state: ClusterState, row: rows.PendingAllocationRow) -> bool:
    group = state.groups.get(row.share.group)
    known = group and group.tier == row.tier and row.share.disk in state.disks
    return bool(known and not pending_for(state, row.share))


# Each type refers only to those before it.
FITS: dict[type, Callable[[ClusterState, Any], bool]] = {
    rows.SettingsRow: lambda state, row: (
        bool(row.sites and not state.settings.sites) and row.next_group >= 0
    ),
    rows.TierRow: lambda state, row: (
        bool(state.settings.sites) and row.tier.name not in state.tiers
    ),
    rows.InstanceRow: _instance,
    rows.DiskRow: _disk,
    rows.ChainRow: _chain,
    rows.StoppedRow: lambda state, row: (
        row.tier in state.tiers and (row.site, row.tier, row.owner) not in state.stops
    ),
    rows.WeightsRow: lambda state, row: (
        _is_new_pool(state, row, state.weights) and all(weight > 0 for _, weight in row.weights)
    ),
    rows.BalanceRow: lambda state, row: _is_new_pool(state, row, state.balances),
    rows.GroupRow: _group,
    rows.PendingAllocationRow: _allocation,
}
