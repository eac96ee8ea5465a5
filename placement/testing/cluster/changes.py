"""The rules for what one event may do to a cluster's rows."""

from __future__ import annotations

from collections.abc import Callable, Container

from placement.groups.events import Event, HandOver
from placement.groups.rows import GroupRow, ObjectRow, PendingAllocationRow, QuarantinedBlocksRow
from placement.groups.shares import Share
from placement.testing.cluster.choices import check_birth, check_move
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.terms import quorum_of
from placement.testing.violation import Broken
from placement.topology.positions import Position

_ARROWS = {("new", "active"), ("new", "draining"), ("active", "sealed"), ("sealed", "draining")}
# `handle` also applies what follows from an event, so it may pass through a state unseen: writes
# that waited fill a group at once, or a group is sealed whose objects are all deleted already.
_TWO_ARROWS = {("new", "sealed"), ("active", "draining")}


class Succession:
    """Judges a cluster's states one after another. `view` is the latest."""

    def __init__(self, view: Snapshot) -> None:
        self.view = view
        # An owner gives the word to end a move without the objects that are past repair (F8).
        # Another site may revive one before the cluster has heard. Any that was repaired before
        # this history began may be such a one.
        self._past_repair = _under_way(view, lambda row: row.revision > 1)

    def check(self, new: Snapshot, event: Event | None, alone: bool) -> list[tuple[str, str]]:
        """Judge one event, with all that followed from it or `alone`, as `step` applies it."""
        old, self.view = self.view, new
        self._past_repair |= _under_way(old, lambda row: old.spare(row) < 0)
        return list(_check_succession(old, new, event, alone, self._past_repair))


def _under_way(view: Snapshot, chosen: Callable[[ObjectRow], bool]) -> set[tuple[str, Share]]:
    """With several sites, return the key of each chosen object with each move of its group."""
    rows = view.stored if view.settings.sites[1:] else ()
    return {(r.key, move.share) for r in rows for move in view.groups[r.group].moves if chosen(r)}


def _check_succession(
    old: Snapshot,
    new: Snapshot,
    event: Event | None,
    alone: bool,
    past_repair: Container[tuple[str, Share]],
) -> Broken:
    if old.settings.sites not in ((), new.settings.sites):
        yield "T1", "the set of sites changed"
    if old.settings.formed and not new.settings.formed:
        yield "S1", "initial formation began again"
    for group in new.groups.values() if new.groups is not old.groups else ():
        if (was := old.groups.get(group.id)) is None:
            yield from check_birth(new, group)
        elif group is not was:
            yield from _check_state(old, new, was, group, alone)
            yield from _check_group(new, was, group)
            yield from _check_owner(new, was, group, event)
            yield from _check_members(old, new, was, group, past_repair)
            yield from _check_dropped_moves(new, was, group)
    for id_ in sorted(old.groups.keys() - new.groups.keys()):
        yield from _check_end(old, new, old.groups[id_])
    for key, known in old.objects.items():
        if (row := new.objects.get(key)) is not known:
            yield from _check_object(old, new, known, row)


def _check_state(
    old: Snapshot, new: Snapshot, was: GroupRow, group: GroupRow, alone: bool
) -> Broken:
    change = was.state, group.state
    if was.state == group.state or change in _ARROWS:
        return
    if new.is_outdated(group) and not alone and group.state == "draining":
        return  # It was sealed for having settings that its tier gave up, and held nothing.
    if alone or change not in _TWO_ARROWS or not _was_written(old, new, group.id):
        yield "S4", f"group {group.id} went from {was.state} to {group.state}"


def _was_written(old: Snapshot, new: Snapshot, group: int) -> bool:
    """Only such a group is ever sealed."""
    return any(space.size for view in (old, new) if (space := view.spaces.get(group)))


def _check_end(old: Snapshot, new: Snapshot, was: GroupRow) -> Broken:
    if was.state == "draining":
        owing = [
            row.share.disk for row in old.all(PendingAllocationRow) if row.share.group == was.id
        ]
        answers = 1  # The event itself may be one disk's answer.
    else:
        owing, answers = list(was.disks) if was.asked.total else [], 0
    if sum(disk in new.places and new.condition(disk) != "gone" for disk in owing) > answers:
        yield "S4", f"{was.state} group {was.id} vanished before its extents were back"


