"""The rules that a whole plan must keep: its groups, its chains, its refusals and its claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from placement._util.errors import require_kind, several
from placement.groups.values import Group, Plan, Refusal, Survival
from placement.testing.plans.chains import (
    broken_chain,
    narrow_scatter,
    planned_disks,
    uneven_load,
    unfair_load,
    unfair_own_load,
)
from placement.testing.plans.facts import DiskFacts, Disks, PoolFacts, pool_facts
from placement.testing.plans.groups import broken_limits, member_names, unavailable, wrong_shape
from placement.testing.plans.refusals import wrong_refusals
from placement.testing.plans.spread import crowded_racks, spread_as_planned
from placement.testing.plans.stand_ins import DisksByFill, misreported, wrong_stand_ins
from placement.testing.violation import Broken, Violation, violations
from placement.topology.values import Topology


def check_plan(topology: Topology, plan: Plan) -> list[Violation]:
    """Check a plan's groups, stand-ins, chains, refusals and what it says it survives."""
    require_kind("the topology", topology, Topology)
    require_kind("the plan", plan, Plan)
    pools, found = pool_facts(topology), []
    contents: list[tuple[str, str, type, Sequence[Group | Refusal | Survival]]] = [
        ("G1", "group", Group, plan.groups),
        ("R5", "refusal", Refusal, plan.refusals),
        ("L5", "survival claim", Survival, plan.survival),
    ]
    for rule, what, kind, parts in contents:
        for part in several(f"{what}s", parts):
            require_kind(f"a plan's {what}", part, kind)
            if (part.site, part.tier) not in pools:
                where = f"site {part.site}, tier {part.tier}"
                found.append(Violation(rule, f"{where}: has a {what}, but no disks"))
    for key, pool in pools.items():
        groups = [each for each in plan.groups if (each.site, each.tier) == key]
        refusals = [each for each in plan.refusals if (each.site, each.tier) == key]
        claims = [each for each in plan.survival if (each.site, each.tier) == key]
        broken = [*_check_pool(pool, groups, refusals), *_check_survival(pool, groups, claims)]
        found += violations(broken, f"site {key[0]}, tier {key[1]}: ")
    lengths = Counter((group.site, group.tier, group.owner) for group in plan.groups).values()
    if len(set(lengths)) > 1:
        found.append(Violation("T3", f"chains have {min(lengths)} to {max(lengths)} groups"))
    return found


def _check_pool(pool: PoolFacts, groups: Sequence[Group], refusals: Sequence[Refusal]) -> Broken:
    chains: dict[str, list[Group]] = {owner: [] for owner in pool.by_instance}
    for group in groups:
        if group.owner in chains:
            chains[group.owner].append(group)
        else:
            yield "G2", f"{group.owner} owns a group, but has no disk"
    fullness = DisksByFill(pool)
    by_owner = [group for chain in chains.values() for group in chain]
    for group in sorted(by_owner, key=lambda group: group.n):
        for rule, what in _check_group(pool, group, fullness):
            yield rule, f"group {group.n} of {group.owner} {what}"
        fullness.count(_member_disks(pool, group))
    for owner, chain in chains.items():
        for rule, what in *broken_chain(pool, chain), *unfair_own_load(pool, chain):
            yield rule, f"in the chain of {owner}, {what}"
    yield from uneven_load(pool, chains)
    yield from unfair_load(pool, chains)
    yield from narrow_scatter(pool, chains)
    yield from wrong_refusals(pool, chains, refusals)


def _member_disks(pool: PoolFacts, group: Group) -> list[DiskFacts]:
    return [pool.by_name[name] for name in member_names(group.members) if name in pool.by_name]


def _check_group(pool: PoolFacts, group: Group, fullness: DisksByFill) -> Broken:
    if group.layout != pool.layout:
        yield "L1", f"has layout {group.layout}, not {pool.layout}"
    if broken := list(wrong_shape(pool, member_names(group.members))):
        yield from broken
        return
    disks, planned = _member_disks(pool, group), planned_disks(pool, group)
    broken = [*broken_limits(pool, disks), *unavailable(disks)]
    if disks[0].instance != group.owner:
        broken.append(("G2", "does not start on its owner"))
    yield from broken
    if not planned:
        yield "C4", "does not record a position of its site and tier for each member"
        return
    yield from misreported(group, disks, planned)
    if planned == disks:
        if pool.layout == "spread":
            yield from spread_as_planned(pool, disks)
        return
    if pool.layout == "spread":
        yield from crowded_racks(pool, disks, pool.label_limits_now)
    for rule, what in _check_planned(pool, group.owner, planned):
        yield rule, f"as planned {what}"
    if not broken:  # Only stand-ins that are allowed can be ranked.
        yield from wrong_stand_ins(pool, disks, planned, fullness)


def _check_planned(pool: PoolFacts, owner: str, planned: Disks) -> Broken:
    if planned[0] not in pool.by_instance[owner]:
        yield "G2", "does not start on its owner"
    yield from broken_limits(pool, planned)
    if pool.layout == "spread":
        yield from spread_as_planned(pool, planned)


def _check_survival(pool: PoolFacts, groups: Sequence[Group], claims: Sequence[Survival]) -> Broken:
    exposed: dict[str, set[tuple[str, int]]] = {
        label: set() for domain in pool.by_domain for label, _ in domain
    }
    for group in groups:
        under = Counter(pair for disk in _member_disks(pool, group) for pair in disk.domain)
        for (label, _), count in under.items():
            if count > pool.m:
                exposed[label].add((group.owner, group.n))
    for claim in claims:
        if claim.label not in exposed:
            yield "L5", f"the plan has a claim about {claim.label}, which is no domain's label"
        elif set(claim.exposed) != exposed[claim.label]:
            yield "L5", f"the plan misstates which groups outlive the loss of one {claim.label}"
        elif claim.limited != _is_limited(pool, claim.label):
            yield "L6", f"the plan misstates whether later groups outlive losing one {claim.label}"
    if groups:
        for label in sorted(exposed.keys() - {claim.label for claim in claims}):
            yield "L5", f"the plan does not say whether groups outlive the loss of one {label}"


def _is_limited(pool: PoolFacts, label: str) -> bool:
    """Whether the limits keep every value of a label to `m`, in all the racks that have it."""
    if pool.layout == "instance":
        return False
    depth = pool.labels.index(label)
    most = min(pool.label_limits[each] for each in pool.labels[: depth + 1])
    if label not in pool.rack_labels:
        most = min(most, pool.domain_limit)
    places = {(dict(domain).get(label), path[depth]) for domain, path in pool.around.items()}
    return most * max(Counter(value for value, _ in places if value).values()) <= pool.m
