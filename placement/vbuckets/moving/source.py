"""A copy that others read from: it feeds and counts its followers, and hands over (M7, M14)."""

from collections.abc import Sequence

from placement._util.errors import InputError
from placement.vbuckets.moving import messages
from placement.vbuckets.moving.actions import Read
from placement.vbuckets.moving.copies import Copy, Transition
from placement.vbuckets.moving.feed import Feed
from placement.vbuckets.moving.messages import NO_VBUCKET, Batch, Item
from placement.vbuckets.moving.pauses import Pauses
from placement.vbuckets.moving.quorum import safe_seqno
from placement.vbuckets.moving.records import State


class Source:
    """An active copy, a dead one whose token has no verdict yet, or one that follows nobody."""

    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self._host = copy.host
        self._feeds: dict[str, Feed] = {}
        self._began_at = copy.seqno
        self._heard_from: set[str] = set()
        self._order: messages.StartTakeover | None = None
        self._last: Batch | None = None
        """The token's batch, while the source waits for its writes to be safe."""
        self._safe_if_accepted = 0
        """The seqno that is safe once the destination has stored the token's batch."""
        self._token_repeats = self._purge_wanted = 0
        self._joined_at: int | None = None
        """The seqno that a majority of the next chain must have before an order is answered."""

    def safe_seqno(self) -> int:
        copy = self._copy
        if copy.safe < copy.seqno and copy.record.state is State.ACTIVE:
            copy.safe = max(copy.safe, safe_seqno(copy.record.quorum, self._stored()))
        return copy.safe

    def lags(self) -> dict[str, int]:
        """Return by how many seqnos each follower is behind, if it is."""
        cursors = dict.fromkeys(self._replicas(), 0) | {n: f.cursor for n, f in self._feeds.items()}
        return {
            node: self._copy.seqno - at for node, at in cursors.items() if at < self._copy.seqno
        }

    def report_when_joined(self, is_new: bool) -> None:
        """Answer a `SetQuorum`, once the writes from before it are safe in the next chain too."""
        if is_new or self._joined_at is None:
            self._copy.flush()
            self._joined_at = self._copy.seqno
        self._report_if_joined()

    def ask_to_reopen(self) -> None:
        """No write is safe until the replicas reopen their streams, so they are told at once."""
        for node in self._replicas():
            reopen = messages.Reopen(self._host.name, NO_VBUCKET, (self._copy.vbucket,))
            self._host.send(node, reopen)

    def write(self, key: bytes, value: bytes | None, durable: bool) -> bool:
        """Make a client's change, unless a move holds writes back."""
        copy, feeds = self._copy, list(self._feeds.values())
        joining = sum(copy.record.quorum[1:], ()) if self._joined_at is not None else ()
        if self._last or not all(feed.admits_write(joining) for feed in feeds):
            return False
        item = Item(copy.seqno + 1, key, value)
        copy.apply((item,))
        if durable:
            copy.flush()
        for feed in feeds:
            feed.written(item, joining)
        return True

    def purge(self, upto: int = 0) -> None:
        """Ask to forget deletes. Only the orchestrator knows every copy that may need them."""
        copy, host = self._copy, self._host
        self._purge_wanted = upto = max(self._purge_wanted, min(upto, copy.seqno))
        if upto > copy.record.purged and host.orchestrator:
            followers = tuple((name, feed.gapless_seqno) for name, feed in self._feeds.items())
            request = messages.PurgeRequest(
                host.name, copy.vbucket, copy.record.epoch, upto, followers
            )
            host.send(host.orchestrator, request)

    def purge_granted(self, grant: messages.PurgeGrant) -> None:
        copy = self._copy
        # The grant covers every copy that counts, so a silent follower beside them may be fenced.
        cursors = (feed.cursor for feed in self._feeds.values() if not feed.silent)
        upto = min(grant.upto, copy.seqno, *cursors)
        if grant.epoch == copy.record.epoch and upto > copy.record.purged:
            copy.purge(upto)
            # After a takeover, the first batches of the new active tell of the purge.
            for feed in () if self._order else self._feeds.values():
                feed.advance()

    def polled_by(self, follower: str) -> bool:
        """Note that `follower` is alive, and say whether it has a stream."""
        if feed := self._feeds.get(follower):
            feed.heard_from_follower()
        return feed is not None

    def receive(self, message: messages.StreamMessage) -> None:
        feed = self._feeds.get(message.sender)
        may_open = (self._copy.record.state is State.ACTIVE) != isinstance(message, messages.Fetch)
        if (
            may_open
            and isinstance(message, messages.Open)
            and (feed is None or feed.session != message.session)
        ):
            self._require_not_ahead(message)
            feed = self._open(message.sender, message.session, message.seqno)
        if feed is None or feed.session != message.session:
            return
        if isinstance(message, messages.StreamPosition):
            # The source stays active until the destination has answered once.
            if self._order and self._order.heir == message.sender:
                feed.finish = self._finish
            feed.take_position(message)
            self._report_if_joined()
            self._turn_dead_if_safe()
        elif isinstance(message, messages.BackOff):
            feed.back_off()
        else:
            self._close(message.sender)

    def items_read(self, request: Read, items: Sequence[Item]) -> None:
        if feed := self._feeds.get(request.follower):
            feed.items_read(request, items)

    def hand_over(self, order: messages.StartTakeover) -> None:
        """Send the destination a batch. Once it answers, the last batch goes in the token."""
        self._order = order
        feed = self._feeds.get(order.heir) or self._open(order.heir, "", self._copy.seqno)
        feed.advance(even_if_idle=True)

    def resume_handover(self) -> None:
        """Send the token without its items. A destination that lacks them rejects it (M15)."""
        self._send_token(self._copy.batch("", self._copy.seqno, ()))

    def time_up(self) -> None:
        if self._last:
            self._turn_dead(self._last)
        else:
            self._token_repeats += 1
            self.resume_handover()

    def take_verdict(self, verdict: messages.Verdict) -> None:
        copy = self._copy
        if copy.record.state is State.DEAD and verdict.epoch == copy.record.epoch:
            self._host.timers.cancel(self)
            change = Transition.ACCEPTED if verdict.accepted else Transition.REJECTED
            copy.save(state=copy.after(change), peer="")
            copy.report(verdict.accepted)
            if verdict.accepted:
                copy.safe = max(copy.safe, self._safe_if_accepted)
            else:
                self.ask_to_reopen()

    def stop(self) -> None:
        """End every stream and timer."""
        self._host.timers.cancel(self)
        for follower in list(self._feeds):
            self._close(follower)

    def _require_not_ahead(self, opening: messages.Open) -> None:
        """A follower that is ahead shows that this node has lost items, and their record too."""
        copy, name = self._copy, self._host.name
        most = copy.seqno if opening.sender in self._heard_from else self._began_at
        if opening.seqno > most and opening.branch == copy.record.history.branch:
            raise InputError(
                f"{opening.sender!r} has vbucket {copy.vbucket} up to seqno {opening.seqno}, but "
                f"its active node {name!r} had it only up to {most}: pass the latest records and "
                f"the stored seqnos to Mover or, if they are lost, fence {name!r}"
            )
        self._heard_from.add(opening.sender)

    def _replicas(self) -> list[str]:
        chains = self._copy.record.quorum
        return [node for node in dict.fromkeys(sum(chains, ())) if node != self._host.name]

    def _stored(self) -> dict[str, int]:
        stored = {node: feed.gapless_seqno for node, feed in self._feeds.items()}
        stored[self._host.name] = self._copy.flushed
        return stored

    def _report_if_joined(self) -> None:
        if self._joined_at is not None:
            joining = self._copy.record.quorum[1:]
            if not joining or safe_seqno(joining, self._stored()) >= self._joined_at:
                self._joined_at = None
                self._copy.report()

    def _finish(self, last: Batch) -> None:
        """Hold writes until all are safe, so that their clients get an answer from this node."""
        if not self._last:
            self._host.wake(self, 2 * self._host.settings.resend_after)
        self._last = last
        self._turn_dead_if_safe()

    def _turn_dead_if_safe(self) -> None:
        copy = self._copy
        if self._last and self._order:
            stored = self._stored() | {self._order.heir: copy.seqno}
            self._safe_if_accepted = safe_seqno(copy.record.quorum, stored)
            if self._safe_if_accepted >= copy.seqno or not copy.record.quorum:
                self._turn_dead(self._last)

    def _turn_dead(self, last: Batch) -> None:
        copy, order = self._copy, self._order
        assert order
        self.stop()
        self._order, self._last, self._joined_at, self._token_repeats = None, None, None, 0
        copy.save(state=copy.after(Transition.SEND_TOKEN), epoch=order.epoch, peer=order.heir)
        self._send_token(last)

    def _send_token(self, last: Batch) -> None:
        host, record = self._host, self._copy.record
        host.send(record.peer, messages.Token(host.name, record.vbucket, record.epoch, last))
        host.wake(self, Pauses(host.settings.resend_after).after(self._token_repeats))

    def _open(self, follower: str, session: str, seqno: int) -> Feed:
        self._close(follower)
        feed = self._feeds[follower] = Feed(self._copy, follower, session, seqno)
        return feed

    def _close(self, follower: str) -> None:
        self.safe_seqno()  # What this follower has acknowledged still counts.
        if feed := self._feeds.pop(follower, None):
            self._host.timers.cancel(feed)
