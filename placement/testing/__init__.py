"""Strategies, checkers and simulators for testing placements. Needs the `testing` extra."""

try:
    import hypothesis  # noqa: F401
except ModuleNotFoundError as error:
    message = "placement.testing needs Hypothesis: pip install 'stripeplan[testing]'"
    raise ModuleNotFoundError(message, name=error.name) from error

from placement.testing.cluster.checks import check_change, check_cluster, check_settled
from placement.testing.cluster.model import ModelStore
from placement.testing.cluster.simulator import simulate_life
from placement.testing.cluster.steps import Step, life_schedule
from placement.testing.cluster.store import SimulatedStore
from placement.testing.cluster.strategies import failure_sequences
from placement.testing.cluster.watched import WatchedCluster
from placement.testing.maps.checks import check_map
from placement.testing.maps.strategies import membership_changes, node_lists, vbucket_maps
from placement.testing.maps.zones import fair_shares
from placement.testing.migration.disk import SimulatedDisk
from placement.testing.migration.node import Machine, ReferenceNode, SimulatedNode
from placement.testing.migration.outcome import RebalanceOutcome
from placement.testing.migration.scenario import Scenario, random_scenario
from placement.testing.migration.simulator import simulate_rebalance
from placement.testing.plans.checks import check_plan
from placement.testing.plans.groups import check_groups
from placement.testing.plans.strategies import (
    damaged_topologies,
    multi_site_topologies,
    refused_topologies,
    symmetric_topologies,
    topologies,
    uneven_topologies,
)
from placement.testing.violation import Violation
from placement.testing.years.groups import simulate_group_years
from placement.testing.years.history import LongLife
from placement.testing.years.maps import simulate_vbucket_years

__all__ = [
    "LongLife",
    "Machine",
    "ModelStore",
    "RebalanceOutcome",
    "ReferenceNode",
    "Scenario",
    "SimulatedDisk",
    "SimulatedNode",
    "SimulatedStore",
    "Step",
    "Violation",
    "WatchedCluster",
    "check_change",
    "check_cluster",
    "check_groups",
    "check_map",
    "check_plan",
    "check_settled",
    "damaged_topologies",
    "failure_sequences",
    "fair_shares",
    "life_schedule",
    "membership_changes",
    "multi_site_topologies",
    "node_lists",
    "random_scenario",
    "refused_topologies",
    "simulate_group_years",
    "simulate_life",
    "simulate_rebalance",
    "simulate_vbucket_years",
    "symmetric_topologies",
    "topologies",
    "uneven_topologies",
    "vbucket_maps",
]
