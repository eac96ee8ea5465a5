"""Damage reports, the repair queue, and the start and end of each repair (Q2, F8)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from attrs import evolve

from placement.groups import events
from placement.groups.actions import Log, Repair
from placement.groups.owner.copies import lacking_sites, requests_due, start_copies
from placement.groups.owner.objects import (
    TRANSITIONS,
    awaiting_answer,
    blocks_of,
    free,
    serials_written,
)
from placement.groups.owner.progress import report_progress
from placement.groups.owner.reading import best_copy, copies_of, is_sound, locate, spare
from placement.groups.owner.state import OwnerState
from placement.groups.rows import Condition, FailedRepair, GroupRow, ObjectRow, Serials
from placement.groups.shares import EventError, Share

RETRY_AFTER_S = 3600  # A repair that failed may have met a passing fault.


def damaged(state: OwnerState, event: events.Damaged) -> None:
    """Believe a report, except about a share whose repair began after the reader's `locate`."""
    seen = event.location.row
    row, group = state.object(seen.key), state.cluster.groups.get(seen.group)
    if seen.request and seen.request.source and not row:  # Its relocation is over.
        row = state.object(seen.request.source.key)
    if group and group.state in ("active", "sealed") and not state.is_here(group.id):
        raise EventError(f"the rows of group {group.id} are not here; tell {group.owner} again")
    if not (row and group and blocks_of(row) == blocks_of(seen)) or row.deleted:
        return
    bad = {share.serial for share in event.shares if share.group == row.group}
    bad -= {serial for serial, revision in row.rewritten if revision > seen.revision}
    if row.state == "stored":  # Otherwise any share may be about to get its fragment.
        bad &= set(row.held)
    after = evolve(
        row,
        held=tuple(serial for serial in row.held if serial not in bad),
        damaged=_current(group, bad.union(row.damaged)),
        rewritten=tuple(pair for pair in row.rewritten if pair[0] not in bad),
    )
    if bad and after != row:
        state.put_object(row, after)
        report_progress(state, group)


def start_repair(state: OwnerState, event: events.StartRepair) -> None:
    for row in copies_of(state, event.id):
        if (row.state, "repair") in TRANSITIONS and state.is_here(row.group):
            _start(state, start_copies(state, row), event.fetched)


def _start(state: OwnerState, row: ObjectRow, fetched: bool) -> None:
    group, revision = state.cluster.groups[row.group], row.revision + 1
    other_site = _fallback(state, row)
    # Whoever asks by name gets another try, so a repair that failed does not count here.
    untried = Condition(row.held, row.damaged, None, None)
    if targets := _feasible_targets(state, group, untried, fetched or bool(other_site)):
        rewritten = dict(row.rewritten)
        rewritten.update((each.serial, revision) for each in targets if each.serial in row.damaged)
        pairs = tuple((serial, rewritten[serial]) for serial in _current(group, rewritten))
        busy = evolve(
            row, state=TRANSITIONS[row.state, "repair"], revision=revision, rewritten=pairs
        )
        state.put_object(row, busy)
        own = locate(state, busy, for_repair=True)
        source = locate(state, other_site) if other_site else None
        state.out.actions.append(Repair(busy, own.tier, own.shares, targets, source))


def _fallback(state: OwnerState, row: ObjectRow) -> ObjectRow | None:
    """Return another site's copy to rebuild from, if this one has too few good fragments (T4)."""
    if not state.cluster.sites[1:] or is_sound(state, row):
        return None
    other = best_copy(state, copies_of(state, row.id))
    return other if other and is_sound(state, other) else None


def repaired(state: OwnerState, event: events.Repaired) -> None:
    repair = event.repair
    row = awaiting_answer(state, repair, "repair_over")
    if row is None:
        return
    # A target that was reported damaged while it was being written is not mended.
    damaged_meanwhile = {
        serial for serial in row.damaged if (serial, row.revision) not in row.rewritten
    }
    written = serials_written(repair.targets, event.missed)
    decoded = {target.serial for target in repair.targets if not repair.copy_source(target)}
    failed = row.undecodable
    good = {share.fragment for share in repair.shares if share.serial in row.held}
    if decoded & written:
        failed = None
    elif decoded and len(good) < repair.tier.scheme.k and not repair.source:
        tried = _readable_serials(state, state.cluster.groups[row.group])
        tried -= {*row.held, *row.damaged} - {share.serial for share in repair.shares}
        if not failed:
            state.out.actions.append(Log(f"object {row.id} is lost: too few fragments are good"))
        failed = FailedRepair(tuple(sorted(tried)), state.out.now + RETRY_AFTER_S)
    _end_repair(state, row, evolve(row, undecodable=failed), written - damaged_meanwhile)


