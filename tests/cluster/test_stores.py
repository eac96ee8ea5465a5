"""Objects in the embedder's database, and owners that share it."""

import random
import sqlite3

import pytest

from placement import InputError
from placement.groups import (
    Adopt,
    Adopted,
    Allocate,
    Behind,
    Cluster,
    Damaged,
    Delete,
    DiskChanged,
    DiskId,
    Done,
    EventError,
    Fenced,
    FreeBlocksRow,
    HandOver,
    InstanceChanged,
    MemoryStore,
    ObjectRow,
    Put,
    Relocate,
    Repair,
    Restarted,
    Retired,
    SqliteStore,
    StartRepair,
    Stored,
    Tick,
    Write,
    Written,
    from_json,
    to_json,
)
from placement.groups.owner.free_blocks import pages
from placement.testing import check_cluster, check_settled
from tests.cluster.clusters import ANSWERS, STRIPE, Driver, hosts, only, sites
from tests.cluster.embedder import Embedder
from tests.cluster.servers import Servers
from tests.cluster.test_saving import GOLDEN

A, B = "default_1_1", "default_2_1"


@pytest.mark.parametrize("seed", range(4))
def test_a_cluster_does_the_same_on_sqlite_as_in_memory_and_across_reloads(seed):
    topology = [hosts(8, pg_size_max=12 * STRIPE), sites(3, pg_size_max=12 * STRIPE)][seed % 2]
    rng, (memory, sqlite) = random.Random(seed), (Embedder(topology, each) for each in (0, 1))

    def both(act):
        assert act(memory) == act(sqlite)

    for step in range(150):
        size, id_ = rng.randint(5000, 3 * STRIPE), rng.choice(sorted(memory.sizes) or ["none"])
        both(lambda store, size=size: store.write(size, rng_owner(store, size)))
        if id_ in memory.sizes:
            location = memory.cluster.locate(id_)
            event = rng.choice([Delete(id_), Delete(id_), Damaged(location, location.shares[:1])])
            both(lambda store, event=event: store.send(event))
            for store in (memory, sqlite) if isinstance(event, Delete) else ():
                del store.sizes[id_]
        both(lambda store: (store.wait(1), list(store.cluster.repairs()), store.heal()))
        if step % 30 == 29:
            sqlite.reload()
            both(lambda store: [store.send(Relocate(each)) for each in store.cluster.compactions()])
            both(lambda store: store.rows())
    assert memory.copied
    assert sqlite.unreadable() + check_cluster(sqlite.rows()) + check_settled(sqlite.rows()) == []


def rng_owner(store, size):
    return store.cluster.owners()[size % 2]


class Counting(MemoryStore):
    reads = 0

    def get(self, key):
        self.reads += 1
        return super().get(key)

    def listed(self, listing, after, limit):
        keys = super().listed(listing, after, limit)
        self.reads += len(keys)
        return keys


def reads_of_each_call(count):
    driver = Embedder(hosts(8, size="1GiB", extent_size="4MiB", pg_size_max=count * 5000))
    for each in [driver.write(5000, A) for _ in range(count)][::10]:
        driver.send(Delete(each))
    driver.wait(2)
    driver.send(DiskChanged(driver.cluster.locate("o1").shares[1].disk, "failed"))
    store, rows = Counting(), driver.rows()
    listed = [row for row in rows if isinstance(row, ObjectRow | FreeBlocksRow)]
    for row in listed:
        store.write(row.key, row)
    cluster, reads = Cluster(set(rows) - set(listed), store), [store.reads]
    for event in Restarted(), Write("new", 5000, A), Delete("o1"):
        cluster.handle(event, 10)
        reads.append(store.reads)
    return *reads, bool(next(cluster.repairs())), bool(cluster.locate("o2")), store.reads


def test_store_3_what_a_call_reads_does_not_depend_on_the_number_of_objects():
    few, many = reads_of_each_call(40), reads_of_each_call(900)
    assert (few, few[:2]) == (many, (0, 0))


@pytest.mark.parametrize("seed", range(20))
def test_pages_of_free_blocks_hold_just_their_runs(seed):
    edges = sorted(random.Random(seed).sample(range(3000), 12))
    runs = list(zip(edges[::2], edges[1::2], strict=True))
    found = [
        block for page in pages(0, "small", runs) for run in page.runs() for block in range(*run)
    ]
    assert found == [block for run in runs for block in range(*run)]


