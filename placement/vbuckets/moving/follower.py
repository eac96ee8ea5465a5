"""The destination's side of a stream, which fills pending copies and replicas alike."""

import math
from itertools import count

from placement.vbuckets.moving.copies import Copy
from placement.vbuckets.moving.messages import Ack, BackOff, Batch, Open, Position


class Follower:
    """Asks the source for changes and applies them in order.

    A stream skips every change that a later one has replaced. So a copy equals a past state of
    its source only when it has reached the `horizon`: the furthest that the source had got when
    it read any of the batches.
    """

    def __init__(self, copy: Copy, earlier: "Follower | None", whole: bool) -> None:
        self._copy = copy
        self._host = copy.host
        self._session = ""
        self._openings = count()
        self._answered = False
        self._catching_up = False
        self._caught_up = False
        self._horizon: float = copy.seqno if whole else earlier._horizon if earlier else math.inf
        self.last_whole: int = copy.seqno if whole else earlier.last_whole if earlier else 0

    def open(self) -> None:
        """Start a session. Only batches read after this moment will count."""
        rev_epoch, rev = self._copy.record.epoch
        self._session = f"{rev_epoch}.{rev}.{next(self._openings)}@{self._host.now}"
        self._answered = False
        self._tell(Open)

    def catch_up(self) -> None:
        """Report to the orchestrator once this copy has all that its source has (M9)."""
        if self._caught_up:
            self._copy.report()
        elif not self._catching_up:
            self._catching_up = True
            self.open()

    def time_up(self) -> None:
        self._tell(Open if self._catching_up or not self._answered else Ack)

    def receive(self, batch: Batch) -> None:
        copy, host = self._copy, self._host
        if batch.session != self._session:
            self._tell(Open)
        elif batch.items and host.disk_queue() >= host.settings.disk_queue_limit:
            host.send(batch.sender, BackOff(host.name, copy.vbucket, self._session))
        elif self._is_stranded_by(batch):
            self._start_afresh(batch)
        elif not self.take(batch):
            self._tell(Open)
        else:
            self._answered = True
            if self._catching_up and copy.seqno >= self._horizon:
                self._catching_up, self._caught_up = False, True
                copy.flush()
                copy.report()
            self._tell(Ack)

    def take(self, batch: Batch) -> bool:
        """Apply what is new in `batch`, unless it does not fit onto what this copy has."""
        copy = self._copy
        is_outdated = batch.history.branch < copy.record.history.branch
        if batch.after > copy.seqno or is_outdated or self._is_stranded_by(batch):
            return False
        if batch.history != copy.record.history:
            copy.save(history=batch.history)
        if batch.purged > copy.record.purged:
            copy.purge(batch.purged)
        if items := tuple(item for item in batch.items if item.seqno > copy.seqno):
            copy.apply(items)
        known = self._horizon < math.inf
        self._horizon = max(self._horizon, batch.high) if known else batch.high
        if copy.seqno >= self._horizon:
            self.last_whole = copy.seqno
        return True

    def _is_stranded_by(self, batch: Batch) -> bool:
        """Whether this copy missed deletes that are now forgotten, or a failover left it ahead."""
        record, theirs = self._copy.record, batch.history
        if batch.purged > max(record.purged, self._copy.seqno):
            return True
        if theirs.branch <= record.history.branch or self._horizon == 0:
            return False
        return theirs.parent != record.history.branch or self._horizon > theirs.shared

    def _start_afresh(self, batch: Batch) -> None:
        if self._copy.seqno:
            self._copy.wipe()
        self._copy.save(history=batch.history, purged=batch.purged)
        self._horizon = self.last_whole = 0
        self._caught_up = False
        self.open()

    def _tell(self, kind: type[Position]) -> None:
        copy, host = self._copy, self._host
        head = host.name, copy.vbucket, self._session, copy.record.history.branch
        host.send(copy.record.peer, kind(*head, copy.seqno, self._catching_up))
        waiting = self._catching_up or not self._answered
        host.wake(self, host.settings.resend_after if waiting else host.settings.poll_every)
