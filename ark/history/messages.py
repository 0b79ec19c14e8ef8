"""Finding the messages that have left a state.db, and storing them apart from any snapshot."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from ark.content.files import WHOLE_BYTES
from ark.content.stored_database import open_stored
from ark.errors import Damaged
from ark.hermes import chat_rows
from ark.hermes.chat_rows import PROMPT_COLUMNS, ChatTables, Row, SavedChat
from ark.hermes.kinds.sessions import has_all_of
from ark.hermes.message_order import Message, match
from ark.repository.model import Item, Node, show
from ark.repository.view import Files, View
from ark.repository.writer import Sink

# So many staying messages are noted on each side of those that left. It takes two in a row to
# recognise a message that Hermes has rewritten without its time.
LANDMARKS = 2
# Hermes counts each /undo, but not the turns that it took back. More than this many are told of.
TURNS_PER_UNDO = 3
_SUMMARY_MARKERS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]")


class Departure(NamedTuple):
    """The messages that left one chat between two snapshots."""

    messages: int
    routine: bool  # Hermes's own compaction, /retry or /undo took them, so they are no loss.
    node: Node  # a file in the format of hermes/chat_rows.py

    def held_by(self, chat: Item) -> Item:
        """Return the chat's earlier version as the history keeps it, with these messages."""
        return replace(chat, node=self.node, facts={**chat.facts, "departed": self.messages})


def departures(
    parent: View,
    before: Sequence[Item],
    after: Sequence[Item],
    now: Files,
    sink: Sink,
) -> dict[str, Departure]:
    """Store the messages that left the chats of one state.db, and return them by chat id.

    Only the chats that may have lost a message are read, and no database is opened where the items
    show that all have only grown. Raises Unreadable if a version cannot be read.
    """
    staying = {item.key: item for item in after if item.size}
    suspects = [
        old
        for old in before
        if old.size and not (old.key in staying and has_all_of(staying[old.key], old))
    ]
    if not suspects:
        return {}
    place = suspects[0].place
    sides = [parent, now] if any(old.key in staying for old in suspects) else [parent]
    nodes = [saved_database(files, place) for files in sides]
    found = {}
    with ExitStack() as stack:
        tables = [ChatTables(stack.enter_context(open_stored(parent.repository, n))) for n in nodes]
        for item in suspects:
            if (old := tables[0].chat(item.key)) is None:
                raise Damaged(f"The saved {show(place)} lacks the chat {item.key}.")
            new = tables[1].chat(item.key) if item.key in staying else None
            if departure := _departure(old, new, sink):
                found[item.key] = departure
    return found


def departed_rows(item: Item, read: Callable[[bytes], bytes]) -> list[Row]:
    """List the row of each message in the item's node, which is a departure's."""
    assert item.node
    chat = chat_rows.read_departed(io.BytesIO(b"".join(map(read, item.node.chunks))))
    return [chat.row_of(message.id) for message in chat.messages if not message.is_landmark]


def saved_database(files: Files, place: str) -> Node:
    """Return the node of a state.db whose chats the snapshot lists."""
    node = files.node(place)
    if node is None or node.content.kind != "database":
        raise Damaged(f"A snapshot lists chats, but holds no sound {show(place)}.")
    return node


def _departure(old: SavedChat, new: SavedChat | None, sink: Sink) -> Departure | None:
    pairs = match(old.messages, new.messages) if new else {}
    left = {i for i in range(len(old.messages)) if i not in pairs}
    if not left:
        return None
    routine = new is not None and _is_routine(old, new, pairs)
    kept = old._replace(messages=list(_with_landmarks(old.messages, left)))
    if routine:
        # The prompt is many times the size of a retried answer. The chat still has it, and the
        # departure of the chat's other messages will keep it.
        prompts = {"system_prompt", *PROMPT_COLUMNS}
        session = {name: value for name, value in old.session.items() if name not in prompts}
        kept = kept._replace(session=session, prompts=[])
    return Departure(len(left), routine, _store(kept, sink))


def _with_landmarks(messages: Sequence[Message], left: Collection[int]) -> Iterator[Message]:
    for i, message in enumerate(messages):
        if any(near in left for near in range(i - LANDMARKS, i + LANDMARKS + 1)):
            yield message._replace(is_landmark=i not in left)


def _is_routine(old: SavedChat, new: SavedChat, pairs: Mapping[int, int]) -> bool:
    """Whether Hermes's own housekeeping explains all that left the chat.

    Compaction and /undo only hide rows, and the command line's /retry changes none. The gateway's
    /retry rewrites the chat without its last turn and without the hidden rows, and sends the turn's
    user message again. Earlier versions compact and undo by such a rewrite too.
    """
    matched, known = set(pairs.values()), {message.mark for message in old.messages}
    paragraphs: set[int] = set()  # hashes, from the messages that are new
    for j, message in enumerate(new.messages):
        if j not in matched:
            role, text = chat_rows.role_and_text(new.row_of(message.id))
            if role != "tool" and message.mark not in known and _is_summary(text):
                return True
            paragraphs.update(_paragraphs(role, text))
    if not pairs:
        return False

    # Each /undo since may have hidden turns that a /retry then deleted.
    undone = _rewinds(new) - _rewinds(old)
    visible = [(i, message) for i, message in enumerate(old.messages) if message.active]
    turns = [i for i, message in visible if old.row_of(message.id).get("role") == "user"]
    turns = turns[-1 - TURNS_PER_UNDO * max(undone, 0) :]
    start = turns[0] if turns else len(old.messages)
    # A /retry takes the question too. If the very same one is still there, its answer was cut.
    if turns and (last := turns[-1]) in pairs:
        if new.messages[pairs[last]].time == old.messages[last].time:
            start = len(old.messages)
    remaining = Counter(message.mark for message in new.messages)
    for i, message in visible:
        remaining[message.mark] -= 1
        if i < start and remaining[message.mark] < 0:
            # Hermes joins two messages in a row from one side as it rewrites a chat.
            said = chat_rows.role_and_text(old.row_of(message.id))
            if not paragraphs.issuperset(_paragraphs(*said)):
                return False
    return True


def _is_summary(text: str) -> bool:
    """A summary is a message of its own, or is joined to another one."""
    return any(line.startswith(_SUMMARY_MARKERS) for line in text.splitlines())


def _paragraphs(role: str, text: str) -> Iterator[int]:
    return (hash((role, paragraph.strip())) for paragraph in text.strip().split("\n\n"))


def _rewinds(chat: SavedChat) -> int:
    number = chat.session.get("rewind_count")
    return number if isinstance(number, int) else 0


def _store(chat: SavedChat, sink: Sink) -> Node:
    """Prompts get chunks of their own, since many chats share one."""
    ids, sizes = [], []
    for lines in (chat_rows.prompt_lines(chat), chat_rows.chat_lines(chat)):
        for chunk in _chunks(lines):
            ids.append(sink.add(chunk, "data"))
            sizes.append(len(chunk))
    several = tuple(sizes) if len(sizes) > 1 else ()
    return Node("messages.jsonl", "file", 0o600, 0, sum(sizes), tuple(ids), several)


def _chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    waiting = bytearray()
    for line in lines:
        waiting += line
        while len(waiting) >= WHOLE_BYTES:
            yield bytes(waiting[:WHOLE_BYTES])
            del waiting[:WHOLE_BYTES]
    if waiting:
        yield bytes(waiting)
