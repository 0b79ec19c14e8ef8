"""Which changes the user means."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise

from ark.errors import NotFound, UsageError
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.version import is_newer
from ark.history.alerts import changes_of, open_notices
from ark.history.chain import History
from ark.history.choose import SHOWN_ID_LENGTH, choose_snapshot, split_snapshots
from ark.repository.model import Change
from ark.text import some

_CHANGE_ID = r"(?i)([0-9a-f]{4,16})\.(\d{1,9})"
SHORTEST_CHAT_PREFIX = 6


def change_named(history: History, text: str) -> Change | None:
    """Return None for text that is no change's id.

    The agent can set labels. So a label comes before a shortened id, but never before a shown one.
    """
    if not (found := re.fullmatch(_CHANGE_ID, text := text.strip())):
        return None
    start, number = found[1].lower(), int(found[2])
    is_label = any(label.label == text for s in history.everything for label in s.labels)
    is_short = len(start) < SHOWN_ID_LENGTH
    own = [] if is_label and is_short else _of_snapshot_id(history, start)
    if not own and (is_label or is_short):
        return None  # It is a label, or may be a date.
    if (change := next((c for c in own if c.number == number), None)) is None:
        raise NotFound(f"The history has no change {text}. `ark log` lists the changes.")
    return change


def _of_snapshot_id(history: History, start: str) -> list[Change]:
    """The history still has the changes of a snapshot that retention has taken."""
    kept = [saved.snapshot for saved in history.line if saved.snapshot.id == start]
    if kept:
        return history.log.of_snapshots([kept[0].sequence])
    found = [change for change in history.log.newest_first() if change.snapshot.startswith(start)]
    if len(ids := sorted({change.snapshot for change in found})) > 1:
        raise UsageError(
            f"{start} starts the id of several snapshots: {some(ids)}. Type more of it."
        )
    return found[::-1]


def choose_changes(history: History, arguments: Iterable[str]) -> list[Change]:
    """Each name is a change, an alert, a notice, or a snapshot for all its changes."""
    names = split_snapshots(history, arguments)
    return list({c.position: c for name in names for c in _named(history, name)}.values())


def _named(history: History, name: str) -> list[Change]:
    if change := change_named(history, name):
        return [change]
    for alert in (*history.open_alerts(), *open_notices(history)):
        if alert.id == name.lower():
            if changes := changes_of(history, alert):
                return changes
            raise UsageError(f"That alert is about no change. Run: ark restore {alert.restore}")
    try:
        snapshot = choose_snapshot(history, name).snapshot
    except NotFound:
        is_id = re.fullmatch(rf"(?i)[0-9a-f]{{{SHOWN_ID_LENGTH},16}}", name)
        if is_id and (changes := _of_snapshot_id(history, name.lower())):
            return changes
        raise
    changes = history.log.of_snapshots([snapshot.sequence]) if snapshot.in_chain else []
    if not (changes := [change for change in changes if change.snapshot == snapshot.id]):
        raise NotFound(f"The history has no change of snapshot {snapshot.dated}. See: ark log")
    if not changes[0].parent:
        raise UsageError(
            f"The history begins with snapshot {snapshot.dated}, so reverting it would remove all"
            " that the agent knew then. To remove one item, name its change. See: ark log"
        )
    return changes


def chats_named(history: History, name: str) -> list[str]:
    """Return the ids of a chat, of its continuations and of its subagents.

    `name` is the chat's id, the start of that, or its title.
    """
    if not (name := name.strip()):
        raise UsageError("--chat needs a chat's id or title. `ark log` shows who changed what.")
    head = history.head_view()
    pieces = [
        piece for piece in (head.pieces() if head else ()) if split_piece(piece)[1] is SESSIONS
    ]
    chats = [item for piece in pieces for item in (head.items(piece) if head else ())]
    causes = {change.cause.chat for change in history.log.newest_first()} - {""}
    ids = causes | {item.key for item in chats}
    found = ids & {name} or {item.key for item in chats if SESSIONS.matches(item, name)}
    if not found and len(name) >= SHORTEST_CHAT_PREFIX:
        found = {chat for chat in ids if chat.startswith(name)}
    if not found:
        raise NotFound(f"Ark knows no chat {name}. `ark log` shows which chat made each change.")
    if len(found) > 1:
        raise UsageError(f"{name} could be any of these chats. Name one: {some(sorted(found), 12)}")
    family = SESSIONS.family([item for item in chats if item.key in found], chats)
    return list(dict.fromkeys([*found, *(item.key for item in family)]))


def changes_of_chat(history: History, name: str) -> list[Change]:
    chats = set(chats_named(history, name))
    changes = [change for change in history.log.newest_first() if change.cause.chat in chats]
    if not changes:
        raise NotFound(
            f"No change is known to come from the chat {name}. Ark learns that from its plugin"
            " (`ark plugin install`). `ark log` lists the changes whose cause is unknown."
        )
    return changes


def changes_of_update(history: History) -> list[Change]:
    """Hermes may sync its skills and migrate its config only at its next start.

    So those later changes belong to the last update too.
    """
    line = [saved.snapshot for saved in history.line]
    # The snapshot before a rise is labelled, so retention leaves it.
    rises = (old for new, old in pairwise(line) if is_newer(new.hermes, old.hermes))
    start = next((old.sequence + 1 for old in rises), 0)
    found: list[Change] = []
    for change in history.log.newest_first():
        if change.sequence < start:
            break
        if change.cause.by == "hermes" and change.cause.action in ("update", "migration", ""):
            found.append(change)
            start = change.sequence if change.cause.action == "update" else start
    if not start:
        raise NotFound("The history shows no update of Hermes. `ark log` lists the changes.")
    if not found:
        raise NotFound("The last update of Hermes changed nothing in the brain.")
    return found
