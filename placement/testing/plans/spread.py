"""How evenly a spread group must lie over domains, instances and racks (L3, L5)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from placement.testing.plans.facts import Disks, PoolFacts
from placement.testing.terms import Labels
from placement.testing.violation import Broken


def spread_as_planned(pool: PoolFacts, disks: Disks) -> Broken:
    """Judge a group with no stand-ins against all positions, whatever their health."""
    yield from _uneven_rounds(pool, disks)
    yield from _missed_turns(pool.as_built, disks)
    yield from crowded_racks(pool, disks, pool.label_limits)


def spread_with_stand_ins(pool: PoolFacts, disks: Disks) -> Broken:
    """Judge a group that may have stand-ins. Report only what C7 could not have caused."""
    yield from _unused_domain(pool, disks)
    yield from crowded_racks(pool, disks, pool.label_limits_now)


def domain_name(domain: Labels) -> str:
    return ",".join(f"{label}={value}" for label, value in sorted(domain))


def _uneven_rounds(pool: PoolFacts, disks: Disks) -> Broken:
    def others(_: Labels, __: int) -> Iterator[tuple[Labels, int]]:
        for domains in pool.some_domains.values():
            yield from ((domain, pool.as_built.limits[domain]) for domain in domains)

    return _could_be_evener(pool, disks, pool.label_limits, others)


def _unused_domain(pool: PoolFacts, disks: Disks) -> Broken:
    """A stand-in spreads the outer labels first, so it must prefer only a neighbouring domain."""

    def others(domain: Labels, members: int) -> Iterator[tuple[Labels, int]]:
        # Planned members stay, and the stand-in for one of them may go to another rack.
        if members > pool.rounds or len(pool.some_domains) == 1:
            yield from ((d, 1) for d in pool.some_available_domains.get(pool.rack_of(domain), ()))

    return _could_be_evener(pool, disks, pool.label_limits_now, others)


def _could_be_evener(
    pool: PoolFacts,
    disks: Disks,
    limits: dict[str, int],
    others: Callable[[Labels, int], Iterator[tuple[Labels, int]]],
) -> Broken:
    """Report a domain two members behind another, if no limit keeps a member from moving there.

    Given a domain and its members, `others` yields those to compare, with the most they can hold.
    """
    held = Counter(disk.domain for disk in disks if disk.domain)
    under = Counter(at for domain in held.elements() for at in pool.around[domain])
    for fullest, most in held.most_common():
        for domain, room in others(fullest, most) if most > 1 and pool.in_rounds else ():
            joined = (at for at in pool.around[domain] if at not in pool.around[fullest])
            if held[domain] < min(room, most - 1) and all(
                under[at] < limits[at[0]] for at in joined
            ):
                crowded, underused = domain_name(fullest), domain_name(domain)
                yield "L3", f"has {most} members in {crowded} but {held[domain]} in {underused}"
                return


def _missed_turns(pool: PoolFacts, disks: Disks) -> Broken:
    held = Counter(disk.instance for disk in disks)
    for domain in dict.fromkeys(disk.domain for disk in disks):
        if domain in pool.mixed_domains:
            continue  # An instance may miss its turn here, if all its disks would break G3.
        by_load = sorted(pool.by_domain[domain], key=held.__getitem__)
        idle, busy = by_load[0], by_load[-1]
        if held[busy] > held[idle] + 1:
            yield "L3", f"has {held[busy]} members on {busy} but {held[idle]} on {idle} beside it"


def crowded_racks(pool: PoolFacts, disks: Disks, limits: dict[str, int]) -> Broken:
    under = Counter(at for disk in disks for at in pool.around.get(disk.domain, ())[:-1])
    for (label, values), count in under.items():
        if count > limits[label]:
            rule = "L6" if label in dict(pool.tier.max_members) else "L5"
            where = f"{label}={dict(values).get(label)}"
            yield rule, f"has {count} members in {where}, where {limits[label]} would do"
