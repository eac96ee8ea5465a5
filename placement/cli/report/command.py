"""The options of `stripeplan report`, and where its page goes."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from attrs import evolve

from placement.cli import capacity_options as shared
from placement.cli import formatting
from placement.cli.app import exit_if_refused
from placement.cli.inputs import read_topology
from placement.cli.options import Force, OutputFile, TopologyFile, flag, option
from placement.cli.outputs import Output, check_outputs, write_outputs
from placement.cli.terminal import note, print_json, progress
from placement.topology import InputError

_EARLIER_REPORT = rb"(?s)\s*<!doctype html>.*?: capacity report</title>\s*<style>\s*:root \{"


def command(
    file: TopologyFile,
    output: OutputFile = "-",
    force: Force = False,
    title: Annotated[str | None, option("TEXT", "The heading.  [default: the file's name]")] = None,
    fill: shared.Fill = None,
    max_fill: Annotated[
        str | None,
        option("SHARE", "Fill no disk past this.  [default: 100%, or 85% with --growth]"),
    ] = None,
    object_size: shared.ObjectSize = None,
    growth: shared.Growths = None,
    last: shared.Last = None,
    like: shared.Like = None,
    afr: shared.Afr = shared.AFR,
    repair_days: shared.RepairDays = None,
    detect_hours: shared.DetectHours = shared.DETECT_HOURS,
    bandwidth: shared.Bandwidth = shared.BANDWIDTH,
    network: shared.Network = shared.NETWORK,
    model: shared.ModelName = shared.MODEL,
    jobs: shared.Jobs = 1,
    as_json: Annotated[
        bool, flag("--json", "Print the figures as JSON; -o still gets the page.")
    ] = False,
) -> None:
    """Write one HTML page to hand to a colleague.

    It shows the topology, groups on disks, the fill of each disk, the worst failures and the
    schemes, and with --growth a forecast. It loads nothing from anywhere.

    Example:
      stripeplan report cluster.yaml -o report.html --growth 10TiB/month
    """
    wants_page = output != "-" or not as_json
    if wants_page and not find_spec("jinja2"):
        raise InputError("the report needs an extra: pip install 'stripeplan[report]'")
    page = Output("--output", output, earlier=_EARLIER_REPORT)
    # The figures can take minutes, so a file that cannot be replaced is refused before them.
    check_outputs([page] * wants_page + [Output("--json", "-")] * as_json, [file], force)
    from placement.capacity import forecast, to_data
    from placement.capacity.report import report_answers
    from placement.cli.report.page import render

    topology = read_topology(file)
    assumed = shared.assumptions(afr, repair_days, model, detect_hours, bandwidth, network)
    limit = shared.share("--max-fill", max_fill or (shared.FORECAST_FILL if growth else "1"))
    mix, share, ahead = shared.object_mix(object_size), shared.fill_share(fill), None
    if growth:
        shared.require_together(last, like)
        rates = shared.growth_by_tier(topology, growth)
        ahead = forecast(topology, rates, last=last, like=like, max_fill=limit, object_size=mix)
    elif last or like:
        raise InputError("--last and --like concern a forecast; give --growth too")
    with shared.workers(jobs) as pool, progress("Simulating") as report:
        found = report_answers(topology, assumed, share, limit, mix, pool, report)
    found = evolve(found, forecast=ahead)
    if wants_page:
        heading = title or ("Cluster" if file == "-" else Path(file).stem)
        heading = os.fsencode(heading).decode(errors="replace")
        text = render(topology, found, heading)
        write_outputs([evolve(page, text=text)], [file], force)
    if as_json:
        print_json(to_data(found))
    for line in formatting.refusal_lines(found.capacity.refusals):
        note(f"refused: {line}")
    exit_if_refused(found.capacity.refusals)
