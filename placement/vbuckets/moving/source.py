"""A copy that is in charge of its vbucket: it feeds the others, and hands over (M7, M8)."""

from collections.abc import Sequence

from placement.vbuckets.moving.actions import Read
from placement.vbuckets.moving.copies import Copy, Transition
from placement.vbuckets.moving.feed import Feed
from placement.vbuckets.moving.messages import (
    BackOff,
    Batch,
    HandOver,
    Item,
    Open,
    Position,
    StreamMessage,
    Token,
    Verdict,
)
from placement.vbuckets.moving.records import State


class Source:
    """An active copy, or a dead one whose token has no verdict yet."""

    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self._host = copy.host
        self._feeds: dict[str, Feed] = {}
        self._order: HandOver | None = None
        self._last: Batch | None = None

    def write(self, key: bytes, value: bytes | None, durable: bool) -> bool:
        """Make a client's change, unless a move holds writes back."""
        copy, feeds = self._copy, list(self._feeds.values())
        if not all(feed.admits_write() for feed in feeds):
            return False
        copy.apply((Item(copy.seqno + 1, key, value),))
        if durable:
            copy.flush()
        for feed in feeds:
            feed.written(key)
        return True

    def purge(self, upto: int) -> None:
        copy = self._copy
        upto = min(upto, copy.seqno, *(feed.cursor for feed in self._feeds.values()))
        if upto > copy.record.purged:
            copy.purge(upto)

    def receive(self, message: StreamMessage) -> None:
        if self._copy.record.state is not State.ACTIVE:
            return
        feed = self._feeds.get(message.sender)
        if isinstance(message, Position) and (
            feed is None or (feed.session != message.session and isinstance(message, Open))
        ):
            feed = self._open(message.sender, message.session, message.seqno)
        if feed is None or feed.session != message.session:
            return
        if isinstance(message, Position):
            # Dying is left until the heir shows a sign of life, for nobody serves until it answers.
            if self._order and self._order.heir == message.sender:
                feed.finish = self._die
            feed.hear(message)
        elif isinstance(message, BackOff):
            feed.back_off()
        else:
            self._close(message.sender)

    def items_read(self, request: Read, items: Sequence[Item]) -> None:
        if feed := self._feeds.get(request.follower):
            feed.items_read(request, items)

    def hand_over(self, order: HandOver) -> None:
        """Prompt the heir. Once it answers, the batch that ends the stream becomes the token."""
        self._order = order
        feed = self._feeds.get(order.heir) or self._open(order.heir, "", self._copy.seqno)
        feed.advance(even_if_idle=True)

    def time_up(self) -> None:
        """Send the token. After a restart it has no items, so a heir that lacks them rejects it."""
        copy, host, record = self._copy, self._host, self._copy.record
        last = self._last or copy.batch("", copy.seqno, ())
        host.send(record.peer, Token(host.name, copy.vbucket, record.epoch, last))
        host.wake(self, host.settings.resend_after)

    def judged(self, verdict: Verdict) -> None:
        copy = self._copy
        if copy.record.state is State.DEAD and verdict.epoch == copy.record.epoch:
            self._host.timers.cancel(self)
            change = Transition.ACCEPTED if verdict.accepted else Transition.REJECTED
            copy.save(state=copy.after(change), peer="")
            copy.report(verdict.accepted)

    def stop(self) -> None:
        """End every stream and timer."""
        self._host.timers.cancel(self)
        for follower in list(self._feeds):
            self._close(follower)

    def _die(self, last: Batch) -> None:
        copy, order = self._copy, self._order
        assert order
        self.stop()
        self._order, self._last = None, last
        copy.save(state=copy.after(Transition.SEND_TOKEN), epoch=order.epoch, peer=order.heir)
        self.time_up()

    def _open(self, follower: str, session: str, seqno: int) -> Feed:
        self._close(follower)
        feed = self._feeds[follower] = Feed(self._copy, follower, session, seqno, self._close)
        return feed

    def _close(self, follower: str) -> None:
        if feed := self._feeds.pop(follower, None):
            self._host.timers.cancel(feed)
