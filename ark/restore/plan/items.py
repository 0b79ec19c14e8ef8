"""The items of a restore: merging them with the live ones, choosing among them, and their steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from ark.errors import Unreadable
from ark.hermes.chat_gaps import Storage
from ark.hermes.instructions import Chats, Instruction, PutTree, SetEntry
from ark.hermes.kinds import by_key, document_of, kind_of
from ark.hermes.kinds.base import ItemMerge, Kind, Merging
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.selector import Selector, restore_command
from ark.hermes.textdiff import differing
from ark.history.diff import item_diff
from ark.history.items import item_arguments
from ark.repository.model import Item, PieceKey, kind_name_of, profile_of, within_any
from ark.restore.apply import documents
from ark.restore.model import Edit, Line, Put
from ark.restore.plan import chat_merges
from ark.restore.plan.context import Context, Merges, Planned, line_for
from ark.restore.plan.files import file_lines
from ark.restore.plan.tree_diff import TreePlanner
from ark.restore.plan.walk import Walk
from ark.restore.plan.whole_database import whole_database
from ark.restore.plan.workbench import UNSAVED

MOST_DIFF_LINES = 400


def merge_items(context: Context, trees: TreePlanner) -> tuple[Merges, list[str]]:
    """Ask each kind what to do with its wanted items. Also returns the kinds' notes."""
    merges: Merges = {}
    notes: list[str] = []
    for piece, wanted in context.choice.wanted.items():
        kind, merging = kind_of(piece), _merging(context, trees, piece, ())
        if kind.credentials and trees.is_protected(merging.place(kind.places[0]), ""):
            merging.exact = False
            wanted = [replace(want, force=False) for want in wanted]
        elif context.selective and not kind.named_by_text:
            wanted = [replace(want, force=True) for want in wanted]  # To choose one is to name it.
        if context.exact and (context.selective or context.selector.name):
            heirs = context.choice.heirs
            wanted = [replace(w, replaces=heirs.get((piece, w.item.key))) for w in wanted]
        merges[piece] = [_unless_rewritten(context, piece, m) for m in kind.merge(wanted, merging)]
        merges[piece] += (
            _removal(kind, live, merging) for live in context.choice.removed.get(piece, ())
        )
        notes += merging.notes
    return _select(context, merges) if context.selective else merges, notes


def _unless_rewritten(context: Context, piece: PieceKey, merge: ItemMerge) -> ItemMerge:
    """An item that lives on in another form is offered, and not brought back beside that form."""
    is_named = context.exact or context.selector.name
    if is_named or merge.action != "restore" or (piece, merge.key) not in context.choice.heirs:
        return merge
    heir, detail = context.choice.heirs[piece, merge.key], "it lives on in another form"
    if heir and merge.wanted and kind_of(piece).named_by_text:
        detail = f'reworded since, as "{differing(merge.wanted.item.text, heir.text, 40)[1]}"'
    elif heir:
        detail = f"it lives on as {heir.name}"
    return replace(merge, action="keep", detail=detail)


def _removal(kind: Kind, live: Item, merging: Merging) -> ItemMerge:
    instructions = [
        replace(each, was=live.text) if isinstance(each, SetEntry) and live.text else each
        for each in kind.remove(live, merging)
    ]
    return ItemMerge(live.key, "remove", live.name, instructions, kind.summary(live))


def plan_items(context: Context, trees: TreePlanner, merges: Merges) -> Planned:
    parts = []
    asked = [context.selector.piece] if context.selector.kind is SESSIONS else []
    for piece in dict.fromkeys([*merges, *asked]):
        live, chosen = context.live_items(piece), merges.get(piece, [])
        if kind_of(piece) is SESSIONS:
            chosen, said = chat_merges.fit(context, piece, chosen)
            parts.append(said)
        if piece not in merges:
            continue
        if kind_of(piece) is SESSIONS and (whole := whole_database(context, trees, piece, chosen)):
            parts.append(whole)
        else:
            parts += (_plan_item(context, trees, piece, m, live.get(m.key)) for m in chosen)
    return Planned.joined(parts)


def advice(
    context: Context, trees: TreePlanner, merges: Merges, lines: Sequence[Line]
) -> Iterator[str]:
    """This takes all the plan's lines, since what a job needs may come back with the job."""
    shown = {(line.piece, line.key) for line in lines if line.action != "keep"}
    for piece, chosen in merges.items():
        acting = [merge for merge in chosen if (piece, merge.key) in shown]
        yield from kind_of(piece).advise(acting, _merging(context, trees, piece, lines))
        if kind_of(piece).named_by_text and not (context.exact or context.is_revert):
            yield from _doubled(context, piece, acting)


