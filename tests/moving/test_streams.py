"""The stream from an active copy to a pending one or a replica."""

import attrs
import pytest

from placement._util.errors import InputError
from placement.vbuckets.moving import Apply, Drop, Item, Mover, Purge, Read, Refusal, Send, Status
from placement.vbuckets.moving.messages import NEVER, Batch, Open
from placement.vbuckets.moving.records import CopyRecord, loaded
from tests.moving.wiring import Wiring, chains, is_a


def keys_applied(wiring, name):
    return [item.key.decode() for apply in wiring.done(name, Apply) for item in apply.items]


def moving(count, **options):
    wiring = Wiring(chains("a"), **options)
    wiring.fill("a", count)
    wiring.start(chains("b"))
    return wiring


def test_m1_the_destination_opens_the_stream_and_no_data_passes_the_orchestrator():
    wiring = moving(3)
    to, opening = wiring.run(until=is_a("Open"))
    assert (opening.sender, to) == ("b", "a")
    wiring.deliver(to, opening)
    wiring.run()
    sent = [action for _, action in wiring.log if isinstance(action, Send)]
    kinds = {type(send.message).__name__ for send in sent if send.to == "orchestrator"}
    assert kinds == {"Report", "WrongRun"}
    assert len(wiring.contents("b")) == 3


def test_m3_a_pending_copy_takes_no_client_and_feeds_nobody():
    wiring = moving(6, batch_items=2)
    wiring.run(until=is_a("Ack"))
    assert wiring.states() == {"a": "active", "b": "pending", "c": "absent"}
    assert not wiring.movers["b"].is_active(0)
    assert wiring.write("b", "k") is Refusal.NOT_MY_VBUCKET
    assert wiring.movers["b"].receive(Open("c", 0, "session", NEVER, 0, True), wiring.now) == []
    assert wiring.write("a", "k") is None


@pytest.mark.parametrize(
    ("in_memory", "reads"),
    [(0.89, [(0, 6, True), (6, 6, True)]), (0.9, [(n, 2, False) for n in range(0, 10, 2)])],
)
def test_m4_a_backfill_reads_the_disk_into_a_bounded_buffer(in_memory, reads):
    wiring = moving(10, in_memory=in_memory, batch_items=2, buffer_items=6)
    wiring.run()
    assert [(read.after, read.limit, read.from_disk) for read in wiring.done("a", Read)] == reads
    assert [len(apply.items) for apply in wiring.done("b", Apply)] == [2] * 5


@pytest.mark.parametrize("in_memory", [0.5, 1.0])
def test_m5_a_change_is_queued_only_if_its_item_was_sent(in_memory):
    wiring = moving(6, in_memory=in_memory, batch_items=2)
    ack = wiring.run(until=is_a("Ack"))
    for key, value in (("k0", "new"), ("k1", None), ("k3", "new"), ("k4", None)):
        assert wiring.write("a", key, value) is None
    wiring.deliver(*ack)
    wiring.run()
    assert sorted(keys_applied(wiring, "b")) == ["k0", "k0", "k1", "k1", "k2", "k3", "k4", "k5"]
    assert wiring.contents("b") == {"k0": "new", "k2": "v", "k3": "new", "k5": "v"}


def test_m6_a_full_disk_queue_makes_the_source_wait_and_send_again():
    wiring = moving(3)
    wiring.disk_queue = 1_000_000
    wiring.run()
    assert wiring.contents("b") == {}
    assert wiring.movers["a"].wake_at == pytest.approx(wiring.now + 0.1)
    wiring.disk_queue = 999_999
    wiring.wait(0.1)
    wiring.run()
    assert len(wiring.contents("b")) == 3


def test_m9_a_lagging_replica_of_an_unmoved_vbucket_delays_the_end():
    wiring = Wiring(chains("ab"))
    wiring.write("a", "k")
    wiring.wire.clear()
    wiring.start(chains("ab"))
    batch = wiring.run(until=is_a("Batch"))
    wiring.run()
    assert wiring.boss.status is Status.RUNNING
    wiring.deliver(*batch)
    wiring.run()
    assert (wiring.boss.status, wiring.contents("b")) == (Status.COMPLETE, {"k": "v"})


