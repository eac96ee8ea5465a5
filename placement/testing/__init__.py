"""Strategies, checkers and simulators for testing placements. Needs the `testing` extra."""

from placement.testing.group_checks import check_groups
from placement.testing.plan_checks import check_plan
from placement.testing.topology_strategies import (
    damaged_topologies,
    multi_site_topologies,
    refused_topologies,
    symmetric_topologies,
    topologies,
    uneven_topologies,
)
from placement.testing.violation import Violation

__all__ = [
    "Violation",
    "check_groups",
    "check_plan",
    "damaged_topologies",
    "multi_site_topologies",
    "refused_topologies",
    "symmetric_topologies",
    "topologies",
    "uneven_topologies",
]
