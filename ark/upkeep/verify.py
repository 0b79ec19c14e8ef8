"""Verify one copy, and remember what was found."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ark.errors import StoreError
from ark.machine.machine import Machine
from ark.progress import SILENT, Progress
from ark.repository.commit import record_bad_chunks
from ark.repository.repo import Repository, list_repository
from ark.text import DAY
from ark.upkeep import health, salvage, seen
from ark.upkeep.inspection import Findings, Inspection

SHARES = 28  # a rolling verify reads one share of the packs a day


@dataclass(frozen=True)
class Report:
    url: str
    findings: Findings
    read_bytes: int

    @property
    def damage(self) -> str:
        """In a few words; nothing where all is sound."""
        return self.findings.summary


def verify(
    machine: Machine,
    remote: str | None = None,
    progress: Progress = SILENT,
    *,
    quick: bool = False,
    rolling: bool = False,
) -> Report:
    """`quick` reads all but the content of packs, and `rolling` adds the shares that are due."""
    repository_id, now = machine.open(remote).key.repository_id, time.time()
    state = health.load(machine, remote, repository_id)
    days = min(SHARES, max(1, round((now - (state.rolled_at or now)) / DAY))) if rolling else 0
    shares = {(state.rolled_to + day) % SHARES for day in range(days)}

    def chosen(name: str) -> bool:
        in_share = int(name[-8:], 16) % SHARES in shares
        return not (quick or rolling) or in_share or name in state.suspects

    inspection = inspect(machine, remote, chosen, progress)
    with inspection.repository:
        findings = inspection.look()
        with suppress(StoreError):  # verifying needs no right to write
            record_damage(machine, inspection.repository)
        remember(machine, remote, inspection, findings)
    with health.edit(machine, remote, repository_id) as saved:
        if not quick:
            saved.verified_at = now
        if rolling:
            saved.rolled_at, saved.rolled_to = now, (state.rolled_to + days) % SHARES
    return Report(inspection.repository.store.url, findings, inspection.read_bytes)


def open_bare(machine: Machine, remote: str | None) -> Repository:
    """Freshly listed, with no cache, no index and no other copy to fall back on."""
    opened = machine.open(remote)
    return Repository(opened.store, opened.key, list_repository(opened.store), use_index=False)


def inspect(
    machine: Machine, remote: str | None, chosen: Callable[[str], bool], progress: Progress
) -> Inspection:
    before = seen.recall(machine, remote, machine.open(remote))  # before the listing
    return Inspection(open_bare(machine, remote), before, chosen, progress)


def record_damage(machine: Machine, repository: Repository) -> None:
    """So that the next backup or push stores those chunks again."""
    # A writer that has such a table in its cache would go on counting on the pack.
    for name, table in salvage.lost_tables(machine, repository).items():
        repository.chunks.found_bad.update((name, chunk_id) for chunk_id, _, _ in table.rows())
    record_bad_chunks(repository)


def remember(
    machine: Machine, remote: str | None, inspection: Inspection, findings: Findings
) -> None:
    repository = inspection.repository
    seen.note(machine, remote, repository)
    with health.edit(machine, remote, repository.key.repository_id) as state:
        state.damage = findings.summary and f"{findings.summary}."
        state.suspects = [name for name in findings.objects if name.startswith("packs/")]
