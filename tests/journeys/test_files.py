"""What is saved, what is skipped, and that odd files come back as they were."""

import os
import random
import shutil
import socket
import stat

import pytest

from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.restore.apply.run import apply
from ark.restore.plan.planning import Request, plan_restore
from tests.support.homes import add_skill, contents, get_memory, set_memory, write
from tests.support.inprocess import call

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
as_root = pytest.mark.skipif(IS_ROOT, reason="root can read and write anything")


def add_odd_things(home):
    odd = home / "workspace/odd"
    for name in ("new\nline", " space ", "-dash", "é", "e\u0301", "\x1b[31m", "x" * 255, "a\\b"):
        write(odd / name, name)
    write(odd / os.fsdecode(b"latin\xe9\xff"), "not UTF-8")
    write(odd / "empty", "")
    write(odd / "large", random.Random(1).randbytes(5 * 2**20))
    write(odd / "zeros", bytes(9 * 2**20))
    write(odd / "read-only/file", "x", 0o400)
    (odd / "read-only").chmod(0o500)
    (odd / "nothing-in-here").mkdir()
    (odd / "dangling").symlink_to("/no/such/place")
    (odd / "loop").symlink_to("loop")
    (odd / "up").symlink_to("..")
    os.link(odd / "é", odd / "hard-link")
    os.utime(write(odd / "before-1970", "old"), ns=(0, -(10**18)))
    os.utime(write(odd / "far-future", "new"), ns=(0, 9_500_000_000 * 10**9 + 1))
    return odd


@pytest.mark.parametrize("to_target", [False, True])
def test_odd_names_times_and_types_round_trip(home, tmp_path, to_target):
    odd = add_odd_things(home)
    times = {path.name: path.lstat().st_mtime_ns for path in odd.iterdir()}
    before = contents(home)
    call("backup")
    if to_target:
        call("restore", "all", "--target", home := tmp_path / "out")
    else:
        (odd / "read-only").chmod(0o700)
        shutil.rmtree(home)
        call("restore", "all", "--yes")
    assert contents(home) == before
    assert {p.name: p.lstat().st_mtime_ns for p in (home / "workspace/odd").iterdir()} == times
    assert call("restore", "all", "--json").json["plan"]["empty"]


def test_a_name_cannot_take_effect_in_the_terminal(home):
    add_odd_things(home)
    call("backup")
    listing = call("ls", "file:workspace/odd").stdout
    assert "\x1b" not in listing
    assert "\\x1b[31m" in listing
    assert "latin\\xe9\\xff" in listing


def test_pipes_and_sockets_are_reported_and_do_not_hang_a_backup(home, monkeypatch):
    os.mkfifo(home / "workspace/pipe")
    monkeypatch.chdir(home / "workspace")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        skipped = call("backup", "--dry-run", "--json").json["skipped"]
        call("backup")
    assert {"workspace/pipe", "workspace/socket"} <= skipped.keys()


def test_no_setuid_bit_is_restored(home):
    tool = write(home / "scripts/tool", "#!/bin/sh\n", 0o6755)
    call("backup")
    tool.unlink()
    call("restore", "file:scripts/tool", "--yes")
    assert stat.S_IMODE(tool.stat().st_mode) == 0o755


def test_patterns_exclude_and_include_and_exact_spares_what_they_exclude(home, scratch, tmp_path):
    write(scratch.ark_dir / "config.toml", 'exclude = ["*.iso", "!/logs"]\nsecrets = false\n')
    for place in ("workspace/big.iso", "logs/agent.log", "workspace/env/pyvenv.cfg"):
        write(home / place, "x")
    call("backup")
    call("restore", "all", "--target", out := tmp_path / "out")
    assert (out / "logs/agent.log").exists()
    assert not any((out / place).exists() for place in ("workspace/big.iso", ".env", "auth.json"))

    before = contents(home)
    write(scratch.ark_dir / "config.toml", "")
    write(home / "workspace/newer/file", "x")
    call("restore", "all", "latest", "--exact", "--yes")
    assert contents(home) == before


def test_exact_restores_across_changes_of_type_and_undo_takes_it_back(home):
    write(home / "workspace/was-folder/inner", "inner")
    write(home / "workspace/was-file", "file")
    (home / "workspace/was-link").symlink_to("plan.md")
    before = contents(home)
    call("backup")
    shutil.rmtree(home / "workspace/was-folder")
    write(home / "workspace/was-folder", "now a file")
    (home / "workspace/was-file").unlink()
    write(home / "workspace/was-file/inner", "now a folder")
    (home / "workspace/was-link").unlink()
    write(home / "workspace/was-link", "now a file")
    (home / "workspace/plan.md").chmod(0o600)
    changed = contents(home)
    call("restore", "all", "latest", "--exact", "--yes")
    assert contents(home) == before
    call("undo", "--yes")
    assert contents(home) == changed


