"""The source's side of one stream.

The cursor walks a vbucket in the order of each item's latest change. A change moves its item to
the end, so an item already sent comes up again, and one not yet sent goes once, as it then is
(M5). The stream needs no queue, and picks up wherever the follower says that it is.
"""

import math
from collections.abc import Callable, Sequence
from itertools import islice, pairwise

from placement.topology.errors import InputError
from placement.vbuckets.moving.actions import Read
from placement.vbuckets.moving.copies import Copy
from placement.vbuckets.moving.messages import Batch, Item, Open, Position


class Feed:
    """Sends one follower one batch at a time, and again until it is acknowledged.

    While a move waits for this follower and the first pass is over, clients may write one item
    for every two delivered, so the backlog shrinks however fast they are (M10).
    """

    def __init__(
        self, copy: Copy, follower: str, session: str, seqno: int, close: Callable[[str], None]
    ) -> None:
        self._copy = copy
        self._host = host = copy.host
        self._close = close
        self.follower = follower
        self.session = session
        self.finish: Callable[[Batch], None] | None = None
        """During a takeover, what to do with the last batch instead of sending it."""

        self.cursor = min(seqno, copy.seqno)
        self._in_flight: Batch | None = None
        self._reading: Read | None = None
        self._buffer: dict[bytes, Item] = {}
        self._heard = host.now

        self._first_pass_ends = copy.seqno
        self._backfills = host.in_memory(copy.vbucket) < host.settings.backfill_below
        self._catching_up = False
        self._allowance = 0
        self._allowed_at = -math.inf

    def hear(self, position: Position) -> None:
        """Move the cursor to where the follower is, and send what follows."""
        copy = self._copy
        if position.seqno > copy.seqno and position.branch == copy.record.history.branch:
            raise InputError(
                f"{self.follower!r} has vbucket {copy.vbucket} up to seqno {position.seqno}, but "
                f"its active node {self._host.name!r} only up to {copy.seqno}: pass the stored "
                "seqnos to Mover or, if the store has lost flushed items, fence the node"
            )
        self._heard = self._host.now
        self._catching_up = position.catching_up
        seqno = min(position.seqno, copy.seqno)
        opening = isinstance(position, Open)
        if sent := self._in_flight:
            if seqno >= sent.upto:
                self._allow(len(sent.items) // 2)
                self.cursor = sent.upto
            elif not opening or seqno == sent.after:
                return
            self._in_flight = None
        if seqno != self.cursor:
            self.cursor, self._reading, self._buffer = seqno, None, {}
        self._host.wake(self, self._patience())
        self.advance(even_if_idle=opening or self.finish is not None)

    def back_off(self) -> None:
        self._heard = self._host.now
        if self._in_flight:
            self._host.wake(self, self._host.settings.back_off)

    def time_up(self) -> None:
        if self._in_flight and self._host.now < self._heard + self._patience():
            self._send(self._in_flight)
        else:
            self._close(self.follower)

    def admits_write(self) -> bool:
        """Whether a client may write now. A follower that has gone silent holds nobody back."""
        settings, now = self._host.settings, self._host.now
        if not self._throttles() or now > self._heard + 2 * settings.resend_after:
            return True
        if now >= self._allowed_at + settings.longest_hold:
            self._allow(max(1, settings.batch_items // 4))
        return self._allowance > 0

    def written(self, key: bytes) -> None:
        self._allowance -= self._throttles()
        self._buffer.pop(key, None)
        self.advance()

    def advance(self, even_if_idle: bool = False) -> None:
        """Send or read the next batch, unless one is on its way."""
        if self._in_flight or self._reading:
            return
        if self._buffer:
            keys = list(islice(self._buffer, self._host.settings.batch_items))
            self._dispatch(tuple(map(self._buffer.pop, keys)))
        elif self.cursor < self._copy.seqno:
            self._read()
        elif even_if_idle:
            self._dispatch(())

    def items_read(self, request: Read, items: Sequence[Item]) -> None:
        if request != self._reading:
            return
        seqnos = [request.after, *(item.seqno for item in items), self._copy.seqno + 1]
        if not 0 < len(items) <= request.limit or any(a >= b for a, b in pairwise(seqnos)):
            raise InputError(
                f"a read of vbucket {request.vbucket} must give 1 to {request.limit} items in "
                f"rising order, with seqnos from {request.after + 1} to {self._copy.seqno} and "
                f"deletes included, but gave seqnos {seqnos[1:-1]!s:.80}"
            )
        self._reading = None
        for item in items:
            self._buffer.pop(item.key, None)
            self._buffer[item.key] = item
        self.advance()

    def _read(self) -> None:
        settings = self._host.settings
        from_disk = self._backfills and self.cursor < self._first_pass_ends
        if from_disk:
            self._copy.flush()
        limit = settings.buffer_items if from_disk else settings.batch_items
        self._reading = Read(self._copy.vbucket, self.cursor, limit, from_disk, self.follower)
        self._host.actions.append(self._reading)

    def _dispatch(self, items: tuple[Item, ...]) -> None:
        copy = self._copy
        # A follower must never get ahead of what its source would still have after a restart.
        copy.flush()
        batch = copy.batch(self.session, self.cursor, items)
        if self.finish and batch.upto == copy.seqno:
            self.finish(batch)
        else:
            self._send(batch)

    def _send(self, batch: Batch) -> None:
        self._in_flight = batch
        self._host.send(self.follower, batch)
        self._host.wake(self, self._host.settings.resend_after)

    def _throttles(self) -> bool:
        awaited = self._catching_up or self.finish is not None
        return awaited and self.cursor >= self._first_pass_ends

    def _allow(self, writes: int) -> None:
        if writes:
            self._allowance, self._allowed_at = writes, self._host.now

    def _patience(self) -> float:
        settings = self._host.settings
        return 3 * max(settings.poll_every, settings.resend_after)
