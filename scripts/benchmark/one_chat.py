"""What showing or restoring one chat downloads from MinIO, for the standard and the large home."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing

from contenders import Ark

from tests.support.proxy import Proxy

HOURS = 3  # of chat after the first backup, so that the page map has layers
CHATS = 5  # from the oldest to the newest
CHAT_BYTES = 50_000


def _messages(home, chat):
    with closing(sqlite3.connect(home / "state.db")) as database:
        query = "SELECT role, content, timestamp FROM messages WHERE session_id = ? ORDER BY id"
        return database.execute(query, [chat]).fetchall()


def _delete(home, chat):
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        database.execute("DELETE FROM messages WHERE session_id = ?", [chat])
        database.execute("DELETE FROM sessions WHERE id = ?", [chat])


def _chosen_chats(home):
    """Choose chats of the wanted size, or up to a fifth more, from all over the database."""
    query = (
        "SELECT session_id FROM messages GROUP BY session_id"
        " HAVING sum(length(CAST(content AS BLOB))) BETWEEN ?1 AND 1.2 * ?1 ORDER BY min(id)"
    )
    with closing(sqlite3.connect(home / "state.db")) as database:
        chats = [chat for (chat,) in database.execute(query, [CHAT_BYTES])]
    return [chats[number * (len(chats) - 1) // (CHATS - 1)] for number in range(CHATS)]


def _measure(bench, home):
    """Return the most that any of the chats cost, by operation and state of the cache."""
    found = {}
    (folder := bench.place()).mkdir()
    with Proxy(bench.minio.bucket(), folder) as front:
        ark = Ark(folder, home, front.bucket).init()
        ark.backup()
        with bench.homes.chatting(home) as hour:
            for _ in range(HOURS):
                hour()
                ark.backup()

        def count(operation, cache, *words):
            if cache == "cold":
                ark.run("prune", "--yes")  # It writes the indexes, as the schedule does each day.
            if cache != "warm":
                (ark.ark_dir / "cache").rename(folder / "cache-aside")
            front.reset()
            cost = ark.run(*words)
            if cache != "warm":
                shutil.rmtree(ark.ark_dir / "cache")
                (folder / "cache-aside").rename(ark.ark_dir / "cache")
            now = cost._asdict() | {"requests": len(front.requests), "bytes": front.bytes_down}
            most = found.setdefault(operation, {}).setdefault(cache, now)
            most |= {name: max(most[name], value) for name, value in now.items()}

        def show_and_restore(chat, said, source, cache):
            count(f"`cat`, from {source}", cache, "cat", f"session:{chat}", "--json", "--reveal")
            shown = [message["text"] for message in json.loads(ark.output)["messages"]]
            count(f"`restore`, from {source}", cache, "restore", f"session:{chat}", "--yes")
            if _messages(home, chat) != said or shown != [text for _, text, _ in said]:
                sys.exit(f"Ark did not show the chat {chat}, or bring it back, as it was.")

        chats = {chat: _messages(home, chat) for chat in _chosen_chats(home)}
        for chat in chats:
            count("`cat`, from a snapshot", "cold, never pruned", "cat", f"session:{chat}")
        for source in ("a snapshot", "the history"):
            if source == "the history":
                for chat in chats:
                    _delete(home, chat)
                count(f"A backup that finds {CHATS} chats deleted", "warm", "backup")
            for chat, said in chats.items():
                bench.say(f"one_chat: {chat}, from {source}")
                for cache in ("warm", "cold"):
                    _delete(home, chat)
                    show_and_restore(chat, said, source, cache)
            ark.backup()
        ark.remove()
    return {"database_bytes": (home / "state.db").stat().st_size, "operations": found}


def one_chat(bench):
    homes = {"standard": bench.homes.standard, "large": bench.homes.large}
    return {name: _measure(bench, bench.copy(build())) for name, build in homes.items()}
