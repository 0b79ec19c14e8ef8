"""No figure counts unless what was stored comes back."""

import filecmp
import hashlib
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import cache

SEARCHES = ("return", "session OR gateway", '"the file"', "config*")
INDEXES = ("messages_fts", "messages_fts_trigram")


def _files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix()
        for path in paths
        if not path.name.endswith(("-wal", "-shm", ".lock"))
    }


def rows_digest(path):
    """Of the schema, every row outside the search indexes, and some ranked searches."""
    return _rows_digest(path, path.stat().st_ctime_ns)


@cache
def _rows_digest(path, _version):
    digest = hashlib.sha256()
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        schema = database.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        derived = {index + suffix for index in INDEXES for suffix in ("", "_data", "_idx")}
        tables = [name for kind, name, _ in schema if kind == "table" and name not in derived]
        queries = [f'SELECT * FROM "{table}"' for table in tables]
        queries += [
            f"SELECT rowid, rank FROM {index} WHERE {index} MATCH '{search}' ORDER BY rowid"
            for index in INDEXES
            for search in SEARCHES
        ]
        digest.update(repr(schema).encode())
        for query in queries:
            for row in database.execute(query):
                digest.update(repr(row).encode())
    return digest.digest()


def compare(home, restored, *, by_rows=False, more_allowed=False):
    """Byte for byte; with `by_rows`, state.db by what it holds. Then remove the copy."""
    wanted, found = _files(home), _files(restored)
    wrong = wanted - found if more_allowed else wanted ^ found
    for name in wanted & found:
        if by_rows and name == "state.db":
            same = rows_digest(home / name) == rows_digest(restored / name)
        else:
            same = filecmp.cmp(home / name, restored / name, shallow=False)
        if not same:
            wrong.add(name)
    if wrong:
        sys.exit(f"{restored} differs from the home in: {sorted(wrong)[:10]}")
    shutil.rmtree(restored)


def restore_and_compare(tool, **options):
    target = tool.folder / "restored"
    cost = tool.restore(target)
    compare(tool.home, target, **{"by_rows": not tool.is_exact} | options)
    return cost
