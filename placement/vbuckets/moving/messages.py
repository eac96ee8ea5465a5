"""What the orchestrator and the nodes say to each other.

Any message may be lost, repeated or late. Whoever needs an answer asks again until it comes.
"""

from typing import NamedTuple
from zlib import crc32

from attrs import field, frozen

from placement._util.added import ADDED
from placement._util.converter import Format

Epoch = tuple[int, int]
"""The map revision at which a step began. A node ignores steps older than its latest."""

Nodes = tuple[str, ...]

Quorum = tuple[Nodes, ...]
"""A write is safe once a majority of each of these chains has it. Empty if they are not known."""

NEVER: Epoch = (-1, -1)

NO_VBUCKET = -1
"""The vbucket of a message that concerns a whole node."""


class Item(NamedTuple):
    """The latest change to a key: its place in the vbucket's order, and None for a delete."""

    seqno: int
    key: bytes
    value: bytes | None


@frozen
class History:
    """Which run of sequence numbers a copy belongs to.

    A vbucket that is made anew starts a `branch`, as every failover did in the first release. It
    has the changes up to `shared` in common with `parent`.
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
    run: str = field(default="", kw_only=True, metadata=ADDED)
    """Which start of the node this is for. No other start creates a copy for it."""


@frozen
class Follow(Order):
    """Open a stream to `source` and catch up, as a replica or as a pending copy."""

    source: str
    replica: bool


@frozen
class StartTakeover(Order):
    """Make the destination, `heir`, active in your place."""

    heir: str


@frozen
class Survey(Order):
    """Stop following or handing over, and answer with your `CopyStatus`."""


@frozen
class StopFollowing(Survey):
    """A survey of copies that will be dropped, so that they get no write before their chain."""


@frozen
class Promotion:
    """What a copy must do before it serves in place of a failed active."""

    history: History
    donors: tuple[str, ...] = ()
    """The nodes that may hold changes which it has skipped."""
    rewrite_after: int | None = None
    """The seqno above which other copies may have skipped changes, if any may have."""


@frozen
class Activate(Order):
    """Turn active without a token: by a promotion or, if the chain was `empty`, as you are."""

    empty: bool
    promotion: Promotion | None = field(default=None, kw_only=True, metadata=ADDED)
    quorum: Quorum = field(default=(), kw_only=True, metadata=ADDED)


@frozen
class SetQuorum(Order):
    """Count these chains from now on. Answer once a majority of the second has caught up."""

    quorum: Quorum


@frozen
class Discard(Order):
    """Drop your copy."""


@frozen
class Report(Message):
    """The order of `epoch` is carried out. Only a takeover can end without success."""

    epoch: Epoch
    succeeded: bool
    run: str = field(default="", kw_only=True, metadata=ADDED)


@frozen
class CopyStatus(Report):
    """What a copy holds. It answers a `Survey`, and any order that needs a copy which is gone."""

    active: bool
    complete: bool | None
    """None if the copy's record is from the first release, and does not say."""
    history: History
    seqno: int
    whole: int
    """The copy has no gaps up to this seqno."""
    horizon: int | None
    """The changes that fill its gaps go no further than this, if that is known."""


@frozen
class WrongRun(Message):
    """Your order was meant for another start of this node; I am `run`."""

    run: str


@frozen
class Heartbeat(Message):
    """Send your `Inventory`, unless your present run is `checked` and your lags are the same."""

    revision: Epoch
    checked: str
    lags: int = field(default=0, kw_only=True, metadata=ADDED)
    """The `checksum` of the lags that you last reported."""


@frozen
class Inventory(Message):
    """The vbuckets of which I have a complete copy, in answer to the heartbeat at `revision`."""

    revision: Epoch
    run: str
    vbuckets: tuple[int, ...]
    without_quorum: tuple[int, ...] = field(default=(), kw_only=True, metadata=ADDED)
    """The vbuckets for which I am active and do not know the chain."""
    lags: tuple[tuple[int, str, int], ...] = field(default=(), kw_only=True, metadata=ADDED)
    """For each of my followers that is behind: the vbucket, the node, and by how many seqnos."""


@frozen
class PurgeRequest(Message):
    """May I forget the deletes up to `upto`? My followers have no gaps up to these seqnos."""

    epoch: Epoch
    upto: int
    followers: tuple[tuple[str, int], ...]


@frozen
class PurgeGrant(Message):
    """Every copy has the deletes up to `upto`."""

    epoch: Epoch
    upto: int


@frozen
class Poll(Message):
    """I follow you in these vbuckets. Answer only if you have no stream for some of them."""

    vbuckets: tuple[int, ...]


@frozen
class Reopen(Message):
    """I have no stream to you for these vbuckets."""

    vbuckets: tuple[int, ...]


@frozen
class StreamMessage(Message):
    """Part of one opening of a stream; `session` tells it from earlier ones."""

    session: str


@frozen
class StreamPosition(StreamMessage):
    """How far a follower is, and whether a move is waiting for it to catch up."""

    branch: Epoch
    seqno: int
    catching_up: bool
    whole: int = field(default=0, kw_only=True, metadata=ADDED)
    """The follower has every change up to this seqno on disk, or a later one of the same key."""
    purged: int = field(default=0, kw_only=True, metadata=ADDED)


@frozen
class Open(StreamPosition):
    """Send from here, and answer even if there is nothing new."""


@frozen
class Fetch(Open):
    """Send from here although you are not active: I am being promoted, and may lack some of it."""


@frozen
class Probe(StreamMessage):
    """Say how far you are. I last sent a batch as my `attempt`."""

    attempt: int


@frozen
class ProbeAnswer(StreamPosition):
    """This is how far I was when the probe of `attempt` came."""

    attempt: int


@frozen
class Ack(StreamPosition):
    """I have come this far."""


@frozen
class BackOff(StreamMessage):
    """My disk write queue is full; probe again later (M6)."""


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


def checksum(lags: tuple[tuple[int, str, int], ...]) -> int:
    return crc32(ascii(lags).encode()) if lags else 0


FORMAT = Format("format", "kind", every_field=True, types={
    "Follow": Follow, "HandOver": StartTakeover, "Activate": Activate, "Discard": Discard,
    "Report": Report, "Open": Open, "Ack": Ack, "BackOff": BackOff, "Close": Close, "Batch": Batch,
    "Token": Token, "Verdict": Verdict, "Survey": Survey, "Standing": CopyStatus,
    "WrongRun": WrongRun, "RollCall": Heartbeat, "Inventory": Inventory,
    "PurgeRequest": PurgeRequest, "PurgeGrant": PurgeGrant, "Release": StopFollowing, "Poll": Poll,
    "Reopen": Reopen, "Fetch": Fetch, "Probe": Probe, "ProbeAnswer": ProbeAnswer,
    "SetQuorum": SetQuorum,
})  # fmt: skip
