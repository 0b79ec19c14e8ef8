"""A chat that the user restored outlasts the real pruning of a Hermes after 0.19."""

import shlex

import pytest

from tests.losses.helpers import backup, restore
from tests.support.homes import get_chats, sql
from tests.support.inprocess import call

MAKE_OLD = """
import time
from hermes_state import SessionDB
database = SessionDB()
for name in ("by-merge", "by-history", "by-revert", "unwanted"):
    database.create_session(name, "cli")
    database.append_message(name, "user", f"About {name}.", timestamp=time.time() - 100 * 86400)
    database.end_session(name, "cli_close")
database.close()
"""
OLD = {"by-merge", "by-history", "by-revert", "unwanted"}


def next_day(home):
    """Start Hermes as if a day had passed, and return the old chats that it leaves."""
    sql(home.path, "DELETE FROM state_meta WHERE key = 'last_auto_prune'")
    home.hermes.chat("sourdough")
    return OLD & get_chats(home.path).keys()


@pytest.fixture
def pruned(newer_home):
    newer_home.python(MAKE_OLD)
    earlier = "started_at = started_at - 100 * 86400, last_activity_at = NULL"
    for name in OLD:
        sql(newer_home.path, f"UPDATE sessions SET {earlier} WHERE id = ?", name)
    backup("--label", "old")
    assert next_day(newer_home) == set()
    backup()
    return newer_home


def test_a_restored_chat_is_not_pruned_again(pruned):
    assert "is pinned, so that it stays" in restore("session:by-merge", "old")["notes"][0]
    change = call("log", "session:by-revert", "--json").json["versions"][0]["changes"][0]
    call("revert", change["id"], "--yes")
    call("forget", "old", "--now", "--yes")
    advice = call("restore", "session:by-history", "--yes", "--json").json["notes"][-1]
    assert next_day(pruned) == OLD - {"unwanted"}
    pruned.hermes.run(*advice.partition(": hermes ")[2].replace("ID", "by-history").split())
    assert next_day(pruned) == {"by-merge", "by-revert"}


def test_the_advice_after_a_whole_database_keeps_its_old_chats(pruned):
    (note,) = call("restore", "sessions", "old", "--exact", "--yes", "--json").json["notes"]
    assert "4 chats idle for over 90 days" in note
    pruned.hermes.run(*shlex.split(note.partition("run: hermes ")[2]))
    assert next_day(pruned) == OLD
