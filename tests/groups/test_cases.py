"""Worked topologies, and single rules on inputs small enough to follow by eye."""

import json
from collections import Counter
from pathlib import Path

import pytest
from attrs import evolve

from placement import Disk, InputError, Instance, Position, Tier, Topology, load, plan, plan_group
from placement.testing import check_groups, check_plan
from tests.groups.builders import cluster, hosts, server, with_disks, with_state

CASES = Path(__file__).parent.parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def spread_over(topology, group, label):
    held = Counter(topology.instance(member.instance).labels[label] for member in group.members)
    return list(held.values())


@pytest.mark.parametrize("path", sorted(CASES.glob("*.yaml")), ids=lambda path: path.stem)
def test_worked_topology(path):
    expected = EXPECTED[path.stem]
    if "exit" in expected:
        with pytest.raises(InputError, match="split them into 2 instances of 6 disks"):
            load(path)
        return
    topology = load(path)
    result = plan(topology, groups=5)
    if "reason" in expected:
        (refusal,) = result.refusals
        assert json.loads(json.dumps({key: getattr(refusal, key) for key in expected})) == expected
        assert (result.groups, refusal.owner) == ((), None)
        return
    assert (len(result.groups), result.refusals) == (5 * len(topology.instances), ())
    for group in result.groups:
        assert group.layout == expected["layout"]
        assert spread_over(topology, group, "host") == expected["per_host"]
        if "per_rack" in expected:
            assert spread_over(topology, group, "rack") == expected["per_rack"]


def summary(result):
    return [(each.reason, each.owner, each.have, each.want) for each in result.refusals]


def test_labels_ignore_case_spacing_unicode_form_and_the_site_prefix():
    one = server(1, "abcd", dc="AMS", host="ams-N\u00e91")
    other = server(2, "abcd", DC="ams", Host=" ne\u03011 ")
    assert {g.layout for g in plan(cluster("2+2", one, other)).groups} == {"instance"}


def test_l4_a_second_host_ends_the_instance_layout():
    assert plan(hosts("4+2", 1, "abcdef")).groups[0].layout == "instance"
    assert summary(plan(hosts("4+2", 2, "abcdef"))) == [("not_enough_instances", None, 2, 3)]


def test_l1_failures_do_not_change_the_layout():
    topology = with_state(hosts("2+2", 2, "abcd"), "default_2_1", "offline")
    assert summary(plan(topology)) == [("not_enough_domains", None, 2, 4)]


def test_r4_counts_no_more_than_m_disks_a_host():
    servers = server(1, "abcd", host="n1"), server(2, "a", host="n2"), server(3, "ab", host="n3")
    assert summary(plan(cluster("4+2", *servers))) == [("not_enough_domains", None, 5, 6)]


def test_r5_a_refusal_for_one_owner_names_it():
    short = cluster("2+2", server(1, "abcd", host="n1"), server(2, "abc", host="n1"))
    assert summary(plan(short)) == [("not_enough_domains", "default_2_1", 3, 4)]
    full = with_disks(hosts("2+1", 4, "a"), "default_2_1/sda", used="8TiB")
    assert summary(plan(full)) == [("no_room", "default_2_1", 0, 3)]
    assert len(plan(full).groups) == 3


def test_s3_a_disk_needs_four_free_extents():
    def planned(free):
        return plan(with_disks(hosts("1+1", 2, "a"), "default_1_1/sda", used=2**43 - free)).groups

    assert planned(4 << 30)
    assert not planned((4 << 30) - 1)


def test_g2_another_member_gives_way_to_the_owner():
    topology = with_disks(hosts("2+2", 3), "default_1_1/sda", state="failed")
    group = plan_group(topology, "default_1_1")
    assert str(group.members[0]) == "default_1_1/sdb"
    planned = plan_group(hosts("2+2", 3), "default_1_1").members
    assert group.off_position == (0, planned.index(group.members[0]))


def test_p1_positions_count_instance_numbers_only_with_replicas_on_one_site():
    assert plan(hosts("1+1", 2)).groups[0].intended[0] == Position("default_1", None, "a")
    assert plan(load(CASES / "six-hosts.yaml")).groups[0].intended[0] == Position(
        "default_1", 1, "a"
    )
    assert plan(load(CASES / "three-sites.yaml")).groups[0].intended[0].number is None


