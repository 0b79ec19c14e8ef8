"""A home of 0.19.0 is taken over by a newer Hermes, and what it had then restores into that."""

import json
import shutil

import pytest

from tests.engine.helpers import has_inline_indexes
from tests.engine.two_sqlites import INDEXES
from tests.losses.helpers import backup, restore
from tests.support import homes
from tests.support.inprocess import call

ADD_PHOTO = """
from hermes_state import SessionDB
database = SessionDB()
database.create_session("photo", "cli")
parts = [{"type": "text", "text": "heron"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
database.append_message("photo", "user", parts)
database.append_message("photo", "assistant", "A grey heron, 青鷺です.")
database.close()
"""
SEARCH = f"""
import json, sqlite3, sys
from hermes_state import SessionDB
database = SessionDB()
print(json.dumps([sorted({{hit["session_id"] for hit in database.search_messages(words)}})
                  for words in sys.argv[1:]]))
database.close()
checking = sqlite3.connect(database.db_path)
assert checking.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
for index in {INDEXES}:
    checking.execute(f"INSERT INTO {{index}} ({{index}}, rank) VALUES ('integrity-check', 1)")
"""


@pytest.mark.parametrize("layout", ["inline", "external"])
def test_an_upgrade_is_no_alert_and_older_items_restore(older_home, newer_venv, layout):
    home = older_home.path
    older_home.python(ADD_PHOTO)
    query = "SELECT session_id FROM messages WHERE content LIKE 'Feed the starter%'"
    ((baking,),) = homes.sql(home, query)
    backup("--label", "older")
    chats, jobs = homes.get_chats(home), homes.get_jobs(home)
    # An index that 0.19's SQLite made of an image fails the newer one's check, with or without Ark.
    older_home.hermes.run("sessions", "delete", "photo", "--yes")
    backup()

    newer = older_home.run_by(newer_venv)
    newer.hermes.run("config", "migrate")
    newer.hermes.chat("Check the shell", "--yolo")
    if layout == "external":
        newer.hermes.run("sessions", "optimize-storage", "--yes")
    assert has_inline_indexes(home / "state.db") == (layout == "inline")
    assert backup() == []
    assert call("verify", "--drill", "--json").json["merges"] >= 1

    newer.hermes.run("sessions", "delete", baking, "--yes")
    homes.set_jobs(home, [])
    shutil.rmtree(home / "skills/devops/garden-release")
    for piece in ("sessions", "cron", "skill:garden-release"):
        restore(piece, "older")
    assert homes.get_chats(home).items() >= chats.items()
    assert baking in newer.hermes.run("sessions", "list").stdout
    listed = newer.hermes.run("cron", "list", "--all").stdout
    assert jobs and all(job["id"] in listed for job in jobs)
    assert "garden-release" in newer.hermes.run("skills", "list", "--source", "local").stdout
    found = json.loads(newer.python(SEARCH, "starter", "heron", "青鷺です"))
    assert found == [[baking], ["photo"], ["photo"]]
    assert newer.hermes.chat("And with rye flour?", "--resume", baking) == baking
    grown = homes.get_chats(home)[baking]
    assert grown[:-2] == chats[baking] and grown[-1] == "Rye ferments faster."
    assert backup() == []
