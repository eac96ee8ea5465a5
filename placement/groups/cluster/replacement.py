"""Moving members: off lost and draining disks (F1, F2), and back where they belong (F4)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from attrs import evolve

from placement.groups.actions import Log
from placement.groups.cluster.allocations import ask, pending_for
from placement.groups.cluster.state import ClusterState
from placement.groups.planning.sources import spread_reads
from placement.groups.rows import GroupRow, MemberMove, Shortage
from placement.groups.shares import DiskId, Extents, Share
from placement.groups.values import Refusal
from placement.groups.view import WITHIN_REACH
from placement.topology.positions import Position


def cancel_moves(state: ClusterState, group: GroupRow, moves: Sequence[MemberMove]) -> GroupRow:
    for move in moves:
        ask(state, group, move.share, group.asked, Extents())
    left = tuple(move for move in group.moves if move not in moves)
    return evolve(group, moves=left) if moves else group


def settle_moves(state: ClusterState, group: GroupRow) -> GroupRow:
    """Mark the moves that have their extents, and give up those that cannot or need not go on.

    A ready share may hold the only good copy of a fragment, so only its owner can let it go.
    Another move may serve its fragment meanwhile; the oldest that can go on is the one that does.
    """
    futile, moves, served = [], [], set()
    due = {*state.leaving(group), *(_crowding(state, group) if group.exposed else ())}
    balancing = (group.site, group.tier) in state.balances
    for move in group.moves:
        share, pending = move.share, pending_for(state, move.share)
        member, health = group.members[share.fragment], state.health(share.disk)
        wanted = share.fragment in due or (balancing if move.balancing else group.restoring)
        if move.ready:
            usable = health == "up" or (health == "draining" and state.health(member) == "lost")
        else:
            usable = health == "up" and not (pending and pending.refused)
        if wanted and usable and share.fragment not in served:
            served.add(share.fragment)
            ready = move.ready or not pending
            moves.append(MemberMove(share, ready, False, move.balancing, move.blocked))
        elif move.ready and health != "lost":
            moves.append(evolve(move, withdrawn=True))
        else:
            futile.append(move)
    if tuple(moves) == group.moves:
        return group
    return cancel_moves(state, evolve(group, moves=tuple(moves)), futile)


def note_exposure(state: ClusterState, group: GroupRow) -> GroupRow:
    """Record and log the labels whose limit a group has passed (L7)."""
    exposed = tuple(sorted(set().union(*_crowding(state, group).values())))
    if exposed == group.exposed:
        return group
    if not set(exposed) <= set(group.exposed):
        risk = f"it has more members in one {' or '.join(exposed)} than its limit,"
        state.out.actions.append(Log(f"{group.name} is exposed: {risk} until one has moved"))
    return evolve(group, exposed=exposed)


def _crowding(state: ClusterState, group: GroupRow) -> dict[int, set[str]]:
    if group.layout == "instance":
        return {}
    return state.pool(group.site, group.tier).formed(group).crowding()


def plan_moves(state: ClusterState, group: GroupRow) -> GroupRow:
    """Start a move for each member that must leave, or else to end an exposure or to restore."""
    moving = {move.share.fragment for move in group.moves if not move.withdrawn}
    leaving = [fragment for fragment in state.leaving(group) if fragment not in moving]
    if not (leaving or group.restoring or group.shortage or group.exposed):
        return group
    view = state.pool(group.site, group.tier)
    shortage: Shortage | None = None
    formed = view.formed(group)
    if formed.replace(leaving):
        too_few = _domains_in_service(state, group) < len(group.members)
        shortage = "not_enough_domains" if too_few else "no_room"
    if group.exposed and not (formed.targets or group.moves):
        formed.mend()
    if group.restoring and not (formed.targets or group.moves):
        formed.restore()
        if not formed.targets:
            group = evolve(group, restoring=False)
    for fragment, slot in formed.targets.items():
        if fragment not in moving:
            group = start_move(state, group, fragment, view.disks[slot.index])
    if shortage != group.shortage:
        group = evolve(group, shortage=shortage)
        if refusal := degradation(state, group):
            state.out.actions.append(Log(refusal.message))
    return group


def start_move(
    state: ClusterState, group: GroupRow, fragment: int, disk: DiskId, *, balancing: bool = False
) -> GroupRow:
    share = Share(group.id, group.next_serial, fragment, disk)
    ask(state, group, share, Extents(), group.asked)
    moves = *group.moves, MemberMove(share, balancing=balancing)
    return evolve(group, moves=moves, next_serial=share.serial + 1)


def choose_sources(state: ClusterState, groups: Iterable[GroupRow]) -> None:
    """Tell the groups that have just lost members which survivors to read, evenly over all."""
    work: Counter[DiskId] = Counter()
    rebuilt, reads = [], []
    for group in groups:
        lost = (m for m in group.moves if state.health(group.members[m.share.fragment]) == "lost")
        if group.in_use and (targets := [move.share.disk for move in lost if not move.ready]):
            size, k = group.asked.total, state.sizes(group).k
            work.update(dict.fromkeys(targets, size))
            rebuilt.append(group)
            survivors = [disk for disk in group.members if state.health(disk) in WITHIN_REACH]
            reads.append((survivors, k, size))
    spread_reads(reads, work)
    for group, (survivors, k, _) in zip(rebuilt, reads, strict=True):
        sources = tuple(sorted(map(group.members.index, survivors[:k])))
        if sources != group.sources:
            state.put(group, evolve(group, sources=sources))


def switch(state: ClusterState, group: GroupRow, move: MemberMove) -> GroupRow:
    """Make a move's share the member, and give back the old one's extents (F8)."""
    new = move.share
    ask(state, group, group.share(new.fragment), group.asked, Extents())
    members, serials = list(group.members), list(group.serials)
    members[new.fragment], serials[new.fragment] = new.disk, new.serial
    intended, position = list(group.intended), state.position(new.disk)
    # A member that left its planned position for being too full or crowded is not to return.
    on_plan = new.fragment not in group.off_position
    crowded = on_plan and group.exposed and new.fragment in _crowding(state, group)
    replanned = move.balancing or crowded or state.is_retired(group, new.fragment)
    if replanned and position not in intended:
        intended[new.fragment] = position
    moves = tuple(other for other in group.moves if other != move)
    sources = group.sources if moves else ()
    group = evolve(
        group, members=tuple(members), serials=tuple(serials), moves=moves, sources=sources
    )
    return with_intended(state, group, intended)


def with_intended(state: ClusterState, group: GroupRow, intended: Sequence[Position]) -> GroupRow:
    off = (i for i, disk in enumerate(group.members) if state.position(disk) != intended[i])
    return evolve(group, intended=tuple(intended), off_position=tuple(off))


def degradation(state: ClusterState, group: GroupRow) -> Refusal | None:
    """Return why a group is degraded, with the numbers as they are now (F2)."""
    if group.shortage is None:
        return None
    have, want = _domains_in_service(state, group), len(group.members)
    lack = f"it needs {want} disk domains in service and has {have}: add disks or bring some back"
    if group.shortage == "no_room":
        lack = (
            "no disk in an unused domain has room for it: "
            "compaction would give it the space of deleted objects; failing that, add disks"
        )
    message = f"{group.name} is degraded ({group.shortage}); {lack}"
    return Refusal(group.site, group.tier, group.shortage, message, group.owner, have, want)


def _domains_in_service(state: ClusterState, group: GroupRow) -> int:
    chooser = state.pool(group.site, group.tier).chooser
    if group.layout == "spread":
        return chooser.domains_in_service(None)
    home = state.pool(group.site, group.tier).home_of(group)
    return chooser.domains_in_service(home) if home else 0
