"""Taking one change back out of a text that may have been edited since.

A change turned `before` into `after`, and later edits turned `after` into `live`. Both the revert
and the later edits are expressed as edits of `after`, and they conflict only where they overlap.
Unlike in git, edits that merely touch do not conflict. RapidFuzz aligns the versions.
"""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, pairwise
from typing import Literal, NamedTuple

from ark.text import size

Prefer = Literal["earlier", "later"]

# An alignment takes one bit for each pair of lines that it compares. Past this many pairs, all
# that lies between the first and the last difference counts as one edit.
MAX_PAIRS = 400_000_000
MAX_LINES = 200_000  # A longer file is one hunk, like binary data.
_ALIKE_PERCENT = 60  # A line this similar to another is taken for a rewrite of it.
_ALIKE_CHARACTERS = 1000  # Similarity is judged by this much of each text.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = rf"(?s)[^\W{_UNSPACED}]+(?:['’.:-][^\W{_UNSPACED}]+)*|[ \t]+|."
_SENTENCE_ENDS = tuple(".!?;\n。！？；")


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


class Edit(NamedTuple):
    """The replacement of a slice of a sequence by `new`."""

    start: int
    end: int
    new: list[str]


class Overlap(NamedTuple):
    """The three versions of a place that both the change and a later edit touched."""

    before: list[str]
    after: list[str]
    live: list[str]
    live_start: int


def everything(_: object) -> bool:
    return True


def _numbered(*sequences: Sequence[str]) -> list[list[int]]:
    """Number the distinct items, as RapidFuzz would otherwise compare only their hashes."""
    numbers: dict[str, int] = {}
    return [[numbers.setdefault(item, len(numbers)) for item in each] for each in sequences]


def matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the positions, on both sides, of a longest common subsequence."""
    from rapidfuzz.distance import Indel

    head, tail, shorter = 0, 0, min(len(old), len(new))
    while head < shorter and old[head] == new[head]:
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    shared = set(old[head : len(old) - tail]) & set(new[head : len(new) - tail])
    left = [at for at in range(head, len(old) - tail) if old[at] in shared]
    right = [at for at in range(head, len(new) - tail) if new[at] in shared]
    pairs = [(at, at) for at in range(head)]
    if len(left) * len(right) <= MAX_PAIRS:
        one, other = _numbered([old[at] for at in left], [new[at] for at in right])
        for block in Indel.editops(one, other).as_matching_blocks():
            pairs += [(left[block.a + n], right[block.b + n]) for n in range(block.size)]
    return pairs + [(len(old) - back, len(new) - back) for back in range(tail, 0, -1)]


def _aligned(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Match the text first and the blanks after it, lest a line that stayed seems to have moved."""
    left, right = ([at for at, item in enumerate(each) if item.strip()] for each in (old, new))
    text = matches([old[at] for at in left], [new[at] for at in right])
    bounds = [(-1, -1), *((left[i], right[j]) for i, j in text), (len(old), len(new))]
    pairs = []
    for (i, j), (next_i, next_j) in pairwise(bounds):
        if next_i > i + 1 and next_j > j + 1:
            blanks = matches(old[i + 1 : next_i], new[j + 1 : next_j])
            pairs += [(i + 1 + a, j + 1 + b) for a, b in blanks]
        pairs.append((next_i, next_j))
    return pairs[:-1]


def _edits(old: list[str], new: list[str], *, words: bool = False) -> list[Edit]:
    pairs = [(-1, -1), *_aligned(old, new), (len(old), len(new))]
    if words:
        # A space that two unrelated phrases happen to share must not split one edit in two.
        matched = set(pairs)
        pairs = [
            (i, j)
            for i, j in pairs
            if not (0 <= i < len(old) and old[i].isspace())
            or (i - 1, j - 1) in matched
            or (i + 1, j + 1) in matched
        ]
    return [
        Edit(i + 1, next_i, new[j + 1 : next_j])
        for (i, j), (next_i, next_j) in pairwise(pairs)
        if (next_i, next_j) != (i + 1, j + 1)
    ]


def _applied(old: list[str], edits: list[Edit], start: int, end: int) -> list[str]:
    result: list[str] = []
    for edit in edits:
        result += old[start : edit.start] + edit.new
        start = edit.end
    return result + old[start:end]


def _distance(one: list[str], other: list[str]) -> int:
    return len(one) + len(other) - 2 * len(matches(one, other))


def _alike(one: str, other: str) -> bool:
    from rapidfuzz.fuzz import ratio

    one, other = one[:_ALIKE_CHARACTERS].strip(), other[:_ALIKE_CHARACTERS].strip()
    if not one or not other:
        return False
    return other.startswith(one) or ratio(one, other) >= _ALIKE_PERCENT


def _line_by_line(old: list[str], edit: Edit) -> list[Edit]:
    """Split off the lines that an edit rewrote one for one, so that a conflict spares the rest."""
    start, end, new = edit
    head, tail, shorter = 0, 0, min(end - start, len(new))
    while head < shorter and _alike(old[start + head], new[head]):
        head += 1
    while head + tail < shorter and _alike(old[end - 1 - tail], new[-1 - tail]):
        tail += 1
    parts = [
        *(Edit(start + n, start + n + 1, [new[n]]) for n in range(head)),
        Edit(start + head, end - tail, new[head : len(new) - tail]),
        *(Edit(end - n, end - n + 1, [new[-n]]) for n in range(tail, 0, -1)),
    ]
    return [part for part in parts if part.new or part.start < part.end]


def _is_all_back(before: list[str], after: list[str], live: list[str]) -> bool:
    """Whether `live` holds all that the change removed, in order, and nothing that it added."""
    old, new, now = Counter(before), Counter(after), Counter(live)
    return (
        any(item.strip() for item in old - new)
        and not any(item.strip() for item in (new - old) & (now - old))
        and len(matches(before, live)) == len(before)
    )


