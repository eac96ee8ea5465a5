"""A cluster that release 0.1 lived in and saved.

It has mixed disks in three racks. It was written unevenly until it was full, lost a third of its
objects, and grew by a rack that 15 groups then crowded into. A failed disk's repairs are still due.
"""

import json
import lzma
from pathlib import Path

from placement.groups import Balance, Cluster, DiskId, Joined, Restarted
from placement.testing import check_cluster, check_settled
from tests.cluster.lived import Lived, host, site, unevenness

PATH = Path(__file__).with_name("released-cluster.json.xz")
TOPOLOGY = site("4+2", [[1, 1, 1]] * 3 + [[1, 2, 3]] * 3, racks=3)


def test_it_opens_with_every_group_where_it_was_and_goes_on():
    text = lzma.decompress(PATH.read_bytes()).decode()
    rows = json.loads(text)["rows"]
    stored = {
        row["id"]: tuple(DiskId(*disk) for disk in row["members"])
        for row in rows
        if row["type"] == "GroupRow"
    }
    objects = [row["id"] for row in rows if row["type"] == "ObjectRow"]
    lived = Lived(TOPOLOGY)
    lived.cluster, lived.ids = Cluster.from_json(text), map("new {}".format, lived.ids)
    lived.send(Restarted())
    assert {group.row.id: group.row.members for group in lived.cluster.groups()} == stored
    assert max(max(spread) for spread in lived.spreads("rack")) > 2

    for number in range(9, 15):
        lived.send(Joined(*host(number, [2, 2, 2], rack=f"later{number % 3}")))
    lived.heal()
    assert max(max(spread) for spread in lived.spreads("rack")) == 2
    lived.send(Balance())
    lived.heal()
    assert unevenness(lived.disks(), lived.tier) <= 0.5
    for share in range(2, 40, 2):
        assert lived.fill(share / 100).stored
        assert unevenness(lived.disks(), lived.tier) <= 1
    assert {len(lived.cluster.locate(each).shares) for each in objects} == {6}
    assert check_cluster(lived.cluster.rows()) + check_settled(lived.cluster.rows()) == []
