"""Seeded schedules and a Hypothesis machine.

STRIPEPLAN_SCHEDULES sets the seeds: a count, such as 100000, or a range, such as 5000:9000.
One seed in sixteen runs a long schedule; the rest run short ones, which cost a fraction of that.
"""

import os

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from placement.groups import Cluster, PauseRow, QuarantinedBlocksRow
from placement.groups.rows import PassedRow
from placement.testing.cluster.faults import LONG_WAIT_S
from placement.testing.cluster.model import ModelStore
from placement.testing.cluster.simulator import LifeSimulation, simulate_life
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.cluster.steps import life_schedule
from placement.testing.cluster.strategies import steps
from tests.cluster.clusters import TOPOLOGIES
from tests.cluster.models import OnSqlite, SeparateOwners

SEEDS = range(*map(int, os.environ.get("STRIPEPLAN_SCHEDULES", "800").split(":")))
MODELS = [ModelStore, SeparateOwners, ModelStore, OnSqlite, ModelStore]


def assert_replays(store):
    """A cluster that never restarted answers each event just as the one that did."""
    twin = Cluster()
    for event, now, outcome in store.history:
        again = twin.step(event, now)
        assert (again.actions, again.follow_ups) == (outcome.actions, outcome.follow_ups)
    assert twin == store.cluster == Cluster.from_json(twin.to_json())


def assert_nothing_lingers(store):
    """In time every quarantine and pause ends, and each disk that refused is asked again."""
    for _ in range(2):
        store.wait(LONG_WAIT_S)
        store.work(None)
    view = Snapshot(store.cluster.rows())
    assert [*view.all(PassedRow)] == []
    assert [row for row in view.all(PauseRow) if row.disk or row.owner not in view.live] == []
    resting = [row for row in view.all(QuarantinedBlocksRow) if row.until < store.now]
    assert [row for row in resting if view.groups[row.group].owner] == []
    limited = (disk for disk, row in view.disks.items() if row.limit is not None)
    assert [disk for disk in limited if view.condition(disk) == "here"] == []


@pytest.mark.parametrize("kind", range(len(TOPOLOGIES)))
def test_seeded_schedules(kind):
    for seed in (seed for seed in SEEDS if seed % len(TOPOLOGIES) == kind):
        turn = seed // len(TOPOLOGIES)
        schedule, model = life_schedule(seed, 20 if turn % 16 else 120), MODELS[turn % len(MODELS)]
        try:
            store = model(TOPOLOGIES[kind], seed)
            assert simulate_life(store, schedule) == []
            assert_nothing_lingers(store)
            if model is ModelStore:
                assert_replays(store)
        except Exception as error:
            raise AssertionError(f"seed {seed}: {error!r:.300}") from error


def test_a_group_that_was_to_be_refilled_is_emptied_if_nothing_is_left_to_fill_it():
    assert simulate_life(OnSqlite(TOPOLOGIES[4], 3004), life_schedule(3004, 120)) == []


def test_a_write_is_passed_to_an_owner_that_has_a_group_and_no_disk():
    assert simulate_life(ModelStore(TOPOLOGIES[2], 13406), life_schedule(13406, 20)) == []


def test_a_delete_that_was_sent_to_an_expelled_instance_is_repeated():
    assert (
        simulate_life(
            SeparateOwners(TOPOLOGIES[52035 % len(TOPOLOGIES)], 52035), life_schedule(52035, 120)
        )
        == []
    )


class Life(RuleBasedStateMachine):
    @initialize(topology=st.sampled_from(TOPOLOGIES), seed=st.integers(0, 99))
    def form(self, topology, seed):
        self.simulation = LifeSimulation(ModelStore(topology, seed))

    @rule(step=steps())
    def take(self, step):
        assert self.simulation.apply(step) == []

    def teardown(self):
        if hasattr(self, "simulation"):
            assert self.simulation.finish() == []
            assert_replays(self.simulation.store)


TestLife = Life.TestCase
TestLife.settings = settings(stateful_step_count=40)
