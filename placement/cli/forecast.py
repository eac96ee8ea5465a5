"""`stripeplan forecast`: when each tier is full, and what to buy."""

from typing import Annotated

from placement.cli import capacity_options as shared
from placement.cli import space_text
from placement.cli.app import exit_if_refused
from placement.cli.formatting import refusal_lines
from placement.cli.inputs import read_topology
from placement.cli.options import AsJson, TopologyFile, option
from placement.cli.terminal import echo, print_json, print_section, print_table, progress, say
from placement.topology import InputError


def command(
    file: TopologyFile,
    growth: shared.Growths = None,
    last: shared.Last = None,
    like: shared.Like = None,
    reserve: Annotated[
        list[str] | None,
        option("DOMAIN", "As in capacity, or none. May be repeated.  [default: host]"),
    ] = None,
    max_fill: shared.MaxFill = shared.FORECAST_FILL,
    object_size: shared.ObjectSize = None,
    as_json: AsJson = False,
) -> None:
    """Show when each tier is full, and what to buy.

    With --last and --like it finds the fewest hosts to add, and their racks. The exit status is 1
    if no number of such hosts will do.

    Example:
      stripeplan forecast cluster.yaml --growth 10TiB/month
      stripeplan forecast cluster.yaml --growth 40%/year --last 3years --like n1
    """
    from placement.capacity import forecast, to_data

    if not growth:
        raise InputError("give a growth rate, like --growth 10TiB/month or --growth 40%/year")
    shared.require_together(last, like)
    topology = read_topology(file)
    with progress("Filling") as report:
        answer = forecast(
            topology,
            shared.growth_by_tier(topology, growth),
            last=last,
            like=like,
            reserve=shared.reserves(reserve),
            max_fill=shared.share("--max-fill", max_fill),
            object_size=shared.object_mix(object_size),
            progress=report,
        )
    if as_json:
        print_json(to_data(answer))
    else:
        print_table(*space_text.forecast_table(answer))
        echo()
        say(space_text.forecast_assumptions(answer))
        print_section("To add", space_text.purchase_lines(answer))
        print_section("Refused", refusal_lines(answer.refusals))
    exit_if_refused(answer.refusals or any(each.short for each in answer.purchases))
