"""What Ark must do otherwise on Windows. `scripts/test --windows` runs these under Wine."""

import os
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from ark import disk
from ark.content import files
from ark.hermes.fingerprint import Fingerprints
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules
from ark.plugin.fingerprint import BrainDigest
from ark.plugin.profile import Profile
from ark.repository.writer import ChunkWriter
from tests.engine.helpers import let_stamps_settle
from tests.losses.helpers import backup, restore, undo
from tests.support import homes
from tests.support.homes import contents, write
from tests.support.inprocess import call

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="run scripts/test --windows")
SOAK = bool(os.environ.get("ARK_SOAK"))


@pytest.fixture
def home(scratch):
    return homes.make_home(scratch.home, profile=False)


@pytest.mark.parametrize(
    "old, new", [("workspace", "Workspace"), ("workspace/plan.md", "workspace/PLAN.md")]
)
def test_an_exact_restore_keeps_what_was_renamed_only_by_case(home, old, new):
    backup("--label", "first")
    (home / old).rename(home / "between").rename(home / new)  # Wine 8 ignores a direct one.
    assert new in contents(home)
    write(home / "workspace/plan.md", "Edited since.")
    restore("all", "first", "--exact")
    assert (home / "workspace/plan.md").read_text() == "Dig the second bed.\n"


@contextmanager
def saving(path, lock_file, folder, pause_seconds=0.001):
    """Yields a list that afterwards holds the saves made meanwhile, and those refused."""
    command = [sys.executable, Path(__file__).with_name("saver.py"), path, lock_file]
    command += [folder / "stop", str(pause_seconds)]
    counts = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as saver:
        try:
            assert saver.stdout.readline() == "started\n"
            yield counts
        finally:
            (folder / "stop").touch()
        counts += map(int, saver.stdout.read().split())


@pytest.mark.parametrize(
    "place, lock_file",
    [
        ("cron/jobs.json", "cron/.jobs.lock"),
        ("memories/MEMORY.md", "memories/MEMORY.md.lock"),
        ("auth.json", "auth.lock"),
    ],
)
def test_no_save_under_hermess_lock_fails_beside_backups(
    home, tmp_path, place, lock_file, record_property
):
    backup()
    with saving(home / place, home / lock_file, tmp_path) as counts:
        for _ in range(60 if SOAK else 4):
            backup()
            Fingerprints().take(HomeRules(Home.at(home)))
            BrainDigest(Profile(home, "default")).take((), ())
    record_property("saves, refused", counts)
    assert counts[0] and not counts[1]


@pytest.mark.skipif(not SOAK, reason="this measurement runs under ARK_SOAK=1")
@pytest.mark.parametrize("pause_seconds, backups", [(0.001, 30), (0.1, 300)])
def test_few_saves_without_a_lock_fail_beside_backups(home, tmp_path, pause_seconds, backups):
    """Wine grants no oplock, so a save that starts and ends while Ark has the file open fails."""
    backup()
    with saving(home / "config.yaml", "-", tmp_path, pause_seconds) as counts:
        for _ in range(backups):
            backup()
    print("{} saves, {} refused".format(*counts))
    assert counts[1] < 0.03 * counts[0]


@pytest.mark.parametrize("name", [".config_k2j4.tmp", ".config.yaml.tmp.k2j4", ".hermes-tmp.k2j4"])
@pytest.mark.parametrize("look", [disk.lstat, disk.read_shared])
def test_a_file_is_not_opened_while_a_save_of_it_is_under_way(home, monkeypatch, name, look):
    path, draft = home / "config.yaml", write(home / name, "saved: later")
    monkeypatch.setattr("ark.windows_reads.SAVE_SECONDS", 60)
    with monkeypatch.context() as waiting:
        waiting.setattr(time, "sleep", lambda seconds: draft.replace(path))
        found = look(path)
    assert not draft.exists() and found == look(path)


def test_a_temporary_file_that_was_left_behind_holds_nothing_up(home, monkeypatch):
    os.utime(write(home / ".config_k2j4.tmp", "Of a crash."), (1.7e9, 1.7e9))
    monkeypatch.setattr(time, "sleep", pytest.fail)
    assert disk.read_shared(home / "config.yaml") == homes.CONFIG.encode()


def test_a_poll_sees_each_change_to_the_brain(home):
    watcher, plugin = Fingerprints(), BrainDigest(Profile(home, "default"))
    seen = []
    for place in (None, None, "config.yaml", ".env", "skills/general/weather/SKILL.md"):
        if place:  # The size stays, so the time has to show it.
            let_stamps_settle()
            write(home / place, (home / place).read_bytes())
        seen.append((watcher.take(HomeRules(Home.at(home))), plugin.take((), ())))
    assert seen[0] == seen[1] and [len(set(each)) for each in zip(*seen, strict=True)] == [4, 4]


def test_a_database_that_a_program_has_open_is_not_replaced(home):
    backup("--label", "first")
    homes.add_chat(home, "chat-9")
    with closing(sqlite3.connect(home / "state.db")) as held:
        held.execute("SELECT count(*) FROM sessions").fetchall()
        said = call("restore", "sessions", "first", "--exact", "--yes", code=None).output
        assert "state.db is open in process" in said and "chat-9" in homes.get_chats(home)
    restore("sessions", "first", "--exact")
    assert "chat-9" not in homes.get_chats(home)


