"""The rules that concern a topology as a whole. A check raises `InputError` for a broken one."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from placement._util.errors import InputError, require_name, require_whole
from placement.topology.instances import Instance, Pairs
from placement.topology.tiers import Scheme, Tier

MAX_DISKS = 50_000
MAX_TIERS = 64
MAX_SITES = 64


def _first_repeat(keys: Iterable[tuple[int, Hashable]]) -> tuple[int, int] | None:
    seen: dict[Hashable, int] = {}
    for index, key in keys:
        if seen.setdefault(key, index) != index:
            return seen[key], index
    return None


def check_limits(
    tiers: Sequence[Tier], instances: Sequence[Instance], sites: Sequence[str]
) -> None:
    for key, what, count, limit in (
        ("tiers", "tiers", len(tiers), MAX_TIERS),
        ("instances", "instances", len(instances), MAX_DISKS),
        ("instances", "disks", sum(len(each.disks) for each in instances), MAX_DISKS),
        ("instances", "sites", len(sites), MAX_SITES),
    ):
        if not count:
            raise InputError(f"the topology has no {what} in service; add at least one", (key,))
        if count > limit:
            raise InputError(f"the topology has {count:,} {what}; the limit is {limit:,}", (key,))


def check_settings(
    tiers: Sequence[Tier], replication_factor: int | None, storage_classes: Pairs
) -> None:
    if replication_factor is not None:
        require_whole("replication_factor", replication_factor, 1, MAX_DISKS)
    names = [tier.name for tier in tiers]
    if repeat := _first_repeat(enumerate(map(str.casefold, names))):
        name = names[repeat[1]]
        raise InputError(f"tier {name!r} is given twice", ("tiers", name))
    for storage_class, tier in storage_classes:
        require_name("storage_classes", storage_class)
        if tier not in names:
            raise InputError(
                f"storage class {storage_class!r} names tier {tier!r}, which is not under tiers",
                ("storage_classes", storage_class),
            )
    classes = [name for name, _ in storage_classes]
    if repeat := _first_repeat(enumerate(map(str.casefold, classes))):
        name = classes[repeat[1]]
        raise InputError(f"storage class {name!r} is given twice", ("storage_classes", name))


def check_instances(tiers: Sequence[Tier], instances: Sequence[Instance]) -> None:
    live = [index for index, instance in enumerate(instances) if instance.state != "expelled"]
    if repeat := _first_repeat((index, instances[index].name) for index in live):
        raise InputError(
            f"instance {instances[repeat[1]].name!r} is given twice; "
            "a name is free again only once its instance is expelled",
            ("instances", repeat[1], "name"),
        )
    positions = [(each.site, each.replicaset, each.number) for each in instances]
    if repeat := _first_repeat((index, positions[index]) for index in live):
        first, second = (instances[index] for index in repeat)
        raise InputError(
            f"instances {first.name!r} and {second.name!r} take the same position in replicaset "
            f"{first.replicaset!r}; end their names with different numbers, such as _1 and _2",
            ("instances", repeat[1], "name"),
        )
    for tier in tiers:
        _check_limited_labels(tier, instances)


def _check_limited_labels(tier: Tier, instances: Sequence[Instance]) -> None:
    """A misspelt label would limit nothing, and nobody would notice."""
    labels = {label for each in instances for label, _ in each.domain} if tier.max_members else ()
    for label, _ in tier.max_members:
        if label not in labels:
            raise InputError(
                f"max_members of tier {tier.name!r} names {label!r}, which is no instance's label "
                f"within a site; there are: {', '.join(sorted(labels)) or 'none'}",
                ("tiers", tier.name, "max_members"),
            )


def check_disks(
    instance: Instance, schemes: dict[str, Scheme], path: tuple[str | int, ...]
) -> None:
    disks, where = instance.disks, f"instance {instance.name!r}"
    if repeat := _first_repeat(enumerate(disk.name for disk in disks)):
        name = disks[repeat[1]].name
        raise InputError(f"{where} has two disks named {name!r}", (*path, repeat[1], "name"))
    counts = Counter(disk.tier for disk in disks)
    for index, disk in enumerate(disks):
        if disk.tier not in schemes:
            raise InputError(
                f"disk {disk.name!r} of {where} is in tier {disk.tier!r}, which is not under "
                f"tiers ({', '.join(schemes)})",
                (*path, index, "tier"),
            )
        if counts[disk.tier] >= 2 * schemes[disk.tier].width:  # G5
            raise InputError(_too_many(where, counts[disk.tier], disk.tier, schemes), path)
        if not disk.subdomain and counts[disk.tier] > 1:
            raise InputError(
                f"disk {disk.name!r} of {where} needs a subdomain, such as its bay, because the "
                f"instance has several disks in tier {disk.tier!r}",
                (*path, index),
            )
    if repeat := _first_repeat(enumerate((disk.tier, disk.bay) for disk in disks)):
        first, second = (disks[index] for index in repeat)
        raise InputError(
            f"disks {first.name!r} and {second.name!r} of {where} share subdomain "
            f"{second.subdomain!r}; give each disk of a tier its own",
            (*path, repeat[1], "subdomain"),
        )


def _too_many(where: str, count: int, tier: str, schemes: dict[str, Scheme]) -> str:
    scheme = schemes[tier]
    parts = count // scheme.width
    each = str(count // parts) + (f" or {count // parts + 1}" if count % parts else "")
    return (
        f"{where} has {count} disks in tier {tier!r}, and {scheme} allows at most "
        f"{2 * scheme.width - 1}; split them into {parts} instances of {each} disks"
    )
