"""What the first release stored means the same before and after a backup has built its history."""

import json
import shlex
import shutil

import pytest

from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.repository.model import HISTORY
from tests.released import record_alerts as sample
from tests.released.unpacking import unpack
from tests.support import homes
from tests.support.inprocess import call

ARCHIVE = sample.HERE / "9898b1d-alerts.tar.gz"


@pytest.fixture
def said(tmp_path, monkeypatch):
    return unpack(ARCHIVE, tmp_path, monkeypatch)


@pytest.fixture
def home(said, tmp_path):
    return tmp_path / "hermes"


@pytest.fixture(params=["unmigrated", "backup"])
def either_stage(request, said):
    if request.param == "backup":
        backup()


def backup(*options):
    saved = call("backup", "--json", *options).json
    return saved | {"new_alerts": [alert for alert in saved["alerts"] if alert["new"]]}


def alerts():
    return {alert["id"]: alert for alert in call("status", "--json", code=(0, 3)).json["alerts"]}


def essentials(listed):
    """The message may be worded better, and the names may come in another order."""
    fields = ("id", "time", "profile", "piece", "reason", "command")
    return sorted([*(alert[name] for name in fields), sorted(alert["names"])] for alert in listed)


def lost_rows(said):
    rows = call("lost", "--all", "--json").json["lost"]
    return as_rows({name: row[name] for name in said["lost"][0]} for row in rows)


def as_rows(rows):
    return sorted(json.dumps(row) for row in rows)


def changes():
    with Machine() as machine:
        return list(open_history(machine).log.newest_first())[::-1]


def logged():
    return {c.id: (c.piece, c.verb, c.key, c.new_key, c.time) for c in changes()}


def skill_text(home, name):
    return (home / "skills/general" / name / "SKILL.md").read_text()


def test_the_sample_has_every_sort_of_alert_and_loss(said):
    reasons = {alert["reason"] for alert in said["alerts"]}
    assert reasons == {"gone", "gutted", "keys", "archived", "unparsable"}
    assert {row["how"] for row in said["lost"]} == {"gone", "archived", "replaced", "before"}


@pytest.mark.parametrize("options", [(), ("--checkpoint",)], ids=["backup", "checkpoint"])
def test_alerts_losses_and_ids_of_changes_stay_the_same(said, home, options):
    def check():
        assert essentials(alerts().values()) == essentials(said["alerts"])
        assert lost_rows(said) == as_rows(said["lost"])
        assert logged().items() >= before.items()

    before = logged()
    check()
    assert list(alerts().values()) == said["alerts"]
    saved = backup(*options)
    assert (saved["new_alerts"], saved["notices"], saved["problems"]) == ([], [], [])
    check()
    # All that is new is the work of the restore that no snapshot had seen.
    new = [change for change in changes() if change.id not in before]
    assert {(c.piece, c.verb, c.cause.by) for c in new} == {("default/cron", "added", "ark")}
    assert backup(*options)["unchanged"]

    # This backup reads the alerts' changes from the stored pages.
    messages = {name: alert["message"] for name, alert in alerts().items()}
    homes.write(home / "workspace/new.md", "New.")
    assert backup()["new_alerts"] == []
    check()
    assert {name: alert["message"] for name, alert in alerts().items()} == messages
    call("verify")


def test_a_loss_in_a_profile_that_was_renamed_since_is_one_change(said):
    found = [c for c in changes() if c.key == "packing"]
    assert [(c.piece, c.fate, c.level) for c in found] == [("trips/skills", "gone", "alert")]
    assert found[0].old.place == "profiles/trips/skills/general/packing"


def test_each_alerts_command_mends_it_and_no_other(either_stage, home):
    for name, alert in alerts().items():
        others = alerts().keys() - {name}
        # One chat was only ever in a snapshot that the user forgot.
        code = (0, 3) if alert["piece"] == "sessions" else 0
        call(*shlex.split(alert["command"])[1:], "--yes", code=code)
        assert alerts().keys() - {name} == others
        assert name not in alerts() or alert["piece"] == "sessions"
    assert skill_text(home, "tides").endswith(sample.steps_of("tides", 60))
    assert all(skill_text(home, name) for name in ("weather", *sample.ARCHIVED))
    assert (home / "profiles/trips/skills/general/packing/SKILL.md").is_file()
    assert homes.get_memory(home / "profiles/lab") and homes.get_chats(home / "profiles/lab")
    assert [job["name"] for job in homes.get_jobs(home / "profiles/work")] == ["invoices"]
    for place in ("config.yaml", "profiles/work/config.yaml"):
        assert (home / place).read_text() == homes.CONFIG
    assert homes.get_chats(home).keys() >= {"chat-2", "early", *sample.OLD_CHATS}
    saved = backup()
    assert saved["new_alerts"] == []
    assert [alert["names"] for alert in saved["alerts"]] in ([], [["A brief chat"]])


