import shutil
import threading
import time

import psutil
import pytest
from apscheduler.triggers.date import DateTrigger

from ark.machine.machine import Machine
from ark.schedule.daemon import Daemon
from ark.schedule.heartbeat import failure_url
from ark.text import DAY, HOUR
from tests.support import homes
from tests.support.inprocess import call


@pytest.fixture
def home(scratch):
    return homes.make_home(scratch.home, profile=False)


def backups(running):
    return running.log.count("The backup of")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cron", "0 0 30 2 *"], "can never fire"),
        (["--every", "0s"], "not a time"),
        (["--every", "1h", "--cron", "@daily"], "not both"),
    ],
)
def test_a_bad_schedule_is_refused_before_anything_changes(ark, scratch, options, cause):
    assert cause in ark("daemon", *options, code=2).stderr
    assert not scratch.ark_dir.exists()


def test_sleep_and_downtime_each_cost_exactly_one_catch_up(ark, home, daemon, clock):
    clock.advance(-20 * HOUR)
    with daemon(env={"TZ": "UTC0"}) as running:
        running.wait("The backup of")
        assert "already running" in ark("daemon", code=1).stderr
        homes.add_chat(home, "before-sleep")
        clock.advance(10 * HOUR)
        running.wait("The backup of", 2)
        running.check_again()
        assert backups(running) == 2
        running.stop()
    status = ark("status", "--json").json
    assert (status["snapshots"], status["scheduler"]["running"]) == (2, False)

    with daemon() as running:  # a restart alone makes nothing due
        running.check_again()
        assert backups(running) == 0
    clock.advance(9 * HOUR)
    with daemon() as running:
        running.wait("The backup of")
        running.check_again()
        assert backups(running) == 1


def test_each_home_gets_checkpoints_and_each_alert_is_told_once(
    ark, home, daemon, configure, listener, tmp_path
):
    other = homes.make_home(tmp_path / "other", profile=False)
    configure(f"""
        homes = ["{home}", "{other}"]
        notify = ["json://{listener.address}/tell", "json://{listener.address}/flaky"]
        heartbeat_url = "http://{listener.address}/beat"
    """)
    listener.refused.add("/flaky")
    with daemon() as running:
        running.wait("The backup of", 2)
        running.until(lambda: ("/beat", b"") in listener.requests)
        homes.set_memory(other, [], "USER.md")
        running.until(listener.messages, step=0.5)
        assert f"The checkpoint of {other} saved" in running.log
        assert backups(running) == 2
        running.until(lambda: "Entry 2 of notify" in running.log)
        assert not [f for f in psutil.Process(running.process.pid).open_files() if ".db" in f.path]
    (message,) = listener.messages()
    assert "ark restore" in message and str(other) in message
    assert not any(entry[:15] in message for entry in homes.USER)

    listener.refused.clear()
    with daemon() as running:
        shutil.rmtree(home / "skills/general/weather")
        ark("backup", "--checkpoint")  # as the plugin does
        running.until(lambda: "weather" in "".join(listener.messages("/flaky")), step=1)
        running.check_again()
        assert listener.address not in running.log
    assert len(listener.messages()) == 2
    assert "weather" in listener.messages()[1]
    assert "".join(listener.messages("/flaky")).count("ark restore") == 2
    status = ark("status", "--json", code=3).json
    assert [(each["home"], each["alerts"]) for each in status["other_homes"]] == [(str(other), 1)]


def test_a_checkpoint_does_not_wait_for_a_long_backup(ark, home, daemon, clock):
    ark("backup")
    with (clock.folder / "sitecustomize.py").open("a") as shim:
        shim.write(
            "if 'backup' in sys.orig_argv and '--checkpoint' not in sys.orig_argv:\n"
            "    time.sleep(600)\n"
        )
    clock.advance(HOUR + 1)
    homes.set_memory(home, [*homes.MEMORY, "The shed key is under the pot."])
    with daemon() as running:
        running.until(lambda: "saved" in running.log, step=0.5)
        assert "The checkpoint of" in running.log
        children = psutil.Process(running.process.pid).children()
        running.stop()
        assert backups(running) == 0
    assert children and not any(child.is_running() for child in children)
    assert "shed key" in ark("cat", "memory").stdout


