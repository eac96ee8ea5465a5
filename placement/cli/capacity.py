"""`stripeplan capacity`: how much fits, and where the rest of the raw space goes."""

from typing import Annotated

import typer

from placement.cli.files import read_topology
from placement.cli.findings import (
    Table,
    capacity_table,
    refusal_lines,
    roughness_lines,
    stranding_lines,
)
from placement.cli.options import AsJson, TopologyFile
from placement.cli.planning import finish, show, show_section
from placement.cli.terminal import echo, print_json, progress
from placement.topology.sizes import format_size

SHARES = {
    "usable": "usable_bytes",
    "parity": "parity_bytes",
    "overhead": "overhead_bytes",
    "stranded": "stranded_bytes",
    "idle": "idle_bytes",
    "already used": "used_bytes",
}


def command(
    file: TopologyFile,
    reserve: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DOMAIN",
            help="Leave a domain empty, as rack=r1; or the costliest of a kind, as host. "
            "May be repeated.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how many bytes of large objects fit.

    Every chain is run until there is no room. The bound is the most that any placement could store
    under the same domain rules and overheads.

    Example:
      stripeplan capacity cluster.yaml --reserve host
    """
    from placement.capacity import capacity, to_data

    topology = read_topology(file)
    with progress("Filling") as report:
        answer = capacity(topology, reserve or (), progress=report)
    if as_json:
        print_json(to_data(answer))
    else:
        show(capacity_table(answer))
        echo("", "Where the raw space goes")
        rows = [
            (tier.site, tier.tier, *(format_size(getattr(tier, name)) for name in SHARES.values()))
            for tier in answer.tiers
        ]
        show(Table(("site", "tier", *SHARES), rows, tuple(SHARES)))
        held = [f"{t.site}/{t.tier}: {', '.join(t.reserved)}" for t in answer.tiers if t.reserved]
        show_section("In reserve", held)
        for tier in answer.tiers:
            show_section(f"Stranded in {tier.site}/{tier.tier}", stranding_lines(tier))
        show_section("Only a rough figure", roughness_lines(answer))
        title = "Refused, with the reserve out of service" if held else "Refused"
        show_section(title, refusal_lines(answer.refusals))
    finish(answer.refusals)
