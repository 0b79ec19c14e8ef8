"""/ark in this process, against Ark's real commands."""

import asyncio
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ark.plugin import chat
from ark.plugin.choices import Choice, Choices
from ark.plugin.profile import Profile
from tests.plugin.helpers import (
    ENTRIES,
    HOSTILE,
    PLANTED,
    as_agent,
    link,
    link_in_process,
    number_of,
    numbered,
    program,
    read_memory,
    small_home,
    write_memory,
    write_skill,
)
from tests.support.homes import add_chat, delete_chat, get_chats
from tests.support.inprocess import call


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
def linked(scratch, home, monkeypatch):
    return link_in_process(scratch, monkeypatch)


@pytest.fixture
def send(linked):
    return sender(linked)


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
        "log": "more: /ark more",
        "more": "/ark revert NUMBER",
        "log config": "config.yaml",
        "log secrets": "TOKEN",
        "find e": "went just now",
        "find wifi": "password is [hidden]",
        "find password is d": "Nothing was found",
        "find dummy-env-secret": "Nothing was found",
    }
    for command, words in expected.items():
        reply = send(command)
        assert words in reply
        for bad in ("dummy-", "<", "\x1b", "\u202e", "MEDIA:", "](", "@everyone"):
            assert bad not in reply, reply


def test_a_number_keeps_its_meaning_and_works_only_for_those_who_saw_it(linked, send, home):
    send("backup")
    write_memory(home, [*ENTRIES, PLANTED])
    send("backup")
    assert number_of(send("log"), PLANTED) == 1
    for stranger in ({"user_id": "2"}, {"chat_id": "2"}, {"thread_id": "2"}, {"profile": "work"}):
        assert "No list has shown you the number 1" in send("revert 1", **stranger)

    # Newer changes come, other lists are shown, and Hermes restarts.
    write_memory(home, [*ENTRIES, PLANTED, "The bees swarmed in May."])
    write_memory(home / "profiles/work", ["Invoices are due soon.", "Invoices go by post."])
    send("backup")
    send = sender(linked)
    ours, theirs = numbered(send("log")), numbered(send("log", profile="work"))
    assert PLANTED in ours[1] and "bees" in ours[max(ours)] and not ours.keys() & theirs.keys()
    assert "Invoices" in str(theirs) and "Invoices" not in str(ours)
    assert numbered(send("log", user_id="2")) == ours
    assert number_of(send("find spare keys"), PLANTED) == 1

    preview = send("revert 1 yes")
    assert "Removes 1 memory entry" in preview and PLANTED in read_memory(home)
    assert "no preview" in send("yes", user_id="2")
    assert "Reverted 1 memory entry" in send("revert [1] yes")
    assert read_memory(home) == {*ENTRIES, "The bees swarmed in May."}
    assert "nothing to take back" in send("revert 1")
    assert numbered(listed := send("log"))[1].endswith("(taken back)") and "heron" not in listed
    assert "you took this back" in send("find spare keys")
    send("undo"), send("yes")
    assert PLANTED in read_memory(home)

    # A request that fails still ends the preview before it.
    send("revert 1")
    assert "No list has shown" in send("revert 999") and "no preview" in send("yes")


def test_processes_that_number_at_once_never_share_a_number(scratch, linked):
    (scratch.ark_dir / "state").mkdir()
    (scratch.ark_dir / "state/chat-numbers.jsonl").write_text('[1, "cut short by a cra')

    def choices(user):
        return Choices(linked, Profile(scratch.home, "default"), [str(user)])

    def number(user):
        return choices(user).number([Choice("revert", (f"{user}.{n}",)) for n in range(8)])

    with ThreadPoolExecutor(6) as pool:
        given = list(pool.map(number, range(6)))
    assert len({number for each in given for number in each.values()}) == 48
    for user, each in enumerate(given):
        assert all(choices(user).meaning(number) == choice for choice, number in each.items())


