"""Finding room for a write, a relocation or another site's copy (G4, S2, S5 to S9, Q1).

It goes to space that a sealed group holds already, or else to the oldest active group that can
take it. Failing that it waits: for extents, or for a group formed for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from attrs import evolve

from placement._util.sizes import format_size
from placement.groups import events
from placement.groups.actions import Log, NoRoom, Put, Stored, TooLarge
from placement.groups.blocks import Geometry
from placement.groups.owner.allocation import (
    borrow_group,
    close,
    has_none_to_give,
    look_ahead,
    open_groups,
    request_extents,
    request_group,
)
from placement.groups.owner.contents import counted_in
from placement.groups.owner.expiry import expire
from placement.groups.owner.free_blocks import take
from placement.groups.owner.indexes import OwnerGroups
from placement.groups.owner.passing import hand_on, hand_on_for_evenness
from placement.groups.owner.reading import best_copy, copies_of, is_sound, locate
from placement.groups.owner.room import can_refill, is_fit_for, is_within_limit
from placement.groups.owner.state import OwnerState
from placement.groups.rows import ObjectRow, PauseRow, SpaceRow, WaitingRow, object_key
from placement.groups.shares import Extents, Runs
from placement.groups.stores import MemoryStore
from placement.groups.values import Refusal
from placement.groups.view import Availability
from placement.topology.tiers import Tier

COMPACTION_PAUSE_S = 60
SEALED_PROBES = 8  # More are tried only when the alternative is `NoRoom`.


def submit(state: OwnerState, request: WaitingRow) -> None:
    """Place a request that has no row yet, or make it wait."""
    if state.expiries:
        expire(state)
    if not _settle(state, request):
        state.put(None, request)


def retry_waiting(state: OwnerState, owned: OwnerGroups, most: int | None) -> None:
    """Try the requests again, the most urgent first, until `most` of them must go on waiting."""
    waiting = 0
    for request in _queue(state, owned):
        if is_repeat(state, request) or _settle(state, request):
            state.drop(request)
        elif (waiting := waiting + 1) == most:
            break


def no_group(state: OwnerState, event: events.NoGroup) -> None:
    """Fail the requests that needed this group or a larger one, unless there is another way."""
    expire(state)
    sizes, owned = state.cluster.geometry[event.tier], state.owned[event.owner, event.tier]
    for request in _queue(state, owned):
        hopeless = _extents_for(sizes, request.size).covers(event.extents)
        hopeless &= event.from_reserve or not _is_compaction(state, request)
        refusal = event.refusal if hopeless else None
        if is_repeat(state, request) or _settle(state, request, refusal):
            state.drop(request)


def fail(state: OwnerState, request: WaitingRow, why: str, refusal: Refusal | None = None) -> None:
    """Tell whoever asked that a request is given up."""
    if request.source and request.asked_by:
        if not is_deleted(state, request.source):
            lack = f"site {request.copy_on} has no copy of {request.id} yet"
            state.out.actions.append(Log(f"{lack}: {why}"))
        answer_copy(state, request, stored=False, full=refusal is not None)
    else:
        state.out.actions.append(NoRoom(request.id, why, refusal))


def answer_copy(
    state: OwnerState, request: WaitingRow, *, stored: bool, full: bool = False
) -> None:
    assert request.copy_on
    answer = events.Copied(
        request.asked_by, request.id, request.copy_on, request.owner, stored, full
    )
    state.out.follow_ups.append(answer)


def is_repeat(state: OwnerState, request: WaitingRow) -> bool:
    """Whether a request has its row already, perhaps from another owner. If so, answer it again."""
    row = None if request.relocates else state.object(object_key(request.id, request.copy_on))
    if row and row.deleted:
        fail(state, request, "the object was deleted meanwhile; use a new id")
    elif row and row.condition and request.asked_by:
        answer_copy(state, request, stored=True)
    elif row and row.condition:
        state.out.actions.append(Stored(row.id))
    return row is not None


def too_large(id_: str, size: int, tier: Tier) -> TooLarge:
    parts = f"split it into parts of {format_size(tier.pg_size_max)} or less"
    return TooLarge(id_, f"an object of {size:,} bytes exceeds pg_size_max; {parts}")


def is_deleted(state: OwnerState, source: ObjectRow) -> bool:
    """Whether the row that a request copies is known to be gone. Another process may have it."""
    row = state.object(source.key)
    if row is None:
        return not isinstance(state.store, MemoryStore) or state.is_here(source.group)
    return row.deleted


def _queue(state: OwnerState, owned: OwnerGroups) -> list[WaitingRow]:
    return sorted(
        (state.waiting[each] for each in owned.waiting), key=lambda r: (r.deadline, r.key)
    )


def _settle(state: OwnerState, request: WaitingRow, refusal: Refusal | None = None) -> bool:
    """Return whether a request is dealt with. `refusal` says why no group can be formed for it."""
    sizes = state.cluster.geometry[request.tier]
    if request.owner not in state.cluster.live:
        fail(state, request, f"{request.owner} was expelled meanwhile")
    elif request.size > sizes.tier.pg_size_max:  # The tier has changed, or is another.
        answer = too_large(request.id, request.size, sizes.tier)
        if request.source:
            fail(state, request, answer.message)
        else:
            state.out.actions.append(answer)
    elif state.out.now > request.deadline:
        fail(state, request, "the deadline passed before there was room")
    elif not request.source:
        return _route(state, request, sizes, refusal)
    elif is_deleted(state, request.source):
        fail(state, request, "the object was deleted meanwhile")
    elif source := _readable_source(state, request):
        return _route(state, evolve(request, source=source), sizes, refusal)
    else:
        fail(state, request, "too few of its fragments are within reach")
    return True


def _readable_source(state: OwnerState, request: WaitingRow) -> ObjectRow | None:
    """Return the row to read as it is now, since the request may have waited."""
    assert request.source
    if request.relocates:
        row = state.object(request.source.key)
        row = row if row and state.is_here(row.group) else None
    else:
        row = best_copy(state, copies_of(state, request.id) or [request.source])
    return row if row and is_sound(state, row) else None


def _is_compaction(state: OwnerState, request: WaitingRow) -> bool:
    """Only that may use the repair reserve, as it gives back more than it takes (S8)."""
    source = request.source if request.relocates else None
    return bool(
        source and source.group in state.owned[_holder(state, request), request.tier].sparse
    )


def _holder(state: OwnerState, request: WaitingRow) -> str:
    """Return the owner of the object that moves. A deputy may be making the move."""
    group = request.source and state.cluster.groups.get(request.source.group)
    return (group and group.owner) or request.owner


def _route(
    state: OwnerState, request: WaitingRow, sizes: Geometry, refusal: Refusal | None
) -> bool:
    owned, (large, small) = state.owned[request.owner, request.tier], sizes.blocks(request.size)
    from_reserve = False
    if request.relocates:
        from_reserve = _is_compaction(state, request)
        for group_id in [each for each in owned.active if each in owned.sparse]:
            if not state.spaces[group_id].closed:  # Only then can its free blocks be written.
                close(state, state.cluster.groups[group_id], state.spaces[group_id])
    if owned.rooms[large > 0, small > 0]:
        for group_id in _to_probe(state, request, large, small, all_of_them=refusal is not None):
            if can_refill(state, request, group_id, large, small):
                _refill(state, request, group_id, large, small)
                return True
    for rank, (space, available) in enumerate(open_groups(state, owned)):
        group = available.group
        if not is_fit_for(state, request, available):
            continue
        if not is_within_limit(sizes, space, request.size, large, small):
            spent = sizes.left(space.size, space.large, space.small) < sizes.reserve
        elif (
            space.large + large <= group.extents.large * sizes.large_per_extent
            and space.small + small <= group.extents.small * sizes.small_per_extent
        ):
            _append(state, request, available, space, large, small)
            return True
        elif request_extents(state, group, space.large + large, space.small + small, from_reserve):
            return False
        elif available.away:
            continue
        else:
            spent = has_none_to_give(state, group)
        # A later group that a write passes over is sealed too, or large writes would pile them up.
        if space.size and (spent or rank):
            close(state, group, space)
    return _without_room(state, request, from_reserve, refusal)


def _without_room(
    state: OwnerState, request: WaitingRow, from_reserve: bool, refusal: Refusal | None
) -> bool:
    """Ask for a group, or pass the request on, or after a `refusal` fail it.

    Only a client's write can go to another owner: the others belong with rows that are here.
    """
    owner, tier = request.owner, request.tier
    extents = _extents_for(state.cluster.geometry[tier], request.size)
    may_borrow = (
        request.relocates and not state.out.all_owners and (not refusal or refusal.owner == owner)
    )
    if may_borrow and borrow_group(state, owner, tier, extents, from_reserve):
        return False
    if refusal:
        if from_reserve:
            if _refill_as_a_last_resort(state, request):
                return True
            _pause_compaction(state, request)
        if request.source or not hand_on(state, request, refusal, extents):
            fail(state, request, refusal.message, refusal)
        return True
    if not request.source and hand_on_for_evenness(state, request):
        return True
    request_group(state, owner, tier, extents, from_reserve)
    return False


def _to_probe(
    state: OwnerState, request: WaitingRow, large: int, small: int, *, all_of_them: bool
) -> Iterator[int]:
    """Yield sealed groups to try. An object that moves avoids those that compaction will empty."""
    most, owned = None if all_of_them else SEALED_PROBES, state.owned[request.owner, request.tier]
    tightest = islice(owned.sealed(large, small), most)
    if not (request.source and request.relocates):
        yield from tightest
        return
    first_group = state.cluster.geometry[request.tier].first_group
    yield from (each for each in tightest if each not in owned.sparse)
    yield from islice(owned.to_refill(first_group), most)


def _refill_as_a_last_resort(state: OwnerState, request: WaitingRow) -> bool:
    """Compact into any denser group, even one with outdated settings, until there is other room."""
    assert request.source
    for each in state.owned[_holder(state, request), request.tier].densest():
        if each.group == request.source.group:
            break
        blocks = state.cluster.geometry[request.tier].of(each.group).blocks(request.size)
        if state.spaces[each.group].closed and can_refill(state, request, each.group, *blocks):
            _refill(state, request, each.group, *blocks)
            return True
    return False


def _pause_compaction(state: OwnerState, request: WaitingRow) -> None:
    """Take an owner's objects off the list for a while, or whoever works through it never ends."""
    owner, sizes = _holder(state, request), state.cluster.geometry[request.tier]
    resting = not state.owned[owner, request.tier].sparse.keys().isdisjoint(state.quarantined_in)
    seconds = max(1, sizes.tier.refill_after_s) if resting else COMPACTION_PAUSE_S
    pause = PauseRow(owner, state.out.now + seconds, tier=request.tier)
    state.put(state.pauses[owner].get(pause.key), pause)


