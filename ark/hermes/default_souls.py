"""The texts that Hermes seeds as SOUL.md: those that Ark knows, and the installed Hermes's."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ark import disk

# These are SHA-256 digests of the texts with their white space collapsed.
_KNOWN = {
    "2765a846e1bb371d78d3b93b403dfb0f8d1ba1a9895edb5f608367abfe81194d",  # up to 0.19
    "36c1f5a2e92cd1d018311eaf4c8f1e8886672eae78212e033c681d0e3d5d506f",  # 0.22
    "731f9a403cdc6a5c5c0e5c956a9238f54dae8b6e253bc29f9e47efb38eb6081a",  # 0.22 on Windows
    "f538093fab33c8825e8c802d119a76c57fe748667884d4cfccc03b6c11d86d87",  # a heading and a comment
    "ea77e8fe391f16f4ea75d64d13498c202b592378d42f3ed4dbf8ea7cad43732e",  # the same, but shorter
}
_SOURCE = "hermes_cli/default_soul.py"
_MOST_BYTES = 2**18


def collapsed(text: str) -> str:
    return " ".join(text.split())


def is_known_default(text: str) -> bool:
    """One word of the user's, even in a comment, makes the soul theirs."""
    words = collapsed(text)
    return words in ("", "# Hermes Agent Persona") or (
        hashlib.sha256(words.encode()).hexdigest() in _KNOWN
    )


def installed_defaults(source_folders: Iterable[Path]) -> set[str]:
    """Read the present and earlier defaults, collapsed, from Hermes's source without running it."""
    sources = (disk.read_or_empty(folder / _SOURCE, _MOST_BYTES) for folder in source_folders)
    values: dict[str, list[str]] = {}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for statement in ast.parse(next(filter(None, sources), b"")).body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    values[name] = _texts(value, values)
    souls = (texts for name, texts in values.items() if name.endswith(("SOUL_MD", "SOULS")))
    return {collapsed(text) for texts in souls for text in texts}


def _texts(expression: ast.expr, known: Mapping[str, list[str]]) -> list[str]:
    """Work out a text or a list of texts. What is made in any other way gives none."""
    match expression:
        case ast.Constant(str(text)):
            return [text]
        case ast.Name(name):
            return known.get(name, [])
        case ast.Tuple(elements) | ast.List(elements):
            return [text for element in elements for text in _texts(element, known)]
        case ast.BinOp(left, ast.Add(), right):
            match _texts(left, known), _texts(right, known):
                case [start], [end] if len(start) + len(end) < _MOST_BYTES:
                    return [start + end]
        case ast.Call(ast.Attribute(base, "replace"), [ast.Constant(str(a)), ast.Constant(str(b))]):
            return [text.replace(a, b) for text in _texts(base, known)]
    return []
