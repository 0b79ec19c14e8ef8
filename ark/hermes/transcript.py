"""What the row of a message says: its words, its attachments and its calls of tools."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from ark.hermes.chat_rows import STRUCTURED, Row, role_and_text
from ark.text import iso, size, valid

_DATA_URL = re.compile(r"data:(?P<type>[\w.+-]{1,40}/[\w.+-]{1,80});base64,(?P<data>[\w+/=-]*)")


class ToolCall(msgspec.Struct):
    name: str
    arguments: str  # usually JSON


class Said(msgspec.Struct):
    """One message as a person reads it."""

    role: str
    time: float  # 0 if the row has none
    text: str  # with the name of each attachment in its place
    tool_calls: list[ToolCall]
    active: bool  # Compaction and /undo hide a message from the model, and leave its row.

    def as_json(self) -> dict[str, object]:
        return msgspec.structs.asdict(self) | {"time": iso(self.time) if self.time else None}


def said_in(row: Row, hide: Callable[[str], str]) -> Said:
    """Read the row. Each of its texts passes through `hide`, which takes credentials out."""
    time, content = row.get("timestamp"), row.get("content")
    if isinstance(content, bytes):
        text = f"(binary data, {size(len(content))})"
    else:
        text = role_and_text({"content": content})[1]
    if text.startswith(STRUCTURED) and (parts := _parsed(text.removeprefix(STRUCTURED))):
        text = "\n".join(_parts(parts))

    def readable(words: str) -> str:
        return hide(valid(_DATA_URL.sub(_attachment, words)))

    return Said(
        valid(str(row.get("role"))),
        time if isinstance(time, int | float) and 0 < time < 2**35 else 0,
        readable(text),
        [ToolCall(readable(name), readable(given)) for name, given in _calls(row)],
        row.get("active") != 0,
    )


def _parsed(text: object) -> Any:
    """Return None for anything but JSON."""
    try:
        return json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None


def _attachment(found: re.Match[str]) -> str:
    return f"({found['type']}, {size(len(found['data'].rstrip('=')) * 3 // 4)})"


def _parts(content: Any) -> Iterator[str]:
    """Word each part of a structured message, in OpenAI's form or in Anthropic's."""
    if isinstance(content, dict) and isinstance(content.get("content"), list):
        content = content["content"]
    for part in content if isinstance(content, list) else [content]:
        match part:
            case str(text) | {"text": str(text)}:
                yield text
            case {"image_url": str(url) | {"url": str(url)}} | {"source": {"url": str(url)}}:
                yield url if url.startswith("data:") else f"(image at {url})"
            case {"source": {"media_type": str(kind), "data": str(data)}}:
                yield f"data:{kind};base64,{data}"
            case {"input_audio": {"format": str(kind), "data": str(data)}}:
                yield f"data:audio/{kind};base64,{data}"
            case _:
                yield _compact(part)


def _calls(row: Row) -> Iterator[tuple[str, str]]:
    """Yield each tool's name and arguments. A call of an unknown form is given as it is."""
    stored = row.get("tool_calls")
    calls = _parsed(stored)
    for call in calls if isinstance(calls, list) else [stored] if stored else []:
        match call:
            case {"function": {"name": str(name), **rest}} | {"name": str(name), **rest}:
                given = rest.get("arguments")
            case _:
                name, given = "tool", call
        # Arguments are JSON within JSON, with all that is not ASCII spelled in escapes.
        given = _parsed(given) or given or ""
        yield name, given if isinstance(given, str) else _compact(given)


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)
