"""What one event does: the rows that it changes, and the actions and events that it asks for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

from placement._util.errors import InputError
from placement.groups.actions import Action
from placement.groups.events import Event
from placement.groups.rows import ROW_TYPES, Row

Change = tuple[Row | None, Row | None]  # A row before and after.
Key = TypeVar("Key")
Kept = TypeVar("Kept")


def set_row(table: dict[Key, Kept], key: Key, row: Kept | None) -> None:
    """Store a row in a table, or with `None` delete it."""
    if row is None:
        del table[key]
    else:
        table[key] = row


def rows_by_type(rows: Iterable[Row]) -> defaultdict[type, list[Row]]:
    by_type: defaultdict[type, list[Row]] = defaultdict(list)
    for row in rows:
        if type(row) not in ROW_TYPES:
            raise InputError(f"{type(row).__name__} is not a row")
        by_type[type(row)].append(row)
    return by_type


class Transaction:
    """The time and the output of the event that is being applied.

    `all_owners` says that this process plays every owner, and so has all their rows.
    """

    __slots__ = ("actions", "all_owners", "changes", "follow_ups", "now", "reviews")

    def __init__(self) -> None:
        self.begin(0.0)

    def begin(self, now: float, all_owners: bool = False) -> None:
        self.now, self.all_owners = now, all_owners
        self.changes: list[Change] = []
        self.actions: list[Action] = []
        self.follow_ups: list[Event] = []
        self.reviews: dict[str, set[int]] = {}

    def review(self, owner: str | None, *groups: int) -> None:
        """Have an owner look at these groups, and at its waiting writes, after this event."""
        if owner is not None:
            self.reviews.setdefault(owner, set()).update(groups)


class Tables:
    """Rows in memory with their indexes. Only `put` and `drop` change them.

    Every index is a function of the rows alone, so a state that is loaded behaves just as the one
    that was saved. Code that walks a set sorts it first.
    """

    out: Transaction
    # For each type of row, a method that takes the row (the new one, if any), the old and the new.
    indexers: ClassVar[Mapping[type, Callable[[Any, Any, Any, Any], None]]]

    def index(self, old: Row | None, new: Row | None) -> None:
        """Replace a row in its table and in every index, without recording the change."""
        row = new or old
        self.indexers[type(row)](self, row, old, new)

    def put(self, old: Row | None, new: Row) -> None:
        """Store `new` in the place of `old`, which is `None` if it has no row yet."""
        self.index(old, new)
        self.out.changes.append((old, new))

    def add_checked(
        self, rows: Iterable[Row], fits: Callable[[Any, Any], bool], *, undoable: bool = False
    ) -> None:
        """Add stored rows, or raise `InputError` at the first that does not fit this state."""
        for row in rows:
            if not fits(self, row):
                raise InputError(f"the row {row!r:.200} is repeated, or does not fit the others")
            (self.put if undoable else self.index)(None, row)

    def drop(self, old: Row) -> None:
        self.index(old, None)
        self.out.changes.append((old, None))
