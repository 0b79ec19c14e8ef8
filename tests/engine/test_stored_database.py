"""A database is queried where it lies in the repository."""

import errno
from contextlib import contextmanager

import apsw
import pytest

from ark.content import page_reader, spill
from ark.content.stored_database import open_stored
from ark.errors import Archived, Damaged, Unreachable, Unreadable
from ark.history.choose import open_history
from ark.machine.machine import Machine
from tests.engine.helpers import add_rows, backup, make_database, query, rewrite_rows, rows_of


@pytest.fixture
def database(scratch):
    path = make_database(scratch.home / "notes.db", 1500)
    backup()
    return path


@contextmanager
def saved():
    with Machine() as machine:
        history = open_history(machine, None, None)
        yield history.repository, history.view(history.head).node("notes.db")


def on_data_reads(monkeypatch, repository, action):
    """Pass each answer for a data pack through `action`."""
    repository.load("meta", "data")
    get = repository.store.get
    monkeypatch.setattr(
        repository.store,
        "get",
        lambda name, *span: action(get(name, *span)) if "/data-" in name else get(name, *span),
    )


def test_every_row_is_read_from_layers_without_the_search_index(database, monkeypatch):
    monkeypatch.setenv("ARK_SEARCH_INDEX", "rebuild")
    query(database, "CREATE VIRTUAL TABLE search USING fts5(text)")
    query(database, "INSERT INTO search SELECT hex(body) FROM rows LIMIT 50")
    for step in (7, 11):
        rewrite_rows(database, f"id % {step} = 0")
        add_rows(database, 10)
        backup()
    monkeypatch.setattr(page_reader, "CACHE_BYTES", 3 * 2**20)
    monkeypatch.setattr(page_reader, "SCAN_FETCHES", 1)
    monkeypatch.setattr(page_reader, "READ_AHEAD_CHUNKS", 2)
    with saved() as (repository, node), open_stored(repository, node) as connection:
        assert node.rebuild == ("search",)
        assert list(connection.execute("SELECT * FROM rows")) == rows_of(database)


@pytest.mark.parametrize("room_mib", [0, 3, 1024])
def test_a_chunk_is_fetched_again_only_where_the_disk_has_no_room(
    database, monkeypatch, tmp_path, room_mib
):
    def temporary_file(**options):
        if not room_mib:
            raise OSError(errno.ENOSPC, "No space left on device")
        return (tmp_path / "spill").open("w+b")

    monkeypatch.setattr(page_reader, "CACHE_BYTES", 2**20)
    monkeypatch.setattr(spill, "MOST_BYTES", max(room_mib, 1) * 2**20)
    monkeypatch.setattr(spill.tempfile, "TemporaryFile", temporary_file)
    rows, fetched = rows_of(database), []
    with saved() as (repository, node), open_stored(repository, node) as connection:
        on_data_reads(monkeypatch, repository, lambda data: fetched.append(data) or data)
        assert list(connection.execute("SELECT * FROM rows")) == rows
        assert list(connection.execute("SELECT * FROM rows ORDER BY id DESC")) == rows[::-1]
        assert list(connection.execute("SELECT * FROM rows")) == rows
    assert (sum(map(len, fetched)) <= node.size) == (room_mib == 1024)
    if room_mib:
        written = (tmp_path / "spill").read_bytes()
        assert 0 < len(written) <= room_mib * 2**20
        assert not any(body[:16] in written for _, body in rows[::50])


def test_one_row_costs_a_few_chunks_and_no_other_file_opens(database, monkeypatch, tmp_path):
    sizes = []
    with saved() as (repository, node):
        on_data_reads(monkeypatch, repository, lambda data: sizes.append(len(data)) or data)
        with open_stored(repository, node) as connection:
            statement = "SELECT * FROM rows WHERE id = 1200"
            assert list(connection.execute(statement)) == query(database, statement)
            with pytest.raises(apsw.CantOpenError):
                connection.execute("ATTACH ? AS live", [str(database)])
        assert len(sizes) <= 3
        with pytest.raises(Unreadable), open_stored(repository, node) as connection:
            connection.execute("DELETE FROM rows")


@pytest.mark.parametrize("error", [Damaged, Archived, Unreachable])
def test_a_page_that_cannot_be_fetched_raises_the_reason(database, monkeypatch, error):
    def fail(data):
        if error is Damaged:
            return bytes(len(data))
        raise error("the store's answer")

    with saved() as (repository, node):
        with pytest.raises(error), open_stored(repository, node) as connection:
            assert list(connection.execute("SELECT id FROM rows LIMIT 1")) == [(1,)]
            on_data_reads(monkeypatch, repository, fail)
            list(connection.execute("SELECT * FROM rows"))
        with pytest.raises(error), open_stored(repository, node) as connection:
            list(connection.execute("SELECT * FROM rows"))
