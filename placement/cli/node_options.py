"""How the options of `stripeplan rebalance` change a map's nodes."""

from collections.abc import Sequence
from typing import Any

import attrs

from placement._util.wording import some_of
from placement.topology import InputError
from placement.vbuckets import Node
from placement.vbuckets.nodes import ZoneName


def names_in(options: list[str] | None) -> list[str]:
    return [name.strip() for argument in options or [] for name in argument.split(",")]


def edited_nodes(
    nodes: tuple[Node, ...],
    add: list[str],
    remove: list[str],
    change: list[str],
    bars: dict[str, bool],
) -> list[Node]:
    wanted = {node.name: node for node in nodes}

    def known(name: str, argument: str) -> Node:
        if name not in wanted:
            there = some_of(list(wanted), 5) or "none"
            raise InputError(f"{argument}: there is no node {name!r}; the nodes are: {there}")
        return wanted[name]

    for name, settings in _node_settings(add, nodes):
        if name in wanted:
            raise InputError(f"--add: node {name!r} is repeated; use --set to change a node")
        wanted[name] = Node(name, **settings)
    for name, settings in _node_settings(change, nodes):
        if not settings:
            raise InputError(f"--set: say what to change, as in {name},weight=2")
        wanted[name] = attrs.evolve(known(name, "--set"), **settings)
    for name, barred in bars.items():
        wanted[name] = attrs.evolve(known(name, "--bar" if barred else "--unbar"), barred=barred)
    for name in dict.fromkeys(remove):
        del wanted[known(name, "--remove").name]
    return list(wanted.values())


def with_preference_of(earlier: Sequence[Node], nodes: list[Node]) -> list[Node]:
    """Keep the preferred zone through changes of its nodes.

    A node that is new to its zone is preferred if its nearest neighbours in the map all are.
    """
    if not any(node.preferred for node in (*earlier, *nodes)):
        return nodes
    placed = {(node.name, node.zone): node.preferred for node in earlier}
    zones: dict[tuple[str, ...], bool] = {}
    for node in earlier:
        for zone in _zones_around(node):
            zones[zone] = zones.get(zone, True) and node.preferred

    def preferred(node: Node) -> bool:
        nearest = next((zones[zone] for zone in _zones_around(node) if zone in zones), False)
        return placed.get((node.name, node.zone), nearest)

    return [attrs.evolve(node, preferred=preferred(node)) for node in nodes]


def _zones_around(node: Node) -> list[tuple[str, ...]]:
    return [node.path[:depth] for depth in range(len(node.path), 0, -1)]


class _Levels(tuple[str, ...]):
    """A zone's levels, which an error message shows as they are typed."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr("/".join(self))


def parse_zone(text: str, nodes: Sequence[Node]) -> ZoneName:
    """Slashes separate levels, except in a map whose zones' names have them, as --zone makes."""
    if any("/" in node.zone for node in nodes if isinstance(node.zone, str)):
        return text or None
    return _Levels(map(str.strip, text.split("/"))) if text else None


def _node_settings(options: list[str], nodes: Sequence[Node]) -> list[tuple[str, dict[str, Any]]]:
    """Read options such as `a,b,zone=r1,weight=2`, whose settings hold for all of their names."""
    described = []
    for argument in options:
        parts = names_in([argument])
        settings: dict[str, Any] = {}
        for setting in (part for part in parts if "=" in part):
            key, value = map(str.strip, setting.split("=", 1))
            if key in settings or key not in ("zone", "weight"):
                raise InputError(f"{argument!r}: expected names, one zone= and one weight=")
            settings[key] = (
                _weight(value, argument) if key == "weight" else parse_zone(value, nodes)
            )
        if len(settings) == len(parts):
            raise InputError(f"{argument!r} names no node")
        if not all("=" in part for part in parts[len(parts) - len(settings) :]):
            raise InputError(f"{argument!r}: put names before settings, and write decimals as 1.5")
        described += [(part, settings) for part in parts if "=" not in part]
    return described


def _weight(text: str, argument: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{argument!r}: the weight {text!r} is not a number") from None
