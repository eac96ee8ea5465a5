"""One node's copy of one vbucket: its states, and what its source and follower sides share.

A copy turns active in two ways only. It takes a token, which its source sends after storing
`dead`; or the orchestrator activates it, when every other candidate is fenced. A dead source
comes back only on a stored rejection or by that same order. So two are never active (M7).
"""

from collections.abc import Callable, Hashable
from enum import Enum
from typing import Any, Protocol

import attrs

from placement.topology.errors import InputError
from placement.vbuckets.moving.actions import Action, Apply, Drop, Flush, Purge, Send
from placement.vbuckets.moving.messages import Batch, Item, Message, Report
from placement.vbuckets.moving.records import CopyRecord, State
from placement.vbuckets.moving.settings import Settings
from placement.vbuckets.moving.timers import Timers


class Transition(Enum):
    """Why a copy changes state; the value completes "it cannot ..."."""

    BUILD = "be rebuilt"
    REPLICATE = "become a replica"
    DISCARD = "be dropped"
    ACTIVATE = "be activated"
    SEND_TOKEN = "hand over"
    TAKE_TOKEN = "take over"
    ACCEPTED = "retire"
    REJECTED = "come back"


FOLLOWING = (State.PENDING, State.REPLICA)
NOT_IN_CHARGE = (State.ABSENT, State.RETIRED, *FOLLOWING)

TRANSITIONS: dict[Transition, tuple[tuple[State, ...], State]] = {
    Transition.BUILD: (NOT_IN_CHARGE, State.PENDING),
    Transition.REPLICATE: (NOT_IN_CHARGE, State.REPLICA),
    Transition.DISCARD: (NOT_IN_CHARGE, State.ABSENT),
    Transition.ACTIVATE: (tuple(State), State.ACTIVE),
    Transition.SEND_TOKEN: ((State.ACTIVE,), State.DEAD),
    Transition.TAKE_TOKEN: (FOLLOWING, State.ACTIVE),
    Transition.ACCEPTED: ((State.DEAD,), State.RETIRED),
    Transition.REJECTED: ((State.DEAD,), State.ACTIVE),
}


class Timed(Hashable, Protocol):
    def time_up(self) -> None: ...


@attrs.define
class Host:
    """The node, as all its copies see it during an event."""

    name: str
    settings: Settings
    in_memory: Callable[[int], float]
    disk_queue: Callable[[], int]
    now: float
    actions: list[Action] = attrs.Factory(list)
    timers: Timers[Timed] = attrs.Factory(Timers)

    def send(self, to: str, message: Message) -> None:
        self.actions.append(Send(to, message))

    def wake(self, sleeper: Timed, delay: float) -> None:
        self.timers.set(sleeper, self.now + delay)


class Copy:
    """The record of a copy, how far its items go, and the actions that change either."""

    def __init__(self, host: Host, record: CopyRecord, seqno: int) -> None:
        self.host = host
        self.record = record
        self.vbucket = record.vbucket
        self.seqno = seqno
        self.orchestrator = ""
        self._unflushed = False

    def after(self, change: Transition) -> State:
        """Return the state that `change` leads to, if this copy may make it."""
        sources, target = TRANSITIONS[change]
        if self.record.state not in sources:
            raise InputError(
                f"vbucket {self.vbucket} is {self.record.state.value} on {self.host.name!r}, so it "
                f"cannot {change.value}: the orchestrator's map does not match this node. "
                "Restart the orchestrator from its saved records, or fence and readmit the node"
            )
        return target

    def save(self, **fields: Any) -> None:
        """Store the record, behind the items that it vouches for."""
        self.flush()
        self.record = attrs.evolve(self.record, **fields)
        self.host.actions.append(self.record.saved())

    def apply(self, items: tuple[Item, ...]) -> None:
        self.host.actions.append(Apply(self.vbucket, items))
        self.seqno = items[-1].seqno
        self._unflushed = True

    def flush(self) -> None:
        if self._unflushed:
            self.host.actions.append(Flush(self.vbucket))
            self._unflushed = False

    def purge(self, upto: int) -> None:
        """Forget deletes, all but the newest item, from which a restart learns the seqno."""
        self.save(purged=upto)
        if self.seqno:
            self.host.actions.append(Purge(self.vbucket, min(upto, self.seqno - 1)))

    def wipe(self) -> None:
        self.host.actions.append(Drop(self.vbucket))
        self.seqno = 0
        self._unflushed = False

    def batch(self, session: str, after: int, items: tuple[Item, ...]) -> Batch:
        record, upto = self.record, items[-1].seqno if items else after
        head = self.host.name, self.vbucket, session
        return Batch(*head, record.history, record.purged, after, upto, self.seqno, items)

    def report(self, succeeded: bool = True) -> None:
        """Answer the latest order. After a restart, the answer waits until it is repeated."""
        if self.orchestrator:
            report = Report(self.host.name, self.vbucket, self.record.epoch, succeeded)
            self.host.send(self.orchestrator, report)
