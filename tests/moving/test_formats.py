"""Saved records and messages must open in every later release; the golden files pin them.

Those in `golden/` were written by 0.1.0, those in `golden/without_quorum/` before writes could be
safe, those in `golden/without_purged/` before followers confirmed a purge, and those in
`golden/current/` by this release.
"""

import json
from itertools import product
from pathlib import Path

import pytest

from placement._util.errors import InputError
from placement.vbuckets.moving import (
    Item,
    Mover,
    Orchestrator,
    Send,
    State,
    Status,
    decode_message,
    encode_message,
)
from placement.vbuckets.moving.messages import Activate, Batch, History, Token
from tests.fuzzing import fuzz
from tests.moving.wiring import Wiring, chains, is_a

GOLDEN = Path(__file__).parent / "golden"


def golden(name):
    return (GOLDEN / f"{name}.jsonl").read_text().splitlines()


def in_mid_takeover():
    wiring = Wiring(chains("ac", "ca"))
    wiring.fill("a", 2)
    wiring.start(chains("bc", "ca"))
    wiring.run(until=is_a("Token"))
    return wiring


def test_records_are_written_as_pinned():
    wiring = in_mid_takeover()
    assert list(wiring.saved.values()) == golden("current/orchestrator")
    assert list(wiring.disks["a"].records.values()) == golden("current/node")


@pytest.mark.parametrize("release", ["", "without_quorum/", "current/"])
def test_pinned_records_restart_both_machines_in_mid_takeover(release):
    mover = Mover("a", golden(f"{release}node"), {0: 2}, 0)
    assert (mover.state(0), mover.state(1)) == (State.DEAD, State.REPLICA)
    assert [(type(s.message).__name__, s.to) for s in mover.tick(0) if isinstance(s, Send)] == [
        ("Token", "b"),
        ("Open", "c"),
    ]
    boss = Orchestrator(chains("x"), golden(f"{release}orchestrator"))
    publish, send = boss.tick(0)
    assert (boss.status, publish.map.forward) == (Status.RUNNING, chains("bc", "ca").chains)
    assert (send.to, send.message.heir) == ("a", "b")


def test_a_readmission_is_written_and_read_as_pinned():
    wiring = Wiring(chains("ab"))
    wiring.fence("b")
    wiring.readmit("b")
    assert [*wiring.disks["b"].records.values()] == [golden("readmitted")[0].replace("3", "4")]
    mover = Mover("b", golden("readmitted"), {}, 0)
    assert mover.receive(Activate("orchestrator", 0, (0, 2), empty=True), 0) == []
    assert mover.receive(Activate("orchestrator", 0, (0, 4), empty=True), 0) != []


def test_every_kind_of_pinned_message_is_read_and_written_unchanged():
    messages = [decode_message(line) for line in golden("current/messages")]
    assert len(set(map(type, messages))) == 26
    assert [encode_message(message, binary=False).decode() for message in messages] == golden(
        "current/messages"
    )


EARLIER = golden("messages") + golden("without_quorum/messages") + golden("without_purged/messages")


@pytest.mark.parametrize("line", EARLIER, ids=range(len(EARLIER)))
def test_a_message_of_an_earlier_release_is_read_whole(line):
    written = encode_message(decode_message(line), binary=False)
    assert json.loads(written).items() >= json.loads(line).items()


def test_any_bytes_travel_and_an_empty_value_is_not_a_delete():
    items = (Item(1, bytes(range(256)), b""), Item(2, b"", None))
    batch = Batch("n\u00f6de\n", 0, "s", History(), 0, 0, 2, 2, items)
    assert decode_message(encode_message(batch)) == batch
    line = encode_message(batch, binary=False)
    assert (decode_message(line.decode("ascii")), line.count(b"\n")) == (batch, 0)


ITEMS = Item(4, b"k", b"value"), Item(5, b"\xff", b""), Item(6, b"gone", None)
TOKEN = Token("a", 7, (1, 21), Batch("a", 7, "s", History((1, 9), (0, 4), 2), 1, 3, 6, 8, ITEMS))


def test_the_binary_form_is_pinned():
    """The expected bytes are put together from the manual's description."""

    def numbers(size, *values):
        return b"".join(value.to_bytes(size, "little", signed=True) for value in values)

    batch = b"\xb1\x01" + numbers(4, 7) + numbers(8, 1, 9, 0, 4, 2, 1, 3, 6, 8)
    batch += numbers(4, 1, 1, 3) + b"as" + numbers(8, 4, 5, 6) + numbers(4, 1, 1, 4, 5, 0, -1)
    batch += b"kvalue\xffgone"
    token = b"\xb2\x01" + numbers(4, 7) + numbers(8, 1, 21) + numbers(4, 1) + b"a" + batch
    assert (encode_message(TOKEN.last), encode_message(TOKEN)) == (batch, token)
    assert (decode_message(batch), decode_message(memoryview(token))) == (TOKEN.last, TOKEN)


