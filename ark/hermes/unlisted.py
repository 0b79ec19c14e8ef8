"""Listing the kinds of piece that the manifests of the first release leave out."""

from __future__ import annotations

from contextlib import suppress

from ark.errors import Unreadable
from ark.hermes.kinds import KINDS, split_piece
from ark.hermes.kinds.base import Listing
from ark.repository.model import Item, PieceKey, profile_of
from ark.repository.view import View


class EarlyView(View):
    """A snapshot without the feature "history". Its scripts and hooks are found in its trees."""

    def pieces(self) -> list[PieceKey]:
        listed = super().pieces()
        profiles = dict.fromkeys(filter(None, map(profile_of, listed)))
        kinds = [kind for kind in KINDS.values() if kind.from_trees]
        with suppress(Unreadable):
            listed += [
                p for name in profiles for kind in kinds if self.items(p := kind.piece(name))
            ]
        return listed

    def items(self, piece: PieceKey) -> list[Item]:
        profile, kind = split_piece(piece)
        if kind and kind.from_trees:
            return list(kind.items(Listing(self, profile, self.repository.key)))
        return super().items(piece)
