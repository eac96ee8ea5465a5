"""Telling the cluster what a group's objects allow: that it drains, or a move ends (S4, F8)."""

from __future__ import annotations

from typing import Literal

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
        names = group.id, group.epoch, move.share.serial
        if move.withdrawn:
            if not any(_only_on(state, group, move.share, each.held) for each in conditions):
                state.out.follow_ups.append(events.DropMove(*names))
        elif move.ready:
            waits = {_wait_for(state, group, move.share, each) for each in conditions}
            blocked = "past_repair" in waits
            if "repair" not in waits and not (blocked and move.blocked):
                state.out.follow_ups.append(events.Switch(*names, blocked))


def _only_on(state: OwnerState, group: GroupRow, target: Share, held: Serials) -> bool:
    member = group.share(target.fragment)
    on_member = member.serial in held and state.cluster.health(member.disk) != "lost"
    return target.serial in held and not on_member


def _wait_for(
    state: OwnerState, group: GroupRow, target: Share, objects: Condition
) -> Literal["repair", "past_repair"] | None:
    """Return why a move must wait for these objects, if it must (F8).

    It does not wait for those that are past repair, unless the old member has a part of them.
    """
    held, bad, tried, _ = objects
    if target.serial in held:
        return None
    left = {s.serial: s.fragment for s in group.shares if state.cluster.health(s.disk) != "lost"}
    usable = {left[each] for each in (held + bad if tried is None else held) if each in left}
    old = group.serials[target.fragment]
    if (old in left and old in held) or len(usable) >= state.cluster.sizes(group).k:
        return "repair"
    return "past_repair" if old in left and old in bad else None
