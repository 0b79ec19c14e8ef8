"""What the store sees, and how often it is asked."""

import os
from collections import Counter

import pytest
import zstandard

from ark.content import files, scan
from tests.engine.helpers import backup, let_stamps_settle, make_database, restored
from tests.support import homes
from tests.support.inprocess import call


@pytest.fixture
def front(scratch, bucket, proxy, monkeypatch):
    front = proxy(bucket)
    settings = {"ARK_REPOSITORY": bucket.url, "ARK_PASSPHRASE": "dummy passphrase"}
    for name, value in (front.bucket.env | settings).items():
        monkeypatch.setenv(name, value)
    homes.make_home(scratch.home)
    call("init")
    return front


def requests_of(front, *options):
    front.reset()
    backup(*options)
    return Counter("LIST" if "list-type" in r.path else r.method for r in front.requests)


def test_restore_memory_changes_only_memory_and_downloads_little(scratch, front, monkeypatch):
    homes.sql(scratch.home, "CREATE TABLE bulk AS SELECT randomblob(24000000)")
    for number in range(300):
        homes.add_skill(scratch.home, f"skill-{number}", body=os.urandom(4000).hex())
    assert backup()["stored_bytes"] > 25_000_000
    homes.set_memory(scratch.home, [])
    homes.add_chat(scratch.home, "newer")
    homes.write(scratch.home / "SOUL.md", "A newer soul.")
    before = homes.contents(scratch.home)

    monkeypatch.setenv("ARK_DIR", str(scratch.user / "cold"))
    front.reset()
    call("restore", "memory", "--yes")
    assert front.bytes_down < 1_000_000
    assert len(front.requests) <= 25
    assert homes.get_memory(scratch.home) == homes.MEMORY
    after = homes.contents(scratch.home)
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    assert changed == {"memories/MEMORY.md"}


def test_an_idle_run_is_one_listing_and_a_small_one_reads_nothing(scratch, front):
    backup()
    assert requests_of(front) == {"LIST": 1}
    assert requests_of(front, "--checkpoint") == {"LIST": 1}
    # Packs, the snapshot and its keep record. The writer's steps list records twice, packs once.
    homes.set_memory(scratch.home, [*homes.MEMORY, "One more."])
    assert requests_of(front, "--checkpoint") == {"LIST": 4, "PUT": 3}
    homes.add_chat(scratch.home, "another")
    assert requests_of(front) == {"LIST": 4, "PUT": 4}


@pytest.mark.parametrize("search_index", ["store", "rebuild"])
def test_an_idle_run_opens_no_file_of_the_home(scratch, monkeypatch, search_index):
    monkeypatch.setenv("ARK_SEARCH_INDEX", search_index)
    homes.make_home(scratch.home)
    make_database(scratch.home / "notes.db", 5, "DELETE")
    let_stamps_settle()
    backup()
    monkeypatch.setattr(files, "read_file", lambda path, *_, **__: pytest.fail(path))
    monkeypatch.setattr(scan, "read_database", lambda path, *_: pytest.fail(path))
    assert backup()["unchanged"]


def test_a_file_is_cut_alike_in_memory_and_as_a_stream(scratch, monkeypatch):
    scratch.home.mkdir(exist_ok=True)
    content = os.urandom(files.STREAM_BYTES - 1)
    (scratch.home / "first.bin").write_bytes(content)
    assert backup()["stored_bytes"] > len(content)
    monkeypatch.setattr(files, "STREAM_BYTES", 0)
    (scratch.home / "second.bin").write_bytes(content)
    assert backup()["stored_bytes"] < 10_000
    assert (restored(scratch) / "second.bin").read_bytes() == content


def _readable(data):
    """The bytes, and whatever in them is merely compressed."""
    yield data
    start = -1
    while (start := data.find(zstandard.FRAME_HEADER, start + 1)) >= 0:
        try:
            yield zstandard.ZstdDecompressor().decompressobj().decompress(data[start:])
        except zstandard.ZstdError:
            continue


def test_no_name_or_content_shows_in_the_store_or_the_cache(scratch, front, bucket):
    noise = os.urandom(2_000_000)  # no compression would hide it
    homes.write(scratch.home / "workspace/holiday-photo.raw", noise)
    backup("--label", "before-the-move")
    homes.set_memory(scratch.home, [])
    backup()
    call("restore", "memory", "--yes")
    call("prune", "--yes")

    names = {part for name in homes.contents(scratch.home) for part in name.split("/")}
    texts = [name for name in names if len(name) >= 7]
    texts += [*homes.MEMORY, *homes.USER, "Juniper", "dummy-env-secret", "Feed it twice a day."]
    texts += ["Baking", "morning-brief", "before-the-move", "SQLite format", str(scratch.home)]
    secrets = [text.encode() for text in texts] + [noise[:16], noise[-16:]]
    stored = {key: key.encode() + bucket.read(key) for key in bucket.keys()}  # noqa: SIM118
    cached = {
        path.name: path.name.encode() + path.read_bytes().removeprefix(b"SQLite format")
        for path in (scratch.ark_dir / "cache").rglob("*")
        if path.is_file()
    }
    assert "chunks.db" in cached
    assert len(stored) > 8
    for name, data in (stored | cached).items():
        assert not [s for plain in _readable(data) for s in secrets if s in plain], name