@pytest.mark.parametrize("restarted", [False, True])
def test_rows_of_version_1_move_into_a_store_in_mid_repair(restarted):
    """Release 0.1 wrote the file: the answer to a repair that is under way, and then the rows."""
    answer, *records = GOLDEN.with_name("mid-repair-v1.jsonl").read_text().splitlines()
    objects = [row for row in map(from_json, records) if isinstance(row, ObjectRow)]
    assert {row.state for row in objects} == {"stored", "repairing"}
    store = SqliteStore(sqlite3.connect(":memory:"))
    store.add(Cluster(records).rows())
    cluster = Cluster(store.rows(), store)

    def send(*events):
        for event in (queue := list(events)):
            store.save(outcome := cluster.handle(event, 100))
            queue += [ANSWERS[type(a)](a) for a in outcome.actions if type(a) in ANSWERS]

    send(Restarted() if restarted else from_json(answer))
    send(*map(StartRepair, cluster.repairs()))
    for row in objects:
        location = cluster.locate(row.id)
        assert (location.row.large, location.row.small) == (row.large, row.small)
        assert (len(location.shares), location.tier.small_block) == (3, 8192)
    # Objects 1 and 4 were deleted, and the second one's block was still resting.
    send(Tick())
    [page] = map(store.get, store.listed("0/large", "", 9))
    assert list(page.runs()) == [(1, 2), (4, 5)]


def test_rows_and_a_store_that_do_not_belong_together_are_refused():
    rows, store = Cluster.from_json(GOLDEN.read_text()).rows(), MemoryStore()
    with pytest.raises(InputError, match="put each ListedRow in it"):
        Cluster(rows, store)
    others = [to_json(row) for row in rows if not isinstance(row, ObjectRow | FreeBlocksRow)]
    with pytest.raises(InputError, match="are of version 1"):
        Cluster(
            [
                text.partition(',"contents"')[0].rstrip("}") + "}" if "contents" in text else text
                for text in others
            ],
            store,
        )
    with pytest.raises(InputError, match="back that up"):
        Cluster(others, store).to_json()


def test_store_2_any_instance_locates_and_an_heir_takes_over_without_copying_objects():
    site = Servers(hosts(7, pg_size_max=5 * STRIPE), shared=True)
    for number in range(12):
        site.send(A, Write(f"o{number}", STRIPE, A))
    site.down = {A}
    site.send(None, InstanceChanged(A, "offline"))
    assert {len(site.clusters[B].locate(f"o{n}").shares) for n in range(12)} == {5}
    assert not [row for row in site.stores[B].rows_of(0) if isinstance(row, ObjectRow)]

    site.send(None, HandOver(A))
    assert {each.last_owner for each in only(Adopt, site.actions)} == {A}
    assert site.clusters[B].groups(A) == []
    assert site.clusters[B].disk(A, "sda").free > 0
    site.send(B, Delete("o3"))
    with pytest.raises(KeyError):
        site.clusters[B].locate("o3")
    assert (
        sum(g.size for name, each in site.clusters.items() if name != A for g in each.groups(name))
        == 11 * STRIPE
    )


@pytest.mark.parametrize("has_heard", [False, True])
def test_an_owner_that_lost_a_group_can_acknowledge_nothing_in_it(has_heard):
    site = Servers(hosts(7), shared=True)
    site.send(A, Write("kept", STRIPE, A))
    [put] = site.step(A, Write("late", STRIPE, A)).actions
    site.down = set() if has_heard else {A}
    site.send(None, HandOver(A, to=B))
    with pytest.raises(EventError, match="do not acknowledge"):
        site.step(A, Written(put))
    if not has_heard:
        with pytest.raises(Fenced, match=B):
            site.step(A, Delete("kept"))
    site.send(B, Write("next", STRIPE, B))
    assert site.clusters[B].locate("next").row.large != put.row.large
    assert site.clusters[B].locate("kept")


