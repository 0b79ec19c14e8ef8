"""The items of a restore: merging them with the live ones, choosing among them, and their steps."""

from __future__ import annotations

from msgspec.structs import replace

from ark.hermes.changes import Change, Chats, PutTree, SetEntry
from ark.hermes.kinds import KINDS, document_at, split_piece
from ark.hermes.kinds.base import Entry, Kind, Merging, Wanted
from ark.hermes.kinds.sessions import with_family
from ark.hermes.piece import Piece
from ark.history.losses import by_key
from ark.repository.model import Item, within
from ark.restore import edits
from ark.restore.draft import Draft, line_for
from ark.restore.loose import file_lines
from ark.restore.plan import Line, Put
from ark.restore.state import put_whole_database
from ark.restore.walk import Walk


def _kind(name: str) -> Kind:
    return KINDS[name.rpartition("/")[2]]


def add_items(draft: Draft) -> None:
    entries = {name: _merge(draft, name, wanted) for name, wanted in draft.choice.wanted.items()}
    draft.entries = _select(draft, entries) if draft.selective else entries
    for name, chosen in draft.entries.items():
        live = by_key(draft.live.files.items(name))
        if not (name.endswith("/sessions") and put_whole_database(draft, name, chosen)):
            for entry in chosen:
                _add_entry(draft, name, entry, live.get(entry.key))


def add_advice(draft: Draft) -> None:
    """Last, since what a job needs may come back with it."""
    for name, entries in draft.entries.items():
        shown = {x.key for x in draft.plan.lines if x.piece == name and x.action != "keep"}
        _kind(name).advise([e for e in entries if e.key in shown], _merging(draft, name))


def _merging(draft: Draft, name: str) -> Merging:
    profile, files, home = split_piece(name)[0], draft.live.files, draft.live.home

    def is_coming(what: str) -> bool:
        skill = f"{profile}/skills"
        keys = (x.key for x in draft.plan.lines if x.piece == skill and x.action == "restore")
        return any(what == str(Piece("skills", profile, key)) for key in keys) or any(
            isinstance(step, Put) and within(what, step.place) for step in draft.plan.steps()
        )

    return Merging(
        home,
        profile,
        by_key(files.items(name)),
        lambda kind: by_key(files.items(f"{profile}/{kind}")),
        lambda place: edits.read_or_none(home.path(place)) or b"",
        draft.exact and not draft.piece.name,  # else the piece's other items would go
        draft.plan.notes,
        is_coming,
        draft.trees.spellings.live,
    )


def _merge(draft: Draft, name: str, wanted: list[Wanted]) -> list[Entry]:
    kind, merging = _kind(name), _merging(draft, name)
    if kind.name == "secrets" and draft.trees.is_protected(merging.place(".env"), ""):
        merging.exact = False
        wanted = [replace(want, force=False) for want in wanted]
    elif draft.selective and kind.name != "memory":
        wanted = [replace(want, force=True) for want in wanted]  # to choose one is to name it
    entries = list(kind.merge(wanted, merging))
    for entry in entries:
        if entry.key in draft.choice.reworded and entry.action == "restore" and not draft.exact:
            entry.action, entry.detail = "keep", "it lives on in another form"
    return entries


