#!/usr/bin/env python3
"""Restore a snapshot from a repository in a folder, with nothing of Ark. See docs/format.md.

    pip install cryptography blake3 zstandard msgspec
    python rescue.py REPOSITORY                                lists the snapshots
    python rescue.py REPOSITORY SNAPSHOT FOLDER                writes one into a new folder
    python rescue.py REPOSITORY SNAPSHOT --history             lists the changes that led to one
    python rescue.py REPOSITORY SNAPSHOT --before CHANGE PATH  writes a change's earlier version

The passphrase or recovery key comes from ARK_PASSPHRASE, or a prompt. A followed link is written
as what it led to, and outside roots go under _external/. The earlier version of a chat is a JSON
Lines file of the messages that left it.
"""

import base64
import getpass
import json
import os
import re
import sqlite3
import struct
import sys
import time
import unicodedata
from collections import namedtuple
from pathlib import Path

import zstandard
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from msgspec.msgpack import decode

MAGIC, HEADER = b"ARK\x01", 36
FEATURES = {"omitted-pages", "layered-maps", "history", "revisions"}
Change = namedtuple(
    "Change",
    "sequence number snapshot parent time piece verb key new_key name fate level reason names among"
    " cause old new",
)


def segment(key, name, header, offset, sealed):
    cipher = AESGCM(blake3(header[4:HEADER], key=key).digest())
    return cipher.decrypt(offset.to_bytes(12, "big"), sealed, MAGIC + name.encode())


def unlock(root, secret):
    for path in sorted(root.glob("keys/[0-9a-f]*")):
        try:
            key = json.loads(path.read_bytes())
            text = unicodedata.normalize("NFKC", secret)
            if key["kind"] == "recovery":
                text = re.sub("[^A-Z0-9]", "", text.upper()).translate(str.maketrans("018", "OIB"))
                text = "ARK" + text if len(text) == 32 else text
            cost, sealed = key["cost"], base64.b64decode(key["sealed"])
            wrapping = Argon2id(
                salt=base64.b64decode(key["salt"]),
                length=32,
                iterations=cost["passes"],
                lanes=cost["lanes"],
                memory_cost=cost["memory_kib"],
            ).derive(text.encode("utf-8", "surrogateescape"))
            name = f"keys/{path.name} {key['kind']} {key['created']}"
            master = segment(wrapping, name, sealed, HEADER, sealed[HEADER:])
            repository = blake3(master, derive_key_context="ark 1 repository id").hexdigest(8)
            if len(master) == 32 and path.name.startswith(f"{repository}-"):
                return master
        except (InvalidTag, ValueError, KeyError, TypeError, OSError):
            continue
    sys.exit(f"That secret opens no key in {root}.")


