"""One `Cluster` per instance, as in a real server: they share a log, and no owner's rows."""

import math
from functools import partial

import pytest
from attrs import evolve

from placement import Disk, Instance, Topology
from placement.groups import (
    Cluster,
    ClusterEvent,
    ClusterRow,
    Delete,
    DiskChanged,
    DiskId,
    EventError,
    HandOver,
    InstanceChanged,
    OwnerRow,
    PassOn,
    Relocate,
    Restarted,
    Tick,
    Write,
    to_json,
)
from placement.testing.cluster.checks import check_cluster, check_settled
from tests.cluster.clusters import STRIPE, Driver, hosts, sites, tier
from tests.cluster.servers import Servers


def test_objects_outlive_their_owner():
    servers = Servers(hosts(7, pg_size_max=3 * STRIPE))
    for number in range(8):
        servers.send("default_1_1", Write(f"o{number}", STRIPE, "default_1_1"))
    servers.send("default_1_1", Delete("o4"))
    servers.gone = servers.clusters.pop("default_1_1").rows()
    servers.send(None, InstanceChanged("default_1_1", "expelled"))
    servers.heal()
    rows = servers.rows()
    assert check_cluster(rows) + check_settled(rows) == []
    whole = Cluster(rows)
    assert [len(whole.locate(f"o{number}").shares) for number in (0, 1, 2, 3, 5, 6, 7)] == [6] * 7


def hot_and_cold():
    disks = [Disk("a", "64MiB", tier=kind) for kind in ["standard"] * 6 + ["cold"] * 3]
    instances = [
        Instance(f"default_{i}_1", [disk], {"host": f"n{i}"}) for i, disk in enumerate(disks)
    ]
    return Topology([tier(), tier("cold", "2+1")], instances)


def test_objects_move_to_a_tier_in_which_their_owner_has_no_disk():
    servers, owner = Servers(hot_and_cold()), "default_1_1"
    for id_ in "xy":
        servers.send(owner, Write(id_, STRIPE, owner))
        servers.send(owner, Relocate(id_, "cold"))
    x, y = map(servers.clusters[owner].locate, "xy")
    assert (x.tier.name, y.row.group, len(x.shares)) == ("cold", x.row.group, 3)
    rows = servers.rows()
    assert check_cluster(rows) + check_settled(rows) == []
    for event in [each for each in servers.sent if isinstance(each, ClusterEvent)]:
        servers.send(None, event)
    assert servers.rows() == rows


@pytest.mark.parametrize("expelled", [False, True])
def test_a_group_that_was_opened_for_another_owner_is_not_left_unused(expelled):
    servers, owner = Servers(hot_and_cold()), "default_1_1"
    servers.send(owner, Write("x", STRIPE, owner))
    servers.deaf = {"default_6_1", "default_7_1", "default_8_1"}
    servers.send(owner, Relocate("x", "cold"))
    [lent] = [each.row for each in servers.clusters[owner].groups() if each.row.opened_for]
    servers.deaf = set()
    if expelled:
        servers.gone = servers.clusters.pop(owner).rows()
        servers.send(None, InstanceChanged(owner, "expelled"))
    servers.send(lent.owner, Restarted(lent.owner))
    group = servers.clusters[lent.owner].group(lent.id).row
    assert (group.owner, group.opened_for) == (lent.owner if expelled else owner, None)
    assert expelled or servers.clusters[owner].locate("x").row.group == lent.id


@pytest.mark.parametrize("shape", [hosts(8, "a"), sites(2, 2, "abc")], ids=["spread", "instance"])
@pytest.mark.parametrize("separate", [False, True])
def test_s9_an_owner_without_the_disks_for_a_group_compacts(shape, separate):
    owner, small = "default_1_1", evolve(shape.tiers[0], pg_size_max=8 * STRIPE)
    site = (Servers if separate else Driver)(evolve(shape, tiers=[small]))
    send = partial(site.send, owner) if separate else site.send
    cluster = site.clusters[owner] if separate else site.cluster
    for number in range(8):
        send(Write(f"o{number}", STRIPE, owner))
    send(DiskChanged(DiskId(owner, "sda"), "failed"))
    site.heal()
    for number in range(8, 16):  # These fill the group that was open already.
        send(Write(f"o{number}", STRIPE, owner))
    sparse = cluster.locate("o0").row.group
    for number in range(1, 8):
        send(Delete(f"o{number}"))
    assert list(cluster.compactions(owner)) == ["o0"]
    send(Relocate("o0"))
    assert sparse not in [group.row.id for group in cluster.groups()]
    assert len(cluster.locate("o0").shares) == small.scheme.width


