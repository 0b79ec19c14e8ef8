"""Databases to back up, and ways to look at what comes back."""

import os
import random
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from ark.content import maps, stamps
from ark.history.choose import open_history
from ark.machine.machine import Machine
from tests.support.inprocess import call
from tests.support.programs import require

ROW_BYTES = 3000  # so that each row has a page of its own


def connect(path):
    return closing(sqlite3.connect(path, isolation_level=None))


def query(path, statement, *values):
    with connect(path) as database:
        return database.execute(statement, values).fetchall()


def has_inline_indexes(path):
    """A Hermes after 0.19 makes indexes with external content."""
    return bool(query(path, "SELECT 1 FROM sqlite_master WHERE name = 'messages_fts_content'"))


def make_database(path, rows, journal="WAL", page_bytes=4096):
    """Of random rows, which do not compress: stored bytes count pages."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with connect(path) as database:
        database.execute(f"PRAGMA page_size = {page_bytes}")
        database.execute(f"PRAGMA journal_mode = {journal}")
        database.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, body)")
    add_rows(path, rows)
    return path


def add_rows(path, rows):
    numbers = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    query(path, f"{numbers} INSERT INTO rows (body) SELECT randomblob(?) FROM n", rows, ROW_BYTES)


def rewrite_rows(path, where):
    query(path, f"UPDATE rows SET body = randomblob(?) WHERE {where}", ROW_BYTES)


def rows_of(path):
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    return query(path, "SELECT * FROM rows")


def words(count, seed):
    rng = random.Random(seed)
    return " ".join(f"w{int(rng.paretovariate(0.3)) % 50_000:x}z" for _ in range(count))


def let_stamps_settle():
    time.sleep(2 * stamps.FINE_TICK_NS / 1e9)


def backup(*options, code=0):
    return call("backup", "--json", *options, code=code).json


def restored(scratch, snapshot="latest", code=0):
    target = Path(tempfile.mkdtemp(dir=scratch.user))
    call("restore", "all", snapshot, "--target", target, code=code)
    return target


def saved_database(place):
    """Its node in the newest snapshot, and its page map."""
    with Machine() as machine:
        history = open_history(machine, None, None)
        view = history.view(history.head)
        assert "layered-maps" in view.snapshot.features  # or an older reader would misread it
        node = view.node(place)
        return node, maps.read(node.chunks, view.structure.read_chunk)


def without_privileges():
    """What to put before a command, so that root too obeys permission bits."""
    if not hasattr(os, "geteuid") or os.geteuid():
        return []
    return [require("setpriv"), "--bounding-set", "-dac_override,-dac_read_search"]
