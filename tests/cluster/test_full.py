"""A full cluster keeps room for repairs (S8), uses all the rest, and is quiet."""

import pytest

from placement.capacity import capacity
from placement.groups import (
    Allocate,
    Delete,
    DiskChanged,
    Joined,
    OpenGroup,
    Refused,
    Tick,
    Write,
)
from placement.groups.planning.pool import pools
from placement.groups.planning.reserve import reserved_bytes
from tests.capacity.test_state_machine import MIB, SCALED, real, stored_until_full
from tests.cluster.clusters import STRIPE, Driver, hosts, only
from tests.cluster.embedder import Embedder
from tests.cluster.lived import TB, Lived, host, site


@pytest.mark.parametrize(
    ("sizes", "settings", "reserve"),
    [([[8, 16]] * 100, {}, 16), ([[4]] * 10, {}, 2), ([[4, 4]] * 9, {"repair_reserve": "7TB"}, 7)],
)
def test_s8_the_reserve_lies_in_pieces_that_hold_a_member(sizes, settings, reserve):
    [pool] = pools(site("4+2", sizes, **settings))
    parts = [each for each in reserved_bytes(pool) if each]
    assert (sum(parts), min(parts) > pool.tier.member_bytes) == (reserve * TB, True)


@pytest.mark.parametrize(("reserve", "repaired"), [(None, 0.9), (0, 0)])
def test_s8_a_cluster_that_writes_have_filled_can_rebuild_a_disk(reserve, repaired):
    lived = Lived(site("4+2", [[0.5] * 4] * 12, repair_reserve=reserve)).fill_up()
    disk = lived.cluster.disk("s0x0_1", "d0")
    lived.send(DiskChanged(disk.id, "failed"))
    lived.heal()
    groups = [lived.cluster.group(each) for each in disk.groups]
    mended = sum(each.size for each in groups if not each.degraded) / sum(
        each.size for each in groups
    )
    assert repaired <= mended <= repaired + 0.1


def full():
    store = Embedder(hosts(8, "a", "4MiB", pg_size_max=10 * STRIPE))
    while store.write(STRIPE):
        pass
    return store


def test_s8_a_write_finds_the_last_room_on_the_site_whoever_has_it():
    store = full()
    for id_ in sorted(store.sizes)[::23]:
        assert store.write(STRIPE, "default_1_1") is None
        store.send(Delete(id_))
        store.wait(2)
        assert store.write(STRIPE, "default_1_1")


def test_store_7_a_full_cluster_asks_for_nothing_until_room_appears():
    store = full()
    store.wait(1)

    def requests():
        outcomes = [store.cluster.step(Tick(owner), store.now) for owner in store.cluster.owners()]
        return [each for outcome in outcomes for each in outcome.follow_ups]

    assert requests() == []
    for id_ in store.sizes:
        store.send(Delete(id_))
    store.wait(2)
    assert store.cluster.current(store.cluster.best_owner())
    # An owner whose disks are ahead passes its writes on instead of opening a group (C8).
    state, owners = store.cluster._state, store.cluster.owners()
    without = [owner for owner in owners if not store.cluster.current(owner)]
    assert [owner for owner in without if not state.is_ahead(state.live[owner], "standard")] == []
    assert only(OpenGroup, requests()) == []


def test_store_6_a_disk_that_refused_extents_is_tried_again():
    driver = Driver(hosts())
    driver.hold = lambda action: isinstance(action, Allocate) and action.share.group == 0
    [asked, *_] = only(Allocate, driver.send(Write("five", 5 * STRIPE, "default_1_1")))
    driver.hold = lambda action: False
    driver.send(Refused(asked))
    instance, name, _ = asked.share.disk
    driver.now = 599
    driver.send(Tick())
    assert driver.cluster.disk(instance, name).free == 0
    driver.now = 600
    assert asked in driver.send(Tick())
    assert driver.cluster.disk(instance, name).free > 60 << 20


def test_s8_writes_through_one_owner_reach_new_hosts_once_the_old_have_only_their_reserve():
    grown = real("4+2", [[4000 * MIB] * 2] * 9, 3, used=[0.6] * 6 + [0] * 3, **SCALED)
    assert stored_until_full(grown, "one", [16 * MIB]) >= capacity(grown).tiers[0].usable_bytes


def test_s8_a_write_finds_the_new_hosts_past_owners_with_room_only_for_a_smaller_one():
    """Rack r3 gets no new host. Its disks are then due more than they can hold, and rank first."""
    lived = Lived(site("4+2", [[0.12]] * 16, racks=4, repair_reserve=0)).fill()
    old = lived.cluster.owners()
    for n in range(3):
        lived.send(Joined(*host(16 + n, [2, 2], rack=f"r{n}")))
    new = sorted({*lived.cluster.owners()} - {*old})
    assert all(map(lived.write, new * 10))
    assert lived.cluster.best_owner() in new
    assert all(map(lived.write, old))


@pytest.mark.parametrize("size", [0.28, 0.32])
def test_c8_a_rack_that_falls_a_few_members_behind_is_filled_with_the_rest(size):
    """Its share is under two members of a group when it joins, and must later rise above that."""
    lived = Lived(site("4+3", [[0.35] * 3] * 15, racks=5, repair_reserve=0)).fill(0.5)
    for n in range(20, 23):
        lived.send(Joined(*host(n, [size] * 3, rack="new")))
    sizes, given = zip(*lived.fill_up().disks().values(), strict=True)
    assert sum(given) >= 0.975 * sum(sizes)
