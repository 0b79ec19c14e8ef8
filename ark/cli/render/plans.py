"""How the plan of a restore or a revert looks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ark.cli.render.changes import show_lines
from ark.cli.render.output import Output
from ark.cli.render.snapshots import piece_title
from ark.cli.render.tables import column
from ark.errors import UsageError
from ark.grouping import grouped
from ark.hermes.instructions import Action
from ark.repository.model import PieceKey, profile_of
from ark.restore.model import Line, RestorePlan
from ark.text import inert, local_time

MOST_LINES = 25  # for each piece
MOST_LINES_OF_MANY = 8  # where the plan has many pieces
MOST_DIFF_LINES = 40  # for each item
_MARKS: dict[Action, tuple[str, str]] = {
    "restore": ("+", "good"),
    "replace": ("~", "warn"),
    "remove": ("-", "bad"),
    "keep": ("=", "dim"),
}
ACTION_WORDS: dict[Action, str] = {
    "restore": "to bring back",
    "replace": "to replace",
    "remove": "to remove",
    "keep": "to leave alone",
}


def show_plan(out: Output, plan: RestorePlan) -> None:
    verb = "revert" if plan.is_revert else "restore"
    if plan.is_empty and not plan.is_held:
        out.line(f"Nothing to {'undo' if plan.undoes else verb} in {plan.selector}.")
    else:
        out.line(
            (f"{f'Undo the {verb} of' if plan.undoes else verb.title()} {plan.selector}", "bold")
        )
    for source in plan.sources:
        when = local_time(source.time)
        out.line(f"  from snapshot {source.snapshot[:8]} of {when}", (f"  ({source.why})", "dim"))

    by_piece = grouped(plan.lines, lambda line: line.piece)
    most = MOST_LINES if len(by_piece) <= 3 else MOST_LINES_OF_MANY
    for piece in sorted(by_piece, key=by_profile):
        _show_piece(out, piece, by_piece[piece], most)
    if plan.lines:
        out.line()
        out.line(totals_text(plan.lines), ".")
    show_conflicts(out, plan)
    for note in plan.notes:
        out.remark(note)
    if plan.older:
        out.line()
        out.line(("Older choices", "bold"))
        for older in plan.older:
            out.line(f"  {local_time(older.time)}  {older.text}")
            out.line("      ", (older.command, "command"))


def show_conflicts(out: Output, plan: RestorePlan) -> None:
    for conflict in plan.conflicts:
        where = ", ".join(dict.fromkeys(filter(None, (conflict.name, conflict.part))))
        out.line()
        out.line(
            (f"A later change touched this too: {piece_title(conflict.piece)}, {where}", "warn")
        )
        for title, side in (("Earlier", conflict.earlier), ("Later", conflict.later)):
            lines = side.splitlines() or ["(nothing)"]
            for number, line in enumerate(lines[:MOST_DIFF_LINES]):
                out.line((f"  {'' if number else title + ':':9}", "dim"), line)
            if len(lines) > MOST_DIFF_LINES:
                out.line((f"{'':11}and more (--json has all)", "dim"))


def by_profile(piece: PieceKey) -> tuple[bool, bool, str]:
    """The default profile first, and what belongs to none last."""
    profile = profile_of(piece)
    return not profile, profile != "default", profile


def totals_text(lines: Sequence[Line]) -> str:
    totals = Counter(line.action for line in lines)
    return ", ".join(f"{totals[a]:,} {text}" for a, text in ACTION_WORDS.items() if totals[a])


def _show_piece(out: Output, piece: PieceKey, lines: list[Line], most: int) -> None:
    lines = sorted(lines, key=lambda line: list(_MARKS).index(line.action))
    shown, seen = [], Counter[Action]()
    for line in lines:
        seen[line.action] += 1
        # What is replaced or removed is never left unsaid.
        if line.action in ("replace", "remove") or seen[line.action] <= most:
            shown.append(line)
    out.line()
    out.line((piece_title(piece), "bold"))
    totals, names = seen.copy(), column(line.name for line in shown)
    seen.clear()
    for line, name in zip(shown, names, strict=True):
        style = "dim" if line.action == "keep" else ""
        out.line("  ", _MARKS[line.action], " ", (name, style), "  ", (line.detail, "dim"))
        show_lines(out, line.diff[:MOST_DIFF_LINES])
        if len(line.diff) > MOST_DIFF_LINES:
            out.line(("      and more lines (--json has more)", "dim"))
        if line.command:
            out.line("      ", (line.command, "command"))
        seen[line.action] += 1
        hidden = totals[line.action] - most if line.action in ("restore", "keep") else 0
        if hidden > 0 and seen[line.action] == most:
            more = f"{hidden:,} more {ACTION_WORDS[line.action]}"
            out.line((f"    and {more} (--json lists all)", "dim"))


def ask_which(out: Output, lines: Sequence[Line]) -> list[Line]:
    several = len({line.piece for line in lines}) > 1
    names = column(line.name for line in lines)
    for number, (line, name) in enumerate(zip(lines, names, strict=True), 1):
        detail = f"{piece_title(line.piece)}: {line.detail}" if several else line.detail
        mark = _MARKS[line.action]
        out.note(f"{number:3}  ", mark, f" {name}  ", (inert(detail), "dim"))
    while True:
        answer = out.ask("Which (such as 1,3-5, or all)")
        try:
            return [lines[number - 1] for number in _numbers(answer, len(lines))]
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
