"""Stores and databases come back whole or not at all, and a restore brings nothing unrelated."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from ark import disk
from ark.content import sidecars, sqlite
from ark.content.scan import Scanner
from ark.restore.apply import run
from tests.losses.helpers import actions, backup, restore, restore_twice, undo
from tests.support import homes
from tests.support.homes import contents, write
from tests.support.inprocess import call
from tests.support.third_party import commit, commits, git, rows

NEW_TABLE = "PRAGMA journal_mode = WAL; CREATE TABLE t (v); INSERT INTO t VALUES (1);"
LEVELDB = {"CURRENT": "MANIFEST-1", "MANIFEST-1": "m", "000003.log": "old writes"}


def lose_a_skill(home):
    shutil.rmtree(home / "skills/general/weather")
    assert backup()


def fill(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in files.items():
        write(folder / name, text)


@pytest.mark.parametrize("command", [("all",), ("all", "one"), ("file:workspace", "one")])
def test_a_live_repository_is_never_filled_in(home, command):
    commit(project := home / "workspace", "one")
    backup("--label", "one")
    lose_a_skill(home)
    commit(project, "two")
    git(project, "gc", "--quiet")
    before = contents(project / ".git")
    plan = restore(*command)
    assert contents(project / ".git") == before
    assert commits(project) == ["two", "one"]
    (line,) = [entry for entry in plan["entries"] if ".git" in entry["name"]]
    assert line["action"] == "keep"
    assert line["detail"].endswith("ark restore file:workspace/.git")


def test_a_store_is_known_by_its_files(home):
    fill(store := home / "workspace/vectors", LEVELDB)
    backup()
    fill(store, later := {"CURRENT": "MANIFEST-2", "MANIFEST-2": "m", "000009.ldb": "compacted"})
    assert restore("all")["empty"]
    assert sorted(os.listdir(store)) == sorted(later)
    restore_twice(home, "file:workspace/vectors")
    assert sorted(os.listdir(store)) == sorted(LEVELDB)


@pytest.mark.parametrize("command", [("file:workspace/.git", "one"), ("all", "one", "--exact")])
def test_a_named_repository_is_replaced_whole_and_undone_whole(home, command):
    commit(project := home / "workspace", "one")
    backup("--label", "one")
    saved = contents(project / ".git")
    commit(project, "two")
    git(project, "gc", "--quiet")
    before = contents(home)
    assert actions(restore_twice(home, *command))["workspace/.git/"] == "replace"
    assert contents(project / ".git") == saved
    undo()
    assert contents(home) == before
    assert commits(project) == ["two", "one"]


@pytest.mark.parametrize("lost", ["workspace/.git", "workspace"])
def test_undo_leaves_a_repository_whole_that_was_committed_to_since(home, lost):
    commit(project := home / "workspace", "one")
    backup()
    disk.remove_tree(home / lost)  # Git marks its objects read-only.
    restore_twice(home, "all")
    commit(project, "two")
    assert actions(undo())["workspace/.git"] == "keep"
    assert commits(project) == ["two", "one"]


def test_undo_sees_past_git_status_and_else_says_how_to_get_the_commits(home):
    commit(project := home / "workspace", "one")
    backup("--label", "one")
    commit(project, "two")
    restore("all", "one", "--exact")
    git(project, "status")
    undo()
    assert commits(project) == ["two", "one"]
    restore("all", "one", "--exact")
    commit(project, "another")
    restore(*undo()["notes"][-1].partition("ark restore")[2].split())
    assert commits(project) == ["two", "one"]


def test_a_store_with_a_short_name_is_not_filled_in_either(home):
    fill(store := home / "db", LEVELDB)
    backup()
    (store / "000003.log").unlink()
    call("restore", "file:db/000003.log", "--yes", code=3)
    assert not (store / "000003.log").exists()


@pytest.mark.parametrize("folder", ["workspace", "workspace/vectors"])
def test_undo_gives_back_the_very_bytes_of_what_was_a_database_once(home, folder):
    fill(home / "workspace/vectors", LEVELDB)
    homes.leave_in_the_log(path := home / folder / "app.db", NEW_TABLE)
    backup("--label", "one")
    later = {write(f"{path}{end}", f"encrypted {end}"): f"encrypted {end}" for end in ("", "-wal")}
    restore(f"file:{folder}", "one")
    undo()
    assert {file: file.read_text() for file in later} == later


def test_restoring_a_skill_keeps_and_lists_the_repository_and_database_added_since(home):
    commit(project := home / "skills/general/weather/station", "one")
    homes.leave_in_the_log(project.with_name("readings"), NEW_TABLE)
    write(project.with_name("SKILL.md"), "---\nname: weather\n---\nEdited.")
    kept = [
        name
        for name, action in actions(restore("skill:weather", "first")).items()
        if action == "keep"
    ]
    assert kept == ["skills/general/weather/readings", "skills/general/weather/station"]
    assert (project / "notes.txt").exists() and rows(project.with_name("readings")) == [1]


def test_one_file_of_a_store_is_refused_with_the_ways_to_get_it(home, tmp_path):
    commit(project := home / "workspace", "one")
    backup("--label", "one")
    commit(project, "two")
    piece = "file:workspace/.git/refs/heads/main"
    said = call("restore", piece, "one", "--yes", code=3).output
    assert "ark restore file:workspace/.git" in said and "--target" in said
    assert commits(project) == ["two", "one"]
    call("restore", piece, "one", "--target", tmp_path / "out")
    assert (tmp_path / "out/workspace/.git/refs/heads/main").is_file()


def test_a_commit_after_the_plan_leaves_the_whole_repository_alone(home, monkeypatch):
    commit(project := home / "workspace", "one")
    backup("--label", "one")
    commit(project, "two")
    stage = run._stage
    monkeypatch.setattr(run, "_stage", lambda *a: stage(*a) or commit(project, "three"))
    said = call("restore", "file:workspace/.git", "one", "--yes", code=3).output
    assert "workspace/.git changed after the plan" in said
    assert commits(project) == ["three", "two", "one"]


def test_a_store_with_an_excluded_part_is_not_replaced(home, scratch):
    write(scratch.ark_dir / "config.toml", 'exclude = ["lfs/"]')
    commit(project := home / "workspace", "one")
    large = write(project / ".git/lfs/weights", "in no snapshot")
    backup("--label", "one")
    commit(project, "two")
    assert "its lfs is left out" in call("restore", "file:workspace/.git", "one", code=3).output
    assert large.exists()


@pytest.mark.parametrize("lost", ["workspace/vectors", "workspace"])
def test_half_a_store_is_not_brought_back(home, scratch, lost):
    packs = scratch.ark_dir / "repository/packs"
    before = set(packs.rglob("*"))
    write(home / "elsewhere", log := os.urandom(300_000))
    backup()
    holding = max(set(packs.rglob("*")) - before, key=lambda path: path.stat().st_size)
    fill(store := home / "workspace/vectors", LEVELDB | {"000003.log": log})
    backup()
    sound = holding.read_bytes()
    holding.chmod(0o600)
    holding.write_bytes(sound[:1000] + bytes(1000) + sound[2000:])
    shutil.rmtree(home / lost)
    assert "comes back only whole" in call("restore", "all", "--yes", code=3).output
    assert not store.exists()
    assert (home / "workspace/plan.md").exists()
    holding.write_bytes(sound)
    restore("all")
    assert (store / "000003.log").read_bytes() == log


def test_mending_a_skill_keeps_its_later_commits_and_rows(home):
    skill = home / "skills/general/weather"
    text = (skill / "SKILL.md").read_text()
    commit(skill, "one")
    homes.leave_in_the_log(skill / "readings", NEW_TABLE)
    backup()
    commit(skill, "two")
    homes.leave_in_the_log(skill / "readings", "INSERT INTO t VALUES (2)")
    write(skill / "SKILL.md", "---\nname: weather\n---\n")
    assert backup()
    plan = restore_twice(home, "skill:weather")
    assert (skill / "SKILL.md").read_text() == text
    assert (commits(skill), rows(skill / "readings")) == (["two", "one"], [1, 2])
    assert actions(plan) == {"weather": "replace"}
    assert not backup()


@pytest.mark.parametrize("saved_before", [False, True])
def test_a_log_that_an_older_ark_saved_alone_is_never_laid_beside_a_database(
    home, monkeypatch, tmp_path, saved_before
):
    homes.leave_in_the_log(path := home / "workspace/app.db", NEW_TABLE)
    if saved_before:
        backup()

    def as_released(scanner, folder, key):
        if key == "app.db":
            return [
                *filter(
                    None, [scanner.unreadable("workspace/app.db", "locked", folder.before.get(key))]
                )
            ]
        return (
            scanner._child(folder, key)
            if sidecars.database_of(key) == "app.db"
            else real(scanner, folder, key)
        )

    real = Scanner._with_sidecars
    with monkeypatch.context() as patch:
        patch.setattr(Scanner, "_with_sidecars", as_released)
        backup("--label", "locked", code=3)
    assert call("cat", "file:workspace/app.db-wal", "locked").stdout
    with sqlite.connect(path, "rw") as database:
        database.executemany("INSERT INTO t VALUES (?)", [[os.urandom(3000)]] * 50)
    database.close()
    lose_a_skill(home)
    for snapshot in ((), ("locked",), ("locked", "--exact")):
        restore("all", *snapshot)
        assert not os.path.exists(f"{path}-wal") or not os.path.getsize(f"{path}-wal")
        assert len(rows(path)) == (1 if saved_before and "--exact" in snapshot else 51)
    said = call("restore", "file:workspace/app.db-wal", "locked", "--yes", code=3).output
    assert "part of workspace/app.db," in said
    if saved_before:
        call("restore", "all", "locked", "--target", tmp_path / "out")
        assert not (tmp_path / "out/workspace/app.db-wal").exists()
        call("export", tmp_path / "home.zip", "locked")
        with zipfile.ZipFile(tmp_path / "home.zip") as archive:
            assert "workspace/app.db-wal" not in archive.namelist()


@pytest.mark.parametrize("name, log", [("vault.db", "-wal"), ("stats.duckdb", ".wal")])
def test_a_database_that_ark_cannot_open_goes_with_its_logs(home, name, log):
    def files():
        return {path.name: path.read_text() for path in (home / "workspace").glob(f"{name}*")}

    def become(state):
        for path in (home / "workspace").glob(f"{name}*"):
            path.unlink()
        for end, text in state.items():
            write(home / f"workspace/{name}{end}", text)
        return files()

    first = become({"": "pages 1", log: "log 1"})
    backup("--label", "one")
    for later in ({"": "pages 2"}, {"": "pages 2", log: "log 2"}, {"": "pages 1"}):
        before = become(later)
        assert restore("all")["empty"]
        restore_twice(home, f"file:workspace/{name}", "one")
        assert files() == first
        undo()
        assert files() == before

    orphan = become({log: "log of a later version"})
    restore_twice(home, "all")
    assert files() == first
    undo()
    assert files() == orphan

    become({"": "pages 3"})
    backup("--label", "three")
    become({})
    restore("all")
    logged = become({"": "pages 3", log: "written since"})
    undo()
    assert files() == logged
    restore_twice(home, "all", "three", "--exact")
    assert files() == {name: "pages 3"}


def test_a_note_that_is_named_like_a_journal_is_a_file_like_others(home):
    for name in ("trading", "trading-journal"):
        write(home / "workspace" / name, name)
    backup()
    (home / "workspace/trading-journal").unlink()
    assert actions(restore_twice(home, "all")) == {"workspace/trading-journal": "restore"}


def test_a_store_that_a_program_has_open_is_not_replaced(home):
    fill(store := home / "workspace/vectors", LEVELDB)
    backup("--label", "one")
    code = (
        "import sys; held = open(sys.argv[1], 'a'); held.write('!'); held.flush(); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code, store / "000003.log"], **pipes) as program:
        program.stdout.readline()
        said = call("restore", "file:workspace/vectors", "one", "--yes", code=1).output
        program.kill()
    assert f"is open in process {program.pid}" in said


def test_rows_that_are_committed_after_the_plan_are_not_replaced(home, monkeypatch):
    homes.leave_in_the_log(path := home / "workspace/app.db", NEW_TABLE)
    backup("--label", "one")
    homes.leave_in_the_log(path, "INSERT INTO t VALUES (2)")
    stage, more = run._stage, "INSERT INTO t VALUES (3)"
    monkeypatch.setattr(run, "_stage", lambda *a: stage(*a) or homes.leave_in_the_log(path, more))
    call("restore", "file:workspace/app.db", "one", "--yes", code=3)
    assert rows(path) == [1, 2, 3]


def test_a_restore_for_one_alert_brings_no_unrelated_file(home):
    write(home / "skills/general/DESCRIPTION.md", "Everyday skills.")
    backup("--label", "before")
    shutil.rmtree(home / "skills/general")
    (home / "workspace/plan.md").unlink()
    shutil.rmtree(home / "plugin-data/notes")
    backup()
    plan = restore_twice(home, "all")
    assert actions(plan).keys() == {"weather", "skills/general/DESCRIPTION.md"}
    (offer,) = plan["older"]
    assert "workspace/plan.md" in offer["text"]
    restore(*offer["command"].split()[2:])
    assert (home / "workspace/plan.md").exists()


def test_a_job_comes_back_with_its_own_script_alone(home):
    homes.set_jobs(home, [homes.job("brief", script="brief.py")])
    for name in ("brief.py", "retired.py"):
        write(home / "scripts" / name, "print()")
    backup()
    call("dismiss", "all")
    homes.set_jobs(home, [])
    shutil.rmtree(home / "scripts")
    backup()
    restore_twice(home, "all")
    assert os.listdir(home / "scripts") == ["brief.py"]


def test_a_deleted_profile_brings_back_nothing_beyond_itself(home):
    shutil.rmtree(home / "profiles/work")
    (home / "workspace/plan.md").unlink()
    backup()
    restore_twice(home, "all")
    assert homes.get_memory(home / "profiles/work")
    assert not (home / "workspace/plan.md").exists()


def test_one_accident_that_hit_several_pieces_brings_back_its_files_but_no_later_removal(home):
    before = contents(home)
    for folder in ("memories", "skills", "workspace"):
        shutil.rmtree(home / folder)
    backup("--checkpoint")
    backup()
    (home / "cache/images/photo.png").unlink()
    backup()
    restore_twice(home, "all")
    assert before.keys() - contents(home).keys() == {"cache/images/photo.png"}


def test_folders_too_deep_for_a_snapshot_are_named_and_left_alone(home):
    write(extra := home / "workspace/extra", "newer")
    subprocess.run(["mkdir", "-p", deep := home / "workspace" / ("d/" * 1100)], check=True)
    try:
        said = call("restore", "all", "first", "--exact", "--yes", code=3).output
        assert "more than 120 folders deep" in said
        assert deep.is_dir() and not extra.exists()
    finally:
        subprocess.run(["rm", "-r", home / "workspace/d"], check=True)
