"""A plan as JSON-ready data, as `stripeplan plan --json` prints it."""

from __future__ import annotations

from typing import Any

from attrs import asdict

from placement.groups.values import Group, Plan, Refusal, Survival


def plan_to_data(plan: Plan) -> dict[str, Any]:
    """Return the plan's `groups`, `refusals`, `survival` and `missed_checks` as dicts and lists."""
    return {
        "groups": [_group_to_data(group) for group in plan.groups],
        "refusals": [refusal_to_data(refusal) for refusal in plan.refusals],
        "survival": [_survival_to_data(survival) for survival in plan.survival],
        "missed_checks": [asdict(check) for check in plan.missed_checks],
    }


def _group_to_data(group: Group) -> dict[str, Any]:
    """Return one group, with each intended position as text such as `default_1_2/a`."""
    return {
        "site": group.site,
        "tier": group.tier,
        "owner": group.owner,
        "n": group.n,
        "layout": group.layout,
        "members": [{"instance": each.instance, "disk": each.disk} for each in group.members],
        "intended": list(map(str, group.intended)),
        "asymmetric": group.asymmetric,
        "off_position": list(group.off_position),
        "off_reason": group.off_reason,
    }


def refusal_to_data(refusal: Refusal) -> dict[str, Any]:
    """Return one refusal, without the fields that its reason lacks."""
    return {
        field: list(value) if isinstance(value, tuple) else value
        for field, value in asdict(refusal).items()
        if value is not None
    }


def _survival_to_data(survival: Survival) -> dict[str, Any]:
    return {
        "site": survival.site,
        "tier": survival.tier,
        "label": survival.label,
        "survives": survival.survives,
        "exposed": [{"owner": owner, "n": n} for owner, n in survival.exposed],
    }
