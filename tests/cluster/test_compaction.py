"""Deleted space returns to the disks (S8, S9), and an object can move at no risk."""

import random

import pytest
from attrs import evolve

from erasure import Codec
from placement import Disk, Instance, Tier, Topology
from placement.groups import (
    Damaged,
    Delete,
    DiskChanged,
    DiskId,
    InstanceChanged,
    NoRoom,
    Put,
    QuarantinedBlocksRow,
    Relocate,
    Repair,
    Restarted,
    StartRepair,
    Stored,
    TierChanged,
    Written,
)
from placement.testing import check_cluster, check_settled
from tests.cluster.clusters import KIB, STRIPE, Driver, hosts, only, sites, tier
from tests.cluster.embedder import Embedder
from tests.cluster.lived import Lived

MIB, GIB = KIB << 10, KIB << 20
SIZES = {
    "small": lambda rng: rng.randint(40 * KIB, 200 * KIB),
    "large": lambda rng: rng.randint(1, 3) * 256 * KIB,
    "mixed": lambda rng: int(8 * KIB * 128 ** rng.random()),
}
SCALED = {"stripe_size": 256 * KIB, "extent_size": 68 * KIB, "small_block": 1024}


def delete(store, share, rng):
    for each in rng.sample(sorted(store.sizes), int(share * len(store.sizes))):
        store.send(Delete(each))
        del store.sizes[each]
    store.wait(10)


@pytest.mark.parametrize(
    ("kind", "deleted", "listed_first"),
    [("small", 0.7, False), ("small", 0.9, True), ("large", 0.7, True), ("large", 0.9, False),
     ("mixed", 0.7, False), ("mixed", 0.9, False)],
)  # fmt: skip
def test_s9_a_full_cluster_gets_its_space_back_and_copies_nothing_twice(
    kind, deleted, listed_first
):
    rng = random.Random(kind)
    topology = hosts(
        4, "a", "48MiB", scheme="2+1", pg_size_max=8 * MIB, **SCALED | {"extent_size": 132 * KIB}
    )
    store = Embedder(topology, sqlite=listed_first)
    while store.write(SIZES[kind](rng)):
        pass
    assert store.allocated() > 0.85 * 4 * 48 * MIB
    delete(store, deleted, rng)
    while ids := store.cluster.compactions():
        moved = [store.send(Relocate(each)) for each in (list(ids) if listed_first else ids)]
        assert not any(only(NoRoom, actions) for actions in moved)
        if not moved:
            break
    codec, stripe = Codec(2, 1), 256 * KIB
    stripes = [
        min(stripe, size - at) for size in store.sizes.values() for at in range(0, size, stripe)
    ]
    idle = 4 * 3 * topology.tiers[0].joining_bytes  # What an empty cluster holds.
    assert store.allocated() - idle <= 1.25 * 3 * sum(map(codec.fragment_size, stripes))
    assert max(store.copied.values()) == 1
    assert store.unreadable() + check_cluster(store.rows()) + check_settled(store.rows()) == []


def test_s9_the_densest_sparse_groups_are_filled_and_not_copied():
    store = Embedder(hosts(pg_size_max=10 * STRIPE, extent_size=100 * KIB))
    ids = [store.write(STRIPE, "default_1_1") for _ in range(30)]
    for each in *ids[:3], *ids[10:19], *ids[20:28]:
        store.send(Delete(each))
    store.wait(2)
    assert list(store.cluster.compactions()) == [ids[19], *ids[28:]]
    assert list(store.cluster.compactions("default_2_1")) == []
    for each in store.cluster.compactions():
        store.send(Relocate(each))
    assert [g.size for g in store.cluster.groups("default_1_1") if g.size] == [10 * STRIPE]


def test_s9_an_open_group_that_is_emptied_gives_its_extents_back():
    store = Embedder(hosts())
    empty = store.allocated()
    for each in [store.write(STRIPE, "default_1_1") for _ in range(30)]:
        store.send(Delete(each))
    assert store.allocated() == empty


