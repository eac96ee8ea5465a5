"""Lays out the report's pictures: disks by failure domain, and groups on a grid."""

from collections import Counter
from collections.abc import Iterator, Sequence

from attrs import frozen

from placement._util.order import grouped, natural_key
from placement._util.sizes import format_size
from placement._util.wording import some_of
from placement.capacity import DiskSpace, TierCapacity
from placement.cli.formatting import TextTable
from placement.groups import Group, Member, plan
from placement.topology import Instance, Topology

MOST_ROWS = 18
MOST_COLUMNS = 48
_GROUPS_PER_CHAIN = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@frozen
class GridCell:
    """The members of a group in one column. `kind` is `data`, `parity` or `both`."""

    text: str
    kind: str
    off_position: bool
    disks: str


@frozen
class GroupGrid:
    """Some groups of one tier and site. Columns are disks, or failure domains if disks are many."""

    site: str
    tier: str
    by_disk: bool
    owners: int
    domains: list[tuple[str, list[str]]]
    rows: list[tuple[Group, list[GridCell | None]]]


def domain_name(instance: Instance) -> str:
    """Name an instance's domain, with the host last."""
    pairs = sorted(instance.domain, key=lambda pair: pair[0] == "host")
    return " ".join(value for _, value in pairs) or instance.name


def inventory(topology: Topology) -> TextTable:
    """List the failure domains, with one row for those that have the same disks."""
    domains = grouped(topology.live_instances, lambda each: (each.site, domain_name(each)))
    alike: dict[tuple[str, int, str], list[str]] = {}
    for site, name in sorted(domains, key=lambda key: (key[0], natural_key(key[1]))):
        instances = domains[site, name]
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
    rows = [
        (site, f"{len(names):,}", some_of(names, 4), str(instances), listing or "none")
        for (site, instances, listing), names in alike.items()
    ]
    headers = ("site", "domains", "names", "instances in each", "disks in each")
    return TextTable(headers, rows, ("domains", "instances in each"))


def disks_by_domain(
    topology: Topology, tiers: Sequence[TierCapacity]
) -> Iterator[list[tuple[str, list[DiskSpace]]]]:
    """Yield each tier's disks by failure domain."""
    domains = {instance.name: domain_name(instance) for instance in topology.live_instances}
    for tier in tiers:
        found = grouped(tier.disks, lambda each: domains[each.disk.instance])
        yield sorted(found.items(), key=lambda entry: natural_key(entry[0]))


def grids(topology: Topology) -> list[GroupGrid]:
    """Picture the first groups of every tier and site that has any."""
    planned = plan(topology, groups=_GROUPS_PER_CHAIN).groups
    places = grouped(planned, lambda group: (group.site, group.tier))
    sites = grouped(topology.live_instances, lambda instance: instance.site)
    return [
        _grid(sites[site], groups, topology.tier(tier).scheme.k)
        for (site, tier), groups in sorted(places.items())
    ]


def _grid(instances: Sequence[Instance], groups: Sequence[Group], k: int) -> GroupGrid:
    site, tier = groups[0].site, groups[0].tier
    domains = {instance.name: domain_name(instance) for instance in instances}
    bays = {
        Member(instance.name, disk.name): disk.subdomain
        for instance in instances
        for disk in instance.disks
        if disk.tier == tier
    }
    by_disk = len(bays) <= MOST_COLUMNS or groups[0].layout == "instance"
    # A column is one disk of a failure domain, or the whole domain if there are too many disks.
    column_of = {disk: (domains[disk.instance], disk if by_disk else None) for disk in bays}
    owners = list(dict.fromkeys(group.owner for group in groups))
    # Owners are sampled at uneven steps. At a fixed step they could all use the same hosts.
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

    def cell(group: Group, column: tuple[str, Member | None]) -> GridCell | None:
        here = [i for i, member in enumerate(group.members) if column_of[member] == column]
        if not here:
            return None
        disks = [group.members[i] for i in here]
        text = str(here[0]) if by_disk else bays[disks[0]][:2]
        return GridCell(
            text=text if len(here) == 1 else f"\N{MULTIPLICATION SIGN}{len(here)}",
            kind="data" if here[-1] < k else "parity" if here[0] >= k else "both",
            off_position=any(i in group.off_position for i in here),
            disks=", ".join(map(str, disks)),
        )

    rows = [(group, [cell(group, column) for column in ordered]) for group in shown]
    return GroupGrid(site, tier, by_disk, len(owners), list(heads.items()), rows)
