"""`ark find` in the messages of chats."""

import json
import random

import pytest

from ark.repository.repo import Repository
from ark.search import databases
from tests.search.helpers import backup, find, names, paste, printed_commands, search, skipped
from tests.support import homes
from tests.support.homes import add_chat, get_chats, sql, write
from tests.support.inprocess import call


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Older versions of a large database are read only where the manifests show a change."""
    if request.param == "large":
        monkeypatch.setattr(databases, "OLDER_VERSIONS_BYTES", 0)
    return request.param


def say(home, chat, text):
    query = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, ?)"
    sql(home, query, chat, text, 1.8e9)


def test_a_text_in_a_chat_or_a_script_is_never_denied(home):
    write(home / "workspace/run.sh", "token=dummy-leak-0042\n")
    add_chat(
        home, "bank", "About bank", ["Fix the mortgage rate for five years.", "房贷利率不变。"]
    )
    backup()
    assert "run.sh" in call("find", "dummy-leak-0042").stdout
    assert "About bank" in call("find", "mortgage rate").stdout
    (hit,) = find("利率")
    assert (hit["chat"], hit["where"], hit["live"]) == ("bank", "assistant message", True)
    assert (hit["excerpt"], hit["written"]) == ("房贷利率不变。", "2023-11-14T22:13:20+00:00")
    assert "房贷利率不变" in paste(hit["show"]).stdout
    assert names("mortgage", "--in", "brain", "--in", "files") == []


@pytest.mark.parametrize("holder", ["snapshot", "history"])
def test_deleted_chats_and_messages_are_found_and_come_back(home, size, holder):
    before = get_chats(home)
    homes.delete_chat(home, "chat-1")
    sql(home, "DELETE FROM messages WHERE content LIKE 'Kale%'")
    backup()
    if holder == "history":
        call("forget", "first", "--now", "--yes")
    for text in ("twice a  DAY", "leek"):
        (hit,) = find(text)
        assert not hit["live"] and bool(hit["change"]) == (holder == "history")
        shown, restored = printed_commands(text)
        assert hit["excerpt"] in paste(shown).stdout
        paste(restored)
    assert get_chats(home) == before


def test_a_chat_that_only_an_import_holds_is_found(home, size, tmp_path):
    add_chat(home, "old", "Quinces", ["Prune the quince in winter."])
    backup("--label", "second")
    call("export", tmp_path / "old.zip")
    homes.delete_chat(home, "old")
    backup()
    call("lost", "--drop", "session:old")
    call("forget", "second", "--now", "--yes")
    assert find("prune the quince") == []
    call("import", tmp_path / "old.zip")
    add_chat(home, "new")
    backup()
    paste(find("prune the quince")[0]["command"])
    assert "old" in get_chats(home)


def test_tool_calls_reasoning_and_prompts_are_searched(home, size):
    for column in ("tool_calls", "reasoning"):
        sql(home, f"ALTER TABLE messages ADD COLUMN {column} TEXT")
    for column in ("system_prompt", "system_prompt_hash"):
        sql(home, f"ALTER TABLE sessions ADD COLUMN {column} TEXT")
    sql(home, "CREATE TABLE system_prompts (hash TEXT PRIMARY KEY, prompt TEXT)")
    sql(home, "INSERT INTO system_prompts VALUES ('h1', 'Mind the wasps.')")
    sql(home, "CREATE TABLE delegations (task TEXT)")
    sql(home, "INSERT INTO delegations VALUES ('Count the snails.')")
    calls = json.dumps([{"function": {"arguments": json.dumps({"command": 'echo "苍鹭"\nls'})}}])
    sql(home, "UPDATE messages SET tool_calls = ? WHERE id = 2", calls)
    sql(home, "UPDATE messages SET reasoning = CAST(x'4b6e656164ff' AS TEXT) WHERE id = 2")
    sql(home, "UPDATE sessions SET system_prompt = 'Mind the wasps.' WHERE id = 'chat-1'")
    sql(home, "UPDATE sessions SET system_prompt_hash = 'h1' WHERE id = 'chat-2'")
    say(home, "chat-2", "Thanks.")
    backup()
    expected = {
        'ECHO "苍鹭" ls': ("tool call", 0),
        "knead": ("reasoning", 0),
        "the wasps": ("system prompt", 1),
        "snails": ("table delegations", 0),
    }

    def found():
        return {t: (hit["where"], hit["other_chats"]) for t in expected for (hit,) in [find(t)]}

    assert found() == expected
    homes.delete_chat(home, "chat-1")
    sql(home, "UPDATE system_prompts SET prompt = 'Be brief.'")
    sql(home, "DELETE FROM messages WHERE content = 'Thanks.'")
    backup()
    assert found() == expected


def test_an_older_version_of_a_chat_that_only_grew_is_not_read_again(home, monkeypatch):
    for number in range(3):
        say(home, "chat-1", f"Loaf {number} has risen.")
        sql(home, "UPDATE sessions SET title = ? WHERE id = 'chat-1'", f"Bread {number}")
        backup()
    opened, open_pages = [], databases.open_pages
    monkeypatch.setattr(databases, "OLDER_VERSIONS_BYTES", 0)
    monkeypatch.setattr(databases, "open_pages", lambda it: opened.append(it) or open_pages(it))
    assert names("bread 0", "--profile", "default") == ["Bread 0"] and len(opened) == 1


def test_a_message_that_was_edited_in_place_is_found_or_the_gap_is_named(home, size):
    sql(home, "UPDATE messages SET content = 'Redacted.' WHERE content LIKE 'Kale%'")
    backup()
    assert names("leek") == (["Seeds"] if size == "small" else [])
    assert skipped("leek").get("older_chats") == (None if size == "small" else ["state.db"])
    assert names("leek", "--thorough") == ["Seeds"]
    assert "older_chats" not in skipped("leek", "--thorough")


def test_every_row_of_a_scattered_table_is_read_and_a_flood_is_cut(home, monkeypatch):
    """Small pages make the table three levels deep, and each backup puts some in a new chunk."""
    chance = random.Random(1)
    (home / "state.db").unlink()
    script = homes.SCHEMA.replace("PRAGMA journal_mode = WAL;", "PRAGMA page_size = 512;")
    homes.leave_in_the_log(home / "state.db", script)
    many = "WITH RECURSIVE n(i) AS (SELECT ? UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    for first in (-300, 300, 2**62):
        bounds = first, first + 299
        sql(
            home,
            f"{many} INSERT INTO sessions (id, source, started_at) SELECT i, '', 1 FROM n",
            *bounds,
        )
        rows = "SELECT i, i, 'user', 'wren ' || hex(zeroblob(60 + abs(i) % 200)), 1 FROM n"
        sql(home, f"{many} INSERT INTO messages {rows}", *bounds)
        sql(home, "UPDATE messages SET role = 'tool' WHERE id % 17 = ?", chance.randrange(17))
        backup()
    assert sorted(hit["chat"] for hit in find("wren")) == sorted(get_chats(home))
    monkeypatch.setattr(Repository, "is_remote", True)  # Chunks are then fetched ahead.
    assert sorted(hit["chat"] for hit in find("wren")) == sorted(get_chats(home))
    few = search("wren", "--limit", "3")
    assert (len(few["matches"]), few["more"]) == (3, True)
    assert "Stopped after 50 hits" in call("find", "wren").stdout
