"""The API for programs that embed Hermes.

Each call runs Ark in a child process. Reading state.db in the process that runs Hermes would
drop Hermes's SQLite locks, and that loses messages.
"""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ark import processes
from ark.errors import ArkError, NoRepository, UsageError
from ark.machine.inherited import Inherited, inherit
from ark.repository import passphrases
from ark.results import Alert, AlertResult, BackupResult, Entry, RestoreResult, Snapshot
from ark.text import inert

_log = logging.getLogger("ark")
_NO_MATTER_OF_SETTINGS = ("plan_changed", "busy")  # codes of errors
_SECRETS = ("ARK_PASSPHRASE", "ARK_PASSPHRASE_FILE", "ARK_PASSPHRASE_COMMAND")
_IGNORING = (
    "Ark ignores {} in this program's environment, which the agent can write to through .env."
    " Give what you trust to ark.open(env=...)."
)


class Failed(ArkError):
    """A call failed. `code` and `exit_code` are the same as on the command line."""

    def __init__(self, code: str, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.code, self.exit_code = code, exit_code


class Backup(msgspec.Struct, frozen=True):
    snapshot: str
    unchanged: bool
    stored_bytes: int
    alerts: list[Alert]
    problems: list[str]


class Status(msgspec.Struct, frozen=True):
    healthy: bool
    reasons: list[str]  # why the home is not protected
    alerts: list[AlertResult]
    notices: list[AlertResult]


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
    """A home and its backups. Call `open` to get an instance."""

    _environment: Mapping[str, str] = field(repr=False)

    def _run(self, command: str, *arguments: str) -> dict[str, Any]:
        inherited = inherit(self._environment.get("HERMES_HOME"))
        done = processes.run(
            [*processes.ark_command(), command, "--json", *arguments],
            {**inherited.environment, **self._environment},
        )
        try:
            answer: dict[str, Any] = json.loads(done.stdout)
        except ValueError:
            said = done.said[-500:]
            raise Failed("failed", f"Ark stopped without an answer. {said}", 1) from None
        if error := answer.get("error"):
            hint = [] if error["code"] in _NO_MATTER_OF_SETTINGS else self._ignoring(inherited)
            raise Failed(error["code"], " ".join([error["message"], *hint]), done.code)
        return answer

    def _ignored(self, inherited: Inherited) -> list[str]:
        return [name for name in inherited.withheld if name not in self._environment]

    def _ignoring(self, inherited: Inherited) -> list[str]:
        """A sentence on the settings in os.environ that do not reach Ark, if there are any."""
        names = ", ".join(map(inert, self._ignored(inherited)))
        return [_IGNORING.format(names)] if names else []

    def _finds_repository(self) -> bool:
        try:
            self._run("list")
        except Failed as failure:
            return failure.code != NoRepository.code
        return True

    def backup(self, *, label: str | None = None, checkpoint: bool = False) -> Backup:
        options = [] if label is None else [f"--label={label}"]
        answer = self._run("backup", *options, *(["--checkpoint"] if checkpoint else []))
        done = msgspec.convert(answer, BackupResult)
        alerts = [Alert(alert.id, alert.message, alert.restore) for alert in done.alerts]
        problems = [problem.message for problem in done.problems]
        return Backup(answer["snapshot"], done.unchanged, done.stored_bytes, alerts, problems)

    def status(self) -> Status:
        """Say whether the home is protected. Notices leave it healthy."""
        return msgspec.convert(self._run("status"), Status)

    def snapshots(self) -> list[Snapshot]:
        """List the home's snapshots, newest first."""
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
        plan = msgspec.convert(self._run("restore", "--dry-run", *arguments), RestoreResult).plan
        return Plan(plan.id, plan.empty, plan.entries, plan.notes, arguments)

    def apply(self, plan: Plan) -> Restore:
        """Fails with the code "plan_changed" if it would no longer do what the plan says."""
        answer = self._run("restore", "--yes", f"--plan={plan.id}", *plan.arguments)
        done = msgspec.convert(answer, RestoreResult)
        return Restore(done.applied, done.safety_snapshot, [p.message for p in done.problems])


def open(
    home: str | os.PathLike[str] | None = None,
    *,
    repository: str | os.PathLike[str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    passphrase: str | None = None,
    create: bool = False,
    env: Mapping[str, str] | None = None,
) -> Ark:
    """What is not given comes from config.toml, and from the variables that .env has not set.

    With `create`, the repository is created if there is none, and joined if there is.
    `env` holds further variables for Ark, and is trusted.
    """
    given = {"HERMES_HOME": home, "ARK_REPOSITORY": repository, "ARK_DIR": folder}
    environment = dict(env or {})
    environment |= {name: os.fspath(value) for name, value in given.items() if value is not None}
    opened = Ark(environment | ({"ARK_PASSPHRASE": passphrase} if passphrase else {}))

    inherited = inherit(environment.get("HERMES_HOME"))
    ignoring = opened._ignoring(inherited)
    for sentence in ignoring:
        _log.warning(sentence)
    passed = {**inherited.environment, **opened._environment}
    secret_withheld = {*_SECRETS} & {*inherited.withheld} and not any(map(passed.get, _SECRETS))
    secret = passed.get("ARK_PASSPHRASE")
    weak = bool(secret and passphrases.is_weak(secret))
    misled = {"ARK_DIR", "ARK_REPOSITORY"} & {*opened._ignored(inherited)}
    if create:
        if passphrase == "" and not opened._finds_repository():
            raise _refusal("The passphrase is empty. Give one, or None to get a recovery key.")
        if secret_withheld and not opened._finds_repository():
            raise _refusal(
                "No repository was created, since your passphrase would not open it."
                f" {' '.join(ignoring)}"
            )
        _create(opened, weak=weak)
    elif (misled or secret_withheld or weak) and not opened._finds_repository():
        # The first backup would start a new history in the default place, with that passphrase.
        if misled or secret_withheld:
            raise _refusal(" ".join(["No repository was found.", *ignoring]))
        _log.warning(passphrases.WEAK)
    return opened


def _refusal(message: str) -> Failed:
    return Failed(UsageError.code, message, UsageError.exit_code)


def _create(opened: Ark, *, weak: bool) -> None:
    """The child's warnings reach nobody, so those about the new secret are logged here."""
    answer = opened._run("init")
    if answer["created"] and weak:
        _log.warning(passphrases.WEAK)
    if answer["created"] and (file := answer["recovery_key_file"]):
        _log.warning("The recovery key is in %s. Keep a copy off this machine.", file)
