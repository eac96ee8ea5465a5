"""What one failure or change does to a cluster that holds data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from attrs import evolve, frozen

from placement._util.errors import require_kind
from placement.capacity._simulation.balance import Balanced, balanced
from placement.capacity._simulation.damage import Damage, assess, conditions_in, total
from placement.capacity._simulation.domains import Names, find, listed, with_states, without
from placement.capacity._simulation.fill import FillSimulation
from placement.capacity._simulation.groups import (
    Holding,
    PlacedCluster,
    PlacedGroups,
    place_in_cluster,
    returned,
)
from placement.capacity._simulation.packing import object_bytes
from placement.capacity._simulation.progress import Progress, part, run_all
from placement.capacity._simulation.rebuild import Rebuild, Repairs, RepairSimulation
from placement.capacity._simulation.traffic import (
    DEFAULT_BANDWIDTH,
    DEFAULT_NETWORK,
    parse_rate,
    together,
)
from placement.capacity.capacity import FilledPool, Space, filled_as_it_lies
from placement.groups.planning.pool import Pool, pools
from placement.groups.values import Member, Refusal
from placement.topology.values import DiskState, Topology

Rates = tuple[int, int]  # The bytes a second of a disk, and of a host's network.


@frozen
class TierEffect:
    """One tier on one site: its groups and their data beforehand, and what happens to them."""

    site: str
    tier: str
    groups: int
    stored_bytes: int
    damage: Damage
    rebuild: Rebuild


@frozen
class Effect:
    """The outcome for the cluster. `damage` sums that of `tiers`.

    Repairs run side by side. They take `rebuild_seconds`: what the busiest disk needs, or the
    busiest host to send or to receive `busiest_host_bytes`, whichever is longer.
    `refusals` are the changed topology's, and `new_refusals` those that the change adds.
    """

    damage: Damage
    stuck: int
    crowded: int
    busiest_disk: Member | None
    busiest_bytes: int
    busiest_host: str | None
    busiest_host_bytes: int
    rebuild_seconds: float
    limited_by: Literal["disk", "network"] | None
    refusals: tuple[Refusal, ...]
    new_refusals: tuple[Refusal, ...]
    tiers: tuple[TierEffect, ...]


@frozen
class Balancing:
    """The bytes that `Balance` would copy, for how long, and the space that it would leave."""

    moved_bytes: int
    seconds: float
    space: Space


@frozen
class UsableChange:
    """A tier's space `before` a change, and `after` its repairs with all other data where it lies.

    `balanced` is given for a second topology. `before_bytes` and `after_bytes` are the totals that
    the disks would hold if they were empty and all that is away returned.
    """

    site: str
    tier: str
    before_bytes: int
    after_bytes: int
    before: Space
    after: Space
    balanced: Balancing | None


@frozen
class WhatIf:
    """The answer of `what_if`. `refusals` are those of the unchanged topology."""

    effect: Effect
    usable: tuple[UsableChange, ...]
    refusals: tuple[Refusal, ...]
    holdings: tuple[Holding, ...]


def what_if(
    topology: Topology,
    *,
    fail: Names = (),
    offline: Names = (),
    drain: Names = (),
    remove: Names = (),
    becomes: Topology | None = None,
    fill: float | None = None,
    max_fill: float = 1.0,
    bandwidth: int | str = DEFAULT_BANDWIDTH,
    network: int | str = DEFAULT_NETWORK,
    progress: Progress | None = None,
) -> WhatIf:
    """Apply changes all at once to a cluster that holds data, and simulate the repairs.

    Domains are named like `host=n1`. The data of those in `fail` is lost, that of those in
    `offline` is out of reach, and that of those in `drain` is copied elsewhere. Those in `remove`
    lose their data and leave the topology. `becomes` is a second topology, whose disks are matched
    by their own and their instances' names; the other changes then apply to it.

    Each disk holds its `used`, and more is added up to `fill` of the total. Without either, the
    cluster is 70% full. Neither writes nor repairs fill a disk past `max_fill`. `bandwidth` is the
    bytes a second that each disk gives to repairs, and `network` those that each host can send,
    and receive.
    """
    rates = parse_rates(bandwidth, network)
    require_kind("the topology", topology, Topology)
    after = becomes or topology
    require_kind("what it becomes", after, Topology)
    actions: dict[DiskState, Names] = {"draining": drain, "unreachable": offline, "failed": fail}
    states = {
        disk: state
        for state, names in actions.items()
        for name in listed(names)
        for disk in find(after, name).disks
    }
    after = without(with_states(after, states), [find(after, name) for name in listed(remove)])
    cluster, simulations = place_in_cluster(topology, fill, max_fill, part(progress, 0, 3))
    new_pools = pools(after)
    outcome, repairs = effect(cluster, after, new_pools, rates, part(progress, 1, 3))
    old = {(each.site, each.tier): i for i, each in enumerate(outcome.tiers)}
    new = {(pool.site, pool.tier.name): pool for pool in new_pools}

    def change_in(place: tuple[str, str]) -> UsableChange:
        change = UsableChange(*place, 0, 0, Space(0, 0), Space(0, 0), None)
        used, stuck, lost, added = None, 0, 0, False
        if (i := old.get(place)) is not None:
            change = _before(change, topology, simulations[i], cluster.pools[i])
            used, stuck = repairs[i].used, repairs[i].rebuild.stuck
            lost, added = outcome.tiers[i].damage.lost_bytes, bool(cluster.holdings[i].fill)
        if pool := new.get(place):
            simulation = FillSimulation(pool, used, max_fill).run()
            filled = FilledPool(after, simulation, stuck=stuck, lost_bytes=lost)
            moves = Balanced(simulation.used) if becomes else None
            if moves and not stuck:
                formed = pool if i is None else cluster.pools[i].pool
                moves = balanced(formed, pool, simulation.used, max_fill)
            change = _after(change, filled, moves, rates, added=added)
        return change

    usable = run_all(change_in, sorted(old.keys() | new.keys()), None, part(progress, 2, 3))
    return WhatIf(outcome, tuple(usable), cluster.refusals, cluster.holdings)


def _before(
    change: UsableChange, topology: Topology, simulation: FillSimulation, placed: PlacedGroups
) -> UsableChange:
    """Add what `capacity` says of the tier, with the data that was added to it counted as used."""
    space = filled_as_it_lies(topology, simulation).space
    if placed.holding.fill:
        used = min(space.total_bytes, object_bytes(placed.tier, sum(placed.used)))
        space = Space(used, space.total_bytes - used)
    return evolve(change, before_bytes=emptied(topology, simulation).usable_bytes(), before=space)


def _after(
    change: UsableChange, filled: FilledPool, moves: Balanced | None, rates: Rates, *, added: bool
) -> UsableChange:
    simulation, used = filled.simulation, change.before.used_bytes or filled.space.used_bytes
    if len(filled.topology.sites) == 1:  # With several, another site has what is lost.
        used = max(0, used - filled.lost_bytes)
    empty = emptied(filled.topology, simulation)
    total = empty.usable_bytes()

    def space_of(each: FilledPool) -> Space:
        # Data that is only assumed does not earn back any of the margin.
        most = max(0, total - used) if added else each.remaining_bytes
        return Space(used, min(each.remaining_bytes, most))

    change = evolve(change, after_bytes=total, after=space_of(filled))
    if moves is None:
        return change
    if not moves.traffic.disks:
        space = change.after
    elif moves.even:
        space = Space(used, moves.even_remaining(change.after.remaining_bytes, total - used))
    else:
        again = FillSimulation(empty.pool, moves.used, simulation.max_fill).run()
        space = space_of(evolve(filled, simulation=again))
    moved = moves.traffic.disks.total() // 2
    return evolve(change, balanced=Balancing(moved, moves.traffic.seconds(*rates), space))


def emptied(topology: Topology, simulation: FillSimulation) -> FillSimulation:
    """Fill a simulation's pool from empty, with all that is away back in service."""
    pool, back = simulation.pool, returned(topology)
    if back is not topology:
        pool = Pool(back, pool.site, pool.tier)
    elif not any(simulation.used):
        return simulation.run()
    return FillSimulation(pool, [0] * len(pool.slots), simulation.max_fill).run()