def _doubled(context: Context, piece: PieceKey, merges: Sequence[ItemMerge]) -> Iterator[str]:
    """Warn of each entry that comes back beside a later wording, since the two may disagree."""
    coming = [merge for merge in merges if merge.action == "restore"]
    if not (coming and (context.selective or context.selector.name)):
        return
    live, changes = context.live_items(piece), list(context.bench.unsaved)
    with suppress(Unreadable):  # A restore from a named snapshot must work without the history.
        changes[:0] = [c for c in context.history.log.newest_first() if c.piece == piece][::-1]
    for merge in coming:
        key, rewording = merge.key, None
        for change in (c for c in changes if c.piece == piece):
            if change.key == merge.key:
                key, rewording = change.new_key, change
            elif key and change.key == key:
                key = change.new_key
        heir = live.get(key) or context.choice.heirs.get((piece, merge.key))
        if heir is None and not (rewording and rewording.fate == "replaced" and not rewording.new):
            continue
        present = f', "{heir.name}",' if heir else ""
        note = f'"{merge.name}" is an earlier form. The present wording{present} stays too.'
        if rewording and rewording.snapshot != UNSAVED:
            note += f" To replace it instead: ark revert {rewording.short_id}"
        yield note


def _merging(
    context: Context, trees: TreePlanner, piece: PieceKey, lines: Sequence[Line]
) -> Merging:
    profile, home = profile_of(piece), context.live.home

    @cache
    def named() -> set[str]:
        coming = (x for x in lines if x.action == "restore" and profile_of(x.piece) == profile)
        return {str(Selector(kind_name_of(x.piece), profile, x.key)) for x in coming}

    @cache
    def puts() -> set[str]:
        return {step.place for line in lines for step in line.steps if isinstance(step, Put)}

    return Merging(
        home,
        profile,
        context.live_items(piece),
        cache(lambda kind: context.live_items(kind.piece(profile))),
        lambda place: documents.read_or_none(home.path(place)) or b"",
        context.exact and not context.selector.name,  # Else the piece's other items would go.
        context.history.repository.now(),
        [],
        lambda what: what in named() or within_any(what, puts()),
        trees.spellings.live,
        Storage(context.history.repository, context.live.scanner.scratch),
    )


def _select(context: Context, merges: Merges) -> Merges:
    """An earlier form of an item comes back only if it is picked, or named in full."""
    offered = [(piece, m) for piece, found in merges.items() for m in found if m.instructions]

    def is_named(key: str, title: str) -> bool:
        return context.match in (key.casefold(), title.removesuffix("…").strip().casefold())

    live = (item for piece in merges for item in context.live.files.items(piece))
    named = [(piece, merge) for piece, merge in offered if is_named(merge.key, merge.name)]
    by_parts = [(piece, m) for piece, m in offered if m.wanted and m.wanted.is_chosen]
    if named or any(is_named(item.key, item.name) for item in live):
        offered = named
    else:
        offered = [row for row in offered if context.match in _searched(context, *row)]
    offered += [row for row in by_parts if row not in offered]
    if context.pick:
        lines = [line_for(piece, merge) for piece, merge in offered]
        picked = {(line.piece, line.key) for line in context.pick(lines)} if lines else set()
        offered = [(piece, merge) for piece, merge in offered if (piece, merge.key) in picked]
    chosen: Merges = {}
    for piece, merge in offered:
        if merge.action == "keep" and (named or context.pick):
            merge = replace(merge, action="restore", detail="an earlier form, beside the live one")
        elif merge.action == "keep":
            merge = replace(merge, detail=f"{merge.detail}; to have both: --match={merge.key}")
        chosen.setdefault(piece, []).append(merge)
    for piece, found in chosen.items():
        items = [merge.wanted.item for merge in found if merge.wanted]
        everything = [merge.wanted.item for merge in merges[piece] if merge.wanted]
        family = by_key(kind_of(piece).family(items, everything))
        if family.keys() != by_key(items).keys():
            chosen[piece] = [merge for merge in merges[piece] if merge.key in family]
    return chosen


def _searched(context: Context, piece: PieceKey, merge: ItemMerge) -> str:
    kind, text = kind_of(piece), ""
    with suppress(Unreadable):  # Its name can still be matched.
        if merge.wanted and context.match:
            text = kind.searched(merge.wanted.item, context.bench.files)
    key = "" if kind.named_by_text else merge.key  # A number would be found in a digest by chance.
    return f"{key}\n{merge.name}\n{' '.join(text.split())}".casefold()


