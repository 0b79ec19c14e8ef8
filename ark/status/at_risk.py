"""How much a dead disk would lose at this moment: all that is on no off-site copy."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple, cast

import msgspec

from ark.backup.reader import rules_for
from ark.copies.copy_status import CopyStatus
from ark.errors import ArkError
from ark.hermes import chat_digest
from ark.hermes.chats import id_in
from ark.hermes.home import folder_of, split_profile
from ark.hermes.kinds.sessions import SESSIONS, ChatFacts
from ark.hermes.layout import STATE_DB
from ark.history.chain import History
from ark.machine.config import Config
from ark.repository.model import Snapshot, join, piece_key
from ark.repository.view import View
from ark.status.changed_files import ChangedFiles
from ark.status.health import Health
from ark.status.offsite import Standing
from ark.status.survey import Survey
from ark.text import iso_or_none, span

_UNSOUND = (Standing.INCOMPLETE, Standing.DAMAGED)


class AtRisk(msgspec.Struct, frozen=True):
    seconds: int | None  # the age of the oldest change that is on no off-site copy, if any
    since: str | None  # the time of that change
    text: str
    certain: bool  # Ark could look at all of the home, and has no doubt about the copy.


class _Held(NamedTuple):
    """The newest snapshot that one off-site copy was given."""

    copy: CopyStatus
    snapshot: Snapshot
    doubt: str  # why Ark cannot tell that the copy still has it


def at_risk(config: Config, health: Health) -> AtRisk:
    now, found, standings = config.now(), health.reports[0].survey, health.reports[0].standings

    def answer(since: float | None, text: str, *, certain: bool) -> AtRisk:
        seconds = None if since is None else max(0, int(now - since))
        return AtRisk(seconds, iso_or_none(since and min(since, now)), text, certain)

    far = [copy for copy in health.copies if _may_hold_it(copy, standings[copy.name], found)]
    sound = [c for c in far if standings[c.name] not in _UNSOUND and not c.drill_error]
    if not sound:
        text = "No off-site copy is known to be whole, so a dead disk may lose everything."
        return answer(_beginning(found), text if far else _no_copy(config, found), certain=not far)
    held = [each for copy in sound if (each := _held(copy, standings[copy.name], found))]
    if found.history and held:
        best = max(held, key=lambda each: (each.snapshot.sequence, not each.doubt))
        with suppress(ArkError):  # Status reports the snapshot that cannot be read.
            since, is_complete = _oldest_change(config, found, found.history, best)
            age = None if since is None else span(max(1, now - since))
            text = _sentence(age, best.doubt, is_complete=is_complete)
            return answer(since, text, certain=is_complete and not best.doubt)
    left_at = max((copy.pushed_at if copy.name else found.last_backup) or 0.0 for copy in sound)
    last = f"; the last one left {span(now - left_at)} ago" if left_at else ""
    text = f"Ark cannot compare the home with a backup, so cannot tell what is off-site{last}."
    return answer(left_at or _beginning(found), text, certain=False)


def _sentence(age: str | None, doubt: str, *, is_complete: bool) -> str:
    if age:
        loss = f"a dead disk would lose the changes of the last {age}"
        if doubt:
            return f"{doubt}, so {loss}, and more if that copy is gone."
        return f"{loss.capitalize()}, which are not off-site yet."
    loss = "nothing that Ark backs up"
    if not is_complete:
        loss = "no chat, but the home has too many files to check them all for changes"
    if doubt:
        return f"{doubt}, but if that copy is intact, a dead disk would lose {loss}."
    return f"A dead disk would lose {loss}."


def _no_copy(config: Config, found: Survey) -> str:
    with suppress(OSError):
        if found.head and os.stat(config.main_url).st_dev != os.stat(config.home.root).st_dev:
            return (
                "There is no off-site copy, so losing this machine would lose everything, though"
                " the backups are not on the home's disk."
            )
    return "There is no off-site copy, so a dead disk would lose everything."


def _may_hold_it(copy: CopyStatus, how: Standing, found: Survey) -> bool:
    """Whether the copy is away from the home's disk, and was ever given a snapshot."""
    is_empty = how is Standing.EMPTY and not found.error  # With an error, the home is not known.
    if is_empty or how is Standing.SAME_DISK or copy.same_disk:
        return False
    return how is Standing.OFFSITE or bool(copy.sequences if copy.name else found.last_backup)


def _held(copy: CopyStatus, how: Standing, found: Survey) -> _Held | None:
    if copy.name is None:
        doubt = "The main repository does not answer" if found.offline else ""
        return _Held(copy, found.head, doubt) if found.head and not found.error else None
    doubts = {
        Standing.FAILING: f"The last push to {copy.name} failed",
        Standing.MISSING: f"The remote {copy.name} cannot be read now",
    }
    line = (saved.snapshot for saved in found.history.line) if found.history else ()
    snapshot = next((s for s in line if s.sequence <= copy.sequences.get(s.writer, -1)), None)
    return _Held(copy, snapshot, doubts.get(how, "")) if snapshot else None


def _beginning(found: Survey) -> float | None:
    """Return the time of the oldest thing that Ark can quickly find in the home or its backups."""
    home = found.home
    times = [saved.snapshot.time for saved in found.history.line] if found.history else []
    with suppress(OSError), os.scandir(home.root) as entries:
        times += (entry.stat(follow_symlinks=False).st_mtime for entry in entries)
    paths = (home.path(join(folder_of(name), STATE_DB)) for name in home.profiles())
    times += filter(None, (chat_digest.first_message_time(path, 0) for path in paths))
    return min(times, default=None)


def _oldest_change(
    config: Config, found: Survey, history: History, held: _Held
) -> tuple[float | None, bool]:
    """Date the oldest change after the held snapshot. Also return whether all was looked at."""
    base, runs, rules = held.snapshot, found.runs, rules_for(config)
    view = history.view(base)
    times = [s.snapshot.time for s in history.line if s.snapshot.sequence > base.sequence]
    # What this machine noted at its last backup says nothing once that snapshot has gone.
    is_noted = found.head is not None and found.head.id == runs.head
    read_at = runs.read_at if is_noted and not times else base.read_at
    if not config.home.root.is_dir():
        return min(times, default=None), True

    live = chat_digest.take(rules, runs.chats)
    unread = {*found.unsaved, *base.carried, *(found.head.carried if found.head else ())}
    noted = (live.keys() & runs.chats.keys()) - unread if is_noted else set()
    changed = chat_digest.differing(live, runs.chats) & noted
    for place in noted if times else changed:
        written_at = _new_message_time(config, view, place)
        if written_at is not None:
            times.append(max(written_at, read_at))
        elif place in changed:  # An edit or a deletion has no time, so take the earliest it can be.
            times.append(runs.read_at)
    files = ChangedFiles(rules, view, read_at, noted | runs.skipped.keys())
    times += files.times()
    since = min(times, default=None)
    if since is not None and held.copy.sequences.get(base.writer, 0) > base.sequence:
        since = max(since, held.copy.pushed_at or 0.0)  # It has a later one, since pruned here.
    return since, files.is_complete


def _new_message_time(config: Config, view: View, place: str) -> float | None:
    chats = view.items(piece_key(split_profile(place)[0], SESSIONS.name))
    last_id = id_in(max((cast(ChatFacts, chat.facts).get("last", 0) for chat in chats), default=0))
    return chat_digest.first_message_time(config.home.path(place), last_id)
