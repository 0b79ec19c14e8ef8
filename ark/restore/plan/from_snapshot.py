"""What a restore wants when the user names a snapshot."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from ark.errors import Unreadable, UsageError
from ark.hermes.home import folder_of
from ark.hermes.kinds import document_at, kind_of
from ark.hermes.kinds.base import Wanted, is_unparsable
from ark.hermes.kinds.config import CONFIG
from ark.hermes.kinds.reverting import Part
from ark.hermes.selector import Selector
from ark.hermes.similarity import successors
from ark.history.items import find_items
from ark.history.rejected import part_mark
from ark.repository.model import Change, PieceKey, Snapshot, join, profile_of, within
from ark.repository.view import View
from ark.restore.plan import parts
from ark.restore.plan.choice import Choice, pieces_in
from ark.restore.plan.reverter import Reverter
from ark.restore.plan.workbench import Workbench


def from_snapshot(bench: Workbench, selector: Selector, snapshot: Snapshot, why: str) -> Choice:
    choice, view = Choice(), bench.history.view(snapshot)
    choice.cite(snapshot, why)
    for piece in pieces_in(selector, [*snapshot.manifest, *bench.live.files.pieces()]):
        try:
            _take_piece(choice, selector, piece, view)
        except Unreadable as error:
            if not selector.is_whole:
                raise
            choice.wanted.pop(piece, None)
            choice.unread[piece] = error
        else:
            with suppress(Unreadable):  # At worst, a rewritten item is there in both forms.
                _note_heirs(bench, choice, piece, snapshot)
    choice.files = [] if selector.name and selector.kind else [view]
    return choice


def _take_piece(choice: Choice, selector: Selector, piece: PieceKey, view: View) -> None:
    """Raises Unreadable unless all that merging its items will read is there."""
    items = view.items(piece)
    if selector.name:
        items = find_items(selector, items, f"Snapshot {view.snapshot.id[:8]}")
    profile, kind = profile_of(piece), kind_of(piece)
    places = {join(folder_of(profile), inner) for inner in kind.places}
    for place in places.union(item.place for item in items) if selector.is_whole else ():
        if view.node(place) and (kind.single or document_at(place)):
            view.read(place)
    named = bool(selector.kind and (selector.name or selector.kind.single))
    choice.take(piece, items, view, force=named or selector.what == "secrets")


def _note_heirs(bench: Workbench, choice: Choice, piece: PieceKey, snapshot: Snapshot) -> None:
    """Find what each missing item has become, so that it is not brought back beside that."""
    kind, live = kind_of(piece), bench.live_items(piece)
    saved = [want.item for want in choice.wanted[piece]]
    missing = {item.key: item for item in saved if not kind.is_back(item, live)}
    if not (missing and live and kind.brain):
        return
    for place in {item.place for item in missing.values()} if kind.named_by_text else ():
        old, new = (
            {i.text: i for i in side if i.place == place} for side in (saved, live.values())
        )
        heirs = successors(
            list(old), list(new), [t for t, i in old.items() if t and i.key in missing]
        )
        shares = Counter(heirs.values())
        for text, heir in heirs.items():
            choice.heirs[piece, old[text].key] = new[heir] if shares[heir] == 1 else None
    if not any(snapshot.id == each.snapshot.id for each in bench.history.line):
        return
    later = [c for c in bench.history.log.after(snapshot.sequence) if c.piece == piece][::-1]
    became = {key: key for key in missing}  # the key in the snapshot, by the latest key
    folded: set[str] = set()
    for change in (*later, *(c for c in bench.unsaved if c.piece == piece)):
        if change.fate == "gone":  # What the folded entries became may have gone with it.
            folded.clear()
        if change.key in became and change.new_key:
            became[change.new_key] = became.pop(change.key)
        elif change.key in became and change.fate == "replaced":
            folded.add(became.pop(change.key))
    known = {item.key for item in saved}
    choice.heirs |= {(piece, key): choice.heirs.get((piece, key)) for key in folded}
    choice.heirs |= {
        (piece, was): live[k] for k, was in became.items() if k in live and k not in known
    }


def merge_inside(
    bench: Workbench, choice: Choice, selector: Selector, view: View, match: str
) -> None:
    """Where a live item differs, want only the keys or files that it lacks, or the named keys."""
    for piece, wanted in choice.wanted.items():
        kind, live = kind_of(piece), bench.live_items(piece)
        for number, want in enumerate(wanted if kind.brain else ()):
            item, now = want.item, live.get(want.item.key)
            if not (now and item.node) or now.digest == item.digest or is_unparsable(item):
                continue
            change = bench.between(piece, item, now, view)
            with suppress(Unreadable):
                if match and kind is CONFIG and match != item.key:
                    wanted[number] = _named_keys(bench, selector, change, match) or want
                elif not (match or want.force or kind.is_blank(now) or kind.is_archived(now)):
                    wanted[number] = _lacking_parts(bench, change) or want


def _named_keys(bench: Workbench, selector: Selector, change: Change, match: str) -> Wanted | None:
    choose = parts.by_name if selector.is_whole else parts.matching
    merged = Choice()
    chosen = choose(parts.offers(bench, [change]), match)
    Reverter(bench, merged, wants=parts.only(chosen)).revert([change])
    return next((replace(want, is_chosen=True) for want in merged.wanted[change.piece]), None)


def _lacking_parts(bench: Workbench, change: Change) -> Wanted | None:
    def is_lacking(change: Change, part: Part) -> bool:
        assert change.old
        mark = part_mark(change.piece, change.old, part.name)
        return part.verb == "removed" and mark not in bench.decisions.rejected

    merged = Choice()
    Reverter(bench, merged, wants=is_lacking).revert([change])
    return next((replace(want, fills=True) for want in merged.wanted[change.piece]), None)


def require_covered(snapshot: Snapshot, selector: Selector) -> None:
    """What a partial snapshot never looked at must not be removed for its sake."""
    if snapshot.scope is None or (selector.kind and selector.name):
        return
    inner = selector.kind.places if selector.kind and selector.what != "secrets" else None
    places = [join(selector.folder, p) for p in inner] if inner else selector.places()
    if not places or not all(any(within(p, covered) for covered in snapshot.scope) for p in places):
        raise UsageError(
            f"Snapshot {snapshot.id[:8]} holds only part of {selector}, so --exact would remove"
            " what it never saw. Leave --exact out, or choose another snapshot."
        )
