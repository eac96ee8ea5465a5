"""The owner's machine for one object: its quorum, its deletion and its repair (Q1, Q2, S6, F8)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from attrs import evolve

from placement.groups.life import events
from placement.groups.life.actions import Location, NoRoom, Repair, Stored
from placement.groups.life.passing import forget
from placement.groups.life.quick import new_object
from placement.groups.life.routing import submit
from placement.groups.life.rows import GroupRow, ObjectRow, RestingRow
from placement.groups.life.state import State
from placement.groups.life.supply import space_of
from placement.groups.life.transitions import OBJECT, ObjectCause
from placement.groups.life.values import EventError, Share

MOST_ATTEMPTS = 8


def written(state: State, event: events.Written) -> None:
    put = event.put
    if put.row.id not in state.objects and put.row.id not in state.waiting:
        raise EventError(f"write {put.row.id!r} was given up or deleted; do not acknowledge it")
    row = _answered(state, put, "quorum")
    if row is None:
        return
    group, request = state.groups[row.group], row.request
    assert request
    reach, took = state.reach(group), _took(put.shares, event.missed)
    if put.shares != reach.shares:  # A share may have been lost or replaced meanwhile.
        took &= {share.serial for share in group.shares if state.health(share.disk) != "lost"}
    held, quorum = state.keepers(group, took)
    if row.deleted:
        free(state, row)
    elif quorum:
        place = row.id, row.group, row.size, row.large, row.small
        state.put(row, new_object(*place, None, OBJECT[row.state, "quorum"], 0, held))
        state.actions.append(Stored(row.id))
    else:
        free(state, row)
        failed = (*request.failed, group.id) if put.shares == reach.shares else request.failed
        attempts = request.attempts + 1
        if attempts < MOST_ATTEMPTS and group.owner:
            submit(state, evolve(request, owner=group.owner, attempts=attempts, failed=failed))
        else:
            state.actions.append(NoRoom(row.id, "no group reached its write quorum"))


def delete(state: State, event: events.Delete) -> None:
    forget(state, event.id)
    if request := state.waiting.get(event.id):
        state.drop(request)
    elif (row := state.objects.get(event.id)) and not row.deleted:
        if row.state == "stored":
            free(state, row)
        else:
            state.put(row, evolve(row, deleted=True))


def damaged(state: State, event: events.Damaged) -> None:
    row = _same(state, event.location)
    bad = {share.serial for share in event.shares if row and share.group == row.group}
    if row and row.state == "stored" and (bad := bad.intersection(row.held)):
        _note(state, row, set(row.held) - bad, bad.union(row.damaged))


def start_repair(state: State, event: events.StartRepair) -> None:
    row = state.objects.get(event.id)
    if not row or (row.state, "repair") not in OBJECT:
        return
    if targets := _feasible_targets(state, row, event.fetched):
        busy = evolve(row, state=OBJECT[row.state, "repair"], revision=row.revision + 1)
        state.put(row, busy)
        source = locate(state, busy)
        state.actions.append(Repair(busy, source.tier, source.shares, targets))


def repaired(state: State, event: events.Repaired) -> None:
    if row := _answered(state, event.repair, "repair_over"):
        end_repair(state, row, _took(event.repair.targets, event.missed))


def end_repair(state: State, row: ObjectRow, mended: set[int]) -> None:
    if row.deleted:
        free(state, row)
    else:
        _note(state, row, mended.union(row.held), set(row.damaged) - mended)
        report_progress(state, state.groups[row.group])


def free(state: State, row: ObjectRow) -> None:
    """Drop an object. Its blocks rest, since a read or a lost write may still be on its way."""
    group = state.groups[row.group]
    state.drop(row)
    until = state.now + state.geometry[group.tier].tier.refill_after_s
    state.put(None, RestingRow(row.group, row.large, row.small, until))
    report_progress(state, group)


def report_progress(state: State, group: GroupRow) -> None:
    """Tell the cluster if a sealed group is empty, or a move has all its fragments."""
    if not (group.owner in state.online and space_of(state, group)):
        return
    ledger = state.ledgers.get(group.id)
    if group.state == "sealed" and not (ledger and ledger.objects):
        state.follow_ups.append(events.Drain(group.id, group.epoch))
    for move in group.moves:
        if move.ready and (ledger is None or ledger.all_on((move.share.serial,))):
            state.follow_ups.append(events.Switch(group.id, group.epoch, move.share.serial))


def locate(state: State, row: ObjectRow) -> Location:
    """Return the shares to read from: data before parity, and damaged ones as a last hope."""
    group = state.groups[row.group]
    reachable = state.reach(group).shares
    shares = [share for share in reachable if share.serial in row.held]
    if group.moves:  # The first k should be different fragments, even if some are held twice.
        firsts = {share.fragment: share for share in reversed(shares)}
        shares.sort(key=lambda share: (firsts[share.fragment] is not share, share.fragment))
    shares += [share for share in reachable if share.serial in row.damaged]
    return Location(row, state.geometry[group.tier].tier, tuple(shares))


def repair_queue(state: State, owner: str | None) -> Iterator[str]:
    """Yield the objects to repair, least redundant first, and last those that may be past it."""
    batches = []
    for group_id in state.ailing if owner is None else state.ailing & state.groups_of[owner]:
        group = state.groups[group_id]
        for held in state.ledgers[group_id].objects if group_id in state.ledgers else ():
            if held is not None and _targets(state, group, held):
                spare = _spare(state, group, held)
                batches.append((spare < 0, spare, group_id, held))
    for short, _, group_id, held in sorted(batches):
        ledger = state.ledgers.get(group_id)
        for each in sorted(ledger.objects.get(held, ())) if ledger else ():
            row = state.objects.get(each)
            if row and row.state == "stored" and (not short or _feasible_targets(state, row)):
                yield each


def unreadable(state: State, owner: str | None) -> list[str]:
    """Return the stored objects with fewer than `k` fragments within reach, damaged ones too."""
    found: list[str] = []
    for group_id in state.groups if owner is None else state.groups_of.get(owner, ()):
        group, ledger = state.groups[group_id], state.ledgers.get(group_id)
        for held, ids in ledger.objects.items() if ledger else ():
            if held is not None and _spare(state, group, held) < 0:
                found += (each for each in ids if not _decodable(state, state.objects[each]))
    return sorted(found)


def _spare(state: State, group: GroupRow, serials: tuple[int, ...]) -> int:
    """Return how many more than `k` different fragments can be reached in these shares."""
    fragments = {share.fragment for share in state.reach(group).shares if share.serial in serials}
    return len(fragments) - state.geometry[group.tier].k


def _decodable(state: State, row: ObjectRow) -> bool:
    """Damaged fragments count, since each may be bad in another stripe."""
    return _spare(state, state.groups[row.group], row.held + row.damaged) >= 0


def _feasible_targets(state: State, row: ObjectRow, fetched: bool = False) -> tuple[Share, ...]:
    """What cannot be decoded can still be copied off a draining disk, to wait for the rest."""
    group = state.groups[row.group]
    targets = _targets(state, group, row.held)
    if fetched or _decodable(state, row):
        return targets
    good = {share.fragment for share in state.reach(group).shares if share.serial in row.held}
    return tuple(share for share in targets if share.fragment in good)


def _targets(state: State, group: GroupRow, held: tuple[int, ...]) -> tuple[Share, ...]:
    if group.owner not in state.online:
        return ()
    lacking = [share for share in state.reach(group).shares if share.serial not in held]
    # A member that is being replaced is not worth mending.
    replaced = {group.serials[move.share.fragment] for move in group.moves if move.ready}
    return tuple(share for share in lacking if share.serial not in replaced)


def _took(shares: Iterable[Share], missed: tuple[Share, ...]) -> set[int]:
    return {share.serial for share in shares}.difference([share.serial for share in missed])


def _same(state: State, location: Location) -> ObjectRow | None:
    """Return the object's row, unless it has moved on since the location was given out."""
    seen, row = location.row, state.objects.get(location.row.id)
    return row if row and (row is seen or evolve(row, deleted=seen.deleted) == seen) else None


def _answered(state: State, action: Location, cause: ObjectCause) -> ObjectRow | None:
    row = _same(state, action)
    return row if row and (row.state, cause) in OBJECT else None


def _note(state: State, row: ObjectRow, held: set[int], bad: set[int]) -> None:
    current = {share.serial for share in state.groups[row.group].shares}
    held_now, bad_now = tuple(sorted(held & current)), tuple(sorted(bad & current))
    after = OBJECT.get((row.state, "repair_over"), row.state)
    state.put(
        row, evolve(row, state=after, revision=row.revision + 1, held=held_now, damaged=bad_now)
    )
