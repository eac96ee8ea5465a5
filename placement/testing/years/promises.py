"""What users of groups were promised, judged from the disks and from the cluster's public calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from random import Random

from attrs import evolve

from placement.capacity import capacity
from placement.groups.rows import GroupRow
from placement.groups.shares import DiskId
from placement.groups.status import GroupStatus
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.terms import sizes_of
from placement.testing.violation import Broken
from placement.testing.years.server import Server
from placement.topology.tiers import Scheme

# Each outlives one rack of three. Their widths differ, so a group's members tell its scheme.
SCHEMES = {each.width: each for each in (Scheme(4, 2), Scheme(3, 2), Scheme(6, 3), Scheme(4, 3))}
MOST_ALLOCATED = 1.25  # Times the live fragments. A group is compacted once a sixth of it is dead.
MOST_UNDERSTATED = 0.03  # Of the total. A large object is up to 4% of these small disks.


def lost_fragments(server: Server, ids: Iterable[str]) -> Broken:
    """Each object has all its fragments, but for those on lost members, and at least `k`."""
    for id_ in ids:
        try:
            location = server.cluster.locate(id_)
        except KeyError:
            yield "Q2", f"object {id_} was acknowledged, and cannot be located"
            continue
        if (spare := server.spare(location)) < location.tier.scheme.m and (
            spare < max(0, spare_members(server, server.cluster.group(location.row.group).row))
        ):
            yield "Q2", f"object {id_} has {spare} fragments to spare"


def spare_members(server: Server, group: GroupRow) -> int:
    """Return how many more members a group can lose."""
    return SCHEMES[len(group.members)].m - len(server.wiped.intersection(group.members))


def was_warned_of(server: Server, group: GroupStatus, disks: Collection[DiskId]) -> bool:
    """Whether losing these disks destroys a group in just the way that its status warns of."""
    hit = sum(disk in disks for disk in group.row.members)
    if hit > SCHEMES[len(group.row.members)].m:
        return bool(group.exposed)
    return bool(group.degraded) and hit > spare_members(server, group.row)


def passed_limits(server: Server) -> Broken:
    """A group says so if it has over `m` members in a rack or host, or has lost one.

    Such a member, or one that is to be drained, stays only while no disk has room for it.
    """
    disks, free = server.disks(), server.free()
    joining = sizes_of(server.cluster.tier()).joining
    for group in server.cluster.groups():
        row, m = group.row, SCHEMES[len(group.row.members)].m
        name, paths = f"group {row.id}", [disks[each][0] for each in row.members if each in disks]
        held = Counter(path[:depth] for path in paths for depth in (1, 2))
        crowded = [where for where, count in held.items() if count > m]
        if not crowded and all(disk in free for disk in row.members):
            continue
        size = max(joining, *(server.allocated[each.disk].get(each, 0) for each in row.shares))
        roomy = [disks[each][0] for each in free if free[each] >= size and each not in row.members]
        if len(paths) < len(row.members) and not group.degraded:
            yield "F2", f"{name} has lost a member, and does not say so"
        if roomy and (leaving := [disk for disk in row.members if disk not in free]):
            yield "F1", f"{leaving[0]} stays in {name}, though {'/'.join(roomy[0])} has room"
        for where in crowded:
            label = ("rack", "host")[len(where) - 1]
            fault = f"{name} has {held[where]} members in one {label}"
            if label not in group.exposed:
                yield "L7", f"{fault}, and does not say so"
            # A crowded host is relieved within its rack too.
            elif any(
                held[at[:2]] < m and (held[at[:1]] < m or at[:1] == where[:-1]) for at in roomy
            ):
                yield "L7", f"{fault}, and is not mended"


def needless_refusal(server: Server, size: int) -> Broken:
    """S8: no write is refused while the disks have room for its group, with `m` in a rack at most.

    Any disk may be keeping its part of the repair reserve, and a piece more that holds a member.
    """
    tier, disks, free = server.cluster.tier(), server.disks(), server.free()
    sizes, disk_sizes = sizes_of(tier), [size for _, size in disks.values()]
    extents = size // tier.stripe_size // sizes.large_per_extent + 1
    needed = extents * sizes.extent + sizes.joining
    piece, reserved = tier.member_bytes + 2 * sizes.extent, max(disk_sizes) / sum(disk_sizes)
    racks = Counter(
        path[0]
        for disk, (path, whole) in disks.items()
        if free.get(disk, 0) >= needed + piece + reserved * whole
    )
    if sum(min(tier.scheme.m, count) for count in racks.values()) >= tier.scheme.width:
        yield "S8", f"{size:,} bytes got no room, though {racks.total()} disks have enough"


def wasted_space(server: Server, view: Snapshot) -> Broken:
    """S9, after compaction. An open group may keep its first extents, and a spare of each class."""
    schemes = {id_: view.tier_of(group).scheme for id_, group in view.groups.items()}
    allocated = sum(sum(of.values()) for of in server.allocated.values())
    live = sum(r.size * schemes[r.group].width / schemes[r.group].k for r in view.stored)
    open_groups = [group for group in view.groups.values() if group.state == "active"]
    [sizes] = view.sizes.values()
    spares = sum(len(group.members) for group in open_groups) * (sizes.joining + 2 * sizes.extent)
    if allocated - spares > MOST_ALLOCATED * live:
        yield "S9", f"compaction leaves {allocated:,} bytes allocated for {live:,.0f} of fragments"


def fill_as_promised(server: Server, rng: Random) -> Broken:
    """Write to any owner until the first `NoRoom`, and hold what was stored against `capacity`.

    That takes all extents of groups as used. So blocks that are written anew are not counted, and
    the unwritten extents of open groups may add to what it said.
    """
    cluster, tier, view = server.cluster, server.cluster.tier(), Snapshot(server.cluster.rows())
    size = tier.stripe_size * (tier.pg_size_max // tier.stripe_size // rng.randint(3, 6) - 1)
    instances = [
        evolve(it, disks=[evolve(d, used=cluster.disk(it.name, d.name).given) for d in it.disks])
        for it in cluster.topology.live_instances
    ]
    [answer] = capacity(evolve(cluster.topology, instances=instances), object_size=size).tiers
    first_fresh, unwritten = {}, 0
    for id_, group in view.groups.items():
        first_fresh[id_] = group.extents.large * view.sizes_of(group).large_per_extent
        if group.state == "active":
            first_fresh[id_] = view.spaces[id_].large if id_ in view.spaces else 0
            extents = group.extents.total - first_fresh[id_] / view.sizes_of(group).large_per_extent
            unwritten += int(extents * tier.extent_size * tier.scheme.k)
    stored, owners = 0, cluster.owners()
    while name := server.write(size, rng.choice(owners)):
        row = cluster.locate(name).row
        fresh = (stop - max(start, first_fresh.get(row.group, 0)) for start, stop in row.large)
        stored += tier.stripe_size * sum(blocks for blocks in fresh if blocks > 0)
    said, total = answer.space.remaining_bytes, answer.space.total_bytes
    if not said <= stored <= said + unwritten + MOST_UNDERSTATED * total:
        yield "capacity", f"it said that {said:,} of {total:,} bytes remain, and {stored:,} did"
