"""Finding the user's text in another text."""

from __future__ import annotations

import json
import re
import unicodedata
from bisect import bisect_left
from typing import NamedTuple

from ark.text import valid

MARGIN_CHARACTERS = 300  # More is kept around a match than is shown, so that a secret is known.
# A tool call's arguments are JSON within JSON, and the history puts that into JSON once more.
ESCAPE_LEVELS = 3
NOISE_SHARE = 0.25  # Of random bytes, nearly half are not valid UTF-8.
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_UNICODE_ESCAPE = re.compile(rb"\\u[0-9a-fA-F]{4}")
_ASCII = bytes(range(128))
_TOKEN_CHARACTER = r"[\w+/.-]"


class Passage(NamedTuple):
    """A match with the text on each side of it. It may hold credentials."""

    before: str
    match: str
    after: str


def unescaped(text: str) -> str:
    """Read one level of JSON's escapes, and leave all else as it is."""
    return _ESCAPES.sub(lambda found: valid(json.loads(f'"{found[0]}"')), text)


def fold(text: str) -> str:
    """Give one spelling to texts that differ only in letter case or Unicode form."""
    return unicodedata.normalize("NFC", text).casefold()


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", fold(text))


class Needle:
    """Letter case and Unicode form are ignored, and white space matches any white space."""

    def __init__(self, text: str, *, whole: bool = False) -> None:
        """With `whole`, the text must not be a part of a longer word or token."""
        self.text = " ".join(fold(text).split())
        pattern = r"\s+".join(map(re.escape, self.text.split()))
        if whole:
            pattern = f"(?<!{_TOKEN_CHARACTER}){pattern}(?!{_TOKEN_CHARACTER})"
        self._pattern = re.compile(pattern)
        # Nearly every text lacks this part, and `in` shows that much sooner than a pattern does.
        self._anchor = max(re.split(r'[\s"\\/]', self.text), key=len)
        self._beyond_ascii = {c for c in _decomposed(self._anchor) if not c.isascii()}

    def find(self, text: str) -> Passage | None:
        """Find the first match, in the text as it is or else behind JSON's escapes."""
        # Normalising and unescaping bytes that are no text would take over ten times as long.
        is_noise = text.count("\ufffd") > NOISE_SHARE * len(text)
        for _ in range(ESCAPE_LEVELS + 1):
            text = text if is_noise else unicodedata.normalize("NFC", text)
            folded = text.casefold()
            has_anchor = self._anchor in folded
            if has_anchor and (found := self._pattern.search(folded)):
                start, end = (_offset(text, folded, at) for at in found.span())
                before = text[max(0, start - MARGIN_CHARACTERS) : start]
                return Passage(before, text[start:end], text[end : end + MARGIN_CHARACTERS])
            if is_noise or ("\\" if has_anchor else "\\u") not in text:
                break
            text = unescaped(text)
        return None

    def find_in(self, data: bytes) -> Passage | None:
        """Find the first match in bytes of UTF-8."""
        return self.find(data.decode(errors="replace")) if self.may_be_in(data) else None

    def may_be_in(self, data: bytes) -> bool:
        """Rule most data out without folding or unescaping it, which takes several times as long.

        ASCII can be compared as it is. So only the other characters are folded, with the escaped
        ones, to see whether they could stand for a part of the anchor, as "ß" does for "ss".
        """
        if not self._beyond_ascii and self._anchor.encode() in data.lower():
            return True
        others = "" if data.isascii() else data.translate(None, _ASCII).decode(errors="replace")
        if escapes := _UNICODE_ESCAPE.findall(data):
            others += valid(json.loads(b'"%s"' % b"".join(escapes)))
        if not others:
            return False
        if "\\" in others:  # An escaped backslash may begin another escape.
            return True
        distinct = " ".join(set(others))
        if self._beyond_ascii:
            return self._beyond_ascii.issubset(_decomposed(distinct))
        return not set(self._anchor).isdisjoint(fold(distinct))


def _offset(text: str, folded: str, at: int) -> int:
    """Turn an offset in the folded text into one in the text. Folding makes "ss" of "ß"."""
    candidates = range(max(0, at - (len(folded) - len(text))), at)
    return candidates.start + bisect_left(candidates, at, key=lambda n: len(text[:n].casefold()))
