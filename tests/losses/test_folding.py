"""Where the file system folds letter case or Unicode forms, two spellings are one file."""

import shutil
import unicodedata

import pytest

from tests.losses.helpers import backup, restore, restore_twice, undo
from tests.support import folding, homes
from tests.support.homes import contents, write
from tests.support.inprocess import call

CAFE = unicodedata.normalize("NFC", "workspace/café")


@pytest.fixture
def disk(tmp_path):
    with folding.mounted(tmp_path) as folder:
        yield folder


@pytest.fixture
def home(disk, monkeypatch):
    home = homes.make_home(disk / "home", profile=False)
    monkeypatch.setenv("HERMES_HOME", str(home))
    write(home / CAFE / "menu.txt", "Soup.")
    backup("--label", "first")
    return home


@pytest.mark.parametrize(
    "old, new, inner",
    [
        ("workspace", "Workspace", "plan.md"),
        ("workspace/plan.md", "workspace/PLAN.md", ""),
        (CAFE, unicodedata.normalize("NFD", CAFE), "menu.txt"),
        ("skills/general/weather", "skills/general/Weather", "scripts/fetch.sh"),
        ("skills/general", "skills/General", "weather/scripts/fetch.sh"),
        ("plugin-data/notes", "plugin-data/Notes", "notes.txt"),
    ],
)
def test_what_is_only_spelled_otherwise_is_neither_removed_nor_doubled(home, old, new, inner):
    (home / old).rename(home / new)
    renamed = contents(home)
    assert new in renamed and old not in renamed
    assert restore("all", "first", "--exact")["empty"]

    write(home / new / inner, "Edited since.")
    edited = contents(home)
    assert restore("all")["empty"]
    restore_twice(home, "all", "first", "--exact")
    assert contents(home) == renamed
    undo()
    assert contents(home) == edited


@pytest.mark.parametrize(
    "piece, old, new",
    [
        ("skills", "skills", "Skills"),
        ("memory", "memories", "Memories"),
        ("memory", "memories/USER.md", "memories/user.md"),
        ("media", "cache/images", "cache/Images"),
        ("profile:work", "profiles/work", "profiles/Work"),
    ],
)
def test_hermes_own_folders_are_known_in_any_spelling(home, piece, old, new):
    homes.set_memory(home / "profiles/work", ["Invoices are due."])
    backup()
    (home / old).rename(home / new)
    assert not backup("--label", "renamed")
    before = contents(home)
    assert restore(piece, "renamed", "--exact")["empty"]
    assert contents(home) == before


def test_what_was_excluded_under_another_spelling_is_not_removed(home, scratch):
    write(scratch.ark_dir / "config.toml", 'exclude = ["/workspace/big"]')
    write(home / "workspace/big/weights", "in no snapshot")
    backup("--label", "without")
    (home / "workspace/big").rename(home / "workspace/Big")
    assert restore("all", "without", "--exact")["empty"]


def test_a_soul_that_was_saved_under_another_spelling_stays(home):
    (home / "SOUL.md").rename(home / "soul.md")
    backup("--label", "lower")
    (home / "soul.md").rename(home / "SOUL.md")
    restore("all", "lower", "--exact")
    assert (home / "SOUL.md").read_text() == homes.SOUL


def test_two_saved_names_that_are_one_here_are_told_of(scratch, disk, monkeypatch):
    home = homes.make_home(scratch.home, profile=False)
    write(home / "workspace/PLAN.md", "Another file.")
    backup("--label", "both")
    (home / "workspace/PLAN.md").unlink()
    shutil.copytree(home, moved := disk / "home")
    before = contents(moved / "workspace")
    said = call("restore", "file:workspace", "both", "--exact", "--home", moved, code=3).output
    assert "PLAN.md cannot be restored: on this disk, that is the same name as plan.md" in said
    assert contents(moved / "workspace") == before
