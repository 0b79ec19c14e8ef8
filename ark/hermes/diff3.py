"""The three-way merge of sequences: lines, words or list items.

A change turned `before` into `after`, and later edits turned `after` into `live`. Both the revert
and the later edits are expressed as edits of `after`, and they conflict only where they overlap.
Unlike in git, edits that merely touch do not conflict. RapidFuzz aligns the versions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

# An alignment takes one bit for each pair of lines that it compares. Past this many pairs, all
# that lies between the first and the last difference counts as one edit.
MAX_PAIRS = 400_000_000
_ALIKE_PERCENT = 60  # A line this similar to another is taken for a rewrite of it.
_ALIKE_CHARACTERS = 1000  # Similarity is judged by this much of each text.
_SENTENCE_ENDS = tuple(".!?;\n。！？；")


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


def edits_between(old: list[str], new: list[str], *, words: bool = False) -> list[Edit]:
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


def applied(old: list[str], edits: list[Edit], start: int = 0, end: int | None = None) -> list[str]:
    """Return `old[start:end]` with the edits made."""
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
    old, new, now = Counter(applied(after, undo)), Counter(after), Counter(live)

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
    later, distance = edits_between(after, live, words=words), _distance(after, live)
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
        closer = _distance(applied(after, [*done, edit]), live)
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
        edits = edits_between(live, before)
        rewrites = ((a, b) for e in edits for a in live[e.start : e.end][:30] for b in e.new[:30])
        if any(_alike(one, other) for one, other in rewrites):
            return None  # A line was put back and then rewritten.
        return applied(live, [edit._replace(end=edit.start) for edit in edits])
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
    undo = edits_between(after, before, words=words)
    if done := _taken_back(after, undo, live, words):
        after = applied(after, done)
        undo = edits_between(after, before, words=words)
    later = edits_between(after, live, words=words)
    if not words:
        later = [part for edit in later for part in _line_by_line(after, edit)]
    at = 0
    for ours, theirs in _overlapping(undo, later):
        start, end = min(e.start for e in ours + theirs), max(e.end for e in ours + theirs)
        yield after[at:start]
        old, now = applied(after, ours, start, end), applied(after, theirs, start, end)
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
