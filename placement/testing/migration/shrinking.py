"""The search for a simpler run that breaks the same rule."""

from collections.abc import Callable, Iterator
from typing import Any

from attrs import evolve

from placement.testing.migration.outcome import RebalanceOutcome
from placement.testing.migration.scenario import CHANCES, FAULTS, SIZES, Scenario
from placement.vbuckets import VBucketMap

SEEDS_TRIED = 12
"""A simpler scenario draws other faults from a seed, so each is tried with several."""
EVENT_BUDGET = 60_000
"""The search ends after this many simulated events, which take about two seconds."""

Run = Callable[[int, Scenario, int], tuple[RebalanceOutcome, int]]
"""Takes a seed, a scenario and the most events; returns the outcome and the events."""


def shrunk(failure: RebalanceOutcome, run: Run) -> RebalanceOutcome:
    """Take one thing at a time out of the scenario, for as long as the rule is still broken."""
    assert failure.violation
    rule, budget = failure.violation.rule, EVENT_BUDGET
    # A wrong read breaks one or the other of these, as the write had become safe or not.
    rules = {"M11", "M14"} if rule in ("M11", "M14") else {rule}

    def attempt(scenario: Scenario) -> RebalanceOutcome | None:
        nonlocal budget
        for seed in dict.fromkeys((failure.seed, *range(SEEDS_TRIED))):
            if budget > 0:
                outcome, events = run(seed, scenario, budget)
                budget -= events
                if budget >= 0 and outcome.violation and outcome.violation.rule in rules:
                    return outcome
        return None

    before = None
    while failure is not before:
        before = failure
        for simplify in _simplifications():
            while failure.scenario and (simpler := simplify(failure.scenario)) != failure.scenario:
                if not (smaller := attempt(simpler)):
                    break
                failure = smaller
    return failure


def _simplifications() -> Iterator[Callable[[Scenario], Scenario]]:
    def zeroed(*names: str) -> Callable[[Scenario], Scenario]:
        zeros: dict[str, Any] = dict.fromkeys(names, 0)
        return lambda scenario: evolve(scenario, **zeros)

    def halved(name: str) -> Callable[[Scenario], Scenario]:
        return lambda scenario: evolve(scenario, **{name: getattr(scenario, name) // 2})

    def part(low: float, high: float) -> Callable[[Scenario], Scenario]:
        def cut(whole: VBucketMap) -> VBucketMap:
            count = len(whole.chains)
            kept = whole.chains[int(low * count) : int(high * count)]
            return VBucketMap(kept) if count > 1 else whole

        return lambda scenario: evolve(scenario, old=cut(scenario.old), new=cut(scenario.new))

    yield from (zeroed(*FAULTS, *CHANCES, "read_delay"), part(0, 0.5), part(0.5, 1))
    yield from map(zeroed, (*FAULTS, *CHANCES, "read_delay", *SIZES))
    yield from map(halved, (*FAULTS, *SIZES))
