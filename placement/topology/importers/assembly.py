"""Builds tiers, instances and sites from the disks that an importer found."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from attrs import evolve, frozen

from placement._util.errors import InputError
from placement._util.order import grouped, natural_key
from placement._util.text import require_small, within
from placement._util.wording import some_of
from placement.topology.hosts import bay_names, split_host
from placement.topology.tiers import Scheme, Tier, parse_scheme
from placement.topology.validation import MAX_DISKS
from placement.topology.values import Disk, Instance, Topology

TierSchemes = Scheme | str | Mapping[str, Scheme | str]
OTHER_TIERS = "*"
_PASTE_MARKS = re.compile(r"(?m)\x1b\[[0-9;?]{0,20}[mKhl]|^```\w{0,20}(?=\r?$)")


@frozen
class Imported:
    """A topology, with a sentence for each thing that was assumed, changed or left out."""

    topology: Topology
    notes: tuple[str, ...]


@frozen
class ImportedDisk:
    """A disk, its host's labels with `host` among them, and its place in the input."""

    disk: Disk
    labels: dict[str, str]
    place: str


class ImportNotes:
    """Sentences for the user, each with the things that it concerns."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def add(self, sentence: str, *subjects: str) -> None:
        self._subjects.setdefault(sentence, {}).update(dict.fromkeys(subjects))

    def __iter__(self) -> Iterator[str]:
        for sentence, subjects in self._subjects.items():
            yield f"{sentence}: {some_of(list(subjects), 10)}" if subjects else sentence


def plain_text(text: str) -> str:
    """Return the text without a byte-order mark, a terminal's colour codes or Markdown's fences."""
    require_small(len(text))
    return _PASTE_MARKS.sub("", text.removeprefix("\ufeff"))


def check_limit(number: int, what: str = "disks", limit: int = MAX_DISKS) -> None:
    if number > limit:
        raise InputError(f"the input has more {what} than the limit of {limit:,}")


def host_of(labels: Mapping[str, str]) -> tuple[str, str]:
    """Return the site and the host as they are compared: without regard to letter case."""
    return labels.get("dc", "").casefold(), labels["host"].casefold()


def assemble(
    found: Sequence[ImportedDisk], scheme: TierSchemes, sites: str | None, notes: ImportNotes
) -> Imported:
    """Group the disks by host, and split each host into as many instances as it needs."""
    if not found:
        raise InputError("; ".join(["there is no disk to import", *notes]))
    schemes = _schemes_by_tier(scheme, sorted({each.disk.tier for each in found}, key=natural_key))
    if sites is not None:
        found = [_with_site(each, sites.casefold()) for each in found]
    hosts = grouped(found, lambda each: host_of(each.labels))
    instances: list[Instance] = []
    names: set[str] = set()
    site_sizes: Counter[str] = Counter()
    several_sites = len({site for site, _ in hosts}) > 1
    for site, host in sorted(hosts, key=lambda key: tuple(map(natural_key, key))):
        labels = _agreed_labels(hosts[site, host])
        disk_sets = split_host(_with_subdomains(hosts[site, host]), schemes)
        stem = labels["host"]
        if len(disk_sets) > 1:
            notes.add("hosts with too many disks for one instance became several", stem)
        if several_sites and not host.startswith(site):
            stem = f"{labels['dc']}-{stem}"
        for number, disks in enumerate(disk_sets, 1):
            name = _unique_name(f"{stem}-{number}" if len(disk_sets) > 1 else stem, names)
            site_sizes[site] += 1
            # The nth instances of all sites form a replicaset. With one site, each is its own.
            replicaset = f"default_{site_sizes[site]}" if several_sites else name
            with within(hosts[site, host][0].place):
                instances.append(Instance(name, disks, labels, replicaset))
    if several_sites:
        notes.add("each site holds a full copy, and its groups lie within one host", *site_sizes)
    tiers = [Tier(name, tier_scheme) for name, tier_scheme in schemes.items()]
    return Imported(Topology(tiers, instances), tuple(notes))


def _unique_name(wanted: str, taken: set[str]) -> str:
    """Number a name that is taken. The first instance of host `a` and host `a-1` would clash."""
    name, suffixes = wanted, count(2)
    while name in taken:
        name = f"{wanted}.{next(suffixes)}"
    taken.add(name)
    return name


def _schemes_by_tier(scheme: TierSchemes, tiers: list[str]) -> dict[str, Scheme]:
    given = scheme if isinstance(scheme, Mapping) else {OTHER_TIERS: scheme}
    table = {tier.lower(): parse_scheme(each) for tier, each in given.items()}
    if unknown := [tier for tier in table if tier not in (*tiers, OTHER_TIERS)]:
        raise InputError(f"there is no tier {unknown[0]!r}; the tiers are {some_of(tiers)}")
    if OTHER_TIERS not in table and (bare := [tier for tier in tiers if tier not in table]):
        raise InputError(f"give a scheme for all tiers, or also for {some_of(bare)}")
    return {tier: table.get(tier) or table[OTHER_TIERS] for tier in tiers}


def _with_site(found: ImportedDisk, label: str) -> ImportedDisk:
    labels = dict(found.labels)
    if label == "host" or label not in labels:
        others = ", ".join(sorted(labels.keys() - {"host"})) or "no label but its host"
        raise InputError(f"{found.place}: {label!r} cannot name the site; the disk has {others}")
    if label != "dc" and "dc" in labels:
        raise InputError(f"{found.place}: {label!r} cannot name the site, as dc already does")
    labels["dc"] = labels.pop(label)
    return evolve(found, labels=labels)


def _agreed_labels(host: list[ImportedDisk]) -> dict[str, str]:
    first = host[0]
    for other in host:
        for label in first.labels | other.labels if other.labels != first.labels else ():
            here, there = other.labels.get(label, ""), first.labels.get(label, "")
            if here.casefold() != there.casefold():
                raise InputError(
                    f"{other.place}: host {first.labels['host']!r:.80} has {label} {here!r:.80} "
                    f"here and {there!r:.80} at {first.place}; a host is in one place"
                )
    return first.labels


def _with_subdomains(host: list[ImportedDisk]) -> list[Disk]:
    """Give each disk of a tier its own subdomain on the host, whichever instance it joins."""
    places: dict[tuple[str, ...], str] = {}
    for each in host:
        disk = each.disk
        claims = [("name", disk.name), *([("subdomain", disk.bay, disk.tier)] if disk.bay else [])]
        for claim in claims:
            if claim in places:
                raise InputError(
                    f"{each.place}: host {each.labels['host']!r:.80} already has a disk with "
                    f"{claim[0]} {claim[1]!r}, at {places[claim]}"
                )
            places[claim] = each.place
    bays: dict[str, Iterator[str]] = defaultdict(bay_names)
    disks = sorted((each.disk for each in host), key=lambda disk: natural_key(disk.name))
    for index, disk in enumerate(disks):
        if not disk.subdomain:
            free = (bay for bay in bays[disk.tier] if ("subdomain", bay, disk.tier) not in places)
            disks[index] = evolve(disk, subdomain=next(free))
    return disks
