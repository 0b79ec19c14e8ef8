"""Homes that have very many of one thing. Each is backed up, loses those things, and is restored.

restic runs beside Ark with its nearest operation. It has no undo, so it restores the snapshot from
after the loss with --delete.
"""

import copy
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3
from contenders import MEMORY_FILE, Ark, Restic

from ark.cli.common import PROBLEMS
from ark.content.files import LARGEST_FILE_BYTES

PEAK_TARGET_MIB = 300
SECONDS_TARGETS = {("files", "checkpoint"): 0.4, ("chats", "restore"): 8}
CHAT_MESSAGES, STAYING_CHATS = 4, 10
_WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprstvz" for b in "aeiou" for c in ("l", "nt", "ry", "st")]


def _prose(seed, words):
    return " ".join(random.Random(seed).choices(_WORDS, k=words))


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _brain(home):
    _write(home / MEMORY_FILE, "\n§\n".join(_prose(f"{home.name} {n}", 10) for n in range(20)))
    _write(home / "SOUL.md", "You are Juniper, a patient gardener's assistant.\n")
    _write(home / "config.yaml", "model:\n  provider: custom\n  default: benchmark\n")
    _skills(home, 30, "own")


def _skills(home, number, family="many"):
    for n in range(number):
        name = f"{family}-{n}"
        body = "\n".join(_prose(f"{home.name} {name} {line}", 10) for line in range(8))
        head = f"---\nname: {name}\ndescription: Does job {n}.\n---\n\n"
        _write(home / f"skills/{family}/group-{n % 30}/{name}/SKILL.md", head + body)


def _swap_skills(home):
    number = sum(1 for _ in home.glob("skills/many/*/*"))
    shutil.rmtree(home / "skills/many")
    _skills(home, number, "other")


def _chats(home, number, hermes):
    """Hermes makes the tables, and its triggers index the messages."""
    code = "import sys, pathlib, hermes_state as h; h.SessionDB(pathlib.Path(sys.argv[1])).close()"
    env = {"HOME": str(home.with_suffix(".user")), "HERMES_HOME": str(home.with_suffix(".hermes"))}
    subprocess.run([hermes / "bin/python", "-c", code, home / "state.db"], env=env, check=True)
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        for chat in (f"chat-{n:06}" for n in range(number)):
            database.execute(
                "INSERT INTO sessions (id, source, title, started_at, message_count)"
                " VALUES (?1, 'cli', 'About ' || ?1, ?2, ?3)",
                [chat, time.time(), CHAT_MESSAGES],
            )
            database.executemany(
                "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)",
                [
                    (chat, ("user", "assistant")[n % 2], _prose(f"{chat} {n}", 20), time.time())
                    for n in range(CHAT_MESSAGES)
                ],
            )


def _delete_chats(home):
    """A few stay, so that the others must be merged in, and the file cannot just be replaced."""
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        database.execute("DELETE FROM messages WHERE session_id >= ?", [f"chat-{STAYING_CHATS:06}"])
        database.execute("DELETE FROM sessions WHERE id >= ?", [f"chat-{STAYING_CHATS:06}"])


def _profiles(home, number, hermes):
    _chats(home, 100, hermes)
    for n in range(number):
        _brain(profile := home / f"profiles/agent-{n}")
        shutil.copy(home / "state.db", profile)


def _files(home, number, per_folder):
    rng = random.Random(1)
    for first in range(0, number, per_folder):
        (folder := home / f"work/{first // per_folder:04}").mkdir(parents=True)
        for n in range(first, min(first + per_folder, number)):
            (folder / f"note-{n:06}.txt").write_text(rng.randbytes(100).hex())


def _empty_folder(home):
    shutil.rmtree(home / "work/0000")
    (home / "work/0000").mkdir()


