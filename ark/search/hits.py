"""A match as it is shown: with its context, without credentials, and with the next commands."""

from __future__ import annotations

import glob
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

import msgspec
from msgspec.structs import replace

from ark.errors import Unreadable
from ark.hermes import layout
from ark.hermes.home import Home
from ark.hermes.kinds import document_at, kind_of
from ark.hermes.kinds.base import is_unparsable
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.yamlfile import HIDDEN
from ark.history.chain import History
from ark.history.items import item_arguments
from ark.history.log import Position
from ark.history.lost import Losses
from ark.repository.model import Change, Item, kind_name_of, profile_of, show
from ark.search.credentials import Credentials
from ark.search.files import CREDENTIAL
from ark.search.holdings import Holdings
from ark.search.match import Match
from ark.search.needle import Passage
from ark.text import inert

EXCERPT_CHARACTERS = 100
LATEST_TIME = 2**35  # A message or file that claims a later time is shown without one.
MOST_SHOWN_BYTES = 16 * 2**20  # `ark cat` prints no more than this to a terminal.


class Event(msgspec.Struct, frozen=True):
    """A change, with its cause as `ark log` gives it. Programs depend on every field's name."""

    change: str
    time: datetime
    first: bool  # The history begins with it, so the text may be much older.
    by: str
    action: str | None
    profile: str | None
    chat: str | None
    tool: str | None

    @classmethod
    def of(cls, change: Change) -> Event:
        time, it = datetime.fromtimestamp(int(change.time), UTC), change.cause
        facts = (fact or None for fact in (it.action, it.profile, it.chat, it.tool))
        return cls(change.short_id, time, not change.parent, it.by, *facts)


class Trace(msgspec.Struct, frozen=True):
    """Programs depend on every field's name."""

    added: Event | None  # This and the next are None outside the brain, and where nobody knows.
    removed: Event | None
    taken_back: bool  # The user took this text back, or the hit repeats or led to such a text.


class Hit(msgspec.Struct, frozen=True, kw_only=True):
    """Printed as JSON. Programs depend on every field's name."""

    profile: str | None
    piece: str  # a kind's name, "files" or "outside"
    name: str
    excerpt: str
    live: bool  # The newest snapshot has this version.
    snapshot: str  # the newest that has this version, or had it
    time: datetime  # of that snapshot, or of the change that ended this version
    restore: str  # the PIECE argument of `ark restore`
    command: str  # that brings it back
    path: str
    where: str  # "text", "name", a database's table, or a part of a chat
    written: datetime | None  # when the message was, or the file
    chat: str | None
    other_chats: int  # that have the text in the same part
    change: str | None  # that ended this version, if only the history has it
    missing: bool  # The live home has no file at that path.
    trashed: bool  # Only a snapshot in the trash has it, and `command` brings that snapshot back.
    credential: bool  # The text is part of a credential, which the excerpt hides.
    show: str | None  # the command that shows it
    revert: str | None  # the command that takes the text out of the home
    key: str | None = None  # the item's own id, which no other item of its piece has
    added_by: str | None = None  # the change that `revert` takes back
    trace: Trace | None = None  # Only a search with --trace gives it.


