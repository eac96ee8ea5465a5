"""The rules that a whole plan must keep: its groups, its chains, its refusals and its claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from placement.groups.values import Group, Plan, Refusal
from placement.testing.group_checks import broken_rules
from placement.testing.survey import Spot, Stock, survey
from placement.testing.violation import Violation
from placement.topology.values import Topology

Broken = Iterator[tuple[str, str]]
_RULE_OF = {"no_failure_domain": "R1", "not_enough_domains": "R2", "not_enough_instances": "R3"}


def check_plan(topology: Topology, plan: Plan) -> list[Violation]:
    """Check a plan's groups, chains, refusals and what it says it survives."""
    stocks = survey(topology)
    chains: dict[tuple[str, str, str], list[Group]] = {
        (site, tier, owner): []
        for (site, tier), stock in stocks.items()
        for owner in stock.by_instance
    }
    violations = []
    for group in plan.groups:
        if (key := (group.site, group.tier, group.owner)) in chains:
            chains[key].append(group)
        else:
            violations.append(Violation("G2", f"{group.owner} has no disk in {'/'.join(key[:2])}"))
    refusals = {(each.site, each.tier, each.owner): each for each in plan.refusals}
    for (site, tier, owner), chain in chains.items():
        stock = stocks[site, tier]
        refusal = refusals.get((site, tier, owner)) or refusals.get((site, tier, None))
        for rule, what in (*_chain(stock, chain), *_refusal(stock, owner, chain, refusal)):
            violations.append(Violation(rule, f"{owner}, tier {tier}: {what}"))
    return violations + [Violation(*broken) for broken in _survival(stocks, plan)]


def _chain(stock: Stock, chain: Sequence[Group]) -> Broken:
    if [group.n for group in chain] != list(range(len(chain))):
        yield "C1", "groups are not numbered 0, 1, 2 and so on"
    for group in chain:
        for rule, what in _group(stock, group):
            yield rule, f"group {group.n} {what}"
    for earlier, later in pairwise(chain):
        if stock.healthy and not _turns_by_one(stock, earlier, later):
            yield "C2", f"group {later.n} is not group {earlier.n} moved on by one subdomain"


def _group(stock: Stock, group: Group) -> Broken:
    names = [(member.instance, member.disk) for member in group.members]
    yield from broken_rules(stock, names)
    if names and names[0][0] != group.owner:
        yield "G2", "does not start on its owner"
    if group.layout != stock.layout:
        yield "L1", f"has layout {group.layout}, not {stock.layout}"
    if len(group.intended) != len(names):
        yield "C4", "does not record a planned position for each member"
    if group.off_position and stock.healthy:
        yield "C5", "is asymmetric though every position is available"
    for fragment, (name, position) in enumerate(zip(names, group.intended, strict=False)):
        spot = stock.by_name.get(name)
        if spot and spot.subdomain != position.subdomain and fragment not in group.off_position:
            yield "F3", f"does not report that fragment {fragment} is off its position"


def _turns_by_one(stock: Stock, earlier: Group, later: Group) -> bool:
    rows = [stock.by_instance.get(member.instance, []) for member in earlier.members]
    expected: list[Spot] = []
    for member, row in zip(earlier.members, rows, strict=True):
        ordered = sorted(row, key=lambda spot: spot.subdomain)
        disks = [spot.disk for spot in ordered]
        if member.disk not in disks:
            return True  # Reported under G1.
        expected.append(ordered[(disks.index(member.disk) + 1) % len(disks)])
    shared = {domain for domain, n in Counter(spot.domain for spot in expected).items() if n > 1}
    templates = {
        (row[0].domain, frozenset(spot.subdomain for spot in row))
        for row in stock.by_instance.values()
        if row[0].domain in shared
    }
    if stock.layout == "spread" and len(templates) > len(shared):
        return True  # Where a domain's instances have different subdomains, G3 comes first.
    return [(s.instance, s.disk) for s in expected] == [(m.instance, m.disk) for m in later.members]


def _refusal(stock: Stock, owner: str, chain: Sequence[Group], refusal: Refusal | None) -> Broken:
    reason = _expected_reason(stock, owner)
    if reason is None and not chain:
        yield "R5", "gets no group though one exists"
    elif reason and chain:
        yield _RULE_OF.get(reason, "R5"), f"gets a group where {reason} applies"
    elif reason and (refusal is None or refusal.reason != reason):
        yield _RULE_OF.get(reason, "R5"), f"is not refused with {reason}"


def _expected_reason(stock: Stock, owner: str) -> str | None:
    width, spread = stock.k + stock.m, stock.layout == "spread"

    def fits(usable: Callable[[Spot], bool]) -> bool:
        own = [spot for spot in stock.by_instance[owner] if usable(spot)]
        if not spread:
            return len(own) >= width
        bays = Counter(domain for domain, _ in {s.disk_domain for s in stock.spots if usable(s)})
        return bool(own) and sum(min(stock.m, count) for count in bays.values()) >= width

    if any(not spot.domain and not spot.subdomain for spot in stock.spots):
        return "no_failure_domain"
    if spread:
        if not all(stock.room) or len({spot.disk_domain for spot in stock.spots}) < width:
            return "not_enough_domains"
        if len(stock.room) * stock.m < width:
            return "not_enough_instances"
    if not fits(lambda spot: spot.in_service):
        return "not_enough_domains"
    return None if fits(lambda spot: spot.available) else "no_room"


def _survival(stocks: dict[tuple[str, str], Stock], plan: Plan) -> Broken:
    for claim in plan.survival:
        stock, exposed = stocks.get((claim.site, claim.tier)), set()
        for group in plan.groups:
            if stock and (group.site, group.tier) == (claim.site, claim.tier):
                spots = [stock.by_name.get((each.instance, each.disk)) for each in group.members]
                values = Counter(dict(spot.domain).get(claim.label) for spot in spots if spot)
                if any(value and count > stock.m for value, count in values.items()):
                    exposed.add((group.owner, group.n))
        if exposed != set(claim.exposed):
            yield "L5", f"the plan misstates which groups outlive the loss of one {claim.label}"
