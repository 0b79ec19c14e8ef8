"""Making lost chunks again from the live home. Each is stored only if its id is the lost one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ark.backup.capture import rules_for, scan_outside
from ark.backup.inventory import Inventory
from ark.backup.live import HashingSink
from ark.content import maps
from ark.content.files import read_file
from ark.content.scan import Scanner
from ark.errors import ArkError, Damaged
from ark.hermes.home import Home
from ark.hermes.layout import is_brain
from ark.machine import homes
from ark.machine.machine import Machine
from ark.progress import SILENT
from ark.repository.repo import Repository
from ark.repository.view import Structure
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


class Regrower:
    def __init__(self, machine: Machine, repository: Repository) -> None:
        self._machine = machine
        self._repository = repository
        self._roots = {i.id: Path(to_os(i.path)) for i in homes.known(machine.folder)}
        self._structure: dict[Home, dict[bytes, bytes]] = {}

    def regrow(self, harms: Iterable[Harm], lost: set[bytes], structure: set[bytes]) -> set[bytes]:
        """`structure` names the trees, maps and manifest parts. Returns the chunks stored."""
        hurt: set[Home] = set()
        files: dict[Path, Use] = {}
        databases: dict[Path, set[tuple[bytes, ...]]] = defaultdict(set)  # their page maps
        for harm in harms:
            hurt.add(home := Home(self._roots.get(harm.snapshot.home, self._machine.home.root)))
            for place, node in harm.places.items():
                with suppress(Damaged):
                    if node.kind == "database":
                        databases[home.path(place)].add(node.chunks)
                    elif node.kind == "file":
                        files[home.path(place)] = "brain" if is_brain(place) else "data"

        with ChunkWriter(self._repository) as writer:
            sieve = _Sieve(writer, set(lost))
            for home in hurt if lost & structure else ():
                for data in self._structure_of(home).values():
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

    def _structure_of(self, home: Home) -> dict[bytes, bytes]:
        """The trees, page maps and manifest that a first backup of the home would store now."""
        if home not in self._structure:
            sink = HashingSink(self._repository.key)
            self._structure[home] = sink.structure
            with suppress(OSError, ArkError):
                _describe(self._machine, home, sink)
        return self._structure[home]


def _describe(machine: Machine, home: Home, sink: HashingSink) -> None:
    rules, structure = rules_for(machine, home), Structure(sink.structure.__getitem__)
    rules.reads = lambda place: True
    rebuild = machine.settings.search_index == "rebuild"
    scanner = Scanner(sink, structure, rules, machine.folder.scratch, leave_index_out=rebuild)
    if (root := scanner.root("", str(home.root), None)) is None:
        return
    roots = {"": root}

    def inventory() -> Inventory:
        return Inventory(
            structure,
            roots,
            lambda place, _: home.path(place).read_bytes(),
            home=home,
            key=sink.key,
            parent=None,
            chats=scanner.findings.inspected.get,
            include=machine.settings.include,
        )

    roots |= scan_outside(scanner, rules, inventory(), {}, everything=True)
    whole = inventory()
    for piece in whole.pieces():
        structure.write_items(sink, whole.items(piece))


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
    with open(path, "rb") as file:
        for (_, page_bytes), places in offsets.items():
            pages = []
            for number in places:
                if number is not None:
                    file.seek(number * page_bytes)
                    pages.append(file.read(page_bytes))
            sieve.add(b"".join(pages), "data")
