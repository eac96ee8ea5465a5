"""One `Cluster` per instance, as in a real server: they share a log, and no owner's rows."""

from collections import deque

import pytest

from placement.groups import (
    Adopt,
    Adopted,
    Allocate,
    Cluster,
    ClusterEvent,
    ClusterRow,
    Delete,
    Done,
    EventError,
    Form,
    InstanceChanged,
    OwnerRow,
    Put,
    Release,
    Repair,
    Repaired,
    Restarted,
    StartRepair,
    Write,
    Written,
    from_json,
    to_json,
)
from placement.testing.cluster_checks import check_cluster, check_settled
from tests.life.clusters import STRIPE, Driver, hosts


class Servers:
    def __init__(self, topology):
        self.replicas = {each.name: Cluster() for each in topology.instances}
        self.gone = []
        self.send(None, Form(topology))

    def send(self, sender, event):
        queue = deque([(sender, event)])
        while queue:
            sender, event = queue.popleft()
            event = from_json(to_json(event))
            shared = isinstance(event, ClusterEvent)
            for name in self.replicas if shared else {sender} & self.replicas.keys():
                outcome = self.replicas[name].step(event, 0)
                kinds = ClusterRow if shared else OwnerRow
                assert all(isinstance(row, kinds) for row in outcome.rows.values() if row)
                queue += [(name, each) for each in self.answers(name, outcome.actions)]
                for each in outcome.follow_ups:
                    owner = getattr(each, "owner", name)
                    if owner == name or not shared:
                        queue.append((owner, each))

    def answers(self, name, actions):
        for action in actions:
            match action:
                case Allocate() | Release() if action.share.disk.instance == name:
                    yield Done(action)
                case Put():
                    yield Written(action)
                case Repair():
                    yield Repaired(action)
                case Adopt(owner, group):
                    kept = [row for row in self.gone if getattr(row, "group", None) == group]
                    yield Adopted(owner, group, tuple(kept))

    def rows(self):
        parts = [replica.rows() for replica in self.replicas.values()]
        shared = [[row for row in part if isinstance(row, ClusterRow)] for part in parts]
        assert all(part == shared[0] for part in shared)
        return shared[0] + [row for part in parts for row in part if isinstance(row, OwnerRow)]


def test_objects_outlive_their_owner():
    servers = Servers(hosts(7, pg_size_max=3 * STRIPE))
    for number in range(8):
        servers.send("default_1_1", Write(f"o{number}", STRIPE, "default_1_1"))
    servers.send("default_1_1", Delete("o4"))
    servers.gone = servers.replicas.pop("default_1_1").rows()
    servers.send(None, InstanceChanged("default_1_1", "expelled"))
    for name, replica in servers.replicas.items():
        for id_ in replica.repairs(name):
            servers.send(name, StartRepair(id_))
    rows = servers.rows()
    assert check_cluster(rows) + check_settled(rows) == []
    whole = Cluster(rows)
    assert [len(whole.locate(f"o{number}").shares) for number in (0, 1, 2, 3, 5, 6, 7)] == [6] * 7


def test_a_sealed_group_is_not_taken_for_empty_because_its_owners_rows_are_missing():
    driver = Driver(hosts(pg_size_max=STRIPE))
    driver.write()
    replica = Cluster(row for row in driver.cluster.rows() if isinstance(row, ClusterRow))
    with pytest.raises(EventError, match="name the owner"):
        replica.step(Restarted(), 0)
    with pytest.raises(EventError, match="must have its SpaceRow"):
        replica.handle(Restarted(), 0)
    assert replica.group(0).row.state == "sealed"
