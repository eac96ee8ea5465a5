"""The checkers must notice each rule being broken."""

import pytest
from attrs import evolve
from hypothesis import given

from placement import Disk, Instance, Member, Position, Refusal, Tier, Topology, loads, plan
from placement.testing import check_groups, check_plan, uneven_topologies
from tests.groups.builders import cluster, hosts, server, with_disks, with_state

RACKED = cluster("1+1", *(server(i, rack=f"r{i % 2}", host=f"n{i}") for i in range(1, 5)))
PAIRED = cluster("2+2", *(server(i, host=f"n{(i + 1) // 2}") for i in range(1, 5)))


def rules(violations):
    return {violation.rule for violation in violations}


@pytest.mark.parametrize(
    ("topology", "members", "broken"),
    [
        (hosts("2+2", 3), "1a 2a 3a 1b", set()),
        (hosts("2+2", 3), "1a 2a 3a", {"G1"}),
        (hosts("2+2", 3), "1a 2a 3a 1z", {"G1"}),
        (hosts("2+2", 3), "9a 2a 3a 1b", {"G1"}),
        (hosts("2+2", 3), "1a 2a 3a 1a", {"G3"}),
        (hosts("2+2", 3), "1a 2a 2b 1b", {"L3"}),
        (with_disks(hosts("2+1", 3), "default_3_1/sda", state="failed"), "1a 1b 2a", {"L3"}),
        (with_disks(hosts("1+1", 3), "default_2_1/sda", state="failed"), "1a 2a", {"C5"}),
        (cluster("1+1", server(1, host="n1"), server(2, host="n1")), "1a 2b", {"L2"}),
        (cluster("1+1", server(1, host="n1"), server(2)), "1a 2b", {"R2"}),
        (RACKED, "1a 3a", {"L5"}),
        (RACKED, "1a 4a", set()),
        (with_disks(RACKED, "default_4_1/sdb", state="failed"), "1a 3a", {"L5"}),
        (with_disks(hosts("2+2", 4), "default_4_1/sdb", state="failed"), "1a 2a 1b 2b", {"L3"}),
        (with_state(hosts("2+2", 3), "default_3_1", "offline"), "1a 2a 1b 2b", set()),
        (PAIRED, "1a 3a 1b 3b", {"L3"}),
        (PAIRED, "1a 3a 2b 4b", set()),
    ],
)
def test_groups_from_other_code(topology, members, broken):
    group = [(f"default_{number}_1", f"sd{bay}") for number, bay in members.split()]
    assert rules(check_groups(topology, [group])) == broken


def first_changed(result, **changes):
    return evolve(result, groups=(evolve(result.groups[0], **changes), *result.groups[1:]))


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (lambda p: first_changed(p, n=5), "C1"),
        (lambda p: first_changed(p, layout="instance"), "L1"),
        (lambda p: first_changed(p, owner="nobody"), "G2"),
        (lambda p: first_changed(p, members=p.groups[0].members[::-1]), "G2"),
        (lambda p: first_changed(p, intended=()), "C4"),
        (lambda p: first_changed(p, off_position=(1,)), "F3"),
        (lambda p: first_changed(p, members=p.groups[4].members), "C7"),
        (lambda p: evolve(p, groups=(evolve(p.groups[4], n=0), *p.groups[1:])), "C2"),
        (lambda p: first_changed(p, intended=(Position("nowhere", None, "a"),) * 2), "C4"),
        (lambda p: first_changed(p, off_reason="disk_failed"), "F3"),
        (lambda p: evolve(p, groups=p.groups[:-1]), "T3"),
        (lambda p: evolve(p, survival=()), "L5"),
        (lambda p: evolve(p, survival=p.survival[:1]), "L5"),
        (lambda p: evolve(p, refusals=(Refusal("default", "standard", "no_room", "x"),)), "R5"),
        (lambda p: evolve(p, refusals=(Refusal("mars", "standard", "no_room", "x"),)), "R5"),
        (lambda p: first_changed(p, members=(Member("default_1_1", "sdb"),) * 2), "F3"),
        (lambda p: evolve(p, groups=()), "R5"),
        (lambda p: evolve(p, survival=(evolve(p.survival[0], exposed=(("x", 0),)),)), "L5"),
    ],
)
def test_spoiled_plans(spoil, rule):
    assert rule in rules(check_plan(RACKED, spoil(plan(RACKED, 2))))