def test_p2_replicasets_sort_by_number():
    owners = [group.owner for group in plan(hosts("1+1", 11)).groups]
    assert owners == [f"default_{number}_1" for number in range(1, 12)]


@pytest.mark.parametrize("successor", ["default_3_1", "default_3_2"])
def test_p3_a_vacant_position_keeps_its_place_until_it_is_taken(successor):
    before = hosts("2+1", 5)
    vacant = with_state(before, "default_3_1", "expelled")
    refilled = evolve(vacant, instances=[*vacant.instances, server(successor, host="n9")])
    planned = {group.intended for group in plan(before, 2).groups}
    assert {group.intended for group in plan(vacant, 2).groups} < planned
    assert {group.off_reason for group in plan(vacant, 2).groups} == {None, "position_removed"}
    assert {group.intended for group in plan(refilled, 2).groups} == planned
    assert not any(group.asymmetric for group in plan(refilled, 2).groups)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"state": "failed"}, "disk_failed"),
        ({"state": "draining"}, "disk_draining"),
        ({"state": "maintenance"}, "held_back"),
        ({"state": "unreachable"}, "held_back"),
    ],
)
def test_c5_a_substitute_is_reported(change, reason):
    healthy = plan_group(hosts("2+1", 4, "a"), "default_1_1")
    first, second, third = healthy.members
    group = plan_group(with_disks(hosts("2+1", 4, "a"), str(second), **change), "default_1_1")
    assert (group.members[::2], group.members[1] in healthy.members) == ((first, third), False)
    assert (group.asymmetric, group.off_position, group.off_reason) == (True, (1,), reason)
    assert group.birth_notice == (
        f"placement group 0 of default_1_1 is asymmetric from birth: {reason} "
        f"({healthy.intended[1]})"
    )
    assert healthy.birth_notice is None


def test_c8_a_full_disk_is_not_planned_unless_the_rounds_need_its_host():
    roomy = with_disks(hosts("2+1", 4), "default_2_1/sda", used="8TiB")
    assert not any(group.asymmetric for group in plan(roomy, 8).groups)
    tight = with_disks(hosts("2+2", 4), "default_2_1/sda", "default_2_1/sdb", used="8TiB")
    assert {group.off_reason for group in plan(tight).groups} == {"position_full"}


def test_c7_a_failed_disk_s_load_is_shared():
    topology = with_disks(hosts("4+2", 12, "abcd"), "default_5_1/sdb", state="failed")
    groups = plan(topology, 40).groups
    stand_ins = Counter(group.members[i] for group in groups for i in group.off_position)
    assert stand_ins.total() == 60
    assert max(stand_ins.values()) <= 4


def test_c3_hosts_get_members_in_proportion_to_their_disks():
    servers = [server(i, "abcd" if i <= 3 else "ab", host=f"n{i}") for i in range(1, 28)]
    groups = plan(cluster("8+2", *servers)).groups
    held = Counter(member.instance for group in groups for member in group.members)
    assert [held[each.name] for each in servers] == pytest.approx([18] * 3 + [9] * 24, abs=1)


def test_l5_the_plan_names_the_groups_that_a_rack_would_take_down():
    racks = [server(i, rack=f"r{i % 2}", host=f"n{i}") for i in range(1, 7)]
    host, rack = plan(cluster("4+2", *racks)).survival
    assert (host.label, host.survives, rack.label, rack.survives) == ("host", True, "rack", False)
    assert rack.exposed == tuple((each.name, 0) for each in racks)


@pytest.mark.parametrize("outer", ["rack", "cabinet"])
def test_l5_host_names_may_repeat_in_every_rack(outer):
    sizes = {"r1": 2, "r2": 2, "r3": 1, "r4": 1}
    places = [{outer: rack, "host": f"n{i}"} for rack, size in sizes.items() for i in range(size)]
    topology = cluster("3+1", *(server(i, **labels) for i, labels in enumerate(places, 1)))
    assert all(spread_over(topology, g, outer) == [1, 1, 1, 1] for g in plan(topology).groups)


