"""Whether a group can take a write now. Nothing here changes a row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from placement.groups.blocks import Geometry
from placement.groups.owner.allocation import open_groups
from placement.groups.owner.state import OwnerState
from placement.groups.rows import GroupRow, ObjectRow, SpaceRow, WaitingRow
from placement.groups.view import Availability


def is_fit_for(state: OwnerState, request: WaitingRow, available: Availability) -> bool:
    """Whether a group has a quorum and, for an object that moves, leaves it no less redundant."""
    if not available.quorum or available.group.id in request.failed:
        return False
    if not request.relocates:
        return True
    assert request.source
    due = members_due(state, request.source, available.group)
    return available.group.id != request.source.group and available.members >= due


def is_within_limit(sizes: Geometry, space: SpaceRow, size: int, large: int, small: int) -> bool:
    """Whether an active group may grow by an object. An empty one takes any that is allowed."""
    ends = space.large + large, space.small + small
    return not space.size or sizes.left(space.size + size, *ends) >= 0


def members_due(state: OwnerState, source: ObjectRow, target: GroupRow) -> int:
    """Return how many members must have an object that moves, before its old blocks are freed."""
    scheme = state.cluster.sizes(target).tier.scheme
    # Fragments that are only out of reach count, as they will be back.
    group = state.cluster.groups[source.group]
    left = (share for share in group.shares if state.cluster.health(share.disk) != "lost")
    held = {share.fragment for share in left if share.serial in source.held}
    return scheme.k + min(scheme.m, len(held) - state.cluster.sizes(group).k)


def can_refill(
    state: OwnerState, request: WaitingRow, group_id: int, large: int, small: int
) -> bool:
    """Whether a sealed group has enough blocks that need not rest (S6)."""
    space, sizes = state.spaces[group_id], state.cluster.geometry[request.tier].of(group_id)
    group = state.cluster.groups[group_id]
    if large > space.free_large or small > space.free_small:
        restart = state.restarts.get(group.owner or "")
        most_large, most_small = sizes.to_extent_ends(space.large, space.small)
        if (
            (restart and state.out.now < restart.at + sizes.tier.refill_after_s)
            or (space.tails_at is not None and state.out.now < space.tails_at)
            or large - space.free_large > most_large - space.large
            or small - space.free_small > most_small - space.small
        ):
            return False
    fits = space.live.size + request.size <= sizes.tier.pg_size_max
    return fits and is_fit_for(state, request, state.cluster.availability(group))


def has_open_room(state: OwnerState, owner: str, request: WaitingRow) -> bool:
    """Whether an owner whose rows are here could take a write in an active group."""
    sizes = state.cluster.geometry[request.tier]
    large, small = sizes.blocks(request.size)
    for space, available in open_groups(state, state.owned[owner, request.tier]):
        group = available.group
        if is_within_limit(sizes, space, request.size, large, small) and is_fit_for(
            state, request, available
        ):
            extents = sizes.extents(space.large + large, space.small + small)
            if group.asked.covers(extents) or state.cluster.can_give(
                group, extents.raised_to(group.asked)
            ):
                return True
    return False


def with_room(state: OwnerState, owners: Iterable[str], request: WaitingRow) -> Iterator[str]:
    """Yield those of these owners that could take a write without a new group."""
    large, small = state.cluster.geometry[request.tier].blocks(request.size)
    for owner in owners:
        owned = state.owned[owner, request.tier]
        if (owned.active and has_open_room(state, owner, request)) or any(
            can_refill(state, request, group, large, small) for group in owned.sealed(large, small)
        ):
            yield owner
