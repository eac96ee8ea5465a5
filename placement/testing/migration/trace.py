"""The last events of a run, which are turned into text only if it fails."""

from collections.abc import Iterable

import attrs

from placement.vbuckets.moving import Item, Message

EVENTS_KEPT = 200
_LEFT_OUT = {"sender", "session", "run", "history", "branch", "checked"}

Event = tuple[float, str, tuple[object, ...]]
"""A time, a template and its values."""


def as_lines(events: Iterable[Event]) -> tuple[str, ...]:
    return tuple(f"{at:9.4f}  {text.format(*map(_brief, values))}" for at, text, values in events)


def _brief(value: object) -> str:
    match value:
        case Message():
            fields = attrs.asdict(value, recurse=False).items()
            shown = ", ".join(f"{k}={_brief(v)}" for k, v in fields if k not in _LEFT_OUT)
            return f"{type(value).__name__}({shown}) from {value.sender}"
        case Item(seqno, key, held):
            return f"{seqno}: {_brief(key)} = {_brief(held)}"
        case tuple():
            return f"({', '.join(map(_brief, value[:6]))}{', ...' * (len(value) > 6)})"
        case bytes() if len(value) > 20:
            return f"{value[:12]!r}... ({len(value):,} bytes)"
    return value if isinstance(value, str) and value.isprintable() else repr(value)
