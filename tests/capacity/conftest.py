import pytest

from placement.topology.importers import import_ceph
from tests.cli.conftest import stripeplan  # noqa: F401


@pytest.fixture(scope="session")
def live_cluster(reference_data):
    """876 disks on 36 hosts, from vbrik/ceph-tools."""
    text = (reference_data / "clusters/ceph_vbrik_osd_tree.json").read_text()
    return import_ceph(text, "8+2").topology
