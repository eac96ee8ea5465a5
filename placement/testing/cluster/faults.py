"""What befalls a cluster in a simulation.

A fault is skipped if it would leave an object with fewer than `k` fragments, so any object that
cannot be read back is the store's fault, or the library's.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from attrs import evolve, frozen

from placement._util.errors import InputError
from placement.groups import events
from placement.groups.shares import DiskId
from placement.testing.cluster.oracle import LossOracle
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.cluster.store import SimulatedStore
from placement.testing.terms import site_and_domain
from placement.topology.tiers import Scheme
from placement.topology.values import DiskState, InstanceState

Option = TypeVar("Option")
LONG_WAIT_S = 601  # A disk or a site that had no room is tried again within this time.


@frozen
class Faults:
    """A method for each kind of `Step` that names no object. `view` is the store's state now."""

    store: SimulatedStore
    view: Snapshot
    oracle: LossOracle

    def work(self, pick: int) -> None:
        self.store.work(1 + pick % 60)

    def wait(self, pick: int) -> None:
        self.store.wait(0.5 + pick % 4 if pick < 900 else LONG_WAIT_S)

    def restart(self, _: int) -> None:
        self.store.restart()

    def restore(self, _: int) -> None:
        self.store.send(events.RestorePlacement())

    def balance(self, pick: int) -> None:
        if self.view.settings.formed:
            self.store.send(events.Balance(stop=pick % 4 == 3))

    def resize(self, pick: int) -> None:
        for disk in one_of(self.disks(), pick):
            self.store.send(events.DiskResized(disk, self.view.disks[disk].disk.size * 3 // 2))

    def relabel(self, pick: int) -> None:
        """Move a host to the rack of another."""
        live = [row.instance for _, row in sorted(self.view.live.items())]
        racked = [each for each in live if each.labels.keys() >= {"rack", "host"}]
        for moved, other in zip(one_of(racked, pick), one_of(racked, pick // 7), strict=True):
            names = [each.name for each in live if each.failure_domain == moved.failure_domain]
            labels = {**moved.labels, "rack": other.labels["rack"]}
            self._unless_refused(events.Relabelled(names, labels))

    def retire(self, pick: int) -> None:
        for name, incarnation in one_of(self.instances("expelled"), pick):
            self._unless_refused(events.Retired(name, incarnation))

    def change_tier(self, pick: int) -> None:
        for name in one_of(sorted(self.view.tiers), pick):
            tier = self.view.tiers[name].tier
            k, m = tier.scheme.k, tier.scheme.m
            changed = [
                evolve(tier, scatter="narrow" if tier.scatter == "wide" else "wide"),
                evolve(tier, extent_size=tier.extent_size * 5 // 4),
                evolve(tier, scheme=Scheme(k - 1, m + 1) if k > 1 else Scheme(2, max(1, m - 1))),
            ]
            self._unless_refused(events.TierChanged(changed[pick % 3]))

    @property
    def moves(self) -> bool:
        return getattr(self.store, "moves", False)

    def relocate(self, pick: int) -> None:
        classes = [None, None, *sorted(self.view.tiers)]
        for id_ in one_of(sorted(row.id for row in self.view.stored), pick) if self.moves else ():
            self._unless_refused(events.Relocate(id_, classes[pick // 7 % len(classes)]))

    def hand_over(self, pick: int) -> None:
        """Move one group or all of its owner's, to an heir that is named or left open."""
        heirs = one_of(sorted(self.view.live), pick // 5) if pick % 3 == 0 else []
        for id_ in one_of(sorted(self.view.groups), pick // 2) if self.moves else ():
            owner, group = self.view.groups[id_].owner, id_ if pick % 2 else None
            self._unless_refused(events.HandOver(owner, next(iter(heirs), None), group))

    def site_away(self, pick: int) -> None:
        sites = self.view.settings.sites
        for key in self.instances("online") if sites[1:] else ():
            if site_and_domain(self.view.instances[key].instance)[0] == sites[pick % len(sites)]:
                self.store.send(events.InstanceChanged(key[0], "offline", key[1]))

    def _unless_refused(self, event: events.Event) -> None:
        """An administrator may ask for the impossible, which must raise and change nothing."""
        with suppress(InputError):
            self.store.send(event)

    def _lose(self, disks: Sequence[DiskId], event: events.Event) -> None:
        if self.oracle.lose_disks(self.view, disks):
            for disk in disks:
                self.store.wipe(disk)
            self.store.send(event)

    def disks(self, *states: DiskState) -> list[DiskId]:
        view = self.view
        present = (disk for disk in sorted(view.disks) if view.condition(disk) != "gone")
        return [disk for disk in present if not states or view.disks[disk].disk.state in states]

    def instances(self, *states: InstanceState) -> list[tuple[str, int]]:
        rows = self.view.instances
        return [key for key in sorted(rows) if rows[key].instance.state in states]

    def fail_disk(self, pick: int) -> None:
        for disk in one_of(self.disks(), pick):
            self._lose([disk], events.DiskChanged(disk, "failed"))

    def remove_disk(self, pick: int) -> None:
        for disk in one_of(self.disks(), pick) if len(self.disks()) > 1 else ():
            self._lose([disk], events.DiskRemoved(disk))

    def drain_disk(self, pick: int) -> None:
        for disk in one_of(self.disks("active"), pick):
            self.store.send(events.DiskChanged(disk, "draining"))

    def disk_away(self, pick: int) -> None:
        for disk in one_of(self.disks("active"), pick):
            self.store.send(events.DiskChanged(disk, "maintenance" if pick % 2 else "unreachable"))

    def disk_back(self, pick: int) -> None:
        self.revive(pick, "unreachable", "maintenance", "draining")

    def revive(self, pick: int, *states: DiskState) -> None:
        for disk in one_of(self.disks(*states), pick):
            self.store.send(events.DiskChanged(disk, "active"))

    def new_disk(self, pick: int) -> None:
        view = self.view
        latest = {(disk.instance, disk.name): disk for disk in sorted(view.disks)}
        empty_bays = [
            disk
            for disk in latest.values()
            if view.condition(disk) == "gone"
            and view.places[disk].host.instance.state != "expelled"
        ]
        for old in one_of(empty_bays, pick):
            disk = evolve(view.disks[old].disk, state="active")
            self.store.send(events.DiskAdded(old.instance, disk, old.incarnation + 1))

    def offline(self, pick: int) -> None:
        for name, incarnation in one_of(self.instances("online"), pick):
            self.store.send(events.InstanceChanged(name, "offline", incarnation))

    def online(self, pick: int) -> None:
        for name, incarnation in one_of(self.instances("offline"), pick):
            self.store.send(events.InstanceChanged(name, "online", incarnation))

    def _disks_of(self, name: str, incarnation: int) -> list[DiskId]:
        rows = self.view.disks.values()
        return [row.id for row in rows if (row.id.instance, row.holder) == (name, incarnation)]

    def expel(self, pick: int) -> None:
        live = self.instances("online", "offline")
        for name, incarnation in one_of(live, pick) if len(live) > 1 else ():
            event = events.InstanceChanged(name, "expelled", incarnation)
            self._lose(self._disks_of(name, incarnation), event)

    def successor(self, pick: int) -> None:
        view = self.view
        taken = {(site_and_domain(row.instance)[0], row.position) for row in view.live.values()}
        vacant = [
            row
            for (name, number), row in sorted(view.instances.items())
            if name not in view.live
            and (name, number + 1) not in view.instances
            and (site_and_domain(row.instance)[0], row.position) not in taken
        ]
        for row in one_of(vacant, pick):
            had = (view.disks[d].disk for d in self._disks_of(row.instance.name, row.incarnation))
            disks = {disk.name: evolve(disk, state="active") for disk in had}
            instance = evolve(row.instance, disks=disks.values(), state="online")
            self.store.send(events.Joined(instance, row.incarnation + 1))


def one_of(options: Sequence[Option], pick: int) -> list[Option]:
    return [options[pick % len(options)]] if options else []
