"""Reading a home into trees, and listing its items. Every look at a home goes through here."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from ark.backup.inventory import Inventory
from ark.content.scan import Scanner, unless_only_touched
from ark.content.search_index import Policy
from ark.content.stamps import Known
from ark.errors import Damaged, Withheld
from ark.hermes import saves
from ark.hermes.chats import Chat, indexes_follow_sources
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules, only
from ark.hermes.version import source_folders
from ark.history.calls import notes_folder
from ark.machine.config import Config
from ark.repository.crypto import MasterKey
from ark.repository.model import Node
from ark.repository.view import Files, Structure, View
from ark.repository.writer import Use


class HashingSink:
    """Gives chunks their ids, and keeps only trees and page maps. `head` supplies older trees."""

    def __init__(self, key: MasterKey, head: View | None = None) -> None:
        self.key, self._head = key, head
        self.structure: dict[bytes, bytes] = {}

    def add(self, data: bytes, use: Use) -> bytes:
        chunk_id = self.key.chunk_id(data)
        if use == "structure":
            self.structure[chunk_id] = data
        return chunk_id

    def has(self, chunk_id: bytes) -> bool:
        return True

    def settle(self) -> None:
        pass

    def read_structure(self, chunk_id: bytes) -> bytes:
        if chunk_id in self.structure:
            return self.structure[chunk_id]
        if self._head is None:
            raise Damaged("A tree is missing.")
        try:
            return self._head.structure.read_chunk(chunk_id)
        except Withheld as error:  # A look stores nothing, so it reads the live files instead.
            raise Damaged(str(error)) from error

    def scanner(self, rules: HomeRules, scratch: Path) -> Scanner:
        structure = Structure(self.read_structure)
        return Scanner(self, structure, rules, scratch, carry=False, check=False)


def index_policy(config: Config) -> Policy:
    return Policy(config.settings.search_index, indexes_follow_sources)


def rules_for(config: Config, home: Home | None = None, *, apart: bool = True) -> HomeRules:
    @cache
    def default_souls() -> set[str]:
        from ark.hermes.default_souls import installed_defaults

        return installed_defaults(source_folders(config.home, notes_folder(config)))

    return HomeRules(
        home or config.home,
        exclude=config.settings.exclude,
        include=config.settings.include,
        secrets=config.settings.secrets,
        own_folders=config.own_folders() if apart else (),
        default_souls=default_souls,
    )


class HomeReader:
    """Reads beside `parent`, so that what has not changed since that snapshot is not read again."""

    def __init__(self, scanner: Scanner, rules: HomeRules, parent: View | None = None) -> None:
        self.scanner, self.rules, self.structure = scanner, rules, scanner.structure
        self.parent = parent and View(parent.repository, parent.snapshot, self.structure)
        self.home, self._old = rules.home, dict(parent.roots) if parent else {}
        self.roots = dict(self._old) if scanner.carry else {}

    def read_home(self, reads: Callable[[str], bool]) -> Node | None:
        self.rules.reads = reads
        node = self.scanner.root("", str(self.home.root), (self._old | self.roots).get(""))
        self.roots |= {"": node} if node else {}
        return node

    def read_outside(self, *, everything: bool) -> None:
        """Read the roots that the configuration names: all of each, or only its skill folders."""
        scanner, rules, outside = self.scanner, self.rules, self.inventory().outside
        old, reads_before = self.roots if scanner.carry else self._old, rules.reads
        roots = {"": self.roots[""]} if "" in self.roots else {}
        rules.learn(outside)
        named = outside.roots if everything else rules.skill_roots
        if inner := [place for place in named if place and not place.startswith("/")]:
            # The home was read before these were known, and may have skipped or passed over them.
            leads_there = only(inner)
            rules.reads = lambda p: leads_there(p) or (not scanner.carry and reads_before(p))
            scanner.trust(Known(scanner.seen, scanner.seen_files))
            if node := scanner.root("", str(self.home.root), old.get("")):
                roots[""] = unless_only_touched(node, self._old.get(""))
        rules.reads = (lambda place: True) if everything else only(rules.skill_roots)
        for place in outside.outermost():
            node, path = old.get(place) if scanner.carry else None, self.home.path(place)
            if why := rules.skip(place, not os.path.isfile(path)):
                scanner.findings.skipped[place] = why
                continue
            if rules.reads(place):
                found = scanner.root(place, str(path), old.get(place))
                vanished = found is None and place in old and place not in scanner.findings.unread
                node = scanner.unreadable(place, "it is gone", old[place]) if vanished else found
            if node:
                roots[place] = node
        rules.reads, self.roots = reads_before, roots

    def inventory(self) -> Inventory:
        files = Files(self.structure, self.roots, self.read_file)
        return Inventory(files, self.rules, self.scanner.sink.key, self.parent, self.chats)

    def chats(self, place: str) -> Sequence[Chat] | None:
        """Return None unless this run has read the database at that place."""
        return self.scanner.findings.inspected.get(place)

    def read_file(self, place: str, node: Node) -> bytes:
        return saves.read_live(self.home, place)