class HitMaker:
    def __init__(
        self,
        history: History,
        holdings: Holdings,
        home: Home,
        options: Sequence[str],
        *,
        reveal: bool,
    ) -> None:
        """`options` end each command, so that it reads the repository that was searched."""
        self._history, self._holdings, self._home = history, holdings, home
        self._credentials = Credentials(holdings, reveal=reveal)
        self._options, self._reveal = options, reveal

    @cached_property
    def _lost(self) -> set[Position]:
        with suppress(Unreadable):  # The search reports the damage, and a revert serves as well.
            return {change.position for change in Losses(self._history, reworded=True).changes}
        return set()

    def _ark(self, *words: str) -> str:
        return shlex.join(["ark", *words, *self._options])

    def hit(self, match: Match) -> Hit:
        (view, change, is_trashed), item, head = match.source, match.item, self._history.head
        snapshot = view.snapshot
        is_live = not change and head is not None and snapshot.id == head.id
        is_lost = bool(change and _named_item(match) and change.position in self._lost)
        name = self._credentials.masked_name(item.name) if item else show(match.place)
        arguments = self._arguments(match, name, is_lost=is_lost)
        if is_trashed:
            command = self._ark("undelete", snapshot.id[:8])
        elif change and not is_lost:
            command = self._revert(change)
        else:
            # A file without a snapshot would go back to an earlier version.
            named = [] if is_lost or (is_live and _named_item(match)) else [snapshot.id[:8]]
            command = self._ark("restore", arguments[0], *named, *arguments[1:])
        masked = self._credentials.masked(match.passage)
        is_beside = masked.before.endswith(HIDDEN) or masked.after.startswith(HIDDEN)
        is_credential = match.passage is CREDENTIAL or masked.match != match.passage.match
        written = match.written or (match.node and match.node.content.mtime_ns / 1e9)
        return Hit(
            profile=profile_of(match.piece) or None,
            piece=kind_name_of(match.piece),
            name=name,
            excerpt=_excerpt(masked),
            live=is_live,
            snapshot=change.parent if change else snapshot.id,
            time=_moment(change.time if change else snapshot.time),
            restore=arguments[0],
            command=command,
            path=show(match.place),
            where=match.where,
            written=_moment(written) if written and 0 < written < LATEST_TIME else None,
            chat=item.key if item and kind_of(match.piece) is SESSIONS else None,
            other_chats=match.other_chats,
            change=change.short_id if change else None,
            missing=not self._home.has(match.place),
            trashed=is_trashed,
            credential=is_credential or is_beside,
            show=None if is_trashed else self._show(match, arguments[0]),
            revert=self._ark("revert", match.added_by.short_id) if match.added_by else None,
            key=own.key if (own := _named_item(match)) else None,
            added_by=match.added_by.short_id if match.added_by else None,
        )

    def _revert(self, change: Change) -> str:
        """A later edit of the same lines would stop the revert, and the earlier text is wanted."""
        last = self._holdings.last_changes.get((change.piece, change.new_key or change.key))
        may_conflict = last is not change and kind_of(change.piece) is not SESSIONS
        return self._ark("revert", change.short_id, *["--prefer", "earlier"] * may_conflict)

    def _arguments(self, match: Match, name: str, *, is_lost: bool) -> list[str]:
        if (item := _named_item(match)) is None:
            return [_file_argument(match.place)]
        # A memory entry is chosen by its first words, unless a credential is among them.
        item = item if name == item.name else replace(item, name=item.key)
        return item_arguments(match.piece, item, lost=is_lost)

    def _show(self, match: Match, piece: str) -> str:
        (view, change, _), node = match.source, match.node and match.node.content
        is_hidden = layout.holds_credentials(match.place) or layout.is_config(match.place)
        reveal = ["--reveal"] if is_hidden and (self._reveal or match.passage is CREDENTIAL) else []
        if change:
            return self._ark("show", change.short_id, *reveal)
        if node is None:
            return self._ark("cat", piece, view.snapshot.id[:8], *reveal)
        # `ark cat` takes no glob, and shows a terminal neither a database nor a credential unasked.
        is_refused = layout.holds_credentials(match.place) and not reveal
        is_text = node.kind == "file" and match.where == "text" and node.size <= MOST_SHOWN_BYTES
        if is_text and _is_typable(match.place) and not is_refused:
            return self._ark("cat", _file_argument(match.place), view.snapshot.id[:8], *reveal)
        return self._ark("ls", _file_argument(match.place), view.snapshot.id[:8])


def _named_item(match: Match) -> Item | None:
    """A file of entries that does not parse has no entry to name, and comes back as a file."""
    item = match.item
    return None if item and is_unparsable(item) and document_at(item.place) else item


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def _is_typable(place: str) -> bool:
    """Control characters are shown spelled out, and white space at the end is lost when typed."""
    return inert(place) == place == place.rstrip()


def _file_argument(place: str) -> str:
    path = f"./{place}" if place.startswith("~") else show(place)
    if not _is_typable(place):
        signs = re.findall(r"(?s)\0..|.", glob.escape(path))
        path = re.sub(r"\s+$", "*", "".join(c if inert(c) == c else "*" for c in signs))
    return f"file:{path}"


def _excerpt(passage: Passage) -> str:
    """Cut the context on both sides, and never the match."""
    before, match, after = (re.sub(r"\s+", " ", part) for part in passage)
    before, after = before.lstrip(), after.rstrip()
    room = max(EXCERPT_CHARACTERS - len(match), EXCERPT_CHARACTERS // 3)
    if len(before) > (most := max(room // 3, room - len(after))):
        before = f"…{before[-most:]}"
    if len(after) > (most := room - len(before)):
        after = f"{after[: max(most, 0)]}…"
    return before + match + after
