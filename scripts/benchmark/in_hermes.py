"""Writes chats through Hermes's own SessionDB. Runs in Hermes's environment.

in_hermes.py fill DATABASE PASSAGES     one message for each passage
in_hermes.py grow DATABASE PASSAGES N   the same again N times, disguised, in bulk
in_hermes.py chat DATABASE PASSAGES     an hour of chat for each line of input
"""

import json
import sys
import time
from pathlib import Path

from corpus import disguise
from hermes_state import SessionDB

CHAT_MESSAGES = 30
CHATS_AN_HOUR = 2


def write_chat(database, name, texts, *, counted=False):
    database.create_session(name, "cli", model="benchmark")
    for number, text in enumerate(texts):
        database.append_message(name, ("user", "assistant")[number % 2], text)
        if counted and number % 2:  # as the agent does: Hermes then merges every eight hours
            database.update_token_counts(name, output_tokens=len(text) // 4, api_call_count=1)
        if number == 1:
            database.set_session_title(name, f"Chat {name}")
    database.end_session(name, "cli_close")


def chats_of(texts):
    return [texts[at : at + CHAT_MESSAGES] for at in range(0, len(texts), CHAT_MESSAGES)]


def fill(database, texts):
    # Hermes merges its indexes every 1,000 writes. Only the last merges shape the file, so the
    # earlier ones are skipped, as is waiting for the disk.
    database._conn.execute("PRAGMA synchronous = OFF")
    database._OPTIMIZE_EVERY_N_WRITES = 10**9
    chats = chats_of(texts)
    for number, chat in enumerate(chats):
        if number == max(0, len(chats) - 70):
            del database._OPTIMIZE_EVERY_N_WRITES
        write_chat(database, f"old-{number:06}", chat)


def grow(database, texts, rounds):
    connection = database._conn
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("CREATE TEMP TABLE new (chat, role, content)")
    for round_number in range(1, rounds + 1):
        table = disguise(round_number)
        rows = (
            (f"old-{round_number}-{number:06}", ("user", "assistant")[n % 2], text.translate(table))
            for number, chat in enumerate(chats_of(texts))
            for n, text in enumerate(chat)
        )
        connection.execute("BEGIN")
        connection.executemany("INSERT INTO new VALUES (?, ?, ?)", rows)
        connection.execute(
            "INSERT INTO sessions (id, source, title, started_at, message_count)"
            " SELECT chat, 'cli', 'Chat ' || chat, ?, count(*) FROM new GROUP BY chat",
            [time.time()],
        )
        connection.execute(
            "INSERT INTO messages (session_id, role, content, timestamp) SELECT *, ? FROM new",
            [time.time()],
        )
        connection.execute("DELETE FROM new")
        connection.execute("COMMIT")
    connection.execute("PRAGMA journal_mode = WAL")


def chat(database, texts):
    """Answers each hour with whether Hermes merged its indexes in it."""
    chats = chats_of(texts)
    database._conn.execute("PRAGMA synchronous = OFF")
    every = database._OPTIMIZE_EVERY_N_WRITES
    for hour, _ in enumerate(sys.stdin):
        before = database._write_count
        for number in range(hour * CHATS_AN_HOUR, (hour + 1) * CHATS_AN_HOUR):
            rounds, at = divmod(number, len(chats))
            table = disguise(rounds and 100 + rounds)
            said = [text.translate(table) for text in chats[at]]
            write_chat(database, f"new-{number:06}", said, counted=True)
        # So that every tool finds the hour in the main file, whichever runs first.
        database._conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        print(json.dumps(before // every != database._write_count // every), flush=True)


if __name__ == "__main__":
    job, path, passages, *numbers = sys.argv[1:]
    opened = SessionDB(Path(path))
    work = {"fill": fill, "grow": grow, "chat": chat}[job]
    work(opened, json.loads(Path(passages).read_text()), *map(int, numbers))
    opened.close()
