"""Write-ahead logs: Ark reads through them, never checkpoints one, and tells a foreign one."""

import random
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from ark.content import sqlite, wal
from tests.engine.helpers import add_rows, backup, connect, make_database, query, restored, rows_of
from tests.faults.faulty import SOAK
from tests.support import homes
from tests.support.inprocess import call

ADD = "INSERT INTO rows (body) VALUES (randomblob(3000));"


def files_of(path):
    return {end: Path(f"{path}{end}").read_bytes() for end in ("", "-wal")}


def test_a_backup_saves_what_is_in_the_log_and_writes_to_neither_file(scratch):
    path = make_database(scratch.home / "notes.db", 100)
    homes.leave_in_the_log(path, f"DELETE FROM rows WHERE id < 50; VACUUM; {ADD * 70}")
    before = files_of(path)
    backup()
    assert files_of(path) == before
    assert call("restore", "all", "latest", "--exact", "--dry-run", "--json").json["plan"]["empty"]
    assert len(rows_of(restored(scratch) / "notes.db")) == 51 + 70


def test_versions_that_differ_only_in_the_log_are_told_apart(scratch):
    path = make_database(scratch.home / "notes.db", 5)
    backup("--label", "five")
    homes.leave_in_the_log(path, ADD)
    backup("--label", "six")
    for label, rows in (("five", 5), ("six", 6)):
        call("restore", "file:notes.db", label, "--yes")
        assert len(rows_of(path)) == rows


def lay_a_log_beside(path, which, folder):
    other = folder / "other.db"
    if which == "of an older version":
        homes.leave_in_the_log(path, "UPDATE sessions SET title = 'older' WHERE id = 'chat-1'")
        shutil.copy(f"{path}-wal", f"{other}-wal")
        homes.add_chat(path.parent, "new", messages=["CANARY " + "word " * 5000])
    elif which == "with a later schema":
        homes.add_chat(path.parent, "new", messages=["CANARY"])
        homes.leave_in_the_log(
            other, "PRAGMA journal_mode = WAL; CREATE TABLE t (v); PRAGMA schema_version = 99"
        )
    else:
        homes.add_chat(path.parent, "new", messages=["CANARY"])
        size = 1024 if which == "with other pages" else 4096
        script = f"PRAGMA page_size = {size}; PRAGMA journal_mode = WAL; CREATE TABLE t (v)"
        homes.leave_in_the_log(other, script)
    shutil.copy(f"{other}-wal", f"{path}-wal")


@pytest.mark.parametrize("local", [True, False])
@pytest.mark.parametrize(
    "which", ["of another", "with other pages", "with a later schema", "of an older version"]
)
def test_a_foreign_log_destroys_nothing_and_is_named(scratch, tmp_path, monkeypatch, which, local):
    monkeypatch.setattr(sqlite, "on_local_disk", lambda path: local)
    home = homes.make_home(scratch.home, profile=False)
    backup()
    lay_a_log_beside(path := home / "state.db", which, tmp_path)
    before = files_of(path)
    (problem,) = backup(code=3)["problems"]
    assert "move that file away" in problem["message"]
    assert files_of(path) == before
    assert (restored(scratch) / "state.db.ark-damaged").read_bytes() == before[""]

    call("restore", "sessions", "--yes")
    assert list(homes.get_chats(home)) == ["chat-1", "chat-2"]
    assert before[""] in [aside.read_bytes() for aside in home.glob("state.db.damaged-*")]


def lay_a_journal_beside(path, folder):
    other = make_database(folder / "other.db", 1, "DELETE")
    homes.leave_in_the_log(other, f"PRAGMA cache_size = 1; BEGIN; DELETE FROM rows; {ADD * 50}")
    shutil.copy(f"{other}-journal", f"{path}-journal")


def test_a_foreign_journal_is_never_rolled_back(scratch, tmp_path):
    home = homes.make_home(scratch.home, profile=False)
    backup()
    homes.add_chat(home, "new")
    lay_a_journal_beside(path := home / "state.db", tmp_path)
    before = path.read_bytes()
    assert "-journal file beside it" in backup(code=3)["problems"][0]["message"]
    assert path.read_bytes() == before == (restored(scratch) / "state.db.ark-damaged").read_bytes()
    call("restore", "sessions", "--yes")
    assert list(homes.get_chats(home)) == ["chat-1", "chat-2"]
    assert before in [aside.read_bytes() for aside in home.glob("state.db.damaged-*")]