def test_a_virtual_environment_is_skipped(home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "env"], check=True)
    assert call("backup", "--dry-run", "--json").json["skipped"]["env"] == "a virtual environment"


@pytest.mark.parametrize("size", [100, 3 * 2**20])
def test_a_file_can_be_replaced_while_its_content_waits_for_the_store(home, monkeypatch, size):
    content, add = os.urandom(size), ChunkWriter.add
    path = write(home / "workspace/notes", content)
    replaced = []

    def add_and_save(writer, data, *args, **options):
        if not replaced and len(data) >= 100 and data in content:
            replaced.append(write(home / "draft", "Later.").replace(path))
        return add(writer, data, *args, **options)

    monkeypatch.setattr(ChunkWriter, "add", add_and_save)
    backup()
    assert replaced and path.read_text() == "Later."


def test_a_file_that_ark_has_open_can_be_renamed_and_deleted(tmp_path):
    path = write(tmp_path / "notes", "Text.\r\n\x1a")
    with open(path, "rb", opener=disk.open_shared) as file:
        path.rename(tmp_path / "renamed").unlink()
        assert file.read() == b"Text.\r\n\x1a"


def test_a_file_that_ends_in_ctrl_z_comes_back_whole(home):
    """Windows cuts that byte off a file that is opened for update as text."""
    path = write(home / "workspace/photo.jpg", b"Any binary file may end so:\x1a")
    backup()
    path.unlink()
    restore("file:workspace/photo.jpg")
    assert path.read_bytes() == b"Any binary file may end so:\x1a"


def test_arks_own_replace_outlasts_a_reader(home, monkeypatch):
    backup("--label", "first")
    paths = write(home / "workspace/plan.md", "Edited."), write(home / "memories/USER.md", "")
    readers, replace = {path: path.open("rb") for path in paths}, os.replace

    def let_go_once_refused(source, target):
        try:
            replace(source, target)
        except PermissionError:
            threading.Timer(0.05, readers[Path(target)].close).start()
            raise

    monkeypatch.setattr(os, "replace", let_go_once_refused)
    restore("all", "first", "--exact")
    assert all(reader.closed for reader in readers.values())
    assert homes.get_memory(home, "USER.md") == homes.USER
    assert paths[0].read_text() == "Dig the second bed.\n"


def test_a_reader_that_stays_costs_one_file_and_is_reported(home, monkeypatch):
    monkeypatch.setattr(disk, "READER_WAIT_SECONDS", 0.05)
    backup("--label", "first")
    path = write(home / "workspace/plan.md", "Edited.", 0o400)
    (home / "SOUL.md").unlink()
    with path.open("rb"):
        said = call("restore", "all", "first", "--exact", "--yes", code=3).output
    assert "workspace/plan.md was not restored" in said
    assert path.read_text() == "Edited." and not path.stat().st_mode & stat.S_IWUSR
    assert (home / "SOUL.md").exists()


def test_an_idle_backup_reads_no_file(home, monkeypatch):
    write(home / "workspace/run.bat", "echo")
    let_stamps_settle()
    backup()
    read, read_file = [], files.read_file
    monkeypatch.setattr(
        files, "read_file", lambda p, *a, **k: read.append(p) or read_file(p, *a, **k)
    )
    assert call("backup", "--json").json["unchanged"]
    assert read == []
    write(home / "workspace/plan.md", "Dig the fourth bed.\n")
    assert not call("backup", "--json").json["unchanged"]
    assert read == [str(home / "workspace/plan.md")]


def test_read_only_files_are_replaced_and_removed(home):
    write(home / "workspace/.git/objects/aa/first", "First.", 0o444)
    kept = write(home / "workspace/signed.txt", "Signed.", 0o444)
    backup("--label", "first")
    first = contents(home)
    kept.chmod(0o600)
    write(kept, "Forged.", 0o444)
    write(home / "workspace/.git/objects/aa/second", "Second.", 0o444)
    write(home / "workspace/extra.txt", "Extra.", 0o444)
    second = contents(home)
    restore("all", "first", "--exact")
    assert contents(home) == first
    undo()
    assert contents(home) == second


def test_a_drill_leaves_no_read_only_file_behind(home, scratch):
    write(home / "workspace/.git/objects/aa/first", "First.", 0o444)
    backup()
    call("verify", "--drill")
    assert list((scratch.ark_dir / "cache/scratch").iterdir()) == []


def test_a_live_file_with_a_reserved_name_is_said_to_be_left_out(home):
    with open(f"\\\\?\\{home}\\workspace\\ends.", "w") as file:
        file.write("Only another system's tools make such a name.")
    backup()
    assert "ends." in call("backup", "--dry-run", "--json").stdout


def test_a_database_on_a_share_is_saved_and_merged_into(scratch, monkeypatch):
    if not (share := os.environ.get("ARK_TEST_SHARE")):
        pytest.skip("ARK_TEST_SHARE names no network share")
    made = homes.make_home(scratch.home, profile=False)
    home = Path(share, *made.parts[1:])
    # Wine resolves a share to the drive that it stands for, and Windows does not.
    monkeypatch.setattr(Home, "at", classmethod(lambda cls, folder: cls(home)))
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: os.path.abspath(path))
    chats = homes.get_chats(home)
    backup()
    homes.delete_chat(home, "chat-1")
    restore("sessions")
    assert homes.get_chats(home) == chats
    assert Home(made).path(Home(made).place(home)) == home