def passed_on_twice(deadline):
    """Two owners lack a disk each, so a write goes to the third. Then the disks come back."""
    servers = Servers(sites(per_site=3, bays="abc"))
    write = Write("once", STRIPE, "default_1_1", deadline)
    disks = DiskId("default_1_1", "sda"), DiskId("default_2_1", "sda")
    servers.send(None, DiskChanged(disks[0], "unreachable"))
    # The second owner loses its disk while the write is on its way there.
    first, servers.deaf = servers.clusters["default_1_1"], {"default_2_1"}
    servers.send(write.owner, write)
    servers.deaf = set()
    servers.send(None, DiskChanged(disks[1], "unreachable"))
    [late] = [event for event in servers.sent if isinstance(event, PassOn)]
    servers.send(late.owner, late)
    for disk in disks:
        servers.send(None, DiskChanged(disk, "active"))
    servers.clusters["default_1_1"] = Cluster(map(to_json, first.rows()))
    servers.send("default_1_1", Restarted("default_1_1"))
    assert holders(servers, "object/once") == ["default_3_1"]
    return servers, write, late


def holders(servers, key):
    replicas = servers.clusters.items()
    return [name for name, each in replicas if any(key in row.key for row in each.rows())]


@pytest.mark.parametrize("now", [0, 30, 31])
def test_q1_a_write_that_was_passed_on_has_one_owner_whatever_is_repeated(now):
    servers, write, pass_on = passed_on_twice(deadline=30)
    servers.now = now
    for event in write, pass_on:
        servers.send(event.owner, Tick(event.owner))
        servers.send(event.owner, event)
        assert holders(servers, "object/once") == ["default_3_1"]
    assert holders(servers, "passed/") == ["default_1_1", "default_2_1"] * (now <= 30)
    assert Cluster(servers.rows()).locate("once").row.size == STRIPE


def test_a_write_without_a_deadline_is_remembered_until_it_is_deleted():
    servers, write, _ = passed_on_twice(deadline=math.inf)
    servers.now = 1e9
    servers.send(write.owner, Tick(write.owner))
    with pytest.raises(EventError, match="another object"):
        servers.send(write.owner, Write("once", 2 * STRIPE, write.owner))
    for name in servers.clusters:
        servers.send(name, Delete("once"))
    assert holders(servers, "once") == []


def test_a_write_that_is_passed_on_anew_is_remembered_until_its_new_deadline():
    servers, owner = Servers(sites(bays="abc")), "default_1_1"
    servers.send(None, DiskChanged(DiskId(owner, "sda"), "unreachable"))
    for event in Write("x", STRIPE, owner, 5), Delete("x"), Write("x", STRIPE, owner, 50):
        servers.send(owner, event)
    servers.now = 10
    servers.send(owner, Tick(owner))
    assert holders(servers, "passed/") == [owner]


def test_a_write_that_is_repeated_makes_up_for_a_lost_pass_on():
    servers, write = Servers(sites(bays="abc")), Write("once", STRIPE, "default_1_1")
    servers.send(None, DiskChanged(DiskId("default_1_1", "sda"), "unreachable"))
    servers.deaf = {"default_2_1"}
    servers.send(write.owner, write)
    servers.deaf = set()
    servers.send(None, DiskChanged(DiskId("default_1_1", "sda"), "active"))
    servers.send(write.owner, write)
    assert holders(servers, "object/once") == ["default_2_1"]


def test_a_sealed_group_is_not_taken_for_empty_because_its_owners_rows_are_missing():
    driver = Driver(hosts(pg_size_max=STRIPE))
    driver.write()
    replica = Cluster(row for row in driver.cluster.rows() if isinstance(row, ClusterRow))
    with pytest.raises(EventError, match="name the owner"):
        replica.step(Restarted(), 0)
    with pytest.raises(EventError, match="must have its SpaceRow"):
        replica.handle(Restarted(), 0)
    assert replica.group(0).row.state == "sealed"


@pytest.mark.parametrize("deleted", ["", "x", "xy"], ids=["kept", "changed", "drained"])
def test_a_past_owner_that_kept_its_rows_can_restart(deleted):
    servers, old, heir = Servers(hosts(7, pg_size_max=2 * STRIPE)), "default_1_1", "default_2_1"
    for id_ in "xy":
        servers.send(old, Write(id_, STRIPE, old))
    servers.gone = servers.clusters[old].rows()
    servers.send(None, HandOver(old, heir, group=0))
    for id_ in deleted:
        servers.send(heir, Delete(id_))
    shared = [row for row in servers.clusters[heir].rows() if isinstance(row, ClusterRow)]
    again = Cluster([*shared, *(row for row in servers.gone if isinstance(row, OwnerRow))])
    assert list(again.step(Restarted(old), 0).rows) == [f"restart/{old}"]