def _check_group(new: Snapshot, was: GroupRow, group: GroupRow) -> Broken:
    name = f"group {group.id}"
    for field in "site", "tier", "chain", "n", "layout":
        if getattr(was, field) != getattr(group, field):
            yield "C4", f"{name} changed its {field}"
    for fragment, (before, after) in enumerate(zip(was.intended, group.intended, strict=False)):
        if before != after and not _may_replan(new, was, group, fragment):
            yield "C4", f"{name} changed the intended position of fragment {fragment}"
    if was.state == "sealed" and not was.asked.covers(group.asked):
        yield "S4", f"sealed {name} got more extents"
    for move in group.moves:
        if move.share.serial >= was.next_serial:
            yield from check_move(new, group, move)


def _check_owner(new: Snapshot, was: GroupRow, group: GroupRow, event: Event | None) -> Broken:
    """An `event` that is not known may have been a `HandOver`."""
    if was.owner == group.owner:
        return
    name = f"group {group.id}"
    if group.epoch <= was.epoch or was.owner not in (None, *group.past_owners):
        yield "F6", f"{name} changed hands without fencing and naming its last owner"
    elif isinstance(event, HandOver) and event.owner == was.owner and event.group in (None, was.id):
        if event.to not in (None, group.owner):
            yield "F6", f"{name} went to {group.owner}, and not to {event.to}"
    elif event and was.owner in new.live:
        yield "F6", f"{name} was taken from its live owner"


def _may_replan(new: Snapshot, was: GroupRow, group: GroupRow, fragment: int) -> bool:
    """A member's own position becomes its intended one if the old one is not to be had again."""
    old = was.intended[fragment]
    retired = any(
        row.retired and row.position == Position(old.replicaset, old.number)
        for row in new.instances.values()
    )
    balanced = any(move.balancing and move.share.fragment == fragment for move in was.moves)
    mended = was.exposed and was.members[fragment] != group.members[fragment]
    return fragment not in group.off_position and bool(retired or balanced or mended)


def _check_dropped_moves(new: Snapshot, was: GroupRow, group: GroupRow) -> Broken:
    """Once a move is withdrawn, its owner's word may be overtaken by a repair or a report."""
    for move in was.moves:
        share = move.share
        if move.withdrawn or share in group.shares or new.condition(share.disk) == "gone":
            continue
        for row in (row for row in new.stored if row.group == group.id):
            if share.serial in row.held and group.members[share.fragment] not in new.holders(row):
                yield "F8", f"the only fragment {share.fragment} of {row.id} was dropped"


def _check_members(
    old: Snapshot,
    new: Snapshot,
    was: GroupRow,
    group: GroupRow,
    past_repair: Container[tuple[str, Share]],
) -> Broken:
    if (was.members, was.serials) == (group.members, group.serials):
        return
    for before, after in zip(was.shares, group.shares[: len(group.members)], strict=False):
        if before == after:
            continue
        name = f"member {after.fragment} of group {group.id}"
        if after not in was.shares:
            yield "F8", f"{name} was replaced without a move"
        for row in (row for row in new.stored if row.group == group.id):
            known = old.objects.get(row.key)
            # A write that was acknowledged without that fragment has nothing to lose.
            had = known and before.serial in known.held
            # Nor has an object that is past repair, when the old member is lost anyway.
            if new.condition(before.disk) == "gone" and (
                new.spare(row) < 0 or (row.key, after) in past_repair
            ):
                continue
            if had and after.serial not in (*row.held, *row.damaged):
                yield "F8", f"{name} was replaced before {row.id} was copied"


def _check_object(old: Snapshot, new: Snapshot, was: ObjectRow, row: ObjectRow | None) -> Broken:
    name = f"object {was.id}"
    if row is None or (row.group, row.large, row.small) != (was.group, was.large, was.small):
        moved = old.objects.get(f"relocation/{was.key}")
        if row and was.state != "writing":
            if not moved or _blocks(moved) != _blocks(row):
                yield "Q2", f"stored {name} changed its blocks"
            elif new.spare(row) < min(new.tier_of(new.groups[row.group]).scheme.m, old.spare(was)):
                yield "S9", f"{name} moved, and has fewer fragments to spare for it"
        heir = new.objects.get(was.key.removeprefix("relocation/"))
        if heir and _blocks(heir) == _blocks(was):
            return
        rests = ((each.group, each.large, each.small) for each in new.all(QuarantinedBlocksRow))
        tier = old.tier_of(old.groups[was.group])
        drained = was.group not in new.spaces
        if tier.refill_after_s and not drained and (was.group, was.large, was.small) not in rests:
            yield "S6", f"the blocks of {name} were freed without a rest"
    if row and was.state == "writing" and row.state != "writing" and not row.deleted:
        tier = new.tier_of(new.groups[row.group])
        if len(new.holders(row)) < quorum_of(tier):
            yield "Q1", f"{name} was stored without its quorum"


def _blocks(row: ObjectRow) -> tuple[object, ...]:
    return row.group, row.large, row.small
