"""How alerts, snapshots and problems look, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ark.cli.output import Output
from ark.hermes.piece import restore_command
from ark.repository.ledger import Saved
from ark.repository.model import Alert, Problem, show
from ark.text import inert, iso


def piece_json(piece: str) -> dict[str, Any]:
    profile, _, name = piece.rpartition("/")
    return {"profile": profile or None, "piece": name}


def alert_json(alert: Alert) -> dict[str, Any]:
    return {
        "id": alert.id,
        "time": iso(alert.time),
        **piece_json(alert.piece),
        "reason": alert.reason,
        "names": list(alert.names),
        "message": alert.message,
        "restore": alert.restore,
        "command": restore_command(alert.restore),
        "before": alert.before or None,
    }


def snapshot_json(saved: Saved) -> dict[str, Any]:
    snapshot = saved.snapshot
    return {
        "id": snapshot.id,
        "time": iso(snapshot.time),
        "label": saved.label,
        "labels": [label.label for label in saved.labels],
        "kind": snapshot.kind,
        "pinned": saved.pinned,
        "parent": snapshot.parent or None,
        "host": snapshot.host,
        "complete": snapshot.scope is None,
        "size": sum(node.content.size for node in snapshot.roots.values()),
        "stored_bytes": snapshot.stored_bytes,
        "counts": snapshot.counts,
        "alerts": len(snapshot.alerts),
    }


def problem_text(problem: Problem) -> str:
    return f"{show(problem.place)} {problem.message}" if problem.place else problem.message


def problem_json(problem: Problem) -> dict[str, Any]:
    path = inert(show(problem.place)) if problem.place else None
    return {"path": path, "message": inert(problem_text(problem))}


def show_alerts(out: Output, alerts: Iterable[Alert]) -> None:
    for alert in alerts:
        out.line()
        out.line(("Alert: ", "bad"), (alert.message, "bold"))
        out.line("  Bring it back:  ", (restore_command(alert.restore), "command"))
        out.line(("  Or accept it:   ", "dim"), (f"ark dismiss {alert.id}", "dim"))


def show_problems(out: Output, problems: Iterable[Problem]) -> None:
    for problem in problems:
        out.note(("Problem: ", "warn"), inert(problem_text(problem)))


def piece_title(piece: str) -> str:
    profile, _, name = piece.rpartition("/")
    return name if profile in ("", "default") else f"{name} (profile {profile})"
