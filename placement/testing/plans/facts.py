"""What the rules need to know about a topology, derived without the planner's code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations

from attrs import evolve, frozen

from placement.testing.terms import (
    Enclosures,
    Labels,
    Where,
    enclosures,
    limit_of,
    most_members,
    plain,
    site_and_domain,
    sizes_of,
)
from placement.topology.positions import Position
from placement.topology.tiers import Tier
from placement.topology.values import Disk, Instance, Topology


@frozen(eq=False)
class DiskFacts:
    """One disk. `off_reason` says why it is unavailable (F3), or is `None`."""

    instance: str
    name: str
    position: Position
    domain: Labels
    size: int
    used: int
    off_reason: str | None

    def __str__(self) -> str:
        return f"{self.instance}/{self.name}"

    @property
    def free(self) -> int:
        return max(1, self.size - self.used)

    @property
    def subdomain(self) -> str:
        return self.position.subdomain

    @property
    def disk_domain(self) -> tuple[Labels, str]:
        return self.domain, self.subdomain

    @property
    def in_service(self) -> bool:
        return self.off_reason in (None, "position_full")

    @property
    def available(self) -> bool:
        return self.off_reason is None

    @property
    def vacant(self) -> bool:
        return self.off_reason == "position_removed"


Disks = Sequence[DiskFacts]
Racks = dict[tuple[Where, ...], dict[Labels, list[DiskFacts]]]


@frozen(slots=False)
class PoolFacts:
    """The disks of one tier on one site, by position. `vacancies` are the expelled instances'.

    `group_bytes` is what one planned group adds to how full each of its members is.
    """

    disks: tuple[DiskFacts, ...]
    vacancies: tuple[DiskFacts, ...]
    k: int
    m: int
    group_bytes: int
    several_sites: bool
    tier: Tier

    @property
    def width(self) -> int:
        return self.k + self.m

    @cached_property
    def by_name(self) -> dict[tuple[str, str], DiskFacts]:
        return {(disk.instance, disk.name): disk for disk in self.disks}

    @cached_property
    def by_position(self) -> dict[Position, DiskFacts]:
        return {disk.position: disk for disk in self.as_built.disks}

    @cached_property
    def by_instance(self) -> dict[str, list[DiskFacts]]:
        found: dict[str, list[DiskFacts]] = {}
        for disk in self.disks:
            found.setdefault(disk.instance, []).append(disk)
        return found

    @cached_property
    def by_domain(self) -> dict[Labels, list[str]]:
        """The live instances of each instance domain."""
        found: dict[Labels, list[str]] = {}
        for instance, disks in self.by_instance.items():
            found.setdefault(disks[0].domain, []).append(instance)
        return found

    @cached_property
    def healthy(self) -> bool:
        return not self.vacancies and all(disk.available for disk in self.disks)

    @cached_property
    def layout(self) -> str:
        if self.several_sites or len(self.by_instance) == 1:
            return "instance"
        return "instance" if len(self.by_domain) == 1 and all(self.by_domain) else "spread"

    @cached_property
    def limits(self) -> dict[Labels, int]:
        """The most members that each instance domain may hold, whatever its health."""
        counts = Counter(domain for domain, _ in dict.fromkeys(d.disk_domain for d in self.disks))
        return {domain: min(self.domain_limit, count) for domain, count in counts.items()}

    @cached_property
    def some_domains(self) -> Racks:
        """Each rack's first domains: all of them, or more than one group can be in."""
        return self._some_domains(self.as_built.disks)

    @cached_property
    def some_available_domains(self) -> Racks:
        return self._some_domains(disk for disk in self.disks if disk.available)

    def _some_domains(self, disks: Iterable[DiskFacts]) -> Racks:
        racks: Racks = {}
        for disk in (disk for disk in disks if disk.domain):
            domains = racks.setdefault(self.rack_of(disk.domain), {})
            if disk.domain in domains or len(domains) <= self.width:
                domains.setdefault(disk.domain, []).append(disk)
        return racks

    def rack_of(self, domain: Labels) -> tuple[Where, ...]:
        return tuple(self.around[domain][:-1])

    @cached_property
    def as_built(self) -> PoolFacts:
        """The disks that chains are planned on: these, and the vacant ones that have a domain."""
        disks = self.disks + tuple(disk for disk in self.vacancies if disk.domain)
        return evolve(self, disks=disks, vacancies=())

    @cached_property
    def around(self) -> Enclosures:
        """What encloses each declared domain that chains are planned on."""
        return enclosures({disk.domain for disk in self.disks + self.vacancies if disk.domain})

    @cached_property
    def labels(self) -> list[str]:
        """Outermost first."""
        return [label for label, _ in next(iter(self.around.values()), ())]

    @cached_property
    def rack_labels(self) -> list[str]:
        """Those that several domains share a value of. The others tell all domains apart."""
        paths = self.around.values()
        return [x for i, x in enumerate(self.labels) if len({p[i] for p in paths}) < len(paths)]

    @cached_property
    def domain_limit(self) -> int:
        """The least limit of the labels that tell all domains apart."""
        inner, named = self.labels[len(self.rack_labels) :], dict(self.tier.max_members)
        given = [named[label] for label in inner if label in named]
        return min(given + [self.m] * (not inner or inner[-1] not in named))

    @cached_property
    def in_rounds(self) -> bool:
        return not self.labels or self.labels[-1] not in dict(self.tier.max_members)

    @cached_property
    def rounds(self) -> int:
        """L3: the most members that a planned group has in one domain."""
        built, given = self.as_built, self._limits_with(())
        enough = (n for n in range(1, self.domain_limit) if built._fit(given, n) >= self.width)
        return next(enough, self.domain_limit) if self.in_rounds else self.domain_limit

    @cached_property
    def label_limits(self) -> dict[str, int]:
        """L6: `max_members`, and `m` for the outermost label that L5 can keep and all inside it."""
        built, given, rounds = self.as_built, self._limits_with(()), self.rounds
        forced = (rounds - 1) * self.in_rounds
        for start in range(len(self.labels)) if self.domain_limit <= self.m else ():
            limits = built._limits_with(self.labels[start:])
            if (
                built._fit(limits, forced) == built._fit(given, forced)
                and built._fit(limits, rounds) >= self.width
            ):
                return limits
        return given

    @cached_property
    def label_limits_now(self) -> dict[str, int]:
        """L7: for new groups, each rack's limit rises as far as disks out of service demand."""
        limits, working = dict(self.label_limits), [d for d in self.disks if d.in_service]
        for depth, label in enumerate(self.rack_labels):
            inside = dict.fromkeys(self.rack_labels[depth + 1 :], self.width)
            while limits[label] < self.width > self.most_members(working, limits | inside):
                limits[label] += 1
        return limits

    def most_members(self, disks: Iterable[DiskFacts], limits: dict[str, int]) -> int:
        places = ((disk.disk_domain, self.around[disk.domain]) for disk in disks if disk.domain)
        return most_members(places, limits, self.width)

    def _limits_with(self, held_to_m: Sequence[str]) -> dict[str, int]:
        return {x: limit_of(self.tier, x, x == self.labels[-1], held_to_m) for x in self.labels}

    def _fit(self, limits: dict[str, int], rounds: int) -> int:
        return self.most_members(
            self.disks, limits | {x: min(rounds, limits[x]) for x in self.labels[-1:]}
        )

    @cached_property
    def lap(self) -> int:
        """The groups in a lap: the commonest number of disks on an instance."""
        everyone = Counter(disk.instance for disk in self.disks + self.vacancies)
        sizes = Counter(everyone.values())
        return max(sizes, key=lambda size: (sizes[size], size))

    @cached_property
    def instances_are_alike(self) -> bool:
        """Whether all instances have the same subdomains, and each has equal disks."""
        rows = self.as_built.by_instance.values()
        same = len({tuple(disk.subdomain for disk in row) for row in rows}) == 1
        return same and all(len({disk.free for disk in row}) == 1 for row in rows)

    @cached_property
    def mixed_domains(self) -> set[Labels]:
        """The domains whose instances do not all have the same subdomains."""
        rows = self.by_instance.values()
        kinds = {(row[0].domain, tuple(disk.subdomain for disk in row)) for row in rows}
        return {domain for domain, n in Counter(domain for domain, _ in kinds).items() if n > 1}

    @cached_property
    def labels_nest(self) -> bool:
        """Whether all domains have the same labels, and of any two, one lies within the other."""
        domains = [dict(domain) for domain in self.as_built.limits if domain] or [{}]
        return all(domain.keys() == domains[0].keys() for domain in domains) and all(
            len({(domain[one], domain[other]) for domain in domains})
            == max(len({domain[label] for domain in domains}) for label in (one, other))
            for one, other in combinations(domains[0], 2)
        )


