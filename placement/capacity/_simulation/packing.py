"""How many bytes of objects a group's extents hold."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping

from attrs import frozen

from placement._util.errors import InputError
from placement._util.sizes import format_size, parse_size
from placement.groups.blocks import Geometry
from placement.topology.tiers import Tier

ObjectSize = int | str | Mapping[int | str, float] | None
Mix = tuple[tuple[int, float], ...]  # Sizes, and each one's share of the number of objects.
GROUPS_FILLED = 60
STEPS_PER_GROUP = 500  # Small objects are written several at a time, to keep to about this many.
REFILLED_GROUPS = 4
DRAWING_ERROR = 0.005  # Taken off for a mix, as only so many groups of it are filled.


def stripes_in(tier: Tier, extents: int) -> int:
    """Return the stripes in a group that has filled `extents` extents on each member."""
    most = max(1, tier.pg_size_max // tier.stripe_size)
    return min(most, extents * (tier.extent_bytes // tier.large_block))


def unwritable_extents(tier: Tier) -> int:
    """Return how many of a disk's last extents large objects never reach.

    The last group on the disk holds them for small blocks until it is sealed (S3).
    """
    return 1 + tier.spare_extents


def object_bytes(tier: Tier, raw: float) -> int:
    """Return the bytes of whole stripes in full groups that take `raw` bytes of disks."""
    stripes = stripes_in(tier, tier.member_bytes // tier.extent_bytes)
    return int(raw * stripes * tier.stripe_size // (tier.member_bytes * tier.scheme.width))


def parse_mix(object_size: ObjectSize) -> Mix:
    """Return one size, or sizes with their weights, as a mix. It is empty for `None`."""
    if object_size is None:
        return ()
    given = object_size if isinstance(object_size, Mapping) else {object_size: 1}
    if not given or not all(
        isinstance(w, int | float) and 0 < w < math.inf for w in given.values()
    ):
        raise InputError(f"each object size needs a share above 0, not {object_size!r:.80}")
    mix = sorted((parse_size(size), each / sum(given.values())) for size, each in given.items())
    if mix[0][0] < 1:
        raise InputError(f"an object size must be at least 1 byte, not {mix[0][0]}")
    return tuple(mix)


@frozen
class Packing:
    """Objects of some sizes in a tier's groups.

    `density` compares their bytes in full groups' extents with those of whole stripes. A disk's
    last `loose_extents` may be too few for one. If all have one size, each takes `object_extents`.
    Each owner's last groups may keep `open_extents` unwritten on each member.
    """

    density: float = 1
    loose_extents: int = 0
    object_extents: float = 0
    open_extents: int = 0

    def left_of(self, extents: float) -> int:
        """Return how many of a disk's extents to count as too few for one more object.

        Objects of one size leave the remainder. Open groups shift that, so it is taken to be at
        least its mean. Smaller objects can bring every disk to just below the largest.
        """
        if each := self.object_extents:
            return math.ceil(max(each / 2, extents % each))
        return self.loose_extents


WHOLE_STRIPES = Packing()


def packing(tier: Tier, mix: Mix) -> Packing:
    """Fill some groups with the mix. Inline objects take no space on disks and are left out."""
    if not mix:
        return WHOLE_STRIPES
    if (largest := mix[-1][0]) > tier.pg_size_max:
        raise InputError(
            f"an object of {format_size(largest)} is larger than the pg_size_max of tier "
            f"{tier.name!r}, {format_size(tier.pg_size_max)}"
        )
    if largest <= tier.inline_max:
        raise InputError(
            f"objects of {format_size(largest)} are within the inline_max of tier {tier.name!r} "
            "and take no space in groups"
        )
    sizes, whole = Geometry(tier), tier.member_bytes // tier.extent_bytes
    stored = [(size, share) for size, share in mix if size > tier.inline_max]
    usual = stripes_in(tier, whole) * tier.stripe_size / whole
    density = _bytes_per_extent(sizes, stored) / usual * (1 - DRAWING_ERROR * (len(stored) > 1))
    each = largest / (density * usual) if len(stored) == 1 else 0
    needs, first = sizes.extents(*sizes.blocks(largest)), unwritable_extents(tier)
    # An open group keeps the first extents of the class that is not written. Objects of several
    # extents can also leave its spare ones unwritten, and the owner's next group empty.
    unwritten = 3 * first if needs.large > 1 else max(2, first)
    return Packing(density, needs.total, each, unwritten)


def _bytes_per_extent(sizes: Geometry, mix: list[tuple[int, float]]) -> float:
    """Write objects in a seeded order: to a sealed group's tails (S6), or else the active group."""
    steps, weights, room = [], [], sizes.left(0, 0, 0)
    for size, share in mix:
        large, small = sizes.blocks(size)
        count = max(1, room // (STEPS_PER_GROUP * (room - sizes.left(size, large, small))))
        steps.append((count * size, count * large, count * small))
        weights.append(share / count)
    draw, most = random.Random(0), sizes.tier.pg_size_max
    sealed: list[list[int]] = []  # Bytes, and the blocks of each class that are still unwritten.
    active, extents = (0, 0, 0), 0
    while len(sealed) < GROUPS_FILLED:
        for size, large, small in draw.choices(steps, weights, k=10):
            for tails in sealed[-REFILLED_GROUPS:]:
                if large <= tails[1] and small <= tails[2] and tails[0] + size <= most:
                    tails[:] = tails[0] + size, tails[1] - large, tails[2] - small
                    break
            else:
                grown = active[0] + size, active[1] + large, active[2] + small
                if active[0] and sizes.left(*grown) < 0:
                    ends = sizes.to_extent_ends(*active[1:])
                    sealed.append([active[0], ends[0] - active[1], ends[1] - active[2]])
                    extents, grown = extents + sizes.extents(*ends).total, (size, large, small)
                active = grown
    return sum(tails[0] for tails in sealed) / extents
