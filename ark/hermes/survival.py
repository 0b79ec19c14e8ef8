"""Measuring how much of a text survives in other texts, in any language.

A text is reduced to its terms: the stems of words, whole numbers, and pairs of characters in the
scripts that have no spaces. Patterns stay strings, so that importing this module compiles nothing.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

TRACE = 0.25  # With less than this share of its terms left, a text is gone and not reworded.
FOUND = 0.6  # One passage must hold this share of a statement's terms to say the same thing.
MOSTLY = 0.7  # A text lives on when statements that make up this share of it are found.
PASSAGE_STATEMENTS = 4
COMMON_STATEMENTS = 40  # A term in more statements than this points to none of them.

_DENSE = "\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"  # Katakana, Han and Hangul
_UNSPACED = _DENSE + "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # also Thai, Lao, Burmese and Khmer
_HIRAGANA = "\u3041-\u309f"
_MARKS = "\u0900-\u0963\u0980-\u0dff"  # Indic vowel signs are not word characters to `re`.
_WORD = rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}{_HIRAGANA}]|[{_MARKS}])+)"
_STATEMENT_END = r"\n|(?<=[.!?;])\s|(?<=[\u3002\uff01\uff1f\uff1b])"
# Agents begin many entries with their word for "the user", which therefore tells nothing.
_THE_USER = "用户|用戶|使用者|ユーザー|사용자|ผู้ใช้"
_FILLER = frozenset(
    "the and are for from has have its that their them they this was were with what when which"
    " into should will you your user users der die das den dem des ein eine einen einem einer und"
    " ist sind mit von für auf aus bei nach wird werden nutzer benutzer для или это что как при"
    " его она они пользователь пользователя les une est pour dans avec los las una con por para"
    " que del usuario utilisateur".split()
)


def _stem(word: str) -> str:
    """Cut a word to its start. Most languages with other letters than English inflect more."""
    if len(word) <= 3 or any(map(str.isdigit, word)):
        return word
    return word[:5].removesuffix("s") if word.isascii() else word[:-1][:4]


def terms(text: str) -> set[str]:
    """Return what a text says, without its grammar: short words and Hiragana are left out."""
    text = unicodedata.normalize("NFKC", text)
    found: set[str] = set()
    for run, word in re.findall(_WORD, text if text.isascii() else re.sub(_THE_USER, " ", text)):
        if run:
            found.update(run[at : at + 2] for at in range(max(1, len(run) - 1)))
        elif len(word) > (1 if word.isupper() else 2) or not word.isalpha():
            if (lower := word.casefold()) not in _FILLER:
                found.add(_stem(lower))
    return found or set(re.findall(r"\w+", text.casefold()))


def literals(text: str, *, names: bool = False) -> set[str]:
    """Return the terms that a translation keeps: numbers, paths, acronyms and the like.

    Amid another script, every Latin word is one. With `names`, so is a capitalised word inside a
    sentence, which is weaker evidence because German writes every noun so.
    """
    foreign = script(text) != "LATIN"
    kept = []
    for statement in statements(text):
        for at, token in enumerate(re.findall(r"[\w~/@.]+", statement, re.ASCII if foreign else 0)):
            technical = re.search(r"[\d/@_]|\.\w|\w[A-Z]", token)
            if foreign or technical or (names and at and token[0].isupper()):
                kept.append(token)
    return terms(" ".join(kept))


def script(text: str) -> str:
    """Name the script of a text's prose. Latin must be dominant, since commands are all Latin."""
    letters: Counter[str] = Counter()
    for letter, times in Counter(text).items():
        if letter.isalpha():
            name = unicodedata.name(letter, "").partition(" ")[0]
            letters["CJK" if name in ("HIRAGANA", "KATAKANA") else name] += times * length(letter)
    latin = letters.pop("LATIN", 0)
    return "LATIN" if 3 * letters.total() <= latin else letters.most_common(1)[0][0]


def length(text: str) -> int:
    """Count characters so that a translation keeps its length: a Chinese one counts as three."""
    return len(text) if text.isascii() else len(text) + 2 * len(re.findall(f"[{_DENSE}]", text))


def statements(text: str) -> list[str]:
    """Split a text into its sentences and lines, leaving out those without a word."""
    pieces = (piece.strip() for piece in re.split(_STATEMENT_END, text))
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def _forms(term: str) -> tuple[str, ...]:
    """Return a term and its shorthand, such as "tech" for the stem of "technical"."""
    return (term, term[:4]) if len(term) == 5 and term.isalpha() else (term,)


def share(own: Collection[str], within: Collection[str], uses: Counter[str] | None = None) -> float:
    """Return the share of `own` terms found `within`. A term with many `uses` counts less."""
    total = kept = 0.0
    for term in own:
        weight = 1 / max(1, uses[term]) if uses else 1
        total += weight
        kept += weight * any(form in within for form in _forms(term))
    return kept / total if total else 0.0


class Passages:
    """Texts in which to look for a statement. They are read at the first question.

    A long text holds most words somewhere, so only words that stand close together count.
    """

    def __init__(self, texts: Callable[[], Iterable[str]] = tuple) -> None:
        self.texts = texts

    @cached_property
    def _statements(self) -> list[list[str]]:
        return [statements(text) for text in self.texts()]

    @cached_property
    def _verbatim(self) -> set[str]:
        return {statement for text in self._statements for statement in text}

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Number the statements, with a gap between two texts, and list the numbers by term."""
        places: dict[str, list[int]] = defaultdict(list)
        number = 0
        for text in self._statements:
            for statement in dict.fromkeys(text):
                for term in terms(statement):
                    places[term].append(number)
                number += 1
            number += PASSAGE_STATEMENTS
        return places

    def best(self, statement: str) -> float:
        """Return the largest share of the statement that one passage holds, rare terms first."""
        if statement in self._verbatim:
            return 1.0
        total = 0.0
        held: dict[int, float] = defaultdict(float)
        for term in terms(statement):
            places = next(filter(None, map(self._places.get, _forms(term))), [])
            total += (weight := 1 / max(1, len(places)))
            if len(places) <= COMMON_STATEMENTS:
                for start in {at - back for at in places for back in range(PASSAGE_STATEMENTS)}:
                    held[start] += weight
        return max(held.values()) / total if held else 0.0

    def missing(self, text: str) -> Iterator[str]:
        """Yield the statements of the text that no passage says."""
        return (statement for statement in statements(text) if self.best(statement) < FOUND)

    def hold(self, text: str) -> bool:
        """Whether most of the text is said here."""
        return sum(map(length, self.missing(text))) <= (1 - MOSTLY) * substance(text)


def substance(text: str) -> int:
    """Return the length of a text's statements, without the layout between them."""
    return sum(map(length, statements(text)))


def is_translation(old: str, new: str) -> bool:
    """Whether `new` could be `old` in another language, given that few words are the same.

    It must have a similar length and keep half of the names and numbers. A change of script is
    sign enough where hardly any literal came or went, as in a text that has none. Within one script
    other than Latin, a rewrite is far likelier than a translation.
    """
    if length(new) < 0.4 * length(old) or script(old) == script(new) != "LATIN":
        return False
    ours, theirs = literals(old), literals(new)
    if script(old) != script(new) and len(ours ^ theirs) < 3:
        return True
    ours, theirs = literals(old, names=True), literals(new, names=True)
    kept = len(ours & terms(new) | theirs & terms(old))
    return kept >= max(2, min(len(ours), len(theirs)) / 2)
