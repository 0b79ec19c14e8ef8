"""Choosing among the parts of changes, with --match and --pick."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ark.hermes.instructions import Action
from ark.hermes.kinds import kind_of
from ark.hermes.kinds.reverting import Part
from ark.repository.model import Change, Verb
from ark.restore.model import Line
from ark.restore.plan.choice import Choice
from ark.restore.plan.reverter import Reverter, Wants
from ark.restore.plan.workbench import Workbench
from ark.text import shorten

Pick = Callable[[Sequence[Line]], Sequence[Line]]
Offer = tuple[Change, Part]
_WIDTH = 36  # of each of the two texts in a row
_ACTIONS: dict[Verb, Action] = {"added": "remove", "removed": "restore"}


def offers(bench: Workbench, changes: Sequence[Change]) -> list[Offer]:
    """List the parts that a revert of the changes would take back."""
    found: dict[tuple[str, str], Offer] = {}

    def note(change: Change, part: Part) -> bool:
        found[change.id, part.name] = change, part
        return True

    Reverter(bench, Choice(), wants=note).revert(changes)
    return list(found.values())


def by_name(offered: Sequence[Offer], match: str) -> list[Offer]:
    """Choose what is called so: a config's key or section, a file, a job's field or an item."""

    def is_named(change: Change, part: Part) -> bool:
        name = part.name.partition(" #")[0].casefold()
        is_item = not kind_of(change.piece).single and match == change.name.casefold()
        return is_item or name == match or name.startswith((f"{match}.", f"{match}/"))

    return [offer for offer in offered if is_named(*offer)]


def matching(offered: Sequence[Offer], match: str) -> list[Offer]:
    def holds(change: Change, part: Part) -> bool:
        text = f"{part.name or change.name}\n{part.text()}"
        return match in " ".join(text.split()).casefold()

    return by_name(offered, match) or [offer for offer in offered if holds(*offer)]


def _title(change: Change, part: Part) -> str:
    file, sign, number = part.name.rpartition(" #")
    if not (sign and number.isdecimal() and part.sides()):
        return f"{change.name}: {part.name}" if part.name else change.name
    where = change.name if file == change.name else f"{change.name}: {file}"
    return f"{where}, edit {number}"


def _in_brief(part: Part) -> str:
    """Say what the change did to a part, with the earlier text first."""
    if not (sides := part.sides()):
        text = shorten(part.text()) if part.name else ""
        return f"{part.verb}: {text}" if text else part.verb
    before, after = (" ".join(side.split()) for side in sides)
    if max(len(before), len(after)) > _WIDTH:
        # Long texts often start alike, so both are shown from just before they differ.
        alike = next((n for n, sign in enumerate(before) if sign != after[n : n + 1]), len(before))
        if start := before.rfind(" ", 0, max(alike - 10, 0)) + 1:
            before, after = f"…{before[start:]}", f"…{after[start:]}"
    return " -> ".join(shorten(side, _WIDTH) or "(nothing)" for side in (before, after))


def picked(offered: Sequence[Offer], pick: Pick) -> list[Offer]:
    lines = []
    for number, (change, part) in enumerate(offered):
        name, detail = _title(change, part), f"{change.short_id}  {_in_brief(part)}"
        action = _ACTIONS.get(part.verb, "replace")
        lines.append(Line(change.piece, str(number), action, name, detail))
    return [offered[int(line.key)] for line in pick(lines)] if lines else []


def only(chosen: Sequence[Offer]) -> Wants:
    names = {(change.id, part.name) for change, part in chosen}
    return lambda change, part: (change.id, part.name) in names
