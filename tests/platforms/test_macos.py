"""What Ark does otherwise on macOS, with that system's documented answers played on this one."""

import errno
import os
import sys

import pytest

from ark import disk, errors
from ark.hermes.chat_merge import open_live
from tests.support import homes
from tests.support.inprocess import call

fcntl = pytest.importorskip("fcntl")
F_FULLFSYNC = 51


class Mac:
    """Stands in for the module `sys` in one of Ark's modules."""

    platform, executable = "darwin", sys.executable


@pytest.fixture
def flushes(monkeypatch):
    """The flushes that were asked for. Set `refusal` for F_FULLFSYNC to fail with that number."""

    class Flushes(list):
        refusal = 0

    asked = Flushes()

    def control(descriptor, command):
        asked.append(command)
        if asked.refusal:
            raise OSError(asked.refusal, os.strerror(asked.refusal))

    monkeypatch.setattr(disk, "sys", Mac)
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: asked.append("fsync"))
    return asked


def test_a_file_and_its_folder_are_flushed_through_to_the_medium(flushes, tmp_path):
    disk.write_atomically(tmp_path / "file", b"new")
    assert flushes == [F_FULLFSYNC, F_FULLFSYNC]


def test_a_mount_without_the_full_flush_gets_the_plain_one(flushes, tmp_path):
    flushes.refusal = errno.ENOTSUP
    disk.write_atomically(tmp_path / "file", b"new")
    assert flushes == [F_FULLFSYNC, "fsync"] * 2


def test_a_full_flush_that_fails_leaves_the_old_file(flushes, tmp_path):
    path, flushes.refusal = homes.write(tmp_path / "file", "old"), errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        disk.write_atomically(path, b"new")
    assert path.read_text() == "old" and flushes == [F_FULLFSYNC]


def test_commits_to_a_live_database_ask_for_the_full_flush(tmp_path):
    homes.add_chat(tmp_path, "chat")
    with open_live(tmp_path / "state.db", keep_log=False) as live:
        assert live.connection.execute("PRAGMA fullfsync").fetchall() == [(1,)]


@pytest.mark.parametrize("number", [errno.EPERM, errno.EACCES])
@pytest.mark.parametrize("guarded, code", [("drive", 1), ("hermes", 1), ("hermes/workspace", 3)])
def test_a_refusal_by_privacy_control_is_told_from_one_by_a_mode(
    scratch, monkeypatch, guarded, code, number
):
    homes.make_home(scratch.home, profile=False)
    monkeypatch.setenv("ARK_REPOSITORY", str(scratch.home.with_name("drive")))
    call("init")
    folder, scandir = str(scratch.home.parent / guarded), os.scandir

    def refuse(path):
        if str(path).startswith(folder):
            raise OSError(number, os.strerror(number), str(path))
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(errors, "sys", Mac)
        patch.setattr(os, "scandir", refuse)
        said = call("backup", "--json", code=code).stdout
    assert guarded.rpartition("/")[2] in said
    if number == errno.EPERM:
        assert "Full Disk Access" in said and os.path.realpath(sys.executable) in said
        assert "mode" not in said
    else:
        assert "Full Disk Access" not in said and "ermission denied" in said
