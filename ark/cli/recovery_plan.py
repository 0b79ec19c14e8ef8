"""The plan of a whole recovery, on one screen. The JSON lists every entry."""

from __future__ import annotations

from collections import Counter, defaultdict

from ark.cli.output import Output
from ark.hermes.changes import Action
from ark.repository.model import show
from ark.restore.loose import outermost
from ark.restore.plan import Plan
from ark.text import count, shorten, some

_WIDTH = 78
_WORDS: dict[Action, str] = {
    "restore": "to bring back",
    "replace": "to replace",
    "remove": "to remove",
    "keep": "to leave alone",
}


def show_summary(out: Output, plan: Plan) -> None:
    """One row for each kind of piece, however many profiles and items there are."""
    if plan.is_empty:
        out.line("The home already holds all that can be recovered.")
    totals: dict[str, Counter[Action]] = defaultdict(Counter)
    for line in plan.lines:
        kind = line.piece.rpartition("/")[2]
        is_database = kind == "sessions" and not line.key  # a whole one, with all its chats
        totals["chat databases" if is_database else kind][line.action] += 1
    profiles = sorted({line.piece.rpartition("/")[0] for line in plan.lines} - {""})
    if len(profiles) > 1:
        title = f"{count(len(profiles), 'profile')}: "
        out.line(title, _first_few(profiles, _WIDTH - len(title)))
    rows = [
        (kind, ", ".join(f"{found[a]:,} {words}" for a, words in _WORDS.items() if found[a]))
        for kind, found in totals.items()
    ]
    out.table(rows, indent="  ")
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


def _first_few(names: list[str], width: int) -> str:
    names = [shorten(name, 32) for name in names]
    fitting = (text for most in (5, 4, 3, 2) if len(text := some(names, most)) <= width)
    return next(fitting, some(names, 1))
