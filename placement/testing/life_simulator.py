"""Put a store through a failure sequence, and judge it by the rules after every step.

A fault is skipped if it would leave an object with fewer than `k` fragments, so any object that
cannot be read back is the store's fault, or the library's.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from attrs import evolve

from placement.groups.life import events
from placement.groups.life.cluster import Cluster
from placement.groups.life.rows import Row
from placement.groups.life.values import DiskId, Extents
from placement.testing.cluster_checks import check_snapshot
from placement.testing.life_probes import blindfolds, inline_size, must_store, probe_size
from placement.testing.life_settled import check_rest
from placement.testing.life_snapshot import Snapshot
from placement.testing.life_steps import MOST_PICK, Step
from placement.testing.life_terms import site_and_domain
from placement.testing.life_watch import WatchedCluster
from placement.testing.violation import Violation
from placement.topology.errors import require_kind, several
from placement.topology.values import DiskState, InstanceState

Option = TypeVar("Option")
LARGEST_OBJECT_IN_STRIPES = 5


class SimulatedStore(Protocol):
    """What the simulator needs of a store. Wrap your own in these methods."""

    @property
    def cluster(self) -> Cluster:
        """The store's state. Make it a `WatchedCluster` to have each event judged too."""

    def put(self, name: str, data: bytes, acknowledge: Callable[[], None]) -> None:
        """Start to store an object under a new name. Call `acknowledge` if and when it is safe."""

    def get(self, name: str) -> bytes:
        """Read an object from the shares that `locate` gives now, and from no cache."""

    def delete(self, name: str) -> None:
        """Delete an acknowledged object."""

    def send(self, event: events.Event) -> None:
        """Pass an event to the cluster."""

    def wipe(self, disk: DiskId) -> None:
        """Destroy what a disk holds. The event that says so comes next."""

    def corrupt(self, name: str, pick: int) -> None:
        """Damage one fragment of an object, and then scrub it."""

    def work(self, amount: int | None) -> None:
        """Do that much of the pending work and repairs, or all of it."""

    def wait(self, seconds: float) -> None:
        """Let time pass."""

    def restart(self) -> None:
        """Lose all that is in memory, and start again from what was stored."""

    def extents(self) -> Mapping[tuple[DiskId, int, int], Extents]:
        """Return what the disks really hold, by disk, group and the share's serial."""