class Repository:
    def __init__(self, root, secret):
        master = unlock(root, secret)
        self.root, self.slots, self.snapshots, self.failures = root, {}, {}, 0
        self.sealing = blake3(master, derive_key_context="ark 1 sealing").digest()
        self.id_key = blake3(master, derive_key_context="ark 1 chunk id").digest()
        for path in (*root.glob("packs/*-*"), *root.glob("snapshots/[0-9a-f]*")):
            try:
                self.load(f"{path.parent.name}/{path.name}", path.stat().st_size)
            except (InvalidTag, ValueError, OSError):
                print(f"{path} is damaged.", file=sys.stderr)

    def read(self, name, offset, length):
        with open(self.root / name, "rb") as file:
            header = file.read(HEADER)
            file.seek(offset)
            return segment(self.sealing, name, header, offset, file.read(length))

    def load(self, name, size):
        if name.startswith("snapshots/"):
            snapshot = decode(zstandard.decompress(self.read(name, HEADER, size)))
            known = self.snapshots.get(snapshot["id"], {})
            if snapshot.get("revision", 0) >= known.get("revision", 0):
                self.snapshots[snapshot["id"]] = snapshot
            return
        length = int.from_bytes(self.read(name, size - 20, 20), "big")
        _, ids, lengths = decode(self.read(name, size - 20 - length, length))
        offset = HEADER
        for number, length in enumerate(lengths):
            chunk_id = ids[32 * number : 32 * number + 32]
            self.slots.setdefault(chunk_id, []).append((name, offset, length))
            offset += length

    def chunk(self, chunk_id):
        for slot in self.slots.get(chunk_id, ()):
            try:
                data = zstandard.decompress(self.read(*slot))
            except InvalidTag:
                continue
            if blake3(data, key=self.id_key).digest() == chunk_id:
                return data
        raise OSError("a chunk is missing or damaged")

    def write(self, node, path):
        node = node + [None, None, 0, 0, 0, [], [], "", "", None, []][len(node) :]
        _, kind, mode, mtime_ns, size, chunks, _, target, _, behind, indexes = node
        if behind:
            return self.write(behind, path)
        try:
            if kind == "link":
                return os.symlink(file_name(target), path)
            if kind == "folder":
                path.mkdir(exist_ok=not path.is_symlink())
                for child in (child for tree in chunks for child in decode(self.chunk(tree))):
                    if child[0] in ("", ".", "..") or "/" in child[0]:
                        raise OSError("its tree names a path outside it")
                    self.write(child, path / file_name(child[0]))
            elif kind == "database":
                self.write_database(path, size, chunks, indexes)
            else:
                with open(path, "xb") as file:
                    file.writelines(map(self.chunk, chunks))
            os.utime(path, ns=(mtime_ns, mtime_ns))
            os.chmod(path, mode & 0o777)
        except (OSError, sqlite3.Error) as error:
            self.failures += 1
            print(f"{str(path)!a} is incomplete: {error}", file=sys.stderr)
        return None

    def arrays(self, chunk_ids):
        """Yield the members of the history's index chunks or pages, and go on past damage."""
        for chunk_id in chunk_ids:
            try:
                yield from decode(self.chunk(chunk_id))
            except OSError as error:
                self.failures += 1
                print(f"The history is incomplete: {error}", file=sys.stderr)

    def changes(self, snapshot):
        pages = (entry[0] for entry in self.arrays(snapshot.get("history", ())))
        return (Change(*fields[: len(Change._fields)]) for fields in self.arrays(pages))

    def write_database(self, path, size, blocks, indexes):
        page, extents, page_bytes = 0, {}, 0
        for block in blocks:
            page_bytes, extent_pages, _, chunks, _, runs = decode(self.chunk(block))
            for index, first, count in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
                if index == -2:
                    page = first * extent_pages
                    continue
                if page % extent_pages == 0:
                    extents[page] = extent = []
                extent.append((chunks[index] if index >= 0 else None, page, first, count))
                page += count
        omitted, wanted = [], {}
        for chunk_id, page, first, count in (run for runs in extents.values() for run in runs):
            if chunk_id is None:
                omitted += range(page + 1, page + count + 1)
            else:
                wanted.setdefault(chunk_id, []).append((page, first, count))
        with open(path, "xb") as file:
            file.truncate(size)
            for chunk_id, runs in wanted.items():
                data = self.chunk(chunk_id)
                for page, first, count in runs:
                    file.seek(page * page_bytes)
                    file.write(data[first * page_bytes : (first + count) * page_bytes])
        if indexes:
            rebuild(path, indexes, omitted, page_bytes)


