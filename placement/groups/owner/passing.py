"""Handing a write to another owner (Q1, S8, C8), in such a way that only one owner ever has it.

An owner that passes a write on remembers to whom, and sends any repeat of it the same way. After
the deadline no owner would take the write, so the record can go.
"""

from __future__ import annotations

from collections.abc import Container
from itertools import chain, takewhile
from math import inf
from zlib import crc32

from attrs import evolve

from placement.groups.events import PassOn
from placement.groups.owner.room import with_room
from placement.groups.owner.state import OwnerState
from placement.groups.rows import MOST_OWNERS_TRIED, PassedRow, WaitingRow, passed_key
from placement.groups.shares import Extents
from placement.groups.stores import MemoryStore
from placement.groups.values import Refusal

REMEMBERED_S = 600  # With a store, a repeat that comes later finds the object's row there.


def hand_on(state: OwnerState, request: WaitingRow, refusal: Refusal, extents: Extents) -> bool:
    """Pass on a write that its owner can get no group for (S8). Return whether there is a taker.

    Owners that are known to have room come first, and then those that may have or get some.
    """
    others = _others(state, request)
    site_is_full = refusal.reason == "no_room" and refusal.owner is None
    unknown = [] if state.out.all_owners else others
    # Each write starts at another of them, so that a client's next try may find the room.
    turn = crc32(request.id.encode()) % len(unknown) if site_is_full and unknown else 0
    unknown = unknown[turn:] + unknown[:turn]
    hopeful = unknown if site_is_full else others
    # Owners that are too full for this write may rank first, and must not use up its tries.
    founders = others if refusal.reason == "no_room" and not site_is_full else ()
    cluster, tier = state.cluster, request.tier
    takers = chain(
        with_room(state, others, request),
        (
            name
            for name in founders
            if cluster.has_room_for_group(cluster.live[name], tier, extents)
        ),
        (name for name in hopeful if has_quorum(state, name, tier, request.failed)),
        hopeful if refusal.reason == "no_room" else (),
    )
    return _pass(state, request, next(takers, None))


def hand_on_for_evenness(state: OwnerState, request: WaitingRow) -> bool:
    """Pass a write from an owner whose disks are ahead to the emptiest with a quorum (C8)."""
    cluster, tier = state.cluster, request.tier
    if request.passed or not cluster.is_ahead(cluster.live[request.owner], tier):
        return False
    others = _others(state, request)
    behind = takewhile(lambda name: not cluster.is_ahead(cluster.live[name], tier), others)
    ready = (name for name in behind if has_quorum(state, name, tier, request.failed))
    return _pass(state, request, next(ready, None))


def _others(state: OwnerState, request: WaitingRow) -> list[str]:
    """Return the site's owners that a write may still go to, the emptiest first."""
    tried, site = (*request.passed, request.owner), state.cluster.live[request.owner].instance.site
    owners = state.cluster.owners_by_room(site, request.tier)
    # An instance whose last disk was removed still owns its groups, and they may have room.
    rest = (state.cluster.live[name].instance for name in state.cluster.online - set(owners))
    diskless = [
        each.name
        for each in rest
        if each.site == site and state.owned[each.name, request.tier].active
    ]
    others = (*owners, *sorted(diskless)) if len(tried) < MOST_OWNERS_TRIED else ()
    return [name for name in others if name not in tried]


def _pass(state: OwnerState, request: WaitingRow, taker: str | None) -> bool:
    if taker is not None:
        onward = evolve(request, owner=taker, passed=(*request.passed, request.owner))
        sees_deletes = isinstance(state.store, MemoryStore)
        state.put(None, PassedRow(onward, inf if sees_deletes else state.out.now + REMEMBERED_S))
        state.out.follow_ups.append(PassOn(onward))
    return taker is not None


def has_quorum(state: OwnerState, owner: str, tier: str, failed: Container[int] = ()) -> bool:
    """Whether an owner has an active group with a write quorum, those that `failed` aside."""
    groups = (state.cluster.groups[each] for each in state.owned[owner, tier].active)
    return any(each.id not in failed and state.cluster.availability(each).quorum for each in groups)


def last_passed(state: OwnerState, id_: str) -> WaitingRow | None:
    """Return a write as it was when it last left this process, if it did."""
    rows = _records(state, id_)
    return rows[-1].request if rows else None


def forget(state: OwnerState, id_: str) -> None:
    for row in _records(state, id_):
        state.drop(row)


def _records(state: OwnerState, id_: str) -> list[PassedRow]:
    keys = (passed_key(id_, hops) for hops in range(1, MOST_OWNERS_TRIED))
    return [state.passed[key] for key in keys if key in state.passed] if state.passed else []