def _sparse_file(home, size):
    (home / "work").mkdir()
    with open(home / "work/disk.img", "wb") as file:
        for offset in range(0, size, size // 5):
            file.seek(offset)
            file.write(random.Random(offset).randbytes(2**20))
        file.truncate(size)


def _jobs(home, number, words=60):
    schedule = {"kind": "interval", "minutes": 60}
    jobs = [
        {"id": f"{n:012x}", "name": f"Job {n}", "prompt": _prose(n, words), "schedule": schedule}
        for n in range(number)
    ]
    _write(home / "cron/jobs.json", json.dumps({"jobs": jobs}))


def _gut_jobs(home):
    _jobs(home, len(json.loads((home / "cron/jobs.json").read_text())["jobs"]), words=1)


def _removing(place):
    return lambda home: shutil.rmtree(home / place)


class Case(NamedTuple):
    title: str
    number: int
    build: Callable[[Path, int, Path], None]  # of a home, the number, and Hermes's environment
    lose: Callable[[Path], None]
    piece: str = "all"  # The loss of one file raises no alert, so that file must be named.


CASES = {
    "skills": Case("{:,} skills", 5000, lambda h, n, _: _skills(h, n), _removing("skills/many")),
    "chats": Case(
        "{:,} chats", 12_500, lambda h, n, v: _chats(h, n + STAYING_CHATS, v), _delete_chats
    ),
    "profiles": Case("{:,} profiles", 30, _profiles, _removing("profiles")),
    "folder": Case(
        "{:,} files in one folder", 100_000, lambda h, n, _: _files(h, n, n), _empty_folder
    ),
    "files": Case("{:,} files", 200_000, lambda h, n, _: _files(h, n, 100), _removing("work")),
    "sparse": Case(
        "A sparse file of {:,} MB",
        5000,
        lambda h, n, _: _sparse_file(h, n * 10**6),
        _removing("work"),
        "file:work",
    ),
    "jobs": Case("{:,} jobs, all gutted", 800, lambda h, n, _: _jobs(h, n), _gut_jobs),
    "swapped": Case("{:,} skills, all swapped", 2400, lambda h, n, _: _skills(h, n), _swap_skills),
}
UNREADABLE_FILES = 6000


def _digest(path):
    """A merge gives messages new ids and dates the file of jobs, so those count by their text."""
    if path.endswith("state.db"):
        query = (
            "SELECT s.id, title, role, content FROM sessions AS s"
            " LEFT JOIN messages AS m ON session_id = s.id ORDER BY s.id, m.id"
        )
        with closing(sqlite3.connect(path)) as database:
            return blake3(repr(database.execute(query).fetchall()).encode()).digest()
    with open(path, "rb", buffering=0) as file:
        if path.endswith("jobs.json"):
            return [(job["id"], job["prompt"]) for job in json.load(file)["jobs"]]
        digest, size = blake3(), os.fstat(file.fileno()).st_size
        while data := file.read(min(size, 2**20)):
            digest.update(data)
        return digest.digest()


def _contents(home):
    return {
        path: _digest(path)
        for folder, _, names in os.walk(home)
        for path in (os.path.join(folder, name) for name in names)
        if not path.endswith(("-wal", "-shm", ".lock"))
    }


def _require(home, wanted, what, *, more_allowed=False):
    found = _contents(home)
    paths = wanted.keys() if more_allowed else wanted.keys() | found.keys()
    if wrong := [path for path in paths if wanted.get(path) != found.get(path)]:
        sys.exit(f"After {what}, the home differs in: {sorted(wrong)[:10]}")


def _exiting(code, tool, *words):
    """Run a command that must end with that exit code."""
    shell = copy.copy(tool)
    shell.program = "/bin/sh"
    return shell.run("-c", f'"$0" "$@"; [ $? = {code} ]', tool.program, *words)


def _timed(action):
    os.sync()  # so that nobody pays for another's writes
    return action()._asdict()


def _measure(bench, case, number):
    _brain(home := bench.place())
    case.build(home, number, bench.homes.hermes)
    ark, restic = Ark(bench.place(), home).init(), Restic(bench.place(), home).init()
    found = {}
    # This comes first, so that neither program pays for the first read of each file.
    whole = _contents(home)

    def both(operation, ours, theirs):
        found[operation] = {"Ark": _timed(ours), "restic": _timed(theirs)}

    both("first backup", ark.backup, restic.backup)
    both("idle backup", ark.backup, restic.backup)
    with open(home / MEMORY_FILE, "a") as memory:
        memory.write("\n§\nThe roses were pruned in March.")
    whole[str(home / MEMORY_FILE)] = _digest(str(home / MEMORY_FILE))
    both("checkpoint", lambda: ark.run("backup", "--checkpoint"), restic.backup)
    both("status", lambda: ark.run("status"), lambda: restic.run("snapshots"))
    both("verify", lambda: ark.run("verify"), lambda: restic.run("check", "--read-data"))
    both("prune", lambda: ark.run("prune", "--yes"), lambda: restic.run("prune"))

    restic.run("snapshots", "--json")
    last_whole = json.loads(restic.output)[-1]["id"]
    case.lose(home)
    damaged = _contents(home)
    both("backup after the loss", ark.backup, restic.backup)
    into_home = "--sparse", "--target", home
    ways = {
        "Ark": (ark.run, ("restore", case.piece, "--yes"), ("undo", "--yes")),
        "restic": (
            restic.run,
            ("restore", last_whole, *into_home),
            ("restore", "latest", "--delete", *into_home),
        ),
    }
    found |= {"restore": {}, "undo": {}}
    for name, (run, restore, undo) in ways.items():
        found["restore"][name] = _timed(partial(run, *restore))
        _require(home, whole, f"{name}'s restore", more_allowed=True)
        if any(path.stat().st_blocks * 512 > 2**26 for path in home.glob("work/disk.img")):
            sys.exit(f"{name} brought the sparse file back dense.")
        found["undo"][name] = _timed(partial(run, *undo))
        _require(home, damaged, f"{name}'s undo")
    for folder in (home, ark.folder, restic.folder):
        shutil.rmtree(folder)
    return found


def _unreadable(bench, number):
    """Root may read a file of any mode, so these are too large. restic would read them all."""
    _brain(home := bench.place())
    _files(home, number, 100)
    ark = Ark(bench.place(), home).init()
    ark.backup()
    for path in home.glob("work/*/*"):
        os.truncate(path, LARGEST_FILE_BYTES + 1)
    return {
        operation: {"Ark": _timed(lambda: _exiting(PROBLEMS, ark, "backup"))}
        for operation in ("backup after the loss", "idle backup")
    }


def crowded(bench, share=1.0):
    """`share` scales every case down, for a quick look."""
    found = {}
    for name, case in CASES.items():
        number = max(1, round(case.number * share))
        bench.say(title := case.title.format(number))
        found[name] = {"title": title, "costs": _measure(bench, case, number)}
    number = round(UNREADABLE_FILES * share)
    title = f"{number:,} unreadable files"
    return found | {"unreadable": {"title": title, "costs": _unreadable(bench, number)}}


def table(results):
    """A figure that misses its target is bold."""

    def shown(value, most, text):
        return f"**{text}**" if value > most else text

    lines = [["Home", "Operation", "Ark", "restic", "Ark ÷ restic"], ["---"] * 5]
    for name, case in results.items():
        for at, (operation, costs) in enumerate(case["costs"].items()):
            seconds, peak = costs["Ark"]["seconds"], costs["Ark"]["peak_mib"]
            most = SECONDS_TARGETS.get((name, operation), seconds)
            ours = [shown(seconds, most, f"{seconds:.2f} s")]
            ours.append(shown(peak, PEAK_TARGET_MIB, f"{peak:.0f} MiB"))
            theirs = ["", ""]
            if restic := costs.get("restic"):
                ratio = seconds / restic["seconds"]
                theirs[0] = f"{restic['seconds']:.2f} s, {restic['peak_mib']:.0f} MiB"
                theirs[1] = shown(ratio, 1, f"{ratio:.2f}")
            lines.append(["" if at else case["title"], operation, ", ".join(ours), *theirs])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
