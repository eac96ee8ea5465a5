"""The same disks under another scheme."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import evolve

from placement._util.errors import InputError, require_kind
from placement.topology.hosts import split_host
from placement.topology.tiers import Scheme, Tier, parse_scheme
from placement.topology.values import Instance, Topology


def with_scheme(topology: Topology, scheme: Scheme | str, tier: str | None = None) -> Topology:
    """Return the topology with one tier, or every tier, under `scheme`.

    An instance that would have too many disks for it (G5) becomes several in the same domain.
    A tier keeps its code if that exists for the scheme, and else takes Reed-Solomon.
    """
    wanted = parse_scheme(scheme)
    require_kind("the topology", topology, Topology)
    tiers, instances = {each.name: each for each in topology.tiers}, list(topology.instances)
    for old in topology.tiers if tier is None else [topology.tier(tier)]:
        tiers[old.name] = tier_under(old, wanted)
        instances = [part for each in instances for part in _split(each, old.name, wanted)]
    return evolve(topology, tiers=tiers.values(), instances=instances)


def tier_under(tier: Tier, scheme: Scheme) -> Tier:
    """Return the tier with another scheme, and with its own code if that exists for it."""
    try:
        return evolve(tier, scheme=scheme)
    except InputError:
        return evolve(tier, scheme=scheme, code="reed-solomon")


def _split(instance: Instance, tier: str, scheme: Scheme) -> Iterator[Instance]:
    if len(instance.disks) < 2 * scheme.width:
        yield instance
        return
    _, *extra = split_host((d for d in instance.disks if d.tier == tier), {tier: scheme}) or [[]]
    moved = {disk.name for share in extra for disk in share}
    kept = [disk for disk in instance.disks if disk.name not in moved]
    yield evolve(instance, disks=kept) if extra else instance
    for number, share in enumerate(extra, 2):
        # The name keeps its ending, which is the instance's number (P1).
        name = f"{tier}{number}.{instance.name}"
        replicaset = f"{instance.replicaset}.{tier}{number}"
        yield evolve(instance, name=name, replicaset=replicaset, disks=share)
