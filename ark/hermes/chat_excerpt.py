"""Copying some chats out of a saved state.db into a small database, from which a restore merges.

The excerpt has the saved tables and columns, so it is read just as the whole database would be.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Container, Sequence
from contextlib import closing
from pathlib import Path

from ark.content.sqlite import Queryable, quoted
from ark.errors import Unreadable
from ark.hermes import chat_schema
from ark.hermes.chat_rows import ChatTables, connect, insert

# The columns by which ChatTables looks rows up.
_INDEXED = {
    "sessions": ("id", "parent_session_id"),
    "messages": ("id", "session_id"),
    "system_prompts": ("hash",),
    "session_model_usage": ("session_id",),
}


def write_excerpt(saved: Queryable, ids: Sequence[str], path: Path) -> dict[str, Unreadable]:
    """Create the database at `path`. Returns the chats that could not be read, which it lacks."""
    if found := chat_schema.unknown_tables(saved):
        raise Unreadable(f"the saved version {chat_schema.in_words(found)}.")
    tables, wanted, unread = ChatTables(saved), dict.fromkeys(ids), {}
    path.touch(0o600, exist_ok=False)
    with closing(connect(path, "rw")) as excerpt:
        # Nothing uses the file until it is whole and has been flushed.
        excerpt.execute("PRAGMA journal_mode = MEMORY")
        excerpt.execute("PRAGMA synchronous = OFF")
        _create_tables(tables, excerpt)
        for chat_id in wanted:
            excerpt.execute("BEGIN")
            try:
                _copy_chat(tables, excerpt, chat_id, wanted)
            except Unreadable as error:
                excerpt.rollback()
                unread[chat_id] = error.with_traceback(None)
            else:
                excerpt.commit()
    return unread


def _create_tables(saved: ChatTables, excerpt: sqlite3.Connection) -> None:
    """A column without a type keeps each value exactly as it is given."""
    for table, names in saved.columns.items():
        if names:
            excerpt.execute(f"CREATE TABLE {table} ({', '.join(map(quoted, names))})")
        for name in _INDEXED[table]:
            if name in names:
                excerpt.execute(f"CREATE INDEX {table}_{name} ON {table} ({name})")


def _copy_chat(
    saved: ChatTables, excerpt: sqlite3.Connection, chat_id: str, wanted: Container[str]
) -> None:
    if (session := saved.session(chat_id)) is None:
        return
    insert(excerpt, "sessions", session, session)
    for prompt in saved.prompts(session):
        query = "SELECT 1 FROM system_prompts WHERE hash = ?"
        if not excerpt.execute(query, [prompt["hash"]]).fetchone():  # Many chats share one.
            insert(excerpt, "system_prompts", prompt, prompt)
    for table in ("session_model_usage", "messages"):
        for row in saved.rows(table, "session_id", chat_id):
            insert(excerpt, table, row, row)
    # The merge attaches live children to the chat again, and needs no more of them than this.
    for child in saved.children(chat_id):
        if child not in wanted:
            link = {"id": child, "parent_session_id": chat_id}
            insert(excerpt, "sessions", link, link)
