import plistlib
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ark.errors import UsageError
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.schedule import service, service_files
from ark.schedule.service_files import Launch
from tests.support import homes
from tests.support.programs import require

HOSTILE = "a b%h$HOME${X}\"q'\\n;é\nExecStartPre=gotcha\\"


@pytest.mark.parametrize("name", ["plain", "with space", HOSTILE])
def test_systemd_reads_any_path_as_a_path(tmp_path, name):
    python = homes.write(tmp_path / name / "python", "#!/bin/sh\n", 0o755)
    launch = Launch([str(python), "-m", "ark"], {"HERMES_HOME": f"/{name}"}, tmp_path, "ark-0")
    unit = homes.write(tmp_path / "ark.service", service_files.systemd_unit(launch))
    command = [require("systemd-analyze"), "verify", "--man=no", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    env = {"SYSTEMD_LOG_LEVEL": "debug"}
    parsed = subprocess.run(command, capture_output=True, text=True, env=env).stdout
    assert f"Environment: HERMES_HOME=/{name}\n" in parsed
    assert "-> ExecStartPre" not in parsed


def test_launchd_and_windows_read_any_path_as_a_path():
    odd = '/a b/<c>&"d"/é'
    launch = Launch([f"{odd}/python", "-m", "ark"], {"ARK_DIR": odd}, Path("/log"), "ark-0")
    agent = plistlib.loads(service_files.launchd_agent(launch, "ark-backup"))
    assert agent["ProgramArguments"] == launch.command
    assert agent["EnvironmentVariables"] == {"ARK_DIR": odd}
    task = ElementTree.fromstring(service_files.windows_task(launch, "PC\\a&b"))
    assert (
        task.findtext(".//{*}Arguments") == '-m ark "--env=ARK_DIR=/a b/<c>&\\"d\\"/é" --log=/log'
    )
    assert task.findtext(".//{*}UserId") == "PC\\a&b"
    # The trigger that brings a dead daemon back must never end, nor start a second one.
    repetition = task.find(".//{*}TimeTrigger/{*}Repetition")
    assert [(each.tag.partition("}")[2], each.text) for each in repetition] == [
        ("Interval", "PT5M")
    ]
    assert task.findtext(".//{*}MultipleInstancesPolicy") == "IgnoreNew"
    with pytest.raises(UsageError, match="cannot name it"):
        service_files.windows_task(Launch(["C:\\%TEMP%\\python"], {}, Path("/log"), ""), "me")


@pytest.mark.parametrize(
    ("manager", "program", "start", "stop"),
    [
        (service.Launchd, "launchctl", "bootstrap gui/", "bootout gui/"),
        (service.WindowsTask, "schtasks", "/Run /TN ark-backup", "/Delete /F /TN ark-backup"),
    ],
)
def test_other_systems_are_asked_to_start_and_stop_it(
    scratch, tmp_path, monkeypatch, manager, program, start, stop
):
    homes.make_home(scratch.home)
    homes.write(tmp_path / program, f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n', 0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(service, "manager", manager)
    monkeypatch.setattr(service, "START_SECONDS", 0)
    with Machine() as machine:
        file = service.install(machine).file
        assert service.install(machine).file == file
    assert start in (tmp_path / "calls").read_text().splitlines()[-1]
    assert service.uninstall(ArkFolder.find()) == file and not file.exists()
    assert stop in (tmp_path / "calls").read_text().splitlines()[-1]


def test_the_service_runs_until_it_is_uninstalled(ark, scratch, systemctl):
    homes.make_home(scratch.home)
    foreign = homes.write(scratch.user / ".config/systemd/user/ark.service", "# a game server\n")
    installed = ark("service", "install", "--json", env={"ARK_PASSPHRASE": "hunter2"}).json
    assert "hunter2" not in Path(installed["file"]).read_text()
    assert ark("service", "status", "--json").json["running"]
    homes.write(scratch.ark_dir / "config.toml", "broken")
    ark("service", "uninstall")
    assert list(foreign.parent.iterdir()) == [foreign]
    assert foreign.read_text() == "# a game server\n"
    assert "Stopped." in (systemctl / "journal").read_text()
    assert not ark("service", "status", "--json").json["running"]


@pytest.mark.skipif(sys.platform != "linux", reason="every Mac has launchd")
def test_without_a_service_manager_it_says_what_to_do(ark, scratch, systemctl, tmp_path):
    homes.make_home(scratch.home)
    assert "ark daemon" in ark("service", "install", code=1, env={"PATH": tmp_path}).stderr
    (systemctl / "refuse-show-environment").touch()
    assert "enable-linger" in ark("service", "install", code=1).stderr
    shutil.move(systemctl / "refuse-show-environment", systemctl / "refuse-enable")
    assert "Failed to connect" in ark("service", "install", code=1).stderr
    assert not list(scratch.user.rglob("*.service"))
