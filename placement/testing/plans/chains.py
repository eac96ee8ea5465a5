"""How planned positions move along a chain, and add up over all chains (C1 to C3, C8, C9).

Health does not affect these rules, so they are judged on `intended` and not on the members.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import ceil

from placement.groups.values import Group
from placement.testing.plans.facts import DiskFacts, Disks, PoolFacts
from placement.testing.plans.shares import disk_shares
from placement.testing.plans.spread import domain_name
from placement.testing.violation import Broken

# Of a domain's groups. Up to this, a member that meets another finds one to swap disks with.
MOST_WANTED = 0.67


def planned_disks(pool: PoolFacts, group: Group) -> list[DiskFacts]:
    """Return the disks on a group's planned positions, or none if it misstates those (C4)."""
    disks = [pool.by_position[each] for each in group.intended if each in pool.by_position]
    return disks if len(disks) == len(group.intended) == pool.width else []


def broken_chain(pool: PoolFacts, chain: Sequence[Group]) -> Broken:
    if [group.n for group in chain] != list(range(len(chain))):
        yield "C1", "groups are not numbered 0, 1, 2 and so on"
    planned = [planned_disks(pool, group) for group in chain]
    for n, (before, after) in enumerate(pairwise(planned), 1):
        if before and after:
            yield from _broken_step(pool, n, before, after)
    if pool.layout == "spread" and all(planned):
        laps = [Counter(disk.instance for disk in disks) for disks in planned[:: pool.lap]]
        changes = any(one != other for one, other in pairwise(laps))
        if pool.tier.scatter == "narrow" and changes and not pool.as_built.mixed_domains:
            yield "C9", "narrow scatter leaves its first instances"


def _broken_step(pool: PoolFacts, n: int, before: Disks, after: Disks) -> Broken:
    """Among equal disks a member moves on by one subdomain. G3 may take it further."""
    rows = pool.as_built.by_instance
    in_lap = n % pool.lap or pool.layout == "instance"
    for fragment, (old, new) in enumerate(zip(before, after, strict=True)):
        if fragment and (_may_meet(pool, old, before) or _may_meet(pool, new, after)):
            continue
        if (in_lap or not fragment) and new.instance != old.instance:
            yield "C9", f"group {n} leaves {old.instance} within a lap"
        elif fragment and _may_swap(pool, old):
            continue
        elif (in_lap or not fragment or pool.instances_are_alike) and _equal(rows[old.instance]):
            place = rows[old.instance].index(old)
            if rows[new.instance].index(new) != (place + 1) % len(rows[new.instance]):
                yield "C2", f"group {n} is not the one before, moved on by one subdomain"
                return


def _may_meet(pool: PoolFacts, member: DiskFacts, disks: Disks) -> bool:
    """Whether G3 can push a member: it shares subdomains with another that turns out of step."""
    if pool.layout == "instance" or pool.instances_are_alike:
        return False
    rows = pool.as_built.by_instance
    own = {disk.disk_domain for disk in rows[member.instance]}
    others = (each for each in disks if each is not member and each.domain == member.domain)
    return any(disk.disk_domain in own for each in others for disk in rows[each.instance])


def _may_swap(pool: PoolFacts, member: DiskFacts) -> bool:
    """Whether G3 can push another group's member on this instance, which then takes this disk."""
    if pool.layout == "instance" or pool.instances_are_alike or pool.rounds == 1:
        return False
    rows, names = pool.as_built.by_instance, pool.as_built.by_domain[member.domain]
    own = {disk.subdomain for disk in rows[member.instance]}
    others = (disk for name in names if name != member.instance for disk in rows[name])
    return pool.rounds > len(names) or any(disk.subdomain in own for disk in others)


def _equal(disks: Disks) -> bool:
    return len({disk.free for disk in disks}) == 1


def unfair_load(pool: PoolFacts, chains: Mapping[str, Sequence[Group]]) -> Broken:
    """C8: over whole laps, disks get members by their free space, as far as the rules allow."""
    laps = min(map(len, chains.values()), default=0) // pool.lap
    if pool.layout == "instance" or pool.vacancies or pool.tier.scatter == "narrow" or not laps:
        return
    groups = [group for chain in chains.values() for group in chain[: laps * pool.lap]]
    held, shares = Counter(d for g in groups for d in planned_disks(pool, g)), disk_shares(pool)
    for domain, instances in pool.by_domain.items():
        rows = [pool.by_instance[name] for name in instances]
        everyone = [disk for row in rows for disk in row]
        if _g3_may_bind(rows, shares):
            parts = [(domain_name(domain), everyone, 2.0 * pool.lap * len(rows))]
        else:
            # An instance is at most two laps' worth off, and a disk two more members.
            parts = [
                (str(disk), [disk], 2 + 2 * pool.lap * shares[disk] / sum(shares[d] for d in row))
                for row in rows
                for disk in row
            ]
        for name, disks, rounding in parts:
            has, fair = sum(held[d] for d in disks), sum(shares[d] for d in disks) * len(groups)
            if abs(has - fair) > rounding:
                yield "C8", f"{name} has {has} members, where its share is {fair:.1f}"
                return


