"""`Balance` where some racks must stay away from the mean fill, and the writes after it (F9)."""

from collections import defaultdict

import pytest
from attrs import evolve

from placement.groups import Balance, Joined
from placement.groups.planning.balancing import balance
from placement.groups.planning.pool import pools
from tests.cluster.lived import Lived, host, site, unevenness


@pytest.mark.parametrize("new_hosts", [3, 6, 12])
def test_two_racks_are_evened_out_though_the_others_must_stay_full(new_hosts):
    """Nearly every group has one member in each small rack, which can go to no other."""
    racks = ["r0"] * 2 + ["r1"] * 6 + ["r2"] * 2 + ["r3"] * 2
    hosts = [each for n, rack in enumerate(racks) for each in host(n, [4], rack=rack)]
    lived = Lived(evolve(site("3+2", [[4]]), instances=hosts)).fill(0.5)
    for n in range(20, 20 + new_hosts):
        lived.send(Joined(*host(n, [4], rack="r2")))
    lived.send(Balance())
    lived.heal()
    rack_of = {each.name: each.labels["rack"] for each in lived.cluster.topology.instances}
    members = defaultdict(list)
    for (instance, _), (_, given) in lived.disks().items():
        members[rack_of[instance]].append(given / lived.tier.member_bytes)
    assert min(members["r0"] + members["r3"]) > 1.2 * max(members["r1"])
    even = members["r1"] + members["r2"]
    can_move = any(
        [rack_of[disk.instance] for disk in group.row.members].count("r2") < 2
        and [rack_of[disk.instance] for disk in group.row.members].count("r1") == 2
        for group in lived.cluster.groups()
    )
    assert max(even) - min(even) <= 2 or not can_move


def test_later_writes_do_not_undo_it():
    """The new hosts have nearly caught up, so it moves too little to make the weights stale."""
    lived = Lived(site("4+2", [[2, 2, 2]] * 9)).fill(0.5)
    for n in range(9, 12):
        lived.send(Joined(*host(n, [2, 2, 2])))
    assert unevenness(lived.fill(0.85).disks(), lived.tier) > 2
    lived.send(Balance())
    lived.heal()
    for percent in range(85, 96, 2):
        assert unevenness(lived.fill(percent / 100).disks(), lived.tier) <= 1


@pytest.mark.parametrize("side", [1, -1])
def test_a_disk_whose_members_must_stay_in_their_rack_is_evened_out_with_a_neighbour(side):
    """Both are within a member of their rack's mean, and on one side of the site's."""
    [pool] = pools(site("2+1", [[1]] * 6, racks=3))
    member, tenths = pool.tier.member_bytes, [14, -4, -4, 2, -4, -4]
    loads = {slot: (50 + side * tenths[slot.parent.rank]) * member // 10 for slot in pool.slots}

    def move(source, target, most):
        size = member // 2 * (source.domain.parent is target.domain.parent and most >= member / 2)
        loads[source] -= size
        loads[target] += size
        return size

    assert len(list(balance(pool, dict(loads), move))) == 1
    assert all(4 * member <= load <= 6 * member for load in loads.values())
