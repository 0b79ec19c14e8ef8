"""Telling by its content whether the home at a new path is one that was saved elsewhere."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing, suppress

from ark.content import sqlite
from ark.errors import Unreadable
from ark.hermes.chats import list_chats
from ark.hermes.documents import Unparsable
from ark.hermes.home import DEFAULT_PROFILE, Home, folder_of
from ark.hermes.kinds import KINDS, split_piece
from ark.hermes.kinds.base import Kind, is_unparsable
from ark.hermes.kinds.soul import SOUL
from ark.repository.model import join
from ark.repository.repo import Repository
from ark.repository.view import View


def resembles(home: Home, repository: Repository, home_id: str) -> bool:
    """Whether `home` holds what the last populated snapshot of that history does.

    Memory entries, jobs, chats and a soul that the user wrote are an agent's own, whereas skills
    and settings are often shared. Most of the saved ones must be there. Homes that were cloned
    from one template pass that test, so each of the first three kinds that both sides have must
    also have half of its smaller side in common. In doubt the answer is no, because a second
    history loses nothing, whereas two homes in one history get mixed.
    """
    chain = (saved.snapshot for saved in repository.ledger.kept(home_id))
    full = [s for s in chain if s.in_chain and s.populated and not s.emptied]
    if not full:
        return False
    view = View(repository, max(full, key=lambda snapshot: (snapshot.sequence, snapshot.time)))
    try:
        sides = [(_saved(view, k), _live(home, k)) for k in KINDS.values() if k.personal]
        souls = [
            path.is_file() and view.read(item.place, item.node) == path.read_bytes()
            for item in view.items(SOUL.piece(DEFAULT_PROFILE))
            if not SOUL.is_blank(item) and (path := home.path(item.place))
        ]
    except (Unreadable, OSError, sqlite3.Error):
        return False
    shared = sum(souls) + sum(len(saved & live) for saved, live in sides)
    most = 2 * shared > len(souls) + sum(len(saved) for saved, _ in sides)
    return most and all(2 * len(one & two) >= min(len(one), len(two)) for one, two in sides)


def _saved(view: View, kind: Kind) -> set[str]:
    pieces = (piece for piece in view.pieces() if split_piece(piece)[1] is kind)
    items = (item for piece in pieces for item in view.items(piece))
    return {i.text if kind.named_by_text else i.key for i in items if not is_unparsable(i)}


def _live(home: Home, kind: Kind) -> set[str]:
    found: set[str] = set()
    for profile in home.profiles():
        for inner in kind.places:
            path = home.path(join(folder_of(profile), inner))
            if not path.is_file():
                continue
            if inner in kind.documents:
                with suppress(Unparsable):
                    found.update(kind.documents[inner].parse(path.read_bytes()))
                continue
            # Without a log nothing has it open, and opening it normally would leave sidecars.
            idle = not os.path.exists(f"{path.resolve()}-wal")
            with closing(sqlite.connect(path, immutable=idle)) as connection:
                found.update(chat.id for chat in list_chats(connection))
    return found
