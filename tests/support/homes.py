"""Small synthetic homes in Hermes's formats, and the things that happen to them."""

import json
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

MEMORY = [
    "The garden project lives in ~/src/garden and uses Python 3.12.",
    "Releases go out on Tuesdays.\nNever release on a Friday.",
    "Staging runs PostgreSQL 16 behind pgbouncer.",
]
USER = [
    "Sam prefers short answers and metric units.",
    "Sam is learning Japanese (日本語) and lives in Zürich.",
    "Allergic to hazelnuts.",
    "Cycles to work unless it snows.",
]
SOUL = "You are Juniper, a patient gardener's assistant.\n" + "Explain before you act. " * 10
CONFIG = """\
# My providers
model:
  provider: custom
  default: scripted
  api_key: dummy-llm-key
providers:
  backup:
    base_url: http://127.0.0.1:1/v1
memory:
  nudge_interval: 0
"""
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT NOT NULL, title TEXT UNIQUE,
    parent_session_id TEXT REFERENCES sessions(id), started_at REAL NOT NULL, end_reason TEXT,
    model_config TEXT, session_key TEXT, message_count INTEGER DEFAULT 0);
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions(id), role TEXT NOT NULL, content TEXT,
    timestamp REAL NOT NULL);
CREATE INDEX idx_messages_session ON messages(session_id);
CREATE VIRTUAL TABLE messages_fts USING fts5(content);
CREATE TRIGGER fts_insert AFTER INSERT ON messages BEGIN
    INSERT INTO messages_fts(rowid, content) VALUES (new.id, new.content); END;
CREATE TRIGGER fts_delete AFTER DELETE ON messages BEGIN
    DELETE FROM messages_fts WHERE rowid = old.id; END;
"""


def write(path, content, mode=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if mode is not None:
        path.chmod(mode)
    return path


def set_memory(home, entries, file="MEMORY.md"):
    write(home / "memories" / file, "\n§\n".join(entries), 0o600)


def get_memory(home, file="MEMORY.md"):
    text = (home / "memories" / file).read_text(encoding="utf-8")
    return [entry.strip() for entry in text.split("\n§\n") if entry.strip()]


def add_skill(home, name, category="general", body=None):
    body = body or f"How to do {name}, step by step.\n" * 12
    folder = home / "skills" / category / name
    write(folder / "SKILL.md", f"---\nname: {name}\ndescription: Does {name}.\n---\n\n{body}")
    return folder


def job(name, **fields):
    return {
        "id": name.encode().hex()[:12].ljust(12, "0"),
        "name": name,
        "prompt": f"Please carry out {name} with care, and tell me briefly how it went today.",
        "schedule": {"kind": "cron", "expr": "0 8 * * *"},
        "schedule_display": "0 8 * * *",
        "repeat": {"times": None, "completed": 0},
        "enabled": True,
        "state": "scheduled",
        "next_run_at": None,
        "last_run_at": None,
    } | fields


def set_jobs(home, jobs):
    write(home / "cron/jobs.json", json.dumps({"jobs": jobs}, indent=2), 0o600)


def get_jobs(home):
    return json.loads((home / "cron/jobs.json").read_text(encoding="utf-8"))["jobs"]


def sql(home, statement, *values):
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        return database.execute(statement, values).fetchall()


def leave_in_the_log(path, script):
    """Commit the script to the database's WAL, as a program does that is then killed."""
    code = (
        "import os, sqlite3, sys; held = sqlite3.connect(sys.argv[1], isolation_level=None);"
        " held.executescript(sys.argv[2]); os._exit(0)"
    )
    subprocess.run([sys.executable, "-I", "-S", "-c", code, path, script], check=True)


def add_chat(home, chat_id, title=None, messages=("Hello.", "Hello to you."), **fields):
    new = not (home / "state.db").exists()
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        if new:
            database.executescript(SCHEMA)
        (chats,) = database.execute("SELECT count(*) FROM sessions").fetchone()
        row = {"id": chat_id, "source": "cli", "title": title, "started_at": 1.7e9 + chats}
        row |= {"message_count": len(messages)} | fields
        marks = ", ".join("?" * len(row))
        database.execute(
            f"INSERT INTO sessions ({', '.join(row)}) VALUES ({marks})", [*row.values()]
        )
        database.executemany(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)",
            [(chat_id, ("user", "assistant")[n % 2], m, 1.7e9) for n, m in enumerate(messages)],
        )


def delete_chat(home, chat_id):
    sql(home, "DELETE FROM messages WHERE session_id = ?", chat_id)
    sql(home, "DELETE FROM sessions WHERE id = ?", chat_id)


def get_chats(home):
    """The messages of each chat, by its id."""
    chats = {chat_id: [] for (chat_id,) in sql(home, "SELECT id FROM sessions")}
    for chat_id, content in sql(home, "SELECT session_id, content FROM messages ORDER BY id"):
        chats[chat_id].append(content)
    return chats


def make_home(home, profile=True):
    home = Path(home)
    set_memory(home, MEMORY)
    set_memory(home, USER, "USER.md")
    write(home / "SOUL.md", SOUL)
    write(home / "config.yaml", CONFIG)
    write(home / ".env", "# tokens\nEXAMPLE_TOKEN=dummy-env-secret\nOTHER_KEY=dummy-other\n", 0o600)
    write(home / "auth.json", '{"token": "dummy-auth-secret"}', 0o600)
    write(add_skill(home, "weather") / "scripts/fetch.sh", "#!/bin/sh\necho sunny\n", 0o755)
    add_skill(home, "garden-release", "devops")
    set_jobs(home, [job("morning-brief"), job("release-check", skills=["garden-release"])])
    add_chat(home, "chat-1", "Baking", ["How do I keep a starter?", "Feed it twice a day."])
    add_chat(home, "chat-2", "Seeds", ["List winter seeds.", "Kale, leek, spinach."])
    write(home / "cache/images/photo.png", bytes(range(256)) * 8)
    write(home / "plugins/notes/plugin.yaml", "name: notes\n")
    write(home / "plugin-data/notes/notes.txt", "Buy twine.\n")
    write(home / "workspace/plan.md", "Dig the second bed.\n")
    if profile:
        work = home / "profiles/work"
        set_memory(work, ["Invoices are due on the 25th."])
        write(work / "config.yaml", CONFIG)
        add_chat(work, "work-1", "Invoices")
    return home


def contents(folder):
    """Every file, link and folder by path, to compare homes. Not locks or sidecars."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = Path(parent, name)
            mode, key = path.lstat().st_mode, path.relative_to(folder).as_posix()
            if stat.S_ISLNK(mode):
                found[key] = ("link", os.readlink(path))
            elif stat.S_ISDIR(mode):
                found[key] = ("folder", stat.S_IMODE(mode))
            elif stat.S_ISREG(mode) and not name.endswith((".lock", "-wal", "-shm")):
                found[key] = (stat.S_IMODE(mode), path.read_bytes())
    return found
