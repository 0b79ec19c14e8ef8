"""Whether a repository still has the data of a snapshot, judged without reading that data."""

from __future__ import annotations

from msgspec.structs import replace

from ark.errors import Damaged
from ark.repository.model import Snapshot
from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.view import Structure
from ark.repository.vouched import Vouched


class Presence:
    """Walks each snapshot's trees once, however many copies it is asked about."""

    def __init__(self) -> None:
        self._chunks: dict[str, set[bytes]] = {}

    def is_whole(self, repository: Repository, snapshot: Snapshot) -> bool:
        """Whether a pack that is listed, at the size that it had, names each chunk it needs.

        This finds packs that were removed or cut short. A changed byte is for verify to find.
        """
        if self._has_all(repository, snapshot):
            return True
        # A prune may have moved chunks since the listing, or a push may have brought them.
        repository.refresh("records", "packs")
        return self._has_all(repository, snapshot)

    def _has_all(self, repository: Repository, snapshot: Snapshot) -> bool:
        def read(chunk_id: bytes) -> bytes:
            if not repository.can_read(chunk_id):  # the reader would turn to the other copies
                raise Damaged(f"A tree is missing from {repository.store.url}.")
            return repository.chunks.read_structure(chunk_id)

        structure, vouched = Structure(read), Vouched(repository)
        is_vouched = vouched.baseline(snapshot.home).is_of(snapshot) and not snapshot.lost
        try:
            if not is_vouched and snapshot.id not in self._chunks:
                trees = Needs(structure, [replace(snapshot, history=())])
                self._chunks[snapshot.id] = trees.chunks
            history = Needs(structure, vouched=vouched.pages)
            history.add_history(snapshot)
        except Damaged:
            return False
        walked = set() if is_vouched else self._chunks[snapshot.id]
        return all(map(repository.can_read, walked | history.chunks))
