"""A restored chat is kept from Hermes's pruning. tests/newer/test_pruning.py runs the real one."""

import time

import pytest

from tests.losses.helpers import backup, restore
from tests.support.homes import CONFIG, add_chat, delete_chat, sql, write
from tests.support.inprocess import call

DAY = 86400


@pytest.fixture
def chats(home):
    """Each began long ago. Their ids say for how many days they have been idle."""
    sql(home, "ALTER TABLE sessions ADD COLUMN ended_at REAL")
    for days in (5, 80, 200):
        add_chat(home, f"idle-{days}", ended_at=1.7e9)
        last = time.time() - days * DAY
        sql(home, "UPDATE messages SET timestamp = ? WHERE session_id = ?", last, f"idle-{days}")
    backup()
    for days in (5, 80, 200):
        delete_chat(home, f"idle-{days}")


@pytest.mark.parametrize(
    ("settings", "pinned"),
    [
        ("", ["idle-200", "idle-80"]),
        ("sessions: {retention_days: 180}", ["idle-200"]),
        ("sessions: {retention_days: soon}", ["idle-200", "idle-80"]),
        ("sessions: {auto_prune: false}", []),
    ],
)
def test_only_the_chats_that_are_due_get_a_pin(home, chats, settings, pinned):
    sql(home, "ALTER TABLE sessions ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0")
    write(home / "config.yaml", CONFIG + settings)
    assert any("is pinned" in note for note in restore("sessions")["notes"]) == bool(pinned)
    assert [
        key for (key,) in sql(home, "SELECT id FROM sessions WHERE pinned ORDER BY 1")
    ] == pinned


def test_without_pins_the_plan_warns_only_where_pruning_is_on(home, chats):
    assert "auto_prune" not in call("restore", "sessions", "--dry-run").output
    write(home / "config.yaml", CONFIG + "sessions: {auto_prune: true}")
    assert "sessions.auto_prune false" in call("restore", "sessions", "--dry-run").output


def test_a_whole_database_says_what_hermes_will_prune(home, chats):
    done = call("restore", "sessions", "latest", "--exact", "--yes", "--json").json
    assert "1 chat idle for over 90 days, which a Hermes after 0.19 deletes" in done["notes"][0]
