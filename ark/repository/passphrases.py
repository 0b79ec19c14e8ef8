"""Judging a new passphrase. The verdict is only ever a warning."""

from __future__ import annotations

import re
import unicodedata

WEAK = (
    "The new passphrase is weak: it is short, or follows a pattern. Whoever can read the storage"
    " can guess at it without limit. Replace it by five or more random words: ark key passwd"
)

_ENOUGH_CHARACTERS = 14
_ENOUGH_DIGITS = 20
_SHORTEST_PATTERN = 4  # Shorter patterns turn up in random text too.
_JUDGED_CHARACTERS = 256  # Looking for repetition takes quadratic time.
_ROWS = "abcdefghijklmnopqrstuvwxyz 01234567890 qwertyuiop qwertzuiop azertyuiop asdfghjkl zxcvbnm"
_ROWS += " !@#$%^&*() 1q2w3e4r5t6y7u8i9o0p 1qaz2wsx3edc4rfv"
_FIRST_GUESSES = re.compile(
    r"p[a@4][s$5]{2}(?:w[o0]rd|phr[a@4]se)|secret|letmein|welcome|iloveyou|changeme"
    r"|admin(?:istrator)?|hermes|backups?|(?:19|20)\d\d"
)


def is_weak(passphrase: str) -> bool:
    """Whether few characters are left once each pattern counts as one.

    A pattern is a word that is guessed first, a year, a run along the alphabet or the keyboard,
    or a repetition. There is no dictionary, so a famous quotation passes.
    """
    text = unicodedata.normalize("NFKC", passphrase).casefold().strip()[:_JUDGED_CHARACTERS]
    at = characters = 0
    while at < len(text):
        # One character of a script such as Chinese is a choice among thousands.
        characters += 2 if unicodedata.east_asian_width(text[at]) == "W" else 1
        at += _pattern_length(text, at) or 1
    return characters < (_ENOUGH_DIGITS if text.isdigit() else _ENOUGH_CHARACTERS)


def _pattern_length(text: str, start: int) -> int:
    if guessed := _FIRST_GUESSES.match(text, start):
        return len(guessed[0])
    for end in range(len(text), start + _SHORTEST_PATTERN - 1, -1):
        part = text[start:end]
        if part in _ROWS or part[::-1] in _ROWS or text.find(part) < start:
            return len(part)
    return 0
