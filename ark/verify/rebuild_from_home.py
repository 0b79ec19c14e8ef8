"""Making lost chunks again from the live home. Each is stored only if its id is the lost one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ark import disk
from ark.backup.reader import HashingSink, HomeReader, index_policy, rules_for
from ark.backup.recorder import Slimmer
from ark.content import maps
from ark.content.files import read_file
from ark.errors import ArkError, Damaged
from ark.hermes.brain import is_brain
from ark.hermes.home import Home
from ark.history.compare import Comparison
from ark.history.pages import PageWriter
from ark.machine import homes
from ark.machine.config import Config
from ark.progress import SILENT
from ark.repository.damage_impact import Impact
from ark.repository.model import Snapshot
from ark.repository.repo import Repository
from ark.repository.writer import ChunkWriter, Use
from ark.text import to_os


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


class Regrower:
    def __init__(self, config: Config, repository: Repository) -> None:
        self._config = config
        self._repository = repository
        self._roots = {i.id: Path(to_os(i.path)) for i in homes.known(config.folder)}
        self._structure: dict[Home, dict[bytes, bytes]] = {}

    def regrow(
        self, harms: Iterable[Impact], lost: set[bytes], structure: set[bytes]
    ) -> set[bytes]:
        """`structure` names the trees, maps and manifest blocks. Returns the chunks stored."""
        hurt: dict[Home, list[Snapshot]] = defaultdict(list)
        files: dict[Path, Use] = {}
        databases: dict[Path, set[tuple[bytes, ...]]] = defaultdict(set)  # their page maps
        for harm in harms:
            home = Home(self._roots.get(harm.snapshot.home, self._config.home.root))
            hurt[home].append(harm.snapshot)
            for place, node in harm.places.items():
                with suppress(Damaged):
                    if node.kind == "database":
                        databases[home.path(place)].add(node.chunks)
                    elif node.kind == "file":
                        files[home.path(place)] = "brain" if is_brain(place) else "data"

        with ChunkWriter(self._repository) as writer:
            sieve = _Sieve(writer, set(lost))
            for home in hurt if lost & structure else ():
                for data in self._structure_of(home, hurt[home]).values():
                    sieve.add(data, "structure")
            for path, use in files.items():
                with suppress(OSError):
                    read_file(str(path), sieve, use, SILENT, sniff=False)
            for path, versions in databases.items():
                with suppress(OSError):
                    _regrow_pages(path, self._readable(versions), sieve)
            writer.flush()
        return lost - sieve.wanted

    def _readable(self, stored: Iterable[tuple[bytes, ...]]) -> list[maps.Map]:
        versions = []
        for ids in stored:
            with suppress(Damaged):
                versions.append(maps.read(ids, self._repository.chunks.read_structure))
        return versions

    def _structure_of(self, home: Home, snapshots: list[Snapshot]) -> dict[bytes, bytes]:
        """The trees, maps, manifest and history that a first backup of the home would store now."""
        if home not in self._structure:
            sink = HashingSink(self._repository.key)
            self._structure[home] = sink.structure
            with suppress(OSError, ArkError):
                _describe(
                    self._config, home, sink, [s for s in snapshots if s.history and not s.parent]
                )
        return self._structure[home]


def _describe(config: Config, home: Home, sink: HashingSink, firsts: list[Snapshot]) -> None:
    """`firsts` begin a chain, so their history says only that each item was added."""
    rules = rules_for(config, home)
    scanner = sink.scanner(rules, config.folder.scratch)
    scanner.carry = scanner.check = True
    scanner.index_policy = index_policy(config)
    reader = HomeReader(scanner, rules)
    if reader.read_home(lambda place: True):
        reader.read_outside(everything=True)
        inventory = reader.inventory()
        for piece in inventory.pieces():
            reader.structure.write_items(sink, inventory.items(piece))
        for it in firsts:
            found = Comparison(None, inventory, inventory.pieces(), it.time).run()
            added = found.changes(it.id, it.sequence, "", it.time)
            pages = PageWriter(reader.structure, sink, ())
            pages.append(Slimmer(reader.structure, sink).kept(added))
            pages.finish()


def _regrow_pages(path: Path, versions: list[maps.Map], sieve: _Sieve) -> None:
    """A chunk can be made again while none of its pages has changed. The file is only read."""
    offsets: dict[tuple[bytes, int], list[int | None]] = {}  # by chunk and page size
    for found in versions:
        for page, (index, first, count) in found.placed_runs():
            if index != maps.OMITTED and found.chunks[index] in sieve.wanted:
                blank: list[int | None] = [None] * found.chunk_pages[index]
                places = offsets.setdefault((found.chunks[index], found.page_bytes), blank)
                places[first : first + count] = range(page, page + count)
    if not path.is_file():
        return
    with open(path, "rb", opener=disk.open_shared) as file:
        for (_, page_bytes), places in offsets.items():
            pages = []
            for number in places:
                if number is not None:
                    file.seek(number * page_bytes)
                    pages.append(file.read(page_bytes))
            sieve.add(b"".join(pages), "data")
