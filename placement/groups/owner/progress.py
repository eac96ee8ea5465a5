"""Telling the cluster what a group's objects allow: that it drains, or a move ends (S4, F8)."""

from __future__ import annotations

from placement.groups import events
from placement.groups.owner.allocation import close
from placement.groups.owner.state import OwnerState
from placement.groups.rows import Condition, GroupRow, Serials
from placement.groups.shares import Share


def report_progress(state: OwnerState, group: GroupRow) -> None:
    """Tell the cluster if a group has its first object or has lost its last, or a move is done."""
    space = state.space_of(group)
    if not (space and space.contents and group.owner in state.cluster.online):
        return  # Without `contents`, nothing shows that the group is empty.
    conditions, sizes = space.conditions, state.cluster.sizes(group)
    if group.adopted != group.epoch if group.in_use else conditions:
        state.out.follow_ups.append(events.InUse(group.id, group.epoch))
    if not space.contents.objects:
        if group.state == "sealed":
            state.out.follow_ups.append(events.Drain(group.id, group.epoch))
        elif not (
            space.closed or sizes.with_spares(0, 0).covers(sizes.extents(space.large, space.small))
        ):
            close(state, group, space)  # S9: it has no object for compaction to start from.
    for move in group.moves:
        if move.withdrawn:
            if not any(_only_on(state, group, move.share, each.held) for each in conditions):
                state.out.follow_ups.append(
                    events.DropMove(group.id, group.epoch, move.share.serial)
                )
        elif move.ready and not any(_awaited(state, group, move.share, c) for c in conditions):
            state.out.follow_ups.append(events.Switch(group.id, group.epoch, move.share.serial))


def _only_on(state: OwnerState, group: GroupRow, target: Share, held: Serials) -> bool:
    member = group.share(target.fragment)
    on_member = member.serial in held and state.cluster.health(member.disk) != "lost"
    return target.serial in held and not on_member


def _awaited(state: OwnerState, group: GroupRow, target: Share, objects: Condition) -> bool:
    """Whether a move must wait for these objects (F8).

    It does not wait for those that are past repair, unless the old member has a part of them.
    """
    held, bad, tried, _ = objects
    if target.serial in held:
        return False
    left = {s.serial: s.fragment for s in group.shares if state.cluster.health(s.disk) != "lost"}
    usable = {left[each] for each in (held + bad if tried is None else held) if each in left}
    old, k = group.serials[target.fragment], state.cluster.sizes(group).k
    return (old in left and old in held + bad) or len(usable) >= k
