"""The JSON of `ceph osd tree` and `ceph osd df tree`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from placement.topology.errors import InputError, require_name
from placement.topology.importers.assembly import (
    Found,
    Imported,
    Notes,
    Schemes,
    assemble,
    require_few,
)
from placement.topology.sizes import KIB, TIB
from placement.topology.text import require_small, within
from placement.topology.validation import MAX_DISKS
from placement.topology.values import DEFAULT_TIER, MAX_LABELS, Disk, DiskState

Node = dict[str, Any]
_HOW = "save the output of `ceph osd tree -f json` or `ceph osd df tree -f json`"
# By whether the OSD is up, and whether Ceph still places data on it.
_STATES: dict[tuple[bool, bool], tuple[DiskState, str]] = {
    (True, True): ("active", ""),
    (True, False): ("draining", "up, but out or of weight 0"),
    (False, True): ("unreachable", "down but in"),
    (False, False): ("failed", "down and out, or destroyed"),
}


def import_ceph(text: str, scheme: Schemes, *, sites: str | None = None) -> Imported:
    """Import a Ceph cluster. Device classes become tiers, and CRUSH buckets become labels.

    `scheme` is one for all tiers, or a mapping by tier with `"*"` for the others.
    `sites` names a bucket type whose buckets are sites, each with a full copy of the data.
    """
    notes = Notes()
    document = _parse(text)
    nodes = _nodes(document, "nodes", notes)
    if nodes and all(_is_osd(node) for node in nodes.values()):
        raise InputError(f"the OSDs have no hosts; {_HOW}")
    parents = _parents(nodes, notes)
    found = []
    for node in (_nodes(document, "stray", notes) | nodes).values():
        if _is_osd(node):
            with within(node["name"]):
                if node["id"] not in parents or node["id"] not in nodes:
                    notes.add("left out, being in no CRUSH bucket (stray)", node["name"])
                elif disk := _disk(node, notes):
                    labels = _labels(list(_ancestors(node, parents)), notes)
                    found.append(Found(disk, labels, node["name"]))
    roots = dict.fromkeys(each.labels["root"] for each in found if "root" in each.labels)
    if len(roots) > 1:
        notes.add("these CRUSH roots are planned together, as values of the label root", *roots)
    else:
        for each in found:
            each.labels.pop("root", None)
    return assemble(found, scheme, "datacenter" if sites == "dc" else sites, notes)


def _is_osd(node: Node) -> bool:
    """CRUSH numbers devices from 0 up, and buckets from -1 down."""
    return bool(node["id"] >= 0)


def _parse(text: str) -> Node:
    require_small(len(text))
    require_few(text.count("{") + text.count("["), "JSON objects and lists", 10 * MAX_DISKS)
    try:
        document = json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{place}: not JSON ({error.msg}); {_HOW}") from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError(f"the JSON nests too deeply or has a huge number; {_HOW}") from None
    if not isinstance(document, dict) or "nodes" not in document:
        raise InputError(f"the JSON has no 'nodes'; {_HOW}")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> Node:
    node = dict(pairs)
    if len(node) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"the key {key!r:.80} is given twice in one object")
    return node


def _nodes(document: Node, key: str, notes: Notes) -> dict[int, Node]:
    listed = document.get(key, [])
    if not isinstance(listed, list):
        raise InputError(f"{key!r} must be a list; {_HOW}")
    require_few(len(listed), "OSDs and buckets", 3 * MAX_DISKS)
    nodes: dict[int, Node] = {}
    for index, node in enumerate(listed):
        with within(f"{key}[{index}]"):
            if not isinstance(node, dict) or type(node.get("id")) is not int:
                raise InputError("expected an object with a whole number as its id")
            require_name("name", node.get("name"))
            require_name("type", node.get("type"))
            # Ceph lists a node again under each bucket that links to it.
            if (first := nodes.setdefault(node["id"], node))["name"] != node["name"]:
                raise InputError(f"{node['name']} has the same id as {first['name']}")
    require_few(sum(_is_osd(node) for node in nodes.values()))
    shadows = [node for node in nodes.values() if "~" in node["name"] and not _is_osd(node)]
    for shadow in shadows:
        notes.add("left out the shadow buckets, which repeat the tree by class", shadow["name"])
        del nodes[shadow["id"]]
    return nodes


def _parents(nodes: dict[int, Node], notes: Notes) -> dict[int, Node]:
    parents: dict[int, Node] = {}
    for bucket in nodes.values():
        children = bucket.get("children", [])
        if not isinstance(children, list) or any(type(child) is not int for child in children):
            raise InputError(f"{bucket['name']}: children must be a list of ids")
        if not children and not _is_osd(bucket):
            notes.add("left out, being empty", f"{bucket['type']} {bucket['name']}")
        for child in dict.fromkeys(children):
            if child not in nodes:
                notes.add("left out, being named by a bucket but not listed", f"id {child}")
            elif parents.setdefault(child, bucket) is not bucket:
                notes.add("in several buckets, and kept in the first", nodes[child]["name"])
    return parents


def _ancestors(node: Node, parents: dict[int, Node]) -> Iterator[Node]:
    for _ in range(MAX_LABELS):
        node = parents[node["id"]]
        yield node
        if node["id"] not in parents:
            return
    raise InputError(f"its buckets form a loop, or nest deeper than {MAX_LABELS} levels")


def _labels(buckets: list[Node], notes: Notes) -> dict[str, str]:
    """Name the host and what holds it. `buckets` run from the OSD's parent up to its root."""
    kinds = [bucket["type"].casefold() for bucket in buckets]
    host = kinds.index("host") if "host" in kinds else 0
    if "host" not in kinds:
        notes.add("taken for one host, as no host bucket holds its OSDs", buckets[0]["name"])
    for bucket in buckets[:host]:
        notes.add("buckets inside a host give no label", bucket["name"])
    labels = {"host": buckets[host]["name"]}
    for kind, bucket in zip(kinds[host + 1 :], buckets[host + 1 :], strict=True):
        if kind == "dc":
            notes.add("the bucket type dc became the label datacenter, so that it makes no sites")
        label = "datacenter" if kind == "dc" else kind
        if labels.setdefault(label, bucket["name"]) != bucket["name"]:
            notes.add("a bucket around another of its type gives no label", bucket["name"])
    return labels