def test_l5_values_decide_which_label_is_the_outer_one():
    places = [("n1", "r1"), ("n1", "r3"), ("n2", "r2")]
    servers = [server(i, host=host, rack=rack) for i, (host, rack) in enumerate(places, 1)]
    assert all(claim.survives for claim in plan(cluster("1+1", *servers)).survival)


def test_t3_uneven_topologies_list_the_checks_they_miss():
    def missed(topology):
        return [each.check for each in plan(topology).missed_checks]

    assert missed(load(CASES / "three-sites.yaml")) == []
    assert missed(load(CASES / "two-hosts.yaml")) == ["first_groups"]
    assert missed(cluster("1+1", server(1, "a", host="n1"), server(2, host="n2"))) == [
        "same_subdomains"
    ]
    assert missed(cluster("1+1", server(1, dc="a"), server(2, dc="b"))) == ["symmetric_sites"]
    assert missed(evolve(hosts("1+1", 2), replication_factor=2)) == ["complete_replicasets"]


def test_any_group_of_a_healthy_chain_is_at_hand():
    mixed = with_disks(hosts("4+2", 8, "abc"), "default_3_1/sda", size="3TB")
    for topology in hosts("4+2", 6, "abc"), mixed:
        far = plan_group(topology, "default_2_1", n=3 * 10**12 + 1)
        assert far.members[0] == plan_group(topology, "default_2_1", n=1).members[0]
        assert check_groups(topology, [far]) == []
    narrow = evolve(hosts("4+2", 6, "abc"), tiers=[Tier("standard", "4+2", scatter="narrow")])
    far = plan_group(narrow, "default_2_1", n=3 * 10**12 + 1)
    assert far.members == plan_group(narrow, "default_2_1", n=1).members


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: plan(t, 0), "groups must be a whole number from 1"),
        (lambda t: plan(t, 10**9), "at most 3,000,000 members, which is 750,000 groups per chain"),
        (lambda t: plan_group(t, "default_1_1", n=-1), "n must be a whole number from 0"),
        (lambda t: plan_group(t, "nobody"), "no live instance 'nobody'"),
        (lambda t: plan_group(t, "default_1_1", "hot"), "no tier 'hot'"),
        (lambda t: plan_group(t, "default_1_1", "cold"), "has no disk in tier 'cold'"),
    ],
)
def test_mistakes_are_exceptions(call, message):
    tiers = [Tier("standard", "1+1"), Tier("cold", "1+1")]
    with pytest.raises(InputError, match=message):
        call(evolve(hosts("1+1", 2), tiers=tiers))


def test_a_lone_instance_needs_no_failure_domain():
    disks = [Disk(f"sd{bay}", "1TB", bay) for bay in "abc"]
    (group,) = plan(Topology([Tier("standard", "2+1")], [Instance("solo", disks)])).groups
    assert [member.disk for member in group.members] == ["sda", "sdb", "sdc"]


def test_p2_positions_decide_the_order_whatever_the_names():
    named = [("z_2", "set1"), ("y_10", "set1"), ("x_1", "set2"), ("w_1", "set10")]
    servers = [evolve(server(name, host=name), replicaset=within) for name, within in named]
    groups = plan(cluster("1+1", *reversed(servers))).groups
    assert [group.owner for group in groups] == [name for name, _ in named]
    assert [str(group.intended[0]) for group in groups][1:3] == ["set1_10/b", "set2_1/a"]


def test_p4_two_expelled_holders_of_one_position_give_one_plan_in_either_order():
    gone = [server(9, bays, "expelled", host="n9") for bays in ("a", "abc")]
    live = hosts("1+1", 3).instances
    assert plan(cluster("1+1", *live, *gone), 3) == plan(cluster("1+1", *live, *gone[::-1]), 3)


def test_an_instance_without_disks_owns_nothing_and_is_no_domain():
    (group,) = plan(cluster("1+1", server(1, host="n1"), server(2, "", host="n2"))).groups
    assert (group.owner, group.layout) == ("default_1_1", "instance")


def test_g3_holds_when_several_members_of_a_host_collide():
    shared = [server(i, bays, host="n1") for i, bays in enumerate(("a", "ab", "abc", "abcd"), 1)]
    topology = cluster("1+4", *shared, server(5, "a", host="n2"))
    assert check_plan(topology, plan(topology, 12)) == []


