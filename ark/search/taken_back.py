"""Knowing the words that the user took out of the brain, wherever they turn up again.

A revert removes a planted text from the memory, but the chats still quote it. A reader who is
shown such a quote must learn that the user rejected it. Only the same words are known, and not a
paraphrase, so all that the planting chat said at that time counts as well.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ark.hermes.kinds import split_piece
from ark.hermes.kinds.base import Kind
from ark.history.chain import History
from ark.history.decisions import Decisions
from ark.history.rejected import marks_in
from ark.repository.model import Change, Item, PieceKey, profile_of
from ark.repository.view import View
from ark.search.coverage import Coverage
from ark.search.needle import fold

PHRASE_WORDS = 5  # Fewer words in a row are often the same by chance.
NEAR_SECONDS = 3600  # One chat can go on for months, and most of it has no part in a change.

Phrase = tuple[str, ...]


def is_take_back(change: Change) -> bool:
    return change.cause.by == "ark" and change.cause.action in ("restore", "revert")


class TakenBack:
    def __init__(self, history: History, changes: Iterable[Change], coverage: Coverage) -> None:
        self._decisions, head = Decisions(history), history.head_view()
        # The newest snapshot is older than these reverts, and so still has what they took out.
        newest = head.snapshot.id if head else ""
        reverts = (r for r in history.restores() if r.is_revert and r.after == newest)
        self._unseen = {change_id for record in reverts for change_id in record.reverted}
        # For each profile's phrases, the keys of the items that they were taken out of.
        self._phrases: dict[tuple[str, Phrase], set[str]] = defaultdict(set)
        self._times: dict[str, list[float]] = defaultdict(list)  # of the changes, by their chat
        for change in changes:
            kind = split_piece(change.piece)[1]
            if head and kind and kind.brain:
                with coverage.reading(what=f"Change {change.short_id}"):
                    self._note(change, kind, head)

    def _note(self, change: Change, kind: Kind, head: View) -> None:
        if change.id in self._decisions.reverted:
            out, kept = change.new, [change.old]
        elif is_take_back(change):
            out, kept = change.old, [change.new]
        else:
            return
        if out is None:
            return
        if change.id not in self._unseen:
            kept += self._wanted_now(change, kind, head)
        phrases = {phrase for text in kind.texts(out, head) for phrase in _own_phrases(text)}
        lengths = set(map(len, phrases))
        for text in (text for item in kept if item for text in kind.texts(item, head)):
            phrases.difference_update(_phrases_in(text, lengths))
        for phrase in phrases:
            self._phrases[profile_of(change.piece), phrase].add(out.key)
        if phrases and change.cause.chat:
            self._times[change.cause.chat].append(change.time)

    def _wanted_now(self, change: Change, kind: Kind, head: View) -> list[Item]:
        """A part of a change may have stayed, or have come back with the user's consent."""
        piece, keys, rejected = change.piece, (change.key, change.new_key), self._decisions.rejected
        own = (item for item in head.items(piece) if kind.named_by_text or item.key in keys)
        return [item for item in own if not marks_in(rejected, piece, item, head)]

    def has_words_of(self, text: str, piece: PieceKey, key: str | None = None) -> bool:
        """With `key`, only words count that were taken out of that very item."""
        profile, phrases = profile_of(piece), _phrases_in(text, range(1, PHRASE_WORDS + 1))
        found = (self._phrases.get((profile, phrase), ()) for phrase in phrases)
        return any(key in keys if key else keys for keys in found)

    def came_from(self, chat: str, written: float) -> bool:
        """Whether the user took back a change that the chat made near that time."""
        return any(abs(time - written) <= NEAR_SECONDS for time in self._times.get(chat, ()))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", fold(text))


def _phrases_in(text: str, lengths: Iterable[int]) -> Iterator[Phrase]:
    words = _words(text)
    for length in lengths:
        yield from (tuple(words[at : at + length]) for at in range(len(words) - length + 1))


def _own_phrases(text: str) -> Iterator[Phrase]:
    """A text that is shorter than a phrase is known by all its words."""
    length = min(len(_words(text)), PHRASE_WORDS)
    return _phrases_in(text, [length] if length else [])
