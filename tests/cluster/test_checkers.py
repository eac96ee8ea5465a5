"""The checkers and the simulator must be able to fail."""

import random

import pytest
from attrs import evolve
from hypothesis import find, given, settings

from placement import InputError, Tier, Topology
from placement.groups import (
    Cluster,
    Delete,
    DiskChanged,
    DiskId,
    Extents,
    HandOver,
    Repair,
    Tick,
    Write,
    to_json,
)
from placement.groups.owner.reading import copies_of
from placement.groups.rows import (
    DiskRow,
    GroupRow,
    InstanceRow,
    ObjectRow,
    PendingAllocationRow,
    SettingsRow,
    SpaceRow,
    TierRow,
    WaitingRow,
)
from placement.testing import terms
from placement.testing.cluster.changes import Succession
from placement.testing.cluster.checks import (
    check_change,
    check_cluster,
    check_settled,
    check_snapshot,
)
from placement.testing.cluster.model import ModelStore
from placement.testing.cluster.simulator import simulate_life
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.cluster.steps import Step, life_schedule
from placement.testing.cluster.strategies import failure_sequences
from tests.cluster.clusters import STRIPE, TOPOLOGIES, Driver, hosts, instance, sites, tier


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
        ("rows", ObjectRow, lambda o: {"id": "o1"}),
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
        ("F8", lambda g: {"members": (g.members[0]._replace(name="sdb"), *g.members[1:])}),
    ],
)
def test_a_broken_change_names_its_rule(rows, rule, change):
    assert {each.rule for each in check_change(rows, edited(rows, GroupRow, change))} == {rule}


def replaced(rows, *changed):
    return list({row.key: row for row in (*rows, *changed)}.values())


@pytest.mark.parametrize(
    ("event", "broken"),
    [
        (None, set()),
        (HandOver("default_1_1"), set()),
        (HandOver("default_1_1", "default_2_1", 0), set()),
        (Tick(), {"F6"}),
        (HandOver("default_3_1"), {"F6"}),
        (HandOver("default_1_1", group=5), {"F6"}),
        (HandOver("default_1_1", "default_3_1"), {"F6"}),
    ],
)
def test_only_its_own_hand_over_takes_a_group_from_a_live_owner(rows, event, broken):
    taken = {"owner": "default_2_1", "epoch": 1, "past_owners": ("default_1_1",)}
    assert rules(check_change(rows, edited(rows, GroupRow, lambda g: taken), event)) == broken


def test_what_is_no_event_is_refused(rows):
    with pytest.raises(InputError, match="expected an event"):
        check_change(rows, rows, "HandOver")


@pytest.mark.parametrize(("past_repair", "broken"), [(False, {"F8"}), (True, set())])
def test_a_member_is_replaced_early_only_for_an_object_that_another_site_revived(
    past_repair, broken
):
    driver = Driver(sites())
    put = driver.write()
    driver.repair()
    driver.send(DiskChanged(put.shares[1].disk, "failed"))
    rows, group = driver.cluster.rows(), driver.row(put.row.group)
    row, [move] = driver.cluster.locate(put.row.id, group.site).row, group.moves
    members, serials = list(group.members), list(group.serials)
    members[1], serials[1] = move.share.disk, move.share.serial
    switched = replaced(rows, evolve(group, members=(*members,), serials=(*serials,), moves=()))
    assert rules(check_change(rows, switched)) == {"F8"}

    history = Succession(Snapshot(rows))
    damaged = evolve(row, held=row.held[1:], damaged=row.held[:1]) if past_repair else row
    repaired = evolve(row, revision=row.revision + 2)
    states = replaced(rows, damaged), replaced(rows, repaired), replaced(switched, repaired)
    assert {rule for s in states for rule, _ in history.check(Snapshot(s), None, True)} == broken


@pytest.mark.parametrize("count", [9, 30])
def test_every_stand_in_of_a_new_group_is_judged(count):
    driver = Driver(hosts(count), hold=lambda action: True)
    rows, group = driver.cluster.rows(), driver.row()
    before = [row for row in rows if row is not group and type(row) is not PendingAllocationRow]
    unused = sorted({*driver.cluster.owners()} - {disk.instance for disk in group.members})
    twin = group.members[2]._replace(name={"sda": "sdb", "sdb": "sda"}[group.members[2].name])
    for first, broken in (DiskId(unused[0], "sda"), set()), (twin, {"C7"}):
        members = group.members[0], first, *group.members[2:5], DiskId(unused[1], "sda")
        born = evolve(group, members=members, off_position=(1, 5))
        assert rules(check_change(before, [*before, born])) == broken


