"""Each event and query of a running cluster, on 100, 1,000 and 10,000 disks."""

import itertools
import random
import time

from attrs import evolve

from placement import Disk, Instance, Tier, Topology, groups
from tests.cluster.clusters import Loop

GIB = 1 << 30
TIER = Tier("standard", "4+2", pg_size_max=2 * GIB, extent_size="16MiB")


def host(number):
    disks = [Disk(bay, 3 * GIB, bay) for bay in "abcdefghij"]
    return Instance(f"default_{number}_1", disks, {"rack": f"r{number % 5}", "host": f"n{number}"})


def seconds_of_each_call(hosts):
    """The cluster is filled to `NoRoom`, and then half of its objects are deleted."""
    loop, seconds = Loop(Topology([TIER], map(host, range(hosts)))), {}
    cluster, send, ids, stored = loop.cluster, loop.send, map(str, itertools.count()), []
    owners = cluster.owners()
    disks = [groups.DiskId(owner, "a") for owner in owners[:3]]

    def timed(name, call, arguments):
        start = time.thread_time()
        count = len([call(each) for each in arguments])
        seconds[name] = (time.thread_time() - start) / count

    def sent(*events):
        timed(type(events[0]).__name__, send, events)

    for size in 9 * GIB // 10, GIB // 4:
        for owner in itertools.cycle(owners):
            if groups.Stored(id_ := next(ids)) not in send(groups.Write(id_, size, owner)):
                break
            stored.append(id_)
    timed("a refused Write", send, [groups.Write(next(ids), GIB, owner) for owner in owners[:10]])
    sent(*map(groups.Delete, random.Random(0).sample(stored, len(stored) // 2)))
    loop.now = 100
    send(groups.Tick())
    for query in "owners", "best_owner", "balancing", "exposed_counts":
        timed(query, lambda name: getattr(cluster, name)(), [query] * 100)
    timed("compactions, the first id", lambda _: next(cluster.compactions()), range(3))
    sent(*map(groups.Relocate, itertools.islice(cluster.compactions(), 20)))
    sent(*map(groups.HandOver, owners[:3]))
    sent(*(groups.DiskResized(disk, 4 * GIB) for disk in disks))
    sent(*(groups.Joined(host(hosts + number)) for number in range(3)))
    sent(groups.Balance())
    send(groups.Balance(stop=True))
    sent(groups.Relabelled([owners[0]], {"rack": "r1", "host": "moved"}))
    send(groups.InstanceChanged(owners[5], "expelled"))
    sent(groups.Retired(owners[5]))
    sent(groups.TierChanged(evolve(TIER, refill_after_s=5)))
    return seconds


def test_each_call(figure):
    rounds = [seconds_of_each_call(hosts) for hosts in (10, 100, 1000)]
    for name in rounds[0]:
        measured = ", ".join(f"{seconds[name] * 1e3:.3g}" for seconds in rounds)
        figure(name, "100, 1,000 and 10,000 disks", f"{measured} ms")
