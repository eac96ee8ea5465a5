"""The rules that one new group must keep, whoever placed it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from placement._util.errors import InputError, require_kind, require_one_of, several
from placement.groups.values import Group, Member
from placement.testing.plans.facts import Disks, PoolFacts, pool_facts
from placement.testing.plans.spread import domain_name, spread_as_planned, spread_with_stand_ins
from placement.testing.violation import Broken, Violation, violations
from placement.topology.values import Topology

Members = Iterable[Member | tuple[str, str]]
Names = Sequence[tuple[str, str]]


def check_groups(
    topology: Topology, groups: Iterable[Group | Members], tier: str = "standard"
) -> list[Violation]:
    """Check groups placed by any code. Each is a list of `(instance, disk)`, the owner's first.

    A plan's `Group` stands for its members, in its own tier. An empty list of groups breaks no
    rule. Where a disk of the site and tier is unavailable, any member may be a stand-in.
    """
    require_kind("the topology", topology, Topology)
    listed = [
        (group.tier, member_names(group.members))
        if isinstance(group, Group)
        else (tier, member_names(group))
        for group in several("groups", groups)
    ]
    for name in [name for name, _ in listed] or [tier]:
        require_one_of("tier", name, [each.name for each in topology.tiers])
    pool_of = {
        (name, instance): pool
        for (_, name), pool in pool_facts(topology).items()
        for instance in pool.by_instance
    }
    found = []
    for number, (name, names) in enumerate(listed):
        if names and (pool := pool_of.get((name, names[0][0]))):
            broken = list(_check_group(pool, names))
        else:
            broken = [("G1", f"does not start on a live instance with disks in tier {name!r}")]
        found += violations(broken, f"group {number} ")
    return found


def member_names(members: Members) -> Names:
    """Return a group's members as pairs of names."""
    shape = "groups are a list of lists, as in [[('s1', 'sda'), ('s2', 'sda')]]"
    if isinstance(members, str) or not isinstance(members, Iterable):
        raise InputError(f"{members!r:.80} is not a list of members; {shape}")
    names = []
    for member in members:
        match member:
            case Member(str(instance), str(disk)) | (str(instance), str(disk)):
                names.append((instance, disk))
            case _:
                raise InputError(f"{member!r:.80} is not a pair of names (instance, disk); {shape}")
    return names


def wrong_shape(pool: PoolFacts, names: Names) -> Broken:
    """Yield a violation of G1 if a name is unknown or the number of members is wrong."""
    if unknown := [name for name in names if name not in pool.by_name]:
        yield "G1", f"has {'/'.join(unknown[0])}, which is no disk of its site and tier"
    elif len(names) != pool.width:
        yield "G1", f"has {len(names)} members, not {pool.width}"


def unavailable(disks: Disks) -> Broken:
    for disk in disks:
        if not disk.available:
            yield "C5", f"uses {disk}, which is unavailable"


def broken_limits(pool: PoolFacts, disks: Disks) -> Broken:
    """Yield what breaks the limits that planned members and stand-ins alike must keep."""
    for one, other in combinations(disks, 2):
        if one.disk_domain == other.disk_domain:
            yield "G3", f"has {one} and {other} in one disk domain"
    if pool.layout == "instance":
        if len({disk.instance for disk in disks}) > 1:
            yield "L2", "has members on several instances"
        return
    for domain, count in Counter(disk.domain for disk in disks).items():
        if not domain:
            yield "R2", "is spread over an instance that declares no domain"
        elif count > (most := pool.domain_limit):
            yield "L3", f"has {count} members in {domain_name(domain)}, where {most} may be"


def _check_group(pool: PoolFacts, names: Names) -> Broken:
    if broken := list(wrong_shape(pool, names)):
        yield from broken
        return
    disks = [pool.by_name[name] for name in names]
    yield from broken_limits(pool, disks)
    yield from unavailable(disks)
    if pool.layout == "spread":
        yield from (spread_as_planned if pool.healthy else spread_with_stand_ins)(pool, disks)
