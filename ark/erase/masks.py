"""Finding a text in bytes, and writing a mask of the same length over it.

The length stays, so that no offset in a file or row in a database moves. The text is found with
ASCII letters in either case, with any white space between its words, and as JSON escapes it.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from ark.repository.crypto import MasterKey

T = TypeVar("T")
LEAST_BYTES = 8  # A shorter text is found in all kinds of places by chance.
MOST_BYTES = 16 * 1024
# A tool's arguments are JSON within JSON, and the history keeps that within JSON again.
_ESCAPINGS = 3
_SPACE = rb"(?:\s|\\{1,4}[nrt]){1,200}"
_HALF_BYTES = 64  # Both halves together are shorter than the smallest page of a database.
_LEAST_SHORTENED = 6
_TELLING_BYTES = 32  # So long a text does not turn up within another sentence by chance.
# Hermes's search index adds two spaces to its copy of a message.
_LINE_STARTS, _LINE_ENDS = (b"\n", b"\\n", b'"'), (b"\r", b"\n", b"\\", b'"', b"  ")
# These fields of Ark's own structs hold its own words and ids, and never a user's text.
_OWN_FIELDS = frozenset(
    "id kind home writer snapshot parent piece pieces verb fate level reason by action".split()
)


class _Form(NamedTuple):
    """One spelling of a text, in lower case."""

    whole: re.Pattern[bytes]
    halves: tuple[re.Pattern[bytes], ...]
    mask: bytes  # what the mask begins with
    filler: bytes


def _pattern(spelled: bytes) -> re.Pattern[bytes]:
    return re.compile(_SPACE.join(map(re.escape, spelled.split())))


def _form(spelled: bytes, mask: bytes, filler: bytes = b"x") -> _Form:
    cut = min(len(spelled) // 2, _HALF_BYTES)
    halves = _pattern(spelled[:cut]), _pattern(spelled[cut : 2 * cut])
    return _Form(_pattern(spelled), halves, mask, filler)


def _forms(text: str, mask: bytes) -> Iterator[_Form]:
    spellings = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")} | {text}
    for _ in range(_ESCAPINGS):
        spellings |= {json.dumps(s, ensure_ascii=e)[1:-1] for s in spellings for e in (True, False)}
    # The longest comes first, so that no mask begins or ends within an escape.
    for spelled in sorted((s.encode() for s in spellings), key=lambda s: (-len(s), s)):
        yield _form(spelled.lower(), mask)
    if text.isascii():  # This is UTF-16 of either byte order, in which PowerShell writes files.
        wide, wide_mask = (s.encode("utf-16-le")[:-1] for s in (text.lower(), mask.decode()))
        yield _form(wide, wide_mask, filler=b"\0x")


def tidy(text: str) -> str:
    """Drop the quotes that were copied with a text, which a mask must leave in place."""
    return re.sub(r"\s+", " ", text.strip(), flags=re.ASCII).strip("\"'\\ ")


class Masker:
    def __init__(self, key: MasterKey, texts: Sequence[str], *, whole_lines: bool = False) -> None:
        """Each text has been through `tidy`.

        With `whole_lines`, a short text counts only where it fills its lines or a string of JSON.
        """
        self._whole_lines = whole_lines
        self.is_number = any(re.fullmatch("-?[0-9]+", text) for text in texts)
        self._texts = [text.encode().lower() for text in texts]
        self._forms = [
            form
            for text, folded in zip(texts, self._texts, strict=True)
            # Two texts get different masks, since a file's name or a chat's title must be unique.
            for form in _forms(text, b"ERASED" + key.digest(folded).hex()[:4].encode())
        ]

    def holds(self, data: bytes) -> bool:
        folded = data.lower()
        return any(span for form in self._forms for span in self._spans(form, folded))

    def _spans(self, form: _Form, folded: bytes) -> Iterator[tuple[int, int]]:
        for start, end in (found.span() for found in form.whole.finditer(folded)):
            # One character may come first, as the sign does in a line of a diff.
            begins = start <= 1 or folded.endswith(_LINE_STARTS, 0, start)
            ends = end == len(folded) or folded.startswith(_LINE_ENDS, end)
            if not self._whole_lines or (begins and ends) or end - start >= _TELLING_BYTES:
                yield start, end

    def may_hold_a_part(self, data: bytes) -> bool:
        """Where the end of a chunk or page cuts the text in two, this is true of one side."""
        folded = data.lower()
        return any(half.search(folded) for form in self._forms for half in form.halves)

    def mask(self, data: bytes) -> bytes:
        folded, masked = data.lower(), None
        for form in self._forms:
            if spans := list(self._spans(form, folded)):
                masked = masked or bytearray(data)
                for start, end in spans:
                    masked[start:end] = (form.mask + form.filler * (end - start))[: end - start]
                folded = bytes(masked).lower()
        return bytes(masked) if masked else data

    def mask_name(self, name: str) -> str:
        """Also mask the start of a text where Ark has shortened it with an ellipsis."""
        pieces = self.mask(name.encode("utf-8", "surrogatepass")).split("…".encode())
        shortened = [*map(self._without_start, pieces[:-1]), pieces[-1]]
        return "…".encode().join(shortened).decode("utf-8", "surrogatepass")

    def _without_start(self, piece: bytes) -> bytes:
        for text in self._texts:
            for found in re.finditer(re.escape(text[:_LEAST_SHORTENED]), piece.lower()):
                if text.startswith(piece[found.start() :].lower()):
                    return piece[: found.start()] + b"ERASED"
        return piece


def masked(value: T, masker: Masker, new_keys: Mapping[str, str]) -> T:
    """Mask every string and byte string in one of Ark's own structs.

    `new_keys` has the keys of the items that their masks have given another identity.
    """

    def visit(value: Any, field: str = "") -> Any:
        if field in _OWN_FIELDS:
            return value
        if isinstance(value, str):
            words = value.split(" ") if new_keys else [value]
            return masker.mask_name(" ".join(new_keys.get(word, word) for word in words))
        if isinstance(value, bytes):
            return masker.mask(value)
        if isinstance(value, list | tuple):
            return type(value)(map(visit, value))
        if isinstance(value, dict):  # The names of an item's facts are Ark's own.
            return {k if field == "facts" else visit(k): visit(v) for k, v in value.items()}
        if isinstance(value, msgspec.Struct):
            fields = msgspec.structs.asdict(value).items()
            return msgspec.structs.replace(value, **{name: visit(v, name) for name, v in fields})
        return value

    result: T = visit(value)
    return result
