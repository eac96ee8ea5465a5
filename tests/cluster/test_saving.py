import json
import pickle
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from attrs import evolve

from placement import InputError, groups
from placement.groups import (
    Cluster,
    Delete,
    DiskId,
    EventError,
    Extents,
    Restarted,
    RestorePlacement,
    Row,
    Share,
    StartRepair,
    Tick,
    Write,
    from_json,
    saving,
    to_json,
)
from placement.groups.rows import ROW_TYPES, MemberMove, StoppedRow
from placement.testing.cluster.model import ModelStore
from placement.testing.cluster.simulator import simulate_life
from placement.testing.cluster.steps import life_schedule
from tests.cluster.clusters import STRIPE, hosts
from tests.fuzzing import fuzz

GOLDEN = Path(__file__).with_name("cluster-v1.json")
CURRENT = GOLDEN.with_name("cluster-v2.json")
LATER_ROWS = [  # Of the types that the golden file is older than.
    StoppedRow("default", "standard", None, "no_room"),
    groups.WeightsRow("default", "standard", ((DiskId("default_1_1", "sda"), 1),)),
    groups.BalanceRow("default", "standard"),
    groups.PauseRow("default_1_1", 1, peer="default_2_1"),
    groups.FreeBlocksRow(0, "large", 0, "1"),
]


@pytest.mark.parametrize("golden", [GOLDEN, CURRENT], ids=["version 1", "version 2"])
def test_each_version_opens_and_is_written_as_the_latest(golden):
    cluster = Cluster.from_json(golden.read_text())
    assert {type(row) for row in cluster.rows()} == set(get_args(Row)) - set(map(type, LATER_ROWS))
    group, location = cluster.group(0), cluster.locate("o2")
    assert (group.row.state, group.size, location.row.large) == ("sealed", 4 * 16384, ((4, 5),))
    assert location.tier.small_block == 2 * location.tier.inline_max
    assert list(cluster.repairs()) == ["o0", "o2"]
    assert cluster.to_json() == CURRENT.read_text()


def test_the_first_outcome_stores_what_the_migration_changed():
    stored = [json.dumps({"version": 1, **row}) for row in json.loads(GOLDEN.read_text())["rows"]]
    database, cluster = {from_json(text).key: text for text in stored}, Cluster(stored)
    database.update(cluster.handle(Tick(), 0).records())
    assert '"contents"' in database["space/0"]
    assert cluster.handle(Tick(), 0).rows == {}
    assert Cluster(filter(None, database.values())) == cluster


def test_a_description_that_is_sent_again_matches_its_tier_of_version_1():
    cluster = Cluster.from_json(GOLDEN.read_text())
    [stored] = cluster.topology.tiers
    given = evolve(stored, small_block="4KiB")
    cluster.handle(groups.TierAdded(given), 0)
    assert cluster.topology.tiers == (stored,) != (given,)


def test_rows_load_in_any_order_and_from_any_editor():
    cluster = Cluster.from_json(GOLDEN.read_text())
    assert Cluster(map(to_json, reversed(cluster.rows()))) == cluster
    assert Cluster.from_json("\ufeff" + cluster.to_json().replace("\n", "\r\n")) == cluster
    assert pickle.loads(pickle.dumps(cluster)) == cluster
    assert cluster != cluster.to_json()
    assert cluster != Cluster() == Cluster.from_json(Cluster().to_json())


