"""The rules for a cluster that has nothing left to do."""

from __future__ import annotations

import math
from itertools import chain

from placement.groups.rows import (
    BalanceRow,
    GroupRow,
    ObjectRow,
    PendingAllocationRow,
    QuarantinedBlocksRow,
    WaitingRow,
)
from placement.testing.cluster.limits import around, crowded, named, relief, roomy_disks
from placement.testing.cluster.probes import has_room, writable
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.terms import site_and_domain
from placement.testing.violation import Broken


def check_rest(view: Snapshot) -> Broken:
    for pending in view.all(PendingAllocationRow):
        if not pending.refused and view.condition(disk := pending.share.disk) == "here":
            yield "S3", f"{disk} never answered about group {pending.share.group}"
    for row in view.objects.values():
        if row.state != "stored" and view.groups[row.group].owner:  # Or else its heir ends that.
            yield "Q1", f"object {row.id} is still {row.state}"
    if not view.settings.formed:
        yield "S1", "initial formation has not ended, though no disk is away"
    for balance in view.all(BalanceRow):
        if not any(move.balancing for group in view.groups.values() for move in group.moves):
            yield "F9", f"tier {balance.tier} is still balancing, and nothing moves"
    for rest in view.all(QuarantinedBlocksRow):
        if rest.until == math.inf and rest.group not in view.groups:
            yield "S4", f"blocks of drained group {rest.group} are still withheld"
    for write in view.all(WaitingRow):
        yield "S7", f"write {write.id} got neither room nor NoRoom"
    occupied = {row.group for row in view.objects.values()}
    for group in view.groups.values():
        name = f"group {group.id}"
        if group.state in ("new", "draining"):
            yield "S4", f"{name} is still {group.state}"
        elif group.owner is None:
            yield from _check_ownerless(view, group)
        elif group.state == "sealed" and group.id not in occupied:
            yield "S4", f"{name} is sealed and empty"
        else:
            yield from _check_members(view, group)
            yield from _check_exposure(view, group)
    for stored in view.stored:
        group = view.groups[stored.group]
        if group.owner and not {*stored.held}.issuperset(group.serials):
            yield from _check_rebuilt(view, group, stored)
    for group_id in view.spaces.keys() - view.groups.keys():
        yield "S4", f"the space of drained group {group_id} is still recorded"


def _check_rebuilt(view: Snapshot, group: GroupRow, row: ObjectRow) -> Broken:
    held = {share.fragment for share in group.shares if share.serial in row.held}
    lacking = [d for i, d in enumerate(group.members) if not (i in held or view.leaving(d))]
    lacking = [disk for disk in lacking if disk not in view.stranded(group)]
    copies = (each for each in chain([row], view.stored) if each.id == row.id)
    if lacking and any(view.spare(each) >= 0 for each in copies):
        yield "Q2", f"{row.key} was never rebuilt on {lacking[0]}"


def check_copies(view: Snapshot) -> Broken:
    """T4, once a site that had no room has had the time to be asked again."""
    # A copy that was being written when its group lost its owner is for the heir to end (F7).
    sites = {(row.id, view.groups[row.group].site) for row in view.objects.values()}
    whole = {row.id for row in view.stored if view.spare(row) >= 0}
    for row in view.stored:
        group = view.groups[row.group]
        for site in view.settings.sites if group.owner and row.id in whole else ():
            takers = (
                () if row.copy_on or (row.id, site) in sites else writable(view, site, group.tier)
            )
            if any(each.owner and has_room(view, each, row.size) for each in takers):
                yield "T4", f"site {site} has room for {row.id}, and no copy of it"


def check_compacted(view: Snapshot) -> Broken:
    """S9: no sealed group is half empty while its owner has a sound group with room for it."""
    for group in (each for each in view.groups.values() if each.state == "sealed" and each.owner):
        rows = [row for row in view.stored if row.group == group.id]
        space, sizes = view.spaces[group.id], view.sizes_of(group)
        live = sum((b - a) * sizes.large_block for row in rows for a, b in row.large)
        live += sum((b - a) * sizes.small_block for row in rows for a, b in row.small)
        written = space.large * sizes.large_block + space.small * sizes.small_block
        if 2 * live > written or any(view.spare(row) < 0 for row in rows):
            continue
        for taker in writable(view, group.site, group.tier):
            sound = taker.owner == group.owner and not any(map(view.leaving, taker.members))
            if sound and any(has_room(view, taker, row.size) for row in rows):
                yield "S9", f"group {group.id} is sparse, and {taker.id} has room"


def _is_needed(view: Snapshot, group: GroupRow, fragment: int) -> bool:
    """F8: a member that can be read stays while it has a damaged part of an object past repair."""
    serial = group.serials[fragment]
    return view.condition(group.members[fragment]) == "here" and any(
        row.group == group.id and serial in row.damaged and view.reachable(row) < view.k(row)
        for row in view.stored
    )


def _check_ownerless(view: Snapshot, group: GroupRow) -> Broken:
    if any(view.condition(disk) == "here" for disk in group.members):
        yield "F6", f"group {group.id} has reachable members and no owner"
    site = (r for r in view.instances.values() if site_and_domain(r.instance)[0] == group.site)
    retired = any(row.retired and row.position == group.chain for row in site)
    for at in view.places.values():
        of_pool = (at.site, at.row.disk.tier) == (group.site, group.tier) and not at.row.removed
        heir = retired or at.host.position == group.chain
        if of_pool and heir and at.host.instance.state != "expelled":
            yield "F7", f"group {group.id} has no owner, though an instance is there to take it"
            return


def _check_exposure(view: Snapshot, group: GroupRow) -> Broken:
    for where in crowded(view, group, group.members) if not group.moves else ():
        for fragment, disk in enumerate(group.members):
            inside = where in around(view, group, disk) and view.condition(disk) != "gone"
            if inside and (free := relief(view, group, fragment, disk, where)):
                yield "L7", f"group {group.id} crowds {named(where)}; {free} is free"
                return


def _check_members(view: Snapshot, group: GroupRow) -> Broken:
    moving = {move.share.fragment for move in group.moves if not move.withdrawn}
    for fragment, member in enumerate(group.members):
        if not view.leaving(member) or (fragment in moving and _is_needed(view, group, fragment)):
            continue
        if free := next(roomy_disks(view, group, fragment, {}), None):
            yield "F1", f"{member} stays in group {group.id}, though {free} is free"
            return
        if not group.shortage:
            yield "F2", f"group {group.id} is degraded and does not say so"
