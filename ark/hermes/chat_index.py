"""Indexing the messages that Ark writes to a state.db as Hermes's own SQLite would.

Ark learns the rule of Hermes's SQLite (see content/trigrams.py) from the database. The newest
message with a NUL shows it, and a message that follows it cannot make a sound index unsound. With
no such message, the file's header names the version of SQLite that last wrote to it.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable
from functools import cached_property

from ark.content import trigrams
from ark.content.sqlite import columns
from ark.content.trigrams import AtNul
from ark.hermes.chat_rows import Row

# Ark's own write puts its version into the header. Where that would mislead a later run, this key
# of state_meta holds Ark's version and Hermes's, with a space between them.
WRITER_KEY = "ark.sqlite_versions"
_MAJOR, _MINOR, _PATCH = sqlite3.sqlite_version_info
_OWN_VERSION = _MAJOR * 1_000_000 + _MINOR * 1000 + _PATCH


def indexes_messages(connection: sqlite3.Connection, index: str) -> bool:
    """Whether a trigger feeds the index with messages. Any other may hold a text's only copy."""
    query = "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'messages'"
    named = re.compile(rf"\binto\W+{re.escape(index)}\b", re.IGNORECASE)
    return any(named.search(sql) for (sql,) in connection.execute(query).fetchall())


def trigram_indexes(connection: sqlite3.Connection) -> list[trigrams.TrigramIndex]:
    return [i for i in trigrams.indexes_in(connection) if indexes_messages(connection, i.name)]


def end_backfill(connection: sqlite3.Connection) -> None:
    """Tell Hermes that an index which it had half filled is now complete.

    It would otherwise add the rest a second time, and not keep those rows up meanwhile.
    """
    if "key" in columns(connection, "state_meta"):
        marks = "'fts_rebuild_high_water', 'fts_rebuild_progress'"
        connection.execute(f"DELETE FROM state_meta WHERE key IN ({marks})")


class ChatIndexes:
    def __init__(self, connection: sqlite3.Connection, last_writer: int) -> None:
        self._connection, self._last_writer = connection, last_writer
        self._indexes = trigram_indexes(connection)
        self._has_meta = {"key", "value"} <= {*columns(connection, "state_meta")}
        self._rule: AtNul | None = None

    @cached_property
    def hermes_version(self) -> int:
        """The version of the last SQLite that wrote to the database and was not Ark's."""
        query = "SELECT value FROM state_meta WHERE key = ?"
        for (noted,) in self._connection.execute(query, [WRITER_KEY]) if self._has_meta else ():
            ours, _, theirs = str(noted).partition(" ")
            if ours == str(self._last_writer) and theirs.isdecimal():
                return int(theirs)
        return self._last_writer

    def shown_rule(self) -> AtNul | None:
        shown = (index.newest_rule(index.rows_with_nul()) for index in self._indexes)
        return next(filter(None, shown), None)

    def learn_rule(self) -> AtNul:
        """The first call may read every message, so it is best made outside a transaction."""
        self._rule = self._rule or self.shown_rule() or AtNul.of_version(self.hermes_version)
        return self._rule

    def note_writer(self) -> None:
        """An index with its own copy of each text needs no note, as `after_insert` suits both."""
        if not self._has_meta or all(index.has_own_rows for index in self._indexes):
            return
        if AtNul.of_version(self.hermes_version) is trigrams.own():
            self._connection.execute("DELETE FROM state_meta WHERE key = ?", [WRITER_KEY])
        else:
            upsert = (
                "INSERT INTO state_meta (key, value) VALUES (?1, ?2)"
                " ON CONFLICT (key) DO UPDATE SET value = ?2 WHERE value IS NOT ?2"
            )
            self._connection.execute(upsert, [WRITER_KEY, f"{_OWN_VERSION} {self.hermes_version}"])

    def after_insert(self, message_id: int, row: Row) -> None:
        """Hermes's triggers have just indexed the message, by the rule of Ark's SQLite."""
        if any(isinstance(value, str) and "\0" in value for value in row.values()):
            for index in self._indexes:
                index.index_as(message_id, self.learn_rule(), keep_nul=False)

    def before_delete(self, message_ids: Iterable[int]) -> None:
        """Hermes's triggers will take out the tokens that Ark's SQLite finds in each message."""
        for message_id in message_ids:
            for index in self._indexes:
                index.index_as(message_id, trigrams.own())
