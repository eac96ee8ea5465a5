from pathlib import Path

import pytest

import placement
from placement.topology import Disk, InputError
from placement.topology.importers import import_csv

INVENTORY = (Path(__file__).parent / "samples" / "inventory.csv").read_text()
HEADER, BODY = INVENTORY.split("\n", 1)


def sizes(text):
    return [disk.size for each in import_csv(text, "2+1").topology.instances for disk in each.disks]


def test_every_column_is_read():
    imported = import_csv(INVENTORY, "2+1")
    assert [(each.labels, each.disks) for each in imported.topology.instances] == [
        (
            {"rack": "r1", "host": "n1"},
            (
                Disk("nvme0", "1.92TB", "03", "ssd"),
                Disk("sda", "8TiB", "01", "hdd", "1.5TiB"),
                Disk("sdb", "8TiB", "02", "hdd", state="failed"),
            ),
        ),
        ({"rack": "r2", "host": "n2"}, (Disk("sda", "16TB", "01", "hdd", state="draining"),)),
        ({"rack": "r2", "host": "n10"}, (Disk("sda", "960GB", "01", "hdd"),)),
    ]
    assert imported.notes == ()


SAVED = {
    "semicolons and decimal commas": INVENTORY.replace(",", ";").replace(".", ","),
    "tabs": INVENTORY.replace(",", "\t"),
    "padded cells": INVENTORY.replace(",", " , "),
    "BOM and CRLF": "\ufeff" + INVENTORY.replace("\n", "\r\n"),
    "empty rows": INVENTORY.replace("\n", "\n,,,,,,,\n\n"),
    "other headers": f"RACK,Host Name,Device,Slot,Device_Class,Capacity,Used,Status\n{BODY}",
    "letter case": INVENTORY.replace("hdd", "HDD", 1).replace("r1,n1,nvme0", "R1,N1,nvme0"),
    "wide letters": INVENTORY.replace("n1,sdb", "\uff4e\uff11,sdb"),
    "rows in another order": "\n".join([HEADER, *reversed(BODY.splitlines())]),
    "a header on each page": INVENTORY.replace("r2,n2", f"{HEADER}\nr2,n2"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_spreadsheets_save_it(form):
    assert import_csv(SAVED[form], "2+1") == import_csv(INVENTORY, "2+1")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"Disks, March\n\n{INVENTORY}", "skipped as a title or remark: line 1"),
        (f"{INVENTORY}Exported on Monday\n", "skipped as a title or remark: line 7"),
        (f"{INVENTORY},Total,,,,36TB,,\n", "skipped as a total: line 7"),
        (INVENTORY.replace("state", "state,Serial,Price"), "columns not used: Serial, Price"),
    ],
)
def test_what_is_skipped_is_said(text, said):
    imported = import_csv(text, "2+1")
    assert imported.topology == import_csv(INVENTORY, "2+1").topology
    assert imported.notes == (said,)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("host;Size (TB)\na;1,92", [1_920 * 10**9]),
        ("host,size_gib\na,2\nb,1TB", [2**31, 10**12]),
        ("host,size\na,8.00156E+12", [800156 * 10**7]),
        ("host;size\na;8\xa0001\xa0563\xa0222\xa0016 bytes", [8001563222016]),
        ("host;size\na;1.920,5 GB\nb;3.840 GB", [19205 * 10**8, 3840 * 10**9]),
        ('host,size\na,"1,920.5 GB"\nb,"3,840 GB"', [19205 * 10**8, 3840 * 10**9]),
        ("host;size\na;0,96 TB\nb;3,840 TB", [960 * 10**9, 3840 * 10**9]),
        ("host,size\na,3.840 TB", [3840 * 10**9]),
    ],
)
def test_numbers(text, expected):
    assert sizes(text) == expected


def test_missing_names_and_bays_are_made_up_without_a_clash():
    (instance,) = import_csv("host,bay,size\nn,,1TB\nn,A,1TB\n", "2+1").topology.instances
    assert instance.disks == (Disk("disk1", "1TB", "b"), Disk("disk2", "1TB", "A"))


def test_a_dc_column_makes_mirrored_sites_and_says_so():
    text = "dc,host,size\n" + "ams,n1,1TB\nfra,n1,1TB\n" * 3
    imported = import_csv(text, "2+1")
    assert [each.name for each in imported.topology.instances] == ["ams-n1", "fra-n1"]
    assert "each site holds a full copy" in imported.notes[0]
    plan = placement.plan(imported.topology, groups=1)
    assert plan.groups[0].intended == plan.groups[1].intended


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("host;size\na;3.840 GB", "line 2: size: .* write 3840 or 3.8400"),
        ('host,size\na,"3,840 GB"', "line 2: size: .* thousands separator"),
        ("host,size\na,8", "line 2: size: '8' needs a unit"),
        ("host,size\na,7.3T", "write 7.3TB or 7.3TiB"),
        ("host,size\na,1,92TB", "line 2: more cells than the header"),
        ("host,size\na,1TB\n,1TB", "line 3: host is empty"),
        ("host,size\na,1TB\nb", "line 3: size is empty"),
        ('host,size,note\na,1TB,"3.5\nb,1TB,\n', "line 2: a quote is left open"),
        ("host,size,Qty\na,1TB,12", "line 2: Qty is '12'; give each disk its own row"),
        ("host,size,state\na,1TB,meh", "line 2: the state 'meh' is not one of"),
        ("rack,host,size\nr1,a,1TB\nr2,a,1TB", "line 3: host 'a' has rack 'r2' here and 'r1'"),
        ("host,disk,size\na,x,1TB\na,x,1TB", "line 3: .* name 'x', at line 2"),
        ("host,bay,size\na,x,1TB\na,X,1TB", "line 3: .* subdomain 'x', at line 2"),
        ("host,size,Size\na,1TB,2TB", "line 1: two columns"),
        ("host;weight\na;1", "line 1: the header has no size column"),
        ("host,size\n", "no disk to import"),
        pytest.param("host,size\n" + "a,1TB\n" * 50_001, "limit of 50,000", id="rows"),
    ],
)
def test_bad_input(text, cause):
    with pytest.raises(InputError, match=cause):
        import_csv(text, "2+1")
