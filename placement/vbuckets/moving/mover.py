"""A node's part in replication and rebalancing, for all its vbuckets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

from placement._util.errors import InputError, require_kind, require_name, whole
from placement.vbuckets.moving import messages
from placement.vbuckets.moving.actions import Action, Read
from placement.vbuckets.moving.controller import CopyController
from placement.vbuckets.moving.copies import Copy, Host
from placement.vbuckets.moving.merge import Merge
from placement.vbuckets.moving.messages import NEVER, NO_VBUCKET, Batch, Item, Message, Order
from placement.vbuckets.moving.polls import Polls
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
        records: list[Any] = loaded(saved, CopyRecord, ReadmissionRecord)
        self._host = Host(name, settings, in_memory, disk_queue, now)
        self._host.name_start(len(records), sum(seqnos.values()))
        self._has_had_heartbeat = False
        self._controllers: dict[int, CopyController] = {}
        self._polls = Polls(self._host, self._controllers)
        self._readmitted = NEVER
        for record in records:
            if record.node != name:
                raise InputError(f"these records were saved by {record.node!r}, not by {name!r}")
            if isinstance(record, ReadmissionRecord):
                self._readmitted = record.epoch
            else:
                copy = Copy(self._host, record, seqnos.get(record.vbucket, 0))
                self._controllers[record.vbucket] = CopyController(copy)
                self._controllers[record.vbucket].restore()
        if unrecorded := [v for v, seqno in seqnos.items() if seqno and v not in self._controllers]:
            raise InputError(
                f"{name!r} has items in vbucket {unrecorded[0]} but no record of it; "
                "pass in every saved record, or those from first_records"
            )

    @property
    def wake_at(self) -> float:
        """When `tick` is next needed. It is harmless to call it more often."""
        return self._host.now if self._host.actions else self._host.timers.earliest()

    def state(self, vbucket: int) -> State:
        """Return the state of this node's copy."""
        controller = self._controllers.get(vbucket)
        return controller.copy.record.state if controller else State.ABSENT

    def is_active(self, vbucket: int) -> bool:
        """Whether to serve a client's read. If not, answer "not my vbucket" (K2)."""
        controller = self._controllers.get(vbucket)
        return controller is not None and controller.copy.record.state is State.ACTIVE

    def seqno(self, vbucket: int) -> int:
        """Return the seqno of the latest change to this node's copy, as after a `write`."""
        controller = self._controllers.get(vbucket)
        return controller.copy.seqno if controller else 0

    def safe_seqno(self, vbucket: int) -> int:
        """Return the seqno up to which a majority of the chain has the writes on disk (M14).

        It rises only while this node's copy is active or dead, and starts from 0 at a restart.
        """
        if source := self._serving(vbucket):
            return source.safe_seqno()
        controller = self._controllers.get(vbucket)
        return controller.copy.safe if controller else 0

    def write(
        self, vbucket: int, key: bytes, value: bytes | None, now: float, *, durable: bool = True
    ) -> list[Action] | Refusal:
        """Take a client's write, or its delete if `value` is None.

        After the actions it is on this node's disk, unless `durable` is false. It is safe once
        `safe_seqno` reaches the `seqno` that the vbucket has now.
        """
        if not isinstance(key, bytes) or not (value is None or isinstance(value, bytes)):
            raise InputError("a key is bytes, and a value is bytes or None")
        if not (source := self._serving(vbucket)):
            return Refusal.NOT_MY_VBUCKET
        self._host.now = now
        return self._actions() if source.write(key, value, durable) else Refusal.HELD

    def purge(self, vbucket: int, upto: int, now: float) -> list[Action]:
        """Let all copies forget the deletes up to seqno `upto`, if this node is active for them.

        The `Purge` actions come later, once the orchestrator has found that every copy has them.
        """
        self._host.now = now
        if source := self._serving(vbucket):
            source.purge(whole("upto", upto))
        return self._actions()

    def receive(self, message: Message, now: float) -> list[Action]:
        """Take a message from another node or from the orchestrator."""
        require_kind("what a node receives", message, Message)
        self._host.now = now
        controller = self._controllers.get(message.vbucket)
        source = controller.role if controller and isinstance(controller.role, Source) else None
        match message:
            case Batch() | messages.Probe():
                if controller and (stream := controller.stream_from(message.sender)):
                    stream.receive(message)
                else:
                    close = messages.Close(self._host.name, message.vbucket, message.session)
                    self._host.send(message.sender, close)
            case messages.StreamMessage():
                if source:
                    source.receive(message)
            case Order():
                self._hear_orchestrator(message)
                self._controller(message.vbucket).take_order(message)
            case messages.Token():
                self._controller(message.vbucket).take_token(message)
            case messages.Verdict():
                if source:
                    source.take_verdict(message)
            case messages.PurgeGrant():
                if source := self._serving(message.vbucket):
                    source.purge_granted(message)
            case messages.Poll() | messages.Reopen():
                self._polls.receive(message)
            case messages.Heartbeat():
                self._hear_orchestrator(message)
                self._answer(message)
            case _:
                raise InputError(f"a node cannot take {message!r:.80}; pass it to the orchestrator")
        return self._actions()

    def items_read(self, request: Read, items: Sequence[Item], now: float) -> list[Action]:
        """Take the result of a `Read`."""
        self._host.now = now
        if isinstance(role := self._controller(request.vbucket).role, Source | Merge):
            role.items_read(request, items)
        return self._actions()

    def tick(self, now: float) -> list[Action]:
        """Let time pass: whatever is unanswered is sent again."""
        self._host.now = now
        for timed in self._host.timers.due(now):
            timed.time_up()
        return self._actions()

    def _hear_orchestrator(self, message: Order | messages.Heartbeat) -> None:
        """Mix the first message into this start's name, which must differ from earlier ones.

        Two starts on an empty disk, with a clock that begins anew, have nothing else that differs.
        """
        host = self._host
        if not host.orchestrator:
            host.name_start(message)
        host.orchestrator = message.sender
        # An earlier start may have had that same message, so the first heartbeat is mixed in too.
        if isinstance(message, messages.Heartbeat) and not self._has_had_heartbeat:
            self._has_had_heartbeat = True
            host.rename_run(message, self._held())

    def _held(self) -> tuple[int, ...]:
        return tuple(v for v, each in self._controllers.items() if each.may_stay_in_chain)

    def _answer(self, call: messages.Heartbeat) -> None:
        host = self._host
        sources = {v: source for v in self._controllers if (source := self._serving(v))}
        lags = tuple((v, *lag) for v, source in sources.items() for lag in source.lags().items())
        unset = tuple(v for v in sources if not self._controllers[v].copy.record.quorum)
        if call.checked != host.run or call.lags != messages.checksum(lags) or unset:
            head = host.name, NO_VBUCKET, call.revision, host.run, self._held()
            host.send(call.sender, messages.Inventory(*head, without_quorum=unset, lags=lags))
        # A request to purge may have been lost, or granted only in part.
        for source in sources.values():
            source.purge()

    def _serving(self, vbucket: int) -> Source | None:
        role = self._controllers[vbucket].role if self.is_active(vbucket) else None
        return role if isinstance(role, Source) else None

    def _controller(self, vbucket: int) -> CopyController:
        if vbucket not in self._controllers:
            record = CopyRecord(self._host.name, vbucket, epoch=self._readmitted)
            self._controllers[vbucket] = CopyController(Copy(self._host, record, 0))
        return self._controllers[vbucket]

    def _actions(self) -> list[Action]:
        actions, self._host.actions = self._host.actions, []
        return actions