def test_chats_are_not_merged_past_a_journal_that_no_process_owns(scratch, tmp_path):
    home = homes.make_home(scratch.home, profile=False)
    homes.sql(home, "PRAGMA journal_mode = DELETE")
    backup()
    homes.delete_chat(home, "chat-1")
    lay_a_journal_beside(path := home / "state.db", tmp_path)
    before = path.read_bytes()
    assert "move it away" in call("restore", "sessions", "--yes", code=3).output
    assert path.read_bytes() == before


def test_a_note_that_is_named_like_a_databases_journal_is_not_deleted(scratch):
    make_database(scratch.home / "diary", 5)
    note = homes.write(scratch.home / "diary-journal", "Dear diary.")
    backup()
    assert note.read_text() == "Dear diary."


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_restore_holds_the_main_file_before_it_applies_a_log(scratch, tmp_path, journal):
    """These logs pass for the database's own."""
    path = make_database(scratch.home / "notes.db", 1, journal)
    backup("--label", "one")
    if journal == "WAL":
        homes.leave_in_the_log(path, "UPDATE rows SET body = 'older'")
        stale = files_of(path)["-wal"]
    query(path, "UPDATE rows SET body = 'CANARY'")
    homes.write(f"{path}-wal", stale) if journal == "WAL" else lay_a_journal_beside(path, tmp_path)
    before = path.read_bytes()
    safety = call("restore", "file:notes.db", "one", "--yes", "--json").json["safety_snapshot"]
    assert (restored(scratch, safety) / "notes.db.ark-damaged").read_bytes() == before


def test_a_merge_does_not_checkpoint_a_log_that_no_process_owns(scratch):
    home = homes.make_home(scratch.home, profile=False)
    backup()
    gone = (
        "DELETE FROM messages WHERE session_id = 'chat-1'; DELETE FROM sessions WHERE id = 'chat-1'"
    )
    homes.leave_in_the_log(path := home / "state.db", gone)
    before = path.read_bytes()
    call("restore", "sessions", "--yes")
    assert path.read_bytes() == before
    assert sorted(homes.get_chats(home)) == ["chat-1", "chat-2"]


def test_the_log_beside_an_emptied_database_is_kept(scratch):
    home = homes.make_home(scratch.home, profile=False)
    backup()
    homes.leave_in_the_log(path := home / "state.db", "UPDATE sessions SET title = id || 'CANARY'")
    path.write_bytes(b"")
    log = files_of(path)["-wal"]
    call("restore", "all", "--yes")
    assert list(homes.get_chats(home)) == ["chat-1", "chat-2"]
    assert [aside.read_bytes() for aside in home.glob("state.db.damaged-*-wal")] == [log]


@pytest.mark.parametrize("seed", range(200 if SOAK else 4))
def test_a_databases_own_log_is_never_foreign_and_reads_as_sqlite_reads_it(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "notes.db"
    with connect(path) as database:
        database.execute(f"PRAGMA auto_vacuum = {seed % 3}")
        database.execute("VACUUM")
    make_database(path, 20)
    other = make_database(tmp_path / "other.db", 3)
    scripts = [
        ADD * 5,
        "DELETE FROM rows WHERE id % 2 = 0; UPDATE rows SET id = -id; UPDATE rows SET id = -2 * id",
        "DELETE FROM rows",
        "CREATE TABLE IF NOT EXISTS more AS SELECT * FROM rows",
        "DROP TABLE IF EXISTS more",
        "VACUUM",
        "PRAGMA incremental_vacuum",
        f"PRAGMA cache_size = 2; BEGIN; {ADD * 9} ROLLBACK",
        "PRAGMA wal_checkpoint(PASSIVE)",
        "PRAGMA wal_checkpoint(TRUNCATE)",
    ]
    with ExitStack() as files, ExitStack() as stack:
        one, two, reader = (stack.enter_context(connect(path)) for _ in range(3))
        for connection in (one, two):
            connection.executescript("PRAGMA busy_timeout = 0; PRAGMA synchronous = OFF")
        add_rows(path, 1)
        main, index, log = (
            files.enter_context(open(f"{path}{end}", "rb", buffering=0))
            for end in ("", "-shm", "-wal")
        )

        def work():
            for script in rng.choices([*scripts, None], k=3):
                if script:
                    rng.choice([one, two]).executescript(script)
                else:
                    with connect(other) as source:
                        source.backup(one)

        def begin():
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM sqlite_master").fetchall()

        for _ in range(40):
            work()
            frames = wal.freeze(index, log, begin)
            work()  # later commits and checkpoints must not show
            assert not wal.is_foreign(path, reader)
            expected = reader.serialize()
            assert wal.Overlay(main, log, frames).read(len(expected)) == expected
            reader.rollback()
