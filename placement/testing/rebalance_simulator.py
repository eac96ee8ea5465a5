"""Run clients against a cluster through a rebalance, with faults drawn from a seed."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle, islice
from random import Random

from attrs import field, frozen

from placement.testing.rebalance_clients import Clients, key_name
from placement.testing.rebalance_machine import Machine, PowerCut, ReferenceNode, SimulatedNode
from placement.testing.rebalance_probes import Probes
from placement.testing.rebalance_referee import Foul, Referee
from placement.testing.rebalance_scenario import Scenario, random_map, random_scenario
from placement.testing.rebalance_world import World
from placement.testing.violation import Violation
from placement.topology.errors import InputError, require_kind
from placement.vbuckets import VBucketMap
from placement.vbuckets.moving import (
    Item,
    Message,
    Orchestrator,
    OrchestratorAction,
    Publish,
    Save,
    Send,
    Status,
    Wipe,
    first_records,
)

NodeClass = Callable[[Machine, float], SimulatedNode]

ORCHESTRATOR = "(orchestrator)"
MEDDLING_CHANCE = 0.15
VBUCKETS_WATCHED = 16
"""After a start or a tick, which can concern any vbucket, this many are looked at, in turn."""


@frozen
class RebalanceOutcome:
    """The first broken rule, if any, and what had happened by then."""

    violation: Violation | None
    seconds: float
    """Simulated time until the rebalance was complete, or until the violation."""
    messages: int
    requests_served: int
    requests_timed_out: int
    power_cuts: int
    stops: int
    failovers: int
    readmissions: int
    error: BaseException | None = field(default=None, eq=False, repr=False)
    """The exception, with its traceback, if one is what the violation reports."""


def simulate_rebalance(
    seed: int, node_class: NodeClass = ReferenceNode, scenario: Scenario | None = None
) -> RebalanceOutcome:
    """Simulate `scenario`, by default `random_scenario(seed)`. One seed gives one outcome."""
    if not callable(node_class):
        raise InputError("the second argument is the node's class; pass a Scenario as scenario=")
    scenario = random_scenario(seed) if scenario is None else scenario
    require_kind("scenario", scenario, Scenario)
    return _Simulation(scenario, node_class, Random(seed)).run()


class _OrchestratorProcess:
    def __init__(self, simulation: "_Simulation", first: VBucketMap, machine: Machine) -> None:
        self._machine = machine
        self._simulation = simulation
        saved = machine.disk.records.values()
        self.core = Orchestrator(first, saved, name=machine.name, settings=machine.settings)

    @property
    def wake_at(self) -> float:
        return self.core.wake_at

    def tick(self, now: float) -> None:
        self.perform(self.core.tick(now))

    def receive(self, message: Message, now: float) -> None:
        self.perform(self.core.receive(message, now))

    def perform(self, actions: Iterable[OrchestratorAction]) -> None:
        for action in actions:
            match action:
                case Save():
                    self._machine.disk.save(action.key, action.text)
                case Send():
                    self._machine.send(action.to, action.message)
                case Publish():
                    self._simulation.publish(action.map)
                case Wipe():
                    self._simulation.install(action.node, action.records)


class _Simulation:
    def __init__(self, scenario: Scenario, node_class: NodeClass, random: Random) -> None:
        self._scenario = scenario
        self._node_class = node_class
        self._random = random
        self._world = World(scenario, random, self._watch)
        self._referee = Referee(self._world.running, ORCHESTRATOR)
        self._clients = Clients(scenario, self._world, self._referee, random)
        self._target = scenario.new
        self._errands: list[Callable[[Orchestrator], list[OrchestratorAction]]] = []
        self._in_turn = cycle(range(len(scenario.old.chains)))
        self._stops = self._failovers = self._readmissions = 0
        self._complete_at: float | None = None

        self._alive: list[str] = []
        listed = (*scenario.old.nodes, *scenario.new.nodes)
        for name in dict.fromkeys(node.name for node in listed):
            self.install(name, first_records(scenario.old, name))
        self._preload()
        process = partial(_OrchestratorProcess, self, scenario.old)
        self._world.install(ORCHESTRATOR, lambda machine, now: process(machine))

    def run(self) -> RebalanceOutcome:
        world, clients, violation, error = self._world, self._clients, None, None
        messages = None
        try:
            self._rebalance()
            self._come_to_rest()
            messages = world.messages
            Probes(world, self._referee, self._target).run()
        except Foul as foul:
            violation, error = foul.violation, foul.__cause__
        except Exception as raised:  # The referee's own questions reach the nodes too.
            violation, error = Violation("M11", f"the run ended with {raised!r}"), raised
        return RebalanceOutcome(
            violation,
            world.now if violation or self._complete_at is None else self._complete_at,
            world.messages if messages is None else messages,
            clients.served,
            clients.timed_out,
            world.cuts,
            self._stops,
            self._failovers,
            self._readmissions,
            error,
        )

    def install(self, name: str, records: Iterable[Save]) -> None:
        """Start a node on a disk that holds only `records`."""
        self._world.destroy(name)
        disk = self._world.install(name, self._node_class).disk
        disk.records.update((save.key, save.text) for save in records)
        if name not in self._alive:
            self._alive.append(name)

    def publish(self, published: VBucketMap) -> None:
        self._referee.check_published(published, self._scenario.old, self._failovers > 0)
        self._clients.publish(published)

    def _preload(self) -> None:
        scenario = self._scenario
        items = [Item(n + 1, key_name(n), b"v%d" % n) for n in range(scenario.items)]
        for vbucket, chain in enumerate(scenario.old.chains):
            for name in filter(None, chain):
                lag = 0 if name == chain[0] else self._random.randint(0, scenario.replica_lag)
                disk = self._world.machines[name].disk
                disk.apply(vbucket, items[: max(0, len(items) - lag)])
                disk.flush(vbucket)
            for _, key, value in items if chain[0] else ():
                self._referee.preloaded(vbucket, key, value)

    def _rebalance(self) -> None:
        world, limit = self._world, self._scenario.time_limit
        world.cuts_left = self._scenario.power_cuts
        self._ask(0, self._start)
        if not world.run(lambda: self._complete_at is not None, limit):
            raise Foul("M10", f"the rebalance has not ended after {limit:g} s")

    def _come_to_rest(self) -> None:
        world, referee = self._world, self._referee
        self._clients.stopped, world.cuts_left = True, 0
        world.run(world.all_running, world.now + self._scenario.time_limit)
        world.wait_out("M9", lambda: referee.disagreement(self._target))
        referee.check_at_rest(self._target)

    def _watch(self, name: str, vbucket: int | None) -> None:
        if name != ORCHESTRATOR:
            some = min(len(self._target.chains), VBUCKETS_WATCHED)
            for each in islice(self._in_turn, some) if vbucket is None else (vbucket,):
                self._referee.check_one_active(name, each)
        elif self._complete_at is None:
            if vbucket is not None:
                self._meddle()
            self._notice_end()

    def _notice_end(self) -> None:
        process = self._world.running.get(ORCHESTRATOR)
        if not process or self._errands or process.core.status is not Status.COMPLETE:
            return
        # After a restart, the last map has yet to be published again.
        if process.wake_at <= self._world.now:
            self._world.after(0, self._notice_end)
        else:
            self._referee.check_arrived(self._target)
            self._complete_at = self._world.now

    def _meddle(self) -> None:
        """Now and then, stop the rebalance or kill a node, soon after the orchestrator acts."""
        scenario, random = self._scenario, self._random
        soon = random.uniform(0, 4 * scenario.latency[1])
        if self._stops < scenario.stops and random.random() < MEDDLING_CHANCE:
            self._stops += 1
            self._ask(soon, lambda core: core.stop(self._world.now))
            self._ask(4 * soon, random.choice((self._resume, self._retarget)))
        may_kill = self._failovers < scenario.failovers and len(self._alive) > 1
        if may_kill and random.random() < MEDDLING_CHANCE:
            self._failovers += 1
            victim = self._alive.pop(random.randrange(len(self._alive)))
            self._ask(soon, partial(self._fence, victim))
            if self._readmissions < scenario.readmissions:
                self._readmissions += 1
                self._ask(soon, partial(self._readmit, victim))
            self._ask(4 * soon, self._retarget)

    def _ask(
        self, delay: float, errand: Callable[[Orchestrator], list[OrchestratorAction]]
    ) -> None:
        """Like an operator, do one errand after another, each again until the call returns."""
        self._errands.append(errand)
        self._world.after(delay, self._run_errand)

    def _run_errand(self) -> None:
        world = self._world
        if process := world.running.get(ORCHESTRATOR):
            actions = self._errands[0](process.core)
            if not isinstance(world.call(ORCHESTRATOR, process.perform, actions), PowerCut):
                del self._errands[0]
                self._notice_end()
                return
        world.after(self._scenario.settings.resend_after, self._run_errand)

    def _start(self, core: Orchestrator) -> list[OrchestratorAction]:
        return core.start(self._target, self._world.now, accept_loss=True)

    def _resume(self, core: Orchestrator) -> list[OrchestratorAction]:
        return core.resume(self._world.now)

    def _retarget(self, core: Orchestrator) -> list[OrchestratorAction]:
        shape = len(self._target.chains), self._target.replicas + 1
        self._target = random_map(self._random, *shape, self._alive)
        return self._start(core)

    def _fence(self, victim: str, core: Orchestrator) -> list[OrchestratorAction]:
        self._world.destroy(victim)
        if victim in self._alive:  # An earlier readmission was done again after a power cut.
            self._alive.remove(victim)
        self._referee.fenced(victim, core.current_map())
        try:
            return core.fence([victim], self._world.now)
        except InputError:  # It was only ever in a map that has been given up.
            return []

    def _readmit(self, victim: str, core: Orchestrator) -> list[OrchestratorAction]:
        try:
            return core.readmit(victim, self._world.now)
        except InputError:  # It was never fenced, or this was stored just before a power cut.
            return []
