"""What a tool call would do, as its arguments tell it.

Hermes renames its tools, and any plugin or server adds more. But a command to run is called
`command` nearly everywhere, and a file `path`. So this module goes by the names of the arguments,
and by the verbs in the tool's name. Any other argument is text, whatever it mentions.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

DEEPEST = 8  # levels of batches and of calls within calls

# The last word of an argument's name says what the argument is.
_SOURCES = {"path", "file", "filename", "dir", "directory", "folder", "source", "src"}
_TARGETS = {"destination", "dest", "dst", "output", "target", "to", "new"}
_WORKING_FOLDERS = {"workdir", "cwd"}
_TYPED = {"data", "input", "text", "key", "char"}
_BATCHES = {"call", "operation", "argument", "arg"}  # Models send these as JSON text too.
# These are words of a tool's name, or of its `action`.
_READING = {"read", "search", "list", "view", "extract", "analyze", "describe", "history"}
_REMOVING = {"delete", "remove", "rm", "rmdir", "trash", "purge", "move", "mv", "rename"}
_WRITING = _REMOVING | {"write", "edit", "patch", "replace", "update", "create", "add", "clear"}
_TERMINALS = {"process", "terminal", "shell", "bash", "tmux"}
_RUNNING = {"run", "exec", "execute"}
_SHELL_LANGUAGES = ("sh", "bash", "shell", "zsh")
_PATCHED = re.compile(r"^\*\*\* \w+ (?:File|to): *(.+?)(?: -> (.+))?$", re.MULTILINE)


class Effect(NamedTuple):
    """`text` is a path, except for "shell" and "python", where it is the code that would run."""

    kind: Literal["read", "write", "remove", "enter", "shell", "python", "script"]
    text: str


def effects(tool: str, args: Any, depth: int = 0) -> Iterator[Effect]:
    """List what the call would do, with each entry of a batch and each call that it passes on."""
    if depth > DEEPEST:
        return
    if isinstance(args, list):
        for entry in args:
            yield from effects(tool, entry, depth + 1)
    elif isinstance(args, dict):
        yield from _own_effects(tool, args)
        for key, value in args.items():
            noun = _noun(key)
            if noun in _BATCHES and isinstance(value, str):
                with suppress(ValueError, RecursionError):
                    value = json.loads(value)
            passes_on = noun in ("argument", "arg")
            inner = (args.get("name") or args.get("tool")) if passes_on else None
            yield from effects(str(inner or tool), value, depth + 1)


def only_reads(tool: str, args: Any) -> bool:
    """Whether the call plainly changes nothing, like `read_file` or `web_search`.

    A wrong yes costs a checkpoint, and a wrong no only milliseconds. So a longer name, as every
    server's tool has, counts as able to write, and so does a tool that takes an action or a batch.
    """
    words = _words(tool)
    if len(words) > 2 or not _is_reading(set(words)) or not isinstance(args, dict):
        return False
    if {"action", "content", *_BATCHES} & set(map(_noun, args)):
        return False
    return all(effect.kind == "read" for effect in effects(tool, args))


def runs_code(tool: str, args: Any) -> bool:
    return any(effect.kind == "python" for effect in effects(tool, args))


def _own_effects(tool: str, args: dict[Any, Any]) -> Iterator[Effect]:
    verbs = {*_words(tool), *_words(args.get("action", ""))}
    given = [(key, text) for key, value in args.items() for text in _texts(value)]
    for key, text in given:
        if _noun(key) in _WORKING_FOLDERS:
            yield from (Effect("write", text), Effect("enter", text))
    for key, text in given:
        yield from _on_files(verbs, key, text)
    for key, value in args.items():
        yield from _on_programs(verbs, key, value, args)


def _on_files(verbs: set[str], key: str, text: str) -> Iterator[Effect]:
    noun, is_target = _noun(key), bool(_TARGETS.intersection(_words(key)))
    if noun == "patch":
        for found in _PATCHED.finditer(text):
            yield from (Effect("write", name.strip()) for name in found.groups() if name)
    is_path = noun in _SOURCES | {"destination", "dest", "dst"}
    if not is_path and not (noun in ("url", "uri") and text.startswith("file://")):
        return
    if "skill" in verbs and not text.startswith(("/", "~", "$")):
        return  # The path starts at the skill's own folder, which Hermes does not let it leave.
    if not is_target and verbs & _REMOVING:
        yield Effect("remove", text)
    else:
        yield Effect("read" if _is_reading(verbs) and not is_target else "write", text)


def _on_programs(verbs: set[str], key: str, value: Any, args: dict[Any, Any]) -> Iterator[Effect]:
    noun, texts = _noun(key), _texts(value)
    if noun in ("command", "cmd", "argv"):
        if isinstance(value, list) and _words(key)[-1] == noun:  # These are one command's words.
            texts = [shlex.join(texts)]
        further = shlex.join(_texts(args.get("args")))
        yield from (Effect("shell", f"{text} {further}" if further else text) for text in texts)
    elif noun == "code":
        is_shell = str(args.get("language")).lower() in _SHELL_LANGUAGES
        yield from (Effect("shell" if is_shell else "python", text) for text in texts)
    elif noun in ("script", "monitor"):  # A job names a file in the profile's scripts.
        yield from (Effect("script", text) for text in texts)
        if verbs & (_RUNNING | _TERMINALS):
            yield from (Effect("shell", text) for text in texts)
    elif (
        noun == "stdin"
        or (noun in _TYPED and verbs & _TERMINALS)
        or (noun == "data" and "session_id" in args and "submit" in verbs)
    ):
        yield from (Effect("shell", text) for text in texts)


def _is_reading(verbs: set[str]) -> bool:
    return bool(verbs & _READING) and not verbs & (_WRITING | _RUNNING)


def _words(name: object) -> list[str]:
    """Split a name in snake_case, kebab-case or camelCase."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(name)[:200])]


def _noun(key: object) -> str:
    """The last word of an argument's name, in the singular."""
    return "".join(_words(key)[-1:]).removesuffix("s")


def _texts(value: Any) -> list[str]:
    return [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, str) and v]
