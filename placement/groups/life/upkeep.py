"""What an owner does when the cluster changes, time passes, or its process restarts."""

from __future__ import annotations

from attrs import evolve

from placement.groups.life import events
from placement.groups.life.actions import Adopt
from placement.groups.life.consistency import add_checked
from placement.groups.life.errands import errands_on, send
from placement.groups.life.objects import end_repair, free, report_progress
from placement.groups.life.routing import retry_waiting
from placement.groups.life.rows import GroupRow, RestartRow, SpaceRow
from placement.groups.life.state import State
from placement.groups.life.supply import look_ahead, request_extents, request_seal, space_of
from placement.groups.life.values import EventError


def review(state: State, event: events.Review) -> None:
    owner = event.owner
    for group_id in event.groups:
        group = state.groups.get(group_id)
        if group is None or group.state == "draining":
            if space := state.spaces.get(group_id):
                state.drop(space)
        elif group.owner == owner and group.state != "new" and owner in state.online:
            _review_group(state, owner, group)
    _serve(state, owner)


def _review_group(state: State, owner: str, group: GroupRow) -> None:
    space = space_of(state, group)
    if space is None:
        state.actions.append(Adopt(owner, group.id))
        return
    if group.state == "active" and space.closed:
        request_seal(state, group, space)
    elif group.state == "active":
        request_extents(state, group, space.large, space.small)
    report_progress(state, group)


def _serve(state: State, owner: str) -> None:
    """Retry an owner's waiting writes, and see that it has a group in each of its tiers."""
    state.expire(state.now)
    row = state.live.get(owner)
    disks = (state.disks[disk] for disk in state.disks_of[owner, row.incarnation]) if row else ()
    stocked = {disk.disk.tier for disk in disks if not disk.removed}
    for tier in sorted(state.tiers):
        retry_waiting(state, state.lanes[owner, tier])
        if tier in stocked and owner in state.online and state.tiers[tier].subdomains is not None:
            look_ahead(state, owner, tier)


def _named(state: State, owner: str | None) -> list[str]:
    """Return one owner, or every name that ever was one: the expelled may have left writes."""
    if owner is None:
        return sorted({name for name, _ in state.instances})
    if (owner, 0) not in state.instances:
        raise EventError(f"there is no instance {owner!r:.80}")
    return [owner]


def tick(state: State, event: events.Tick) -> None:
    for owner in _named(state, event.owner):
        _serve(state, owner)


def restarted(state: State, event: events.Restarted) -> None:
    for owner in _named(state, event.owner):
        for tier in sorted(state.tiers):
            for each in sorted(state.lanes[owner, tier].waiting):
                state.drop(state.waiting[each])
        if row := state.live.get(owner):
            state.put(state.restarts.get(owner), RestartRow(owner, state.now))
            for disk in sorted(state.disks_of[owner, row.incarnation]):
                for errand in errands_on(state, disk):
                    send(state, errand)
            for group in sorted(state.groups_of[owner]):
                _abandon(state, group)
            state.review(owner, *state.groups_of[owner])
    for drained in sorted(state.spaces.keys() - state.groups.keys()):
        state.drop(state.spaces[drained])


def _abandon(state: State, group: int) -> None:
    """Give up the writes and repairs that were in flight in a group."""
    ledger = state.ledgers.get(group)
    rows = (
        (state.objects[each] for ids in ledger.objects.values() for each in ids) if ledger else ()
    )
    for row in sorted((row for row in rows if row.state != "stored"), key=lambda row: row.id):
        if row.state == "writing":
            free(state, row)
        else:
            end_repair(state, row, set())


def adopted(state: State, event: events.Adopted) -> None:
    group = state.groups.get(event.group)
    if not group or group.owner != event.owner or space_of(state, group):
        return
    if any(row.group != group.id for row in event.rows):
        raise EventError(f"some of the rows to adopt are not those of group {group.id}")
    add_checked(state, event.rows, undoable=True)
    old = state.spaces.get(group.id)
    if old is None and group.state == "sealed":
        raise EventError(f"group {group.id} is sealed, so its owner's rows must have its SpaceRow")
    tails_at = state.now + state.geometry[group.tier].tier.refill_after_s
    state.put(old, evolve(old or SpaceRow(group.id, 0), epoch=group.epoch, tails_at=tails_at))
    _abandon(state, group.id)
    state.review(event.owner, group.id)
