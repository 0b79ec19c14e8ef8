"""How the log and a single change look."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

from ark.cli.render.changes import MARKS, show_lines
from ark.cli.render.output import Output
from ark.cli.render.snapshots import piece_title
from ark.hermes.kinds import split_piece
from ark.hermes.textdiff import differing
from ark.history.diff import Difference
from ark.history.story import Entry, Version, cause_in_words
from ark.repository.model import Change
from ark.text import local_time, shorten

MOST_CHANGES = 12  # shown for each version
MOST_BRIEF_LINES = 6  # of each change's diff, where the log is of a whole home
MOST_FILES = 3
WIDTH = 84
_LEVEL_STYLES = {"alert": "bad", "notice": "warn"}


def show_version(out: Output, version: Version, *, brief: bool) -> None:
    """Alerts and notices come first where not all changes fit."""
    changes = [entry.change for entry in version.entries if entry.change]
    causes = {cause_in_words(change.cause) for change in changes}
    shared = next(iter(causes)) if len(causes) == 1 else ""
    out.line((version.snapshot[:8], "warn"), f"  {local_time(version.time)}  ", (shared, "dim"))
    entries = version.entries
    if not entries:
        out.line(("  the oldest version that is kept", "dim"))
    if len(entries) > MOST_CHANGES:
        entries = sorted(entries, key=lambda entry: not (entry.change and entry.change.level))
    for entry in entries[:MOST_CHANGES]:
        _show_entry(out, entry, with_cause=not shared, brief=brief)
    if (more := len(entries) - MOST_CHANGES) > 0:
        out.line((f"  and {more:,} more (--json lists all)", "dim"))
    out.line()


def _show_entry(out: Output, entry: Entry, *, with_cause: bool, brief: bool) -> None:
    change, differences = entry.change, entry.told()
    first, kind = differences[0], split_piece(differences[0].piece)[1]
    is_text = bool(kind and kind.named_by_text and first.lines)
    name = ", ".join(each.name for each in differences[:MOST_FILES])
    name += f" and more in {change.name}" if change and len(differences) > MOST_FILES else ""
    verb = first.change if first.change in ("archived", "moved") else ""
    cause = cause_in_words(change.cause) if change and with_cause else ""
    remarks = "  ".join(filter(None, [f"{verb} {first.detail}".strip(), cause]))
    level = (f"  {change.level}", _LEVEL_STYLES[change.level]) if change and change.level else ""
    title = f" {piece_title(first.piece)}{'' if is_text else f': {name}'}  "
    out.line(
        "  ",
        (change.short_id if change else "", "command"),
        "  ",
        MARKS[first.change],
        title,
        (remarks, "dim"),
        level,
    )
    lines = first.lines
    if brief and is_text:
        lines = _one_line_each(lines)
    elif brief:
        lines = _shortened([line for line in lines if line[0] != " " or line.startswith(" (")])
        lines = lines[:MOST_BRIEF_LINES] + [" …"] * (len(lines) > MOST_BRIEF_LINES)
    show_lines(out, lines)


def _one_line_each(lines: Iterable[str]) -> list[str]:
    old, new = (" ".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    return _shortened([line for line in (f"-{old}", f"+{new}") if line[1:]])


def _shortened(lines: Sequence[str]) -> list[str]:
    """A line that gave way to another is cut so that both show where they differ."""
    found = [line[0] + shorten(line[1:], WIDTH) for line in lines]
    for number, (line, following) in enumerate(pairwise(lines)):
        if (line[0], following[0]) == ("-", "+"):
            old, new = differing(line[1:], following[1:], WIDTH)
            found[number : number + 2] = f"-{old}", f"+{new}"
    return found


def show_change(out: Output, change: Change, differences: Sequence[Difference]) -> None:
    first = differences[0]
    facts = {
        "Saved": f"{local_time(change.time)}, in snapshot {change.snapshot[:8]}",
        "What": f"{piece_title(change.piece)}: {change.name} was {change.verb}",
        "Detail": first.detail,
        "Cause": cause_in_words(change.cause),
        "Profile": change.cause.profile,
        "Level": change.level or "",
    }
    out.line((f"Change {change.short_id}", "bold"))
    out.table([[(name, "dim"), value] for name, value in facts.items() if value], "  ")
    out.line()
    for each in differences if len(differences) > 1 else ():
        out.line("  ", MARKS[each.change], f" {each.name}  ", (each.detail, "dim"))
    show_lines(out, first.lines, "  ")
    out.line()
    out.suggest("To take it back: ", f"ark revert {change.short_id}")
