"""Strategies, checkers and simulators for testing placements. Needs the `testing` extra."""

from placement.testing.group_checks import check_groups
from placement.testing.map_checks import check_map, fair_shares
from placement.testing.map_strategies import membership_changes, node_lists, vbucket_maps
from placement.testing.plan_checks import check_plan
from placement.testing.rebalance_machine import Machine, ReferenceNode, SimulatedNode
from placement.testing.rebalance_scenario import Scenario, random_scenario
from placement.testing.rebalance_simulator import RebalanceOutcome, simulate_rebalance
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
    "Machine",
    "RebalanceOutcome",
    "ReferenceNode",
    "Scenario",
    "SimulatedNode",
    "Violation",
    "check_groups",
    "check_map",
    "check_plan",
    "damaged_topologies",
    "fair_shares",
    "membership_changes",
    "multi_site_topologies",
    "node_lists",
    "random_scenario",
    "refused_topologies",
    "simulate_rebalance",
    "symmetric_topologies",
    "topologies",
    "uneven_topologies",
    "vbucket_maps",
]