def test_wrong_and_missing_refusals():
    refused = hosts("4+2", 2, "abc")
    result = plan(refused)
    renamed = (evolve(result.refusals[0], reason="no_room"),)
    assert rules(check_plan(refused, evolve(result, refusals=renamed))) == {"R3"}
    assert rules(check_plan(refused, evolve(result, refusals=()))) == {"R3"}
    assert "R3" in rules(check_plan(refused, plan(hosts("4+2", 3))))


@pytest.mark.parametrize(
    "change", [{"have": 99}, {"want": 1}, {"message": " "}, {"undeclared": ("default_1_1",)}]
)
def test_a_refusal_s_fields_are_judged(change):
    refused = hosts("4+2", 2, "abc")
    result = plan(refused)
    spoiled = evolve(result, refusals=(evolve(result.refusals[0], **change),))
    assert rules(check_plan(refused, spoiled)) == {"R3"}


def placed(result, *groups):
    """Put every group, as planned, on disks written like `1a 2b`."""
    changed = [
        evolve(
            group,
            members=tuple(Member(f"default_{n}_1", f"sd{bay}") for n, bay in disks.split()),
            intended=tuple(Position(f"default_{n}", None, bay) for n, bay in disks.split()),
            off_position=(),
            off_reason=None,
        )
        for group, disks in zip(result.groups, groups, strict=True)
    ]
    return evolve(result, groups=tuple(changed))


@pytest.mark.parametrize(
    ("groups", "broken"),
    [
        (("1a 3a", "2b 1a", "3a 2a"), set()),
        (("1a 2a", "2b 1a", "3a 1a"), {"C3"}),
        (("1a 2a", "2a 3a", "3a 1a"), {"C2"}),
    ],
)
def test_all_owners_together_load_a_symmetric_site_evenly(groups, broken):
    topology = hosts("1+1", 3)
    assert rules(check_plan(topology, placed(plan(topology), *groups))) == broken


def test_an_unrelated_failure_excuses_nothing():
    topology = with_disks(RACKED, "default_4_1/sdb", state="failed")
    crowded = placed(plan(topology), "1a 3a", "2b 1a", "3b 2a", "4a 3a")
    assert any("2 members in rack=r1" in each.message for each in check_plan(topology, crowded))
    result = plan(topology, 2)
    stuck = evolve(result, groups=(evolve(result.groups[4], n=0), *result.groups[1:]))
    assert "C2" in rules(check_plan(topology, stuck))


def test_a_stand_in_must_be_reported_and_be_the_best():
    away = plan(hosts("1+1", 4, "a")).groups[0].members[1].instance
    topology = with_state(hosts("1+1", 4, "a"), away, "offline")
    result = plan(topology)
    assert (result.groups[0].off_position, check_plan(topology, result)) == ((1,), [])
    hidden = first_changed(result, off_position=(), off_reason=None)
    assert rules(check_plan(topology, hidden)) == {"F3"}
    members = result.groups[0].members
    [other] = {each.name for each in topology.instances} - {away, *(m.instance for m in members)}
    worse = first_changed(result, members=(members[0], Member(other, "sda")))
    assert rules(check_plan(topology, worse)) == {"C7"}


def test_c7_the_best_stand_in_takes_the_lowest_fragment():
    planned = plan(hosts("2+1", 5, "a")).groups[0].members
    topology = with_disks(hosts("2+1", 5, "a"), *map(str, planned[1:]), state="failed")
    result = plan(topology)
    first, second, third = result.groups[0].members
    assert (result.groups[0].off_position, check_plan(topology, result)) == ((1, 2), [])
    swapped = first_changed(result, members=(first, third, second))
    assert rules(check_plan(topology, swapped)) == {"C7"}


def test_c7_stand_ins_are_ranked_where_labels_cross():
    servers = [server(i, host=f"n{i}", rack=f"r{i % 2}", feed=f"f{i // 3}") for i in range(1, 5)]
    topology = with_state(cluster("2+1", *servers), "default_2_1", "offline")
    result = plan(topology)
    group = next(each for each in result.groups if each.asymmetric)
    (fragment,) = group.off_position
    members = list(group.members)
    other = {"sda": "sdb", "sdb": "sda"}[members[fragment].disk]
    members[fragment] = evolve(members[fragment], disk=other)
    groups = (evolve(g, members=tuple(members)) if g is group else g for g in result.groups)
    spoiled = evolve(result, groups=tuple(groups))
    assert check_plan(topology, result) == []
    assert rules(check_plan(topology, spoiled)) == {"C7"}