@pytest.mark.parametrize("count", [1, 128])
def test_4_kib_values_travel_in_at_most_1_05_times_their_size(count):
    items = tuple(Item(n + 1, b"key-%d" % n, bytes(4096)) for n in range(count))
    head = "10.0.0.100:11210", 1023, "0.123456.1234@1234567.123456789", History()
    batch = Batch(*head, 0, 0, count, count, items)
    for message in (batch, Token(batch.sender, 1023, (0, 9), batch)):
        assert len(encode_message(message)) <= 1.05 * 4096 * count


def test_a_binary_message_of_the_wrong_length_is_refused():
    data = encode_message(TOKEN)
    for damaged in (*(data[:end] for end in range(len(data))), data + b"\n"):
        with pytest.raises(InputError, match=r"^the message: "):
            decode_message(damaged)


def test_a_binary_message_with_any_byte_changed_is_refused_or_written_back_equal():
    data, refused = encode_message(TOKEN), 0
    for at, byte in product(range(len(data)), (0, 2, 0x7F, 0x80, 0xFE, 0xFF)):
        changed = data[:at] + bytes([byte]) + data[at + 1 :]
        try:
            assert encode_message(decode_message(changed)) == changed
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xff", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"[]", "has no format number"),
        (b'{"format": 2}', "reads format 1, not 2"),
        (b'{"format": 1, "kind": []}', "is of kind"),
        (b'{"format": 1, "kind": "Close", "sender": "a", "vbucket": 0}', "Close has no session"),
        (b'{"format": true}', "reads format 1, not True"),
    ],
    ids=range(7),
)
def test_a_damaged_message_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_message(data)


def test_records_of_the_wrong_party_or_without_their_plan_are_refused():
    with pytest.raises(InputError, match="saved record 0: this is of kind 'PlanRecord'"):
        Mover("a", golden("orchestrator"), {}, 0)
    with pytest.raises(InputError, match="must hold one plan"):
        Orchestrator(chains("ac", "ca"), golden("orchestrator")[1:])


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("Verdict", {"accepted": "false"}, "expected bool, not 'false' @ Verdict.accepted"),
        ("Verdict", {"sender": None}, "expected str, not None"),
        ("Verdict", {"vbucket": 1.9}, "expected int, not 1.9"),
        ("Verdict", {"other": 1}, "extra fields"),
        ("Batch", {"items": {}}, "expected list"),
        ("Batch", {"history": {}}, "History has no branch"),
    ],
)
def test_no_field_of_a_message_is_coerced_or_assumed(kind, change, cause):
    [fields] = (each for each in map(json.loads, golden("messages")) if each["kind"] == kind)
    with pytest.raises(InputError, match=cause):
        decode_message(json.dumps(fields | change))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"chain": "ac"}, "expected list, not 'ac'"),
        ({"chain": []}, "vbucket 0 has an empty chain"),
        ({"goal": []}, "vbucket 0 has an empty goal"),
        ({"step": "copy"}, "vbucket 0 has an empty filling"),
        ({"vbucket": -1}, "which the plan lacks"),
    ],
)
def test_a_damaged_move_is_refused_with_its_cause(change, cause):
    plan, move, _ = golden("orchestrator")
    with pytest.raises(InputError, match=cause):
        Orchestrator(chains("x"), [plan, json.dumps(json.loads(move) | change)])


def test_fuzzed_messages_are_refused_or_written_back_equal():
    def reads_back(message):
        assert decode_message(encode_message(message, binary=False)) == message

    fuzz(decode_message, golden("messages") + golden("current/messages"), reads_back)


def test_fuzzed_records_are_refused_or_restart_the_orchestrator():
    def restart(text):
        boss = Orchestrator(chains("x"), text.split("\n"))
        boss.tick(0), boss.progress(), boss.stop(1), boss.fence("a", 2)

    fuzz(restart, ["\n".join(golden(name)) for name in ("orchestrator", "current/orchestrator")])


def test_fuzzed_records_are_refused_or_restart_a_node():
    def restart(text):
        Mover("a", text.split("\n"), {0: 2}, 0).tick(0)

    fuzz(restart, ["\n".join(golden(name)) for name in ("node", "current/node")])