@pytest.mark.parametrize(
    ("topology", "expected", "sentence"),
    [
        (hosts("2+1", 4, "a"), ("default_1_1", 0, 3), "default_1_1 has no disk in service"),
        (hosts("2+1", 3, "a"), (None, 2, 3), "3 disk domains in service, and the site offers 2"),
        (hosts("2+1", 1, "abc"), ("default_1_1", 2, 3), "and default_1_1 offers 2"),
    ],
)
def test_r5_a_shortage_says_who_lacks_what(topology, expected, sentence):
    (refusal,) = plan(with_disks(topology, "default_1_1/sda", state="failed")).refusals
    assert (refusal.owner, refusal.have, refusal.want) == expected
    assert sentence in refusal.message


def test_a_stand_in_far_down_a_chain_is_refused_and_not_computed():
    topology = with_disks(hosts("1+1", 3, "a"), "default_2_1/sda", state="failed")
    with pytest.raises(InputError, match="500,001 groups per chain are too many"):
        plan_group(topology, "default_1_1", n=500_000)


def test_p1_a_lone_replica_keeps_its_number_when_others_have_two():
    names = "default_1_1", "default_1_2", "default_2_1"
    result = plan(cluster("1+1", *(server(name, host=name) for name in names)))
    assert result.groups[2].intended[0] == Position("default_2", 1, "a")
    assert [each.check for each in result.missed_checks] == ["complete_replicasets"]


def test_c7_the_owner_s_stand_in_displaces_nobody_if_it_need_not():
    topology = with_disks(hosts("2+2", 3, "abc"), "default_1_1/sda", state="failed")
    group = plan_group(topology, "default_1_1")
    assert (str(group.members[0]), group.off_position) == ("default_1_1/sdc", (0,))


def test_f3_a_group_reports_the_gravest_of_its_reasons():
    _, second, third = map(str, plan_group(hosts("2+1", 5, "a"), "default_1_1").members)
    topology = with_disks(hosts("2+1", 5, "a"), second, state="maintenance")
    topology = with_disks(topology, third, state="failed")
    assert plan_group(topology, "default_1_1").off_reason == "disk_failed"


def test_l5_rooms_are_kept_safe_when_host_names_repeat():
    places = [("x", "r1"), ("x", "r2"), ("x", "r3"), ("y", "r4"), ("z", "r5")]
    labels = [{"room": room, "rack": rack, "host": host} for room, rack in places for host in "ab"]
    topology = cluster("2+1", *(server(i, **each) for i, each in enumerate(labels, 1)))
    assert all(spread_over(topology, group, "room") == [1, 1, 1] for group in plan(topology).groups)


def test_r2_counts_every_declared_disk_domain_even_past_the_width():
    [refusal] = plan(cluster("1+1", server(1, "abc", host="n1"), server(2))).refusals
    assert (refusal.reason, refusal.have, refusal.want) == ("not_enough_domains", 3, 2)


@pytest.mark.parametrize(
    ("short", "advice", "mended"),
    [
        (hosts("4+2", 4, "a"), "add 2 more, as new hosts", hosts("4+2", 6, "a")),
        (hosts("8+2", 2, "abcdef"), "add instances in 3 more", hosts("8+2", 5, "abcdef")),
        (hosts("4+2", 1, "abcd"), "give it 2 more", hosts("4+2", 1, "abcdef")),
    ],
    ids=["disk domains", "hosts", "the owner's disks"],
)
def test_a_refusal_says_how_many_to_add_and_that_is_enough(short, advice, mended):
    [refusal] = plan(short).refusals
    assert advice in refusal.message
    assert plan(mended).refusals == ()


def test_c5_a_plan_of_more_groups_than_an_instance_holds_still_has_stand_ins():
    disks = [Disk(f"d{i}", "100GiB", f"b{i}", state="active" if i else "failed") for i in range(4)]
    topology = cluster("2+1", Instance("default_1_1", disks, {"host": "n1"}))
    result = plan(topology, 12)
    assert len(result.groups) == 12
    assert check_plan(topology, result) == []
