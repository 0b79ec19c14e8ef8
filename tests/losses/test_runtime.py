"""Schemas 32 and 33. No Hermes with them can be installed, so the schema follows a description."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from tests.erase.helpers import erase, holds
from tests.losses.helpers import actions, backup, restore, restore_twice, undo
from tests.support.homes import add_chat, delete_chat, get_chats, make_home, sql
from tests.support.inprocess import call

RUNTIME = """
ALTER TABLE sessions ADD COLUMN chat_id TEXT;
ALTER TABLE sessions ADD COLUMN runtime_revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN transcript_revision INTEGER NOT NULL DEFAULT 0;
CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE gateway_routing (session_key TEXT PRIMARY KEY, entry_json TEXT NOT NULL);
CREATE TABLE session_admissions (seq INTEGER PRIMARY KEY, admission_id TEXT NOT NULL UNIQUE,
    target_session_id TEXT NOT NULL REFERENCES sessions(id) ON DELETE RESTRICT,
    payload_json TEXT NOT NULL, status TEXT NOT NULL, outcome TEXT);
CREATE TABLE worker_executions (execution_id TEXT PRIMARY KEY, status TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES sessions(id) ON DELETE RESTRICT);
CREATE TABLE worker_receipts (result_json TEXT NOT NULL,
    execution_id TEXT NOT NULL REFERENCES worker_executions(execution_id) ON DELETE RESTRICT);
CREATE TRIGGER guard BEFORE DELETE ON sessions
WHEN old.id IN (SELECT target_session_id FROM session_admissions)
    OR old.id IN (SELECT session_id FROM worker_executions)
BEGIN SELECT RAISE(ABORT, 'It has a runtime history.'); END;
CREATE TRIGGER revision AFTER UPDATE OF role, content ON messages BEGIN
    UPDATE sessions SET transcript_revision = transcript_revision + 1 WHERE id = new.session_id;
