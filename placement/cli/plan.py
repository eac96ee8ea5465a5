"""`stripeplan plan`: the groups of a topology, what they survive, and what is refused."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from math import ceil
from operator import attrgetter
from typing import Annotated

import placement
from placement._util.order import grouped
from placement._util.sizes import format_size
from placement._util.wording import counted, some_of
from placement.cli.app import exit_if_refused
from placement.cli.inputs import read_topology
from placement.cli.options import AsJson, TopologyFile, option
from placement.cli.terminal import WIDTH, echo, padded, print_json, print_section, say, width_of
from placement.groups.values import Group, Plan, Refusal, Survival
from placement.topology import Scheme, Topology

LINES_ON_A_TERMINAL = 24
_PLACE = attrgetter("site", "tier")
_DATA, _PARITY = "  data    ", "  parity  "


def command(
    file: TopologyFile,
    groups: Annotated[int, option("N", "Groups to plan for each owner and tier.", min=1)] = 3,
    as_json: AsJson = False,
) -> None:
    """Show a topology's groups and what they survive.

    If anything is refused, the other groups are still printed and the exit status is 1.

    Example:
      stripeplan plan cluster.yaml --groups 4
    """
    topology = read_topology(file)
    plan = placement.plan(topology, groups=groups)
    if as_json:
        print_json(placement.groups.plan_to_data(plan))
    else:
        _print_plan(topology, plan)
    exit_if_refused(plan.refusals)


def _print_plan(topology: Topology, plan: Plan) -> None:
    places = grouped(plan.groups, _PLACE)
    _print_summary(topology, plan, places)
    print_section("Refused", map(_refusal, plan.refusals))
    print_section(
        "Missed checks (they matter only when a tier is added to a running cluster)",
        (f"{missed.tier}: {missed.message} [{missed.check}]" for missed in plan.missed_checks),
    )
    for (site, tier), groups in places.items():
        echo()
        say(f"Groups of {site}/{tier}", hang="  ")
        _print_groups(groups, topology.tier(tier).scheme)


def _print_summary(
    topology: Topology, plan: Plan, places: dict[tuple[str, str], list[Group]]
) -> None:
    sizes: dict[tuple[str, str], list[int]] = defaultdict(list)
    for instance in topology.live_instances:
        for disk in instance.disks:
            sizes[instance.site, disk.tier].append(disk.size)
    survival = grouped(plan.survival, _PLACE)
    if len(topology.sites) > 1:
        echo("Each site keeps its own full copy; what follows is about one copy.")
    for (site, tier), disks in sorted(sizes.items()):
        groups, scheme = places.get((site, tier), []), topology.tier(tier).scheme
        layout = f"{groups[0].layout} layout" if groups else "refused"
        sentences = [f"{counted(len(disks), 'disk')}, {format_size(sum(disks))} raw"]
        if groups:
            owners = counted(len({group.owner for group in groups}), "owner")
            off = sum(group.asymmetric for group in groups)
            sentences[0] += f"; {owners}, {counted(len(groups), 'group')}, {off:,} asymmetric"
            sentences += _survival(survival.get((site, tier), []), scheme.m, len(groups))
        say(f"{site}/{tier}: {scheme}, {layout}", hang="  ")
        say(*sentences, indent="  ", hang="  ")


def _survival(labels: list[Survival], parity: int, groups: int) -> Iterator[str]:
    losses = ["any one disk" if parity == 1 else f"any {parity} disks"]
    losses += [f"any one {each.label}" for each in labels if each.survives]
    yield f"every group survives the loss of {', or '.join(losses)}"
    for each in labels:
        if each.exposed:
            names = some_of([f"{owner} #{n}" for owner, n in each.exposed], 3)
            share = f"{len(each.exposed):,} of {counted(groups, 'group')}"
            yield f"{share} would not survive losing one {each.label}: {names}"
        elif not each.limited:
            yield f"later groups may not survive losing one {each.label}"


def _refusal(refusal: Refusal) -> str:
    owner = f", owner {refusal.owner}" if refusal.owner else ""
    return f"{refusal.site}/{refusal.tier}{owner}: {refusal.message} [{refusal.reason}]"


def _print_groups(groups: list[Group], scheme: Scheme) -> None:
    digits = len(str(scheme.width - 1))
    members = [_member_cells(group, digits) for group in groups]
    cell_width = max(width_of(cell) for cells in members for cell in cells) + 2
    most_columns = max(1, (WIDTH - len(_PARITY) + 2) // cell_width)
    # Rows of equal length read better than full rows and a short one.
    columns = ceil(scheme.k / ceil(scheme.k / most_columns))
    columns = max(columns, min(scheme.m, most_columns))
    lines: list[str] = []
    shown, on_a_terminal = 0, sys.stdout.isatty()
    for group, cells in zip(groups, members, strict=True):
        if on_a_terminal and len(lines) >= LINES_ON_A_TERMINAL:
            break
        shown += 1
        lines.append(f"{group.owner} #{group.n}")
        lines += _rows(_DATA, cells[: scheme.k], columns, cell_width)
        lines += _rows(_PARITY, cells[scheme.k :], columns, cell_width)
        if group.off_reason:
            lines.append(f"  * off its planned position: {group.off_reason}")
    if shown < len(groups):
        lines.append(f"... and {len(groups) - shown:,} more; pipe into `less` to see them all")
    echo(*lines)


def _member_cells(group: Group, digits: int) -> list[str]:
    names = [each.disk if group.layout == "instance" else str(each) for each in group.members]
    for fragment in group.off_position:
        names[fragment] += "*"
    return [f"{fragment:{digits}} {name}" for fragment, name in enumerate(names)]


def _rows(title: str, cells: list[str], columns: int, cell_width: int) -> Iterator[str]:
    for first in range(0, len(cells), columns):
        row = "".join(padded(cell, cell_width) for cell in cells[first : first + columns])
        yield ((" " * len(title) if first else title) + row).rstrip()
