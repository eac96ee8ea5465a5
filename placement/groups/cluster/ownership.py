"""Who takes over a group: when its owner is gone (F6, F7), or on a `HandOver`."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from attrs import evolve

from placement.groups.cluster.state import ClusterState
from placement.groups.rows import GroupRow
from placement.groups.shares import EventError

MOST_PAST_OWNERS = 8


def heir_of(state: ClusterState, group: GroupRow) -> str | None:
    """Return the online instance, other than its owner, that a group passes to."""
    holders = [disk.instance for disk in group.members if state.health(disk) != "lost"]
    heirs = [name for name in holders if name in state.online and name != group.owner]
    if heirs:
        return min(
            heirs, key=lambda it: (state.live[it].position != group.chain, len(state.groups_of(it)))
        )
    owners = state.pool(group.site, group.tier).pool.owners
    if (group.site, group.chain) in state.retired:  # No successor will come for it.
        return _least_busy(state, group, owners)
    # F7: with nobody else to take it, the group goes to whoever fills its chain's position.
    heir = next((name for name, each in owners.items() if each.position == group.chain), None)
    return heir if heir in state.online and heir != group.owner else None


def taker_of(state: ClusterState, group: GroupRow, named: str | None) -> str:
    """Return the instance that a `HandOver` gives a group to, or raise `EventError`."""
    owners: Collection[str] = state.pool(group.site, group.tier).pool.owners
    if not owners and (group.site, group.chain) in state.retired:
        owners = sorted(state.live)  # Its site is gone, and another must delete its objects' rows.
    heir = named or heir_of(state, group) or _least_busy(state, group, owners)
    if not (heir and heir in state.online and heir in owners):
        who = f"{heir!r:.80} is not an" if heir else "there is no other"
        raise EventError(f"{who} online owner in tier {group.tier} of site {group.site}")
    return heir


def _least_busy(state: ClusterState, group: GroupRow, owners: Iterable[str]) -> str | None:
    """Return the online one with the fewest groups, other than a group's own owner."""
    others = (name for name in owners if name in state.online and name != group.owner)
    return min(others, key=lambda name: len(state.groups_of(name)), default=None)


def handed_to(group: GroupRow, heir: str | None) -> GroupRow:
    """Return a group with another owner, or with none. Its epoch fences the last one."""
    if heir == group.owner:
        return group
    past = tuple(dict.fromkeys(filter(None, (group.owner, *group.past_owners))))
    past = past[:MOST_PAST_OWNERS]
    return evolve(group, owner=heir, epoch=group.epoch + 1, past_owners=past, opened_for=None)
