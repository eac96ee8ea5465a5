"""A cluster that is uneven, is written unevenly, grows and breaks. Its groups are real-sized."""

import random
import sys
from collections import Counter

import pytest
from attrs import evolve

from placement import Disk, plan
from placement.capacity import capacity
from placement.groups import (
    Balance,
    Cluster,
    Damaged,
    Delete,
    DiskAdded,
    DiskChanged,
    DiskId,
    InstanceChanged,
    Joined,
    Repair,
    Repaired,
    Restarted,
    Retired,
    StartRepair,
    TierChanged,
    Write,
)
from placement.testing import check_cluster, check_settled
from tests.cluster.clusters import only
from tests.cluster.lived import TB, Lived, host, site, unevenness


def join(lived, numbers, sizes, **labels):
    for number in numbers:
        for instance in host(number, sizes, lived.tier.scheme.width, **labels):
            lived.send(Joined(instance))


def assert_sound(lived):
    rows = lived.cluster.rows()
    assert check_cluster(rows) + check_settled(rows) == []


def test_c8_disks_fill_together_when_some_owners_write_ten_times_as_much():
    lived = Lived(site("4+2", [[1] * 3] * 6 + [[2] * 3] * 6 + [[1, 2, 3]] * 4))
    writers = lived.skewed_writers()
    for share in 0.3, 0.6, 0.9:
        assert unevenness(lived.fill(share, writers).disks(), lived.tier) <= 1


@pytest.mark.parametrize(
    ("scheme", "hosts", "disks"), [("2+1", 9, 5), ("4+2", 1, 9), ("8+3", 14, 12), ("12+4", 20, 8)]
)
def test_c2_equal_disks_under_owners_that_keep_in_step_follow_the_plan(scheme, hosts, disks):
    topology = site(scheme, [[2] * disks] * hosts)
    lived = Lived(topology, parts=2)
    for owner in lived.cluster.owners() * 20:
        assert lived.write(owner)
    formed = {(g.row.owner, g.row.n): g.row.intended for g in lived.cluster.groups()}
    assert formed == {(g.owner, g.n): g.intended for g in plan(topology, 11).groups}


def test_the_best_owner_keeps_disks_even_without_any_write_being_passed_on():
    lived = Lived(site("2+1", [[1], [1], [1], [1], [4], [4], [4], [4]]))
    for number in range(60):
        owner = lived.cluster.best_owner()
        lived.write(owner)
        assert lived.cluster.group(lived.cluster.locate(str(number)).row.group).row.owner == owner
    assert unevenness(lived.disks(), lived.tier) <= 1


def test_l6_a_new_rack_takes_no_more_than_its_limit_however_full_the_others_are():
    lived = Lived(site("4+2", [[1] * 3] * 6, racks=3)).fill(0.8)
    join(lived, (6, 7, 8), [1] * 3, rack="new")
    assert max(max(spread) for spread in lived.fill().spreads("rack")) == 2
    assert not lived.write(lived.cluster.best_owner())


def test_after_hosts_join_writes_alone_reach_what_the_best_placement_could():
    lived = Lived(site("4+2", [[4] * 2] * 8, repair_reserve=0)).fill(0.6)
    join(lived, (8, 9), [4] * 2)
    by_host = Counter()
    for (name, _), (size, given) in lived.disks().items():
        by_host[name] += size - given
    # A host takes at most one member of a group, so the two new ones cannot be filled.
    old = sorted(by_host.values())[:8]
    slices, before = sum(old) / 4, lived.stored
    assert slices < max(by_host.values())
    ratio = lived.size / lived.tier.member_bytes
    lived.size //= 16
    assert lived.fill().stored - before >= 0.98 * slices * ratio


@pytest.mark.parametrize("state", ["failed", "draining"])
def test_a_dead_rack_that_stays_in_the_topology_strands_no_space_in_the_others(state):
    racks = (18, 18, 24, 19), (18, 25, 9), (25, 24, 14), (11, 18, 36, 36), (32, 14), (36,)
    hosts = [(f"r{rack}", size) for rack, sizes in enumerate(racks) for size in sizes]
    instances = [host(n, [size / 18] * 3, rack=rack)[0] for n, (rack, size) in enumerate(hosts)]
    lived = Lived(evolve(site("8+3", [[1]]), instances=instances))
    for dead in instances[:4]:
        for disk in dead.disks:
            lived.send(DiskChanged(DiskId(dead.name, disk.name), state))
    (tier,) = capacity(lived.cluster.topology).tiers
    assert lived.fill_up().stored >= tier.space.remaining_bytes


def test_l7_a_rack_with_new_names_takes_the_place_of_one_that_was_expelled():
    lived = Lived(site("4+2", [[1] * 3] * 6, racks=3)).fill(0.2)
    for name in "s2x0_1", "s5x0_1":
        lived.send(InstanceChanged(name, "expelled"))
    lived.heal()
    count = len(lived.cluster.groups())
    assert lived.spreads("rack") == {(3, 3): count}
    assert lived.cluster.exposed_counts() == {("default", "standard"): count}
    join(lived, (6, 7), [1] * 3, rack="new")
    lived.heal()
    assert set(lived.spreads("rack")) == {(2, 2, 2)}
    assert lived.cluster.exposed_counts() == {("default", "standard"): 0}
    assert_sound(lived)


