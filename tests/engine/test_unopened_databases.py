"""Databases that Ark cannot open, their sidecars, and files that are databases no longer."""

import os
import re
import shutil

import pytest

from ark.content import files, sqlite
from tests.engine.helpers import add_rows, backup, connect, make_database, restored, rows_of
from tests.support.homes import make_home, write
from tests.support.inprocess import call

WAL = b"\x37\x7f\x06\x82"


def names_saved(scratch, snapshot="latest"):
    return sorted(os.listdir(restored(scratch, snapshot) / "app"))


def refuse(monkeypatch, path):
    module, opener = (
        (files.windows_reads, "read_small") if os.name == "nt" else (files, "open_shared")
    )
    real_open = getattr(module, opener)

    def refusing(name, *args, **options):
        if os.fspath(name) == str(path):
            raise PermissionError(13, "Permission denied", name)
        return real_open(name, *args, **options)

    monkeypatch.setattr(module, opener, refusing)


@pytest.mark.parametrize("saved_before", [False, True])
@pytest.mark.parametrize("journal", ["WAL", "PERSIST"])
def test_a_locked_databases_sidecars_are_not_saved(scratch, monkeypatch, journal, saved_before):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.01)
    path = make_database(scratch.home / "app/data", 3, journal)
    if saved_before:
        backup()
    with connect(path) as holder:
        holder.executescript("PRAGMA locking_mode = EXCLUSIVE; DELETE FROM rows")
        assert len(os.listdir(path.parent)) > 1
        assert [problem["path"] for problem in backup(code=3)["problems"]] == ["app/data"]
    assert names_saved(scratch) == (["data"] if saved_before else [])
    assert any("app/data-" in p for p in call("status", "--json", code=None).json["skipped"])


@pytest.mark.parametrize("cause", ["excluded", "unreadable"])
def test_sidecars_stay_out_with_their_database_but_look_alikes_do_not(scratch, monkeypatch, cause):
    app = scratch.home / "app"
    for name in ("secret", "trading"):
        write(app / name, os.urandom(4096))
        if cause == "unreadable":
            refuse(monkeypatch, app / name)
    if cause == "excluded":
        write(scratch.ark_dir / "config.toml", 'exclude = ["secret", "trading", "!*-wal"]')
    write(app / "secret-wal", WAL + os.urandom(100))
    write(app / "secret-shm", b"")
    own = ["dream-journal", "notes", "notes-wal", "trading-journal"]
    for name in own:
        write(app / name, "Mine.")
    backup(code=3 if cause == "unreadable" else 0)
    assert names_saved(scratch) == own


@pytest.mark.parametrize("unreadable", ["secret.db", "secret.db-wal"])
def test_an_encrypted_database_and_its_sidecars_go_as_one(scratch, monkeypatch, unreadable):
    def write_version():
        version = {"secret.db": os.urandom(4096), "secret.db-wal": WAL + os.urandom(100)}
        for name, data in version.items():
            write(scratch.home / "app" / name, data)
        return version

    first = write_version()
    backup()
    write_version()
    refuse(monkeypatch, scratch.home / "app" / unreadable)
    backup(code=3)
    assert {p.name: p.read_bytes() for p in (restored(scratch) / "app").iterdir()} == first


def test_an_encrypted_database_is_read_again_after_a_checkpoint_of_its_own(scratch, monkeypatch):
    database = write(scratch.home / "app/secret.db", b"before")
    log = write(scratch.home / "app/secret.db-wal", WAL + b"frames")
    read_file = files.read_file

    def checkpoint_first(path, *args, **options):
        if path == str(log) and log.stat().st_size:
            database.write_bytes(b"with the frames")
            log.write_bytes(b"")
        return read_file(path, *args, **options)

    monkeypatch.setattr(files, "read_file", checkpoint_first)
    backup()
    assert (restored(scratch) / "app/secret.db").read_bytes() == b"with the frames"


