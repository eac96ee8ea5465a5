"""The simulated machine that a node runs on, and the node that runs there by default."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from random import Random
from typing import Any, Protocol

import attrs

from placement.testing.migration.disk import SimulatedDisk
from placement.vbuckets import moving
from placement.vbuckets.moving import Action, Item, Message, Mover, Read, Refusal, Settings


@attrs.frozen
class Machine:
    """All that a node may touch. Only `disk` outlives a restart."""

    name: str
    disk: SimulatedDisk
    send: Callable[[str, Message], None]
    settings: Settings
    random: Random
    in_memory: float
    """The part of its items that the node should take to be in memory."""
    read_delay: float
    """The longest that the node should take over a `Read`."""


class Process(Protocol):
    """What runs on a machine: a node, or the orchestrator."""

    @property
    def wake_at(self) -> float:
        """When `tick` is next needed, or infinity."""

    def tick(self, now: float) -> None:
        """Do what is due, so that `wake_at` moves on."""

    def receive(self, message: Message, now: float) -> None:
        """Take a message from another node or from the orchestrator."""


class SimulatedNode(Process, Protocol):
    """What the simulator needs of a node. It makes one by `node_class(machine, now)`.

    A node that also has `safe_seqno(vbucket)`, as `Mover` has, is held to what that returns.
    """

    def is_active(self, vbucket: int) -> bool:
        """Whether the node would serve a client."""

    def contents(self, vbucket: int) -> Mapping[bytes, bytes]:
        """Return the keys and values that the node holds, in whatever state."""

    def get(self, vbucket: int, key: bytes) -> bytes | Refusal | None:
        """Read a key; None means that it has no value."""

    def put(
        self, vbucket: int, key: bytes, value: bytes | None, durable: bool, now: float
    ) -> Refusal | None:
        """Write or delete. Returning None acknowledges it."""

    def purge(self, vbucket: int, now: float) -> None:
        """Forget as many deletes as may be forgotten, or do nothing."""


NodeClass = Callable[[Machine, float], SimulatedNode]


class WithOwnClock:
    """Gives a node the seconds since its start in place of the simulation's time."""

    def __init__(self, node_class: NodeClass, machine: Machine, now: float) -> None:
        self._node, self._start = node_class(machine, 0.0), now

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._node, name)
        if callable(found):  # The oracle calls these all the time, so each is looked up once.
            setattr(self, name, found)
        return found

    @property
    def wake_at(self) -> float:
        # Rounding must not wake the node before its time.
        return math.nextafter(self._start + self._node.wake_at, math.inf)

    def tick(self, now: float) -> None:
        self._node.tick(now - self._start)

    def receive(self, message: Message, now: float) -> None:
        self._node.receive(message, now - self._start)

    def put(
        self, vbucket: int, key: bytes, value: bytes | None, durable: bool, now: float
    ) -> Refusal | None:
        return self._node.put(vbucket, key, value, durable, now - self._start)

    def purge(self, vbucket: int, now: float) -> None:
        self._node.purge(vbucket, now - self._start)


class ReferenceNode:
    """A correct node. Override `perform` to try a node that does its actions another way."""

    def __init__(self, machine: Machine, now: float) -> None:
        self.machine = machine
        disk = machine.disk
        self.mover = Mover(
            machine.name,
            disk.records.values(),
            disk.seqnos(),
            now,
            settings=machine.settings,
            in_memory=lambda vbucket: machine.in_memory,
            disk_queue=lambda: disk.queued,
        )
        self._slow_reads: list[tuple[Read, list[Item]]] = []
        self._reads_end = math.inf

    @property
    def wake_at(self) -> float:
        return min(self.mover.wake_at, self._reads_end)

    def tick(self, now: float) -> None:
        if now >= self._reads_end:
            reads, self._slow_reads, self._reads_end = self._slow_reads, [], math.inf
            for request, items in reads:
                self.perform(self.mover.items_read(request, items, now), now)
        self.perform(self.mover.tick(now), now)

    def receive(self, message: Message, now: float) -> None:
        self.perform(self.mover.receive(message, now), now)

    def is_active(self, vbucket: int) -> bool:
        return self.mover.is_active(vbucket)

    def safe_seqno(self, vbucket: int) -> int:
        return self.mover.safe_seqno(vbucket)

    def contents(self, vbucket: int) -> dict[bytes, bytes]:
        latest = self.machine.disk.latest(vbucket).values()
        return {key: value for _, key, value in latest if value is not None}

    def get(self, vbucket: int, key: bytes) -> bytes | Refusal | None:
        if not self.is_active(vbucket):
            return Refusal.NOT_MY_VBUCKET
        item = self.machine.disk.latest(vbucket).get(key)
        return item.value if item else None

    def put(
        self, vbucket: int, key: bytes, value: bytes | None, durable: bool, now: float
    ) -> Refusal | None:
        outcome = self.mover.write(vbucket, key, value, now, durable=durable)
        if isinstance(outcome, Refusal):
            return outcome
        self.perform(outcome, now)
        return None

    def purge(self, vbucket: int, now: float) -> None:
        self.perform(self.mover.purge(vbucket, sys.maxsize, now), now)

    def perform(self, actions: Iterable[Action], now: float) -> None:
        """Do the actions of one event."""
        machine = self.machine
        if not machine.read_delay:
            moving.carry_out(actions, self.mover, machine.disk, machine.send, now)
            return
        for action in actions:
            if isinstance(action, Read):
                self._slow_reads.append((action, machine.disk.read(action)))
                delay = machine.random.uniform(0, machine.read_delay)
                self._reads_end = min(self._reads_end, now + delay)
            else:
                moving.carry_out([action], self.mover, machine.disk, machine.send, now)
