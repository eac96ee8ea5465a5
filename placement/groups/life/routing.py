"""The owner's machine for finding room (G4, S2, S5 to S7, Q1).

A write goes to space that a sealed group holds already, or else to the oldest active group that
can take it. Failing that it waits: for extents, or for a group formed for it.
"""

from __future__ import annotations

from heapq import heappop

from attrs import evolve

from placement.groups.life import events
from placement.groups.life.actions import Inline, NoRoom, Put, TooLarge
from placement.groups.life.blocks import Geometry
from placement.groups.life.errands import allocating, can_give
from placement.groups.life.formation import chain_length, is_forming
from placement.groups.life.ledger import Lane
from placement.groups.life.rows import GroupRow, ObjectRow, SpaceRow, WaitingRow
from placement.groups.life.seating import seating
from placement.groups.life.state import Reach, State
from placement.groups.life.values import EventError, Extents, Runs
from placement.groups.values import Refusal
from placement.topology.errors import require_name, require_whole
from placement.topology.sizes import format_size

SEALED_PROBES = 8  # More are tried only when the alternative is `NoRoom`.
MOST_OWNERS_TRIED = 4


def write(state: State, event: events.Write) -> None:
    id_, size, owner = event.id, event.size, event.owner
    sizes = state.classes.get(event.storage_class) or _storage_class(state, event.storage_class)
    tier = sizes.tier
    require_name("id", id_)
    require_whole("size", size, 0)
    if not state.online(owner):
        raise EventError(f"there is no online instance {owner!r:.80} to take a write")
    if known := state.objects.get(id_) or state.waiting.get(id_):
        if known.size != size:
            raise EventError(f"{id_!r} is the id of another object; give each write its own")
    elif size <= tier.inline_max:
        state.actions.append(Inline(id_))
    elif size > tier.pg_size_max:
        most = format_size(tier.pg_size_max)
        message = f"an object of {size:,} bytes exceeds pg_size_max; split it into parts of {most}"
        state.actions.append(TooLarge(id_, f"{message} or less"))
    else:
        submit(state, WaitingRow(id_, owner, tier.name, size, float(event.deadline)))


def _storage_class(state: State, name: str) -> Geometry:
    sizes = state.classes[name] = state.geometry[seating(state).topology.tier_of_class(name).name]
    return sizes


def pass_on(state: State, event: events.PassOn) -> None:
    request = event.request
    if request.id not in state.objects and request.id not in state.waiting:
        submit(state, request)


def submit(state: State, request: WaitingRow) -> None:
    """Place a write that has no row yet, or make it wait."""
    if state.rests:
        end_rests(state)
    if not (_expired(state, request) or _route(state, request)):
        state.put(None, request)


def retry_waiting(state: State, lane: Lane) -> None:
    for request in _queue(state, lane):
        if _expired(state, request) or _route(state, request):
            state.drop(request)


def no_group(state: State, event: events.NoGroup) -> None:
    """Fail the writes that needed this group or a larger one, unless there is another way."""
    end_rests(state)
    sizes, lane = state.geometry[event.tier], state.lanes[event.owner, event.tier]
    for request in _queue(state, lane):
        hopeless = _extents_for(sizes, request.size).covers(event.extents)
        if _expired(state, request) or _route(state, request, event.refusal if hopeless else None):
            state.drop(request)


def end_rests(state: State) -> None:
    while state.rests and state.rests[0][0] <= state.now:
        until, key = heappop(state.rests)
        if (row := state.resting.get(key)) and row.until == until:
            state.drop(row)


def _queue(state: State, lane: Lane) -> list[WaitingRow]:
    return sorted((state.waiting[each] for each in lane.waiting), key=lambda r: (r.deadline, r.id))


def _expired(state: State, request: WaitingRow) -> bool:
    if request.owner not in state.live:
        state.actions.append(NoRoom(request.id, f"{request.owner} was expelled meanwhile"))
    elif state.now > request.deadline:
        state.actions.append(NoRoom(request.id, "the deadline passed before there was room"))
    else:
        return False
    return True


