"""The API for programs that embed Hermes.

Each call runs Ark in a child process. Reading state.db in the process that runs Hermes would
drop Hermes's SQLite locks, and that loses messages.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from ark.errors import ArkError


class Failed(ArkError):
    """`code` and `exit_code` are those of the command line."""

    def __init__(self, code: str, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.code, self.exit_code = code, exit_code


class Alert(msgspec.Struct, frozen=True):
    id: str
    message: str
    restore: str  # the piece to pass to `plan_restore`


class Backup(msgspec.Struct, frozen=True):
    snapshot: str
    unchanged: bool
    stored_bytes: int
    alerts: list[Alert]
    problems: list[str]


class Snapshot(msgspec.Struct, frozen=True):
    id: str
    time: datetime
    kind: str
    label: str | None


class Entry(msgspec.Struct, frozen=True):
    profile: str | None
    piece: str
    action: str  # restore, replace, remove or keep
    name: str
    detail: str


class Plan(msgspec.Struct, frozen=True):
    id: str
    empty: bool
    entries: list[Entry]
    notes: list[str]
    arguments: list[str]


class Restore(msgspec.Struct, frozen=True):
    applied: bool
    safety_snapshot: str | None
    problems: list[str]


@dataclass(frozen=True)
class Ark:
    """Made by `open`."""

    _environment: Mapping[str, str] = field(repr=False)

    def _run(self, command: str, *arguments: str) -> dict[str, Any]:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "ark", command, "--json", *arguments],
            env={**os.environ, **self._environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        try:
            answer: dict[str, Any] = json.loads(done.stdout)
        except ValueError:
            said = done.stderr.decode(errors="replace")[-500:]
            raise Failed("failed", f"Ark stopped without an answer. {said}", 1) from None
        if error := answer.get("error"):
            raise Failed(error["code"], error["message"], done.returncode)
        return answer | {"problems": [problem["message"] for problem in answer.get("problems", ())]}

    def backup(self, *, label: str | None = None, checkpoint: bool = False) -> Backup:
        options = [f"--label={label}"] * (label is not None) + ["--checkpoint"] * checkpoint
        return msgspec.convert(self._run("backup", *options), Backup)

    def snapshots(self) -> list[Snapshot]:
        """Newest first."""
        return msgspec.convert(self._run("list")["snapshots"], list[Snapshot])

    def plan_restore(
        self,
        piece: str,
        snapshot: str | None = None,
        *,
        exact: bool = False,
        match: str | None = None,
    ) -> Plan:
        options = ["--exact"] * exact + [f"--match={match}"] * (match is not None)
        arguments = [*options, "--", piece, *filter(None, [snapshot])]
        plan = self._run("restore", "--dry-run", *arguments)["plan"]
        return msgspec.convert(plan | {"arguments": arguments}, Plan)

    def apply(self, plan: Plan) -> Restore:
        """Fails with the code "plan_changed" if it would no longer do what the plan says."""
        answer = self._run("restore", "--yes", f"--plan={plan.id}", *plan.arguments)
        return msgspec.convert(answer, Restore)


def open(
    home: str | os.PathLike[str] | None = None,
    *,
    repository: str | os.PathLike[str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    passphrase: str | None = None,
    create: bool = False,
) -> Ark:
    """What is not given comes from the environment and config.toml, as on the command line.

    With `create`, the repository is created if there is none, and joined if there is.
    """
    given = {"HERMES_HOME": home, "ARK_REPOSITORY": repository, "ARK_DIR": folder}
    environment = {name: os.fspath(value) for name, value in given.items() if value is not None}
    opened = Ark(environment | ({"ARK_PASSPHRASE": passphrase} if passphrase else {}))
    if create:
        opened._run("init")
    return opened
