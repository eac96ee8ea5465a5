"""Each rack's, domain's, instance's and disk's share of a pool's members (C8).

Shares follow weights. One that would pass a bound is clamped to it, and the difference goes to the
others by weight. All arithmetic is in whole numbers, so that every machine gets the same result.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from attrs import define

from placement.groups.planning.limits import Limits, rounds
from placement.groups.planning.pool import DiskSlot, Domain, Enclosure, InstanceSlot, Pool

ONE = 1 << 32  # A share of one member in one group.
ROUNDING = ONE >> 16  # The most by which a share may be off.
_LEVEL_BITS = 96
Path = tuple["ShareNode", ...]


@define(eq=False, repr=False)
class ShareNode:
    """A part of a pool. Over one group of each owner it gets `share / ONE` members on average.

    `unit` is the share that means a member in every group.
    """

    part: Enclosure | InstanceSlot | DiskSlot
    unit: int
    weight: int
    least: int
    most: int
    children: Sequence[ShareNode] = ()
    share: int = 0

    def admits(self, members: int, rounding: int) -> bool:
        """Whether a group may have so many members here: the average, rounded down or up."""
        return abs(members * self.unit - self.share) + rounding < self.unit

    def paths(self, above: Path = ()) -> Iterator[tuple[DiskSlot, Path]]:
        """Yield each disk below this node, with the nodes on the way down to its own."""
        for child in self.children:
            if isinstance(child.part, DiskSlot):
                yield child.part, (*above, child)
            else:
                yield from child.paths((*above, child))


def spread_shares(
    pool: Pool, limits: Limits, weights: Sequence[int], owners: Sequence[InstanceSlot] = ()
) -> ShareNode:
    """Return the tree of a spread pool. Each of the `owners` gets at least its own member 0."""
    unit, owning = max(1, len(owners)) * ONE, set(owners)
    least, most = rounds(pool, limits)

    def build(at: Enclosure, in_rounds: bool) -> ShareNode:
        if isinstance(at, Domain):
            children = [_instance(each, weights, unit, each in owning) for each in at.instances]
            floor = max(least[at] * unit * in_rounds, sum(child.least for child in children))
            return ShareNode(at, unit, _weight(children), floor, most[at] * unit, children)
        limit = (limits[at.level] if at.parent else pool.tier.scheme.width) * unit
        children = [build(child, in_rounds) for child in at.children]
        floor = min(limit, sum(child.least for child in children))
        if floor < sum(child.least for child in children):  # The limit comes before the rounds.
            children = [build(child, False) for child in at.children]
        ceiling = min(limit, sum(child.most for child in children))
        return ShareNode(at, unit, _weight(children), floor, ceiling, children)

    root = build(pool.root, True)
    _divide(root, pool.tier.scheme.width * unit)
    return root


def instance_shares(owner: InstanceSlot, width: int, weights: Sequence[int]) -> ShareNode:
    """Return the tree of one instance that holds whole groups."""
    node = _instance(owner, weights, ONE, False)
    _divide(node, width * ONE)
    return node


def _instance(part: InstanceSlot, weights: Sequence[int], unit: int, owns: bool) -> ShareNode:
    disks = [ShareNode(slot, unit, weights[slot.index] or 1, 0, unit) for slot in part.slots]
    return ShareNode(part, unit, _weight(disks), ONE * owns, len(disks) * unit, disks)


def _weight(nodes: Sequence[ShareNode]) -> int:
    return sum([node.weight for node in nodes])


def _divide(node: ShareNode, share: int) -> None:
    node.share, children = share, node.children
    if isinstance(node.part, Domain):
        _take_turns(node)
    amounts = _amounts_adding_up_to(share, children) if children[1:] else [share]
    for child, amount in zip(children, amounts, strict=True):
        if child.children:
            _divide(child, amount)
        else:
            child.share = amount


def _take_turns(domain: ShareNode) -> None:
    """L3: no instance gets another member of a group before the domain's others have as many."""
    members, sizes = domain.share // domain.unit, [len(each.children) for each in domain.children]
    turns = 0
    while turns < max(sizes) and sum(min(size, turns + 1) for size in sizes) <= members:
        turns += 1
    for child, size in zip(domain.children, sizes, strict=True):
        child.least = max(child.least, min(size, turns) * domain.unit)
        child.most = min(size, turns + 1) * domain.unit


def _amount(node: ShareNode, level: int) -> int:
    """Return a node's share if each unit of weight gets `level`, as far as the bounds allow."""
    # A host's instances may each be lifted to their own member 0, which the whole pool pays for.
    if node.most > node.unit or (node.least and not isinstance(node.part, InstanceSlot)):
        amount = sum([_amount(child, level) for child in node.children])
    else:
        amount = node.weight * level >> _LEVEL_BITS
    return node.least if amount < node.least else node.most if amount > node.most else amount


def _amounts_adding_up_to(total: int, nodes: Sequence[ShareNode]) -> list[int]:
    level = (total << _LEVEL_BITS) // _weight(nodes)
    low, high = 0, (total + 1) << _LEVEL_BITS
    while True:
        amounts = [_amount(node, level) for node in nodes]
        rest = total - sum(amounts)
        if abs(rest) <= ROUNDING or high - low <= 1:
            break
        low, high = (level, high) if rest > 0 else (low, level)
        level = min(2 * level + 1, (low + high) // 2)
    # What rounding left over is shared out equally, so that equal nodes stay equal.
    while rest:
        bounds = [node.most if rest > 0 else node.least for node in nodes]
        movable = [i for i, bound in enumerate(bounds) if amounts[i] != bound]
        movable = [i for i in movable if amounts[i]] or movable
        for done, i in enumerate(movable):
            step = min(-(-abs(rest) // (len(movable) - done)), abs(bounds[i] - amounts[i]))
            amounts[i] += step if rest > 0 else -step
            rest -= step if rest > 0 else -step
    return amounts


def can_exchange(counts: dict[ShareNode, int], out: Path, into: Path, rounding: int = 0) -> bool:
    """Whether a group with these counts may move a member from one path's end to another's.

    A share that is within `rounding` of whole members is taken to be just so many.
    """
    return all(
        old is new
        or (old.admits(counts[old] - 1, rounding) and new.admits(counts.get(new, 0) + 1, rounding))
        for old, new in zip(out, into, strict=True)
    )
