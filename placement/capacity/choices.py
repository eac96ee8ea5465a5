"""Schemes side by side on the same disks."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from placement.capacity.filling import Filling
from placement.capacity.models import Assumptions, Risk
from placement.capacity.rescheme import with_scheme
from placement.capacity.risks import USUAL, tier_durability
from placement.capacity.stock import Stock, as_new, stock_in
from placement.capacity.work import Progress, run_all
from placement.groups.pool import Pool, pools
from placement.groups.values import Refusal
from placement.topology.tiers import Scheme, parse_scheme
from placement.topology.values import Topology

if TYPE_CHECKING:
    from concurrent.futures import Executor

COMMON_SCHEMES = (
    *("1+1", "2+1", "3+1"),
    *("1+2", "2+2", "3+2", "4+2", "6+2", "8+2"),
    *("3+3", "6+3", "8+3", "17+3"),
    *("8+4", "10+4", "12+4"),
)
_TRIALS = 4_000  # Enough for the nines to one decimal.


@frozen
class SchemeChoice:
    """One scheme for one tier on one site. `usable_bytes` is what fits on empty disks.

    `survives` says how many of each kind may fail at once, as in `("host", 2)`. Rebuilding the
    fullest disk writes `rebuild_bytes` and reads `rebuild_read_bytes`.
    """

    site: str
    tier: str
    scheme: Scheme
    current: bool
    raw_bytes: int
    usable_bytes: int
    survives: tuple[tuple[str, int], ...]
    one_group: Risk
    any_group: Risk
    rebuild_bytes: int
    rebuild_read_bytes: int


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
    assumptions: Assumptions = USUAL,
    *,
    fill: float | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Schemes:
    """Plan every tier afresh under its own scheme and each candidate, on the `executor` if any.

    The candidates are by default the common ones, from 1+1 to 17+3. Survival, risk and rebuild
    traffic are those of a cluster as full as `fill` says, as in `what_if`.
    """
    if candidates is None:
        candidates = COMMON_SCHEMES
    wanted = set(map(parse_scheme, [candidates] if isinstance(candidates, str) else candidates))
    sites: dict[str, list[str]] = {}
    for pool in pools(topology):
        sites.setdefault(pool.tier.name, []).append(pool.site)
    tasks = [
        (tier, scheme, sites[tier])
        for tier in sites
        for scheme in sorted({*wanted, topology.tier(tier).scheme}, key=lambda s: (s.m, s.k))
    ]
    attempt = partial(_try_on_sites, topology, as_new(topology), assumptions, fill)
    by_pool: dict[tuple[str, str], list[SchemeChoice | UnfitScheme]] = {}
    for answers in run_all(attempt, tasks, executor, progress):
        for place, answer in answers.items():
            by_pool.setdefault(place, []).append(answer)
    tried = [answer for place in sorted(by_pool) for answer in by_pool[place]]
    return Schemes(
        assumptions,
        tuple(each for each in tried if isinstance(each, SchemeChoice)),
        tuple(each for each in tried if isinstance(each, UnfitScheme)),
    )


def _try_on_sites(
    topology: Topology,
    emptied: Topology,
    assumptions: Assumptions,
    fill: float | None,
    task: tuple[str, Scheme, list[str]],
) -> dict[tuple[str, str], SchemeChoice | UnfitScheme]:
    tier, scheme, sites = task
    changed = with_scheme(emptied, scheme, tier)
    return {
        (site, tier): _try(topology, Pool(changed, site, changed.tier(tier)), assumptions, fill)
        for site in sites
    }


def _try(
    topology: Topology, pool: Pool, assumptions: Assumptions, fill: float | None
) -> SchemeChoice | UnfitScheme:
    site, tier, scheme = pool.site, pool.tier.name, pool.tier.scheme
    current = scheme == topology.tier(tier).scheme
    filling = Filling(pool).run()
    if filling.refusals:
        return UnfitScheme(scheme, current, filling.refusals[0])
    stock = stock_in(topology, filling, fill)
    durability = tier_durability(stock, assumptions, [], _TRIALS)
    fullest = int(stock.per_disk(stock.stripes).max()) * stock.fragment_bytes
    return SchemeChoice(
        site=site,
        tier=tier,
        scheme=scheme,
        current=current,
        raw_bytes=sum(seat.disk.size for seat in pool.seats if not seat.holder.vacant),
        usable_bytes=filling.usable_bytes,
        survives=_survives(pool, stock),
        one_group=durability.one_group,
        any_group=durability.any_group,
        rebuild_bytes=fullest,
        rebuild_read_bytes=fullest * scheme.k,
    )


def _survives(pool: Pool, stock: Stock) -> tuple[tuple[str, int], ...]:
    parity = pool.tier.scheme.m
    labels = [dict(seat.domain.labels) for seat in pool.seats]
    values: dict[str, set[str]] = {}
    for owner in pool.owners.values():
        for kind, value in owner.domain.labels:
            values.setdefault(kind, set()).add(value)
    survived = [("disk", parity)]
    for kind in sorted(values, key=lambda kind: (-len(values[kind]), kind)):
        numbers = {value: number for number, value in enumerate(values[kind])}
        of_disks = np.array([numbers.get(each.get(kind, ""), -1) for each in labels], np.int32)
        survived.append((kind, _most_survived(of_disks[stock.table.rows], parity)))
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
