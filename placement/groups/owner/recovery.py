"""What an owner does when the cluster changes, time passes, or its process restarts."""

from __future__ import annotations

from attrs import evolve

from placement.groups import events
from placement.groups.actions import Adopt, Log
from placement.groups.owner.allocation import (
    close,
    is_outdated,
    look_ahead,
    request_extents,
    request_seal,
)
from placement.groups.owner.expiry import expire
from placement.groups.owner.loading import load
from placement.groups.owner.progress import report_progress
from placement.groups.owner.repair import abandon
from placement.groups.owner.routing import retry_waiting
from placement.groups.owner.state import OwnerState
from placement.groups.rows import (
    NO_CONTENTS,
    GroupRow,
    ListedRow,
    PauseRow,
    RestartRow,
    Row,
    SpaceRow,
    free_listing,
    listing_of,
)
from placement.groups.shares import EventError
from placement.groups.stores import MemoryStore, scan
from placement.groups.transaction import rows_by_type

RETRY_DISK_AFTER_S = 600  # A refusal seals or cancels a group, so it should not come often.
# What these requests ask for brings another review. Only a `Tick` tries all of a long queue.
MOST_LEFT_WAITING = 64


def review(state: OwnerState, event: events.Review) -> None:
    owner = event.owner
    for group_id in event.groups:
        group = state.cluster.groups.get(group_id)
        if group is None or group.state == "draining":
            _forget_group(state, group_id)
        elif group.owner == owner and group.state != "new" and owner in state.cluster.online:
            _review_group(state, owner, group)
    _serve(state, owner, MOST_LEFT_WAITING)


def _forget_group(state: OwnerState, group: int) -> None:
    """Drop the rows of a group that has drained. Its shares are never used again."""
    space = state.spaces.get(group)
    stale = bool(space and space.live.objects)  # It is a past owner's, as an emptied one has none.
    for row in _rows_of(state, group, listed=not stale or isinstance(state.store, MemoryStore)):
        if stale:
            state.index(row, None)  # Nothing is stored, as the same keys may be another owner's.
        else:
            state.drop(row)


def _rows_of(state: OwnerState, group: int, *, listed: bool) -> list[Row]:
    """Return a group's rows. Those in the store are left out unless they are to be `listed`."""
    resting = [state.quarantined[key] for key in sorted(state.quarantined_in.get(group, ()))]
    if not (space := state.spaces.get(group)):
        return [*resting]
    listings = [listing_of(group, condition) for condition in (*space.conditions, None)]
    listings += free_listing(group, "large"), free_listing(group, "small")
    keys = [key for listing in listings if listed for key in scan(state.store, listing)]
    return [*resting, *filter(None, map(state.store.get, keys)), space]


def _review_group(state: OwnerState, owner: str, group: GroupRow) -> None:
    if group.opened_for:
        state.out.follow_ups.append(events.HandOver(owner, group.opened_for, group.id, group.epoch))
        return
    space = state.space_of(group)
    if space is None:
        state.out.actions.append(Adopt(owner, group.id, next(iter(group.past_owners), None)))
        return
    of_another_site = group.site != state.cluster.live[owner].instance.site
    if group.state == "active":
        if space.closed:
            request_seal(state, group, space)
        elif of_another_site or is_outdated(state, group):
            close(state, group, space)
        else:
            request_extents(state, group, space.large, space.small)
    report_progress(state, group)


def _serve(state: OwnerState, owner: str, most: int | None = None) -> None:
    """Retry an owner's waiting writes, and see that it has a group in each of its tiers."""
    expire(state)
    row = state.cluster.live.get(owner)
    tiers = state.cluster.recorded_tiers(row) if row and owner in state.cluster.online else ()
    _end_pauses(state, owner)
    for tier in sorted(state.cluster.geometry):
        if (owned := state.owned[owner, tier]).waiting:
            retry_waiting(state, owned, most)
        if tier in tiers:
            look_ahead(state, owner, tier)


