"""A change to one host rebuilds the pool from its old parts, and leaves little behind."""

import gc

import pytest
from attrs import evolve

from placement import Disk, InputError
from placement.groups import (
    Cluster,
    DiskAdded,
    DiskChanged,
    DiskId,
    InstanceChanged,
    Joined,
    Relabelled,
    TierChanged,
)
from placement.groups.cluster import pools
from placement.groups.planning.pool import DiskSlot
from tests.cluster.clusters import Loop, hosts, instance, racks, tier


def test_only_the_instance_that_changed_is_checked_again(monkeypatch):
    loop, checked = Loop(racks()), []
    monkeypatch.setattr(pools, "check_disks", lambda each, *_: checked.append(each.name))
    loop.send(Joined(instance(13, rack="r0")))
    loop.send(Relabelled(["default_2_1"], {"rack": "r1", "host": "n2"}))
    assert checked == ["default_13_1", "default_2_1"]


def test_a_narrower_scheme_has_every_instance_checked_again():
    loop = Loop(hosts(bays="abcdef"))
    with pytest.raises(InputError, match=r"has 6 disks .* at most 5"):
        loop.send(TierChanged(tier(scheme="2+1")))


def test_a_rebuilt_pool_gives_what_a_fresh_one_does():
    loop = Loop(racks())
    with pytest.raises(InputError, match="share subdomain"):
        loop.send(DiskAdded("default_1_1", Disk("other", "64MiB", "a")))
    for event in (
        DiskAdded("default_1_1", Disk("sdc", "32MiB", "c")),
        DiskChanged(DiskId("default_3_1", "sda"), "failed"),
        InstanceChanged("default_4_1", "expelled"),
        Joined(instance(4, "abc", rack="r0"), incarnation=1),
        DiskChanged(DiskId("default_5_1", "sda"), "maintenance"),
        Joined(instance(0, "abc", rack="r2")),
        DiskChanged(DiskId("default_5_1", "sda"), "active"),
        Relabelled(["default_2_1"], {"rack": "r1", "host": "n2"}),
        TierChanged(evolve(tier(), max_members={"rack": 3})),
        Joined(instance(13, rack="r0")),
    ):
        fresh = Cluster(loop.cluster.rows()).handle(event, 0)
        outcome = loop.handle(event)
        assert (outcome.rows, outcome.actions) == (fresh.rows, fresh.actions)


def test_outdated_pools_are_freed():
    def alive():
        gc.collect()
        return sum(type(each) is DiskSlot for each in gc.get_objects())

    loop = Loop(hosts(30, "abcd"))
    loop.send(Joined(instance(31)))
    before = alive()
    for number in range(32, 36):
        loop.send(Joined(instance(number)))
    assert alive() - before < 30 * 4
