"""What a kind is given, and gives back, when it compares two versions of its piece."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from ark.hermes.survival import Passages
from ark.repository.model import Cause, Change, Fate, Item, Level, Reason, Verb
from ark.repository.view import Files

Items = Mapping[str, Item]  # by key


class Side(NamedTuple):
    """One of two versions of an item that are compared, with the files that hold it."""

    item: Item
    files: Files

    def read(self) -> bytes:
        return self.files.read(self.item.place, self.item.node) or b""


class Harm(NamedTuple):
    level: Level
    reason: Reason
    names: tuple[str, ...] = ()  # of the parts that it is about


class Pair(msgspec.Struct):
    """The two versions of one item. Once it is graded, it is stored as a change."""

    old: Item | None
    new: Item | None
    verb: Verb
    fate: Fate = ""
    harm: Harm | None = None
    cause: Cause = Cause()
    among: int = 0  # as in `Change`
    files: tuple[str, ...] = ()  # Where the item stands for plain files, these are their places.

    @property
    def item(self) -> Item:
        item = self.old or self.new
        assert item
        return item


class Around(NamedTuple):
    """What else bears on whether an edit did harm."""

    elsewhere: Passages = Passages()  # the brain's other texts, in which a fact may live on
    covers: Callable[[str], bool] = lambda place: True  # A file that is skipped has not gone.


class Scene(msgspec.Struct):
    """One piece before and after."""

    before: Items
    after: Items
    old_files: Files
    new_files: Files
    now: float
    around: Around = Around()
    # The removals of the last 30 days that still stand, and were neither alerted nor accepted.
    earlier: Callable[[], Sequence[Change]] = tuple
    items_of: Callable[[str], Sequence[Item]] = lambda kind_name: ()  # in this profile, afterwards


class Present(NamedTuple):
    """What a piece holds now, against which an earlier change is judged."""

    items: Items
    files: Files
    past: Files  # reads the versions that the history holds
    fresh: Sequence[Item] = ()  # those of the items that have only just come
    gone_with: Collection[str] = ()  # the keys of the items that went together with the one judged
