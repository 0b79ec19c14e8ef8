"""The API for programs that embed Hermes.

Each call runs Ark in a child process. Reading state.db in the process that runs Hermes would
drop Hermes's SQLite locks, and that loses messages.
"""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict, Unpack, cast

import msgspec

from ark import processes
from ark.copies.push import Pushed
from ark.errors import ArkError, Busy, Conflicting, NoRepository, PlanChanged, UsageError
from ark.hermes.threeway import Prefer
from ark.machine.inherited import Inherited, inherit
from ark.repository import passphrases
from ark.results import (
    Alert,
    AlertResult,
    BackupResult,
    ConflictResult,
    DiffResult,
    Entry,
    LogResult,
    PlanResult,
    ProblemResult,
    RestoreResult,
    Snapshot,
    VerifyResult,
)
from ark.schedule.jobs import Job, JobResult, Step
from ark.search.query import Area
from ark.search.run import FindResult
from ark.status import report
from ark.status.at_risk import AtRisk
from ark.text import inert

_POLL_SECONDS = 0.1
_FINISHED = (0, 3)  # These exit codes mean that a command did its work.
_log = logging.getLogger("ark")
_NO_MATTER_OF_SETTINGS = (PlanChanged.code, Conflicting.code, Busy.code)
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


class Status(report.Status, frozen=True, kw_only=True):
    alerts: list[AlertResult]
    notices: list[AlertResult]
    problems: list[ProblemResult]  # of the last backup
    at_risk: AtRisk  # what a dead disk would lose


class Plan(msgspec.Struct, frozen=True):
    id: str
    empty: bool
    entries: list[Entry]
    notes: list[str]
    arguments: list[str]
    command: str = "restore"
    conflicts: list[ConflictResult] = []


class Restore(msgspec.Struct, frozen=True):
    applied: bool
    safety_snapshot: str | None
    problems: list[str]
    notes: list[str] = []


class CallOptions(TypedDict, total=False):
    """Every call takes these. They default to the ones that were given to `open`."""

    timeout: float | None  # in seconds
    progress: Callable[[Step], object] | None


class RevertOptions(CallOptions, total=False):
    """What a revert and its plan take, beside the changes."""

    chat: str | None  # all that this chat changed
    update: bool  # all that the last update of Hermes changed
    match: str | None  # only the parts that hold this text
    prefer: Prefer | None  # the side that wins a conflict


def _options(**values: object) -> list[str]:
    """Spell keyword arguments as the command line's options. A value is never taken for one."""
    given = {name: value for name, value in values.items() if value is not None}
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in given.items()
        if value is not False
    ]


def _revert_call(changes: Sequence[str], options: RevertOptions) -> tuple[list[str], CallOptions]:
    """Return the command's arguments, and the options that are not a revert's own."""
    own = RevertOptions.__optional_keys__ - CallOptions.__optional_keys__
    given = {name: value for name, value in options.items() if name in own}
    others = {name: value for name, value in options.items() if name not in own}
    return [*_options(**given), "--", *changes], cast(CallOptions, others)


def _follow(job: Job, call: CallOptions) -> JobResult:
    """Wait for the job, and call `progress` in this thread. The job never outlives the call."""
    timeout, progress, shown = call.get("timeout"), call.get("progress"), None
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    try:
        while not job.ends_within(_POLL_SECONDS):
            if time.monotonic() >= deadline:
                job.interrupt()
                if job.code in _FINISHED:  # It got through after all, so its answer is the truth.
                    break
                raise Failed("timeout", f"Ark was interrupted after {timeout:g} seconds.", 130)
            if progress and (step := job.step) and step is not shown:
                progress(shown := step)
    finally:
        job.interrupt()
    return job.result()


