"""The administrator's `Balance`: moves start in batches until the disks are even (F9)."""

from __future__ import annotations

from collections import Counter
from itertools import islice

from placement.groups import events
from placement.groups.actions import Log
from placement.groups.cluster.lifecycle import reconcile_all
from placement.groups.cluster.pools import PoolView
from placement.groups.cluster.replacement import start_move
from placement.groups.cluster.state import ClusterState
from placement.groups.planning.balancing import balance
from placement.groups.planning.pool import DiskSlot, Enclosure
from placement.groups.rows import BalanceRow, GroupRow
from placement.groups.shares import DiskId, EventError

MOVES_PER_BATCH = 1024  # Each holds extents on two disks, and doubles its group's writes there.


def start_or_stop(state: ClusterState, event: events.Balance) -> None:
    if not state.settings.formed:
        raise EventError("initial formation is not over, so there is nothing to balance")
    for pool in state.pools_named(event.site, event.tier):
        row = state.balances.get(pool)
        if event.stop and row:
            _end(state, pool)
        elif not event.stop and state.tiers[pool[1]].subdomains is not None:
            if row is None:
                state.put(None, BalanceRow(*pool))
            next_batch(state, pool)


def next_batch(state: ClusterState, pool: tuple[str, str]) -> None:
    """Start more moves. Balancing ends when none is possible, and nothing may make one so.

    A group that is being repaired can move afterwards, and so can one whose disk is away.
    """
    chooser, loads = state.pool(*pool).chooser, _loads(state, pool)
    if loads and not chooser.refusal:
        moves = balance(chooser.pool, loads, _Mover(state, pool).move)
        for _ in islice(moves, max(0, MOVES_PER_BATCH - len(state.balancing[pool]))):
            pass
    under_way = state.balancing[pool] or state.moving[pool]
    if not (under_way or "away" in map(state.health, state.pool(*pool).disks)):
        _end(state, pool)
        # Under the weights of the uneven pool, writes would restore a part of its unevenness.
        if (view := state.pool(*pool)).weights:
            state.put(view.weights, view.weights_when_empty())
        state.out.actions.append(Log(f"tier {pool[1]} on site {pool[0]} is balanced"))


def _end(state: ClusterState, pool: tuple[str, str]) -> None:
    """Call off the moves that are left, also those that an unreadable object has blocked."""
    state.drop(state.balances[pool])
    groups = (each for each in state.groups.values() if (each.site, each.tier) == pool)
    reconcile_all(state, [each.id for each in groups if any(m.balancing for m in each.moves)])


def _loads(state: ClusterState, pool: tuple[str, str]) -> dict[DiskSlot, int]:
    """Return the bytes that each working disk will hold when all moves and releases are over."""
    view = state.pool(*pool)
    loads = {disk: state.given[disk] for disk in view.disks if state.health(disk) == "up"}
    for disk in loads:
        for row in state.pending_on(disk):
            loads[disk] += min(0, row.change) * state.extent_bytes(row)
    for group in (state.groups[each] for each in state.balancing[pool]):
        for move in group.moves:
            going = move.share.disk if move.withdrawn else group.members[move.share.fragment]
            if going in loads:
                loads[going] -= state.member_bytes(group)
    return {view.slots[disk]: load for disk, load in loads.items()}


class _Mover:
    """Finds a member to move between two disks. It goes on where it last stopped on each disk."""

    def __init__(self, state: ClusterState, pool: tuple[str, str]) -> None:
        self._state, self._pool = state, pool
        self._next: dict[DiskId, int] = {}
        self._open: dict[tuple[DiskSlot, Enclosure], bool] = {}
        self._held: dict[int, Counter[Enclosure]] = {}  # No member is switched within a batch.

    def move(self, source: DiskSlot, target: DiskSlot, most: float) -> int:
        state, view = self._state, self._state.pool(*self._pool)
        disk = view.disks[source.index]
        # The racks and hosts that the member would leave, each with the one that it would enter.
        levels = zip(source.domain.path, target.domain.path, strict=False)
        crossed = [(here, there) for here, there in levels if here is not there]
        if view.pool.layout == "instance":
            crossed = []
        if crossed and not self._may_enter(view, source, *crossed[0]):
            return 0
        groups, first = state.groups_on[disk], self._next.get(disk, 0)
        for place in range(first, first + len(groups)):
            group = state.groups[groups[place % len(groups)]]
            held = self._members_in(view, group.id)
            if any(held[there] >= held[here] for here, there in crossed):
                continue
            size = state.member_bytes(group)
            if not (0 < size <= most and self._may_move(group, disk)):
                continue
            fragment, formed = group.members.index(disk), view.formed(group)
            wanted_by_another = (
                target in formed.intended and formed.intended[fragment] is not target
            )
            if not wanted_by_another and formed.spreads_as_widely(fragment, target):
                moved = start_move(state, group, fragment, view.disks[target.index], balancing=True)
                state.put(group, moved)
                self._next[disk] = place + 1
                return size
        return 0

    def _members_in(self, view: PoolView, group: int) -> Counter[Enclosure]:
        if group not in self._held:
            slots = filter(None, map(view.slots.get, self._state.groups[group].members))
            self._held[group] = Counter(at for slot in slots for at in slot.domain.path)
        return self._held[group]

    def _may_enter(
        self, view: PoolView, source: DiskSlot, here: Enclosure, there: Enclosure
    ) -> bool:
        """Whether any group on a disk has fewer members in another rack than in its own.

        One answer serves for all disks of that rack, which saves trying each group on each.
        """
        if (source, there) not in self._open:
            groups = self._state.groups_on[view.disks[source.index]]
            counts = (self._members_in(view, group) for group in groups)
            self._open[source, there] = any(held[there] < held[here] for held in counts)
        return self._open[source, there]

    def _may_move(self, group: GroupRow, disk: DiskId) -> bool:
        """A group that needs repair, or cannot get on with it, is left alone."""
        state = self._state
        return (
            group.state in ("active", "sealed")
            and group.owner in state.online
            and group.asked == group.extents
            and not (group.restoring or group.exposed)
            and disk in group.members
            and all(m.balancing and group.members[m.share.fragment] != disk for m in group.moves)
            and all(state.health(each) == "up" for each in group.disks)
        )
