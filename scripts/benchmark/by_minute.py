"""Writes to a chat database through Hermes's own SessionDB. Runs in Hermes's environment.

by_minute.py DATABASE PASSAGES

Each line of input is a minute: `say` for one with a message, or `rest` for one without. Sixty
messages make the hour of chat that in_hermes.py writes at once. `fold` folds the log in.
"""

import json
import os
import sys
import time
from pathlib import Path

from hermes_state import SessionDB

CHAT_MESSAGES = 30


def say(database, said, text):
    chat, number = divmod(said, CHAT_MESSAGES)
    name = f"new-{chat:06}"
    if number == 0:
        database.create_session(name, "cli", model="benchmark")
    database.append_message(name, ("user", "assistant")[number % 2], text)
    if number % 2:
        database.update_token_counts(name, output_tokens=len(text) // 4, api_call_count=1)
    if number == 1:
        database.set_session_title(name, f"Chat {name}")
    if number == CHAT_MESSAGES - 1:
        database.end_session(name, "cli_close")


def main(path, passages):
    database, started_at = SessionDB(Path(path)), time.time()
    database._conn.execute("PRAGMA synchronous = OFF")
    texts = enumerate(json.loads(Path(passages).read_text()))
    for line in sys.stdin:
        if line.strip() == "say":
            say(database, *next(texts))
        if line.strip() == "fold":
            database._conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        elif beat := getattr(database, "register_backend_heartbeat", None):
            beat(backend_id="benchmark", pid=os.getpid(), started_at=started_at)  # as after 0.19
        print(flush=True)
    database.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
