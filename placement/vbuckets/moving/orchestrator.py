"""The one party that decides where vbuckets go. It gives orders; no data passes through it (M1)."""

import math
from collections.abc import Iterable

from attrs import evolve

from placement._util.errors import InputError, require_kind, require_name
from placement.vbuckets.maps import VBucketMap
from placement.vbuckets.moving import messages, steps
from placement.vbuckets.moving.actions import OrchestratorAction, Publish, Send, Wipe
from placement.vbuckets.moving.election import elected
from placement.vbuckets.moving.heartbeats import Heartbeats
from placement.vbuckets.moving.messages import Message, Nodes
from placement.vbuckets.moving.move_table import MoveTable
from placement.vbuckets.moving.outbox import Outbox
from placement.vbuckets.moving.progress import Progress, Status, measure
from placement.vbuckets.moving.records import MoveRecord, MoveStep, ReadmissionRecord
from placement.vbuckets.moving.scheduler import MovePriority, Scheduler
from placement.vbuckets.moving.settings import DEFAULTS, Settings
from placement.vbuckets.nodes import Node, names_of
from placement.vbuckets.promotions import ActiveCounts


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
        self._table = MoveTable(first_map, saved)
        self._outbox = Outbox(settings)
        self._heartbeats = Heartbeats(name, self._table, settings.poll_every)
        self._statuses: dict[int, dict[str, messages.CopyStatus]] = {}
        self._unpublished: set[int] = set()
        self._held: dict[int, None] = {}
        """The vbuckets whose orders wait for the next map."""
        self._replan()

    @property
    def wake_at(self) -> float:
        """When `tick` is next needed. It is harmless to call it more often."""
        return min(self._outbox.wake_at, self._publish_at(), self._heartbeats.due_at)

    @property
    def status(self) -> Status:
        """Whether a rebalance is running, stopped or complete."""
        plan = self._table.plan
        if plan.running:
            return Status.RUNNING
        if self._outbox or self._held:
            return Status.SETTLING
        if plan.target is None:
            return Status.IDLE
        return Status.COMPLETE if plan.complete else Status.STOPPED

    def current_map(self) -> VBucketMap:
        """Return where the vbuckets are now: the map to make the next rebalance from."""
        return self._table.map()

    def progress(self) -> Progress:
        """Count the moves, and say which nodes they wait for and how far replicas lag (M12)."""
        return measure(self.status, self._table, self._outbox, self._heartbeats)

    def start(
        self, target: VBucketMap, now: float, *, accept_loss: bool = False
    ) -> list[OrchestratorAction]:
        """Head for `target`, in place of any rebalance under way."""
        require_kind("the new map", target, VBucketMap)
        self._table.begin(target, accept_loss)
        return self._replanned(now)

    def stop(self, now: float) -> list[OrchestratorAction]:
        """Finish the takeovers under way, drop unfinished copies and start no more (M11)."""
        self._table.change_plan(running=False)
        return self._replanned(now)

    def resume(self, now: float) -> list[OrchestratorAction]:
        """Carry on with a stopped rebalance."""
        if self._table.plan.target is None:
            raise InputError("there is no rebalance to resume; call start")
        self._table.change_plan(running=not self._table.plan.complete)
        return self._replanned(now)

    def fence(
        self, nodes: Node | str | Iterable[Node | str], now: float
    ) -> list[OrchestratorAction]:
        """Fail over from `nodes`, which you have made sure will serve no more (B7, M7).

        This ends any rebalance; make a new one from `current_map`. A vbucket whose active is gone
        serves again once each of its other copies has answered, or is fenced too (M13).
        """
        table, current = self._table, self.current_map()
        gone = names_of(nodes)
        listed = (*current.nodes, *(table.plan.target or current).nodes)
        known = {*table.plan.fenced, *(node.name for node in listed)}
        known.update(node for move in table.moves.values() for node in move.spares)
        if unknown := steps.without(gone, known):
            raise InputError(f"cannot fence {unknown[0]!r}: the cluster has no such node")
        table.change_plan(
            map=current.replace(forward=None),
            target=None,
            running=False,
            complete=False,
            fenced=steps.without((*table.plan.fenced, *gone), ()),
        )
        return self._replanned(now)

    def readmit(self, node: Node | str, now: float) -> list[OrchestratorAction]:
        """Let new maps use a fenced node. The first action is to `Wipe` it."""
        table, [name] = self._table, names_of([node])
        if name not in table.plan.fenced:
            raise InputError(f"cannot readmit {name!r}: it is not fenced")
        table.change_plan(fenced=steps.without(table.plan.fenced, [name]))
        wipe = Wipe(name, (ReadmissionRecord(name, table.revision).saved(),))
        return [wipe, *self._actions(now)]

    def receive(self, message: Message, now: float) -> list[OrchestratorAction]:
        """Take a node's answer."""
        granted: list[OrchestratorAction] = []
        match message:
            case messages.Report():
                self._take_report(message, now)
            case messages.WrongRun():
                self._outbox.learn_run(message.sender, message.run, message.vbucket)
            case messages.Inventory():
                self._take_inventory(message)
            case messages.PurgeRequest():
                granted += self._grant(message)
            case _:
                raise InputError(f"the orchestrator cannot take {message!r:.80}; it is for a node")
        return [*self._actions(now), *granted]

    def tick(self, now: float) -> list[OrchestratorAction]:
        """Let time pass: unanswered orders are sent again, and a changed map is published."""
        self._heartbeats.overdue(self._outbox.repeat_overdue(now))
        return [*self._actions(now), *self._heartbeats.sends(now)]

    def _take_report(self, report: messages.Report, now: float) -> None:
        table, vbucket, node = self._table, report.vbucket, report.sender
        order = self._outbox.order(vbucket, node)
        if not order or order.epoch != report.epoch:
            return
        self._outbox.answered(vbucket, node, now)
        self._heartbeats.heard_from(node, report.run)
        move = table.move(vbucket)
        if move.step is MoveStep.SURVEY and isinstance(report, messages.CopyStatus):
            self._take_status(move, report)
        elif isinstance(report, messages.CopyStatus) and not report.active and node in move.chain:
            self._take(steps.copy_lost(move, node, table.revision[1] + 1))
        elif vbucket not in self._outbox:
            self._take(steps.finished(move, report.succeeded))

    def _take_status(self, move: MoveRecord, status: messages.CopyStatus) -> None:
        answers = self._statuses.setdefault(move.vbucket, {})
        answers[status.sender] = status
        if status.active or move.vbucket not in self._outbox:
            places, may_lose = self._table.places, self._table.may_lose(move)
            self._take(elected(move, answers, self._actives, places, may_lose))

    def _take_inventory(self, inventory: messages.Inventory) -> None:
        table = self._table
        self._outbox.learn_run(inventory.sender, inventory.run, inventory.vbucket)
        node, failed_at = inventory.sender, table.revision[1] + 1
        missing = self._heartbeats.take(inventory)
        damaged = {v: steps.copy_lost(table.move(v), node, failed_at) for v in missing}
        # An active that the first release stored was never told its chain.
        for move in (table.move(v) for v in inventory.without_quorum if 0 <= v < table.count):
            if move.quorum_set and move.chain[:1] == (node,) and move.rev <= inventory.revision[1]:
                damaged.setdefault(move.vbucket, steps.not_joining(move))
        if damaged:
            self._replan(damaged)

    def _grant(self, request: messages.PurgeRequest) -> list[Send]:
        """Allow a purge as far as every copy has come, so that none misses a delete (M13)."""
        if not 0 <= request.vbucket < self._table.count:
            return []
        move, gapless = self._table.move(request.vbucket), dict(request.followers)
        others = steps.without((*move.chain, *move.spares), [request.sender])
        upto = min([request.upto, *(gapless.get(node, 0) for node in others)])
        grant = messages.PurgeGrant(self._name, request.vbucket, request.epoch, upto)
        return [Send(request.sender, grant)] if upto else []

    def _replanned(self, now: float) -> list[OrchestratorAction]:
        self._replan()
        self._outbox.keep_only(self._table.nodes())
        return self._actions(now)

    def _replan(self, damaged: dict[int, MoveRecord] | None = None) -> None:
        """Bring every vbucket in line with the plan. A restart does this again from the start."""
        table, plan = self._table, self._table.plan
        self._scheduler = Scheduler(self._settings.backfills_per_node)
        self._plan_unpublished = True
        self._published_at = -math.inf
        for move in self._after_failures(damaged or {}):
            goal = table.goal(move)
            is_wanted = plan.running or move.filling in goal[len(move.chain) :]
            if move.step is MoveStep.COPY and not (is_wanted and move.started == plan.started):
                move = table.put(steps.dropping(move))
            if move.joining and move.step is not MoveStep.TAKEOVER and {*move.joining} != {*goal}:
                move = table.put(steps.not_joining(move), move.step is not MoveStep.CREATE)
            if move.step is MoveStep.IDLE and move.released:
                move = evolve(move, released=False)  # The active may have died since.
            if move.filling:
                self._scheduler.hold(move.vbucket, move.chain[0], move.filling)
            for node in self._lagging(move):
                if node not in move.chain and node != move.filling:
                    self._scheduler.backlog.update((move.chain[0], node))
            self._give_orders(move)

    def _after_failures(self, damaged: dict[int, MoveRecord]) -> list[MoveRecord]:
        """Record the fenced nodes' and the `damaged` vbuckets' losses, and return all vbuckets."""
        table = self._table
        gone, failed_at = set(table.plan.fenced), table.revision[1] + 1
        moves = [table.move(vbucket) for vbucket in range(table.count)]
        for move in moves:
            if gone and not gone.isdisjoint(
                (*move.chain, *move.spares, *move.refill, *move.joining)
            ):
                damaged[move.vbucket] = steps.fenced(move, gone, failed_at)
            elif move.step is MoveStep.PROMOTE and move.promotion is None:
                # The first release promoted without a survey.
                damaged[move.vbucket] = steps.surveying(move, failed_at)
        without_active = {
            v: move.chain
            for v, move in damaged.items()
            if move.chain and move.chain[:1] != moves[v].chain[:1]
        }
        kept = (
            move.chain[0] for move in moves if move.chain and move.vbucket not in without_active
        )
        self._actives = ActiveCounts((table.plan.target or table.plan.map).nodes, kept)
        for vbucket, likely in self._actives.spread(without_active).items():
            chain = steps.without((likely, *without_active[vbucket]), ())
            damaged[vbucket] = evolve(damaged[vbucket], chain=chain)
        for vbucket, left in damaged.items():
            move = moves[vbucket]
            is_new = left.epoch != move.epoch or left.step != move.step or steps.sets_quorum(left)
            moves[vbucket] = table.put(left, is_new)
        return moves

    def _take(self, move: MoveRecord) -> None:
        """Record a new step and give its orders."""
        before = self._table.move(move.vbucket)
        if move.chain != before.chain:
            self._unpublished.add(move.vbucket)
            self._actives.counts.subtract(before.chain[:1])
            self._actives.counts.update(move.chain[:1])
        if not move.filling:
            self._scheduler.release(move.vbucket)
        self._give_orders(self._table.put(move))

    def _give_orders(self, move: MoveRecord) -> None:
        """Order the step under way or, if there is none, find the next."""
        vbucket = move.vbucket
        self._held.pop(vbucket, None)
        self._statuses.pop(vbucket, None)
        orders = steps.orders(move, self._name)
        # A copy is dropped or filled again only after a map without it is out.
        empties = move.step is MoveStep.DROP or move.filling in move.refill
        if orders and empties and vbucket in self._unpublished:
            self._held[vbucket] = None
        self._outbox.replace(vbucket, {} if vbucket in self._held else orders)
        if orders:
            return
        if move.step is not MoveStep.IDLE:
            self._take(steps.finished(move, True))
        elif move.chain and not move.quorum_set:
            self._take(evolve(move, step=MoveStep.QUORUM))
        elif behind := self._lagging(move):
            self._scheduler.enqueue(vbucket, move.chain[0], behind[0], self._rank(move))
        elif following := steps.next_step(move, self._table.goal(move)):
            self._take(following)

    def _lagging(self, move: MoveRecord) -> Nodes:
        """Return the nodes that must catch up: in a rebalance all, and otherwise the refills."""
        plan = self._table.plan
        behind = steps.lagging(move, self._table.goal(move), plan.started)
        return behind if plan.running else steps.without(behind, move.chain)

    def _rank(self, move: MoveRecord) -> MovePriority:
        goal = self._table.goal(move)
        if move.chain == goal:
            return MovePriority.UNMOVED
        if move.ready and move.started == self._table.plan.started:
            return MovePriority.BEGUN
        return MovePriority.NEW_REPLICAS if move.chain[0] == goal[0] else MovePriority.NEW_ACTIVE

    def _publish_at(self) -> float:
        # Making a map takes time for each vbucket, so changes are gathered while moves run.
        if not (self._plan_unpublished or self._unpublished):
            return math.inf
        if self._plan_unpublished or not self._outbox:
            return -math.inf
        return self._published_at + self._settings.publish_every

    def _actions(self, now: float) -> list[OrchestratorAction]:
        table = self._table
        for vbucket in self._scheduler.admit():
            move, started = table.move(vbucket), table.plan.started
            node = self._lagging(move)[0]
            if node not in move.chain:
                self._scheduler.backlog.subtract((move.chain[0], node))
            self._take(steps.copying(move, node, started))
        if table.plan.running and not (self._outbox or self._held):
            table.change_plan(running=False, complete=True)
            self._scheduler = Scheduler(self._settings.backfills_per_node)  # Frees its tables.
            self._plan_unpublished = True

        actions: list[OrchestratorAction] = [*table.saves()]
        if self._publish_at() <= now:
            actions.append(Publish(table.map()))
            self._published_at, self._plan_unpublished = now, False
            self._unpublished.clear()
            for vbucket in list(self._held):
                self._give_orders(table.move(vbucket))
        self._heartbeats.begin(now)
        return [*actions, *self._outbox.sends(now)]
