"""Planning, beside CRUSH on a cluster of the same shape."""

import shutil
import subprocess
import timeit

import pytest

from placement import Disk, Instance, Tier, Topology, plan

GROUPS = 16_000
RULE = """
rule wide { id 1 type erasure min_size 1 max_size 10
  step set_chooseleaf_tries 5
  step take root0
  step chooseleaf indep 0 type host
  step emit }
"""


def cluster(hosts, disks, failed=0):
    def server(host):
        states = ["failed" if host < failed else "active"] + ["active"] * (disks - 1)
        drives = [
            Disk(f"d{bay}", "8TiB", str(bay), state=state) for bay, state in enumerate(states)
        ]
        return Instance(f"default_{host}_1", drives, {"host": f"n{host}"})

    return Topology([Tier("standard", "4+2")], map(server, range(hosts)))


def crushtool(*arguments):
    command = ["crushtool", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def crush_map(folder, hosts, disks):
    binary, text = folder / "map", folder / "map.txt"
    layers = ["host", "straw2", disks, "root", "straw2", hosts]
    crushtool("-o", binary, "--build", "--num_osds", hosts * disks, *layers)
    text.write_bytes(crushtool("-d", binary) + RULE.encode())
    crushtool("-c", text, "-o", binary)
    return binary


@pytest.mark.skipif(not shutil.which("crushtool"), reason="needs crushtool (Debian: ceph-base)")
@pytest.mark.parametrize(("hosts", "disks", "failed"), [(100, 10, 0), (250, 4, 0), (100, 10, 10)])
def test_plan(race, tmp_path, hosts, disks, failed):
    topology = cluster(hosts, disks, failed)
    test = ["-i", crush_map(tmp_path, hosts, disks), "--test", "--rule", 1, "--num-rep", 6]
    test += ["--min-x", 1, "--max-x", GROUPS]
    test += [word for host in range(failed) for word in ("--weight", host * disks, 0)]
    assert f"size == 6:\t{GROUPS}/{GROUPS}".encode() in crushtool(*test, "--show-statistics")
    assert len(plan(topology, GROUPS // hosts).groups) == GROUPS
    race(
        "plan 16,000 groups of 4+2",
        f"{hosts} hosts x {disks} disks, {failed} failed",
        lambda: plan(topology, GROUPS // hosts),
        {"crushtool --test": (lambda: crushtool(*test, "--show-statistics"), 2)},
        rounds=3,
    )


def test_plan_grows_in_proportion(figure):
    def seconds(hosts):
        topology = cluster(hosts, 10, failed=hosts // 10)
        return min(timeit.repeat(lambda: plan(topology, 160), number=1, repeat=3))

    growth = seconds(1000) / seconds(100)
    figure("plan", "ten times the disks, failures and groups", f"{growth:.1f}x the time", "10x")
