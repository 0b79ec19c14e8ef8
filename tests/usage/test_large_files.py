"""A backup mentions a new file that is unusually large."""

import os

import pytest

from tests.support import homes
from tests.support.inprocess import call

MB = 10**6


def put(home, place, megabytes):
    os.truncate(homes.write(home / place, os.fsencode(place)), megabytes * MB)


def mentioned():
    return [(f["place"], f["size"]) for f in call("backup", "--json").json["large_files"]]


def test_only_the_backup_that_first_saves_a_large_file_mentions_it(home):
    put(home, "first.iso", 11)
    call("backup", "--checkpoint")
    assert mentioned() == []
    put(home, "downloads/deep/new.iso", 12)
    put(home, "downloads/small.iso", 9)
    assert mentioned() == [("downloads/deep/new.iso", 12 * MB)]
    assert mentioned() == []
    put(home, "first.iso", 13)
    (home / "downloads").rename(home / "moved")
    assert mentioned() == []


def test_in_a_large_home_it_takes_a_larger_file(home):
    put(home, "first.iso", 150)
    call("backup")
    put(home, "usual.iso", 12)
    put(home, "unusual.iso", 16)
    assert mentioned() == [("unusual.iso", 16 * MB)]


@pytest.mark.parametrize("name", ['电影 [1]*"\\.iso ', "\x1b[2J\x9b\udcff.iso"])
def test_the_setting_that_it_prints_excludes_that_file_alone(home, scratch, name):
    call("backup")
    put(home, name, 11)
    homes.write(home / "workspace" / name, "A namesake.")
    shown = call("backup").stdout
    assert "Large new file" in shown and "\x1b" not in shown
    homes.write(scratch.ark_dir / "config.toml", shown[shown.index("exclude = ") :])
    [skipped] = call("backup", "--dry-run", "--json").json["skipped"]
    assert skipped.startswith(name[:2])
