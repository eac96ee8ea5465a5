"""A topology read a second time, plainly, so that the checkers owe nothing to the planner."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from attrs import frozen

from placement.topology.values import Topology, plain

Labels = frozenset[tuple[str, str]]


@frozen
class Spot:
    """A live instance's disk, with all that the rules ask about it."""

    site: str
    tier: str
    instance: str
    disk: str
    domain: Labels
    subdomain: str
    in_service: bool
    has_room: bool

    @property
    def disk_domain(self) -> tuple[Labels, str]:
        return self.domain, self.subdomain

    @property
    def available(self) -> bool:
        return self.in_service and self.has_room


@frozen(slots=False)
class Stock:
    """The disks of one tier on one site. `complete` is false if a position there is vacant."""

    spots: tuple[Spot, ...]
    k: int
    m: int
    several_sites: bool
    complete: bool

    @cached_property
    def by_name(self) -> dict[tuple[str, str], Spot]:
        return {(spot.instance, spot.disk): spot for spot in self.spots}

    @cached_property
    def by_instance(self) -> dict[str, list[Spot]]:
        found: dict[str, list[Spot]] = {}
        for spot in self.spots:
            found.setdefault(spot.instance, []).append(spot)
        return found

    @cached_property
    def healthy(self) -> bool:
        return self.complete and all(spot.available for spot in self.spots)

    @cached_property
    def layout(self) -> str:
        domains = {spot.domain for spot in self.spots}
        if self.several_sites or len(self.by_instance) == 1:
            return "instance"
        return "instance" if len(domains) == 1 and all(domains) else "spread"

    @cached_property
    def room(self) -> dict[Labels, int]:
        """The most members that each instance domain may hold."""
        bays = Counter(domain for domain, _ in {spot.disk_domain for spot in self.spots})
        return {domain: min(self.m, count) for domain, count in bays.items()}


def survey(topology: Topology) -> dict[tuple[str, str], Stock]:
    """Return the stock of every site and tier that has one."""
    tiers = {tier.name: tier for tier in topology.tiers}
    spots: dict[tuple[str, str], list[Spot]] = {}
    sites, vacated = set(), set()
    for instance in topology.instances:
        labels = {plain(key): plain(value) for key, value in instance.failure_domain}
        dc = labels.pop("dc", None)
        site = dc or "default"
        if instance.state == "expelled":
            vacated |= {(site, disk.tier) for disk in instance.disks}
            continue
        sites.add(site)
        domain = frozenset(
            (key, value.removeprefix(f"{dc}-") if dc else value) for key, value in labels.items()
        )
        for disk in instance.disks:
            in_service = instance.state == "online" and disk.state == "active"
            has_room = disk.size - disk.used >= tiers[disk.tier].joining_bytes
            place = site, disk.tier, instance.name, disk.name, domain, plain(disk.subdomain)
            spots.setdefault((site, disk.tier), []).append(Spot(*place, in_service, has_room))
    stocks = {}
    for (site, tier), found in spots.items():
        scheme, complete = tiers[tier].scheme, (site, tier) not in vacated
        stocks[site, tier] = Stock(tuple(found), scheme.k, scheme.m, len(sites) > 1, complete)
    return stocks
