"""Which erases a copy has been through, so that nothing brings back what they removed.

Only `ark erase` carries one out, since it alone is told what to look for. A record that spread by
itself would also let whoever can write to one copy destroy the others.
"""

from __future__ import annotations

from collections.abc import Iterable

from ark.repository.records import Erase
from ark.repository.repo import Repository


def latest(repository: Repository) -> dict[tuple[str, str], Erase]:
    """Return the last round of each erase, by home and mark."""
    records = sorted(repository.ledger.records(Erase), key=lambda record: record.round)
    return {(record.home, record.mark): record for record in records}


def unknown(repository: Repository, other: Repository) -> list[Erase]:
    """List the erases in `other` that this repository has no record of."""
    own = latest(repository)
    return [r for key, r in latest(other).items() if key not in own or own[key].round < r.round]


def _homes(repository: Repository) -> set[str]:
    return {snapshot.home for snapshot in repository.snapshots.values()}


def missed(repository: Repository, other: Repository) -> list[Erase]:
    """List the erases in `other` whose content this repository's snapshots may still hold."""
    homes = _homes(repository)
    return [record for record in unknown(repository, other) if record.home in homes]


def unerased_homes(source: Repository, destination: Repository) -> set[str]:
    """Return the ids of the homes of which nothing may be copied from the one to the other."""
    return {record.home for record in missed(source, destination)}


def inherit(source: Repository, destination: Repository) -> None:
    """A copy that gets all of a home's snapshots from `source` has been through its erases too."""
    homes = _homes(destination)
    accept(destination, [r for r in unknown(destination, source) if r.home not in homes])


def accept(repository: Repository, records: Iterable[Erase]) -> None:
    """Have the repository count as erased, whatever it holds."""
    for record in records:
        repository.put_record(record)


def scrubbed_databases(repository: Repository, home: str) -> set[str]:
    """Return the places of the databases whose leftovers a backup must leave out."""
    records = repository.ledger.records(Erase)
    return {place for record in records if record.home == home for place in record.databases}
