import os
import shutil
from pathlib import Path

import pytest

from ark.machine.machine import Machine
from ark.repository.records import Undone
from ark.restore import journal
from ark.restore.plan import Plan
from ark.text import DAY
from tests.support import homes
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
        journal.save(machine, journal.Journal(str(home / ".ark-tmp-0"), Plan("all"), record))
        with machine.home_lock("restore", 0):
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
