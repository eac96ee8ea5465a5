"""The servers that a map is spread over."""

import math
from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real

import attrs

from placement.topology.errors import InputError
from placement.topology.order import natural_key
from placement.vbuckets.limits import MAX_NODES


def _plain_number(weight: float) -> float:
    """Turn numpy's numbers and fractions into ones that JSON can hold."""
    if isinstance(weight, bool) or not isinstance(weight, Real):
        return weight
    return int(weight) if isinstance(weight, Integral) else float(weight)


@attrs.frozen
class Node:
    """A server. One without a `zone` is a zone of its own; one of `weight` 0 is drained."""

    name: str
    zone: str | None = None
    weight: float = attrs.field(default=1, converter=_plain_number)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a node's name must be text and not empty, not {self.name!r}")
        if self.zone is not None and not (isinstance(self.zone, str) and self.zone):
            raise InputError(
                f"node {self.name!r}: a zone must be text and not empty, not {self.zone!r}"
            )
        if type(self.weight) not in (int, float) or not -math.inf < self.weight < math.inf:
            raise InputError(
                f"node {self.name!r}: a weight must be a finite number, not {self.weight!r}"
            )
        if self.weight < 0:
            raise InputError(
                f"node {self.name!r} has a negative weight ({self.weight}); use 0 to drain it"
            )


def in_order(nodes: Iterable[Node | str]) -> tuple[Node, ...]:
    """Sort nodes by name, `node-2` before `node-10`. A bare name stands for `Node(name)`."""
    if isinstance(nodes, str):
        raise InputError(f"expected a list of nodes, not the text {nodes!r}")
    listed = [node if isinstance(node, Node) else Node(node) for node in nodes]
    if len(listed) > MAX_NODES:
        raise InputError(f"{len(listed):,} nodes are more than the limit of {MAX_NODES:,}")
    for name, count in Counter(node.name for node in listed).items():
        if count > 1:
            raise InputError(f"node {name!r} is repeated; list each node once")
    return tuple(sorted(listed, key=lambda node: natural_key(node.name)))
