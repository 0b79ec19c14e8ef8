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


def picked(offered: Sequence[Offer], pick: Pick) -> list[Offer]:
    lines = []
    for number, (change, part) in enumerate(offered):
        name = f"{change.name}: {part.name}" if part.name else change.name
        detail = f"{change.short_id}  {shorten(part.text()) if part.name else part.verb}"
        action = _ACTIONS.get(part.verb, "replace")
        lines.append(Line(change.piece, str(number), action, name, detail))
    return [offered[int(line.key)] for line in pick(lines)] if lines else []


def only(chosen: Sequence[Offer]) -> Wants:
    names = {(change.id, part.name) for change, part in chosen}
    return lambda change, part: (change.id, part.name) in names
