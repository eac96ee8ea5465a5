"""The store of several processes, on a log in SQLite and on one in etcd."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from examples.store.disks import folder_name
from examples.store.processes.admin import Admin
from placement import InputError
from placement.groups import Balance, DiskChanged, HandOver, Joined
from tests.cluster.clusters import STRIPE, hosts, instance, sites
from tests.store.processes import PATIENCE, Tested
from tests.store.stores import content

SIZES = {"pg_size_max": 8 * STRIPE, "extent_size": 2 * STRIPE, "spare_extents": 0}
QUICK = {"refill_after_s": 0.1}


@pytest.fixture
def running(tmp_path, etcd):
    @contextmanager
    def running(topology, copies=1):
        with Tested(tmp_path, topology, etcd) as admin:
            admin.start()
            with admin.being_read():
                yield admin
            admin.audit(copies)

    return running


def wipe(admin, name, disk="sda"):
    shutil.rmtree(admin.root / folder_name(disk := admin.cluster.disk(name, disk).id))
    return disk


def hand_over(admin, name):
    admin.set_state(name, "offline")
    admin.send(HandOver(name))
    # A group that is giving its extents back stays with its owner, and holds no object.
    kept = (group.row for group in admin.cluster.groups(name))
    assert [row for row in kept if row.state != "draining"] == []


def test_owners_are_killed_in_writes_repairs_and_compaction(running):
    with running(hosts(5, scheme="2+2", code="less", **SIZES, **QUICK)) as admin:
        admin.add(20)
        admin.start(admin.kill_during("write", 2, lambda: admin.add(5)))
        admin.settle(PATIENCE)
        hand_over(admin, name := admin.kill_during("write", 99, lambda: admin.add(5)))
        admin.add(30)
        admin.start(name)
        admin.settle(PATIENCE)

        failure = DiskChanged(wipe(admin, "default_2_1"), "failed")
        admin.start(admin.kill_during("repair", 1, lambda: admin.send(failure)))
        admin.settle(PATIENCE)

        before = sum(admin.given().values())
        hand_over(admin, name := admin.kill_during("compaction", 3, lambda: admin.delete(0.7)))
        admin.add(5)
        admin.start(name)
        admin.settle(PATIENCE)
        # How much is left depends on which owners died. The audit judges each group.
        assert sum(admin.given().values()) < before


def test_it_grows_is_balanced_and_expels_an_owner(running):
    with running(hosts(4, "a", "16MiB", scheme="2+1", **SIZES, **QUICK)) as admin:
        admin.add(60)
        with pytest.raises(InputError, match="default_1_1"):
            admin.send(Joined(instance(1, "abc")))
        admin.send(Joined(instance(5, "a", "16MiB")))
        admin.start("default_5_1")
        admin.settle(PATIENCE)
        before = admin.given()
        admin.start(admin.kill_during("repair", 99, lambda: admin.send(Balance())))
        admin.settle(PATIENCE)
        after = admin.given()
        assert admin.cluster.balancing() == []
        assert before["default_5_1"] < 0.5 * max(before.values())
        assert after["default_5_1"] > 0.65 * max(after.values())

        admin.kill("default_1_1")
        wipe(admin, "default_1_1")
        admin.set_state("default_1_1", "expelled")
        admin.add(10)

        # Each call goes to another instance.
        client, parts = admin.client(), [content(n, 5 * STRIPE * n + 77) for n in (0, 1, 2)]
        upload = client.begin_upload("parts")
        for number in 2, 0, 1:
            client.put_part(upload, number + 1, iter([parts[number][:50], parts[number][50:]]))
        client.complete_upload(upload)
        admin.objects["parts"] = whole = b"".join(parts)
        assert client.get("parts", 70, -STRIPE) == whole[70:-STRIPE]


def test_a_site_is_lost_and_gets_its_copies_again(running):
    with running(sites(bays="abc", **SIZES, **QUICK), copies=2) as admin:
        admin.add(10, "dc2")
        admin.settle(PATIENCE)  # Until its copy is made, an object lies on one instance.
        admin.start(admin.kill_during("copy", 2, lambda: admin.add(10, "dc1")))
        admin.settle(PATIENCE)

        admin.kill(*(lost := ["default_1_1", "default_2_1"]))
        for name in lost:
            for disk in "sda", "sdb", "sdc":
                wipe(admin, name, disk)
        admin.assert_intact()
        for name in lost:
            admin.set_state(name, "expelled")
        admin.add(5)
        admin.delete(0.2)

        for number in 1, 2:
            admin.send(Joined(instance(number, "abc", dc="dc1"), incarnation=1))
        admin.start(*lost)
        admin.settle(PATIENCE)
        admin.kill(*(other := ["default_1_2", "default_2_2"]))
        admin.assert_intact()
        admin.start(*other)


def test_a_cluster_outlives_bad_calls_and_the_death_of_every_process(tmp_path):
    with Admin(tmp_path, hosts(2, "a", scheme="1+1", **SIZES)) as admin:
        admin.start()
        admin.client().put("name", data := content("name", 3 * STRIPE))
        with pytest.raises(TypeError, match="slice"):
            admin.client().get("name", "first")
        with pytest.raises(ConnectionError):
            admin.client().complete_upload(10**30)
        assert admin.client().get("name") == data
        assert [process.poll() for process in admin.processes.values()] == [None, None]
    with Admin(tmp_path) as admin:
        admin.start("default_2_1")
        assert admin.client().get("name") == data


def test_the_example():
    command = [sys.executable, Path(__file__).parents[2] / "examples" / "store_cluster.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("objects match")) == (0, 5), done.stderr
