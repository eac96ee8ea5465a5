"""Fails every domain of a cluster in turn, to find the worst."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import groupby

import numpy as np
from attrs import frozen

from placement._util.errors import require_kind, whole_between
from placement.capacity._simulation.damage import (
    Damage,
    added_damage,
    assess,
    conditions_in,
    member_counts,
    total,
)
from placement.capacity._simulation.domains import FailureDomain, every_domain, with_states
from placement.capacity._simulation.groups import Holding, PlacedCluster, place_in_cluster
from placement.capacity._simulation.progress import Progress, part, run_all
from placement.capacity._simulation.traffic import DEFAULT_BANDWIDTH, DEFAULT_NETWORK
from placement.capacity.what_if import Effect, Rates, effect, parse_rates
from placement.groups.planning.pool import pools
from placement.groups.values import Member, Refusal
from placement.topology.values import Topology


@frozen
class Failure:
    """The loss of one domain. Only the worst of each kind have an `effect`, with repairs."""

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
    holdings: tuple[Holding, ...]


def sweep(
    topology: Topology,
    *,
    worst: int = 1,
    fill: float | None = None,
    max_fill: float = 1.0,
    bandwidth: int | str = DEFAULT_BANDWIDTH,
    network: int | str = DEFAULT_NETWORK,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Fail each disk, instance, host, rack or other labelled thing, and each of several sites.

    Failures rank by groups lost, unreadable and unwritable, then by bytes to rebuild. Repairs are
    simulated for the `worst` of each kind, on the `executor` if there is one. `fill`,
    `max_fill`, `bandwidth` and `network` are as in `what_if`.
    """
    require_kind("the topology", topology, Topology)
    worst = whole_between("worst", worst, 0)
    rates = parse_rates(bandwidth, network)
    cluster, _ = place_in_cluster(topology, fill, max_fill, part(progress, 0, 2))
    return sweep_groups(cluster, worst, rates, executor, part(progress, 1, 2))


def sweep_groups(
    cluster: PlacedCluster,
    worst: int,
    rates: Rates,
    executor: Executor | None,
    progress: Progress | None,
) -> Sweep:
    topology = cluster.topology
    several_sites = len(topology.sites) > 1
    domains = [each for each in every_domain(topology) if each.kind != "site" or several_sites]
    damages = _assess_each(cluster, domains, part(progress, 0, 2))
    ranked: list[tuple[FailureDomain, Damage]] = []
    simulated: list[FailureDomain] = []
    for _, of_kind in groupby(zip(domains, damages, strict=True), key=lambda each: each[0].kind):
        worst_first = sorted(of_kind, key=lambda each: _severity(each[1]), reverse=True)
        ranked += worst_first
        simulated += [domain for domain, _ in worst_first[:worst]]
    # A host with one instance, say, is the same failure under two names.
    distinct = list(dict.fromkeys(domain.disks for domain in simulated))
    lose = partial(_effect_of_losing, cluster, rates)
    outcomes = run_all(lose, distinct, executor, part(progress, 1, 2))
    by_disks = dict(zip(distinct, outcomes, strict=True))
    effects = {domain: by_disks[domain.disks] for domain in simulated}
    return Sweep(
        groups=sum(placed.groups for placed in cluster.pools),
        stored_bytes=sum(placed.stored_bytes for placed in cluster.pools),
        failures=tuple(Failure(d.kind, d.name, damage, effects.get(d)) for d, damage in ranked),
        refusals=cluster.refusals,
        holdings=cluster.holdings,
    )


def _severity(damage: Damage) -> tuple[int, ...]:
    return damage.lost, damage.unreadable, damage.unwritable, damage.rebuild_bytes


def _assess_each(
    cluster: PlacedCluster, domains: Sequence[FailureDomain], progress: Progress | None
) -> list[Damage]:
    all_placed = cluster.pools
    usual = [conditions_in(placed, cluster.topology) for placed in all_placed]
    untouched = total(map(assess, all_placed, usual))
    counts = list(map(member_counts, all_placed, usual))
    places = {
        disk: (number, index)
        for number, placed in enumerate(all_placed)
        for index, disk in enumerate(placed.pool_disks)
    }

    def damage_of(domain: FailureDomain) -> Damage:
        hit: dict[int, list[int]] = {}
        for disk in domain.disks:
            number, index = places[disk]
            hit.setdefault(number, []).append(index)
        added = (
            added_damage(all_placed[n], usual[n], counts[n], np.array(disks))
            for n, disks in hit.items()
        )
        return total([untouched, *added])

    return run_all(damage_of, domains, None, progress)


def _effect_of_losing(cluster: PlacedCluster, rates: Rates, disks: Sequence[Member]) -> Effect:
    after = with_states(cluster.topology, dict.fromkeys(disks, "failed"))
    return effect(cluster, after, pools(after), rates)[0]
