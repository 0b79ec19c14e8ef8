"""What the plugin knows of the kinds of piece, from the table that Ark writes for it."""

from __future__ import annotations

import json
from typing import Any

from .profile import PLUGIN_FOLDER

_MODULE = (PLUGIN_FOLDER / "dashboard" / "kinds.js").read_text("utf-8")
KINDS: dict[str, dict[str, Any]] = json.loads(_MODULE[_MODULE.index("{") : _MODULE.rindex(";")])


def each(column: str) -> list[str]:
    """Join the lists that the kinds have in that column."""
    return [value for kind in KINDS.values() for value in kind[column]]


def those_with(column: str) -> list[str]:
    return [name for name, kind in KINDS.items() if kind[column]]
