"""Leaving search indexes out: less is stored, and the same comes back."""

import random
import struct
from pathlib import Path

import pytest

from ark import disk
from ark.content import reindex
from tests.engine.helpers import (
    add_rows,
    backup,
    connect,
    make_database,
    query,
    restored,
    saved_database,
    words,
)
from tests.engine.test_trigrams import TABLES, by_python, schema
from tests.engine.two_sqlites import add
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


def why_stored():
    return {i["index"]: i["reason"] for i in call("stats", "--json").json["stored_indexes"]}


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
    assert node.rebuild == HERMES_INDEXES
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


def test_a_database_that_hermes_has_opened_only_once_is_saved_without_its_indexes(real_home):
    real_home.python(CHAT, real_home / "new.db", "w1z")
    backup()
    assert saved_database("new.db")[0].rebuild == HERMES_INDEXES


def test_rewriting_the_index_stores_next_to_nothing(scratch):
    path = indexed_database(scratch, ", tokenize = 'trigram'")
    backup()
    query(path, "INSERT INTO search (search) VALUES ('optimize')")
    assert query(path, "SELECT sum(length(block)) FROM search_data")[0][0] > 100_000
    assert backup()["stored_bytes"] < 8000


@pytest.mark.parametrize(
    ("options", "before", "why"),
    [
        (", content = ''", "", "cannot prove"),
        (", content = 'rows'", "", "cannot prove"),
        (", cont = search_content", "CREATE TABLE search_content (body)", "cannot prove"),
        ("", "PRAGMA auto_vacuum = FULL; VACUUM", "auto_vacuum"),
    ],
)
def test_an_index_that_cannot_be_proved_rebuildable_is_stored(scratch, options, before, why):
    path = indexed_database(scratch, options, before=before)
    backup()
    assert why in call("stats").stdout.partition("notes.db (search): ")[2]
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
    assert why_stored() == {"foreign_words": "unsupported"}
    blocks = "SELECT * FROM foreign_words_data"
    assert query(restored(scratch) / "notes.db", blocks) == query(path, blocks)


def test_a_free_list_that_names_a_page_of_rows_costs_no_row(scratch):
    path = indexed_database(scratch)
    query(path, "DELETE FROM rows WHERE id > 3")
    ((in_use,),) = query(path, "SELECT max(pageno) FROM dbstat WHERE name = 'rows'")
    content = bytearray(path.read_bytes())
    trunk = (struct.unpack_from(">I", content, 32)[0] - 1) * 4096
    assert struct.unpack_from(">I", content, trunk + 4)[0] > 0
    struct.pack_into(">I", content, trunk + 8, in_use)
    before = everything(path, ["search"])
    path.write_bytes(content)
    backup()
    assert everything(restored(scratch) / "notes.db", ["search"]) == before


def test_a_ruined_index_is_neither_read_nor_restored(scratch):
    path = indexed_database(scratch)
    before, content = everything(path, ["search"]), bytearray(path.read_bytes())
    for (page,) in query(path, "SELECT rootpage FROM sqlite_master WHERE name = 'search_data'"):
        content[(page - 1) * 4096 : page * 4096] = b"\xff" * 4096
    path.write_bytes(content)
    backup()
    assert everything(restored(scratch) / "notes.db", ["search"]) == before


def test_by_default_an_index_is_left_out_once_it_is_large(scratch, monkeypatch):
    monkeypatch.delenv("ARK_SEARCH_INDEX")
    path = indexed_database(scratch, ", tokenize = 'trigram'")
    for _ in ("a small file", "a small index in a large file"):
        backup()
        assert why_stored() == {"search": "small"}
        assert (restored(scratch) / "notes.db").read_bytes() == path.read_bytes()
        add_rows(path, 400)
    for _ in range(3):
        query(path, "INSERT INTO search SELECT body FROM search")
    backup()
    assert (why_stored(), saved_database("notes.db")[0].rebuild) == ({}, ("search",))
    assert "Search indexes" not in call("stats").stdout
    (scratch.ark_dir / "config.toml").write_text('search_index = "store"')
    backup()
    assert why_stored() == {"search": "setting"}


