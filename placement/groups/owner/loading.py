"""Loading an owner's rows. Any that do not fit the others are refused before they can do harm."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import evolve

from placement._util.errors import InputError
from placement._util.wording import counted
from placement.groups import rows
from placement.groups.owner.contents import counted_in
from placement.groups.owner.free_blocks import pages
from placement.groups.owner.state import OwnerState
from placement.groups.shares import Runs, count_blocks
from placement.groups.stores import MemoryStore

_Blocks = rows.ObjectRow | rows.QuarantinedBlocksRow


def load(state: OwnerState, by_type: Mapping[type, Sequence[Any]], *, undoable: bool) -> None:
    """Add rows that are not in the state yet. Only the migration of old rows is always recorded."""
    if drained := {row.group for row in by_type[rows.SpaceRow] if _is_left_over(state, row)}:
        by_type = {
            kind: [row for row in by_type[kind] if getattr(row, "group", None) not in drained]
            for kind in _FITS
        }
    for kind, fits in _FITS.items():
        state.add_checked(by_type[kind], fits, undoable=undoable)
    of_group: defaultdict[int, list[Any]] = defaultdict(list)
    for kind in rows.ObjectRow, rows.QuarantinedBlocksRow, rows.FreeBlocksRow:
        for row in by_type[kind]:
            of_group[row.group].append(row)
    for space in by_type[rows.SpaceRow]:
        given, group = of_group.get(space.group, []), state.cluster.groups.get(space.group)
        if group and space.epoch < group.adopted:
            continue  # A past owner's rows are only kept so that they can be replaced.
        if isinstance(state.store, MemoryStore) or any(type(r) is rows.ObjectRow for r in given):
            _check_all_rows(state, space, given)
        else:
            _check_store(state, space, sample=undoable)
        state.watch_expiries(space.group)


def _is_left_over(state: OwnerState, space: rows.SpaceRow) -> bool:
    """Whether these are a past owner's rows of a group that its heir has emptied."""
    group = state.cluster.groups.get(space.group)
    gone = group.state == "draining" if group else space.group < state.cluster.next_group
    return gone and space.live.objects > 0


def _check_all_rows(state: OwnerState, space: rows.SpaceRow, given: Sequence[rows.Row]) -> None:
    """Compare a group's space with its other rows. One of version 1 gets its counts from them."""
    contents = rows.NO_CONTENTS
    for row in given:
        if isinstance(row, rows.ObjectRow):
            contents = counted_in(contents, row, 1)
    if space.contents and space.contents != contents:
        raise InputError(
            f"group {space.group} has {counted(space.contents.objects, 'object')}, and the "
            f"{counted(contents.objects, 'object row')} given for it are not those; "
            "give all of its rows"
        )
    takers = [row for row in given if isinstance(row, _Blocks)]
    large = _gaps(space, [run for row in takers for run in row.large], space.large)
    small = _gaps(space, [run for row in takers for run in row.small], space.small)
    free = [*pages(space.group, "large", large), *pages(space.group, "small", small)]
    counts = count_blocks(large), count_blocks(small)
    stored = {row for row in given if isinstance(row, rows.FreeBlocksRow)}
    group = state.cluster.groups.get(space.group)
    if not group or group.state == "draining":
        return
    if space.contents:
        if stored != set(free) or counts != (space.free_large, space.free_small):
            raise InputError(f"some blocks of group {group.id} have no row; give all of its rows")
    elif stored:
        raise InputError(f"group {group.id} has free blocks and a SpaceRow from before them")
    # Release 0.1 drained a sealed group with its last object, so there rows are likely missing.
    elif contents.objects or group.state != "sealed":
        state.put(
            space, evolve(space, contents=contents, free_large=counts[0], free_small=counts[1])
        )
        for page in free:
            state.put(None, page)


def _gaps(space: rows.SpaceRow, taken: list[tuple[int, int]], end: int) -> Runs:
    gaps, reached = [], 0
    for start, stop in (*sorted(taken), (end, end)):
        if start < reached:
            raise InputError(f"a block of group {space.group} is given twice")
        if start > reached:
            gaps.append((reached, start))
        reached = stop
    return tuple(gaps)


