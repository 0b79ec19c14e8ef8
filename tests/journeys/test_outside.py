"""State outside the home: links, external skills and memory providers."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.homes import CONFIG, SOUL, USER, add_skill, contents, get_memory, write
from tests.support.inprocess import call


@pytest.fixture
def dotfiles(home, scratch):
    folder = scratch.user / "dotfiles"
    folder.mkdir()
    for place in ("SOUL.md", "skills/general/weather"):
        (home / place).symlink_to(shutil.move(home / place, folder))
    return folder


def move_to_another_user(monkeypatch, scratch, tmp_path):
    """The same repository, and nothing else of the old machine."""
    shutil.move(scratch.ark_dir / "repository", tmp_path / "repository")
    shutil.rmtree(scratch.user), shutil.rmtree(scratch.home)
    (user := tmp_path / "other").mkdir()
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("USERPROFILE", str(user))
    monkeypatch.setenv("HERMES_HOME", str(user / ".hermes"))
    monkeypatch.setenv("ARK_DIR", str(user / "ark"))
    monkeypatch.setenv("ARK_REPOSITORY", str(tmp_path / "repository"))
    return user


@pytest.fixture(autouse=True)
def _passphrase(monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase")


@pytest.mark.parametrize("noticed", [False, True])
@pytest.mark.parametrize("pieces", [["all"], ["soul", "skill:weather"]])
def test_links_stay_links_when_their_dotfiles_are_destroyed(home, dotfiles, noticed, pieces):
    before = contents(home), contents(dotfiles)
    call("backup")
    shutil.rmtree(dotfiles)
    if noticed:
        assert "SOUL.md could not be read" in call("backup", code=3).stderr
    plans = "".join(call("restore", piece, "--yes").stdout for piece in pieces)
    assert (contents(home), contents(dotfiles)) == before
    assert "~/dotfiles/SOUL.md" in plans
    call("backup")


def test_links_follow_their_content_to_another_users_folder(
    home, dotfiles, scratch, tmp_path, monkeypatch
):
    saved = contents(dotfiles)
    call("backup")
    user = move_to_another_user(monkeypatch, scratch, tmp_path)
    call("restore", "all", "--yes")
    assert contents(user / "dotfiles") == saved
    assert os.readlink(user / ".hermes/SOUL.md") == str(user / "dotfiles/SOUL.md")
    assert not scratch.user.exists()


def test_content_outside_is_overwritten_only_when_its_piece_is_named(home, dotfiles):
    call("backup")
    write(dotfiles / "SOUL.md", "Gutted.")
    call("restore", "all", "latest", "--exact", "--yes")
    assert (dotfiles / "SOUL.md").read_text() == "Gutted."
    call("restore", "soul", "--yes")
    assert (dotfiles / "SOUL.md").read_text() == SOUL
    assert (home / "SOUL.md").is_symlink()
    call("undo", "--yes")
    assert (dotfiles / "SOUL.md").read_text() == "Gutted."


def test_memory_merges_through_a_linked_folder(home, scratch):
    synced = shutil.move(home / "memories", scratch.user / "synced")
    (home / "memories").symlink_to(os.path.relpath(synced, home))
    call("backup")
    write(synced / "USER.md", "Newly learned.")
    assert call("backup", "--checkpoint", "--json").json["alerts"]
    call("restore", "memory", "--yes")
    assert get_memory(home, "USER.md") == [*USER, "Newly learned."]
    assert (home / "memories").is_symlink()
    call("undo", "--yes")
    assert get_memory(home, "USER.md") == ["Newly learned."]


def test_a_target_never_writes_through_a_link(home, dotfiles, tmp_path):
    saved = contents(dotfiles)
    call("backup")
    shutil.rmtree(dotfiles)
    call("restore", "all", "--target", out := tmp_path / "out")
    assert not dotfiles.exists()
    assert contents(out / "_external/dotfiles") == saved
    assert (out / "SOUL.md").resolve() == out / "_external/dotfiles/SOUL.md"


def test_another_link_that_leaves_the_home_is_listed_as_not_covered(home, scratch):
    write(scratch.user / "project/main.py", "x")
    (home / "workspace/project").symlink_to(scratch.user / "project")
    (home / "skills/loop").symlink_to(home)
    assert list(call("backup", "--dry-run", "--json").json["not_covered"]) == ["workspace/project"]
    call("backup")
    assert "workspace/project" in call("status", "--json").json["not_covered"]


def test_external_skills_are_items_and_move_with_the_user(home, scratch, tmp_path, monkeypatch):
    write(home / "config.yaml", CONFIG + "skills:\n  external_dirs: [~/team/skills]\n")
    deploy = add_skill(scratch.user / "team", "deploy")
    add_skill(scratch.user / "team", "review")
    saved = contents(scratch.user / "team/skills")
    call("backup")
    shutil.rmtree(deploy)
    (alert,) = call("backup", "--checkpoint", "--json").json["alerts"]
    call("restore", alert["restore"], "--yes")
    assert contents(scratch.user / "team/skills") == saved

    call("backup")
    user = move_to_another_user(monkeypatch, scratch, tmp_path)
    call("restore", "all", "--yes")
    assert contents(user / "team/skills") == saved


@pytest.mark.parametrize("provider", ["honcho", "hindsight", "openviking"])
def test_the_active_providers_folder_is_saved(home, scratch, tmp_path, monkeypatch, provider):
    write(home / "config.yaml", f"{CONFIG}  provider: {provider}\n")
    for name in ("honcho", "hindsight", "openviking"):
        write(scratch.user / f".{name}/config.json", name, 0o600)
    call("backup")
    user = move_to_another_user(monkeypatch, scratch, tmp_path)
    call("restore", "all", "--yes")
    assert {p.parent.name: p.read_text() for p in user.glob(".*/config.json")} == {
        f".{provider}": provider
    }


def test_a_vanished_include_is_carried_forward_and_arks_folder_never_saved(
    home, scratch, monkeypatch, tmp_path
):
    monkeypatch.setenv("ARK_DIR", str(ark_dir := scratch.user / "notes/ark"))
    write(ark_dir / "config.toml", 'include = ["~/notes", "~/gone"]\n')
    write(scratch.user / "notes/todo", "x"), write(scratch.user / "gone/file", "y")
    call("backup")
    shutil.rmtree(scratch.user / "gone")
    assert "~/gone could not be read" in call("backup", code=3).stderr
    call("restore", "outside", "--target", out := tmp_path / "out")
    assert {p for p, it in contents(out / "_external").items() if it[0] != "folder"} == {
        "notes/todo",
        "gone/file",
    }


def make_signet(workspace, layout):
    """Signet's package is not published, so this follows its documented layouts."""
    database, runtime, cache = {
        1: ("memory/memories.db", ".daemon", "memory/cache"),
        2: ("data/signet.db", "runtime", "cache"),
    }[layout]
    for place in ("agent.yaml", ".secrets/secrets.enc", f"{runtime}/pid", f"{runtime}/state"):
        write(workspace / place, place)
    write(workspace / cache / "embeddings", "x")
    if layout == 2:
        moved = {"skills": str(workspace.parent / "signet-skills")}
        write(workspace / "workspace-layout.json", json.dumps({"version": 2, "overrides": moved}))
        write(workspace.parent / "signet-skills/recall/SKILL.md", "x")
    (workspace / database).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(workspace / database)) as connection:
        connection.executescript(
            """
            PRAGMA journal_mode = WAL;
            CREATE TABLE memories (content TEXT);
            INSERT INTO memories VALUES ('The boiler code is in the blue folder.');
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'vectors', 'vectors', 0,
                'CREATE VIRTUAL TABLE vectors USING vec0(embedding float[4])');
            """
        )
    return database, {f"{runtime}/pid", cache, f"{cache}/embeddings"}


