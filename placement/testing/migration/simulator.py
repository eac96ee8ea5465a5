"""Run clients against a cluster through a rebalance, with faults drawn from a seed."""

import math
from functools import partial
from random import Random
from typing import Any

from attrs import evolve

from placement._util.errors import InputError, require_kind
from placement.testing.migration.cluster import SimulatedCluster
from placement.testing.migration.final_checks import check_service
from placement.testing.migration.loading import load
from placement.testing.migration.node import NodeClass, ReferenceNode
from placement.testing.migration.operator import Operator
from placement.testing.migration.oracle import RuleBrokenError
from placement.testing.migration.outcome import RebalanceOutcome
from placement.testing.migration.scenario import FAULTS, Scenario, random_scenario
from placement.testing.migration.shrinking import shrunk
from placement.testing.migration.trace import as_lines
from placement.testing.violation import Violation


def simulate_rebalance(
    seed: int,
    node_class: NodeClass = ReferenceNode,
    scenario: Scenario | None = None,
    *,
    shrink: bool = True,
) -> RebalanceOutcome:
    """Simulate `scenario`, by default `random_scenario(seed)`. One seed gives one outcome.

    A failure is shrunk, and printing the outcome shows the trace of the smallest one.
    """
    if not callable(node_class):
        raise InputError("the second argument is the node's class; pass a Scenario as scenario=")
    scenario = random_scenario(seed) if scenario is None else scenario
    require_kind("scenario", scenario, Scenario)
    outcome, _ = _run(node_class, seed, scenario)
    if not (shrink and outcome.violation):
        return outcome
    return evolve(outcome, smallest=shrunk(outcome, partial(_run, node_class)))


def _run(
    node_class: NodeClass, seed: int, scenario: Scenario, most_events: float = math.inf
) -> tuple[RebalanceOutcome, int]:
    """Return the outcome and the number of events. Past `most_events`, the run is cut short."""
    cluster = SimulatedCluster(scenario, Random(seed), node_class)
    operator, began, violation, error = Operator(cluster), 0.0, None, None
    try:
        load(cluster)
        began = cluster.now
        cluster.begin()
        operator.begin()
        cluster.run(
            lambda: operator.complete_at is not None or cluster.events_run > most_events,
            began + scenario.time_limit,
        )
        if operator.complete_at is None:
            problem = f"the rebalance has not ended after {scenario.time_limit:g} s"
            raise RuleBrokenError("M10", problem)
        cluster.come_to_rest(operator.target)
        check_service(cluster, operator.target)
    except RuleBrokenError as broken:
        violation, error = broken.violation, broken.__cause__
    except Exception as raised:  # The oracle calls the nodes too, and they may raise.
        violation, error = Violation("M11", f"the run ended with {raised!r}"), raised
    ended = cluster.now if violation or operator.complete_at is None else operator.complete_at
    faults: dict[str, Any] = {fault: cluster.faults[fault] for fault in FAULTS}
    outcome = RebalanceOutcome(
        violation,
        ended - began,
        cluster.network.messages,
        cluster.clients.served,
        cluster.clients.timed_out,
        error=error,
        bytes_sent=cluster.network.bytes_sent,
        safe_writes=cluster.oracle.safe_writes,
        seed=seed,
        scenario=scenario,
        trace=as_lines(cluster.trace) if violation else (),
        **faults,
    )
    return outcome, cluster.events_run
