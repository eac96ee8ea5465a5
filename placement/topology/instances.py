"""Disks and instances. Each checks its own fields when it is built."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, get_args

from attrs import Factory, field, frozen

from placement._util.errors import InputError, require_name, require_one_of, require_whole
from placement._util.sizes import parse_size

DiskState = Literal["active", "draining", "maintenance", "failed", "unreachable"]
InstanceState = Literal["online", "offline", "expelled"]
Pairs = tuple[tuple[str, str], ...]

DEFAULT_SITE = "default"
DEFAULT_TIER = "standard"
MAX_LABELS = 16
_DISK_STATES = get_args(DiskState)
_NUMBERED = re.compile(r"(.+)_([0-9]+)")


def plain(label: str) -> str:
    """Normalise a label for comparison, so that two spellings of a host count as one host."""
    return unicodedata.normalize("NFKC", label).strip().casefold()


def sorted_pairs(pairs: Mapping[str, str] | Iterable[tuple[str, str]]) -> Pairs:
    items = pairs.items() if isinstance(pairs, Mapping) else pairs
    return tuple(sorted(((key, value) for key, value in items), key=lambda pair: str(pair[0])))


@frozen
class Disk:
    """One disk. `size` and `used` are bytes, or text such as `8TiB`."""

    name: str
    size: int = field(converter=parse_size)
    subdomain: str = ""
    tier: str = DEFAULT_TIER
    used: int = field(default=0, converter=parse_size)
    state: DiskState = "active"

    def __attrs_post_init__(self) -> None:
        require_name("name", self.name)
        require_name("tier", self.tier)
        if self.subdomain != "":
            require_name("subdomain", self.subdomain)
        require_whole("size", self.size, 1)
        require_whole("used", self.used, 0, self.size)
        require_one_of("state", self.state, _DISK_STATES)

    @property
    def bay(self) -> str:
        """The subdomain as it is compared: without regard to letter case."""
        return plain(self.subdomain)


def _disks(disks: Iterable[Disk]) -> tuple[Disk, ...]:
    return tuple(disks)


def _replicaset_in_name(instance: Instance) -> str:
    match = _NUMBERED.fullmatch(str(instance.name))
    return match[1] if match else instance.name


@frozen
class Instance:
    """One storage server process. `default_1_2` is number 2 of replicaset `default_1`."""

    name: str
    disks: tuple[Disk, ...] = field(default=(), converter=_disks)
    failure_domain: Pairs = field(default=(), converter=sorted_pairs)
    replicaset: str = Factory(_replicaset_in_name, takes_self=True)
    state: InstanceState = "online"

    def __attrs_post_init__(self) -> None:
        require_name("name", self.name)
        require_name("replicaset", self.replicaset)
        require_one_of("state", self.state, get_args(InstanceState))
        for label, value in self.failure_domain:
            require_name("failure_domain", label)
            require_name("failure_domain", value)
        if len(self.labels) < len(self.failure_domain):
            raise InputError(
                f"instance {self.name!r} gives one label twice; labels ignore letter case",
                ("failure_domain",),
            )
        if len(self.failure_domain) > MAX_LABELS:
            raise InputError(
                f"instance {self.name!r} has more than {MAX_LABELS} labels", ("failure_domain",)
            )

    @property
    def labels(self) -> dict[str, str]:
        """The declared labels in lower case, `dc` among them."""
        return {plain(label): plain(value) for label, value in self.failure_domain}

    @cached_property
    def site(self) -> str:
        """The `dc` label, or `default`."""
        return self.labels.get("dc", DEFAULT_SITE)

    @cached_property
    def domain(self) -> Pairs:
        """The instance domain: the labels without `dc`, their values without a `<dc>-` prefix."""
        labels = self.labels
        prefix = f"{labels.pop('dc')}-" if "dc" in labels else ""
        return tuple(sorted((label, value.removeprefix(prefix)) for label, value in labels.items()))

    @cached_property
    def number(self) -> int | None:
        """The digits after the last `_` of the name."""
        match = _NUMBERED.fullmatch(self.name)
        return int(match[2]) if match else None
