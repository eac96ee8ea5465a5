"""Simulated links of limited speed, which lose, repeat and delay messages."""

from collections.abc import Callable
from random import Random

from placement.testing.migration.clock import Clock
from placement.testing.migration.scenario import Scenario
from placement.vbuckets.moving import Message

HEADER_BYTES = 150
"""What a message takes on a link, besides its keys and values."""


class Network:
    """One link from each party to each other party. Messages queue for their link."""

    def __init__(self, scenario: Scenario, clock: Clock, random: Random) -> None:
        self.messages = self.bytes_sent = 0
        self.perfect = True
        """Before and after the rebalance, messages arrive at once and are not counted."""
        self.blocked: set[tuple[str, int]] = set()
        """The nodes and vbuckets for which nothing arrives."""
        self.cut_off_until: dict[str, float] = {}
        self._scenario, self._clock, self._random = scenario, clock, random
        self._free_at: dict[tuple[str, str], float] = {}

    def send(
        self, sender: str, to: str, message: Message, earliest: float, arrive: Callable[[], object]
    ) -> None:
        if self.perfect:
            if (to, message.vbucket) not in self.blocked:
                self._clock.after(0, arrive)
            return
        now, items = self._clock.now, getattr(getattr(message, "last", message), "items", ())
        size = HEADER_BYTES
        for _, key, value in items:
            size += len(key) + len(value or b"")
        self.messages += 1
        self.bytes_sent += size
        leaves = max(now, earliest, self._free_at.get((sender, to), 0))
        sent = self._free_at[sender, to] = leaves + size / self._scenario.link_speed
        if self.cut_off_until.get(sender, 0) <= now and self.cut_off_until.get(to, 0) <= now:
            self.transmit(arrive, sent - now)

    def transmit(self, arrive: Callable[[], object], wait: float = 0) -> None:
        """Call `arrive` never, once or twice, and no sooner than `wait` from now."""
        scenario, chance, after = self._scenario, self._random.random, self._clock.after
        if chance() >= scenario.lost:
            delay = wait + self._random.uniform(*scenario.latency)
            after(delay + (self.outage() if chance() < scenario.late else 0), arrive)
        if chance() < scenario.repeated:
            after(wait + self.outage(), arrive)

    def outage(self) -> float:
        """Draw a delay that is often long enough for the other side to send again."""
        return self._random.expovariate(0.5 / self._scenario.settings.resend_after)