@pytest.mark.parametrize(("on_one_host", "broken"), [("abc", {"L7"}), ("ab", set())])
def test_a_crowded_host_is_to_be_relieved_inside_a_crowded_rack(on_one_host, broken):
    servers = [instance(i + 1, "abc", rack=f"r{i // 3}") for i in range(9)]
    driver = Driver(Topology([tier()], servers))
    disks = [*((1, bay) for bay in on_one_host), (4, "a"), (7, "a"), (2, "a"), (2, "b")][:6]
    members = tuple(DiskId(f"default_{number}_1", f"sd{bay}") for number, bay in disks)
    rows = replaced(driver.cluster.rows(), evolve(driver.row(), members=members))
    others = (row for row in rows if type(row) is DiskRow and row.id.instance > "default_4")
    assert rules(check_settled(replaced(rows, *(evolve(r, limit=0) for r in others)))) == broken


def test_a_write_is_in_one_place(rows):
    assert rules(check_cluster([*rows, WaitingRow("o0", "default_1_1", "standard", 1, 0)])) == {
        "Q1"
    }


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


class Mute(ModelStore):
    def put(self, name, data, acknowledge):
        pass


class NeverAcknowledges(ModelStore):
    def put(self, name, data, acknowledge):
        super().put(name, data, lambda: None)


class Idle(ModelStore):
    def _do(self, job, trouble):
        pass


class NeverForms(ModelStore):
    def send(self, event):
        pass


class NeverDeletes(ModelStore):
    def delete(self, name):
        pass


class OnlyInline(ModelStore):
    def put(self, name, data, acknowledge):
        if len(data) <= 4096:
            super().put(name, data, acknowledge)


class SkipsTheLastParity(ModelStore):
    def _write(self, location, share, trouble):
        last = location.tier.scheme.width - 1
        return share.fragment == last or super()._write(location, share, trouble)


class FakesRepairs(ModelStore):
    def _write(self, location, share, trouble):
        return isinstance(location, Repair) or super()._write(location, share, trouble)


def rules(found):
    return {each.rule for each in found}


@pytest.mark.parametrize("store", [Mute, NeverAcknowledges, Idle, NeverForms])
@pytest.mark.parametrize("seed", range(len(TOPOLOGIES)))
def test_a_store_that_serves_nothing_fails(store, seed):
    assert simulate_life(store(TOPOLOGIES[seed], seed), life_schedule(seed, 40))


@pytest.mark.parametrize(
    ("store", "kinds", "rule"),
    [
        (OnlyInline, [], "Q1"),
        (OnlyInline, ["fail_disk", "fail_disk", "expel", "expel"], "Q1"),
        (SkipsTheLastParity, [], "Q2"),
        (FakesRepairs, ["put", "work", "corrupt"], "Q2"),
        (NeverDeletes, ["put", "work", "delete"], "S6"),
    ],
)
def test_the_last_checks_find_what_no_step_shows(store, kinds, rule):
    topology, steps = hosts(4, scheme="3+2"), [Step(kind, 539) for kind in kinds]
    assert simulate_life(ModelStore(topology, trouble=0), steps) == []
    assert rules(simulate_life(store(topology, trouble=0), steps)) == {rule}


def test_the_simulator_judges_every_event(monkeypatch):
    monkeypatch.setattr(Tier, "write_quorum", property(lambda tier: tier.scheme.k))
    stores = (ModelStore(hosts(4, scheme="2+2"), seed, trouble=0.3) for seed in range(10))
    found = (str(each) for store in stores for each in simulate_life(store, life_schedule(0)))
    assert any("without its quorum, on Written" in each for each in found)


def nothing(*_, **__):
    return None


@pytest.mark.parametrize(
    ("broken", "stand_in", "kind", "kinds", "rule"),
    [
        ("objects.members_due", lambda *_: 0, 6, "put work relocate", "S9"),
        ("objects.report_progress", nothing, 0, "put work relocate delete", "S4"),
        ("objects._quarantine", nothing, 0, "put work relocate", "S6"),
        ("compaction._to_empty", lambda *_: [], 0, "put put work work delete", "S9"),
        ("recovery.abandon", nothing, 0, "put work hand_over", "Q1"),
        ("copies.lacking_sites", lambda *_: {}, 5, "put work", "T4"),
        ("recovery._end_pauses", nothing, 5, "put put work", "T4"),
        ("repair._fallback", nothing, 5, "put work work ruin", "Q2"),
        ("objects.copies_of", lambda s, id_: copies_of(s, id_)[:1], 5, "put work delete", "S6"),
    ],
)
def test_breaks_in_moving_and_copying_are_found(monkeypatch, broken, stand_in, kind, kinds, rule):
    def found(seed):
        rng = random.Random(seed)
        steps = [Step(rng.choice(kinds.split()), rng.randrange(1000)) for _ in range(50)]
        return rules(simulate_life(ModelStore(TOPOLOGIES[kind], seed, trouble=0.1), steps))

    with monkeypatch.context() as patch:
        patch.setattr(f"placement.groups.owner.{broken}", stand_in)
        seed = next(seed for seed in range(20) if rule in found(seed))
    assert found(seed) == set()


