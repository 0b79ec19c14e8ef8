"""Verify one copy, and remember what was found."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import msgspec

from ark.copies import copy_status, expected_objects
from ark.errors import StoreError
from ark.machine.copy import Copy
from ark.machine.folder import ArkFolder
from ark.progress import SILENT, Progress
from ark.repository.commit import record_bad_chunks
from ark.repository.repo import Repository, list_repository
from ark.text import DAY
from ark.verify import cached_metadata
from ark.verify.inspection import Damage, Inspection

SHARES = 28  # a rolling verify reads one share of the packs a day


class Verified(msgspec.Struct, frozen=True):
    url: str
    findings: Damage
    read_bytes: int


def verify(
    copy: Copy, progress: Progress = SILENT, *, quick: bool = False, rolling: bool = False
) -> Verified:
    """`quick` reads all but the content of packs, and `rolling` adds the shares that are due."""
    repository_id, now = copy.open().key.repository_id, copy.opener.config.now()
    state = copy_status.load(copy, repository_id)
    days = min(SHARES, max(1, round((now - (state.rolled_at or now)) / DAY))) if rolling else 0
    shares = {(state.rolled_to + day) % SHARES for day in range(days)}

    def chosen(name: str) -> bool:
        in_share = int(name[-8:], 16) % SHARES in shares
        return not (quick or rolling) or in_share or name in state.suspects

    inspection = inspect(copy, chosen, progress)
    with inspection.repository:
        findings = inspection.look()
        with suppress(StoreError):  # verifying needs no right to write
            record_damage(copy.opener.folder, inspection.repository)
        remember(copy, inspection, findings)
    with copy_status.edit(copy, repository_id) as saved:
        if not quick:
            saved.verified_at = now
        if rolling:
            saved.rolled_at, saved.rolled_to = now, (state.rolled_to + days) % SHARES
    return Verified(inspection.repository.store.url, findings, inspection.read_bytes)


def open_bare(copy: Copy) -> Repository:
    """Open the copy with a fresh listing, and no cache, index or other copy to fall back on."""
    opened = copy.open()
    listing = list_repository(opened.store)
    return Repository(opened.store, opened.key, listing, use_index=False, clock=opened.now)


def inspect(copy: Copy, chosen: Callable[[str], bool], progress: Progress) -> Inspection:
    before = expected_objects.recall(copy, copy.open())  # before the listing
    return Inspection(open_bare(copy), before, chosen, progress)


def record_damage(folder: ArkFolder, repository: Repository) -> None:
    """Record the bad chunks, so that the next backup or push stores each again."""
    # A writer that has such a table in its cache would go on counting on the pack.
    for name, table in cached_metadata.lost_tables(folder, repository).items():
        repository.chunks.found_bad.update((name, chunk_id) for chunk_id, _, _ in table.rows())
    record_bad_chunks(repository)


def remember(copy: Copy, inspection: Inspection, findings: Damage) -> None:
    repository = inspection.repository
    expected_objects.note(copy, repository)
    with copy_status.edit(copy, repository.key.repository_id) as state:
        state.damage = findings.summary and f"{findings.summary}."
        state.suspects = [name for name in findings.objects if name.startswith("packs/")]
