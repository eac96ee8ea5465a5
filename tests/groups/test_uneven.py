"""Plans for sites whose disks differ: even fill, all the space, and a wide scatter."""

import random
from collections import Counter

import pytest
from attrs import evolve

from placement import Disk, InputError, Instance, Tier, Topology, dumps, loads, plan
from placement.capacity import capacity, what_if
from placement.testing import check_plan
from tests.capacity.small import unreserved
from tests.cluster.lived import TB, Lived, planned_disks, site, unevenness
from tests.groups.builders import cluster, server, with_state

THREE_GENERATIONS = [[4] * 12] * 4 + [[8] * 12] * 4 + [[20] * 12] * 4


def mixed(seed):
    draw = random.Random(seed)
    sizes = [draw.choices([4, 8, 12], k=draw.randint(5, 9)) for _ in range(24)]
    return site("4+2", sizes, racks=6)


@pytest.mark.parametrize(
    "topology",
    [
        site("4+2", THREE_GENERATIONS),
        site("4+2", [[4] * 10] * 30),
        site("8+3", [[4] * (7 + number % 6) for number in range(24)]),
        site("4+2", [[4, 4, 8, 8, 12]] * 4),
        site("2+2", [[8, 8, 16, 16, 16, 16]]),
        *map(mixed, range(3)),
    ],
)
def test_c8_all_disks_fill_together_and_to_the_end(topology):
    (tier,) = capacity(topology).tiers
    assert tier.usable_bytes >= 0.99 * tier.bound_bytes
    per_owner = tier.groups // len(topology.instances)
    groups = plan(topology, per_owner).groups
    for share in 0.3, 0.6, 0.9:
        early = [group for group in groups if group.n < share * per_owner]
        assert unevenness(planned_disks(topology, early), topology.tiers[0]) <= 1


def test_c8_three_copies_use_all_of_five_unequal_disks():
    sizes = {"stripe_size": "1MB", "extent_size": "1GB", "pg_size_max": "100GB"}
    topology = site("1+2", [[50], [50], [30], [30], [30]], **sizes, repair_reserve=0)
    (tier,) = capacity(topology).tiers
    assert tier.usable_bytes >= 62.8 * TB
    assert tier.usable_bytes + tier.margin_bytes >= 62.95 * TB


def test_l6_naming_the_hosts_limit_lets_large_hosts_take_two_members():
    hosts = [[8] * 12] * 2 + [[16] * 12] * 2
    for topology in site("4+2", hosts), site("4+2", hosts, max_members={"host": 2}):
        assert capacity(unreserved(topology)).tiers[0].usable_bytes >= 339 << 40
    hosts += [[8] * 6] * 2
    rounds, waived = site("4+2", hosts), site("4+2", hosts, max_members={"host": 2})
    (held_back,), (free,) = capacity(rounds).tiers, capacity(waived).tiers
    assert (
        held_back.usable_bytes
        < 0.9 * free.bound_bytes
        < 0.99 * free.bound_bytes
        < free.usable_bytes
    )


def test_l6_full_disks_never_justify_passing_a_racks_limit():
    topology = site("4+2", [[8] * 4, [8] * 4, [16] * 4] * 4, racks=3, repair_reserve=0)
    (tier,) = capacity(topology).tiers
    assert 0.99 * 231 * 2**40 <= tier.usable_bytes <= 231 * 2**40
    assert what_if(topology, fail="rack=r2", fill=1).effect.damage.lost == 0


def in_racks(*sizes):
    places = [f"r{rack}" for rack, size in enumerate(sizes) for _ in range(size)]
    return [server(i, rack=rack, host=f"n{i}") for i, rack in enumerate(places, 1)]


def with_settings(topology, **settings):
    return evolve(topology, tiers=[evolve(topology.tiers[0], **settings)])


def per_rack(topology):
    rack = {each.name: each.labels["rack"] for each in topology.instances}
    result = plan(topology, 4)
    assert check_plan(topology, result) == []
    held = (Counter(rack[each.instance] for each in group.members) for group in result.groups)
    return {max(each.values()) for each in held}


def test_l6_max_members_tightens_and_lifts_a_limit():
    lopsided = cluster("4+2", *in_racks(4, 1, 1))
    assert per_rack(lopsided) == {4}
    assert per_rack(with_settings(lopsided, max_members={"RACK": 2})) == {2}
    uneven = cluster("4+2", *in_racks(6, 2, 2))
    assert per_rack(uneven) == {2}
    lifted = with_settings(uneven, max_members={"rack": 6})
    assert per_rack(lifted) == {3, 4}
    [refusal] = plan(with_settings(uneven, max_members={"rack": 1})).refusals
    assert (refusal.have, refusal.want, "max_members" in refusal.message) == (3, 6, True)


def test_a_label_without_a_limit_is_not_said_to_be_survived_for_its_first_groups():
    lifted = with_settings(cluster("4+2", *in_racks(2, 2, 2, 2)), max_members={"rack": 3})
    host, rack = plan(lifted).survival
    assert (host.survives, rack.exposed, rack.survives) == (True, (), False)


def test_l7_while_a_rack_is_down_the_others_share_its_members_evenly():
    topology = cluster("4+2", *in_racks(2, 2, 2))
    for name in "default_5_1", "default_6_1":
        topology = with_state(topology, name, "offline")
    assert per_rack(topology) == {3}


