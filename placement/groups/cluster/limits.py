"""Recording a tier's limits, and saying when they could be tighter (L6)."""

from __future__ import annotations

from attrs import evolve

from placement.groups.actions import Log
from placement.groups.cluster.state import ClusterState
from placement.groups.rows import TierRow


def record_limits(state: ClusterState) -> None:
    """Fix the labels that are held to `m`, once a tier can form spread groups."""
    for _, row in sorted(state.tiers.items()):
        if row.held_to_m is None and (labels := _keepable(state, row)) is not None:
            state.put(row, evolve(row, held_to_m=labels))


def advise_limits(state: ClusterState) -> None:
    """Log, once, each further label that a tier could hold to `m`."""
    for tier, row in sorted(state.tiers.items()):
        known = {*(row.held_to_m or ()), *row.advised, *dict(row.tier.max_members)}
        if possible := [label for label in _keepable(state, row) or () if label not in known]:
            state.put(row, evolve(row, advised=(*row.advised, *possible)))
            limits = ", ".join(f"{label}: {row.tier.scheme.m}" for label in possible)
            message = f"tier {tier} could now outlive the loss of one {' or '.join(possible)}"
            advice = f"to hold every group to that, send TierChanged with max_members {{{limits}}}"
            state.out.actions.append(Log(f"{message}; {advice}"))


def _keepable(state: ClusterState, row: TierRow) -> tuple[str, ...] | None:
    if len(state.settings.sites) > 1 or row.subdomains is None:
        return None
    chooser = state.pool(state.settings.sites[0], row.tier.name).chooser
    return None if chooser.refusal or chooser.pool.layout != "spread" else chooser.keepable
