"""Small chats come back and go in batches, with the outcome that each would have alone."""

import pytest

from ark.hermes import chat_merge
from tests.losses.helpers import backup, restore
from tests.scale.work import work_of
from tests.support.homes import add_chat, delete_chat, sql
from tests.support.inprocess import call

IDS = [f"chat-{n:02}" for n in range(30)]
ROWS = (
    "SELECT session_id, title, parent_session_id, message_count, hex(content), typeof(content)"
    " FROM sessions JOIN messages ON session_id = sessions.id ORDER BY session_id, messages.id"
)


def ids_in(home):
    return [chat for (chat,) in sql(home, "SELECT id FROM sessions")]


@pytest.fixture
def rows(scratch):
    """What the home held before it lost all its chats but one."""
    (home := scratch.home).mkdir()
    add_chat(home, "stays")
    for chat in IDS:
        add_chat(home, chat, f"About {chat}", [f"{chat} asks", "Grüße"])
    for content, chat in (("CAST(x'ff80' AS TEXT)", 3), ("x'00ff'", 4), ("char(0) || 'x'", 20)):
        sql(home, f"UPDATE messages SET content = {content} WHERE content = ?", f"{IDS[chat]} asks")
    sql(home, "UPDATE sessions SET parent_session_id = ? WHERE id = ?", IDS[7], IDS[6])
    held = sql(home, ROWS)
    backup("--label", "whole")
    for chat in IDS:
        delete_chat(home, chat)
    backup()
    return held


@pytest.mark.parametrize("source", [(), ("whole",)], ids=["the history", "a snapshot"])
def test_many_chats_take_few_transactions(rows, source, scratch, monkeypatch):
    monkeypatch.setattr(chat_merge, "BATCH_MESSAGES", 24)
    monkeypatch.setattr(chat_merge, "REMOVED_AT_ONCE", 24)
    work = work_of("restore", "sessions", *source, "--yes")
    assert sql(scratch.home, ROWS) == rows
    assert 3 <= work["chat_merge.py _Pace.wait"] <= 6
    assert work_of("undo", "--yes")["chat_merge.py _Pace.wait"] == 3
    assert ids_in(scratch.home) == ["stays"]


def test_a_chat_that_is_refused_holds_back_no_other(rows, scratch, monkeypatch):
    add_session = chat_merge.ChatMerger._add_session

    def refuse_one(merger, chat):
        add_session(merger, chat)
        if chat.session["id"] == IDS[10]:
            add_session(merger, chat)  # SQLite refuses the second row with that id.

    monkeypatch.setattr(chat_merge.ChatMerger, "_add_session", refuse_one)
    assert len(call("restore", "sessions", "--yes", "--json", code=3).json["problems"]) == 1
    assert sql(scratch.home, ROWS) == [row for row in rows if row[0] != IDS[10]]
    assert IDS[10] not in ids_in(scratch.home)


def test_a_chat_that_comes_back_beside_its_batch_is_not_doubled(rows, scratch, monkeypatch):
    wait = chat_merge._Pace.wait

    def let_another_writer_in(pace):
        if IDS[0] not in ids_in(scratch.home):
            add_chat(scratch.home, IDS[0], f"About {IDS[0]}", [f"{IDS[0]} asks", "Grüße"])
        wait(pace)

    monkeypatch.setattr(chat_merge._Pace, "wait", let_another_writer_in)
    restore("sessions")
    assert sql(scratch.home, ROWS) == rows
