import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ark.machine.machine import Machine
from ark.repository.records import Undone
from ark.restore.apply import journal
from ark.restore.model import RestorePlan
from ark.text import DAY
from tests.support import homes
from tests.support.inprocess import call
from tests.support.proxy import Proxy


@pytest.fixture
def home(scratch):
    return homes.make_home(scratch.home)


def test_a_machine_with_no_backup_is_not_protected_and_nothing_is_made(ark, scratch, home):
    status = ark("status", "--json", code=3).json
    assert (status["healthy"], status["last_backup"], status["alerts"]) == (False, None, [])
    assert not (scratch.ark_dir / "repository").exists()


def test_a_manual_backup_is_healthy_with_warnings_until_it_is_stale(
    ark, scratch, home, clock, configure, listener, tmp_path
):
    configure(f'notify = ["json://{listener.address}/tell"]')
    os.symlink(tmp_path, home / "workspace/elsewhere")
    homes.write(home / "logs/agent.log", "noise")
    ark("backup")
    text = ark("status").stdout
    (file,) = (scratch.ark_dir / "keys").glob("*recovery-key*")
    assert text.startswith("Protected, with 3 warnings")
    for words in ("no off-site copy", "No backups are scheduled", str(file), "elsewhere", "logs"):
        assert words in text
    assert file.read_text().strip() not in text

    clock.advance(3 * DAY)
    for _ in range(2):
        status = ark("status", "--notify", "--json", code=3).json
    assert status["reasons"] == ["The last backup is 3 days old. Run: ark backup"]
    assert len(listener.messages()) == 1
    assert ark("backup", "--json").json["unchanged"]
    ark("status", "--notify")
    clock.advance(3 * DAY)
    ark("status", "--notify", code=3)
    assert len(listener.messages()) == 2


def test_an_alert_shows_with_a_command_that_ends_it(ark, home):
    ark("backup")
    homes.set_memory(home, [], "USER.md")
    ark("backup")
    (alert,) = ark("status", "--json", code=3).json["alerts"]
    assert alert["command"] in ark("status", code=3).stdout
    assert ark("status", "--profile", "work", "--json").json["alerts"] == []
    ark(*alert["command"].split()[1:], "--yes")
    ark("status")


def test_removed_snapshots_damage_and_a_missing_home_are_unhealthy(
    ark, scratch, home, configure, listener
):
    configure(f'notify = ["json://{listener.address}/tell"]')
    ark("backup")
    first = set((scratch.ark_dir / "repository/snapshots").iterdir())
    homes.add_chat(home, "later")
    newest = ark("backup", "--json").json["snapshot"]
    for path in set((scratch.ark_dir / "repository/snapshots").iterdir()) - first:
        path.unlink()
    assert ark("status", "--json", code=3).json["missing_snapshots"] == [newest]
    ark("verify", code=3)
    shutil.rmtree(home)
    ark("status", "--notify", code=3)
    (message,) = listener.messages()
    for words in ("went missing", "Damage was found", "ark restore all"):
        assert words in message


def test_a_restore_that_cannot_be_finished_is_named_but_one_under_way_is_not(ark, scratch, home):
    ark("backup")
    with Machine() as machine:
        record = Undone(home=machine.identity().id, restore="0", after="")
        journal.save(
            machine.config, journal.Journal(str(home / ".ark-tmp-0"), RestorePlan("all"), record)
        )
        with machine.config.home_lock("restore", 0):
            ark("status")
    away = (scratch.ark_dir / "repository").rename(scratch.user / "away")
    assert "A restore was interrupted" in ark("status", code=3).stdout
    away.rename(scratch.ark_dir / "repository")
    ark("status")


def test_a_split_charm_home_is_named(ark, scratch, tmp_path):
    homes.make_home(tmp_path / ".hermes")
    homes.make_home(scratch.user / ".hermes")
    ark.env |= {"HERMES_HOME": None, "CHARM_WORKSPACE_DIR": tmp_path}
    ark("backup")
    assert "may be split" in ark("status").stdout


