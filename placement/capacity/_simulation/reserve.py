"""Lists the losses that a question keeps room for, of which the costliest is found by trial."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, combinations, product
from operator import itemgetter

from placement.capacity._simulation.domains import (
    FailureDomain,
    Names,
    every_domain,
    find,
    kind_of,
    listed,
    require_known_kind,
    with_states,
)
from placement.capacity._simulation.fill import FillSimulation
from placement.capacity._simulation.groups import LEAVING
from placement.groups.planning.pool import Pool
from placement.topology.values import Topology

Domains = tuple[FailureDomain, ...]
# Limits on the number of losses times the pool's disks. Within the first, each loss is simulated.
# Within the second, those are simulated that the bound cannot rule out.
TRIED_DISKS, SUSPECTED_DISKS = 2_000, 20_000
NEGLIGIBLE = 0.002  # Losses that differ by less than this share of the pool are alike.
FAR_BELOW = 3  # A fill is far below its bound from so many times that share.


def reserved_domains(
    topology: Topology, pool: Pool, reserve: Names
) -> tuple[Domains, list[Domains]]:
    """Return the named domains that have disks in a pool, and the others of each bare kind."""
    names = listed(reserve)
    disks = {slot.member for slot in pool.slots} if names else set()

    def in_pool(domains: Iterable[FailureDomain], taken: Domains = ()) -> Domains:
        return tuple(d for d in domains if not disks.isdisjoint(d.disks) and d not in taken)

    named = in_pool(find(topology, name) for name in names if "=" in name)
    kinds: list[Domains] = []
    for kind in (kind_of(name) for name in names if "=" not in name):
        require_known_kind(topology, kind)
        domains = in_pool(every_domain(topology, kind), named)
        if kinds.count(domains) < len(domains):
            kinds.append(domains)
    return named, kinds


def failed(topology: Topology, domains: Collection[FailureDomain]) -> Topology:
    return with_states(topology, {disk: "failed" for each in domains for disk in each.disks})


def every_loss(pool: Pool, kinds: Sequence[Domains]) -> list[Domains]:
    """Return every way to lose a domain of each kind, or none if they are too many to simulate."""
    times = Counter(kinds).items()
    ways = math.prod(math.comb(len(domains), count) for domains, count in times)
    # With so few failure domains, L3 can keep a fill far below the bound that `suspects` uses.
    few = pool.layout == "spread" and ways <= len(pool.domains) <= pool.tier.scheme.width + 1
    if ways > max(1, TRIED_DISKS // len(pool.slots)) and not few:
        return []
    return [tuple(chain(*each)) for each in product(*(combinations(*kind) for kind in times))]


def suspects(
    pool: Pool, domains: Sequence[FailureDomain], max_fill: float
) -> list[tuple[int, FailureDomain]]:
    """Return domains with the lowest bound that their loss can leave, the lowest first.

    The bound is lowest if all rebuilt data takes the scarcest room. In a large pool, one domain
    stands for those in its rack that have about as much room and data.
    """
    bound, extent = FillSimulation(pool, None, max_fill).bound, pool.tier.extent_bytes
    used = [pool.used[s.index] // extent * (s.disk.state not in LEAVING) for s in pool.slots]
    due, slot_of = sum(pool.used) // extent - sum(used), {s.member: s for s in pool.present}
    alike = negligible_slices(pool) * pool.tier.scheme.width
    large = len(domains) * len(pool.slots) > SUSPECTED_DISKS
    kinds: dict[object, list[tuple[int, FailureDomain]]] = {}
    for domain in domains:
        slots = [slot_of[disk] for disk in domain.disks if disk in slot_of]
        room, data = (sum(each[s.index] for s in slots) for each in (bound.extents, used))
        kind = frozenset(slot.domain.parent for slot in slots), room // alike, data // alike
        least = bound.slices_without(slots, data + due)
        kinds.setdefault(kind if large else domain, []).append((least, domain))
    return sorted((min(each, key=itemgetter(0)) for each in kinds.values()), key=itemgetter(0))


def negligible_slices(pool: Pool) -> float:
    raw = sum(slot.disk.size for slot in pool.present)
    return NEGLIGIBLE * raw / pool.tier.extent_bytes / pool.tier.scheme.width


def ruled_out_from(tried: FillSimulation) -> float:
    """Return the bound from which other losses cannot cost more than one that was simulated."""
    bound, negligible = tried.bound.slices, negligible_slices(tried.pool)
    stored = sum(extents * groups for extents, groups in tried.by_extents.items())
    # Where fills end far below their bounds, those say little about which ends lowest.
    return bound - negligible if bound - stored < FAR_BELOW * negligible else math.inf
