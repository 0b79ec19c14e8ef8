"""Which home and which snapshot the user means."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal

from ark.errors import ArkError, NoRepository, NotFound, UsageError
from ark.history.chain import History
from ark.machine import homes
from ark.machine.copy import all_copies, remote_option
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.repository.ledger import Saved
from ark.repository.model import Snapshot
from ark.repository.repo import Repository
from ark.spans import parse_span
from ark.text import count, local_time, some, split_commas, suggestion
from ark.times import parse_time

SHOWN_ID_LENGTH = 8  # as lists and suggested commands show an id
SURE_ID_LENGTH = 12  # from this length on, the start of an id is never read as anything else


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
        raise NoSuchHome(f"{repository.store.url} holds no snapshots yet. Make one: ark backup")
    if name:
        if not (matches := _named_homes(homes, name)):
            names = [snapshot.home_name for snapshot in homes]
            hint = suggestion(name, names) or f" It holds: {', '.join(names)}."
            raise NoSuchHome(f"The repository holds no home named {name}.{hint}")
    else:
        populated = {s.snapshot.home for s in repository.ledger.kept() if s.snapshot.populated}
        matches = [snapshot for snapshot in homes if snapshot.home in populated] or homes
    if len(matches) > 1:
        raise WhichHome(matches, flag)
    return matches[0]


def _named_homes(homes: Iterable[Snapshot], name: str) -> list[Snapshot]:
    return [s for s in homes if name.lower() in (s.home_name.lower(), s.home)]


class NoSuchHome(NotFound):
    pass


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
        repository = machine.opener.open(remote)
    except NoRepository as error:
        if remote is None and machine.config.settings.remotes:
            other = next(iter(machine.config.settings.remotes))
            raise NoRepository(f"{error} To read a remote instead, add: --remote {other}") from None
        raise
    return history_in(machine, repository, home_name)


def history_in(machine: Machine, repository: Repository, home_name: str | None = None) -> History:
    local_safety, identity = machine.opener.local_safety(repository.key), machine.identity()
    if home_name is None and identity and repository.ledger.kept(identity.id):
        home = identity.id
    elif home_name is None and not repository.ledger.kept():
        home = identity.id if identity else ""
    else:
        try:
            home = choose_home(repository, home_name).home
        except NoSuchHome as error:
            if not home_name:
                raise
            raise _pointing_elsewhere(machine.opener, repository, home_name, error) from None
    writers = (identity.writer, identity.adopted) if identity and identity.id == home else ()
    return History(repository, home, *writers, local_safety=local_safety)


def _pointing_elsewhere(
    opener: Opener, lacking: Repository, name: str, error: NoSuchHome
) -> NoSuchHome:
    """Another machine's home reaches a remote, and never this machine's own repository."""
    unasked = []
    for copy in all_copies(opener):
        try:
            matches = _named_homes(homes_in(copy.open()), name)
        except ArkError:
            unasked.append(copy.title)
            continue
        if matches:
            option = remote_option(copy.name)
            step = f"Run the command with{option}" if option else "Leave out --remote"
            which = shlex.quote(matches[0].home_name if len(matches) == 1 else matches[0].home)
            return NoSuchHome(
                f"{lacking.store.url} holds no home named {name}, but {copy.title} does."
                f" {step}. To see its snapshots: ark list{option} --from {which}"
            )
    if unasked:
        return NoSuchHome(f"{error} Ark could not open {some(unasked)} to look there.")
    return error


def history_of(opener: Opener, repository: Repository, identity: homes.Identity) -> History:
    """Open this machine's own history of a home, even one with no snapshot yet."""
    writers, local_safety = (identity.writer, identity.adopted), opener.local_safety(repository.key)
    return History(repository, identity.id, *writers, local_safety=local_safety)


def split_snapshots(history: History, arguments: Iterable[str]) -> list[str]:
    """The names in arguments that may list several with commas. A label or time stays whole."""
    labels = {label.label for saved in history.everything for label in saved.labels}
    names = []
    for text in arguments:
        if not text.strip():  # This is most likely a script's unset variable.
            raise UsageError("A snapshot's name is empty. For the newest, write: latest")
        names += [text] if text in labels or _is_time(text) else split_commas([text]) or [text]
    return names


def _is_time(text: str) -> bool:
    try:
        return parse_time(text) is not None
    except UsageError:
        return False


def choose_snapshot(history: History, text: str | None, *, trash: bool = False) -> Saved:
    """Choose by id or prefix, label, `latest` or time. A suffix `~N` goes N snapshots further back.

    With `trash`, only among forgotten ones.
    """
    text = (text or "latest").strip()
    if trash:
        line = pool = history.trash
    else:
        usable = {snapshot.id for snapshot in history.versions}
        pool = history.listed
        line = [saved for saved in pool if saved.snapshot.id in usable]
    if not pool:
        raise NotFound(
            "The trash is empty." if trash else "There are no snapshots. Run: ark backup"
        )

    name, back = text, 0
    if (found := re.fullmatch(r"(.+)~(\d{0,9})", text)) and not _labelled(pool, text):
        name, back = found[1].strip(), int(found[2] or 1)
    if name.lower() == "latest":
        chain = line if trash else history.line or line
        if back >= len(chain):
            raise NotFound(f"There is no {text}: this home has only {len(chain)} to choose from.")
        return chain[back]
    if (saved := _named(pool, line, name)) is None:
        raise _not_found(history, pool, name, trash=trash)
    if not back:
        return saved
    older = line[line.index(saved) + 1 :] if trash else _ancestors(history, saved)
    if back > len(older):
        before = count(len(older), "snapshot")
        raise NotFound(f"There is no {text}: {name} has {before} before it.")
    return older[back - 1]


