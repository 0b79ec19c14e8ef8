"""Running an erase, and looking at a repository with the reader that shares no code with Ark."""

import io
import os
import re
import runpy
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import zstandard
from msgspec.msgpack import decode

from tests.faults.faulty import restored
from tests.support import homes
from tests.support.inprocess import call
from tests.support.programs import ROOT

KEY = "sk-dummy-Leak0042abcdefGHIJ7788"
ENV = "EXAMPLE_TOKEN=dummy-env-secret\nOTHER_KEY=dummy-other\n"
MASK = re.compile("ERASED[0-9a-f]{4}x*")
RESCUE = runpy.run_path(str(ROOT / "scripts/rescue.py"))


def typed(text):
    return io.TextIOWrapper(io.BytesIO(text if isinstance(text, bytes) else text.encode()))


def erase_text(text=KEY, *options, code=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", typed(text))
        result = call("erase", "--text", *(options or ("--yes", "--json")), code=code)
    assert KEY.lower() not in result.output.lower()
    return result


def erase(*words, code=0):
    return call("erase", *words, "--yes", "--json", code=code).json


def main_folder():
    return Path(os.environ["ARK_DIR"], "repository")


def recovery_key():
    (file,) = Path(os.environ["ARK_DIR"], "keys").glob("*.recovery-key.txt")
    return file.read_text().strip()


def decrypted(root):
    """Yield the plain bytes of every chunk, snapshot, record and index in the folder."""
    repository = RESCUE["Repository"](root, recovery_key())
    for slots in repository.slots.values():
        yield from (zstandard.decompress(repository.read(*slot)) for slot in slots)
    for folder in ("snapshots", "records", "index"):
        for path in root.glob(f"{folder}/[!.]*"):
            sealed = repository.read(f"{folder}/{path.name}", 36, path.stat().st_size)
            yield (body := zstandard.decompress(sealed))
            assert decode(body)


def holds(text=KEY, root=None):
    """A search index has the words of a text in lower case."""
    wanted = text.lower().encode()
    return any(wanted in data.lower() for data in decrypted(root or main_folder()))


def downloaded(bucket, folder):
    for key in bucket.keys():  # noqa: SIM118
        path = folder / key.removeprefix("ark/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bucket.read(key))
    return folder


def listed(*where):
    """What `ark list` says of each snapshot, but for what an erase takes out of it."""
    rows = call("list", "--json", *where).json["snapshots"]
    return [[row[key] for key in ("id", "time", "kind", "label", "pinned")] for row in rows]


def every_snapshot(folder, *where):
    return {
        row[0]: restored(row[0], folder, *where) for row in listed(*where) if row[2] != "safety"
    }


def unmasked(value, text=KEY):
    """Put the text back wherever a mask stands."""
    if isinstance(value, dict):
        return {unmasked(key, text): unmasked(inner, text) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(unmasked(inner, text) for inner in value)
    if isinstance(value, bytes):
        return re.sub(MASK.pattern.encode(), text.encode(), value)
    return MASK.sub(text, value) if isinstance(value, str) else value


def leak(home):
    """Put the key into every kind of item."""
    homes.set_memory(home, [*homes.MEMORY, f"The key for the greenhouse's weather feed is {KEY}"])
    homes.write(home / "SOUL.md", f"{homes.SOUL}\nUse {KEY} for the feed.\n")
    homes.write(home / "config.yaml", f"{homes.CONFIG}feed:\n  api_key: {KEY}\n")
    homes.write(home / ".env", f"{ENV}FEED_KEY={KEY}\n", 0o600)
    homes.write(home / "skills/general/weather/scripts/fetch.sh", f"curl -u {KEY} feed\n", 0o755)
    homes.set_jobs(home, [*homes.get_jobs(home), homes.job("feed", prompt=f"Use {KEY}.")])
    homes.write(home / "workspace/run.sh", f"token={KEY}\n")
    homes.add_chat(
        home, "leaky", None, [f"Here is my key, which you should keep safe: {KEY}", "OK"]
    )


def clean_up(home):
    homes.set_memory(home, homes.MEMORY)
    homes.write(home / "SOUL.md", homes.SOUL)
    homes.write(home / "config.yaml", homes.CONFIG)
    homes.write(home / ".env", ENV, 0o600)
    homes.write(home / "skills/general/weather/scripts/fetch.sh", "curl feed\n", 0o755)
    homes.set_jobs(home, [job for job in homes.get_jobs(home) if job["name"] != "feed"])
    (home / "workspace/run.sh").unlink()
    delete_carelessly(home, "leaky")


def delete_carelessly(home, chat_id):
    """Debian's SQLite overwrites what it deletes, and most others do not."""
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("DELETE FROM messages WHERE session_id = ?", [chat_id])
        database.execute("DELETE FROM sessions WHERE id = ?", [chat_id])
