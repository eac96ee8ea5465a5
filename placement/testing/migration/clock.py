"""Simulated time."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any


class Clock:
    """Runs scheduled events in order of time, and simultaneous ones in order of scheduling."""

    def __init__(self) -> None:
        self.now = 0.0
        self.events_run = 0
        self._events: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._tie_breaker = count()

    def at(self, time: float, event: Callable[..., object], *args: Any) -> None:
        heappush(self._events, (time, next(self._tie_breaker), event, args))

    def after(self, delay: float, event: Callable[..., object], *args: Any) -> None:
        self.at(self.now + delay, event, *args)

    def run(self, until: Callable[[], object], deadline: float) -> bool:
        """Run events until the condition holds, and say whether it did by the deadline."""
        while not until():
            if not self._events or self._events[0][0] > deadline:
                return False
            self.now, _, event, args = heappop(self._events)
            self.events_run += 1
            event(*args)
        return True

    def pass_time(self, seconds: float) -> None:
        end = self.now + seconds
        self.run(lambda: False, end)
        self.now = end
