"""Telling in a few milliseconds whether the chats of a home have changed.

A database's stamp cannot tell that, because an idle Hermes writes to state.db too: later versions
note a heartbeat there every minute. So where the stamp has moved, the chats are digested.
"""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from blake3 import blake3

from ark.content import stamps
from ark.content.sqlite import columns
from ark.hermes.chat_rows import look_at
from ark.hermes.home import folder_of
from ark.hermes.layout import STATE_DB
from ark.repository.model import join

if TYPE_CHECKING:
    from ark.hermes.rules import HomeRules

NEWEST_MESSAGES = 32  # These are digested whole, since Hermes adds to a message during its turn.
# FTS5's structure record has a cookie, perhaps a version, and then as varints the number of levels,
# the number of segments and a write counter. Merging segments, as an idle Hermes does, changes all
# but that counter.
_VARINT = rb"[\x80-\xff]*[\x00-\x7f]"
_WRITE_COUNTER = re.compile(rb"(?s).{4}(?:\xff\0\0\x01)?(?:%b){2}(%b)" % (_VARINT, _VARINT))


class ChatDigest(NamedTuple):
    digest: str
    stamp: stamps.Stamp  # the database's at the time, or empty if that was too recent to trust


ChatDigests = dict[str, ChatDigest]  # by the place of each state.db


def take(rules: HomeRules, known: Mapping[str, ChatDigest]) -> ChatDigests:
    """Digest each state.db that backups cover. One that has its `known` stamp is not opened."""
    found = {}
    for place in (join(folder_of(name), STATE_DB) for name in rules.home.profiles()):
        path = Path(os.path.realpath(rules.home.path(place)))
        with suppress(OSError):
            if path.is_file() and not rules.skip(place, False):
                found[place] = _of_database(path, known.get(place))
    return found


def differing(one: Mapping[str, ChatDigest], other: Mapping[str, ChatDigest]) -> set[str]:
    """Return the places whose chats differ, or that only one side has."""
    left, right = ({(place, it.digest) for place, it in side.items()} for side in (one, other))
    return {place for place, _ in left ^ right}


def _of_database(path: Path, known: ChatDigest | None) -> ChatDigest:
    stamp = stamps.of_database(str(path))
    if known and known.stamp == stamp:
        return known
    is_settled, digest = stamps.is_settled(*stamp[1:3], *stamp[5:6]), blake3()
    try:
        with closing(look_at(path)) as connection:
            connection.execute("BEGIN")
            digest.update(_indexed_writes(connection))
            queries = _queries(connection)
            connection.text_factory = bytes
            for query in queries:
                for row in connection.execute(query):
                    digest.update(msgspec.msgpack.encode(row))
    except sqlite3.Error:  # Nothing tells the chats from the rest, so every write counts.
        digest = blake3(repr(stamp).encode())
    return ChatDigest(digest.hexdigest(16), stamp if is_settled else ())


def _queries(connection: sqlite3.Connection) -> list[str]:
    """Reading every message would take seconds, so the older ones are seen through indexes."""
    active = "total(active)" if "active" in columns(connection, "messages") else "0"
    return [
        "SELECT * FROM sessions",
        f"SELECT count(*), {active} FROM messages",
        f"SELECT * FROM messages ORDER BY rowid DESC LIMIT {NEWEST_MESSAGES}",
    ]


def _indexed_writes(connection: sqlite3.Connection) -> bytes:
    """Hermes indexes each edit of a message's text, so the index's write counter shows those."""
    query = "SELECT CAST(block AS BLOB) FROM messages_fts_data WHERE id = 10"
    for (record,) in connection.execute(query) if columns(connection, "messages_fts_data") else ():
        if found := _WRITE_COUNTER.match(record or b""):
            return found[1]
    return b""


def first_message_time(path: Path, after_id: int) -> float | None:
    """Return when the first message with a higher id was written, if the database says."""
    query = "SELECT timestamp FROM messages WHERE id > ? ORDER BY id LIMIT 1"
    if not os.path.isfile(path):  # Opening a pipe would hang.
        return None
    with suppress(OSError, sqlite3.Error), closing(look_at(path)) as connection:
        for (written,) in connection.execute(query, [after_id]):
            return written if isinstance(written, int | float) else None
    return None
