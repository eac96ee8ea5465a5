"""The simulated operator, and the failures that it has to deal with."""

from collections.abc import Callable
from functools import partial

from placement.testing.migration.cluster import SimulatedCluster
from placement.testing.migration.scenario import DISK_FAULTS, random_map
from placement.vbuckets.moving import Orchestrator, OrchestratorAction, Status

FAULT_CHANCE = 0.1
"""The chance of each kind of fault after a message to the orchestrator."""


class Operator:
    """Starts rebalances until one is complete and every fault of the scenario has happened."""

    def __init__(self, cluster: SimulatedCluster) -> None:
        self.target = cluster.scenario.new
        self.complete_at: float | None = None
        self._cluster, self._scenario, self._random = cluster, cluster.scenario, cluster.random
        self._faults_due = 0
        self._dying: set[str] = set()

    def begin(self) -> None:
        self._cluster.watch_orchestrator = self._watch
        self._cluster.ask(0, self._start)

    def _watch(self, got_message: bool) -> None:
        """This follows each of the orchestrator's events. Faults come soon after messages."""
        if self.complete_at is None:
            if got_message:
                self._draw_faults(4 * self._scenario.latency[1])
            self._notice_end()

    def _notice_end(self) -> None:
        core = self._cluster.orchestrator()
        if not core or self._faults_due or core.status is not Status.COMPLETE:
            return
        current = core.current_map()
        if self._cluster.oracle.lists_a_lost_copy(current):
            return
        # A disk that has lost items can cause a failover that nobody asked for.
        if any(map(self._cluster.faults.get, DISK_FAULTS)) and current.chains != self.target.chains:
            self._cluster.ask(0, self._start)
        elif self._may_kill() or any(map(self._is_left, DISK_FAULTS)):
            # The remaining faults happen while no rebalance is running.
            while not self._faults_due:
                self._draw_faults(8 * self._scenario.settings.resend_after)
        else:
            self._cluster.oracle.check_arrived(self.target)
            self.complete_at = self._cluster.now

    def _is_left(self, fault: str) -> bool:
        return self._cluster.faults[fault] < int(getattr(self._scenario, fault))

    def _draws(self, fault: str, chance: float | None = None) -> bool:
        """Say whether to cause a fault, if one of its kind is left, and count it."""
        if drawn := self._is_left(fault) and (chance is None or self._random.random() < chance):
            self._cluster.faults[fault] += 1
        return drawn

    def _may_kill(self) -> bool:
        return self._is_left("failovers") and len(self._healthy()) > 1

    def _healthy(self) -> list[str]:
        return [name for name in self._cluster.alive if name not in self._dying]

    def _draw_faults(self, within: float) -> None:
        scenario, random = self._scenario, self._random
        soon = random.uniform(0, within)
        if self._draws("stops", FAULT_CHANCE):
            self._cluster.ask(soon, self._cluster.if_accepted(Orchestrator.stop))
            resume = self._cluster.if_accepted(Orchestrator.resume)
            self._cluster.ask(4 * soon, random.choice((resume, self._retarget)))
        if self._draws("partitions", FAULT_CHANCE):
            self._cut_off(random.uniform(0, 10 * scenario.settings.resend_after))
        if self._draws("emptied_disks", FAULT_CHANCE / 2):
            self._after(soon, lambda: self._cluster.empty_disk(self._any_node()))
        if self._draws("rollbacks", FAULT_CHANCE / 2):
            self._after(soon, lambda: self._cluster.roll_back_items(self._any_node()))
        if self._may_kill() and self._draws("failovers", FAULT_CHANCE):
            victim = random.choice(self._healthy())
            self._dying.add(victim)
            # Replicas differ most when one was cut off, and was catching up as the node died.
            if self._draws("partitions"):
                self._cut_off(outage := random.uniform(0, 10 * scenario.settings.resend_after))
                soon += outage * random.uniform(0.5, 2)
            self._after(soon, partial(self._kill, victim))

    def _after(self, delay: float, fault: Callable[[], None]) -> None:
        def happen() -> None:
            self._faults_due -= 1
            fault()

        self._faults_due += 1
        self._cluster.after(delay, happen)

    def _cut_off(self, seconds: float) -> None:
        name = self._any_node()
        self._cluster.note("{} is cut off for {} s", name, round(seconds, 4))
        self._cluster.network.cut_off_until[name] = self._cluster.now + seconds

    def _any_node(self) -> str:
        return self._random.choice(list(self._cluster.alive))

    def _kill(self, victim: str) -> None:
        """A node dies, and the operator fences it at once or a little later."""
        self._cluster.kill(victim)
        self._dying.discard(victim)
        scenario, random = self._scenario, self._random
        delay = random.choice((0, random.uniform(0, 4 * scenario.settings.resend_after)))
        self._cluster.ask(delay, self._cluster.if_accepted(Orchestrator.fence, victim))
        if self._draws("readmissions"):
            self._cluster.ask(delay, self._cluster.if_accepted(Orchestrator.readmit, victim))
        self._cluster.ask(delay + random.uniform(0, 16 * scenario.latency[1]), self._retarget)

    def _start(self, core: Orchestrator) -> list[OrchestratorAction]:
        """Accept a loss only when the map shows one."""
        if lost := core.current_map().lost:
            self._cluster.oracle.loss_accepted(range(len(self.target.chains)))
        self._cluster.note("the operator starts a rebalance to {}", self.target.chains)
        return core.start(self.target, self._cluster.now, accept_loss=bool(lost))

    def _retarget(self, core: Orchestrator) -> list[OrchestratorAction]:
        shape = len(self.target.chains), self.target.replicas + 1
        self.target = random_map(self._random, *shape, list(self._cluster.alive))
        return self._start(core)
