"""Fails every domain of a cluster in turn, to find the worst."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from attrs import frozen

from placement.capacity.changes import (
    DEFAULT_BANDWIDTH,
    Effect,
    effect,
    parse_bandwidth,
    refusals_now,
)
from placement.capacity.damage import Damage, added_by_losing, assess, conditions, total
from placement.capacity.domains import FailureDomain, every_domain, with_states
from placement.capacity.stock import Stock, fillings, stocks_in
from placement.capacity.work import Progress, part, run_all
from placement.groups.values import Member, Refusal
from placement.topology.errors import require_kind, whole_between
from placement.topology.values import Topology

if TYPE_CHECKING:
    from concurrent.futures import Executor


@frozen
class Failure:
    """The loss of one domain. Only the worst of each kind have their repairs played: `effect`."""

    kind: str
    name: str
    damage: Damage
    effect: Effect | None = None


@frozen
class Sweep:
    """Every single failure, by kind and the worst first, on `groups` that hold `stored_bytes`."""

    groups: int
    stored_bytes: int
    failures: tuple[Failure, ...]
    refusals: tuple[Refusal, ...]


def sweep(
    topology: Topology,
    *,
    worst: int = 1,
    fill: float | None = None,
    bandwidth: int | str = DEFAULT_BANDWIDTH,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Fail each disk, instance, host, rack or other labelled thing, and each of several sites.

    Failures rank by groups lost, unreadable and unwritable, then by bytes to rebuild. Repairs are
    played through for the `worst` of each kind, on the `executor` if there is one. `fill` and
    `bandwidth` are as in `what_if`.
    """
    require_kind("the topology", topology, Topology)
    worst = whole_between("worst", worst, 0)
    rate = parse_bandwidth(bandwidth)
    held = stocks_in(topology, fillings(topology), fill, part(progress, 0, 2))
    return sweep_stocks(topology, held, worst, rate, executor, part(progress, 1, 2))


def sweep_stocks(
    topology: Topology,
    held: Sequence[Stock],
    worst: int,
    rate: int,
    executor: Executor | None,
    progress: Progress | None,
) -> Sweep:
    """Sweep a topology's stocks, with repairs at `rate` bytes a second."""
    refused = refusals_now(topology)
    several_sites = len(topology.sites) > 1
    domains = [each for each in every_domain(topology) if each.kind != "site" or several_sites]
    damages = _assess_each(topology, held, domains, part(progress, 0, 2))
    ranked: list[int] = []
    played: list[int] = []
    for _, of_kind in groupby(range(len(domains)), key=lambda i: domains[i].kind):
        worst_first = sorted(of_kind, key=lambda i: _gravity(damages[i]), reverse=True)
        ranked += worst_first
        played += worst_first[:worst]
    # A host with one instance, say, is the same failure under two names.
    distinct = list(dict.fromkeys(domains[i].disks for i in played))
    outcomes = run_all(
        partial(_play, topology, held, refused, rate), distinct, executor, part(progress, 1, 2)
    )
    by_disks = dict(zip(distinct, outcomes, strict=True))
    effects = {i: by_disks[domains[i].disks] for i in played}
    return Sweep(
        groups=sum(stock.groups for stock in held),
        stored_bytes=sum(stock.stored_bytes for stock in held),
        failures=tuple(
            Failure(domains[i].kind, domains[i].name, damages[i], effects.get(i)) for i in ranked
        ),
        refusals=refused,
    )


def _gravity(damage: Damage) -> tuple[int, ...]:
    return damage.lost, damage.unreadable, damage.unwritable, damage.rebuild_bytes


def _assess_each(
    topology: Topology,
    held: Sequence[Stock],
    domains: Sequence[FailureDomain],
    progress: Progress | None,
) -> list[Damage]:
    usual = [conditions(stock, topology) for stock in held]
    untouched = total(map(assess, held, usual))
    places = {
        disk: (number, index)
        for number, stock in enumerate(held)
        for index, disk in enumerate(stock.pool_disks)
    }

    def damage_of(domain: FailureDomain) -> Damage:
        hit: dict[int, list[int]] = {}
        for disk in domain.disks:
            number, index = places[disk]
            hit.setdefault(number, []).append(index)
        added = (added_by_losing(held[n], usual[n], np.array(disks)) for n, disks in hit.items())
        return total([untouched, *added])

    return run_all(damage_of, domains, None, progress)


def _play(
    topology: Topology,
    held: Sequence[Stock],
    refused: Sequence[Refusal],
    bandwidth: int,
    disks: Sequence[Member],
) -> Effect:
    after = with_states(topology, dict.fromkeys(disks, "failed"))
    return effect(topology, held, refused, after, bandwidth)
