"""Positions: the places that instances and disks fill, which outlast whoever fills them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from placement.topology.order import natural_key

if TYPE_CHECKING:
    from placement.topology.values import Instance, Topology


@frozen(cache_hash=True)
class Position:
    """A disk's place, or with no subdomain an instance's. It means the same on every site."""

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
    numbered = len(topology.sites) == 1 and replication_factor(topology) > 1
    # Two live replicas on one site are told apart by number, however many sites there are.
    replicas = Counter((each.site, each.replicaset) for each in topology.live_instances)
    return [
        Position(
            each.replicaset,
            each.number if numbered or replicas[each.site, each.replicaset] > 1 else None,
        )
        for each in topology.instances
    ]


def holders(
    topology: Topology, site: str, positions: Sequence[Position] = ()
) -> dict[Position, Instance]:
    """Return a site's positions in order (P2). A vacant one keeps its expelled instance (P3).

    A running cluster passes the `positions` that its instances were given when they joined.
    """
    claims = [
        claim
        for claim in zip(positions or instance_positions(topology), topology.instances, strict=True)
        if claim[1].site == site
    ]
    # The last claim on a position wins: a live instance's, or else the latest name's.
    claims.sort(
        key=lambda claim: (
            natural_key(claim[0].replicaset),
            -1 if claim[0].number is None else claim[0].number,
            claim[1].state != "expelled",
            natural_key(claim[1].name),
            repr(claim[1].domain) + repr(sorted(disk.bay for disk in claim[1].disks))
            if claim[1].state == "expelled"
            else "",
        )
    )
    return dict(claims)