@pytest.mark.parametrize("layout", [1, 2])
def test_signets_workspace_is_saved_in_both_layouts(home, scratch, tmp_path, monkeypatch, layout):
    write(home / "config.yaml", f"{CONFIG}  provider: signet\n")
    name = ".agents" if layout == 1 else "signet"
    if layout == 2:
        write(scratch.user / ".config/signet/workspace.json", '{"workspace": "~/signet"}')
    database, dropped = make_signet(scratch.user / name, layout)
    saved = {p: it for p, it in contents(scratch.user / name).items() if p not in dropped}
    call("backup")
    assert "signet" in call("status", "--json").json["not_covered"]

    user = move_to_another_user(monkeypatch, scratch, tmp_path)
    assert "signet doctor hermes" in call("restore", "all", "--yes").stdout
    assert contents(user / name) == saved
    assert (user / "signet-skills/recall/SKILL.md").exists() == (layout == 2)

    def rows(statement="SELECT count(*) FROM memories"):
        with closing(sqlite3.connect(user / name / database)) as connection, connection:
            return connection.execute(statement).fetchall()

    rows("INSERT INTO memories VALUES ('From another agent.')")
    call("restore", "all", "latest", "--exact", "--yes")
    assert rows() == [(2,)]
    call("restore", "outside", "--yes")
    assert rows() == [(1,)]


def test_a_remote_signet_is_reported(home):
    write(home / "config.yaml", f"{CONFIG}  provider: signet\n")
    write(home / ".env", "SIGNET_DAEMON_URL=http://signet.example:3850\n")
    not_covered = call("backup", "--dry-run", "--json").json["not_covered"]
    assert "another host" in not_covered["signet"]
