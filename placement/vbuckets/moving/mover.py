"""A node's part in replication and rebalancing, for all its vbuckets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

from placement.topology.errors import InputError, require_kind, require_name, whole
from placement.vbuckets.moving.actions import Action, Read
from placement.vbuckets.moving.copies import FOLLOWING, Copy, Host, Transition
from placement.vbuckets.moving.follower import Follower
from placement.vbuckets.moving.messages import (
    NEVER,
    Activate,
    Batch,
    Close,
    Discard,
    Follow,
    HandOver,
    History,
    Item,
    Message,
    Order,
    StreamMessage,
    Token,
    Verdict,
)
from placement.vbuckets.moving.records import CopyRecord, ReadmissionRecord, State, loaded
from placement.vbuckets.moving.settings import DEFAULTS, Settings
from placement.vbuckets.moving.source import Source


class Refusal(Enum):
    """Why a write was not made. A client's router deals with both."""

    NOT_MY_VBUCKET = "not my vbucket"
    HELD = "held"
    """A move is catching up (M10); try again in a moment."""


class Mover:
    """The state machine of the node called `name`. Make a new one at every start.

    `saved` holds the texts of its `Save` actions, and `seqnos` the highest seqno that is stored
    durably for each vbucket with items. `in_memory(vbucket)` gives the part of a vbucket's items
    that is in memory, and `disk_queue()` the items that wait for the disk on the whole node.
    """

    def __init__(
        self,
        name: str,
        saved: Iterable[str],
        seqnos: Mapping[int, int],
        now: float,
        *,
        settings: Settings = DEFAULTS,
        in_memory: Callable[[int], float] = lambda vbucket: 1.0,
        disk_queue: Callable[[], int] = lambda: 0,
    ) -> None:
        require_name("a node's name", name)
        require_kind("settings", settings, Settings)
        require_kind("seqnos", seqnos, Mapping)
        if not (callable(in_memory) and callable(disk_queue)):
            raise InputError("in_memory and disk_queue must be functions")
        seqnos = {whole("a vbucket", v): whole("a seqno", seqno) for v, seqno in seqnos.items()}
        self._host = Host(name, settings, in_memory, disk_queue, now)
        self._copies: dict[int, Copy] = {}
        self._roles: dict[int, Source | Follower] = {}
        self._readmitted = NEVER
        records: list[Any] = loaded(saved, CopyRecord, ReadmissionRecord)
        for record in records:
            if record.node != name:
                raise InputError(f"these records were saved by {record.node!r}, not by {name!r}")
            if isinstance(record, ReadmissionRecord):
                self._readmitted = record.epoch
            else:
                self._restore(record, seqnos.get(record.vbucket, 0))
        if unrecorded := [v for v, seqno in seqnos.items() if seqno and v not in self._copies]:
            raise InputError(
                f"{name!r} has items in vbucket {unrecorded[0]} but no record of it; "
                "pass in every saved record, or those from first_records"
            )

    @property
    def wake_at(self) -> float:
        """When `tick` is next needed, or infinity. It is harmless to call it more often."""
        return self._host.now if self._host.actions else self._host.timers.earliest()

    def state(self, vbucket: int) -> State:
        """Return the state of this node's copy."""
        copy = self._copies.get(vbucket)
        return copy.record.state if copy else State.ABSENT

    def is_active(self, vbucket: int) -> bool:
        """Whether to serve a client's read. If not, answer "not my vbucket" (K2)."""
        return self.state(vbucket) is State.ACTIVE

    def write(
        self, vbucket: int, key: bytes, value: bytes | None, now: float, *, durable: bool = True
    ) -> list[Action] | Refusal:
        """Take a client's write, or its delete if `value` is None; acknowledge after the actions.

        With `durable=False` the write need not be on disk by then, so a restart can lose it.
        """
        if not isinstance(key, bytes) or not (value is None or isinstance(value, bytes)):
            raise InputError("a key is bytes, and a value is bytes or None")
        if not (source := self._serving(vbucket)):
            return Refusal.NOT_MY_VBUCKET
        self._host.now = now
        return self._actions() if source.write(key, value, durable) else Refusal.HELD

    def purge(self, vbucket: int, upto: int, now: float) -> list[Action]:
        """Let all copies forget the deletes up to seqno `upto`, if this node is active for them.

        A replica that is out of touch and further behind will be copied anew, so purge old ones.
        """
        self._host.now = now
        if source := self._serving(vbucket):
            source.purge(whole("upto", upto))
        return self._actions()

    def receive(self, message: Message, now: float) -> list[Action]:
        """Take a message from another node or from the orchestrator."""
        require_kind("what a node receives", message, Message)
        self._host.now = now
        role = self._roles.get(message.vbucket)
        if isinstance(message, Batch):
            if follower := self._follower_of(message):
                follower.receive(message)
            else:
                close = Close(self._host.name, message.vbucket, message.session)
                self._host.send(message.sender, close)
        elif isinstance(message, StreamMessage):
            if isinstance(role, Source):
                role.receive(message)
        elif isinstance(message, Order):
            self._obey(self._copy(message.vbucket), message)
        elif isinstance(message, Token):
            self._judge(self._copy(message.vbucket), message)
        elif not isinstance(message, Verdict):
            raise InputError(f"a node cannot take {message!r:.80}; pass it to the orchestrator")
        elif isinstance(role, Source):
            role.judged(message)
        return self._actions()

    def items_read(self, request: Read, items: Sequence[Item], now: float) -> list[Action]:
        """Take the result of a `Read`."""
        self._host.now = now
        if isinstance(source := self._roles.get(request.vbucket), Source):
            source.items_read(request, items)
        return self._actions()

    def tick(self, now: float) -> list[Action]:
        """Let time pass: whatever is unanswered is sent again."""
        self._host.now = now
        for sleeper in self._host.timers.due(now):
            sleeper.time_up()
        return self._actions()

    def _restore(self, record: CopyRecord, seqno: int) -> None:
        copy = self._copies[record.vbucket] = Copy(self._host, record, seqno)
        if record.state in (State.ACTIVE, State.DEAD):
            source = self._roles[record.vbucket] = Source(copy)
            if record.state is State.DEAD:
                source.time_up()
        elif record.state in FOLLOWING:
            follower = self._roles[record.vbucket] = Follower(copy, None, whole=False)
            follower.open()

    def _obey(self, copy: Copy, order: Order) -> None:
        if order.epoch < copy.record.epoch:
            return
        copy.orchestrator = order.sender
        is_new = order.epoch > copy.record.epoch
        if is_new:
            self._begin(copy, order)
        role, state = self._roles.get(copy.vbucket), copy.record.state
        if isinstance(role, Follower):
            role.catch_up()
        elif not isinstance(order, HandOver):
            copy.report()
        elif not is_new and state is not State.DEAD:
            copy.report(succeeded=state is State.RETIRED)

    def _begin(self, copy: Copy, order: Order) -> None:
        role, was = self._roles.get(copy.vbucket), copy.record
        earlier = role if isinstance(role, Follower) else None
        match order:
            case Follow():
                state = copy.after(Transition.REPLICATE if order.replica else Transition.BUILD)
                copy.save(state=state, epoch=order.epoch, peer=order.source)
                self._cast(copy, Follower(copy, earlier, whole=earlier is None))
            case HandOver():
                copy.after(Transition.SEND_TOKEN)
                assert isinstance(role, Source)
                role.hand_over(order)
            case Activate():
                history = was.history
                # Even a dead source branches: its heir may have served, and fed some other copy.
                if was.state is not State.ACTIVE:
                    if order.empty and copy.seqno:
                        copy.wipe()
                    shared = min(copy.seqno, earlier.last_whole) if earlier else copy.seqno
                    history = History(order.epoch, history.branch, shared)
                state = copy.after(Transition.ACTIVATE)
                copy.save(state=state, epoch=order.epoch, peer="", history=history)
                self._cast(copy, Source(copy))
            case Discard():
                state = copy.after(Transition.DISCARD)
                copy.wipe()
                copy.save(state=state, epoch=order.epoch, peer="", history=History(), purged=0)
                self._cast(copy, None)

    def _judge(self, copy: Copy, token: Token) -> None:
        """Accept a token or reject it, for good: the epoch is stored before the verdict goes."""
        if token.epoch > copy.record.epoch:
            follower = self._follower_of(token)
            if follower and follower.take(token.last):
                copy.save(state=copy.after(Transition.TAKE_TOKEN), epoch=token.epoch, peer="")
                self._cast(copy, Source(copy))
            else:
                copy.save(epoch=token.epoch)
        if token.epoch == copy.record.epoch:
            accepted = copy.record.state is State.ACTIVE
            verdict = Verdict(self._host.name, copy.vbucket, token.epoch, accepted)
            self._host.send(token.sender, verdict)

    def _serving(self, vbucket: int) -> Source | None:
        role = self._roles.get(vbucket)
        return role if isinstance(role, Source) and self.is_active(vbucket) else None

    def _follower_of(self, message: Message) -> Follower | None:
        role = self._roles.get(message.vbucket)
        if isinstance(role, Follower) and self._copy(message.vbucket).record.peer == message.sender:
            return role
        return None

    def _cast(self, copy: Copy, role: Source | Follower | None) -> None:
        if old := self._roles.pop(copy.vbucket, None):
            self._host.timers.cancel(old)
            if isinstance(old, Source):
                old.stop()
        if role:
            self._roles[copy.vbucket] = role

    def _copy(self, vbucket: int) -> Copy:
        if vbucket not in self._copies:
            record = CopyRecord(self._host.name, vbucket, epoch=self._readmitted)
            self._copies[vbucket] = Copy(self._host, record, 0)
        return self._copies[vbucket]

    def _actions(self) -> list[Action]:
        actions, self._host.actions = self._host.actions, []
        return actions
