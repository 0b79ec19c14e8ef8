"""A state.db that Ark does not understand is saved whole, and no merge into it is attempted."""

import shlex
import sqlite3
from contextlib import closing

import pytest

from ark.hermes import chat_schema
from ark.hermes.home import Home
from tests.engine.helpers import restored
from tests.losses.helpers import actions, backup, open_alerts, restore, undo
from tests.support.homes import SCHEMA, delete_chat, get_chats, sql
from tests.support.inprocess import call

ALL, DELETING = ("add", "extend", "remove"), ("extend", "remove")
PARTS = "CREATE TABLE parts (message INTEGER REFERENCES messages(id), body);"
AUDIT = """CREATE TABLE audit (what);
CREATE TRIGGER auditing AFTER DELETE ON messages BEGIN INSERT INTO audit VALUES (old.id); END;"""
HARMLESS = """
ALTER TABLE messages ADD COLUMN mood TEXT;
ALTER TABLE sessions ADD COLUMN turns INTEGER NOT NULL DEFAULT 0;
CREATE INDEX by_mood ON messages(mood);
CREATE TABLE schema_version (version); INSERT INTO schema_version VALUES (999);
CREATE TABLE pets (name TEXT NOT NULL, session_id TEXT);
CREATE TRIGGER feeding AFTER INSERT ON pets BEGIN SELECT RAISE(ABORT, 'No.'); END;
CREATE TRIGGER counting AFTER INSERT ON messages BEGIN
    UPDATE sessions SET turns = turns + 1 WHERE id = new.session_id; END;
"""


def on(event, body):
    return f"CREATE TRIGGER new_one {event} BEGIN {body}; END;"


def index(options):
    feed = on("AFTER INSERT ON messages", "INSERT INTO words (rowid, x) VALUES (new.id, 1)")
    return f"CREATE VIRTUAL TABLE words USING fts5(x, {options}); {feed}"


def change(home, script):
    with closing(sqlite3.connect(home / "state.db")) as database:
        database.executescript(script)


def offered(problem):
    return shlex.split(problem["message"].partition("run: ")[2])[1:]


@pytest.mark.parametrize(
    ("script", "kind", "blocks"),
    [
        (SCHEMA + PARTS, "table", ALL),
        (SCHEMA + AUDIT, "trigger", DELETING),
        (SCHEMA.replace("content TEXT,", "content TEXT, turn NOT NULL,"), "column", ALL),
        (SCHEMA.replace("INTEGER PRIMARY KEY AUTOINCREMENT", "TEXT PRIMARY KEY"), "layout", ALL),
        (SCHEMA + "ALTER TABLE messages RENAME TO events;", "layout", ALL),
        (SCHEMA + on("BEFORE INSERT ON sessions", "SELECT RAISE(IGNORE)"), "trigger", ALL),
        (
            SCHEMA + on("BEFORE DELETE ON sessions", "SELECT RAISE(FAIL, '')"),
            "trigger",
            ("remove",),
        ),
        (
            SCHEMA + on("AFTER INSERT ON messages", "UPDATE messages SET content = 1"),
            "trigger",
            ALL,
        ),
        (SCHEMA + on("AFTER INSERT ON messages", "SELECT seal(new.content)"), "statement", ALL),
        (SCHEMA + index("tokenize = trigram, content = ''"), "index", ALL),
        (
            SCHEMA + index("tokenize = ascii") + "PRAGMA writable_schema = ON;"
            "UPDATE sqlite_master SET sql = replace(sql, 'ascii', 'cjk');",
            "index",
            ALL,
        ),
        (
            SCHEMA + "CREATE TABLE state_meta (key, value);"
            "INSERT INTO state_meta VALUES ('gateway.retired_session.v2.x', '');",
            "marker",
            ALL,
        ),
    ],
    ids=lambda value: value if len(value) < 12 and isinstance(value, str) else "",
)
def test_each_unknown_thing_rules_out_just_the_merges_that_meet_it(tmp_path, script, kind, blocks):
    change(tmp_path, script)
    (found,) = chat_schema.unmergeable(Home(tmp_path))
    assert [(each.kind, each.blocks) for each in found.obstacles] == [(kind, blocks)]