def _extents_for(sizes: Geometry, size: int) -> Extents:
    return sizes.with_spares(0, 0).raised_to(sizes.extents(*sizes.blocks(size)))


def _append(
    state: OwnerState,
    request: WaitingRow,
    available: Availability,
    space: SpaceRow,
    large: int,
    small: int,
) -> None:
    """Give a write the next blocks of an active group, and prepare for the writes after it."""
    group, sizes = available.group, state.cluster.geometry[request.tier]
    large_end, small_end, size = space.large + large, space.small + small, space.size + request.size
    large_runs = ((space.large, large_end),) if large else ()
    row = _put(state, request, available, large_runs, ((space.small, small_end),) if small else ())
    contents, free = counted_in(space.live, row, 1), (space.free_large, space.free_small)
    after = SpaceRow(
        group.id, space.epoch, large_end, small_end, size, False, space.tails_at, contents, *free
    )
    state.put(state.spaces.get(group.id), after)
    left = sizes.left(size, large_end, small_end)
    full = left <= sizes.tier.inline_max
    if full:
        close(state, group, after)
    elif (
        -space.large % sizes.large_per_extent < large
        or -space.small % sizes.small_per_extent < small
    ):
        request_extents(state, group, large_end, small_end)  # It has begun a spare extent.
    nearly_full = left < sizes.reserve <= sizes.left(space.size, space.large, space.small)
    if full or nearly_full or available.away:
        look_ahead(state, request.owner, request.tier)