def pool_facts(topology: Topology) -> dict[tuple[str, str], PoolFacts]:
    """Return the facts of every site and tier that has a disk on a live instance."""
    tiers = {tier.name: tier for tier in topology.tiers}
    live = [each for each in topology.instances if each.state != "expelled"]
    several_sites = len({site_and_domain(each)[0] for each in live}) > 1
    replicas = Counter((site_and_domain(each)[0], each.replicaset) for each in live)
    replicated = not several_sites and (topology.replication_factor or max(replicas.values())) > 1

    def place(instance: Instance) -> tuple[str, str, int | None]:
        """Return the instance's site and position (P1)."""
        site, digits = site_and_domain(instance)[0], re.fullmatch(r".+_([0-9]+)", instance.name)
        numbered = replicated or replicas[site, instance.replicaset] > 1
        return site, instance.replicaset, int(digits[1]) if digits and numbered else None

    holders = {place(each): each for each in sorted(topology.instances, key=_precedence)}
    found: dict[tuple[str, str], list[DiskFacts]] = {}
    for (site, replicaset, number), instance in holders.items():
        name = instance.name
        if instance.state == "expelled":  # A live instance may have taken over its name.
            name = f"vacant position {Position(replicaset, number)}"
        _, domain = site_and_domain(instance)
        for each in instance.disks:
            position = Position(replicaset, number, plain(each.subdomain))
            why = _off_reason(instance, each, tiers[each.tier])
            disk = DiskFacts(name, each.name, position, domain, each.size, each.used, why)
            found.setdefault((site, each.tier), []).append(disk)
    pools = {}
    for (site, name), disks in found.items():
        disks.sort(key=lambda disk: _order(disk.position))
        present = tuple(disk for disk in disks if not disk.vacant)
        vacant = tuple(disk for disk in disks if disk.vacant)
        if present:
            k, m, size = tiers[name].scheme.k, tiers[name].scheme.m, _group_bytes(tiers[name])
            pools[site, name] = PoolFacts(present, vacant, k, m, size, several_sites, tiers[name])
    return pools