def test_events_and_actions_travel_as_json():
    store = ModelStore(hosts(4, scheme="2+2", pg_size_max=6 * STRIPE), seed=1)
    assert simulate_life(store, life_schedule(1, 200)) == []
    values = [each for event, _, outcome in store.history for each in (event, *outcome.actions)]
    assert len({type(value) for value in values}) > 25
    assert [from_json(to_json(value)) for value in values] == values


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":3', "version 1 or 2, not 3"),
        ('"rows":[', '"rows":[[', "not JSON"),
        ('"rows":[', '"rows":' + "[" * 100_000, "not JSON"),
        ('"type":"SpaceRow"', '"type":"Spaceship"', "row .*Spaceship"),
        ('"closed":true', '"closed":"no"', "expected bool.*closed"),
        ('"closed":true', '"shut":true', "shut"),
        ('"large":[[4,5]]', '"large":[[2,3]]', "a block of group 0 is given twice"),
        ('"large":[[4,5]]', '"large":[[40,41]]', "ObjectRow.*does not fit"),
        ('"state":"stored"', '"state":"kept"', "one of writing, stored, repairing, not 'kept'"),
        ('"until":2.0', '"until":true', "expected int.*until"),
        ('"until":2.0', '"until":1e999', "expected int.*until"),
        ('"passed":["default_2_1"]', '"passed":[]', "PassedRow.*does not fit"),
        ('"id":"o5","owner":"default_1_1","tier":"s', '"id":"o5","owner":"","tier":"', "not fit"),
        ('"length":1', '"length":0', "ChainRow.*does not fit"),
        ('"next_group":5', f'"next_group":{2**63}', "too large"),
        ('"next_group":5', f'"next_group":{-(2**63) - 1}', "too large"),
        ('"next_group":', '"next_group":-', "SettingsRow.*does not fit"),
    ],
    ids=lambda text: text[:20],
)
def test_damaged_state_is_refused_with_the_cause(old, new, message):
    assert old in GOLDEN.read_text()
    with pytest.raises(InputError, match=message):
        Cluster.from_json(GOLDEN.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    "change",
    [
        lambda g: {"id": -1, "moves": ()},
        lambda g: {"id": 99, "moves": ()},
        lambda g: {"n": -1},
        lambda g: {"members": (*g.members, g.members[0])},
        lambda g: {"tier": "cold"},
        lambda g: {"site": "elsewhere"},
        lambda g: {"intended": g.intended[1:]},
        lambda g: {"members": (g.members[0], DiskId("nobody", "sda"))},
        lambda g: {"serials": (0, 0)},
        lambda g: {"serials": (0, g.next_serial)},
        lambda g: {"off_position": (2,)},
        lambda g: {"asked": Extents(0, 0)},
        lambda g: {"extents": Extents(g.extents.large, -1)},
        lambda g: {"next_serial": 3, "moves": (MemberMove(Share(g.id + 1, 2, 0, g.members[0])),)},
        lambda g: {"next_serial": 3, "moves": (MemberMove(Share(g.id, 2, 2, g.members[0])),)},
    ],
)
def test_a_group_that_contradicts_itself_or_the_cluster_is_refused(change):
    rows = Cluster.from_json(GOLDEN.read_text()).rows()
    with pytest.raises(InputError, match=r"GroupRow.*does not fit"):
        Cluster(evolve(row, **change(row)) if row.key == "group/0" else row for row in rows)


def test_two_groups_cannot_be_forming_in_one_chain():
    rows = Cluster.from_json(GOLDEN.read_text()).rows()
    twins = "group/0", "group/3"
    with pytest.raises(InputError, match=r"GroupRow.*does not fit"):
        Cluster(evolve(row, state="new") if row.key in twins else row for row in rows)


def test_a_state_as_long_as_that_of_a_million_objects_loads():
    assert Cluster.from_json(GOLDEN.read_text() + " " * (300 << 20)).formed


def test_nothing_is_saved_that_would_not_load(monkeypatch):
    text = CURRENT.read_text()
    cluster = Cluster.from_json(text)
    monkeypatch.setattr(saving, "MAX_STATE_BYTES", len(text))
    assert Cluster.from_json(cluster.to_json()) == cluster
    monkeypatch.setattr(saving, "MAX_STATE_BYTES", len(text) - 1)
    with pytest.raises(InputError, match="row by row"):
        cluster.to_json()
    with pytest.raises(InputError, match="larger than the limit"):
        Cluster.from_json(text)


def test_fuzzed_state_is_refused_or_works():
    def works(cluster):
        assert Cluster.from_json(cluster.to_json()) == cluster
        cluster.groups()
        repairs = map(StartRepair, list(cluster.repairs()))
        writes = (Write("new", 20_000, owner) for owner in cluster.owners())
        for event in *repairs, *writes, Delete("o0"), Restarted(), RestorePlacement(), Tick():
            try:
                cluster.handle(event, 100)
            except EventError:
                continue

    fuzz(Cluster.from_json, [GOLDEN.read_text(), CURRENT.read_text()], works)


def test_every_event_action_and_row_is_exported():
    exported = {getattr(groups, name) for name in groups.__all__}
    assert exported >= {*get_args(groups.Event), *get_args(groups.Action), *get_args(Row)}
    assert not hasattr(groups, "ClusterState")


def test_planning_alone_does_not_load_the_state_machines():
    code = "import placement, sys; sys.exit('placement.groups.rows' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", ROW_TYPES)
def test_a_row_of_any_type_is_refused_if_it_comes_twice(kind):
    rows = [*Cluster.from_json(GOLDEN.read_text()).rows(), *LATER_ROWS]
    with pytest.raises(InputError, match="is repeated"):
        Cluster([*rows, next(row for row in rows if type(row) is kind)])


def test_an_id_that_is_not_text_opens_from_release_0_1_and_is_not_written():
    event = from_json('{"version": 1, "type": "Delete", "id": "caf\\udce9"}')
    assert event == Delete("caf\udce9")
    with pytest.raises(InputError, match="not Unicode text"):
        to_json(event)