def test_an_external_index_of_hermes_is_left_out_only_while_it_has_every_row(scratch):
    path = scratch.home / "state.db"
    scratch.home.mkdir(exist_ok=True)
    by_python(path, schema("external") + add("chat", "'w1z w2z'"))
    backup()
    assert why_stored() == dict.fromkeys(HERMES_INDEXES, "no-rows")
    query(path, "INSERT INTO state_meta VALUES ('fts_storage_version', '3')")
    backup()
    assert why_stored() == {}
    # As many rows as before, but one is not in the index, and one is only there.
    by_python(path, "DROP TRIGGER messages_fts_insert; DROP TRIGGER messages_fts_delete")
    by_python(path, "DELETE FROM messages WHERE id = 1;" + add("later", "'w1z w5z'"))
    backup()
    assert why_stored() == {"messages_fts": "out-of-step"}
    saved = restored(scratch) / "state.db"
    for search in (f"SELECT rowid FROM {index}('w1z')" for index in HERMES_INDEXES):
        assert query(saved, search) == query(path, search) != []


@pytest.mark.parametrize(
    "options", [", tokenize = 'trigram'", ", prefix = 2, detail = column", ", tokenize = 'porter'"]
)
def test_an_index_that_was_built_in_parts_serves_another_sqlite(scratch, monkeypatch, options):
    """Ark builds with apsw's SQLite, and this test reads and writes with Python's."""
    monkeypatch.setattr(reindex, "LEAST_ROWS_IN_A_PART", 10)
    path, chance = indexed_database(scratch, options), random.Random(1)
    marks = [
        b"\0",
        b"\xff",
        b"\xed\xa0\x80",
        b"\xe2\x82",
        *(c.encode() for c in " \ufffeİßǅé日😀ab"),
    ]
    with connect(path) as database:
        for rowid in (-(2**63), -5, 1, 2**40, *range(1001, 1100)):
            text = b"".join(chance.choices(marks, k=chance.randrange(12)))
            insert = "INSERT INTO search (rowid, body) VALUES (?, CAST(? AS TEXT))"
            database.execute(insert, [rowid, text])
    backup()
    saved = restored(scratch) / "notes.db"
    assert query(saved, "SELECT count(DISTINCT segid) FROM search_idx")[0][0] >= 4
    assert not call("verify", "--drill", "--json").json["notes"]
    terms = "CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, search, instance)"
    for step in (
        "SELECT 1",
        "DELETE FROM search WHERE rowid % 2; INSERT INTO search (body) SELECT body FROM search",
        "INSERT INTO search (search, rank) VALUES ('merge', -20)",
    ):
        found = []
        for each in (path, saved):
            with connect(each) as database:
                database.executescript(f"{step}; {terms}")
                database.execute("INSERT INTO search (search) VALUES ('integrity-check')")
                found += [
                    database.execute("SELECT hex(term), doc, col, offset FROM terms").fetchall(),
                    database.execute("SELECT rowid, rank FROM search('w1z')").fetchall(),
                ]
        assert found[:2] == found[2:]


def test_the_drill_says_when_the_saved_index_was_not_that_of_its_rows(scratch):
    path = indexed_database(scratch)
    query(path, "UPDATE search_content SET c0 = 'edited behind its back' WHERE id = 3")
    backup()
    (note,) = call("verify", "--drill", "--json").json["notes"]
    assert "did not match its rows" in note
    assert everything(restored(scratch) / "notes.db", ["search"])