def fakes_are_caught(steps):
    return bool(simulate_life(FakesRepairs(hosts(4, scheme="2+1"), trouble=0), steps))


def test_default_sequences_often_find_a_fault_in_repairs():
    caught = []

    @settings(max_examples=40, derandomize=True)
    @given(failure_sequences())
    def run(steps):
        caught.append(fakes_are_caught(steps))

    run()
    assert sum(caught) >= 5


def test_a_failure_sequence_shrinks_to_the_steps_that_matter():
    def matters(steps):
        kinds = iter(step.kind for step in steps)
        return all(kind in kinds for kind in ("put", "fail_disk", "restart"))

    found = find(failure_sequences(), matters, settings=settings(derandomize=True))
    assert found == [Step("put"), Step("fail_disk"), Step("restart")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Step("typo"), "one of put, work.*not 'typo'"),
        (lambda: Step("put", -1), "pick must be"),
        (lambda: failure_sequences(["typo"]), "one of put, work.*not 'typo'"),
        (lambda: failure_sequences("put"), "a list of kinds"),
        (lambda: failure_sequences([]), "at least one"),
        (lambda: failure_sequences(max_size=-1), "max_size"),
        (lambda: simulate_life(ModelStore(hosts()), ["put"]), "must be a Step"),
    ],
)
def test_bad_steps_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


CHECKERS = [check_cluster, check_settled, lambda rows: check_change(rows, rows)]


@pytest.mark.parametrize("check", CHECKERS)
@pytest.mark.parametrize("junk", [["junk"], [3], [None], [to_json(Tick())], "text", Cluster()])
def test_what_is_no_row_is_refused(check, junk):
    with pytest.raises(InputError):
        check(junk)


def test_rows_are_judged_as_json_too(rows):
    broken = edited(rows, GroupRow, lambda g: {"state": "new"})
    texts, broken_texts = (list(map(to_json, each)) for each in (rows, broken))
    assert check_cluster(texts) + check_settled(texts) + check_change(texts, texts) == []
    assert check_cluster(broken_texts) == check_cluster(broken) != []
    assert check_settled(broken_texts) == check_settled(broken) != []
    assert check_change(texts, broken_texts) == check_change(rows, broken) != []


@pytest.mark.parametrize("check", CHECKERS)
@pytest.mark.parametrize("kind", [SettingsRow, TierRow, InstanceRow, DiskRow, GroupRow, SpaceRow])
def test_a_dangling_reference_is_a_violation(rows, check, kind):
    assert rules(check([row for row in rows if not isinstance(row, kind)])) == {"rows"}


def test_what_may_not_vanish_or_skip_a_state(rows):
    idle = next(row for row in rows if isinstance(row, GroupRow) and row.id == 3)
    others = [row for row in rows if row is not idle]
    assert rules(check_change(rows, others)) == {"S4"}
    assert rules(check_change(rows, [*others, evolve(idle, state="draining")])) == {"S4"}
    assert rules(check_change(others, rows)) == {"S3"}
    assert rules(check_change(rows, [r for r in rows if not isinstance(r, ObjectRow)])) == {"S6"}


def test_handle_may_take_a_group_through_sealed_unseen_and_step_may_not():
    driver = Driver(hosts(7, pg_size_max=2 * STRIPE))
    driver.send(Delete(driver.write(2 * STRIPE - 5000).row.id))
    before, cluster = driver.cluster.rows(), driver.cluster
    driver.handle(Write("large", STRIPE, "default_1_1"))
    assert cluster.group(0).row.state == "draining"
    assert {
        rule for rule, _ in Succession(Snapshot(before)).check(Snapshot(cluster.rows()), None, True)
    } == {"S4"}


def test_formation_that_is_not_carried_out_is_noticed():
    cluster = Driver(hosts(7), hold=lambda action: True).cluster
    assert rules(check_settled(cluster.rows())) == {"S1", "S3", "S4"}


@pytest.mark.parametrize(
    "name", ["Instance.domain", "Instance.site", "Disk.bay", "Tier.extent_bytes"]
)
def test_the_checkers_derive_their_own_terms(monkeypatch, name):
    driver = Driver(hosts(7))
    driver.write()
    before = driver.cluster.rows()
    terms.sizes_of.cache_clear()
    monkeypatch.delattr(f"placement.{name}")
    assert check_cluster(before) + check_settled(before) + check_change(before, before) == []


def test_a_verdict_is_not_kept_when_a_group_or_its_disks_change(rows):
    earlier = Snapshot(rows)
    assert list(check_snapshot(earlier)) == []
    for kind, change in (
        (GroupRow, lambda g: {"off_position": (1,)}),
        (DiskRow, lambda d: {"disk": evolve(d.disk, subdomain="z")}),
    ):
        found = check_snapshot(earlier.followed_by(edited(rows, kind, change)))
        assert {rule for rule, _ in found} == {"F3"}