def test_failing_runs_and_a_dead_scheduler_are_told_and_unhealthy(
    ark, scratch, home, daemon, configure, listener
):
    configure(f'notify = "json://{listener.address}/tell"')
    repository = scratch.ark_dir / "repository"
    with daemon("--every", "10m") as running:
        running.wait("The backup of")
        repository.rename(scratch.user / "unplugged")
        running.until(lambda: "backups failed" in "".join(listener.messages()), step=20)
        status = ark("status", "--json", code=3).json
        assert any("vanished" in reason for reason in status["reasons"])
        running.check_again()
        assert "".join(listener.messages()).count("backups failed") == 1
        assert not repository.exists()

        (scratch.user / "unplugged").rename(repository)
        running.until(lambda: "found no change" in running.log, step=20)
        running.process.kill()
        running.process.wait()
    result = ark("status", "--notify", "--json", code=3).json
    assert [reason[:28] for reason in result["reasons"]] == ["The scheduler is not running"]
    assert "scheduler is not running" in listener.messages()[-1]
    ark("service", "uninstall")
    ark("status")


def test_backups_go_on_while_the_config_is_invalid(ark, home, daemon, clock, configure, listener):
    valid = f'notify = ["json://{listener.address}/tell"]\nexclude = ["workspace"]\n'
    configure(valid)
    with daemon() as running:
        running.wait("The backup of")
        configure('cron = "0 0 31 2 *"')
        running.wait("can never fire")
        homes.add_chat(home, "meanwhile")
        clock.advance(HOUR)
        running.wait("saved", 2)
        running.until(listener.messages, step=0.5)
        assert "config.toml is not valid" in listener.messages()[0]
        assert "prune" not in running.log
        configure(valid + 'cron = "*/5 * * * *"')
        running.wait('Backups run at "*/5 * * * *"')
        clock.advance(300)
        running.wait("The backup of", 3)
        running.wait("The prune of")
    ark("cat", "file:workspace/plan.md", code=1)


def test_a_push_catches_up_and_upkeep_runs_on_each_repository(
    ark, scratch, home, daemon, clock, tmp_path
):
    drive = tmp_path / "drive"
    ark("remote", "add", "usb", drive)
    drive.rename(tmp_path / "away")
    clock.advance(-8 * DAY)
    with daemon() as running:
        running.wait("The push to usb failed")
        assert "saved" in running.log
        (tmp_path / "away").rename(drive)
        clock.advance(61)
        running.wait("The push to usb is done")
        running.until(lambda: running.records("drill"))
        clock.advance(-clock.offset)
        for task in ("prune of usb", "verify of usb", "prune of the main repository"):
            running.wait(f"The {task} is done.\n")
        running.wait("The verify of the main repository is done.\n")
        running.wait("from usb is done.\n")
        status = ark("status", "--json").json
    assert not status["offsite"]  # the drive is a folder on the same disk
    assert status["last_drill"] and status["remotes"][0]["behind"] == 0


def test_a_new_host_name_and_path_keep_one_history(ark, home, daemon, clock, configure, tmp_path):
    configure(f'homes = ["{home}"]')
    with daemon() as running:
        running.wait("The backup of")
    moved = home.rename(tmp_path / "moved")
    ark.env |= {"PRETEND_HOST": "renamed", "HERMES_HOME": moved}
    homes.add_chat(moved, "after-the-move")
    ark("backup")
    ark.env["HERMES_HOME"] = home  # as in a service that was installed before the move
    clock.advance(HOUR + 1)
    with daemon() as running:
        running.wait(f"The backup of {moved} found no change")
    ark.env["HERMES_HOME"] = moved
    status = ark("status", "--json").json
    assert (status["snapshots"], status["forks"], status["other_homes"]) == (2, [], [])


