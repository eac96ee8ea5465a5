"""How an owner keeps itself supplied with extents and groups (S2 to S5)."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import evolve

from placement.groups import events
from placement.groups.owner.indexes import OwnerGroups
from placement.groups.owner.state import OwnerState
from placement.groups.rows import GroupRow, InstanceRow, SpaceRow
from placement.groups.shares import Extents
from placement.groups.view import Availability


def is_paused(state: OwnerState, space: SpaceRow, available: Availability) -> bool:
    """S5: a member is away, and one class's extents are full."""
    held, sizes = available.group.extents, state.cluster.sizes(available.group)
    return available.away and (
        space.large == held.large * sizes.large_per_extent
        or space.small == held.small * sizes.small_per_extent
    )


def is_outdated(state: OwnerState, group: GroupRow) -> bool:
    """Whether a group has a scheme or sizes that its tier has since given up. It takes no write."""
    return group.id < state.cluster.geometry[group.tier].first_group


def open_groups(state: OwnerState, owned: OwnerGroups) -> list[tuple[SpaceRow, Availability]]:
    """Return an owner's active groups that are not paused. The first is its current one."""
    found = []
    for group_id in owned.active:
        group = state.cluster.groups[group_id]
        if is_outdated(state, group):
            continue
        space, available = state.space_of(group), state.cluster.availability(group)
        if space and not (space.closed or (available.away and is_paused(state, space, available))):
            found.append((space, available))
    return found


def close(state: OwnerState, group: GroupRow, space: SpaceRow) -> None:
    """Stop taking new extents into use, and only then ask for the seal that gives them back."""
    state.put(state.spaces.get(group.id), evolve(space, closed=True))
    request_seal(state, group, space)


def request_seal(state: OwnerState, group: GroupRow, space: SpaceRow) -> None:
    used = state.cluster.sizes(group).extents(space.large, space.small)
    state.out.follow_ups.append(events.Seal(group.id, group.epoch, used))


def request_extents(
    state: OwnerState, group: GroupRow, large: int, small: int, from_reserve: bool = False
) -> bool:
    """Ask for extents for that many blocks, and spares if possible. Return whether any come."""
    if group.asked != group.extents:
        return not (state.cluster.availability(group).away or state.cluster.was_refused(group))
    sizes = state.cluster.sizes(group)
    for wanted, reserve in (
        (sizes.with_spares(large, small), False),
        (sizes.extents(large, small), from_reserve),
    ):
        extents = wanted.raised_to(group.extents)
        if extents != group.extents and state.cluster.can_give(group, extents, reserve):
            state.out.follow_ups.append(events.Grow(group.id, group.epoch, extents, reserve))
            return True
    return False


def has_none_to_give(state: OwnerState, group: GroupRow) -> bool:
    one_more = Extents(group.asked.large + 1, group.asked.small)
    return state.cluster.was_refused(group) or not state.cluster.can_give(group, one_more)


def look_ahead(state: OwnerState, owner: str, tier: str) -> None:
    """Ask for the next group unless an open one has a twentieth left (S2), or C8 is against it."""
    sizes = state.cluster.geometry[tier]
    spaces = (space for space, _ in open_groups(state, state.owned[owner, tier]))
    spent = all(sizes.left(each.size, each.large, each.small) < sizes.reserve for each in spaces)
    row = state.cluster.live[owner]
    # After a refusal only a write asks again, until the cluster has seen a change for the better.
    if spent and not (state.cluster.is_stopped(row, tier) or state.cluster.is_ahead(row, tier)):
        request_group(state, owner, tier, sizes.with_spares(0, 0))


def _is_stalled(state: OwnerState, group: GroupRow) -> bool:
    """Whether a new group is held up by more than its disks' answers, as an initial one can be."""
    all_up = all(state.cluster.health(disk) == "up" for disk in group.members)
    return state.cluster.was_refused(group) or not all_up


def request_group(
    state: OwnerState, owner: str, tier: str, extents: Extents, from_reserve: bool = False
) -> None:
    row = state.cluster.live.get(owner)
    forming = row and state.cluster.forming_group(row, tier)
    if row and (not forming or _is_stalled(state, forming)):
        n = state.cluster.chain_length(row, tier)
        state.out.follow_ups.append(events.OpenGroup(owner, tier, n, extents, from_reserve))


def deputies(state: OwnerState, owner: str, tier: str) -> Iterator[InstanceRow]:
    """Yield those that can form a group in an owner's stead, if it lacks the disks (G2)."""
    cluster, own = state.cluster, state.cluster.live[owner]
    if not cluster.has_disks_for(own, tier):
        others = (cluster.live[name] for name in cluster.owners_by_room(own.instance.site, tier))
        yield from (other for other in others if cluster.has_disks_for(other, tier))


def borrow_group(
    state: OwnerState, owner: str, tier: str, extents: Extents, from_reserve: bool
) -> bool:
    """Have a deputy open a group and hand it over. Return whether one is on its way."""
    cluster = state.cluster
    if cluster.opened_for(owner, tier):
        return True
    for deputy in deputies(state, owner, tier):
        if not cluster.forming_group(deputy, tier):
            name, n = deputy.instance.name, cluster.chain_length(deputy, tier)
            state.out.follow_ups.append(
                events.OpenGroup(name, tier, n, extents, from_reserve, owner)
            )
            return True
    return False
