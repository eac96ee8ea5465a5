"""Picks the failure domains that a question keeps in reserve."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from operator import mul

from placement.capacity._simulation.bound import CapacityBound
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
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.pool import DiskSlot, Pool
from placement.topology.values import Topology


def reserved_domains(
    topology: Topology, pool: Pool, reserve: Names, max_fill: float
) -> list[FailureDomain]:
    """Return the named domains that have disks in a pool, then the costliest of each bare kind."""
    names, disks = listed(reserve), {slot.member for slot in pool.slots}
    named = [find(topology, name) for name in names if "=" in name]
    reserved = [each for each in named if not disks.isdisjoint(each.disks)]
    for kind in (kind_of(name) for name in names if "=" not in name):
        require_known_kind(topology, kind)
        candidates = [each for each in every_domain(topology, kind) if each not in reserved]
        rest = Pool(failed(topology, reserved), pool.site, pool.tier) if reserved else pool
        if costliest := _costliest(rest, candidates, max_fill):
            reserved.append(costliest)
    return reserved


def failed(topology: Topology, domains: Collection[FailureDomain]) -> Topology:
    return with_states(topology, {disk: "failed" for each in domains for disk in each.disks})


def _costliest(
    pool: Pool, domains: Iterable[FailureDomain], max_fill: float
) -> FailureDomain | None:
    """Return the domain whose loss leaves the lowest bound on what can still be written.

    There are two bounds. All data, old and new, must fit on the other disks. And new data must fit
    in their free space, which after growth is mostly on the new ones.
    """
    chooser, extent = Chooser(pool), pool.tier.extent_bytes
    serving = list(map(chooser.in_service, pool.slots))
    used = [each // extent for each in pool.used]
    sizes = [int(slot.disk.size * max_fill) // extent * serving[slot.index] for slot in pool.slots]
    free = [max(0, size - in_use) for size, in_use in zip(sizes, used, strict=True)]
    slot_of = {slot.member: slot for slot in pool.present}
    # Of domains with equal disks and equal neighbours, only the emptiest is tried.
    alike: dict[object, dict[FailureDomain, list[DiskSlot]]] = {}
    for domain in domains:
        if slots := [slot_of[disk] for disk in domain.disks if disk in slot_of]:
            own = set(slots)
            around = (
                slot for home in dict.fromkeys(s.domain for s in slots) for slot in home.slots
            )
            signature = tuple(
                (sizes[s.index], s.position.subdomain, s in own, s.domain.parent) for s in around
            )
            alike.setdefault(signature, {})[domain] = slots
    tried = dict(
        max(each.items(), key=lambda pair: sum(free[slot.index] for slot in pair[1]))
        for each in alike.values()
    )
    held = list(map(max, sizes, map(mul, used, serving)))
    of_all, of_new = (CapacityBound(pool, chooser.limits_now, each) for each in (held, free))
    stored = sum(used) // pool.tier.scheme.width

    def bounds(domain: FailureDomain) -> list[int]:
        slots = tried[domain]
        return sorted([of_all.slices_without(slots) - stored, of_new.slices_without(slots)])

    return min(tried, key=bounds, default=None)
