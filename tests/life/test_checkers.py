"""The checkers and the simulator must be able to fail."""

import pytest
from attrs import evolve
from hypothesis import find

from placement.groups import DiskChanged, Extents
from placement.groups.life.rows import DiskRow, GroupRow, ObjectRow
from placement.testing.cluster_checks import (
    check_change,
    check_cluster,
    check_settled,
    check_snapshot,
)
from placement.testing.failure_strategies import failure_sequences
from placement.testing.life_model import ModelStore
from placement.testing.life_simulator import simulate_life
from placement.testing.life_snapshot import Snapshot
from placement.testing.life_steps import life_schedule
from tests.life.clusters import STRIPE, Driver, hosts


@pytest.fixture(scope="module")
def rows():
    driver = Driver(hosts(7))
    driver.write()
    driver.write()
    return driver.cluster.rows()


def edited(rows, kind, change):
    first = next(row for row in rows if isinstance(row, kind))
    return [evolve(row, **change(row)) if row is first else row for row in rows]


@pytest.mark.parametrize(
    ("rule", "kind", "change"),
    [
        ("G2", GroupRow, lambda g: {"members": g.members[:5]}),
        ("G3", GroupRow, lambda g: {"members": (*g.members[:5], g.members[0])}),
        ("T1", GroupRow, lambda g: {"site": "elsewhere"}),
        ("F3", GroupRow, lambda g: {"off_position": (1,)}),
        ("F6", GroupRow, lambda g: {"owner": "nobody"}),
        ("C1", GroupRow, lambda g: {"n": 1}),
        ("S3", GroupRow, lambda g: {"extents": Extents(2, 1)}),
        ("S3", GroupRow, lambda g: {"asked": Extents(9999, 2)}),
        ("S4", GroupRow, lambda g: {"state": "draining"}),
        ("Q1", ObjectRow, lambda o: {"id": "o1"}),
        ("S6", ObjectRow, lambda o: {"large": ((1, 2),)}),
        ("S3", ObjectRow, lambda o: {"large": ((8, 9),)}),
    ],
)
def test_a_broken_state_names_its_rule(rows, rule, kind, change):
    assert rule in {each.rule for each in check_cluster(edited(rows, kind, change))}


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("S4", lambda g: {"state": "new"}),
        ("C4", lambda g: {"intended": g.intended[::-1]}),
        ("F6", lambda g: {"owner": "default_2_1"}),
        ("F8", lambda g: {"serials": (6, *g.serials[1:])}),
    ],
)
def test_a_broken_change_names_its_rule(rows, rule, change):
    assert {each.rule for each in check_change(rows, edited(rows, GroupRow, change))} == {rule}


def test_a_repair_that_never_happens_is_noticed():
    driver = Driver(hosts(7))
    driver.send(DiskChanged(driver.write().shares[1].disk, "failed"))
    assert {each.rule for each in check_settled(driver.cluster.rows())} == {"F1"}
    driver.repair()
    assert check_settled(driver.cluster.rows()) == []


class Hoarder(ModelStore):
    """Says that it gives extents back, and keeps them."""

    def _resize(self, share, extents):
        super()._resize(share, extents.raised_to(self._extents.get(share, extents)))


class Boaster(ModelStore):
    """Reports writes that its disks never got."""

    def _write(self, location, share, trouble):
        return share.fragment < 2 or super()._write(location, share, trouble)


def test_the_simulator_finds_leaked_extents():
    found = simulate_life(Hoarder(hosts(4, scheme="2+1", pg_size_max=6 * STRIPE)), life_schedule(0))
    assert {each.rule for each in found} == {"S4"}


def test_a_failure_sequence_shrinks_to_the_steps_that_matter():
    def loses_data(steps):
        found = simulate_life(Boaster(hosts(3, scheme="2+1"), trouble=0), steps)
        return "Q2" in {each.rule for each in found}

    assert [step.kind for step in find(failure_sequences(max_size=8), loses_data)] == ["put"]


def test_a_verdict_is_not_kept_when_a_group_or_its_disks_change(rows):
    earlier = Snapshot(rows)
    assert check_snapshot(earlier) == []
    for kind, change in (
        (GroupRow, lambda g: {"off_position": (1,)}),
        (DiskRow, lambda d: {"disk": evolve(d.disk, subdomain="z")}),
    ):
        found = check_snapshot(Snapshot(edited(rows, kind, change), earlier))
        assert {each.rule for each in found} == {"F3"}
