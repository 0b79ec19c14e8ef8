"""Matching two versions of a chat message by message, and placing what one of them lacks.

Ids alone cannot do this. Hermes rewrites a whole chat under new ids to cut it, with or without
the old times, and a database that was put back from an older copy hands out old ids again.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from blake3 import blake3


class Message(NamedTuple):
    """What tells one message from another, without its text."""

    id: int
    mark: str  # a digest of what was said, and by whom
    time: float
    active: bool  # Compaction and /undo hide a message from the model, and leave its row.
    is_landmark: bool = False  # Its row was not saved. It only shows where its neighbours belong.
    has_nul: bool = False  # Not every SQLite indexes such a text alike.


def message_of(row: Mapping[str, Any]) -> Message:
    content, time = row.get("content"), row.get("timestamp")
    # Hermes strips the white space around a text when it rewrites a chat.
    text = content.strip() if isinstance(content, str) else content
    said = [row.get("role"), text or "", row.get("tool_call_id"), row.get("tool_calls")]
    mark = blake3(ascii(said).encode()).hexdigest(12)
    seconds = float(time) if isinstance(time, int | float) else 0.0
    has_nul = isinstance(content, str) and "\0" in content
    return Message(row["id"], mark, seconds, row.get("active") != 0, has_nul=has_nul)


_IDENTITIES: tuple[Callable[[Message], Hashable], ...] = (
    lambda message: (message.mark, message.time, message.id),
    lambda message: (message.mark, message.time, message.active),
    lambda message: (message.mark, message.time),
)


def match(old: Sequence[Message], new: Sequence[Message]) -> dict[int, int]:
    """Map the position of each old message that is still there to its new position.

    The same words at the same time are the same message. The same words at another time are so
    only at the chat's start or beside another match, since a later "ok" is not an earlier one.
    """
    pairs: dict[int, int] = {}
    taken: set[int] = set()

    def pair(i: int, j: int) -> bool:
        free = 0 <= i < len(old) and 0 <= j < len(new) and i not in pairs and j not in taken
        if not free or old[i].mark != new[j].mark:
            return False
        pairs[i] = j
        taken.add(j)
        return True

    def spread(i: int, j: int) -> None:
        for step in (1, -1):
            distance = step
            while pair(i + distance, j + distance):
                distance += step

    waiting: dict[Hashable, deque[int]]
    for identity in _IDENTITIES:
        waiting = defaultdict(deque)
        for j, message in enumerate(new):
            if j not in taken:
                waiting[identity(message)].append(j)
        for i, message in enumerate(old):
            if i not in pairs and (found := waiting.get(identity(message))):
                pair(i, found.popleft())
    for i, j in [(-1, -1), *pairs.items()]:
        spread(i, j)

    waiting = defaultdict(deque)
    for j in range(len(new) - 1):
        waiting[new[j].mark, new[j + 1].mark].append(j)
    for i in range(len(old) - 1):
        found = waiting.get((old[i].mark, old[i + 1].mark))
        while found and i not in pairs and i + 1 not in pairs:
            if (j := found.popleft()) + 1 not in taken and pair(i, j):
                spread(i, j)
    return pairs


class Placed(NamedTuple):
    message: Message
    is_added: bool


def weave(saved: Sequence[Message], live: Sequence[Message]) -> list[Placed]:
    """List the live messages in their order, with those that they lack put in among them.

    A lacking message goes between the neighbours that it had. Among the other messages between
    those neighbours, it follows the older ones and precedes the later ones.
    """
    pairs = match(saved, live)
    matched = set(pairs.values())
    woven: list[Placed] = []
    done = 0  # how many of the live messages are in `woven`
    for i, message in enumerate(saved):
        end = max(done, pairs[i] + 1) if i in pairs else done
        is_lacking = i not in pairs and not message.is_landmark
        while is_lacking and end < len(live) and end not in matched:
            if (live[end].time, live[end].id) >= (message.time, message.id):
                break
            end += 1
        woven += (Placed(held, False) for held in live[done:end])
        done = end
        if is_lacking:
            woven.append(Placed(message, True))
    return woven + [Placed(held, False) for held in live[done:]]
