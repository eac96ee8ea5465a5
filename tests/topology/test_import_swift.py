from pathlib import Path

import pytest

from placement.topology import Disk, InputError
from placement.topology.importers import import_swift

RING = (Path(__file__).parent / "samples" / "ring.txt").read_text()


def test_a_ring_is_one_site_with_regions_zones_and_hosts():
    imported = import_swift(RING, "2+1")
    assert [(each.labels, each.disks) for each in imported.topology.instances] == [
        (
            {"region": "r1", "zone": "r1z1", "host": "192.0.2.1"},
            (Disk("sdb", "8TB", "a"), Disk("sdc", "8TB", "b")),
        ),
        (
            {"region": "r1", "zone": "r1z2", "host": "192.0.2.2"},
            (Disk("sdb", "1.925TB", "a", state="draining"),),
        ),
        ({"region": "r2", "zone": "r2z1", "host": "2001:db8::4"}, (Disk("sdb", "8TB", "a"),)),
    ]
    assert imported.notes == (
        "a ring has no sizes, so the weight unit is taken as 10GB",
        "draining, being marked DEL: 192.0.2.2/sdb",
        "left out, being of weight 0 and unknown size: 192.0.2.2/sdc",
    )


def test_weight_unit_and_sites():
    topology = import_swift(RING, "2+1", sites="region", weight_unit="1GiB").topology
    assert topology.sites == ("r1", "r2")
    assert topology.instances[0].disks[0].size == 800 * 2**30


@pytest.mark.parametrize("replication", ["", "192.0.2.9  6000"])
def test_listings_of_older_releases(replication):
    text = f"Devices: id region zone\n  0 1 2 192.0.2.1  6000 {replication} 7 100.00 64 0.00 \n$\n"
    imported = import_swift(text, "2+1")
    assert imported.topology.instance("192.0.2.1").disks == (Disk("7", "1TB", "a"),)
    assert imported.notes[-1] == "skipped, being no device: line 3"


def test_one_machine_in_several_zones_stays_one_domain():
    rows = [f"{n} 1 {n} 127.0.0.1:620{n} 127.0.0.1:620{n} d 1.00 9 0.00" for n in (1, 2)]
    imported = import_swift("\n".join(["Devices:", *rows]), "1+1")
    (instance,) = imported.topology.instances
    assert instance.labels == {"region": "r1", "host": "127.0.0.1"}
    assert [disk.name for disk in instance.disks] == ["d:6201", "d:6202"]
    assert "left out the label zone" in imported.notes[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("".join(RING.splitlines(True)[:-1]), "has 5 devices, but 4 are listed"),
        (RING.replace("192.50", "heavy"), "line 7: expected a device's id"),
        (RING + RING, "line 11: a second ring"),
        (RING.replace("sdc 800", "sdb 800"), "line 6: .* already has a disk .* at line 5"),
        ("", "no line starts with 'Devices:'"),
    ],
    ids=range(5),
)
def test_bad_input(text, cause):
    with pytest.raises(InputError, match=cause):
        import_swift(text, "2+1")


def test_a_live_ring_imports_whole(reference_data):
    text = (reference_data / "clusters" / "swift_sap_builder_output.txt").read_text()
    instances = import_swift(text, "8+2").topology.instances
    rows = [line.split() for line in text.splitlines()[6:]]
    assert len(rows) == 192
    assert {
        (each.labels["zone"], each.labels["host"], disk.name, disk.size)
        for each in instances
        for disk in each.disks
    } == {(f"r1z{r[2]}", r[3].split(":")[0], r[5], round(float(r[6]) * 10**10)) for r in rows}
