"""Simulated machines, which run one process each and may lose power."""

import math
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import Any, TypeVar

from placement.testing.migration.clock import Clock
from placement.testing.migration.disk import PowerCut, SimulatedDisk
from placement.testing.migration.network import Network
from placement.testing.migration.node import Machine, Process
from placement.testing.migration.oracle import ORCHESTRATOR, MigrationOracle, RuleBrokenError
from placement.testing.migration.scenario import Scenario
from placement.testing.migration.trace import EVENTS_KEPT, Event
from placement.vbuckets.moving import Message

T = TypeVar("T")

CUT_CHANCE = 0.002
MOMENT_S = 0.01
MOST_IN_A_MOMENT = 1000
"""A correct process has fewer ticks and messages than this, per vbucket, in `MOMENT_S`."""
VBUCKETS_WATCHED = 16
"""A start or a tick can concern any vbucket, so the next this many are checked after each."""


class Runtime(Clock):
    """Runs one process on each machine, and shows each of its events to the oracle."""

    def __init__(self, scenario: Scenario, random: Random) -> None:
        super().__init__()
        self.scenario, self.random, self.oracle = scenario, random, MigrationOracle(scenario.old)
        self.watch_orchestrator: Callable[[bool], None] = lambda got_message: None
        self.network = Network(scenario, self, random)
        self.trace: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self.cuts_left = 0
        self.faults: Counter[str] = Counter()
        """How often each fault has happened, by its name in the scenario."""
        self.machines: dict[str, Machine] = {}
        self.running: dict[str, Any] = self.oracle.running
        self._busy_until: dict[str, float] = {}
        self._backlogs: dict[str, deque[Callable[[], object]]] = {}
        self._in_turn = cycle(range(len(scenario.old.chains)))
        self._programs: dict[str, Callable[[Machine, float], Process]] = {}
        self._alarms: dict[str, float] = {}
        self._writing: set[str] = set()
        self._moment_ends, self._busy = 0.0, dict[str, int]()
        self._most_busy = MOST_IN_A_MOMENT * (len(scenario.old.chains) + scenario.clients)
        self._most_busy += 4 * scenario.items * sum(map(len, scenario.old.chains))

    def install(self, name: str, program: Callable[[Machine, float], Process]) -> Machine:
        scenario, oracle = self.scenario, self.oracle
        self._programs[name] = program
        disk, send = SimulatedDisk(self._maybe_cut_power), partial(self._send, name)
        disk.on_sync = partial(self._synced, name)
        disk.on_apply = lambda vbucket, items: oracle.history[vbucket].applied(name, items)
        disk.on_store = lambda vbucket, items: oracle.history[vbucket].stored(name, items)
        disk.on_purge = lambda vbucket, items: oracle.history[vbucket].purged(items)
        disk.on_drop = partial(oracle.check_dropped, name)
        reads = scenario.in_memory, scenario.read_delay
        self.machines[name] = Machine(name, disk, send, scenario.settings, self.random, *reads)
        self.after(0, self._boot, name)
        return self.machines[name]

    def destroy(self, name: str) -> None:
        if self._programs.pop(name, None):
            self.machines[name].disk.lose_items()
        self._halt(name)

    def note(self, template: str, *values: object) -> None:
        self.trace.append((self.now, template, values))

    def all_running(self) -> bool:
        return len(self.running) == len(self._programs)

    def when_free(self, name: str, event: Callable[..., object], *args: Any) -> None:
        """Run an event once the process has done its disk writes, and the events before this."""
        if name in self._backlogs:
            self._backlogs[name].append(partial(event, *args))
        elif (wait := self._busy_until.get(name, 0) - self.now) > 0:
            self._backlogs[name] = deque([partial(event, *args)])
            self.after(wait, self._run_backlog, name)
        else:
            event(*args)

    def wait_until_right(self, rule: str, problem: Callable[[], str | None]) -> None:
        """Let time pass until `problem` returns None. Past the time limit, `rule` is broken."""
        limit = self.scenario.time_limit
        deadline, pause = self.now + limit, self.scenario.settings.resend_after / 8
        while text := problem():
            if self.now > deadline:
                raise RuleBrokenError(rule, f"after {limit:g} s without a fault, {text}")
            self.pass_time(pause)
            pause *= 1.5

    def call(self, name: str, step: Callable[..., T], *args: Any) -> T | PowerCut:
        """Run a step of a running process, which a power cut may end."""
        try:
            outcome = step(*args)
        except PowerCut as cut:
            self.note("{} loses power", name)
            self._halt(name)
            self.machines[name].disk.lose_queue(self.random)
            self.after(self.network.outage(), self._boot, name)
            return cut
        except Exception as error:
            raise RuleBrokenError("M11", f"{name} raised {error!r}") from error
        alarm = max(self.now, self.running[name].wake_at)
        if alarm < self._alarms.get(name, math.inf):
            self._alarms[name] = alarm
            self.at(alarm, self._on_alarm, name)
        has_writer = self.scenario.disk_delay < math.inf
        if has_writer and self.machines[name].disk.queued and name not in self._writing:
            self._writing.add(name)
            self.after(self.scenario.disk_delay, self._write_queue, name)
        return outcome

    def power_cycle(self, name: str) -> None:
        """Cut a machine's power, with the loss of its whole write queue, and start it again."""
        self.note("{} loses power", name)
        self._halt(name)
        self.machines[name].disk.lose_queue()
        self._boot(name)

    def _halt(self, name: str) -> None:
        self.running.pop(name, None)
        self._alarms.pop(name, None)

    def _count(self, name: str, fault: str) -> None:
        """End the run if a process ticks or sends so often that the run could never finish."""
        if self.now >= self._moment_ends:
            self._moment_ends = self.now + min(MOMENT_S, self.scenario.settings.resend_after)
            self._busy.clear()
        busy = self._busy[name] = self._busy.get(name, 0) + 1
        if busy > self._most_busy or len(self._events) > 10 * self._most_busy:
            raise RuleBrokenError("M10", f"the rebalance has no end: {name} {fault}")

    def _send(self, name: str, to: str, message: Message) -> None:
        self._count(name, "sends messages without pause")
        self.oracle.sent(name, to, message)
        deliver = partial(self.when_free, to, self._deliver, to, message)
        self.network.send(name, to, message, self._busy_until.get(name, 0), deliver)
        self._maybe_cut_power(2)

    def _synced(self, name: str) -> None:
        if name in self.running and not self.network.perfect:
            begins = max(self.now, self._busy_until.get(name, 0))
            self._busy_until[name] = begins + self.scenario.disk_write

    def _run_backlog(self, name: str) -> None:
        backlog = self._backlogs[name]
        while backlog and self._busy_until[name] <= self.now:
            backlog.popleft()()
        if backlog:
            self.at(self._busy_until[name], self._run_backlog, name)
        else:
            del self._backlogs[name]

    def _maybe_cut_power(self, weight: float) -> None:
        if self.cuts_left and self.random.random() < CUT_CHANCE * weight:
            self.cuts_left -= 1
            self.faults["power_cuts"] += 1
            raise PowerCut

    def _deliver(self, to: str, message: Message) -> None:
        if to in self.running:
            self.note("{} receives {}", to, message)
            self.call(to, self.running[to].receive, message, self.now)
            self._notify(to, message.vbucket if message.vbucket >= 0 else None)

    def _boot(self, name: str) -> None:
        if name in self._programs and name not in self.running:
            self.note("{} starts", name)
            self.call(name, self._start, name)
            self._notify(name, None)

    def _notify(self, name: str, vbucket: int | None) -> None:
        if name not in self.running:
            return
        if name == ORCHESTRATOR:
            self.watch_orchestrator(vbucket is not None)
            return
        some = min(len(self.scenario.old.chains), VBUCKETS_WATCHED)
        for each in islice(self._in_turn, some) if vbucket is None else (vbucket,):
            self.oracle.check_node(name, each)

    def _start(self, name: str) -> None:
        seqnos = self.machines[name].disk.seqnos()
        for vbucket, history in enumerate(self.oracle.history):
            history.restarted(name, seqnos.get(vbucket, 0))
        self.running[name] = self._programs[name](self.machines[name], self.now)

    def _on_alarm(self, name: str) -> None:
        if name in self.running and self._alarms.get(name) == self.now:
            self.when_free(name, self._tick, name)

    def _tick(self, name: str) -> None:
        if name in self.running:
            self._alarms.pop(name, None)
            self._count(name, "ticks, and its wake_at does not move on")
            self.call(name, self.running[name].tick, self.now)
            self._notify(name, None)

    def _write_queue(self, name: str) -> None:
        self._writing.discard(name)
        self.machines[name].disk.write_queue()
