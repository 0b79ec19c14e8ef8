"""What `ark status` says that a dead disk would lose."""

import os
import shutil
import time

import pytest

from ark.status import changed_files
from ark.text import HOUR
from tests.support import homes
from tests.support.inprocess import call

NOTHING = "A dead disk would lose nothing that Ark backs up."


@pytest.fixture
def home(scratch):
    return homes.make_home(scratch.home)


@pytest.fixture
def usb(home, drive):
    call("remote", "add", "usb", drive / "usb"), call("backup")
    return drive / "usb"


def risk():
    return call("status", "--json", code=None).json["at_risk"]


def say(home, chat, when):
    homes.add_chat(home, chat)
    homes.sql(home, "UPDATE messages SET timestamp = ? WHERE session_id = ?", when, chat)


def test_everything_is_at_risk_until_a_copy_has_left_the_disk(home, drive, tmp_path):
    steps = [
        ("backup",),
        ("remote", "add", "near", tmp_path / "near"),
        ("push",),
        ("remote", "add", "usb", drive / "usb"),
        ("push",),
    ]
    for step in steps:
        found = risk()
        assert found["text"] == "There is no off-site copy, so a dead disk would lose everything."
        assert found["seconds"] == pytest.approx(time.time() - 1.7e9, abs=60)  # the first message
        call(*step)
    assert risk() == {"seconds": None, "since": None, "text": NOTHING, "certain": True}
    assert NOTHING in call("status").stdout


def test_a_message_is_at_risk_from_when_it_was_written_until_it_is_pushed(home, usb, monkeypatch):
    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start + 2 * HOUR)
    say(home / "profiles/work", "first", start + 1.5 * HOUR)
    for step in (["--checkpoint"], ["--no-push"], []):
        found = risk()
        assert found["seconds"] == 1800 and "the last 30 minutes" in found["text"]
        say(home, f"later {step}", start + 1.9 * HOUR)
        call("backup", *step)
    assert risk()["seconds"] is None


def test_each_sort_of_change_counts_and_what_backups_skip_does_not(home, usb):
    homes.sql(home, "CREATE TABLE gateway_heartbeats AS SELECT 1 AS last_heartbeat")
    homes.write(home / "gateway.pid", "123")
    assert risk()["text"] == NOTHING
    changes = [
        lambda: homes.sql(home, "UPDATE sessions SET title = id || ' again'"),
        lambda: homes.set_memory(home, [*homes.MEMORY, "The shed key is under the pot."]),
        lambda: homes.write(home / "workspace/deep/new.txt", "new"),
        lambda: (home / "workspace/plan.md").unlink(),
        lambda: os.symlink("deep", home / "workspace/link"),
        lambda: shutil.copy(home / "state.db", home / "kanban.db"),
    ]
    for change in changes:
        change()
        assert 0 <= risk()["seconds"] < 600
        call("backup")
        assert risk()["text"] == NOTHING


def test_a_copy_that_cannot_be_checked_gives_no_comfort(home, usb, drive):
    usb.rename(drive / "away")
    found = risk()
    assert (found["seconds"], found["certain"]) == (None, False)
    assert "usb cannot be read now, but if that copy is intact" in found["text"]
    homes.add_chat(home, "unpushed")
    call("backup", code=3)
    (drive / "away").rename(usb)
    found = risk()
    assert found["seconds"] < 600 and found["text"].startswith("The last push to usb failed, so")
    call("push")
    for pack in (usb / "packs").iterdir():
        pack.unlink()
    found = risk()
    assert found["seconds"] > HOUR and "may lose everything" in found["text"]


def test_a_forgotten_backup_does_not_vouch_for_its_chats(home, usb):
    homes.add_chat(home, "only-there")
    call("forget", call("backup", "--no-push", "--json").json["snapshot"], "--yes")
    assert risk()["seconds"] is not None


def test_status_admits_what_it_could_not_look_at(home, usb, scratch, monkeypatch):
    monkeypatch.setattr(changed_files, "MOST_ENTRIES", 3)
    found = risk()
    assert "too many files" in found["text"] and not found["certain"]
    (scratch.ark_dir / "repository").rename(scratch.user / "unplugged")
    found = risk()
    assert "cannot tell" in found["text"] and found["seconds"] is not None


def test_a_main_repository_in_a_bucket_is_off_site(home, bucket, monkeypatch):
    for name, value in (bucket.env | {"ARK_REPOSITORY": bucket.url}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ARK_PASSPHRASE", "seven quiet otters")
    call("init"), call("backup")
    assert risk()["text"] == NOTHING
    homes.add_chat(home, "new")
    assert "not off-site yet" in risk()["text"]
