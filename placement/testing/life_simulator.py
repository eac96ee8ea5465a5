"""Put a store through a failure sequence, and judge it by the rules after every step."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable

from attrs import evolve

from placement.groups.life import events
from placement.groups.life.rows import Row
from placement.groups.life.values import DiskId, Extents
from placement.testing.cluster_checks import check_snapshot
from placement.testing.life_faults import Faults, one_of
from placement.testing.life_probes import blindfolds, inline_size, must_store, probe_size
from placement.testing.life_settled import check_rest
from placement.testing.life_snapshot import Snapshot
from placement.testing.life_steps import MOST_PICK, Step
from placement.testing.life_store import SimulatedStore
from placement.testing.life_watch import WatchedCluster
from placement.testing.violation import Violation
from placement.topology.errors import require_kind, several

LARGEST_OBJECT_IN_STRIPES = 5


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
        of_objects = {"put": self._put, "delete": self._delete, "corrupt": self._corrupt}
        (of_objects.get(step.kind) or getattr(self._faults, step.kind))(step.pick)
        return self._judge([step.pick])

    def finish(self) -> list[Violation]:
        """Bring back what is away, and check that the store settles, serves and has its data."""
        while self._faults.instances("offline") or self._faults.disks("unreachable", "maintenance"):
            self._faults.online(0)
            self._faults.revive(0, "unreachable", "maintenance")
            self._look()
        if not self._view.tiers:
            return [Violation("S1", "there is no cluster: the store never sent Form")]
        return self._settle() or self._check_service() or self._check_fragments()

    @property
    def _faults(self) -> Faults:
        return Faults(self.store, self._view)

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
        for disk in self._faults.disks():
            if self._view.leaving(disk) or self._view.disks[disk].limit is not None:
                self.store.send(events.DiskChanged(disk, "active"))
        for add in Faults.successor, Faults.new_disk:
            for _ in range(len(self._view.disks)):
                before = self._view.disks.keys()
                add(self._faults, 0)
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
        for name in one_of(list(self.acknowledged), pick):
            self._undeleted[len(self.acknowledged.pop(name))] -= 1
            self.store.delete(name)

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
            for name in one_of(list(self.acknowledged), pick):
                self.store.corrupt(name, pick)


def simulate_life(store: SimulatedStore, steps: Iterable[Step]) -> list[Violation]:
    """Run the steps and let the store settle. Return the first rules broken, each with its step."""
    simulation = LifeSimulation(store)
    for number, step in enumerate(several("steps", steps)):
        if found := simulation.apply(step):
            return [
                evolve(each, message=f"{each.message} (step {number}: {step})") for each in found
            ]
    return simulation.finish()
