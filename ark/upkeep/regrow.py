"""Making lost chunks again from the live home. Each is stored only if its id is the lost one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ark.content import pagemap
from ark.content.files import read_file
from ark.errors import Damaged
from ark.hermes.home import Home
from ark.machine import homes
from ark.machine.machine import Machine
from ark.progress import SILENT
from ark.repository.model import MapPart
from ark.repository.repo import Repository
from ark.repository.writer import ChunkWriter, Use
from ark.text import to_os
from ark.upkeep.harm import Harm


class _Sieve:
    """A sink that lets only the wanted chunks through."""

    def __init__(self, writer: ChunkWriter, wanted: set[bytes]) -> None:
        self.key = writer.key
        self.wanted = wanted
        self._writer = writer

    def add(self, data: bytes, use: Use) -> bytes:
        if (chunk_id := self.key.chunk_id(data)) in self.wanted:
            self._writer.add(data, use)
            self.wanted.remove(chunk_id)
        return chunk_id

    def has(self, chunk_id: bytes) -> bool:
        return chunk_id not in self.wanted

    def settle(self) -> None:
        self._writer.settle()


def regrow(
    machine: Machine, repository: Repository, harms: Iterable[Harm], lost: set[bytes]
) -> set[bytes]:
    """Returns the chunks that it stored."""
    roots = {identity.id: Path(to_os(identity.path)) for identity in homes.known(machine.folder)}
    files: set[Path] = set()
    databases: dict[Path, set[tuple[bytes, ...]]] = defaultdict(set)  # their page maps
    for harm in harms:
        home = Home(roots.get(harm.snapshot.home, machine.home.root))
        for place, node in harm.places.items():
            with suppress(Damaged):
                if node.kind == "database":
                    databases[home.path(place)].add(node.chunks)
                elif node.kind == "file":
                    files.add(home.path(place))

    with ChunkWriter(repository) as writer:
        sieve = _Sieve(writer, set(lost))
        for path in sorted(files):
            with suppress(OSError):
                read_file(str(path), sieve, "data", SILENT, sniff=False)
        for path, maps in databases.items():
            versions = []
            for ids in maps:
                with suppress(Damaged):
                    versions.append(pagemap.read_parts(ids, repository.chunks.read_structure))
            with suppress(OSError):
                _regrow_pages(path, versions, sieve)
        writer.flush()
    return lost - sieve.wanted


def _regrow_pages(path: Path, versions: list[list[MapPart]], sieve: _Sieve) -> None:
    """A chunk can be made again while none of its pages has changed. The file is only read."""
    offsets: dict[tuple[bytes, int], list[int | None]] = {}  # by chunk and page size
    for parts in versions:
        page = 0
        for part in parts:
            for index, first, count in pagemap.runs_of(part):
                if index != pagemap.OMITTED and part.chunks[index] in sieve.wanted:
                    blank: list[int | None] = [None] * part.chunk_pages[index]
                    places = offsets.setdefault((part.chunks[index], part.page_bytes), blank)
                    places[first : first + count] = range(page, page + count)
                page += count
    if not path.is_file():
        return
    with open(path, "rb") as file:
        for (_, page_bytes), places in offsets.items():
            pages = []
            for number in places:
                if number is not None:
                    file.seek(number * page_bytes)
                    pages.append(file.read(page_bytes))
            sieve.add(b"".join(pages), "data")
