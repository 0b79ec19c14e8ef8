"""Looking at the live home as a snapshot would, without storing anything."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from ark.backup.reader import HashingSink, HomeReader, rules_for
from ark.backup.stamp_cache import StampCache
from ark.content import sidecars, sqlite, wal
from ark.errors import Busy
from ark.hermes import brain, layout
from ark.hermes.chats import Chat, list_chats
from ark.hermes.home import Home, folder_of, split_profile
from ark.hermes.kinds.base import is_unparsable
from ark.hermes.kinds.skills import SKILLS
from ark.hermes.rules import HomeRules
from ark.machine.config import Config
from ark.repository.crypto import MasterKey
from ark.repository.model import join
from ark.repository.view import View


class Live(HomeReader):
    """The parts of a home that `reads` names. Chats are listed from state.db when asked for."""

    def __init__(
        self,
        config: Config,
        key: MasterKey,
        head: View | None,
        reads: Callable[[str], bool],
        *,
        outside: bool = False,
        check_chats: bool = False,
        trust_stamps: bool = True,
        is_accepted: Callable[[str], bool] = lambda place: False,
    ) -> None:
        rules = rules_for(config)
        self.sink = HashingSink(key, head)
        scanner = self.sink.scanner(rules, config.folder.scratch)
        scanner.is_accepted = is_accepted
        if head and trust_stamps:
            stamps = StampCache(head.repository, rules.home)
            scanner.trust(stamps.load("rest"))
            scanner.trust(stamps.load("brain"))
        super().__init__(scanner, rules, head)
        self.damaged: set[str] = set()  # the places of chat databases that cannot be merged into
        self._check_chats, self._listed_chats = check_chats, cache(self._chats)
        self.read_home(lambda place: reads(place) and not _is_chats(place))
        folders = (folder_of(profile) for profile in self.inventory().profiles())
        if outside or any(reads(join(folder, i)) for folder in folders for i in SKILLS.places):
            self.read_outside(everything=outside)
        self.files = self.inventory()
        scanner.known_files = set()  # There may be very many, and the reading is over.

    def chats(self, place: str) -> Sequence[Chat]:
        return self._listed_chats(place)

    def _chats(self, place: str) -> Sequence[Chat]:
        path = self.home.path(place)
        if not path.is_file():
            return []
        if self._check_chats and sidecars.has_foreign_journal(str(path.resolve())):
            self.damaged.add(place)
            return []
        # Opening it normally would leave empty sidecars behind; without them nothing has it open.
        for immutable in (True, False) if not os.path.exists(f"{path.resolve()}-wal") else (False,):
            try:
                with closing(sqlite.connect(path, immutable=immutable)) as connection:
                    connection.execute("BEGIN")
                    chats, unchecked = list_chats(connection), not self._check_chats
                    if unchecked or wal.is_sound_together(path, connection, has_log=not immutable):
                        return chats
            except sqlite3.Error as error:
                if not immutable and not sqlite.is_damage(error):
                    raise Busy(f"{path} cannot be read now: {error}. Try again.") from None
            if immutable and not os.path.exists(f"{path.resolve()}-wal"):
                break
        self.damaged.add(place)
        return []


def _is_chats(place: str) -> bool:
    return split_profile(place)[1] in (layout.STATE_DB + end for end in ("", *sqlite.SIDECARS))


def unparsable(root: Path, key: MasterKey, scratch: Path) -> list[str]:
    """List the places of the brain files in a restored home that do not parse."""
    rules = HomeRules(Home(root), follows_links=False)
    reader = HomeReader(HashingSink(key).scanner(rules, scratch), rules)
    reader.read_home(brain.leads_to_brain)
    inventory = reader.inventory()
    items = (item for piece in inventory.pieces() for item in inventory.items(piece))
    return [item.place for item in items if is_unparsable(item)]
