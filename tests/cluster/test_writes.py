import math

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from erasure import Codec
from placement import InputError, Tier
from placement.groups import (
    Allocate,
    Damaged,
    Delete,
    DiskChanged,
    Done,
    EventError,
    Extents,
    Inline,
    InstanceChanged,
    NoRoom,
    Put,
    Refused,
    Release,
    Restarted,
    Stored,
    Tick,
    TooLarge,
    Write,
    Written,
    from_json,
    to_json,
)
from placement.groups.blocks import Geometry
from tests.cluster.clusters import KIB, STRIPE, Driver, hosts, only, sites
from tests.cluster.embedder import Embedder

OWNER = "default_1_1"


def in_flight(driver, size=STRIPE, **options):
    hold, driver.hold = driver.hold, lambda action: isinstance(action, Put)
    put = driver.write(size, **options)
    driver.hold = hold
    return put


def sealed_with(count, **settings):
    """Return a driver whose group 0 is sealed with `count` objects of one stripe."""
    driver = Driver(hosts(pg_size_max=count * STRIPE, **settings))
    puts = [driver.write() for _ in range(count)]
    assert driver.row().state == "sealed"
    return driver, puts


@pytest.mark.parametrize(
    ("size", "answer"),
    [(0, Inline), (4096, Inline), (4097, Put), (40 * STRIPE, Put), (40 * STRIPE + 1, TooLarge)],
)
def test_s7_size_decides_the_answer(size, answer):
    action = Driver(hosts()).write(size)
    assert type(action) is answer
    assert answer is not TooLarge or "split it" in action.message


@pytest.mark.parametrize(
    ("size", "blocks"),
    [(5000, (0, 1)), (40 * KIB, (0, 2)), (STRIPE - 1, (1, 0)), (2 * STRIPE + 1, (2, 1))],
)
def test_a_short_stripe_takes_small_blocks_when_they_are_less(size, blocks):
    assert Geometry(hosts().tiers[0]).blocks(size) == blocks