def _end_pauses(state: OwnerState, owner: str) -> None:
    """Have an instance's disks that refused extents tried again, as their lack of room may pass."""
    row, pauses = state.cluster.live.get(owner), state.pauses[owner]
    disks = state.cluster.refusing_disks(row) if row and owner in state.cluster.online else ()
    for disk in disks:
        pause = PauseRow(owner, state.out.now + RETRY_DISK_AFTER_S, disk)
        if pause.key not in pauses:
            state.put(None, pause)
    for pause in [pauses[key] for key in sorted(pauses) if pauses[key].until <= state.out.now]:
        state.drop(pause)
        if pause.disk and pause.disk in disks:
            state.out.follow_ups.append(events.RetryDisk(pause.disk))


def _named(state: OwnerState, owner: str | None) -> list[str]:
    """Return one owner, or every name that ever was one: the expelled may have left writes."""
    if owner is None:
        return sorted({name for name, _ in state.cluster.instances})
    if (owner, 0) not in state.cluster.instances:
        raise EventError(f"there is no instance {owner!r:.80}")
    return [owner]


def tick(state: OwnerState, event: events.Tick) -> None:
    for owner in _named(state, event.owner):
        _serve(state, owner)


def restarted(state: OwnerState, event: events.Restarted) -> None:
    for owner in _named(state, event.owner):
        for tier in sorted(state.cluster.geometry):
            for each in sorted(state.owned[owner, tier].waiting):
                state.drop(state.waiting[each])
        if row := state.cluster.live.get(owner):
            state.put(state.restarts.get(owner), RestartRow(owner, state.out.now))
            state.out.actions += state.cluster.unanswered(row)
            for group in sorted(state.cluster.groups_of(owner)):
                _resume(state, state.cluster.groups[group])
            state.out.review(owner, *state.cluster.groups_of(owner))
    for drained in sorted(state.spaces.keys() - state.cluster.groups.keys()):
        _forget_group(state, drained)


def _resume(state: OwnerState, group: GroupRow) -> None:
    """Take over a group's rows from a process that is gone, and give up what it had in flight."""
    space = state.spaces.get(group.id)
    if not (space and state.is_here(group.id)):
        return
    if space.contents is None:
        advice = f"load its object rows or, if it has none, send Drain({group.id}, {group.epoch})"
        state.out.actions.append(Log(f"sealed group {group.id} keeps its extents: {advice}"))
    for row in list(state.objects_in(group.id, None)) if space.live.busy else ():
        abandon(state, row)


def adopted(state: OwnerState, event: events.Adopted) -> None:
    group = state.cluster.groups.get(event.group)
    if not group or group.state == "draining" or group.owner != event.owner:
        return
    if state.space_of(group):  # It is adopted already.
        return
    if any(row.group != group.id for row in event.rows):
        raise EventError(f"some of the rows to adopt are not those of group {group.id}")
    given = [row for row in event.rows if isinstance(row, SpaceRow)]
    known = state.spaces.get(group.id)
    latest = max(group.adopted, known.epoch if known else 0)
    if any(row.epoch < latest for row in given or filter(None, [known])):
        raise EventError(
            f"these rows of group {group.id} are stale; "
            f"give those with the latest epoch that any of {', '.join(group.past_owners)} has"
        )
    if event.rows:
        _drop_stale_rows(state, event)
    load(state, rows_by_type(event.rows), undoable=True)
    old = state.spaces.get(group.id)
    if old is None and (group.in_use or group.state == "sealed"):
        raise EventError(f"group {group.id} is in use, so its owner's rows must have its SpaceRow")
    unused = SpaceRow(group.id, 0, contents=NO_CONTENTS)
    tails_at = state.out.now + state.cluster.sizes(group).tier.refill_after_s
    state.put(old, evolve(old or unused, epoch=group.epoch, tails_at=tails_at))
    state.watch_expiries(group.id)
    _resume(state, group)
    state.out.review(event.owner, group.id)


def _drop_stale_rows(state: OwnerState, event: events.Adopted) -> None:
    """Make way for a group's rows, in a process that has had the group or its objects before."""
    for row in _rows_of(state, event.group, listed=isinstance(state.store, MemoryStore)):
        state.drop(row)
    for given in event.rows:
        known = state.store.get(given.key) if isinstance(given, ListedRow) else None
        if known and not state.is_here(known.group):
            state.drop(known)