def test_offline_it_still_knows_the_alerts_of_a_repository_on_s3(ark, home, bucket, tmp_path):
    with Proxy(bucket, Path(tmp_path)) as front:
        ark.env |= front.bucket.env | {"ARK_REPOSITORY": bucket.url}
        ark("init")
        ark("backup")
        shutil.rmtree(home / "skills/general/weather")
        ark("backup")
    status = ark("status", "--json", code=3).json
    assert (status["offline"], status["offsite"], status["snapshots"]) == (True, True, 2)
    assert [alert["names"] for alert in status["alerts"]] == [["weather"]]


def test_a_test_message_names_the_entry_that_fails_but_not_its_token(ark, configure, listener):
    configure(f'notify = ["json://{listener.address}/tell", "nosuch://hunter2"]')
    result = ark("status", "--test-notify", code=1)
    assert "Entry 2" in result.stderr and "hunter2" not in result.output
    assert "test" in listener.messages()[0]


@pytest.mark.parametrize("place", ["state.db", "workspace/notes"])
def test_a_database_that_is_in_no_snapshot_is_not_protected(
    ark, home, configure, listener, monkeypatch, place
):
    configure(f'notify = ["json://{listener.address}/tell"]')
    monkeypatch.setattr("ark.content.sqlite.LOCK_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(home / place, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = DELETE; CREATE TABLE t(v)")
    hold = "import sqlite3, sys; d = sqlite3.connect(sys.argv[1]); d.execute('BEGIN EXCLUSIVE')"
    command = [sys.executable, "-c", f"{hold}; print(flush=True); sys.stdin.read()", home / place]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        for options, code in (([], 3), (["--checkpoint"], (0, 3)), ([], 3)):
            homes.write(home / "SOUL.md", (home / "SOUL.md").read_text() + "More.\n")
            call("backup", *options, code=code)
            assert call("status", "--json", code=3).json["unsaved"] == [place]
    ark("status", "--notify", code=3)
    (message,) = listener.messages()
    assert f"No snapshot holds {place}" in message
    call("backup")
    call("status")


def remove(paths):
    for path in paths:
        path.unlink()


def truncate(paths):
    for path in paths:
        os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("spoil", [remove, truncate])
@pytest.mark.parametrize("group", ["data", "meta"])
def test_a_snapshot_whose_data_is_gone_protects_no_home(
    scratch, home, configure, tmp_path, spoil, group
):
    other = homes.make_home(tmp_path / "other", profile=False)
    configure(f'homes = ["{home}", "{other}"]')
    call("remote", "add", "usb", tmp_path / "usb")
    call("backup"), call("backup", "--home", other), call("status")
    spoil((scratch.ark_dir / "repository/packs").glob(f"{group}-*"))
    status = call("status", "--json", code=3).json
    assert status["data_missing"] and not status["other_homes"][0]["healthy"]
    assert "rotected" not in call("status", code=3).stdout


def standing(code=0):
    status = call("status", "--json", code=code).json
    assert ("with a copy" in status["summary"]) == status["offsite"]
    return status["offsite"], status["remotes"][0]["state"]


def test_a_drive_counts_as_off_site_only_while_it_is_there_and_whole(home, drive):
    call("remote", "add", "usb", usb := drive / "usb")
    call("backup", "--no-push")
    assert standing() == (False, "empty")
    call("push")
    assert standing() == (True, "offsite")
    usb.rename(drive / "away")
    assert standing() == (False, "missing")
    usb.mkdir()
    assert standing() == (False, "missing")
    assert "Plug in" in call("status").stdout
    call("push", code=3)
    (drive / "away").replace(usb)
    assert standing() == (False, "failing")
    call("push")
    for folders in (["packs"], ["keys"], ["snapshots", "records"]):
        remove(path for folder in folders for path in (usb / folder).iterdir())
        assert standing(3) == (False, "incomplete")
        call("push", "usb")
        assert standing() == (True, "offsite")


def test_a_folder_on_the_homes_disk_is_never_off_site(home, drive, configure, tmp_path):
    configure(f'repository = "{drive}"')
    call("init"), call("remote", "add", "usb", tmp_path / "usb"), call("backup")
    assert standing() == (False, "same_disk")
    shutil.rmtree(tmp_path / "usb")
    assert standing() == (False, "missing")