@given(st.integers(1, 17), st.integers(1, 1 << 23), st.integers(1, 1 << 24), st.integers(0, 9000))
def test_the_blocks_hold_the_codecs_fragments(k, stripe_size, size, inline_max):
    tier = Tier("t", f"{k}+2", stripe_size=stripe_size, inline_max=inline_max)
    large, small = Geometry(tier).blocks(size)
    last = size % stripe_size or stripe_size
    assert large + bool(small) == -(-size // stripe_size)
    assert Codec(k, 2).fragment_size(last) <= (small * tier.small_block or tier.large_block)
    assert small * tier.small_block < tier.large_block


@pytest.mark.parametrize("mebibytes", [1, 14, 15, 16, 29, 30, 1000, 100_000])
def test_the_headroom_grows_only_for_shards_whose_checksums_need_it(mebibytes):
    for shard in (mebibytes << 20) - 1, mebibytes << 20:
        tier, codec = Tier("t", "1+1", stripe_size=shard), Codec(1, 1)
        assert codec.fragment_size(shard) <= tier.large_block
        assert (tier.large_block == shard + 4 * KIB) == (shard < 15 << 20)
        _, small = Geometry(tier).blocks(short := shard * 9 // 10)
        assert codec.fragment_size(short) <= small * tier.small_block


def test_spans_cross_extents_and_never_leave_the_objects_blocks():
    driver = Driver(hosts())
    for _ in range(9):
        driver.write(5000)
    put = driver.write(STRIPE + 40 * KIB)
    spans = [(s.block_class, s.extent, s.offset, s.size) for s in put.spans(1, 100, 10 * KIB)]
    assert spans == [("small", 0, 72 * KIB + 100, 8 * KIB - 100), ("small", 1, 0, 2 * KIB)]
    with pytest.raises(ValueError, match="room for 20480 bytes"):
        put.spans(0, 0, 20 * KIB + 1)
    with pytest.raises(IndexError):
        put.spans(2, 0, 1)


def test_a_write_gives_ordinary_frozen_values():
    outcome = Driver(hosts()).handle(Write("plain", STRIPE, OWNER))
    [put] = outcome.actions
    for value in put, put.row.request, *outcome.rows.values():
        assert value == from_json(to_json(value))
        with pytest.raises(attrs.exceptions.FrozenInstanceError):
            setattr(value, attrs.fields(type(value))[0].name, None)


def test_s3_each_class_keeps_its_spare_extent():
    driver, held = Driver(hosts()), []
    for _ in range(9):
        driver.write()
        held.append(driver.row().extents)
    assert held == [Extents(2, 2)] * 4 + [Extents(3, 2)] * 4 + [Extents(4, 2)]


def test_s2_g4_the_next_group_opens_below_a_twentieth_and_the_old_stays_current():
    driver = Driver(hosts())
    driver.write(38 * STRIPE)
    assert len(driver.cluster.groups(OWNER)) == 1
    assert driver.write(5000).row.group == 0
    assert [group.row.state for group in driver.cluster.groups(OWNER)] == ["active", "active"]
    assert driver.write().row.group == driver.cluster.current(OWNER).row.id == 0
    assert driver.write().row.group == driver.cluster.current(OWNER).row.id == 6
    assert driver.row().state == "sealed"


def test_s7_a_write_larger_than_the_reserve_waits_for_a_group_formed_for_it():
    driver = Driver(hosts())
    driver.write(20 * STRIPE)
    assert driver.write(30 * STRIPE).row.group == 6
    assert driver.write().row.group == 0
    for _ in range(5):
        driver.write(30 * STRIPE)
    assert [group.row.state for group in driver.cluster.groups(OWNER)].count("active") == 2


def test_s7_a_waiting_write_gets_no_room_at_its_deadline():
    driver = Driver(hosts())
    driver.hold = lambda action: isinstance(action, Allocate)
    driver.write(20 * STRIPE, deadline=5)
    driver.now = 5
    assert driver.send(Tick()) == []
    driver.now = 5.1
    assert driver.send(Tick()) == [NoRoom("o0", "the deadline passed before there was room")]


def test_s4_s7_full_disks_seal_groups_and_then_give_no_room():
    driver = Driver(hosts(bays="a", size=40 * 80 * KIB, repair_reserve=0))
    puts = list(iter(lambda: only(Put, [driver.write()]), []))
    # A disk has 40 extents. The five groups that stay active keep 2 each for small blocks.
    assert len(puts) == (40 - 5 * 2) * 4
    assert sum(group.row.state == "active" for group in driver.cluster.groups()) == 5
    assert driver.write().refusal.reason == "no_room"
    for [put] in puts:
        driver.send(Delete(put.row.id))
    assert isinstance(driver.write(), Put)


def test_s4_a_member_that_refuses_an_extent_gets_the_group_sealed_when_it_is_full():
    driver = Driver(hosts())
    driver.hold = lambda action: isinstance(action, Allocate) and action.share.group == 0
    [asked, *_] = only(Allocate, driver.send(Write("five", 5 * STRIPE, OWNER)))
    driver.send(Refused(asked))
    assert [driver.write().row.group for _ in range(4)] == [0, 0, 0, 6]
    assert (driver.row().state, driver.row().extents) == ("sealed", Extents(2, 0))


def test_s4_sealing_gives_back_unwritten_extents_and_draining_the_rest():
    driver = Driver(hosts(pg_size_max=5 * STRIPE))
    disk = driver.row().members[0]
    actions = driver.send(Write("all", 5 * STRIPE, OWNER))
    assert [action.keep for action in only(Release, actions)] == [Extents(2, 0)] * 6
    before = driver.cluster.disk(disk.instance, disk.name).given

    driver.hold = lambda action: isinstance(action, Release)
    releases = driver.send(Delete("all"))
    assert (driver.row().state, {each.keep for each in releases}) == ("draining", {Extents()})
    assert driver.cluster.disk(disk.instance, disk.name).given == before
    for release in releases:
        driver.send(Done(release))
    assert 0 not in [group.row.id for group in driver.cluster.groups()]
    assert driver.cluster.disk(disk.instance, disk.name).given == before - 2 * 80 * KIB


def test_s5_s2_a_paused_group_is_not_sealed_and_is_filled_first_when_it_resumes():
    driver = Driver(hosts(7))
    away = driver.row().members[3].instance
    driver.send(InstanceChanged(away, "offline"))
    assert [driver.write().row.group for _ in range(8)] == [0] * 8
    assert (driver.row().state, driver.cluster.group(0).paused) == ("active", True)
    assert driver.write(5000).row.group == driver.cluster.current(OWNER).row.id == 7
    driver.send(InstanceChanged(away, "online"))
    assert not driver.cluster.group(0).paused
    assert driver.write().row.group == 0


def test_s5_full_small_extents_pause_a_group_too():
    driver = Driver(hosts(7))
    driver.send(InstanceChanged(driver.row().members[3].instance, "offline"))
    assert [driver.write(5000).row.group for _ in range(20)] == [0] * 20
    assert driver.cluster.group(0).paused


def test_s6_a_write_that_needs_blocks_of_both_classes_reuses_freed_space():
    size = STRIPE + 5000
    driver = Driver(hosts(pg_size_max=2 * size))
    first, _ = driver.write(size), driver.write(size)
    driver.send(Delete(first.row.id))
    driver.now = 2
    row = driver.write(size).row
    assert (row.group, row.large, row.small) == (0, first.row.large, first.row.small)


def test_s6_freed_space_rests_and_is_then_reused_in_any_order():
    driver, puts = sealed_with(8)
    for index in 6, 1, 4:
        driver.send(Delete(puts[index].row.id))
    driver.now = 1.9
    assert driver.write(3 * STRIPE).row.group == 6
    driver.now = 2
    row = driver.write(3 * STRIPE).row
    assert (row.group, row.large) == (0, ((1, 2), (4, 5), (6, 7)))
    assert driver.cluster.current(OWNER).row.id == 6


@pytest.mark.parametrize("cause", [None, Restarted(OWNER), InstanceChanged(OWNER, "expelled")])
def test_s6_a_tail_is_writable_at_once_except_after_a_restart_or_a_handover(cause):
    driver, puts = sealed_with(3)
    driver.send(Delete(puts[0].row.id))
    if cause:
        driver.send(cause)
    row = driver.write(owner=driver.row().owner).row
    assert (row.group == 0 and row.large == ((3, 4),)) == (cause is None)


@pytest.mark.parametrize(("size", "extents"), [(STRIPE, Extents(2, 0)), (5000, Extents(0, 2))])
def test_s4_a_group_ends_on_whole_extents(size, extents):
    """Ten stripes would fill two extents and a half."""
    driver = Driver(hosts(pg_size_max=10 * STRIPE))
    count = 4 * extents.large + 10 * extents.small
    assert [driver.write(size).row.group == 0 for _ in range(count + 1)] == [True] * count + [False]
    assert (driver.row().state, driver.row().extents) == ("sealed", extents)


def test_s7_an_object_of_pg_size_max_is_stored_though_groups_end_before_that():
    driver = Driver(hosts(pg_size_max=10 * STRIPE))
    rows = [driver.write(size).row for size in (STRIPE, 10 * STRIPE, 10 * STRIPE)]
    assert len({row.group for row in rows}) == 3


def test_s6_groups_that_are_nearly_at_their_limit_hide_no_freed_space():
    driver = Driver(hosts(pg_size_max=3 * STRIPE + 5000))
    puts = [driver.write() for _ in range(60)]
    driver.send(Delete(puts[40].row.id))
    driver.send(Delete(puts[41].row.id))
    driver.now = 2
    assert driver.write().row.group == puts[40].row.group


def test_q1_s6_room_in_a_sealed_group_without_a_quorum_is_passed_over():
    driver = Driver(hosts(8, pg_size_max=4 * STRIPE))
    put, *_ = [driver.write() for _ in range(4)]
    driver.send(Delete(put.row.id))
    for share in put.shares[1:3]:
        driver.send(DiskChanged(share.disk, "unreachable"))
    driver.now = 2
    assert driver.write().row.group != put.row.group


def test_q1_a_write_does_not_return_to_the_sealed_group_that_failed_it():
    driver, puts = sealed_with(4)
    for put in puts[:2]:
        driver.send(Delete(put.row.id))
    driver.now = 2
    put = in_flight(driver)
    [again] = only(Put, driver.send(Written(put, put.shares)))
    assert (put.row.group, again.row.group) == (0, 6)


def test_q1_a_write_is_tried_eight_times_at_most():
    driver, groups = Driver(hosts()), set()
    answer = in_flight(driver)
    driver.hold = lambda action: isinstance(action, Put)
    for _ in range(8):
        groups.add(answer.row.group)
        actions = driver.send(Written(answer, answer.shares))
        [answer] = only(Put, actions) + only(NoRoom, actions)
    assert (len(groups), answer) == (8, NoRoom("o0", "no group reached its write quorum"))


def test_a_late_delete_frees_no_block_twice():
    driver, puts = sealed_with(4)
    driver.send(Delete(puts[1].row.id))
    driver.now = 2
    heir = driver.write().row
    assert heir.large == puts[1].row.large
    assert driver.handle(Delete(puts[1].row.id)).rows == {}
    with pytest.raises(EventError, match="do not acknowledge"):
        driver.send(Written(puts[1]))
    assert driver.cluster.locate(heir.id).row.large == heir.large


def test_a_write_that_is_deleted_in_flight_keeps_its_blocks_until_it_ends():
    driver, puts = sealed_with(4)
    driver.send(Delete(puts[1].row.id))
    driver.now = 2
    put = in_flight(driver)
    driver.send(Delete(put.row.id))
    driver.now = 60
    assert driver.write().row.group != 0
    assert driver.send(Written(put)) == []
    driver.now = 62
    assert driver.write().row.large == put.row.large


def test_repeated_events_change_nothing():
    driver, write = Driver(hosts()), Write("once", 9 * STRIPE, OWNER)
    actions = driver.send(write)
    answers = [
        *map(Done, only(Allocate, driver.actions + actions)),
        *map(Written, only(Put, actions)),
    ]
    outcome = driver.handle(write)
    assert (outcome.rows, outcome.actions) == ({}, [Stored("once")])
    for event in answers:
        outcome = driver.handle(event)
        assert (outcome.rows, outcome.actions) == ({}, [])
    with pytest.raises(EventError, match="another object"):
        driver.send(Write("once", STRIPE, OWNER))


def test_an_allocation_that_was_overtaken_by_its_release_is_released_again():
    driver, _ = sealed_with(1)
    late = driver.actions[0]
    assert driver.handle(Done(late)).actions == [Release(late.share, Extents(1, 0))]


def test_a_restart_gives_up_writes_in_flight_and_repeats_what_disks_owe():
    driver = Driver(hosts())
    driver.hold = lambda action: True
    actions = driver.send(Write("lost", 5 * STRIPE, OWNER))
    assert set(driver.send(Restarted())) == set(only(Allocate, actions)) != set()
    with pytest.raises(EventError, match="given up"):
        driver.send(Written(*only(Put, actions)))


@pytest.mark.parametrize(
    ("settings", "may_miss"),
    [({}, 1), ({"scheme": "5+1"}, 0), ({"write_tolerance": 0}, 0), ({"write_tolerance": 9}, 2)],
)
def test_q1_a_write_needs_its_quorum_and_otherwise_goes_to_another_group(settings, may_miss):
    driver = Driver(hosts(**settings))
    put = in_flight(driver)
    assert driver.send(Written(put, put.shares[:may_miss])) == [Stored("o0")]
    put = in_flight(driver)
    actions = driver.send(Written(put, put.shares[: may_miss + 1]))
    assert [each.row.group for each in only(Put, actions)] == [6]
    assert only(Stored, actions) == [Stored("o1")]


def test_q1_a_write_passes_to_another_owner_but_never_to_another_site():
    driver = Driver(sites(bays="abc"))
    driver.send(DiskChanged(driver.cluster.disk(OWNER, "sda").id, "unreachable"))
    assert driver.row(driver.write().row.group).owner == "default_2_1"
    driver.send(InstanceChanged("default_2_1", "offline"))
    refusal = driver.write().refusal
    assert (refusal.reason, refusal.have, refusal.want) == ("not_enough_domains", 2, 3)


def test_q2_missed_fragments_are_not_read_until_they_are_rebuilt():
    driver = Driver(hosts())
    put = in_flight(driver)
    driver.send(Written(put, [put.shares[1]]))
    assert [share.fragment for share in driver.cluster.locate("o0").shares] == [0, 2, 3, 4, 5]
    assert [repair.targets for repair in driver.repair()] == [(put.shares[1],)]
    assert driver.cluster.locate("o0").shares == put.shares


def test_q2_a_group_without_quorum_is_still_read():
    driver = Driver(hosts())
    put = driver.write()
    for share in put.shares[1:3]:
        driver.send(DiskChanged(share.disk, "unreachable"))
    assert not driver.cluster.group(0).quorum
    assert [share.fragment for share in driver.cluster.locate("o0").shares] == [0, 3, 4, 5]


def test_a_damaged_fragment_is_read_last_and_a_late_report_is_ignored():
    driver = Driver(hosts())
    driver.write()
    location = driver.cluster.locate("o0")
    report = Damaged(location, location.shares[:1])
    driver.send(report)
    assert [share.fragment for share in driver.cluster.locate("o0").shares] == [1, 2, 3, 4, 5, 0]
    driver.repair()
    assert driver.handle(report).rows == {}


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (Write("", STRIPE, OWNER), "id must be"),
        (Write(7, STRIPE, OWNER), "id must be"),
        (Write("x", -1, OWNER), "size must be"),
        (Write("x", 1e6, OWNER), "size must be"),
        (Write("x", STRIPE, "nobody"), "no online instance"),
        (Write("x", STRIPE, OWNER, math.nan), "deadline"),
        (Write("x", STRIPE, OWNER, storage_class="tape"), "no storage class"),
    ],
)
def test_a_bad_write_is_an_error(write, message):
    with pytest.raises(InputError, match=message):
        Driver(hosts()).send(write)


def test_a_burst_of_waiting_writes_is_served_without_a_tick():
    store = Embedder(hosts(size="1GiB"))
    store.hold = lambda action: isinstance(action, Allocate)
    writes = (Write(f"o{number}", STRIPE, OWNER) for number in range(300))
    actions, store.hold = [each for write in writes for each in store.send(write)], lambda _: False
    for allocate in only(Allocate, actions):
        store.do(allocate)
        actions += store.send(Done(allocate))
    assert len(only(Stored, actions)) == 300
