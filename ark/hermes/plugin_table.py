"""The table of kinds that the plugin and its dashboard read, since neither can import Ark."""

from __future__ import annotations

import json

from ark.hermes.kinds import KINDS
from ark.hermes.kinds.base import Kind
from ark.text import count

FILE = "dashboard/kinds.js"


def render() -> bytes:
    """Write a JavaScript module that holds only JSON, which the plugin's Python reads too."""
    rows = (f"  {json.dumps(name)}: {json.dumps(_row(kind))}" for name, kind in KINDS.items())
    head = "// `ark plugin install` writes this file anew from the kinds of piece.\n"
    return (head + "export default {\n" + ",\n".join(rows) + "\n};\n").encode()


def _row(kind: Kind) -> dict[str, object]:
    watched = kind.places if kind.brain else kind.brain_places
    counters = [inner for inner, document in kind.documents.items() if document.has_counters]
    return {
        "nouns": None if kind.single or kind.credentials else [kind.noun, count(2, kind.noun)[2:]],
        "title": kind.title,
        "prefix": kind.prefix,
        "words": kind.words,
        "credentials": kind.credentials,
        "shows_lines": kind.brain and kind.searchable,
        "files": [i for i in watched if not kind.is_folder(i) and i not in counters],
        "folders": [inner for inner in watched if kind.is_folder(inner)],
        "run_state": [name for document in kind.documents.values() for name in document.run_state],
    }
