"""A rough reading of shell text: which programs it runs, with which words."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_HEREDOC = re.compile(r"<<-?[ \t]*(['\"]?)\\?([\w.-]+)\1")
_REDIRECT = re.compile(r"&>>?|<<<|[<>]&[\d-]*|>[>|]?|<")
_SUBSTITUTION = re.compile(r"(?<!\\)\$\(((?:[^()]|\([^()]*\))*)\)|(?<!\\)`([^`]*)`")
_DOUBLE_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"?', re.DOTALL)
_SINGLE_QUOTED = re.compile(r"\$?'([^']*)'?")
_LOOKUP = re.compile(r"\s*(?:which|command -v|type -[pP])\s+(\S+)\s*")
_PLAIN = re.compile(r"[^\s'\"\\;&|()<>`$]+")


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # redirected from or to
    input: str = ""  # a here-document, or the words of the command that is piped in


def parse(text: str) -> list[Command]:
    """Every simple command, those in substitutions included. Unfinished text is no error."""
    return _Reader(text).read()


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.commands = [Command()]
        self.inner: list[Command] = []
        self.word: str | None = None
        self.redirect = ""
        self.heredocs: list[tuple[Command, str, bool]] = []
        self.pipes: list[tuple[Command, Command]] = []

    def read(self) -> list[Command]:
        while self.at < len(self.text):
            self._step()
        self._end_word()
        for source, target in self.pipes:
            target.input = target.input or source.input or " ".join(source.words[1:])
        return [c for c in (*self.commands, *self.inner) if c.words or c.files]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def _step(self) -> None:
        mark = self.text[self.at]
        if mark == "#" and self.word is None:
            end = self.text.find("\n", self.at)
            self.at = len(self.text) if end < 0 else end
        elif found := self._take(_PLAIN):
            self._add(found[0])
        elif found := self._take(_SINGLE_QUOTED):
            self._add(found[1])
        elif found := self._take(_DOUBLE_QUOTED):
            self._add(re.sub(r'\\(["\\$`])', r"\1", _SUBSTITUTION.sub(self._substitute, found[1])))
        elif found := self._take(_SUBSTITUTION):
            self._add(self._substitute(found))
        elif found := self._take(_HEREDOC):
            self._end_word()
            self.heredocs.append((self.commands[-1], found[2], not found[1]))
        elif found := self._take(_REDIRECT):
            self.word = None if (self.word or "").isdigit() else self.word
            self._end_word()
            self.redirect = "" if "&" in found[0][1:] else found[0]
        else:
            self.at += 1
            self._punctuation(mark)

    def _punctuation(self, mark: str) -> None:
        if mark == "\\":
            escaped = self.text[self.at : self.at + 1]
            self.at += 1
            if escaped != "\n":
                self._add(escaped)
        elif mark == "$":
            self._add(mark)
        else:
            self._end_word()
            if mark == "\n":
                self._read_heredocs()
            if mark == "\n" or not mark.isspace():
                self.commands.append(Command())
            if mark == "|":
                self.pipes.append((self.commands[-2], self.commands[-1]))

    def _substitute(self, found: re.Match[str]) -> str:
        script = found[1] or found[2] or ""
        self.inner += parse(script)
        lookup = _LOOKUP.fullmatch(script)
        return lookup[1] if lookup else "$UNKNOWN"

    def _add(self, part: str) -> None:
        self.word = (self.word or "") + part

    def _end_word(self) -> None:
        if self.word is None:
            return
        command = self.commands[-1]
        if self.redirect == "<<<":
            command.input = self.word
        else:
            (command.files if self.redirect else command.words).append(self.word)
        self.word, self.redirect = None, ""

    def _read_heredocs(self) -> None:
        for command, name, expands in self.heredocs:
            end = re.compile(rf"^\t*{re.escape(name)}$|\Z", re.MULTILINE).search(self.text, self.at)
            assert end
            command.input, self.at = self.text[self.at : end.start()], end.end()
            if expands:
                _SUBSTITUTION.sub(self._substitute, command.input)
        self.heredocs.clear()
