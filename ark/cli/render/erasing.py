"""How the plan and the outcome of an erase look. Neither ever shows the erased text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ark.cli.render.output import Output
from ark.cli.render.snapshots import piece_title
from ark.repository.model import outermost, show
from ark.store.registry import traits
from ark.text import count, size, some

if TYPE_CHECKING:
    from ark.erase.planning import ErasePlan
    from ark.erase.remaining import Remaining
    from ark.erase.run import Erased

MOST_ROWS = 30
_UNSEEN = "Ark does not look inside compressed or encoded data, such as a zip file or `.git`."


def _places(plan: ErasePlan) -> Iterator[tuple[str, str]]:
    """Yield each place or item in which the subject was found, with what becomes of it."""
    findings, shown = plan.findings, plan.subject.shown
    removed = {key: name for found in findings for key, name in found.items.items()}
    masked = {key: name for found in findings for key, name in found.masked_items.items()}

    for (piece, _), name in sorted(removed.items()):
        yield f"{piece_title(piece)}: {shown(name) if plan.subject.is_text else name}", "removed"
    for place in outermost({place for found in findings for place in found.removed}):
        yield show(place), "removed"
    for piece in sorted({piece for piece, _ in masked}):
        names = sorted({name for (each, _), name in masked.items() if each == piece})
        yield f"{piece_title(piece)}: {some(names, 3)}", "edited"
    databases = {place for found in findings for place in found.databases}
    for place in sorted(databases):
        tables = sorted({table for found in findings for table in found.databases.get(place, ())})
        rows = f"rows of {some(tables)}, and " if tables else ""
        yield shown(place), f"edited: {rows}the search index and free space"
    fragile = {show(place) for found in findings for place in found.fragile}
    # The messages that have left a chat are a file at the place of their database.
    files = {show(place) for found in findings for place in found.files}
    for place in sorted(files - set(map(shown, databases))):
        warning = ", and may no longer open" if place in fragile else ""
        yield place, f"edited{warning}"


def plan_fields(plan: ErasePlan) -> dict[str, object]:
    copies = [
        {"where": t.where, "snapshots": sorted(t.found.snapshots), "changes": len(t.found.changes)}
        for t in plan.targets
        if t.found
    ]
    places = [{"where": where, "action": action} for where, action in _places(plan)]
    return {"what": plan.subject.what, "found": places, "copies": copies}


def show_nothing(out: Output, plan: ErasePlan) -> None:
    if searched := [target.where for target in plan.targets if target.found]:
        out.line(f"Ark searched {some(searched, 10)}, and found nothing that it can erase.")
    if plan.subject.is_text:
        out.line((_UNSEEN, "dim"))
    _show_remaining(out, plan.foreseen())


def show_plan(out: Output, plan: ErasePlan, *, with_remaining: bool) -> None:
    if rows := list(_places(plan)):
        out.line(("Found in:", "bold"))
        out.table([[where, (action, "dim")] for where, action in rows[:MOST_ROWS]], "  ")
        if len(rows) > MOST_ROWS:
            out.line(f"  and {len(rows) - MOST_ROWS:,} more, which --dry-run --json lists")
    for target in plan.targets:
        if found := target.found:
            numbers = {
                "snapshot": len(found.snapshots),
                "recorded change": len(found.changes),
                "record": found.records,
                "unused chunk": found.unused_chunks,
            }
            held = ", ".join(count(n, noun) for noun, n in numbers.items() if n) or "nothing"
            held += f", {size(found.database_bytes)} of databases" if found.databases else ""
            out.line(f"To rewrite in {target.where}: {held}.")
    if len(homes := {home for found in plan.findings for home in found.homes}) > 1:
        out.line(f"Those are snapshots of {len(homes)} homes.")
    if plan.is_repeated and not plan.is_found:
        out.line("This was erased before. Ark will delete what that run may have left.")
    if plan.subject.is_text and plan.is_found:
        out.line("The text is overwritten with a mask of its length, which begins with ERASED.")
    out.line("Snapshots keep their ids, times, labels and pins, and all else in them.")
    if with_remaining:
        _show_remaining(out, plan.foreseen())
    out.line(("This cannot be undone.", "warn"))


def show_outcome(out: Output, plan: ErasePlan, done: Erased) -> None:
    out.line()
    if done.snapshots:
        out.line(f"Rewrote {count(len(done.snapshots), 'snapshot')}.")
    if done.proven:
        out.line(("Erased. ", "good"), f"A new search finds nothing in {some(done.proven, 10)}.")
    opened = [target.repository for target in plan.targets if target.repository]
    names = {s.home: s.home_name for repository in opened for s in repository.snapshots.values()}
    others = sorted(name for home, name in names.items() if home != plan.subject.home)
    if others and not plan.subject.is_text:
        out.remark(f"Other homes were not searched, and need --from NAME: {some(others)}")
    _show_remaining(out, done.remaining)
    urls = {each.where: each.repository.store.url for each in plan.targets if each.repository}
    if unseen := [where for where, url in urls.items() if traits(url).may_have_trash]:
        out.remark(
            f"The provider of {some(unseen)} may keep deleted files in a trash or as old versions,"
            " where Ark cannot look. Empty those there."
        )
    if databases := [show(place) for place in plan.records[0].databases]:
        out.remark(
            f"From now on, backups of {some(databases)} leave out the search index and all that is"
            " left of deleted rows. A restore rebuilds the index."
        )
    if plan.subject.is_text:
        out.remark(_UNSEEN)
        out.remark(
            "If this was a key or a password, replace it. Erasing does not take back a leak."
        )
    else:
        out.remark("A chat, a log or a copy may quote it. See `ark find` and `ark erase --text`.")


def _show_remaining(out: Output, remaining: Sequence[Remaining]) -> None:
    """The copies come first, and are never cut short."""
    if remaining:
        out.line(("Not erased:", "warn"))
    shown = max(MOST_ROWS, sum(each.kind == "copy" for each in remaining))
    for each in remaining[:shown]:
        out.line("  ", (each.where, "bold"), f". {each.why}")
    if len(remaining) > shown:
        out.line(f"  and {len(remaining) - shown:,} more, which --json lists")
