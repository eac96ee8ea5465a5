"""The most members that a spread group may have at each level of a pool (L3, L5, L6)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from placement.groups.planning.pool import DiskSlot, Domain, Enclosure, Pool
from placement.topology.tiers import Tier

Limits = tuple[int, ...]  # By level. The width of the scheme stands for no limit.


def limits_of(pool: Pool, tier: Tier, held_to_m: Collection[str]) -> Limits:
    """Return `m` for the domains and those labels, except where `max_members` says otherwise."""
    named, scheme = dict(tier.max_members), tier.scheme
    innermost = pool.levels[-1][-1:]

    def limit(label: str) -> int:
        usual = scheme.m if label in held_to_m or label in innermost else scheme.width
        return min(scheme.width, named.get(label, usual))

    return tuple(min(map(limit, labels), default=scheme.m) for labels in pool.levels)


def waives_rounds(pool: Pool) -> bool:
    return any(label in pool.levels[-1][-1:] for label, _ in pool.tier.max_members)


def disk_domains(slots: Iterable[DiskSlot]) -> Counter[Domain]:
    """Count the disk domains among `slots` in each instance domain."""
    return Counter({slot.disk_domain: slot.domain for slot in slots}.values())


def room(at: Enclosure, limits: Limits, offered: Mapping[Domain, int]) -> int:
    """Return the most members that fit in an enclosure, if its domains offer so many each."""
    if isinstance(at, Domain):
        return min(offered.get(at, 0), limits[-1])
    inside = sum(room(child, limits, offered) for child in at.children)
    return inside if at.level < 0 else min(inside, limits[at.level])


def rounds(pool: Pool, limits: Limits) -> tuple[dict[Domain, int], dict[Domain, int]]:
    """Return the least and the most members of each domain, when they are dealt in rounds (L3)."""
    width = pool.tier.scheme.width

    def after(count: int) -> dict[Domain, int]:
        return {domain: min(count, len(domain.disk_domains)) for domain in pool.domains}

    if waives_rounds(pool):
        return after(0), after(limits[-1])
    enough = (n for n in range(1, limits[-1]) if room(pool.root, limits, after(n)) >= width)
    count = next(enough, limits[-1])
    return after(count - 1), after(count)


def keepable(pool: Pool, kept: Collection[str] = ()) -> tuple[str, ...]:
    """Return the labels that L5 can hold to `m`: those `kept` already, and as many more as fit."""
    tier, labels = pool.tier, [label for level in pool.levels for label in level]
    given = limits_of(pool, tier, kept)
    least, most = rounds(pool, given)
    # A domain that may hold more than `m` by the administrator's wish lifts what encloses it too.
    for start in range(len(labels)) if given[-1] <= tier.scheme.m else ():
        limits = limits_of(pool, tier, {*kept, *labels[start:]})
        forced = room(pool.root, limits, least) == room(pool.root, given, least)
        if forced and room(pool.root, limits, most) >= tier.scheme.width:
            return tuple(sorted({*kept, *labels[start:]}))
    return tuple(sorted(kept))
