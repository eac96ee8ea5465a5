"""Offline planning: the groups that a formed cluster would open, in order (T3)."""

from __future__ import annotations

from functools import lru_cache
from itertools import chain, compress, repeat
from operator import attrgetter, itemgetter, not_
from threading import Lock

from placement._util.errors import InputError, require_kind, whole_between
from placement.groups.planning.chains import planned_members
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.pool import InstanceSlot, Pool, pools
from placement.groups.planning.survival import survival
from placement.groups.planning.tier_checks import missed_checks
from placement.groups.values import Group, MissedCheck, Plan, Refusal, Survival
from placement.topology.values import Topology

MAX_PLANNED_MEMBERS = 3_000_000
_PLANNING = Lock()


def plan(topology: Topology, groups: int = 1) -> Plan:
    """Plan the first `groups` groups of every chain. A shorter plan starts every longer one.

    What cannot be placed is not an error: it is listed in the plan's `refusals`.
    """
    require_kind("the topology", topology, Topology)
    groups = whole_between("groups", groups, 1)
    all_pools = pools(topology)
    _refuse_oversized(all_pools, groups)
    planned: list[Group] = []
    refusals: list[Refusal] = []
    survivals: list[Survival] = []
    for pool in all_pools:
        chooser = Chooser(pool)
        placed, refused = _groups(chooser, groups)
        planned += placed
        refusals += dict.fromkeys(refused)
        survivals += survival(chooser, placed) if placed else ()
    planned.sort(key=attrgetter("n"))

    missed: list[MissedCheck] = []
    for tier in sorted({pool.tier.name for pool in all_pools}):
        of_tier = [pool for pool in all_pools if pool.tier.name == tier]
        missed += missed_checks(topology, tier, of_tier, [r for r in refusals if r.tier == tier])
    return Plan(tuple(planned), tuple(refusals), tuple(survivals), tuple(missed))


def plan_group(
    topology: Topology, owner: str, tier: str = "standard", n: int = 0
) -> Group | Refusal:
    """Return group `n` of one owner's chain, just as `plan` has it, or why there is none."""
    require_kind("the topology", topology, Topology)
    n = whole_between("n", n, 0)
    chooser, home = _chain_of(topology, owner, tier)
    if refusal := chooser.layout_refusal(home):
        return refusal
    with _PLANNING:  # The cached chooser is shared between threads.
        planned = chooser.chains.planned(home, n)
        slots = chooser.choose(home, planned[0])
    if isinstance(slots, Refusal):
        return slots
    if slots is planned[0]:
        return chooser.group(home, n, planned, slots)
    # Stand-ins go to the emptiest disks, which depends on every group planned before this one.
    _refuse_oversized([chooser.pool], n + 1)
    placed, _ = _groups(Chooser(chooser.pool), n + 1)
    return next(each for each in reversed(placed) if each.owner == owner)


def _groups(chooser: Chooser, count: int) -> tuple[list[Group], list[Refusal]]:
    """Return a pool's groups by number, then by owner, and the refusals of the other owners."""
    pool = chooser.pool
    refused = {owner: chooser.refusal_of(owner) for owner in pool.owners.values()}
    refusals = list(filter(None, refused.values()))
    if len(refusals) == len(refused):
        return [], refusals
    chains, groups = chooser.chains, list[Group]()
    served = [not (owner.vacant or refused[owner]) for owner in chains.owners]
    names = [owner.instance.name for owner in chains.owners]
    site, tier, layout = repeat(pool.site), repeat(pool.tier.name), repeat(pool.layout)
    _, members, positions = planned_members(pool.slots)
    unavailable = {slot.index for slot in pool.slots if chooser.why_unavailable(slot)}
    for n in range(count):
        indexes = chains.round(n).tolist()
        pick = itemgetter(*indexes)
        disks = chains.in_groups(pick(members)), chains.in_groups(pick(positions))
        in_round = list(compress(map(Group, site, tier, names, repeat(n), layout, *disks), served))
        if unavailable:
            planned = list(compress(chains.in_groups(indexes), served))
            _stand_in(chooser, in_round, planned, unavailable)
        groups += in_round
    return groups, refusals


def _stand_in(
    chooser: Chooser, groups: list[Group], planned: list[tuple[int, ...]], unavailable: set[int]
) -> None:
    """Replace the groups that are planned on `unavailable` slots. Each counts for the next."""
    pool, size, counted = chooser.pool, chooser.pool.tier.member_bytes, 0
    for place in compress(range(len(groups)), map(not_, map(unavailable.isdisjoint, planned))):
        chooser.charge(chain.from_iterable(planned[counted:place]), size)
        group, counted = groups[place], place + 1
        owner, slots = pool.owners[group.owner], itemgetter(*planned[place])(pool.slots)
        chosen = chooser.choose(owner, slots)
        assert not isinstance(chosen, Refusal)  # Planning fills no disk.
        groups[place] = chooser.group(
            owner, group.n, (slots, group.members, group.intended), chosen
        )
        chooser.charge([slot.index for slot in chosen], size)
    chooser.charge(chain.from_iterable(planned[counted:]), size)


def _refuse_oversized(chosen: list[Pool], count: int) -> None:
    per_round = sum(len(pool.owners) * pool.tier.scheme.width for pool in chosen)
    most = max(1, MAX_PLANNED_MEMBERS // per_round)
    if count > most:
        raise InputError(
            f"{count:,} groups per chain are too many: a plan holds at most "
            f"{MAX_PLANNED_MEMBERS:,} members, which is {most:,} groups per chain here"
        )


@lru_cache(maxsize=4)
def _idle_choosers(topology: Topology) -> dict[tuple[str, str], tuple[Chooser, InstanceSlot]]:
    choosers = [Chooser(pool) for pool in pools(topology)]
    return {
        (name, chooser.pool.tier.name): (chooser, owner)
        for chooser in choosers
        for name, owner in chooser.pool.owners.items()
    }


def _chain_of(topology: Topology, owner: str, tier: str) -> tuple[Chooser, InstanceSlot]:
    found = _idle_choosers(topology).get((owner, tier))
    if found is None:
        instance, known = topology.instance(owner), topology.tier(tier)
        raise InputError(f"instance {instance.name!r} has no disk in tier {known.name!r}")
    return found