def _disk(osd: Node, notes: Notes) -> Disk | None:
    name, status = osd["name"], osd.get("status", "up")
    weight, reweight = _number(osd, "crush_weight", 0), _number(osd, "reweight", 1)
    size = round(_number(osd, "kb", 0) * KIB) or round(weight * TIB)
    if not size or osd.get("exists") == 0:
        why = "marked as not existing" if size else "of weight 0 and unknown size"
        notes.add(f"left out, being {why}", name)
        return None
    if status not in ("up", "down", "destroyed"):
        raise InputError(f"status must be up, down or destroyed, not {status!r:.80}")
    if not osd.get("kb"):
        notes.add("where the input has no size, the CRUSH weight is taken as TiB and as unused")
    if 0 < reweight < 1:
        notes.add("a reweight below 1 is ignored", name)
    state, why = _STATES[status == "up", weight > 0 and reweight > 0 and status != "destroyed"]
    if why:
        notes.add(f"{state}, being {why}", name)
    if not (tier := osd.get("device_class")):
        notes.add(f"in tier {DEFAULT_TIER}, having no device class", name)
        tier = DEFAULT_TIER
    require_name("device_class", tier)
    used = round(_number(osd, "kb_used", 0) * KIB)
    return Disk(name, size, tier=tier.lower(), used=used, state=state)


def _number(osd: Node, key: str, default: float) -> float:
    value: float = osd.get(key, default)
    if type(value) not in (int, float) or not 0 <= value < 2**63:
        raise InputError(f"{key} must be a number, 0 or more, not {value!r:.80}")
    return value
