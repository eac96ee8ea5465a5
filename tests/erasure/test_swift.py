"""OpenStack Swift's own erasure-coding paths, with the one import changed."""

import pytest

from erasure.pyeclib import VALID_EC_TYPES, ECDriver
from tests.erasure.oracle import blocks, noise

pytestmark = pytest.mark.filterwarnings("ignore")  # Swift's dependencies warn on import.


@pytest.mark.parametrize("ec_type", VALID_EC_TYPES)
def test_swift_writes_the_same_archives_and_reads_them_back(ec_type, monkeypatch):
    policies = pytest.importorskip("swift.common.storage_policy")
    proxy = pytest.importorskip("swift.proxy.controllers.obj")
    data = noise(10_001)

    def store():
        policy = policies.ECStoragePolicy(
            1, "ec", ec_type=ec_type, ec_ndata=4, ec_nparity=2, ec_segment_size=4096
        )
        writer = proxy.chunk_transformer(policy)
        next(writer)
        return policy, list(map(bytes.__add__, writer.send(data), writer.send(b"")))

    theirs, expected = store()
    monkeypatch.setattr(policies, "ECDriver", ECDriver)
    ours, archives = store()
    assert isinstance(ours.pyeclib_driver, ECDriver)
    assert archives == expected
    assert (ours.quorum, ours.fragment_size) == (theirs.quorum, theirs.fragment_size)
    segments = zip(*(blocks(archive, ours.fragment_size) for archive in archives[2:]), strict=True)
    assert b"".join(map(ours.pyeclib_driver.decode, segments)) == data
