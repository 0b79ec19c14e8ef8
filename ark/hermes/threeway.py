"""Taking one change back out of a file or an entry that may have been edited since.

A change turned `before` into `after`, and later edits turned `after` into `live`. `diff3` merges
the lines. This module handles line endings and binary data, and describes the conflicts.
"""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Callable
from itertools import compress
from typing import Literal, NamedTuple

from ark.hermes.diff3 import Edit as Edit
from ark.hermes.diff3 import Overlap as Overlap
from ark.hermes.diff3 import applied, edits_between
from ark.hermes.diff3 import matches as matches
from ark.hermes.diff3 import merge as merge
from ark.text import size

Prefer = Literal["earlier", "later"]

MAX_LINES = 200_000  # A longer file is one hunk, like binary data.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = rf"(?s)[^\W{_UNSPACED}]+(?:['’.:-][^\W{_UNSPACED}]+)*|[ \t]+|."


class Conflict(NamedTuple):
    part: str  # Such as "lines 3 to 5" of the live file, or a dotted key.
    earlier: str  # What the revert would put back.
    later: str  # What is there now.


class Merged(NamedTuple):
    data: bytes
    conflicts: list[Conflict]


class Hunk(NamedTuple):
    number: int  # The first hunk is number 1.
    removed: str
    added: str


def everything(_: object) -> bool:
    return True


class Text(NamedTuple):
    """A file's lines, apart from the layout that an editor may change without being asked."""

    lines: list[str]
    endings: list[str]
    has_bom: bool

    @classmethod
    def read(cls, data: bytes) -> Text:
        raw = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        whole = [line.decode("utf-8", "surrogateescape") for line in raw]
        lines = [line.rstrip("\r\n") for line in whole]
        endings = [full[len(line) :] for full, line in zip(whole, lines, strict=True)]
        return cls(lines, endings, data.startswith(codecs.BOM_UTF8))

    def usual_ending(self) -> str:
        """Return the most frequent line ending, or "" if no line has one."""
        counts = Counter(filter(None, self.endings))
        return counts.most_common(1)[0][0] if counts else ""

    def lacks_final_newline(self) -> bool:
        return self.endings[-1:] == [""]

    def with_lines(self, lines: list[str], ending: str, *, final_newline: bool) -> Text:
        """Return the text with other lines, of which only the new ones take `ending`."""
        kept = {new: self.endings[old] for old, new in matches(self.lines, lines)}
        endings = [kept.get(at) or ending or "\n" for at in range(len(lines))]
        if lines and lines[-1] and not final_newline:
            endings[-1] = ""
        return Text(lines, endings, self.has_bom)

    def encoded(self) -> bytes:
        text = "".join(line + end for line, end in zip(self.lines, self.endings, strict=True))
        return (codecs.BOM_UTF8 if self.has_bom else b"") + text.encode("utf-8", "surrogateescape")


def _in_earlier_layout(lines: list[str], before: Text, after: Text, live: Text) -> Text:
    """Lay out merged lines, taking back what the change did to the layout unless that changed."""
    old, new, now = before.usual_ending(), after.usual_ending(), live.usual_ending()
    unended = live.lacks_final_newline()
    if unended == after.lacks_final_newline() and lines[-1:] == before.lines[-1:]:
        unended = before.lacks_final_newline()
    text = live.with_lines(lines, now or old, final_newline=not unended)
    if old and old != new and new == now:
        text = text._replace(endings=[ending and old for ending in text.endings])
    return text._replace(has_bom=before.has_bom) if live.has_bom == after.has_bom else text


def _is_opaque(*versions: bytes) -> bool:
    return any(
        b"\0" in data or max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES for data in versions
    )


def _shown(lines: list[str]) -> str:
    text = "".join(f"{line}\n" for line in lines)
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def _shown_whole(data: bytes) -> str:
    return f"({size(len(data))} of data)" if _is_opaque(data) else _shown(Text.read(data).lines)


