"""Real-sized clusters that are filled a group at a time, and plain measures of how they lie."""

import copy
import itertools
import random
from collections import Counter

from placement import Disk, Instance, Tier, Topology
from placement.groups import (
    Cluster,
    Repair,
    Stored,
    Write,
)
from placement.groups.blocks import Geometry
from tests.cluster.clusters import Loop, only

TB = 10**12


def host(number, sizes, width=6, **labels):
    """A host with a disk of each size in TB, as one instance or as several (G5)."""
    parts = max(1, len(sizes) // width) if len(sizes) >= 2 * width else 1
    disks = [Disk(f"d{i}", int(size * TB), f"b{i:02}") for i, size in enumerate(sizes)]
    labels = {"host": f"n{number}", **labels}
    return [Instance(f"s{number}x{p}_1", disks[p::parts], labels) for p in range(parts)]


def site(scheme, hosts, racks=0, **settings):
    """`hosts` has each host's disk sizes. They take turns among the `racks`."""
    tier, instances = Tier("standard", scheme, **settings), []
    for number, sizes in enumerate(hosts):
        labels = {"rack": f"r{number % racks}"} if racks else {}
        instances += host(number, sizes, tier.scheme.width, **labels)
    return Topology([tier], instances)


class Lived(Loop):
    """Each write is `parts` of a group."""

    def __init__(self, topology, parts=1):
        self.repairs, self.stored = [], 0
        self.ids, self.tier = itertools.count(), topology.tiers[0]
        self.size = Geometry(self.tier).left(0, 0, 0) // parts
        super().__init__(topology)

    def reloaded(self):
        """Return a cluster of its own, loaded from this one's rows."""
        other = copy.copy(self)
        other.cluster, other.log, other.repairs = Cluster(self.cluster.rows()), [], []
        return other

    def do(self, action):
        if isinstance(action, Repair):
            self.repairs.append(action)

    def stores(self, event):
        return bool(only(Stored, self.send(event)))

    def write(self, owner):
        done = self.stores(
            Write(str(next(self.ids)), self.size, owner, self.now + 1, self.tier.name)
        )
        self.stored += done * self.size
        return done

    def fill(self, share=1.0, writers=None):
        """Write through the owners in turn, until that share of the raw space is taken."""
        writers, scheme = writers or self.cluster.owners(), self.tier.scheme
        raw = sum(size for size, _ in self.disks().values())
        goal, failures = share * raw * scheme.k / scheme.width, 0
        for owner in itertools.cycle(writers):
            if self.stored >= goal or failures == len(writers):
                break
            failures = 0 if self.write(owner) else failures + 1
        return self

    def fill_up(self):
        """Write until there is no room, at the end in smaller parts."""
        self.fill()
        self.size //= 16
        return self.fill()

    def skewed_writers(self):
        """Return turns in which every eighth owner writes ten times as much as the others."""
        owners = self.cluster.owners()
        writers = [*owners, *owners[::8] * 9]
        random.Random(0).shuffle(writers)
        return writers

    def repair_work(self):
        """Count the members that each disk was read or written for."""
        k = self.tier.scheme.k
        return Counter(s.disk for each in self.repairs for s in (*each.shares[:k], *each.targets))

    def disks(self):
        """Return the size and the bytes given of each disk in service."""
        return {
            (each.name, disk.name): (disk.size, self.cluster.disk(each.name, disk.name).given)
            for each in self.cluster.topology.live_instances
            for disk in each.disks
            if disk.state == "active"
        }

    def spreads(self, label):
        """Count the groups by their numbers of members under each value of a label."""
        value = {each.name: each.labels[label] for each in self.cluster.topology.instances}
        held = (Counter(value[d.instance] for d in g.row.members) for g in self.cluster.groups())
        return Counter(tuple(sorted(each.values(), reverse=True)) for each in held)


def unevenness(disks, tier):
    """Return the worst distance from the mean fill, where 1 is 1.5 points or two members' worth."""
    fill = sum(given for _, given in disks.values()) / sum(size for size, _ in disks.values())
    return max(
        abs(given - fill * size) / max(0.015 * size, 2 * tier.member_bytes)
        for size, given in disks.values()
    )


def planned_disks(topology, groups):
    """Return each disk's size and its bytes, once these groups are full."""
    tier, held = topology.tiers[0], Counter(each for group in groups for each in group.members)
    sizes = {(each.name, d.name): d.size for each in topology.instances for d in each.disks}
    loads = {(each.instance, each.disk): count * tier.member_bytes for each, count in held.items()}
    return {disk: (size, loads.get(disk, 0)) for disk, size in sizes.items()}
