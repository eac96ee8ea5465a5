"""The rules that a simulated rebalance must keep, judged by what nodes answer and store."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from placement.testing.migration.history import Value, WriteHistory
from placement.testing.migration.node import SimulatedNode
from placement.testing.violation import Violation
from placement.vbuckets import VBucketMap
from placement.vbuckets.moving import Message
from placement.vbuckets.moving.messages import Discard, Epoch, Follow, Report

ORCHESTRATOR = "(orchestrator)"


class RuleBrokenError(BaseException):
    """Ends a simulation at the first broken rule. A node's `except Exception` lets it pass."""

    def __init__(self, rule: str, message: str) -> None:
        self.violation = Violation(rule, message)


class MigrationOracle:
    """Knows which copies are complete, and what each has stored.

    A copy is complete if it is in the first map, has been active, or has reported that it caught
    up. It stays so until it is given up or its disk is lost. When a disk is lost, every write that
    some other complete copy has stored must still be there, or a later write of the same key (B7).
    """

    def __init__(self, first: VBucketMap) -> None:
        self.running: dict[str, Any] = {}
        self.history = [WriteHistory(filter(None, chain)) for chain in first.chains]
        self.safe_writes = 0
        self._complete = [set(filter(None, chain)) for chain in first.chains]
        self._emptied: set[tuple[str, int]] = set()
        """The copies that vanished with a disk, and have not been filled again."""
        self._follow_orders: set[tuple[str, int, Epoch]] = set()
        self._published, self._has_published = first, False

    def sent(self, sender: str, to: str, message: Message) -> None:
        """Check each order to drop a copy, and each report that a copy has caught up."""
        if isinstance(message, Discard):
            self._check_given_up(to, message.vbucket)
        elif isinstance(message, Follow):
            self._follow_orders.add((to, message.vbucket, message.epoch))
        elif (
            type(message) is Report
            and (sender, message.vbucket, message.epoch) in self._follow_orders
        ):
            self._now_complete(sender, message.vbucket, "M9", "says that it has caught up in")

    def move_stored(self, text: str) -> None:
        """Follow a vbucket's chain as the orchestrator stores it, before it is published."""
        move = json.loads(text)
        vbucket, failing_over = move["vbucket"], move["step"] in ("survey", "promote")
        history = self.history[vbucket]
        if not history.safe.chain_stored(move["chain"], failing_over):
            return
        term = history.safe.of_term(history.safe.term)
        for key, number in term.safe.items():
            # Half of an even chain is enough: no minority can lose the write.
            if 2 * len(lacking := history.lacking(term, key, number)) > len(term.nodes):
                moved = f"vbucket {vbucket} has a new chain, and a safe write of {key!r:.60}"
                raise RuleBrokenError("M14", f"{moved} {_not_on(lacking)}")

    def disk_lost(self, node: str, vbuckets: Iterable[int] | None = None) -> None:
        """Forget the node's copies. Only what no other complete copy has stored may now be lost."""
        for vbucket in range(len(self._complete)) if vbuckets is None else vbuckets:
            complete = self._complete[vbucket]
            if node in complete or self.history[vbucket].held_by(node):
                complete.discard(node)
                self._emptied.add((node, vbucket))
            self.history[vbucket].safe.disk_lost(node)
            self.history[vbucket].forget(node)
            self.history[vbucket].keep_only_what_is_on(complete)

    def loss_accepted(self, vbuckets: Iterable[int]) -> None:
        """Allow the loss of those `vbuckets` that really have no complete copy."""
        for vbucket in vbuckets:
            if not self._complete[vbucket]:
                self.history[vbucket].lose_all()

    def lists_a_lost_copy(self, current: VBucketMap) -> bool:
        """Whether the map still lists a copy that vanished with its disk."""
        return any(node in current.chains[vbucket] for node, vbucket in self._emptied)

    def check_dropped(self, node: str, vbucket: int) -> None:
        if node in self._complete[vbucket] and node in self._published.chains[vbucket]:
            raise RuleBrokenError(
                "M13", f"{node} empties its copy of vbucket {vbucket}, and is in its chain"
            )
        self._complete[vbucket].discard(node)
        self.history[vbucket].forget(node)

    def check_read(self, node: str, vbucket: int, key: bytes, value: Value) -> None:
        history = self.history[vbucket]
        rule, write, allowed = "M11", "an acknowledged write", history.allowed(key)
        if (since_safe := history.since_safe(key)) and value not in since_safe:
            rule, write, allowed = "M14", "a safe write", since_safe
        if value in allowed:
            return
        if value is None:
            fault = f"{write} is lost"
        else:
            fault = "a deleted key is back" if allowed == {None} else "a stale read"
        found = f"{node} has {value!r:.60} for {key!r:.60} in vbucket {vbucket}"
        expected = " or ".join(sorted(f"{each!r:.60}" for each in allowed))
        raise RuleBrokenError(rule, f"{fault}: {found}, not {expected}")

    def check_node(self, node: str, vbucket: int) -> None:
        """Call after each event that may have concerned the node's copy."""
        process = self.running[node]
        if process.is_active(vbucket):
            self._check_one_active(node, vbucket)
        if self.history[vbucket].unclaimed[node] and hasattr(process, "safe_seqno"):
            self._check_safe(node, vbucket, process.safe_seqno(vbucket))

    def _check_safe(self, node: str, vbucket: int, upto: int) -> None:
        history = self.history[vbucket]
        for write in history.called_safe(node, upto):
            term = history.safe.of_term(write.term)
            if not term.holds:
                continue
            lacking = history.lacking(term, write.key, write.number)
            if 2 * len(lacking) >= len(term.nodes):
                claim = f"{node} calls a write of {write.key!r:.60} in vbucket {vbucket} safe"
                raise RuleBrokenError("M14", f"{claim}, and it {_not_on(lacking)}")
            self.safe_writes += write.number > history.safe.oldest_readable(write.key)
            term.safe[write.key] = max(term.safe.get(write.key, 0), write.number)

    def _check_one_active(self, node: str, vbucket: int) -> None:
        if node not in self._complete[vbucket]:
            self._now_complete(node, vbucket, "M13", "turns active for")
        for name, other in self.running.items():
            if name not in (node, ORCHESTRATOR) and other.is_active(vbucket):
                raise RuleBrokenError(
                    "M7", f"{name} and {node} are both active for vbucket {vbucket}"
                )

    def check_published(self, shown: VBucketMap) -> None:
        """Revisions rise, and a node enters a chain only with a complete copy."""
        before, self._published, self._has_published = self._published, shown, True
        if shown.revision < before.revision:
            raise RuleBrokenError(
                "K3", f"revision {shown.revision} is published after {before.revision}"
            )
        for vbucket, (old, new) in enumerate(zip(before.chains, shown.chains, strict=True)):
            for node in new if new != old else ():
                # A lost disk takes time to notice, so `lists_a_lost_copy` covers those.
                if node and node not in old and (node, vbucket) not in self._emptied:
                    self._check_complete(node, vbucket, "M13", "enters the chain of")

    def check_arrived(self, target: VBucketMap) -> None:
        """Call when the rebalance says that it is complete."""
        if (
            not self._has_published
            or self._published.chains != target.chains
            or self._published.forward
        ):
            raise RuleBrokenError(
                "M9", "the rebalance is complete, but its last map is not the new map"
            )
        for vbucket, chain in enumerate(target.chains):
            for node in filter(None, chain):
                self._check_complete(node, vbucket, "M9", "ends the rebalance behind in")

    def disagreement(self, target: VBucketMap) -> str | None:
        """Name two copies of a vbucket that differ, if any do."""
        for vbucket, chain in enumerate(target.chains):
            for first, node in pairwise(filter(None, chain)):
                if difference := self.difference(first, node, vbucket):
                    return difference
        return None

    def difference(self, first: str, second: str, vbucket: int) -> str | None:
        if self.running[first].contents(vbucket) == self.running[second].contents(vbucket):
            return None
        return f"{first} and {second} hold different items in vbucket {vbucket}"

    def check_at_rest(self, target: VBucketMap) -> None:
        """Every key reads right, and no node keeps what it gave away."""
        for vbucket, chain in enumerate(target.chains):
            for name, node in self.nodes():
                if node.is_active(vbucket) != (name == chain[0]):
                    raise RuleBrokenError(
                        "M7", f"{name} and the map differ on who serves vbucket {vbucket}"
                    )
                if name not in chain and node.contents(vbucket):
                    raise RuleBrokenError(
                        "M11", f"{name} never dropped its old copy of vbucket {vbucket}"
                    )
                if name == chain[0]:
                    held = node.contents(vbucket)
                    for key in self.history[vbucket].written_keys():
                        self.check_read(name, vbucket, key, held.get(key))

    def nodes(self) -> list[tuple[str, SimulatedNode]]:
        return [named for named in self.running.items() if named[0] != ORCHESTRATOR]

    def _check_given_up(self, node: str, vbucket: int) -> None:
        """An order to drop a copy cannot be called back, so the chain must have all of it first."""
        complete, writes = self._complete[vbucket], self.history[vbucket]
        if node not in complete:
            return
        for other in filter(None, self._published.chains[vbucket]):
            if other == node:
                raise RuleBrokenError(
                    "M11", f"{node} is told to drop vbucket {vbucket}, and is in its chain"
                )
            if (key := writes.never_reached(node, other)) is not None:
                raise RuleBrokenError(
                    "M13",
                    f"{node} is told to drop vbucket {vbucket}, and {other} lacks {key!r:.60}",
                )
        complete.remove(node)
        writes.keep_only_what_is_on(complete)

    def _now_complete(self, node: str, vbucket: int, rule: str, event: str) -> None:
        self._check_complete(node, vbucket, rule, event)
        self._complete[vbucket].add(node)
        self.history[vbucket].safe.without_copy.discard(node)
        self._emptied.discard((node, vbucket))

    def _check_complete(self, node: str, vbucket: int, rule: str, event: str) -> None:
        writes, process = self.history[vbucket], self.running.get(node)
        held = process.contents(vbucket) if process else writes.held_by(node)
        for key in self.history[vbucket].written_keys():
            if held.get(key) not in writes.allowed_on_a_copy(key):
                raise RuleBrokenError(
                    rule, f"{node} {event} vbucket {vbucket}: it lacks {key!r:.60}"
                )


def _not_on(nodes: Iterable[str]) -> str:
    return f"is not on the disk of {' or '.join(nodes)}: it never came there, or was not flushed"
