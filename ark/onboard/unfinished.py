"""Trying a partial recovery again, in a home that may have been used and backed up since."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ark.errors import Busy
from ark.history.chain import History, tips
from ark.history.choose import choose_snapshot
from ark.machine import gaps
from ark.machine.config import Config
from ark.machine.gaps import UnfinishedRecovery
from ark.machine.machine import Machine
from ark.verify.recoverable import Chosen, preview


def find(
    machine: Machine, history: History, snapshot_text: str | None
) -> UnfinishedRecovery | None:
    """Find the recovery that this run carries on. Naming another snapshot starts a new recovery."""
    identity = machine.identity()
    if identity is None or identity.id != history.home or not machine.config.home.root.is_dir():
        return None
    earlier = gaps.load(machine.config.folder, identity.id).recovery
    if earlier and snapshot_text:
        same = choose_snapshot(history, snapshot_text).snapshot.id == earlier.named
        return earlier if same else None
    return earlier


def history_before(machine: Machine, history: History, earlier: UnfinishedRecovery) -> History:
    """Return the history without this machine's backups of the partial home."""
    identity = machine.identity()
    writer, snapshots = identity and identity.writer, (saved.snapshot for saved in history.saved)
    before = tips(s for s in snapshots if s.writer != writer or s.time <= earlier.began_at)
    head = max(before, key=lambda tip: tip.time, default=None)
    found = History(history.repository, history.home, head=head)
    found.tips = before
    return found


def overwrites_new_work(config: Config, chosen: Chosen, earlier: UnfinishedRecovery) -> bool:
    """Whether an exact restore would touch a file that has changed since the earlier attempt."""
    try:
        plan = preview(config, chosen)
    except Busy:  # It would replace a database that is in use.
        return True
    for place in set(plan.places()):
        for file in _files_at(config.home.path(place)):
            with suppress(OSError):
                stat = os.lstat(file)
                # A renamed file keeps its mtime, and on Windows ctime is the time of creation.
                if max(stat.st_ctime, stat.st_mtime) > earlier.wrote_at:
                    return True
    return False


def _files_at(path: Path) -> Iterator[str]:
    yield from (str(path), f"{path}-wal")
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)
