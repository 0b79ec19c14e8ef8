"""What commands answer. A struct here is printed as JSON, and is what the API hands back.

Programs depend on every field's name. Add fields freely, but never rename or remove one. Results
that the library already returns as structs, such as `Pushed`, are printed as they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from ark.history.alerts import command_for
from ark.repository import model
from ark.repository.model import PieceKey, kind_name_of, profile_of, show
from ark.text import inert, iso

if TYPE_CHECKING:
    from ark.history.diff import Difference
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

    @classmethod
    def of(cls, saved: Saved) -> SnapshotResult:
        it, labels = saved.snapshot, [label.label for label in saved.labels]
        brief = it.id, datetime.fromtimestamp(int(it.time), UTC), it.kind, saved.label
        state = saved.pinned, it.parent or None, it.host, it.scope is None
        return cls(*brief, labels, *state, it.size, it.stored_bytes, it.counts, len(it.alerts))


class ProblemResult(msgspec.Struct, frozen=True):
    path: str | None
    message: str

    @classmethod
    def all(cls, problems: Iterable[model.Problem]) -> list[ProblemResult]:
        return [cls(inert(show(p.place)) if p.place else None, inert(str(p))) for p in problems]


class Entry(msgspec.Struct, frozen=True):
    profile: str | None
    piece: str
    action: str  # restore, replace, remove or keep
    name: str
    detail: str


class PlanResult(msgspec.Struct, frozen=True):
    id: str
    piece: str
    empty: bool
    sources: list[dict[str, str]]
    entries: list[Entry]
    notes: list[str]
    older: list[dict[str, str]]

    @classmethod
    def of(cls, plan: RestorePlan) -> PlanResult:
        sources = [
            {"snapshot": s.snapshot, "time": iso(s.time), "why": s.why} for s in plan.sources
        ]
        entries = [Entry(*_parts(x.piece), x.action, x.name, x.detail) for x in plan.lines]
        older = [{"time": iso(o.time), "text": o.text, "command": o.command} for o in plan.older]
        return cls(plan.id, plan.selector, plan.is_empty, sources, entries, plan.notes, older)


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