def test_one_chat_is_restored_with_no_rebuild(scratch, monkeypatch):
    homes.make_home(scratch.home)
    chats = homes.get_chats(scratch.home)
    backup()
    assert saved_database("state.db")[0].rebuild == ("messages_fts",)
    homes.delete_chat(scratch.home, "chat-1")
    monkeypatch.setattr(reindex, "rebuild", lambda *_: pytest.fail("It was rebuilt."))
    call("restore", "session:Baking", "--yes")
    assert homes.get_chats(scratch.home) == chats
    assert homes.sql(scratch.home, "SELECT count(*) FROM messages_fts('starter')") == [(1,)]


def test_an_sqlite_that_cannot_rebuild_gets_every_row_and_says_what_to_do(scratch, monkeypatch):
    path = indexed_database(scratch, ", tokenize = 'trigram'")
    backup()
    rebuild = reindex.rebuild

    def rename(file, old, new):
        file.write_bytes(file.read_bytes().replace(old, new))

    def rebuild_without_the_tokenizer(file, *rest):
        rename(type(path)(file), b"'trigram'", b"'unknown'")
        advice = rebuild(file, *rest)
        rename(type(path)(file), b"'unknown'", b"'trigram'")
        return advice

    monkeypatch.setattr(reindex, "rebuild", rebuild_without_the_tokenizer)
    target = scratch.user / "restored"
    (problem,) = call("restore", "all", "--target", target, "--json", code=3).json["problems"]
    saved = target / "notes.db"
    assert "Every row is back" in problem["message"]
    for rows in ("SELECT * FROM rows", "SELECT rowid, * FROM search"):
        assert query(saved, rows) == query(path, rows)
    with connect(saved) as database:
        database.executescript(problem["message"].partition("run: ")[2])
    assert everything(saved, ["search"]) == everything(path, ["search"])


def test_a_row_that_cannot_be_indexed_does_not_keep_the_others_from_coming_back(scratch):
    scratch.home.mkdir(exist_ok=True)
    by_python(
        path := scratch.home / "state.db",
        f"""{TABLES} INSERT INTO state_meta VALUES ('fts_storage_version', '3');
        CREATE VIEW source AS SELECT id, json(content) AS content FROM messages;
        CREATE VIRTUAL TABLE search USING fts5(content, content = source, content_rowid = id);
        {add("chat", "'1'")} INSERT INTO search (search) VALUES ('rebuild');
        UPDATE messages SET content = 'no JSON'""",
    )
    backup()
    assert saved_database("state.db")[0].rebuild == ("search",)
    target = scratch.user / "restored"
    (problem,) = call("restore", "all", "--target", target, "--json", code=3).json["problems"]
    assert "Every row is back" in problem["message"] and "malformed JSON" in problem["message"]
    assert [each.name for each in target.iterdir()] == ["state.db"]
    assert query(target / "state.db", "SELECT * FROM messages") == query(
        path, "SELECT * FROM messages"
    )


@pytest.mark.parametrize("fails_at_first", [False, True])
def test_a_recovery_builds_the_index_while_it_copies_the_remote(
    scratch, tmp_path, monkeypatch, fails_at_first
):
    homes.make_home(home := scratch.home)
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase for a recovery")
    call("init"), call("remote", "add", "drive", drive := tmp_path / "drive"), backup()
    chats, rebuild, folders = homes.get_chats(home), reindex.rebuild, []

    def noting(path, *rest):
        folders.append(scratch.ark_dir if Path(path).is_relative_to(scratch.ark_dir) else home)
        if fails_at_first and len(folders) == 1:
            raise OSError("no room")
        return rebuild(path, *rest)

    monkeypatch.setattr(reindex, "rebuild", noting)
    disk.remove_tree(home), disk.remove_tree(scratch.ark_dir)
    call("recover", drive, "--yes")
    assert folders == [scratch.ark_dir] * 2 + [home] * fails_at_first  # There are two profiles.
    assert homes.get_chats(home) == chats
    assert homes.sql(home, "SELECT count(*) FROM messages_fts('starter')") == [(1,)]
    assert not list(scratch.ark_dir.glob("cache/scratch/*"))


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
