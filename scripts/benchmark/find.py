"""`ark find` in the standard home, with a month of snapshots."""

import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing

from contenders import MEMORY_FILE, Ark
from scale import in_process
from versus import summary

from ark.backup.run import BackupOptions, backup

DAYS = 30
CHAT_HOURS_A_DAY = 8
CHATS_DELETED_A_DAY = 4
NOTE_FILE = "workspace/notes.md"


def _delete_oldest_chats(home):
    """Do what Hermes does when it prunes old chats."""
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        query = "SELECT id FROM sessions ORDER BY started_at LIMIT ?"
        oldest = database.execute(query, [CHATS_DELETED_A_DAY]).fetchall()
        database.executemany("DELETE FROM messages WHERE session_id = ?", oldest)
        database.executemany("DELETE FROM sessions WHERE id = ?", oldest)


def _write_month(bench, folder):
    """Each day has a snapshot, and the last day has one for each hour. None is pruned."""
    home = shutil.copytree(bench.homes.standard(), folder / "home")
    ark, skills = Ark(folder, home).init(), sorted(home.glob("skills/**/SKILL.md"))
    (home / NOTE_FILE).parent.mkdir()
    start, last_day = time.time() - (DAYS + 1) * 24 * 3600, DAYS * 24
    with bench.homes.chatting(home) as hour:
        for number, hours in enumerate([*range(0, last_day, 24), *range(last_day, last_day + 24)]):
            for _ in range(CHAT_HOURS_A_DAY if hours < last_day else 1):
                hour()
            if 0 < hours <= last_day:
                _delete_oldest_chats(home)
            (home / NOTE_FILE).write_text(f"Order the tulips of lot {number:03}.\n")
            for path, line in ((home / MEMORY_FILE, "\n§\nDay"), (skills[number], "\nStep")):
                path.write_text(f"{path.read_text()}{line} {number}: water bed {number}.")
            with in_process(ark) as machine:
                backup(machine, BackupOptions(time=start + hours * 3600))
            bench.say(f"find: snapshot {number + 1} of {DAYS + 24}")


def _seconds_to_first_line(ark, words):
    started = time.perf_counter()
    command = [ark.program, "find", *words]
    with subprocess.Popen(command, env=ark.env, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - started
        process.stdout.read()
    return seconds


def month(bench):
    """Return Ark with a copy of the month's repository and home."""
    folder = bench.copy(bench.homes.built(f"month-{DAYS}", lambda to: _write_month(bench, to)))
    ark = Ark(folder, folder / "home")
    ark.backup()  # This fills the cache, and finds the home at its new path.
    return ark


def find(bench):
    ark = month(bench)
    # Each search has its arguments, and says whether it must find something.
    searches = {
        "a text that nothing holds": (["the heron of Zanzibar"], False),
        "Chinese that nothing holds": (["苍鹭的池塘"], False),
        "a text in one old file": (["tulips of lot 003"], True),
        "a text in the memory": (["bed 7 of the garden"], True),
        "a text in some chats": (["monkeypatch"], True),
        "a very common word": (["the"], True),
        "a file's name": (["--name", "notes.*"], True),
    }
    os.sync()
    found = {}
    for name, (words, is_held) in searches.items():
        costs = [ark.run("find", *words, "--json") for _ in range(bench.runs)]
        hits = len(json.loads(ark.output)["matches"])
        if bool(hits) != is_held:
            sys.exit(f"Ark gave {hits} hits for {name}.")
        first = statistics.median(_seconds_to_first_line(ark, words) for _ in range(bench.runs))
        found[name] = summary(costs) | {"hits": hits, "first_seconds": first}
    return found