@dataclass(frozen=True)
class Ark:
    """A home and its backups. Call `open` to get an instance."""

    _environment: Mapping[str, str] = field(repr=False)
    _defaults: CallOptions = field(default_factory=CallOptions, repr=False)

    def _run(
        self,
        command: str,
        arguments: Sequence[str] = (),
        call: CallOptions | None = None,
        *,
        despite: str = "",
    ) -> dict[str, Any]:
        """An error whose code is `despite` is not raised."""
        if unknown := (call or {}).keys() - CallOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        inherited = inherit(self._environment.get("HERMES_HOME"))
        environment = {**inherited.environment, **self._environment, "ARK_PROGRESS": "json"}
        job = Job([*processes.ark_command(), command, "--json", *arguments], environment)
        done = _follow(job, self._defaults | (call or CallOptions()))
        if not done.value:
            raise Failed("failed", f"Ark stopped without an answer. {done.error}", 1)
        if (error := done.value.get("error")) and error["code"] != despite:
            hint = [] if error["code"] in _NO_MATTER_OF_SETTINGS else self._ignoring(inherited)
            raise Failed(error["code"], " ".join([error["message"], *hint]), done.code or 1)
        return done.value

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

    def backup(
        self, *, label: str | None = None, checkpoint: bool = False, **call: Unpack[CallOptions]
    ) -> Backup:
        answer = self._run("backup", _options(label=label, checkpoint=bool(checkpoint)), call)
        done = msgspec.convert(answer, BackupResult)
        alerts = [Alert(alert.id, alert.message, alert.restore) for alert in done.alerts]
        problems = [problem.message for problem in done.problems]
        return Backup(answer["snapshot"], done.unchanged, done.stored_bytes, alerts, problems)

    def status(self, **call: Unpack[CallOptions]) -> Status:
        """Say whether the home is protected. Notices leave it healthy."""
        return msgspec.convert(self._run("status", (), call), Status)

    def snapshots(self, **call: Unpack[CallOptions]) -> list[Snapshot]:
        """List the home's snapshots, newest first."""
        return msgspec.convert(self._run("list", (), call)["snapshots"], list[Snapshot])

    def log(
        self,
        piece: str = "all",
        *,
        since: str | datetime | None = None,
        chat: str | None = None,
        limit: int | None = None,
        profile: str | None = None,
        reveal: bool = False,
        **call: Unpack[CallOptions],
    ) -> LogResult:
        """List what changed, when and by whom."""
        when = since.isoformat(timespec="seconds") if isinstance(since, datetime) else since
        options = _options(since=when, chat=chat, limit=limit, profile=profile, reveal=reveal)
        return msgspec.convert(self._run("log", [*options, "--", piece], call), LogResult)

    def diff(
        self,
        first: str | None = None,
        second: str | None = None,
        *,
        piece: str = "all",
        profile: str | None = None,
        reveal: bool = False,
        **call: Unpack[CallOptions],
    ) -> DiffResult:
        """Compare a snapshot, by default the newest, with another or with the live home."""
        options = _options(piece=piece, profile=profile, reveal=reveal)
        arguments = [*options, "--", *filter(None, [first or "latest" * bool(second), second])]
        return msgspec.convert(self._run("diff", arguments, call), DiffResult)

    def find(
        self,
        text: str | None = None,
        *,
        area: Area | None = None,
        name: str | None = None,
        limit: int | None = None,
        thorough: bool = False,
        trace: bool = False,
        profile: str | None = None,
        reveal: bool = False,
        **call: Unpack[CallOptions],
    ) -> FindResult:
        """Search all that the backups hold, or only the brain, the chats or the files."""
        options = _options(name=name, limit=limit, thorough=thorough, profile=profile)
        options += _options(reveal=reveal, trace=trace, **{"in": area})
        arguments = options if text is None else [*options, "--", text]
        return msgspec.convert(self._run("find", arguments, call), FindResult)

    def plan_restore(
        self,
        piece: str,
        snapshot: str | None = None,
        *,
        exact: bool = False,
        match: str | None = None,
        **call: Unpack[CallOptions],
    ) -> Plan:
        options = _options(exact=bool(exact), match=match)
        return self._plan("restore", [*options, "--", piece, *filter(None, [snapshot])], call)

    def plan_revert(self, *changes: str, **options: Unpack[RevertOptions]) -> Plan:
        """A plan with `conflicts` cannot be applied unless `prefer` has chosen a side."""
        return self._plan("revert", *_revert_call(changes, options))

    def plan_undo(self, *, profile: str | None = None, **call: Unpack[CallOptions]) -> Plan:
        return self._plan("undo", _options(profile=profile), call)

    def _plan(self, command: str, arguments: list[str], call: CallOptions) -> Plan:
        answer = self._run(command, ["--dry-run", *arguments], call, despite=Conflicting.code)
        plan = msgspec.convert(answer["plan"], PlanResult)
        shown = plan.empty, plan.entries, plan.notes
        return Plan(plan.id, *shown, arguments, command, plan.conflicts)

    def apply(self, plan: Plan, **call: Unpack[CallOptions]) -> Restore:
        """Fails with the code "plan_changed" if it would no longer do what the plan says."""
        return self._carry_out(plan.command, [f"--plan={plan.id}", *plan.arguments], call)

    def revert(self, *changes: str, **options: Unpack[RevertOptions]) -> Restore:
        """Take changes back at once, and keep all that came after."""
        return self._carry_out("revert", *_revert_call(changes, options))

    def undo(self, *, profile: str | None = None, **call: Unpack[CallOptions]) -> Restore:
        """Take back the last restore or revert at once."""
        return self._carry_out("undo", _options(profile=profile), call)

    def _carry_out(self, command: str, arguments: list[str], call: CallOptions) -> Restore:
        done = msgspec.convert(self._run(command, ["--yes", *arguments], call), RestoreResult)
        problems = [problem.message for problem in done.problems]
        return Restore(done.applied, done.safety_snapshot, problems, done.notes)

    def verify(
        self, remote: str | None = None, *, quick: bool = False, **call: Unpack[CallOptions]
    ) -> VerifyResult:
        """Check the main repository or a remote. Damage does not raise, so look at `ok`."""
        answer = self._run("verify", _options(remote=remote, quick=quick), call)
        return msgspec.convert(answer, VerifyResult)

    def push(self, remote: str | None = None, **call: Unpack[CallOptions]) -> list[Pushed]:
        """Push to one remote or to all. One that fails does not raise, so look at its `error`."""
        answer = self._run("push", _options(remote=remote), call)
        return msgspec.convert(answer["pushed"], list[Pushed])


def open(
    home: str | os.PathLike[str] | None = None,
    *,
    repository: str | os.PathLike[str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    passphrase: str | None = None,
    create: bool = False,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    progress: Callable[[Step], object] | None = None,
) -> Ark:
    """What is not given comes from config.toml, and from the variables that .env has not set.

    With `create`, the repository is created if there is none, and joined if there is.
    `env` holds further variables for Ark, and is trusted. `timeout` and `progress` apply to each
    call that is not given its own.
    """
    given = {"HERMES_HOME": home, "ARK_REPOSITORY": repository, "ARK_DIR": folder}
    environment = dict(env or {})
    environment |= {name: os.fspath(value) for name, value in given.items() if value is not None}
    secret_given = {"ARK_PASSPHRASE": passphrase} if passphrase else {}
    opened = Ark(environment | secret_given, CallOptions(timeout=timeout, progress=progress))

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
