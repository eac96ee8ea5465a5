"""Positions. An instance or a disk that replaces another one takes over its position."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from placement._util.order import natural_key
from placement.topology.values import Instance, Topology


@frozen(cache_hash=True)
class Position:
    """The position of a disk, or of an instance if there is no subdomain. Sites share positions."""

    replicaset: str
    number: int | None = None
    subdomain: str = ""

    def __str__(self) -> str:
        number = "" if self.number is None else f"_{self.number}"
        return f"{self.replicaset}{number}" + (f"/{self.subdomain}" if self.subdomain else "")


def replication_factor(topology: Topology) -> int:
    """Return the number of instances in a complete replicaset."""
    sizes = Counter(instance.replicaset for instance in topology.live_instances)
    return topology.replication_factor or max(sizes.values(), default=1)


def instance_positions(topology: Topology) -> list[Position]:
    """Return each instance's position, in the order of `topology.instances` (P1)."""
    return _positions(topology, topology.instances)


def _positions(topology: Topology, instances: Sequence[Instance]) -> list[Position]:
    """Return the positions of all the instances of one or more sites."""
    numbered = len(topology.sites) == 1 and replication_factor(topology) > 1
    # Two live replicas on one site are told apart by number, however many sites there are.
    replicas = Counter(
        (each.site, each.replicaset) for each in instances if each.state != "expelled"
    )
    return [
        Position(
            each.replicaset,
            each.number if numbered or replicas[each.site, each.replicaset] > 1 else None,
        )
        for each in instances
    ]


def holders(
    topology: Topology, site: str, positions: Sequence[Position] = ()
) -> dict[Position, Instance]:
    """Return the instance in each of a site's positions, in order (P2).

    A position with no live instance has the instance that was expelled from it (P3).
    A running cluster passes the `positions` that its instances were given when they joined.
    """
    instances: Sequence[Instance] = topology.instances
    if not positions:
        instances = [instance for instance in instances if instance.site == site]
        positions = _positions(topology, instances)
    entries = [entry for entry in zip(positions, instances, strict=True) if entry[1].site == site]
    # `dict` keeps a position's last entry: the live instance, or the expelled one that sorts last.
    entries.sort(
        key=lambda entry: (
            natural_key(entry[0].replicaset),
            -1 if entry[0].number is None else entry[0].number,
            entry[1].state != "expelled",
            natural_key(entry[1].name),
            repr(entry[1].domain) + repr(sorted(disk.bay for disk in entry[1].disks))
            if entry[1].state == "expelled"
            else "",
        )
    )
    return dict(entries)
