"""Any answer as JSON-ready data."""

from __future__ import annotations

from typing import Any

from attrs import fields, has

from placement.groups.plan_json import plan_to_data, refusal_to_data
from placement.groups.values import Plan, Refusal
from placement.topology.tiers import Scheme


def to_data(answer: object) -> Any:
    """Return an answer as dicts and lists, under its attributes' names. A scheme becomes `4+2`."""
    kind = type(answer)
    if isinstance(answer, Scheme):
        return str(answer)
    if isinstance(answer, Refusal):
        return refusal_to_data(answer)
    if isinstance(answer, Plan):
        return plan_to_data(answer)
    if isinstance(answer, tuple):
        return list(map(to_data, answer))
    if has(kind):
        return {each.name: to_data(getattr(answer, each.name)) for each in fields(kind)}
    return answer
