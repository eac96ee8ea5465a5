"""The one party that decides where vbuckets go. It gives orders; no data passes through it (M1)."""

import math
from collections.abc import Iterable

from placement.topology.errors import InputError, require_kind, require_name
from placement.vbuckets.maps import VBucketMap
from placement.vbuckets.moving import steps
from placement.vbuckets.moving.actions import OrchestratorAction, Publish, Send, Wipe
from placement.vbuckets.moving.ledger import Ledger
from placement.vbuckets.moving.messages import Message, Order, Report
from placement.vbuckets.moving.progress import Progress, Status, measure
from placement.vbuckets.moving.records import MoveRecord, ReadmissionRecord, Step
from placement.vbuckets.moving.scheduler import Rank, Scheduler
from placement.vbuckets.moving.settings import DEFAULTS, Settings
from placement.vbuckets.moving.timers import Timers
from placement.vbuckets.nodes import Node, names_of


class Orchestrator:
    """A cluster's rebalances and failovers. Run one at a time, and make a new one at every start.

    `saved` holds the texts of its `Save` actions; `first_map` counts only while there are none.
    A new cluster starts from `VBucketMap.empty`. Nodes send their answers to `name`.
    """

    def __init__(
        self,
        first_map: VBucketMap,
        saved: Iterable[str] = (),
        *,
        name: str = "orchestrator",
        settings: Settings = DEFAULTS,
    ) -> None:
        require_kind("the first map", first_map, VBucketMap)
        require_kind("settings", settings, Settings)
        require_name("the orchestrator's name", name)
        self._name = name
        self._settings = settings
        self._ledger = Ledger(first_map, saved)
        self._timers: Timers[int] = Timers()
        self._unanswered: dict[int, dict[str, Order]] = {}
        self._to_send: dict[int, None] = {}
        self._unpublished: set[int] = set()
        self._drops_held: dict[int, None] = {}
        self._replan()

    @property
    def wake_at(self) -> float:
        """When `tick` is next needed, or infinity. It is harmless to call it more often."""
        return min(self._timers.earliest(), self._publish_at())

    @property
    def status(self) -> Status:
        """Whether a rebalance is running, stopped or complete."""
        plan = self._ledger.plan
        if plan.running:
            return Status.RUNNING
        if self._unanswered:
            return Status.SETTLING
        if plan.target is None:
            return Status.IDLE
        return Status.COMPLETE if plan.complete else Status.STOPPED

    def current_map(self) -> VBucketMap:
        """Return where the vbuckets are now: the map to make the next rebalance from."""
        return self._ledger.map()

    def progress(self) -> Progress:
        """Count the moves done, running and waiting, in all and per node (M12)."""
        return measure(self.status, self._ledger.plan, self._ledger.moves)

    def start(
        self, target: VBucketMap, now: float, *, accept_loss: bool = False
    ) -> list[OrchestratorAction]:
        """Head for `target`, in place of any rebalance under way."""
        require_kind("the new map", target, VBucketMap)
        self._ledger.begin(target, accept_loss)
        return self._replanned(now)

    def stop(self, now: float) -> list[OrchestratorAction]:
        """Finish the takeovers under way, drop unfinished copies and start no more (M11)."""
        self._ledger.change_plan(running=False)
        return self._replanned(now)

    def resume(self, now: float) -> list[OrchestratorAction]:
        """Carry on with a stopped rebalance."""
        if self._ledger.plan.target is None:
            raise InputError("there is no rebalance to resume; call start")
        self._ledger.change_plan(running=not self._ledger.plan.complete)
        return self._replanned(now)

    def fence(
        self, nodes: Node | str | Iterable[Node | str], now: float
    ) -> list[OrchestratorAction]:
        """Fail over from `nodes`, which you have made sure will serve no more (B7, M7).

        This ends any rebalance; make a new one from `current_map`.
        """
        ledger, current = self._ledger, self.current_map()
        gone = names_of(nodes)
        listed = (*current.nodes, *(ledger.plan.target or current).nodes)
        known = {*ledger.plan.fenced, *(node.name for node in listed)}
        known.update(node for move in ledger.moves.values() for node in move.spares)
        if unknown := steps.without(gone, known):
            raise InputError(f"cannot fence {unknown[0]!r}: the cluster has no such node")
        ledger.change_plan(
            map=current.replace(forward=None),
            target=None,
            running=False,
            complete=False,
            fenced=steps.without((*ledger.plan.fenced, *gone), ()),
        )
        return self._replanned(now)

    def readmit(self, node: Node | str, now: float) -> list[OrchestratorAction]:
        """Let new maps use a fenced node. The first action is to `Wipe` it."""
        ledger, [name] = self._ledger, names_of([node])
        if name not in ledger.plan.fenced:
            raise InputError(f"cannot readmit {name!r}: it is not fenced")
        ledger.change_plan(fenced=steps.without(ledger.plan.fenced, [name]))
        wipe = Wipe(name, (ReadmissionRecord(name, ledger.revision).saved(),))
        return [wipe, *self._actions(now)]

    def receive(self, message: Message, now: float) -> list[OrchestratorAction]:
        """Take a node's answer."""
        if not isinstance(message, Report):
            raise InputError(f"the orchestrator cannot take {message!r:.80}; it is for a node")
        unanswered = self._unanswered.get(message.vbucket, {})
        order = unanswered.get(message.sender)
        if order and order.epoch == message.epoch:
            del unanswered[message.sender]
            if not unanswered:
                move = self._ledger.move(message.vbucket)
                self._take(steps.finished(move, message.succeeded))
        return self._actions(now)

    def tick(self, now: float) -> list[OrchestratorAction]:
        """Let time pass: unanswered orders are sent again, and a changed map is published."""
        self._to_send.update(dict.fromkeys(self._timers.due(now)))
        return self._actions(now)

    def _replanned(self, now: float) -> list[OrchestratorAction]:
        self._replan()
        return self._actions(now)

    def _replan(self) -> None:
        """Bring every vbucket in line with the plan. A restart repeats this, so it may be cut."""
        ledger, plan = self._ledger, self._ledger.plan
        self._scheduler = Scheduler(self._settings.backfills_per_node)
        self._plan_unpublished = True
        self._published_at = -math.inf
        gone = set(plan.fenced)
        for vbucket in range(ledger.count):
            move = ledger.move(vbucket)
            if gone and not gone.isdisjoint((*move.chain, *move.spares)):
                left = steps.fenced(move, gone)
                move = ledger.put(left, new_step=left.epoch != move.epoch or left.step != move.step)
            if move.step is Step.COPY and not (plan.running and move.started == plan.started):
                move = ledger.put(steps.dropping(move))
            if move.filling:
                self._scheduler.hold(vbucket, move.chain[0], move.filling)
            for node in steps.lagging(move, ledger.goal(move), plan.started):
                if node not in move.chain and node != move.filling:
                    self._scheduler.backlog.update((move.chain[0], node))
            self._pursue(move)

    def _take(self, move: MoveRecord) -> None:
        """Record a new step and pursue it."""
        if move.chain != self._ledger.move(move.vbucket).chain:
            self._unpublished.add(move.vbucket)
        if not move.filling:
            self._scheduler.release(move.vbucket)
        self._pursue(self._ledger.put(move))

    def _pursue(self, move: MoveRecord) -> None:
        """Order the step under way or, if there is none, find the next."""
        vbucket, plan = move.vbucket, self._ledger.plan
        self._drops_held.pop(vbucket, None)
        if orders := steps.orders(move, self._name):
            self._unanswered[vbucket] = orders
            self._to_send[vbucket] = None
            return
        self._unanswered.pop(vbucket, None)
        self._timers.cancel(vbucket)
        goal = self._ledger.goal(move)
        if move.step is not Step.IDLE:
            self._take(steps.finished(move, True))
        elif plan.running and (behind := steps.lagging(move, goal, plan.started)):
            self._scheduler.enqueue(vbucket, move.chain[0], behind[0], self._rank(move))
        elif following := steps.onward(move, goal):
            self._take(following)

    def _rank(self, move: MoveRecord) -> Rank:
        goal = self._ledger.goal(move)
        if move.chain == goal:
            return Rank.UNMOVED
        if move.ready and move.started == self._ledger.plan.started:
            return Rank.BEGUN
        return Rank.NEW_REPLICAS if move.chain[0] == goal[0] else Rank.NEW_ACTIVE

    def _publish_at(self) -> float:
        # A map costs as much as it is long, so changes are gathered while other work goes on.
        if not (self._plan_unpublished or self._unpublished):
            return math.inf
        if self._plan_unpublished or len(self._unanswered) == len(self._drops_held):
            return -math.inf
        return self._published_at + self._settings.publish_every

    def _actions(self, now: float) -> list[OrchestratorAction]:
        ledger = self._ledger
        for vbucket in self._scheduler.admit():
            move, started = ledger.move(vbucket), ledger.plan.started
            node = steps.lagging(move, ledger.goal(move), started)[0]
            if node not in move.chain:
                self._scheduler.backlog.subtract((move.chain[0], node))
            self._take(steps.copying(move, node, started))
        if ledger.plan.running and not self._unanswered:
            ledger.change_plan(running=False, complete=True)
            self._plan_unpublished = True

        # A copy is dropped only after a map without it is out.
        for vbucket in self._to_send:
            if vbucket in self._unpublished and ledger.move(vbucket).step is Step.DROP:
                self._drops_held[vbucket] = None
        actions: list[OrchestratorAction] = [*ledger.saves()]
        if self._publish_at() <= now:
            actions.append(Publish(ledger.map()))
            self._published_at, self._plan_unpublished = now, False
            self._to_send |= self._drops_held
            self._drops_held.clear()
            self._unpublished.clear()
        for vbucket in self._to_send:
            if vbucket in self._unanswered and vbucket not in self._drops_held:
                actions += [Send(*addressed) for addressed in self._unanswered[vbucket].items()]
                self._timers.set(vbucket, now + self._settings.resend_after)
        self._to_send.clear()
        return actions
