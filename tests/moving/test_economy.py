"""What must not happen needlessly: a second read or copy, a wait, a stream to nobody."""

from placement.testing.years.creep import bytes_of
from placement.vbuckets import VBucketMap
from placement.vbuckets.moving import Apply, Drop, Item, Orchestrator, Read, Save, Send, Status
from placement.vbuckets.moving.messages import NEVER, Batch, Follow, Open
from tests.moving.wiring import BOSS, Wiring, chains, is_a


def messages(wiring, name, kind):
    return [send for send in wiring.done(name, Send) if isinstance(send.message, kind)]


def half_copied():
    wiring = Wiring(chains("a"), batch_items=2)
    wiring.fill("a", 6)
    wiring.start(chains("b"))
    return wiring, wiring.run(until=is_a("Ack"))


def test_m11_stop_gives_up_a_copy_at_once():
    wiring, _ = half_copied()
    wiring.order(wiring.boss.stop(wiring.now))
    wiring.run()
    assert (len(wiring.done("b", Apply)), wiring.contents("b")) == (1, {})


def test_m11_an_orchestrator_s_restart_does_not_begin_a_copy_again():
    wiring, ack = half_copied()
    wiring.restart(BOSS)
    wiring.deliver(*ack)
    wiring.run()
    assert (wiring.boss.status, wiring.done("b", Drop)) == (Status.COMPLETE, [])


def test_a_repeated_old_acknowledgement_does_not_rewind_the_stream():
    wiring, first = half_copied()
    wiring.deliver(*first)
    wiring.deliver(*wiring.run(until=is_a("Ack")))
    wiring.deliver(*first)
    assert [send.message.after for send in messages(wiring, "a", Batch)] == [0, 2, 4]


def test_a_source_stops_feeding_a_node_that_has_dropped_its_copy():
    wiring = Wiring(chains("ab"))
    wiring.start(chains("a-"))
    wiring.run()
    wiring.fill("a", 1)
    wiring.wait(1)
    wiring.write("a", "k")
    assert messages(wiring, "a", Batch) == []


def test_a_reopened_stream_outlives_the_one_that_it_replaced():
    wiring = Wiring(chains("ab"))
    wiring.restart("b")
    for second in range(40):
        wiring.run()
        wiring.wait(1)
        wiring.write("a", "k", str(second))
        assert any(isinstance(message, Batch) for _, message in wiring.wire)


def test_a_lost_opening_is_sent_again_without_waiting_for_the_next_poll():
    wiring = Wiring(chains("ab"))
    wiring.restart("b")
    wiring.wire.clear()
    wiring.wait(1)
    assert [(to, type(message)) for to, message in wiring.wire] == [("a", Open)]


def test_m4_a_stream_has_one_read_under_way():
    wiring = Wiring(chains("a"))
    wiring.fill("a", 2)
    mover = wiring.movers["a"]
    [read] = mover.receive(Open("b", 0, "session", NEVER, 0, True), wiring.now)
    assert isinstance(read, Read)
    assert not any(isinstance(action, Read) for action in mover.write(0, b"k", b"v", wiring.now))


def test_m5_a_key_that_a_slow_read_meets_twice_goes_once_and_in_order():
    wiring = Wiring(chains("a"))
    wiring.fill("a", 2)
    mover = wiring.movers["a"]
    [read] = mover.receive(Open("b", 0, "session", NEVER, 0, True), wiring.now)
    wiring.write("a", "k0", "new")
    items = Item(1, b"k0", b"v"), Item(2, b"k1", b"v"), Item(3, b"k0", b"new")
    [send] = (a for a in mover.items_read(read, items, wiring.now) if isinstance(a, Send))
    assert send.message.items == items[1:]


def test_b7_a_replica_that_is_level_with_the_promoted_one_keeps_its_items():
    wiring = Wiring(chains("abc"))
    wiring.fill("a", 3)
    wiring.fence("a")
    wiring.run()
    assert (wiring.done("c", Drop), wiring.done("c", Apply)) == ([], [])


def test_b7_a_failover_stores_only_the_vbuckets_that_it_touches():
    actions = Orchestrator(chains("bc", "ab", "cb")).fence("a", 0)
    assert [action.key for action in actions if isinstance(action, Save)] == ["plan", "move/1"]


def test_only_dropping_waits_for_the_next_map():
    wiring = Wiring(chains("ac", "ac"))
    wiring.start(chains("bc", "bc"))
    wiring.wire = [sent for sent in wiring.wire if sent[1].vbucket == 0]
    wiring.run()
    assert wiring.maps[-1].chains[0] == ("a", "c")
    assert messages(wiring, BOSS, Follow)[-1].message.source == "b"
    assert wiring.states() == {"a": "retired", "b": "active", "c": "replica"}


def test_m9_a_replica_is_checked_once_before_a_takeover_and_once_after():
    wiring = Wiring(chains("ac"))
    wiring.start(chains("bc"))
    wiring.run()
    orders = [send.message for send in messages(wiring, BOSS, Follow) if send.to == "c"]
    assert [order.source for order in orders] == ["a", "b"]


def test_m2_the_node_with_the_most_new_copies_to_come_is_served_first():
    wiring = Wiring(chains("ab-", "ab-", "ab-", "a--", "a--"), "abcd", backfills_per_node=1)
    wiring.start(chains("ab-", "ab-", "abd", "ac-", "ac-"))
    assert [to for to, _ in wiring.wire] == ["c"]


def test_m2_replicas_that_only_need_checking_do_not_count_as_work():
    wiring = Wiring(chains(*["ab"] * 3, *["a-"] * 3), backfills_per_node=1)
    wiring.start(chains(*["ab"] * 4, "ac", "ac"))
    assert [to for to, _ in wiring.wire] == ["c"]


def test_m2_a_node_loses_its_turn_as_its_work_gets_done():
    wiring = Wiring(chains(*"aaaaaaa"), backfills_per_node=1)
    wiring.start(chains(*"bbbbccc"))
    wiring.run()
    assert {send.to for send in messages(wiring, BOSS, Follow)[:3]} == {"b", "c"}


def test_a_source_that_has_handed_over_sends_no_more_batches():
    wiring = Wiring(chains("ac"))
    wiring.start(chains("bc"))
    order = wiring.run(until=is_a("StartTakeover"))
    wiring.write("a", "k")
    wiring.wire = [sent for sent in wiring.wire if sent[0] != "c"] + [order]
    wiring.run()
    wiring.wait(2)
    wiring.run(until=is_a("Token"))
    wiring.log.clear()
    wiring.wait(1)
    assert messages(wiring, "a", Batch) == []


def test_the_orchestrator_forgets_the_nodes_that_have_left():
    names = [f"n{number}" for number in range(40)]
    wiring, sizes = Wiring(VBucketMap([names[:2]]), nodes=names), []
    for first in range(1, 39):
        wiring.start(VBucketMap([names[first : first + 2]]))
        wiring.pass_time(6)
        sizes.append(bytes_of(wiring.boss))
    assert wiring.boss.status is Status.COMPLETE
    assert sizes[-1] < 1.1 * sizes[9]