def _natural(name: str) -> tuple[list[tuple[str, int]], str]:
    """Order names as runs of text, each with the number that follows it."""
    runs = re.findall(r"([^0-9]*)([0-9]*)", name)
    return [(text, int(digits or -1)) for text, digits in runs], name


def _order(position: Position) -> tuple[object, ...]:
    """P2: by replicaset, then by number, then by subdomain."""
    number = -1 if position.number is None else position.number
    return _natural(position.replicaset), number, position.subdomain


def _precedence(instance: Instance) -> tuple[object, ...]:
    """P3: of the instances on one position, the greatest by this key defines its disks."""
    labels = tuple(sorted(site_and_domain(instance)[1]))
    subdomains = sorted(plain(disk.subdomain) for disk in instance.disks)
    return instance.state != "expelled", _natural(instance.name), f"{labels}{subdomains}"


def _off_reason(instance: Instance, disk: Disk, tier: Tier) -> str | None:
    if instance.state == "expelled":
        return "position_removed"
    if disk.state in ("failed", "draining"):
        return f"disk_{disk.state}"
    if (instance.state, disk.state) != ("online", "active"):
        return "held_back"
    return "position_full" if disk.size - disk.used < sizes_of(tier).joining else None


def _group_bytes(tier: Tier) -> int:
    """The extents that one fragment of each stripe in `pg_size_max` fills to the end, or one."""
    stripes, sizes = tier.pg_size_max // tier.stripe_size, sizes_of(tier)
    return max(1, stripes // sizes.large_per_extent) * sizes.extent
