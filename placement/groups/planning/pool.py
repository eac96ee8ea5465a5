"""A pool is one tier's disk positions on one site, indexed for choosing among them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from attrs import Factory, define

from placement.groups.values import Layout, Member
from placement.topology.nesting import nesting_order
from placement.topology.positions import Position, holders
from placement.topology.tiers import Tier
from placement.topology.values import Disk, Instance, Pairs, Topology


@define(eq=False, repr=False)
class Enclosure:
    """The site, or a room, a rack or the like within it. `level` counts from the site's -1."""

    level: int
    parent: Enclosure | None = None
    children: list[Enclosure] = Factory(list)


@define(eq=False, repr=False, kw_only=True)
class Domain(Enclosure):
    """An instance domain. `path` has what encloses it, outermost first, and then itself."""

    labels: Pairs
    path: tuple[Enclosure, ...] = ()
    instances: list[InstanceSlot] = Factory(list)
    disk_domains: dict[str, int] = Factory(dict)  # By subdomain.

    @property
    def slots(self) -> Iterator[DiskSlot]:
        return (slot for parent in self.instances for slot in parent.slots)


@define(eq=False)
class InstanceSlot:
    """An instance's position and the instance in it, which is expelled if it is vacant."""

    rank: int
    position: Position
    instance: Instance
    domain: Domain
    slots: list[DiskSlot] = Factory(list)

    @property
    def vacant(self) -> bool:
        return self.instance.state == "expelled"


@define(eq=False, repr=False)
class DiskSlot:
    """A disk's position and the disk in it. Disks with one `disk_domain` fail together."""

    index: int
    position: Position
    member: Member
    disk: Disk
    parent: InstanceSlot
    domain: Domain
    disk_domain: int

    @property
    def weight(self) -> int:
        """The bytes that groups can have, by which it gets members (C8)."""
        return max(1, self.disk.size - self.disk.used)


class Pool:
    """The instances, disks and domains of one tier on one site, each in position order.

    A running cluster passes the slots that it has `kept` from this pool, by their instance's `id`.
    """

    def __init__(
        self,
        topology: Topology,
        site: str,
        tier: Tier,
        positions: Sequence[Position] = (),
        kept: Mapping[int, Sequence[DiskSlot]] = {},
    ) -> None:
        self.site = site
        self.tier = tier
        self.instances: list[InstanceSlot] = []
        self.slots: list[DiskSlot] = []
        domains: dict[Pairs, Domain] = {}
        for position, instance in holders(topology, site, positions).items():
            disks = [(s.position, s.member, s.disk) for s in kept.get(id(instance), ())]
            disks = disks or _disks_of(instance, position, tier)
            if not disks:
                continue
            labels = instance.domain
            domain = domains.get(labels) or domains.setdefault(labels, Domain(-1, labels=labels))
            parent = InstanceSlot(len(self.instances), position, instance, domain)
            self.instances.append(parent)
            domain.instances.append(parent)
            number = domain.disk_domains.setdefault  # A disk domain has its first slot's index.
            parent.slots = [
                DiskSlot(index, at, member, disk, parent, domain, number(at.subdomain, index))
                for index, (at, member, disk) in enumerate(disks, len(self.slots))
            ]
            self.slots += parent.slots

        # Only declared domains can take part in a spread group.
        self.domains = [domain for domain in domains.values() if domain.labels]
        self.root = Enclosure(-1)
        self.levels = self._nest()
        self.owners = {each.instance.name: each for each in self.instances if not each.vacant}
        self.layout = self._layout(len(topology.sites))

    @cached_property
    def present(self) -> list[DiskSlot]:
        """The slots that are not in a vacant position."""
        return [slot for owner in self.owners.values() for slot in owner.slots]

    @cached_property
    def used(self) -> list[int]:
        """The topology's `used` by slot. A vacant position holds nothing."""
        return [0 if slot.parent.vacant else slot.disk.used for slot in self.slots]

    @property
    def cells(self) -> list[list[DiskSlot]]:
        """The sets of slots that groups cannot reach across: each owner's, or the site's."""
        if self.layout == "instance":
            return [owner.slots for owner in self.owners.values()]
        return [self.slots]

    def _nest(self) -> list[tuple[str, ...]]:
        """Build the tree under `root`, and return the labels of each of its levels.

        The last level is the domains. It has every label that tells all of them apart.
        """
        labelled = [dict(domain.labels) for domain in self.domains]
        order, parents = nesting_order(labelled), [self.root] * len(labelled)
        depth = 0
        for label in order:
            # A domain that lacks the label shares that rack with nobody.
            keys = [
                (at, each.get(label, i))
                for i, (at, each) in enumerate(zip(parents, labelled, strict=True))
            ]
            racks = {key: Enclosure(depth, key[0]) for key in keys}
            if len(racks) == len(keys):
                break
            for (parent, _), rack in racks.items():
                parent.children.append(rack)
            parents, depth = [racks[key] for key in keys], depth + 1
            for domain, rack in zip(self.domains, parents, strict=True):
                domain.path += (rack,)
        for domain, parent in zip(self.domains, parents, strict=True):
            domain.level, domain.parent = depth, parent
            domain.path += (domain,)
            parent.children.append(domain)
        return [*((label,) for label in order[:depth]), tuple(order[depth:])]

    def _layout(self, sites: int) -> Layout:
        """L1: only the number of sites and of domains counts, never health or free space."""
        domains = {owner.domain.labels for owner in self.owners.values()}
        one_domain = len(self.owners) == 1 or (len(domains) == 1 and () not in domains)
        return "instance" if sites > 1 or one_domain else "spread"


def _disks_of(instance: Instance, at: Position, tier: Tier) -> list[tuple[Position, Member, Disk]]:
    disks = {disk.bay: disk for disk in instance.disks if disk.tier == tier.name}
    return [
        (Position(at.replicaset, at.number, bay), Member(instance.name, disk.name), disk)
        for bay, disk in sorted(disks.items())
    ]


def pools(topology: Topology) -> list[Pool]:
    """Return every pool that has a live instance, by site and then by the tier's name."""
    stocked = {(each.site, disk.tier) for each in topology.live_instances for disk in each.disks}
    return [Pool(topology, site, topology.tier(tier)) for site, tier in sorted(stocked)]
