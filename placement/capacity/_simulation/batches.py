"""To bound the work on a large pool, one turn of an owner places several identical groups."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import eq

from placement._util.errors import InputError
from placement.groups.planning.pool import Pool
from placement.topology.tiers import Scheme

MAX_GROUPS = 20_000_000
# Batches are used once both of these limits are passed.
SINGLY_PLACED_MEMBERS = 300_000
SINGLY_PLACED_GROUPS_PER_DISK = 250
# A coarse simulation also uses them once both of these lower limits are passed.
COARSE_MEMBERS = 600_000
COARSE_MEMBERS_PER_DISK = 40


def batch_size(pool: Pool, room: int, *, coarse: int) -> int:
    """Return the number of groups in a batch, for a pool with `room` bytes free. It is often 1.

    If `coarse` is above 1, the coarse limit on members is divided by it.
    """
    tier, disks, width = pool.tier, len(pool.slots), pool.tier.scheme.width
    groups = room // (tier.member_bytes * width)
    turns = max(SINGLY_PLACED_MEMBERS // width, SINGLY_PLACED_GROUPS_PER_DISK * disks)
    if coarse:
        turns = min(turns, max(COARSE_MEMBERS // coarse, COARSE_MEMBERS_PER_DISK * disks) // width)
    elif groups > MAX_GROUPS:
        raise InputError(
            f"tier {tier.name!r} would hold {groups:,} groups on site {pool.site!r}, and "
            f"the limit is {MAX_GROUPS:,}; check the disks' sizes, or raise pg_size_max"
        )
    return 1 + groups // turns


def sets_with_stand_ins(scheme: Scheme, slots: Sequence[int], planned: Sequence[int]) -> int:
    """Count the sets of `m + 1` members of a group that have a stand-in among them."""
    kept = sum(map(eq, slots, planned))
    return math.comb(scheme.width, scheme.m + 1) - math.comb(kept, scheme.m + 1)
