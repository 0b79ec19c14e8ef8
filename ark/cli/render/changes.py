"""How the differences between two versions look."""

from __future__ import annotations

from collections.abc import Sequence

from ark.cli.render.output import Output
from ark.cli.render.snapshots import piece_title
from ark.cli.render.tables import column
from ark.grouping import grouped
from ark.hermes.kinds import split_piece
from ark.history.diff import Difference

MARKS = {
    "added": ("+", "good"),
    "removed": ("-", "bad"),
    "changed": ("~", "warn"),
    "archived": ("-", "warn"),
    "moved": (">", "warn"),
}
_LINE_STYLES = {"+": "good", "-": "bad"}


def show_changes(out: Output, changes: Sequence[Difference], *, brief: bool = False) -> None:
    if not changes:
        out.line("Nothing changed.")
    for title, group in grouped(changes, _title).items():
        out.line()
        out.line((title, "bold"))
        _show_group(out, group, brief=brief)


def _title(change: Difference) -> str:
    return piece_title(change.piece) + (f": {change.detail}" if _is_entry(change) else "")


def _is_entry(change: Difference) -> bool:
    kind = split_piece(change.piece)[1]
    return bool(kind and kind.named_by_text and change.lines)


def _show_group(out: Output, changes: Sequence[Difference], *, brief: bool = False) -> None:
    names = column("" if _is_entry(change) else change.name for change in changes)
    for change, name in zip(changes, names, strict=True):
        if _is_entry(change):
            _show_entry(out, change)
            continue
        verb = f"{change.change} " if change.change in ("archived", "moved") else ""
        out.line("  ", MARKS[change.change], f" {name}  ", (verb + change.detail, "dim"))
        show_lines(out, () if brief else change.lines)


def show_lines(out: Output, lines: Sequence[str], indent: str = "      ") -> None:
    for line in lines:
        out.line(indent, (f"{line[0]} {line[1:]}", _LINE_STYLES.get(line[0], "dim")))


def _show_entry(out: Output, change: Difference) -> None:
    """Show one sign for each entry, however many lines the entry has."""
    previous = ""
    for line in change.lines:
        sign = " " if line[0] == previous else line[0]
        reworded = change.change == "changed" and sign == "+"
        shown = f"{sign} {line[1:]}", _LINE_STYLES[line[0]]
        out.line("  ", shown, ("  (reworded)" * reworded, "dim"))
        previous = line[0]
