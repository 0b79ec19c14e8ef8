"""search_index = "rebuild": less is stored, and the same comes back."""

import struct

import pytest

from ark.content import search_index
from tests.engine.helpers import (
    backup,
    connect,
    has_inline_indexes,
    make_database,
    query,
    restored,
    saved_database,
    words,
)
from tests.support import homes
from tests.support.inprocess import call

HERMES_INDEXES = ("messages_fts", "messages_fts_trigram")
CHAT = """
import json, sys
from pathlib import Path
from hermes_state import SessionDB

database = SessionDB(Path(sys.argv[1]))
for number, text in enumerate(sys.argv[2:]):
    database.ensure_session(f"chat-{number % 7}", "cli")
    database.append_message(f"chat-{number % 7}", "user", text)
if sys.argv[2:]:
    database.delete_session("chat-3")
    getattr(database, "optimize_fts", list)()
found = [database.search_messages(q) for q in ("w1z", "w2z w5z", "日本語", "w1a*")]
print(json.dumps([[hit | {"timestamp": None} for hit in hits] for hits in found]))
database.close()
"""


@pytest.fixture(autouse=True)
def _rebuild(scratch, monkeypatch):
    monkeypatch.setenv("ARK_SEARCH_INDEX", "rebuild")


def everything(path, indexes):
    """The schema, each row outside the indexes' own pages, and ranked searches."""
    with connect(path) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        found = {"schema": database.execute("SELECT rowid, * FROM sqlite_master").fetchall()}
        found["journal"] = database.execute("PRAGMA journal_mode").fetchall()
        derived = {index + end for index in indexes for end in ("_data", "_idx")}
        for _, kind, name, _, _, sql in found["schema"]:
            if kind == "table" and name not in derived:
                rowid = "" if "WITHOUT ROWID" in sql else "rowid, "
                found[name] = database.execute(f'SELECT {rowid}* FROM "{name}"').fetchall()
        for index in indexes:
            database.execute(f'INSERT INTO "{index}"("{index}") VALUES (\'integrity-check\')')
            search = f'SELECT rowid, rank FROM "{index}"(?) ORDER BY rank, rowid'
            for text in ("w1z", "w2z AND w5z", '"w1z w1z"', "w1a*"):
                found[index, text] = database.execute(search, [text]).fetchall()
            assert found[index, "w1z"]
        return found


def indexed_database(scratch, options="", page_bytes=4096, before=""):
    path = make_database(scratch.home / "notes.db", 20, page_bytes=page_bytes)
    with connect(path) as database:
        database.executescript(f"{before}; CREATE VIRTUAL TABLE search USING fts5(body{options})")
        database.execute("BEGIN")
        database.executemany(
            "INSERT INTO search (rowid, body) VALUES (?, ?)",
            [(3 * number, words(200, number)) for number in range(200)],
        )
        database.execute("DELETE FROM rows WHERE id > 10")  # for a free list
        database.execute("COMMIT")
    return path


def test_a_real_hermes_database_comes_back_the_same(scratch, real_home):
    live = real_home / "state.db"
    texts = [f"{words(300, number)} 日本語を勉強" for number in range(120)]
    searches = real_home.python(CHAT, live, *texts)
    assert query(live, "PRAGMA freelist_count")[0][0] > 0
    backup()
    node, _ = saved_database("state.db")
    assert node.rebuild == (HERMES_INDEXES if has_inline_indexes(live) else ())
    saved = restored(scratch) / "state.db"
    assert everything(saved, HERMES_INDEXES) == everything(live, HERMES_INDEXES)
    assert real_home.python(CHAT, saved) == searches
    assert searches.count("chat-1") > 3
    # The triggers go on working.
    assert real_home.python(CHAT, saved, "w1z w1z") == real_home.python(CHAT, live, "w1z w1z")
    call("verify", "--drill")


@pytest.mark.parametrize(
    ("options", "page_bytes"),
    [
        ("", 512),
        (", tokenize = 'porter unicode61', prefix = '2 3'", 65536),
        (", note UNINDEXED, columnsize = 0", 4096),
    ],
)
def test_other_shapes_of_index_are_rebuilt(scratch, options, page_bytes):
    path = indexed_database(scratch, options, page_bytes)
    query(path, "INSERT INTO search (search, rank) VALUES ('rank', 'bm25(2.0)')")
    backup()
    assert saved_database("notes.db")[0].rebuild == ("search",)
    assert everything(restored(scratch) / "notes.db", ["search"]) == everything(path, ["search"])


def test_rewriting_the_index_stores_next_to_nothing(scratch):
    path = indexed_database(scratch, ", tokenize = 'trigram'")
    backup()
    query(path, "INSERT INTO search (search) VALUES ('optimize')")
    assert query(path, "SELECT sum(length(block)) FROM search_data")[0][0] > 100_000
    assert backup()["stored_bytes"] < 8000


