"""Taking the subject out of what only mentions it: alerts, records, and the plans of restores."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from ark.backup.safety import write_steps
from ark.erase.masks import masked
from ark.erase.subject import Found, Subject
from ark.hermes.documents import Unparsable
from ark.hermes.instructions import SetEntry
from ark.hermes.kinds import document_of, split_piece
from ark.repository import model
from ark.repository.model import Alert, PieceKey, within
from ark.repository.records import Dismiss, Label, Record, Restored, Undone
from ark.repository.view import Structure
from ark.repository.writer import Sink
from ark.restore.model import Edit, Line, RestorePlan

T = TypeVar("T")
ERASED = "(erased)"


class Mentions:
    def __init__(self, subject: Subject, found: Found, new_keys: Mapping[str, str]) -> None:
        """`found` grows as snapshots are walked, and says which items have gone."""
        self._subject, self._found, self._new_keys = subject, found, new_keys
        self._names: set[str] = set()
        self._named_items = 0

    def masked(self, value: T) -> T:
        masker = self._subject.masker
        return masked(value, masker, self._new_keys) if masker else value

    def _is_name(self, name: str) -> bool:
        """Whether this is the key or name of an erased item, or an erased place as it is shown."""
        if len(items := self._found.items) != self._named_items:
            self._names = {*items.values(), *(key for _, key in items)}
            self._named_items = len(items)
        places = (name, "/" + name) if name.startswith(("/", "~")) else (name,)
        return name in self._names or any(map(self._subject.removes, places))

    def _is_gone(self, piece: PieceKey, key: str) -> bool:
        is_place = split_piece(piece)[1] is None
        return (piece, key) in self._found.items or (is_place and self._subject.removes(key))

    def _names_one(self, text: str) -> bool:
        """A selector, a mark and a `LeftKey` have a name after a colon or a space."""
        rests = [text[found.end() :] for found in re.finditer("[: ]", text)]
        return any(self._is_name(r) or self._is_name(r.partition(" ")[0]) for r in rests)

    def alerts(self, alerts: Iterable[Alert]) -> tuple[Alert, ...]:
        return tuple(self.masked(new) for alert in alerts if (new := self._alert(alert)))

    def _alert(self, alert: Alert) -> Alert | None:
        """An alert stays open for the items that are left in it."""
        keys = tuple(key for key in alert.keys if not self._is_gone(alert.piece, key))
        if keys == alert.keys and split_piece(alert.piece)[1]:
            return alert
        gone = [name for name in alert.names if self._is_name(name)]
        names, message = tuple(name for name in alert.names if name not in gone), alert.message
        if (alert.keys and not keys) or (gone and not names):
            return None
        for name in sorted(gone, key=len, reverse=True):
            message = re.sub(rf"(?<![^ ]){re.escape(name)}(?![^ ,;])", ERASED, message)
        return replace(alert, keys=keys, names=names, message=message)

    def record(self, old: Record) -> Record:
        if isinstance(old, Label):
            return self.masked(old) if self._subject.is_text else old
        if not isinstance(old, Restored | Undone | Dismiss):
            return old
        if old.home != self._subject.home and not self._subject.is_text:
            return old
        new: Record
        if isinstance(old, Dismiss):
            new = replace(old, items=self._staying(old.items), admits=self._others(old.admits))
        else:
            left = {key: value for key, value in old.left.items() if not self._names_one(key)}
            new = replace(old, changed=self._staying(old.changed), left=left)
        if isinstance(new, Restored):
            new = replace(
                new,
                selector=self._selector(new.selector),
                closed=self.alerts(new.closed),
                remaining=self.alerts(new.remaining),
                rejects=self._others(new.rejects),
                admits=self._others(new.admits),
            )
        return self.masked(new)

    def _staying(self, items: Iterable[tuple[PieceKey, str]]) -> tuple[tuple[PieceKey, str], ...]:
        return tuple(item for item in items if not self._is_gone(*item))

    def _others(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(text for text in texts if not self._names_one(text))

    def _selector(self, selector: str) -> str:
        return ERASED if self._names_one(selector) else selector

    def steps(self, ids: tuple[bytes, ...], structure: Structure, sink: Sink) -> tuple[bytes, ...]:
        """Edit the plan in a safety snapshot. An undo then takes back the rest of that restore."""
        old = model.decode(b"".join(map(structure.read_chunk, ids)), RestorePlan, "a restore")
        new = old if self._subject.is_text else self._plan(old)
        return ids if (new := self.masked(new)) == old else write_steps(sink, model.encode(new))

    def _plan(self, old: RestorePlan) -> RestorePlan:
        removes = self._subject.removes
        new = replace(
            old,
            selector=self._selector(old.selector),
            lines=[new for line in old.lines if (new := self._line(line))],
            edits={
                place: self._edit(edit)
                for place, edit in old.edits.items()
                if not (removes(place) or removes(edit.file))
            },
            closes=list(self.alerts(old.closes)),
            remaining=list(self.alerts(old.remaining)),
            changed=list(self._staying(old.changed)),
            left={key: value for key, value in old.left.items() if not self._names_one(key)},
            folders=[place for place in old.folders if not removes(place)],
            rejects=list(self._others(old.rejects)),
            admits=list(self._others(old.admits)),
        )
        if new == old:
            return old
        # An undo reads none of these but the chunks, and without those it leaves a merged folder.
        return replace(new, notes=[], older=[], problems=[], conflicts=[], chunks={})

    def _line(self, line: Line) -> Line | None:
        steps = [step for step in line.steps if not self._subject.removes(step.place)]
        if self._is_gone(line.piece, line.key) or self._is_gone(line.piece, line.live_key):
            # The line of one plain file carries the steps of all the others.
            carries = steps and not line.is_item
            return replace(line, key="", name="files", detail="", steps=steps) if carries else None
        if line.is_item and line.steps and not steps:
            return None
        # The diff of a folder shows the lines of the files in it.
        is_above = any(within(place, s.place) for s in steps for place in self._found.removed)
        diff = line.diff if steps == line.steps and not is_above else []
        return replace(line, steps=steps, entries=self._entries(line.entries), diff=diff)

    def _edit(self, edit: Edit) -> Edit:
        keys, whole = self._subject.entries.get(edit.place, frozenset()), edit.whole
        if keys and whole is not None:
            document = document_of(edit.place)
            try:
                held = document.parse(whole)
            except Unparsable:
                held = {}
            if not keys.isdisjoint(held):
                whole = document.render(whole, {k: v for k, v in held.items() if k not in keys})
        return replace(edit, entries=self._entries(edit.entries), whole=whole)

    def _entries(self, entries: Iterable[SetEntry]) -> list[SetEntry]:
        def is_gone(entry: SetEntry, key: str | None) -> bool:
            return key in self._subject.entries.get(entry.place, ())

        staying = (entry for entry in entries if not is_gone(entry, entry.key))
        return [replace(e, after=None) if is_gone(e, e.after) else e for e in staying]
