"""Capacity planning beside Swift building a ring for the same disks, and at ten times the size.

The ring has 65,536 partitions of 3 replicas. With the 10 fragments of 8+2 Swift would take longer.
STRIPEPLAN_EARLIER names a checkout of another release, to time the commands beside it.
"""

import os
import random
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from swift.common.ring import RingBuilder

from placement import Disk, Instance, Tier, Topology, dumps
from placement.capacity import capacity, durability, forecast, schemes, sweep, what_if
from placement.topology.importers import import_ceph

WORK = {"capacity": capacity, "what-if, every domain": sweep}
SIZES = {"equal": ["20TB"], "mixed": ["8TB", "12TB", "20TB"]}


@pytest.fixture(scope="module")
def live():
    folder = os.environ.get("STRIPEPLAN_REFERENCE_DATA") or pytest.skip("no reference data")
    text = (Path(folder) / "clusters/ceph_vbrik_osd_tree.json").read_text()
    return import_ceph(text, "8+2").topology


def build_ring(topology):
    builder = RingBuilder(16, 3, min_part_hours=0)
    for instance in topology.instances:
        place = {"region": 1, "zone": 1, "ip": instance.labels["host"], "port": 6200}
        for disk in instance.disks:
            builder.add_dev({"device": disk.name, "weight": disk.size / 2**40, **place})
    builder.rebalance(seed=1)


@pytest.mark.parametrize("work", WORK)
def test_the_live_cluster(race, live, work):
    peers = {"Swift's ring": (lambda: build_ring(live), 2)}
    race("capacity planning, 876 disks", work, lambda: WORK[work](live), peers, rounds=1)


def test_the_live_clusters_other_answers(figure, live):
    for tier in capacity(live).tiers:
        share = tier.usable_bytes / tier.bound_bytes
        figure("share of the bound, 876 disks", tier.tier, f"{share:.1%}", "97%")
    for name, call in {
        "what-if, one host": lambda: what_if(live, fail="host=host34"),
        "durability": lambda: durability(live),
        "schemes": lambda: schemes(live),
    }.items():
        start = time.perf_counter()
        call()
        figure("capacity planning, 876 disks", name, f"{time.perf_counter() - start:.2f} s")


def racked(disks, sizes):
    """Hosts of 20 disks, in 25 racks."""
    instances = [
        Instance(
            f"default_{2 * host + half}_1",
            [Disk(f"d{i}", sizes[host % len(sizes)], f"b{half}{i}") for i in range(10)],
            {"host": f"n{host}", "rack": f"r{host % 25}"},
        )
        for host in range(disks // 20)
        for half in (1, 2)
    ]
    return Topology([Tier("standard", "8+2")], instances)


def cost(work, disks, sizes):
    """Return the seconds, the groups, and this process's peak memory in MB."""
    topology, start = racked(disks, SIZES[sizes]), time.perf_counter()
    answer = WORK[work](topology)
    seconds = time.perf_counter() - start
    groups = answer.tiers[0].groups if work == "capacity" else answer.groups
    return seconds, groups, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("work", WORK)
def test_ten_thousand_disks(figure, work, sizes):
    with ProcessPoolExecutor(1, get_context("fork")) as apart:
        small, few, _ = apart.submit(cost, work, 1_000, sizes).result()
        large, many, memory = apart.submit(cost, work, 10_000, sizes).result()
    case = f"10,000 {sizes} disks"
    growth = f"{large:.2f} s: {large / small:.1f}x the time of 1,000 disks"
    figure(work, case, growth, f"{many / few:.1f}x, as the groups")
    figure(work, case, f"{memory:.0f} MB", "2,000 MB")


def half_full(disks, sizes, new_hosts=0):
    """Hosts of 12 disks under 6+3, in up to 14 racks. Sizes differ within a host."""
    draw, hosts = random.Random(1), disks // 12 + 1
    instances = []
    for host in range(hosts + new_hosts):
        drawn = [draw.choice(sizes) * 10**12 for _ in range(12)]
        shares = [draw.uniform(0.45, 0.55) * (host < hosts) for _ in drawn]
        drives = [
            Disk(f"d{bay}", size, f"b{bay}", used=int(size * share))
            for bay, (size, share) in enumerate(zip(drawn, shares, strict=True))
        ]
        labels = {"host": f"n{host}", "rack": f"r{host % min(14, hosts // 3)}"}
        instances.append(Instance(f"default_{host + 1}_1", drives, labels))
    return Topology([Tier("standard", "6+3")], instances)


QUESTIONS = {
    "capacity at 85%, of mixed objects": lambda now, _: capacity(
        now, max_fill=0.85, object_size={"64KiB": 0.9, "16MiB": 0.1}
    ),
    "forecast with a purchase": lambda now, _: forecast(now, "40%/year", last="3years", like="n1"),
    "what-if, a tenth more hosts": lambda now, grown: what_if(now, becomes=grown),
    "durability": lambda now, _: durability(now),
    "schemes": lambda now, _: schemes(now),
}


@pytest.mark.parametrize("sizes", [[16], [6, 10, 18]], ids=SIZES)
@pytest.mark.parametrize("question", QUESTIONS)
def test_questions_on_a_half_full_cluster(figure, question, sizes):
    seconds = []
    for disks in 100, 1_000, 10_000:
        now, grown = half_full(disks, sizes), half_full(disks, sizes, 1 + disks // 120)
        start = time.perf_counter()
        QUESTIONS[question](now, grown)
        seconds.append(f"{time.perf_counter() - start:.2f} s")
    figure(question, f"100, 1,000 and 10,000 disks of {sizes} TB", ", ".join(seconds))


def command_seconds(checkout, *arguments):
    start, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-m", "placement.cli", *arguments]
    subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


@pytest.mark.parametrize(
    ("command", "sizes", "target"),
    [
        ("capacity", "mixed", 3),
        ("what-if", "mixed", 1),
        ("report", "mixed", 4),
        ("capacity", "equal", 1),
        ("what-if", "equal", 1),
    ],
)
def test_commands_beside_an_earlier_release(figure, earlier, tmp_path, command, sizes, target):
    seconds = []
    for disks in 1_000, 10_000:
        file = tmp_path / f"{disks}.yaml"
        file.write_text(dumps(racked(disks, SIZES[sizes])))
        seconds.append(command_seconds(Path(__file__).parent.parent, command, file))
    (small, large), before = seconds, command_seconds(earlier, command, file)
    work, case = f"stripeplan {command}", f"10,000 {sizes} disks"
    figure(work, case, f"{large:.2f} s, {before / large:.1f}x as fast as earlier", f"{target}x")
    figure(work, case, f"{large / small:.1f}x the time of 1,000 disks", "12x")


def test_durability_beside_an_earlier_release(figure, earlier, live, tmp_path):
    file = tmp_path / "live.yaml"
    file.write_text(dumps(live))
    now, before = (
        min(command_seconds(checkout, "durability", file) for _ in range(3))
        for checkout in (Path(__file__).parent.parent, earlier)
    )
    ratio = f"{now:.2f} s, {before / now:.1f}x as fast as earlier"
    figure("stripeplan durability", "876 disks", ratio, "1x")
