"""A search for tests that each cost a simulation, when the answer can nearly be guessed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable


def first_true(test: Callable[[int], bool], low: int, high: int, guess: int) -> int:
    """Return the first number from `low` on that passes, or `high` if none below it does.

    Steps away from the `guess` double until the answer lies between two of them.
    """
    step, outcomes = 1, set[bool]()
    while low < high and len(outcomes) < 2:
        guess = min(max(guess, low), high - 1)
        outcomes.add(passed := test(guess))
        low, high = (low, guess) if passed else (guess + 1, high)
        guess, step = guess - step if passed else guess + step, 2 * step
    return low + bisect_left(range(low, high), True, key=test)
