"""A database that is read without its leftovers keeps every row, and nothing of a deleted one."""

import random
import sqlite3
from contextlib import closing

import pytest

from ark.content import reindex
from ark.content.search_index import Policy
from ark.content.survey import Survey


@pytest.mark.parametrize("page_bytes", [512, 4096, 65536])
@pytest.mark.parametrize("index", ["", "CREATE VIRTUAL TABLE search USING fts5(text);"])
def test_zeroing_keeps_the_rows_and_drops_the_rest(tmp_path, page_bytes, index):
    chance, path, copy = random.Random(page_bytes), tmp_path / "a.db", tmp_path / "b.db"
    tables = ["notes", "keyed", *["search"] * bool(index)]
    with closing(sqlite3.connect(path, isolation_level=None)) as live:
        live.executescript(
            f"""PRAGMA page_size = {page_bytes}; PRAGMA secure_delete = OFF; PRAGMA synchronous = 0;
            CREATE TABLE notes (text); CREATE INDEX by_text ON notes (text); {index}
            CREATE TABLE keyed (text PRIMARY KEY) WITHOUT ROWID; BEGIN"""
        )
        for number in range(240):
            word = chance.choice(["doomed ", "stays "]) if number < 200 else "stays "
            text = f"{number} {word * chance.choice([1, 9, 150, page_bytes // 3])}"
            for table in tables:
                live.execute(f"INSERT INTO {table} VALUES (?)", [text])
                if number % 50 == 49:
                    live.execute(f"DELETE FROM {table} WHERE text LIKE '%doomed%'")
        live.execute("COMMIT")
        rows = [live.execute(f"SELECT * FROM {table}").fetchall() for table in tables]
        pages = live.execute("PRAGMA page_count").fetchone()[0]
        with path.open("rb") as file:
            survey = Survey(live, file, Policy(), scrub=True)
            (indexes, _), omitted, zeroed, *_ = survey.find_pages(None, None, lambda: None)
            zeroed.seek(0)
            content = [zeroed.read(page_bytes) for _ in range(pages)]
    left_out = [number for number, is_omitted in enumerate(omitted, 1) if is_omitted]
    for number in left_out:
        content[number - 1] = bytes(page_bytes)
    copy.write_bytes(b"".join(content))
    assert b"doomed" in path.read_bytes() and b"doom" not in copy.read_bytes()

    if indexes:
        reindex.make_sound(str(copy), indexes, left_out, page_bytes)
        reindex.rebuild(str(copy), indexes)
    with closing(sqlite3.connect(copy)) as restored:
        assert restored.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert [restored.execute(f"SELECT * FROM {table}").fetchall() for table in tables] == rows
