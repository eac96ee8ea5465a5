"""The orchestrator's records, and the map that they add up to."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from attrs import evolve

from placement._util.errors import InputError
from placement.vbuckets.chains import Chain
from placement.vbuckets.maps import VBucketMap
from placement.vbuckets.moving.actions import Save
from placement.vbuckets.moving.messages import Epoch, Nodes
from placement.vbuckets.moving.records import (
    MoveRecord,
    MoveStep,
    PlanRecord,
    holders,
    loaded,
)
from placement.vbuckets.moving.steps import without
from placement.vbuckets.nodes import BARRED, ORDINARY


class MoveTable:
    """Every change takes the next revision, so epochs and maps keep rising across restarts."""

    def __init__(self, first: VBucketMap, saved: Iterable[str]) -> None:
        records: list[Any] = loaded(saved, PlanRecord, MoveRecord)
        plans = [record for record in records if isinstance(record, PlanRecord)]
        if len(plans) != bool(records):
            raise InputError("the saved records must hold one plan: pass the last text of each key")
        self.plan = plans[0] if plans else PlanRecord(first.rev, first.replace(forward=None))
        self.moves: dict[int, MoveRecord] = {
            record.vbucket: record for record in records if isinstance(record, MoveRecord)
        }
        self.count = len(self.plan.map.chains)
        if self.plan.target and len(self.plan.target.chains) != self.count:
            raise InputError("the saved plan's two maps have different numbers of vbuckets")
        for move in self.moves.values():
            move.require_coherent(self.count)
        self._rev: int = max(record.rev for record in (self.plan, *records))
        self._unsaved: dict[int | None, PlanRecord | MoveRecord] = {}
        self._is_plan_saved = bool(plans)
        self._by_node: defaultdict[str, set[int]] | None = None

    @property
    def revision(self) -> Epoch:
        return self.plan.map.rev_epoch, self._rev

    def move(self, vbucket: int) -> MoveRecord:
        return self.moves.get(vbucket) or MoveRecord(vbucket, holders(self.plan.map, vbucket))

    @property
    def places(self) -> int:
        """The length of a full chain, holes included."""
        plan = self.plan
        return (plan.target if plan.target and plan.complete else plan.map).replicas + 1

    def moves_with(self, node: str) -> list[MoveRecord]:
        """Return the vbuckets of which `node` may hold a copy."""
        if self._by_node is None:
            self._by_node = defaultdict(set)
            for vbucket in range(self.count):
                self._index(self.move(vbucket))
        return [self.move(vbucket) for vbucket in sorted(self._by_node.get(node, ()))]

    def nodes(self) -> list[str]:
        """Return the nodes of the plan's maps and of the present chains that are not fenced."""
        plan = self.plan
        old = () if plan.complete else plan.map.nodes
        listed = (*old, *(plan.target.nodes if plan.target else ()))
        # A failover may promote a copy that was made for an earlier plan.
        moves = () if plan.complete else self.moves.values()
        used = (node for move in moves if move.failed_at for node in move.chain)
        return list(without((*(node.name for node in listed), *used), plan.fenced))

    def goal(self, move: MoveRecord) -> Nodes:
        """Return the running rebalance's chain, or else the present one with its refills."""
        plan = self.plan
        wanted = holders(plan.target, move.vbucket) if plan.target and plan.running else ()
        if not move.chain:
            return wanted if self.may_lose(move) else ()
        if wanted:
            return wanted
        goal = (*move.chain, *move.refill)[: max(self.places, len(move.chain))]
        return self._led_by_an_unbarred_node(goal) if move.failed_at > plan.started else goal

    def _led_by_an_unbarred_node(self, chain: Nodes) -> Nodes:
        """A failover promotes a barred node if it is the furthest. That node then hands over."""
        ranks = {node.name: node.rank for node in (self.plan.target or self.plan.map).nodes}
        if ranks.get(chain[0]) != BARRED:
            return chain
        return without((min(chain, key=lambda node: ranks.get(node, ORDINARY)), *chain), ())

    def may_lose(self, move: MoveRecord) -> bool:
        """Whether the running rebalance was told to accept the loss, after the vbucket failed."""
        return self.plan.running and move.failed_at <= self.plan.loss_accepted_at

    def put(self, move: MoveRecord, new_step: bool = True) -> MoveRecord:
        if not self._is_plan_saved:
            self._unsaved[None], self._is_plan_saved = self.plan, True
        self._rev += 1
        epoch = self.revision if new_step else move.epoch
        move = evolve(move, rev=self._rev, epoch=epoch)
        self._index(move)
        self.moves[move.vbucket] = self._unsaved[move.vbucket] = move
        return move

    def _index(self, move: MoveRecord) -> None:
        if self._by_node is not None:
            before, nodes = self.move(move.vbucket), (*move.chain, *move.spares)
            for node in nodes:
                self._by_node[node].add(move.vbucket)
            for node in {*before.chain, *before.spares}.difference(nodes):
                self._by_node[node].remove(move.vbucket)
                if not self._by_node[node]:
                    del self._by_node[node]

    def change_plan(self, **changes: Any) -> None:
        self._rev += 1
        self.plan = self._unsaved[None] = evolve(self.plan, rev=self._rev, **changes)

    def begin(self, target: VBucketMap, accept_loss: bool) -> None:
        """Make `target` the plan, unless it would lose data or revive a fenced node."""
        current = self.map().replace(forward=None)
        if len(target.chains) != self.count:
            raise InputError(
                f"the new map has {len(target.chains):,} vbuckets, the cluster {self.count:,}"
            )
        lost, fenced = set(current.lost), set(self.plan.fenced)
        for vbucket in range(self.count):
            goal = holders(target, vbucket)
            if not goal and current.chains[vbucket][0]:
                raise InputError(
                    f"the new map gives vbucket {vbucket} no node, which would lose it"
                )
            if goal and vbucket in lost and not accept_loss:
                raise InputError(
                    f"vbucket {vbucket} was lost in a failover; pass accept_loss=True to make it "
                    "anew, empty"
                )
            if not fenced.isdisjoint(goal):
                raise InputError(
                    f"the new map uses {min(fenced.intersection(goal))!r}, which is fenced; "
                    "leave it out, or call readmit"
                )
        started = self._rev + 1
        self.change_plan(
            map=current,
            target=target,
            started=started,
            running=True,
            complete=False,
            loss_accepted_at=started if accept_loss else 0,
        )

    def saves(self) -> list[Save]:
        """Return the changes since the last call, in the order in which they began."""
        saves = [record.saved() for record in self._unsaved.values()]
        self._unsaved.clear()
        return saves

    def map(self) -> VBucketMap:
        plan, moves = self.plan, self.moves.values()
        base = plan.target if plan.target and plan.complete else plan.map
        width = max(base.replicas + 1, max((len(move.chain) for move in moves), default=0))
        chains: list[Chain] = list(base.chains)
        for move in moves:
            chains[move.vbucket] = move.chain
        heading = plan.running or any(move.step is MoveStep.TAKEOVER for move in moves)
        target = plan.target if heading else None
        nodes = {node.name: node for node in (*base.nodes, *(target.nodes if target else ()))}
        if plan.target and not plan.complete:
            used = {node for move in moves for node in move.chain}
            nodes |= {node.name: node for node in plan.target.nodes if node.name in used}
        return VBucketMap(
            [chain + (None,) * (width - len(chain)) for chain in chains],
            forward=target.chains if target else None,
            rev=self._rev,
            rev_epoch=plan.map.rev_epoch,
            next_replicas=base.next_replicas,
            other_keys=base.other_keys or plan.map.other_keys,
            nodes=[node for name, node in nodes.items() if name not in plan.fenced],
            lost=[*plan.map.lost, *(move.vbucket for move in moves if not move.chain)],
        )