def test_a_change_that_keeps_size_and_time_is_seen(home):
    plan = home / "workspace/plan.md"
    call("backup")
    old = plan.stat()
    plan.write_bytes(plan.read_bytes().upper())
    os.utime(plan, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert not call("backup", "--json").json["unchanged"]
    assert call("cat", "file:workspace/plan.md").stdout == "DIG THE SECOND BED.\n"


def test_a_checkpoint_is_complete_and_rereads_only_the_brain(home, tmp_path):
    call("backup")
    set_memory(home, [*get_memory(home), "Newly learned."])
    expected = contents(home)
    write(home / "workspace/plan.md", "changed")
    call("backup", "--checkpoint")
    call("restore", "all", "--target", tmp_path / "out")
    assert contents(tmp_path / "out") == expected


def test_exact_from_a_brain_only_checkpoint_removes_nothing_else(home):
    before = contents(home)
    call("backup", "--checkpoint")
    assert not call("list", "--json").json["snapshots"][0]["complete"]
    assert "only part" in call("restore", "all", "latest", "--exact", "--yes", code=2).stderr
    assert contents(home) == before


@as_root
def test_an_unreadable_folder_is_carried_forward_and_reported(home):
    call("backup")
    (home / "workspace").chmod(0)
    try:
        problems = call("backup", "--json", code=3).json["problems"]
    finally:
        (home / "workspace").chmod(0o700)
    assert [problem["path"] for problem in problems] == ["workspace"]
    assert "workspace" in call("show", "--json").json["carried"]
    assert call("cat", "file:workspace/plan.md", "latest").stdout == "Dig the second bed.\n"


@as_root
def test_what_the_safety_snapshot_cannot_read_is_left_alone(home):
    call("backup")
    file = write(home / "workspace/plan.md", "newer, and soon unreadable")
    with Machine() as machine:
        history = open_history(machine)
        plan = plan_restore(machine.config, history, Request("file:workspace/plan.md", "latest"))
        file.chmod(0)
        result = apply(machine, history, plan)
    assert "Permission denied" in call("restore", "file:workspace/plan.md", "--yes", code=3).stderr
    file.chmod(0o600)
    assert file.read_text() == "newer, and soon unreadable"
    assert "left alone" in result.problems[0].message


def test_a_file_that_changes_after_the_plan_is_left_alone(home):
    call("backup")
    file = write(home / "workspace/plan.md", "newer")
    with Machine() as machine:
        history = open_history(machine)
        plan = plan_restore(machine.config, history, Request("file:workspace/plan.md", "latest"))
        file.write_text("newer still")
        result = apply(machine, history, plan)
    assert file.read_text() == "newer still"
    assert "left alone" in result.problems[0].message


def test_a_name_that_the_file_system_refuses_costs_only_that_file(home, monkeypatch):
    write(home / "workspace/what?.txt", "x")
    expected = {place: it for place, it in contents(home).items() if "?" not in place}
    call("backup")
    shutil.rmtree(home)
    real_open = os.open

    def like_exfat(path, *args, **options):
        if "?" in os.fspath(path):
            raise OSError(22, "Invalid argument", path)
        return real_open(path, *args, **options)

    monkeypatch.setattr(os, "open", like_exfat)
    problems = call("restore", "all", "--yes", "--json", code=3).json["problems"]
    assert [problem["path"] for problem in problems] == ["workspace/what?.txt"]
    assert contents(home) == expected


@pytest.mark.parametrize(
    ("piece", "expected"),
    [
        ("memory", {"memories/MEMORY.md", "memories/USER.md"}),
        ("work/memory", {"profiles/work/memories/MEMORY.md"}),
        ("skill:garden-release", {"skills/devops/garden-release/SKILL.md"}),
        ("plugin:notes", {"plugins/notes/plugin.yaml", "plugin-data/notes/notes.txt"}),
        ("secrets", {".env", "auth.json"}),
        ("media", {"cache/images/photo.png"}),
        ("sessions", {"state.db"}),
        ("cron", {"cron/jobs.json"}),
        ("file:workspace", {"workspace/plan.md"}),
    ],
)
def test_target_holds_just_the_piece_laid_out_like_a_home(home, tmp_path, piece, expected):
    call("backup")
    call("restore", piece, "--target", out := tmp_path / "out")
    files = {place: it for place, it in contents(out).items() if it[0] != "folder"}
    assert files == {place: contents(home)[place] for place in expected}
    assert "not an empty folder" in call("restore", piece, "--target", out, code=2).stderr


@pytest.mark.skipif(not IS_ROOT, reason="only root can write as another user")
def test_what_root_restores_belongs_to_the_homes_owner(home):
    for path in (home, *home.rglob("*")):
        os.chown(path, 12345, 12345)
    call("backup")
    for place in ("memories", "skills", "workspace"):
        shutil.rmtree(home / place)
    call("restore", "all", "--yes")
    assert {path.lstat().st_uid for path in home.rglob("*")} == {12345}


def test_exact_removes_the_category_of_a_newer_skill_in_one_go(home):
    before = contents(home)
    call("backup")
    add_skill(home, "newer", "new-category")
    changed = contents(home)
    call("restore", "all", "latest", "--exact", "--yes")
    assert contents(home) == before
    call("undo", "--yes")
    assert contents(home) == changed


def test_a_snapshot_is_dated_as_people_write_times(home):
    assert "--time takes a time" in call("backup", "--time", "", code=2).stderr
    call("backup", "--time", "2025-03-04 9:30")
    assert "2025-03-04 09:30" in call("list").stdout
