"""All the answers that the report shows, computed from shared simulations."""

from __future__ import annotations

from concurrent.futures import Executor

from attrs import frozen

from placement.capacity._simulation.groups import place_in_cluster
from placement.capacity._simulation.packing import ObjectSize
from placement.capacity._simulation.progress import Progress, part
from placement.capacity.capacity import Capacity, capacity, filled_as_it_lies, tier_capacity
from placement.capacity.durability import Durability, durability_of
from placement.capacity.forecast import Forecast
from placement.capacity.models import Assumptions
from placement.capacity.schemes import COMMON_SCHEMES, TRIALS, Schemes, choice, compare
from placement.capacity.sweep import Sweep, sweep_groups
from placement.capacity.what_if import emptied
from placement.topology.values import Topology


@frozen
class ReportAnswers:
    """What the report shows. `reserved` is the capacity with a host in reserve, if any."""

    capacity: Capacity
    reserved: Capacity | None
    sweep: Sweep
    durability: Durability
    schemes: Schemes
    forecast: Forecast | None = None


def report_answers(
    topology: Topology,
    assumptions: Assumptions,
    fill: float | None = None,
    max_fill: float = 1.0,
    object_size: ObjectSize = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> ReportAnswers:
    """Return what `capacity`, `sweep`, `durability` and `schemes` would, each called by itself."""
    count = 6 if max_fill == 1 else 7
    steps = (part(progress, index, count) for index in range(count))
    cluster, simulations = place_in_cluster(topology, fill, 1, next(steps))

    def space(*reserve: str) -> Capacity:
        return capacity(
            topology, reserve, max_fill=max_fill, object_size=object_size, progress=next(steps)
        )

    filled = [filled_as_it_lies(topology, each) for each in simulations]
    refusals = tuple(refusal for each in filled for refusal in each.refusals)
    plain = Capacity(tuple(map(tier_capacity, filled)), refusals)
    limited = plain if (max_fill, object_size) == (1, None) else space()
    hosts = any("host" in instance.labels for instance in topology.live_instances)
    reserved = space("host") if hosts else None
    rates = assumptions.bandwidth, assumptions.network
    # Durability and schemes have no fill limit, so under one the sweep needs groups of its own.
    under = cluster if max_fill == 1 else place_in_cluster(topology, fill, max_fill, next(steps))[0]
    swept = sweep_groups(under, 1, rates, executor, next(steps))
    risks = durability_of(cluster.pools, assumptions, None, TRIALS, 0, executor, next(steps))
    risk_of, own = {(each.site, each.tier): each for each in risks.tiers}, []
    for simulation, placed, tier in zip(simulations, cluster.pools, plain.tiers, strict=True):
        empty = emptied(topology, simulation)
        if not empty.refusals and (risk := risk_of.get((tier.site, tier.tier))):
            own.append(choice(placed, risk, tier.space, empty.usable_bytes(), current=True))
    compared = compare(topology, COMMON_SCHEMES, assumptions, fill, own, executor, next(steps))
    return ReportAnswers(limited, reserved, swept, risks, compared)
