"""`stripeplan what-if`: what a failure or a change does, or which single failure is the worst."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from placement._util.sizes import format_size
from placement._util.wording import counted
from placement.cli import capacity_options as shared
from placement.cli import formatting, space_text
from placement.cli.app import exit_if_refused
from placement.cli.inputs import read_topology
from placement.cli.options import AsJson, TopologyFile, argument, option
from placement.cli.terminal import echo, print_json, print_section, print_table, progress, say
from placement.topology import Topology

if TYPE_CHECKING:
    from placement.capacity import Holding, Sweep, WhatIf

COPIES_ELSEWHERE = "Each site holds its own copy: a group lost on one site is still on the others."
Domains = list[str] | None


def command(
    file: TopologyFile,
    second: Annotated[
        str | None, argument("[SECOND]", "The topology that the first one becomes.")
    ] = None,
    fail: Annotated[Domains, option("DOMAIN", "Loses its data for good.")] = None,
    offline: Annotated[Domains, option("DOMAIN", "Is out of reach, and keeps its data.")] = None,
    drain: Annotated[Domains, option("DOMAIN", "Hands its data over to other disks.")] = None,
    remove: Annotated[Domains, option("DOMAIN", "Leaves the topology, undrained.")] = None,
    fill: shared.Fill = None,
    max_fill: shared.MaxFill = "100%",
    bandwidth: shared.Bandwidth = shared.BANDWIDTH,
    network: shared.Network = shared.NETWORK,
    scatter: shared.Scatter = None,
    code: shared.Code = None,
    worst: Annotated[
        int, option("N", "Failures of each kind to show, if none is named.", min=1, max=100)
    ] = 1,
    jobs: shared.Jobs = 1,
    as_json: AsJson = False,
) -> None:
    """Show what a failure or a change does.

    A DOMAIN is disk=INSTANCE/DISK, instance=NAME, site=NAME or any label, such as host=n1 or
    site=ams,rack=r1. Options may be repeated, and all happen at once. With no change named, every
    single domain is failed in turn and the worst are shown.

    The exit status is 1 if the topology, after any change that you name, is refused.

    Example:
      stripeplan what-if cluster.yaml
      stripeplan what-if cluster.yaml --fail host=n1 --offline host=n2
      stripeplan what-if cluster.yaml larger.yaml
    """
    from placement.capacity import sweep, to_data, what_if

    def read(path: str) -> Topology:
        return shared.with_settings(read_topology(path), scatter=scatter, code=code)

    topology, share = read(file), shared.fill_share(fill)
    limit = shared.share("--max-fill", max_fill)
    rates = formatting.rates_words(*shared.rates(bandwidth, network))
    settings = shared.settings_lines(scatter=scatter, code=code)
    if limit < 1:
        settings.insert(0, formatting.fill_limit_line(limit))
    if not (second or fail or offline or drain or remove):
        with shared.workers(jobs) as pool, progress("Failing each domain") as report:
            swept = sweep(
                topology,
                worst=worst,
                fill=share,
                max_fill=limit,
                bandwidth=bandwidth,
                network=network,
                executor=pool,
                progress=report,
            )
        if as_json:
            print_json(to_data(swept))
        else:
            _print_sweep(swept, rates, settings, len(topology.sites))
        return exit_if_refused(swept.refusals)

    becomes = read(second) if second else None
    with progress("Repairing") as report:
        answer = what_if(
            topology,
            fail=fail or (),
            offline=offline or (),
            drain=drain or (),
            remove=remove or (),
            becomes=becomes,
            fill=share,
            max_fill=limit,
            bandwidth=bandwidth,
            network=network,
            progress=report,
        )
    if as_json:
        print_json(to_data(answer))
    else:
        _print_change(answer, rates, settings, limit)
    return exit_if_refused(answer.effect.refusals)


def _assumptions(holdings: Sequence["Holding"], rates: str) -> str:
    return f"Assumes {formatting.holding_words(holdings)}, and copying at {rates}."


def _print_sweep(swept: "Sweep", rates: str, settings: list[str], sites: int) -> None:
    if swept.groups:
        say(
            f"{counted(len(swept.failures), 'single failure')} tried on "
            f"{counted(swept.groups, 'group')}.",
            _assumptions(swept.holdings, rates),
            *settings,
        )
        echo()
        print_table(*formatting.sweep_table(swept))
        notes = [COPIES_ELSEWHERE] * (sites > 1) + formatting.holding_warnings(swept.holdings)
        print_section("Notes", notes)
        print_section("Afterwards", formatting.sweep_warnings(swept))
    print_section("Refused", formatting.refusal_lines(swept.refusals))


def _print_change(answer: "WhatIf", rates: str, settings: list[str], max_fill: float) -> None:
    effect = answer.effect
    numeric = ("groups", *formatting.DAMAGE)
    rows = [
        (name, f"{tier.groups:,}", *formatting.damage_cells(tier.damage))
        for name, tier in formatting.places(effect.tiers)
    ]
    print_table(("tier", *numeric), rows, numeric)
    echo()
    print_table(*space_text.change_table(answer.usable))
    echo()
    space = "Space is for whole stripes." if max_fill < 1 else formatting.FULL_DISKS
    say(f"{_assumptions(answer.holdings, rates)} {space}", *settings)
    notes = formatting.holding_warnings(answer.holdings)
    if effect.damage.lost:
        notes.append(f"The lost groups hold {format_size(effect.damage.lost_bytes)} of objects.")
        notes += [COPIES_ELSEWHERE] * (len({tier.site for tier in effect.tiers}) > 1)
    print_section("Notes", notes)
    repairs = formatting.repair_warnings(effect)
    if effect.limited_by:
        read = format_size(sum(tier.rebuild.read_bytes for tier in effect.tiers))
        written = format_size(sum(tier.rebuild.written_bytes for tier in effect.tiers))
        time = formatting.duration(effect.rebuild_seconds)
        busiest = f"The busiest disk moves {format_size(effect.busiest_bytes)}"
        if effect.busiest_host:
            busiest += f", and the busiest host {format_size(effect.busiest_host_bytes)} one way"
        repairs[:0] = [
            f"{time}, limited by {formatting.bottleneck(effect)}.",
            f"They read {read} and write {written}.",
            f"{busiest}.",
        ]
    print_section("Repairs", repairs)
    print_section("Balance", space_text.balance_lines(answer.usable))
    print_section("Refused before", formatting.refusal_lines(answer.refusals))
    print_section("New refusals", formatting.refusal_lines(effect.new_refusals))