class LifeSimulation:
    """Applies steps to a store that is formed already, or forming."""

    def __init__(self, store: SimulatedStore) -> None:
        self.store = store
        self.acknowledged: dict[str, bytes] = {}
        self._puts, self._readable = 0, True
        self._undeleted: Counter[int] = Counter()  # The sizes of the objects put, by count.
        self._checked: list[Row] = []
        self._view = Snapshot(store.cluster.rows())

    def apply(self, step: Step) -> list[Violation]:
        """Take one step, and return the rules that are then broken."""
        require_kind("a step", step, Step)
        if found := self._broken_changes():  # A restart would lose those of formation.
            return found
        if not self._view.tiers:
            return self.finish()
        getattr(self, f"_{step.kind}")(step.pick)
        return self._judge([step.pick])

    def finish(self) -> list[Violation]:
        """Bring back what is away, and check that the store settles, serves and has its data."""
        while self._instances("offline") or self._disks("unreachable", "maintenance"):
            self._online(0)
            self._revive(0, "unreachable", "maintenance")
            self._look()
        if not self._view.tiers:
            return [Violation("S1", "there is no cluster: the store never sent Form")]
        return self._settle() or self._check_service() or self._check_fragments()

    def _look(self) -> None:
        self._view = Snapshot(self.store.cluster.rows(), self._view)

    def _settle(self) -> list[Violation]:
        self.store.work(None)
        found = self._judge(range(len(self.acknowledged)))
        return [*found, *check_rest(self._view), *self._leaks(), *self._undead()]

    def _check_service(self) -> list[Violation]:
        if not must_store(self._view):
            self._mend()
            if found := self._settle():
                return found
        # A cluster that may be full must still take what needs no room.
        name = self._write((probe_size if must_store(self._view) else inline_size)(self._view))
        self.store.work(None)
        if name not in self.acknowledged:
            return [Violation("Q1", f"{name} was never acknowledged, with room and no fault")]
        return self._judge([-1])

    def _mend(self) -> None:
        """Replace all that is lost, as an operator would when writes fail."""
        for disk in self._disks():
            if self._view.leaving(disk) or self._view.disks[disk].limit is not None:
                self.store.send(events.DiskChanged(disk, "active"))
        for add in self._successor, self._new_disk:
            for _ in range(len(self._view.disks)):
                before = self._view.disks.keys()
                add(0)
                self._look()
                if self._view.disks.keys() == before:
                    break

    def _check_fragments(self) -> list[Violation]:
        """Read with only `k` fragments in reach, until each has been among them."""
        view, found = self._view, []
        hidden: set[DiskId] = set()
        for hide, cut_off in blindfolds(view):
            self._hide(hide, hidden)
            hidden = hide
            # The store's ids are its own affair, so rows are matched to names by size.
            names = (name for name, data in self.acknowledged.items() if len(data) not in cut_off)
            if found := self._read(names, f" without {', '.join(map(str, sorted(hide)))}"):
                break
        self._hide(set(), hidden)
        if hidden:
            self.store.work(None)
        return found or self._broken_changes()

    def _hide(self, disks: set[DiskId], hidden: set[DiskId]) -> None:
        for disk in sorted(hidden - disks):
            self.store.send(events.DiskChanged(disk, self._view.disks[disk].disk.state))
        for disk in sorted(disks - hidden):
            self.store.send(events.DiskChanged(disk, "unreachable"))

    def _judge(self, picks: Iterable[int]) -> list[Violation]:
        rows, found = self.store.cluster.rows(), self._broken_changes()
        if rows != self._checked:
            self._checked, self._view = rows, Snapshot(rows, self._view)
            found += self._check_state()
        names = list(self.acknowledged)
        if names and self._readable:
            found += self._read(names[pick % len(names)] for pick in picks)
        return found

    def _broken_changes(self) -> list[Violation]:
        cluster = self.store.cluster
        return list(cluster.violations) if isinstance(cluster, WatchedCluster) else []

    def _read(self, names: Iterable[str], how: str = "") -> list[Violation]:
        found = []
        for name in names:
            try:
                if self.store.get(name) != self.acknowledged[name]:
                    found.append(Violation("Q2", f"{name} reads back changed{how}"))
            except Exception as error:
                found.append(Violation("Q2", f"{name} cannot be read{how}: {error!r}"))
        return found

    def _check_state(self) -> list[Violation]:
        view, self._readable = self._view, True
        found = check_snapshot(view)
        for row in view.stored:
            conditions, k = [view.condition(disk) for disk in view.holders(row)], view.k(row)
            if (count := len(conditions)) < k:
                found.append(Violation("F8", f"object {row.id} is down to {count} fragments"))
            self._readable &= conditions.count("here") >= k
        return found

    def _leaks(self) -> list[Violation]:
        view, held = self._view, self.store.extents()
        if not view.settings.formed:
            return []
        due = {(s.disk, s.group, s.serial): g for g in view.groups.values() for s in g.shares}
        found = []
        for key in sorted(due.keys() | held.keys()):
            has, group = held.get(key, Extents()), due.get(key)
            least, most = (group.extents, group.asked) if group else (Extents(), Extents())
            if view.condition(key[0]) != "gone" and not (has.covers(least) and most.covers(has)):
                found.append(Violation("S4", f"{key[0]} holds {has} of group {key[1]}, not {most}"))
        return found

    def _undead(self) -> list[Violation]:
        extra = Counter(row.size for row in self._view.stored) - self._undeleted
        return [
            Violation("S6", f"a deleted object of {size:,} bytes still has its blocks")
            for size in extra
            if size in self._undeleted
        ]

    def _put(self, pick: int) -> None:
        tier = self._view.tiers[min(self._view.tiers)].tier
        largest = min(tier.pg_size_max, LARGEST_OBJECT_IN_STRIPES * tier.stripe_size)
        self._write(largest * (pick + 1) ** 2 // (MOST_PICK + 1) ** 2)

    def _write(self, size: int) -> str:
        self._puts += 1
        self._undeleted[size] += 1
        name = f"object-{self._puts}"
        data = random.Random(name).randbytes(size)
        self.store.put(name, data, lambda: self.acknowledged.update({name: data}))
        return name

    def _delete(self, pick: int) -> None:
        for name in _one_of(list(self.acknowledged), pick):
            self._undeleted[len(self.acknowledged.pop(name))] -= 1
            self.store.delete(name)

    def _work(self, pick: int) -> None:
        self.store.work(1 + pick % 60)

    def _wait(self, pick: int) -> None:
        self.store.wait(0.5 + pick % 4)

    def _restart(self, _: int) -> None:
        self.store.restart()

    def _restore(self, _: int) -> None:
        self.store.send(events.RestorePlacement())

    def _corrupt(self, pick: int) -> None:
        view = self._view
        calm = not any(group.moves for group in view.groups.values())
        calm &= all(row.state == "stored" for row in view.stored)  # A repair outdates a report.
        here = (
            [d for d in view.holders(row) if view.condition(d) == "here"] for row in view.stored
        )
        if calm and all(
            len(disks) > view.k(row) for row, disks in zip(view.stored, here, strict=True)
        ):
            for name in _one_of(list(self.acknowledged), pick):
                self.store.corrupt(name, pick)

    def _lose(self, disks: Sequence[DiskId], event: events.Event) -> None:
        view = self._view
        for row in view.stored:
            group = view.groups[row.group]
            # A member may be switched at any moment, so it is only as safe as its successor.
            switching = {
                group.members[m.share.fragment] for m in group.moves if m.share.disk in disks
            }
            if len(set(view.holders(row)).difference(disks, switching)) < view.k(row):
                return
        for disk in disks:
            self.store.wipe(disk)
        self.store.send(event)

    def _disks(self, *states: DiskState) -> list[DiskId]:
        view = self._view
        present = (disk for disk in sorted(view.disks) if view.condition(disk) != "gone")
        return [disk for disk in present if not states or view.disks[disk].disk.state in states]

    def _instances(self, *states: InstanceState) -> list[tuple[str, int]]:
        rows = self._view.instances
        return [key for key in sorted(rows) if rows[key].instance.state in states]

    def _fail_disk(self, pick: int) -> None:
        for disk in _one_of(self._disks(), pick):
            self._lose([disk], events.DiskChanged(disk, "failed"))

    def _remove_disk(self, pick: int) -> None:
        for disk in _one_of(self._disks(), pick) if len(self._disks()) > 1 else ():
            self._lose([disk], events.DiskRemoved(disk))

    def _drain_disk(self, pick: int) -> None:
        for disk in _one_of(self._disks("active"), pick):
            self.store.send(events.DiskChanged(disk, "draining"))

    def _disk_away(self, pick: int) -> None:
        for disk in _one_of(self._disks("active"), pick):
            self.store.send(events.DiskChanged(disk, "maintenance" if pick % 2 else "unreachable"))

    def _disk_back(self, pick: int) -> None:
        self._revive(pick, "unreachable", "maintenance", "draining")

    def _revive(self, pick: int, *states: DiskState) -> None:
        for disk in _one_of(self._disks(*states), pick):
            self.store.send(events.DiskChanged(disk, "active"))

    def _new_disk(self, pick: int) -> None:
        view = self._view
        latest = {(disk.instance, disk.name): disk for disk in sorted(view.disks)}
        empty_bays = [
            disk
            for disk in latest.values()
            if view.condition(disk) == "gone" and view.host(disk).instance.state != "expelled"
        ]
        for old in _one_of(empty_bays, pick):
            disk = evolve(view.disks[old].disk, state="active")
            self.store.send(events.DiskAdded(old.instance, disk, old.incarnation + 1))

    def _offline(self, pick: int) -> None:
        for name, incarnation in _one_of(self._instances("online"), pick):
            self.store.send(events.InstanceChanged(name, "offline", incarnation))

    def _online(self, pick: int) -> None:
        for name, incarnation in _one_of(self._instances("offline"), pick):
            self.store.send(events.InstanceChanged(name, "online", incarnation))

    def _disks_of(self, name: str, incarnation: int) -> list[DiskId]:
        rows = self._view.disks.values()
        return [row.id for row in rows if (row.id.instance, row.holder) == (name, incarnation)]

    def _expel(self, pick: int) -> None:
        live = self._instances("online", "offline")
        for name, incarnation in _one_of(live, pick) if len(live) > 1 else ():
            event = events.InstanceChanged(name, "expelled", incarnation)
            self._lose(self._disks_of(name, incarnation), event)

    def _successor(self, pick: int) -> None:
        view = self._view
        taken = {(site_and_domain(row.instance)[0], row.position) for row in view.live.values()}
        vacant = [
            row
            for (name, number), row in sorted(view.instances.items())
            if name not in view.live
            and (name, number + 1) not in view.instances
            and (site_and_domain(row.instance)[0], row.position) not in taken
        ]
        for row in _one_of(vacant, pick):
            had = (view.disks[d].disk for d in self._disks_of(row.instance.name, row.incarnation))
            disks = {disk.name: evolve(disk, state="active") for disk in had}
            instance = evolve(row.instance, disks=disks.values(), state="online")
            self.store.send(events.Joined(instance, row.incarnation + 1))


def simulate_life(store: SimulatedStore, steps: Iterable[Step]) -> list[Violation]:
    """Run the steps and let the store settle. Return the first rules broken, each with its step."""
    simulation = LifeSimulation(store)
    for number, step in enumerate(several("steps", steps)):
        if found := simulation.apply(step):
            return [
                evolve(each, message=f"{each.message} (step {number}: {step})") for each in found
            ]
    return simulation.finish()


def _one_of(options: Sequence[Option], pick: int) -> list[Option]:
    return [options[pick % len(options)]] if options else []
