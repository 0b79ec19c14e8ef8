"""What a restore will have settled, which its record keeps, and the notes that end its plan."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from blake3 import blake3
from msgspec.structs import replace

from ark.errors import Unreadable
from ark.hermes import layout
from ark.hermes.home import folder_of
from ark.hermes.kinds import PROFILES, by_key, is_plain, kind_of
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.outside import SIGNET_ADVICE
from ark.history import restored
from ark.history.alerts import changes_of, open_notices, relapses, sweep_of
from ark.history.events import describe
from ark.history.plain_files import is_about_rows
from ark.history.rejected import marks_in
from ark.history.standing import State
from ark.repository.model import (
    Alert,
    Change,
    Item,
    LeftKey,
    PieceKey,
    join,
    outermost,
    show,
    within,
    within_any,
)
from ark.repository.records import Restored
from ark.restore.model import Line, Put, RestorePlan
from ark.restore.plan.context import Context, Merges
from ark.restore.plan.profiles import profiles_brought
from ark.restore.plan.workbench import UNSAVED
from ark.text import some

MOST_CHATS = 500  # that a restore's record names, so that the record stays small
Brought = dict[PieceKey, dict[str, Item]]  # by piece and key


def brought_by(merges: Merges, lines: Sequence[Line]) -> Brought:
    """An item can come with another and have no line, as a skill within a skill does."""
    kept = {(line.piece, line.key) for line in lines if line.action == "keep"}
    return {
        piece: {m.key: m.wanted.item for m in found if m.wanted and (piece, m.key) not in kept}
        for piece, found in merges.items()
    }


def changed_items(context: Context, lines: Sequence[Line]) -> list[tuple[PieceKey, str]]:
    """List what the restore replaces or removes, by which the next backup knows the cause."""
    changed = [(line.piece, line.key) for line in lines if line.action in ("replace", "remove")]
    changed += [(line.piece, line.live_key) for line in lines if line.live_key]
    if context.exact and context.source and context.selector.what == "all":
        with suppress(Unreadable):
            kept, live = by_key(context.source.items(PROFILES)), context.live.files.profiles()[1:]
            changed += [(PROFILES, profile) for profile in live if profile not in kept]
    return changed


def left_by(context: Context, plan: RestorePlan, brought: Brought) -> dict[LeftKey, bytes]:
    """Record each restored item's digest, so that repeating the restore changes nothing."""
    left = {}
    for piece, items in brought.items():
        kind, keys = kind_of(piece), set(items)
        if kind is SESSIONS and len(keys) > MOST_CHATS:  # A second run never winds a chat back.
            keys &= {change.key for change in context.choice.reverted if change.piece == piece}
        elif kind is SESSIONS and keys:
            # This says that the record names them all, so that any other new chat is not Ark's.
            left[restored.item_key(piece, "")] = b""
        for key in filter(keys.__contains__, items):
            left[restored.item_key(piece, key)] = items[key].digest
            if kind.folder_items:
                left[restored.own_files_key(piece, key)] = kind.own_digest(items[key])
    for line in (line for line in plan.lines if line.live_key):
        left[restored.heir_key(line.piece, line.live_key)] = line.key.encode()
    left |= {restored.item_key(PROFILES, name): b"" for name in profiles_brought(plan.lines)}
    if plan.sources and not context.is_revert:
        oldest = min(plan.sources, key=lambda source: source.time).snapshot.encode()
        left |= dict.fromkeys(
            [restored.source_key(context.selector), *map(restored.source_key, brought)], oldest
        )
    return left


