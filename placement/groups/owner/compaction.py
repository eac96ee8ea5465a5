"""Moving objects: which ones are worth it, and the start of each move (S9)."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import evolve

from placement.groups import events
from placement.groups.actions import NoRoom, Stored
from placement.groups.owner.allocation import deputies, is_outdated
from placement.groups.owner.objects import copies_here
from placement.groups.owner.reading import copies_of, spare
from placement.groups.owner.room import has_open_room
from placement.groups.owner.routing import submit
from placement.groups.owner.state import OwnerState
from placement.groups.rows import ObjectRow, WaitingRow, relocation_key


def compactions(state: OwnerState, owner: str | None) -> Iterator[str]:
    """Yield the objects of the groups to empty. The choice is made anew as they move."""
    visited: set[int] = set()
    yielded: set[str] = set()  # Only with several sites can an id be in two groups.
    before = -1
    while before < len(visited):
        before = len(visited)
        for group in _to_empty(state, owner):
            if group in visited or not _is_to_be_emptied(state, group):
                continue
            if _can_be_read(state, group):
                visited.add(group)
                for row in _idle_objects(state, group):
                    if row.id not in yielded:
                        yielded.update([row.id] if state.cluster.sites[1:] else ())
                        yield row.id


def _to_empty(state: OwnerState, owner: str | None) -> list[int]:
    """Return the sparse groups that are not to be refilled, the sparsest first."""
    found = []
    for (name, tier), owned in state.owned.items():
        if owned.sparse and owner in (None, name) and name and _can_compact(state, name, tier):
            kept = set(owned.to_refill(state.cluster.geometry[tier].first_group))
            found += [each for each in owned.sparse.values() if each.group not in kept]
    return [each.group for each in sorted(found)]


def _can_compact(state: OwnerState, owner: str, tier: str) -> bool:
    """An owner that found no room waits a while, unless the cluster has seen room appear."""
    if owner not in state.cluster.online:
        return False
    row = state.cluster.live[owner]
    paused = any(pause.tier == tier for pause in state.pauses[owner].values())
    return not paused or (
        state.cluster.has_disks_for(row, tier) and not state.cluster.is_stopped(row, tier)
    )


def _is_to_be_emptied(state: OwnerState, group_id: int) -> bool:
    group = state.cluster.groups.get(group_id)
    if not group or group_id not in (owned := state.owned[group.owner, group.tier]).sparse:
        return False
    return group_id not in owned.to_refill(state.cluster.geometry[group.tier].first_group)


def _can_be_read(state: OwnerState, group_id: int) -> bool:
    """One object that cannot move keeps all of a group's extents."""
    group, space = state.cluster.groups[group_id], state.spaces[group_id]
    return all(spare(state, group, each.held) >= 0 for each in space.conditions)


def _idle_objects(state: OwnerState, group: int) -> Iterator[ObjectRow]:
    for condition in state.spaces[group].conditions:
        yield from (row for row in state.objects_in(group, condition) if not _move_of(state, row))


def _move_of(state: OwnerState, row: ObjectRow) -> WaitingRow | None:
    """Return the request to relocate a copy, if one waits or is under way."""
    waiting = WaitingRow(row.id, "", "", row.size, source=row, copy_on=row.copy_on)
    under_way = state.object(relocation_key(row.key))
    return under_way.request if under_way else state.waiting.get(waiting.key)


def _with_mover(state: OwnerState, request: WaitingRow) -> WaitingRow:
    """Give a move to a deputy if its owner lacks the disks. That needs both owners' rows here."""
    if state.out.all_owners:
        deputy = next(deputies(state, request.owner, request.tier), None)
        if deputy and not has_open_room(state, request.owner, request):
            return evolve(request, owner=deputy.instance.name)
    return request


def relocate(state: OwnerState, event: events.Relocate) -> None:
    """Move every site's copy to a storage class. Without one, move the copies that gain by it."""
    groups, wanted = state.cluster.groups, event.storage_class
    tier = None if wanted is None else state.cluster.storage_class(wanted).tier.name
    rows = [row for row in copies_here(state, event) if row.state != "writing"]
    if tier is None and state.cluster.sites[1:]:
        # If another process has a copy, that may be the one which was meant.
        alone = event.owner is None and len(rows) == len(copies_of(state, event.id))
        rows = [
            row
            for row in rows
            if _is_to_be_emptied(state, row.group) or is_outdated(state, groups[row.group])
        ] or (rows[:1] if alone else [])
    for row in rows:
        group = groups[row.group]
        if move := _move_of(state, row):
            if tier not in (None, move.tier):
                state.out.actions.append(NoRoom(row.id, "it is being moved already; try again"))
        elif tier == group.tier and not is_outdated(state, group):
            state.out.actions.append(Stored(row.id))
        elif row.state != "stored" or not group.owner or group.owner not in state.cluster.online:
            state.out.actions.append(NoRoom(row.id, "it is being repaired, or its owner is away"))
        else:
            # The revision tells this move's answer from a late one to an earlier try.
            state.put_object(row, source := evolve(row, revision=row.revision + 1))
            place = row.id, group.owner, tier or group.tier, row.size
            submit(
                state, _with_mover(state, WaitingRow(*place, source=source, copy_on=row.copy_on))
            )
