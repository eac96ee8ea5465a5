"""`stripeplan capacity`: how much fits, and where the rest of the raw space goes."""

from typing import Annotated

from placement.cli import capacity_options as shared
from placement.cli import formatting, space_text
from placement.cli.app import exit_if_refused
from placement.cli.inputs import read_topology
from placement.cli.options import AsJson, TopologyFile, option
from placement.cli.terminal import echo, print_json, print_section, print_table, progress, say


def command(
    file: TopologyFile,
    reserve: Annotated[
        list[str] | None,
        option(
            "DOMAIN",
            "Keep room to lose a domain, as rack=r1; or the costliest of a kind, as host. "
            "May be repeated.",
        ),
    ] = None,
    max_fill: shared.MaxFill = "100%",
    object_size: shared.ObjectSize = None,
    as_json: AsJson = False,
) -> None:
    """Show each tier's total, used and remaining bytes of objects.

    Every chain is run until there is no room. The bound is the most that any placement could store
    under the same domain rules and overheads.

    Example:
      stripeplan capacity cluster.yaml --reserve host --max-fill 85%
    """
    from placement.capacity import capacity, to_data

    topology = read_topology(file)
    with progress("Filling") as report:
        answer = capacity(
            topology,
            shared.reserves(reserve) or (),
            max_fill=shared.share("--max-fill", max_fill),
            object_size=shared.object_mix(object_size),
            progress=report,
        )
    if as_json:
        print_json(to_data(answer))
    else:
        print_table(*space_text.capacity_table(answer))
        echo()
        say(space_text.capacity_assumptions(answer))
        for table in space_text.share_table(answer), space_text.extremes_table(answer):
            echo()
            print_table(*table)
        for name, tier in formatting.places(answer.tiers):
            limits = space_text.reserve_lines(tier, answer.max_fill) + space_text.limit_lines(tier)
            print_section(f"Limits of {name}", limits)
            print_section(f"Stranded in {name}", space_text.stranding_lines(tier))
        held = any(tier.reserved for tier in answer.tiers)
        title = "Refused, with the reserve out of service" if held else "Refused"
        print_section(title, formatting.refusal_lines(answer.refusals))
    exit_if_refused(answer.refusals)