def rebuild(path, indexes, omitted, page_bytes):
    database = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
    pages = dict(database.execute("SELECT name, rootpage FROM sqlite_master"))
    database.close()
    cells = bytes.fromhex("030103000c 0a0a03001a 00000000000000")
    start = page_bytes - len(cells)
    empty = {
        "_data": struct.pack(">BHHHBHH", 13, 0, 2, start, 0, start, start + 5).ljust(start, b"\0")
        + cells,
        "_idx": struct.pack(">BHHHB", 10, 0, 0, page_bytes % 65536, 0),
    }
    roots = {pages[index + end]: content for index in indexes for end, content in empty.items()}
    free = [page for page in omitted if page not in roots]
    with open(path, "r+b") as file:
        for page, content in roots.items():
            file.seek((page - 1) * page_bytes)
            file.write(content)
        for page, following in zip(free, [*free[1:], 0], strict=False):  # trunks with no leaves
            file.seek((page - 1) * page_bytes)
            file.write(struct.pack(">II", following, 0))
        file.seek(32)
        file.write(struct.pack(">II", free[0] if free else 0, len(free)))
    database = sqlite3.connect(path, isolation_level=None)
    for index in (name.replace('"', '""') for name in indexes):
        database.execute(f"""INSERT INTO "{index}"("{index}") VALUES ('rebuild')""")
    database.close()


def file_name(text):
    return os.fsdecode(re.sub(rb"\0(..)", lambda m: bytes.fromhex(m[1].decode()), text.encode()))


def list_history(repository, snapshot):
    for it in repository.changes(snapshot):
        words = time.ctime(it.time), it.verb, ascii(it.piece), ascii(it.name)
        print(f"{it.snapshot}.{it.number}", *words)


def write_earlier(repository, snapshot, wanted, path):
    start, _, number = wanted.partition(".")
    changes = repository.changes(snapshot)
    found = [it for it in changes if it.snapshot.startswith(start) and str(it.number) == number]
    if len(found) != 1:
        sys.exit(f"{wanted} is not one change in that snapshot's history.")
    if os.path.lexists(path):
        sys.exit(f"{path} exists already.")
    if not (old := found[0].old):
        sys.exit(f"{wanted} added something, so it has no earlier version.")
    elsewhere = f"Look in snapshot {found[0].parent}, if that is still there."
    os.umask(0o077)
    if old.get("node"):
        repository.write(old["node"], path)
    elif old.get("text"):
        path.write_bytes(old["text"].encode())
    else:
        sys.exit(f"The history has only the name of that version. {elsewhere}")
    for omitted in old.get("facts", {}).get("omitted", ()):
        repository.failures += 1
        print(f"The history leaves out {omitted!a}. {elsewhere}", file=sys.stderr)


def write_snapshot(repository, snapshot, folder):
    folder.mkdir(0o700)
    for place, node in sorted(snapshot["roots"].items()):
        inner = "_root" + place[1:] if place.startswith("//") else place[3:]
        path = Path(folder, "_external", file_name(inner)) if place else folder
        if not path.resolve().is_relative_to(folder.resolve()):
            sys.exit("A root leads out of the folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        repository.write(node, path)


def main(root, wanted=None, action=None, change=None, path=None):
    secret = os.environ.get("ARK_PASSPHRASE") or getpass.getpass("Passphrase or recovery key: ")
    repository = Repository(Path(root), secret)
    if wanted is None:
        for it in sorted(repository.snapshots.values(), key=lambda snapshot: snapshot["time"]):
            print(it["id"], time.ctime(it["time"]), it["kind"], ascii(it["home_name"]))
        return 0
    found = [it for key, it in repository.snapshots.items() if key.startswith(wanted)]
    if len(found) != 1 or set(found[0].get("features", ())) - FEATURES:
        sys.exit(f"{wanted} is not one snapshot that this script can read.")
    if action not in ("--history", "--before"):
        write_snapshot(repository, found[0], Path(action))
    elif "history" not in found[0].get("features", ()):
        sys.exit(f"{wanted} was written before Ark kept a history. Try a later snapshot.")
    elif action == "--history":
        list_history(repository, found[0])
    else:
        write_earlier(repository, found[0], change, Path(path))
    return 3 if repository.failures else 0


if __name__ == "__main__":
    is_usage = len(sys.argv) in ((6,) if "--before" in sys.argv[3:4] else (2, 4))
    sys.exit(main(*sys.argv[1:]) if is_usage else __doc__)
