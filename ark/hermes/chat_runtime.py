"""What Hermes's gateway runtime (schemas 32 and 33) keeps about a chat beside the chat's own rows.

An admission is a prompt that was submitted to a chat, and a worker is a run on the chat's behalf.
Hermes refuses to delete a chat that has either. A receipt binds a local chat to its route. A marker
says that a chat was deleted, and Hermes refuses every new message to that id while it is there.

Each function passes over the tables that a database lacks.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Collection, Sequence

from ark.content.sqlite import Queryable, columns

ADMISSIONS, WORKERS, WORKER_RECEIPTS = "session_admissions", "worker_executions", "worker_receipts"
MARKERS = "gateway.retired_session."
MARKER = f"{MARKERS}v1."
_RECEIPT = "gateway.local_policy.v1:"
_ADOPTED = "gateway.local_legacy.v1:"  # Hermes has given this older chat a receipt.
_API_BINDING, _API_NAME = "gateway.api.binding.v1.", "gateway.api.conversation.v1."
_RESULT = "gateway.admission.result.v1."
# Hermes's own delete moves a chat's admissions and workers to these keys.
_OLD_ADMISSION, _OLD_WORKER = "gateway.terminal_admission.v1.", "gateway.terminal_worker.v1."
_CHATS = "(SELECT value FROM json_each(?1))"
# A prompt that was handed to a running turn is queued again if that turn never got it.
_WAITING = "status = 'queued' OR outcome = 'steering'"


def _has(connection: Queryable, table: str, *names: str) -> bool:
    return {*names} <= {*columns(connection, table)}


def _has_meta(connection: Queryable) -> bool:
    return _has(connection, "state_meta", "key", "value")


def _field(column: str, path: str) -> str:
    return f"iif(json_valid({column}), json_extract({column}, '$.{path}'), NULL)"


def unretire(connection: Queryable, chat_ids: Sequence[str]) -> None:
    for chat_id in chat_ids if _has_meta(connection) else ():
        connection.execute("DELETE FROM state_meta WHERE key = ?", [MARKER + chat_id])


def unbind(connection: Queryable, chat_ids: Sequence[str]) -> None:
    """Clear the way for Hermes to adopt the chats that come back, as it adopts any older chat.

    A chat's receipt is not brought back, since that must match routing columns which a merge
    leaves out. One that is still there stays only if it serves a later part of the conversation.
    """
    if not _has_meta(connection):
        return
    query = (
        "SELECT 1 FROM state_meta, sessions"
        f" WHERE key = ? AND sessions.id = {_field('value', 'entry.session_id')}"
    )
    unused = [key for key in chat_ids if not list(connection.execute(query, [_RECEIPT + key]))]
    _drop_receipts(connection, json.dumps(unused))


def _drop_receipts(connection: Queryable, chats: str) -> None:
    keys = "SELECT ?2 || value FROM json_each(?1)"
    if _has(connection, "gateway_routing", "session_key"):
        routes = f"SELECT {_field('value', 'route')} FROM state_meta WHERE key IN ({keys})"
        delete = f"DELETE FROM gateway_routing WHERE session_key IN ({routes})"
        connection.execute(delete, [chats, _RECEIPT])
    for prefix in (_RECEIPT, _ADOPTED):
        connection.execute(f"DELETE FROM state_meta WHERE key IN ({keys})", [chats, prefix])


def is_in_use(connection: Queryable, chat_id: str) -> bool:
    """Whether a prompt waits or runs in the chat, or a later chat carries on under its receipt."""
    queries = [
        f"SELECT 1 FROM {table} WHERE {column} = ?1 AND status != 'terminal'"
        for table, column in ((ADMISSIONS, "target_session_id"), (WORKERS, "session_id"))
        if _has(connection, table, column, "status")
    ]
    if queries and _has_meta(connection):
        receipt = f"SELECT 1 FROM state_meta WHERE key = '{_RECEIPT}' || ?1"
        queries.append(f"{receipt} AND {_field('value', 'entry.session_id')} != ?1")
    return any(list(connection.execute(query, [chat_id])) for query in queries)


def retire(connection: Queryable, chat_id: str) -> None:
    """Let a chat that is not in use be deleted, and leave the marker as Hermes does."""
    if _has(connection, ADMISSIONS, "target_session_id") and _has_meta(connection):
        _release(connection, json.dumps([chat_id]))
        insert = "INSERT OR IGNORE INTO state_meta (key, value) VALUES (?, '{}')"
        connection.execute(insert, [MARKER + chat_id])


def _release(connection: Queryable, chats: str) -> None:
    """Delete all that refers to the chats, which are given as a JSON list of ids."""

    def delete(table: str, condition: str) -> None:
        connection.execute(f"DELETE FROM {table} WHERE {condition}", [chats])

    if _has(connection, WORKERS, "execution_id", "session_id"):
        if _has(connection, WORKER_RECEIPTS, "execution_id"):
            theirs = f"SELECT execution_id FROM {WORKERS} WHERE session_id IN {_CHATS}"
            delete(WORKER_RECEIPTS, f"execution_id IN ({theirs})")
        delete(WORKERS, f"session_id IN {_CHATS}")
    if _has(connection, ADMISSIONS, "admission_id", "target_session_id"):
        admitted = f"target_session_id IN {_CHATS}"
        if _has_meta(connection):
            results = f"SELECT '{_RESULT}' || admission_id FROM {ADMISSIONS} WHERE {admitted}"
            delete("state_meta", f"key IN ({results})")
        delete(ADMISSIONS, admitted)
    if _has_meta(connection):
        _drop_receipts(connection, chats)
        target = _field("value", "entry.session_id")
        delete("state_meta", f"key GLOB '{_RECEIPT}*' AND {target} IN {_CHATS}")
        delete("state_meta", f"key GLOB '{_API_NAME}*' AND value IN {_CHATS}")
        delete("state_meta", f"key IN (SELECT '{_API_BINDING}' || value FROM json_each(?1))")
    if _has(connection, "gateway_routing", "entry_json"):
        delete("gateway_routing", f"{_field('entry_json', 'session_id')} IN {_CHATS}")


def forget(connection: Queryable, chat_ids: Collection[str]) -> None:
    """Delete all of the chats for an erase, and also what Hermes kept when it deleted them."""
    chats = json.dumps(list(chat_ids))
    _release(connection, chats)
    if not _has_meta(connection):
        return
    target = _field("value", "target_session_id")
    admissions = f"key GLOB '{_OLD_ADMISSION}*' AND {target} IN {_CHATS}"
    results = f"SELECT '{_RESULT}' || {_field('value', 'admission_id')} FROM state_meta"
    for condition in (
        f"key IN ({results} WHERE {admissions})",
        admissions,
        f"key GLOB '{_OLD_WORKER}*' AND {_field('value', 'session_id')} IN {_CHATS}",
        f"key IN (SELECT '{MARKER}' || value FROM json_each(?1))",
    ):
        connection.execute(f"DELETE FROM state_meta WHERE {condition}", [chats])


def count_waiting(connection: sqlite3.Connection) -> int:
    """Count the prompts that Hermes would run when it next starts."""
    if not _has(connection, ADMISSIONS, "status", "outcome"):
        return 0
    query = f"SELECT count(*) FROM {ADMISSIONS} WHERE {_WAITING}"
    return int(connection.execute(query).fetchone()[0])


def cancel_waiting(connection: sqlite3.Connection) -> None:
    """End each as Hermes ends one that the user cancels. Its text stays in its row."""
    ended = "status = 'terminal', outcome = 'cancelled'"
    connection.execute(f"UPDATE {ADMISSIONS} SET {ended} WHERE {_WAITING}")
