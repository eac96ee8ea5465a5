"""What the rules derive from a description, derived again so that a slip there shows."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from placement.topology.tiers import Tier
from placement.topology.values import Instance

Labels = frozenset[tuple[str, str]]
Where = tuple[str, Labels]  # A rack, a host or the like, with the label that it is a value of.
Enclosures = dict[Labels, list[Where]]
_USUAL = "region", "zone", "room", "pod", "pdu", "row", "rack", "chassis", "host"


class Sizes(NamedTuple):
    """A tier's blocks, extents and room to join a group in bytes, and its blocks per extent."""

    large_block: int
    small_block: int
    extent: int
    joining: int
    large_per_extent: int
    small_per_extent: int


@lru_cache(maxsize=1 << 8)
def sizes_of(tier: Tier) -> Sizes:
    """A large block has 4 KiB of headroom, and as much again for every 15 MiB of its shard."""
    shard = -(-tier.stripe_size // tier.scheme.k)
    large = shard + 4096 + 4096 * (shard // (15 << 20))
    small = tier.small_block
    extent = max(tier.extent_size, large, small)
    joining = 2 * (1 + tier.spare_extents) * extent
    return Sizes(large, small, extent, joining, extent // large, extent // small)


def quorum_of(tier: Tier) -> int:
    """Q1. Unless the tier says otherwise one member may miss a write, if a parity is left."""
    k, m = tier.scheme.k, tier.scheme.m
    tolerance = min(1, m - 1) if tier.write_tolerance is None else tier.write_tolerance
    return k + max(0, m - tolerance)


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def site_and_domain(instance: Instance) -> tuple[str, Labels]:
    labels = {plain(key): plain(value) for key, value in instance.failure_domain}
    dc = labels.pop("dc", None)
    prefix = f"{dc}-" if dc else ""
    return dc or "default", frozenset((key, v.removeprefix(prefix)) for key, v in labels.items())


def enclosures(domains: Collection[Labels]) -> Enclosures:
    """Return the racks and the like around each domain, outermost first, and last the domain.

    Labels nest as their values do, or else as their names usually do, with `host` innermost.
    """
    declared = [dict(domain) for domain in domains if domain]

    def distinct(*labels: str) -> int:
        return len({tuple(map(each.get, labels)) for each in declared})

    def usual(label: str) -> tuple[int, str]:
        return (_USUAL.index(label) if label in _USUAL else -1), label

    names = {label for each in declared for label in each}
    order = sorted(names, key=lambda label: (distinct(label), usual(label)))
    if any(distinct(outer, inner) > distinct(inner) for outer, inner in pairwise(order)):
        known = names <= set(_USUAL)
        order.sort(key=lambda label: usual(label) if known else label == "host")
    return {
        domain: [
            (label, frozenset(pair for pair in domain if pair[0] in order[: depth + 1]))
            if dict(domain).keys() >= set(order[: depth + 1])
            else (label, domain | {("", label)})  # It lacks a label, so it shares nothing here.
            for depth, label in enumerate(order)
        ]
        for domain in domains
    }


def limit_of(tier: Tier, label: str, innermost: bool, held_to_m: Collection[str]) -> int:
    """L6: `max_members` comes first, then `m` for the domain and for the labels held to it."""
    usual = tier.scheme.m if innermost or label in held_to_m else tier.scheme.k + tier.scheme.m
    return dict(tier.max_members).get(label, usual)


def most_members(
    places: Iterable[tuple[Hashable, list[Where]]], limits: Mapping[str, int], width: int
) -> int:
    """Count the members, up to `width`, that disks could take. The limits nest, so greed is exact.

    Each disk is given as its disk domain and what encloses that.
    """
    held: Counter[Where] = Counter()
    taken = set()
    for disk_domain, levels in places:
        if disk_domain not in taken and all(held[at] < limits[at[0]] for at in levels):
            taken.add(disk_domain)
            held.update(levels)
            if len(taken) == width:
                break
    return len(taken)
