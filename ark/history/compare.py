"""Finding and grading the changes between one version of a home and the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import msgspec

from ark.errors import Damaged
from ark.hermes.home import DEFAULT_PROFILE, folder_of
from ark.hermes.kinds import KINDS, PROFILES, by_key, is_populated, split_piece
from ark.hermes.kinds.base import Kind
from ark.hermes.kinds.comparing import Around, Harm, Pair, Scene
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.survival import Passages
from ark.history.plain_files import file_pairs
from ark.history.rejected import is_rejected
from ark.history.renames import continues, moved_item
from ark.repository.model import (
    Cause,
    Change,
    Item,
    PieceKey,
    encode_item,
    kind_name_of,
    piece_key,
    profile_of,
)
from ark.repository.view import Listed, View

if TYPE_CHECKING:
    from ark.history.messages import Departure

_Departures = Callable[[Sequence[Item], Sequence[Item]], Mapping[str, "Departure"]]


class Found(msgspec.Struct):
    pairs: dict[PieceKey, list[Pair]] = {}
    joined: list[Change] = []  # earlier removals that add up to an alert with the new ones
    renamed: dict[str, str] = {}  # profiles, by their old names
    unreadable: list[PieceKey] = []  # pieces whose earlier version could not be read
    emptied: bool = False

    def fresh(self) -> dict[PieceKey, list[Item]]:
        """Return the later version of each item that was added or changed, by piece."""
        return {piece: [p.new for p in pairs if p.new] for piece, pairs in self.pairs.items()}

    def changes(self, snapshot: str, sequence: int, parent: str, time: float) -> list[Change]:
        rows = ((piece, pair) for piece, pairs in self.pairs.items() for pair in pairs)
        return [
            Change(sequence, number, snapshot, parent, time, piece, *_fields(pair))  # type: ignore[arg-type]
            for number, (piece, pair) in enumerate(rows, 1)
        ]


def _fields(pair: Pair) -> tuple[object, ...]:
    old, new = pair.old, pair.new
    keys = old.key if old else "", new.key if new else ""
    level, reason, names = pair.harm or (None, "", ())
    graded = pair.fate, level, reason, names or pair.files, pair.among, pair.cause
    return pair.verb, *keys, pair.item.name, *graded, encode_item(old), encode_item(new)


class Comparison(msgspec.Struct, dict=True):
    """`after` is a snapshot in the making, the live home, or the next snapshot of a chain."""

    before: View | None
    after: Listed
    pieces: Collection[PieceKey]  # those to compare
    now: float
    covers: Callable[[str], bool] = lambda place: True  # whether Ark still looks at that place
    cause_of: Callable[[PieceKey, Pair], Cause] = lambda piece, pair: Cause()
    earlier: Callable[[PieceKey], Sequence[Change]] = lambda piece: ()  # as in `Scene`
    departures: _Departures = lambda before, after: {}
    rejected: Collection[str] = ()
    quiet: Collection[PieceKey] = ()  # The user has accepted whatever these lose.
    grades: bool = True
    rows: Mapping[str, int] | None = None  # of each database. None leaves plain files out.

    def run(self) -> Found:
        self._found, self._scenes = Found(), dict[PieceKey, Scene]()
        found = self._found
        if PROFILES in self.pieces:
            self._unless_damaged(PROFILES, self._profiles)
        for piece in self.pieces:
            profile, kind = split_piece(piece)
            if kind and profile not in found.renamed:
                self._unless_damaged(piece, partial(self._pair, piece, kind))
        if self.before and self.rows is not None:
            self._unless_damaged(piece_key(DEFAULT_PROFILE, "files"), self._files)
        for piece, pairs in found.pairs.items():
            for pair in pairs:
                pair.cause = self.cause_of(piece, pair)
        for piece in found.pairs if self.grades and self.before else ():
            self._unless_damaged(piece, partial(self._grade, piece))
        if self.grades and self.before:
            self._sweeping_losses(self.before)
        for piece, scene in self._scenes.items():
            self._unless_damaged(piece, partial(self._complete, piece, scene))
        return found

    def _unless_damaged(self, piece: PieceKey, step: Callable[[], None]) -> None:
        try:
            step()
        except Damaged:
            self._found.unreadable.append(piece)

    def _profiles(self) -> None:
        before = by_key(self.before.items(PROFILES)) if self.before else {}
        new = {item.key: item for item in self.after.items(PROFILES)}
        gone = [before[name] for name in sorted(before.keys() - new.keys())]
        new = {name: item for name, item in new.items() if name not in before}
        pairs = []
        for old in gone:
            assert self.before
            heirs = (n for n in new if continues(self.before.items, old.key, self.after.items, n))
            if heir := next(heirs, None):
                self._found.renamed[old.key] = heir
                pairs.append(Pair(old, new.pop(heir), "moved"))
            elif self.covers(old.place):
                pairs.append(Pair(old, None, "removed", "gone", Harm("alert", "gone")))
        if pairs := pairs + [Pair(None, item, "added") for item in new.values()]:
            self._found.pairs[PROFILES] = pairs

    def _old_items(self, piece: PieceKey, kind: Kind) -> list[Item]:
        """A renamed profile takes its brain along."""
        if self.before is None:
            return []
        profile = profile_of(piece)
        old = next((old for old, new in self._found.renamed.items() if new == profile), None)
        if old is None or (kind is SESSIONS and not self.after.items(piece)):
            return self.before.items(piece)
        items = kind.complete(self.before.items(kind.piece(old)), self.before, old)
        return [moved_item(item, old, profile) for item in items]

    def _pair(self, piece: PieceKey, kind: Kind) -> None:
        if isinstance(self.after, View) and self.before and not kind.from_trees:
            if self.after.snapshot.manifest.get(piece) == self.before.snapshot.manifest.get(piece):
                return
        before, after = self._old_items(piece, kind), self.after.items(piece)
        if before == after:
            return
        profile = profile_of(piece)
        scene = Scene(
            by_key(before),
            by_key(after),
            self.before or self.after,
            self.after,
            self.now,
            Around(Passages(partial(self._texts_elsewhere, piece)), self.covers),
            cache(partial(self.earlier, piece)),
            lambda kind_name: self.after.items(piece_key(profile, kind_name)),
        )
        pairs = [pair for pair in kind.pairs(scene) if pair.new or self.covers(pair.item.place)]
        peers = Counter(map(kind.group, before))
        for pair in pairs:
            pair.among = peers[kind.group(pair.item)] if pair.fate else 0
        if pairs:
            self._found.pairs[piece], self._scenes[piece] = pairs, scene
        if kind is SESSIONS and profile not in self._found.renamed.values():
            self._note_departures(pairs, scene)
            self._found.pairs |= {piece: pairs} if pairs else {}
            self._scenes |= {piece: scene} if pairs else {}

    def _note_departures(self, pairs: list[Pair], scene: Scene) -> None:
        """Give each chat that lost messages the rows of those messages."""
        by_chat = {pair.item.key: pair for pair in pairs}
        covers = cache(self.covers)  # The chats all have the place of their database.
        before = [item for item in scene.before.values() if covers(item.place)]
        for key, departure in self.departures(before, list(scene.after.values())).items():
            old = scene.before[key]
            if key not in by_chat:
                pairs.append(by_chat.setdefault(key, Pair(old, scene.after[key], "changed")))
            pair = by_chat[key]
            pair.old = departure.held_by(old)
            if pair.new and not departure.routine:
                pair.fate = "before"

    def _files(self) -> None:
        assert self.before and self.rows is not None
        items = (
            i for pairs in self._scenes for p in self._found.pairs[pairs] for i in (p.old, p.new)
        )
        passed_over = {item.place for item in items if item}
        passed_over.update(folder_of(name) for pair in self._found.renamed.items() for name in pair)
        found = file_pairs(self.before, self.after, self.rows, passed_over, self.covers)
        for piece, pair in found:
            self._found.pairs.setdefault(piece, []).append(pair)

    def _texts_elsewhere(self, piece: PieceKey) -> Iterator[str]:
        """A fact may live on in memory, in the soul, or in whatever was written as it went."""
        for kind in KINDS.values():
            if (other := kind.piece(profile_of(piece))) == piece or not (
                kind.brain and kind.searchable
            ):
                continue
            if kind.single or kind.named_by_text:
                yield from (t for i in self.after.items(other) for t in kind.texts(i, self.after))
                continue
            for pair in self._found.pairs.get(other, ()):
                before = (
                    kind.texts(pair.old, self.before)
                    if pair.old and pair.new and self.before
                    else ()
                )
                known = {line for text in before for line in text.splitlines()}
                for text in kind.texts(pair.new, self.after) if pair.new else ():
                    yield "\n".join(line for line in text.splitlines() if line not in known)

    def _grade(self, piece: PieceKey) -> None:
        kind, pairs = split_piece(piece)[1], self._found.pairs[piece]
        graded = [pair for pair in pairs if pair.cause.by != "ark" and piece not in self.quiet]
        # Scheduled pruning is no harm however much it takes, so the rest is judged without it.
        pruned = {pair.item.key for pair in pairs if pair.cause.action == "pruning"}
        if kind and (graded := [pair for pair in graded if pair.item.key not in pruned]):
            scene = self._scenes[piece]
            before = {key: item for key, item in scene.before.items() if key not in pruned}
            self._found.joined += kind.grade(graded, msgspec.structs.replace(scene, before=before))
        for pair in pairs:
            if pair.cause.by == "ark" or piece in self.quiet:
                pair.harm = None
                # An undo takes away again what was lost, but a restore removes on purpose.
                if pair.cause.by == "ark" and pair.cause.action != "undo":
                    pair.fate = ""
            elif kind:
                self._weigh(piece, kind, pair)

    def _weigh(self, piece: PieceKey, kind: Kind, pair: Pair) -> None:
        """Apply the rules that hold for every kind."""
        if harm := pair.harm:
            is_overwritten = harm.level == "alert" or harm.reason == "keys"
            if pair.old and pair.new and is_overwritten and pair.old.key == pair.new.key:
                pair.fate = pair.fate or "before"
            if kind.highest_level == "notice":
                pair.harm = harm = harm._replace(level="notice")
            if pair.cause.by == "hermes" and harm.level == "notice":
                pair.harm = None
                pair.fate = "" if pair.fate == "before" else pair.fate
        if pair.harm and pair.harm.level == "alert":
            return
        if self.rejected and is_rejected(self.rejected, piece, pair, self.after):
            pair.harm = Harm("alert", "returned")
        elif not pair.harm and pair.cause.by == "agent" and pair.verb in kind.agent_verbs:
            pair.harm = Harm("notice", "added")

    def _sweeping_losses(self, before: View) -> None:
        """All that went with a profile, or with the whole home, is part of that alert."""
        found = self._found
        gone = {
            piece: [pair for pair in pairs if pair.fate and pair.cause.by != "ark"]
            for piece, pairs in found.pairs.items()
        }
        if PROFILES in self.pieces:
            main = (piece for piece in gone if profile_of(piece) in (DEFAULT_PROFILE, ""))
            had = set(map(kind_name_of, before.snapshot.manifest)) - {"plugins", "scripts", "hooks"}
            hit = {kind_name_of(piece) for piece in main if gone[piece]} & had
            own = [piece for piece in self.pieces if split_piece(piece)[1] is not SESSIONS]
            is_most = len(hit) >= max(2, 0.75 * len(had))
            found.emptied = is_most and not is_populated(self.after.items, own)
        profiles = {pair.item.key for pair in gone.get(PROFILES, ())}
        for piece, pairs in gone.items():
            for pair in pairs if found.emptied or profile_of(piece) in profiles else ():
                if pair.fate == "gone":
                    pair.harm = Harm("alert", "gone")

    def _complete(self, piece: PieceKey, scene: Scene) -> None:
        profile, kind = split_piece(piece)
        pairs = [pair for pair in self._found.pairs[piece] if pair.old]
        if kind and profile not in self._found.renamed.values():
            olds = kind.complete([pair.item for pair in pairs], scene.old_files, profile)
            for pair, old in zip(pairs, olds, strict=True):
                pair.old = old
