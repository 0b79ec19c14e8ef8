"""Messages that leave a chat are kept as rows, and come back in their places."""

import json
import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from ark.backup.reader import HashingSink, rules_for
from ark.hermes import chat_merge
from ark.hermes.kinds import sessions
from ark.hermes.kinds.base import Wanted
from ark.history import messages
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.repository.writer import ChunkWriter
from ark.restore.plan import items
from tests.losses.helpers import backup, restore, restore_twice, undo
from tests.support.hermes import RealHome, mentions
from tests.support.homes import add_chat, delete_chat, get_chats, make_home, sql
from tests.support.inprocess import call

PIECE = "default/sessions"
PRELUDE = """
import inspect, os, sys
from hermes_state import SessionDB
db = SessionDB()
def say(name, texts):
    for n, text in enumerate(texts):
        db.append_message(name, ("user", "assistant")[n % 2], text)
def chat(name, texts):
    db.create_session(name, "cli", system_prompt=os.urandom(15000).hex())
    db.set_session_title(name, "About " + name)
    say(name, texts)
def cut(name, end, times=True):
    known = inspect.signature(db.get_messages_as_conversation).parameters
    options = {"repair_alternation": True} if "repair_alternation" in known else {}
    kept = db.get_messages_as_conversation(name, **options)[:end]
    db.replace_messages(name, kept if times else [m | {"timestamp": None} for m in kept])
def retry(name):
    question = db.get_messages_as_conversation(name)[-2]["content"]
    cut(name, -2)
    say(name, [question, "A better answer."])
def texts(word, number):
    return [f"{word} {n}" for n in range(number)]
for line in sys.stdin:
    exec(eval(line))
    print("done")
"""


def texts(word, number):
    return [f"{word} {n}" for n in range(number)]