END;
"""
CHAT, WORDS = "local-5eed", "the quince by the north wall"
MARKER, RECEIPT = f"gateway.retired_session.v1.{CHAT}", f"gateway.local_policy.v1:{CHAT}"
ADOPTED, ROUTE = f"gateway.local_legacy.v1:{CHAT}", f"agent:main:local:dm:{CHAT}"


def keys(home):
    return {key for (key,) in sql(home, "SELECT key FROM state_meta")}


def put(home, key, value):
    sql(home, "INSERT INTO state_meta VALUES (?, ?)", key, json.dumps(value))


def open_chat(home, target=CHAT):
    """Adopt the chat, under the conditions that Hermes sets."""
    assert not keys(home) & {MARKER, RECEIPT, ADOPTED}
    routing = sql(home, "SELECT session_key, chat_id FROM sessions WHERE id = ?", CHAT)
    assert routing == [(None, None)]
    entry = {"session_id": target}
    sql(home, "UPDATE sessions SET session_key = ?, chat_id = id WHERE id = ?", ROUTE, CHAT)
    sql(home, "INSERT INTO gateway_routing VALUES (?, ?)", ROUTE, json.dumps(entry))
    put(home, RECEIPT, {"route": ROUTE, "entry": entry, "policy": {"request_json": WORDS}})
    put(home, ADOPTED, {"session_id": CHAT})


def submit(home, name, status="terminal", outcome=None, chat=CHAT):
    payload = json.dumps({"text": WORDS if chat == CHAT else "Another's."})
    row = (name, chat, payload, status, outcome)
    sql(home, "INSERT INTO session_admissions VALUES (NULL, ?, ?, ?, ?, ?)", *row)
    if status == "terminal":
        put(home, f"gateway.admission.result.v1.{name}", payload)
        sql(home, "INSERT INTO worker_executions VALUES (?, 'terminal', ?)", name, chat)
        sql(home, "INSERT INTO worker_receipts VALUES (?, ?)", payload, name)


def delete_as_hermes(home):
    """Its result stays, and so does the note of an adoption."""
    for (name,) in sql(
        home, "SELECT execution_id FROM worker_executions WHERE session_id = ?", CHAT
    ):
        admission = {"admission_id": name, "target_session_id": CHAT}
        put(home, f"gateway.terminal_admission.v1.{name}", admission)
        put(home, f"gateway.terminal_worker.v1.{name}", {"session_id": CHAT, "receipts": [WORDS]})
        sql(home, "DELETE FROM worker_receipts WHERE execution_id = ?", name)
    sql(home, "DELETE FROM worker_executions WHERE session_id = ?", CHAT)
    sql(home, "DELETE FROM session_admissions WHERE target_session_id = ?", CHAT)
    sql(home, "DELETE FROM gateway_routing")
    sql(home, "DELETE FROM state_meta WHERE key = ?", RECEIPT)
    put(home, MARKER, {})
    delete_chat(home, CHAT)


@pytest.fixture
def home(scratch):
    home = make_home(scratch.home, profile=False)
    with closing(sqlite3.connect(home / "state.db")) as database:
        database.executescript(RUNTIME)
    add_chat(home, CHAT, "Quince", [f"Prune {WORDS}?", "In February."])
    open_chat(home)
    submit(home, "first")
    submit(home, "other", chat="chat-1")
    backup("--label", "first")
    return home


@pytest.mark.parametrize("way", ["snapshot", "history", "revert"])
def test_a_chat_that_is_back_takes_new_messages_and_its_return_can_be_undone(home, way):
    chats = get_chats(home)
    delete_as_hermes(home)
    backup()
    if way == "revert":
        call("revert", "latest", "--yes")
    else:
        if way == "history":
            call("forget", "first", "--now", "--yes")
        restore_twice(home, "session:Quince")
    assert get_chats(home) == chats
    open_chat(home)
    submit(home, "taken-back", outcome="cancelled")
    undo()
    assert CHAT not in get_chats(home)
    assert keys(home) & {MARKER, RECEIPT, ADOPTED} == {MARKER}
    assert sql(home, "SELECT * FROM gateway_routing") == sql(home, "PRAGMA foreign_key_check") == []
    assert sql(home, "SELECT admission_id FROM session_admissions") == [("other",)]


@pytest.mark.parametrize("use", ["waiting prompt", "later chat"])
def test_undo_keeps_a_chat_that_is_in_use(home, use):
    delete_as_hermes(home)
    restore("session:Quince")
    open_chat(home, "chat-2" if use == "later chat" else CHAT)
    if use == "waiting prompt":
        submit(home, "next", "queued")
    before = keys(home)
    assert f"{CHAT} has gone on" in call("undo", "--yes").output
    assert CHAT in get_chats(home) and keys(home) == before


def test_the_receipt_of_a_conversation_that_lives_on_stays(home):
    sql(home, "UPDATE state_meta SET value = json_set(value, '$.entry.session_id', 'chat-2')"
        " WHERE key = ?", RECEIPT)  # fmt: skip
    for table in ("worker_receipts", "worker_executions", "session_admissions"):
        sql(home, f"DELETE FROM {table}")
    delete_chat(home, CHAT)
    restore("session:Quince")
    assert {RECEIPT, ADOPTED} <= keys(home) and sql(home, "SELECT 1 FROM gateway_routing")


def test_messages_return_to_a_live_chat_without_touching_its_runtime(home):
    chats, before = get_chats(home), keys(home)
    sql(home, "DELETE FROM messages WHERE content LIKE 'Prune%'")
    assert actions(restore("session:Quince", "first")) == {"Quince": "restore"}
    assert get_chats(home) == chats and keys(home) == before


@pytest.mark.parametrize("words", [["sessions", "--exact"], ["file:state.db"], ["all"]])
def test_waiting_prompts_do_not_come_back_with_a_whole_database(home, words):
    submit(home, "waiting", "queued")
    submit(home, "handed-over", outcome="steering")
    backup("--label", "busy")
    if words == ["all"]:
        (home / "state.db").unlink()
    else:
        sql(home, "UPDATE session_admissions SET status = 'terminal', outcome = 'completed'")
    assert "Cancelled 2 prompts" in call("restore", words[0], "busy", *words[1:], "--yes").output
    ends = sql(home, "SELECT status, outcome FROM session_admissions ORDER BY seq")
    assert ends == [("terminal", None)] * 2 + [("terminal", "cancelled")] * 2
    assert set(actions(undo()).values()) <= {"replace", "remove"}


def test_waiting_prompts_reach_neither_a_zip_nor_a_home_in_another_folder(home, tmp_path):
    submit(home, "waiting", "queued")
    backup()
    call("restore", "all", "--target", tmp_path / "folder")
    call("export", tmp_path / "home.zip")
    with zipfile.ZipFile(tmp_path / "home.zip") as archive:
        archive.extract("state.db", tmp_path / "unzipped")
    for copy in (tmp_path / "folder", tmp_path / "unzipped"):
        assert sql(copy, "SELECT DISTINCT status FROM session_admissions") == [("terminal",)]


def test_erasing_a_chat_takes_its_prompts_results_and_receipts(home):
    delete_as_hermes(home)
    backup()
    assert holds(WORDS)
    erase(f"session:{CHAT}")
    assert not holds(WORDS)
    restore("file:state.db", "first")
    assert keys(home) == {"gateway.admission.result.v1.other"}
    assert sql(home, "SELECT * FROM gateway_routing") == sql(home, "PRAGMA foreign_key_check") == []


def test_the_drill_merges_a_chat_that_has_a_runtime_history(home):
    drilled = call("verify", "--drill", "--json").json
    assert (drilled["merges"], drilled["notes"]) == (1, [])