def _refill(state: OwnerState, request: WaitingRow, group: int, large: int, small: int) -> None:
    """Give a write a sealed group's free blocks, and then those that were never written."""
    space = state.spaces[group]
    free = max(0, space.free_large - large), max(0, space.free_small - small)
    large_end = space.large + max(0, large - space.free_large)
    small_end = space.small + max(0, small - space.free_small)
    large_runs = take(state, group, "large", large, space.free_large, space.large)
    small_runs = take(state, group, "small", small, space.free_small, space.small)
    group_row = state.cluster.groups[group]
    owned, sizes = state.owned[group_row.owner, request.tier], state.cluster.geometry[request.tier]
    kept = (
        request.relocates and group in owned.sparse and group in owned.to_refill(sizes.first_group)
    )
    row = _put(state, request, state.cluster.availability(group_row), large_runs, small_runs)
    contents = counted_in(space.live, row, 1)
    written = large_end, small_end, space.size, True, space.tails_at
    refilled = contents.size if kept else space.refilled
    state.put(space, SpaceRow(group, space.epoch, *written, contents, *free, refilled))


def _put(
    state: OwnerState, request: WaitingRow, available: Availability, large: Runs, small: Runs
) -> ObjectRow:
    place = request.id, available.group.id, request.size, large, small
    row = ObjectRow(*place, request, copy_on=request.copy_on)
    state.put(None, row)
    tier, source = state.cluster.geometry[request.tier].of(row.group).tier, request.source
    state.out.actions.append(
        Put(row, tier, available.shares, locate(state, source) if source else None)
    )
    return row
