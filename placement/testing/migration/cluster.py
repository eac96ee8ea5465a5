"""Nodes, their orchestrator and their clients, with what an operator or bad luck can do to them."""

from collections.abc import Callable, Iterable
from functools import partial
from random import Random

from placement._util.errors import InputError
from placement.testing.migration.clients import Clients
from placement.testing.migration.disk import PowerCut
from placement.testing.migration.node import Machine, NodeClass, WithOwnClock
from placement.testing.migration.oracle import ORCHESTRATOR
from placement.testing.migration.runtime import Runtime
from placement.testing.migration.scenario import Scenario
from placement.vbuckets import VBucketMap, moving
from placement.vbuckets.moving import Message, Orchestrator, OrchestratorAction, Save

Command = Callable[[Orchestrator], list[OrchestratorAction]]


class SimulatedCluster(Runtime):
    """Starts with the nodes of the scenario's two maps, which hold their parts of the old one."""

    def __init__(self, scenario: Scenario, random: Random, node_class: NodeClass) -> None:
        super().__init__(scenario, random)
        self.clients = Clients(self)
        self.alive: dict[str, None] = {}
        self._commands: list[Command] = []
        self._program = partial(WithOwnClock, node_class) if scenario.clocks_restart else node_class
        for name in dict.fromkeys(node.name for node in (*scenario.old.nodes, *scenario.new.nodes)):
            self.add_node(name, moving.first_records(scenario.old, name))

    def begin(self) -> None:
        """Start the orchestrator, the clients, and the faults of the network and the power."""
        self.network.perfect, self.cuts_left = False, self.scenario.power_cuts
        self.install(ORCHESTRATOR, partial(_OrchestratorProcess, self))
        self.clients.begin()

    def add_node(self, name: str, records: Iterable[Save] = ()) -> None:
        """Start a node on a disk that holds only `records`."""
        self.destroy(name)
        disk = self.install(name, self._program).disk
        disk.records.update((save.key, save.text) for save in records)
        self.alive[name] = None

    def kill(self, name: str) -> None:
        self.note("{} dies", name)
        self.destroy(name)
        self.oracle.disk_lost(name)
        del self.alive[name]

    def empty_disk(self, name: str) -> None:
        """Restart a node without its items, and perhaps without its records too."""
        self.note("{} comes back with an empty disk", name)
        if self.random.random() < 0.5:
            self.oracle.disk_lost(name)
            self.add_node(name)
        else:
            disk = self.machines[name].disk
            disk.lose_queue()
            self.oracle.disk_lost(name, disk.seqnos())
            disk.lose_items()
            self.power_cycle(name)

    def roll_back_items(self, name: str) -> None:
        """Restart a node with its records, and older items where it serves."""
        oracle, node, disk = self.oracle, self.running.get(name), self.machines[name].disk
        disk.lose_queue()
        served = {v: seqno for v, seqno in disk.seqnos().items() if node and node.is_active(v)}
        oracle.disk_lost(name, served)
        for vbucket, seqno in served.items():
            kept = self.random.choice((seqno - 1, self.random.randrange(seqno)))
            self.note("{} comes back with vbucket {} as it was at seqno {}", name, vbucket, kept)
            oracle.history[vbucket].stored(name, disk.roll_back(vbucket, kept))
        # Where there is no other complete copy, the node may go on from what it has.
        oracle.loss_accepted(served)
        self.power_cycle(name)
        for vbucket in served if name in self.running else ():
            oracle.check_node(name, vbucket)

    def ask(self, delay: float, command: Command) -> None:
        """Queue a command. It is repeated until a power cut does not interrupt it."""
        self._commands.append(command)
        self.after(delay, self._run_command)

    def if_accepted(self, method: Callable[..., list[OrchestratorAction]], *args: str) -> Command:
        """Return a command that may be refused, since a failover or a restart can outdate it."""

        def command(core: Orchestrator) -> list[OrchestratorAction]:
            self.note("the operator calls {}{}", method.__name__, args)
            try:
                return method(core, *args, self.now)
            except InputError:
                return []

        return command

    def orchestrator(self) -> Orchestrator | None:
        """Return the orchestrator, if it runs and has done every command and all that is due."""
        process = self.running.get(ORCHESTRATOR)
        # After a restart, the last map has yet to be published again.
        return (
            process.core if process and not self._commands and process.wake_at > self.now else None
        )

    def come_to_rest(self, target: VBucketMap) -> None:
        """Stop the clients and the power cuts, and judge the copies once they agree."""
        self.clients.stopped, self.cuts_left = True, 0
        self.run(self.all_running, self.now + self.scenario.time_limit)
        self.wait_until_right("M9", lambda: self.oracle.disagreement(target))
        self.oracle.check_at_rest(target)

    def _run_command(self) -> None:
        if process := self.running.get(ORCHESTRATOR):
            actions = self._commands[0](process.core)
            if not isinstance(self.call(ORCHESTRATOR, process.perform, actions), PowerCut):
                del self._commands[0]
                self.watch_orchestrator(False)
                return
        self.after(self.scenario.settings.resend_after, self._run_command)


class _OrchestratorProcess:
    def __init__(self, cluster: SimulatedCluster, machine: Machine, now: float) -> None:
        self._cluster, self._machine = cluster, machine
        first, saved = cluster.scenario.old, machine.disk.records.values()
        self.core = Orchestrator(first, saved, name=machine.name, settings=machine.settings)

    @property
    def wake_at(self) -> float:
        return self.core.wake_at

    def tick(self, now: float) -> None:
        self.perform(self.core.tick(now))

    def receive(self, message: Message, now: float) -> None:
        self.perform(self.core.receive(message, now))

    def perform(self, actions: Iterable[OrchestratorAction]) -> None:
        cluster = self._cluster
        for action in actions:
            match action:
                case Save():
                    self._save(action)
                case moving.Send():
                    self._machine.send(action.to, action.message)
                case moving.Publish():
                    cluster.note("the map is {}", action.map.chains)
                    cluster.oracle.check_published(action.map)
                    cluster.clients.publish(action.map)
                case moving.Wipe():
                    cluster.add_node(action.node, action.records)

    def _save(self, save: Save) -> None:
        disk = self._machine.disk
        try:
            disk.save(save.key, save.text)
        finally:  # A power cut may come before the text is stored, or after.
            if save.key.startswith("move/") and disk.records.get(save.key) == save.text:
                self._cluster.oracle.move_stored(save.text)
