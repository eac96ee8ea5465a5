"""Saved records and messages must open in every later release; the golden files pin them."""

from pathlib import Path

import pytest

from placement.topology.errors import InputError
from placement.vbuckets.moving import (
    Item,
    Mover,
    Orchestrator,
    State,
    Status,
    decode_message,
    encode_message,
)
from placement.vbuckets.moving.messages import Activate, Batch, History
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
    assert list(wiring.saved.values()) == golden("orchestrator")
    assert list(wiring.disks["a"].records.values()) == golden("node")


def test_pinned_records_restart_both_machines_in_mid_takeover():
    mover = Mover("a", golden("node"), {0: 2}, 0)
    assert (mover.state(0), mover.state(1)) == (State.DEAD, State.REPLICA)
    assert [(type(s.message).__name__, s.to) for s in mover.tick(0)] == [
        ("Token", "b"),
        ("Open", "c"),
    ]
    boss = Orchestrator(chains("x"), golden("orchestrator"))
    publish, send = boss.tick(0)
    assert (boss.status, publish.map.forward) == (Status.RUNNING, chains("bc", "ca").chains)
    assert (send.to, send.message.heir) == ("a", "b")


def test_a_readmission_is_written_and_read_as_pinned():
    wiring = Wiring(chains("ab"))
    wiring.fence("b")
    wiring.readmit("b")
    assert list(wiring.disks["b"].records.values()) == golden("readmitted")
    mover = Mover("b", golden("readmitted"), {}, 0)
    assert mover.receive(Activate("orchestrator", 0, (0, 2), empty=True), 0) == []
    assert mover.receive(Activate("orchestrator", 0, (0, 4), empty=True), 0) != []


def test_every_kind_of_pinned_message_is_read_and_written_unchanged():
    messages = [decode_message(line) for line in golden("messages")]
    assert len(set(map(type, messages))) == 12
    assert [encode_message(message).decode() for message in messages] == golden("messages")


def test_any_bytes_travel_and_an_empty_value_is_not_a_delete():
    items = (Item(1, bytes(range(256)), b""), Item(2, b"", None))
    batch = Batch("n\u00f6de\n", 0, "s", History(), 0, 0, 2, 2, items)
    assert decode_message(encode_message(batch)) == batch
    assert b"\n" not in encode_message(batch)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xff", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"[]", "has no format number"),
        (b'{"format": 2}', "has format 2, but this release reads format 1"),
        (b'{"format": 1, "kind": []}', "is of kind"),
        (b'{"format": 1, "kind": "Close", "sender": "a", "vbucket": 0}', "missing @ \\$.session"),
    ],
    ids=range(6),
)
def test_a_damaged_message_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_message(data)


def test_records_of_the_wrong_party_or_without_their_plan_are_refused():
    with pytest.raises(InputError, match="saved record 0 is of kind 'PlanRecord'"):
        Mover("a", golden("orchestrator"), {}, 0)
    with pytest.raises(InputError, match="must hold one plan"):
        Orchestrator(chains("ac", "ca"), golden("orchestrator")[1:])
