"""Searching every version of the chats, in the snapshots and in the history.

The newest state.db is read whole, and so are older ones while the allowance lasts. For the rest,
the manifests show which chats differ from every newer version, and only those chats are read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ark.errors import Damaged
from ark.grouping import grouped
from ark.hermes.home import folder_of
from ark.hermes.kinds import by_key, split_piece
from ark.hermes.kinds.sessions import SESSIONS, has_all_of, title_of
from ark.hermes.layout import STATE_DB
from ark.repository.model import Item, Node, PieceKey, join, profile_of
from ark.search.chat_text import ChatText, InChat, other_tables
from ark.search.contents import Contents
from ark.search.coverage import Coverage
from ark.search.databases import Allowance, open_tables
from ark.search.files import batches
from ark.search.holdings import HeldFile, HeldItem, Holdings, Source
from ark.search.match import InFile, Match
from ark.search.needle import Needle
from ark.search.query import Query

Version = tuple[PieceKey, str, bytes]  # a chat's piece, id and digest


def _version(held: HeldItem) -> Version:
    return held.piece, held.item.key, held.item.digest


class ChatSearch:
    def __init__(
        self, holdings: Holdings, query: Query, needle: Needle, coverage: Coverage, older: Allowance
    ) -> None:
        self._holdings, self._query, self._coverage, self._older = holdings, query, coverage, older
        self._needle, self._text = needle, ChatText(needle)
        self._departed = Contents(needle, coverage, reads_binary=False)
        self._found: set[tuple[PieceKey, str]] = set()  # by piece and id, as is the next
        self._covered: dict[tuple[PieceKey, str], list[Item]] = defaultdict(list)
        self._found_stray: set[PieceKey] = set()
        self._read_whole: set[tuple[PieceKey, tuple[bytes, ...]]] = set()
        self._shared: dict[tuple[PieceKey, str], dict[str, Match]] = defaultdict(dict)

    def matches(self) -> Iterator[Match]:
        """Yield one match for each chat, from the newest version that holds the text.

        Hermes copies the memory and the soul into every chat's system prompt, and a match for each
        would drown all others. So one match stands for all of a profile's chats there.
        """
        versions = [held for held in self._holdings.chats if self._is_wanted(held.piece)]
        self._coverage.searched["chats"] += len({(held.piece, held.item.key) for held in versions})
        departures = [held for held in versions if held.source.change]
        # The history has all of a deleted chat in one small file, which is quicker to read.
        deleted = {
            _version(held)
            for held in departures
            if held.item.node and held.source.change and held.source.change.verb == "removed"
        }
        kept = [held for held in versions if not held.source.change]
        new = grouped(kept, lambda held: (held.source.view.snapshot.id, held.piece))

        def in_snapshots(sources: list[Source]) -> Iterator[Match]:
            for source in sources:
                for piece in filter(self._is_wanted, source.view.pieces()):
                    own = new.get((source.view.snapshot.id, piece), [])
                    place = join(folder_of(profile_of(piece)), STATE_DB)
                    with self._coverage.reading(place, f"in {source.title}"):
                        yield from self._in_snapshot(source, piece, place, own, deleted)

        yield from in_snapshots(self._holdings.usual)
        yield from self._in_history(departures, {_version(held): held for held in reversed(kept)})
        yield from in_snapshots(self._holdings.others)
        for by_chat in self._shared.values():
            first = next(iter(by_chat.values()))
            beside = (match for match in by_chat.values() if match.source is first.source)
            newest = max(beside, key=lambda match: match.written or 0)
            yield newest._replace(other_chats=len(by_chat) - 1)

    def _is_wanted(self, piece: PieceKey) -> bool:
        profile, kind = split_piece(piece)
        return kind is SESSIONS and self._query.profile in (None, profile)

    def _in_snapshot(
        self,
        source: Source,
        piece: PieceKey,
        place: str,
        new: list[HeldItem],
        deleted: set[Version],
    ) -> Iterator[Match]:
        """`new` are the chats that no newer snapshot has in that form."""
        node = source.view.node(place)
        if node is None or (node := node.content).kind != "database":
            if new:
                raise Damaged("The snapshot lists chats, but holds no sound database.")
            return
        if not self._older.admits(place, node):
            self._coverage.skipped["older_chats"].add(place)
            others = [held for held in new if _version(held) not in deleted]
            yield from self._in_some(source, node, others)
        elif (piece, node.chunks) not in self._read_whole:
            self._read_whole.add((piece, node.chunks))
            yield from self._in_whole(HeldFile(source, place, node), piece)
            self._coverage.progress.advance(node.size)
        for held in new:
            self._covered[piece, held.item.key].append(held.item)

    def _in_whole(self, file: HeldFile, piece: PieceKey) -> Iterator[Match]:
        """What belongs to no chat is a match for the file, since only that brings it back."""
        view, stray = file.source.view, None
        chats = by_key(view.items(piece))
        with open_tables(view.repository, file.node) as tables:
            for found in self._text.in_database(tables, lambda key: (piece, key) in self._found):
                if item := chats.get(found.chat):
                    yield from self._reported(HeldItem(file.source, piece, item), [found])
                else:
                    stray = InFile(found.passage, found.where)
            if piece not in self._found_stray:
                if stray := stray or tables.find(self._needle, other_tables(tables)):
                    self._found_stray.add(piece)
                    yield Match.of_file(file, stray)

    def _in_some(self, source: Source, node: Node, chats: list[HeldItem]) -> Iterator[Match]:
        """Nearly every snapshot has a chat that has only grown since, and that one is not read."""
        unread = []
        for held in chats:
            yield from self._in_title(held)
            newer = self._covered[held.piece, held.item.key]
            if not any(has_all_of(item, held.item) for item in newer):
                unread.append(held)
        if unread:
            with open_tables(source.view.repository, node) as tables:
                for held in unread:
                    yield from self._reported(held, self._text.in_chat(tables, held.item.key))

    def _in_title(self, held: HeldItem) -> Iterator[Match]:
        if passage := self._needle.find(title_of(held.item)):
            yield from self._reported(held, [InChat(held.item.key, passage, "title", None)])

    def _in_history(
        self, departures: list[HeldItem], kept: dict[Version, HeldItem]
    ) -> Iterator[Match]:
        """Where a snapshot of the chain has the same version, the match names that snapshot."""
        usual = {source.view.snapshot.id for source in self._holdings.usual}
        for batch in batches(departures):
            files = [
                HeldFile(source, item.place, item.node) if item.node else None
                for source, _, item in batch
            ]
            self._departed.load(filter(None, files))
            for held, file in zip(batch, files, strict=True):
                holder = kept.get(_version(held), held)
                shown = holder if holder.source.view.snapshot.id in usual else held
                # A file is parsed only if the text is somewhere in it.
                if file and self._departed.find(file):
                    with self._coverage.reading(file.place, f"in {file.source.title}"):
                        read = file.source.view.repository.chunks.read
                        data = b"".join(map(read, file.node.chunks))
                        yield from self._reported(shown, self._text.in_departed(data))
                yield from self._in_title(shown)

    def _reported(self, held: HeldItem, findings: Iterable[InChat]) -> Iterator[Match]:
        source, piece, item = held
        for found in findings:
            what = found.passage, found.where, None, found.written
            match = Match(source, piece, item, item.place, *what)
            if found.is_shared:
                self._shared[piece, found.where].setdefault(item.key, match)
            elif (piece, item.key) not in self._found:
                self._found.add((piece, item.key))
                yield match