def test_the_new_settings_are_saved_and_a_misspelt_label_is_refused():
    topology = site("4+2", [[8] * 2] * 6, racks=3, max_members={"rack": 2}, scatter="narrow")
    assert loads(dumps(topology)) == topology
    with pytest.raises(InputError, match=r"line 3.*names 'rak'.*host, rack"):
        loads(dumps(topology).replace("{rack: 2}", "{rak: 2}"))
    for wrong in {"max_members": {"rack": 0}}, {"max_members": 2}, {"scatter": "broad"}:
        with pytest.raises(InputError, match=next(iter(wrong))):
            Tier("standard", "4+2", **wrong)


def partners(scatter):
    groups = plan(site("4+2", [[8] * 4] * 24, scatter=scatter), 200).groups
    first = groups[0].members[0]
    return len({each for group in groups if first in group.members for each in group.members}) - 1


def test_c9_a_disk_shares_groups_with_all_others_unless_scatter_is_narrow():
    assert partners("wide") == 23 * 4
    assert partners("narrow") <= 5 * 4


@pytest.mark.parametrize(
    ("rule", "topology", "another"),
    [
        ("C8", site("2+2", [[8, 8, 16, 16, 16, 16]]), site("2+2", [[8] * 6])),
        ("C8", site("2+1", [[8] * 2, [16] * 2] * 4), site("2+1", [[8] * 2] * 8)),
        ("C9", site("2+1", [[8] * 2] * 6), site("2+1", [[8] * 2] * 6, scatter="narrow")),
    ],
)
def test_the_checker_rejects_a_plan_for_other_weights_or_another_scatter(rule, topology, another):
    assert check_plan(topology, plan(topology, 60)) == []
    assert {each.rule for each in check_plan(topology, plan(another, 60))} == {rule}


@pytest.mark.parametrize(("hosts", "hours"), [(32, 2.2), (64, 1.2)])
def test_c9_a_rebuild_is_everyones_work(hosts, hours):
    effect = what_if(site("12+4", [[16] * 8] * hosts), fail="disk=s3x0_1/d2").effect
    (rebuild,) = (tier.rebuild for tier in effect.tiers)
    even = (rebuild.read_bytes + rebuild.written_bytes) / (8 * hosts - 1)
    assert (effect.rebuild_seconds < hours * 3600, effect.busiest_bytes <= 1.25 * even) == (
        True,
        True,
    )


def instances_of(scheme, *servers):
    instances = [
        Instance(f"default_{i}_1", [Disk(bay, size * TB, bay) for bay in bays], {"host": host})
        for i, (host, bays, size) in enumerate(servers, 1)
    ]
    return Topology([Tier("standard", scheme)], instances)


def test_c8_the_whole_pool_pays_for_a_small_owners_member_0():
    others = [(f"n{i}", "a", 20) for i in range(2, 7)]
    groups = plan(instances_of("2+1", ("n1", "a", 20), ("n1", "b", 1), *others), 120).groups
    held = Counter(member.instance for group in groups for member in group.members)
    assert sorted(held.values()) == [120] + [400] * 6


def test_c8_a_running_cluster_evens_out_what_g3_moves_within_a_host():
    servers = [("n1", "012", 8), ("n1", "3", 2), ("n2", "023567", 8), ("n3", "046", 2)]
    servers += [("n3", "3", 20), ("n4", "013567", 20), ("n4", "123456", 2)]
    disks = Lived(instances_of("2+3", *servers)).fill(0.3).disks()
    fills = [given / size for size, given in (disks["default_6_1", bay] for bay in "013567")]
    assert max(fills) - min(fills) <= 0.03, fills


def hosts_with_bays(scheme, *instances):
    """Each instance is a host's name, its bays and the TiB of each of its disks."""
    servers = [
        Instance(f"s{i}", [Disk(bay, f"{size}TiB", bay) for bay in bays], {"host": host})
        for i, (host, bays, size) in enumerate(instances)
    ]
    return Topology([Tier("standard", scheme)], servers)


SOME_BAYS_SHARED = hosts_with_bays(
    "2+3",
    *[("n1", "012", 8), ("n1", "3", 2), ("n2", "023567", 8), ("n3", "046", 2), ("n3", "3", 20)],
    *[("n4", "013567", 20), ("n4", "123456", 2)],
)
FEWER_BAYS = hosts_with_bays("2+2", ("n1", "012", 8), ("n2", "01", 8), ("n3", "01", 8))


@pytest.mark.parametrize("topology", [SOME_BAYS_SHARED, FEWER_BAYS])
def test_c8_g3_leaves_the_equal_disks_of_an_instance_equally_loaded(topology):
    result = plan(topology, 600)
    held = Counter((m.instance, m.disk) for group in result.groups for m in group.members)
    for instance in topology.instances:
        loads = [held[instance.name, disk.name] for disk in instance.disks]
        assert max(loads) - min(loads) <= 4
    assert check_plan(topology, result) == []


def test_c8_is_judged_on_each_disk_of_instances_that_share_some_bays():
    result, topology = plan(SOME_BAYS_SHARED, 120), SOME_BAYS_SHARED
    disks = [
        evolve(disk, size="30TiB") if disk.name == "7" else disk
        for disk in topology.instances[5].disks
    ]
    disks = [evolve(disk, size="10TiB") if disk.name == "0" else disk for disk in disks]
    instances = [
        evolve(each, disks=disks) if each.name == "s5" else each for each in topology.instances
    ]
    assert "C8" in {each.rule for each in check_plan(evolve(topology, instances=instances), result)}