def test_a_home_and_a_remote_may_leave_while_their_jobs_run(
    home, daemon, clock, configure, tmp_path
):
    other, gate = homes.make_home(tmp_path / "other", profile=False), tmp_path / "gate"
    configure(f'homes = ["{home}", "{other}"]')
    call("remote", "add", "usb", tmp_path / "usb")
    gate.mkdir()
    with (clock.folder / "sitecustomize.py").open("a") as shim:
        shim.write(
            f"if 'push' in sys.orig_argv or '--home={other}' in sys.orig_argv:\n"
            f"    open(os.path.join('{gate}', sys.orig_argv[4]), 'w').close()\n"
            f"    while os.path.exists('{gate}'): time.sleep(0.02)\n"
        )
    with daemon() as running:
        running.until(lambda: (gate / "push").exists() and (gate / "backup").exists())
        call("remote", "remove", "usb")
        configure(f'homes = ["{home}"]')
        running.until(lambda: len(running.records("checkpoint")) == 1)
        shutil.rmtree(gate)
        running.wait(f"The backup of {other}")
        running.until(lambda: len(running.records("backup")) == 1 and not running.records("push"))
        running.stop()


def test_the_heartbeat_fails_while_no_copy_leaves_the_machine(
    home, daemon, clock, configure, listener, tmp_path
):
    configure(f'heartbeat_url = "http://{listener.address}/beat"')
    call("remote", "add", "usb", usb := tmp_path / "usb")
    usb.rename(tmp_path / "away")
    with daemon() as running:
        running.until(lambda: listener.requests)
        assert "The push to usb failed" in running.log
        assert {path for path, _ in listener.requests} == {"/beat/fail"}
        (tmp_path / "away").rename(usb)
        clock.advance(61)
        running.until(lambda: listener.requests[-1][0] == "/beat")
        assert "The push to usb is done" in running.log


@pytest.mark.parametrize(
    ("url", "failure"),
    [
        ("https://h.test/1234", "https://h.test/1234/fail"),
        ("https://h.test/key/slug/?create=1", "https://h.test/key/slug/fail?create=1"),
        ("https://k.test/api/push/t", "https://k.test/api/push/t?status=down&msg=No%20copy"),
        (
            "https://k.test/kuma/api/push/t?status=up&msg=OK&ping=",
            "https://k.test/kuma/api/push/t?status=down&msg=No%20copy&ping=",
        ),
    ],
)
def test_each_monitor_gets_a_failure_in_its_own_way(url, failure):
    assert failure_url(url, "No copy") == failure


def test_a_daemon_outlives_the_loss_of_arks_folder_and_tells_of_it(
    ark, scratch, home, daemon, configure, listener, tmp_path
):
    configure(f"""
        repository = "{tmp_path / "main"}"
        notify = ["json://{listener.address}/tell"]
        heartbeat_url = "http://{listener.address}/beat"
    """)
    ark("init")
    with daemon() as running:
        running.until(lambda: listener.requests)
        running.check_again()
        scratch.ark_dir.rename(tmp_path / "gone")
        running.until(lambda: "/beat/fail" in dict(listener.requests), step=0.1)
        running.until(lambda: "key file is gone" in running.log, step=0.1)
        running.until(lambda: "has lost" in "".join(listener.messages()), step=0.1)
        assert "already running" in ark("daemon", code=1).stderr
    assert not (scratch.ark_dir / "repository").exists()


def test_a_stop_just_as_a_task_starts_is_clean(home, monkeypatch):
    crashes, lines, real = [], [], DateTrigger.get_next_fire_time

    def stop_meanwhile(trigger, previous, now):
        """APScheduler asks this after it has started a task, and before it removes it."""
        if previous:
            running.stop()
            time.sleep(0.3)
        return real(trigger, previous, now)

    monkeypatch.setattr(DateTrigger, "get_next_fire_time", stop_meanwhile)
    monkeypatch.setattr(threading, "excepthook", crashes.append)
    with Machine() as machine:
        running = Daemon(machine, None, lines.append)
        running.run()
    assert crashes == [] and lines[-1] == "Stopped."