@pytest.fixture
def hermes(hermes_venv, scratch):
    """Runs code in a process that keeps Hermes's SessionDB open as `db`."""
    make_home(scratch.home)
    (scratch.home / "state.db").unlink()
    with RealHome(hermes_venv, scratch.home, scratch.user, Mock(base_url="")).start_python(
        PRELUDE
    ) as process:

        def run(code):
            print(repr(code), file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"

        yield run


def chat_items():
    with Machine() as machine:
        return {i.key: i for i in open_history(machine, None, None).head_view().items(PIECE)}


def back_up_departures():
    """Make a backup, and return by chat id what left since the backup before it."""
    with Machine() as machine:
        parent = open_history(machine, None, None).head
    backup()
    with Machine() as machine:
        history = open_history(machine, None, None)
        old, new = history.view(parent), history.head_view()
        before = old.items(PIECE)
        with ChunkWriter(history.repository) as writer:
            found = messages.departures(old, before, new.items(PIECE), new, writer)
            writer.flush()
        left = {}
        for item in (item for item in before if item.key in found):
            number, routine, node = found[item.key]
            kept = replace(item, node=node, facts={**item.facts, "departed": number})
            rows = messages.departed_rows(kept, history.repository.chunks.read)
            said = [row["content"] for row in rows]
            assert len(said) == number
            left[item.key] = SimpleNamespace(item=kept, routine=routine, said=said)
        return left


@pytest.fixture
def want(monkeypatch):
    """Makes `ark restore sessions` ask for just these departures, with no snapshot behind them."""
    merge_items = items.merge_items

    def choose(*left):
        def with_departures(context, trees):
            context.choice.wanted[PIECE] = [Wanted(each.item, "", None, True) for each in left]
            return merge_items(context, trees)

        monkeypatch.setattr(items, "merge_items", with_departures)

    return choose


def details(plan):
    return [entry["detail"] for entry in plan["entries"]]


def rewrite(home, chat, said, time):
    sql(home, "DELETE FROM messages WHERE session_id = ?", chat)
    append(home, chat, said, time)


def append(home, chat, said, time):
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        rows = [(chat, text, time) for text in said]
        database.executemany("INSERT INTO messages VALUES (NULL, ?, 'user', ?, ?)", rows)


def test_hermes_own_housekeeping_is_told_from_a_loss(hermes, hermes_venv):
    if not mentions(hermes_venv, "hermes_state*.py", "archive_and_compact"):
        pytest.skip("this build of Hermes does not compact a chat in place")
    names = "grown rewritten retried undone compacted summarised joined cut answer cleared gone"
    hermes(f"for name in {names.split()}: chat(name, texts('early', 12))")
    hermes("say('joined', ['One.']); say('joined', ['Two. ', 'Yes.', 'Three?', 'No.'])")
    hermes("db.archive_and_compact('compacted', db.get_messages_as_conversation('compacted')[-4:])")
    backup()
    hermes("""
say("grown", ["More."]); cut("rewritten", 12, times=False)
db.rewind_to_message("undone", db.get_messages("undone")[-4]["id"])
for name in ("retried", "undone", "compacted", "joined"): retry(name)
db.replace_messages("summarised", [{"role": "user", "content": "[CONTEXT SUMMARY]: Little."}])
cut("cut", 1); say("cut", texts("later", 20)); cut("answer", -1)
db.clear_messages("cleared"); db.delete_session("gone")
""")
    left = back_up_departures()
    assert {name: (len(each.said), each.routine) for name, each in left.items()} == {
        "retried": (1, True),
        "undone": (5, True),
        "compacted": (13, True),
        "summarised": (12, True),
        "joined": (3, True),
        "cut": (11, False),
        "answer": (1, False),
        "cleared": (12, False),
        "gone": (12, False),
    }
    assert left["retried"].said == ["early 11"]
    assert left["retried"].item.node.size < 3000


def test_two_cuts_and_a_deleted_chat_come_back_beside_hermes(scratch, hermes, want):
    hermes("chat('work', texts('early', 60)); chat('gone', texts('old', 4))")
    prompt = sql(scratch.home, "SELECT system_prompt FROM sessions WHERE id = 'gone'")
    backup()
    hermes("cut('work', 2); say('work', texts('middle', 65)); db.delete_session('gone')")
    first = back_up_departures()
    hermes("cut('work', 3, times=False); say('work', texts('later', 5))")
    second = back_up_departures()
    want(second["work"], first["gone"], first["work"])
    assert "adds the 122 messages that it lost" in details(restore("sessions"))
    assert restore("sessions")["empty"]
    hermes("""
said = [message["content"] for message in db.get_messages_as_conversation("work")]
assert said == texts("early", 60) + texts("middle", 65) + texts("later", 5), said
assert db.get_session("work")["message_count"] == 130
assert [len(db.search_messages(word, limit=99)) for word in ("early", "middle")] == [60, 65]
say("work", ["More."])
""")
    assert sql(scratch.home, "SELECT system_prompt FROM sessions WHERE id = 'gone'") == prompt
    assert back_up_departures() == {}
    undo()
    chats = get_chats(scratch.home)
    assert ("gone" in chats, len(chats["work"])) == (False, 131)


def test_a_named_snapshot_mends_a_chat_that_has_outgrown_its_cut(home):
    said = get_chats(home)["chat-1"]
    rewrite(home, "chat-1", texts("later", 9), 1.8e9)
    plan = restore_twice(home, "session:Baking", "first")
    assert details(plan) == [f"adds the {len(said)} messages that it lost"]
    assert get_chats(home)["chat-1"] == said + texts("later", 9)


@pytest.mark.parametrize("seed", range(3))
def test_cuts_come_back_in_order_whichever_is_restored_first(home, want, seed):
    choice, everything, cuts = random.Random(seed), get_chats(home)["chat-1"], []
    for number in range(3):
        append(home, "chat-1", said := [*texts(f"part {number}", 4), "ok"], 1.8e9 + number)
        everything += said
        backup()
        rows = sql(home, "SELECT role, content, timestamp FROM messages WHERE session_id='chat-1'")
        rewrite(home, "chat-1", [], 0)
        for row in rows[: choice.randrange(len(rows))]:
            sql(home, "INSERT INTO messages VALUES (NULL, 'chat-1', ?, ?, ?)", *row)
        cuts.append(back_up_departures()["chat-1"])
    for cut in choice.sample(cuts, 3):
        want(cut)
        restore("sessions")
    assert get_chats(home)["chat-1"] == everything


def test_a_chat_that_was_cut_and_then_deleted_is_made_once_and_can_be_undone(home, want):
    add_chat(home, "odd", "Odd", ['\0json:["é"]', b"\xff\0", "same", "same"])
    sql(home, "INSERT INTO messages VALUES (NULL, 'odd', 'user', CAST(x'61ff' AS TEXT), 1.8e9)")
    query = "SELECT typeof(content), hex(content) FROM messages WHERE session_id='odd' ORDER BY id"
    rows = sql(home, query)
    backup()
    sql(home, "DELETE FROM messages WHERE id = (SELECT max(id) - 1 FROM messages)")
    cut = back_up_departures()["odd"]
    delete_chat(home, "odd")
    want(back_up_departures()["odd"], cut)
    assert details(restore_twice(home, "sessions"))[0].startswith("5 messages")
    assert sql(home, query) == rows
    undo()
    assert "odd" not in get_chats(home)


def test_the_file_is_json_lines(home):
    delete_chat(home, "chat-1")
    node = back_up_departures()["chat-1"].item.node
    with Machine() as machine:
        data = b"".join(map(machine.opener.open().chunks.read, node.chunks))
    first, second, *_ = map(json.loads, data.splitlines())
    assert (first["sessions"]["title"], second["messages"]["role"]) == ("Baking", "user")


def test_an_id_that_was_handed_out_again_hides_no_loss(home):
    sql(home, "UPDATE messages SET content = 'Other.', timestamp = 1.8e9 + 0.5 WHERE id = 2")
    assert len(back_up_departures()["chat-1"].said) == 1


@pytest.mark.parametrize("released", [False, True])
def test_chats_that_only_grew_cost_no_database(scratch, monkeypatch, released):
    make_home(home := scratch.home)
    add_chat(home, "untitled")
    with monkeypatch.context() as patch:
        if released:
            item = sessions._item
            patch.setattr(sessions, "_item", lambda *a: sessions._as_first_released(item(*a)))
        backup()
    before = chat_items()
    sql(home, "UPDATE sessions SET message_count = 7")
    backup()
    assert chat_items() == before
    monkeypatch.setattr(messages, "open_stored", None)
    for chat in ("chat-1", "untitled"):
        append(home, chat, ["More."], 1.8e9)
        sql(home, "UPDATE sessions SET title = ? WHERE id = ?", f"About {chat}", chat)
        assert back_up_departures() == {}


def test_a_chat_is_in_order_after_every_transaction_and_when_hermes_writes(home, monkeypatch):
    said, later = get_chats(home)["chat-1"], texts("later", 4)
    rewrite(home, "chat-1", later, 1.8e9)
    seen = []

    def rest(self):
        seen.append(get_chats(home)["chat-1"])
        if len(seen) == 1:
            append(home, "chat-1", ["appended"], 1.9e9)
        elif len(seen) == 2:
            rewrite(home, "chat-1", seen[-1], 1.9e9)

    monkeypatch.setattr(chat_merge, "TRANSACTION_SECONDS", -1)
    monkeypatch.setattr(chat_merge._Pace, "rest", rest)
    restore("session:Baking", "first")
    assert seen[-1] == (whole := [*said, *later, "appended"])
    assert all(state == [text for text in whole if text in state] for state in seen)


def test_rows_alone_wait_for_hermes_to_make_a_database(home, want):
    chats = get_chats(home)
    sql(home, "DELETE FROM messages WHERE id = 2")
    want(back_up_departures()["chat-1"])
    (home / "state.db").unlink()
    restore("sessions")
    assert get_chats(home) == chats
    (home / "state.db").unlink()
    want(*back_up_departures().values())
    assert "Start a chat in Hermes" in call("restore", "sessions", "--yes", code=(1, 3)).output
    assert not (home / "state.db").exists()


def test_an_untitled_chat_is_shown_by_its_first_message(home):
    add_chat(home, "plain", None, ["Baking"])
    add_chat(home, "long", None, ["How do\nI " + "really " * 99])
    add_chat(home, "picture", None, ['\0json:[{"type": "text", "text": "Caf\\u00e9?"}]'])
    add_chat(home, "silent", None, [])
    backup()
    names = {key: item.name for key, item in chat_items().items()}
    assert (names["plain"], names["picture"], names["silent"]) == ("Baking", "Café?", "silent")
    assert names["long"].startswith("How do I really") and len(names["long"]) == 60
    delete_chat(home, "plain")
    assert "title" not in details(restore_twice(home, "session:plain"))[0]


def test_the_rows_of_other_databases_are_counted(home):
    with closing(sqlite3.connect(home / "tasks.db")) as database:
        database.executescript("""
            CREATE TABLE tasks (id INTEGER PRIMARY KEY AUTOINCREMENT);
            CREATE TABLE notes (id PRIMARY KEY) WITHOUT ROWID;
            CREATE VIRTUAL TABLE search USING fts5(text);
            INSERT INTO tasks VALUES (1), (2); INSERT INTO notes VALUES (1);
            INSERT INTO search VALUES ('word');""")
    with Machine() as machine:
        sink = HashingSink(machine.opener.open().key)
        scanner = sink.scanner(rules_for(machine.config), machine.config.folder.scratch)
    scanner.check = True
    scanner.root("", str(home), None)
    assert scanner.findings.rows["tasks.db"] == 3
    assert "state.db" not in scanner.findings.rows
