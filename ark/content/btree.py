"""Finding the pages that some tables of an SQLite database occupy, and reading no others.

The layouts of the pages are those of https://www.sqlite.org/fileformat.html. SQLite's own `dbstat`
would tell the same, but many builds lack it, and it must read every page anew each time.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO

import msgspec

# The uses of a page. One that the walk did not reach has none of them, and is 0.
TREE, OVERFLOW = 1, 2
INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = 0x02, 0x05, 0x0A, 0x0D
HEADER_BYTES = {INDEX_INTERIOR: 12, TABLE_INTERIOR: 12, INDEX_LEAF: 8, TABLE_LEAF: 8}
FILE_HEADER_BYTES = 100
_PAGE_NUMBER = struct.Struct(">I")
_PAGES_BETWEEN_PAUSES = 4096


class Malformed(Exception):
    """The pages do not form trees, so nothing can be said of which are in use."""


class Layout(msgspec.Struct, array_like=True):
    """What a walk found. Each field but `links` has an entry for each page, from page 1 on.

    A link is the number of a page that another names, made negative for an overflow page.
    """

    uses: bytes = b""
    starts: bytes = b""  # An array that says where each page's links begin.
    counts: bytes = b""  # An array that says how many they are.
    links: bytes = b""

    def links_of(self) -> Callable[[int], Sequence[int]]:
        starts, counts = memoryview(self.starts).cast("I"), memoryview(self.counts).cast("H")
        links = memoryview(self.links).cast("q")
        return lambda page: links[starts[page - 1] : starts[page - 1] + counts[page - 1]]


class Walker:
    def __init__(self, file: BinaryIO, page_bytes: int, pages: int) -> None:
        """The file must hold still, and its pages must have no reserved bytes."""
        self.file, self.page_bytes, self._pages = file, page_bytes, pages
        # By the first page of each overflow chain that was read: the bytes that the chain holds.
        self.chain_bytes: dict[int, int] = {}

    def walk(self, roots: Iterable[int], known: Layout, pause: Callable[[], None]) -> Layout:
        """Follow the trees from their roots. `pause` is called now and then, and may raise.

        A page that has the same use in `known` is not read, so `known` must give no use to a page
        that has changed since.
        """
        pages = self._pages
        uses, links = bytearray(pages), array("q")
        starts, counts = array("I", bytes(4 * pages)), array("H", bytes(2 * pages))
        known_uses, known_links = known.uses.ljust(pages, b"\0"), known.links_of()
        known_counts = memoryview(known.counts).cast("H")
        waiting = list(roots)
        while waiting:
            link = waiting.pop()
            page, use = (link, TREE) if link > 0 else (-link, OVERFLOW)
            at = page - 1
            if not 0 < page <= pages or uses[at]:
                raise Malformed
            uses[at] = use
            if known_uses[at] != use:
                found = self._read_links(page, use)
                if not page % _PAGES_BETWEEN_PAUSES:
                    pause()
            elif known_counts[at]:
                found = known_links(page)
            else:
                continue
            starts[at], counts[at] = len(links), len(found)
            links.extend(found)
            waiting += found
        return Layout(bytes(uses), starts.tobytes(), counts.tobytes(), links.tobytes())

    def _read_links(self, number: int, use: int) -> Sequence[int]:
        self.file.seek((number - 1) * self.page_bytes)
        try:
            if use == OVERFLOW:
                (following,) = _PAGE_NUMBER.unpack(self.file.read(_PAGE_NUMBER.size))
                return [-following] if following else []
            page = self.file.read(self.page_bytes)
            return self._links_in(page, FILE_HEADER_BYTES if number == 1 else 0)
        except (struct.error, IndexError, KeyError):
            raise Malformed from None

    def _links_in(self, page: bytes, header_at: int) -> list[int]:
        kind, cell_count = page[header_at], page[header_at + 3] << 8 | page[header_at + 4]
        cells = struct.unpack_from(f">{cell_count}H", page, header_at + HEADER_BYTES[kind])
        links = []
        if kind in (TABLE_INTERIOR, INDEX_INTERIOR):
            links = [_PAGE_NUMBER.unpack_from(page, at)[0] for at in (*cells, header_at + 8)]
            if kind == TABLE_INTERIOR:
                return links
            cells = tuple(at + _PAGE_NUMBER.size for at in cells)

        # A cell begins with its payload's size. What exceeds `most` bytes goes to overflow pages.
        size = self.page_bytes
        most = size - 35 if kind == TABLE_LEAF else (size - 12) * 64 // 255 - 23
        surely_fits = min(most, 0x7F)
        for cell in cells:
            if page[cell] <= surely_fits:
                continue
            payload, at = read_varint(page, cell)
            if payload > most:
                if kind == TABLE_LEAF:
                    _rowid, at = read_varint(page, at)
                least = (size - 12) * 32 // 255 - 23
                local = least + (payload - least) % (size - 4)
                local = local if local <= most else least
                (first,) = _PAGE_NUMBER.unpack_from(page, at + local)
                links.append(-first)
                self.chain_bytes[first] = payload - local
        return links


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return SQLite's variable-length integer at that offset, and the offset after it."""
    number = 0
    for end in range(at, at + 8):
        byte = data[end]
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            return number, end + 1
    return number << 8 | data[at + 8], at + 9


def read_varints(data: bytes, at: int = 0) -> list[int]:
    numbers = []
    while at < len(data):
        number, at = read_varint(data, at)
        numbers.append(number)
    return numbers


def varints(numbers: Iterable[int]) -> bytes:
    """Encode numbers below 2**56."""
    encoded = bytearray()
    for number in numbers:
        shifts = range((number.bit_length() - 1) // 7 * 7, 0, -7)
        encoded += bytes([*(0x80 | number >> shift & 0x7F for shift in shifts), number & 0x7F])
    return bytes(encoded)
