"""`stripeplan durability`: how likely the loss of data is."""

from typing import Annotated

from attrs import evolve

from placement.cli import capacity_options as shared
from placement.cli import formatting
from placement.cli.app import exit_if_refused
from placement.cli.inputs import read_topology
from placement.cli.options import AsJson, argument, option
from placement.cli.terminal import echo, print_json, print_section, print_table, progress, say
from placement.topology import InputError


def command(
    file: Annotated[
        str | None, argument("[FILE]", "A topology, for the risk of the whole cluster.")
    ] = None,
    scheme: Annotated[
        str | None, option("K+M", "The scheme, in place of the topology's own.")
    ] = None,
    afr: shared.Afr = shared.AFR,
    repair_days: shared.RepairDays = None,
    detect_hours: shared.DetectHours = shared.DETECT_HOURS,
    bandwidth: shared.Bandwidth = shared.BANDWIDTH,
    network: shared.Network = shared.NETWORK,
    scatter: shared.Scatter = None,
    code: shared.Code = None,
    model: shared.ModelName = shared.MODEL,
    failures: Annotated[
        list[int] | None,
        option("F", "Disks that fail together. May be repeated.  [default: m+1 to m+3]"),
    ] = None,
    fill: shared.Fill = None,
    trials: Annotated[
        int, option("N", "Draws, where the ways to fail are too many to count.")
    ] = 20_000,
    seed: Annotated[int, option("N", "The seed of those draws.")] = 0,
    jobs: shared.Jobs = 1,
    as_json: AsJson = False,
) -> None:
    """Show how likely the loss of data is.

    A scheme alone gives the risk of one group. A topology adds that of the whole cluster, and the
    chance that disks which fail together lose data.

    Example:
      stripeplan durability --scheme 17+3 --afr 0.00405 --repair-days 6.5
      stripeplan durability cluster.yaml --failures 3 --failures 6
    """
    from placement.capacity import durability, group_risk, to_data, with_scheme
    from placement.capacity.models import DEFAULT_REPAIR_DAYS

    assumed = shared.assumptions(afr, repair_days, model, detect_hours, bandwidth, network)
    if file is None:
        if scheme is None:
            raise InputError("give a topology file, a scheme such as --scheme 4+2, or both")
        if failures or fill or scatter or code:
            raise InputError(
                "--failures, --fill, --scatter and --code concern a cluster; give a topology file"
            )
        assumed = evolve(assumed, repair_days=repair_days or DEFAULT_REPAIR_DAYS)
        one = group_risk(scheme, assumed)
        if as_json:
            print_json(to_data(one) | {"assumptions": to_data(assumed)})
        else:
            say(
                f"Loss of one {scheme} group: {formatting.risk_words(one)}",
                formatting.model_line(assumed),
            )
        return

    topology = read_topology(file)
    if scheme is not None:
        topology = with_scheme(topology, scheme)
    topology = shared.with_settings(topology, scatter=scatter, code=code)
    with shared.workers(jobs) as pool, progress("Failing disks") as report:
        answer = durability(
            topology,
            assumed,
            failures=failures or None,
            fill=shared.fill_share(fill),
            trials=trials,
            seed=seed,
            executor=pool,
            progress=report,
        )
    if as_json:
        tiers_with_disks = {disk.tier for each in topology.live_instances for disk in each.disks}
        risks = [tier.one_group for tier in answer.tiers]
        unplanned = tiers_with_disks - {tier.tier for tier in answer.tiers}
        risks += [group_risk(topology.tier(name).scheme, assumed) for name in unplanned]
        print_json(to_data(min(risks, key=lambda risk: risk.nines)) | to_data(answer))
    else:
        if cluster := answer.cluster:
            whose = "on any site" if len(topology.sites) > 1 else "in the cluster"
            say(
                f"Loss of any group {whose}: {formatting.risk_words(cluster)}",
                formatting.model_line(assumed, answer.holdings),
                *shared.settings_lines(scatter=scatter, code=code),
            )
            echo()
            print_table(*formatting.risk_table(answer))
            echo("", "Chance of loss when disks fail together")
            print_table(*formatting.burst_table(answer))
        print_section(
            "Notes",
            formatting.new_disk_lines(answer) + formatting.holding_warnings(answer.holdings),
        )
        print_section("Refused", formatting.refusal_lines(answer.refusals))
    exit_if_refused(answer.refusals)