def test_a_bucket_that_was_emptied_stops_counting_at_the_next_push(home, bucket, monkeypatch):
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    call("remote", "add", "cloud", bucket.url), call("backup")
    assert standing() == (True, "offsite")
    for key in list(bucket.keys()):
        bucket.remove(key)
    call("push", code=3)
    assert standing() == (False, "failing")


def test_another_machines_backups_do_not_protect_this_home(scratch, home, tmp_path, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "seven quiet otters in a row")
    call("backup")
    monkeypatch.setenv("ARK_DIR", str(tmp_path / "second"))
    monkeypatch.setenv("HERMES_HOME", str(homes.make_home(tmp_path / "other", profile=False)))
    call("init", "--repository", scratch.ark_dir / "repository")
    assert "has not joined" in call("status", code=3).stdout


def test_a_setting_that_may_not_mean_what_it_does_is_a_warning(home, configure):
    configure('[retention]\nwithin = "6m"')
    call("backup")
    text = call("status").stdout
    assert "minutes or, as in restic, months" in text


@pytest.mark.parametrize("line", ["x: !!bool maybe", "x: !!timestamp no"])
def test_a_config_that_yaml_chokes_on_is_still_reported(ark, home, line):
    call("plugin", "install")
    call("backup")
    homes.write(home / "config.yaml", line)
    call("backup", code=(0, 3))
    assert ark("status", "--notify", "--json", code=3).json["alerts"]
    call("plugin", "status", code=3)


def test_a_bucket_without_keys_is_no_copy_until_it_has_one_again(home, bucket, monkeypatch):
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    call("init", "--repository", bucket.url), call("backup")
    (key,) = filter(lambda name: "/keys/" in name, bucket.keys())
    bucket.remove(key)
    status = call("status", "--json", code=3).json
    assert not status["offsite"] and status["reasons"][0].endswith("ark kit")
    call("kit")
    assert call("status", "--json").json["offsite"]


def test_lost_keys_come_back_from_a_remote(scratch, home, tmp_path):
    call("remote", "add", "usb", tmp_path / "usb"), call("backup")
    remove((scratch.ark_dir / "repository/keys").iterdir())
    assert "`ark repair` fetches" in call("status", code=3).stdout
    call("repair"), call("status")


@pytest.mark.parametrize("place", ["state.db", "memories", "skills", "profiles/work", "skills/x"])
def test_a_link_that_leads_nowhere_is_not_protected_until_it_is_read(home, tmp_path, place):
    (home / "skills/paperclip").symlink_to(tmp_path / ".paperclip/skills/paperclip")
    (home / "workspace/nowhere").symlink_to(tmp_path / "nowhere")
    homes.write(home / "skills/x/SKILL.md", "Text.")
    remove(home.glob("state.db-*"))
    (home / place).rename(tmp_path / "away")
    (home / place).symlink_to(tmp_path / "mounted")
    call("backup")
    (tmp_path / "away").rename(tmp_path / "mounted")
    (reason,) = call("status", "--json", code=3).json["reasons"]
    assert reason.startswith(f"No backup holds {place}: ")
    call("backup"), call("status")


@pytest.mark.parametrize(
    ("pattern", "place", "code"),
    [
        ("*.db", "profiles/work/state.db", 3),
        ("profiles/", "profiles/work/", 3),
        ("cron", "cron/jobs.json", 3),
        ("skills/*", "skills/", 3),
        ("state.db", "state.db", 0),
        ("/memories/", "memories", 0),
    ],
)
def test_excluded_chats_or_brain_are_unhealthy_unless_named_or_accepted(
    home, configure, pattern, place, code
):
    configure(f'exclude = ["{pattern}", "workspace"]')
    call("backup")
    status = call("status", "--json", code=code).json
    (text,) = (text for text in status["reasons" if code else "warnings"] if "leave out" in text)
    assert place in text and "workspace" not in text
    assert (place in call("settings", "accept").stdout) == bool(code)
    assert "as `exclude` asks" in call("status").stdout
