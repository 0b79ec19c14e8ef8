"""A home that moved keeps its history, and another home never takes that over."""

import shutil

import pytest

from tests.losses.helpers import backup, restore
from tests.support import homes
from tests.support.homes import contents, write
from tests.support.inprocess import call


def snapshots(home):
    return len(call("list", "--json", "--home", home).json["snapshots"])


def unrelated(folder, template):
    homes.set_memory(folder, ["Another agent's fact."])
    write(folder / "SOUL.md", "I am another agent.")


def with_the_same_soul_and_skills(folder, template):
    shutil.copytree(
        template, folder, ignore=shutil.ignore_patterns("state.db*", "cron", "profiles")
    )
    homes.set_memory(folder, ["Another agent's fact."])
    homes.set_memory(folder, [], "USER.md")


def cloned_with_its_own_chats(folder, template):
    shutil.copytree(template, folder, ignore=shutil.ignore_patterns("state.db*"))
    homes.add_chat(folder, "its-own")


def of_the_same_user(folder, template):
    homes.set_memory(folder, homes.USER[:1], "USER.md")
    homes.set_memory(folder, ["Another agent's fact."])


def freshly_installed(folder, template):
    shutil.copytree(template / "skills", folder / "skills")


@pytest.mark.parametrize(
    "make",
    [
        unrelated,
        with_the_same_soul_and_skills,
        cloned_with_its_own_chats,
        of_the_same_user,
        freshly_installed,
    ],
)
def test_another_home_does_not_take_over_one_that_vanished(home, tmp_path, make):
    make(other := tmp_path / "other", home)
    before, chats = contents(home), homes.get_chats(home)
    shutil.rmtree(home)
    assert not backup("--home", other)
    assert snapshots(other) == 1
    restore("all")
    assert homes.get_chats(home) == chats
    assert contents(home).keys() == before.keys()
    assert homes.get_memory(home) == homes.MEMORY


def test_a_moved_home_is_told_from_another_that_vanished_too(home, tmp_path):
    unrelated(other := tmp_path / "other", home)
    backup("--home", other)
    shutil.rmtree(other)
    moved = home.rename(tmp_path / "moved")
    homes.set_memory(moved, [*homes.MEMORY[1:], "Learned after the move."])
    homes.add_chat(moved, "after-the-move")
    backup("--home", moved)
    assert snapshots(moved) == 2
