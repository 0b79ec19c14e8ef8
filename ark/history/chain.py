"""One home's snapshots in order, with its changes and open alerts."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from ark.hermes.unlisted import EarlyView
from ark.history.log import Log, Removals
from ark.repository.ledger import R, Saved
from ark.repository.model import HISTORY, Alert, Node, Snapshot
from ark.repository.records import Dismiss, Expire, Restored, Undone
from ark.repository.repo import Repository
from ark.repository.view import Structure, View
from ark.repository.windows_modes import is_from_windows, private, private_roots


def tips(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """Each writer's newest snapshot, unless another writer carried on from it. Two are a fork."""
    newest: dict[str, Snapshot] = {}
    for snapshot in sorted((s for s in snapshots if s.in_chain), key=lambda s: s.sequence):
        newest[snapshot.writer] = snapshot
    return [
        tip
        for tip in newest.values()
        if not any(other.ancestry.get(tip.writer, 0) >= tip.sequence for other in newest.values())
    ]


class History:
    """One home's snapshots as the first of `writers` sees them, or else as the latest writer does.

    `local_safety` holds the safety snapshots and records that could not go to the repository.
    """

    def __init__(
        self,
        repository: Repository,
        home: str,
        *writers: str,
        local_safety: Repository | None = None,
        head: Snapshot | None = None,
    ) -> None:
        self.repository = repository
        self.home = home
        self.local_safety = local_safety
        self.structure = Structure(repository.chunks.read_structure)
        self.saved = [saved for each in self.repositories for saved in each.ledger.kept(home)]
        chain = [saved for saved in self.saved if saved.snapshot.in_chain]
        chain.sort(key=lambda saved: (saved.snapshot.sequence, saved.snapshot.time), reverse=True)
        self.tips = tips(saved.snapshot for saved in chain)

        own = (s.snapshot for writer in writers for s in chain if s.snapshot.writer == writer)
        latest = max(self.tips, key=lambda tip: tip.time, default=None)
        self.head: Snapshot | None = head or next(own, None) or latest
        # The parent chain, newest first.
        self.line = [saved for saved in chain if self.head and _leads_to(saved.snapshot, self.head)]
        self._in_line = {saved.snapshot.id for saved in self.line}

    @property
    def forks(self) -> list[Snapshot]:
        """The newest snapshot of each other installation that writes this home."""
        return [tip for tip in self.tips if self.head and tip.writer != self.head.writer]

    @property
    def newest(self) -> Snapshot:
        """Return the head or, for a home that has only imports, the newest import."""
        return self.head or self.versions[0]

    @cached_property
    def listed(self) -> list[Saved]:
        """Every kept snapshot, newest first: the chain in its own order, the rest by time."""
        others = [saved for saved in self.saved if saved.snapshot.id not in self._in_line]
        others.sort(key=lambda saved: saved.snapshot.time)
        merged: list[Saved] = []
        for saved in self.line:
            while others and others[-1].snapshot.time > saved.snapshot.time:
                merged.append(others.pop())
            merged.append(saved)
        return merged + others[::-1]

    @cached_property
    def versions(self) -> list[Snapshot]:
        """What a restore may draw on unasked, newest first: the chain, and imports."""
        snapshots = (saved.snapshot for saved in self.listed)
        return [s for s in snapshots if s.id in self._in_line or s.kind == "import"]

    def find(self, snapshot_id: str) -> Saved | None:
        """Find a snapshot by its id, even if the snapshot is in the trash."""
        for repository in self.repositories:
            saved = repository.ledger.saved.get(snapshot_id)
            if saved and saved.counts:
                return saved
        return None

    @property
    def repositories(self) -> list[Repository]:
        return [self.repository, *filter(None, [self.local_safety])]

    @property
    def everything(self) -> list[Saved]:
        """List every snapshot of every home, whether kept, trashed or never kept."""
        return [saved for each in self.repositories for saved in each.ledger.saved.values()]

    @property
    def trash(self) -> list[Saved]:
        """List this home's forgotten snapshots, newest first."""
        found = [s for s in self.everything if s.trashed and s.snapshot.home == self.home]
        return sorted(found, key=lambda saved: saved.snapshot.time, reverse=True)

    def holder(self, snapshot: Snapshot) -> Repository:
        local = self.local_safety
        return local if local and snapshot.id in local.ledger.saved else self.repository

    def head_view(self) -> View | None:
        return self.view(self.head) if self.head else None

    def view(self, snapshot: Snapshot) -> View:
        """The snapshot's files have the modes with which they come back."""
        holder, kind = self.holder(snapshot), View if HISTORY in snapshot.features else EarlyView
        view = kind(holder, snapshot, self.structure if holder is self.repository else None)
        if is_from_windows(snapshot):
            view.roots = private_roots(snapshot)
        return view

    def as_restored(self, node: Node) -> Node:
        """Give an item's node the modes with which it comes back.

        An item outlives its snapshot, so any snapshot from Windows speaks for it.
        """
        return private(node) if self._was_on_windows else node

    @cached_property
    def _was_on_windows(self) -> bool:
        return any(is_from_windows(saved.snapshot) for saved in self.saved)

    def require_openable(self, snapshot: Snapshot) -> None:
        """Raise Unreadable where not even the top folder of the snapshot's home can be listed."""
        self.view(snapshot).children("")

    def records(self, kind: type[R]) -> list[R]:
        """List this home's records of one type, oldest first."""
        found = (record for each in self.repositories for record in each.ledger.records(kind))
        own = (record for record in found if getattr(record, "home", None) == self.home)
        return sorted(own, key=lambda record: record.time)

    def restores(self) -> list[Restored]:
        """List the restores that stand, oldest first. The other side of a fork does not count."""
        undone = {record.restore for record in self.records(Undone)}
        elsewhere = {tip.writer for tip in self.forks}
        before_head = self._in_line - {self.head.id if self.head else ""}
        standing = (record for record in self.records(Restored) if record.id not in undone)
        return [r for r in standing if r.writer not in elsewhere or r.after in before_head]

    def pending(self) -> list[Restored | Undone]:
        """List the restores and undos whose work no snapshot has read in full, oldest first."""
        head = self.head
        records: list[Restored | Undone] = [*self.records(Restored), *self.records(Undone)]
        found = (r for r in records if head and (r.after == head.id or r.id in head.unseen))
        return sorted(found, key=lambda record: record.time)

    def open_alerts(self) -> list[Alert]:
        """List the newest snapshot's alerts, as dismissals, restores and undos have left them."""
        if self.head is None:
            return []
        alerts = {alert.id: alert for alert in self.head.alerts}
        closed = {record.id: record.closed for record in self.records(Restored)}
        for undo in self.records(Undone):
            if undo.after == self.head.id:
                for alert in closed.get(undo.restore, ()):
                    others = (other for other in alerts.values() if other.id != alert.id)
                    told = {position for other in others for position in other.changes}
                    if not (alert.changes and told.issuperset(alert.changes)):
                        alerts[alert.id] = alert
        for record in self.restores():
            remaining = {alert.id: alert for alert in record.remaining}
            for alert in record.closed:
                if alert.id not in remaining:
                    alerts.pop(alert.id, None)
                elif record.after == self.head.id and alert.id in alerts:
                    alerts[alert.id] = remaining[alert.id]
        dismissed = {alert for record in self.records(Dismiss) for alert in record.alerts}
        return [alert for alert in alerts.values() if alert.id not in dismissed]

    @cached_property
    def log(self) -> Log:
        """The changes that lead to the newest snapshot."""
        head = self.head
        if head is None:
            return Log(self.structure, (), (), Removals())
        reached = head.ancestry | {head.writer: head.sequence}
        # An undo reopens the alerts that its restore closed, so their changes are spared too.
        undoable = (r for r in self.restores() if self.find(r.safety))
        named = (*self.open_alerts(), *(alert for record in undoable for alert in record.closed))
        removals = Removals(
            max(
                (min(r.sequence, reached.get(r.writer, 0)) for r in self.records(Expire)), default=0
            ),
            {position for alert in named for position in alert.changes},
            {item: record for record in self.records(Dismiss) for item in record.items if item[1]},
        )
        if HISTORY in head.features:
            return Log(self.structure, head.history, head.renames, removals)
        from ark.history.migration import migrate

        changes, renames = migrate([self.view(saved.snapshot) for saved in reversed(self.line)])
        return Log(self.structure, (), renames, removals, changes)


def _leads_to(snapshot: Snapshot, head: Snapshot) -> bool:
    reached = head.ancestry | {head.writer: head.sequence}
    return snapshot.sequence <= reached.get(snapshot.writer, 0)
