"""Which home and which snapshot the user means."""

from __future__ import annotations

import re
import time
from datetime import date, datetime, timedelta

from ark.errors import NoRepository, NotFound, UsageError
from ark.history.line import History
from ark.machine.machine import Machine
from ark.repository.ledger import Saved
from ark.repository.model import Snapshot
from ark.repository.repo import Repository
from ark.text import local_time, parse_span, suggestion


def homes_in(repository: Repository) -> list[Snapshot]:
    """The newest snapshot of each home, by the home's name."""
    ids = {saved.snapshot.home for saved in repository.ledger.kept()}
    histories = (History(repository, home) for home in ids)
    newest = [history.head or history.listed[0].snapshot for history in histories]
    return sorted(newest, key=lambda snapshot: (snapshot.home_name, snapshot.home))


def choose_home(repository: Repository, name: str | None, flag: str = "--from") -> Snapshot:
    """The newest snapshot of the named home or, with no name, of the only populated one."""
    homes = homes_in(repository)
    if not homes:
        raise NotFound(f"{repository.store.url} holds no snapshots yet. Make one: ark backup")
    if name:
        matches = [s for s in homes if name.lower() in (s.home_name.lower(), s.home)]
        if not matches:
            names = [snapshot.home_name for snapshot in homes]
            hint = suggestion(name, names) or f" It holds: {', '.join(names)}."
            raise NotFound(f"The repository holds no home named {name}.{hint}")
    else:
        populated = {s.snapshot.home for s in repository.ledger.kept() if s.snapshot.populated}
        matches = [snapshot for snapshot in homes if snapshot.home in populated] or homes
    if len(matches) > 1:
        raise WhichHome(matches, flag)
    return matches[0]


class WhichHome(UsageError):
    code = "which_home"

    def __init__(self, homes: list[Snapshot], flag: str) -> None:
        rows = "".join(
            f"\n  {s.home_name}  (id {s.home}, {s.path} on {s.host}, saved {local_time(s.time)})"
            for s in homes
        )
        super().__init__(f"The repository holds several homes. Choose one with {flag} NAME:{rows}")
        self.homes = homes


def open_history(
    machine: Machine, remote: str | None = None, home_name: str | None = None
) -> History:
    """This machine's own history of its home, if it has one and no other is named."""
    try:
        repository = machine.open(remote)
    except NoRepository as error:
        if remote is None and machine.settings.remotes:
            other = next(iter(machine.settings.remotes))
            raise NoRepository(f"{error} To read a remote instead, add: --remote {other}") from None
        raise
    return history_in(machine, repository, home_name)


def history_in(machine: Machine, repository: Repository, home_name: str | None = None) -> History:
    spare, identity = machine.spare(repository.key), machine.identity()
    if home_name is None and identity and repository.ledger.kept(identity.id):
        home = identity.id
    elif home_name is None and not repository.ledger.kept():
        home = identity.id if identity else ""
    else:
        home = choose_home(repository, home_name).home
    writers = (identity.writer, identity.adopted) if identity and identity.id == home else ()
    return History(repository, home, *writers, spare=spare)


def parse_time(text: str, now: float | None = None) -> float | None:
    """A bare date is the end of that local day. None for what is not a time."""
    now = now or time.time()
    lowered = text.strip().lower()
    if lowered.endswith("ago") and (span := parse_span(lowered[:-3])) is not None:
        return now - span
    days_back = {"today": 0, "yesterday": 1}.get(lowered)
    try:
        if days_back is not None:
            day = date.fromtimestamp(now) - timedelta(days_back)
        elif re.fullmatch(r"\d{4}-\d\d-\d\d", lowered):
            day = date.fromisoformat(lowered)
        elif re.match(r"\d{4}-\d\d-\d\d", lowered):
            moment = datetime.fromisoformat(lowered.upper()).timestamp()
            # Times are shown cut to the minute or second, and typing one back must find it.
            clock = re.match(r".{11}\d\d:\d\d(:\d\d)?(\.)?", lowered)
            return moment + (0 if not clock or clock[2] else 0.999 if clock[1] else 59.999)
        else:
            return None
        return datetime.combine(day, datetime.max.time()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise UsageError(f'"{text}" is not a valid date or time. Write: 2026-12-24 18:00') from None


def choose_snapshot(history: History, text: str | None, *, trash: bool = False) -> Saved:
    """By id or prefix, label, `latest~N` or time. With `trash`, only among forgotten ones."""
    text = (text or "latest").strip()
    if trash:
        everything = history.repository.ledger.saved.values()
        pool = [s for s in everything if s.trashed and s.snapshot.home == history.home]
        line = pool = sorted(pool, key=lambda saved: saved.snapshot.time, reverse=True)
    else:
        usable = {snapshot.id for snapshot in history.versions}
        pool = history.listed
        line = [saved for saved in pool if saved.snapshot.id in usable]
    if not pool:
        raise NotFound(
            "The trash is empty." if trash else "There are no snapshots. Run: ark backup"
        )

    if found := re.fullmatch(r"latest(?:~(\d{1,9}))?", text.lower()):
        chain, back = line if trash else history.line or line, int(found[1] or 0)
        if back >= len(chain):
            raise NotFound(f"There is no {text}: this home has only {len(chain)} to choose from.")
        return chain[back]
    for by_agent in (False, True):  # the agent cannot shadow a label that the user gave
        for saved in pool:
            if any((label.label, label.by_agent) == (text, by_agent) for label in saved.labels):
                return saved
    by_id = [saved for saved in pool if text and saved.snapshot.id.startswith(text.lower())]
    if len(by_id) > 1:
        ids = ", ".join(saved.snapshot.id[:12] for saved in by_id[:8])
        raise UsageError(f"{text} starts the id of several snapshots: {ids}. Type more of it.")
    if by_id:
        return by_id[0]
    if (moment := parse_time(text)) is not None:
        for saved in line:
            if saved.snapshot.time <= moment:
                return saved
        raise NotFound(f"No snapshot is as old as {text}. `ark list` shows them.")
    for saved in history.repository.ledger.saved.values():
        if saved.trashed and not trash and text and saved.snapshot.id.startswith(text.lower()):
            raise NotFound(f"Snapshot {text} is in the trash. Bring it back: ark undelete {text}")
    labels = [label.label for saved in pool for label in saved.labels]
    hint = suggestion(text, [*labels, "latest", "yesterday"]) or " `ark list` shows them."
    raise NotFound(f"No snapshot has the id, label or time {text}.{hint}")
