"""Print docs/api.md, from each package's `__all__` and the docstrings."""

import inspect
from collections import defaultdict
from enum import Enum
from functools import cached_property
from importlib import import_module
from typing import get_args

from attrs import fields_dict, has

from placement import groups

PAGES = {
    "placement": "placement.md",
    "placement.topology": "topology.md",
    "placement.topology.importers": "topology.md",
    "placement.groups": "embedding.md",
    "placement.capacity": "capacity.md",
    "placement.vbuckets": "vbuckets.md",
    "placement.vbuckets.moving": "moving.md",
    "placement.vbuckets.routing": "moving.md",
    "placement.testing": "testing.md",
    "erasure": "codec.md",
}
# Embedders store or forward these and never build them, so the page only names them.
FOLLOW_UPS = (
    "Copied", "Drain", "DropMove", "Grow", "InUse", "MakeCopy", "NoGroup", "OpenGroup",
    "RetryDisk", "Review", "Seal", "Switch",
)  # fmt: skip
ROW_PARTS = "Condition", "Contents", "EarlierTier", "FailedRepair", "MemberMove"
ROWS = {row.__name__ for row in get_args(groups.Row)} - {"GroupRow", "ObjectRow"}
HEADING = """# API reference

Every public name; `help()` has more on each. Modules that are not named here or elsewhere in this
manual are private. [`erasure.pyeclib`](pyeclib.md) has the interface of `pyeclib.ec_iface`.
`python docs/make_api.py` prints this page."""


def summary(value):
    text = inspect.getdoc(value) or ""
    return " ".join(text.split("\n\n")[0].split()).replace("|", "\\|")


def parameters(value):
    shown = []
    for name, each in inspect.signature(value).parameters.items():
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in shown):
            shown.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        shown.append(stars + name + ("" if each.default is each.empty else "="))
    return f"({', '.join(word for word in shown if word != 'self')})"


def ours(value):
    return str(getattr(value, "__module__", "")).startswith(("placement", "erasure"))


def members(cls):
    """Name the methods and properties, the inherited ones among them, or an enum's members."""
    if issubclass(cls, Enum):
        yield from (f"`{member.name}`" for member in cls)
        return
    for name in sorted({name for base in cls.__mro__ if ours(base) for name in vars(base)}):
        value = getattr(cls, name, None)
        # In a class with slots, attrs turns a cached property into a slot that is no field.
        cached = has(cls) and inspect.ismemberdescriptor(value) and name not in fields_dict(cls)
        if (cached or isinstance(value, property | cached_property)) and name[0] != "_":
            yield f"`{name}`"
        elif inspect.isroutine(value) and ours(value) and name[0] != "_":
            yield f"`{name}{parameters(value)}`"


def row(name, value):
    if inspect.isfunction(value):
        return f"| `{name}{parameters(value)}` | {summary(value)} |"
    constructed = ours(value.__init__) or hasattr(value, "_fields")
    tail = f" Has {listed}." if (listed := ", ".join(members(value))) else ""
    return f"| `{name}{parameters(value) if constructed else ''}` | {summary(value)}{tail} |"


def only_named_as(name, value):
    """Return the heading under which a name is listed without a row, if it is."""
    if not (inspect.isfunction(value) or inspect.isclass(value)) or not ours(value):
        return "Types, for annotations"
    if name in FOLLOW_UPS:
        return "Follow-ups, to pass on as they are"
    if name in ROWS or name in ROW_PARTS:
        return "Other rows and their parts, to store as they are"
    return None


def public():
    """Yield each module's name with the public values that no earlier module has."""
    seen = []
    for module_name in PAGES:
        module = import_module(module_name)
        named = {name: getattr(module, name) for name in sorted(module.__all__)}
        yield module_name, {name: value for name, value in named.items() if value not in seen}
        seen += named.values()


def page():
    lines = [HEADING]
    for module, named in public():
        lines += ["", f"## [`{module}`]({PAGES[module]})", "", "| Name | |", "|---|---|"]
        listed = defaultdict(list)
        for name, value in named.items():
            if heading := only_named_as(name, value):
                listed[heading].append(f"`{name}`")
            else:
                lines.append(row(name, value))
        for heading, names in listed.items():
            lines += ["", f"{heading}: {', '.join(names)}."]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
