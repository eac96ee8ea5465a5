"""The source's side of one stream.

The cursor walks a vbucket in the order of each item's latest change. A change moves its item to
the end, so an item already sent comes up again, and one not yet sent goes once, as it then is
(M5). The stream needs no queue, and picks up wherever the follower says that it is.
"""

from collections.abc import Callable, Sequence
from itertools import islice

from attrs import evolve

from placement.vbuckets.moving.actions import Read
from placement.vbuckets.moving.copies import Copy
from placement.vbuckets.moving.messages import (
    Ack,
    Batch,
    Item,
    Nodes,
    Open,
    Probe,
    ProbeAnswer,
    StreamPosition,
)
from placement.vbuckets.moving.pauses import Pauses
from placement.vbuckets.moving.throttle import Throttle

MOST_PROBES = 6
"""After this many unanswered probes, a feed frees its items and waits to hear from the follower."""


class Feed:
    """Sends one follower one batch at a time.

    If no answer comes, it sends a small probe. It sends the batch again only if the probe arrives
    without it, so a slow link carries nothing twice (M15).
    """

    def __init__(self, copy: Copy, follower: str, session: str, seqno: int) -> None:
        self._copy = copy
        self._host = host = copy.host
        self.follower = follower
        self.session = session
        self.finish: Callable[[Batch], None] | None = None
        """During a takeover, what to do with the last batch instead of sending it."""

        self.cursor = min(seqno, copy.seqno)
        self.gapless_seqno = 0
        """The follower has stored every change up to this seqno."""
        self._in_flight: Batch | None = None
        self._reading: Read | None = None
        self._written_since: list[Item] = []
        """The first writes that came while `_reading` was under way."""
        self._buffer: dict[bytes, Item] = {}
        self._purged = 0
        """The purge that the follower has made. An `Ack` alone may be for an earlier batch."""
        self._sent_at = host.now
        self._attempt = self._probes = self._resends = 0
        self._pauses = Pauses(host.settings.resend_after)

        self._first_pass_ends = copy.seqno
        self._backfills = host.in_memory(copy.vbucket) < host.settings.backfill_below
        self._catching_up = False
        self._throttle = Throttle(host.settings, host.now)

    @property
    def silent(self) -> bool:
        """Whether the follower has left a batch unanswered for so long that it is being probed."""
        return self._probes > 0

    @property
    def suspended(self) -> bool:
        """Whether the follower has been silent for so long that the feed has stopped asking."""
        return self._probes > MOST_PROBES

    def take_position(self, position: StreamPosition) -> None:
        """Move the cursor to where the follower is, and send what follows."""
        copy = self._copy
        self.heard_from_follower()
        now, self._purged = self._host.now, max(self._purged, position.purged)
        if position.branch == copy.record.history.branch:
            self.gapless_seqno = max(self.gapless_seqno, position.whole)
        seqno = min(position.seqno, copy.seqno)
        # Within a session a follower only moves forward, so a lower position is a late message.
        if seqno < self.cursor:
            return
        self._catching_up = position.catching_up
        if sent := self._in_flight:
            is_probed = isinstance(position, ProbeAnswer) and position.attempt == self._attempt
            # A position that equals an empty batch's may have been sent before the batch came.
            has_arrived = seqno > sent.after or (isinstance(position, Ack) and seqno == sent.upto)
            if not has_arrived:
                if is_probed:
                    self._send_again(sent)
                return
            self._pauses.answered_in(now - self._sent_at)
            self._throttle.delivered(len(sent.items), now)
            self._host.timers.cancel(self)
            self.cursor, self._in_flight, self._resends = sent.upto, None, 0
        if seqno != self.cursor:
            self.cursor, self._reading, self._buffer = seqno, None, {}
        self.advance(even_if_idle=isinstance(position, Open) or self.finish is not None)

    def heard_from_follower(self) -> None:
        """Note that the follower is alive, and probe again if the feed had stopped."""
        was_suspended, self._probes = self.suspended, 0
        if was_suspended:
            self.time_up()

    def back_off(self) -> None:
        self._probes = 0
        if self._in_flight:
            self._host.wake(self, self._host.settings.back_off)

    def time_up(self) -> None:
        host, sent = self._host, self._in_flight
        assert sent
        self._probes += 1
        if self.suspended:
            self._in_flight, self._buffer = evolve(sent, items=()), {}
            return
        host.send(self.follower, Probe(host.name, sent.vbucket, self.session, self._attempt))
        host.wake(self, self._pauses.after(self._resends + self._probes))

    def admits_write(self, joining: Nodes) -> bool:
        """`joining` are the nodes that a change of chain waits for."""
        return not self._throttles(joining) or self._throttle.admits(self._host.now)

    def written(self, item: Item, joining: Nodes) -> None:
        if self._throttles(joining):
            self._throttle.written()
        self._buffer.pop(item.key, None)
        if self._reading and len(self._written_since) < self._host.settings.batch_items:
            self._written_since.append(item)
        self.advance()

    def advance(self, even_if_idle: bool = False) -> None:
        """Send or read the next batch, unless one is on its way."""
        if self._in_flight or self._reading:
            return
        self._throttle.began(self._host.now)
        if self._buffer:
            self._dispatch(self._take_from_buffer())
        elif self.cursor < self._copy.seqno:
            self._read()
        elif even_if_idle or self._purged < self._copy.record.purged:
            self._dispatch(())

    def items_read(self, request: Read, items: Sequence[Item]) -> None:
        if request != self._reading:
            return
        self._copy.require_valid_read(request, items)
        # Without the writes made during a slow read, every batch would end behind the source. The
        # follower would then always have gaps, and no write would become safe.
        newer, self._written_since, self._reading = self._written_since, [], None
        if newer and newer[0].seqno <= items[-1].seqno + 1:
            items = [*items, *(item for item in newer if item.seqno > items[-1].seqno)]
        for item in items:
            self._buffer.pop(item.key, None)
            self._buffer[item.key] = item
        self._dispatch(self._take_from_buffer())

    def _take_from_buffer(self) -> tuple[Item, ...]:
        settings, keys, size = self._host.settings, list[bytes](), 0
        for _, key, value in islice(self._buffer.values(), settings.batch_items):
            size += len(key) + len(value or b"")
            if keys and size > settings.batch_bytes:
                break
            keys.append(key)
        return tuple(map(self._buffer.pop, keys))

    def _read(self) -> None:
        settings = self._host.settings
        from_disk = self._backfills and self.cursor < self._first_pass_ends
        if from_disk:
            self._copy.flush()
        limit = settings.buffer_items if from_disk else settings.batch_items
        self._reading = Read(self._copy.vbucket, self.cursor, limit, from_disk, self.follower)
        self._written_since = []
        self._host.actions.append(self._reading)

    def _dispatch(self, items: tuple[Item, ...]) -> None:
        copy = self._copy
        # A follower must never get ahead of what its source would still have after a restart.
        # If the store loses items even so, the record keeps their seqnos from being used again.
        copy.record_seqno()
        batch = copy.batch(self.session, self.cursor, items)
        if self.finish and batch.upto == copy.seqno:
            self.finish(batch)
        else:
            self._sent_at = self._host.now
            self._throttle.sent(len(items))
            self._send(batch)

    def _send(self, batch: Batch) -> None:
        self._in_flight = batch
        self._attempt += 1
        self._host.send(self.follower, batch)
        self._host.wake(self, self._pauses.after(self._resends))

    def _send_again(self, batch: Batch) -> None:
        self._resends += 1
        if batch.items:
            self._send(batch)
        else:
            # The items were freed, or there were none. What is sent now is read afresh.
            self._host.timers.cancel(self)
            self._in_flight, self._buffer = None, {}
            self.advance(even_if_idle=True)

    def _throttles(self, joining: Nodes) -> bool:
        """Whether a move waits for this follower, and its copy is past the first filling (M10)."""
        awaited = self._catching_up or self.follower in joining or self.finish is not None
        is_busy = self._in_flight is not None or self._reading is not None
        return (
            awaited and is_busy and (self.gapless_seqno > 0 or self.cursor >= self._first_pass_ends)
        )
