"""What this machine remembers of each copy: its last push, verify and drill. No request is made."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from ark.copies import expected_objects
from ark.machine import homes
from ark.machine.config import Config
from ark.machine.copy import Copy, all_copies
from ark.machine.opener import Opener
from ark.repository.repo import Repository
from ark.store.registry import traits


class CopyRecord(msgspec.Struct):
    pushed_at: float | None = None  # the last push that left nothing to do
    error: str = ""  # why the last push or lock extension failed
    sequences: dict[str, int] = {}  # by writer: its newest snapshot that the copy holds
    locked_until: float | None = None  # the earliest end of a lock on what the copy needs
    folder: str = ""  # the folder on this machine that its address stands for, if any
    # By mark: what each erase was of, which has not been carried out there.
    unerased: dict[str, str] = {}

    verified_at: float | None = None
    damage: str = ""  # what the last verify found
    suspects: list[str] = []  # packs found damaged, which every verify reads again
    rolled_at: float | None = None
    rolled_to: int = 0  # the next share of a rolling verify

    drilled_at: float | None = None  # the last drill that passed
    drill_tried_at: float = 0.0
    drill_error: str = ""


class CopyStatus(CopyRecord, kw_only=True):
    name: str | None  # None for the main repository
    url: str
    behind: int  # snapshots made here since the newest that the copy holds
    same_disk: bool  # as the main repository or the home

    @property
    def is_bucket(self) -> bool:
        return not (traits(self.url).on_disk or self.folder)

    @property
    def unerased_note(self) -> str:
        what = " and ".join(dict.fromkeys(self.unerased.values()))
        return (
            f"An erase is unfinished: {self.name or 'the main repository'} may still hold {what}"
            " that you erased. Run the same `ark erase` again."
        )


def load(copy: Copy, repository_id: str) -> CopyRecord:
    return copy.load("copy", CopyRecord, repository_id)


def edit(copy: Copy, repository_id: str) -> AbstractContextManager[CopyRecord]:
    return copy.edit("copy", CopyRecord, repository_id)


def shares_a_disk(config: Config, url: str) -> bool:
    """Whether the loss of the home's disk, or the main repository's, would take that folder too."""
    device, own = _device(url), (_device(config.main_url), _device(config.home.root))
    return device is not None and device in own


def _device(folder: str | Path) -> int | None:
    try:
        return os.stat(folder).st_dev
    except OSError:
        return None


def copies(opener: Opener) -> list[CopyStatus]:
    """List the main repository, and then each remote."""
    repository_id, folder, found = opener.known_id(), opener.folder, []
    made = [(h, homes.runs(folder, h.id, repository_id).sequence) for h in homes.known(folder)]
    for copy in all_copies(opener):
        name, location, state = copy.name, copy.location, load(copy, repository_id)
        behind = sum(
            max(0, sequence - max(state.sequences.get(w, 0) for w in (home.writer, home.adopted)))
            for home, sequence in made
            if name
        )
        if not location.lock_days:
            state.locked_until, state.error = None, state.error if name else ""
        if not name and opener.config.settings.remotes:
            state.drill_error = ""  # No drill reads the main repository now, so none could pass.
        same_disk = name is not None and shares_a_disk(opener.config, state.folder or location.url)
        fields, url = msgspec.structs.asdict(state), location.url
        found.append(CopyStatus(**fields, name=name, url=url, behind=behind, same_disk=same_disk))
    return found


def missing_snapshots(copy: Copy, repository: Repository) -> list[str]:
    """The ids of snapshots that went, or stopped counting, though Ark did not remove them."""
    before = expected_objects.recall(copy, repository)
    if expected_objects.missing_snapshots(repository, before):
        # A backup or a prune may have run since the listing.
        repository.refresh("records", "snapshots")
        if missing := expected_objects.missing_snapshots(repository, before, settle=True):
            return sorted(missing)
    expected_objects.note(copy, repository)
    return []