def test_m10_a_move_ends_though_clients_write_ten_times_faster_than_the_stream():
    wiring = moving(40, batch_items=4)
    written, held = 40, 0
    for _ in range(2000):
        if not wiring.wire:
            break
        to, message = wiring.wire.pop(0)
        for _ in range(40 if isinstance(message, Batch) else 0):
            refusal = wiring.write("a", f"k{written}")
            written, held = written + (refusal is None), held + (refusal is Refusal.HELD)
        wiring.deliver(to, message)
    assert wiring.boss.status is Status.COMPLETE
    assert held > 0
    assert len(wiring.contents("b")) == written


def test_m10_writes_are_held_only_for_a_moment_when_the_stream_stalls():
    wiring = moving(8, batch_items=4)
    batch = wiring.run(until=is_a("Batch"))
    for n in range(20):
        assert wiring.write("a", f"new{n}") is None
    wiring.deliver(*batch)
    wiring.run(until=lambda to, message: getattr(message, "after", 0) == 8)
    assert [wiring.write("a", "k") for _ in range(3)] == [None, None, Refusal.HELD]
    wiring.now += 0.25
    assert [wiring.write("a", "k") for _ in range(2)] == [None, Refusal.HELD]
    wiring.now += 2
    assert [wiring.write("a", "k") for _ in range(50)] == [None] * 50


def test_m11_a_restarted_destination_carries_on_from_what_it_stored():
    wiring = moving(6, batch_items=2)
    wiring.run(until=is_a("Ack"))
    wiring.restart("b")
    wiring.wait(1)
    wiring.run()
    assert keys_applied(wiring, "b") == [f"k{n}" for n in range(6)]
    assert wiring.boss.status is Status.COMPLETE


def test_replication_comes_back_by_itself_after_the_source_restarts():
    wiring = Wiring(chains("ab"))
    wiring.restart("a")
    wiring.write("a", "k")
    wiring.wait(5)
    wiring.run()
    assert wiring.contents("b") == {"k": "v"}


def test_a_write_is_flushed_before_it_is_replicated_even_if_the_client_does_not_wait():
    wiring = Wiring(chains("ab", "a-"))
    wiring.write("a", "k", vbucket=1, durable=False)
    wiring.write("a", "k", vbucket=0, durable=False)
    wiring.restart("a")
    assert (wiring.contents("a", 0), wiring.contents("a", 1)) == ({"k": "v"}, {})


def test_b7_a_replica_that_is_merely_behind_keeps_its_items_after_a_failover():
    wiring = Wiring(chains("abc"))
    wiring.fill("a", 3)
    wiring.write("a", "late")
    wiring.wire = [sent for sent in wiring.wire if sent[0] == "b"]
    wiring.run()
    wiring.fence("a")
    wiring.run()
    assert wiring.done("c", Drop) == []
    assert wiring.contents("c") == wiring.contents("b")
    assert "late" in wiring.contents("c")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("chain", ["abc", "acb"])
def test_b7_copies_agree_though_one_skipped_a_change_for_one_since_lost(chain, restarts):
    wiring = Wiring(chains(chain), batch_items=1)
    wiring.write("a", "first")
    stalled = wiring.run(until=lambda to, message: to == "c")
    for key in ("skipped", "third"):
        wiring.write("a", key)
        wiring.run()
    wiring.write("a", "skipped", "lost")
    wiring.wire.clear()
    wiring.deliver(*stalled)
    wiring.run(until=lambda to, message: getattr(message, "upto", 0) == 4)
    assert wiring.contents("c") == {"first": "v", "third": "v"}
    if restarts:
        wiring.restart("c")
    wiring.fence("a")
    wiring.run()
    assert (
        wiring.contents("c") == wiring.contents("b") == {"first": "v", "third": "v", "skipped": "v"}
    )


def test_an_acknowledgement_from_an_earlier_session_counts_for_nothing():
    wiring = moving(6, batch_items=2)
    _, ack = wiring.run(until=is_a("Ack"))
    assert wiring.movers["a"].receive(attrs.evolve(ack, session="earlier"), wiring.now) == []


def test_m10_a_replica_that_has_caught_up_holds_no_write_back():
    wiring = Wiring(chains("a-"), batch_items=4)
    wiring.start(chains("ab"))
    wiring.run()
    assert [wiring.write("a", "k") for _ in range(20)] == [None] * 20


