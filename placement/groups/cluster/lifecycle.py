"""The life of one group: its states, its extents and its owner (S3, S4)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from attrs import evolve

from placement.groups import events
from placement.groups.actions import Allocate, Release
from placement.groups.cluster.allocations import ask, leave_behind, pending_for, trim
from placement.groups.cluster.formation import (
    awaited_owners,
    continue_formation,
    lift_stops,
    open_next,
)
from placement.groups.cluster.ownership import handed_to, heir_of, taker_of
from placement.groups.cluster.replacement import (
    cancel_moves,
    choose_sources,
    note_exposure,
    plan_moves,
    settle_moves,
    switch,
)
from placement.groups.cluster.state import ClusterState
from placement.groups.rows import ChainRow, GroupRow, GroupState
from placement.groups.shares import DiskId, EventError, Extents

Cause = Literal["allocated", "cancelled", "sealed", "emptied"]

# S4. A draining group's row is deleted when its last extent is back.
TRANSITIONS: dict[tuple[GroupState, Cause], GroupState] = {
    ("new", "allocated"): "active",
    ("new", "cancelled"): "draining",
    ("active", "sealed"): "sealed",
    ("sealed", "emptied"): "draining",
}


def reconcile(state: ClusterState, group: GroupRow, *, relabelled: bool = False) -> None:
    """Store a group's new row, after making every change that is now due.

    Say `relabelled` if its disks' labels or its limits have changed, which may expose it.
    """
    old = state.groups[group.id]
    if group.state == "new":
        group = _form(state, group)
    if group.state in ("active", "sealed"):
        if group.owner not in state.live:
            group = handed_to(group, heir_of(state, group))
        if group.moves:
            group = settle_moves(state, group)
        if group.asked != group.extents and not state.allocating(group):
            group = evolve(group, extents=group.asked)
            leave_behind(state, group)
        if group.without_absent and "away" not in map(state.health, group.disks):
            group = evolve(group, without_absent=False)
    if group is not old and group != old:
        state.put(old, group)
        state.out.review(group.owner, group.id)
        state.out.review(old.opened_for)
    group = state.groups[group.id]
    if group.state == "draining":
        if group.id not in state.pending:
            state.drop(group)
            for owner in group.owner, *(name for name in group.past_owners if name in state.live):
                state.out.review(owner, group.id)
    elif group.state != "new":
        changed = relabelled or old.state == "new" or old.members != group.members
        moved = (
            note_exposure(state, group) if changed or group.off_position or group.exposed else group
        )
        if group.owner and (state.settings.formed or group.in_use):
            moved = plan_moves(state, moved)
        if moved is not group:
            state.put(group, moved)


def reconcile_all(state: ClusterState, groups: Iterable[int], *, relabelled: bool = False) -> None:
    """Reconcile groups. Those with the most members lost get the first pick of the free disks."""

    def urgency(group: GroupRow) -> tuple[int, int]:
        return -[state.health(disk) for disk in group.members].count("lost"), group.id

    ordered = sorted((state.groups[each] for each in groups), key=urgency)
    for group in ordered:
        reconcile(state, group, relabelled=relabelled)
    choose_sources(state, (state.groups[each.id] for each in ordered if each.id in state.groups))


def advance_formation(state: ClusterState) -> None:
    """Go on with initial formation. Unused groups are mended only when it ends (F2)."""
    if not state.settings.formed:
        reconcile_all(state, list(state.forming.values()))
        if continue_formation(state):
            reconcile_all(state, list(state.groups))
            for owner in state.live:
                state.out.review(owner)


def open_group(state: ClusterState, event: events.OpenGroup) -> None:
    owner, tier = state.live.get(event.owner), event.tier
    if not owner or tier not in state.tiers:
        return
    if forming := state.forming_group(owner, tier):
        reconcile(state, forming)
    asker = event.opened_for or event.owner
    if state.chain_length(owner, tier) != event.n or (forming and event.opened_for):
        state.out.review(asker)
    elif refusal := open_next(state, event):
        answer = events.NoGroup(asker, tier, event.extents, refusal, event.from_reserve)
        state.out.follow_ups.append(answer)
        if not (state.settings.formed or any(awaited_owners(state))):
            advance_formation(state)


def _after(group: GroupRow, cause: Cause) -> GroupRow:
    return evolve(group, state=TRANSITIONS[group.state, cause])


def _form(state: ClusterState, group: GroupRow) -> GroupRow:
    waits, health = state.allocating(group), {state.health(disk) for disk in group.members}
    orphaned = group.owner not in state.live
    if group.without_absent and not state.availability(group).quorum:
        return _give_back(state, _after(group, "cancelled"))
    if not (waits or orphaned or "lost" in health):
        old = state.chains.get((group.site, group.tier, group.chain))
        state.put(old, ChainRow(group.site, group.tier, group.chain, group.n + 1))
        return _after(group, "allocated")
    waits_for_absent = group.without_absent or not state.settings.formed
    tolerable = {"up", "away"} if waits_for_absent else {"up"}
    cancelled = not health <= tolerable or any(pending.refused for pending in waits)
    return _give_back(state, _after(group, "cancelled")) if cancelled or orphaned else group


def _give_back(state: ClusterState, group: GroupRow) -> GroupRow:
    for share in group.shares:
        ask(state, group, share, group.asked, Extents())
    return evolve(
        group, asked=Extents(), extents=Extents(), moves=(), shortage=None, exposed=(), sources=()
    )


def hand_over(state: ClusterState, event: events.HandOver) -> None:
    if event.epoch is not None:
        _hand_to_asker(state, event)
        return
    if event.owner is not None and (event.owner, 0) not in state.instances:
        raise EventError(f"there is no instance {event.owner!r:.80}")
    if event.group is not None and event.group not in state.groups:
        raise EventError(f"there is no group {event.group!r:.80}")
    owned = state.groups_of(event.owner)
    for group_id in sorted(owned if event.group is None else owned & {event.group}):
        group = state.groups[group_id]
        if group.state not in ("active", "sealed"):
            continue
        heir = taker_of(state, group, event.to)
        state.out.review(group.owner)
        reconcile(state, handed_to(group, heir))


def _hand_to_asker(state: ClusterState, event: events.HandOver) -> None:
    """The owner that opened a group keeps it if the one that asked is no longer there."""
    group = state.groups[event.group] if event.group in state.lent else None
    if group and group.epoch == event.epoch:
        asker = state.live.get(group.opened_for or "")
        heir = group.opened_for if asker and asker.instance.site == group.site else group.owner
        state.out.review(group.owner)
        reconcile(state, handed_to(evolve(group, opened_for=None), heir))


def _retry_stuck(state: ClusterState, disk: DiskId, free_before: int) -> None:
    """Try again the degraded, exposed and new groups that a disk has just got room for."""
    row, free = state.disks[disk], state.free(disk)
    site, tier = state.instance_of(row).instance.site, row.disk.tier
    needs = {group: state.member_bytes(state.groups[group]) for group in state.stuck[site, tier]}
    joining = state.geometry[tier].tier.joining_bytes
    if state.stops and free_before < joining + state.reserved(disk) <= free:
        lift_stops(state, site, tier, "no_room")
    if fitting := [g for g, size in needs.items() if free_before < max(joining, size) <= free]:
        reconcile_all(state, fitting)


def done(state: ClusterState, event: events.Done) -> None:
    action, share = event.action, event.action.share
    pending = pending_for(state, share)
    if pending is None or state.action_for(pending) != action:
        if isinstance(action, Allocate):
            _undo_late_allocation(state, action)
        return
    free_before = state.free(share.disk)
    state.drop(pending)
    group = state.groups[share.group]
    if pending.lagging:
        state.out.review(group.owner, group.id)
        if group.state == "sealed":
            trim(state, group, share)
    reconcile(state, group)
    if pending.change < 0:
        _retry_stuck(state, share.disk, free_before)
    if not state.forming or pending.change < 0:
        advance_formation(state)


def _undo_late_allocation(state: ClusterState, action: Allocate) -> None:
    """An `Allocate` that a `Release` overtook would leave its extents behind for ever."""
    group, share = state.groups.get(action.share.group), action.share
    keep = group.asked if group and share in group.shares else Extents()
    state.disk(share.disk)
    if not keep.covers(action.extents) and state.health(share.disk) != "lost":
        state.out.actions.append(Release(share, keep))


def refused(state: ClusterState, event: events.Refused) -> None:
    share = event.action.share
    pending = pending_for(state, share)
    if pending is None or pending.refused or state.action_for(pending) != event.action:
        return
    disk, extent = state.disks[share.disk], state.extent_bytes(pending)
    unanswered = sum(max(0, each.change) for each in state.pending_on(share.disk))
    state.put(disk, evolve(disk, limit=max(0, state.given[share.disk] - unanswered * extent)))
    state.put(pending, evolve(pending, refused=True))
    group = state.groups[share.group]
    state.out.review(group.owner, group.id)
    state.out.review(share.disk.instance)  # It will have the disk tried again.
    reconcile(state, group)


_Request = events.Grow | events.Seal | events.Drain | events.InUse | events.Switch | events.DropMove


def _asked_by_owner(state: ClusterState, event: _Request) -> GroupRow | None:
    group = state.groups.get(event.group)
    return group if group and group.epoch == event.epoch else None


def grow(state: ClusterState, event: events.Grow) -> None:
    group = _asked_by_owner(state, event)
    if not group or group.state != "active" or group.asked != group.extents:
        return
    extents = group.asked.raised_to(event.extents)
    if state.can_give(group, extents, event.from_reserve):
        for share in group.shares:
            ask(state, group, share, group.asked, extents)
        reconcile(state, evolve(group, asked=extents))


def seal(state: ClusterState, event: events.Seal) -> None:
    group = _asked_by_owner(state, event)
    if group and (group.state, "sealed") in TRANSITIONS and group.extents.covers(event.extents):
        group = cancel_moves(state, group, [move for move in group.moves if not move.ready])
        for share in group.shares:
            ask(state, group, share, group.asked, event.extents)
        reconcile(
            state, evolve(_after(group, "sealed"), asked=event.extents, extents=event.extents)
        )


def drain(state: ClusterState, event: events.Drain) -> None:
    group = _asked_by_owner(state, event)
    if group and (group.state, "emptied") in TRANSITIONS:
        reconcile(state, _give_back(state, _after(group, "emptied")))


def in_use(state: ClusterState, event: events.InUse) -> None:
    group = _asked_by_owner(state, event)
    if group and group.state in ("active", "sealed"):
        # Nobody has adopted a group that has no owner, so its last owner's rows are not stale.
        adopted = group.epoch if group.owner else group.adopted
        reconcile(state, evolve(group, in_use=True, adopted=adopted))


def switch_member(state: ClusterState, event: events.Switch) -> None:
    if not (group := _asked_by_owner(state, event)):
        return
    for move in group.moves:
        if move.ready and not move.withdrawn and move.share.serial == event.serial:
            if event.blocked:
                moves = (evolve(m, blocked=True) if m is move else m for m in group.moves)
                reconcile(state, evolve(group, moves=tuple(moves)))
            else:
                reconcile(state, switch(state, group, move))


def drop_move(state: ClusterState, event: events.DropMove) -> None:
    if group := _asked_by_owner(state, event):
        moves = [m for m in group.moves if m.withdrawn and m.share.serial == event.serial]
        reconcile(state, cancel_moves(state, group, moves))


def restore_placement(state: ClusterState, event: events.RestorePlacement) -> None:
    if event.group is not None and event.group not in state.groups:
        raise EventError(f"there is no group {event.group!r:.80}")
    for pool in state.pools_named(event.site, event.tier):
        groups = state.asymmetric[pool]
        for group in sorted(groups if event.group is None else groups & {event.group}):
            reconcile(state, evolve(state.groups[group], restoring=True))
