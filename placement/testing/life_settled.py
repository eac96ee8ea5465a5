"""The rules for a cluster that has nothing left to do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from placement.groups.life.rows import ErrandRow, GroupRow, InstanceRow, WaitingRow
from placement.groups.life.values import DiskId
from placement.testing.life_snapshot import Snapshot
from placement.testing.terms import site_and_domain
from placement.testing.violation import Violation


def check_rest(view: Snapshot) -> Iterator[Violation]:
    for errand in view.all(ErrandRow):
        if not errand.refused and view.condition(disk := errand.share.disk) == "here":
            yield Violation("S3", f"{disk} never answered about group {errand.share.group}")
    for row in view.objects.values():
        if row.state != "stored" and view.groups[row.group].owner:  # Or else its heir ends that.
            yield Violation("Q1", f"object {row.id} is still {row.state}")
    if view.settings.formed:
        yield from _check_formed(view)
    elif not _formation_may_wait(view):
        yield Violation("S1", "initial formation has not ended, though it has every disk")


def _formation_may_wait(view: Snapshot) -> bool:
    """C6: it waits while a position has no disk that can join a group."""
    given = view.given()
    filled: dict[object, bool] = {}
    for disk, place in view.places.items():
        tier = view.disks[disk].disk.tier
        fit = view.can_take(disk, given[disk] + view.sizes[tier].joining)
        if not fit and place.condition != "gone":
            return True
        at = place.site, tier, place.position
        filled[at] = filled.get(at, False) or fit
    return not all(filled.values())


def _check_formed(view: Snapshot) -> Iterator[Violation]:
    for row in view.all(WaitingRow):
        yield Violation("S7", f"write {row.id} got neither room nor NoRoom")
    occupied, given = {row.group for row in view.objects.values()}, view.given()
    for group in view.groups.values():
        name = f"group {group.id}"
        if group.state in ("new", "draining"):
            yield Violation("S4", f"{name} is still {group.state}")
        elif group.owner is None:
            if any(view.condition(disk) == "here" for disk in group.members):
                yield Violation("F6", f"{name} has reachable members and no owner")
            if any(
                (site_and_domain(r.instance)[0], r.position) == (group.site, group.chain)
                for r in view.live.values()
                if _stocks(view, r, group.tier)
            ):
                yield Violation("F7", f"{name} has no owner, though its position is filled")
        elif group.state == "sealed" and group.id not in occupied:
            yield Violation("S4", f"{name} is sealed and empty")
        else:
            yield from _check_members(view, group, given)
    for stored in view.stored:
        group = view.groups[stored.group]
        lacking = [
            d for d in group.members if not view.leaving(d) and d not in view.holders(stored)
        ]
        if lacking and group.owner and len(view.holders(stored)) >= view.k(stored):
            yield Violation("Q2", f"object {stored.id} was never rebuilt on {lacking[0]}")
    for group_id in view.spaces.keys() - view.groups.keys():
        yield Violation("S4", f"the space of drained group {group_id} is still recorded")


def _stocks(view: Snapshot, row: InstanceRow, tier: str) -> bool:
    disks = (disk for disk in view.disks.values() if view.host(disk.id) == row)
    return any(disk.disk.tier == tier and not disk.removed for disk in disks)


def _check_members(view: Snapshot, group: GroupRow, given: Counter[DiskId]) -> Iterator[Violation]:
    sizes = view.sizes[group.tier]
    size = max(sizes.joining, group.asked.total * sizes.extent)
    for member in filter(view.leaving, group.members):
        used = {view.disk_domain(disk) for disk in group.members if disk != member}
        for disk, place in view.places.items():
            if group.layout == "spread":
                near = place.site == group.site and bool(place.domain)
            else:
                near = disk.instance == group.owner
            near &= view.disks[disk].disk.tier == group.tier
            if near and view.can_take(disk, given[disk] + size) and place.disk_domain not in used:
                yield Violation("F1", f"{member} stays in group {group.id}, though {disk} is free")
                return
        if not group.shortage:
            yield Violation("F2", f"group {group.id} is degraded and does not say so")