def settled(context: Context, plan: RestorePlan, brought: Brought) -> RestorePlan:
    """Note in the plan which changes it takes back, and which alerts it closes or shrinks."""
    bench, history, choice = context.bench, context.history, context.choice
    puts = {step.place for step in plan.steps() if isinstance(step, Put)}
    kept = {(line.piece, line.key) for line in plan.lines if line.action == "keep"}
    touched = {(line.piece, key) for line in plan.lines for key in (line.key, line.live_key)}
    reverted = {
        change.id
        for change in choice.reverted
        if (change.piece, change.key) not in kept
        if not context.selective or (change.piece, change.key) in touched
    }
    state = _state_after(context, plan, brought, puts, reverted | bench.decisions.reverted)

    brought_profiles = profiles_brought(plan.lines)

    def stands(change: Change) -> bool:
        if is_about_rows(change):
            return change.key not in puts
        is_read = change.piece in context.pieces or is_plain(change.piece)
        is_read |= change.piece == PROFILES and change.key in brought_profiles
        return not is_read or state.stands(change)

    plan = replace(plan, rejects=sorted(choice.rejects), left=dict(plan.left))
    with suppress(Unreadable):  # The alerts then stay open, and the next backup sees what is back.
        # A merge into an item must not make Ark the cause of a loss that no snapshot has seen yet.
        merged = {(p, w.item.key) for p, own in choice.wanted.items() for w in own if w.replaces}
        for change in (c for c in bench.unsaved if (c.piece, c.new_key) in merged):
            if change.level == "alert" and stands(change):
                plan.left.pop(restored.item_key(change.piece, change.new_key), None)
                plan.left.pop(restored.own_files_key(change.piece, change.new_key), None)
        for alert in (*history.open_alerts(), *_relapsed(context)):
            changes = changes_of(history, alert)
            standing = list(filter(stands, changes))
            reverted.update({c.id for c in changes} - {c.id for c in standing})
            if len(standing) < len(changes) or (
                alert.reason == "damaged" and alert.keys[0] in puts
            ):
                plan.closes.append(alert)
                if standing:
                    plan.remaining.append(
                        describe(alert.id, alert.time, standing, state, sweep_of(alert))
                    )
        noticed = (c for notice in open_notices(history) for c in changes_of(history, notice))
        pieces = set(plan.pieces())
        reverted.update(c.id for c in noticed if c.piece in pieces and not stands(c))
        if rejected := bench.decisions.rejected:
            items = ((piece, item) for piece, found in brought.items() for item in found.values())
            admits = {mark for row in items for mark in marks_in(rejected, *row, bench.files)}
            # What had come back before this restore is not the user's choice, and stays rejected.
            for piece, found in brought.items():
                live = context.live_items(piece)
                for item in (live[key] for key in found if key in live):
                    admits -= marks_in(rejected, piece, item, bench.files)
            plan.admits = sorted(admits - choice.rejects)
    plan.reverted = sorted(each for each in reverted if not each.startswith(UNSAVED))
    return plan


def _relapsed(context: Context) -> list[Alert]:
    """List the closed alerts whose items have gone again, so that an undo can open them again."""
    history, pieces = context.history, context.pieces
    found = relapses(history, context.bench.state, lambda change: change.piece in pieces, ())
    still_open = {alert.id for alert in history.open_alerts()}
    alerts = context.choice.relapsed or [alert for alert, _ in found]
    # The earlier restore keeps the old id closed, so each gets an id of its own.
    number = len(history.records(Restored))
    return [
        replace(alert, id=blake3(f"{alert.id} {number}".encode()).hexdigest(4))
        for alert in alerts
        if alert.id not in still_open
    ]


def _state_after(
    context: Context, plan: RestorePlan, brought: Brought, puts: set[str], reverted: set[str]
) -> State:
    gone, before = set(plan.changed), context.bench.state

    def items(piece: PieceKey) -> list[Item]:
        if piece == PROFILES:
            return [Item(name, name, b"", folder_of(name)) for name in profiles_brought(plan.lines)]
        live = {k: item for k, item in context.live_items(piece).items() if (piece, k) not in gone}
        return list((live | brought.get(piece, {})).values())

    def size(place: str) -> int | None:
        return 1 if within_any(place, puts) else before.size(place)  # Only emptiness matters.

    fresh = {piece: list(found.values()) for piece, found in brought.items()}
    return replace(before, items=items, size=size, reverted=reverted, fresh=fresh, _present={})


def last_notes(
    context: Context, lines: Sequence[Line], written_outside: Collection[str]
) -> Iterator[str]:
    yield from _renamed_since(context, lines)
    if outside := outermost(written_outside):
        yield f"Outside the home, this writes to {some(list(map(show, outside)), 12)}."
        with suppress(Unreadable):
            if any(_is_signets(context, place) for place in outside):
                yield SIGNET_ADVICE
    if any(isinstance(s, Put) and layout.is_secret(s.place) for line in lines for s in line.steps):
        yield "A restored login may have expired, and then needs renewing."
    if context.match and not lines and not context.pick:
        yield "Nothing that could come back has that text. `ark find` looks further."


def _renamed_since(context: Context, lines: Sequence[Line]) -> Iterator[str]:
    """Warn of each profile that comes back under a name that it has given up since."""
    if context.source is None:
        return
    home, since = context.live.home, context.source.snapshot.sequence
    renames = list(context.bench.found.renamed.items())
    with suppress(Unreadable):  # A restore from a named snapshot must work without the history.
        renames[:0] = [(r.old, r.new) for r in context.history.log.renames if r.sequence > since]
    for profile in profiles_brought(lines):
        name = profile
        for old, new in renames:
            name = new if name == old else name
        if name == profile or not home.path(folder_of(name)).is_dir():
            continue
        if not context.source.node(folder_of(profile)):
            continue
        note = f"The profile {profile} was renamed to {name} since"
        steps = (step for line in lines for step in line.steps)
        if context.exact and any(within(step.place, folder_of(name)) for step in steps):
            yield f"{note}."
        else:
            yield f"{note}, and lives on there. This restores {profile} as a separate profile."


def _is_signets(context: Context, place: str) -> bool:
    view = context.source or context.history.head_view()
    marks = ("agent.yaml", "workspace-layout.json", "memory/memories.db")
    return view is not None and any(
        view.node(join(root, mark))
        for root in view.roots
        if root and within(place, root)
        for mark in marks
    )
