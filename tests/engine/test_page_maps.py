"""A database costs its changed pages, and comes back byte for byte."""

import shutil

import pytest

from ark.content import pagemap
from tests.engine.helpers import (
    add_rows,
    backup,
    connect,
    make_database,
    query,
    restored,
    rewrite_rows,
    saved_database,
)

PAGE = 4096
OVERHEAD = 12_000  # a snapshot, its record, trees, the map, and the database's own header pages


@pytest.fixture
def database(scratch):
    path = make_database(scratch.home / "notes.db", 1500)
    backup()
    return path


def assert_exact(scratch, path):
    assert (restored(scratch) / path.name).read_bytes() == path.read_bytes()


def held_over_live():
    node, found = saved_database("notes.db")
    return sum(found.chunk_pages) * PAGE / node.size


def test_scattered_changes_cost_only_their_pages(scratch, database):
    rewrite_rows(database, "id % 50 = 0")
    assert 30 * 3000 < backup()["stored_bytes"] < 30 * PAGE + OVERHEAD
    assert_exact(scratch, database)


def test_growth_costs_only_the_new_pages_across_parts_of_the_map(scratch, database):
    for rows in (1, 63, 2700, 10):
        add_rows(database, rows)
        assert backup()["stored_bytes"] < rows * PAGE + OVERHEAD
        assert_exact(scratch, database)
    assert len(saved_database("notes.db")[0].chunks) > 1


@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM rows WHERE id > 700", "VACUUM"],
        ["DELETE FROM rows WHERE id % 3", "VACUUM"],
        ["DROP TABLE rows", "VACUUM"],
        ["PRAGMA journal_mode = DELETE", "PRAGMA page_size = 512; VACUUM"],
        ["PRAGMA journal_mode = DELETE", "PRAGMA page_size = 65536; VACUUM"],
        ["PRAGMA auto_vacuum = FULL; VACUUM", "DELETE FROM rows WHERE id < 900"],
    ],
)
def test_a_reshaped_database_and_each_earlier_one_come_back(scratch, database, statements):
    versions = {backup()["snapshot"]: database.read_bytes()}
    for script in statements:
        with connect(database) as connection:
            connection.executescript(script)
        versions[backup()["snapshot"]] = database.read_bytes()
    assert len(versions) == 3
    for snapshot, content in versions.items():
        assert (restored(scratch, snapshot) / "notes.db").read_bytes() == content


def test_a_shrunken_database_keeps_its_unmoved_pages(scratch, database):
    query(database, "VACUUM")
    backup()
    query(database, "DELETE FROM rows WHERE id > 1400")
    query(database, "VACUUM")
    assert backup()["stored_bytes"] < 5 * PAGE + OVERHEAD
    assert_exact(scratch, database)


def test_mostly_dead_chunks_are_stored_again(scratch, database):
    ratios = []
    for step in range(8):
        rewrite_rows(database, f"id % 10 = {step}")
        backup()
        ratios.append(held_over_live())
    assert 1.15 < max(ratios) <= pagemap.MAX_HELD_RATIO
    assert_exact(scratch, database)


@pytest.mark.parametrize("harm", ["lost", "garbled", "cut short", "stale"])
def test_a_harmed_cache_does_not_upload_the_database_again(scratch, database, harm):
    cache = scratch.ark_dir / "cache"
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert any(path.name.startswith("pages-") for path in files)
    old = {path: path.read_bytes() for path in files}
    rewrite_rows(database, "id % 50 = 1")
    backup()
    if harm == "lost":
        shutil.rmtree(cache)
    for path, content in old.items() if harm != "lost" else ():
        harmed = {"garbled": content[:50] + content[:49:-1], "cut short": content[:9]}
        path.write_bytes(harmed.get(harm, content))
    rewrite_rows(database, "id % 50 = 0")
    assert backup()["stored_bytes"] < 30 * PAGE + OVERHEAD
    assert_exact(scratch, database)


def test_pages_whose_pack_is_gone_are_stored_again(scratch, database):
    for pack in scratch.ark_dir.glob("repository/packs/data-*"):
        pack.unlink()
    backup()
    assert_exact(scratch, database)