def space_of(state: State, group: GroupRow) -> SpaceRow | None:
    """Return a group's space, or `None` until an owner that inherited it has adopted it."""
    space = state.spaces.get(group.id)
    if space is None:
        return None if group.epoch else SpaceRow(group.id, 0)
    return space if space.epoch == group.epoch else None


def is_paused(state: State, space: SpaceRow, reach: Reach) -> bool:
    """S5: a member is away, and one class's extents are full."""
    held, sizes = reach.group.extents, state.geometry[reach.group.tier]
    return reach.away and (
        space.large == held.large * sizes.large_per_extent
        or space.small == held.small * sizes.small_per_extent
    )


def writable(state: State, lane: Lane) -> list[tuple[GroupRow, SpaceRow]]:
    """Return an owner's active groups that take writes now. The first is its current one."""
    found = []
    for group in map(state.groups.__getitem__, lane.active):
        space, reach = space_of(state, group), state.reach(group)
        if space and reach.quorum and not (space.closed or is_paused(state, space, reach)):
            found.append((group, space))
    return found


def _route(state: State, request: WaitingRow, refusal: Refusal | None = None) -> bool:
    """Return whether the write is dealt with. `refusal` says why no group can be formed for it."""
    sizes, lane = state.geometry[request.tier], state.lanes[request.owner, request.tier]
    large, small = sizes.blocks(request.size)
    if lane.rooms[large > 0, small > 0]:
        for group_id in lane.with_room(large, small, None if refusal else SEALED_PROBES):
            if _refill(state, request, state.groups[group_id], large, small):
                return True
    for rank, (group, space) in enumerate(writable(state, lane)):
        if group.id in request.failed:
            continue
        left = sizes.tier.pg_size_max - space.size
        if request.size > left:
            spent = left < sizes.reserve
        elif (
            space.large + large <= group.extents.large * sizes.large_per_extent
            and space.small + small <= group.extents.small * sizes.small_per_extent
        ):
            _append(state, request, group, space, large, small)
            return True
        elif request_extents(state, group, space.large + large, space.small + small):
            return False
        elif state.reach(group).away:
            continue
        else:
            spent = _has_none_to_give(state, group)
        # A later group that a write passes over is sealed too, or large writes would pile them up.
        if space.size and (spent or rank):
            close(state, group, space)
    if refusal:
        _give_up(state, request, refusal)
        return True
    request_group(state, request.owner, request.tier, _extents_for(sizes, request.size))
    return False


def _has_none_to_give(state: State, group: GroupRow) -> bool:
    one_more = Extents(group.asked.large + 1, group.asked.small)
    refused = any(errand.refused for errand in allocating(state, group))
    return refused or not can_give(state, group, one_more)


def _extents_for(sizes: Geometry, size: int) -> Extents:
    return sizes.with_spares(0, 0).raised_to(sizes.extents(*sizes.blocks(size)))


def _append(
    state: State, request: WaitingRow, group: GroupRow, space: SpaceRow, large: int, small: int
) -> None:
    sizes, size = state.geometry[group.tier], space.size + request.size
    after = SpaceRow(
        group.id, space.epoch, space.large + large, space.small + small, size, False, space.tails_at
    )
    state.put(state.spaces.get(group.id), after)
    large_runs = ((space.large, after.large),) if large else ()
    _put(state, request, group, large_runs, ((space.small, after.small),) if small else ())
    left = sizes.tier.pg_size_max - size
    if left <= sizes.tier.inline_max:
        close(state, group, after)
    elif (large and _enters_extent(space.large, large, sizes.large_per_extent)) or (
        small and _enters_extent(space.small, small, sizes.small_per_extent)
    ):
        request_extents(state, group, after.large, after.small)
    if (
        left < sizes.reserve <= left + request.size
        or after is not state.spaces[group.id]
        or state.reach(group).away
    ):
        look_ahead(state, request.owner, request.tier)


def _enters_extent(used: int, more: int, per_extent: int) -> bool:
    return (used - 1) // per_extent != (used + more - 1) // per_extent


