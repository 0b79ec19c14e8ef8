"""The command that dumps a database server's data before each backup."""

import json
import shutil
import threading
import time
import tomllib

import psutil
import pytest

from ark.backup import run
from ark.machine.machine import Machine
from tests.erase.helpers import erase_text, holds
from tests.support import homes
from tests.support.command import on_terminal
from tests.support.inprocess import call

DUMP = 'echo "rows of $HERMES_HOME$ARK_PASSPHRASE" >> dump.sql'


@pytest.fixture
def home(scratch, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "seven quiet otters")
    return homes.make_home(scratch.home)


@pytest.fixture
def configure(scratch):
    def write(**settings):
        lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
        homes.write(scratch.ark_dir / "config.toml", "".join(lines))

    return write


def test_each_full_backup_holds_what_the_command_has_just_written(home, configure):
    configure(before_backup=DUMP)
    call("backup"), call("backup", "--checkpoint"), call("backup", "--dry-run"), call("backup")
    assert call("cat", "file:dump.sql").stdout == f"rows of {home}\n" * 2


def test_no_other_backup_comes_between_the_command_and_the_read(home, configure, monkeypatch):
    def back_up(options):
        with Machine() as machine:
            saved.append(run.backup(machine, options).snapshot.id)

    def let_another_in(*arguments):
        problems = run_command(*arguments)
        if threading.current_thread() is not other:
            other.start()
            other.join(1.5)
        return problems

    configure(before_backup=DUMP)
    call("backup", "--skip-before-backup")
    saved, run_command = [], run._run_command
    other = threading.Thread(target=back_up, args=[run.FULL])
    monkeypatch.setattr(run, "_run_command", let_another_in)
    back_up(run.FULL)
    other.join()
    rows = [call("cat", "file:dump.sql", snapshot).stdout.count("rows") for snapshot in saved]
    assert rows == [1, 2]


def test_a_failure_is_a_problem_of_a_backup_that_goes_on(home, configure, monkeypatch):
    configure(before_backup="echo 'no way to postgres://sam:hunter22@db/x' >&2; exit 7")
    done = call("backup", "--json", code=3).json
    (problem,) = done["problems"]
    assert "code 7: no way to postgres://sam:" in problem["message"] and done["snapshot"]
    homes.set_memory(home, [*homes.MEMORY, "Learned since."])
    call("backup", "--checkpoint")
    status = call("status", "--json")
    assert any("before_backup command has failed" in each for each in status.json["warnings"])
    assert "hunter22" not in problem["message"] + status.output

    later = time.time() + 3 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    call("backup", code=3)
    assert "before_backup" in call("status", "--json", code=3).json["reasons"][0]
    configure(before_backup="true")
    call("backup")
    assert "before_backup" not in call("status").output


def test_a_command_that_outlasts_its_limit_is_ended_with_its_children(home, configure):
    configure(before_backup="sleep 600 & echo $! > child; wait", before_backup_timeout="1s")
    assert "stopped after" in call("backup", code=3).stderr
    child = int(call("cat", "file:child").stdout)
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("limit", [600, "soon", "0s", "10M days", "1d"])
def test_a_limit_that_is_no_fitting_time_is_named(home, configure, limit):
    configure(before_backup=DUMP, before_backup_timeout=limit)
    assert "before_backup_timeout" in call("backup", code=2).stderr


@pytest.fixture
def drive(home, configure, scratch, tmp_path):
    """All that is left of a machine that had the command."""
    configure(before_backup=DUMP, before_backup_timeout="5m")
    call("backup"), call("remote", "add", "drive", tmp_path / "drive"), call("push")
    shutil.rmtree(home), shutil.rmtree(scratch.ark_dir)
    return tmp_path / "drive"


def test_recover_does_not_take_the_command_unasked(drive, home):
    assert call("recover", drive, "--yes", "--json").json["before_backup"] == DUMP
    call("backup")
    assert (home / "dump.sql").read_text().count("rows") == 1


def test_recover_does_not_run_this_machines_own_command(drive, home, configure):
    configure(before_backup="echo empty > dump.sql")
    assert "before_backup command was not run" in call("recover", drive, "--yes").stderr
    assert "rows" in (home / "dump.sql").read_text()
    assert "rows" in call("cat", "file:dump.sql").stdout


def test_joining_the_repository_does_not_take_the_command_either(drive, home, monkeypatch):
    homes.make_home(home)
    monkeypatch.setenv("ARK_REPOSITORY", str(drive))
    call("init"), call("backup", code=None), call("settings", "restore", code=None)
    call("backup", code=None)
    assert not (home / "dump.sql").exists()


@pytest.mark.parametrize("answer", ["y", ""])
def test_recover_shows_the_command_and_asks(drive, home, scratch, answer):
    answers = [("Recover?", "y\n"), ("here too?", f"{answer}\n")]
    code, shown = on_terminal("recover", str(drive), answers=answers)
    assert code == 0 and DUMP in shown.partition("here too?")[0]
    settings = tomllib.loads((scratch.ark_dir / "config.toml").read_text())
    taken = settings.get("before_backup"), settings.get("before_backup_timeout")
    assert taken == ((DUMP, "5m") if answer else (None, None))
    assert (home / "dump.sql").read_text().count("rows") == 1


def test_a_password_in_the_command_can_be_erased_or_kept_out(home, configure, monkeypatch):
    monkeypatch.delenv("ARK_PASSPHRASE")  # The independent reader uses the recovery key.
    configure(before_backup="PGPASSWORD=dummy-pg-password true")
    call("backup")
    configure(before_backup="PGPASSWORD=dummy-pg-password true", secrets=False)
    call("backup")
    assert holds("dummy-pg-password")
    assert len(erase_text("dummy-pg-password").json["snapshots"]) == 1
    assert not holds("dummy-pg-password")