@pytest.mark.parametrize("state", ["failed", "draining"])
@pytest.mark.parametrize(
    ("topology", "label", "spread"),
    [
        (site("3+3", [[1] * 2] * 12, racks=3), "rack", (2, 2, 2)),
        (site("6+2", [[1] * 2] * 20, racks=10), "rack", (1,) * 8),
        (site("10+4", [[0.4] * 8] * 5), "host", (3, 3, 3, 3, 2)),
    ],
)
def test_c7_a_repair_keeps_the_spread(topology, label, spread, state):
    lived = Lived(topology).fill(0.3)
    lived.send(DiskChanged(DiskId("s1x0_1", "d1"), state))
    lived.heal()
    assert (bool(lived.repairs), set(lived.spreads(label))) == (True, {spread})


def test_a_rebuild_reads_evenly_from_the_survivors():
    lived = Lived(site("4+2", [[8] * 2] * 8)).fill(0.5)
    lived.send(DiskChanged(DiskId("s1x0_1", "d1"), "failed"))
    lived.heal()
    work = lived.repair_work()
    assert max(work.values()) <= 1.25 * work.total() / 15


def test_a_retired_host_leaves_its_groups_to_many_and_no_trace_in_later_ones():
    lived = Lived(site("4+2", [[1] * 3] * 12)).fill(0.5)
    inherited = [group.row.id for group in lived.cluster.groups("s3x0_1")]
    lived.send(InstanceChanged("s3x0_1", "expelled"))
    lived.send(Retired("s3x0_1"))
    lived.heal()
    heirs = Counter(lived.cluster.group(each).row.owner for each in inherited)
    assert max(heirs.values()) <= 2
    assert lived.fill(0.75).cluster.asymmetric_counts() == {("default", "standard"): 0}
    assert_sound(lived)


def grown():
    lived = Lived(site("8+3", [[0.5] * 2] * 14)).fill(0.8)
    join(lived, (14, 15), [0.5] * 2)
    return lived


def test_f9_balancing_ends_even_and_copies_no_more_than_it_must():
    lived = grown()
    before = lived.disks()
    fill = sum(given for _, given in before.values()) / sum(size for size, _ in before.values())
    least = sum(max(0, given - fill * size) for size, given in before.values())
    lived.send(Balance())
    lived.heal()
    copied = sum(len(each.targets) for each in lived.repairs) * lived.tier.member_bytes
    assert all(each.copy_source(target) for each in lived.repairs for target in each.targets)
    assert (unevenness(lived.disks(), lived.tier) <= 1, copied <= 1.05 * least) == (True, True)
    assert (lived.cluster.balancing(), lived.log[-1][-11:]) == ([], "is balanced")
    assert lived.cluster.asymmetric_counts() == {("default", "standard"): 0}
    assert set(lived.spreads("host")) == {(1,) * 11}
    (tier,) = capacity(lived.cluster.topology).tiers
    lived.size //= 16
    assert lived.fill().stored >= 0.98 * tier.usable_bytes


def test_f9_balancing_can_be_stopped_and_survives_a_restart_and_a_failure():
    lived = grown()
    lived.send(Balance(tier="standard"))
    lived.send(StartRepair(next(lived.cluster.repairs())))
    lived.send(Balance(stop=True))
    assert not any(group.row.moves for group in lived.cluster.groups())
    assert (lived.cluster.balancing(), list(lived.cluster.repairs())) == ([], [])

    lived.send(Balance())
    lived.cluster = Cluster.from_json(lived.cluster.to_json())
    lived.send(Restarted())
    lived.send(DiskChanged(DiskId("s14x0_1", "d0"), "failed"))
    lived.heal()
    assert (unevenness(lived.disks(), lived.tier) <= 1, lived.cluster.balancing()) == (True, [])
    assert_sound(lived)


@pytest.mark.parametrize("state", ["failed", "draining"])
def test_f9_balancing_goes_on_after_the_repairs_that_held_up_its_moves(state):
    """Every group has a member on each old host's only disk, so none can move at first."""
    lived = Lived(site("2+1", [[1]] * 3)).fill(0.6)
    join(lived, range(3, 6), [1])
    lived.send(DiskChanged(DiskId("s0x0_1", "d0"), state))
    lived.send(Balance())
    assert lived.cluster.balancing() == [("default", "standard")]
    lived.heal()
    assert (unevenness(lived.disks(), lived.tier) <= 1, lived.cluster.balancing()) == (True, [])
    assert_sound(lived)


