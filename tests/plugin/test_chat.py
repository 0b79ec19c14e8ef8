"""/ark in this process, against the real `ark` command."""

import asyncio
import sys
from types import SimpleNamespace

import pytest

from ark.plugin import chat
from tests.plugin.helpers import (
    ENTRIES,
    HOSTILE,
    link,
    program,
    read_memory,
    small_home,
    write_memory,
)


def sender(linked):
    handler = chat.ChatCommand(linked)

    def send(text, **source):
        async def message():
            given = {"chat_type": "dm", "user_id": "1"} | source
            chat.note_caller(event=SimpleNamespace(source=SimpleNamespace(**given)))
            return await handler.handle(text)

        reply = asyncio.run(message())
        assert len(reply) < 1200 and reply.count("\n") < 25, reply
        return reply

    return send


@pytest.fixture
def home(scratch):
    return small_home(scratch.home)


@pytest.fixture
def send(scratch, home):
    return sender(link(scratch))


def test_a_restore_needs_its_preview_and_covers_one_profile(send, home):
    work = home / "profiles/work"
    write_memory(work, ["Invoices one.", "Pay the rent.", "Call the bank."])
    assert "Saved snapshot" in send("backup --time=1 early")
    write_memory(home, []), write_memory(work, [])
    assert "Invoices" not in send("backup")
    assert "--time=1 early" in send("list")
    assert "no preview" in send("yes")
    for other in ("work/memory", "profile:work", "file:profiles/work/SOUL.md", "--exact"):
        assert "this profile" in send(f"restore {other}")

    preview = send("restore yes")
    assert "heron" in preview and "Invoices" not in preview and not read_memory(home)
    assert "no preview" in send("yes", user_id="2")
    assert "Restored 4 memory entries" in send("yes")
    assert (read_memory(home), read_memory(work)) == (set(ENTRIES), set())

    assert "Removes 4 memory entries" in send("undo")
    send("undo yes")
    assert not read_memory(home)
    assert "Invoices" in send("lost", profile="work")


def test_a_plan_that_changed_is_shown_again(send, home):
    send("backup")
    write_memory(home, [])
    send("restore memory")
    write_memory(home, ENTRIES[:1])
    reply = send("yes")
    assert "nothing was done" in reply and "Brings back 3 memory entries" in reply
    assert read_memory(home) == set(ENTRIES[:1])


def test_replies_are_short_and_hold_no_secret_or_markup(send, home):
    many = [f"Entry number {number} is about {number * 'x'}" for number in range(40)]
    write_memory(home, [*HOSTILE, "The wifi password is dummy-wifi-secret", *many])
    (home / ".env").write_text("TOKEN=dummy-env-secret\n")
    send("backup")
    write_memory(home, [])
    (home / ".env").write_text("TOKEN=dummy-new-secret\n")
    (home / "config.yaml").write_text("model:\n  odd_name: dummy-config-secret\n")
    expected = {
        "diff": "44 memory entries",
        "diff config": "config.yaml",
        "backup": "/ark restore",
        "status": "needs attention",
        "lost": "password is [hidden]",
        "restore": "and 38 more",
    }
    for command, words in expected.items():
        reply = send(command)
        assert words in reply
        for bad in ("dummy-", "<", "\x1b", "\u202e", "MEDIA:", "](", "@everyone"):
            assert bad not in reply, reply


def test_bad_input_gets_a_plain_answer(send):
    assert "/ark status" in send("prune")
    assert "not closed" in send('restore "skill:a')
    assert "cannot be given" in send("backup a\0b")
    assert "Nothing was changed" in send("no")


def test_slow_work_answers_later(scratch, home, monkeypatch):
    monkeypatch.setattr(chat, "REPLY_SECONDS", 0.05)
    gate = scratch.user / "gate"
    body = f'until [ -e "{gate}" ]; do sleep 0.02; done; exec "{sys.executable}" -m ark "$@"'
    send = sender(link(scratch, [program(scratch.user / "ark", body)]))
    assert "Ark is working" in send("backup")
    assert "still working" in send("")
    gate.touch()
    while "still working" in (reply := send("")):
        asyncio.run(asyncio.sleep(0.05))
    assert "Saved snapshot" in reply
