"""The walk finds just the pages that SQLite's own `dbstat` lists, however the database changes."""

import io
import random
import sqlite3
from contextlib import closing

import apsw
import pytest

from ark.backup.reader import HashingSink
from ark.content import btree, maps, search_index
from ark.content.pagemap import EXTENT_BYTES, PageMap
from ark.content.search_index import Policy
from ark.content.survey import Survey
from ark.repository.crypto import MasterKey
from tests.engine.helpers import words

SCHEMA = """
PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;
CREATE TABLE notes (text); CREATE INDEX by_text ON notes (text);
CREATE TABLE keyed (text PRIMARY KEY) WITHOUT ROWID;
CREATE VIRTUAL TABLE search USING fts5(text);
"""


class Watched(io.BytesIO):
    """Notes which pages are read."""

    def __init__(self, content, page_bytes):
        super().__init__(content)
        self.page_bytes, self.pages = page_bytes, set()

    def read(self, size):
        first, last = self.tell() // self.page_bytes, (self.tell() + size - 1) // self.page_bytes
        self.pages.update(range(first + 1, last + 2))
        return super().read(size)


class Backups:
    """Keeps a page map and a layout from one version to the next, as backups do."""

    def __init__(self, path, live, page_bytes):
        self.path, self.live, self.page_bytes = path, live, page_bytes
        self.pages = PageMap(HashingSink(MasterKey.generate()), maps.Map(), {})
        self.layout = None

    def take(self):
        self.file = Watched(self.path.read_bytes(), self.page_bytes)
        survey = Survey(self.live, self.file, Policy("rebuild"), scrub=False)
        found = survey.find_pages(self.pages, self.layout, lambda: None)
        list(self.pages.sync(self.file, self.page_bytes, found.omitted, found.unchanged))
        self.layout = found.layout
        runs = self.pages.map.placed_runs()
        return {at + n + 1 for at, run in runs if run[0] != maps.OMITTED for n in range(run[2])}

    def by_dbstat(self):
        with closing(apsw.Connection(":memory:")) as copy:
            copy.deserialize("main", self.path.read_bytes())
            query = "SELECT pageno FROM dbstat WHERE name NOT IN ('search_data', 'search_idx')"
            return {page for (page,) in copy.execute(query)}


def edit(live, chance, page_bytes):
    table = chance.choice(["notes", "keyed", "search"])
    kind = chance.choices(["add", "delete", "update", "other"], [8, 3, 3, 2])[0]
    # Payloads on both sides of each size at which a cell first overflows.
    edges = [1, 120, (page_bytes - 12) * 64 // 255 - 23, page_bytes - 35, 3 * page_bytes]
    if kind == "add":
        for _ in range(chance.randint(1, 30 if page_bytes > 4096 else 120)):
            size = max(8, chance.choice(edges) + chance.randint(-8, 8))
            text = chance.randbytes(size).hex(" ", 3)[:size]
            live.execute(f"INSERT OR IGNORE INTO {table} VALUES (?)", [text])
    elif kind == "delete":
        live.execute(f"DELETE FROM {table} WHERE text LIKE ?", [f"_{chance.randrange(16):x}%"])
    elif kind == "update":
        start = f"{chance.randrange(16):x}%"
        live.execute(f"UPDATE OR IGNORE {table} SET text = upper(text) WHERE text LIKE ?", [start])
    else:
        live.executescript(
            chance.choice(
                [
                    "VACUUM",
                    "INSERT INTO search (search) VALUES ('optimize')",
                    "DROP TABLE IF EXISTS extra; CREATE TABLE extra AS SELECT * FROM notes LIMIT 9",
                    "INSERT INTO notes (rowid, text) SELECT min(min(rowid), 0) - 1,"
                    f" zeroblob({2 * page_bytes}) FROM notes",
                ]
            )
        )


@pytest.mark.parametrize("page_bytes", [512, 4096, 65536])
def test_just_the_pages_of_rows_are_stored_after_any_edits(tmp_path, page_bytes):
    chance, path = random.Random(page_bytes), tmp_path / "a.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as live:
        live.executescript(f"PRAGMA page_size = {page_bytes}; {SCHEMA}")
        backups = Backups(path, live, page_bytes)
        for _ in range(12 if page_bytes > 4096 else 50):
            edit(live, chance, page_bytes)
            assert backups.take() == backups.by_dbstat()
    assert path.stat().st_size > 2 * EXTENT_BYTES


def test_a_later_backup_reads_no_page_of_the_index(tmp_path):
    path = tmp_path / "a.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as live:
        live.executescript(SCHEMA)
        live.executemany("INSERT INTO search VALUES (?)", [[words(400, n)] for n in range(300)])
        backups = Backups(path, live, 4096)
        first = backups.take()
        assert backups.file.pages == first
        live.execute("INSERT INTO search VALUES ('one more')")
        live.execute("INSERT INTO search (search) VALUES ('optimize')")
        second = backups.take()
        assert backups.file.pages == first | second
        assert len(second) < 0.8 * path.stat().st_size / 4096


def test_a_page_with_two_owners_stops_the_walk(tmp_path):
    path = tmp_path / "a.db"
    with closing(sqlite3.connect(path)) as live:
        live.executescript(SCHEMA)
    walker = btree.Walker(io.BytesIO(path.read_bytes()), 4096, path.stat().st_size // 4096)
    for roots in ([1, 2, 2], [1, 1000], [0]):
        with pytest.raises(btree.Malformed):
            walker.walk(roots, btree.Layout(), lambda: None)


def test_the_page_of_sqlites_locks_never_joins_the_free_list():
    omitted = search_index.pages_to_omit(btree.Layout(bytes(20_000)), 65536)
    assert [number for number, is_omitted in enumerate(omitted, 1) if not is_omitted] == [16385]