def test_its_restores_can_be_undone_which_reopens_their_alerts(either_stage, said, home):
    def reopened():
        known = {alert["id"] for alert in said["alerts"]}
        return sorted(alert["piece"] for name, alert in alerts().items() if name not in known)

    call("undo", "--yes")
    assert (homes.get_jobs(home), reopened()) == ([], ["cron"])
    call("undo", "--yes")
    assert (homes.get_memory(home), reopened()) == (["Learned since."], ["cron", "memory"])
    for text in ("One.", "Two."):
        homes.write(home / "workspace/new.md", text)
        assert backup()["new_alerts"] == []
        assert reopened() == ["cron", "memory"]
    call("restore", "memory", "--yes"), call("restore", "cron", "--yes")
    assert set(homes.get_memory(home)) >= set(homes.MEMORY) and len(homes.get_jobs(home)) == 2
    assert reopened() == []


def test_migrated_changes_can_be_shown_and_reverted(either_stage, said, home):
    versions = call("log", "memory", "--json").json["versions"]
    assert said["snapshots"]["reworded"] in [version["snapshot"] for version in versions]
    (reworded,) = (change for change in changes() if change.fate == "replaced")
    (frost,) = (c for c in changes() if (c.key, c.verb) == ("frost", "removed"))
    assert sample.REWORDED in call("show", reworded.short_id).stdout
    call("revert", reworded.short_id, frost.short_id, "--yes")
    assert homes.get_memory(home, "USER.md") == homes.USER
    assert skill_text(home, "frost").endswith(sample.steps_of("frost", 7))
    (gutted,) = (name for name, alert in alerts().items() if alert["reason"] == "gutted")
    call("revert", gutted, "--yes")
    assert skill_text(home, "tides").endswith(sample.steps_of("tides", 60))
    saved = backup()
    assert (saved["new_alerts"], saved["notices"]) == ([], [])
    assert gutted not in alerts()


def test_an_exact_restore_keeps_the_scripts_hooks_and_plugins_of_an_early_snapshot(
    either_stage, home
):
    folders = ("scripts", "hooks", "plugins")
    held = [homes.contents(home / folder) for folder in folders]
    homes.write(home / "scripts/later.sh", "#!/bin/sh\n")
    shutil.rmtree(home / "hooks/greet")
    call("restore", "all", "first", "--exact", "--yes")
    assert [homes.contents(home / folder) for folder in folders] == held


def test_a_script_or_plugin_that_goes_at_the_upgrade_can_be_brought_back(said, home):
    held = homes.contents(home / "plugins"), homes.contents(home / "scripts")
    shutil.rmtree(home / "plugins/notes"), (home / "scripts/water.sh").unlink()
    forget_all_but(backup()["snapshot"])
    gone = [c.short_id for c in changes() if c.piece in ("default/plugins", "default/scripts")]
    call("revert", *gone[-2:], "--yes")
    assert (homes.contents(home / "plugins"), homes.contents(home / "scripts")) == held


def forget_all_but(snapshot):
    listed = call("list", "--json").json["snapshots"]
    call("forget", *(it["id"] for it in listed if it["id"] != snapshot), "--now", "--yes")
    call("prune", "--purge", "--yes")
    with Machine() as machine:
        (left,) = machine.opener.open().snapshots.values()
    assert HISTORY in left.features


def test_losses_come_back_after_every_early_snapshot_is_pruned(said, home):
    forget_all_but(backup()["snapshot"])
    assert lost_rows(said) == as_rows(said["lost"])
    for name in ("session:chat-2", "session:old-3", "session:early", "skill:short-lived"):
        call("restore", name, "--yes")
    chats = homes.get_chats(home)
    assert chats["chat-2"] == ["List winter seeds.", "Kale, leek, spinach."]
    assert chats["old-3"] == ["Question in old-3.", "An answer."]
    # The last snapshot that had this chat was gone already, and an earlier one stood in.
    assert chats["early"] == ["When do I sow peas?", "In March."]
    assert skill_text(home, "short-lived")
    assert "private" not in {change.key or change.new_key for change in changes()}
    call("verify")
