"""What the rules derive from a description, derived again so that a slip there shows."""

from __future__ import annotations

import unicodedata
from functools import lru_cache
from typing import NamedTuple

from placement.topology.tiers import Tier
from placement.topology.values import Instance

Labels = frozenset[tuple[str, str]]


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
    small = 2 * tier.inline_max if tier.inline_max else 4096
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
