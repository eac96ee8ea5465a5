"""The model store with its objects in SQLite, and with a process for each owner."""

import sqlite3
from functools import lru_cache

from attrs import evolve

from placement.groups import (
    Adopted,
    Cluster,
    ClusterEvent,
    ClusterRow,
    Damaged,
    Delete,
    InstanceChanged,
    Location,
    Relocate,
    Repaired,
    Restarted,
    SqliteStore,
    StartRepair,
    Written,
    from_json,
)
from placement.groups.running import Outcome
from placement.testing import ModelStore, WatchedCluster
from placement.testing.cluster.changes import Succession
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.violation import violations

parsed = lru_cache(maxsize=1 << 14)(from_json)


class Saving(WatchedCluster):
    def __init__(self, store):
        super().__init__(store.rows(), store)
        self.store = store

    def step(self, event, now):
        self.store.save(outcome := super().step(event, now))
        return outcome


class OnSqlite(ModelStore):
    def __init__(self, *arguments):
        self.store = SqliteStore(sqlite3.connect(":memory:"))
        super().__init__(*arguments)

    def _load(self, records):
        return Saving(self.store)


class Processes(WatchedCluster):
    """A `Cluster` for each instance, and one that owns nothing. They share a log and a database.

    It routes each event as the manual says, and judges the rows that the database then has.
    """

    def __init__(self, rng):
        self.database, self.rng = sqlite3.connect(":memory:"), rng
        self.violations, self.history, self.issued = [], Succession(Snapshot([])), {}
        self.stores, self.clusters, self.cached = {}, {}, []
        self.log = SqliteStore(self.database, "the log")
        self.start("")

    def start(self, name):
        store = self.stores[name] = SqliteStore(self.database, name)
        self.clusters[name] = Cluster(map(parsed, [*self.log.rows(), *store.rows()]), store)

    def rows(self):
        return self.cached

    def step(self, event, now):
        if isinstance(event, ClusterEvent):
            outcome, *_ = [each.step(event, now) for each in self.clusters.values()]
            assert all(isinstance(row, ClusterRow | None) for row in outcome.rows.values())
            self.log.save(outcome)
            if isinstance(event, InstanceChanged) and event.state == "expelled":
                self.clusters.pop(event.name)
                forget = "DELETE FROM stripeplan_rows WHERE writer = ? AND grp IS NULL"
                self.database.execute(forget, [event.name])
            self.judge(event, outcome)
            for name in self.view.live.keys() - self.clusters.keys():
                self.start(name)
            return outcome
        if isinstance(event, Adopted):
            event = evolve(event, rows=self.stores[""].rows_of(event.group))
        outcome = Outcome([], [], [])
        if isinstance(event, Delete) and event.owner and event.owner not in self.clusters:
            outcome.follow_ups.append(Delete(event.id))  # It is lost, so its sender repeats it.
        for name in sorted(self.takers(event) & self.clusters.keys()):
            self.stores[name].save(part := self.clusters[name].step(event, now))
            self.judge(event, part)
            self.issued |= {each: name for each in part.actions if isinstance(each, Location)}
            outcome.actions += part.actions
            outcome.follow_ups += part.follow_ups
        return outcome

    def takers(self, event):
        groups = self.view.groups
        match event:
            case Written(action) | Repaired(action):
                return {self.issued[action]}
            case Damaged(location):
                return {groups[location.row.group].owner} if location.row.group in groups else set()
            case StartRepair(id_):
                return {groups[row.group].owner for row in self.view.stored if row.id == id_}
            case Delete(owner=None) | Relocate(owner=None):
                return {self.rng.choice(sorted(self.clusters))}
        return {event.owner}

    def judge(self, event, outcome):
        if outcome.rows:
            query = "SELECT record FROM stripeplan_rows UNION SELECT record FROM stripeplan_objects"
            self.cached = [parsed(text) for [text] in self.database.execute(query)]
            broken = self.history.check(self.view.followed_by(self.cached), event, True)
            self.violations += violations(broken)

    @property
    def view(self):
        return self.history.view

    def owners(self):
        return self.clusters[""].owners()

    @property
    def formed(self):
        return self.clusters[""].formed

    def groups(self, owner=None):
        return self.clusters[""].groups(owner)

    def locate(self, id):
        return self.clusters[""].locate(id)

    def ask_each(self, query):
        return [it for name, each in sorted(self.clusters.items()) for it in query(each, name)]

    def repairs(self):
        return self.ask_each(Cluster.repairs)

    def compactions(self):
        return self.ask_each(Cluster.compactions)

    def unreadable(self):
        return self.ask_each(Cluster.unreadable)


class SeparateOwners(ModelStore):
    """One process restarts at a time, and the messages that were on their way still arrive."""

    def _load(self, records):
        return Processes(None)

    def send(self, event):
        self.cluster.rng, before = self._rng, self.cluster.view
        super().send(event)
        # The manual asks to repeat a delete, which an expelled owner may have taken with it.
        after = self.cluster.view
        for row in (row for row in after.stored if row.id in self._deleted):
            if row.group in before.groups and before.groups[row.group].owner not in after.live:
                self._jobs += [Delete(row.id)] * bool(after.groups[row.group].owner)

    def restart(self):
        for name in self._rng.sample(sorted(self.cluster.view.live), 1):
            for job in list(self._jobs):
                if isinstance(job, Location) and self.cluster.issued[job] == name:
                    self._jobs.remove(job)
                    self._late.append(job)
            self.cluster.start(name)
            self.send(Restarted(name))
