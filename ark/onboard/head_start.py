"""Building the chats' search indexes while a recovery is still copying the repository.

A recovery copies the remote to this machine before it restores anything. The link is busy then, and
the cores are not, so the databases go first and are made ready meanwhile. This only saves time:
whatever fails here is left to the restore, which reports it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from ark import disk
from ark.content.extract import extract
from ark.errors import ArkError
from ark.hermes.layout import STATE_DB
from ark.progress import Progress
from ark.repository import threads
from ark.repository.commit import copy_chunks
from ark.repository.model import Node, join
from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.view import View
from ark.restore.apply.staging import Ready


class HeadStart(ExitStack):
    """Its files are removed when it is closed, unless a restore has taken them."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self._scratch = scratch
        self._ready: Ready = {}
        self._wait: Callable[[], object] | None = None

    def begin(self, saved: View, local: Repository, progress: Progress) -> None:
        """Copy the databases of `saved` to `local`, and begin to index them on other threads."""
        with suppress(ArkError, OSError):
            if not (databases := list(_unindexed(saved))):
                return
            needs = Needs(saved.structure)
            for node in databases:
                needs.add_node(node)
            progress.stage("Copying the chats")
            lacking = [chunk_id for chunk_id in needs.chunks if not local.has(chunk_id)]
            copy_chunks(saved.repository, local, lacking, progress)
            folder = self.enter_context(disk.scratch_folder(self._scratch))
            wanted = {str(folder / str(number)): node for number, node in enumerate(databases)}
            failed = extract(local, wanted, rebuild=False).failed
            written = [(path, node) for path, node in wanted.items() if path not in failed]
            self._wait = self.enter_context(threads.beside(self._index, written))

    def _index(self, database: tuple[str, Node]) -> None:
        from ark.content import reindex  # It loads apsw, which is slow.

        path, node = database
        with suppress(OSError):
            if not reindex.rebuild(path, node.rebuild):
                self._ready[node.chunks] = path

    def finish(self, progress: Progress) -> Ready:
        if self._wait:
            progress.stage("Rebuilding the search index")
            self._wait()
        return self._ready


def _unindexed(saved: View) -> Iterator[Node]:
    for folder in ("", *(join("profiles", name) for name in saved.children("profiles"))):
        if (node := saved.node(join(folder, STATE_DB))) and node.content.rebuild:
            yield node.content
