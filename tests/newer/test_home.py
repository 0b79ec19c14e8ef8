"""The home outside state.db, as a real Hermes after 0.19 changes it."""

import json
import shutil
import time

from ark.hermes import default_souls, layout
from ark.restore.apply import locks
from tests.history.helpers import log, saved, status
from tests.losses.helpers import backup, follow, restore, undo
from tests.support.homes import SOUL, get_chats, get_jobs, set_jobs, sql, write
from tests.support.inprocess import call

DAY = 86400
# Deleting a profile stops every backend of this user that has its name, so the name is an odd one.
PROFILE = "ark-test-zq7"
SEED = "from hermes_cli.config import ensure_hermes_home; ensure_hermes_home()"
PRUNE = "from hermes_state import SessionDB; print(SessionDB().maybe_auto_prune_and_vacuum())"


def put_on_path(monkeypatch, home):
    monkeypatch.setenv("PATH", str(home.venv / "bin"))


def age_chats(home):
    sql(home.path, "UPDATE messages SET timestamp = timestamp - ?", 100 * DAY)
    sql(
        home.path,
        "UPDATE sessions SET started_at = started_at - ?1, ended_at = started_at - ?1,"
        " last_activity_at = started_at - ?1",
        100 * DAY,
    )
    sql(
        home.path,
        "UPDATE state_meta SET value = ? WHERE key = 'last_auto_prune'",
        time.time() - 2 * DAY,
    )


def test_an_upgrade_raises_no_alert_and_what_it_changes_is_hermes_s_doing(
    older_home, newer_venv, monkeypatch
):
    older_home.python(
        """
        from hermes_cli.config import DEFAULT_CONFIG, get_config_path, read_raw_config
        import yaml
        config = DEFAULT_CONFIG | read_raw_config()
        config["display"] = config["display"] | {"personality": "pirate"}
        config["mcp_servers"] = {"notes": {"command": "true", "disabled": True}}
        get_config_path().write_text(yaml.safe_dump(config))
        """
    )
    with open(older_home / ".env", "a") as file:
        file.write("TERMINAL_VERCEL_RUNTIME=node24\n")
    put_on_path(monkeypatch, older_home)
    first = call("backup", "--json").json["snapshot"]
    assert status()["hermes"] == {"version": "0.19.0", "tested": True}

    home = older_home.run_by(newer_venv)
    home.hermes.run("config", "migrate")
    home.hermes.chat("Check the shell works.")
    home.python("from cron.jobs import *; [update_job(j['id'], {}) for j in load_jobs()]")
    assert restore("all")["empty"]
    # An update replaces the installation, so the command that Ark has noted is no longer there.
    for note in home.path.parent.rglob("command.json"):
        note.unlink()
    put_on_path(monkeypatch, home)
    changes = saved()
    assert status()["alerts"] == status()["notices"] == []
    assert status()["hermes"]["tested"] and status()["hermes"]["version"].startswith("0.22.2")
    of_brain = {
        c["piece"]: c["cause"]["action"] for c in changes if c["piece"] not in ("files", "sessions")
    }
    assert of_brain == dict.fromkeys(["soul", "config", "secrets"], "update")
    assert "- security.tirith_enabled" in call("diff", first, "--piece", "config").stdout
    assert restore("all")["empty"]


def test_hermes_uses_a_deleted_profile_again(newer_home):
    (newer_home / "profiles/work").rename(folder := newer_home / "profiles" / PROFILE)
    backup()
    # Hermes exits with an error where it fails to tidy the database that it has just deleted.
    newer_home.hermes.run("profile", "delete", PROFILE, "--yes", check=False)
    assert (newer_home / "profiles/.deleted" / PROFILE).exists()
    (alert,) = backup()

    def is_accepted():
        return newer_home.hermes.run("-p", PROFILE, "config", "path", check=False).returncode == 0

    restore(f"{PROFILE}/memory")
    assert is_accepted()
    undo()
    assert not is_accepted()
    follow(newer_home.path, alert)
    assert backup() == []
    assert newer_home.hermes.chat("Check the shell works.", profile=PROFILE) in get_chats(folder)


def test_the_default_soul_is_read_from_the_installed_hermes(newer_home, monkeypatch):
    monkeypatch.setattr(default_souls, "_KNOWN", set())
    put_on_path(monkeypatch, newer_home)
    write(newer_home / "SOUL.md", SOUL)
    backup()
    (newer_home / "SOUL.md").unlink()
    listed = newer_home.python(
        f"{SEED}\nimport json, hermes_cli.default_soul as m\n"
        "print(json.dumps([m.DEFAULT_SOUL_MD, *m._LEGACY_TEMPLATE_SOULS]))"
    )
    read = default_souls.installed_defaults(newer_home.venv.glob("lib/*/site-packages"))
    assert read == set(map(default_souls.collapsed, json.loads(listed)))
    follow(newer_home.path, *backup())
    assert (newer_home / "SOUL.md").read_text() == SOUL


