"""What stops a prune. Anything that deletes stops at the first doubt."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ark.errors import ArkError, Damaged, Missing, Unsupported
from ark.prune.retention import CLOCK_SLACK_SECONDS
from ark.repository import model
from ark.repository.catalog import read_index
from ark.repository.model import Snapshot
from ark.repository.needs import Needs, first_to_need
from ark.repository.records import Keep
from ark.repository.repo import OBJECT_NAME, Repository
from ark.store.registry import store_time
from ark.text import count, local_time, some

_LITTER = ("thumbs.db", "desktop.ini")  # left in any folder that Windows has shown


class Doubt(ArkError):
    code = "doubt"

    def __init__(self, repository: Repository, what: str, advice: str) -> None:
        super().__init__(f"Prune stopped in {repository.store.url}: {what} {advice}")


class WrongClock(Doubt):
    code = "clock"


class MissingData(Doubt):
    pass


def check_clock(repository: Repository, now: float) -> None:
    theirs = store_time(repository.store)
    if abs(theirs - now) > CLOCK_SLACK_SECONDS:
        raise WrongClock(
            repository,
            f"this machine's clock says {local_time(now)}, and the store's {local_time(theirs)}.",
            "Nothing was changed. Set the clock that is wrong.",
        )


def check_readable(repository: Repository) -> None:
    repository.check_understood()
    if names := sorted(repository.unreadable.keys() - repository.written_off()):
        repository.check_none_withheld("packs")  # An archived pack needs no repair.
        raise Doubt(
            repository,
            f"{some(names, 3)} cannot be read, so Ark cannot tell what is still needed.",
            "Run `ark verify`, then `ark repair`. If a later Ark writes here, upgrade this one.",
        )


def check_no_strangers(repository: Repository) -> None:
    """A later Ark's snapshot, or one that a sync program renamed, may need any chunk."""
    for folder in ("records", "snapshots"):
        for stat in repository.store.list(folder):
            if not OBJECT_NAME.fullmatch(stat.name) and not stat.name.lower().endswith(_LITTER):
                raise Doubt(
                    repository,
                    f"this Ark does not know what {stat.name} is.",
                    "Upgrade Ark or, if Ark did not write it, move it out of the repository.",
                )


def check_none_vanished(repository: Repository) -> None:
    """Every kept snapshot is listed, or a collector dropped it. Else the listing may be short."""

    if suspects := repository.vanished():
        repository.refresh("records")  # its drop record may be newer than the last reading
        if suspects := suspects & repository.vanished():
            raise Doubt(
                repository,
                f"the listing lacks {count(len(suspects), 'snapshot')} that no prune deleted"
                f" ({some(sorted(suspects), 2)}).",
                "Try again. If it stays so, run `ark verify`, then `ark repair`.",
            )


def check_never_kept(repository: Repository, objects: Collection[str]) -> None:
    """A snapshot also looks never kept when a listing lacks its keep record. The index knows."""
    if not objects or not (indexes := repository.indexes("meta")):
        return
    try:
        bundle = read_index(repository.store, repository.key, indexes[-1])
    except (Damaged, Missing, Unsupported):
        return
    for name, (_, body) in bundle.items():
        if name.startswith("records/keep-") and name not in repository.listed:
            target = model.decode(body, Keep, name).object
            if target in objects:
                short = repository.snapshots[target].id[:8]
                raise Doubt(
                    repository,
                    f"the listing lacks the record that keeps snapshot {short}.",
                    f"Try again. If it stays so, run: ark undelete {short}",
                )


def no_snapshot(repository: Repository) -> Doubt:
    return Doubt(
        repository,
        "it holds data, but no snapshot outside the trash.",
        "Make a backup, or bring one back with `ark undelete`.",
    )


def missing_chunks(repository: Repository, snapshot_ids: Iterable[str] = ()) -> Doubt:
    short = next((snapshot_id[:8] for snapshot_id in snapshot_ids), "")
    return MissingData(
        repository,
        f"{f'snapshot {short}' if short else 'a snapshot'} needs data that is missing or damaged.",
        "Run `ark verify`, then `ark repair`. To give up a snapshot that cannot be mended:"
        f" ark forget {short or 'SNAPSHOT'} --now",
    )


def check_whole(repository: Repository, needs: Needs, snapshots: Collection[Snapshot]) -> None:
    """Add the snapshots to `needs`. Each must be readable, and have each chunk in some pack."""
    if damaged := needs.add_each(snapshots):
        raise missing_chunks(repository, damaged)
    if missing := {chunk for chunk in needs.chunks if not repository.can_read(chunk)}:
        raise missing_chunks(repository, first_to_need(repository, snapshots, missing))
