"""A plan says what it will do, once, and the same on every machine."""

import shutil

import pytest

from tests.history.helpers import edit, revert, run, saved
from tests.losses.helpers import actions, backup, restore_twice, undo
from tests.support import homes
from tests.support.homes import MEMORY, USER, get_memory, set_memory, write
from tests.support.inprocess import call


def planned(*args):
    return call("restore", *args, "--dry-run", "--json").json["plan"]


@pytest.mark.parametrize("snapshot", [(), ("first",)])
def test_an_earlier_form_says_that_the_present_one_stays_and_how_to_replace_it(home, snapshot):
    edit(home / "memories/USER.md", "Allergic", "Not allergic")
    backup()
    notes = planned("default/memory", *snapshot, "--match=Allergic to hazelnuts.")["notes"]
    (note,) = (note for note in notes if "earlier form" in note)
    assert '"Not allergic to hazelnuts.", stays too' in note
    run(note.rpartition(": ")[2])
    assert get_memory(home, "USER.md") == USER


def test_a_recovery_does_not_settle_earlier_losses(scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase")
    homes.make_home(home := scratch.home)
    call("init"), backup()
    homes.delete_chat(home, "chat-1")
    set_memory(home, MEMORY[1:])
    backup()
    call("remote", "add", "far", tmp_path / "far"), call("push")
    before = {piece: actions(planned(piece)) for piece in ("sessions", "memory")}
    for name in ("HOME", "ARK_DIR", "HERMES_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    (tmp_path / "HOME").mkdir()
    call("recover", tmp_path / "far", "--yes")
    for piece, expected in before.items():
        assert actions(restore_twice(tmp_path / "HERMES_HOME", piece)) == expected


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_profile_that_comes_back_under_its_old_name_points_to_the_new_one(home, is_saved):
    (home / "profiles/work").rename(home / "profiles/office")
    if is_saved:
        backup()
    assert "work was renamed to office since, and lives on" in str(planned("all", "first")["notes"])
    assert "lives on" not in str(planned("all", "first", "--exact")["notes"])


def test_an_edited_soul_and_config_are_listed_once(home):
    write(home / "SOUL.md", homes.SOUL + "Be brief.\n")
    edit(home / "config.yaml", "default: scripted", "default: other")
    backup()
    assert len(planned("all", "first")["entries"]) == 2


def test_the_undo_of_a_revert_names_its_source_grammatically(home):
    set_memory(home, MEMORY[2:])
    revert(*(change["id"] for change in saved()))
    assert "from before the revert of 2 changes" in str(undo()["sources"])


def test_an_undo_that_removes_a_database_does_not_say_that_its_chats_stay(home):
    shutil.rmtree(home / "profiles/work")
    revert(*(change["id"] for change in saved()))
    plan = undo()
    assert not (home / "profiles/work/state.db").exists()
    assert "never loses" not in str(plan)
