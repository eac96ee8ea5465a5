"""Small topologies, and a driver whose disks always answer at once."""

import itertools
import math

from placement import Disk, Instance, Tier, Topology
from placement.groups import (
    Allocate,
    Cluster,
    Done,
    Form,
    Log,
    Put,
    Release,
    Repair,
    Repaired,
    StartRepair,
    Write,
    Written,
)
from placement.testing.cluster.checks import check_change, check_cluster

KIB = 1024
STRIPE = 64 * KIB


def tier(name="standard", scheme="4+2", **settings):
    """With 4+2 an extent holds 4 large blocks or 10 small ones, and a group 40 stripes."""
    small = {"stripe_size": STRIPE, "extent_size": 80 * KIB, "pg_size_max": 40 * STRIPE}
    small |= {"small_block": 8 * KIB}
    return Tier(name, scheme, **(small | settings))


def instance(number, bays="ab", size="64MiB", name=None, **labels):
    disks = [Disk(f"sd{bay}", size, bay) for bay in bays]
    return Instance(name or f"default_{number}_1", disks, {"host": f"n{number}"} | labels)


def hosts(count=6, bays="ab", size="64MiB", **settings):
    return Topology([tier(**settings)], [instance(i + 1, bays, size) for i in range(count)])


def sites(count=2, per_site=2, bays="abcd", size="64MiB", **settings):
    instances = [
        instance(i + 1, bays, size, name=f"default_{i + 1}_{site + 1}", dc=f"dc{site + 1}")
        for site in range(count)
        for i in range(per_site)
    ]
    return Topology([tier(**{"scheme": "2+1"} | settings)], instances)


def racks(**settings):
    return Topology([tier(**settings)], [instance(i + 1, rack=f"r{i // 4}") for i in range(12)])


SMALL = {"pg_size_max": 6 * STRIPE}
TWO_TIERS = [Disk("a", "8MiB", "a"), Disk("b", "8MiB", "b"), Disk("c", "4MiB", tier="cold")]
BOTH_TIERS = [Disk(bay, "8MiB", bay, tier="cold" if bay > "d" else "standard") for bay in "abcdef"]
TOPOLOGIES = [
    hosts(4, scheme="2+1", **SMALL),
    hosts(4, scheme="3+2", **SMALL),
    hosts(3, scheme="1+2", bays="a", spare_extents=0, **SMALL),
    hosts(4, scheme="2+2", size=1200 * KIB, refill_after_s=0, **SMALL),
    hosts(1, scheme="2+2", bays="abcdef", **SMALL),
    sites(**SMALL),
    Topology(
        [tier(scheme="2+2", write_tolerance=2, **SMALL)],
        [
            instance(1, "abc", rack="r1"),
            instance(1, "bcd", name="default_1_2", rack="r1"),
            instance(2, "a", "1MiB", rack="r1"),
            instance(3, "ab", rack="r2"),
        ],
    ),
    Topology(
        [tier(scheme="2+2", **SMALL), tier("cold", "2+1", **SMALL)],
        [Instance(f"default_{i}_1", TWO_TIERS, {"host": f"n{i}"}) for i in range(4)],
    ),
    Topology(
        [tier(scheme="2+1", **SMALL)], [instance(i + 1, "a", rack=f"r{i // 2}") for i in range(8)]
    ),
    Topology(
        [tier(scheme="2+2", **SMALL)],
        [
            Instance("default_1_1", [Disk("sda", "8MiB", "a", state="failed")], {"host": "n1"}),
            instance(2, "ab", 200 * KIB),
            *(instance(number) for number in (3, 4, 5)),
        ],
    ),
    sites(3, bays="abc", size=2000 * KIB, **SMALL),
    Topology(
        [tier(scheme="2+1", **SMALL), tier("cold", "1+1", **SMALL)],
        [
            Instance(f"default_{i}_{dc}", BOTH_TIERS, {"dc": f"dc{dc}", "host": f"n{i}"})
            for dc in (1, 2)
            for i in (1, 2)
        ],
    ),
]


ANSWERS = {Allocate: Done, Release: Done, Put: Written, Repair: Repaired}


class Loop:
    """A cluster whose disks answer at once. Actions that `hold` accepts are left unanswered."""

    def __init__(self, topology, hold=lambda action: False, store=None):
        self.cluster, self.store, self.now, self.hold = Cluster(objects=store), store, 0.0, hold
        self.log = []
        self.actions = self.send(Form(topology))

    def handle(self, event):
        outcome = self.cluster.handle(event, self.now)
        if self.store:
            self.store.save(outcome)
        return outcome

    def do(self, action):
        """Carry out an action, before it is answered."""

    def send(self, event):
        """Return all the actions that followed."""
        actions = list(self.handle(event).actions)
        for action in actions:
            if isinstance(action, Log):
                self.log.append(action.message)
            elif type(action) in ANSWERS and not self.hold(action):
                self.do(action)
                actions += self.handle(ANSWERS[type(action)](action)).actions
        return actions

    def heal(self):
        actions = []
        while queue := list(self.cluster.repairs()):
            for each in queue:
                actions += self.send(StartRepair(each))
        return actions


class Driver(Loop):
    """Checks every rule after every event."""

    def __init__(self, topology, hold=lambda action: False):
        self.ids = (f"o{number}" for number in itertools.count())
        super().__init__(topology, hold)

    def handle(self, event):
        before, outcome = self.cluster.rows(), super().handle(event)
        after = self.cluster.rows()
        assert check_cluster(after) + check_change(before, after, event) == []
        return outcome

    def write(self, size=STRIPE, owner="default_1_1", deadline=math.inf, storage_class="standard"):
        """Return the last `Put`, or else the last action."""
        actions = self.send(Write(next(self.ids), size, owner, deadline, storage_class))
        return (only(Put, actions) or actions or [None])[-1]

    repair = Loop.heal

    def row(self, group=0):
        return self.cluster.group(group).row


def only(kind, actions):
    return [action for action in actions if type(action) is kind]
