"""What commands answer. A struct here is printed as JSON, and is what the API hands back.

Programs depend on every field's name. Add fields freely, but never rename or remove one. Results
that the library already returns as structs, such as `Pushed`, are printed as they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from ark.backup.large_files import LargeFile
from ark.hermes.kinds import is_plain, split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.selector import restore_command
from ark.history.alerts import command_for
from ark.repository import model
from ark.repository.model import PieceKey, kind_name_of, profile_of
from ark.repository.problems import ProblemResult as ProblemResult
from ark.text import iso

if TYPE_CHECKING:
    from ark.history.diff import Difference
    from ark.history.lost import Losses
    from ark.repository.ledger import Saved
    from ark.restore.model import RestorePlan


class Alert(msgspec.Struct, frozen=True):
    id: str
    message: str
    restore: str  # the piece to pass to `plan_restore`


class AlertResult(Alert, frozen=True):
    time: str
    profile: str | None
    piece: str
    reason: str
    names: list[str]
    command: str
    before: str | None
    new: bool | msgspec.UnsetType = msgspec.UNSET  # Only a backup says this.

    @classmethod
    def of(cls, alert: model.Alert) -> AlertResult:
        (profile, piece), command = _parts(alert.piece), command_for(alert)
        facts = alert.reason, list(alert.names), command, alert.before or None
        return cls(alert.id, alert.message, alert.restore, iso(alert.time), profile, piece, *facts)


class Snapshot(msgspec.Struct, frozen=True):
    id: str
    time: datetime
    kind: str
    label: str | None


class SnapshotResult(Snapshot, frozen=True):
    labels: list[str]
    pinned: bool
    parent: str | None
    host: str
    complete: bool
    size: int
    stored_bytes: int
    counts: Mapping[PieceKey, int]
    alerts: int
    summary: str | None = None  # what it changed. Only a list says this.

    @classmethod
    def of(cls, saved: Saved, summary: str | None = None) -> SnapshotResult:
        it, labels = saved.snapshot, [label.label for label in saved.labels]
        brief = it.id, datetime.fromtimestamp(int(it.time), UTC), it.kind, saved.label
        state = saved.pinned, it.parent or None, it.host, it.scope is None
        sizes = it.size, it.stored_bytes, it.counts, len(it.alerts)
        return cls(*brief, labels, *state, *sizes, summary)


class Entry(msgspec.Struct, frozen=True):
    profile: str | None
    piece: str
    action: str  # restore, replace, remove or keep
    name: str
    detail: str
    diff: list[str] = []
    command: str | None = None  # that does what the plan leaves undone


class ConflictResult(msgspec.Struct, frozen=True):
    profile: str | None
    piece: str
    name: str
    part: str
    earlier: str
    later: str


class PlanResult(msgspec.Struct, frozen=True):
    id: str
    piece: str
    empty: bool
    sources: list[dict[str, str]]
    entries: list[Entry]
    notes: list[str]
    older: list[dict[str, str]]
    conflicts: list[ConflictResult] = []

    @classmethod
    def of(cls, plan: RestorePlan) -> PlanResult:
        sources = [
            {"snapshot": s.snapshot, "time": iso(s.time), "why": s.why} for s in plan.sources
        ]
        entries = [
            Entry(*_parts(x.piece), x.action, x.name, x.detail, x.diff, x.command or None)
            for x in plan.lines
        ]
        older = [{"time": iso(o.time), "text": o.text, "command": o.command} for o in plan.older]
        conflicts = [
            ConflictResult(*_parts(c.piece), c.name, c.part, c.earlier, c.later)
            for c in plan.conflicts
        ]
        return cls(
            plan.id, plan.selector, plan.is_empty, sources, entries, plan.notes, older, conflicts
        )


class ChangeResult(msgspec.Struct, frozen=True):
    profile: str | None
    piece: str
    change: str
    name: str
    detail: str
    lines: list[str]

    @classmethod
    def all(cls, changes: Iterable[Difference]) -> list[ChangeResult]:
        return [cls(*_parts(c.piece), c.change, c.name, c.detail, c.lines) for c in changes]


class CauseResult(msgspec.Struct, frozen=True):
    by: str = "unknown"
    chat: str | None = None
    tool: str | None = None
    profile: str | None = None
    action: str | None = None
    chat_title: str | None = None  # Only the log says this, of a chat that the newest snapshot has.


class LoggedChange(ChangeResult, frozen=True):
    id: str | None  # What only a comparison of snapshots shows has none.
    level: str | None
    cause: CauseResult
    key: str | None = None  # the item's own id, such as a chat's; of plain files, their top folder
    parent: str | None = None  # the snapshot from before. The changes of the first have none.
    files: int | None = None  # how many plain files the change covers, in all its rows together
    revertible: bool = False  # The history holds what a revert of it needs.
    reverted: bool = False  # A revert or restore has taken it back. Only the log says this.

    @classmethod
    def of(
        cls,
        told: Difference,
        change: model.Change | None,
        chat_title: str | None = None,
        *,
        reverted: bool = False,
    ) -> LoggedChange:
        fields = *_parts(told.piece), told.change, told.name, told.detail, told.lines
        if change is None:
            return cls(*fields, None, None, CauseResult())
        it = change.cause
        facts = (fact or None for fact in (it.chat, it.tool, it.profile, it.action, chat_title))
        item = (change.old or change.new) if is_plain(change.piece) else None
        about = change.key or change.new_key, change.parent or None, item.size if item else None
        cause, revertible = CauseResult(it.by, *facts), _is_revertible(change)
        return cls(*fields, change.short_id, change.level, cause, *about, revertible, reverted)


def _is_revertible(change: model.Change) -> bool:
    """A revert never removes a chat, a profile or a plain file, nor takes back an edit of one."""
    kind = split_piece(change.piece)[1]
    if kind is SESSIONS:
        return bool((old := change.old) and (old.node or not change.new_key))
    return bool(kind) or change.verb == "removed" or change.reason in ("gutted", "cut")


class LoggedVersion(msgspec.Struct, frozen=True):
    snapshot: str
    time: str
    changes: list[LoggedChange]


class LogResult(msgspec.Struct, frozen=True):
    versions: list[LoggedVersion]  # newest first
    more: bool  # There are older ones beyond the limit.
    complete: bool  # No part of the history that it needed was damaged or withheld.
    problems: list[ProblemResult] = []  # what was


class DiffResult(msgspec.Struct, frozen=True, rename={"first": "from", "second": "to"}):
    first: str
    second: str | None  # None stands for the live home.
    changes: list[ChangeResult]
    problems: list[ProblemResult]  # what could not be read in the live home
    shrunk: list[ChangeResult] = []  # those changes in which a chat or file stayed and lost content


class DamagedObject(msgspec.Struct, frozen=True):
    name: str
    message: str


class AffectedSnapshot(msgspec.Struct, frozen=True):
    snapshot: str
    time: str
    home: str
    pieces: list[str]
    paths: list[str]


class DamageResult(msgspec.Struct, frozen=True):
    ok: bool
    damage: str | None  # in one sentence
    snapshots: int  # This and the next count what was checked.
    chunks: int
    lost_chunks: int
    objects: list[DamagedObject]
    affected: list[AffectedSnapshot]
    missing_snapshots: list[str]


class VerifyResult(DamageResult, frozen=True):
    remote: str | None
    url: str
    mode: str
    read_bytes: int


class LostResult(msgspec.Struct, frozen=True):
    profile: str | None
    piece: str
    key: str
    name: str
    how: str
    time: str
    snapshot: str  # the last one that had it
    restore: str
    command: str
    change: str
    text: str | None = None  # all of a memory entry, whose name is only its start

    @classmethod
    def of(cls, change: model.Change, losses: Losses) -> LostResult:
        arguments = losses.arguments(change)
        what = change.key, change.name, losses.how(change), iso(change.time), change.parent
        how = arguments[0], restore_command(*arguments), change.short_id
        kind = split_piece(change.piece)[1]
        entry = change.old if kind and kind.named_by_text else None
        return cls(*_parts(change.piece), *what, *how, (entry.text or None) if entry else None)


class HomeResult(msgspec.Struct, frozen=True):
    id: str
    name: str
    host: str
    path: str
    snapshots: int
    newest: str  # the time of its newest snapshot
    snapshot: str  # the id of that snapshot
    size: int  # of the home's files in that snapshot
    this_machine: bool  # This machine backs it up.

    @classmethod
    def of(cls, newest: model.Snapshot, snapshots: int, this_machine: bool) -> HomeResult:
        where = newest.home, newest.home_name, newest.host, newest.path
        return cls(*where, snapshots, iso(newest.time), newest.id, newest.size, this_machine)


class BackupResult(msgspec.Struct, frozen=True):
    snapshot: str | None  # A dry run has none.
    unchanged: bool
    stored_bytes: int
    home: str
    alerts: list[AlertResult]
    problems: list[ProblemResult]
    warnings: list[str]
    # These are `Pushed`, which a backup with no remote does not load.
    pushed: Sequence[Any] | msgspec.UnsetType = msgspec.UNSET
    notices: list[AlertResult] = []
    large_files: list[LargeFile] = []


class PreviewResult(msgspec.Struct, frozen=True):
    """What the dry run of a backup adds to its `BackupResult`."""

    outside: list[str]
    changes: list[ChangeResult]
    skipped: dict[str, str]
    not_covered: dict[str, str]
    dry_run: bool = True


class RestoreResult(msgspec.Struct, frozen=True):
    plan: PlanResult
    applied: bool
    safety_snapshot: str | None
    notes: list[str]
    problems: list[ProblemResult]


def _parts(piece: PieceKey) -> tuple[str | None, str]:
    return profile_of(piece) or None, kind_name_of(piece)


def piece_fields(piece: PieceKey) -> dict[str, Any]:
    return dict(zip(("profile", "piece"), _parts(piece), strict=True))