Among = Literal["kept", "trash", "either"]


def choose_snapshots(history: History, arguments: Iterable[str], among: Among) -> list[Saved]:
    """Choose all before any is changed, so that one bad name changes nothing."""
    chosen = (_choose_among(history, text, among) for text in split_snapshots(history, arguments))
    return list({saved.snapshot.id: saved for saved in chosen}.values())


def _choose_among(history: History, text: str, among: Among) -> Saved:
    """An id as Ark shows it is enough in any home, since a prune's messages give no more."""
    matches = [saved for saved in history.everything if saved.snapshot.id.startswith(text.lower())]
    by_id = matches[0] if len(matches) == 1 and len(text) >= SHOWN_ID_LENGTH else None
    if among == "trash":
        return by_id or choose_snapshot(history, text, trash=True)
    try:
        return choose_snapshot(history, text)
    except NotFound:
        if by_id and (by_id.kept or (among == "either" and by_id.trashed)):
            return by_id
        if among == "either" and not text.lower().startswith("latest"):
            if any(text == saved.label or saved in matches for saved in history.trash):
                return choose_snapshot(history, text, trash=True)
        raise


def _ancestors(history: History, saved: Saved) -> list[Saved]:
    """List the snapshots that led to this snapshot on its own side of a fork, newest first."""
    snapshot = saved.snapshot
    if not snapshot.in_chain:
        raise UsageError(
            f"Snapshot {snapshot.id[:8]} ({snapshot.kind}) stands outside the home's chain, so ~"
            " cannot count back from it. `ark list` shows the others."
        )
    line = History(history.repository, history.home, head=snapshot).line
    return [each for each in line if each.snapshot.id != snapshot.id]


def _labelled(pool: Sequence[Saved], text: str, *, agent_too: bool = True) -> Saved | None:
    """The newest with that label. The agent cannot shadow a label that the user gave."""
    for by_agent in (False, True) if agent_too else (False,):
        for saved in pool:
            if any((label.label, label.by_agent) == (text, by_agent) for label in saved.labels):
                return saved
    return None


def _named(pool: Sequence[Saved], line: Sequence[Saved], text: str) -> Saved | None:
    """A text may fit an id, a label and a time at once. They must then agree on the snapshot."""
    by_id = [saved for saved in pool if text and saved.snapshot.id.startswith(text.lower())]
    if len(by_id) == 1 and len(text) >= SURE_ID_LENGTH:
        return by_id[0]
    is_shown_id = bool(by_id) and len(text) >= SHOWN_ID_LENGTH
    labelled = _labelled(pool, text, agent_too=not is_shown_id)
    if labelled and not is_shown_id:
        by_id = []  # A label such as "1" starts some id by mere chance.
    if by_id and re.fullmatch(r"(?i)[1-9]\d?d", text):
        raise UsageError(
            f"{text} can be the start of an id or a number of days."
            f' Write {by_id[0].snapshot.id[:SHOWN_ID_LENGTH]} or "{text} ago".'
        )
    if len(by_id) > 1:
        ids = ", ".join(saved.snapshot.id[:SURE_ID_LENGTH] for saved in by_id[:8])
        raise UsageError(f"{text} starts the id of several snapshots: {ids}. Type more of it.")

    readings = {"an id": by_id[0] if by_id else None, "a label": labelled}
    if not any(readings.values()) or _is_time(text):
        moment = parse_time(text)
        earlier = (s for s in line if moment is not None and s.snapshot.time <= moment)
        readings["a time"] = next(earlier, None)
    meant = {how: saved for how, saved in readings.items() if saved}
    if len({saved.snapshot.id for saved in meant.values()}) > 1:
        each = "; ".join(
            f"as {how}, {saved.snapshot.id[:SURE_ID_LENGTH]} of {local_time(saved.snapshot.time)}"
            for how, saved in meant.items()
        )
        raise UsageError(f'"{text}" names different snapshots: {each}. Give one of these ids.')
    return next(iter(meant.values()), None)


def _not_found(history: History, pool: Sequence[Saved], text: str, *, trash: bool) -> NotFound:
    if parse_time(text) is not None:
        return NotFound(f"No snapshot is as old as {text}. `ark list` shows them.")
    for saved in history.repository.ledger.saved.values():
        if saved.trashed and not trash and text and saved.snapshot.id.startswith(text.lower()):
            return NotFound(f"Snapshot {text} is in the trash. Bring it back: ark undelete {text}")
    labels = [label.label for saved in pool for label in saved.labels]
    hint = suggestion(text, [*labels, "latest", "yesterday"]) or " `ark list` shows them."
    if parse_span(text):
        hint = f' For a time, write: "{text} ago"'
    elif "," in text:
        hint = " Name only one here."
    return NotFound(f"No snapshot has the id, label or time {text}.{hint}")