def _taken_back(after: list[str], undo: list[Edit], live: list[str], words: bool) -> list[Edit]:
    """Return the edits of the revert that `live` already has.

    Such an edit brings `after` closer to `live` by its full size. That test holds however repeated
    lines were aligned. An addition that was since rewritten passes it too, and is not taken back.
    """
    old, new, now = Counter(_applied(after, undo, 0, len(after))), Counter(after), Counter(live)

    def is_back(edit: Edit) -> bool:
        """Decide by counting, which blank lines that moved around the hunk cannot mislead."""
        removed = [item for item in edit.new if item.strip()]
        added = [item for item in after[edit.start : edit.end] if item.strip()]
        return (
            bool(removed)
            and all(new[item] < old[item] <= now[item] for item in removed)
            and all(now[item] <= old[item] for item in added)
        )

    total = len(after) + len(live)
    if len(undo) * total * max(total, 2000) > 4 * MAX_PAIRS:
        return list(filter(is_back, undo))
    later, distance = _edits(after, live, words=words), _distance(after, live)
    done: list[Edit] = []
    for edit in undo:
        added = after[edit.start : edit.end]
        if any(item.strip() and not old[item] and now[item] >= new[item] for item in added):
            continue  # What the change added is still there, though it may have moved.
        instead = [i for e in later if e.start < edit.end and edit.start < e.end for i in e.new]
        if instead and not edit.new:
            rewritten = any(_alike(one, other) for one in added[:30] for other in instead[:30])
            if words or rewritten or _alike(" ".join(added), " ".join(instead)):
                continue
        closer = _distance(_applied(after, [*done, edit], 0, len(after)), live)
        if distance - closer == _distance(added, edit.new) or is_back(edit):
            done.append(edit)
            distance = closer
    return done


def _overlapping(undo: list[Edit], later: list[Edit]) -> Iterator[tuple[list[Edit], list[Edit]]]:
    """Group edits that share an item, or of which one inserts inside or where the other does."""
    group: tuple[list[Edit], list[Edit]] = ([], [])
    start = end = -1
    tagged = [(edit, side) for side, edits in enumerate((undo, later)) for edit in edits]
    for edit, side in sorted(tagged, key=lambda pair: pair[0][:2]):
        if edit.start >= end and not start == end == edit.end:
            if any(group):
                yield group
            group, start = ([], []), edit.start
        group[side].append(edit)
        end = max(end, edit.end)
    if any(group):
        yield group


def _settled(overlap: Overlap, words: bool) -> list[str] | None:
    """Return the result for an overlap in which the two sides do not disagree."""
    before, after, live, _ = overlap
    if before == live:
        return live
    if words:
        ended = "".join(before).rstrip(" ").endswith(_SENTENCE_ENDS)
        apart = ended or "".join(live).startswith(_SENTENCE_ENDS)
        return before + live if apart and not after else None
    if not after:
        # Both sides insert here. Lines that were already put back must not be doubled.
        if not any(item.strip() for item in set(before) & set(live)):
            return before + live
        missing = [edit._replace(end=edit.start) for edit in _edits(live, before)]
        return _applied(live, missing, 0, len(live))
    on_the_way = _distance(after, live) + _distance(live, before) == _distance(after, before)
    begun = not before or any(item.strip() for item in set(before) & set(live) - set(after))
    return before if on_the_way and begun else None


def _merge_stretch(
    before: list[str], after: list[str], live: list[str], live_at: int, words: bool
) -> Iterator[list[str] | Overlap]:
    if live == after:
        yield before
        return
    if before in (after, live) or _is_all_back(before, after, live):
        yield live
        return
    undo = _edits(after, before, words=words)
    if done := _taken_back(after, undo, live, words):
        after = _applied(after, done, 0, len(after))
        undo = _edits(after, before, words=words)
    later = _edits(after, live, words=words)
    if not words:
        later = [part for edit in later for part in _line_by_line(after, edit)]
    at = 0
    for ours, theirs in _overlapping(undo, later):
        start, end = min(e.start for e in ours + theirs), max(e.end for e in ours + theirs)
        yield after[at:start]
        old, now = _applied(after, ours, start, end), _applied(after, theirs, start, end)
        if ours and theirs:
            overlap = Overlap(old, after[start:end], now, live_at + start)
            settled = _settled(overlap, words)
            yield overlap if settled is None else settled
        else:
            yield old if ours else now
        at, live_at = end, live_at + len(now) - (end - start)
    yield after[at:]


def merge(
    before: list[str], after: list[str], live: list[str], *, words: bool = False
) -> Iterator[list[str] | Overlap]:
    """Yield, in order, the merged runs of items and the conflicts between them.

    An item that each version has once, and that nobody moved, is a safe place to cut. The
    stretches between such items are merged one by one, which keeps the costly comparisons small.
    """
    in_before, in_live = dict(_aligned(after, before)), dict(_aligned(after, live))
    counts = Counter(before + after + live)
    i = j = k = 0
    for at, item in enumerate(after):
        if counts[item] == 3 and at in in_before and at in in_live and item.strip():
            stretch = before[i : in_before[at]], after[j:at], live[k : in_live[at]]
            yield from _merge_stretch(*stretch, k, words)
            yield [item]
            i, j, k = in_before[at] + 1, at + 1, in_live[at] + 1
    yield from _merge_stretch(before[i:], after[j:], live[k:], k, words)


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
        for number, edit in enumerate(_edits(new.lines, old.lines), 1)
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
        undo = list(compress(_edits(new.lines, old.lines), wanted))
        lines = _applied(new.lines, undo, 0, len(new.lines))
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
