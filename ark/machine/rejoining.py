"""Finding a home's earlier backups, and their settings, when this machine's record is lost."""

from __future__ import annotations

from collections.abc import Collection

from ark.errors import ArkError
from ark.machine import homes, remembered, resemblance
from ark.machine.config import Config
from ark.machine.machine import Machine
from ark.machine.remembered import HistoryNotice
from ark.repository.model import Snapshot
from ark.repository.repo import Repository
from ark.text import from_os, inert


def rejoin(machine: Machine, main: Repository) -> None:
    """Look for the earlier backups of a home that has no snapshot in `main` under a known identity.

    A history is carried on only if it was made at this path, on this host and of this content,
    since two homes in one history get mixed. One that is like it in only some of these ways is
    named, and what it left out stays out until the user decides.
    """
    for name in machine.config.copy_names:
        try:
            repository = machine.opener.open(name) if name else main
        except ArkError:
            continue  # The push will say what is wrong with that remote.
        for newest in _strangers(machine.config, repository):
            alike = resemblance.resembles(machine.config.home, repository, newest.home)
            if alike or _was_made_here(machine.config, newest):
                _settle(machine, repository, name, newest, alike=alike)
                return
    if machine.identity() is None:
        machine.news += [
            f"{machine.config.home.root} gets a history of its own, as it is unlike"
            f" {gone.name}, which has vanished from {gone.path}. If it is that home, run:"
            f" ark init --as {gone.name}"
            for gone in homes.vanished(machine.config.folder)
        ]


def _strangers(config: Config, repository: Repository) -> list[Snapshot]:
    """The newest snapshot of each home that this machine does not know, the likeliest first."""
    known = {identity.id for identity in homes.known(config.folder)}
    snapshots = (saved.snapshot for saved in repository.ledger.kept())
    chain = [s for s in snapshots if s.in_chain and s.home not in known]
    chain.sort(key=lambda s: (_was_made_here(config, s), s.sequence))
    newest = {snapshot.home: snapshot for snapshot in chain}.values()
    return sorted(newest, key=lambda s: (_was_made_here(config, s), s.time), reverse=True)


def _was_made_here(config: Config, snapshot: Snapshot) -> bool:
    return (snapshot.host, snapshot.path) == (homes.host_name(), from_os(str(config.home.root)))


def _settle(
    machine: Machine, repository: Repository, remote: str | None, newest: Snapshot, *, alike: bool
) -> None:
    root, same = machine.config.home.root, alike and _was_made_here(machine.config, newest)
    if same and remote is None:
        identity = homes.adopt(machine.config, newest.home, newest.home_name, newest.writer)
        text = f"Ark's record of {root} was lost. It carries on the history {newest.home_name}."
    else:
        identity = machine.find_or_make_identity(repository)
        what = "this home's earlier backups" if same else "backups that may be of this home"
        pull = f"`ark pull {remote}`, then " if remote else ""
        text = (
            f"Ark started a new history for {root}, but {remote or 'the repository'} holds {what}"
            f" ({newest.home_name}, of {newest.path} on {newest.host}). To carry those on instead,"
            f" run {pull}`ark init --as {newest.home}`. To keep the two apart: ark settings accept"
        )
    recall_settings(machine, newest)
    serious = same and remote is not None
    notice = HistoryNotice(identity.id, machine.config.now(), inert(text), serious)
    with machine.keeper.remembered.change() as memory:
        memory.notices = [*(n for n in memory.notices if n.home != identity.id), notice]
    if not notice.serious:
        machine.news.append(notice.text)


def consult(machine: Machine, main: Repository) -> None:
    """Take the settings of the home's newest snapshot, unless this machine remembers better."""
    identity = machine.identity()
    if identity is None or not (saved := main.ledger.kept(identity.id)):
        newest = next(iter(_strangers(machine.config, main)), None)
        if newest and _was_made_here(machine.config, newest):
            recall_settings(machine, newest)
        return
    own = [s.snapshot for s in saved if s.snapshot.writer == identity.writer]
    if own and not machine.keeper.remembered.memory.consulted:
        newest = max(own, key=lambda snapshot: snapshot.sequence)
        # A remote that is no longer known was removed since, with `ark remote remove`.
        known = machine.config.folder.joined().repositories
        removed = [
            name
            for name, remote in newest.settings.get("remotes", {}).items()
            if not any(place.startswith(remote["url"]) for place in known)
        ]
        recall_settings(machine, newest, removed)


def recall_settings(machine: Machine, snapshot: Snapshot, removed: Collection[str] = ()) -> None:
    """Add the snapshot's settings, but for the `removed` remotes, to those that are remembered.

    Each history is asked once. Of one from another place, only what it left out applies here.
    Where the home's identity is intact, a line that a file with other settings lacks was deleted
    in an ordinary edit.
    """
    if machine.keeper.is_scratch or snapshot.home in machine.keeper.remembered.memory.consulted:
        return
    identity = machine.identity()
    own = identity is not None and identity.writer == snapshot.writer
    whole = own or _was_made_here(machine.config, snapshot)
    saved = remembered.of_snapshot(snapshot, machine.config.main_url, whole=whole)
    for name in removed:
        saved.get("remotes", {}).pop(name, None)
    with machine.keeper.remembered.change() as memory:
        memory.values = remembered.merged(memory.values, saved)
        memory.consulted.append(snapshot.home)
        memory.holding |= not own or not machine.keeper.remembered.written
    machine.keeper.note_settings()


def former_repository(machine: Machine) -> str | None:
    """Where Ark's folder knows of no repository, whether something else shows that there was one.

    Returns its URL, or "" if nothing gives that, or None if this seems to be the first backup.
    """
    from ark.hermes import plugin_setup

    folder = machine.config.folder
    for profile in machine.config.home.profiles():
        link = plugin_setup.read_link(machine.config.home, profile)
        if link.get("folder") == str(folder.data) and link.get("repository"):
            return inert(str(link["repository"]))
    known = homes.known(folder) or machine.keeper.remembered.memory.consulted
    backed_up = known or any(folder.cache.glob("*/stamps-*"))
    return "" if backed_up else None
