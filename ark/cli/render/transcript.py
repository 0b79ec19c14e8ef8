"""How the messages of a chat look."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ark.hermes.transcript import Said
from ark.text import local_time, shorten

CALL_CHARACTERS = 200


def message_lines(said: Said) -> Iterator[tuple[str, str]]:
    """Yield each line with its style.

    Scripts find a message by the line that has only its role, and its text directly follows that.
    """
    yield f"[{said.role}]", "bold"
    yield from ((line, "") for line in said.text.splitlines())
    for call in said.tool_calls:
        yield shorten(f"→ {call.name} {call.arguments}", CALL_CHARACTERS), "command"


def transcript_lines(messages: Iterable[Said]) -> Iterator[tuple[str, str]]:
    """A line with the time comes before the first message of each minute."""
    previous = ""
    for said in messages:
        when = local_time(said.time) if said.time else "no time"
        heading = when if said.active else f"{when}, compacted or undone since"
        if heading != previous:
            yield f"--- {heading} ---", "dim"
        previous = heading
        yield from message_lines(said)
        yield "", ""
