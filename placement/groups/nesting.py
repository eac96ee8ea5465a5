"""How labels nest. Whatever encloses instance domains, be it a room or a zone, is a rack here."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from placement.topology.values import Pairs

_OUTERMOST_FIRST = ("region", "zone", "room", "pod", "pdu", "row", "rack", "chassis", "host")


def rack_paths(domains: Sequence[Pairs]) -> list[tuple[int, ...]]:
    """Number the racks around each domain, outermost first. No two racks share a number."""
    labelled = [dict(domain) for domain in domains]
    order = _nesting_order(labelled)
    numbers: dict[Hashable, int] = {}
    levels = []
    for depth, label in enumerate(order, 1):
        # A domain that lacks the label shares that rack with nobody.
        racks = [
            (depth, *map(labels.get, order[:depth]), None if label in labels else index)
            for index, labels in enumerate(labelled)
        ]
        if len(set(racks)) < len(domains):
            levels.append([numbers.setdefault(rack, len(numbers)) for rack in racks])
    return [tuple(level[index] for level in levels) for index in range(len(domains))]


def _nesting_order(labelled: Sequence[dict[str, str]]) -> list[str]:
    names = {name for labels in labelled for name in labels}
    if names.issubset(_OUTERMOST_FIRST):
        return sorted(names, key=_OUTERMOST_FIRST.index)
    values = {name: len({labels.get(name) for labels in labelled}) for name in names}
    return sorted(names, key=lambda name: (name == "host", values[name], name))
