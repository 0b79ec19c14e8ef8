"""`ark list`, `show` and `ls`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import click

from ark import text
from ark.cli.commands.completion import complete_piece
from ark.cli.common import Run, command, profile_option, reveal_option
from ark.cli.render.tables import Styled
from ark.grouping import grouped
from ark.hermes.globs import is_glob
from ark.hermes.kinds import KINDS, split_piece
from ark.hermes.kinds.base import is_unparsable
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.selector import Selector, parse_selector
from ark.history.browse import items_in, node_in, title_of_view, view_holding, with_matches
from ark.history.choose import choose_snapshot
from ark.history.choose_changes import change_named
from ark.history.story import summary
from ark.repository.ledger import Saved
from ark.repository.model import Change, Item, Node, Snapshot, join, kind_name_of, show
from ark.repository.view import View
from ark.results import ProblemResult, SnapshotResult, piece_fields

_COLUMNS = {name: kind.title for name, kind in KINDS.items() if kind.title}
NEWEST_LISTED = 24  # Before these, a routine backup is listed only if it is the last of its hour.


def _total(snapshot: Snapshot, kind: str) -> int:
    return sum(number for piece, number in snapshot.counts.items() if kind_name_of(piece) == kind)


def _remarks(saved: Saved) -> str:
    snapshot = saved.snapshot
    remarks = [
        saved.label,
        saved.pinned and "pinned",
        snapshot.kind == "checkpoint" and snapshot.scope is not None and "brain only",
        snapshot.emptied and "emptied",
        snapshot.alerts and text.count(len(snapshot.alerts), "alert"),
        snapshot.problems and text.count(len(snapshot.problems), "problem"),
    ]
    return ", ".join(str(remark) for remark in remarks if remark)


def _thinned(listed: Sequence[Saved], changes: Iterable[Change]) -> list[Saved]:
    """Busy chats make a snapshot every five minutes, which would bury all the others."""
    notable = {
        change.snapshot
        for change in changes
        if change.level or change.fate or kind_name_of(change.piece) != SESSIONS.name
    }
    shown, hours = [], set()
    for number, saved in enumerate(listed):
        snapshot, hour = saved.snapshot, saved.snapshot.time // text.HOUR
        is_plain = snapshot.kind == "backup" and snapshot.id not in notable and not _remarks(saved)
        if number < NEWEST_LISTED or not is_plain or hour not in hours:
            shown.append(saved)
        hours.add(hour)
    return shown


@command("list", reads=True)
@click.option("--all", "show_all", is_flag=True, help="Also list each routine backup of an hour.")
@click.option("--trash", is_flag=True, help="List the forgotten snapshots instead.")
def list_command(run: Run, show_all: bool, trash: bool) -> None:
    """List the snapshots, newest first."""
    history = run.history()
    listed = history.trash if trash else history.listed
    history.log.unreadable = []  # The snapshots are listed even where the history is damaged.
    changes = list(history.log.of_snapshots(saved.snapshot.sequence for saved in listed))
    summaries = {it: summary(own) for it, own in grouped(changes, lambda c: c.snapshot).items()}
    titles = "Snapshot", "Time", "Kind", *_COLUMNS.values(), "Stored", ""
    rows: list[list[Styled]] = [[(title, "bold") for title in titles]]
    shown = listed if show_all else _thinned(listed, changes)
    for saved in shown if not run.out.as_json else ():
        snapshot = saved.snapshot
        whole = snapshot.kind != "safety"
        counts = [str(_total(snapshot, kind)) if whole else "" for kind in _COLUMNS]
        start = (snapshot.id[:8], "warn"), text.local_time(snapshot.time), snapshot.kind
        remarks = "; ".join(filter(None, [_remarks(saved), summaries.get(snapshot.id)]))
        rows.append([*start, *counts, text.size(snapshot.stored_bytes) * whole, remarks])
    if listed:
        run.out.table(rows)
    else:
        none = "There are no snapshots yet. Run: ark backup"
        run.out.line("The trash is empty." if trash else none)
    if hidden := len(listed) - len(shown):
        more = f"Not shown: {text.count(hidden, 'routine backup')}. To list all: "
        run.out.suggest(more, "ark list --all --trash" if trash else "ark list --all")
    name = listed[0].snapshot.home_name if listed else None
    described = [SnapshotResult.of(saved, summaries.get(saved.snapshot.id)) for saved in listed]
    run.out.result({"home": name, "snapshots": described})


@command("show", reads=True)
@click.argument("snapshot", metavar="[SNAPSHOT|CHANGE]", required=False)
@reveal_option
def show_command(run: Run, snapshot: str | None, reveal: bool) -> None:
    """Describe one snapshot, or one change with its diff."""
    out, history = run.out, run.history()
    if change := change_named(history, snapshot or ""):
        from ark.cli.commands.log import describe_change

        describe_change(run, history, change, reveal=reveal)
        return
    saved = choose_snapshot(history, snapshot)
    it, described = saved.snapshot, SnapshotResult.of(saved)
    outside = [show(root) for root in it.roots if root]
    facts = {
        "Taken": f"{text.local_time(it.time)}, a {it.kind}".replace("a import", "an import"),
        "Home": f"{it.home_name} ({it.path} on {it.host})",
        "Size": f"{text.size(it.size)}; {text.size(it.stored_bytes)} newly stored",
        "Parent": it.parent[:8],
        "Hermes": it.hermes,
        "Remarks": _remarks(saved),
        "Outside": ", ".join(outside),
        "Holds only": text.some([show(place) for place in it.scope or ()], 12),
        "Last read whole": text.local_time(it.read_at)
        * (it.kind == "checkpoint" and it.read_at > 0),
    }
    out.line((f"Snapshot {it.id}", "bold"))
    out.table([[(name, "dim"), value] for name, value in facts.items() if value], "  ")
    _show_pieces(run, it, None)
    for place, read_at in it.carried.items():
        out.line(("Carried over: ", "warn"), f"{show(place)}, last read {text.local_time(read_at)}")
    for problem in it.problems:
        out.line(("Problem: ", "warn"), str(problem))
    for alert in it.alerts:
        out.line(("Alert then: ", "bad"), alert.message)
    carried = {show(place): text.iso(at) for place, at in it.carried.items()}
    more = {"home": it.home_name, "path": it.path, "outside": outside, "carried": carried}
    out.result(described, more, {"problems": ProblemResult.all(it.problems)})


def _show_pieces(run: Run, snapshot: Snapshot, profile: str | None) -> list[dict[str, Any]]:
    rows: list[list[Styled]] = []
    found = []
    for piece, number in snapshot.counts.items():
        owner, kind = split_piece(piece)
        if profile in (None, owner):
            rows.append([piece, text.count(number, kind.noun if kind else "profile")])
            found.append(piece_fields(piece) | {"name": piece, "items": number})
    run.out.line()
    run.out.table(rows, "  ")
    return found


@command("ls", reads=True)
@click.argument("piece", default="all", shell_complete=complete_piece)
@click.argument("snapshot", required=False)
@profile_option
def ls_command(run: Run, piece: str, snapshot: str | None, profile: str | None) -> None:
    """List the items or files of a piece. A name may be a glob, as in 'file:notes/*.md'."""
    home = run.config.home
    chosen, history = parse_selector(piece, home, profile), run.history()
    chosen = with_matches(history, home, chosen, snapshot)
    view = view_holding(history, home, chosen, snapshot)
    kind, out = chosen.kind, run.out
    if chosen.is_whole:
        out.line((title_of_view(view), "bold"))
        rows = _show_pieces(run, view.snapshot, chosen.profile)
    else:
        rows, keyed = list(_rows(view, chosen)), bool(kind and kind.has_ids)
        out.table([[*[(r["key"], "dim")] * keyed, r["name"], (r["detail"], "dim")] for r in rows])
        if not rows:
            out.line(f"{title_of_view(view)} holds nothing in {chosen}.")
    out.result({"snapshot": view.snapshot.id, "piece": str(chosen), "items": rows})


def _items_like(view: View, selector: Selector) -> list[Item]:
    """List the items whose names match a glob, unless one has that very name."""
    glob = (selector.name or "").casefold()
    items = view.items(selector.piece) if selector.kind and is_glob(glob) else []
    if any(glob in (item.key.casefold(), item.name.casefold()) for item in items):
        return []
    return [item for item in items if fnmatchcase(item.name.casefold(), glob)]


def _rows(view: View, selector: Selector) -> Iterator[dict[str, Any]]:
    """List a piece's items, the files of a named item that is a folder, or else plain files."""
    kind, like = selector.kind, _items_like(view, selector)
    items, places = like or items_in(view, selector), selector.places_in(view)
    if kind and selector.name and kind.folder_items and not like:
        places = [item.place for item in items]
    elif kind:
        for item in items:
            detail = "does not parse" if is_unparsable(item) else kind.summary(item)
            yield {"key": item.key, "name": item.name, "detail": detail, "path": show(item.place)}
        places = places if kind.credentials else []
    for place, node in (file for top in places for file in _files(view, selector, top)):
        detail = f"link to {node.target}" if node.target else text.size(node.size)
        name = show(place) + "/" * (node.kind == "folder")
        row = {"key": place, "name": name, "detail": detail, "path": show(place)}
        yield row | {"type": node.kind, "size": node.content.size}


def _files(view: View, selector: Selector, top: str) -> list[tuple[str, Node]]:
    """`file:` lists one folder, as ls does. Any other selector lists each file beneath `top`."""
    if selector.matches:
        return [(top, node)] if (node := view.node(top)) else []
    if selector.what != "file":
        found = view.walk(top, node) if (node := view.node(top)) else ()
        return [(p, n) for p, n in found if n.content.kind != "folder" and selector.holds(p)]
    if (named := node_in(view, top)).content.kind != "folder":
        return [(top, named)]
    return [(join(top, name), child) for name, child in view.children(top).items()]
