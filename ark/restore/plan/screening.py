"""Keeping out of a restore what the user has rejected, unless the restore names it."""

from __future__ import annotations

from msgspec.structs import replace

from ark.hermes.instructions import SetEntry
from ark.hermes.kinds import document_of, kind_of
from ark.hermes.kinds.base import Wanted
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.files import line_parts
from ark.hermes.kinds.reverting import Part
from ark.hermes.selector import restore_command
from ark.history.items import item_arguments
from ark.history.rejected import item_marks, marks_in, part_mark
from ark.repository.model import Change, Item, PieceKey
from ark.restore.apply import documents
from ark.restore.model import Edit, Line
from ark.restore.plan.choice import Choice
from ark.restore.plan.reverter import Reverter
from ark.restore.plan.workbench import Workbench

LeftOut = list[tuple[PieceKey, Wanted]]


def screen(bench: Workbench, choice: Choice) -> tuple[LeftOut, list[str]]:
    """Take the rejected items and parts out of what is wanted.

    Return the items that are left out, and the places that no plain file may be restored to.
    """
    left_out, places, rejected = LeftOut(), list[str](), bench.decisions.rejected
    for piece, wanted in choice.wanted.items() if rejected else ():
        live, staying = bench.live_items(piece), []
        for want in wanted:
            item, now = want.item, live.get(want.item.key)
            marks = marks_in(rejected, piece, item, bench.files)
            if not (
                marks := marks - (marks_in(rejected, piece, now, bench.files) if now else set())
            ):
                staying.append(want)
                continue
            places += [item.place] if item.node else []
            if not marks & item_marks(piece, item) and (
                clean := _cleaned(bench, piece, item, marks)
            ):
                staying.append(replace(want, item=clean, files=bench.files_beside(None)))
                choice.notes.append(f"What you took out of {item.name} is left out.")
            else:
                staying += [replace(want, item=now, files=bench.files)] if now else []
                left_out.append((piece, want))
        wanted[:] = staying
    return left_out, places


def _cleaned(bench: Workbench, piece: PieceKey, item: Item, marks: set[str]) -> Item | None:
    """Take the changes that added the rejected parts out of a saved version too."""

    def adds(change: Change) -> bool:
        old, new = (
            marks_in(marks, piece, i, bench.files) if i else set() for i in (change.old, change.new)
        )
        return bool(change.old and new - old)

    def is_rejected(change: Change, part: Part) -> bool:
        names = [part.name, *line_parts(part.text())]
        return any(part_mark(piece, item, name) in marks for name in names)

    own = (c for c in bench.history.log.newest_first() if (c.piece, c.new_key) == (piece, item.key))
    changes = list(filter(adds, own))
    reverter = Reverter(bench, Choice(), wants=is_rejected, repeats=True)
    clean = reverter.without(piece, item, changes) if changes else None
    return clean if clean and not marks_in(marks, piece, clean, bench.files) else None


def lines_for(left_out: LeftOut) -> list[Line]:
    lines = []
    for piece, want in left_out:
        item, (selector, *more) = want.item, item_arguments(piece, want.item, lost=False)
        line = Line(piece, item.key, "keep", item.name, "left out, as you took it out")
        line.command = restore_command(selector, want.snapshot[:8], *more) if want.files else ""
        lines.append(line)
    return lines


def keep_out_of(edits: dict[str, Edit], left_out: LeftOut, bench: Workbench) -> set[str]:
    """A document that is put back whole loses its rejected entries.

    Return the places of the documents that then need no change.
    """
    places = set()
    for piece, want in left_out:
        kind, edit = kind_of(piece), edits.get(want.item.place)
        if isinstance(kind, EntryKind) and edit and edit.whole is not None:
            if want.item.key not in bench.live_items(piece):
                edit.entries.append(SetEntry(edit.place, kind.entry_key(want.item), None))
                places.add(edit.place)
    idle = set()
    for place in places:
        live = documents.read_or_none(bench.live.home.path(edits[place].file))
        sides = (live, documents.edited(edits[place], live))
        before, after = (documents.entries_of(document_of(place), data) for data in sides)
        if before is not None and list(before.items()) == list((after or {}).items()):
            idle.add(edits.pop(place).place)
    return idle
