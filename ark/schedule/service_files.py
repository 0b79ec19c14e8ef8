"""The service's definition for systemd, launchd and Windows. Paths in it stay plain text."""

from __future__ import annotations

import plistlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

import msgspec

from ark import processes
from ark.errors import UsageError
from ark.text import inert

DESCRIPTION = "Ark: backups of Hermes"


class Launch(msgspec.Struct, frozen=True):
    command: Sequence[str]
    environment: Mapping[str, str]  # never a secret
    log: Path  # where the system keeps no journal
    mark: str  # tells this Ark folder's service from any other

    @property
    def texts(self) -> list[str]:
        return [*self.command, *self.environment.values(), str(self.log)]


def systemd_unit(launch: Launch) -> bytes:
    _refuse(launch, "[\ud800-\udfff]", "is not UTF-8")
    command = list(launch.command)
    if not re.fullmatch(r"[\w/ .+@-]+", command[0]):
        # systemd takes no quote or backslash in a program's own path, however it is escaped.
        command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    words = " ".join(_quoted(word.replace("$", "$$")) for word in command)
    settings = (f"Environment={_quoted(f'{n}={v}')}" for n, v in launch.environment.items())
    lines = [
        f"# Written by `ark service install` ({launch.mark})",
        "[Unit]",
        f"Description={DESCRIPTION}",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f"ExecStart={words}",
        *settings,
        "Restart=on-failure",
        "RestartSec=30",
        "KillMode=mixed",  # the daemon ends its own children
        "TimeoutStopSec=30",
        "UMask=0077",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines).encode() + b"\n"


def _quoted(word: str) -> str:
    word = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + re.sub("[\x00-\x1f\x7f]", lambda found: f"\\x{ord(found[0]):02x}", word) + '"'


def launchd_agent(launch: Launch, label: str) -> bytes:
    _refuse(launch, "[\x00-\x1f\ud800-\udfff]", "holds a control character or is not UTF-8")
    return plistlib.dumps(
        {
            "Label": label,
            "Comment": launch.mark,
            "ProgramArguments": list(launch.command),
            "EnvironmentVariables": dict(launch.environment),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
            "Umask": 0o077,
            "StandardOutPath": str(launch.log),
            "StandardErrorPath": str(launch.log),
        }
    )


def windows_task(launch: Launch, user: str) -> bytes:
    """A task has neither an environment nor a log, so the daemon takes both as options.

    RestartOnFailure covers only a task that could not start. A daemon that has died comes back by
    the repeating trigger, which does nothing while it runs.
    """
    _refuse(launch, "[\x00-\x1f\ud800-\udfff%]", "holds a control character or %")
    options = [f"--env={name}={value}" for name, value in launch.environment.items()]
    arguments = processes.windows_command_line(
        [*launch.command[1:], *options, f"--log={launch.log}"]
    )
    return f"""\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{DESCRIPTION} ({launch.mark})</Description></RegistrationInfo>
  <Triggers>
    <LogonTrigger><UserId>{escape(user)}</UserId></LogonTrigger>
    <TimeTrigger>
      <Repetition><Interval>PT5M</Interval></Repetition>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="User">
      <UserId>{escape(user)}</UserId>
      <LogonType>InteractiveToken</LogonType>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <RestartOnFailure><Interval>PT1M</Interval><Count>255</Count></RestartOnFailure>
  </Settings>
  <Actions Context="User">
    <Exec>
      <Command>"{escape(launch.command[0])}"</Command>
      <Arguments>{escape(arguments)}</Arguments>
    </Exec>
  </Actions>
</Task>
""".encode("utf-16")


def _refuse(launch: Launch, pattern: str, fault: str) -> None:
    for text in launch.texts:
        if re.search(pattern, text):
            raise UsageError(
                f"{inert(text)} {fault}, so this system's services cannot name it."
                " Move it, or run `ark daemon` yourself."
            )
