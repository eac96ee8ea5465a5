"""The life of one object: its quorum, the end of its relocation, and its deletion (Q1, S6, S9)."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import Literal

from attrs import evolve

from placement.groups import events
from placement.groups.actions import Location, Stored
from placement.groups.owner.passing import forget
from placement.groups.owner.progress import report_progress
from placement.groups.owner.reading import copies_of, require_known_groups
from placement.groups.owner.room import members_due
from placement.groups.owner.routing import answer_copy, fail, is_deleted, submit
from placement.groups.owner.state import OwnerState
from placement.groups.owner.writes import known_write
from placement.groups.rows import ObjectRow, ObjectState, QuarantinedBlocksRow, Serials
from placement.groups.shares import EventError, Share
from placement.groups.view import counted_shares

MOST_ATTEMPTS = 8
Cause = Literal["quorum", "repair", "repair_over"]
TRANSITIONS: dict[tuple[ObjectState, Cause], ObjectState] = {
    ("writing", "quorum"): "stored",
    ("stored", "repair"): "repairing",
    ("repairing", "repair_over"): "stored",
}


def written(state: OwnerState, event: events.Written) -> None:
    put = event.put
    row = awaiting_answer(state, put, "quorum")
    if row is None:
        known = put.source or known_write(state, put.row.id)
        if not known or (type(known) is ObjectRow and known == put.row):
            why = "was given up or deleted" if not known else "is in a group that has changed hands"
            raise EventError(f"write {put.row.id!r} {why}; do not acknowledge it")
        return
    group, request = state.cluster.groups[row.group], row.request
    assert request
    available, took = state.cluster.availability(group), serials_written(put.shares, event.missed)
    if put.shares != available.shares:  # A share may have been lost or replaced meanwhile.
        took &= {
            share.serial for share in group.shares if state.cluster.health(share.disk) != "lost"
        }
    held, members = counted_shares(group, took.difference(row.damaged))
    if row.deleted:
        free(state, row)
    elif request.source and is_deleted(state, request.source):
        free(state, row)
        fail(state, request, "the object was deleted meanwhile")
    elif members < state.cluster.sizes(group).quorum:
        free(state, row)
        failed = (*request.failed, group.id) if put.shares == available.shares else request.failed
        attempts = request.attempts + 1
        # A source that cannot be read would fail in any group, and each try opens another.
        if attempts < MOST_ATTEMPTS and group.owner and not request.source:
            submit(state, evolve(request, owner=group.owner, attempts=attempts, failed=failed))
        else:
            unread = "its source could not be read, or " if request.source and not took else ""
            fail(state, request, f"{unread}no group reached its write quorum")
    elif request.relocates:
        _end_relocation(state, row, held, members)
    else:
        _store(state, row, _stored(row, held))
        if request.asked_by:
            answer_copy(state, request, stored=True)


def _stored(row: ObjectRow, held: Serials) -> ObjectRow:
    place = row.id, row.group, row.size, row.large, row.small
    return ObjectRow(*place, None, TRANSITIONS[row.state, "quorum"], 0, held, copy_on=row.copy_on)


def _store(state: OwnerState, old: ObjectRow, row: ObjectRow) -> None:
    state.put_object(old, row)
    state.out.actions.append(Stored(row.id))
    if not (group := state.cluster.groups[row.group]).in_use:
        state.out.follow_ups.append(events.InUse(group.id, group.epoch))


def _end_relocation(state: OwnerState, row: ObjectRow, held: Serials, members: int) -> None:
    """Put the new blocks in the place of the old ones, unless the object would be worse off."""
    request = row.request
    assert request
    assert request.source
    old = state.object(request.source.key)
    if not (old and old.state == "stored" and state.is_here(old.group)):
        why = "the object is being repaired, or has changed hands"
    elif members < members_due(state, old, state.cluster.groups[row.group]):
        why = "too few members took it, so it would be less redundant than it is"
    else:
        kept = evolve(
            _stored(row, held), revision=old.revision + 1, copied=old.copied, asked=old.asked
        )
        _store(state, old, kept)
        state.put_object(row, None)
        _quarantine(state, old)
        return
    free(state, row)
    fail(state, request, why)


def delete(state: OwnerState, event: events.Delete) -> None:
    forget(state, event.id)
    if request := state.waiting.get(f"waiting/{event.id}"):
        state.drop(request)
    for row in copies_here(state, event):
        if row.state == "stored":
            free(state, row)
        else:
            state.put_object(row, evolve(row, deleted=True))


def copies_here(state: OwnerState, event: events.Delete | events.Relocate) -> list[ObjectRow]:
    """Return the copies that this process may change, and tell the owners of the others."""
    here, copies = [], copies_of(state, event.id)
    require_known_groups(state, copies)
    for row in copies:
        group = state.cluster.groups.get(row.group)
        if row.deleted or not group:
            continue
        if state.is_here(row.group):
            here.append(row)
        elif group.owner and group.owner == event.owner:
            raise EventError(f"{group.owner} has not adopted group {group.id} yet; tell it again")
        # A copy may have been made, or changed hands, while a delete was on its way here.
        elif group.owner and (event.owner is None or type(event) is events.Delete):
            state.out.follow_ups.append(evolve(event, owner=group.owner))
    return here


def free(state: OwnerState, row: ObjectRow, *, for_ever: bool = False) -> None:
    """Drop an object. Its blocks are quarantined, and for ever if a write may still arrive."""
    state.put_object(row, None)
    _quarantine(state, row, for_ever)


def _quarantine(state: OwnerState, row: ObjectRow, for_ever: bool = False) -> None:
    group = state.cluster.groups[row.group]
    rest = state.cluster.sizes(group).tier.refill_after_s
    until = inf if for_ever or row.abandoned else state.out.now + rest
    state.put(None, QuarantinedBlocksRow(row.group, row.large, row.small, until))
    report_progress(state, group)


def serials_written(shares: Iterable[Share], missed: tuple[Share, ...]) -> set[int]:
    return {share.serial for share in shares}.difference([share.serial for share in missed])


def blocks_of(row: ObjectRow) -> tuple[object, ...]:
    return row.group, row.large, row.small


def awaiting_answer(state: OwnerState, action: Location, cause: Cause) -> ObjectRow | None:
    """Return the object's row if it is here, and still waiting for the answer to this action."""
    seen, row = action.row, state.object(action.row.key)
    if row is None or (row.state, cause) not in TRANSITIONS or not state.is_here(row.group):
        return None
    same = row is seen or (row.revision, row.request, blocks_of(row)) == (
        seen.revision,
        seen.request,
        blocks_of(seen),
    )
    return row if same else None