def _check_store(state: OwnerState, space: rows.SpaceRow, *, sample: bool) -> None:
    """Check what can be checked of a group in the embedder's store without reading its objects."""
    if space.contents is None:
        raise InputError(
            f"the rows of group {space.group} are of version 1: load all of them without a store, "
            "do what Restarted logs about it, and put that cluster's rows() in the store"
        )
    # An object under repair counts in its condition, but is listed as busy.
    busy = space.live.busy
    due = [each for each, count in space.live.conditions if count > busy] + [None] * bool(busy)
    if sample and not all(state.store.listed(rows.listing_of(space.group, c), "", 1) for c in due):
        raise InputError(f"the store lacks the objects of group {space.group}; copy them first")


def _space(state: OwnerState, row: rows.SpaceRow) -> bool:
    group = state.cluster.groups.get(row.group)
    if row.group in state.spaces:
        return False
    if group is None or group.state == "draining":
        return not row.live.objects  # The `Review` that drops this row has not arrived yet.
    used = state.cluster.sizes(group).extents(row.large, row.small)
    return min(row.large, row.small, row.size) >= 0 and group.extents.covers(used)


def _waiting(state: OwnerState, row: rows.WaitingRow) -> bool:
    return row.key not in state.waiting and _routable(state, row)


def _passed(state: OwnerState, row: rows.PassedRow) -> bool:
    fresh = row.key not in state.passed and 0 < len(row.request.passed) < rows.MOST_OWNERS_TRIED
    return fresh and _routable(state, row.request)


def _routable(state: OwnerState, request: rows.WaitingRow) -> bool:
    if request.source and not request.relocates:
        answerable = bool(request.asked_by and request.copy_on)
    else:
        answerable = request.relocates or not request.copy_on
    return request.tier in state.cluster.geometry and request.size > 0 and answerable


def _object(state: OwnerState, row: rows.ObjectRow) -> bool:
    group, space = state.cluster.groups.get(row.group), state.spaces.get(row.group)
    if not (group and space and group.state in ("active", "sealed") and row.size > 0):
        return False
    counts, request = (count_blocks(row.large), count_blocks(row.small)), row.request
    asked = request and (request.id, request.size, request.tier) == (row.id, row.size, group.tier)
    return (
        _within(row, space)
        and counts == state.cluster.sizes(group).blocks(row.size)
        and not (row.copy_on is None and f"waiting/{row.id}" in state.waiting)
        and not state.store.get(row.key)
        and row.copy_on in (None, group.site)
        and (row.state == "writing") == (request is not None)
        and (not request or bool(asked and _routable(state, request)))
    )


def _free(state: OwnerState, row: rows.FreeBlocksRow) -> bool:
    known = row.group in state.spaces
    return known and bool(re.fullmatch("[0-9a-f]+", row.bits)) and not state.store.get(row.key)


def _quarantined(state: OwnerState, row: rows.QuarantinedBlocksRow) -> bool:
    space = state.spaces.get(row.group)
    fresh = (row.large or row.small) and row.key not in state.quarantined
    return bool(fresh) and (space is None or _within(row, space))


def _within(row: _Blocks, space: rows.SpaceRow) -> bool:
    classes = (row.large, space.large), (row.small, space.small)
    return all(0 <= start < stop <= end for runs, end in classes for start, stop in runs)


# Each type refers only to those before it.
_FITS: dict[type, Callable[[OwnerState, Any], bool]] = {
    rows.SpaceRow: _space,
    rows.WaitingRow: _waiting,
    rows.PassedRow: _passed,
    rows.ObjectRow: _object,
    rows.FreeBlocksRow: _free,
    rows.QuarantinedBlocksRow: _quarantined,
    rows.RestartRow: lambda state, row: (
        bool(state.cluster.geometry) and row.owner not in state.restarts
    ),
    rows.PauseRow: lambda state, row: (
        bool(state.cluster.geometry) and row.key not in state.pauses[row.owner]
    ),
}
