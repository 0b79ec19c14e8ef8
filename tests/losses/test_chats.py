"""Chats go back into a live database, with their families and across schemas."""

import sqlite3
from contextlib import closing

import pytest

from tests.losses.helpers import actions, backup, restore, restore_twice, undo
from tests.support.homes import SCHEMA, add_chat, delete_chat, get_chats, sql
from tests.support.inprocess import call

OLD = SCHEMA + "ALTER TABLE sessions ADD COLUMN system_prompt TEXT;"
# What schema 33 adds.
NEW = (
    OLD
    + """
CREATE TABLE system_prompts (hash TEXT PRIMARY KEY, prompt TEXT NOT NULL);
ALTER TABLE sessions ADD COLUMN system_prompt_hash TEXT REFERENCES system_prompts(hash);
ALTER TABLE sessions ADD COLUMN tool_names TEXT;
ALTER TABLE messages ADD COLUMN display_order INTEGER;
CREATE TRIGGER ordering AFTER INSERT ON messages WHEN new.display_order IS NULL BEGIN
    UPDATE messages SET display_order = new.id WHERE id = new.id; END;
DROP TRIGGER fts_insert; DROP TRIGGER fts_delete; DROP TABLE messages_fts;
CREATE VIRTUAL TABLE messages_fts USING fts5(content, content=messages, content_rowid=id);
CREATE TRIGGER fts_insert AFTER INSERT ON messages BEGIN
    INSERT INTO messages_fts(rowid, content) VALUES (new.id, new.content); END;
"""
)
FAMILY = ["start", "sub", "rest"]


def start_afresh(home, schema):
    (home / "state.db").unlink()
    with closing(sqlite3.connect(home / "state.db")) as database:
        database.executescript(schema)


@pytest.fixture
def family(home):
    add_chat(home, "start", "Trip", end_reason="compression", session_key="telegram:1")
    add_chat(home, "sub", parent_session_id="start", model_config='{"_delegate_from": "start"}')
    add_chat(home, "rest", "Trip #2", ['\0json:[{"text": "é"}]'], parent_session_id="start")
    add_chat(home, "branch", parent_session_id="start", model_config='{"_branched_from": "start"}')
    backup()
    chats = get_chats(home)
    sql(home, "UPDATE sessions SET parent_session_id = NULL")
    for chat in FAMILY:
        delete_chat(home, chat)
    backup()
    return chats


@pytest.mark.parametrize("args", [["session:Trip #2"], ["chat:start"], ["sessions", "--match=#2"]])
def test_a_chat_brings_its_compression_chain_and_subagents(home, family, args):
    restore_twice(home, *args)
    assert get_chats(home) == family
    children = sql(home, "SELECT id FROM sessions WHERE parent_session_id = 'start' ORDER BY id")
    assert children == [("branch",), ("rest",), ("sub",)]
    assert sql(home, "SELECT count(session_key) FROM sessions") == [(0,)]
    undo()
    assert get_chats(home).keys() == family.keys() - {*FAMILY}


def test_undo_keeps_the_whole_family_of_a_chat_that_went_on(home, family):
    restore("session:Trip")
    sql(home, "INSERT INTO messages VALUES (NULL, 'rest', 'user', 'More.', 0)")
    assert set(actions(undo()).values()) == {"keep"}
    assert get_chats(home).keys() == family.keys()


def test_a_title_that_was_taken_stays_with_the_live_chat(home):
    delete_chat(home, "chat-1")
    add_chat(home, "newer", "Baking")
    add_chat(home, "other", "Baking (restored)")
    backup()
    restore_twice(home, "session:Baking")
    titles = dict(sql(home, "SELECT id, title FROM sessions"))
    assert (titles["newer"], titles["chat-1"]) == ("Baking", "Baking (restored 2)")


def test_all_lost_chats_come_back_also_after_one_was_named(home, wait):
    add_chat(home, "third")
    add_chat(home, "stays")
    backup()
    chats = get_chats(home)
    for chat in ("chat-1", "chat-2", "third"):
        delete_chat(home, chat)
        wait(48)
        assert backup() == []
    restore("session:Seeds")
    restore_twice(home, "sessions")
    assert get_chats(home) == chats


def test_a_chat_that_no_snapshot_holds_comes_back_from_the_history(home):
    chats = get_chats(home)
    delete_chat(home, "chat-1")
    backup()
    call("forget", "first", "--now", "--yes")
    call("prune", "--now", "--yes")
    restore_twice(home, "session:Baking")
    assert get_chats(home) == chats


def test_a_live_chat_gets_its_messages_back_and_loses_none(home):
    said = get_chats(home)["chat-1"]
    sql(home, "DELETE FROM messages WHERE content = ?", said[0])
    restore_twice(home, "session:Baking")
    sql(home, "INSERT INTO messages VALUES (NULL, 'chat-1', 'user', 'More.', 0)")
    assert restore("session:Baking", "first", "--exact")["empty"]
    undo()
    assert get_chats(home)["chat-1"] == [*said, "More."]


@pytest.mark.parametrize(("saved", "live"), [(OLD, NEW), (NEW, OLD), (NEW, NEW)], ids="123")
def test_a_chat_crosses_schema_versions(home, saved, live):
    start_afresh(home, saved)
    prompt = {"system_prompt": "Be kind."}
    if saved is NEW:
        sql(home, "INSERT INTO system_prompts VALUES ('p', 'Be kind.'), ('t', 'terminal')")
        prompt = {"system_prompt_hash": "p", "tool_names": "t"}
    add_chat(home, "old", "Rye", ["About rye.", "It ferments."], **prompt)
    backup()
    start_afresh(home, live)
    add_chat(home, "newer")
    restore_twice(home, "session:Rye")
    assert get_chats(home)["old"] == ["About rye.", "It ferments."]
    assert sql(home, "SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'rye'") == [(3,)]
    assert sql(home, "PRAGMA foreign_key_check") == []
    if saved is live:
        assert sql(home, "SELECT count(*) FROM system_prompts") == [(2,)]
    else:
        assert sql(home, "SELECT system_prompt FROM sessions WHERE id = 'old'") == [("Be kind.",)]
    if live is NEW:
        assert sql(home, "SELECT id FROM messages WHERE display_order IS NOT id") == []
