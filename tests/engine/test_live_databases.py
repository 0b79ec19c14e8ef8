"""Databases that are in use, locked, crashed or hard to reach."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import contextmanager

import pytest

from ark.content import database as reading
from ark.content import sqlite
from ark.repository.writer import ChunkWriter
from tests.engine.helpers import (
    add_rows,
    backup,
    connect,
    make_database,
    query,
    restored,
    rewrite_rows,
    rows_of,
    without_privileges,
)
from tests.support.programs import ROOT

HARD_WRITER = """
import os, sys, threading, time
from pathlib import Path
from hermes_state import SessionDB

database = SessionDB(Path(sys.argv[1]))
database.create_session("busy", "cli")
committed = 0

def write():
    global committed
    try:
        while True:
            database.append_message("busy", "user", f"message {committed} " + "x" * 200)
            committed += 1
    finally:
        os._exit(1)

threading.Thread(target=write, daemon=True).start()
told = 0
for _ in sys.stdin:
    while committed < told + 5:
        time.sleep(0.001)
    print(told := committed)
"""


@contextmanager
def holding(path, script):
    """Another process runs the script and stays connected, until it is killed on leaving."""
    code = (
        "import sqlite3, sys; held = sqlite3.connect(sys.argv[1], isolation_level=None);"
        " held.executescript(sys.argv[2]); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path, script], **pipes) as process:
        try:
            assert process.stdout.readline().isspace()
            yield
        finally:
            process.kill()


def backup_apart(*prefix, code=0, **options):
    done = subprocess.run(
        [*prefix, sys.executable, "-m", "ark", "backup", "--json"],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_twenty_backups_beside_a_hard_writing_hermes_hold_every_committed_row(scratch, real_home):
    shutil.rmtree(real_home / "skills")
    committed_before = {}
    with real_home.start_python(HARD_WRITER, real_home / "state.db") as writer:
        for _ in range(20):
            print(file=writer.stdin, flush=True)
            committed = int(writer.stdout.readline())
            committed_before[backup()["snapshot"]] = committed
        assert writer.poll() is None  # no write of its own failed
    assert len(committed_before) == 20
    for snapshot, committed in committed_before.items():
        with connect(restored(scratch, snapshot) / "state.db") as saved:
            assert saved.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            saved.execute("INSERT INTO messages_fts(messages_fts) VALUES ('integrity-check')")
            texts = saved.execute("SELECT content FROM messages WHERE session_id = 'busy'")
            numbers = sorted(int(text.split()[1]) for (text,) in texts)
            counted = saved.execute("SELECT message_count FROM sessions WHERE id = 'busy'")
            assert numbers == list(range(counted.fetchone()[0]))
            assert len(numbers) >= committed


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_long_upload_lets_writers_in_and_still_saves_one_version(scratch, monkeypatch, journal):
    path = make_database(scratch.home / "notes.db", 1500, journal)
    monkeypatch.setattr(reading, "FROZEN_BYTES", 2**20)
    add, chunks = ChunkWriter.add, []

    def add_beside_a_writer(writer, data, use):
        chunks.append(use)
        if chunks.count("data") == 4 and use == "data":
            # It needs every reader gone, and changes pages on both sides of the one being read.
            script = "UPDATE rows SET body = randomblob(3000) WHERE id % 100 = 0;"
            with holding(path, script + "PRAGMA wal_checkpoint(TRUNCATE)"):
                assert journal != "WAL" or os.path.getsize(f"{path}-wal") == 0
        return add(writer, data, use)

    monkeypatch.setattr(ChunkWriter, "add", add_beside_a_writer)
    assert backup()["stored_bytes"] < 1550 * 4096
    assert chunks.count("data") > 4
    assert rows_of(restored(scratch) / "notes.db") == rows_of(path)


@pytest.mark.parametrize("journal", ["DELETE", "TRUNCATE", "PERSIST", "WAL"])
def test_an_open_transaction_is_left_out(scratch, journal):
    path = make_database(scratch.home / "notes.db", 50, journal)
    before = rows_of(path)
    with holding(path, f"PRAGMA journal_mode = {journal}; BEGIN; DELETE FROM rows WHERE id < 9"):
        backup()
    saved = restored(scratch)
    assert [entry.name for entry in saved.iterdir()] == ["notes.db"]
    assert rows_of(saved / "notes.db") == before


def test_a_locked_database_is_carried_forward_and_reported(scratch, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.05)
    path = make_database(scratch.home / "notes.db", 50, "DELETE")
    before = rows_of(path)
    backup()
    add_rows(path, 5)
    with holding(path, "BEGIN EXCLUSIVE"):
        (problem,) = backup(code=3)["problems"]
    assert problem["path"] == "notes.db"
    assert "locked" in problem["message"]
    assert rows_of(restored(scratch) / "notes.db") == before
    backup()
    assert rows_of(restored(scratch) / "notes.db") == rows_of(path)


def test_a_hot_journal_is_rolled_back_in_a_copy_and_not_in_the_home(scratch):
    path = make_database(scratch.home / "notes.db", 300, "DELETE")
    before, clean = rows_of(path), path.read_bytes()
    with holding(path, "PRAGMA cache_size = 5; BEGIN; UPDATE rows SET body = zeroblob(3000)"):
        pass
    crashed = {entry.name: entry.read_bytes() for entry in scratch.home.iterdir()}
    assert crashed["notes.db"] != clean
    assert crashed["notes.db-journal"]
    backup()
    assert {entry.name: entry.read_bytes() for entry in scratch.home.iterdir()} == crashed
    assert rows_of(restored(scratch) / "notes.db") == before


@pytest.mark.parametrize("left", ["nothing", "a WAL", "a WAL and its index"])
def test_a_database_in_a_read_only_folder_is_saved_whole(scratch, left):
    path = make_database(scratch.home / "notes.db", 50)
    if left != "nothing":
        with holding(path, "INSERT INTO rows (body) VALUES ('only in the WAL')"):
            pass
    if left == "a WAL":
        os.unlink(f"{path}-shm")
    before = {entry: entry.read_bytes() for entry in scratch.home.iterdir()}
    for entry in before:
        entry.chmod(0o444)
    scratch.home.chmod(0o555)
    try:
        backup_apart(*without_privileges())
    finally:
        scratch.home.chmod(0o755)
    assert {entry: entry.read_bytes() for entry in scratch.home.iterdir()} == before
    saved = restored(scratch) / "notes.db"
    saved.chmod(0o644)
    assert len(rows_of(saved)) == 50 + (left != "nothing")


def test_a_database_behind_an_older_reader_costs_only_its_changes(scratch):
    path = make_database(scratch.home / "notes.db", 500)
    backup()
    with holding(path, "BEGIN; SELECT count(*) FROM rows"):
        rewrite_rows(path, "id = 1")
        assert backup()["stored_bytes"] < 20_000
    assert rows_of(restored(scratch) / "notes.db") == rows_of(path)


def test_a_database_on_a_network_mount_is_copied_and_still_costs_only_its_changes(
    scratch, monkeypatch
):
    monkeypatch.setattr(sqlite, "on_local_disk", lambda path: False)
    path = make_database(scratch.home / "notes.db", 500)
    backup()
    rewrite_rows(path, "id = 1")
    assert backup()["stored_bytes"] < 20_000
    assert rows_of(restored(scratch) / "notes.db") == rows_of(path)
    assert not list((scratch.ark_dir / "cache/scratch").iterdir())


def test_tiny_temporary_space_matters_only_where_a_copy_is_needed(scratch):
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    path = make_database(scratch.home / "notes.db", 500)
    query(path, "UPDATE rows SET body = zeroblob(3000)")
    backup_apart(preexec_fn=limit)
    before = rows_of(path)
    rewrite_rows(path, "id = 1")
    path.chmod(0o444)
    (problem,) = backup_apart(*without_privileges(), code=3, preexec_fn=limit)["problems"]
    assert "temporary copy" in problem["message"]
    assert rows_of(restored(scratch) / "notes.db") == before
    assert not list((scratch.ark_dir / "cache/scratch").iterdir())


@pytest.mark.parametrize("search_index", ["store", "rebuild"])
def test_unknown_modules_collations_and_functions_are_no_damage(scratch, monkeypatch, search_index):
    monkeypatch.setenv("ARK_SEARCH_INDEX", search_index)
    path = make_database(scratch.home / "notes.db", 50)
    with connect(path) as database:
        database.create_collation("odd", lambda one, two: (one < two) - (one > two))
        database.create_function("twice", 1, lambda value: 2 * value, deterministic=True)
        database.executescript(
            """
            CREATE TABLE names (name TEXT COLLATE odd UNIQUE, n CHECK (twice(n) > 0));
            CREATE INDEX doubled ON names (twice(n));
            INSERT INTO names VALUES ('a', 1), ('b', 2);
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES
                ('table', 'near', 'near', 0, 'CREATE VIRTUAL TABLE near USING vec0(v float[4])');
            """
        )
    with pytest.raises(sqlite3.OperationalError, match="no such module"):
        query(path, "SELECT * FROM near")
    assert backup()["problems"] == []
    assert (restored(scratch) / "notes.db").read_bytes() == path.read_bytes()


def test_readers_that_a_commit_fell_between_are_frozen_again(scratch):
    path = make_database(scratch.home / "notes.db", 5)
    with (
        holding(path, "SELECT count(*) FROM rows"),
        open(f"{path}-shm", "rb", buffering=0) as index,
        open(f"{path}-wal", "rb", buffering=0) as log,
        connect(path) as first,
        connect(path) as second,
    ):

        def commit_once(statement):
            second.set_trace_callback(None)
            add_rows(path, 1)

        second.set_trace_callback(commit_once)
        assert reading._freeze([first, second], index, log).offsets
        add_rows(path, 1)
        for reader in (first, second):
            assert reader.execute("SELECT count(*) FROM rows").fetchone() == (6,)


@pytest.mark.parametrize("readers", [1, 2, 4])
@pytest.mark.parametrize("harmed", [[0], [3], [6], [2, 5]])
def test_the_first_damaged_table_is_named_whichever_reader_checks_it(
    scratch, monkeypatch, readers, harmed
):
    monkeypatch.setattr(reading, "READERS", readers)
    path = make_database(scratch.home / "notes.db", 300)
    for number in range(6):
        query(path, f"CREATE TABLE copy{number} AS SELECT * FROM rows")
    sound = path.read_bytes()
    backup()
    roots = [page for (page,) in query(path, "SELECT rootpage FROM sqlite_master")]
    with open(path, "r+b") as file:
        for table in harmed:
            file.seek((roots[table] - 1) * 4096 + 7)  # the count of fragmented bytes
            file.write(b"\x2a")
    (problem,) = backup(code=3)["problems"]
    assert f"reported as 42 on page {roots[harmed[0]]})" in problem["message"]
    assert (restored(scratch) / "notes.db").read_bytes() == sound