def test_a_group_can_be_handed_back_and_its_past_owner_forgets_it_when_it_drains():
    site = Servers(hosts(7, pg_size_max=3 * STRIPE), shared=True)
    for number in range(3):
        site.send(A, Write(f"o{number}", STRIPE, A))
    for owner, heir, id_ in (A, B, "o0"), (B, A, "o1"), (A, B, "o2"):
        site.send(None, HandOver(owner, heir, group=0))
        site.send(owner, Delete(id_))
    rows = [row for each in site.clusters.values() for row in each.rows()]
    assert [row for row in rows if getattr(row, "group", None) == 0 or row.key == "group/0"] == []


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (HandOver("nobody"), "no instance 'nobody'"),
        (HandOver(A, group=99), "no group 99"),
        (HandOver(A, to="default_1_2"), "not an online owner in tier standard of site dc1"),
    ],
)
def test_a_hand_over_that_cannot_be_is_refused(event, message):
    with pytest.raises(EventError, match=message):
        Driver(sites()).send(event)


def test_a_group_that_is_handed_over_stays_on_its_instance():
    driver = Driver(sites())
    put = driver.write()
    driver.send(HandOver(A))
    driver.send(DiskChanged(put.shares[0].disk, "failed"))
    driver.repair()
    assert (driver.row().owner, {disk.instance for disk in driver.row().members}) == (B, {A})


def test_t4_separate_owners_copy_move_and_delete_on_every_site():
    site = Servers(sites(3), shared=True)
    site.send(A, Write("x", STRIPE, A))
    site.heal()
    site.heal()
    found = {each: site.clusters[B].locate("x", each).row for each in ("dc1", "dc2", "dc3")}
    assert [site.clusters[B].group(row.group).row.site for row in found.values()] == list(found)
    assert len(only(Put, site.actions)) == 3
    site.send(B, Delete("x"))
    with pytest.raises(KeyError):
        site.clusters[B].locate("x")


def test_rows_from_before_an_heirs_adoption_are_refused():
    site = Servers(hosts(7), shared=True)
    site.send(A, Write("a", STRIPE, A))
    stale = site.stores[A].rows_of(0)
    site.send(None, HandOver(A, B, group=0))
    site.send(B, Write("b", STRIPE, B))
    heir = site.clusters["default_3_1"]
    heir.step(HandOver(B, "default_3_1", group=0), 0)
    with pytest.raises(EventError, match=f"stale; give those with the latest epoch .* {B}, {A}"):
        heir.step(Adopted("default_3_1", 0, stale), 0)
    heir.step(Adopted("default_3_1", 0, site.stores[B].rows_of(0)), 0)
    assert heir.group(0).size == 2 * STRIPE


def test_a_write_that_waited_does_not_replace_its_repeat_at_another_owner():
    site = Servers(hosts(7), shared=True)
    [grow] = site.step(A, Write("x", 20 * STRIPE, A)).follow_ups
    site.send(B, Write("x", 20 * STRIPE, B))
    stored, site.actions = site.clusters[B].locate("x"), []
    site.send(None, grow)
    assert (only(Put, site.actions), only(Stored, site.actions)) == ([], [Stored("x")])
    assert site.clusters[A].locate("x") == stored


def test_an_instance_that_is_behind_the_log_says_so():
    site = Servers(hosts(7, pg_size_max=STRIPE), shared=True)
    site.down = {B}
    site.answers = lambda name, actions, answers=site.answers: [
        *answers(name, actions),
        *(Done(a) for a in only(Allocate, actions) if (name, a.share.disk.instance) == (A, B)),
    ]
    for id_ in "xy":
        site.send(A, Write(id_, STRIPE, A))
    for call in lambda it: it.locate("y"), lambda it: it.step(Delete("y"), 0):
        with pytest.raises(Behind, match="apply the rest of the log"):
            call(site.clusters[B])


def test_a_group_that_comes_back_keeps_its_resting_blocks_in_the_database():
    site = Servers(hosts(7), shared=True)
    for event in Write("x", STRIPE, A), Write("y", STRIPE, A), Delete("x"):
        site.send(A, event)
    for owner, heir in (A, B), (B, A):
        site.send(None, HandOver(owner, heir, group=0))
    assert Cluster(site.stores[A].rows(), site.stores[A]) == site.clusters[A]


def test_the_record_of_a_write_that_was_passed_on_does_not_last():
    site = Servers(sites(bays="abc"), shared=True)
    site.send(None, DiskChanged(DiskId(A, "sda"), "unreachable"))
    site.send(A, Write("x", STRIPE, A))
    assert list(site.clusters[A].step(Tick(A), 600).rows.items()) == [("passed/1/x", None)]


