"""Put a store through a failure sequence, and judge it by the rules after every step."""

from __future__ import annotations

import random
from collections.abc import Iterable

from attrs import evolve

from placement._util.errors import require_kind, several
from placement.groups import events
from placement.groups.rows import ObjectRow, PauseRow
from placement.groups.shares import DiskId, Extents
from placement.testing.cluster.checks import check_snapshot
from placement.testing.cluster.faults import LONG_WAIT_S, Faults, one_of
from placement.testing.cluster.oracle import LossOracle
from placement.testing.cluster.probes import hidden_disks, inline_size, must_store, probe_size
from placement.testing.cluster.settled import check_compacted, check_copies, check_rest
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.cluster.steps import MOST_PICK, Step
from placement.testing.cluster.store import SimulatedStore
from placement.testing.cluster.watched import WatchedCluster
from placement.testing.violation import Broken, Violation, violations

LARGEST_OBJECT_IN_STRIPES = 5
PERIOD = 4099  # An object's bytes repeat after so many: a prime, so its blocks still differ.


class LifeSimulation:
    """Applies steps to a store that is formed already, or forming."""

    def __init__(self, store: SimulatedStore) -> None:
        self.store = store
        self.acknowledged: dict[str, bytes] = {}
        self._oracle, self._puts = LossOracle(), 0
        # The store's ids are its own affair, so each object has its own size to find its row by.
        self._sizes: set[int] = set()
        self._deleted: set[int] = set()
        self._checked: Snapshot | None = None
        self._view = Snapshot(store.cluster.rows())

    def apply(self, step: Step) -> list[Violation]:
        """Take one step, and return the rules that are then broken."""
        require_kind("a step", step, Step)
        if found := self._broken_changes():  # A restart would lose those of formation.
            return found
        if not self._view.tiers:
            return self.finish()
        if step.kind == "heal":
            return self._heal()
        of_objects = {"put": self._put, "delete": self._delete}
        of_objects |= {"corrupt": self._corrupt, "ruin": self._ruin}
        (of_objects.get(step.kind) or getattr(self._faults, step.kind))(step.pick)
        return self._judge([step.pick])

    def finish(self) -> list[Violation]:
        """Bring back what is away, and check that the store settles, serves and has its data."""
        if not self._view.tiers:
            return [Violation("S1", "there is no cluster: the store never sent Form")]
        return self._heal() or self._check_service() or self._check_fragments()

    def _heal(self) -> list[Violation]:
        while self._faults.instances("offline") or self._faults.disks("unreachable", "maintenance"):
            self._faults.online(0)
            self._faults.revive(0, "unreachable", "maintenance")
            self._look()
        return self._settle()

    @property
    def _faults(self) -> Faults:
        return Faults(self.store, self._view, self._oracle)

    def _look(self) -> None:
        self._view = self._view.followed_by(self.store.cluster.rows())

    def _settle(self) -> list[Violation]:
        self.store.work(None)
        for _ in range(2):  # What follows one pause may fail for a moment, and begin another.
            self._look()
            if self._view.all(PauseRow):
                self.store.wait(LONG_WAIT_S)
                self.store.work(None)
        found, view = self._judge(range(len(self.acknowledged))), self._view
        self._oracle.healed(view)
        broken = [*check_rest(view), *check_copies(view), *self._leaks(), *self._undead()]
        broken += [*self._unlisted(), *(check_compacted(view) if self._faults.moves else ())]
        return found + violations(broken)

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
        found: list[Violation] = []
        hidden: set[DiskId] = set()
        for hide in hidden_disks(self._view):
            self._hide(hide, hidden)
            hidden = hide
            how = f" without {', '.join(map(str, sorted(hide)))}"
            if found := violations(self._read(self._readable(hide), how)):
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
        self._look()
        view, found = self._view, self._broken_changes()
        if view is not self._checked:
            self._checked = view
            found += violations([*check_snapshot(view), *self._oracle.check(view)])
        if names := self._readable({d for d in view.disks if view.condition(d) == "away"}):
            found += violations(self._read(names[pick % len(names)] for pick in picks))
        return found

    def _readable(self, without: set[DiskId]) -> list[str]:
        """Return the objects that must read back while these disks are out of reach."""
        view = self._view
        whole = {
            row.size for row in view.stored if len({*view.holders(row)} - without) >= view.k(row)
        }
        exempt = {row.size for row in view.stored} - whole | self._oracle.ruined
        return [name for name, data in self.acknowledged.items() if len(data) not in exempt]

    def _broken_changes(self) -> list[Violation]:
        cluster = self.store.cluster
        return list(cluster.violations) if isinstance(cluster, WatchedCluster) else []

    def _read(self, names: Iterable[str], how: str = "") -> Broken:
        for name in names:
            try:
                if self.store.get(name) != self.acknowledged[name]:
                    yield "Q2", f"{name} reads back changed{how}"
            except Exception as error:
                yield "Q2", f"{name} cannot be read{how}: {error!r}"

    def _unlisted(self) -> Broken:
        """An object that was damaged past repair reads back after all, or is listed as lost."""
        for name in self.acknowledged:
            row = self._row(name)
            if row and row.size in self._oracle.ruined and self._view.groups[row.group].owner:
                if row.id not in self.store.cluster.unreadable():
                    yield from self._read([name], ", and is not listed as unreadable")
                elif row.id in self.store.cluster.repairs():
                    yield "F8", f"{name} is lost and stays in the repair queue"

    def _leaks(self) -> Broken:
        view, held = self._view, self.store.extents()
        due = {(s.disk, s.group, s.serial): g for g in view.groups.values() for s in g.shares}
        for key in sorted(due.keys() | held.keys()):
            has, group = held.get(key, Extents()), due.get(key)
            least, most = (group.extents, group.asked) if group else (Extents(), Extents())
            if group and key[0] in view.stranded(group):
                continue
            if view.condition(key[0]) != "gone" and not (has.covers(least) and most.covers(has)):
                yield "S4", f"{key[0]} holds {has} of group {key[1]}, not {most}"

    def _undead(self) -> Broken:
        for row in self._view.stored:
            if row.size in self._deleted and self._view.groups[row.group].owner:
                yield "S6", f"a deleted object of {row.size:,} bytes still has its blocks"

    def _row(self, name: str) -> ObjectRow | None:
        """Return the copy that a read would take."""
        ids = (row.id for row in self._view.stored if row.size == len(self.acknowledged[name]))
        return next((self.store.cluster.locate(each).row for each in ids), None)

    def _exposed(self, name: str) -> ObjectRow | None:
        """Return that copy if a scrub could reach it now, and its owner hear of the damage."""
        view, row = self._view, self._row(name)
        if not (row and view.reachable(row)):
            return None
        return row if view.spaces[row.group].epoch == view.groups[row.group].epoch else None

    def _put(self, pick: int) -> None:
        tier = self._view.tiers[min(self._view.tiers)].tier
        largest = min(tier.pg_size_max, LARGEST_OBJECT_IN_STRIPES * tier.stripe_size)
        size = largest * (pick + 1) ** 2 // (MOST_PICK + 1) ** 2
        while size > inline_size(self._view) and size in (*self._sizes, probe_size(self._view)):
            size -= 1
        self._write(size)

    def _write(self, size: int) -> str:
        self._puts += 1
        self._sizes.add(size)
        name = f"object-{self._puts}"
        data = (random.Random(name).randbytes(PERIOD) * (size // PERIOD + 1))[:size]
        self.store.put(name, data, lambda: self.acknowledged.update({name: data}))
        return name

    def _delete(self, pick: int) -> None:
        for name in one_of(list(self.acknowledged), pick):
            self._deleted.add(size := len(self.acknowledged.pop(name)))
            self._oracle.ruined.add(size)
            self.store.delete(name)

    def _corrupt(self, pick: int) -> None:
        """Half of the time the oldest object is hit, so that its reports and repairs overlap."""
        for name in one_of(list(self.acknowledged), pick % 2 and pick // 2):
            if (row := self._exposed(name)) and self._oracle.lose_fragment(self._view, row):
                self.store.corrupt(name, pick // 2)

    def _ruin(self, pick: int) -> None:
        """Damage a copy past repair. That must harm no other, nor its object if it has another."""
        for name in one_of(list(self.acknowledged), pick):
            row = self._exposed(name)
            for fragment in range(self._view.spare(row) + 1 if row else 0):
                if row := self._exposed(name):
                    if not self._oracle.lose_fragment(self._view, row):
                        self._oracle.ruined.add(row.size)
                    self.store.corrupt(name, fragment)
                    self._look()


def simulate_life(store: SimulatedStore, steps: Iterable[Step]) -> list[Violation]:
    """Run the steps and let the store settle. Return the first rules broken, each with its step."""
    simulation = LifeSimulation(store)
    for number, step in enumerate(several("steps", steps)):
        if found := simulation.apply(step):
            return [
                evolve(each, message=f"{each.message} (step {number}: {step})") for each in found
            ]
    return simulation.finish()
