"""Writes chats through Hermes's own SessionDB. Runs in Hermes's environment.

in_hermes.py fill DATABASE PASSAGES     one message for each passage
in_hermes.py grow DATABASE PASSAGES N   the same again N times, disguised, in bulk
in_hermes.py chat DATABASE PASSAGES F   an hour of chat for each line of input; F is 0 or 1
in_hermes.py use DATABASE PASSAGES      the seconds for the first searches and writes
"""

import json
import sys
import time
from pathlib import Path
from timeit import timeit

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


def merge_setting(database):
    """Name the attribute that says after how many writes Hermes merges its indexes."""
    names = "_OPTIMIZE_EVERY_N_WRITES", "_FTS_MERGE_EVERY_N_WRITES"  # of 0.19, and of later ones
    return next(name for name in names if hasattr(database, name))


def chats_of(texts):
    return [texts[at : at + CHAT_MESSAGES] for at in range(0, len(texts), CHAT_MESSAGES)]


def fill(database, texts):
    # Hermes merges its indexes every 1,000 writes. Only the last merges shape the file, so the
    # earlier ones are skipped, as is waiting for the disk.
    database._conn.execute("PRAGMA synchronous = OFF")
    setattr(database, merge_setting(database), 10**9)
    chats = chats_of(texts)
    for number, chat in enumerate(chats):
        if number == max(0, len(chats) - 70):
            delattr(database, merge_setting(database))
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


def chat(database, texts, folds_log):
    """Answers each hour with whether Hermes merged its indexes in it."""
    chats = chats_of(texts)
    database._conn.execute("PRAGMA synchronous = OFF")
    every = getattr(database, merge_setting(database))
    for hour, _ in enumerate(sys.stdin):
        before = database._write_count
        for number in range(hour * CHATS_AN_HOUR, (hour + 1) * CHATS_AN_HOUR):
            rounds, at = divmod(number, len(chats))
            table = disguise(rounds and 100 + rounds)
            said = [text.translate(table) for text in chats[at]]
            write_chat(database, f"new-{number:06}", said, counted=True)
        if folds_log:  # So that every tool finds the hour in the main file, whichever runs first.
            database._conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        print(json.dumps(before // every != database._write_count // every), flush=True)


def use(database, texts):
    database._conn.execute("PRAGMA synchronous = OFF")
    database.create_session("first", "cli")
    steps = {
        "word search": lambda: database.search_messages("session gateway"),
        # Hermes asks its trigram index only for Chinese, Japanese and Korean.
        "trigram search": lambda: database.search_messages("return 日本語"),
        "write": lambda: database.append_message("first", "user", texts[0]),
        "hour": lambda: write_chat(
            database, "second", texts[1 : 1 + CHATS_AN_HOUR * CHAT_MESSAGES]
        ),
    }
    print(json.dumps({name: timeit(step, number=1) for name, step in steps.items()}))


if __name__ == "__main__":
    job, path, passages, *numbers = sys.argv[1:]
    opened = SessionDB(Path(path))
    work = {"fill": fill, "grow": grow, "chat": chat, "use": use}[job]
    work(opened, json.loads(Path(passages).read_text()), *map(int, numbers))
    opened.close()
