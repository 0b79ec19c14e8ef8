"""Searching and editing the rows of any SQLite database."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import apsw
from blake3 import blake3

from ark.content.search_index import search_indexes
from ark.content.sqlite import Queryable, columns, keeping_last_writer, quoted
from ark.erase.masks import LEAST_BYTES, Masker
from ark.hermes import chat_runtime
from ark.hermes.chat_rows import PROMPT_COLUMNS
from ark.repository.model import encode

# These tables of a search index follow from its rows, and are made again from them.
_DERIVED = ("data", "idx", "docsize", "segments", "segdir", "stat")


class Rows(NamedTuple):
    digest: bytes  # of every row
    holding: list[str]  # the tables in which a row has the text


def _tables(connection: Queryable) -> Iterator[tuple[str, list[str]]]:
    """Yield each table that has rows of its own, with its quoted columns."""
    derived = {f"{index}_{end}" for index in search_indexes(connection) for end in _DERIVED}
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 ORDER BY name"
    for (table,) in list(connection.execute(query)):
        if table not in derived:
            yield table, [quoted(name) for name in columns(connection, table)]


def read_rows(connection: Queryable, masker: Masker | None) -> Rows:
    """Text is read as bytes, since it need not be UTF-8."""
    digest, holding = blake3(), list[str]()
    for table, names in _tables(connection):
        cells = [f"iif(typeof({c}) = 'text', CAST({c} AS BLOB), {c})" for c in names]
        # Only a table without rowids is an index by itself.
        has_rowids = not list(connection.execute(f"PRAGMA index_info({quoted(table)})"))
        wanted = ", ".join(["_rowid_" if has_rowids else "NULL", *cells])
        for row in connection.execute(f"SELECT {wanted} FROM {quoted(table)} NOT INDEXED"):
            digest.update(encode(row))
            if masker and table not in holding and any(_holds(masker, cell) for cell in row[1:]):
                holding.append(table)
    return Rows(digest.digest(), holding)


def _holds(masker: Masker, cell: object) -> bool:
    if isinstance(cell, int) and masker.is_number:
        cell = str(cell).encode()
    return isinstance(cell, bytes) and len(cell) >= LEAST_BYTES and masker.holds(cell)


def edit_rows(path: Path, masker: Masker | None, chats: Collection[str]) -> bytes:
    """Mask a text and delete chats in a temporary copy, and leave its search indexes outdated.

    Return the digest of the rows that it then has.

    No trigger may run, since one could copy the old text elsewhere or change other rows. Only apsw
    can switch them off, and nothing else has this file open.

    Raises apsw.Error for a database that only its own program can change.
    """
    with keeping_last_writer(path), closing(apsw.Connection(str(path))) as connection:
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        connection.pragma("ignore_check_constraints", True)
        connection.pragma("synchronous", "off")
        with connection:
            _delete_chats(connection, chats)
            if masker:
                connection.create_scalar_function("holds", masker.holds, 1)  # type: ignore[arg-type]
                connection.create_scalar_function("mask", masker.mask, 1)  # type: ignore[arg-type]
                _mask_cells(connection)
        return read_rows(connection, None).digest


def _mask_cells(connection: Queryable) -> None:
    for table, names in _tables(connection):
        tests = [
            f"typeof({c}) IN ('text', 'blob', 'integer')"
            f" AND length(CAST({c} AS BLOB)) >= {LEAST_BYTES} AND holds(CAST({c} AS BLOB))"
            for c in names
        ]
        cases = (
            f"{c} = CASE WHEN NOT ({test}) THEN {c} WHEN typeof({c}) = 'blob' THEN mask({c})"
            f" ELSE CAST(mask(CAST({c} AS BLOB)) AS TEXT) END"
            for c, test in zip(names, tests, strict=True)
        )
        any_cell = " ".join(f"WHEN {test} THEN 1" for test in tests)
        connection.execute(
            f"UPDATE {quoted(table)} SET {', '.join(cases)} WHERE CASE {any_cell} END"
        )


def _delete_chats(connection: apsw.Connection, chats: Collection[str]) -> None:
    """Delete every row of the chats, whichever tables this version of Hermes has."""
    tables = dict(_tables(connection))
    if not chats or not {"sessions", "messages"} <= tables.keys():
        return
    ids, theirs = [(chat,) for chat in chats], "SELECT id FROM messages WHERE session_id = ?"
    for index in search_indexes(connection):
        if index.startswith("messages") and (copies := f"{index}_content") in tables:
            connection.executemany(f"DELETE FROM {quoted(copies)} WHERE id IN ({theirs})", ids)
    hashes = [name for name in PROMPT_COLUMNS if quoted(name) in tables["sessions"]]
    prompts = [
        row
        for name in hashes
        for chat in ids
        for row in connection.execute(f"SELECT {name} FROM sessions WHERE id = ?", chat)
    ]
    chat_runtime.forget(connection, chats)
    for table, names in tables.items():
        for column in {'"session_id"', '"origin_session"'}.intersection(names):
            connection.executemany(f"DELETE FROM {quoted(table)} WHERE {column} = ?", ids)
    connection.executemany("DELETE FROM sessions WHERE id = ?", ids)
    if '"key"' in tables.get("state_meta", ()):  # A chat's goal has the key "goal:ID".
        connection.executemany(
            "DELETE FROM state_meta WHERE substr(key, instr(key, ':') + 1) = ?", ids
        )
    if '"parent_session_id"' in tables["sessions"]:
        detach = "UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = ?"
        connection.executemany(detach, ids)
    if prompts and "system_prompts" in tables:
        in_use = f"SELECT 1 FROM sessions WHERE ?1 IN ({', '.join(hashes)})"
        query = f"DELETE FROM system_prompts WHERE hash = ?1 AND NOT EXISTS ({in_use})"
        connection.executemany(query, prompts)
