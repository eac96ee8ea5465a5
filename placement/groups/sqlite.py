"""A cluster's rows in SQLite, through a connection and transactions that are the embedder's."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

from placement.groups.rows import ListedRow, OwnerRow, Row, SpaceRow, free_listing
from placement.groups.running import Outcome
from placement.groups.saving import from_json, to_json
from placement.groups.shares import EventError

_TABLES = (
    "TABLE IF NOT EXISTS stripeplan_rows (writer TEXT, key TEXT, grp INTEGER,"
    " record TEXT NOT NULL, PRIMARY KEY (writer, key)) WITHOUT ROWID",
    "INDEX IF NOT EXISTS stripeplan_groups ON stripeplan_rows (grp) WHERE grp IS NOT NULL",
    "TABLE IF NOT EXISTS stripeplan_objects"
    " (key TEXT PRIMARY KEY, listing TEXT NOT NULL, record TEXT NOT NULL)",
    "INDEX IF NOT EXISTS stripeplan_listings ON stripeplan_objects (listing, key)",
    "TABLE IF NOT EXISTS stripeplan_epochs (grp INTEGER PRIMARY KEY, epoch INTEGER, writer TEXT)",
)


class Fenced(EventError):
    """Another owner has adopted a group. Roll back, drop the actions, and load the rows again."""


class SqliteStore:
    """An `ObjectStore` that keeps a cluster's other rows too. It never commits.

    Processes that share a database share its objects. Each has its own name as `writer`.
    """

    def __init__(self, connection: sqlite3.Connection, writer: str = "") -> None:
        self._run, self._writer = connection.execute, writer
        for table in _TABLES:
            self._run(f"CREATE {table}")

    def get(self, key: str) -> ListedRow | None:
        """Return the row with this key, if there is one."""
        found = self._column("record FROM stripeplan_objects WHERE key = ?", key)
        return from_json(found[0]) if found else None

    def listed(self, listing: str, after: str, limit: int) -> list[str]:
        """Return the first `limit` keys above `after` of the rows with this listing, in order."""
        query = "key FROM stripeplan_objects WHERE listing = ? AND key > ? ORDER BY key LIMIT ?"
        return self._column(query, listing, after, limit)

    def rows(self) -> list[str]:
        """Return what this writer gives to `Cluster`, beside the store itself."""
        return self._column("record FROM stripeplan_rows WHERE writer = ?", self._writer)

    def rows_of(self, group: int) -> tuple[Any, ...]:
        """Return the rows for a group's `Adopted`. Save its outcome in the same transaction."""
        records = self._column("record FROM stripeplan_rows WHERE grp = ? ORDER BY key", group)
        return tuple(map(from_json, records))

    def save(self, outcome: Outcome) -> None:
        """Write an outcome's rows, or raise `Fenced`."""
        self._write(outcome.rows, outcome.epochs())

    def add(self, rows: Iterable[Row]) -> None:
        """Write rows that were kept in another way, as `Cluster.rows` gives them."""
        keyed = {row.key: row for row in rows}
        self._write(keyed, {r.group: r.epoch for r in keyed.values() if isinstance(r, SpaceRow)})

    def _write(self, rows: Mapping[str, Row | None], epochs: Mapping[int, int]) -> None:
        run, writer = self._run, self._writer
        for group, epoch in epochs.items():
            self._fence(group, epoch)
        for key, row in rows.items():
            if row is None:
                run("DELETE FROM stripeplan_objects WHERE key = ?", (key,))
                run("DELETE FROM stripeplan_rows WHERE writer = ? AND key = ?", (writer, key))
                if key.startswith("group/"):
                    self._forget(int(key.removeprefix("group/")))
            elif isinstance(row, ListedRow):
                values = key, row.listing, to_json(row)
                run("REPLACE INTO stripeplan_objects VALUES (?, ?, ?)", values)
            else:
                of = getattr(row, "group", None) if isinstance(row, OwnerRow) else None
                run(
                    "REPLACE INTO stripeplan_rows VALUES (?, ?, ?, ?)",
                    (writer, key, of, to_json(row)),
                )

    def _forget(self, group: int) -> None:
        """Delete a drained group's rows, since its owner may never live to do so."""
        self._run("DELETE FROM stripeplan_rows WHERE grp = ?", (group,))
        free = free_listing(group, "large"), free_listing(group, "small")
        self._run("DELETE FROM stripeplan_objects WHERE listing IN (?, ?)", free)
        # A group that changed hands keeps its fence, as a past owner may still not have heard.
        self._run("DELETE FROM stripeplan_epochs WHERE grp = ? AND epoch = 0", (group,))

    def _fence(self, group: int, epoch: int) -> None:
        # Writing first takes the database's lock, so no heir comes between this and the commit.
        mine = group, epoch, self._writer
        claim = (
            "INSERT INTO stripeplan_epochs VALUES (?1, ?2, ?3)"
            " ON CONFLICT (grp) DO UPDATE SET epoch = ?2, writer = ?3 WHERE epoch < ?2"
        )
        if self._run(claim, mine).rowcount:
            self._run("UPDATE OR REPLACE stripeplan_rows SET writer = ?3 WHERE grp = ?1", mine)
        elif heir := self._column(
            "writer FROM stripeplan_epochs WHERE grp = ? AND (epoch, writer) != (?, ?)", *mine
        ):
            raise Fenced(f"group {group} now belongs to writer {heir[0]!r}; load the rows again")

    def _column(self, query: str, *values: object) -> list[str]:
        return [each[0] for each in self._run(f"SELECT {query}", values)]