def _plan_item(
    context: Context, trees: TreePlanner, piece: PieceKey, merge: ItemMerge, live: Item | None
) -> Planned:
    line, history = line_for(piece, merge), context.history
    want = merge.wanted
    if merge.action == "keep" or (want and want.fills):
        line.command = _old_form_command(context, piece, merge)
    if merge.action == "keep":
        return Planned([line])
    live = (want and want.replaces) or live
    if live and merge.action in ("replace", "remove"):
        line.live_digest, line.live_key = live.digest, live.key * (live.key != merge.key)
    if want and want.fills:
        line.detail = "gains what it lacks, and keeps its later edits"
    if context.is_revert or (want and want.replaces):
        line.diff = _diff(context, piece, live, want.item if want else None)
    # An item whose snapshot is gone is read through the newest, which holds its chunks.
    files = (merge.wanted and merge.wanted.files) or history.view(history.newest)
    walk = Walk(files, steps=line.steps)
    for instruction in merge.instructions:
        line.entries += _plan_instruction(context, trees, instruction, walk)
    put = [
        instruction.place for instruction in merge.instructions if isinstance(instruction, PutTree)
    ]
    replaced = [place for place in put if merge.action == "replace" and not place.startswith("/")]
    # The item's line stands for its files, but each store or database in the item gets its own.
    lines = [unit for unit in file_lines(walk) if unit.key in walk.details]
    if line.steps or line.entries:
        lines.append(line)
    elif any(action == "keep" and place not in walk.details for action, place, _ in walk.done):
        why = f"what is there stays; name {kind_name_of(piece)} to replace it"
        lines.append(replace(line, action="keep", detail=why))
    return Planned(lines, folders=replaced, handled=put)


def _old_form_command(context: Context, piece: PieceKey, merge: ItemMerge) -> str:
    """Return the command that puts an item back as the named snapshot has it."""
    if context.source is None or merge.wanted is None:
        return ""
    item, kind = merge.wanted.item, kind_of(piece)
    selector, *more = item_arguments(piece, item, lost=False)
    if kind.named_by_text:
        more = [f"--match={item.key}"]
    if (piece, item.key) in context.choice.heirs:
        more.append("--exact")
    return restore_command(selector, context.source.snapshot.id[:8], *more)


def _diff(context: Context, piece: PieceKey, live: Item | None, item: Item | None) -> list[str]:
    lines: list[str] = []
    with suppress(Unreadable):  # Staging reports what cannot be fetched.
        lines = item_diff(kind_of(piece), live, item, context.bench.files, reveal=False)
    return lines[:MOST_DIFF_LINES] + [" …"] * (len(lines) > MOST_DIFF_LINES)


def _plan_instruction(
    context: Context, trees: TreePlanner, instruction: Instruction, walk: Walk
) -> list[SetEntry]:
    """Add the instruction's steps to the walk, and return the entries of documents that it sets."""
    if isinstance(instruction, SetEntry):
        trees.edit(instruction.place, walk).entries.append(instruction)
        return [instruction]
    if isinstance(instruction, Chats):
        walk.steps.append(instruction)
    elif isinstance(instruction, PutTree):
        walk.replace = walk.prune = instruction.replace
        walk.leave, walk.keeps_databases = (
            instruction.leave,
            instruction.keeps_data and not context.exact,
        )
        walk.names_store = lambda place: instruction.replace and not walk.keeps_databases
        edited = set(trees.edits)
        trees.put(instruction.place, context.history.as_restored(instruction.node), walk)
        return [SetEntry(place, "", None) for place in trees.edits.keys() - edited]
    elif not (
        context.exact
        and context.source
        and trees.spellings.is_in(context.source, instruction.place)
    ):
        walk.leave, walk.keeps_databases = instruction.leave, False
        walk.names_store = lambda place: True
        trees.remove(instruction.place, walk)
    return []


def with_saved_bytes(context: Context, edit: Edit) -> Edit:
    """Where merging into a blank document gives just what a saved file holds, use its bytes."""
    document = document_of(edit.place)
    live = documents.read_or_none(context.live.home.path(edit.file))
    had = documents.entries_of(document, live)
    if edit.whole is not None or had or (document.has_comments and had == {} and live):
        return edit
    merged = documents.entries_of(document, documents.edited(edit, live)) or {}
    wanted = (want for wants in context.choice.wanted.values() for want in wants)
    for files in {want.snapshot: want.files for want in wanted if want.files}.values():
        node = files.node(edit.place)
        saved = files.read(edit.place, node) if node else None
        entries = documents.entries_of(document, saved) or {}
        if node and entries and list(entries) == list(merged):
            if all(document.same(entries[key], merged[key]) for key in merged):
                mode, mtime_ns = node.content.mode & 0o777, node.content.mtime_ns
                return replace(edit, whole=saved, mode=mode, mtime_ns=mtime_ns)
    return edit
