"""Globs and bare names after `file:`, and globs for the items of `ark ls`."""

import pytest

from tests.search.helpers import backup
from tests.support.homes import MEMORY, contents, get_memory, set_memory, write
from tests.support.inprocess import call


def listed(*args):
    return [item["name"] for item in call("ls", *args, "--json").json["items"]]


@pytest.fixture
def notes(home):
    for name in ("a1.md", "a[1].md", "b.md", "苍.txt", "deep/er/c.md"):
        write(home / "notes" / name, f"saved {name}")
    backup("--label", "notes")
    return home / "notes"


def test_ls_takes_globs_and_a_literal_name_wins(notes):
    assert listed("file:notes/*.md") == ["notes/a1.md", "notes/a[1].md", "notes/b.md"]
    assert listed("file:n*/?.txt") == ["notes/苍.txt"]
    assert listed("file:**/[bc].md") == ["notes/b.md", "notes/deep/er/c.md"]
    assert listed("file:notes/d*") == ["notes/deep/"]
    assert listed("file:notes/a[1].md") == ["notes/a[1].md"]
    assert listed("work/file:mem*/*") == ["profiles/work/memories/MEMORY.md"]
    assert listed("skill:GARDEN*") == ["garden-release"] and listed("session:*s") == ["Seeds"]
    call("ls", "file:notes/*.md", "first", code=1)


def test_a_glob_brings_back_each_missing_match_and_replaces_only_from_a_snapshot(notes):
    for name in ("b.md", "deep/er/c.md", "苍.txt"):
        (notes / name).unlink()
        backup()
    write(notes / "a1.md", "edited")
    call("restore", "file:notes/**/*.md", "--yes")
    assert (notes / "b.md").exists() and (notes / "deep/er/c.md").exists()
    assert (notes / "a1.md").read_text() == "edited" and not (notes / "苍.txt").exists()
    before = contents(notes)
    call("restore", "file:notes/a?.md", "notes", "--yes")
    assert (notes / "a1.md").read_text() == "saved a1.md"
    call("undo", "--yes")
    assert contents(notes) == before
    call("restore", "file:notes/*", "notes", "--exact", "--yes", code=2)


def test_a_glob_takes_nothing_from_an_older_snapshot_that_a_newer_one_has(home, notes):
    (notes / "b.md").unlink()
    set_memory(home, MEMORY[:2])
    backup()
    call("restore", "file:**/*.md", "--yes")
    assert (notes / "b.md").exists() and get_memory(home) == MEMORY[:2]


def test_a_live_name_that_looks_like_a_glob_restores_no_other_file(notes):
    write(notes / "[b].md", "not saved yet")
    write(notes / "b.md", "edited")
    call("restore", "file:notes/[b].md", "notes", "--yes", code=1)
    assert (notes / "b.md").read_text() == "edited"


def test_a_glob_writes_its_matches_to_a_target(notes, tmp_path):
    call("restore", "file:**/[bc].md", "--target", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").rglob("*.md")) == ["b.md", "c.md"]


def test_a_bare_name_suggests_its_paths(notes):
    (notes / "deep/er/c.md").unlink()
    backup()
    for command in ("ls", "restore"):
        assert "mean file:notes/deep/er/c.md?" in call(command, "file:c.md", code=1).stderr
    both = "file:memories/MEMORY.md, file:profiles/work/memories/MEMORY.md?"
    assert both in call("ls", "file:MEMORY.md", code=1).stderr
    assert "Did you mean plan.md?" in call("ls", "file:workspace/plam.md", code=1).stderr
