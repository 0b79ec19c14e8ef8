"""The items of a home that has just been read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from ark.errors import Damaged
from ark.hermes.chats import Chat
from ark.hermes.home import DEFAULT_PROFILE, PROFILE_NAME, folder_of
from ark.hermes.kinds import KINDS, PROFILES, split_piece
from ark.hermes.kinds.base import Kind, Listing, is_unparsable, why_unparsable
from ark.hermes.kinds.config import CONFIG, ConfigFacts, facts_of
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.outside import Outside, find_outside
from ark.hermes.rules import HomeRules
from ark.hermes.selector import restore_command
from ark.repository.crypto import MasterKey
from ark.repository.model import HISTORY, Item, PieceKey, show
from ark.repository.view import Files, Listed, View


class Inventory(Listed):
    """Lists a piece when asked, and takes it from `parent` where its files are unchanged."""

    def __init__(
        self,
        files: Files,
        rules: HomeRules,
        key: MasterKey,
        parent: View | None,
        chats: Callable[[str], Sequence[Chat] | None],
    ) -> None:
        super().__init__(files.structure, files.roots, files.read_file)
        self._rules, self._key, self._parent, self._chats = rules, key, parent, chats
        self._items: dict[PieceKey, list[Item]] = {}

    def skipped(self) -> Sequence[str]:
        return self._rules.skips.marked()

    def profiles(self) -> list[str]:
        named = [
            name
            for name, node in self.children("profiles").items()
            if node.content.kind == "folder" and PROFILE_NAME.fullmatch(name)
        ]
        return [DEFAULT_PROFILE, *(name for name in named if name != DEFAULT_PROFILE)]

    def pieces(self) -> list[PieceKey]:
        profiles = self.profiles()
        return [*(kind.piece(p) for p in profiles for kind in KINDS.values()), PROFILES]

    @cached_property
    def outside(self) -> Outside:
        configs, include = dict[str, ConfigFacts](), self._rules.include
        for profile in self.profiles():
            items = self.items(piece := CONFIG.piece(profile))
            if items and is_unparsable(items[0]):
                roots = self._parent.roots if self._parent else {}
                items = [item for item in self._previous(piece) if not is_unparsable(item)]
                # With no readable config on either side, what was saved before still is.
                include += tuple(show(root) for root in roots if root and not items)
            configs[profile] = facts_of(items[0]) if items else {}
        return find_outside(self._rules.home, configs, include)

    def _previous(self, piece: PieceKey) -> list[Item]:
        try:
            return self._parent.items(piece) if self._parent else []
        except Damaged:
            return []

    def items(self, piece: PieceKey) -> list[Item]:
        if piece not in self._items:
            self._items[piece] = self._list(piece)
        return self._items[piece]

    def _list(self, piece: PieceKey) -> list[Item]:
        profile, kind = split_piece(piece)
        if kind is None:
            # The files of a profile that Hermes refuses are saved, but the profile counts as gone.
            usable = (name for name in self.profiles()[1:] if not self._rules.home.is_deleted(name))
            return [Item(name, name, b"", folder_of(name)) for name in usable]

        def chats(place: str) -> Sequence[Chat]:
            return self._chats(place) or ()

        def skill_roots() -> Sequence[str]:
            return self.outside.skills.get(profile, ())

        previous = partial(self._previous, piece)
        listing = Listing(
            self, profile, self._key, previous, chats, skill_roots, self._rules.default_souls
        )
        inputs = kind.inputs(listing)
        reread = kind.asks_hermes or (kind is SESSIONS and self._chats(inputs[0]) is not None)
        # The first release listed fewer kinds, and knew less of what Hermes can use.
        is_current = self._parent and (
            HISTORY in self._parent.snapshot.features or kind is SESSIONS
        )
        if self._parent and is_current and not reread:
            try:
                if all(self.node(place) == self._parent.node(place) for place in inputs):
                    return self._parent.items(piece)
            except Damaged:
                pass
        return list(kind.items(listing))

    def _unparsable(self) -> list[tuple[Kind, Item]]:
        return [
            (kind, item)
            for piece in self.pieces()
            if (kind := split_piece(piece)[1]) and kind.brain
            for item in filter(is_unparsable, self.items(piece))
        ]

    def not_merged(self) -> list[str]:
        """Tell of each file that can be restored only whole, because it does not parse."""
        return [_not_understood(*row) for row in self._unparsable() if row[0].merged_parts]

    def warnings(self) -> list[str]:
        """Tell of each brain file that does not parse, and of a home that may be split."""
        unparsable = [_not_understood(kind, item) for kind, item in self._unparsable()]
        return unparsable + list(filter(None, [self._rules.home.split_warning()]))


def _not_understood(kind: Kind, item: Item) -> str:
    words = f"{show(item.place)} cannot be understood: {why_unparsable(item)}."
    if not kind.merged_parts:
        return words
    command = restore_command(f"file:{show(item.place)}")
    return (
        f"{words} It is saved as it is, but Ark will not merge {kind.merged_parts} into it or out"
        f" of it. To go back to an earlier version of the whole file: {command}"
    )
