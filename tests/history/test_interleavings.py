"""Short sequences of losses, reverts and undos, of the sort that the model test generates."""

import shutil

import pytest

from ark.text import DAY
from tests.losses.helpers import backup, reasons, restore, undo
from tests.retention.conftest import clock  # noqa: F401
from tests.support import homes
from tests.support.inprocess import call

ENTRY = "The greenhouse boiler is serviced by Harlow and Sons on every first Monday of October."


@pytest.fixture
def home(scratch):
    home = homes.make_home(scratch.home, profile=False)
    homes.set_memory(home, [*homes.MEMORY, ENTRY])
    homes.add_chat(home, "long", "Long", [f"Message {number}." for number in range(120)])
    backup()
    return home


def save():
    """Make a backup, and return its first change."""
    backup()
    return call("log", "--limit", "1", "--json").json["versions"][0]["changes"][0]


def revert(change, code=0):
    return call("revert", change["id"], "--yes", "--json", code=code).json["plan"]


def cut_the_long_chat(home):
    homes.sql(home, "DELETE FROM messages WHERE session_id = 'long' AND content != 'Message 0.'")


def test_undo_takes_the_latest_restore_after_the_clock_went_back(home, clock):  # noqa: F811
    (home / "SOUL.md").unlink()
    shutil.rmtree(home / "skills/general/weather")
    restore("soul")
    clock.advance(-DAY)
    restore("skills")
    assert [entry["name"] for entry in undo()["entries"]] == ["weather"]


def test_a_revert_does_not_hide_an_unsaved_loss_in_the_same_file(home):
    homes.write(home / "config.yaml", homes.CONFIG.replace("memory:\n  nudge_interval: 0\n", ""))
    change = save()
    homes.write(home / "config.yaml", "")
    revert(change)
    assert reasons(backup()) == [("config", "keys")]


def test_a_revert_does_not_hide_the_deletion_of_the_entry_that_it_rewrote(home):
    homes.set_memory(home, [*homes.MEMORY, ENTRY.replace("Monday", "Friday")])
    revert(save())
    homes.set_memory(home, homes.MEMORY)
    change = save()
    assert (change["cause"]["by"], change["level"]) == ("unknown", "notice")


def test_a_chat_that_is_cut_again_after_its_restore_alerts_again(home):
    cut_the_long_chat(home)
    backup()
    restore("all")
    cut_the_long_chat(home)
    assert reasons(backup()) == [("sessions", "cut")]


def test_an_undo_that_leaves_a_chat_its_messages_leaves_the_alert_closed(home):
    cut_the_long_chat(home)
    backup()
    restore("all")
    homes.sql(home, "UPDATE sessions SET title = 'Renamed' WHERE id = 'long'")
    undo()
    assert backup() == []


def test_a_removed_entry_is_not_put_beside_its_reworded_form(home):
    homes.set_memory(home, homes.MEMORY)
    change, entries = save(), [*homes.MEMORY, ENTRY.replace("every", "each")]
    homes.set_memory(home, entries)
    assert revert(change, code=2)["conflicts"]
    assert homes.get_memory(home) == entries


def test_the_alert_for_a_return_closes_when_that_key_goes(home):
    homes.write(home / "config.yaml", homes.CONFIG + "planted: 1\n")
    revert(save())
    backup()
    homes.write(home / "config.yaml", homes.CONFIG + "planted: 1\nwanted: 2\n")
    assert reasons(backup()) == [("config", "returned")]
    homes.write(home / "config.yaml", homes.CONFIG + "wanted: 2\n")
    assert backup() == []
