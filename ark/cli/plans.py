"""How the plan of a restore looks, as text and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ark.cli.output import Output, Span
from ark.cli.shapes import piece_json, piece_title
from ark.errors import UsageError
from ark.restore.plan import Line, Plan
from ark.text import iso, local_time

MOST_LINES = 25  # for each piece
_MARKS = {"restore": ("+", "good"), "replace": ("~", "warn"), "remove": ("-", "bad")}
_MARKS["keep"] = ("=", "dim")
_TOTALS = {"restore": "to bring back", "replace": "to replace", "remove": "to remove"}
_TOTALS["keep"] = "left as it is"


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "id": plan.id,
        "piece": plan.piece,
        "empty": plan.is_empty,
        "sources": [
            {"snapshot": s.snapshot, "time": iso(s.time), "why": s.why} for s in plan.sources
        ],
        "entries": [
            piece_json(line.piece)
            | {"action": line.action, "name": line.name, "detail": line.detail}
            for line in plan.lines
        ],
        "notes": plan.notes,
        "older": [{"time": iso(o.time), "text": o.text, "command": o.command} for o in plan.older],
    }


def show_plan(out: Output, plan: Plan) -> None:
    if plan.is_empty:
        out.line(f"Nothing to {'undo' if plan.undoes else 'restore'} in {plan.piece}.")
    else:
        out.line((f"{'Undo the restore of' if plan.undoes else 'Restore'} {plan.piece}", "bold"))
    for source in plan.sources:
        when = local_time(source.time)
        out.line(f"  from snapshot {source.snapshot[:8]} of {when}", (f"  ({source.why})", "dim"))

    by_piece: dict[str, list[Line]] = {}
    for line in plan.lines:
        by_piece.setdefault(line.piece, []).append(line)
    for piece, lines in by_piece.items():
        out.line()
        out.line((piece_title(piece), "bold"))
        # What is replaced or removed is never left unsaid.
        room = iter(range(MOST_LINES))
        shown = [
            x for x in lines if x.action in ("replace", "remove") or next(room, None) is not None
        ]
        width = min(62, max(len(line.name) for line in shown))
        for line in shown:
            mark, style = _MARKS[line.action]
            name: Span = (line.name.ljust(width), "dim" if line.action == "keep" else "")
            out.line("  ", (mark, style), " ", name, "  ", (line.detail, "dim"))
        if hidden := len(lines) - len(shown):
            out.line((f"    and {hidden} more (--json lists all)", "dim"))
    if totals := Counter(line.action for line in plan.lines):
        out.line()
        out.line(", ".join(f"{totals[a]} {text}" for a, text in _TOTALS.items() if totals[a]), ".")  # type: ignore[index]
    for note in plan.notes:
        out.line(("Note: ", "warn"), note)
    if plan.older:
        out.line()
        out.line(("Older choices", "bold"))
        for older in plan.older:
            out.line(f"  {local_time(older.time)}  {older.text}")
            out.line("      ", (older.command, "command"))


def ask_which(out: Output, lines: Sequence[Line]) -> list[Line]:
    for number, line in enumerate(lines, 1):
        out.note(f"{number:3}  ", " ".join(line.name.split()), (f"  {line.detail}", "dim"))
    while True:
        try:
            return [
                lines[n - 1] for n in _numbers(out.ask("Which (such as 1,3-5, or all)"), len(lines))
            ]
        except UsageError as error:
            out.note(str(error))


def _numbers(answer: str, most: int) -> list[int]:
    if answer.strip().lower() == "all":
        return list(range(1, most + 1))
    chosen: set[int] = set()
    for part in answer.replace(",", " ").split():
        first, dash, last = part.partition("-")
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= most):
            raise UsageError(f'"{part}" is not a number or a range from 1 to {most}.')
        chosen.update(range(int(first), int(last) + 1))
    return sorted(chosen)
