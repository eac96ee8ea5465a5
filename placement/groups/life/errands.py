"""Asking disks for extents and giving them back. An errand is a row until its disk answers."""

from __future__ import annotations

from attrs import evolve

from placement.groups.life.actions import Allocate, Release
from placement.groups.life.rows import ErrandRow, GroupRow
from placement.groups.life.state import State
from placement.groups.life.values import DiskId, Extents, Share


def action_for(state: State, errand: ErrandRow) -> Allocate | Release:
    if errand.change < 0:
        return Release(errand.share, errand.extents)
    return Allocate(errand.share, errand.extents, state.geometry[errand.tier].extent_bytes)


def errand_of(state: State, share: Share) -> ErrandRow | None:
    return state.errands.get(share.group, {}).get(share.serial)


def errands_on(state: State, disk: DiskId) -> list[ErrandRow]:
    return [state.errands[group][serial] for group, serial in sorted(state.errands_on[disk])]


def allocating(state: State, group: GroupRow) -> list[ErrandRow]:
    """Return the group's allocations that are unanswered or refused."""
    return [errand for errand in state.errands.get(group.id, {}).values() if errand.change > 0]


def ask(state: State, group: GroupRow, share: Share, before: Extents, after: Extents) -> None:
    """Have a share go from the extents it was last asked for to others."""
    old, change = errand_of(state, share), after.total - before.total
    if old and old.change * change > 0:
        change += old.change
    if change and state.health(share.disk) != "lost":
        errand = ErrandRow(share, group.tier, after, change)
        state.put(old, errand)
        send(state, errand)


def send(state: State, errand: ErrandRow) -> None:
    """Emit an errand's action. For a disk that is away, that is put off until it returns."""
    if state.health(errand.share.disk) != "away":
        state.actions.append(action_for(state, errand))


def resend(state: State, disk: DiskId) -> None:
    """Emit every action that a disk owes an answer to, and give refused ones another try."""
    for errand in errands_on(state, disk):
        if errand.refused:
            state.put(errand, evolve(errand, refused=False))
        send(state, errand)


def can_give(state: State, group: GroupRow, extents: Extents) -> bool:
    """Whether every share of a group is on a working disk with room to grow to `extents`."""
    size = (extents.total - group.asked.total) * state.geometry[group.tier].extent_bytes
    return all(state.health(disk) == "up" and state.free(disk) >= size for disk in group.disks)
