"""The rules that a simulated rebalance must keep, judged only by what nodes answer and hold."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from placement.testing.rebalance_machine import SimulatedNode
from placement.testing.violation import Violation
from placement.vbuckets import VBucketMap

Value = bytes | None


class Foul(BaseException):
    """Ends a simulation at the first broken rule."""

    def __init__(self, rule: str, message: str) -> None:
        self.violation = Violation(rule, message)


class Referee:
    """Keeps, for each key, the values that a read may return."""

    def __init__(self, running: Mapping[str, SimulatedNode], orchestrator: str) -> None:
        self._running = running
        self._orchestrator = orchestrator
        self._allowed: defaultdict[int, dict[bytes, set[Value]]] = defaultdict(dict)
        self._ever: defaultdict[int, dict[bytes, set[Value]]] = defaultdict(dict)
        self._was_active: defaultdict[str, set[int]] = defaultdict(set)
        self._shown: VBucketMap | None = None

    def preloaded(self, vbucket: int, key: bytes, value: Value) -> None:
        self._allowed[vbucket][key], self._ever[vbucket][key] = {value}, {value}

    def attempted(self, vbucket: int, key: bytes, value: Value) -> None:
        """A write that is not known to be stored may or may not show."""
        self._allowed[vbucket].setdefault(key, {None}).add(value)
        self._ever[vbucket].setdefault(key, {None}).add(value)

    def acknowledged(self, vbucket: int, key: bytes, value: Value) -> None:
        self._allowed[vbucket][key] = {value}

    def purged(self, vbucket: int) -> None:
        """A replica that lags behind a purge is rightly emptied and filled again."""
        for values in self._ever[vbucket].values():
            values.add(None)

    def fenced(self, node: str, current: VBucketMap) -> None:
        """B7: what a failed active had not yet replicated is lost, by nobody's fault."""
        # A node that lost power as it turned active was never seen to be so, but the map has it.
        listed = (vbucket for vbucket, chain in enumerate(current.chains) if chain[0] == node)
        for vbucket in self._was_active.pop(node, set()).union(listed):
            for key, values in self._ever[vbucket].items():
                values.add(None)
                self._allowed[vbucket][key] = set(values)

    def keys(self, vbucket: int) -> list[bytes]:
        return list(self._allowed[vbucket])

    def check_read(self, node: str, vbucket: int, key: bytes, value: Value) -> None:
        allowed = self._allowed[vbucket].get(key, {None})
        if value in allowed:
            return
        if value is None:
            fault = "an acknowledged write is lost"
        else:
            fault = "a deleted key is back" if allowed == {None} else "a stale read"
        expected = " or ".join(sorted(map(repr, allowed)))
        raise Foul(
            "M11", f"{fault}: {node} has {value!r} for {key!r} in vbucket {vbucket}, not {expected}"
        )

    def check_one_active(self, node: str, vbucket: int) -> None:
        """Call whenever `node` may have turned active."""
        if not self._running[node].is_active(vbucket):
            return
        self._was_active[node].add(vbucket)
        for name, other in self.nodes():
            if name != node and other.is_active(vbucket):
                raise Foul("M7", f"{name} and {node} are both active for vbucket {vbucket}")

    def check_published(self, shown: VBucketMap, first: VBucketMap, failed_over: bool) -> None:
        """Revisions rise, and a node enters a chain only with a complete copy."""
        before, self._shown = self._shown or first, shown
        if shown.revision < before.revision:
            raise Foul("K3", f"revision {shown.revision} is published after {before.revision}")
        if not failed_over:
            for vbucket, (old, new) in enumerate(zip(before.chains, shown.chains, strict=True)):
                for node in new if new != old else ():
                    if node and node not in old:
                        self._check_complete(node, vbucket, "M11", "enters the chain of")

    def check_arrived(self, target: VBucketMap) -> None:
        """Call when the rebalance says that it is complete."""
        if self._shown is None or self._shown.chains != target.chains or self._shown.forward:
            raise Foul("M9", "the rebalance is complete, but its last map is not the new map")
        for vbucket, chain in enumerate(target.chains):
            for node in filter(None, chain):
                self._check_complete(node, vbucket, "M9", "ends the rebalance behind in")

    def disagreement(self, target: VBucketMap) -> str | None:
        """Name two copies of a vbucket that differ, if any do."""
        for vbucket, chain in enumerate(target.chains):
            for first, node in pairwise(filter(None, chain)):
                if self._running[node].contents(vbucket) != self._running[first].contents(vbucket):
                    return f"{first} and {node} hold different items in vbucket {vbucket}"
        return None

    def check_at_rest(self, target: VBucketMap) -> None:
        """Every key reads right, and no node keeps what it gave away."""
        for vbucket, chain in enumerate(target.chains):
            for name, node in self.nodes():
                if node.is_active(vbucket) != (name == chain[0]):
                    raise Foul("M7", f"{name} and the map differ on who serves vbucket {vbucket}")
                if name not in chain and node.contents(vbucket):
                    raise Foul("M11", f"{name} never dropped its old copy of vbucket {vbucket}")
                if name == chain[0]:
                    held = node.contents(vbucket)
                    for key in self._allowed[vbucket]:
                        self.check_read(name, vbucket, key, held.get(key))

    def nodes(self) -> list[tuple[str, SimulatedNode]]:
        return [named for named in self._running.items() if named[0] != self._orchestrator]

    def _check_complete(self, node: str, vbucket: int, rule: str, deed: str) -> None:
        if node in self._running:
            held = self._running[node].contents(vbucket)
            for key, values in self._ever[vbucket].items():
                if held.get(key) not in values:
                    raise Foul(rule, f"{node} {deed} vbucket {vbucket}: it lacks {key!r}")
