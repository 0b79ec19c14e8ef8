"""Looking at the live home as a snapshot would, without storing anything."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from ark.backup.capture import rules_for, scan_outside
from ark.backup.inventory import Inventory
from ark.content import sidecars, sqlite, wal
from ark.content.scan import Findings, Scanner
from ark.content.stamps import Stamps
from ark.errors import Busy, Damaged, Withheld
from ark.hermes import layout
from ark.hermes.chats import Chat, list_chats
from ark.hermes.home import Home, split_profile
from ark.hermes.rules import HomeRules
from ark.machine.machine import Machine
from ark.repository.crypto import MasterKey
from ark.repository.model import Node
from ark.repository.view import Structure, View
from ark.repository.writer import Use


class HashingSink:
    """Gives chunks their ids, and keeps only trees and page maps."""

    def __init__(self, key: MasterKey) -> None:
        self.key = key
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


def stamps_name(key: MasterKey, home: Home) -> str:
    return "stamps-" + key.digest(os.fsencode(home.root)).hex()


class Live:
    """The parts of a home that `reads` names. Chats are listed from state.db when asked for."""

    def __init__(
        self,
        rules: HomeRules,
        key: MasterKey,
        head: View | None,
        reads: Callable[[str], bool],
        scratch: Path,
        *,
        known: Stamps | None = None,
        include: tuple[str, ...] = (),
        outside: bool = False,
        check_chats: bool = False,
        is_accepted: Callable[[str], bool] = lambda place: False,
    ) -> None:
        self.rules, self.home, self.key = rules, rules.home, key
        self.damaged: set[str] = set()
        self._check_chats = check_chats
        self._sink, self._head = HashingSink(key), head
        structure = Structure(self._read_structure)
        scanner = Scanner(self._sink, structure, rules, scratch, carry=False, check=False)
        scanner.known, scanner.is_accepted = known or {}, is_accepted
        self.findings: Findings = scanner.findings
        rules.reads = lambda place: reads(place) and not _is_chats(place)
        old = dict(head.roots) if head else {}
        root = scanner.root("", str(self.home.root), old.get(""))
        roots = {"": root} if root else {}
        self.files = Inventory(
            structure,
            roots,
            lambda place, node: self.home.path(place).read_bytes(),
            home=self.home,
            key=key,
            parent=head and View(head.repository, head.snapshot, structure),
            chats=cache(self._chats),
            include=include,
            skipped=rules.skips.marked,
        )
        if outside or reads("skills") or any(reads(f"profiles/{p}/skills") for p in self._named()):
            roots |= scan_outside(scanner, rules, self.files, old, everything=outside)

    def _named(self) -> list[str]:
        return self.files.profiles()[1:]

    def _read_structure(self, chunk_id: bytes) -> bytes:
        if chunk_id in self._sink.structure:
            return self._sink.structure[chunk_id]
        if self._head is None:
            raise Damaged("A tree is missing.")
        try:
            return self._head.structure.read_chunk(chunk_id)
        except Withheld as error:  # a look stores nothing, and reads the live files instead
            raise Damaged(str(error)) from error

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
                    chats = list_chats(connection)
                    if not self._check_chats or not (
                        sqlite.find_damage(connection)
                        or (not immutable and wal.is_foreign(str(path), connection))
                    ):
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


def look(
    machine: Machine,
    key: MasterKey,
    head: View | None,
    reads: Callable[[str], bool],
    *,
    outside: bool = False,
    check_chats: bool = False,
    trust_stamps: bool = True,
    is_accepted: Callable[[str], bool] = lambda place: False,
) -> Live:
    name = stamps_name(key, machine.home)
    return Live(
        rules_for(machine),
        key,
        head,
        reads,
        machine.folder.scratch,
        known=head.repository.cache.load(name, Stamps) if head and trust_stamps else None,
        include=machine.settings.include,
        outside=outside,
        check_chats=check_chats,
        is_accepted=is_accepted,
    )


def unparsable(root: Path, key: MasterKey, scratch: Path) -> list[str]:
    """The brain files of a restored home that do not parse, by place."""
    rules = HomeRules(Home(root))
    rules.follow = lambda place, path: None  # type: ignore[method-assign]
    scanner = Scanner(HashingSink(key), Structure(_no_chunk), rules, scratch, check=False)
    rules.reads = layout.leads_to_brain
    top = scanner.root("", str(root), None)

    def read_file(place: str, node: Node) -> bytes:
        return rules.home.path(place).read_bytes()

    inventory = Inventory(
        scanner.structure,
        {"": top} if top else {},
        read_file,
        home=rules.home,
        key=key,
        parent=None,
        chats=lambda place: None,
    )
    items = (item for piece in inventory.pieces() for item in inventory.items(piece))
    return [item.place for item in items if "unparsable" in item.facts]


def _no_chunk(chunk_id: bytes) -> bytes:
    raise Damaged("A tree is missing.")
