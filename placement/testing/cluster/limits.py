"""The limits on a group's members in one rack or instance domain, and the disks that keep them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from math import inf

from placement.groups.rows import GroupRow
from placement.groups.shares import DiskId
from placement.testing.cluster.snapshot import Snapshot, formed_with
from placement.testing.terms import Where, limit_of, most_members


def around(view: Snapshot, group: GroupRow, disk: DiskId) -> list[Where]:
    return view.enclosures(group.site, group.tier).get(view.places[disk].domain, [])


def held_by(view: Snapshot, group: GroupRow, disks: Iterable[DiskId]) -> Counter[Where]:
    return Counter(where for disk in disks for where in around(view, group, disk))


def beside(view: Snapshot, group: GroupRow, held: Counter[Where], disk: DiskId) -> list[int]:
    """Return how many of those `held` share each level with a disk, outermost first."""
    return [held[where] for where in around(view, group, disk)]


def limits(view: Snapshot, group: GroupRow) -> dict[str, int]:
    """Return each label's limit. Where none was ever recorded, the group's plan shows them."""
    formed = formed_with(view.tiers[group.tier], group)
    tier, held_to_m, inside = formed.tier, formed.held_to_m, view.enclosures(group.site, group.tier)
    labels = [label for label, _ in next(iter(inside.values()), ())]
    if held_to_m is None:
        planned = (view.domains_at(group.site, position) for position in group.intended)
        held = Counter(w for each in planned for w in {w for d in each for w in inside.get(d, ())})
        held_to_m = tuple(
            {*labels} - {label for (label, _), n in held.items() if n > tier.scheme.m}
        )
    return {label: limit_of(tier, label, label == labels[-1], held_to_m) for label in labels}


def crowded(view: Snapshot, group: GroupRow, disks: Iterable[DiskId]) -> dict[Where, int]:
    """Return where these disks of a group pass a limit, with their number there."""
    if group.layout == "instance":
        return {}
    held = held_by(view, group, (disk for disk in disks if view.condition(disk) != "gone"))
    most = limits(view, group)
    return {where: count for where, count in held.items() if count > most[where[0]]}


def members_in_service(view: Snapshot, group: GroupRow, *, with_room: bool) -> int:
    """Count the members, up to all, that the disks in service could take within the limits."""
    size = 2 * group.asked.total * view.sizes_of(group).extent
    places = (
        (view.disk_domain(disk), around(view, group, disk) if group.layout == "spread" else [])
        for disks in view.serving(group.site, group.tier).values()
        for disk in disks
        if _in_layout(view, group, disk, group.owner) and (not with_room or view.free(disk) >= size)
    )
    return most_members(places, limits(view, group), len(group.members))


def roomy_disks(
    view: Snapshot, group: GroupRow, fragment: int, most: Mapping[str, int], extra: int = 0
) -> Iterator[DiskId]:
    """Yield the disks that could take one member and `extra` bytes, within G3 and these limits."""
    size = max(view.sizes[group.tier].joining, group.asked.total * view.sizes_of(group).extent)
    others = [share.disk for share in group.shares if share.fragment != fragment]
    withdrawn = (move.share.disk for move in group.moves if move.withdrawn)
    held, taken = held_by(view, group, others), {*map(view.disk_domain, (*others, *withdrawn))}
    home = next((d.instance for d in group.members if view.condition(d) != "gone"), group.owner)

    def keeps_limits(levels: Iterable[Where]) -> bool:
        return all(held[where] < most.get(where[0], inf) for where in levels)

    for rack, disks in view.serving(group.site, group.tier).items():
        for disk in disks if keeps_limits(rack) else ():
            if view.free(disk) < size + extra:
                break
            allowed = _in_layout(view, group, disk, home) and view.disk_domain(disk) not in taken
            if allowed and keeps_limits(around(view, group, disk)):
                yield disk


def relief(
    view: Snapshot, group: GroupRow, fragment: int, disk: DiskId, where: Where, extra: int = 0
) -> DiskId | None:
    """Return a disk that, in place of a member's `disk`, would not crowd `where` or its like.

    A rack around it that is crowded too may stay so, but none may get fuller than that (L7).
    """
    held = held_by(view, group, (each.disk for each in group.shares if each.fragment != fragment))
    most = limits(view, group)
    for outer in takewhile(where.__ne__, around(view, group, disk)):
        most[outer[0]] = max(most[outer[0]], held[outer] + 1)
    return next(roomy_disks(view, group, fragment, most, extra), None)


def _in_layout(view: Snapshot, group: GroupRow, disk: DiskId, home: str | None) -> bool:
    return bool(view.places[disk].domain) if group.layout == "spread" else disk.instance == home


def named(where: Where) -> str:
    return ", ".join(f"{label}={value}" for label, value in sorted(where[1]) if label)
