"""A `Cluster` for each instance, as in a real server. They share a log."""

import sqlite3
from collections import deque

from placement.groups import (
    Adopt,
    Adopted,
    Allocate,
    Cluster,
    ClusterEvent,
    ClusterRow,
    Form,
    OwnerRow,
    Release,
    SqliteStore,
    StartRepair,
    from_json,
    to_json,
)
from tests.cluster.clusters import ANSWERS


class Servers:
    """Those that are `down` hear nothing, and the `deaf` only the log.

    They have a `shared` database, or else an heir gets a group's rows from among those `gone`.
    """

    def __init__(self, topology, shared=False):
        self.database, names = (
            sqlite3.connect(":memory:"),
            [each.name for each in topology.instances],
        )
        self.stores = {name: SqliteStore(self.database, name) for name in names if shared}
        self.clusters = {name: Cluster(objects=self.stores.get(name)) for name in names}
        self.down, self.deaf, self.now = set(), set(), 0
        self.gone, self.sent, self.actions = [], [], []
        self.send(None, Form(topology))

    def step(self, name, event):
        outcome = self.clusters[name].step(from_json(to_json(event)), self.now)
        kinds = ClusterRow if isinstance(event, ClusterEvent) else OwnerRow
        assert all(isinstance(row, kinds) for row in outcome.rows.values() if row)
        if self.stores:
            self.stores[name].save(outcome)
        self.actions += outcome.actions
        return outcome

    def send(self, name, event):
        queue = deque([(name, event)])
        while queue:
            name, event = queue.popleft()
            self.sent.append(event)
            logged, up = isinstance(event, ClusterEvent), self.clusters.keys() - self.down
            for each in sorted(up if logged else up & {name} - self.deaf):
                outcome = self.step(each, event)
                queue += [(each, answer) for answer in self.answers(each, outcome.actions)]
                follow_ups = [(getattr(it, "owner", each), it) for it in outcome.follow_ups]
                queue += [pair for pair in follow_ups if pair[0] == each or not logged]

    def answers(self, name, actions):
        for action in actions:
            match action:
                case Allocate() | Release() if action.share.disk.instance != name:
                    pass
                case Adopt(owner, group) if self.stores:
                    yield Adopted(owner, group, self.stores[name].rows_of(group))
                case Adopt(owner, group):
                    kept = [row for row in self.gone if getattr(row, "group", None) == group]
                    yield Adopted(owner, group, tuple(kept))
                case _ if type(action) in ANSWERS:
                    yield ANSWERS[type(action)](action)

    def heal(self):
        for name in sorted(self.clusters.keys() - self.down):
            for each in self.clusters[name].repairs(name):
                self.send(name, StartRepair(each))

    def rows(self):
        """Return the cluster's rows, on which all must agree, and those in each owner's memory."""
        parts = [cluster.rows() for cluster in self.clusters.values()]
        shared = [[row for row in part if isinstance(row, ClusterRow)] for part in parts]
        assert all(part == shared[0] for part in shared)
        return shared[0] + [row for part in parts for row in part if isinstance(row, OwnerRow)]
