"""Where no schedule is set, changed chats are off-site within five minutes."""

import shutil
import tomllib
from collections import Counter

import pytest

from ark.cli.commands import browse
from ark.hermes import chat_digest
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules
from tests.support import homes
from tests.support.hermes import mentions
from tests.support.inprocess import call


def test_the_daemon_follows_the_chats_of_any_profile_but_not_idle_writes_or_with_a_dump(
    scratch, daemon, clock, configure, tmp_path
):
    work = homes.make_home(scratch.home) / "profiles/work"
    configure('before_backup = "echo rows >> dump.sql"')
    call("remote", "add", "usb", tmp_path / "usb")
    with daemon() as running:
        running.wait("The push to usb is done")
        homes.sql(work, "CREATE TABLE gateway_heartbeats AS SELECT 1 AS last_heartbeat")
        running.check_again()
        assert "extra backup" not in running.log
        homes.add_chat(work, "new")
        clock.advance(150)
        running.wait("The push to usb is done", 2)
        running.until(lambda: running.records("extra")[0].get("costs"))
        ((_, cpu_seconds, _),) = running.records("extra")[0]["costs"]
        scheduler = call("status", "--json").json["scheduler"]
    assert running.log.count("The extra backup of") == 1 and cpu_seconds > 0
    assert scheduler["chats_within_seconds"] == 300
    assert "Hello to you" in call("cat", "session:new", "--profile=work", "--remote=usb").stdout
    assert (scratch.home / "dump.sql").read_text() == "rows\n"


def test_the_digest_sees_each_edit_that_hermes_makes_and_no_idle_write(real_home, hermes_venv):
    code = """
import sys
from hermes_state import SessionDB
db = SessionDB()
db.create_session("one", "cli")
ids = [db.append_message("one", "user", f"Message {n}") for n in range(40)]
print(flush=True)
for line in sys.stdin:
    eval(line)
    print(flush=True)
"""
    edits = {
        "db.set_meta('tick', '1')": False,
        "db._conn.execute('PRAGMA wal_checkpoint(TRUNCATE)').fetchall()": False,
        "db.optimize_fts()": False,
        "db.set_session_title('one', 'Renamed')": True,
        "db._conn.execute(f'UPDATE messages SET content = 1 WHERE id = {ids[0]}')": True,
        "db._conn.execute(f'UPDATE messages SET active = 0 WHERE id = {ids[1]}')": True,
        "db.append_message('one', 'assistant', 'More')": True,
        "db.delete_session('one')": True,
    }
    # Old builds neither merge their index nor set messages aside.
    for word in ("optimize_fts", "active = 0"):
        if not mentions(hermes_venv, "hermes_state*.py", word):
            edits = {edit: counts for edit, counts in edits.items() if word not in edit}
    rules, seen = HomeRules(Home.at(real_home.path)), {}
    with real_home.start_python(code) as hermes:
        hermes.stdout.readline()
        digests = chat_digest.take(rules, {})
        for edit in edits:
            print(edit, file=hermes.stdin, flush=True)
            assert hermes.stdout.readline() == "\n"
            digests, before = chat_digest.take(rules, digests), digests
            seen[edit] = bool(chat_digest.differing(digests, before))
    assert seen == edits


@pytest.mark.parametrize(("written", "recovered"), [("", None), ('every = "1h"', "hourly")])
def test_a_recovery_keeps_a_chosen_hour_and_invents_none(
    scratch, configure, tmp_path, monkeypatch, written, recovered
):
    monkeypatch.setenv("ARK_PASSPHRASE", "seven quiet otters")
    homes.make_home(scratch.home, profile=False)
    configure(written)
    call("remote", "add", "usb", tmp_path / "usb"), call("backup")
    shutil.rmtree(scratch.home), shutil.rmtree(scratch.ark_dir)
    call("recover", tmp_path / "usb", "--yes")
    assert tomllib.loads((scratch.ark_dir / "config.toml").read_text()).get("every") == recovered


def test_the_list_thins_routine_backups_to_one_an_hour_but_its_json_does_not(scratch, monkeypatch):
    monkeypatch.setattr(browse, "NEWEST_LISTED", 1)
    home, ids = homes.make_home(scratch.home, profile=False), []
    for minute in range(6):
        homes.add_chat(home, f"minute-{minute}")
        options = ["--time", f"2024-05-06T10:0{minute}:00Z", *["--label", "kept"] * (minute == 2)]
        ids.append(call("backup", *options, "--json").json["snapshot"][:8])
    shown = call("list").stdout
    assert [each in shown for each in ids] == [True, False, True, False, False, True]
    assert "3 routine backups" in shown and all(
        each in call("list", "--all").stdout for each in ids
    )
    assert len(call("list", "--json").json["snapshots"]) == 6


@pytest.mark.parametrize("as_main", [True, False])
def test_a_round_costs_eight_requests(scratch, bucket, proxy, monkeypatch, as_main):
    home, front = homes.make_home(scratch.home, profile=False), proxy(bucket)
    for name, value in (front.bucket.env | {"ARK_PASSPHRASE": "seven quiet otters"}).items():
        monkeypatch.setenv(name, value)
    if as_main:
        monkeypatch.setenv("ARK_REPOSITORY", bucket.url)
    call("init") if as_main else call("remote", "add", "far", bucket.url)
    call("backup")
    homes.add_chat(home, "new")
    front.reset()
    call("backup", "--skip-before-backup")
    assert Counter(request.method for request in front.requests) == {"GET": 4, "PUT": 4}
    front.reset()
    call("status", "--unattended")
    assert len(front.requests) == as_main