def abandon(state: OwnerState, row: ObjectRow) -> None:
    """Give up a put or a repair whose process is gone. What it sent may still reach the disks."""
    if row.state == "writing":
        free(state, row, for_ever=True)
    else:
        _end_repair(state, row, evolve(row, abandoned=True), set())


def _end_repair(state: OwnerState, row: ObjectRow, after: ObjectRow, mended: set[int]) -> None:
    if row.deleted:
        free(state, row, for_ever=after.abandoned)
        return
    group = state.cluster.groups[row.group]
    after = evolve(
        after,
        state=TRANSITIONS[row.state, "repair_over"],
        revision=row.revision + 1,
        held=_current(group, mended.union(row.held)),
        damaged=_current(group, set(row.damaged) - mended),
    )
    state.put_object(row, after)
    report_progress(state, group)


def repair_queue(state: OwnerState, owner: str | None) -> Iterator[str]:
    """Yield the objects to repair, least redundant first, and last those that may be past it."""
    groups, batches = state.cluster.groups, []
    needy = state.needs_repair
    for group_id in needy if owner is None else needy & state.cluster.groups_of(owner):
        for rank, objects in enumerate(state.spaces[group_id].conditions):
            left = spare(state, groups[group_id], objects.held)
            batches.append((left < 0, left, group_id, rank, objects))
    for *_, group_id, _, objects in sorted(batches):
        if state.is_here(group_id):
            yield from _due(state, groups[group_id], objects)


def _due(state: OwnerState, group: GroupRow, objects: Condition) -> Iterator[str]:
    """Yield those of a group's objects in one condition that `StartRepair` would help."""
    rows = state.objects_in(group.id, objects)
    if _feasible_targets(state, group, objects):
        yield from (row.id for row in rows)
    elif state.cluster.sites[1:]:
        targets = _targets(state, group, objects.held) if objects.copied != () else ()
        for row in rows if targets or lacking_sites(state, group, objects) else ():
            if (targets and _fallback(state, row)) or any(requests_due(state, row)):
                yield row.id


def _decodable(state: OwnerState, group: GroupRow, objects: Condition) -> bool:
    """Damaged fragments count, since each may be bad in another stripe, unless that was tried."""
    held, bad, tried, _ = objects
    already_tried = tried and _readable_serials(state, group).issubset(tried)
    return spare(state, group, held if already_tried else held + bad) >= 0


def _feasible_targets(
    state: OwnerState, group: GroupRow, objects: Condition, fetched: bool = False
) -> tuple[Share, ...]:
    """What cannot be decoded can still be copied off a draining disk, to wait for the rest."""
    held = objects.held
    targets = _targets(state, group, held)
    if not targets or fetched or _decodable(state, group, objects):
        return targets
    readable = state.cluster.availability(group).readable
    good = {share.fragment for share in readable if share.serial in held}
    return tuple(share for share in targets if share.fragment in good)


def _targets(state: OwnerState, group: GroupRow, held: tuple[int, ...]) -> tuple[Share, ...]:
    if group.owner not in state.cluster.online:
        return ()
    # Of a moving member's two shares, the one that is about to go is not worth mending.
    replaced = {
        move.share.serial if move.withdrawn else group.serials[move.share.fragment]
        for move in group.moves
        if move.ready
    }
    shares = state.cluster.availability(group).shares
    return tuple(each for each in shares if each.serial not in held and each.serial not in replaced)


def _readable_serials(state: OwnerState, group: GroupRow) -> set[int]:
    return {share.serial for share in state.cluster.availability(group).readable}


def _current(group: GroupRow, serials: Iterable[int]) -> Serials:
    """Return those serials whose shares are still in the group, in order."""
    current = {*group.serials, *[move.share.serial for move in group.moves]}
    return tuple(sorted(current.intersection(serials)))
