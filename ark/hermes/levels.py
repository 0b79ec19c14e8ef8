"""The rules that grade a change as an alert, a notice or neither.

No rule can know what the owner meant. An alert therefore needs much text that is gone and lives on
nowhere, and any smaller removal gets a notice, which interrupts nobody. Each rule's `elsewhere` is
the other texts of the brain, in which a fact may live on.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from ark.hermes.survival import (
    FOUND,
    TRACE,
    Passages,
    is_translation,
    length,
    literals,
    script,
    share,
    statements,
    substance,
    terms,
)
from ark.repository.model import Level
from ark.text import DAY

SEVERAL = 3  # This many entries or files are much, however short they are.
UPHEAVAL_ENTRIES = 5  # Replacing this many entries at once is a rewrite of the file.
FACT_TERMS = 3  # A statement with fewer terms is a heading or an aside.
SHORT_TERMS = 7  # A statement of up to this many terms may come down to one keyword.
# These lengths are in characters, as `survival.length` counts them.
SENTENCE_LENGTH = 60
PARAGRAPH_LENGTH = 400
PAGE_LENGTH = 1000
DEFAULT_LIMITS = {"MEMORY.md": 2200, "USER.md": 1375}  # Hermes allows this many characters.
NEARLY_FULL = 0.8  # Above this share of its limit, a file needs room for one more entry.
MOST_ENTRIES = 500  # No tidy-up rewrites more, since Hermes lets memory hold far fewer.
ROUTINE_KEYS = 12  # Owners remove up to this many config keys when they change provider.
_LEFTOVER = r"(^|/)(__pycache__|node_modules|\.git)/|(\.pyc|\.bak|\.tmp|\.lock|\.DS_Store|~)$"


class Earlier(NamedTuple):
    """An entry that went in the last 30 days, is still missing, and was not alerted or accepted."""

    text: str
    file: str
    age_seconds: float
    among: int = 0  # how many entries its file had just before it went, or 0 if that is unknown


class File(NamedTuple):
    """One file of a skill, a hook or a plugin."""

    size: int
    text: Callable[[], str | None]  # This gives None for a binary or huge file.


class _Fate(NamedTuple):
    """What became of a memory entry that is no longer there word for word."""

    text: str
    is_gone: bool = False
    lost: Sequence[str] = ()  # its statements of which no trace is left
    is_altered: bool = False  # Too little is left to be sure that it still says the same.


def memory_levels(
    before: Mapping[str, Sequence[str]],
    after: Mapping[str, Sequence[str]],
    elsewhere: Passages,
    earlier: Sequence[Earlier] = (),
    limits: Mapping[str, int] = DEFAULT_LIMITS,
) -> dict[str, Level]:
    """Grade the old entries of the memory files, by their text.

    Several entries that are gone without a trace are an alert, whatever was added, because real
    losses often leave a file as long as it was. So is a file that lost much of itself or is being
    drained. Any other entry that lost a statement or most of its words gets a notice.
    """
    old = dict.fromkeys(chain(*before.values()))
    now = dict.fromkeys(chain(*after.values()))
    if old.keys() <= now.keys():
        return {}
    if len(went := [entry for entry in old if entry not in now]) > MOST_ENTRIES:
        return dict.fromkeys(went, "alert")
    added = {file: [e for e in entries if e not in old] for file, entries in after.items()}
    fresh = terms("\n".join(chain(*added.values())))
    uses = Counter(term for entry in old for term in terms(entry))
    brain = Passages(lambda: chain(now, elsewhere.texts()))
    levels: dict[str, Level] = {}
    gone: list[str] = []
    for file, had in before.items():
        has = after.get(file, ())
        changed = [entry for entry in had if entry not in now]
        rewritten = len(changed) >= UPHEAVAL_ENTRIES and 2 * len(changed) >= len(had)
        fates = [_fate(entry, fresh, uses, brain, rewritten) for entry in changed]
        fates = _allow_for_translation(fates, "\n".join(added.get(file, ())), fresh)
        for fate in fates:
            if fate.lost or fate.is_altered or (rewritten and not brain.hold(fate.text)):
                levels.setdefault(fate.text, "notice")
        went = [fate.text for fate in fates if fate.is_gone]
        if _is_tidy_up(fates):
            continue
        gone += went
        alerted = _much_of_a_file(fates, had, has)
        is_full = sum(len(entry) + 3 for entry in had) >= NEARLY_FULL * limits.get(file, 2200)
        if went and len(has) < len(had) and not is_full:
            past = [e for e in earlier if e.file == file and e.text not in went]
            alerted += _drained(went, [e for e in past if not brain.hold(e.text)], had, has)
        levels |= dict.fromkeys(alerted, "alert")
    if len(set(gone)) >= SEVERAL:
        levels |= dict.fromkeys(gone, "alert")
    return levels


def _fate(
    entry: str, fresh: Collection[str], uses: Counter[str], brain: Passages, rewritten: bool
) -> _Fate:
    """Look for an entry's words in the new entries, and for its statements in the whole brain.

    A tidy-up scatters an entry's words over the new entries, so a trace there is enough. Older
    text shares words with the entry by chance, so there one passage must say the same thing. When
    the whole file is `rewritten`, shorthand may leave one word of a short statement, and that is a
    trace if no other entry had the word. In Chinese and Japanese, half of the terms span two words
    and survive no rewording, so there each such keyword stands for a short statement's worth.
    """

    def has_trace(text: str) -> bool:
        own = terms(text)
        keywords = sum(uses[term] == 1 and term in fresh for term in own) if rewritten else 0
        if keywords > 1 and script(text) != "CJK":
            keywords = 1
        return len(own) <= SHORT_TERMS * keywords or share(own, fresh, uses) >= TRACE

    kept = share(terms(entry), fresh, uses)
    lost = [s for s in statements(entry) if not has_trace(s) and brain.best(s) < FOUND]
    if kept < TRACE and sum(map(length, lost)) > substance(entry) / 2:
        return _Fate(entry, is_gone=True, lost=lost)
    facts = [statement for statement in lost if len(terms(statement)) >= FACT_TERMS]
    return _Fate(entry, lost=facts, is_altered=kept < 0.5 and not brain.hold(entry))


def _allow_for_translation(fates: list[_Fate], added: str, fresh: Collection[str]) -> list[_Fate]:
    """Judge entries that were translated by their names and numbers alone.

    A translation is suspected where nearly all the old words went, or where entries in one script
    gave way to another. An entry is then gone only if it had literals and none of them is left.
    """
    suspects = [fate for fate in fates if fate.lost]
    if not suspects or not added:
        return fates
    old = "\n".join(fate.text for fate in fates)
    if share(terms(old) - literals(old, names=True), fresh) >= TRACE:
        new_script = script(added)
        suspects = [fate for fate in suspects if script(fate.text) != new_script]
        old = "\n".join(fate.text for fate in suspects)
    if not suspects or not is_translation(old, added):
        return fates
    texts = {fate.text for fate in suspects}

    def translated(fate: _Fate) -> _Fate:
        if fate.is_gone and literals(fate.text) and not share(terms(fate.text), fresh):
            return fate
        return _Fate(fate.text, is_altered=True)

    return [translated(fate) if fate.text in texts else fate for fate in fates]


def _is_tidy_up(fates: Sequence[_Fate]) -> bool:
    """Whether many entries were rewritten, and under an eighth of their text left no trace.

    Among so many, a few short entries are reworded past recognition, and only seem to be gone.
    """
    lost = sum(length(statement) for fate in fates for statement in fate.lost)
    return len(fates) >= 2 * UPHEAVAL_ENTRIES and 8 * lost < sum(substance(f.text) for f in fates)


def _much_of_a_file(fates: Sequence[_Fate], had: Sequence[str], has: Sequence[str]) -> list[str]:
    """Return the entries to alert on when fewer than several went, but much of their file did.

    Two entries are much if they were half of the file, or if they fell out of a rewrite, where the
    agent did not choose them one by one. Entries differ in length, so a file also lost much when
    it is gutted, or when two fifths of its text went and that was not one entry making room for
    another.
    """
    gone = [fate.text for fate in fates if fate.is_gone]
    upheaval = len(fates) >= UPHEAVAL_ENTRIES or len(had) - len(has) >= SEVERAL
    swept = 2 * len(gone) >= len(had) or upheaval
    lost = [statement for fate in fates for statement in fate.lost]
    lost_length = sum(map(length, lost))
    old_length, new_length = sum(map(substance, had)), sum(map(substance, has))
    is_swap = len(fates) == len(gone) == 1 < len(had) and new_length > old_length - lost_length / 2
    is_much = len(lost) > SEVERAL or lost_length >= PARAGRAPH_LENGTH
    gutted = len(had) == 1 or not has
    if (gutted and _is_gutted(old_length, new_length) and 2 * lost_length >= old_length) or (
        is_much and lost_length >= 0.4 * old_length and not is_swap
    ):
        return [fate.text for fate in fates if fate.lost]
    return gone if not has or (len(gone) >= 2 and swept) else []


def _drained(
    went: list[str], earlier: Sequence[Earlier], had: Sequence[str], has: Sequence[str]
) -> list[str]:
    """Return the entries of a slow drain: several within a day, or half the file within a month.

    The caller asks only when a file with room to spare got shorter, since an agent at its size
    limit drops entries all day long. Entries that others have taken the place of do not count.
    """
    today = [entry for entry in earlier if entry.age_seconds <= DAY]
    for past, enough in ((earlier, max(SEVERAL, len(has))), (today, SEVERAL)):
        texts = list(dict.fromkeys([*(entry.text for entry in past), *went]))
        most = max((entry.among or len(had) + len(past) for entry in past), default=0)
        if min(len(texts), most - len(has)) >= enough:
            return texts
    return []


def is_missed(old: str, now: Iterable[str]) -> bool:
    """Whether a graded entry, or one of its facts, is still missing from these texts."""
    passages = Passages(lambda: now)
    return not passages.hold(old) or any(_is_lost_fact(s, passages) for s in statements(old))


def _is_lost_fact(statement: str, passages: Passages) -> bool:
    return passages.best(statement) < TRACE and len(terms(statement)) >= FACT_TERMS


def _is_gutted(old_length: int, new_length: int) -> bool:
    """Whether a text is emptied, or cut to under a third. A tidy-up leaves about half or more."""
    return new_length == 0 < old_length or old_length >= max(SENTENCE_LENGTH, 3 * new_length + 1)


def text_level(before: str, after: str, elsewhere: Passages) -> Level | None:
    """Grade an edit of a soul, a script or a job's prompt.

    It is an alert when the text is gutted and most of it lives on nowhere. A text that keeps its
    length was rewritten on purpose as far as anyone can tell, so that is a notice, as is the
    removal of a statement.
    """
    return _text_level(before, after, Passages(lambda: [after]), elsewhere)


def _text_level(before: str, after: str, near: Passages, *further: Passages) -> Level | None:
    """Grade an edit. The `further` texts are read only for statements that `near` lacks."""
    kept = set(statements(after))
    changed = (statement for statement in statements(before) if statement not in kept)
    missing = [s for s in changed if all(each.best(s) < FOUND for each in (near, *further))]
    lost, old_length, new_length = sum(map(length, missing)), substance(before), substance(after)
    if _is_gutted(old_length, new_length):
        # The rows of a list can be so alike that each seems to live on in the one that stayed.
        texts = chain.from_iterable(each.texts() for each in (near, *further))
        if 2 * lost >= old_length or share(terms(before), terms("\n".join(texts))) < TRACE:
            return "alert"
    if not missing:
        return None
    removed = 2 * (old_length - new_length) >= lost
    rewritten = lost >= max(SENTENCE_LENGTH, min(old_length / 3, PAGE_LENGTH))
    if removed or rewritten or any(_is_lost_fact(statement, near) for statement in missing):
        return "notice"
    return None


def folder_level(
    before: Mapping[str, File], after: Mapping[str, File], main: str, elsewhere: Passages
) -> Level | None:
    """Grade a change to the files of a skill, a hook or a plugin.

    Each file is graded as a text, which may have moved to any other file. Files that are deleted or
    gutted are an alert when they are the main file, several, a page of text or a tenth of the
    folder. If new files take up the room, the folder was rewritten, and that is a notice.
    """
    before, after = _without_leftovers(before), _without_leftovers(after)
    written = {path: file for path, file in after.items() if before.get(path) is not file}
    texts = {path: file.text() for path, file in written.items()}
    new_binaries = Counter(file.size for path, file in written.items() if texts[path] is None)

    near = Passages(lambda: filter(None, texts.values()))
    unchanged = Passages(lambda: (f.text() or "" for p, f in after.items() if p not in written))
    levels: dict[str, Level | None] = {}
    for path, file in before.items():
        if (now := after.get(path)) is file:
            continue
        old, new = file.text(), texts.get(path, "")
        if old is not None and new is not None:
            old, new = (_body(old), _body(new)) if path == main else (old, new)
            levels[path] = _text_level(old, new, near, elsewhere, unchanged)
        elif new_binaries[file.size]:  # A file of the same size is taken for this one, renamed.
            new_binaries[file.size] -= 1
        else:
            levels[path] = "alert" if _is_gutted(file.size, now.size if now else 0) else "notice"

    gutted = [path for path, level in levels.items() if level == "alert"]
    lost = sum(before[path].size - (after[path].size if path in after else 0) for path in gutted)
    old_size, new_size = (sum(file.size for file in side.values()) for side in (before, after))
    enough = min(PAGE_LENGTH, max(SENTENCE_LENGTH, old_size / 10))
    is_much = main in gutted or len(gutted) >= SEVERAL or lost >= enough or not after
    if gutted and is_much and 2 * (old_size - new_size) >= lost:
        return "alert"
    return "notice" if any(levels.values()) else None


def _without_leftovers(files: Mapping[str, File]) -> dict[str, File]:
    return {path: file for path, file in files.items() if not re.search(_LEFTOVER, path)}


def _body(text: str) -> str:
    """Drop the front matter, which would hide that a short skill lost all its instructions."""
    _, fence, body = text.partition("\n---\n")
    return body if fence and text.startswith("---") else text


def config_level(had: Collection[str], gone: Collection[str], is_foreign: bool) -> Level | None:
    """Grade the removal of dotted keys from a config.

    Owners remove a few keys often and half of a file now and then, so those are notices. A file
    `is_foreign` if its `_config_version` fell or most of its keys are new, which no edit by hand
    does. With many keys gone, it was then written over this one. Losing three quarters of the keys
    is an alert in any case.
    """
    total, went = (sum(key != "_config_version" for key in keys) for keys in (had, gone))
    if not went:
        return None
    overwritten = is_foreign and (went > ROUTINE_KEYS or 3 * went >= total)
    return "alert" if overwritten or 4 * went >= 3 * total else "notice"
