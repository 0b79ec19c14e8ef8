"""What Ark writes passes the checks of another SQLite. Here that is apsw's, which is 3.48 or later.

tests/newer/test_sqlites.py makes the same journeys in both directions, on Hermes's real schemas.
"""

import sqlite3
import sys
from contextlib import closing
from functools import partial

import apsw
import pytest

from tests.engine.helpers import backup, restored
from tests.engine.two_sqlites import JOURNEYS, add, image, require_sound, said
from tests.erase.helpers import typed
from tests.support.inprocess import call

TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT NOT NULL, started_at REAL NOT NULL);
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, role TEXT NOT NULL, content TEXT,
    session_id TEXT NOT NULL REFERENCES sessions(id), timestamp REAL NOT NULL);
CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
"""
INDEX = """
CREATE VIRTUAL TABLE {name} USING fts5(content, role, tokenize = '{tokenizer}'{options});
CREATE TRIGGER {name}_insert AFTER INSERT ON messages BEGIN
    INSERT INTO {name} (rowid, content, role) VALUES (new.id, new.content, new.role); END;
CREATE TRIGGER {name}_delete AFTER DELETE ON messages BEGIN {removal}; END;
"""
LAYOUTS = {
    "inline": ("", "DELETE FROM {0} WHERE rowid = old.id"),
    "external": (
        ", content = 'messages', content_rowid = 'id'",
        "INSERT INTO {0} ({0}, rowid, content, role)"
        " VALUES ('delete', old.id, old.content, old.role)",
    ),
}


def schema(layout):
    options, removal = LAYOUTS[layout]
    return TABLES + "".join(
        INDEX.format(name=name, tokenizer=tokenizer, options=options, removal=removal.format(name))
        for name, tokenizer in (("messages_fts", "unicode61"), ("messages_fts_trigram", "trigram"))
    )


def by_apsw(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(apsw.Connection(str(path))) as database:
        return list(database.execute(script))


def by_python(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def in_process(*words, input=""):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", typed(input))
        return call(*words)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("journey", JOURNEYS)
def test_the_index_stays_valid_for_its_owner(scratch, layout, journey):
    owner = partial(by_apsw, scratch.home / "state.db")
    owner(schema(layout))
    journey(owner, in_process)


@pytest.mark.parametrize(("layout", "was_started"), [("inline", False), ("external", True)])
def test_a_whole_database_suits_a_hermes_that_has_another_sqlite_now(scratch, layout, was_started):
    path = scratch.home / "state.db"
    scratch.home.mkdir()
    (scratch.home / "SOUL.md").write_text("You are Juniper.")
    notes = "CREATE VIRTUAL TABLE notes USING fts5(body, tokenize = 'trigram');"
    notes += "INSERT INTO notes VALUES (char(0) || 'only here');"
    by_python(path, schema(layout) + add("photo", image("a cat")) + notes)
    backup()
    path.unlink()
    owner = partial(by_apsw, path)
    if was_started:
        owner(schema(layout))
    call("restore", "sessions", "latest", "--exact", "--yes")
    assert said(owner, "photo")[0].startswith("\0json:")
    assert owner("SELECT body FROM notes; DROP TABLE notes") == [("\0only here",)]
    require_sound(owner)


@pytest.mark.parametrize(("setting", "marks_left"), [("store", 2), ("rebuild", 0)])
def test_hermes_goes_on_filling_only_an_index_that_ark_did_not_rebuild(
    scratch, monkeypatch, setting, marks_left
):
    monkeypatch.setenv("ARK_SEARCH_INDEX", setting)
    owner = partial(by_apsw, scratch.home / "state.db")
    marks = "('fts_rebuild_high_water', 9), ('fts_rebuild_progress', 0)"
    owner(f"{schema('inline')} {add('chat', image('a cat'))} INSERT INTO state_meta VALUES {marks}")
    backup()
    owner(add("later"))
    call("restore", "file:state.db", "latest", "--yes")
    assert owner("SELECT count(*) FROM state_meta") == [(marks_left,)]


def test_a_rebuild_changes_no_row_of_another_programs_index(scratch, monkeypatch):
    monkeypatch.setenv("ARK_SEARCH_INDEX", "rebuild")
    rows = "SELECT rowid, hex(note), typeof(body), hex(body) FROM notes"
    by_apsw(
        scratch.home / "notes.db",
        """CREATE VIRTUAL TABLE notes USING fts5(note UNINDEXED, body, tokenize = 'trigram');
        INSERT INTO notes VALUES ('a', 'some' || char(0) || 'text'), (NULL, x'00616263'),
            (char(0) || 'not indexed', 'plain'), ('b', 'ends' || char(0));""",
    )
    backup()
    path = restored(scratch) / "notes.db"
    assert by_apsw(path, rows) == by_apsw(scratch.home / "notes.db", rows)
    assert by_apsw(path, "PRAGMA integrity_check") == [("ok",)]