def test_f9_balancing_does_not_wait_for_a_move_that_a_lost_object_holds_up():
    lived = Lived(site("2+1", [[1]] * 4)).fill(0.2)
    location = lived.cluster.locate("0")
    lived.send(DiskChanged(location.shares[0].disk, "draining"))
    lived.send(Balance())
    lived.hold = lambda action: isinstance(action, Repair) and action.row.id == "0"
    lived.send(Damaged(location, location.shares[:2]))
    [repair] = only(Repair, lived.send(StartRepair("0")))
    lived.send(Repaired(repair, missed=repair.targets))
    lived.heal()
    assert lived.cluster.group(location.row.group).row.moves
    assert (lived.cluster.unreadable(), lived.cluster.balancing()) == (["0"], [])


def test_f9_balancing_calls_off_its_own_move_that_a_lost_object_holds_up():
    lived = Lived(site("2+1", [[1]] * 4)).fill(0.5)
    join(lived, range(4, 8), [1])
    lost = lived.cluster.locate("0")
    lived.hold = lambda action: isinstance(action, Repair) and action.row.id == "0"
    lived.send(Damaged(lost, lost.shares[:2]))
    good, repairs = lost.shares[2].fragment, 0
    lived.send(Balance())
    while id_ := next(lived.cluster.repairs(), None):
        for repair in filter(lived.hold, lived.send(StartRepair(id_))):
            missed = tuple(each for each in repair.targets if each.fragment != good)
            repairs += len({each.disk for each in missed} - {each.disk for each in lost.shares})
            lived.send(Repaired(repair, missed))
    assert repairs, "Balance never tried to move a damaged fragment"
    assert (lived.cluster.unreadable(), lived.cluster.balancing()) == (["0"], [])
    assert not any(group.row.moves for group in lived.cluster.groups())
    assert unevenness(lived.disks(), lived.tier) <= 1


def test_f9_balancing_an_even_cluster_moves_nothing():
    lived = Lived(site("4+2", [[1] * 3] * 6)).fill(0.5)
    lived.send(Balance())
    assert list(lived.cluster.repairs()) == []


def test_f9_racks_that_cannot_exchange_members_are_each_evened_out():
    lived = Lived(site("2+1", [[4] * 2] * 6, racks=3)).fill(0.6)
    join(lived, [6], [4] * 2, rack="r0")
    lived.send(Balance())
    lived.heal()
    in_rack = {d: each for d, each in lived.disks().items() if d[0][:2] in ("s0", "s3", "s6")}
    assert unevenness(in_rack, lived.tier) <= 1
    assert set(lived.spreads("rack")) == {(1, 1, 1)}


def test_a_cluster_that_is_loaded_before_each_event_does_what_one_in_memory_does():
    lived, draw = (
        Lived(site("2+1", [[1, 2], [1, 1, 1], [2], [1, 3], [1]], racks=4)),
        random.Random(1),
    )
    owners, written = lived.cluster.owners(), []
    for step in range(300):
        owner = draw.choice(owners + owners[:1] * 4)
        event = Write(f"object {step}", lived.size // draw.choice([1, 1, 3]), owner)
        if step % 70 == 69:
            event = DiskAdded(owners[step // 70], Disk(f"new{step}", TB, f"new{step}"))
        elif step % 40 in (10, 20):
            event = InstanceChanged(owners[step // 70], "offline" if step % 40 == 10 else "online")
        elif step % 4 == 3 and written:
            event = Delete(written.pop(draw.randrange(len(written))))
        if isinstance(event, Write) and owner not in lived.cluster.owners():
            continue
        loaded = lived.reloaded()
        assert loaded.cluster.best_owner() == lived.cluster.best_owner()
        loaded.send(event)
        written += [event.id] if lived.stores(event) and isinstance(event, Write) else []
        assert loaded.cluster == lived.cluster


def calls(function, *arguments):
    made = []
    sys.setprofile(lambda *_: made.append(None))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return len(made)


def test_a_new_disk_a_write_and_a_new_group_take_as_many_steps_on_ten_times_the_disks():
    def steps(hosts):
        lived = Lived(site("4+2", [[8] * 4, [12] * 4] * (hosts // 2)))
        owners = lived.cluster.owners()
        lived.write(owners[0])
        return (
            sum(calls(lived.write, owner) for owner in owners[1:11]),
            calls(lived.send, DiskAdded(owners[11], Disk("new", 8 * TB, "new"))),
            calls(lived.send, Write("small", 1 << 20, owners[12])),
        )

    assert all(large < 1.2 * small for small, large in zip(steps(20), steps(200), strict=True))


def test_f9_groups_of_an_earlier_scheme_are_balanced_as_far_as_that_scheme_allows():
    """Under 6+3 each of three racks must hold as much as the others. Under 4+3 it need not."""
    topology = site("4+3", [[1, 1]] * 9, racks=3)
    lived = Lived(topology).fill(0.6)
    lived.send(TierChanged(evolve(topology.tiers[0], scheme="6+3")))
    join(lived, [9, 10], [1, 1], rack="r0")
    lived.send(Balance())
    lived.heal()
    assert unevenness(lived.disks(), lived.tier) <= 1
