"""`Balance` where some racks must stay away from the mean fill, and the writes after it (F9)."""

from collections import defaultdict

import pytest
from attrs import evolve

from placement.groups import Balance, Joined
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