def _refill(state: State, request: WaitingRow, group: GroupRow, large: int, small: int) -> bool:
    sizes, space, ledger = (
        state.geometry[group.tier],
        state.spaces[group.id],
        state.ledgers[group.id],
    )
    restart = state.restarts.get(request.owner)
    tails_rest = (space.tails_at is not None and state.now < space.tails_at) or (
        restart is not None and state.now < restart.at + sizes.tier.refill_after_s
    )
    held = sizes.extents(space.large, space.small)
    large_end = space.large if tails_rest else held.large * sizes.large_per_extent
    small_end = space.small if tails_rest else held.small * sizes.small_per_extent
    if (
        ledger.large.taken + large > large_end
        or ledger.small.taken + small > small_end
        or ledger.size + request.size > sizes.tier.pg_size_max
        or group.id in request.failed
        or not state.reach(group).quorum
    ):
        return False
    large_runs, small_runs = ledger.large.lowest_free(large), ledger.small.lowest_free(small)
    large_end = max(space.large, large_runs[-1][1] if large else 0)
    small_end = max(space.small, small_runs[-1][1] if small else 0)
    if (large_end, small_end) != (space.large, space.small):
        state.put(space, evolve(space, large=large_end, small=small_end))
    _put(state, request, group, large_runs, small_runs)
    return True


def _put(state: State, request: WaitingRow, group: GroupRow, large: Runs, small: Runs) -> None:
    row = ObjectRow(request.id, group.id, request.size, large, small, request)
    state.put(None, row)
    state.actions.append(Put(row, state.geometry[group.tier].tier, state.reach(group).shares))


def close(state: State, group: GroupRow, space: SpaceRow) -> None:
    """Stop short of the extents that sealing gives back, and only then ask for the seal."""
    state.put(space, evolve(space, closed=True))
    used = state.geometry[group.tier].extents(space.large, space.small)
    state.follow_ups.append(events.Seal(group.id, group.epoch, used))


def request_extents(state: State, group: GroupRow, large: int, small: int) -> bool:
    """Ask for extents for that many blocks, and spares if possible. Return whether any come."""
    if group.asked != group.extents:
        return not (state.reach(group).away or any(e.refused for e in allocating(state, group)))
    sizes = state.geometry[group.tier]
    for wanted in sizes.with_spares(large, small), sizes.extents(large, small):
        extents = wanted.raised_to(group.extents)
        if extents != group.extents and can_give(state, group, extents):
            state.follow_ups.append(events.Grow(group.id, group.epoch, extents))
            return True
    return False


def look_ahead(state: State, owner: str, tier: str) -> None:
    """Ask for the next group unless a writable one has a twentieth left (S2)."""
    sizes = state.geometry[tier]
    most = sizes.tier.pg_size_max - sizes.reserve
    if all(space.size > most for _, space in writable(state, state.lanes[owner, tier])):
        request_group(state, owner, tier, sizes.with_spares(0, 0))


def request_group(state: State, owner: str, tier: str, extents: Extents) -> None:
    row = state.live.get(owner)
    if row and not is_forming(state, row, tier):
        state.follow_ups.append(
            events.OpenGroup(owner, tier, chain_length(state, row, tier), extents)
        )


def _give_up(state: State, request: WaitingRow, refusal: Refusal) -> None:
    """Q1: unless the disks are simply full, another owner on the site may still have a quorum."""
    passed = (*request.passed, request.owner)
    if refusal.reason != "no_room" and len(passed) < MOST_OWNERS_TRIED:
        for name in sorted(state.live.keys() - passed):
            if state.online(name) and state.live[name].instance.site == refusal.site:
                groups = (state.groups[each] for each in state.lanes[name, request.tier].active)
                if any(g.id not in request.failed and state.reach(g).quorum for g in groups):
                    state.follow_ups.append(
                        events.PassOn(evolve(request, owner=name, passed=passed))
                    )
                    return
    state.actions.append(NoRoom(request.id, refusal.message, refusal))
