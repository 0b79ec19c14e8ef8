"""Ark's log and diffs, cut down to what a page can show. Every cut comes with the true count."""

from __future__ import annotations

from collections import Counter

from .runner import Json

MOST_CHANGES, MOST_LINES = 300, 400
MOST_PREVIEW_LINES = 4


def versions(log: Json) -> Json:
    """Give each change one row, where the log has one for each of its files."""
    return log | {"versions": [_version(each) for each in log["versions"] if each["changes"]]}


def _version(version: Json) -> Json:
    rows: dict[object, Json] = {}
    for number, change in enumerate(version["changes"]):
        row = rows.setdefault(change["id"] or number, _with_preview(change) | {"names": []})
        if change.get("files") and not change["detail"]:
            row["names"].append(change["name"])
    changes = sorted(rows.values(), key=_weight)
    return version | {"changes": changes[:MOST_CHANGES], "total": len(changes)}


def _with_preview(change: Json) -> Json:
    lines = [line for line in change["lines"] if line[:1] in ("+", "-") and line[1:].strip()]
    more = max(0, len(lines) - MOST_PREVIEW_LINES)
    return change | {"lines": lines[:MOST_PREVIEW_LINES], "more": more}


def _weight(change: Json) -> tuple[bool, bool, bool]:
    """Alerts come first, and the everyday growth of chats and files last."""
    is_routine = change["piece"] in ("sessions", "files") and change["change"] != "removed"
    return change["level"] != "alert", change["level"] is None, is_routine


def with_fewer_lines(change: Json, most: int = MOST_LINES) -> Json:
    lines = change.get("lines") or []
    return change | {"lines": lines[:most], "more": max(0, len(lines) - most)}


def differences(diff: Json) -> Json:
    """`totals` counts the changes of each piece, those that were cut off included."""
    changes = diff["changes"]
    shown = [with_fewer_lines(change) for change in changes[:MOST_CHANGES]]
    totals = Counter(change["piece"] for change in changes)
    return diff | {"changes": shown, "total": len(changes), "totals": totals}
