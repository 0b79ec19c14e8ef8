"""What a restore or a revert draws on, before it is turned into steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import msgspec

from ark.errors import Unreadable
from ark.hermes.kinds import KINDS, kind_of, split_piece
from ark.hermes.kinds.base import Wanted
from ark.hermes.selector import Selector, restore_command
from ark.history.chain import History
from ark.history.decisions import dismissed_at
from ark.history.restored import RECOVERY
from ark.repository.model import Alert, Change, Item, PieceKey, Snapshot, profile_of
from ark.repository.records import Restored
from ark.repository.view import View
from ark.restore.model import Conflict, Older, Source

MOST_OLDER = 4


class Choice(msgspec.Struct):
    wanted: dict[PieceKey, list[Wanted]] = msgspec.field(default_factory=lambda: defaultdict(list))
    removed: dict[PieceKey, list[Item]] = {}  # live items that a reverted change had added
    files: list[View] = []  # whose missing files come back
    replaced: list[tuple[View, str]] = []  # emptied databases and files, each with its place
    why: dict[str, Source] = {}  # by snapshot id
    relapsed: list[Alert] = []  # closed alerts whose harm is back
    reverted: list[Change] = []  # those that it takes back whole
    rejects: set[str] = set()  # marks of the additions that it takes out
    conflicts: list[Conflict] = []
    notes: list[str] = []
    older: list[Older] = []
    # By piece and key, the wanted items that live on in another form, and that form if it is one.
    heirs: dict[tuple[PieceKey, str], Item | None] = {}
    renamed: set[str] = set()  # folders of profiles that live on elsewhere
    profiles: set[str] = set()  # whose deletion it takes back
    unread: dict[PieceKey, Unreadable] = {}  # pieces that come only as files
    # By snapshot id, for a source that only changes call for: tests of which files they are about.
    # Each test is listed under the place beyond which it accepts nothing, or else under "".
    related: dict[str, dict[str, list[Callable[[str], bool]]]] = {}

    def is_related(self, view: View, place: str) -> bool:
        tests = self.related.get(view.snapshot.id)
        if tests is None:
            return True
        top = place
        while not (top in tests and any(test(place) for test in tests[top])):
            if not top:
                return False
            top = top.rpartition("/")[0]
        return True

    def cite(self, snapshot: Snapshot, why: str) -> None:
        self.why.setdefault(snapshot.id, Source(snapshot.id, snapshot.time, why))

    def cite_parent(self, history: History, change: Change, why: str) -> View | None:
        """Cite the snapshot from before a change, and return it unless retention has taken it."""
        if saved := history.find(change.parent):
            self.cite(saved.snapshot, why)
            return history.view(saved.snapshot)
        self.why.setdefault(
            change.parent, Source(change.parent, change.time, "kept in the history")
        )
        return None

    def take(self, piece: PieceKey, items: Sequence[Item], view: View, *, force: bool) -> None:
        """Want those of a snapshot's items that are not wanted yet."""
        kind = kind_of(piece)
        if not kind.brain:
            items = kind.family(items, view.items(piece))
        taken = {
            key for w in self.wanted[piece] for key in (w.item.key, (w.replaces or w.item).key)
        }
        fresh = kind.complete([i for i in items if i.key not in taken], view, profile_of(piece))
        self.wanted[piece] += [Wanted(item, view.snapshot.id, view, force) for item in fresh]

    def add_files(
        self, view: View, is_related: Callable[[str], bool], why: str, top: str = ""
    ) -> None:
        """Bring back from that snapshot the missing files that pass the test, and no others."""
        snapshot = view.snapshot
        if snapshot.id not in self.related:
            if any(other.snapshot.id == snapshot.id for other in self.files):
                return  # All of its missing files come back already.
            self.cite(snapshot, why)
            self.files.append(view)
        self.related.setdefault(snapshot.id, {}).setdefault(top, []).append(is_related)


def pieces_in(selector: Selector, known: Collection[PieceKey]) -> list[PieceKey]:
    """The manifest's pieces that the user's piece stands for."""
    if selector.kind and selector.profile:
        return [selector.kind.piece(selector.profile)]
    if not selector.is_whole:
        return []
    found = {split_piece(piece)[0] for piece in known} - {""}
    profiles = (
        [selector.profile] if selector.profile else sorted(found, key=lambda p: (p != "default", p))
    )
    return [kind.piece(profile) for profile in profiles for kind in KINDS.values()]


def another_version(selector: Selector, view: View) -> Older:
    command = restore_command(str(selector), view.snapshot.id[:8])
    return Older(view.snapshot.time, "another version", command)


def restores_of(history: History, piece: str) -> list[Restored]:
    """List the restores after which an earlier loss of that piece is not taken up unasked."""
    # Lost chats come back all together, so bringing back one says nothing of the others.
    return [
        record
        for record in history.restores()
        if piece in (record.selector, *record.pieces) and not record.is_revert
        if RECOVERY not in record.left  # A recovery moves the home, and decides about no loss.
        if not (piece.endswith("/sessions") and "/session:" in record.selector)
    ]


def settled_at(history: History, piece: str) -> float:
    """When the user last dealt with that piece."""
    restored = (record.time for record in restores_of(history, piece))
    return max([*restored, dismissed_at(history, PieceKey(piece))])
