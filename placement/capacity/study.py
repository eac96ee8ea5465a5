"""Every answer about one topology, from as few fillings as will do."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from placement.capacity.changes import parse_bandwidth
from placement.capacity.choices import COMMON_SCHEMES, Schemes, compare
from placement.capacity.models import Assumptions
from placement.capacity.risks import Durability, durability_of
from placement.capacity.space import Capacity, account, capacity
from placement.capacity.stock import as_new, fillings, stocks_in
from placement.capacity.sweeps import Sweep, sweep_stocks
from placement.capacity.work import Progress, part
from placement.topology.values import Topology

if TYPE_CHECKING:
    from concurrent.futures import Executor


@frozen
class Study:
    """What the report shows. `reserved` is the capacity with a host in reserve, given hosts."""

    capacity: Capacity
    reserved: Capacity | None
    sweep: Sweep
    durability: Durability
    schemes: Schemes


def study(
    topology: Topology,
    assumptions: Assumptions,
    fill: float | None,
    bandwidth: int | str,
    executor: Executor | None,
    progress: Progress | None,
) -> Study:
    """Return what `capacity`, `sweep`, `durability` and `schemes` would, each called by itself."""
    steps = (part(progress, index, 6) for index in range(6))
    rate, emptied = parse_bandwidth(bandwidth), fillings(topology)
    held = stocks_in(topology, emptied, fill, next(steps))
    if as_new(topology) == topology:
        tiers = tuple(account(each.run()) for each in emptied)
        space = Capacity(tiers, tuple(refusal for each in emptied for refusal in each.refusals))
    else:
        space = capacity(topology, progress=next(steps))
    hosts = any("host" in instance.labels for instance in topology.live_instances)
    return Study(
        space,
        capacity(topology, "host", progress=next(steps)) if hosts else None,
        sweep_stocks(topology, held, 1, rate, executor, next(steps)),
        durability_of(held, assumptions, executor=executor, progress=next(steps)),
        compare(topology, COMMON_SCHEMES, assumptions, fill, emptied, executor, next(steps)),
    )
