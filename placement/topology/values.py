"""The topology, and the values that it is made of. It checks itself when it is built."""

from collections.abc import Iterable
from functools import cached_property

from attrs import field, frozen

from placement._util.errors import InputError
from placement.topology.instances import (
    DEFAULT_TIER,
    Disk,
    DiskState,
    Instance,
    InstanceState,
    Pairs,
    plain,
    sorted_pairs,
)
from placement.topology.tiers import Tier
from placement.topology.validation import check_disks, check_instances, check_limits, check_settings

__all__ = [
    "DEFAULT_TIER",
    "Disk",
    "DiskState",
    "Instance",
    "InstanceState",
    "Pairs",
    "Topology",
    "plain",
]


def _tiers(tiers: Iterable[Tier]) -> tuple[Tier, ...]:
    return tuple(sorted(tiers, key=lambda tier: tier.name))


def _instances(instances: Iterable[Instance]) -> tuple[Instance, ...]:
    return tuple(instances)


@frozen(cache_hash=True)
class Topology:
    """A cluster. `storage_classes` maps an object's storage class to the name of its tier."""

    tiers: tuple[Tier, ...] = field(converter=_tiers)
    instances: tuple[Instance, ...] = field(converter=_instances)
    replication_factor: int | None = None
    storage_classes: Pairs = field(default=(), converter=sorted_pairs)

    def __attrs_post_init__(self) -> None:
        check_limits(self.tiers, self.instances, self.sites)
        check_settings(self.tiers, self.replication_factor, self.storage_classes)
        check_instances(self.tiers, self.instances)
        self._check_disks()

    def _check_disks(self) -> None:
        schemes = {tier.name: tier.scheme for tier in self.tiers}
        for index, instance in enumerate(self.instances):
            check_disks(instance, schemes, ("instances", index, "disks"))

    @cached_property
    def live_instances(self) -> tuple[Instance, ...]:
        """The instances that are not expelled."""
        return tuple(instance for instance in self.instances if instance.state != "expelled")

    @cached_property
    def sites(self) -> tuple[str, ...]:
        """The sites of the live instances, by name."""
        return tuple(sorted({instance.site for instance in self.live_instances}))

    def tier(self, name: str) -> Tier:
        """Return the tier of that name."""
        for tier in self.tiers:
            if tier.name == name:
                return tier
        known = ", ".join(tier.name for tier in self.tiers)
        raise InputError(f"there is no tier {name!r}; the tiers are: {known}")

    def tier_of_class(self, storage_class: str) -> Tier:
        """Return the tier that `storage_classes` names, or else the tier of the class's name."""
        table = {tier.name.casefold(): tier.name for tier in self.tiers}
        table.update((name.casefold(), tier) for name, tier in self.storage_classes)
        if storage_class.casefold() not in table:
            known = ", ".join(table)
            raise InputError(f"there is no storage class {storage_class!r}; there are: {known}")
        return self.tier(table[storage_class.casefold()])

    def instance(self, name: str) -> Instance:
        """Return the live instance of that name."""
        for instance in self.instances:
            if instance.name == name and instance.state != "expelled":
                return instance
        raise InputError(f"there is no live instance {name!r}")