def test_harmless_additions_stop_nothing(home):
    chats = get_chats(home)
    change(home, HARMLESS)
    delete_chat(home, "chat-1")
    restore("session:Baking")
    assert get_chats(home) == chats and not chat_schema.unmergeable(Home(home))
    assert actions(undo()) == {"Baking": "remove"}


def test_the_plan_refuses_the_merge_and_its_command_brings_everything_back(home):
    change(home, PARTS + "INSERT INTO parts SELECT id, 'a photo' FROM messages;")
    backup()
    chats, parts = get_chats(home), sql(home, "SELECT * FROM parts")
    assert "the table parts" in call("verify", "--drill").stderr
    status = call("status", "--json").json
    obstacle = {"kind": "table", "name": "parts", "blocks": list(ALL)}
    assert status["unmergeable"] == {"state.db": [obstacle]}
    assert any("ark restore file:state.db" in warning for warning in status["warnings"])
    change(home, "DELETE FROM parts; DELETE FROM messages; DELETE FROM sessions;")
    assert backup()
    before = (home / "state.db").read_bytes()
    planned = call("restore", "sessions", "--dry-run", "--json", code=3).json
    assert set(actions(planned["plan"]).values()) == {"keep"}
    (problem,) = call("restore", "sessions", "--yes", "--json", code=3).json["problems"]
    assert planned["problems"] == [problem] and "the table parts" in problem["message"]
    assert (home / "state.db").read_bytes() == before and open_alerts()
    call(*offered(problem), "--yes")
    assert (get_chats(home), sql(home, "SELECT * FROM parts")) == (chats, parts)


def test_a_whole_chat_still_returns_where_only_deleting_is_unknown(home):
    change(home, AUDIT)
    delete_chat(home, "chat-1")
    sql(home, "DELETE FROM messages WHERE content LIKE 'Kale%'")
    backup()
    done = call("restore", "sessions", "--yes", "--json", code=3).json
    assert actions(done["plan"]) == {"Baking": "restore", "Seeds": "keep"}
    assert "add messages to its live chats" in done["problems"][0]["message"]
    plan = undo()
    assert actions(plan) == {"Baking": "keep"} and "the trigger auditing" in plan["notes"][-1]


def test_a_chat_is_not_taken_from_a_saved_database_that_has_more_of_it_elsewhere(home):
    change(home, PARTS)
    backup()
    change(home, "DROP TABLE parts")
    delete_chat(home, "chat-1")
    assert "the table parts" in call("restore", "session:Baking", "--yes", code=3).output
    assert "chat-1" not in get_chats(home)


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE messages RENAME TO events;",
        "ALTER TABLE messages RENAME TO events;"
        "CREATE VIEW messages AS SELECT id, session_id, role, unseal(content) content FROM events;",
    ],
    ids=["renamed", "view"],
)
def test_another_layout_is_saved_whole_and_never_replaced_unasked(scratch, home, script):
    change(home, script)
    backup("--label", "new")
    content = (home / "state.db").read_bytes()
    assert (restored(scratch) / "state.db").read_bytes() == content
    assert "different layout" in call("restore", "all", "first", "--yes", code=3).output
    assert (home / "state.db").read_bytes() == content
    change(home, "DELETE FROM events")
    (problem,) = call("restore", "sessions", "new", "--yes", "--json", code=3).json["problems"]
    call(*offered(problem), "--yes")
    assert len(sql(home, "SELECT * FROM events")) == 4


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE sessions ADD COLUMN chat_id TEXT DEFAULT 'one';"
        "UPDATE sessions SET chat_id = 'two' WHERE id = 'chat-2';"
        "CREATE UNIQUE INDEX routes ON sessions(chat_id);",
        "ALTER TABLE messages ADD COLUMN mood DEFAULT 'calm';"
        + on("AFTER INSERT ON messages", "UPDATE messages SET mood = 'new' WHERE id = new.id"),
    ],
    ids=["refused", "altered"],
)
def test_the_drill_finds_a_merge_that_goes_wrong_unforeseen(home, script):
    change(home, script)
    backup()
    content, failed = (home / "state.db").read_bytes(), call("verify", "--drill", code=3)
    assert "restores whole, but not chat by chat" in failed.stdout
    assert "ark repair" not in failed.output and (home / "state.db").read_bytes() == content
    assert "merging a chat into state.db fails" in call("status", code=None).output
