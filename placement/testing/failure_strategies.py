"""Hypothesis strategies for failure sequences. They shrink to a few plain steps."""

from __future__ import annotations

from collections.abc import Collection

from hypothesis import strategies as st

from placement.testing.life_steps import MOST_PICK, WEIGHTS, Step, StepKind


def steps(kinds: Collection[StepKind] = tuple(WEIGHTS)) -> st.SearchStrategy[Step]:
    """Draw one step of the given kinds, each about as often as a seeded schedule has it."""
    weighted = [kind for kind in kinds for _ in range(WEIGHTS[kind])]
    return st.builds(Step, st.sampled_from(weighted), st.integers(0, MOST_PICK))


def failure_sequences(
    kinds: Collection[StepKind] = tuple(WEIGHTS), max_size: int = 120
) -> st.SearchStrategy[list[Step]]:
    """Draw writes, deletes, failures, returns, expulsions and restarts for `simulate_life`."""
    return st.lists(steps(kinds), max_size=max_size)