def test_t4_a_copy_that_was_asked_of_an_owner_that_went_down_goes_to_another():
    site = Servers(sites(), shared=True)
    site.send(A, Write("x", STRIPE, A))
    [late] = site.step(A, StartRepair("x")).follow_ups
    site.send(None, InstanceChanged(late.owner, "offline"))
    site.heal()
    site.send(None, InstanceChanged(late.owner, "online"))
    site.send(late.owner, late)
    [_, copy] = only(Put, site.actions)
    assert copy.row.request.owner != late.owner
    assert site.clusters[A].locate("x").row.copied == ("dc2",)


def test_t4_a_delete_finds_a_copy_that_was_made_while_it_was_on_its_way():
    site = Servers(sites(), shared=True)
    site.send(A, Write("x", STRIPE, A))
    [late] = site.step(B, Delete("x")).follow_ups
    site.heal()
    site.send(late.owner, late)
    with pytest.raises(KeyError):
        site.clusters[B].locate("x")


def test_s9_compacting_one_sites_copy_leaves_the_others_alone():
    site = Servers(sites(), shared=True)
    site.send(A, Write("x", STRIPE, A))
    site.heal()
    site.send(A, Relocate("x"))
    assert len(only(Put, site.actions)) == 2


def test_an_adoption_has_all_of_its_rows_stored_even_by_a_past_owner():
    site = Servers(hosts(7), shared=True)
    for event in Write("x", STRIPE, A), Write("y", STRIPE, A), Delete("x"):
        site.send(A, event)
    site.send(None, HandOver(A, B))
    site.step(A, HandOver(B, A, group=0))
    outcome = site.step(A, Adopted(A, 0, site.stores[A].rows_of(0)))
    assert sorted(outcome.rows) == ["resting/0/large/0", "space/0"]


def test_a_group_whose_objects_are_all_under_repair_can_be_adopted():
    site = Servers(hosts(7), shared=True)
    site.send(A, Write("x", STRIPE, A))
    site.send(None, DiskChanged(site.clusters[A].locate("x").shares[1].disk, "failed"))
    assert only(Repair, site.step(A, StartRepair("x")).actions)
    site.send(None, HandOver(A, B))
    assert list(site.clusters[B].repairs(B)) == ["x"]


def test_a_drained_groups_rows_go_though_its_owner_never_hears_of_it():
    site = Servers(hosts(7, pg_size_max=STRIPE), shared=True)
    site.send(A, Write("x", STRIPE, A))
    [drain] = site.step(A, Delete("x")).follow_ups
    site.down = {A}
    site.send(None, drain)
    site.send(None, InstanceChanged(A, "expelled"))
    assert site.stores[B].rows_of(0) == ()


def test_only_a_group_that_changed_hands_keeps_its_fence_when_it_has_drained():
    site = Servers(hosts(7, pg_size_max=2 * STRIPE), shared=True)
    for id_ in "abcd":
        site.send(A, Write(id_, STRIPE, A))
    unaware = Cluster(site.stores[A].rows(), site.stores[A])
    late = unaware.step(Delete("a"), 0)
    site.send(None, HandOver(A, B, group=0))
    for id_ in "abcd":
        site.send(B, Delete(id_))
    assert site.database.execute("SELECT grp FROM stripeplan_epochs").fetchall() == [(0,)]
    with pytest.raises(Fenced):
        site.stores[A].save(late)


@pytest.mark.parametrize("first", [A, "default_1_2"], ids=["a copy", "the original"])
def test_a_retired_sites_groups_go_with_their_objects_once_they_are_handed_over(first):
    site, retired = Servers(sites(), shared=True), ("default_1_2", "default_2_2")
    site.send(first, Write("x", STRIPE, first))
    site.heal()
    site.down = {*retired}
    for name in retired:
        site.send(None, InstanceChanged(name, "expelled"))
    with pytest.raises(EventError, match="no other online owner"):
        site.send(None, HandOver(None))
    for name in retired:
        site.send(None, Retired(name))
    site.send(None, HandOver(None))
    assert len(site.clusters[A].locate("x", "dc2").shares) == 3
    site.send(A, Delete("x"))
    with pytest.raises(KeyError):
        site.clusters[A].locate("x")
    assert {group.row.site for group in site.clusters[A].groups()} == {"dc1"}
    assert site.database.execute("SELECT key FROM stripeplan_objects").fetchall() == []
