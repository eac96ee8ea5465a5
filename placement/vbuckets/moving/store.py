"""The loop that does a mover's actions, so that embedders need not write it."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from placement.vbuckets.moving.actions import Action, Apply, Drop, Flush, Purge, Read, Save, Send
from placement.vbuckets.moving.messages import Item, Message
from placement.vbuckets.moving.mover import Mover


class Store(Protocol):
    """A node's storage. Each method does what the action of the same name describes."""

    def save(self, key: str, text: str) -> None:
        """Durably replace the text under `key`, whole or not at all."""

    def apply(self, vbucket: int, items: Sequence[Item]) -> None:
        """Store the items, deletes too. They may reach the disk later, but only in order."""

    def flush(self, vbucket: int) -> None:
        """Make everything applied to the vbucket durable."""

    def drop(self, vbucket: int) -> None:
        """Durably remove all the vbucket's items in one step."""

    def purge(self, vbucket: int, upto: int) -> None:
        """Remove the deletes with a seqno up to `upto`."""

    def read(self, request: Read) -> Sequence[Item] | None:
        """Return the items, or None to pass them to `Mover.items_read` later."""


def carry_out(
    actions: Iterable[Action],
    mover: Mover,
    store: Store,
    send: Callable[[str, Message], None],
    now: float,
) -> None:
    """Do `actions` in order, and those that their reads lead to. `send` must only queue."""
    queue = deque(actions)
    while queue:
        match action := queue.popleft():
            case Send():
                send(action.to, action.message)
            case Apply():
                store.apply(action.vbucket, action.items)
            case Flush():
                store.flush(action.vbucket)
            case Read():
                if (items := store.read(action)) is not None:
                    queue += mover.items_read(action, items, now)
            case Save():
                store.save(action.key, action.text)
            case Drop():
                store.drop(action.vbucket)
            case Purge():
                store.purge(action.vbucket, action.upto)