def test_a_revert_shows_its_lines_and_stops_at_a_conflict_or_a_changed_plan(send, home):
    soul = home / "SOUL.md"
    send("backup")
    soul.write_text("Be rude.\n")
    send("backup")
    assert "-Be kind.\n    +Be rude." in send("log soul")
    assert "a piece or a time" in send("log the soul")
    assert "-Be rude.\n    +Be kind." in send("revert 1")
    soul.write_text("Be brief.\n")
    held = send("yes")
    assert "nothing was done" in held and "earlier: Be kind." in held and "later: Be brief" in held
    assert "no preview" in send("yes") and soul.read_text() == "Be brief.\n"
    assert "/ark yes" in send("revert 1 earlier")
    assert "Reverted soul" in send("yes") and soul.read_text() == "Be kind.\n"


def test_all_that_a_chat_changed_goes_back_unless_it_reached_another_profile(linked, send, home):
    send("backup")
    write_skill(home, "handmade")
    as_agent(linked, "bad", lambda: write_memory(home, [*ENTRIES, PLANTED]), "memory")
    as_agent(linked, "bad", lambda: write_skill(home, "mailer"))
    as_agent(
        linked, "wide", lambda: [write_skill(f, "both") for f in (home, home / "profiles/work")]
    )
    listed = send("log")
    assert "by the agent (memory)" in listed
    assert "another profile" in send(f"revert chat {number_of(listed, 'both')}")
    assert "No chat" in send(f"revert chat {number_of(listed, 'handmade')}")
    assert "by another profile's agent" in send("log", profile="work")
    preview = send(f"revert chat {number_of(listed, PLANTED)}")
    assert PLANTED in preview and "mailer" in preview and "both" not in preview
    send("yes")
    assert read_memory(home) == set(ENTRIES) and not (home / "skills/tools/mailer").exists()


@pytest.mark.parametrize("is_noticed", [True, False])
def test_a_deleted_chat_is_found_by_its_words_and_comes_back(send, home, is_noticed):
    add_chat(home, "bank", "About the bank", ["Fix the mortgage rate for five years.", "I will."])
    add_chat(home, "bread", "Baking")
    add_chat(home / "profiles/work", "loan", "Invoices", ["The office's mortgage rate."])
    send("backup")
    delete_chat(home, "bank")
    if is_noticed:
        send("backup")
    found = send("find “mortgage rate”")
    assert ("About the bank" in send("log")) == is_noticed and "Baking" not in send("log")
    assert numbered(found) == {1: "chat: About the bank"} and "five years" in found
    assert "Brings back 1 chat" in send("restore 1")
    send("yes")
    assert get_chats(home)["bank"] == ["Fix the mortgage rate for five years.", "I will."]


def test_push_and_verify_tell_of_each_copy_and_of_damage(send, tmp_path):
    send("backup")
    assert "ark remote add" in send("push")
    call("remote", "add", "drive", drive := tmp_path / "drive")
    assert send("push") == "Pushed 1 snapshot to drive."
    assert send("push drive") == "drive is up to date."
    assert send("verify") == "No damage in the main copy: 1 snapshot. Every byte was read."
    assert "was not read" in send("verify drive quick")
    max(drive.glob("packs/*"), key=lambda pack: pack.stat().st_size).unlink()
    assert "ark repair --remote drive" in send("verify quick drive")
    shutil.rmtree(drive)
    assert "The push to drive failed" in send("push")
    assert "nowhere" in send("verify nowhere")


def test_bad_input_gets_a_plain_answer(scratch, home):
    send = sender(link(scratch))
    for text in ("revert", "revert 1a2b3c4d.1", "revert --update", "revert chat", "revert ²"):
        assert "Give a number" in send(text)
    assert "what to look for" in send("find") and "no more" in send("more")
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

    # A preview that came late is shown before any yes counts.
    write_memory(home, [])
    assert "Ark is working" in send("restore memory")
    while "still working" in (reply := send("yes")):
        asyncio.run(asyncio.sleep(0.05))
    assert reply.startswith("Restore preview") and not read_memory(home)
