"""Renders the report's page."""

from importlib.resources import files

from placement._util.sizes import format_size
from placement._util.wording import counted
from placement.capacity import Capacity, Space
from placement.capacity.report import ReportAnswers
from placement.cli import formatting, space_text
from placement.cli.report import pictures, plots
from placement.topology import Topology


def _by_tier(answer: Capacity | None) -> dict[str, Space]:
    """Every site holds a whole copy, so a tier takes what its fullest site does."""
    tiers = sorted(answer.tiers if answer else (), key=lambda t: (t.tier, -t.usable_bytes))
    return {each.tier: each.space for each in tiers}


def render(topology: Topology, found: ReportAnswers, title: str) -> str:
    """Return the page. The template escapes everything, so names stay text."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(size=format_size, counted=counted)
    template = files("placement.cli.report").joinpath("page.html").read_text(encoding="utf-8")
    kinds = dict.fromkeys(failure.kind for failure in found.sweep.failures)
    kinds.pop("site", None)  # No site's copy outlives the site.
    fatal = {failure.kind for failure in found.sweep.failures if failure.damage.lost}
    return environment.from_string(template).render(
        title=title,
        topology=topology,
        found=found,
        formatting=formatting,
        space_text=space_text,
        spaces=_by_tier(found.capacity),
        reserved_spaces=_by_tier(found.reserved),
        plots=plots.forecast_plots(found.forecast) if found.forecast else [],
        survived=[kind for kind in kinds if kind not in fatal and found.sweep.groups],
        fatal=[kind for kind in kinds if kind in fatal],
        inventory=pictures.inventory(topology),
        disks_by_domain=list(pictures.disks_by_domain(topology, found.capacity.tiers)),
        grids=pictures.grids(topology),
    )
