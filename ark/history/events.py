"""Putting the changes of one event into words, as an alert or a notice."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ark.grouping import grouped
from ark.hermes.home import DEFAULT_PROFILE, split_profile
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.kinds.base import Kind, is_unparsable
from ark.hermes.kinds.files import NodeKind
from ark.hermes.layout import STATE_DB
from ark.hermes.selector import Selector
from ark.history.standing import State
from ark.repository.crypto import fresh_id
from ark.repository.model import Alert, Change, PieceKey, piece_key, profile_of, show
from ark.text import count, some

HOME = PieceKey("home")  # the piece of the alert for an emptied home
SWEEPING = (HOME, PROFILES)
MOST_NAMES = 200


def damaged_piece(place: str) -> PieceKey:
    """The piece of the alert for a damaged database."""
    profile, inner = split_profile(place)
    return piece_key(profile, "sessions" if inner == STATE_DB else "files")


def damage_alert(place: str, now: float, before: str) -> Alert:
    profile, inner = split_profile(place)
    chats, piece = inner == STATE_DB, damaged_piece(place)
    restore = str(Selector("sessions", profile) if chats else Selector("file", None, place))
    name, message = show(place), f"{show(place)} is damaged"
    return Alert(fresh_id(4), now, piece, "damaged", (place,), (name,), message, restore, before)


def describe(
    alert_id: str, time: float, changes: Sequence[Change], state: State, sweep: PieceKey | None
) -> Alert:
    """`sweep` is HOME or PROFILES where all the changes are part of a loss of that size."""
    changes = sorted(changes, key=lambda change: change.position)
    first, positions = changes[0], tuple(change.position for change in changes)
    if sweep == HOME:
        message = "The home was emptied"
        return Alert(
            alert_id, time, HOME, "emptied", (), (), message, "all", first.parent, positions
        )
    if sweep == PROFILES:
        keys = names = tuple(dict.fromkeys(profile_of(c.piece) or c.key for c in changes))
        gone = [change.key for change in changes if change.piece == PROFILES]
        restore = f"profile:{keys[0]}" if len(keys) == 1 else "all"
        words = _of_profiles(gone, [name for name in keys if name not in gone])
        return Alert(
            alert_id, time, PROFILES, "gone", keys, names, words, restore, first.parent, positions
        )
    changes = [_as_it_stands(change, state) for change in changes]
    # An item that was harmed twice is told of once, by the later harm.
    latest = list({(c.piece, c.key or c.new_key, c.names): c for c in changes}.values())
    told = [_told(group, state) for group in grouped(latest, _topic).values()]
    profile = profile_of(first.piece)
    where = f" (profile {profile})" if profile not in (DEFAULT_PROFILE, "") else ""
    return Alert(
        alert_id,
        time,
        first.piece,
        next(change.reason for change in latest if change.piece == first.piece),
        tuple(dict.fromkeys(change.key or change.new_key for change in latest)),
        tuple(name for _, names in told for name in names)[:MOST_NAMES],
        "; ".join(words for words, _ in told) + where,
        _selector(latest, state),
        first.parent,
        positions,
    )


def _as_it_stands(change: Change, state: State) -> Change:
    """Once a broken file can be read again, its alert tells of what the file still lacks."""
    kind = split_piece(change.piece)[1]
    if kind and change.reason == "unparsable":
        if harm := kind.harm_after_repair(change, state.present(change.piece)):
            return replace(change, reason=harm.reason, names=harm.names)
    return change


def _topic(change: Change) -> tuple[PieceKey, str, str]:
    is_item = split_piece(change.piece)[1] is not None
    return change.piece, change.reason, "" if is_item else change.key


def _of_profiles(gone: Sequence[str], bare: Sequence[str]) -> str:
    def subject(names: Sequence[str]) -> str:
        return f"The profile {names[0]}" if len(names) == 1 else f"The profiles {some(names)}"

    sentences = [
        gone and f"{subject(gone)} {'is' if len(gone) == 1 else 'are'} gone",
        bare and f"{subject(bare)} came back without all that was there before",
    ]
    return "; ".join(sentence for sentence in sentences if isinstance(sentence, str))


def _told(changes: Sequence[Change], state: State) -> tuple[str, list[str]]:
    """Return the words and the names for changes that share a piece and a reason."""
    first, kind = changes[0], split_piece(changes[0].piece)[1]
    parts = list(dict.fromkeys(name for c in changes for name in state.missed_names(c)))
    if kind is None:
        return _of_files(changes, parts), [show(place) for place in parts or first.names]
    is_new = first.reason in ("added", "returned")
    items = [item for c in changes if (item := c.new if is_new else c.old)]
    if not items:
        items = [item for change in changes if (item := change.new)]
    items = list({item.key: item for item in items}.values())
    names = parts or [item.name for item in items]
    if first.reason == "gone" and kind.merged_parts and all(map(is_unparsable, items)):
        return f"{some(names)} {'is' if len(names) == 1 else 'are'} gone", names
    has_parts = isinstance(kind, NodeKind)
    if first.reason == "returned" and all(change.old for change in changes) and has_parts:
        return f"Something that you took out of {some(names)} is back", names
    return kind.announce(first.reason, items, names), names


def _of_files(changes: Sequence[Change], missing: Sequence[str]) -> str:
    first = changes[0]
    if first.reason == "gutted":
        return f"{show(first.key)} lost most of its {count(first.among, 'row')}"
    unnamed = sum(old.size - len(change.names) for change in changes if (old := change.old))
    if first.reason == "cut":
        return f"{show(first.key)}/ has {count(len(missing) + unnamed, 'emptied file')}"
    if len(missing) + unnamed == 1:
        return f"{show(missing[0])} is gone"
    return f"{count(len(missing) + unnamed, 'file')} are gone from {show(first.key)}/"


def _selector(changes: Sequence[Change], state: State) -> str:
    """Return the narrowest PIECE argument that covers all the changes."""
    first, (profile, kind) = changes[0], split_piece(changes[0].piece)
    keys = {(change.piece, change.key or change.new_key) for change in changes}
    if kind is None and len(keys) == 1:
        return str(Selector("file", None, first.key))
    if kind is None or any(change.piece != first.piece for change in changes):
        return "all" if profile in (DEFAULT_PROFILE, "") else f"profile:{profile}"
    name = _name_of(first, kind, state) if len(keys) == 1 and kind.prefix else None
    return str(Selector(kind.name, profile, name))


def _name_of(change: Change, kind: Kind, state: State) -> str:
    key, others = change.key or change.new_key, state.present(change.piece).items.values()
    is_shared = any(other.key != key and kind.matches(other, change.name) for other in others)
    is_typed = not change.name.endswith("…")
    return change.name if is_typed and (kind.shares_names or not is_shared) else key
