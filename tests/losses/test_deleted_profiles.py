"""Later versions of Hermes leave a marker for a deleted profile, and refuse it while that stays."""

import shutil

import pytest

from tests.history.helpers import log, revert
from tests.losses.helpers import actions, backup, follow, open_alerts, restore, restore_twice, undo
from tests.support.homes import contents, get_memory, write
from tests.support.inprocess import call

MARKER = "profiles/.deleted/work"


def delete(home, *, with_files=True):
    if with_files:
        shutil.rmtree(home / "profiles/work")
    write(home / MARKER, "deleted\n")


ROUTES = {
    "profile": lambda home, alert: restore_twice(home, "profile:work"),
    "all": lambda home, alert: restore_twice(home, "all"),
    "snapshot": lambda home, alert: restore_twice(home, "all", "first"),
    "exact": lambda home, alert: restore_twice(home, "all", "first", "--exact"),
    "alert": follow,
    "revert": lambda home, alert: revert(alert["id"]),
    "change": lambda home, alert: revert(log()[0]["id"]),
}


@pytest.mark.parametrize("with_files", [True, False])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_removes_the_marker_and_undo_puts_it_back(home, route, with_files):
    delete(home, with_files=with_files)
    (alert,) = backup()
    assert alert["message"] == "The profile work is gone"
    assert actions(ROUTES[route](home, alert))[MARKER] == "remove"
    assert not (home / MARKER).exists() and get_memory(home / "profiles/work")
    assert open_alerts() == [] and backup() == []
    undo()
    assert (home / MARKER).read_text() == "deleted\n"
    assert [each["id"] for each in backup()] == [alert["id"]]
    assert log()[0]["cause"]["action"] == "undo"


def test_recover_removes_the_marker(home, scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("ARK_NEW_PASSPHRASE", "seven quiet otters in a row")
    call("key", "add")
    call("remote", "add", "far", tmp_path / "far")
    call("push")
    delete(home)
    shutil.rmtree(scratch.ark_dir)
    monkeypatch.setenv("ARK_PASSPHRASE", "seven quiet otters in a row")
    call("recover", tmp_path / "far", "--yes")
    assert not (home / MARKER).exists() and get_memory(home / "profiles/work")
    assert open_alerts() == []


def test_no_alert_closes_while_the_marker_stays(home, tmp_path):
    shutil.copytree(home / "profiles/work", tmp_path / "work")
    delete(home)
    backup()
    shutil.copytree(tmp_path / "work", home / "profiles/work")
    (alert,) = backup()
    assert alert["message"] == "The profile work is gone"
    restore("default/soul", "first")
    assert len(open_alerts()) == 1
    follow(home, alert)
    assert backup() == []


@pytest.mark.parametrize("has_shell", [False, True])
@pytest.mark.parametrize("piece", ["work/memory", "file:profiles/work/memories/MEMORY.md"])
def test_one_piece_comes_with_the_config_by_which_hermes_knows_a_profile(home, piece, has_shell):
    delete(home)
    if has_shell:
        (home / "profiles/work/memories").mkdir(parents=True)
    backup()
    before = contents(home)
    plan = actions(restore(piece))
    assert (plan[MARKER], plan["profiles/work/config.yaml"]) == ("remove", "restore")
    assert not (home / "profiles/work/state.db").exists()
    undo()
    assert contents(home) == before
    restore(piece)
    (alert,) = backup()
    assert "came back without all" in alert["message"]
    follow(home, alert)
    assert backup() == []


def test_a_profile_whose_deletion_was_accepted_stays_deleted(home):
    delete(home)
    write(home / "profiles/work/cron/stray.txt", "Left by a scheduler.")
    backup("--label", "without")
    call("dismiss", "all")
    assert restore("all")["empty"]
    write(home / "profiles/work/cron/later.txt", "Left by a scheduler.")
    assert MARKER not in actions(restore("all", "without", "--exact"))