def _select(draft: Draft, entries: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
    """An earlier form of an item comes back only if it is picked, or named in full."""
    offered = [(name, e) for name, found in entries.items() for e in found if e.changes]

    def is_named(key: str, title: str) -> bool:
        return draft.match in (key.casefold(), title.removesuffix("…").strip().casefold())

    live = (item for name in entries for item in draft.live.files.items(name))
    named = [(name, entry) for name, entry in offered if is_named(entry.key, entry.name)]
    if named or any(is_named(item.key, item.name) for item in live):
        offered = named
    else:
        offered = [row for row in offered if draft.match in _searched(*row)]
    if draft.pick:
        lines = [line_for(name, entry) for name, entry in offered]
        picked = {(line.piece, line.key) for line in draft.pick(lines)} if lines else set()
        offered = [(name, entry) for name, entry in offered if (name, entry.key) in picked]
    chosen: dict[str, list[Entry]] = {}
    for name, entry in offered:
        if entry.action == "keep" and (named or draft.pick):
            entry.action, entry.detail = "restore", "an earlier form"
        elif entry.action == "keep":
            entry.detail += f"; to have both: --match={entry.key}"
        chosen.setdefault(name, []).append(entry)
    for name, found in chosen.items():
        if name.endswith("/sessions"):
            everything = [entry.wanted.item for entry in entries[name] if entry.wanted]
            family = by_key(with_family([e.wanted.item for e in found if e.wanted], everything))
            chosen[name] = [entry for entry in entries[name] if entry.key in family]
    return chosen


def _searched(name: str, entry: Entry) -> str:
    text = _kind(name).searched(entry.wanted.item) if entry.wanted else ""
    # A memory entry's key is a digest, in which a number would be found by chance.
    key = "" if name.endswith("/memory") else entry.key
    return f"{key}\n{entry.name}\n{' '.join(text.split())}".casefold()


def _add_entry(draft: Draft, name: str, entry: Entry, live: Item | None) -> None:
    line = line_for(name, entry)
    if live and entry.action in ("replace", "remove"):
        line.live_digest = live.digest
    if entry.action != "keep":
        # An item whose snapshot is gone is read through the newest, which holds its chunks.
        files = (entry.wanted and entry.wanted.files) or draft.head
        walk = Walk(files or draft.history.view(draft.history.versions[0]), steps=line.steps)
        for change in entry.changes:
            _add_change(draft, change, line, walk)
        # The item's line stands for its files, but each store or database in it gets its own.
        draft.plan.lines += [unit for unit in file_lines(walk) if unit.key in walk.details]
        if not line.steps and not line.entries:
            if all(action != "keep" or place in walk.details for action, place, _ in walk.done):
                return
            line.action = "keep"
            line.detail = f"what is there stays; name {_kind(name).name} to replace it"
    draft.plan.lines.append(line)


def _add_change(draft: Draft, change: Change, line: Line, walk: Walk) -> None:
    plan, trees = draft.plan, draft.trees
    if isinstance(change, SetEntry):
        trees.edit(change.place, walk).entries.append(change)
        line.entries.append(change)
    elif isinstance(change, Chats):
        line.steps.append(change)
    elif isinstance(change, PutTree):
        walk.replace = walk.prune = change.replace
        walk.spare = change.spare
        walk.keeps_databases = change.keeps_data and not draft.exact
        walk.names_store = lambda place: change.replace and not walk.keeps_databases
        edited = set(plan.edits)
        trees.put(change.place, change.node, walk)
        line.entries += [SetEntry(place, "", None) for place in plan.edits.keys() - edited]
        draft.handled.add(change.place)
        if line.action == "replace" and not change.place.startswith("/"):
            plan.folders.append(change.place)
    elif not (draft.exact and draft.source and trees.spellings.is_in(draft.source, change.place)):
        walk.spare, walk.keeps_databases = change.spare, False
        walk.names_store = lambda place: True
        trees.remove(change.place, walk)


def start_blank_documents_whole(draft: Draft) -> None:
    """Where the merge would give just what a saved file holds, use that file's very bytes."""
    wanted = (want for wants in draft.choice.wanted.values() for want in wants)
    sources = {want.snapshot: want.files for want in wanted if want.files}
    for place, edit in draft.plan.edits.items():
        document = document_at(place)
        assert document
        live = edits.read_or_none(draft.live.home.path(edit.file))
        had = edits.entries_of(document, live)
        if edit.whole is not None or had or (document.has_comments and had == {} and live):
            continue
        merged = edits.entries_of(document, edits.edited(edit, live)) or {}
        for files in sources.values():
            node = files.node(place)
            saved = files.read(place, node) if node else None
            entries = edits.entries_of(document, saved) or {}
            if node and entries and list(entries) == list(merged):
                if all(document.same(entries[key], merged[key]) for key in merged):
                    edit.whole, edit.mode = saved, node.content.mode & 0o777
                    edit.mtime_ns = node.content.mtime_ns
                    break