def parse_rates(bandwidth: int | str, network: int | str) -> Rates:
    return parse_rate("bandwidth", bandwidth), parse_rate("network", network)


def effect(
    cluster: PlacedCluster,
    after: Topology,
    new_pools: Sequence[Pool],
    rates: Rates,
    progress: Progress | None = None,
) -> tuple[Effect, list[Repairs]]:
    """Return the effect of turning the cluster's topology into `after`, which has `new_pools`."""
    tiers, all_repairs = [], []
    pool_of = {(pool.site, pool.tier): pool for pool in new_pools}
    for placed in cluster.pools:
        site, tier, conditions = placed.pool.site, placed.tier, conditions_in(placed, after)
        # Groups keep the format that they were formed with (G2), but take their scheme's limits.
        for later in after.tiers:
            if (later.name, later.scheme) == (tier.name, tier.scheme):
                tier = evolve(tier, max_members=later.max_members)
        new = pool_of.get((site, tier)) or Pool(after, site, tier)
        repairs = RepairSimulation(placed, new, conditions, cluster.max_fill).run()
        held = site, tier.name, placed.groups, placed.stored_bytes
        tiers.append(TierEffect(*held, assess(placed, conditions), repairs.rebuild))
        all_repairs.append(repairs)
        if progress:
            progress(len(tiers), len(cluster.pools))
    traffic = together(each.traffic for each in all_repairs)
    simulations = (FillSimulation(pool, None, cluster.max_fill) for pool in new_pools)
    refusals = tuple(refusal for each in simulations for refusal in each.refusals)
    known = set(map(_refusal_key, cluster.refusals))
    seconds = traffic.seconds(*rates)
    by_disk = seconds == traffic.busiest_disk[1] / rates[0]
    outcome = Effect(
        total(tier.damage for tier in tiers),
        sum(tier.rebuild.stuck for tier in tiers),
        sum(tier.rebuild.crowded for tier in tiers),
        *traffic.busiest_disk,
        *traffic.busiest_host,
        rebuild_seconds=seconds,
        limited_by=("disk" if by_disk else "network") if seconds else None,
        refusals=refusals,
        new_refusals=tuple(each for each in refusals if _refusal_key(each) not in known),
        tiers=tuple(tiers),
    )
    return outcome, all_repairs


def _refusal_key(refusal: Refusal) -> tuple[str | None, ...]:
    return refusal.site, refusal.tier, refusal.reason, refusal.owner
