"""The plan of a whole recovery, on one screen. The JSON lists every entry."""

from __future__ import annotations

from ark.cli.render.output import Output
from ark.cli.render.plans import totals_text
from ark.grouping import grouped
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.repository.model import kind_name_of, outermost, profile_of, show
from ark.restore.model import Line, RestorePlan
from ark.text import count, shorten, some

_WIDTH = 78


def show_summary(out: Output, plan: RestorePlan) -> None:
    """One row for each kind of piece, however many profiles and items there are."""
    if plan.is_empty:
        out.line("The home already holds all that can be recovered.")
    by_kind = grouped(plan.lines, _row_of)
    profiles = sorted({profile_of(line.piece) for line in plan.lines} - {""})
    if len(profiles) > 1:
        title = f"{count(len(profiles), 'profile')}: "
        out.line(title, _first_few(profiles, _WIDTH - len(title)))
    out.table([(kind, totals_text(lines)) for kind, lines in by_kind.items()], indent="  ")
    outside = outermost([place for place in plan.places() if place.startswith("/")])
    for title, names in (
        ("Replaces ", [line.name for line in plan.lines if line.action == "replace"]),
        ("Removes ", [line.name for line in plan.lines if line.action == "remove"]),
        ("Outside the home, writes to ", [show(place) for place in outside]),
    ):
        if names:
            out.line((title, "warn"), _first_few(names, _WIDTH - len(title)))
    if plan.lines:
        out.line(("What is there now is saved first. --json lists every entry.", "dim"))


def _row_of(line: Line) -> str:
    is_database = split_piece(line.piece)[1] is SESSIONS and not line.key  # with all its chats
    return "chat databases" if is_database else kind_name_of(line.piece)


def _first_few(names: list[str], width: int) -> str:
    names = [shorten(name, 32) for name in names]
    fitting = (text for most in (5, 4, 3, 2) if len(text := some(names, most)) <= width)
    return next(fitting, some(names, 1))
