"""What every receiving end of a stream does: open a session, say where it is, answer probes."""

from abc import ABC, abstractmethod
from typing import Any

from placement.vbuckets.moving.copies import Copy
from placement.vbuckets.moving.messages import Batch, Open, Probe, ProbeAnswer, StreamPosition
from placement.vbuckets.moving.pauses import Pauses


class Receiver(ABC):
    """Repeats its opening, with a growing pause, until the source answers."""

    opening: type[Open] = Open

    def __init__(self, copy: Copy, source: str) -> None:
        self.source = source
        self._copy = copy
        self._host = copy.host
        self._session = ""
        self._catching_up = False
        self._repeats = 0

    @property
    @abstractmethod
    def seqno(self) -> int:
        """How far the stream has come."""

    @abstractmethod
    def receive(self, message: Batch | Probe) -> None:
        """Take a message from the source."""

    def open(self) -> None:
        """Start a session. Only batches read after this moment will count."""
        host, (rev_epoch, rev) = self._host, self._copy.record.epoch
        self._session = f"{rev_epoch}.{rev}.{next(host.sessions)}@{host.now}/{host.start}"
        self._repeats = 0
        self._tell(self.opening)
        self._await_answer()

    def time_up(self) -> None:
        self._repeats += 1
        self._tell(self.opening)
        self._await_answer()

    def stop(self) -> None:
        self._host.timers.cancel(self)

    def _await_answer(self) -> None:
        self._host.wake(self, Pauses(self._host.settings.resend_after).after(self._repeats))

    def _answer(self, probe: Probe) -> None:
        self._tell(ProbeAnswer, attempt=probe.attempt)

    def _tell(self, kind: type[StreamPosition], **fields: Any) -> None:
        copy, host = self._copy, self._host
        head = host.name, copy.vbucket, self._session, copy.record.history.branch
        fields.update(whole=copy.gapless_seqno, purged=copy.record.purged)
        host.send(self.source, kind(*head, self.seqno, self._catching_up, **fields))