def _shown_layout(text: Text) -> str:
    names = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}
    facts = [f"{name} line endings" for ending, name in names.items() if ending in text.endings]
    if text.has_bom:
        facts.append("a byte order mark")
    if text.lacks_final_newline():
        facts.append("no final newline")
    return f"({', '.join(facts) or 'an empty file'})"


def hunks(before: bytes, after: bytes) -> list[Hunk]:
    """Return the places of a change that can be reverted separately.

    A change to binary data, or to nothing but the layout, is one hunk that describes both sides.
    """
    if before == after:
        return []
    if _is_opaque(before, after):
        return [Hunk(1, _shown_whole(before), _shown_whole(after))]
    old, new = Text.read(before), Text.read(after)
    return [
        Hunk(number, _shown(edit.new), _shown(new.lines[edit.start : edit.end]))
        for number, edit in enumerate(edits_between(new.lines, old.lines), 1)
    ] or [Hunk(1, _shown_layout(old), _shown_layout(new))]


def _place(overlap: Overlap) -> str:
    first, last = overlap.live_start + 1, overlap.live_start + len(overlap.live)
    if not overlap.live:
        return f"after line {last}" if last else "the start of the file"
    return f"line {first}" if first == last else f"lines {first} to {last}"


def revert_text(
    before: bytes,
    after: bytes,
    live: bytes,
    prefer: Prefer,
    wants: Callable[[Hunk], bool] = everything,
) -> Merged:
    """Take the wanted hunks of a change back out of `live`, by line.

    Every conflict is reported, and resolved as `prefer` says. What the change did to the line
    endings, the byte order mark and the final newline is taken back only with all of its hunks.
    """
    wanted = [wants(hunk) for hunk in hunks(before, after)]
    if not any(wanted) or live == before:
        return Merged(live, [])
    if all(wanted) and live == after:
        return Merged(before, [])
    target = before
    if not all(wanted):
        old, new = Text.read(before), Text.read(after)
        undo = list(compress(edits_between(new.lines, old.lines), wanted))
        lines = applied(new.lines, undo)
        ended = not new.lacks_final_newline()
        target = new.with_lines(lines, new.usual_ending(), final_newline=ended).encoded()
    if _is_opaque(target, after, live):
        conflict = Conflict("the whole file", _shown_whole(target), _shown_whole(live))
        return Merged(target if prefer == "earlier" else live, [conflict])
    old, new, now = Text.read(target), Text.read(after), Text.read(live)
    lines, conflicts = [], []
    for run in merge(old.lines, new.lines, now.lines):
        if isinstance(run, Overlap):
            conflicts.append(Conflict(_place(run), _shown(run.before), _shown(run.live)))
            lines += run.before if prefer == "earlier" else run.live
        else:
            lines += run
    return Merged(_in_earlier_layout(lines, old, new, now).encoded(), conflicts)


def _merge_words(overlap: Overlap) -> list[str] | None:
    if not overlap.before or not overlap.live:
        return None
    before, after, live = (re.findall(_WORD, "\n".join(lines)) for lines in overlap[:3])
    if max(len(before), len(after), len(live)) > MAX_LINES:
        return None
    words: list[str] = []
    for run in merge(before, after, live, words=True):
        if isinstance(run, Overlap):
            return None
        words += run
    return "".join(words).split("\n")


def revert_entry(before: str, after: str, live: str) -> str | None:
    """Take a change back out of a memory entry or a prompt, or return None on a conflict.

    Lines that conflict are merged by word, and by character in scripts that use no spaces.
    """
    if live in (after, before):
        return before
    if max(text.count("\n") for text in (before, after, live)) > MAX_LINES:
        return None
    lines: list[str] = []
    for run in merge(before.split("\n"), after.split("\n"), live.split("\n")):
        merged = _merge_words(run) if isinstance(run, Overlap) else run
        if merged is None:
            return None
        lines += merged
    return "\n".join(lines)
