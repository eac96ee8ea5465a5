"""What users of groups were promised, judged from the disks and from the cluster's public calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from random import Random

from attrs import evolve

from placement.capacity import capacity
from placement.groups.shares import DiskId
from placement.groups.status import GroupStatus
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.violation import Broken
from placement.testing.years.server import Server
from placement.topology.tiers import Scheme

# Each outlives one rack of three. Their widths differ, so a group's members tell its scheme.
SCHEMES = {each.width: each for each in (Scheme(4, 2), Scheme(3, 2), Scheme(6, 3), Scheme(4, 3))}
MOST_ALLOCATED = 1.25  # Times the live fragments. A group is compacted once a sixth of it is dead.
MOST_UNDERSTATED = 0.02  # Of the total.


def lost_fragments(server: Server, ids: Iterable[str]) -> Broken:
    """Each object has all its fragments, or `k` of them if its group is reported as degraded."""
    for id_ in ids:
        try:
            location = server.cluster.locate(id_)
        except KeyError:
            yield "Q2", f"object {id_} was acknowledged, and cannot be located"
            continue
        if (spare := server.spare(location)) < location.tier.scheme.m and (
            spare < 0 or not server.cluster.group(location.row.group).degraded
        ):
            yield "Q2", f"object {id_} has {spare} fragments to spare"


def was_warned_of(server: Server, group: GroupStatus, disks: Collection[DiskId]) -> bool:
    """Whether losing these disks destroys a group in just the way that its status warns of."""
    members, m = group.row.members, SCHEMES[len(group.row.members)].m
    missing, hit = server.wiped.intersection(members), sum(disk in disks for disk in members)
    return bool(group.exposed) if hit > m else bool(group.degraded) and hit + len(missing) > m


def passed_limits(server: Server, *, with_room: bool) -> Broken:
    """A group with over `m` members in a rack or host, or with a lost one, says so.

    With room, and all that was lost replaced, there is no such group.
    """
    disks = server.disks()
    for group in server.cluster.groups():
        name, m = f"group {group.row.id}", SCHEMES[len(group.row.members)].m
        paths = [disks[disk][0] for disk in group.row.members if disk in disks]
        for depth, label in enumerate(("rack", "host")):
            most = max(Counter(path[depth] for path in paths).values(), default=0)
            if most > m and (with_room or label not in group.exposed):
                fault = "is not mended" if label in group.exposed else "does not say so"
                yield "L7", f"{name} has {most} members in one {label}, and {fault}"
        if len(paths) < len(group.row.members) and (with_room or not group.degraded):
            fault = "is not mended" if group.degraded else "does not say so"
            yield "F2", f"{name} has lost a member, and {fault}"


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
