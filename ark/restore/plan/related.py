"""What else belongs with the changes of an alert. A restore for the alert brings nothing more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from ark.hermes.home import folder_of
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.kinds.cron import CRON, scripts_of
from ark.hermes.kinds.scripts import SCRIPTS
from ark.history.chain import History
from ark.history.plain_files import is_about_rows
from ark.repository.model import Change, join, profile_of, within
from ark.repository.view import View
from ark.restore.plan.choice import Choice
from ark.restore.plan.workbench import Workbench
from ark.text import count

Test = Callable[[str], bool]


def in_profile(profile: str | None) -> Test:
    """Make a test for the files of a deleted profile or, with None, of a whole emptied home."""
    return lambda place: profile is None or within(place, folder_of(profile))


def _is_widespread(changes: Sequence[Change]) -> bool:
    """Several pieces that were harmed at once point to one accident, which took more with it."""
    return len({change.piece for change in changes if change.reason != "returned"}) > 1


def companions(history: History, changes: Sequence[Change]) -> list[Change]:
    """List the code that went with one snapshot's harms, and raised no alert of its own."""
    jobs = [old for c in changes if split_piece(c.piece)[1] is CRON and (old := c.old)]
    scripts, widespread = (
        {name for job in jobs for name in scripts_of(job)},
        _is_widespread(changes),
    )
    if not (scripts or widespread):
        return []
    return [
        change
        for change in history.log.of_snapshots([changes[0].sequence])
        if (kind := split_piece(change.piece)[1]) and change.fate == "gone" and not kind.routine
        if widespread or (kind is SCRIPTS and change.key in scripts)
    ]


def gone_with_profiles(history: History, changes: Sequence[Change]) -> list[Change]:
    """List the other changes that tell of the items that went with a deleted profile."""
    named = {change.position for change in changes}
    return [
        change
        for gone in changes
        if gone.piece == PROFILES and gone.verb == "removed"
        for change in history.log.of_snapshots([gone.sequence])
        if profile_of(change.piece) == gone.key and split_piece(change.piece)[1]
        if change.fate == "gone" and change.position not in named
    ]


def lost_with(history: History, changes: Sequence[Change]) -> Test:
    """Make a test for the files that went with one snapshot's harms, and that belong with them.

    Those are the other files among the skills. Whatever else went then or later may have been
    removed on purpose.
    """
    after, widespread = _first_read_after(history, changes[0]), _is_widespread(changes)
    skills = {c.piece for c in changes if c.piece.endswith("/skills")}
    folders = [join(folder_of(profile_of(piece)), "skills") for piece in skills]

    def belongs(place: str) -> bool:
        return widespread or any(within(place, folder) for folder in folders)

    return lambda place: belongs(place) and not (after and after.node(place))


def _first_read_after(history: History, change: Change) -> View | None:
    """A checkpoint reads only the brain, so other files are first missed in the next backup."""
    line = (saved.snapshot for saved in history.line)
    later = takewhile(lambda snapshot: snapshot.sequence >= change.sequence, line)
    backups = [snapshot for snapshot in later if snapshot.kind == "backup"]
    return history.view(backups[-1]) if backups else None


def want_files(
    bench: Workbench, choice: Choice, change: Change, why: str, chosen: Test = lambda place: True
) -> None:
    """Bring back the plain files, the database or the profile's folder that a change took."""
    history, size = bench.history, bench.state.size
    if change.piece == PROFILES:
        choice.profiles.add(change.key)
    saved = history.find(change.parent)
    if saved is None:
        if change.piece != PROFILES:
            what = count(change.old.size if change.old else 0, "file")
            choice.notes.append(f"No snapshot holds the {what} of {change.name} any more.")
        return
    view = history.view(saved.snapshot)
    if change.piece == PROFILES:
        choice.add_files(view, in_profile(change.key), why, folder_of(change.key))
    elif is_about_rows(change) and (change.reason == "gutted" or size(change.key) is not None):
        choice.cite(view.snapshot, why)
        choice.replaced.append((view, change.key))
    else:
        is_listed = change.old is not None and change.old.size == len(change.names)
        names, after = set(change.names), _first_read_after(history, change)

        def went(place: str) -> bool:
            if is_listed and view.children(place) == {}:
                return place in names and chosen(place)
            later = after and after.node(place)
            is_there = later and (later.size or later.kind != "file")
            return within(place, change.key) and not is_there and chosen(place)

        if change.verb == "removed":
            choice.add_files(view, went, why, change.key)
        # An empty file holds nothing, so the saved one may take its place.
        top = view.node(change.key)
        for place, node in view.walk(change.key, top, enters=bench.live.home.has) if top else ():
            if node.kind == "file" and node.size and size(place) == 0 and went(place):
                choice.cite(view.snapshot, why)
                choice.replaced.append((view, place))
