"""Seeded schedules and a Hypothesis machine. STRIPEPLAN_SCHEDULES sets how many seeds are run."""

import os

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from placement import Disk, Instance, Topology
from placement.groups import Cluster
from placement.testing.cluster_checks import check_change
from placement.testing.failure_strategies import steps
from placement.testing.life_model import ModelStore
from placement.testing.life_simulator import LifeSimulation, simulate_life
from placement.testing.life_steps import schedule
from tests.life.clusters import KIB, STRIPE, hosts, instance, sites, tier

FIRST_SEED = int(os.environ.get("STRIPEPLAN_FIRST_SCHEDULE", "0"))
SCHEDULES = int(os.environ.get("STRIPEPLAN_SCHEDULES", "48"))
SMALL = {"pg_size_max": 6 * STRIPE}
TWO_TIERS = [Disk("a", "8MiB", "a"), Disk("b", "8MiB", "b"), Disk("c", "4MiB", tier="cold")]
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
]


def watched(topology, seed):
    """Return a model store whose every event is checked against the state before it."""
    rows = {}

    def watch(store):
        if changed := store.history[-1][2].rows:
            before = [row for row in rows.values() if row]
            rows.update(changed)
            assert check_change(before, [row for row in rows.values() if row]) == []

    return ModelStore(topology, seed, watch=watch)


def assert_replays(store):
    """A cluster that never restarted answers each event just as the one that did."""
    twin = Cluster()
    for event, now, outcome in store.history:
        again = twin.step(event, now)
        assert (again.actions, again.follow_ups) == (outcome.actions, outcome.follow_ups)
    assert twin == store.cluster == Cluster.from_json(twin.to_json())


@pytest.mark.parametrize("kind", range(len(TOPOLOGIES)))
def test_seeded_schedules(kind):
    for seed in range(FIRST_SEED + kind, FIRST_SEED + SCHEDULES, len(TOPOLOGIES)):
        try:
            store = watched(TOPOLOGIES[kind], seed)
            assert simulate_life(store, schedule(seed)) == []
            assert_replays(store)
        except Exception as error:
            raise AssertionError(f"seed {seed}: {error!r:.300}") from error


class Life(RuleBasedStateMachine):
    @initialize(topology=st.sampled_from(TOPOLOGIES), seed=st.integers(0, 99))
    def form(self, topology, seed):
        self.simulation = LifeSimulation(watched(topology, seed))

    @rule(step=steps())
    def take(self, step):
        assert self.simulation.apply(step) == []

    def teardown(self):
        if hasattr(self, "simulation"):
            assert self.simulation.finish() == []
            assert_replays(self.simulation.store)


TestLife = Life.TestCase
TestLife.settings = settings(stateful_step_count=40)
