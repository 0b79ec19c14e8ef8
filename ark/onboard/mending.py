"""Making a store fit for new backups after somebody deleted or overwrote what it held."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from ark.copies import remotes
from ark.copies.transfer import copy_content, copy_records
from ark.errors import Damaged, StoreError, Unsupported
from ark.history.chain import History
from ark.machine.opener import Opener
from ark.progress import Progress
from ark.repository import erases
from ark.repository.commit import commit
from ark.repository.model import KNOWN_FEATURES, Snapshot
from ark.repository.repo import Repository, list_repository
from ark.schedule import state
from ark.store.base import Location, Store
from ark.store.registry import backend, open_originals, traits
from ark.text import DAY, count
from ark.verify.rescue import Past


def copy_snapshots(
    source: Past, destination: Repository, snapshots: list[Snapshot], progress: Progress
) -> list[Snapshot]:
    """Have the destination keep the snapshots as they are, even if it forgot or rewrote them.

    Return the damaged snapshots.
    """
    held = {saved.snapshot.id: saved.snapshot for saved in destination.ledger.kept()}
    rewritten = {s.id for s in snapshots if s.id in source.unerased and held.get(s.id, s) != s}
    erases.accept(destination, erases.unknown(destination, source))
    understood = [s for s in snapshots if KNOWN_FEATURES.issuperset(s.features)]
    whole, needed = copy_content(source, destination, understood, progress)
    ids = {snapshot.id for snapshot in whole}
    copy_records(source, destination, ids)
    new = [s for s in whole if s.id not in held]
    new += (s.revised(held[s.id].revision + 1) for s in whole if s.id in rewritten)
    if new:
        commit(destination, sorted(new, key=lambda s: (s.sequence, s.time)), needed, source)
    return [snapshot for snapshot in snapshots if snapshot.id not in ids]


def mend(
    opener: Opener,
    location: Location,
    past: Past,
    snapshots: list[Snapshot],
    essential: Collection[str],
    progress: Progress,
) -> list[str]:
    """Only adds, and writes nothing to a store that is intact. Returns what there is to tell."""
    store, notes = opener.open_store(location), []
    has_versions = traits(location.url).has_versions
    if has_versions and (number := _put_back(store, open_originals(location), past, progress)):
        notes.append(f"{count(number, 'object')} in {store.url} had been deleted or overwritten.")
    with Repository(store, past.key, list_repository(store), clock=past.now) as present:
        kept, newest = present.ledger.kept_ids(), History(present, snapshots[0].home).tips
        state.pass_over(opener.folder, (tip.id for tip in newest))
        if notes or not kept.issuperset(essential):
            copy_snapshots(past, present, snapshots, progress)
            note = f"Ark has put this home's snapshots back in {store.url}."
            if notes or not present.unreadable:  # else damage explains why they were gone
                note += (
                    " If you did not remove them yourself, change the storage's credentials:"
                    " somebody else has them."
                )
            notes.append(note)
        elif past.unerased:
            copy_snapshots(past, present, snapshots, progress)
        if revoked := present.revoked() & set(past.key_names()) - past.revoked():
            notes.append(
                f"{count(len(revoked), 'key')} that opened the backups had been removed, and will"
                " stop working. Add a new one now: ark key add"
            )
    return notes


def _put_back(store: Store, originals: Store, past: Repository, progress: Progress) -> int:
    """Upload the genuine bytes of each overwritten object, and of each deleted key.

    Left alone, an overwritten pack could still be vouched for by an index, and a later snapshot
    would rely on it. Other deleted objects are simply missing, and most went in an honest prune.
    """
    present = {stat.name: stat for stat in remotes.listing_or_nothing(store)}
    names = past.standing_keys() - present.keys()
    rewritten = [stat for stat in originals.list() if present.get(stat.name, stat) != stat]
    progress.stage(f"Mending {store.url}", sum(stat.size for stat in rewritten))
    for name in names:
        store.put(name, originals.get(name))
    for stat in rewritten:
        genuine = originals.get(stat.name)
        if present[stat.name].size != stat.size or store.get(stat.name) != genuine:
            store.put(stat.name, genuine)
            names.add(stat.name)
        progress.advance(stat.size)
    return len(names)


def lock_days_of(location: Location, past: Repository) -> int:
    """Where no setting says, tell the days of the lock by the newest snapshot object."""
    with suppress(StoreError, Unsupported, Damaged):
        newest = max(past.stats("snapshots"), key=lambda stat: stat.modified)
        if until := backend(location).object_lock().until(newest.name):
            return max(0, round((until - newest.modified) / DAY))
    return 0
