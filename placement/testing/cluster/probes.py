"""What a settled store must be able to do: take a write, and read with any of its fragments."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

from placement.groups.rows import GroupRow, SpaceRow
from placement.groups.shares import DiskId
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.terms import quorum_of, site_and_domain


def probe_size(view: Snapshot) -> int:
    """Return the least size that needs a group, in whichever tier."""
    return 1 + max(row.tier.inline_max for row in view.tiers.values())


def inline_size(view: Snapshot) -> int:
    """Return the greatest size that needs no group, in whichever tier."""
    return min(row.tier.inline_max for row in view.tiers.values())


def must_store(view: Snapshot) -> bool:
    """Whether a probe must be stored, whichever owner and recorded tier the store picks for it."""
    sites = {name: site_and_domain(row.instance)[0] for name, row in view.live.items()}
    pools = [
        (site, tier, {name for name in sites if sites[name] == site})
        for site in view.settings.sites
        for tier, row in view.tiers.items()
        if row.subdomains is not None and site in sites.values()
    ]
    return bool(pools) and all(_all_served(view, *pool) for pool in pools)


def _all_served(view: Snapshot, site: str, tier: str, owners: set[str]) -> bool:
    groups = writable(view, site, tier)
    ready = {group.owner for group in groups if has_room(view, group, probe_size(view))}
    if owners <= ready:
        return True
    # The others pass the write to any owner with a quorum, unless the disks are simply full.
    roomy = all(
        place.condition == "here" and view.free(disk) >= 2 * view.sizes[tier].joining
        for disk, place in view.places.items()
        if (place.site, place.row.disk.tier) == (site, tier) and not view.leaving(disk)
    )
    return roomy and bool(ready) and ready == {group.owner for group in groups}


def writable(view: Snapshot, site: str, tier: str) -> list[GroupRow]:
    """Return the active groups that have a quorum, and their tier's present settings."""
    quorum = quorum_of(view.tiers[tier].tier)
    return [
        group
        for group in view.groups.values()
        if (group.site, group.tier, group.state) == (site, tier, "active")
        and not view.is_outdated(group)
        and sum(view.condition(disk) == "here" for disk in group.members) >= quorum
    ]


def has_room(view: Snapshot, group: GroupRow, size: int) -> bool:
    """Whether an object fits the extents that a group holds, with the longest fragments allowed."""
    tier, sizes = view.tiers[group.tier].tier, view.sizes[group.tier]
    space = view.spaces.get(group.id, SpaceRow(group.id, 0))
    large, tail = divmod(size, tier.stripe_size)
    shard = -(-tail // tier.scheme.k)
    small = -(-(shard + 257 + shard // 256) // sizes.small_block)
    large += small * sizes.small_block >= sizes.large_block
    filled = Fraction(space.large + large, sizes.large_per_extent)
    filled += Fraction(space.small + small, sizes.small_per_extent)
    whole = tier.pg_size_max // tier.stripe_size // sizes.large_per_extent
    return (
        not space.closed
        and filled <= max(1, whole)
        and space.size + size <= tier.pg_size_max
        and space.large + large <= group.extents.large * sizes.large_per_extent
        and space.small + small <= group.extents.small * sizes.small_per_extent
    )


def hidden_disks(view: Snapshot) -> Iterator[set[DiskId]]:
    """Yield disks to hide, until every fragment has been one of only `k` within reach.

    Hiding or showing a disk is an event, so each set is kept close to the one before.
    """
    holdings = dict.fromkeys((view.k(row), frozenset(view.holders(row))) for row in view.stored)
    unproven = {(k, disks): set(disks) for k, disks in holdings if len(disks) > k}
    hidden: set[DiskId] = set()
    for (k, disks), left in unproven.items():
        while left:
            ranked = sorted((disk not in left, disk in hidden, disk) for disk in disks)
            hidden = (hidden | disks) - {disk for *_, disk in ranked[:k]}
            yield hidden
            for (n, held), others in unproven.items():
                if len(held - hidden) == n:
                    others &= hidden