def test_store_1_a_cluster_that_was_once_full_repairs_three_disks():
    disks = [Disk(f"sd{bay}", "1TiB", bay) for bay in "abcd"]
    servers = [Instance(f"default_{i}_1", disks, {"host": f"n{i}"}) for i in range(8)]
    lived, rng = (
        Lived(Topology([Tier("standard", "4+2")], servers), parts=32).fill(),
        random.Random(1),
    )
    cluster, full = lived.cluster, sum(given for _, given in lived.disks().values())
    ids = [each for group in cluster.groups() for each in cluster.objects(group.row.id)]
    rng.shuffle(ids)
    for each in ids[len(ids) // 10 :]:
        lived.send(Delete(each))
    lived.now += 10
    for each in cluster.compactions():
        assert lived.stores(Relocate(each))
    assert sum(given for _, given in lived.disks().values()) < 0.12 * full
    for number in range(3):
        lived.send(DiskChanged(DiskId(f"default_{number}_1", "sda"), "failed"))
        lived.heal()
        assert {len(cluster.locate(each).shares) for each in ids[: len(ids) // 10]} == {6}
    lived.size = 5000
    assert all(lived.write(owner) for owner in cluster.owners())


def test_a_repair_that_lacks_room_names_compaction_and_goes_on_after_it():
    store = Embedder(hosts(7, "a", "6MiB", repair_reserve=0, pg_size_max=10 * STRIPE))
    while store.write(STRIPE):
        pass
    delete(store, 0.8, random.Random(0))
    store.send(DiskChanged(DiskId("default_1_1", "sda"), "failed"))
    store.heal()
    assert any("compaction would give it" in line for line in store.log)
    for _ in range(3):
        for each in store.cluster.compactions():
            store.send(Relocate(each))
        store.heal()
    assert {len(store.cluster.locate(each).shares) for each in store.sizes} == {6}
    assert store.unreadable() == []


def moving():
    """Return a driver, and the unanswered `Put` that moves its only object."""
    driver = Driver(hosts(8))
    old = driver.write()
    driver.hold = lambda action: isinstance(action, Put)
    [put] = only(Put, driver.send(Relocate("o0")))
    driver.hold = lambda action: False
    assert put.source.row.large == old.row.large
    assert put.row.group != driver.cluster.locate("o0").row.group == old.row.group
    return driver, put


def resting(driver):
    return [row.group for row in driver.cluster.rows() if isinstance(row, QuarantinedBlocksRow)]


def test_the_old_blocks_are_freed_only_once_the_new_ones_are_stored():
    driver, put = moving()
    assert (resting(driver), driver.handle(Relocate("o0")).rows) == ([], {})
    assert driver.send(Written(put)) == [Stored("o0")]
    assert (driver.cluster.locate("o0").row.group, resting(driver)) == (put.row.group, [0])
    assert driver.handle(Written(put)).rows == {}
    driver.send(Damaged(put.source, put.source.shares[:3]))
    assert list(driver.cluster.repairs()) == []
    driver.send(Damaged(put, put.shares[:1]))
    assert list(driver.cluster.repairs()) == ["o0"]


def test_a_fragment_that_is_only_out_of_reach_counts_before_a_move():
    driver = Driver(hosts(8))
    driver.send(DiskChanged(driver.write().shares[1].disk, "unreachable"))
    driver.hold = lambda action: isinstance(action, Put)
    [put] = only(Put, driver.send(Relocate("o0")))
    assert not only(Stored, driver.send(Written(put, put.shares[5:])))


def new_disk(put):
    return min({share.disk for share in put.shares} - {share.disk for share in put.source.shares})


MISHAPS = {
    "a member misses it": lambda put: [Written(put, put.shares[5:])],
    "a member fails": lambda put: [DiskChanged(new_disk(put), "failed"), Written(put)],
    "a fragment is damaged": lambda put: [Damaged(put, put.shares[:1]), Written(put)],
    "the source cannot be read": lambda put: [Written(put, put.shares)],
    "the owner crashes": lambda put: [Restarted(), Written(put)],
    "the owner is expelled": lambda put: [InstanceChanged("default_1_1", "expelled"), Written(put)],
}  # fmt: skip


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_move_that_goes_wrong_leaves_the_object_where_it_is(mishap):
    driver, put = moving()
    assert not only(Stored, [each for event in MISHAPS[mishap](put) for each in driver.send(event)])
    driver.repair()
    location = driver.cluster.locate("o0")
    assert (location.row.group, len(location.shares), resting(driver)) == (0, 6, [put.row.group])
    assert check_settled(driver.cluster.rows()) == []


def test_a_delete_in_the_middle_frees_both_places():
    driver, put = moving()
    driver.send(Delete("o0"))
    assert resting(driver) == [0]
    assert [type(each) for each in driver.send(Written(put))] == [NoRoom]
    assert sorted(resting(driver)) == [0, put.row.group]
    with pytest.raises(KeyError):
        driver.cluster.locate("o0")


def test_an_object_under_repair_keeps_the_blocks_that_are_being_written():
    driver, put = moving()
    driver.send(Damaged(put.source, put.source.shares[:1]))
    assert only(Repair, driver.handle(StartRepair("o0")).actions)
    assert [type(each) for each in driver.send(Written(put))] == [NoRoom]
    assert resting(driver) == [put.row.group]


def test_an_object_moves_to_another_storage_class_and_to_its_tiers_new_scheme():
    disks = [Disk("a", "64MiB", "a"), Disk("b", "64MiB", tier="cold")]
    servers = [Instance(f"default_{i}_1", disks, {"host": f"n{i}"}) for i in range(6)]
    cold = tier("cold", "2+1", stripe_size=STRIPE // 2)
    store = Embedder(Topology([tier(), cold], servers))
    id_ = store.write(3 * STRIPE + 9000)
    store.send(Relocate(id_, "cold"))
    assert store.cluster.locate(id_).tier == cold
    assert store.send(Relocate(id_, "cold")) == [Stored(id_)]
    store.send(TierChanged(wider := evolve(cold, scheme="3+2")))
    store.send(Relocate(id_, "cold"))
    assert (store.cluster.locate(id_).tier, store.copied, store.unreadable()) == (
        wider,
        {id_: 2},
        [],
    )
    assert sum(group.size for group in store.cluster.groups()) == store.sizes[id_]


def test_store_4_small_objects_take_at_most_1_8_times_their_size():
    sizes, servers = range(5 * KIB, 100 * KIB, 97), hosts(size="1TiB").instances
    store = Lived(Topology([Tier("standard", "4+2")], servers))
    for store.size in sizes:
        store.write("default_1_1")
    runs = [
        run for each in store.cluster.objects(0) for run in store.cluster.locate(each).row.small
    ]
    assert 1.5 < 6 * 4 * KIB * sum(stop - start for start, stop in runs) / sum(sizes) <= 1.8


def test_another_storage_class_is_refused_while_an_object_moves():
    disks = [Disk("a", "64MiB", "a"), Disk("b", "64MiB", tier="cold")]
    servers = [Instance(f"default_{i}_1", disks, {"host": f"n{i}"}) for i in range(6)]
    store = Embedder(Topology([tier(), tier("cold", "2+1")], servers))
    id_ = store.write(STRIPE)
    store.hold = lambda action: isinstance(action, Put) and action.source
    store.send(Relocate(id_))
    assert [type(each) for each in store.send(Relocate(id_, "cold"))] == [NoRoom]


@pytest.mark.parametrize("change", ["scheme", "disk"])
def test_a_full_cluster_with_no_reserve_compacts_after_a_change(change):
    topology = hosts(8, "a", "12MiB", repair_reserve=0, pg_size_max=12 * STRIPE)
    store = Embedder(topology)
    while store.write(STRIPE):
        pass
    before = store.allocated()
    delete(store, 0.7, random.Random(0))
    scheme = TierChanged(evolve(topology.tiers[0], scheme="5+2"))
    store.send(
        scheme if change == "scheme" else DiskChanged(DiskId("default_1_1", "sda"), "failed")
    )
    for _ in range(3):
        for each in store.cluster.compactions():
            puts = only(Put, actions := store.send(Relocate(each)))
            assert len(puts) == len(only(Stored, actions))
    assert (store.allocated() < 0.6 * before, store.unreadable()) == (True, [])


def test_an_object_moves_to_a_tier_in_which_its_owner_has_no_disk():
    kinds = ["standard"] * 6 + ["cold"] * 3
    servers = [
        Instance(f"default_{i}_1", [Disk("a", "64MiB", tier=kind)], {"host": f"n{i}"})
        for i, kind in enumerate(kinds)
    ]
    store = Embedder(Topology([tier(), tier("cold", "2+1")], servers))
    id_ = store.write(STRIPE, "default_1_1")
    assert Stored(id_) in store.send(Relocate(id_, "cold"))
    assert store.cluster.locate(id_).tier.name == "cold"
    assert store.unreadable() + check_cluster(store.rows()) + check_settled(store.rows()) == []


def test_an_owner_that_can_form_no_group_leaves_the_list_until_it_can():
    store = Embedder(sites(1, 1, pg_size_max=10 * STRIPE, write_tolerance=0))
    for each in [store.write(STRIPE) for _ in range(10)][1:]:
        store.send(Delete(each))
    store.wait(2)
    read = {share.disk.name for share in store.cluster.locate("o0").shares[:2]}
    away = [DiskId("default_1_1", f"sd{bay}") for bay in "abcd" if f"sd{bay}" not in read]
    for disk in away:
        store.send(DiskChanged(disk, "maintenance"))
    [id_] = store.cluster.compactions()
    assert only(NoRoom, store.send(Relocate(id_)))
    assert list(store.cluster.compactions()) == []
    for disk in away:
        store.send(DiskChanged(disk, "active"))
    assert list(store.cluster.compactions()) == [id_]
