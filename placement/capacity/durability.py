"""How likely loss is: for one group, and for a whole cluster as it is planned."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor

from attrs import evolve, frozen

from placement._util.errors import InputError, require_kind, several, whole_between
from placement.capacity._simulation.bursts import Burst, BurstEstimator
from placement.capacity._simulation.groups import Holding, PlacedGroups, place_in_cluster
from placement.capacity._simulation.progress import Progress, part
from placement.capacity._simulation.repair_time import DiskRepair, disk_repair
from placement.capacity.models import (
    DAYS_IN_A_YEAR,
    DEFAULT_REPAIR_DAYS,
    Assumptions,
    Risk,
    log_sum,
    risk,
)
from placement.groups.values import Refusal
from placement.topology.tiers import Scheme, parse_scheme
from placement.topology.values import Topology

DEFAULT_ASSUMPTIONS = Assumptions()
DEFAULT_TRIALS = 20_000
MAX_TRIALS = 10_000_000
MAX_FAILURES = 200
MAX_DISKS_DRAWN = 20_000_000


@frozen
class TierDurability:
    """One tier on one site, where `disks` hold `groups`.

    `fatal_sets` counts the sets of `m + 1` disks that share a group. It is exact if the burst of
    that size is, and `any_group` follows from it. The risks assume `repair_days`. Unless that
    was given, it comes from the `repair` of the fullest disk.
    """

    site: str
    tier: str
    scheme: Scheme
    disks: int
    groups: int
    fatal_sets: int
    one_group: Risk
    any_group: Risk
    bursts: tuple[Burst, ...]
    repair_days: float
    repair: DiskRepair


@frozen
class Durability:
    """`cluster` is the risk that any site loses its copy of any group; `None` without groups."""

    assumptions: Assumptions
    cluster: Risk | None
    tiers: tuple[TierDurability, ...]
    refusals: tuple[Refusal, ...]
    holdings: tuple[Holding, ...]


def group_risk(scheme: Scheme | str, assumptions: Assumptions = DEFAULT_ASSUMPTIONS) -> Risk:
    """Return the risk that one group loses data within a year."""
    return risk(assumptions.log_hazard(parse_scheme(scheme)))


def durability(
    topology: Topology,
    assumptions: Assumptions = DEFAULT_ASSUMPTIONS,
    *,
    failures: Iterable[int] | None = None,
    fill: float | None = None,
    trials: int = DEFAULT_TRIALS,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Durability:
    """Return the annual risk of the planned groups, and the chance of loss when disks fail at once.

    `failures` are the numbers of disks to try: `m + 1` to `m + 3` by default, and never more than a
    tier has. Where there are too many ways to enumerate, `trials` are drawn from `seed`, on the
    `executor` if there is one. `fill` is as in `what_if`.
    """
    require_kind("the topology", topology, Topology)
    trials = whole_between("trials", trials, 1, MAX_TRIALS)
    sizes = None
    if failures is not None:
        given = several("failures", failures)
        sizes = sorted({whole_between("failures", size, 1, MAX_FAILURES) for size in given})
    parity = max(tier.scheme.m for tier in topology.tiers)
    drawn = sum(_default_sizes(parity) if sizes is None else sizes)
    if trials * drawn > MAX_DISKS_DRAWN:
        raise InputError(
            f"{trials:,} trials of {drawn:,} failures in all are over the limit of "
            f"{MAX_DISKS_DRAWN:,} disks drawn; ask for at most {MAX_DISKS_DRAWN // drawn:,} trials"
        )
    placed = place_in_cluster(topology, fill, 1, part(progress, 0, 2))[0].pools
    return durability_of(placed, assumptions, sizes, trials, seed, executor, part(progress, 1, 2))


def durability_of(
    all_placed: Sequence[PlacedGroups],
    assumptions: Assumptions,
    sizes: list[int] | None = None,
    trials: int = DEFAULT_TRIALS,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Durability:
    """Return the durability of the groups already placed, for each pool and for the cluster."""
    with_groups, tiers = [placed for placed in all_placed if placed.groups], []
    for index, placed in enumerate(with_groups):
        estimator = BurstEstimator(placed, trials, seed, executor)
        reporter = part(progress, index, len(with_groups))
        tiers.append(_tier_durability(estimator, assumptions, sizes, reporter))
    if sizes and tiers and sizes[-1] > (most := max(tier.disks for tier in tiers)):
        raise InputError(
            f"{sizes[-1]} disks cannot fail: at most {most} hold a tier's data on a site"
        )
    hazards = [log_hazard_of(assumptions, t.repair_days, t.scheme, t.fatal_sets) for t in tiers]
    cluster = risk(log_sum(hazards)) if tiers else None
    refusals = tuple(refusal for placed in all_placed for refusal in placed.refusals)
    return Durability(
        assumptions, cluster, tuple(tiers), refusals, tuple(placed.holding for placed in all_placed)
    )


def _tier_durability(
    bursts: BurstEstimator,
    assumptions: Assumptions,
    sizes: list[int] | None,
    progress: Progress | None,
) -> TierDurability:
    placed, scheme = bursts.placed, bursts.placed.tier.scheme
    disks, least = bursts.table.disks, scheme.m + 1
    wanted = [n for n in (_default_sizes(scheme.m) if sizes is None else sizes) if n <= disks]
    needed = sorted({least, *wanted})
    found = {n: bursts.burst(n, part(progress, i, len(needed))) for i, n in enumerate(needed)}
    estimate = round(found[least].loss * math.comb(disks, least))
    fatal_sets = max(estimate, math.comb(scheme.width, least))
    repair = disk_repair(placed, assumptions.bandwidth, assumptions.network)
    days = assumptions.repair_days or _repair_days(repair, assumptions.detect_hours)
    return TierDurability(
        site=placed.pool.site,
        tier=placed.tier.name,
        scheme=scheme,
        disks=disks,
        groups=placed.groups,
        fatal_sets=fatal_sets,
        one_group=group_risk(scheme, evolve(assumptions, repair_days=days)),
        any_group=risk(log_hazard_of(assumptions, days, scheme, fatal_sets)),
        bursts=tuple(found[size] for size in wanted),
        repair_days=days,
        repair=repair,
    )


def _repair_days(repair: DiskRepair, detect_hours: float) -> float:
    waiting = DEFAULT_REPAIR_DAYS if repair.needs_new_disk else 0
    return min(DAYS_IN_A_YEAR, max(1e-6, detect_hours / 24 + waiting + repair.seconds / 86_400))


def _default_sizes(parity: int) -> range:
    return range(parity + 1, parity + 4)


def log_hazard_of(assumptions: Assumptions, days: float, scheme: Scheme, fatal_sets: int) -> float:
    """Scale one group's hazard by fatal sets, because groups on the same disks fail together."""
    in_one_group = math.comb(scheme.width, scheme.m + 1)
    one_group = evolve(assumptions, repair_days=days).log_hazard(scheme)
    return one_group + math.log(fatal_sets / in_one_group)
