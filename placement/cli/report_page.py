"""Gathers the report's answers and renders its page."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

from attrs import frozen

from placement.capacity import (
    Assumptions,
    Capacity,
    Durability,
    Schemes,
    Sweep,
    capacity,
    durability,
    schemes,
    sweep,
)
from placement.capacity.work import Progress, part
from placement.cli import findings, report_pictures
from placement.cli.capacity import SHARES
from placement.topology import Topology
from placement.topology.sizes import format_size
from placement.topology.wording import counted

if TYPE_CHECKING:
    from concurrent.futures import Executor


@frozen
class Study:
    """Every answer on the page. `reserved` is the capacity with a host in reserve, given hosts."""

    capacity: Capacity
    reserved: Capacity | None
    sweep: Sweep
    durability: Durability
    schemes: Schemes


def study(
    topology: Topology,
    assumptions: Assumptions,
    fill: float | None,
    bandwidth: str,
    executor: Executor | None,
    progress: Progress | None,
) -> Study:
    first, second, third, fourth, fifth = (part(progress, index, 5) for index in range(5))
    hosts = any("host" in instance.labels for instance in topology.live_instances)
    return Study(
        sweep=sweep(topology, fill=fill, bandwidth=bandwidth, executor=executor, progress=first),
        capacity=capacity(topology, progress=second),
        reserved=capacity(topology, "host", progress=third) if hosts else None,
        durability=durability(topology, assumptions, fill=fill, executor=executor, progress=fourth),
        schemes=schemes(topology, None, assumptions, fill=fill, executor=executor, progress=fifth),
    )


def _storable(answer: Capacity) -> int:
    """Every site holds a whole copy, so a tier takes as much as its smallest site."""
    by_tier: dict[str, list[int]] = {}
    for each in answer.tiers:
        by_tier.setdefault(each.tier, []).append(each.usable_bytes)
    return sum(map(min, by_tier.values()))


def render(topology: Topology, found: Study, title: str, bandwidth: str) -> str:
    """Return the page. The template escapes everything, so names stay text."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(size=format_size, storable=_storable, counted=counted)
    template = files("placement.cli").joinpath("report.html").read_text(encoding="utf-8")
    kinds = dict.fromkeys(failure.kind for failure in found.sweep.failures)
    kinds.pop("site", None)  # No site's copy outlives the site.
    fatal = {failure.kind for failure in found.sweep.failures if failure.damage.lost}
    return environment.from_string(template).render(
        title=title,
        topology=topology,
        found=found,
        findings=findings,
        shares=SHARES,
        bandwidth=bandwidth,
        survived=[kind for kind in kinds if kind not in fatal and found.sweep.groups],
        fatal=[kind for kind in kinds if kind in fatal],
        inventory=report_pictures.inventory(topology),
        shelves=[report_pictures.shelves(topology, tier) for tier in found.capacity.tiers],
        grids=report_pictures.grids(topology),
    )
