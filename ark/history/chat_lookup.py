"""Finding the chat that a user names, in a snapshot or in the history, and reading its rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ark.content.stored_database import open_stored
from ark.errors import Damaged, NotFound, Unreadable
from ark.grouping import grouped
from ark.hermes.chat_rows import ChatTables, Row
from ark.hermes.home import Home
from ark.hermes.selector import Selector
from ark.history.browse import items_in, view_holding
from ark.history.chain import History
from ark.history.choose import choose_snapshot
from ark.history.items import find_items, require_profile
from ark.history.messages import departed_rows, saved_database
from ark.repository.model import Change, Item, show
from ark.repository.view import View


class FoundChat(NamedTuple):
    item: Item
    rows: list[Row]  # of its messages, in order
    snapshot: str  # the id of a snapshot that has or had it so
    view: View  # that snapshot, or the newest one if the rows come from the history
    removal: Change | None = None  # that deleted it, if the rows come from the history
    cuts: Sequence[Change] = ()  # that took messages from it before that, newest first


def find_chat(history: History, home: Home, selector: Selector, snapshot: str | None) -> FoundChat:
    """Read the chat from the named snapshot, or else as it last was."""
    require_profile(history, home, selector)
    view = history.view(choose_snapshot(history, snapshot).snapshot)
    try:
        return _in_snapshot(view, selector)
    except NotFound:
        if snapshot is not None:
            raise
    # The history is asked first, since searching every snapshot's list of chats costs far more.
    damage: list[Unreadable] = []
    history.log.unreadable = damage
    if deleted := _in_history(history, view, selector):
        return deleted
    try:
        return _in_snapshot(view_holding(history, home, selector, None), selector)
    except NotFound:
        if damage:  # The chat may be on a page that cannot be read.
            raise damage[0] from None
        raise


def _in_snapshot(view: View, selector: Selector) -> FoundChat:
    (item,) = items_in(view, selector)
    with open_stored(view.repository, saved_database(view, item.place)) as connection:
        rows = list(ChatTables(connection).rows("messages", "session_id", item.key))
    if item.size and not rows:
        raise Damaged(f"The saved {show(item.place)} lacks the chat {item.key}.")
    return FoundChat(item, sorted(rows, key=lambda row: row["id"]), view.snapshot.id, view)


def _in_history(history: History, newest: View, selector: Selector) -> FoundChat | None:
    """Return None also where the history has only the chat's name."""
    changes = [change for change in history.log.newest_first() if change.piece == selector.piece]
    removals = (change for change in changes if change.key and not change.new_key)
    for together in grouped(removals, lambda change: change.sequence).values():
        with suppress(NotFound):
            (item,) = find_items(selector, [old for c in together if (old := c.old)], "")
            if item.size and not item.node:
                return None
            removal = next(change for change in together if change.key == item.key)
            earlier = (c for c in changes if c.key == item.key and c.position < removal.position)
            cuts = [change for change in earlier if change.fate == "before"]
            rows = departed_rows(item, history.repository.chunks.read) if item.node else []
            return FoundChat(item, rows, removal.parent, newest, removal, cuts)
    return None
