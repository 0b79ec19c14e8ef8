"""Snapshots cross between Linux, where these tests run, and a Windows Python under Wine."""

import ctypes
import os
import shutil
import stat
import struct
import subprocess
import zipfile
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.engine.helpers import let_stamps_settle
from tests.losses.helpers import backup, restore, restore_twice
from tests.support import homes
from tests.support.command import Result
from tests.support.homes import contents, write
from tests.support.inprocess import call
from tests.support.programs import ROOT

PYTHON = os.environ.get("ARK_TEST_WINDOWS_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run scripts/test --windows")
UNNAMEABLE = ["nul", "aux.py", "what?", "a:b", "back\\slash", "ends.", "COM1/inner.txt"]
# The first release saved the modes that Python makes up on Windows.
WITH_MADE_UP_MODES = """
from ark import cli, disk
disk.mode_of = lambda stat, saved: stat.st_mode & 0o777
cli.main()
"""
# The daemon's watcher and the plugin, each of which looks at the home again and again.
POLLING = """
import os
from ark.hermes import fingerprint, home, rules
from ark.plugin import fingerprint as plugin, profile
found = home.Home.at(os.environ["HERMES_HOME"])
watcher = fingerprint.Fingerprints()
digest = plugin.BrainDigest(profile.Profile(found.root, "default"))
for _ in range(10):
    watcher.take(rules.HomeRules(found))
    digest.take((), ())
"""


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture
def windows(tmp_path, monkeypatch):
    """Runs Ark on another machine, whose home is `windows.home`."""
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy")

    def run(*args, code=0, program=("-m", "ark")):
        folders = {"HERMES_HOME": run.home, "ARK_DIR": tmp_path / "ark", "PYTHONPATH": ROOT}
        env = os.environ | {name: on_drive(path) for name, path in folders.items()}
        command = ["wine", PYTHON, "-X", "utf8", *program, *args]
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


def open_to_others(folder):
    return [path for path in folder.rglob("*") if path.stat().st_mode & 0o077]


def test_the_modes_that_the_first_release_saved_come_back_private(windows, scratch, tmp_path):
    home, drive = scratch.home, tmp_path / "drive"
    homes.make_home(windows.home)
    write(windows.home / "workspace/.git/objects/aa/first", "First.", 0o444)
    windows("init", "--repository", on_drive(drive))
    arguments = "backup", "--repository", on_drive(drive), "--json"
    first = windows(*arguments, program=("-c", WITH_MADE_UP_MODES)).json["snapshot"]
    call("recover", drive, "--yes")
    assert data_of(home) == data_of(windows.home) and not open_to_others(home)
    assert restore("all", first, "--exact")["empty"]
    call("restore", "all", first, "--target", tmp_path / "copy")
    assert not open_to_others(tmp_path / "copy")
    call("export", tmp_path / "home.zip", first)
    with zipfile.ZipFile(tmp_path / "home.zip") as archive:
        assert archive.getinfo(".env").external_attr >> 16 & 0o777 == 0o600

    shutil.rmtree(home / "skills/general/weather")
    (home / "SOUL.md").unlink()
    (home / ".env").unlink()
    backup()
    for piece in "skills", "soul", "secrets":
        restore_twice(home, piece)
    assert data_of(home) == data_of(windows.home) and not open_to_others(home)

    shared = write(home / "workspace/shared.txt", "Opened to all, on Linux.", 0o666)
    backup("--label", "linux")
    shared.unlink()
    restore("file:workspace/shared.txt", "linux")
    assert open_to_others(home) == [shared]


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


@contextmanager
def counting_opens(*folders):
    """Yield a counter that afterwards says how often each name in these folders was opened."""
    libc, opened, closed, counts = ctypes.CDLL(None), 0x20, 0x18, Counter()
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb") as events:
        for folder in folders:  # Without the closes between them, like events would be merged.
            assert libc.inotify_add_watch(events.fileno(), bytes(folder), opened | closed) > 0
        yield counts
        while head := events.read(16):
            _, kind, _, length = struct.unpack("iIII", head)
            counts[events.read(length).rstrip(b"\0").decode()] += bool(kind & opened)


def test_a_file_without_a_lock_is_opened_as_seldom_as_can_be(windows):
    home = homes.make_home(windows.home, profile=False)

    def opens(*args, **options):
        let_stamps_settle()
        with counting_opens(home, home / "skills/general/weather") as counts:
            windows(*args, **options)
        return [counts[name] for name in ("config.yaml", ".env", "SKILL.md")]

    opens("backup")
    assert opens("backup") == [2, 2, 1]  # The brain's single files are checked again at the end.
    assert opens("backup", "--checkpoint") == [1, 1, 1]
    assert opens(program=("-c", POLLING)) == [1, 0, 0]
    write(home / "config.yaml", f"{homes.CONFIG}more: 1\n")
    assert opens("status") == [0, 0, 0]
    assert opens("backup") == [4, 2, 1]
    write(home / "config.yaml", f"{homes.CONFIG}more: 2\n")
    assert opens("backup", "--checkpoint") == [3, 1, 1]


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