def test_c3_is_judged_on_every_lap():
    topology = hosts("1+1", 3)
    result = placed(plan(topology, 2), "1a 3a", "2b 1a", "3a 2a", "1b 3b", "2a 1b", "3b 2a")
    assert "C3" in rules(check_plan(topology, result))


def test_c3_is_judged_when_an_owner_is_refused():
    topology = with_state(hosts("1+1", 4), "default_4_1", "offline")
    result = placed(plan(topology), "1a 2a", "2b 1a", "3a 1b")
    assert rules(check_plan(topology, result)) == {"C3"}


@pytest.mark.parametrize(
    ("topology", "n", "planned", "rule"),
    [(RACKED, 0, "2a 4a", "L5"), (hosts("1+1", 4), 1, "3a 4a", "C2")],
)
def test_a_vacant_position_excuses_nothing(topology, n, planned, rule):
    topology = with_state(topology, "default_4_1", "expelled")
    result = plan(topology, n + 1)
    intended = tuple(Position(f"default_{i}", None, bay) for i, bay in planned.split())
    groups = [
        evolve(g, intended=intended) if (g.owner[8], g.n) == (planned[0], n) else g
        for g in result.groups
    ]
    assert rule in rules(check_plan(topology, evolve(result, groups=tuple(groups))))


def test_c2_unlike_instances_of_a_host_leave_their_course_only_for_g3():
    servers = server(1, "ab", host="n1"), server(2, "cd", host="n1"), server(3, "ab", host="n2")
    topology = cluster("2+2", *servers)
    result = plan(topology, 2)
    first, later = result.groups[0], result.groups[3]
    other = next(i for i, each in enumerate(first.members) if each.instance == "default_2_1")
    stuck = evolve(
        later,
        members=(*later.members[:other], first.members[other], *later.members[other + 1 :]),
        intended=(*later.intended[:other], first.intended[other], *later.intended[other + 1 :]),
    )
    groups = tuple(stuck if group is later else group for group in result.groups)
    assert rules(check_plan(topology, evolve(result, groups=groups))) == {"C2"}


def racks_of(*sizes):
    """Three racks hold one member each of every group, so their hosts' sizes count only within."""
    servers = [
        Instance(f"s{i}", [Disk("d", f"{size}TiB")], {"rack": f"r{i // 3}", "host": f"n{i}"})
        for i, size in enumerate(sizes)
    ]
    return Topology([Tier("standard", "2+1")], servers)


def test_c8_is_judged_where_a_limit_binds():
    topology = racks_of(10, 20, 20, 4, 4, 4, 4, 4, 4)
    assert check_plan(topology, plan(topology, 30)) == []
    by_other_weights = plan(racks_of(20, 20, 20, 4, 4, 4, 4, 4, 4), 30)
    assert rules(check_plan(topology, by_other_weights)) == {"C8"}


def test_c8_is_judged_where_a_host_has_two_members_of_a_group():
    def site(*sizes):
        disks = [Disk(f"d{bay}", f"{size}TiB", str(bay)) for bay, size in enumerate(sizes)]
        servers = [Instance(f"s{i}", disks, {"host": f"n{i}"}) for i in range(3)]
        return Topology([Tier("standard", "4+2")], servers)

    assert check_plan(site(4, 8, 8, 8), plan(site(4, 8, 8, 8), 100)) == []
    assert "C8" in rules(check_plan(site(4, 8, 8, 8), plan(site(5, 7, 8, 8), 100)))


def test_an_unused_host_is_found_among_many():
    crowded = [("default_1_1", "sda"), ("default_1_1", "sdb"), ("default_2_1", "sda")]
    assert rules(check_groups(hosts("1+2", 50), [crowded])) == {"L3"}


def test_a_failing_topology_shrinks_and_prints_as_a_file():
    @given(uneven_topologies())
    def has_few_instances(topology):
        assert len(topology.instances) < 3

    with pytest.raises(AssertionError) as failure:
        has_few_instances()
    (printed,) = [note for note in failure.value.__notes__ if "stripeplan plan" in note]
    assert [len(instance.disks) for instance in loads(printed).instances] == [1, 1, 1]
