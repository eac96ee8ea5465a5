"""Moving members: off lost and draining disks (F1, F2), and back where they belong (F4)."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from placement.groups.life.actions import Log
from placement.groups.life.errands import ask, errand_of
from placement.groups.life.rows import GroupRow, Move, Shortage
from placement.groups.life.seating import Bench, bench_of
from placement.groups.life.state import State
from placement.groups.life.values import Extents, Share
from placement.groups.pool import Holder, Seat
from placement.groups.values import Refusal


def cancel_moves(state: State, group: GroupRow, moves: Sequence[Move]) -> GroupRow:
    for move in moves:
        ask(state, group, move.share, group.asked, Extents())
    return evolve(group, moves=tuple(move for move in group.moves if move not in moves))


def settle_moves(state: State, group: GroupRow) -> GroupRow:
    """Cancel the moves that cannot or need not go on, and mark those that have their extents."""
    futile, moves = [], []
    for move in group.moves:
        errand, member = errand_of(state, move.share), group.members[move.share.fragment]
        wanted = group.restoring or state.must_leave(member)
        if not wanted or state.health(move.share.disk) != "up" or (errand and errand.refused):
            futile.append(move)
        moves.append(move if errand or move in futile else Move(move.share, ready=True))
    return cancel_moves(state, evolve(group, moves=tuple(moves)), futile)


def plan_moves(state: State, group: GroupRow) -> GroupRow:
    """Start a move for each member that must leave, or else for those to be restored."""
    moving = {move.share.fragment for move in group.moves}
    leaving = [
        i for i, disk in enumerate(group.members) if i not in moving and state.must_leave(disk)
    ]
    if not (leaving or group.restoring or group.shortage):
        return group
    bench, shortage = bench_of(state, group.site, group.tier), None
    for fragment in leaving:
        if seat := _seat_for(state, bench, group, fragment):
            group = _start(state, bench, group, fragment, seat)
        else:
            shortage = _shortage(bench, group)
    if group.restoring and not group.moves:
        group = _restore(state, bench, group)
    if shortage != group.shortage:
        group = evolve(group, shortage=shortage)
        if refusal := degradation(state, group):
            state.actions.append(Log(refusal.message))
    return group


def switch(state: State, group: GroupRow, move: Move) -> GroupRow:
    """Make a move's share the member, and give back the old one's extents (F8)."""
    new = move.share
    ask(state, group, group.share(new.fragment), group.asked, Extents())
    members, serials = list(group.members), list(group.serials)
    members[new.fragment], serials[new.fragment] = new.disk, new.serial
    off = set(group.off_position) - {new.fragment}
    if state.position(new.disk) != group.intended[new.fragment]:
        off.add(new.fragment)
    return evolve(
        group,
        members=tuple(members),
        serials=tuple(serials),
        off_position=tuple(sorted(off)),
        moves=tuple(other for other in group.moves if other != move),
    )


def degradation(state: State, group: GroupRow) -> Refusal | None:
    """Return why a group is degraded, with the numbers as they are now (F2)."""
    if group.shortage is None:
        return None
    have, want = _have(bench_of(state, group.site, group.tier), group), len(group.members)
    lack = f"it needs {want} disk domains in service and has {have}: add disks or bring some back"
    if group.shortage == "no_room":
        lack = "no disk in an unused domain has room for it: free some space or add disks"
    message = f"placement group {group.n} of {group.owner} is degraded ({group.shortage}); {lack}"
    return Refusal(group.site, group.tier, group.shortage, message, group.owner, have, want)


def _home(bench: Bench, group: GroupRow) -> Holder | None:
    return bench.pool.owners.get(group.owner or "")


def _have(bench: Bench, group: GroupRow) -> int:
    if group.layout == "spread":
        return bench.domains_in_service(None)
    home = _home(bench, group)
    return bench.domains_in_service(home) if home else 0


def _shortage(bench: Bench, group: GroupRow) -> Shortage:
    return "not_enough_domains" if _have(bench, group) < len(group.members) else "no_room"


def _seat_for(
    state: State, bench: Bench, group: GroupRow, fragment: int, barred: Sequence[Seat] = ()
) -> Seat | None:
    home = _home(bench, group)
    if home is None and group.layout == "spread":
        home = bench.seat_of(group.members[0]).holder  # A spread group has no use for it.
    if home is None:
        return None
    # The limits count the other members where they are going. G3 also holds where they still are.
    now = {i: bench.seat_of(disk) for i, disk in enumerate(group.members) if i != fragment}
    soon = now | {move.share.fragment: bench.seat_of(move.share.disk) for move in group.moves}
    others, planned = list(soon.values()), bench.at.get(group.intended[fragment])
    return bench.choose_fit(
        lambda: bench.chooser.replacement(others, group.layout, home, planned),
        lambda seat: [seat] if seat else [],
        group.asked.total * state.geometry[group.tier].extent_bytes,
        {seat.disk_domain for seat in (*now.values(), *barred)},
    )


def _start(state: State, bench: Bench, group: GroupRow, fragment: int, seat: Seat) -> GroupRow:
    share = Share(group.id, group.next_serial, fragment, bench.disks[seat.index])
    ask(state, group, share, Extents(), group.asked)
    return evolve(group, moves=(*group.moves, Move(share)), next_serial=share.serial + 1)


def _restore(state: State, bench: Bench, group: GroupRow) -> GroupRow:
    """Start the moves home that are possible now. Restoring ends when there are none."""
    size = group.asked.total * state.geometry[group.tier].extent_bytes
    homes = {
        fragment: seat
        for fragment in group.off_position
        if (seat := bench.at.get(group.intended[fragment]))
        and not bench.why_unavailable(seat)
        and state.free(bench.disks[seat.index]) >= size
    }
    for fragment, home in homes.items():
        if _seat_for(state, bench, group, fragment) is home:
            group = _start(state, bench, group, fragment, home)
    if group.moves:
        return group
    # Members that sit in each other's places: one steps aside, to a seat that nobody wants.
    for fragment in homes:
        here = bench.seat_of(group.members[fragment]).disk_domain
        in_the_way = any(i != fragment and home.disk_domain == here for i, home in homes.items())
        if in_the_way and (seat := _seat_for(state, bench, group, fragment, [*homes.values()])):
            return _start(state, bench, group, fragment, seat)
    return evolve(group, restoring=False)
