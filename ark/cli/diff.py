"""`ark diff`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from ark import text
from ark.backup.live import look
from ark.cli import shapes
from ark.cli.columns import column
from ark.cli.common import Run, command, profile_option, reveal_option
from ark.cli.completion import complete_piece
from ark.cli.output import Output
from ark.errors import UsageError
from ark.hermes.piece import parse_piece
from ark.history.choose import choose_snapshot, split_snapshots
from ark.history.diff import Change, differences
from ark.history.items import require_profile
from ark.repository.view import Listed, View

_MARKS = {
    "added": ("+", "good"),
    "removed": ("-", "bad"),
    "changed": ("~", "warn"),
    "archived": ("-", "warn"),
    "moved": (">", "warn"),
}
_LINE_STYLES = {"+": "good", "-": "bad"}


@command("diff", reads=True)
@click.argument("first", metavar="[A]", required=False)
@click.argument("second", metavar="[B]", required=False)
@click.option("--piece", default="all", metavar="PIECE", shell_complete=complete_piece)
@profile_option
@reveal_option
def diff_command(
    run: Run, first: str | None, second: str | None, piece: str, profile: str | None, reveal: bool
) -> None:
    """Show what changed from A (the newest snapshot) to B (the live home)."""
    out, machine = run.out, run.machine
    chosen, history = parse_piece(piece, machine.home, profile), run.history()
    require_profile(history, machine.home, chosen)
    if first:
        first, *others = split_snapshots(history, filter(None, (first, second)))
        if len(others) > 1:
            raise UsageError("A diff compares two snapshots at most. Write: ark diff A B")
        second = others[0] if others else None
    old = history.view(choose_snapshot(history, first).snapshot)
    new: Listed
    if second:
        new = history.view(choose_snapshot(history, second).snapshot)
    else:
        head = history.view(history.head) if history.head else old
        outside = chosen.what in ("all", "outside", "file")
        live = look(machine, history.repository.key, head, chosen.reads(), outside=outside)
        new = live.files
        shapes.show_problems(out, live.findings.problems)
    changes = list(differences(old, new, chosen, reveal=reveal))

    def title(side: Listed) -> str:
        if not isinstance(side, View):
            return "the live home"
        return f"snapshot {side.snapshot.id[:8]} of {text.local_time(side.snapshot.time)}"

    out.line((f"From {title(old)} to {title(new)}", "bold"))
    show_changes(out, changes)
    out.result(
        {
            "from": old.snapshot.id,
            "to": new.snapshot.id if isinstance(new, View) else None,
            "changes": [change_json(change) for change in changes],
        }
    )


def change_json(change: Change) -> dict[str, Any]:
    fields = {"change": change.change, "name": change.name, "detail": change.detail}
    return shapes.piece_json(change.piece) | fields | {"lines": change.lines}


def show_changes(out: Output, changes: Sequence[Change], *, brief: bool = False) -> None:
    if not changes:
        out.line("Nothing changed.")
    by_title: dict[str, list[Change]] = {}
    for change in changes:
        in_file = f": {change.detail}" if _is_entry(change) else ""
        by_title.setdefault(shapes.piece_title(change.piece) + in_file, []).append(change)
    for title, group in by_title.items():
        out.line()
        out.line((title, "bold"))
        show_group(out, group, brief=brief)


def _is_entry(change: Change) -> bool:
    return change.piece.endswith("/memory") and bool(change.lines)


def show_group(out: Output, changes: Sequence[Change], *, brief: bool = False) -> None:
    names = column("" if _is_entry(change) else change.name for change in changes)
    for change, name in zip(changes, names, strict=True):
        if _is_entry(change):
            _show_entry(out, change)
            continue
        verb = f"{change.change} " if change.change in ("archived", "moved") else ""
        out.line("  ", _MARKS[change.change], f" {name}  ", (verb + change.detail, "dim"))
        for line in () if brief else change.lines:
            out.line("      ", (f"{line[0]} {line[1:]}", _LINE_STYLES.get(line[0], "dim")))


def _show_entry(out: Output, change: Change) -> None:
    """One sign for each entry, however many lines it has."""
    previous = ""
    for line in change.lines:
        sign = " " if line[0] == previous else line[0]
        reworded = change.change == "changed" and sign == "+"
        out.line(
            "  ", (f"{sign} {line[1:]}", _LINE_STYLES[line[0]]), ("  (reworded)" * reworded, "dim")
        )
        previous = line[0]
