from pathlib import Path

import pytest

from placement.topology import load, loads
from placement.topology.importers import import_ceph, import_csv, import_swift

SAMPLES = Path(__file__).parent.parent / "topology" / "samples"


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize(
    ("source", "name", "importer"),
    [
        ("ceph", "tree.json", import_ceph),
        ("swift", "ring.txt", import_swift),
        ("csv", "inventory.csv", import_csv),
    ],
)
def test_the_command_prints_what_the_function_returns(stripeplan, source, name, importer, form):
    imported = importer((SAMPLES / name).read_text(), "2+1")
    status, out, err = stripeplan("import", source, SAMPLES / name, "--scheme", "2+1", *form)
    assert (status, loads(out)) == (0, imported.topology)
    assert err.splitlines()[:-1] == [f"note: {note}" for note in imported.notes]


def test_a_scheme_per_tier_and_empty_disks(stripeplan):
    options = ["--scheme", "SSD=1+1", "--scheme", "2+1", "--empty", "-o", "out.yaml"]
    err = stripeplan("import", "csv", SAMPLES / "inventory.csv", *options).err
    assert err == "imported 5 disks on 3 hosts as 3 instances (hdd 2+1, ssd 1+1): 33.17 TiB\n"
    assert {disk.used for each in load("out.yaml").instances for disk in each.disks} == {0}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--scheme", "4+2"], "--scheme: two are given for all tiers"),
        (["--scheme", "ssd=4"], "--scheme: '4' is not a scheme"),
        (["--weight-unit", "1GB"], "for swift only"),
        (["--sites", "room"], "inventory.csv: line 2: 'room' cannot name the site"),
    ],
)
def test_bad_options(stripeplan, options, cause):
    outcome = stripeplan("import", "csv", SAMPLES / "inventory.csv", "--scheme", "2+1", *options)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("ceph_vbrik_osd_tree.json", "8+2"),
        ("ceph_hotsos_osd_df_tree.json", "2+1"),
        ("swift_sap_builder_output.txt", "8+2"),
    ],
)
def test_live_clusters_import_and_plan(stripeplan, reference_data, name, scheme):
    path = reference_data / "clusters" / name
    imported = stripeplan("import", name.split("_")[0], path, "--scheme", scheme)
    assert (imported.status, stripeplan("plan", "-", stdin=imported.out).status) == (0, 0)


def test_the_source_is_never_overwritten(stripeplan, tmp_path):
    source = tmp_path / "disks.csv"
    source.write_text(text := "host,size\na,8TB\nb,8TB\n")
    ended = stripeplan("import", "csv", source, "--scheme", "1+1", "-o", "./disks.csv")
    assert (ended.status, source.read_text()) == (2, text)
    assert "would overwrite" in ended.err


def test_nor_is_it_under_another_name(stripeplan, tmp_path):
    (tmp_path / "disks.csv").write_text("host,size\na,8TB\nb,8TB\n")
    (tmp_path / "link").hardlink_to(tmp_path / "disks.csv")
    ended = stripeplan("import", "csv", "disks.csv", "--scheme", "1+1", "-o", "link")
    assert (ended.status, "would overwrite" in ended.err) == (2, True)
