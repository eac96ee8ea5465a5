"""The rules for a running cluster, written plainly a second time. They read only rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from placement.groups.life.rows import (
    ChainRow,
    GroupRow,
    InstanceRow,
    ObjectRow,
    RestingRow,
    Row,
    WaitingRow,
)
from placement.groups.life.values import DiskId
from placement.testing.life_snapshot import Snapshot
from placement.testing.violation import Violation

# A group may pass through several states in one event, but never go back.
_ORDER_OF_STATES = ("new", "active", "sealed", "draining")


def check_cluster(rows: Iterable[Row]) -> list[Violation]:
    """Return the rules that a state breaks. These hold after every event."""
    return check_snapshot(Snapshot(rows))


def check_snapshot(view: Snapshot) -> list[Violation]:
    found = []
    for group in view.groups.values():
        if view.sound_groups.get(group.id) is not group:
            if broken := list(_check_group(view, group)):
                found += broken
            else:
                view.sound_groups[group.id] = group
    writes: list[ObjectRow | WaitingRow] = [*view.all(ObjectRow), *view.all(WaitingRow)]
    if len({row.id for row in writes}) < len(writes):
        [(id_, count)] = Counter(row.id for row in writes).most_common(1)
        found.append(Violation("Q1", f"write {id_} is in {count} places"))
    return [*found, *_check_chains(view), *_check_extents(view), *_check_blocks(view)]


def check_change(before: Iterable[Row], after: Iterable[Row]) -> list[Violation]:
    """Return the rules broken on the way from one state to the one after the next event."""
    return list(check_succession(Snapshot(before), Snapshot(after)))


def check_settled(rows: Iterable[Row]) -> list[Violation]:
    """Return what is left undone, once every disk is back and all actions and repairs are over."""
    return list(_check_settled(Snapshot(rows)))


def _check_group(view: Snapshot, group: GroupRow) -> Iterator[Violation]:
    name, tier = f"group {group.id}", view.tiers[group.tier]
    places = [*enumerate(group.members), *((m.share.fragment, m.share.disk) for m in group.moves)]
    if len(group.members) != tier.tier.scheme.width:
        yield Violation("G2", f"{name} has {len(group.members)} members under {tier.tier.scheme}")
    if len({(i, view.disk_domain(d)) for i, d in places}) > len(
        {view.disk_domain(d) for _, d in places}
    ):
        yield Violation("G3", f"two members of {name} share a disk domain")
    if {view.places[disk].site for _, disk in places} != {group.site}:
        yield Violation("T1", f"{name} has a member outside its site")
    if group.site not in view.settings.sites:
        yield Violation("T1", f"{name} is on a site that was not there at formation")
    if tier.subdomains is None or {view.disks[d].disk.tier for _, d in places} != {group.tier}:
        yield Violation("T2", f"{name} has a member outside its tier, or the tier is not recorded")
    placed = enumerate(zip(group.members, group.intended, strict=False))
    if (
        tuple(i for i, (disk, at) in placed if view.places[disk].position != at)
        != group.off_position
    ):
        yield Violation("F3", f"{name} reports the wrong off_position, {group.off_position}")
    if not view.settings.formed and (group.off_position or group.moves):
        yield Violation("C6", f"{name} is off its plan during initial formation")
    if group.state in ("active", "sealed") and group.owner not in (*view.live, None):
        yield Violation("F6", f"{name} still belongs to {group.owner}, who is gone")
    least = 1 + tier.tier.spare_extents
    if group.state == "active" and min(group.extents.large, group.extents.small) < least:
        yield Violation("S3", f"{name} is active without its first and spare extents")


def _check_chains(view: Snapshot) -> Iterator[Violation]:
    lengths = {(row.site, row.tier, row.position): row.length for row in view.all(ChainRow)}
    groups = [group for group in view.groups.values() if group.state != "draining"]
    numbers = Counter((g.site, g.tier, g.chain, g.n) for g in groups)
    for group in groups:
        length = lengths.get((group.site, group.tier, group.chain), 0)
        fits = group.n == length if group.state == "new" else group.n < length
        if not fits or numbers[group.site, group.tier, group.chain, group.n] > 1:
            yield Violation("C1", f"group {group.id} has number {group.n} in a chain of {length}")


def _check_extents(view: Snapshot) -> Iterator[Violation]:
    for disk, given in view.given().items():
        if given > view.disks[disk].disk.size - view.disks[disk].disk.used:
            yield Violation("S3", f"disk {disk} gives {given:,} bytes, more than it has")


def _check_blocks(view: Snapshot) -> Iterator[Violation]:
    runs: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
    sizes: Counter[int] = Counter()
    takers: list[ObjectRow | RestingRow] = [*view.objects.values(), *view.all(RestingRow)]
    for row in takers:
        runs[row.group, "large"] += row.large
        runs[row.group, "small"] += row.small
    for (group_id, block_class), taken in runs.items():
        reached = 0
        for start, stop in sorted(taken):
            if start < reached:
                yield Violation(
                    "S6", f"{block_class} block {start} of group {group_id} is given twice"
                )
            reached = max(reached, stop)
    for row in view.objects.values():
        group = view.groups.get(row.group)
        if group is None or group.state in ("new", "draining"):
            yield Violation("S4", f"object {row.id} is in group {row.group}, which serves nothing")
            continue
        tier = view.tiers[group.tier].tier
        sizes[group.id] += row.size
        large_end = group.extents.large * (tier.extent_bytes // tier.large_block)
        small_end = group.extents.small * (tier.extent_bytes // tier.small_block)
        if any(stop > large_end for _, stop in row.large) or any(
            s > small_end for _, s in row.small
        ):
            yield Violation("S3", f"object {row.id} lies outside the extents of group {group.id}")
        if sizes[group.id] > tier.pg_size_max:
            yield Violation("S4", f"group {group.id} holds more than pg_size_max")


def check_succession(old: Snapshot, new: Snapshot) -> Iterator[Violation]:
    if old.settings.sites not in ((), new.settings.sites):
        yield Violation("T1", "the set of sites changed")
    for group in new.groups.values():
        if group.id not in old.groups:
            yield from _check_birth(new, group) if group.state == "new" else ()
        elif group is not old.groups[group.id]:
            yield from _check_group_change(old, new, old.groups[group.id], group)
    for row in new.stored:
        if (was := old.objects.get(row.id)) and was.state == "writing":
            tier = new.tiers[new.groups[row.group].tier].tier
            if len(new.holders(row)) < tier.write_quorum:
                yield Violation("Q1", f"object {row.id} was stored without its quorum")


def _check_birth(view: Snapshot, group: GroupRow) -> Iterator[Violation]:
    name, tier = f"new group {group.id}", view.tiers[group.tier].tier
    if group.members[0].instance != group.owner:
        yield Violation("G2", f"member 0 of {name} is not on its owner")
    if any(view.condition(disk) != "here" or view.leaving(disk) for disk in group.members):
        yield Violation("C5", f"{name} has a member on an unavailable disk")
    if group.layout == "instance" and {disk.instance for disk in group.members} != {group.owner}:
        yield Violation("L2", f"{name} has a member outside its owner")
    crowd = max(Counter(view.host(disk).instance.domain for disk in group.members).values())
    if group.layout == "spread" and crowd > tier.scheme.m:
        yield Violation("L3", f"{name} has {crowd} members in one instance domain")


def _check_group_change(
    old: Snapshot, new: Snapshot, was: GroupRow, group: GroupRow
) -> Iterator[Violation]:
    name = f"group {group.id}"
    if _ORDER_OF_STATES.index(group.state) < _ORDER_OF_STATES.index(was.state):
        yield Violation("S4", f"{name} went from {was.state} back to {group.state}")
    if (was.intended, was.layout, was.n) != (group.intended, group.layout, group.n):
        yield Violation("C4", f"{name} changed its plan")
    if was.state == "sealed" and not was.asked.covers(group.asked):
        yield Violation("S4", f"sealed {name} got more extents")
    if was.owner != group.owner and was.owner in new.live:
        yield Violation("F6", f"{name} was taken from its live owner")
    for move in group.moves:
        fresh = move.share.serial >= was.next_serial
        asked_for = group.restoring or new.leaving(group.members[move.share.fragment])
        if fresh and not asked_for:
            yield Violation("F4", f"a healthy member of {name} is being moved unasked")
    for serial in set(group.serials) - set(was.serials):
        for row in new.stored:
            known = old.objects.get(row.id)
            # A write that was acknowledged without that fragment has nothing to lose.
            had = known and was.serials[group.serials.index(serial)] in known.held
            if row.group == group.id and had and serial not in (*row.held, *row.damaged):
                yield Violation("F8", f"a member of {name} was replaced before {row.id} was copied")


def _check_settled(view: Snapshot) -> Iterator[Violation]:
    if not view.settings.formed:
        return
    for row in view.all(WaitingRow):
        yield Violation("S7", f"write {row.id} got neither room nor NoRoom")
    occupied, given = {row.group for row in view.objects.values()}, view.given()
    for group in view.groups.values():
        name = f"group {group.id}"
        if group.state in ("new", "draining"):
            yield Violation("S4", f"{name} is still {group.state}")
        elif group.owner is None:
            if any(view.condition(disk) == "here" for disk in group.members):
                yield Violation("F6", f"{name} has reachable members and no owner")
            if any(
                (r.instance.site, r.position) == (group.site, group.chain)
                for r in view.live.values()
                if _stocks(view, r, group.tier)
            ):
                yield Violation("F7", f"{name} has no owner, though its position is filled")
        elif group.state == "sealed" and group.id not in occupied:
            yield Violation("S4", f"{name} is sealed and empty")
        else:
            yield from _check_members(view, group, given)
    for stored in view.stored:
        group = view.groups[stored.group]
        lacking = [
            d for d in group.members if not view.leaving(d) and d not in view.holders(stored)
        ]
        if lacking and group.owner and len(view.holders(stored)) >= view.k(stored):
            yield Violation("Q2", f"object {stored.id} was never rebuilt on {lacking[0]}")
    for group_id in view.spaces.keys() - view.groups.keys():
        yield Violation("S4", f"the space of drained group {group_id} is still recorded")


def _stocks(view: Snapshot, row: InstanceRow, tier: str) -> bool:
    disks = (disk for disk in view.disks.values() if view.host(disk.id) == row)
    return any(disk.disk.tier == tier and not disk.removed for disk in disks)


def _check_members(view: Snapshot, group: GroupRow, given: Counter[DiskId]) -> Iterator[Violation]:
    tier = view.tiers[group.tier].tier
    size = max(tier.joining_bytes, group.asked.total * tier.extent_bytes)
    for member in filter(view.leaving, group.members):
        used = {view.disk_domain(disk) for disk in group.members if disk != member}
        for disk, row in view.disks.items():
            instance = view.host(disk).instance
            near = (
                instance.site == group.site
                if group.layout == "spread"
                else instance.name == group.owner
            )
            roomy = row.limit is None and row.disk.size - row.disk.used - given[disk] >= size
            usable = (
                row.disk.tier == group.tier
                and view.condition(disk) == "here"
                and not view.leaving(disk)
            )
            declared = instance.domain or group.layout == "instance"
            if near and roomy and usable and declared and view.disk_domain(disk) not in used:
                yield Violation("F1", f"{member} stays in group {group.id}, though {disk} is free")
                return
        if not group.shortage:
            yield Violation("F2", f"group {group.id} is degraded and does not say so")
