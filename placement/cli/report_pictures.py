"""Lays out the report's pictures: disks on shelves, and groups on a grid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from placement.capacity import DiskSpace, TierCapacity
from placement.cli.findings import Table
from placement.groups import Group, Member, plan
from placement.topology import Instance, Topology
from placement.topology.order import natural_key
from placement.topology.sizes import format_size
from placement.topology.wording import some_of

MOST_ROWS = 18
MOST_COLUMNS = 48
_GROUPS_PER_CHAIN = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@frozen
class Cell:
    """The members of a group in one column. `kind` is `data`, `parity` or `both`."""

    text: str
    kind: str
    off_position: bool
    disks: str


@frozen
class Grid:
    """Some groups of one tier and site. Columns are disks, or whole machines if disks are many."""

    site: str
    tier: str
    by_disk: bool
    owners: int
    machines: list[tuple[str, list[str]]]
    rows: list[tuple[Group, list[Cell | None]]]


def machine(instance: Instance) -> str:
    """Name an instance's domain, with the host last."""
    pairs = sorted(instance.domain, key=lambda pair: pair[0] == "host")
    return " ".join(value for _, value in pairs) or instance.name


def _machines(topology: Topology) -> dict[str, str]:
    return {instance.name: machine(instance) for instance in topology.live_instances}


def inventory(topology: Topology) -> Table:
    """Describe the machines, those that are alike in one row."""
    machines: dict[tuple[str, str], list[Instance]] = {}
    for instance in topology.live_instances:
        machines.setdefault((instance.site, machine(instance)), []).append(instance)
    alike: dict[tuple[str, int, str], list[str]] = {}
    for site, name in sorted(machines, key=lambda key: (key[0], natural_key(key[1]))):
        instances = machines[site, name]
        disks = Counter(
            f"{format_size(disk.size)} {disk.tier}"
            + "".join(f" ({s})" for s in (each.state, disk.state) if s not in ("online", "active"))
            for each in instances
            for disk in each.disks
        )
        listing = ", ".join(
            f"{disks[kind]} \N{MULTIPLICATION SIGN} {kind}" for kind in sorted(disks)
        )
        alike.setdefault((site, len(instances), listing), []).append(name)
    rows: list[tuple[str, ...]] = [
        (site, f"{len(names):,}", some_of(names, 4), str(instances), listing or "none")
        for (site, instances, listing), names in alike.items()
    ]
    headers = ("site", "domains", "names", "instances in each", "disks in each")
    return Table(headers, rows, ("domains", "instances in each"))


def shelves(topology: Topology, tier: TierCapacity) -> list[tuple[str, list[DiskSpace]]]:
    """Return a tier's disks by machine."""
    machines = _machines(topology)
    found: dict[str, list[DiskSpace]] = {}
    for disk in tier.disks:
        found.setdefault(machines[disk.disk.instance], []).append(disk)
    return sorted(found.items(), key=lambda shelf: natural_key(shelf[0]))


def grids(topology: Topology) -> list[Grid]:
    """Picture the first groups of every tier and site that has any."""
    places: dict[tuple[str, str], list[Group]] = {}
    for group in plan(topology, groups=_GROUPS_PER_CHAIN).groups:
        places.setdefault((group.site, group.tier), []).append(group)
    return [_grid(topology, groups) for _, groups in sorted(places.items())]


def _grid(topology: Topology, groups: Sequence[Group]) -> Grid:
    site, tier, machines = groups[0].site, groups[0].tier, _machines(topology)
    bays = {
        Member(instance.name, disk.name): disk.subdomain
        for instance in topology.live_instances
        if instance.site == site
        for disk in instance.disks
        if disk.tier == tier
    }
    by_disk = len(bays) <= MOST_COLUMNS or groups[0].layout == "instance"
    # A column is a machine, and one of its disks or none.
    column_of = {disk: (machines[disk.instance], disk if by_disk else None) for disk in bays}
    owners = list(dict.fromkeys(group.owner for group in groups))
    # Owners at a fixed step could keep time with the dealing, and all show the same hosts.
    scattered = sorted(range(len(owners)), key=lambda i: i * _GOLDEN_RATIO % 1)
    place = {owners[i]: i for i in scattered[:MOST_ROWS]}
    depth = MOST_ROWS // len(place)
    sample = [group for group in groups if group.owner in place and group.n < depth]
    columns = set(column_of.values())
    columns = columns if len(columns) <= MOST_COLUMNS else set()
    shown: list[Group] = []
    for group in sorted(sample, key=lambda group: place[group.owner]):
        wider = columns.union(map(column_of.__getitem__, group.members))
        if shown and len(wider) > MOST_COLUMNS:
            break
        columns = wider
        shown.append(group)

    ordered = sorted(columns, key=lambda column: tuple(natural_key(str(each)) for each in column))
    heads: dict[str, list[str]] = {}
    for name, disk in ordered:
        heads.setdefault(name, []).append(disk.disk if disk else "")
    k = topology.tier(tier).scheme.k

    def cell(group: Group, column: tuple[str, Member | None]) -> Cell | None:
        here = [i for i, member in enumerate(group.members) if column_of[member] == column]
        if not here:
            return None
        disks = [group.members[i] for i in here]
        text = str(here[0]) if by_disk else bays[disks[0]][:2]
        return Cell(
            text=text if len(here) == 1 else f"\N{MULTIPLICATION SIGN}{len(here)}",
            kind="data" if here[-1] < k else "parity" if here[0] >= k else "both",
            off_position=any(i in group.off_position for i in here),
            disks=", ".join(map(str, disks)),
        )

    rows = [(group, [cell(group, column) for column in ordered]) for group in shown]
    return Grid(site, tier, by_disk, len(owners), list(heads.items()), rows)
