"""How planned positions move along a chain, and add up over all chains (C1 to C3).

Health has no say in these rules, so they are judged on `intended`, stand-ins or not.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from placement.groups.values import Group
from placement.testing.survey import Spot, Stock
from placement.testing.violation import Broken


def planned_spots(stock: Stock, group: Group) -> list[Spot]:
    """Return the disks on a group's planned positions, or none if it misstates those (C4)."""
    spots = [stock.by_position[each] for each in group.intended if each in stock.by_position]
    return spots if len(spots) == len(group.intended) == stock.width else []


def broken_chain(stock: Stock, chain: Sequence[Group]) -> Broken:
    if [group.n for group in chain] != list(range(len(chain))):
        yield "C1", "groups are not numbered 0, 1, 2 and so on"
    for earlier, later in pairwise(chain):
        old, new = planned_spots(stock, earlier), planned_spots(stock, later)
        if old and new and not all(_moves_on(stock, old, i, new[i]) for i in range(stock.width)):
            yield "C2", f"group {later.n} is not group {earlier.n} moved on by one subdomain"


def _moves_on(stock: Stock, group: Sequence[Spot], fragment: int, new: Spot) -> bool:
    old = group[fragment]
    if fragment and old.domain in stock.mixed_domains:
        neighbours = sum(spot.domain == old.domain for spot in group)
        if stock.layout == "spread" and neighbours > 1:
            return new.domain == old.domain  # G3 comes first.
    if old.vacant:
        # Several expelled instances may have held the position, each with other subdomains.
        was, now = old.position, new.position
        return (was.replicaset, was.number) == (now.replicaset, now.number)
    row = stock.by_instance[old.instance]
    return new == row[(row.index(old) + 1) % len(row)]


def uneven_load(stock: Stock, chains: Mapping[str, Sequence[Group]]) -> Broken:
    """Judge all owners' first groups together, where instances are alike.

    By C2, `D` consecutive groups put a member on each of its instance's disks once. So they load
    the disks equally just if the first groups load the instances equally.
    """
    firsts = [planned_spots(stock, chain[0]) if chain else [] for chain in chains.values()]
    bays = {tuple(spot.subdomain for spot in row) for row in stock.by_instance.values()}
    if not all(firsts) or stock.vacancies or len(bays) > 1:
        return
    starts = Counter(spots[0].subdomain for spots in firsts)
    by_use = sorted(bays.pop(), key=starts.__getitem__)
    rare, common = by_use[0], by_use[-1]
    if starts[common] > starts[rare] + 1:
        yield "C2", f"{starts[common]} owners start on subdomain {common}, {starts[rare]} on {rare}"
    if _domains_are_alike(stock):
        load = Counter(spot.instance for spots in firsts for spot in spots)
        busiest, most = load.most_common(1)[0]
        if most > stock.width:
            yield "C3", f"the first groups have {most} members on {busiest}, not {stock.width}"


def _domains_are_alike(stock: Stock) -> bool:
    sizes = Counter(pair for domain in stock.by_domain for pair in domain)
    shapes = {
        (len(instances), frozenset((label, sizes[label, value]) for label, value in domain))
        for domain, instances in stock.by_domain.items()
    }
    return stock.labels_nest and len(shapes) == 1
