"""Renders the report's page."""

from __future__ import annotations

from importlib.resources import files

from placement.capacity import Capacity
from placement.capacity.study import Study
from placement.cli import findings, report_pictures
from placement.topology import Topology
from placement.topology.sizes import format_size
from placement.topology.wording import counted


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
        shares=findings.SHARES,
        bandwidth=bandwidth,
        survived=[kind for kind in kinds if kind not in fatal and found.sweep.groups],
        fatal=[kind for kind in kinds if kind in fatal],
        inventory=report_pictures.inventory(topology),
        shelves=[report_pictures.shelves(topology, tier) for tier in found.capacity.tiers],
        grids=report_pictures.grids(topology),
    )
