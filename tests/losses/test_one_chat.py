"""Showing or restoring a chat reads that chat, and not the database around it."""

import random
from contextlib import contextmanager

import pytest

from ark.content import pagemap
from ark.errors import Archived
from ark.repository.reader import ChunkReader
from ark.store.folder import FolderStore
from tests.losses.helpers import backup, restore
from tests.support.homes import add_chat, delete_chat, get_chats, make_home, sql
from tests.support.inprocess import call

PARENT_INDEX = "CREATE INDEX idx_sessions_parent ON sessions(parent_session_id)"
CHATS = 40
CHUNK_BYTES = 2**18  # A quarter of the real size, so that a small database has many chunks.


@pytest.fixture
def chats(scratch, monkeypatch):
    """Each chat fills a chunk, and its row in `sessions` lies there too. Most have a parent."""
    monkeypatch.setattr(pagemap, "CHUNK_BYTES", CHUNK_BYTES)
    home, rng = make_home(scratch.home, profile=False), random.Random(1)
    sql(home, "DROP TRIGGER fts_insert")
    sql(home, PARENT_INDEX)
    for number in range(CHATS):
        said = [rng.randbytes(CHUNK_BYTES // 20).hex() for _ in range(10)]
        parent = {"parent_session_id": "chat-1"} if number % 10 else {}
        add_chat(home, f"long-{number}", None, said, model_config="x" * 3000, **parent)
    backup("--label", "first")
    return get_chats(home)


@contextmanager
def reading_little(monkeypatch):
    """Fail unless the block reads less than a quarter of the database's chunks."""
    sizes, get = [], FolderStore.get

    def counted(store, name, *span):
        data = get(store, name, *span)
        if name.startswith("packs/data-"):
            sizes.append(len(data))
        return data

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "get", counted)
        yield
    # The messages are hexadecimal, so a chunk is stored at about half its size.
    assert 0 < len(sizes) <= CHATS // 4 and sum(sizes) <= CHATS // 4 * CHUNK_BYTES // 2


def test_each_way_to_one_chat_reads_only_its_chunks(scratch, chats, monkeypatch):
    home = scratch.home
    with reading_little(monkeypatch):
        assert chats["long-20"][-1] in call("cat", "session:long-20").stdout
    delete_chat(home, "long-20")
    with reading_little(monkeypatch):
        restore("session:long-20")
    sql(home, "DELETE FROM messages WHERE content = ?", chats["long-30"][4])
    with reading_little(monkeypatch):
        (entry,) = restore("session:long-30", "first")["entries"]
    assert "1 message" in entry["detail"] and get_chats(home) == chats
    backup()
    delete_chat(home, "long-10")
    with reading_little(monkeypatch):
        backup()
    with reading_little(monkeypatch):
        restore("session:long-10")
    assert get_chats(home) == chats


def test_an_unreadable_chunk_costs_only_the_chats_in_it(scratch, chats, monkeypatch):
    home, open_chunk = scratch.home, ChunkReader._open
    withheld = chats["long-20"][5][-500:].encode()

    def opened(reader, *arguments):
        compressed, data = open_chunk(reader, *arguments)
        if withheld in data:
            raise Archived("It is in cold storage.")
        return compressed, data

    for chat in ("long-10", "long-20", "long-30"):
        delete_chat(home, chat)
    with monkeypatch.context() as patch:
        patch.setattr(ChunkReader, "_open", opened)
        output = call("restore", "sessions", "first", "--yes", code=3).output
    assert "1 chat (long-20)" in output
    assert get_chats(home) == {key: said for key, said in chats.items() if key != "long-20"}
    restore("sessions", "first")
    assert get_chats(home) == chats


@pytest.mark.parametrize("indexed", [False, True])
def test_odd_values_and_children_come_back_from_a_snapshot(home, indexed):
    if indexed:
        sql(home, PARENT_INDEX)
    add_chat(home, "odd", "Odd", ['\0json:["é"]', b"\xff\0", "007"])
    for value in ("CAST(x'61ff' AS TEXT)", "NULL", "x'00'"):
        sql(home, f"INSERT INTO messages VALUES (NULL, 'odd', 'user', {value}, 1.8e9)")
    add_chat(home, "branch", parent_session_id="odd")
    query = "SELECT typeof(content), hex(content) FROM messages WHERE session_id='odd' ORDER BY id"
    rows = sql(home, query)
    backup()
    assert "a\ufffd" in call("cat", "session:odd").stdout
    sql(home, "UPDATE sessions SET parent_session_id = NULL")
    delete_chat(home, "odd")
    restore("session:odd")
    assert sql(home, query) == rows
    assert sql(home, "SELECT id FROM sessions WHERE parent_session_id = 'odd'") == [("branch",)]
