"""What the orchestrator and the nodes say to each other.

Any message may be lost, repeated or late. Whoever needs an answer asks again until it comes.
"""

from typing import NamedTuple

from attrs import frozen

from placement.vbuckets.moving import codec

Epoch = tuple[int, int]
"""The map revision at which a step began. A node ignores steps older than its latest."""

NEVER: Epoch = (-1, -1)


class Item(NamedTuple):
    """The latest change to a key: its place in the vbucket's order, and None for a delete."""

    seqno: int
    key: bytes
    value: bytes | None


@frozen
class History:
    """Which run of sequence numbers a copy belongs to.

    A failover starts a `branch`, which has the changes up to `shared` in common with `parent`.
    """

    branch: Epoch = NEVER
    parent: Epoch = NEVER
    shared: int = 0


@frozen
class Message:
    """Anything to pass from a `Send` to the addressee's `receive`. Its kinds are private."""

    sender: str
    vbucket: int


@frozen
class Order(Message):
    """One step for one node, from the orchestrator. A `Report` answers it."""

    epoch: Epoch


@frozen
class Follow(Order):
    """Open a stream to `source` and catch up, as a replica or as a pending copy."""

    source: str
    replica: bool


@frozen
class HandOver(Order):
    """Make `heir` active in your place."""

    heir: str


@frozen
class Activate(Order):
    """Turn active without a token: the old active is fenced, or there was none (`empty`)."""

    empty: bool


@frozen
class Discard(Order):
    """Drop your copy."""


@frozen
class Report(Message):
    """The order of `epoch` is carried out. Only a takeover can end without success."""

    epoch: Epoch
    succeeded: bool


@frozen
class StreamMessage(Message):
    """Part of one opening of a stream; `session` tells it from earlier ones."""

    session: str


@frozen
class Position(StreamMessage):
    """How far a follower is, and whether a move is waiting for it to catch up."""

    branch: Epoch
    seqno: int
    catching_up: bool


@frozen
class Open(Position):
    """Send from here, and answer even if there is nothing new."""


@frozen
class Ack(Position):
    """I have come this far."""


@frozen
class BackOff(StreamMessage):
    """My disk write queue is full; send that again later (M6)."""


@frozen
class Close(StreamMessage):
    """I no longer follow you."""


@frozen
class Batch(StreamMessage):
    """The items whose latest change lies in (`after`, `upto`], when the source was at `high`."""

    history: History
    purged: int
    after: int
    upto: int
    high: int
    items: tuple[Item, ...]


@frozen
class Token(Message):
    """I am dead, and `last` ends my changes: turn active if you have them all (M7)."""

    epoch: Epoch
    last: Batch


@frozen
class Verdict(Message):
    """The stored, final answer to the token of `epoch`."""

    epoch: Epoch
    accepted: bool


_KINDS: dict[str, type[Message]] = {
    kind.__name__: kind
    for kinds in (
        (Follow, HandOver, Activate, Discard, Report),
        (Open, Ack, BackOff, Close, Batch, Token, Verdict),
    )
    for kind in kinds
}


def encode_message(message: Message) -> bytes:
    """Return a message as versioned JSON, in ASCII and without a newline."""
    return codec.dump(message).encode()


def decode_message(data: bytes | str) -> Message:
    """Read what `encode_message` wrote; anything else raises `InputError`."""
    return codec.load(data, _KINDS, "the message")