def _g3_may_bind(rows: Sequence[Disks], shares: Mapping[DiskFacts, float]) -> bool:
    """Whether a domain's instances want one subdomain in most of the groups that they share.

    Then G3 can leave no way to give each disk its share: beside an instance whose only disk is in
    bay `a`, another cannot use its own bay `a`.
    """
    wanted: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        members = sum(shares[disk] for disk in row)
        for disk in row:
            wanted[disk.subdomain] += ceil(members - 0.001) * shares[disk] / members
    shared = len(rows) > 1 and sum(shares[disk] for row in rows for disk in row) > 1.001
    return shared and max(wanted.values()) > MOST_WANTED


def unfair_own_load(pool: PoolFacts, chain: Sequence[Group]) -> Broken:
    """C8 under the `instance` layout, where no disk is due more than one member of each group."""
    row = pool.by_instance[chain[0].owner] if chain and pool.layout == "instance" else []
    total = sum(disk.free for disk in row)
    if any(pool.width * disk.free > total for disk in row):
        return
    held = Counter(disk for group in chain for disk in planned_disks(pool, group))
    for disk in row:
        fair = pool.width * len(chain) * disk.free / total
        # Equal disks take turns, and rounding may add a member in every thousand groups.
        if abs(held[disk] - fair) > pool.width + len(chain) / 1000:
            yield "C8", f"{disk} has {held[disk]} members, where its share is {fair:.1f}"
            return


def narrow_scatter(pool: PoolFacts, chains: Mapping[str, Sequence[Group]]) -> Broken:
    """C9, where there is plenty of choice: in four laps some chain must reach other instances."""
    built, long = pool.as_built, [each for each in chains.values() if len(each) > 3 * pool.lap]
    wide = pool.layout == "spread" and pool.tier.scatter == "wide"
    choice = len(built.by_domain) >= 2 * pool.width and _domains_are_alike(built)
    if wide and choice and _equal(built.disks) and len(long) > pool.width:
        reached = ({d.instance for g in chain for d in planned_disks(pool, g)} for chain in long)
        if max(map(len, reached)) == pool.width:
            yield "C9", "no chain ever leaves its first instances, though scatter is wide"


def uneven_load(pool: PoolFacts, chains: Mapping[str, Sequence[Group]]) -> Broken:
    """Judge all owners' chains together, where the instances have the same subdomains.

    Refused and expelled owners have no groups, so only loads that are too high are reported.
    With every owner present, a load that is too low implies one that is too high.
    """
    rows = pool.as_built.by_instance.values()
    subdomains, *_ = {tuple(disk.subdomain for disk in row) for row in rows}
    if not pool.instances_are_alike:
        return
    members: dict[int, list[DiskFacts]] = {}  # Of all owners' groups with one number.
    for chain in chains.values():
        for n, group in enumerate(chain):
            if planned := planned_disks(pool, group):
                members.setdefault(n, []).extend(planned)
    yield from _uneven_starts(pool, subdomains, members.get(0, [])[:: pool.width])
    if not (_domains_are_alike(pool.as_built) and _equal(pool.as_built.disks)):
        return
    on_disks: Counter[DiskFacts] = Counter()  # Over one lap of every chain.
    for n, disks in sorted(members.items()):
        if not n % len(subdomains):
            on_disks.clear()
        on_disks.update(disks)
        for load in (Counter(disk.instance for disk in disks), on_disks):
            ((busiest, most),) = load.most_common(1)
            if most > pool.width:
                yield "C3", f"at group {n}, {busiest} has {most} members, not {pool.width}"
                return


def _uneven_starts(pool: PoolFacts, subdomains: Sequence[str], firsts: Disks) -> Broken:
    owners = len({disk.instance for disk in pool.disks + pool.vacancies})
    starts = Counter(disk.subdomain for disk in firsts)
    least, spare = divmod(owners, len(subdomains))
    surplus = [starts[each] - least for each in subdomains if starts[each] > least]
    if len(surplus) > spare or max(surplus, default=0) > 1:
        ((common, count),) = starts.most_common(1)
        yield "C2", f"owners start unevenly: {count} of {owners} on subdomain {common}"


def _domains_are_alike(pool: PoolFacts) -> bool:
    sizes = Counter(pair for domain in pool.by_domain for pair in domain)
    shapes = {
        (len(instances), frozenset((label, sizes[label, value]) for label, value in domain))
        for domain, instances in pool.by_domain.items()
    }
    return pool.labels_nest and len(shapes) == 1
