"""Where an object is read from: which site's copy, and which of its shares (Q2, T4)."""

from __future__ import annotations

from collections.abc import Iterable

from placement.groups.actions import Location
from placement.groups.owner.state import OwnerState
from placement.groups.rows import Condition, GroupRow, ObjectRow, Serials, object_key
from placement.groups.shares import Behind
from placement.groups.view import WITHIN_REACH


def copies_of(state: OwnerState, id_: str) -> list[ObjectRow]:
    """Return an object's rows in any state: the original's, and then other sites' copies."""
    sites = state.cluster.sites
    keys = [object_key(id_, site) for site in (None, *(sites if sites[1:] else ()))]
    return [row for row in map(state.object, keys) if row]


def require_known_groups(state: OwnerState, copies: Iterable[ObjectRow]) -> None:
    for row in copies:
        if row.group >= state.cluster.next_group:
            raise Behind(
                f"{row.id} is in group {row.group}; apply the rest of the log and try again"
            )


def best_copy(
    state: OwnerState, copies: Iterable[ObjectRow], site: str | None = None
) -> ObjectRow | None:
    """Return a stored copy: one with `k` good fragments in reach, and for choice that site's."""
    groups = state.cluster.groups
    stored = [row for row in copies if row.condition and row.group in groups]

    def rank(row: ObjectRow) -> tuple[bool, bool, bool]:
        assert row.condition
        group = groups[row.group]
        return not is_sound(state, row), is_lost(state, group, row.condition), group.site != site

    return min(stored, key=rank) if stored[1:] else next(iter(stored), None)


def is_sound(state: OwnerState, row: ObjectRow) -> bool:
    """Whether `k` good fragments of a stored copy are within reach."""
    return spare(state, state.cluster.groups[row.group], row.held) >= 0


def is_lost(state: OwnerState, group: GroupRow, objects: Condition) -> bool:
    """Damaged fragments count as usable only until a repair has failed with them."""
    held, damaged, tried, _ = objects
    return spare(state, group, held + damaged if tried is None else held) < 0


def spare(state: OwnerState, group: GroupRow, serials: Serials) -> int:
    """Return how many more than `k` different fragments can be reached in these shares."""
    # This is asked of every group in turn, which would overflow the cache of `availability`.
    health = state.cluster.health
    fragments = {
        fragment
        for fragment, disk in enumerate(group.members)
        if group.serials[fragment] in serials and health(disk) in WITHIN_REACH
    }
    for move in group.moves:
        if move.ready and move.share.serial in serials and health(move.share.disk) in WITHIN_REACH:
            fragments.add(move.share.fragment)
    return len(fragments) - state.cluster.sizes(group).k


def locate(state: OwnerState, row: ObjectRow, *, for_repair: bool = False) -> Location:
    """Return the shares to read from: data before parity, and damaged ones as a last resort.

    A repair reads its group's `sources` first, which spreads a rebuild over the disks.
    """
    group = state.cluster.groups[row.group]
    reachable = state.cluster.availability(group).readable
    shares = [share for share in reachable if share.serial in row.held]
    if group.moves:  # The first k should be different fragments, even if some are held twice.
        firsts = {share.fragment: share for share in reversed(shares)}
        spared = {*firsts} - {*group.sources} if for_repair and group.sources else ()
        shares.sort(key=lambda s: (firsts[s.fragment] is not s, s.fragment in spared, s.fragment))
    shares += [share for share in reachable if share.serial in row.damaged]
    return Location(row, state.cluster.sizes(group).tier, tuple(shares))


def unreadable(state: OwnerState, owner: str | None) -> list[str]:
    """Return the stored objects that the fragments within reach on no site are enough for."""
    groups = state.cluster.groups
    found: set[str] = set()
    owned = groups if owner is None else state.cluster.groups_of(owner)
    for group_id in filter(state.is_here, owned):
        conditions = state.spaces[group_id].conditions
        lost = [each for each in conditions if is_lost(state, groups[group_id], each)]
        for listed in (*lost, None) if lost else ():
            found.update(
                row.id for row in state.objects_in(group_id, listed) if row.condition in lost
            )
    if state.cluster.sites[1:]:
        for row in [best_copy(state, copies_of(state, each)) for each in found]:
            if row and row.condition and not is_lost(state, groups[row.group], row.condition):
                found.remove(row.id)
    return sorted(found)
