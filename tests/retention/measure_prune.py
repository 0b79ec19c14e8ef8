"""Time and peak memory of `ark prune` on a folder repository that was never pruned.

    python -m tests.retention.measure_prune [SNAPSHOTS]

Each made-up hourly snapshot is a real one with two new packs: four data chunks, three trees of
40 entries, a page map block and a manifest block.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from ark.repository import model
from ark.repository.crypto import fresh_id
from ark.repository.model import Item, MapBlock, Node
from ark.repository.records import Keep
from ark.repository.view import Structure
from ark.repository.writer import ChunkWriter
from ark.text import HOUR
from tests.retention.living import Installation
from tests.support import homes


def build(folder, number):
    installation = Installation(homes.make_home(folder / "home"), folder / "ark")
    installation.backup(time=time.time() - (number + 1) * HOUR)
    with installation.machine() as machine, ChunkWriter(machine.opener.open()) as writer:
        repository, pages = writer.repository, []
        [snapshot] = repository.snapshots.values()
        real = snapshot.roots[""]
        for _ in range(number):
            structure = Structure(repository.chunks.read_structure)
            data = [writer.add(os.urandom(2000), "data") for _ in range(4)]
            pages = [*pages[-60:], *data]
            block = MapBlock(4096, 16, os.urandom(1024), pages, [1] * len(pages), [0, 0, 1] * 200)
            page_map = writer.add(model.encode(block), "structure")
            nodes = [real, Node("state.db", "database", 0o600, 0, chunks=(page_map,))]
            for _ in range(3):
                files = [Node(f"f{n}", "file", 0o600, n, 2000, (c,)) for n, c in enumerate(pages)]
                inner = [replace(node, name=node.name or "real") for node in nodes]
                tree = structure.write_tree(writer, [*inner, *files[:38]])
                nodes = [Node("", "folder", 0o700, 0, chunks=tree)]
            chats = [
                Item(str(n), f"Chat {n}", c[:16], "state.db") for n, c in enumerate(pages[:40])
            ]
            manifest = snapshot.manifest | {
                "default/sessions": structure.write_items(writer, chats)
            }
            writer.flush()
            snapshot = replace(
                snapshot,
                id=fresh_id(),
                time=snapshot.time + HOUR,
                parent=snapshot.id,
                sequence=snapshot.sequence + 1,
                roots={"": nodes[0]},
                manifest=manifest,
            )
            repository.put_record(Keep(object=repository.put_snapshot(snapshot)))


def measure(folder, title, *arguments, days_later=0):
    later = f"import time; real = time.time; time.time = lambda: real() + {days_later} * 86400"
    same = (
        "from ark.prune import preconditions; preconditions.store_time = lambda store: time.time()"
    )
    command = [sys.executable, "-c", f"{later}; {same}; from ark.cli import main; main()"]
    environment = os.environ | {"ARK_DIR": str(folder / "ark"), "HERMES_HOME": str(folder / "home")}
    started = time.monotonic()
    with subprocess.Popen([*command, "prune", *arguments], env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, busy = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"== {title}: {seconds:.1f} s, {busy:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["build"]:  # by itself, since a child inherits its parent's peak
        build(Path(sys.argv[2]), int(sys.argv[3]))
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        number = sys.argv[1] if sys.argv[1:] else "10000"
        subprocess.run([sys.executable, "-m", __spec__.name, "build", scratch, number], check=True)
        measure(Path(scratch), "first prune", "--now")
        measure(Path(scratch), "second prune, still merging", "--now")
        measure(Path(scratch), "emptying the trash", "--now", days_later=8)
