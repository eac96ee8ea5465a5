"""The rules that one new group must keep, whoever placed it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from placement.groups.values import Group, Member
from placement.testing.spread_checks import domain_name, spread_as_planned, spread_with_stand_ins
from placement.testing.survey import Spot, Stock, survey
from placement.testing.violation import Broken, Violation
from placement.topology.errors import InputError, require_kind, require_one_of, several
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
    stock_of = {
        (name, instance): stock
        for (_, name), stock in survey(topology).items()
        for instance in stock.by_instance
    }
    violations = []
    for number, (name, names) in enumerate(listed):
        if names and (stock := stock_of.get((name, names[0][0]))):
            broken = list(_group(stock, names))
        else:
            broken = [("G1", f"does not start on a live instance with disks in tier {name!r}")]
        violations += [Violation(rule, f"group {number} {what}") for rule, what in broken]
    return violations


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


def misfits(stock: Stock, names: Names) -> Broken:
    """Yield why these names are no group of the stock at all."""
    if strangers := [name for name in names if name not in stock.by_name]:
        yield "G1", f"has {'/'.join(strangers[0])}, which is no disk of its site and tier"
    elif len(names) != stock.width:
        yield "G1", f"has {len(names)} members, not {stock.width}"


def unavailable(spots: Sequence[Spot]) -> Broken:
    for spot in spots:
        if not spot.available:
            yield "C5", f"uses {spot}, which is unavailable"


def broken_limits(stock: Stock, spots: Sequence[Spot]) -> Broken:
    """Yield what breaks the limits that planned members and stand-ins alike must keep."""
    for one, other in combinations(spots, 2):
        if one.disk_domain == other.disk_domain:
            yield "G3", f"has {one} and {other} in one disk domain"
    if stock.layout == "instance":
        if len({spot.instance for spot in spots}) > 1:
            yield "L2", "has members on several instances"
        return
    for domain, count in Counter(spot.domain for spot in spots).items():
        if not domain:
            yield "R2", "is spread over an instance that declares no domain"
        elif count > stock.m:
            yield "L3", f"has {count} members in {domain_name(domain)}, and can lose {stock.m}"


def _group(stock: Stock, names: Names) -> Broken:
    if broken := list(misfits(stock, names)):
        yield from broken
        return
    spots = [stock.by_name[name] for name in names]
    yield from broken_limits(stock, spots)
    yield from unavailable(spots)
    if stock.layout == "spread":
        yield from (spread_as_planned if stock.healthy else spread_with_stand_ins)(stock, spots)