@pytest.mark.parametrize("place", ["state.db", "app/notes.db"])
def test_a_file_that_is_sqlite_no_longer_is_saved_as_it_is_once_accepted(scratch, place):
    path = make_home(scratch.home) / place
    make_database(scratch.home / "app/notes.db", 3)
    sound = backup()["snapshot"]
    path.write_text("Now it is text.")
    for _ in range(2):
        (problem,) = backup(code=3)["problems"]
    assert (restored(scratch) / place).read_bytes().startswith(files.SQLITE_HEADER)

    call(*re.search("`ark (.*)`", problem["message"])[1].split())
    call("backup", "--checkpoint", code=None)
    assert backup("--dry-run")["problems"] == []
    for text in ("Now it is text.", "And it goes on changing."):
        path.write_text(text)
        assert backup()["alerts"] == []
        assert (restored(scratch) / place).read_text() == text
    assert not list(restored(scratch).rglob("*.ark-damaged"))
    assert (restored(scratch, sound) / place).read_bytes().startswith(files.SQLITE_HEADER)

    path.unlink()
    rows = rows_of(make_database(scratch.user / "again.db", 2))
    (scratch.user / "again.db").rename(path)
    backup()
    assert rows_of(restored(scratch) / place) == rows
    path.write_text("A second accident.")
    assert [alert["reason"] for alert in backup(code=3)["alerts"]] == ["damaged"]


def test_dismissing_other_damage_does_not_accept_a_lost_header(scratch):
    path = make_database(scratch.home / "notes.db", 3)
    add_rows(path, 20)
    backup()
    os.truncate(path, 8192)
    assert "dismiss" not in backup(code=3)["problems"][0]["message"]
    call("dismiss", "all")
    assert backup(code=3)["alerts"] == []
    path.write_bytes(bytes(8192))
    assert len(backup(code=3)["alerts"]) == 1
    assert len(rows_of(restored(scratch) / "notes.db")) == 23


def test_a_restore_does_not_accept_the_next_accident(scratch):
    path = make_database(scratch.home / "notes.db", 3)
    backup()
    path.write_text("Wrecked.")
    (alert,) = backup(code=3)["alerts"]
    call("restore", alert["restore"], "--yes")
    assert len(rows_of(path)) == 3
    path.write_text("Wrecked again.")
    assert len(backup(code=3)["alerts"]) == 1


def test_an_emptied_home_does_not_accept_a_wrecked_database_unasked(scratch):
    home = make_home(scratch.home)
    path = make_database(home / "app/notes.db", 3)
    backup()
    for other in home.iterdir():
        if other.name != "app":
            shutil.rmtree(other) if other.is_dir() else other.unlink()
    path.write_text("Wrecked.")
    assert [alert["reason"] for alert in backup(code=3)["alerts"]] == ["emptied", "damaged"]
    assert "ark dismiss" in backup(code=3)["problems"][0]["message"]


def test_several_alerts_are_dismissed_together_or_not_at_all(scratch):
    paths = [make_database(scratch.home / f"{name}.db", 1) for name in "abc"]
    backup()
    for path in paths:
        path.write_text("Text.")
    ids = [alert["id"] for alert in backup(code=3)["alerts"]]
    assert "no open alert zz" in call("dismiss", f"{ids[0]},zz", code=None).stderr
    assert call("dismiss", f"{ids[0]},{ids[1]}", ids[2], "--json").json["dismissed"] == ids
    assert backup()["problems"] == []


def test_an_empty_state_db_beside_a_log_is_damage_and_the_log_is_kept(scratch):
    path = make_home(scratch.home) / "state.db"
    backup()
    path.write_bytes(b"")
    log = write(scratch.home / "state.db-wal", WAL + b"frames")
    assert [alert["reason"] for alert in backup(code=3)["alerts"]] == ["damaged"]
    assert call("cat", "file:state.db.ark-damaged-wal").stdout.endswith("frames")
    assert log.read_bytes() == WAL + b"frames"
