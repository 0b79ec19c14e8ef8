"""What Hermes removes on schedule or in a migration is no harm, and excuses nothing else."""

import json
import time

import pytest

from tests.history.helpers import edit, log, saved, status
from tests.losses.helpers import archive, backup, restore
from tests.support.homes import add_chat, delete_chat, get_chats, sql, write
from tests.support.inprocess import call

OLD = [f"old{number}" for number in range(12)]


def mark(home, key, value):
    sql(home, "INSERT OR REPLACE INTO state_meta VALUES (?, ?)", key, str(value))


@pytest.fixture
def aged(home):
    """Twelve chats that ended long ago, in a database with the columns of a later Hermes."""
    sql(home, "CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT)")
    for column in ("ended_at", "last_activity_at", "pinned"):
        sql(home, f"ALTER TABLE sessions ADD COLUMN {column}")
    mark(home, "db_file_generation", "one")
    mark(home, "last_auto_prune", time.time() - 86400)
    for chat in OLD:
        add_chat(home, chat, chat, [f"Line {n}" for n in range(10)], ended_at=1.7e9)
    return home


def prune(home):
    for chat in OLD:
        delete_chat(home, chat)
    mark(home, "last_auto_prune", time.time())


def test_pruning_is_no_harm_however_much_it_takes_and_comes_back_only_when_asked(aged):
    backup()
    prune(aged)
    assert restore("all")["empty"]
    assert {change["cause"]["action"] for change in saved()} == {"pruning"}
    assert status()["alerts"] == status()["notices"] == []
    assert restore("all")["empty"]
    delete_chat(aged, "chat-1")
    assert backup() == []
    restore("sessions")
    restore("session:old3")
    assert get_chats(aged).keys() == {"chat-1", "chat-2", "old3"}


def test_a_loss_beside_a_pruning_is_judged_by_itself(aged):
    backup()
    prune(aged)
    delete_chat(aged, "chat-1")
    delete_chat(aged, "chat-2")
    (alert,) = backup()
    assert alert["message"].startswith("2 chats are gone")
    restore("all")
    assert get_chats(aged).keys() == {"chat-1", "chat-2"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("UPDATE sessions SET pinned = 1", ""),
        ("UPDATE sessions SET ended_at = NULL", ""),
        ("UPDATE sessions SET last_activity_at = strftime('%s') - 86400", ""),
        ("UPDATE messages SET timestamp = strftime('%s') - 86400", ""),
        ("", "UPDATE state_meta SET value = '1.7e9' WHERE key = 'last_auto_prune'"),
        ("", "UPDATE state_meta SET value = 'nan' WHERE key = 'last_auto_prune'"),
        ("", "UPDATE state_meta SET value = 'two' WHERE key = 'db_file_generation'"),
        ("", "DELETE FROM sqlite_sequence"),
        ("", "DROP TABLE state_meta"),
    ],
)
def test_old_chats_that_pruning_did_not_take_are_a_loss(aged, before, after):
    sql(aged, before)
    backup()
    prune(aged)
    sql(aged, after)
    (alert,) = backup()
    assert alert["message"].startswith("12 chats are gone")
    assert log("sessions")[0]["cause"]["by"] == "unknown"


def test_the_retention_is_the_config_s(aged):
    edit(aged / "config.yaml", "model:", "sessions: {retention_days: 9000}\nmodel:")
    backup()
    prune(aged)
    assert len(backup()) == 1


def test_the_start_of_a_chat_that_goes_on_is_never_pruned(aged):
    sql(aged, "UPDATE sessions SET end_reason = 'compression' WHERE id IN ('old0', 'old1')")
    sql(aged, "UPDATE sessions SET parent_session_id = 'old0' WHERE id = 'old1'")
    sql(aged, "UPDATE sessions SET parent_session_id = 'old1' WHERE id = 'chat-1'")
    backup()
    prune(aged)
    assert {c["name"] for c in saved() if c["cause"]["by"] == "unknown"} == {"old0", "old1"}


RETIRED = """
display: {personality: pirate}
security: {tirith_enabled: true, tirith_path: tirith, tirith_timeout: 5, tirith_fail_open: true}
"""


@pytest.mark.parametrize("version", ["_config_version: 33", ""])
@pytest.mark.parametrize("keeps_the_model", [True, False])
def test_a_migration_excuses_the_keys_that_it_retires_and_no_others(home, version, keeps_the_model):
    write(home / "config.yaml", f"model: mine{RETIRED}{version}")
    backup()
    call("dismiss", "all", code=None)
    model = "model: mine\n" if keeps_the_model else ""
    write(home / "config.yaml", f"{model}display: {{personality: ''}}\n_config_version: 50\n")
    assert restore("all", "--dry-run")["empty"] == keeps_the_model
    (change,) = saved()
    assert change["level"] == (None if keeps_the_model else "alert")
    assert change["cause"]["action"] == "migration"


@pytest.mark.parametrize(
    ("start", "rest", "alerts"),
    [
        ("Be brief.", "Be brief.", 0),
        ("Be brief.", "Be long.", 1),
        ("# Hermes Agent Persona", "# Hermes Agent Persona", 0),
        ("Be brief.", "# Hermes Agent Persona", 1),
    ],
)
def test_a_migration_may_take_its_own_section_out_of_the_soul(home, start, rest, alerts):
    section = "".join(f"Send note {n} through the relay to agent {n}.\n" for n in range(20))
    write(home / "profiles/work/SOUL.md", f"{start}\n\n## Messaging other agents\n{section}")
    edit(home / "config.yaml", "model:", "_config_version: 33\nmodel:")
    backup()
    write(home / "profiles/work/SOUL.md", rest)
    edit(home / "config.yaml", "33", "50")
    assert len(backup()) == alerts


@pytest.mark.parametrize(("actor", "by"), [("curator", "hermes"), ("user", "unknown")])
def test_the_ledger_says_who_archived_a_skill_and_is_no_change_itself(home, actor, by):
    entry = {"actor": actor, "action": "archive", "skill": "weather"}
    write(home / "skills/.curator_ledger.jsonl", f"[\n{json.dumps(entry)}\n")
    archive(home, "general/weather")
    assert [(c["name"], c["cause"]["by"]) for c in saved()] == [("weather", by)]
