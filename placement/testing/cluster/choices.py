"""The rules for which disks a new group, or a member that moves, may be given."""

from __future__ import annotations

from placement.groups.rows import BalanceRow, GroupRow, MemberMove
from placement.groups.shares import DiskId
from placement.testing.cluster.limits import (
    around,
    beside,
    crowded,
    held_by,
    limits,
    members_in_service,
    named,
    relief,
    roomy_disks,
)
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.terms import quorum_of
from placement.testing.violation import Broken


def check_birth(view: Snapshot, group: GroupRow) -> Broken:
    name, width = f"new group {group.id}", len(group.members)
    if group.state != "new":
        yield "S3", f"{name} is {group.state} before any member could allocate"
    if group.members[0].instance != group.owner:
        yield "G2", f"member 0 of {name} is not on its owner"
    away = sum(view.condition(disk) == "away" for disk in group.members)
    if away and (
        width - away < quorum_of(view.tier_of(group))
        or members_in_service(view, group, with_room=True) == width  # They are a last resort.
    ):
        yield "Q3", f"{name} has {away} members that are away"
    if any(map(view.leaving, group.members)):
        yield "C5", f"{name} has a member on an unavailable disk"
    if group.layout == "instance" and {disk.instance for disk in group.members} != {group.owner}:
        yield "L2", f"{name} has a member outside its owner"
    for where, count in crowded(view, group, group.members).items():
        if where[0] == [*limits(view, group)][-1]:
            yield "L3", f"{name} has {count} members in one instance domain"
        if members_in_service(view, group, with_room=False) == width:
            yield "L6", f"{name} crowds {named(where)}; no disk in service demands it"
    for fragment in group.off_position:
        if fragment and not away and group.layout == "spread":
            yield from _check_stand_in(view, group, fragment)
        absent = group.site, group.tier, group.intended[fragment], "away"
        if not view.settings.formed and any(
            (p.site, p.row.disk.tier, p.position, p.condition) == absent and not view.leaving(d)
            for d, p in view.places.items()
        ):
            yield "C6", f"{name} did not wait for {group.intended[fragment]}"


def check_move(view: Snapshot, group: GroupRow, move: MemberMove) -> Broken:
    """Judge a move that has just begun: whether it was called for, and where it goes."""
    fragment, target, pool = move.share.fragment, move.share.disk, (group.site, group.tier)
    member = group.members[fragment]
    balanced = move.balancing and pool in {(row.site, row.tier) for row in view.all(BalanceRow)}
    mends = crowded(view, group, group.members).keys() & around(view, group, member)
    must = view.leaving(member) or member in view.stranded(group)
    if not (group.restoring or balanced or mends or must):
        yield "F4", f"a healthy member of group {group.id} is being moved unasked"
    if group.layout == "instance":
        return
    yield from _check_crowding(view, group, fragment, target)
    others = [m.share.disk for m in group.moves if m.share.serial < move.share.serial]
    moved = {m.share.fragment for m in group.moves if m.share.serial <= move.share.serial}
    others += [disk for i, disk in enumerate(group.members) if i not in moved]
    held = held_by(view, group, others)
    now, was = beside(view, group, held, target), beside(view, group, held, member)
    if balanced and any(after > before for after, before in zip(now, was, strict=True)):
        yield "F9", f"balancing narrows the spread of group {group.id}"
    if view.leaving(member) and len(group.moves) == 1 and now > was:
        for better in roomy_disks(view, group, fragment, limits(view, group)):
            if beside(view, group, held, better) <= was:
                name = f"member {fragment} of group {group.id}"
                yield "C7", f"{name} narrows the spread, which {better} would keep"
                return


def _check_stand_in(view: Snapshot, group: GroupRow, fragment: int) -> Broken:
    """C7: each in turn lies as far as it can from the planned members and the earlier stand-ins."""
    disk, later = group.members[fragment], {i for i in group.off_position if i >= fragment}
    held = held_by(view, group, (d for i, d in enumerate(group.members) if i not in later))
    now, reserve = beside(view, group, held, disk), _most_reserved(view, group)
    yield from _check_crowding(view, group, fragment, disk, reserve)
    for better in roomy_disks(view, group, fragment, limits(view, group), reserve):
        if beside(view, group, held, better) < now:
            name = f"member {fragment} of new group {group.id}"
            yield "C7", f"{name} would be further from the others on {better}"
            return


def _most_reserved(view: Snapshot, group: GroupRow) -> int:
    """S8: a new group leaves a disk its part of the reserve, which is rounded to whole members."""
    tier, sizes = view.tiers[group.tier].tier, view.sizes[group.tier]
    racks = view.serving(group.site, group.tier).values()
    disks = [view.disks[disk].disk.size for rack in racks for disk in rack] or [1]
    part = 1 / 20 if tier.repair_reserve is None else tier.repair_reserve / sum(disks)
    member = tier.pg_size_max // tier.stripe_size * sizes.large_block
    return int(part * max(disks)) + 2 * (member + sizes.joining)


def _check_crowding(
    view: Snapshot, group: GroupRow, fragment: int, disk: DiskId, extra: int = 0
) -> Broken:
    """A member's new disk passes no limit that another would keep (F1, C7)."""
    going = dict(enumerate(group.members))
    going |= {move.share.fragment: move.share.disk for move in group.moves if not move.withdrawn}
    passed = crowded(view, group, going.values())
    for where in around(view, group, disk):
        if where in passed and (better := relief(view, group, fragment, disk, where, extra)):
            name = f"member {fragment} of group {group.id}"
            yield "L6", f"{name} crowds {named(where)}, though {better} is free"
            return
