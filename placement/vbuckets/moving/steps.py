"""One vbucket's way from chain to chain, as pure functions of its record.

    copy, once per node of the new chain -> takeover, if the active changes -> settle -> drop

The chain changes only between the takeover and the settling, when all its nodes have caught up.
"""

from collections.abc import Collection, Iterable

from attrs import evolve

from placement.vbuckets.moving.messages import Activate, Discard, Follow, HandOver, Order
from placement.vbuckets.moving.records import MoveRecord, Nodes, Step


def without(nodes: Iterable[str], others: Collection[str]) -> Nodes:
    return tuple(node for node in dict.fromkeys(nodes) if node not in others)


def orders(move: MoveRecord, sender: str) -> dict[str, Order]:
    """Return the orders of the step under way, by addressee."""
    head = sender, move.vbucket, move.epoch
    match move.step:
        case Step.COPY:
            return {move.filling: Follow(*head, move.chain[0], move.filling in move.chain)}
        case Step.TAKEOVER:
            return {move.chain[0]: HandOver(*head, move.goal[0])}
        case Step.CREATE | Step.PROMOTE:
            return {move.chain[0]: Activate(*head, empty=move.step is Step.CREATE)}
        case Step.SETTLE:
            return {node: Follow(*head, move.chain[0], True) for node in move.chain[1:]}
        case Step.DROP:
            return dict.fromkeys(move.spares, Discard(*head))
    return {}


def lagging(move: MoveRecord, goal: Nodes, started: int) -> Nodes:
    """Return the nodes of `goal` that have yet to catch up in this rebalance, new ones first."""
    if not move.chain:
        return ()
    ready = move.ready if move.started == started else ()
    behind = [node for node in goal if node != move.chain[0] and node not in ready]
    return tuple(sorted(behind, key=move.chain.__contains__))


def copying(move: MoveRecord, node: str, started: int) -> MoveRecord:
    return evolve(
        move,
        step=Step.COPY,
        filling=node,
        spares=without((*move.spares, node), move.chain),
        ready=move.ready if move.started == started else (),
        started=started,
    )


def onward(move: MoveRecord, goal: Nodes) -> MoveRecord | None:
    """Return the next step of an idle vbucket with nobody lagging, or None if it has arrived."""
    if move.chain == goal:
        return dropping(move) if move.spares else None
    if not move.chain:
        return evolve(move, step=Step.CREATE, chain=goal[:1], spares=without(move.spares, goal[:1]))
    if move.chain[0] != goal[0]:
        return evolve(move, step=Step.TAKEOVER, goal=goal)
    return _settling(move, goal)


def finished(move: MoveRecord, succeeded: bool) -> MoveRecord:
    """Return the record once every order of its step is answered."""
    match move.step:
        case Step.COPY:
            return evolve(move, step=Step.IDLE, filling="", ready=(*move.ready, move.filling))
        case Step.TAKEOVER if succeeded:
            return _settling(move, move.goal)
        case Step.TAKEOVER:
            return evolve(move, step=Step.IDLE, goal=(), ready=without(move.ready, move.goal[:1]))
        case Step.PROMOTE:
            return evolve(move, step=Step.SETTLE)
        case Step.DROP:
            return evolve(move, step=Step.IDLE, filling="", spares=())
    return evolve(move, step=Step.IDLE)


def dropping(move: MoveRecord) -> MoveRecord:
    """Drop the spares. A copy that is given up keeps its slot until it has really stopped."""
    return evolve(move, step=Step.DROP, ready=without(move.ready, move.spares))


def fenced(move: MoveRecord, gone: Collection[str]) -> MoveRecord:
    """Return the record without the nodes in `gone`, promoting a survivor if need be (B7)."""
    left = evolve(
        move,
        chain=without(move.chain, gone),
        goal=without(move.goal, gone),
        spares=without(move.spares, gone),
        ready=without(move.ready, gone),
    )
    in_doubt = move.chain[:1] + move.goal[:1]
    if not any(node in gone for node in in_doubt):
        return evolve(left, step=Step.IDLE, filling="") if move.filling in gone else left
    # A heir may already be active, so no other node can be promoted while it lives.
    candidates = without((*in_doubt, *left.chain, *left.ready), gone)
    chain = without((*candidates[:1], *left.chain), ())
    return MoveRecord(
        move.vbucket,
        chain,
        step=Step.PROMOTE if chain else Step.IDLE,
        spares=without(left.spares, chain),
    )


def _settling(move: MoveRecord, chain: Nodes) -> MoveRecord:
    return evolve(
        move,
        step=Step.SETTLE,
        chain=chain,
        goal=(),
        spares=without((*move.chain, *move.spares), chain),
        ready=without((move.chain[0], *move.ready), chain[:1]),
    )
