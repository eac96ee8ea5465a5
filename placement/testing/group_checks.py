"""The rules that one new group must keep, whoever placed it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from placement.groups.values import Member
from placement.testing.survey import Labels, Spot, Stock, survey
from placement.testing.violation import Violation
from placement.topology.values import Topology

Members = Sequence[Member | tuple[str, str]]


def check_groups(
    topology: Topology, groups: Iterable[Members], tier: str = "standard"
) -> list[Violation]:
    """Check groups placed by any code. Each is a list of `(instance, disk)`, the owner's first."""
    stocks = [stock for (_, name), stock in survey(topology).items() if name == tier]
    stock_of = {instance: stock for stock in stocks for instance in stock.by_instance}
    violations = []
    for number, members in enumerate(groups):
        names = [(m.instance, m.disk) if isinstance(m, Member) else (m[0], m[1]) for m in members]
        if names and names[0][0] in stock_of:
            broken = list(broken_rules(stock_of[names[0][0]], names))
        else:
            broken = [("G1", f"does not start on a live instance with disks in tier {tier!r}")]
        violations += [Violation(rule, f"group {number} {what}") for rule, what in broken]
    return violations


def broken_rules(stock: Stock, names: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Yield each rule that a group breaks, and how."""
    if strangers := [name for name in names if name not in stock.by_name]:
        yield "G1", f"has {'/'.join(strangers[0])}, which is no disk of its site and tier"
        return
    if len(names) != stock.k + stock.m:
        yield "G1", f"has {len(names)} members, not {stock.k + stock.m}"
        return
    spots = [stock.by_name[name] for name in names]
    for one, other in combinations(spots, 2):
        if one.disk_domain == other.disk_domain:
            yield "G3", f"has {_name(one)} and {_name(other)} in one disk domain"
    for spot in spots:
        if not spot.available:
            yield "C5", f"uses {_name(spot)}, which is unavailable"
    if stock.layout == "instance":
        if len({spot.instance for spot in spots}) > 1:
            yield "L2", "has members on several instances"
        return
    held = Counter(spot.domain for spot in spots)
    for domain, count in held.items():
        if not domain:
            yield "R2", "is spread over an instance that declares no domain"
        elif count > stock.m:
            yield "L3", f"has {count} members in {_domain(domain)}, and survives losing {stock.m}"
    # Stand-ins for unavailable disks need keep only the limits above.
    if stock.healthy:
        yield from _uneven_rounds(stock, held)
        yield from _crowded_racks(stock, spots)


def _uneven_rounds(stock: Stock, held: Counter[Labels]) -> Iterator[tuple[str, str]]:
    fullest, most = held.most_common(1)[0]
    for domain, room in stock.room.items():
        if held[domain] < min(room, most - 1):
            crowded, neglected = _domain(fullest), _domain(domain)
            yield "L3", f"has {most} members in {crowded} but {held[domain]} in {neglected}"
            return


def _crowded_racks(stock: Stock, spots: Sequence[Spot]) -> Iterator[tuple[str, str]]:
    for (label, value), count in sorted(Counter(p for s in spots for p in s.domain).items()):
        if count > stock.m and _labels_nest(stock) and _can_keep_safe(stock, label):
            yield "L5", f"has {count} members in {label}={value}, where {stock.m} would do"


def _labels_nest(stock: Stock) -> bool:
    domains = [dict(domain) for domain in stock.room]
    if any(domain.keys() != domains[0].keys() for domain in domains):
        return False
    return all(
        len({(domain[one], domain[other]) for domain in domains})
        == max(len({domain[label] for domain in domains}) for label in (one, other))
        for one, other in combinations(domains[0], 2)
    )


def _can_keep_safe(stock: Stock, label: str) -> bool:
    """Whether whole rounds, and a last one that is free to choose, can stay within `m` a value."""
    width = stock.k + stock.m
    rounds = max(r for r in range(stock.m + 1) if _dealt(stock.room.values(), r) <= width)
    rooms: dict[str, list[int]] = {}
    for domain, room in stock.room.items():
        rooms.setdefault(dict(domain)[label], []).append(room)
    return (
        all(_dealt(rack, rounds) <= stock.m for rack in rooms.values())
        and sum(min(stock.m, _dealt(rack, rounds + 1)) for rack in rooms.values()) >= width
    )


def _dealt(rooms: Iterable[int], rounds: int) -> int:
    return sum(min(room, rounds) for room in rooms)


def _name(spot: Spot) -> str:
    return f"{spot.instance}/{spot.disk}"


def _domain(domain: Labels) -> str:
    return ",".join(f"{label}={value}" for label, value in sorted(domain))