def test_a_purge_reaches_every_copy_but_spares_what_a_follower_still_needs():
    wiring = Wiring(chains("ab"))
    wiring.pass_time(6)
    wiring.fill("a", 3)
    wiring.write("a", "k0", None)
    wiring.run()
    wiring.write("a", "k1", None)
    wiring.write("a", "k2", "new")
    wiring.perform("a", wiring.movers["a"].purge(0, 100, wiring.now))
    wiring.run()
    wiring.write("a", "k2", "newer")
    wiring.run()
    assert [sorted(wiring.disks[name].latest(0)) for name in "ab"] == [[b"k1", b"k2"]] * 2
    assert wiring.done("b", Drop) == []


def test_a_purge_reaches_the_replicas_of_a_vbucket_that_gets_no_more_writes():
    wiring = Wiring(chains("abc"))
    wiring.pass_time(6)
    wiring.write("a", "gone", None)
    wiring.fill("a", 1)
    wiring.perform("a", wiring.movers["a"].purge(0, 100, wiring.now))
    wiring.run()
    assert [list(wiring.disks[name].latest(0)) for name in "abc"] == [[b"k0"]] * 3


def test_a_repeated_ack_does_not_stand_for_a_lost_batch_that_tells_of_a_purge():
    wiring = Wiring(chains("ab"))
    wiring.pass_time(6)
    wiring.write("a", "gone", None)
    wiring.run()
    wiring.write("a", "kept", "value")
    wiring.deliver(*(ack := wiring.run(until=is_a("Ack"))))
    wiring.perform("a", wiring.movers["a"].purge(0, 100, wiring.now))
    wiring.run(until=is_a("Batch"))
    wiring.deliver(*ack)
    wiring.pass_time(6)
    assert [list(wiring.disks[name].latest(0)) for name in "ab"] == [[b"kept"]] * 2


def test_a_dead_replica_holds_up_a_purge_only_until_it_is_fenced():
    wiring = Wiring(chains("abc"))
    wiring.pass_time(6)
    wiring.kill("c")
    wiring.write("a", "gone", None)
    wiring.fill("a", 1)
    wiring.perform("a", wiring.movers["a"].purge(0, 100, wiring.now))
    wiring.pass_time(6)
    assert b"gone" in wiring.disks["a"].latest(0)
    wiring.fence("c")
    wiring.pass_time(6)
    assert [list(wiring.disks[name].latest(0)) for name in "ab"] == [[b"k0"]] * 2


def test_a_dropped_copy_starts_again_as_if_the_node_had_never_held_it():
    wiring = Wiring(chains("ab"))
    wiring.fill("a", 2)
    wiring.perform("a", wiring.movers["a"].purge(0, 2, wiring.now))
    wiring.pass_time(6)
    assert wiring.done("a", Purge)
    wiring.start(chains("b-"))
    wiring.run()
    [record] = loaded(wiring.disks["a"].records.values(), CopyRecord)
    assert record == CopyRecord("a", 0, epoch=record.epoch, filled=False)


@pytest.mark.parametrize("seqnos", [[], [2, 1], [0], [1, 2, 3], [4]])
def test_a_wrong_read_is_refused_before_it_can_lose_anything(seqnos):
    mover = moving(3, batch_items=2).movers["a"]
    [read] = mover.receive(Open("b", 0, "session", NEVER, 0, True), 0)
    with pytest.raises(InputError, match="must give 1 to 2 items in rising order"):
        mover.items_read(read, [Item(seqno, b"k", b"v") for seqno in seqnos], 0)


def test_mistakes_at_start_and_in_writes_are_named():
    wiring = Wiring(chains("a"))
    with pytest.raises(InputError, match="saved by 'a', not by 'b'"):
        Mover("b", wiring.disks["a"].records.values(), {}, 0)
    with pytest.raises(InputError, match="items in vbucket 7 but no record"):
        Mover("a", [], {7: 1}, 0)
    with pytest.raises(InputError, match="a key is bytes"):
        wiring.movers["a"].write(0, "text", b"v", 0)
    with pytest.raises(InputError, match="a value is bytes or None"):
        wiring.movers["a"].write(0, b"k", "text", 0)
    with pytest.raises(InputError, match="seqnos must be a Mapping, not list"):
        Mover("a", [], [], 0)
    with pytest.raises(InputError, match="settings must be a Settings"):
        Mover("a", [], {}, 0, settings={})
    with pytest.raises(InputError, match="must be functions"):
        Mover("a", [], {}, 0, disk_queue=0)