def test_pruning_at_startup_is_no_alert(newer_home):
    age_chats(newer_home)
    old = set(get_chats(newer_home.path))
    backup()
    newer_home.hermes.chat("Check the shell works.")
    assert len(old) >= 6 and old.isdisjoint(get_chats(newer_home.path))
    assert restore("all")["empty"]
    assert backup() == [] == status()["notices"]
    assert sum(change["cause"]["action"] == "pruning" for change in log("sessions")) == len(old)
    assert restore("all")["empty"]


def test_a_database_that_hermes_made_anew_and_then_pruned_is_a_loss(newer_home):
    age_chats(newer_home)
    backup()
    for path in newer_home.path.glob("state.db*"):
        path.unlink()
    assert "'skipped': False" in newer_home.python(PRUNE)
    (alert,) = backup()
    assert alert["piece"] == "sessions"


def test_a_job_s_runs_are_no_change_and_its_one_time_prompt_stays_away(newer_home):
    once = "from cron.jobs import *\nprint(create_job('Ring.', 'in 5m', name='once')['id'])"
    once = newer_home.python(once).strip()
    backup()
    newer_home.python(
        f"""
        from cron.jobs import *
        mark_job_run({once!r}, True)
        mark_job_run(load_jobs()[0]["id"], False, "It failed.")
        trigger_job("morning-brief", "And pay the bill.")
        """
    )
    jobs = get_jobs(newer_home.path)
    assert (jobs[0]["failure_streak"], jobs[2]["state"]) == (1, "completed")
    assert [change for change in saved() if change["piece"] == "cron"] == []

    set_jobs(newer_home.path, [jobs[1], jobs[2] | {"last_run_at": "2020-01-01T00:00:00+00:00"}])
    newer_home.python("from cron.jobs import get_due_jobs; get_due_jobs()")
    assert len(get_jobs(newer_home.path)) == 1
    (alert,) = backup()
    assert alert["names"] == ["morning-brief"]
    follow(newer_home.path, alert)
    due = newer_home.python("from cron.jobs import *; print(get_due_jobs(), len(load_jobs()))")
    assert (
        due.strip() == "[] 2" and "pay the bill" not in (newer_home / "cron/jobs.json").read_text()
    )


def test_ark_waits_for_hermes_s_lock_on_a_skill_and_knows_the_curator(newer_home, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_WAIT_SECONDS", 0)
    backup()
    shutil.rmtree(skill := newer_home / "skills/devops/garden-release")
    holding = """
        from tools.skill_manager_tool import _skill_mutation_lock
        with _skill_mutation_lock("garden-release"):
            print("held")
            input()
        from agent.curator import _archive_as_curator
        from tools import skill_usage
        print("free")
        input()
        print(_archive_as_curator(skill_usage, "garden-release"))
    """
    with newer_home.start_python(holding) as hermes:

        def go_on():
            print(file=hermes.stdin, flush=True)
            return hermes.stdout.readline().strip()

        assert hermes.stdout.readline() == "held\n"
        call("restore", "skill:garden-release", "--yes", code=3)
        assert not skill.exists() and go_on() == "free"
        restore("skill:garden-release")
        backup()
        assert go_on() == "True"
    (change,) = [change for change in saved() if change["piece"] == "skills"]
    assert (change["level"], change["cause"]["action"]) == (None, "curator")


def test_ark_knows_hermes_s_credentials_and_its_waiting_work(newer_home):
    listed = newer_home.python(
        """
        import json
        from cron import bot_chat_delivery, delivery_queue
        from gateway.shutdown_flush import flush_pending_to_file
        from hermes_cli.profiles import PROFILE_CREDENTIAL_PATHS
        from hermes_constants import get_hermes_home

        flush_pending_to_file({"telegram:1": "Pay the bill."})
        bot_chat_delivery.defer("a", {"id": "a"}, "Pay the bill.", "default", get_hermes_home())
        delivery_queue.enqueue("a", {"id": "a"}, "Pay the bill.")
        print(json.dumps(sorted(PROFILE_CREDENTIAL_PATHS)))
        """
    )
    unknown = [place for place in json.loads(listed) if not layout.is_secret(place)]
    assert unknown == ["backups", "state-snapshots"]  # Hermes's copies in these are skipped.
    skipped = call("backup", "--dry-run", "--json").json["skipped"]
    waiting = {place.split("-")[0] for place, why in skipped.items() if why == layout.Why.WAITING}
    assert waiting == {"pending_messages/pending", "cron/bot_chat_pending", "cron/deliveries.db"}
