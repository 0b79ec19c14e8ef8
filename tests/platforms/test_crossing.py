"""Snapshots cross between Linux, where these tests run, and a Windows Python under Wine."""

import os
import shutil
import stat
import subprocess

import pytest

from tests.losses.helpers import backup
from tests.support import homes
from tests.support.command import Result
from tests.support.homes import contents, write
from tests.support.inprocess import call
from tests.support.programs import ROOT

PYTHON = os.environ.get("ARK_TEST_WINDOWS_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run scripts/test --windows")
UNNAMEABLE = ["nul", "aux.py", "what?", "a:b", "back\\slash", "ends.", "COM1/inner.txt"]


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture
def windows(tmp_path, monkeypatch):
    """Runs Ark on another machine, whose home is `windows.home`."""
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy")

    def run(*args, code=0):
        folders = {"HERMES_HOME": run.home, "ARK_DIR": tmp_path / "ark", "PYTHONPATH": ROOT}
        env = os.environ | {name: on_drive(path) for name, path in folders.items()}
        command = ["wine", PYTHON, "-X", "utf8", "-m", "ark", *args]
        done = subprocess.run(
            command, env=env, cwd=tmp_path, input="", capture_output=True, text=True
        )
        result = Result(done.returncode, done.stdout, done.stderr)
        assert result.code == code and "Traceback" not in result.stderr, result.output
        return result

    run.home = tmp_path / "windows-home"
    return run


def data_of(home):
    """The files' bytes. A database is compared by its chats."""
    found = {place: what[1] for place, what in contents(home).items() if what[0] != "folder"}
    chats = {p: homes.get_chats((home / p).parent) for p in found if p.endswith("state.db")}
    return found | chats


def test_a_windows_home_comes_back_on_linux_and_is_private(windows, scratch, tmp_path):
    homes.make_home(windows.home)
    write(windows.home / "workspace/Zürich 日本語.txt", "Lines\r\nof Windows\r\n\x1a")
    write(windows.home / "workspace/signed.txt", "Signed.", 0o444)
    windows("init", "--repository", on_drive(tmp_path / "drive"))
    windows("backup", "--repository", on_drive(tmp_path / "drive"))
    call("recover", tmp_path / "drive", "--yes")
    assert data_of(scratch.home) == data_of(windows.home)
    modes = {p.name: stat.S_IMODE(p.stat().st_mode) for p in scratch.home.rglob("*")}
    assert (modes[".env"], modes["memories"], modes["signed.txt"]) == (0o600, 0o700, 0o400)
    assert not any(mode & 0o077 for mode in modes.values())
    call("verify")


def test_a_linux_home_goes_to_windows_and_back_with_its_modes(windows, scratch, tmp_path):
    home, drive = homes.make_home(scratch.home), tmp_path / "drive"
    write(home / "workspace/large.bin", os.urandom(3 * 2**20))
    call("init", "--repository", drive)
    backup("--repository", drive)
    windows("recover", on_drive(drive), "--yes")
    assert data_of(windows.home) == data_of(home)
    plan = windows("restore", "all", "--exact", "--yes", "--json").json["plan"]
    assert plan["empty"], plan["entries"]

    homes.add_chat(windows.home, "chat-3", "Written on Windows")
    saved = windows("backup", "--json").json
    assert not saved["alerts"]
    windows("push")
    call("restore", "all", saved["snapshot"], "--repository", drive, "--target", tmp_path / "back")
    assert data_of(tmp_path / "back") == data_of(windows.home)
    assert (tmp_path / "back/skills/general/weather/scripts/fetch.sh").stat().st_mode & 0o100


def test_each_name_that_windows_cannot_have_costs_one_file_and_is_named(windows, scratch, tmp_path):
    home = homes.make_home(scratch.home, profile=False)
    expected = data_of(home)
    for name in UNNAMEABLE:
        write(home / "workspace" / name, "Only Linux can name this.")
    write(home / "con", "Nor this.")
    driveless = write(tmp_path / "srv/notes.txt", "Outside the home.").parent
    write(scratch.ark_dir / "config.toml", f"include = ['{driveless}']")
    call("init", "--repository", tmp_path / "drive")
    backup("--repository", tmp_path / "drive")
    shutil.rmtree(driveless)
    said = windows("recover", on_drive(tmp_path / "drive"), "--yes", code=3).output
    assert data_of(windows.home) == expected
    again = windows("restore", "all", "--exact", "--yes", code=3).output
    assert data_of(windows.home) == expected
    assert (driveless / "notes.txt").read_text() == "Outside the home."
    for name in UNNAMEABLE:
        assert f"workspace/{name.partition('/')[0]} " in said
        assert f"workspace/{name.partition('/')[0]} " in again
