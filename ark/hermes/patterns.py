"""The patterns of the setting `exclude`, which mean what they mean in a .gitignore file.

Paths are matched one name at a time. So a pattern is never mistaken to match what merely lies
beneath a match, and a folder can be asked whether a `!` pattern might match something in it.
Like git, this compares bytes, and `?` stands for one byte.
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from typing import NamedTuple

from ark.errors import UsageError
from ark.text import to_os

_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": re.escape(string.punctuation.encode()),
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
_NAMED_CLASS = rb"\[:[^\]]*:\]"
_MEMBER = re.compile(rb"(%s)|(\\.|.)(?:-(\\.|[^\]]))?" % _NAMED_CLASS, re.DOTALL)
_TOKEN = re.compile(
    rb"\*+|\\.|\[[!^]?+(?:%s)(?:(?!\])(?>%s))*+\]|." % (_MEMBER.pattern, _MEMBER.pattern), re.DOTALL
)
_TRAILING_SPACES = re.compile(r"((?:\\.|[^\\])*?) *\r?", re.DOTALL)
_NOTHING = rb"(?!)"


class Pattern(NamedTuple):
    steps: tuple[re.Pattern[bytes] | None, ...]  # one for each name; None is any number of folders
    keeps: bool  # it starts with "!"
    only_folders: bool
    is_literal: bool  # it has no wildcard


# Each pattern that could still match beneath a folder, by its number, with its next step.
Pending = frozenset[tuple[int, int]]


class Patterns:
    def __init__(self, lines: Iterable[str]) -> None:
        self._patterns = [pattern for line in lines if (pattern := _parse(line))]
        self.at_top: Pending = frozenset((number, 0) for number in range(len(self._patterns)))

    def match(self, pending: Pending, name: str, is_folder: bool) -> tuple[list[Pattern], Pending]:
        """Return the patterns that match this entry of a folder, in order, and the patterns still
        pending.
        """
        raw = to_os(name).encode("utf-8", "surrogateescape")
        matched, beneath = set(), set()
        for number, at in pending:
            pattern = self._patterns[number]
            while (step := pattern.steps[at]) is None:
                beneath.add((number, at))
                at += 1
            if not step.fullmatch(raw):
                continue
            if at + 1 < len(pattern.steps):
                beneath.add((number, at + 1))
            elif is_folder or not pattern.only_folders:
                matched.add(number)
        return [self._patterns[number] for number in sorted(matched)], frozenset(beneath)

    def could_keep(self, pending: Pending) -> bool:
        return any(self._patterns[number].keeps for number, _ in pending)


def pattern_for(place: str) -> str:
    """Write the pattern that matches one place. A byte that cannot be typed becomes `?`."""

    def spell(character: str) -> str:
        if not character.isprintable():
            return "?" * len(character.encode("utf-8", "surrogateescape"))
        return "\\" + character if character in "\\*?[" else character

    pattern = "/" + "".join(map(spell, to_os(place).lstrip("/")))
    return pattern[:-1] + "\\ " if pattern.endswith(" ") else pattern


def _parse(line: str) -> Pattern | None:
    if line.startswith("#"):
        return None
    trimmed = _TRAILING_SPACES.fullmatch(line)
    if trimmed is None or trimmed[1] == "!":
        why = 'nothing follows its "!"' if trimmed else "it ends in a backslash; folders end in /"
        raise UsageError(f"The setting `exclude` has the bad pattern {line}: {why}.")
    keeps = line.startswith("!")
    text = trimmed[1].removeprefix("!").encode("utf-8", "surrogateescape")
    only_folders, text = text.endswith(b"/"), text.removesuffix(b"/")
    if not text:
        return None

    names: list[list[bytes]] = [[]]
    for token in _TOKEN.finditer(text.removeprefix(b"/")):
        if token[0] in (b"/", rb"\/"):
            names.append([])
        else:
            names[-1].append(token[0])
    steps = [None if len(name) == 1 and name[0][:2] == b"**" else _step(name) for name in names]
    if steps[-1] is None:  # "a/**" is everything inside, but not the folder itself
        steps.append(_step([b"*"]))
    if b"/" not in text:  # a bare name matches at any depth
        steps.insert(0, None)
    is_literal = not any(token[0] in b"*?[" for name in names for token in name)
    return Pattern(tuple(steps), keeps, only_folders, is_literal)


def _step(tokens: list[bytes]) -> re.Pattern[bytes]:
    """Each star but the last takes the first fit and never backtracks, so matching stays quick."""
    parts = [b""]  # what lies between the stars
    for token in tokens:
        if token.startswith(b"*"):
            parts.append(b"")
        elif token.startswith(b"["):
            parts[-1] += _one_of(token)
        else:
            parts[-1] += b"." if token == b"?" else re.escape(token[-1:])
    middle = b"".join(b"(?>.*?%s)" % part for part in parts[1:-1])
    last = b".*" + parts[-1] if len(parts) > 1 else b""
    return re.compile(parts[0] + middle + last, re.DOTALL)


def _one_of(bracket: bytes) -> bytes:
    """A bracket that is never closed or names an unknown class matches nothing, as in git."""
    if bracket == b"[":
        return _NOTHING
    negated = bracket[1] in b"!^"
    members = b""
    for named, first, last in _MEMBER.findall(bracket[2 if negated else 1 : -1]):
        if named:
            if named[2:-2] not in _CLASSES:
                return _NOTHING
            members += _CLASSES[named[2:-2]]
        else:
            members += rb"\x%02x-\x%02x" % (first[-1], max(first[-1], (last or first)[-1]))
    return b"[^%s]" % members if negated else b"[%s]" % members
