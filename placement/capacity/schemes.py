"""Compares schemes on the same disks."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Executor
from copy import copy
from itertools import chain

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from placement._util.errors import require_kind
from placement.capacity._simulation.fill import FillSimulation
from placement.capacity._simulation.groups import (
    AWAY,
    DEFAULT_FILL,
    LEAVING,
    PlacedGroups,
    place_in_pool,
    placed_groups,
    require_share,
    returned,
)
from placement.capacity._simulation.packing import object_bytes
from placement.capacity._simulation.progress import Progress, run_all
from placement.capacity._simulation.sampling import pool_alone, sample_of
from placement.capacity.capacity import Space, filled_pool
from placement.capacity.durability import (
    DEFAULT_ASSUMPTIONS,
    TierDurability,
    durability_of,
    log_hazard_of,
)
from placement.capacity.models import Assumptions, Risk, risk
from placement.capacity.with_scheme import tier_under, with_scheme
from placement.groups.planning.pool import Pool, pools
from placement.groups.values import Refusal
from placement.topology.tiers import Code, Scheme, parse_scheme
from placement.topology.values import Topology

_COMMON_K_BY_M = {1: (1, 2, 3), 2: (1, 2, 3, 4, 6, 8), 3: (3, 6, 8, 17), 4: (8, 10, 12)}
COMMON_SCHEMES = tuple(Scheme(k, m) for m, common in _COMMON_K_BY_M.items() for k in common)
_ROUGHER = 5
TRIALS = 4_000  # Enough for the nines to one decimal.


@frozen
class SchemeChoice:
    """One scheme for one tier on one site.

    `space` is what `capacity` says if stored data stays as it is and new data takes this scheme.
    `usable_bytes` is the total on empty disks. `survives` says how many of each kind may fail at
    once, as in `("host", 2)`. Rebuilding the fullest disk writes `rebuild_bytes` and reads
    `rebuild_read_bytes`. The risks assume `repair_days`.
    """

    site: str
    tier: str
    scheme: Scheme
    current: bool
    raw_bytes: int
    space: Space
    usable_bytes: int
    survives: tuple[tuple[str, int], ...]
    one_group: Risk
    any_group: Risk
    rebuild_bytes: int
    rebuild_read_bytes: int
    repair_days: float
    code: Code


@frozen
class UnfitScheme:
    """A scheme that some owner could not form a group with."""

    scheme: Scheme
    current: bool
    refusal: Refusal


@frozen
class Schemes:
    """The schemes that fit, by site and tier and then by `m` and `k`, and those that do not."""

    assumptions: Assumptions
    choices: tuple[SchemeChoice, ...]
    unfit: tuple[UnfitScheme, ...]


def schemes(
    topology: Topology,
    candidates: Iterable[Scheme | str] | None = None,
    assumptions: Assumptions = DEFAULT_ASSUMPTIONS,
    *,
    fill: float | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Schemes:
    """Plan every tier afresh under its own scheme and each candidate, on the `executor` if any.

    The candidates are by default the common ones, from 1+1 to 17+3. Survival, risk and rebuild
    traffic are those of a cluster as full as `fill` says, as in `what_if`, and the topology's own
    scheme has its data where it lies. On a large cluster the candidates are placed in batches, so
    their risk may be overstated.
    """
    require_kind("the topology", topology, Topology)
    if candidates is None:
        candidates = COMMON_SCHEMES
    wanted = set(map(parse_scheme, [candidates] if isinstance(candidates, str) else candidates))
    if fill is not None:
        require_share("fill", fill)
    return compare(topology, wanted, assumptions, fill, (), executor, progress)


def compare(
    topology: Topology,
    candidates: Collection[Scheme],
    assumptions: Assumptions,
    fill: float | None,
    own: Sequence[SchemeChoice],
    executor: Executor | None,
    progress: Progress | None,
) -> Schemes:
    """Compare the schemes, without trying again those that are in `own`."""
    known, tasks = {(each.tier, each.site, each.scheme) for each in own}, []
    for pool in pools(topology):
        name, site, current = pool.tier.name, pool.site, pool.tier.scheme
        others = sorted(set(candidates) - {current}, key=_by_parity)
        alone = pool_alone(topology, pool)
        batches = [others] if sample_of(topology, pool) else [[each] for each in others]
        batches += [[current]] * ((name, site, current) not in known)
        tasks += [(alone, site, batch) for batch in batches if batch]
    attempt = _Trial(assumptions, fill).run
    tried = [*own, *chain.from_iterable(run_all(attempt, tasks, executor, progress))]
    tried.sort(key=_row_order)
    return Schemes(
        assumptions,
        tuple(each for each in tried if isinstance(each, SchemeChoice)),
        tuple(each for each in tried if isinstance(each, UnfitScheme)),
    )


def _by_parity(scheme: Scheme) -> tuple[int, int]:
    return scheme.m, scheme.k


def _row_order(answer: SchemeChoice | UnfitScheme) -> tuple[str, str, tuple[int, int]]:
    place = answer.refusal if isinstance(answer, UnfitScheme) else answer
    return place.site, place.tier, _by_parity(answer.scheme)


@frozen
class _Trial:
    """Tries schemes on one pool at a time. An executor may send it to another process."""

    assumptions: Assumptions
    fill: float | None

    def run(self, task: tuple[Topology, str, list[Scheme]]) -> list[SchemeChoice | UnfitScheme]:
        """Try schemes on the only pool of a topology, which is on that site."""
        whole, site, wanted = task
        pool = Pool(whole, site, whole.tiers[0])
        sample = None if pool.tier.scheme in wanted else sample_of(whole, pool)
        tried = [
            self._evaluate(sample or whole, site, each, sampled=bool(sample)) for each in wanted
        ]
        if not sample:
            return tried
        part, back = Pool(sample, site, sample.tiers[0]), Pool(returned(whole), site, pool.tier)
        return [
            self._scaled(each, part, pool, back)
            if isinstance(each, SchemeChoice)
            else self._evaluate(whole, site, each.scheme, sampled=False)
            for each in tried
        ]

    def _evaluate(
        self, topology: Topology, site: str, scheme: Scheme, *, sampled: bool
    ) -> SchemeChoice | UnfitScheme:
        changed, fill = with_scheme(topology, scheme), self.fill
        own, tier, back = topology.tiers[0], changed.tiers[0], returned(changed)
        pool, current = Pool(back, site, tier), tier.scheme == own.scheme
        # Of a sample under wide scatter, `_scaled` takes no fatal sets, so fewer rows will do.
        rough = _ROUGHER if sampled and tier.scatter == "wide" else 1
        empty = FillSimulation(pool, [0] * len(pool.slots), coarse=0 if current else rough)
        if empty.refusals:
            return UnfitScheme(tier.scheme, current, empty.refusals[0])
        used = sum(pool.used)
        usable = remaining = empty.run().usable_bytes()
        if (used or back is not changed) and not sampled:
            remaining = filled_pool(
                changed, Pool(changed, site, tier), coarse=not current
            ).remaining_bytes
        if current:
            placed = place_in_pool(back, FillSimulation(pool) if used else empty, fill, None)
        else:
            goal = max(used, empty.written_at(fill or 0)) or empty.written_at(DEFAULT_FILL)
            placed = placed_groups(empty, [], goal)
        (durability,) = durability_of([placed], self.assumptions, [], TRIALS // rough**2).tiers
        space = Space(object_bytes(own, used), remaining)
        return choice(placed, durability, space, usable, current=current)

    def _scaled(self, found: SchemeChoice, part: Pool, pool: Pool, back: Pool) -> SchemeChoice:
        """Carry a sample's answer over to the pool, which reaches the same share of its bound.

        `back` is the pool with all that is away in service. Under wide scatter, every group is
        taken to have fatal sets of its own.
        """

        def bound(of: Pool, *, empty: bool) -> int:
            changed = copy(of)
            changed.tier = tier_under(of.tier, found.scheme)
            return FillSimulation(changed, [0] * len(of.slots) * empty, coarse=True).bound.stripes

        tier, scheme = tier_under(pool.tier, found.scheme), found.scheme
        disks = [slot.disk for slot in pool.present]
        used, stripes = sum(pool.used), bound(back, empty=True)
        scale = stripes / bound(part, empty=True)
        usable = remaining = int(found.usable_bytes * scale)
        if used or any(
            slot.disk.state in AWAY or slot.parent.instance.state == "offline"
            for slot in pool.slots
        ):
            leaving = sum(disk.used for disk in disks if disk.state in LEAVING)
            remaining = usable * bound(pool, empty=False) // stripes - object_bytes(tier, leaving)
        hazard = math.log(scale) - found.any_group.nines * math.log(10)
        if tier.scatter == "wide":
            raw = stripes * tier.large_block * scheme.width
            held = max(used, (self.fill or 0) * raw) or DEFAULT_FILL * raw
            groups = held / tier.member_bytes / scheme.width
            sets = min(
                math.ceil(groups) * math.comb(scheme.width, scheme.m + 1),
                math.comb(len(disks), scheme.m + 1),
            )
            hazard = log_hazard_of(self.assumptions, found.repair_days, scheme, sets)
        return evolve(
            found,
            raw_bytes=sum(disk.size for disk in disks),
            space=Space(object_bytes(pool.tier, used), max(0, remaining)),
            usable_bytes=usable,
            any_group=risk(hazard),
        )


def choice(
    placed: PlacedGroups, durability: TierDurability, space: Space, usable: int, *, current: bool
) -> SchemeChoice:
    pool = placed.pool
    return SchemeChoice(
        site=pool.site,
        tier=pool.tier.name,
        scheme=pool.tier.scheme,
        current=current,
        raw_bytes=sum(slot.disk.size for slot in pool.present),
        space=space,
        usable_bytes=usable,
        survives=_survives(placed),
        one_group=durability.one_group,
        any_group=durability.any_group,
        rebuild_bytes=durability.repair.written_bytes,
        rebuild_read_bytes=durability.repair.read_bytes,
        repair_days=durability.repair_days,
        code=pool.tier.code,
    )


def _survives(placed: PlacedGroups) -> tuple[tuple[str, int], ...]:
    pool, parity = placed.pool, placed.tier.scheme.m
    of_domain = {parent.domain: dict(parent.domain.labels) for parent in pool.instances}
    labels = [of_domain[slot.domain] for slot in pool.slots]
    values: dict[str, set[str]] = {}
    for owner in pool.owners.values():
        for kind, value in owner.domain.labels:
            values.setdefault(kind, set()).add(value)
    survived = [("disk", parity)]
    for kind in sorted(values, key=lambda kind: (-len(values[kind]), kind)):
        numbers = {value: number for number, value in enumerate(values[kind])}
        value_of_disk = np.array([numbers.get(each.get(kind, ""), -1) for each in labels], np.int32)
        survived.append((kind, _most_survived(value_of_disk[placed.table.rows], parity)))
    return tuple(survived)


def _most_survived(rows: NDArray[np.int32], parity: int) -> int:
    """Return how many values may fail, whichever they are, with no row losing over `parity`.

    A member whose value is -1 lacks the label and never fails with one.
    """
    rows = np.sort(rows, axis=1)
    shares = np.zeros(rows.shape, np.int8)  # At the end of each run of one value, its length.
    shares[:, 0] = 1
    for column in range(1, rows.shape[1]):
        same = rows[:, column] == rows[:, column - 1]
        shares[:, column] = 1 + shares[:, column - 1] * same
        shares[same, column - 1] = 0
    shares[rows < 0] = 0
    heaviest_first = np.sort(shares, axis=1)[:, ::-1][:, :parity]
    return int((heaviest_first.cumsum(axis=1).max(axis=0) <= parity).sum())