@pytest.mark.parametrize(
    ("options", "before"),
    [
        (", content = ''", ""),
        (", content = 'rows'", ""),
        (", cont = search_content", "CREATE TABLE search_content (body)"),
        ("", "PRAGMA auto_vacuum = FULL; VACUUM"),
    ],
)
def test_an_index_that_cannot_be_proved_rebuildable_is_stored(scratch, options, before):
    path = indexed_database(scratch, options, before=before)
    backup()
    assert (restored(scratch) / "notes.db").read_bytes() == path.read_bytes()


def test_an_index_with_an_unknown_tokenizer_is_stored_beside_one_that_is_not(scratch):
    path = indexed_database(scratch)
    with connect(path) as database:
        database.executescript(
            """
            CREATE VIRTUAL TABLE foreign_words USING fts5(body, tokenize = 'ascii');
            INSERT INTO foreign_words SELECT body FROM search;
            PRAGMA writable_schema = ON;
            UPDATE sqlite_master SET sql = replace(sql, 'ascii', 'jieba');
            """
        )
    backup()
    assert saved_database("notes.db")[0].rebuild == ("search",)
    blocks = "SELECT * FROM foreign_words_data"
    assert query(restored(scratch) / "notes.db", blocks) == query(path, blocks)


def test_a_free_list_that_names_a_page_of_rows_omits_nothing(scratch):
    path = indexed_database(scratch)
    query(path, "DELETE FROM rows WHERE id > 3")
    ((in_use,),) = query(path, "SELECT max(pageno) FROM dbstat WHERE name = 'rows'")
    content = bytearray(path.read_bytes())
    trunk = (struct.unpack_from(">I", content, 32)[0] - 1) * 4096
    assert struct.unpack_from(">I", content, trunk + 4)[0] > 0
    struct.pack_into(">I", content, trunk + 8, in_use)
    path.write_bytes(content)
    backup()
    assert (restored(scratch) / "notes.db").read_bytes() == content


def test_one_chat_is_restored_with_no_rebuild(scratch, monkeypatch):
    homes.make_home(scratch.home)
    chats = homes.get_chats(scratch.home)
    backup()
    assert saved_database("state.db")[0].rebuild == ("messages_fts",)
    homes.delete_chat(scratch.home, "chat-1")
    monkeypatch.setattr(search_index, "rebuild", lambda *_: pytest.fail("It was rebuilt."))
    call("restore", "session:Baking", "--yes")
    assert homes.get_chats(scratch.home) == chats
    assert homes.sql(scratch.home, "SELECT count(*) FROM messages_fts('starter')") == [(1,)]


def test_an_sqlite_that_cannot_rebuild_gets_every_row_and_says_what_to_do(scratch, monkeypatch):
    path = indexed_database(scratch, ", tokenize = 'trigram'")
    backup()
    rebuild = search_index.rebuild

    def rename(file, old, new):
        file.write_bytes(file.read_bytes().replace(old, new))

    def rebuild_without_the_tokenizer(file, *rest):
        rename(type(path)(file), b"'trigram'", b"'unknown'")
        advice = rebuild(file, *rest)
        rename(type(path)(file), b"'unknown'", b"'trigram'")
        return advice

    monkeypatch.setattr(search_index, "rebuild", rebuild_without_the_tokenizer)
    target = scratch.user / "restored"
    (problem,) = call("restore", "all", "--target", target, "--json", code=3).json["problems"]
    saved = target / "notes.db"
    assert "Every row is back" in problem["message"]
    for rows in ("SELECT * FROM rows", "SELECT rowid, * FROM search"):
        assert query(saved, rows) == query(path, rows)
    with connect(saved) as database:
        database.executescript(problem["message"].partition("run: ")[2])
    assert everything(saved, ["search"]) == everything(path, ["search"])


def test_the_setting_can_be_switched_back_and_forth(scratch, monkeypatch):
    path, versions = indexed_database(scratch), []
    for step, setting in enumerate(["store", "rebuild", "rebuild", "store", "rebuild", "store"]):
        monkeypatch.setenv("ARK_SEARCH_INDEX", setting)
        if step % 2 == 0:  # so that the setting also changes by itself
            query(path, "INSERT INTO search VALUES (?)", words(500, step))
        snapshot = backup()["snapshot"]
        assert bool(saved_database("notes.db")[0].rebuild) == (setting == "rebuild")
        exact = path.read_bytes() if setting == "store" else None
        versions.append((snapshot, exact, everything(path, ["search"])))
    for snapshot, exact, content in versions:
        saved = restored(scratch, snapshot) / "notes.db"
        assert exact in (None, saved.read_bytes())
        assert everything(saved, ["search"]) == content
