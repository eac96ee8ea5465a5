"""The rules for a running cluster, written plainly a second time. They read only rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from placement._util.errors import InputError
from placement.groups.events import Event
from placement.groups.rows import (
    PAGE_BLOCKS,
    ChainRow,
    FreeBlocksRow,
    GroupRow,
    ObjectRow,
    QuarantinedBlocksRow,
    Row,
    WaitingRow,
)
from placement.testing.cluster.changes import Succession
from placement.testing.cluster.limits import crowded, named
from placement.testing.cluster.references import check_references, read_rows
from placement.testing.cluster.settled import check_rest
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.violation import Broken, Violation, violations


def check_cluster(rows: Iterable[Row | str]) -> list[Violation]:
    """Return the rules that a state's rows, or their JSON, break. These hold after every event."""
    state = read_rows(rows)
    return violations(check_references(state)) or violations(check_snapshot(Snapshot(state)))


def check_change(
    before: Iterable[Row | str], after: Iterable[Row | str], event: Event | None = None
) -> list[Violation]:
    """Return the rules broken on the way from one state to the one after the next event.

    Name the `event`, as only that tells a `HandOver` from a group that is taken from its owner.
    """
    if event is not None and not isinstance(event, Event):
        raise InputError(f"expected an event, not {event!r:.80}")
    old, new = read_rows(before), read_rows(after)
    if dangling := violations([*check_references(old)] or check_references(new)):
        return dangling
    view = Snapshot(old)
    return violations(Succession(view).check(view.followed_by(new), event, alone=False))


def check_settled(rows: Iterable[Row | str]) -> list[Violation]:
    """Return what is left undone, once every disk is back and all actions and repairs are over."""
    state = read_rows(rows)
    return violations(check_references(state)) or violations(check_rest(Snapshot(state)))


def check_snapshot(view: Snapshot) -> Broken:
    for group in view.groups.values():
        if view.sound_groups.get(group.id) is not group:
            yield from (broken := list(_check_group(view, group)))
            if not broken:
                view.sound_groups[group.id] = group
    writes = {row.id for row in view.all(WaitingRow) if not row.source}
    for id_ in sorted(each for each in writes if f"object/{each}" in view.objects):
        yield "Q1", f"write {id_} is in 2 places"
    for disk, given in view.given().items():
        if given > view.disks[disk].disk.size - view.disks[disk].disk.used:
            yield "S3", f"disk {disk} gives {given:,} bytes, more than it has"
    yield from _check_chains(view)
    yield from _check_blocks(view)
    yield from _check_objects(view)


def _check_group(view: Snapshot, group: GroupRow) -> Broken:
    name, tier = f"group {group.id}", view.tiers[group.tier]
    places = [*enumerate(group.members), *((m.share.fragment, m.share.disk) for m in group.moves)]
    fragments = {(fragment, view.disk_domain(disk)) for fragment, disk in places}
    if len(fragments) > len({disk_domain for _, disk_domain in fragments}):
        yield "G3", f"two members of {name} share a disk domain"
    if {view.places[disk].site for _, disk in places} != {group.site}:
        yield "T1", f"{name} has a member outside its site"
    if group.site not in view.settings.sites:
        yield "T1", f"{name} is on a site that was not there at formation"
    if tier.subdomains is None or {view.disks[d].disk.tier for _, d in places} != {group.tier}:
        yield "T2", f"{name} has a member outside its tier, or the tier is not recorded"
    placed = enumerate(zip(group.members, group.intended, strict=False))
    off_position = tuple(i for i, (disk, at) in placed if view.places[disk].position != at)
    if off_position != group.off_position:
        yield "F3", f"{name} reports the wrong off_position, {group.off_position}"
    if not view.settings.formed and group.moves and not group.in_use:
        yield "F2", f"{name} holds no data, and is being mended during initial formation"
    if group.state in ("active", "sealed"):
        for where, count in () if group.exposed else crowded(view, group, group.members).items():
            yield "L7", f"{name} has {count} members in {named(where)} and is not exposed"
        moving = {move.share.fragment for move in group.moves if not move.withdrawn}
        lost = {i for i, disk in enumerate(group.members) if view.condition(disk) == "gone"}
        mendable = group.owner and (view.settings.formed or group.in_use)
        if mendable and lost - moving and not group.shortage:
            yield "F1", f"{name} has a lost member that nothing replaces, and is not degraded"
        if group.owner is not None and group.owner not in view.live:
            yield "F6", f"{name} still belongs to {group.owner}, who is gone"
    least = 1 + view.tier_of(group).spare_extents
    if group.state == "active" and min(group.extents.large, group.extents.small) < least:
        yield "S3", f"{name} is active without its first and spare extents"
    if group.state == "draining" and group.asked.total:
        yield "S4", f"{name} is draining and keeps its extents"


def _check_chains(view: Snapshot) -> Broken:
    lengths = {(row.site, row.tier, row.position): row.length for row in view.all(ChainRow)}
    groups = [group for group in view.groups.values() if group.state != "draining"]
    numbers = Counter((g.site, g.tier, g.chain, g.n) for g in groups)
    for group in groups:
        length = lengths.get((group.site, group.tier, group.chain), 0)
        fits = group.n == length if group.state == "new" else group.n < length
        if not fits or numbers[group.site, group.tier, group.chain, group.n] > 1:
            yield "C1", f"group {group.id} has number {group.n} in a chain of {length}"


def _check_blocks(view: Snapshot) -> Broken:
    runs: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
    takers: list[ObjectRow | QuarantinedBlocksRow] = [*view.objects.values()]
    for row in (*takers, *view.all(QuarantinedBlocksRow)):
        runs[row.group, "large"] += row.large
        runs[row.group, "small"] += row.small
    for page in view.all(FreeBlocksRow):
        bits = enumerate(reversed(f"{int(page.bits, 16):b}"), page.page * PAGE_BLOCKS)
        runs[page.group, page.block_class] += [(at, at + 1) for at, bit in bits if bit == "1"]
    for space in view.spaces.values():
        for block_class, written in ("large", space.large), ("small", space.small):
            known = sum(stop - start for start, stop in runs.get((space.group, block_class), ()))
            if space.contents and known < written and space.group in view.groups:
                yield "S9", f"{block_class} blocks of group {space.group} have leaked"
    for (group_id, block_class), taken in runs.items():
        reached = 0
        for start, stop in sorted(taken):
            if start < reached:
                yield "S6", f"{block_class} block {start} of group {group_id} is given twice"
            reached = max(reached, stop)


def _check_objects(view: Snapshot) -> Broken:
    counts, stored = Counter[int](), Counter[int]()
    for row in view.objects.values():
        group = view.groups[row.group]
        counts[group.id] += 1
        stored[group.id] += row.size
        sizes = view.sizes_of(group)
        if group.state in ("new", "draining"):
            yield "S4", f"object {row.id} is in group {row.group}, which serves nothing"
            continue
        large = any(stop > group.extents.large * sizes.large_per_extent for _, stop in row.large)
        small = any(stop > group.extents.small * sizes.small_per_extent for _, stop in row.small)
        if large or small:
            yield "S3", f"object {row.id} lies outside the extents of group {group.id}"
        if stored[group.id] > view.tier_of(group).pg_size_max:
            yield "S4", f"group {group.id} holds more than pg_size_max"
    for id_, space in view.spaces.items():
        if space.contents and counts[id_] != space.contents.objects:
            yield "S6", f"group {id_} has {counts[id_]} of {space.contents.objects} objects"
