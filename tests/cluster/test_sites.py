"""Every site gets its copy of an object, and stands in for the others (T4)."""

import pytest

from placement import Topology
from placement.groups import (
    Damaged,
    Delete,
    HandOver,
    InstanceChanged,
    InUse,
    Joined,
    ObjectRow,
    Put,
    Relocate,
    Repair,
    Restarted,
    Retired,
    StartRepair,
    Written,
)
from placement.testing import check_cluster, check_settled
from tests.cluster.clusters import STRIPE, Driver, instance, only, sites, tier
from tests.cluster.embedder import Embedder

A = "default_1_1"


def written(**settings):
    store = Embedder(sites(3, **settings))
    store.write(STRIPE + 9000, A)
    return store


def copies(store):
    rows = [row for row in store.rows() if isinstance(row, ObjectRow)]
    assert check_cluster(store.rows()) == []
    return sorted(store.cluster.group(row.group).row.site for row in rows)


def set_site(store, number, state):
    for replicaset in 1, 2:
        store.send(InstanceChanged(f"default_{replicaset}_{number}", state))


@pytest.mark.parametrize("no_successor", [HandOver(None), Retired(A)])
def test_store_5_an_object_outlives_its_instance_and_its_site_gets_it_back(no_successor):
    store = written()
    assert (copies(store), list(store.cluster.repairs())) == (["dc1"], ["o0"])
    store.heal()
    assert copies(store) == ["dc1", "dc2", "dc3"]
    store.send(InstanceChanged(A, "expelled"))
    assert store.unreadable() + store.cluster.unreadable() == []
    store.send(no_successor)
    store.heal()
    for number in 2, 3:
        set_site(store, number, "offline")
    assert store.unreadable() + store.cluster.unreadable() == []
    store.send(InstanceChanged("default_2_1", "offline"))
    assert store.cluster.unreadable() == ["o0"]


def test_a_site_that_was_away_gets_its_copy_when_it_returns():
    store = written()
    set_site(store, 3, "offline")
    store.heal()
    store.reload()
    assert (copies(store), list(store.cluster.repairs())) == (["dc1", "dc2"], [])
    set_site(store, 3, "online")
    store.heal()
    assert copies(store) == ["dc1", "dc2", "dc3"]


def test_a_repair_with_too_few_fragments_reads_another_site():
    store = written()
    store.heal()
    own = store.cluster.locate("o0", "dc2")
    store.send(Damaged(own, own.shares))
    assert store.cluster.locate("o0", "dc2").row.group != own.row.group
    [repair] = only(Repair, store.send(StartRepair("o0")))
    assert (repair.targets, repair.source.row.copy_on) == (own.shares, None)
    assert store.cluster.locate("o0", "dc2").shares == own.shares


@pytest.mark.parametrize("event", [Delete("o0"), Restarted()])
def test_a_copy_that_is_cut_short_leaks_nothing(event):
    store = written()
    store.hold = lambda action: isinstance(action, Put)
    puts = only(Put, store.send(StartRepair("o0")))
    assert (len(puts), list(store.cluster.repairs())) == (2, [])
    store.hold = lambda action: False
    store.send(event)
    for put in puts:
        store.send(Written(put))
    store.heal()
    assert copies(store) == ([] if isinstance(event, Delete) else ["dc1", "dc2", "dc3"])
    assert check_settled(store.rows()) == []


def test_a_site_that_cannot_store_a_copy_leaves_the_queue_and_is_asked_again():
    store = written()
    store.hold = lambda action: isinstance(action, Put)
    while puts := only(Put, store.send(StartRepair("o0"))):
        for put in puts:
            store.send(Written(put, put.shares))
    assert (copies(store), list(store.cluster.repairs())) == (["dc1"], [])
    assert "site dc2 has no copy of o0 yet" in " ".join(store.log)
    store.hold = lambda action: False
    store.wait(2)
    store.heal()
    assert copies(store) == ["dc1", "dc2", "dc3"]


def test_every_site_compacts_its_own_copies():
    store = Embedder(sites(3, per_site=1, pg_size_max=10 * STRIPE))
    ids = [store.write(STRIPE, A) for _ in range(40)]
    store.heal()
    for each in set(ids) - set(ids[::4]):
        store.send(Delete(each))
        del store.sizes[each]
    store.wait(2)
    for each in list(store.cluster.compactions()):
        store.send(Relocate(each))
    sizes = [group.size for group in store.cluster.groups() if group.size]
    assert (sizes, max(store.copied.values()), store.unreadable()) == ([10 * STRIPE] * 3, 2 + 3, [])


def test_an_object_that_a_site_has_no_room_for_holds_up_no_smaller_one():
    large, small = (
        instance(1, "abcd", size, f"default_1_{n}", dc=f"dc{n}")
        for n, size in ((1, "64MiB"), (2, "900KiB"))
    )
    store = Embedder(Topology([tier(scheme="2+1")], [large, small]))
    for size in 35 * STRIPE, 9000, 9000:
        store.write(size, A)
    store.heal()
    assert store.copied == {"o1": 1, "o2": 1}


def test_f7_a_group_whose_first_write_ended_while_it_had_no_owner_can_be_adopted():
    driver = Driver(sites(), hold=lambda action: isinstance(action, Put))
    put = driver.write()
    driver.send(InstanceChanged("default_1_1", "expelled"))
    driver.send(InUse(put.row.group, driver.row(put.row.group).epoch))
    driver.send(Joined(instance(1, "abcd", dc="dc1"), incarnation=1))
    assert driver.cluster.current("default_1_1").row.id == put.row.group
