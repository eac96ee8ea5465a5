"""`stripeplan schemes`: the schemes that a topology can hold, side by side."""

from typing import Annotated

from placement.cli import capacity_options as shared
from placement.cli import formatting
from placement.cli.app import exit_if_refused
from placement.cli.inputs import read_topology
from placement.cli.options import AsJson, TopologyFile, option
from placement.cli.terminal import echo, print_json, print_section, print_table, progress, say


def command(
    file: TopologyFile,
    scheme: Annotated[
        list[str] | None,
        option("K+M", "A scheme to try. May be repeated.  [default: the common ones]"),
    ] = None,
    afr: shared.Afr = shared.AFR,
    repair_days: shared.RepairDays = None,
    detect_hours: shared.DetectHours = shared.DETECT_HOURS,
    bandwidth: shared.Bandwidth = shared.BANDWIDTH,
    network: shared.Network = shared.NETWORK,
    scatter: shared.Scatter = None,
    code: shared.Code = None,
    model: shared.ModelName = shared.MODEL,
    fill: shared.Fill = None,
    jobs: shared.Jobs = 1,
    as_json: AsJson = False,
) -> None:
    """Compare the schemes that a topology can hold.

    Each is planned afresh on empty disks, and instances are split where it allows them fewer disks.
    The exit status is 1 if the topology's own scheme, or one that you name, does not fit.

    Example:
      stripeplan schemes cluster.yaml
      stripeplan schemes cluster.yaml --scheme 6+3 --scheme 9+3 --afr 1.5%
    """
    from placement.capacity import schemes, to_data

    topology = shared.with_settings(read_topology(file), scatter=scatter, code=code)
    assumed = shared.assumptions(afr, repair_days, model, detect_hours, bandwidth, network)
    with shared.workers(jobs) as pool, progress("Trying schemes") as report:
        answer = schemes(
            topology,
            scheme,
            assumed,
            fill=shared.fill_share(fill),
            executor=pool,
            progress=report,
        )
    refusals = [each.refusal for each in answer.unfit if each.current or scheme]
    if as_json:
        print_json(to_data(answer))
    else:
        for name, table in formatting.scheme_tables(answer):
            echo(f"Tier {name}")
            print_table(*table)
            echo()
        if answer.choices:
            settings = shared.settings_lines(scatter=scatter)
            say(formatting.SCHEME_KEY, formatting.model_line(assumed), *settings)
        print_section("Do not fit", formatting.unfit_lines(answer))
        print_section("Refused", formatting.refusal_lines(refusals))
    exit_if_refused(refusals)
