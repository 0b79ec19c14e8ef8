"""What `ark stats` says is true of the store, and of the prune that follows."""

import random
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import pytest

from ark.repository.reader import ChunkReader
from tests.support import homes
from tests.support.inprocess import call

KB = 1000


def put(home, place, kilobytes, seed=None):
    homes.write(home / place, random.Random(seed or place).randbytes(kilobytes * KB))


def backup(*options):
    return call("backup", "--json", *options).json["snapshot"]


def stats(*options, code=0):
    return call("stats", "--json", *options, code=code).json


def about(kilobytes):
    return pytest.approx(kilobytes * KB, abs=5 * KB)


def objects(url):
    return {path: path.stat().st_size for path in Path(url).rglob("*") if path.is_file()}


def test_each_byte_is_counted_once_for_what_holds_it(home, scratch):
    put(home, "skills/tool/data.bin", 30)
    homes.write(home / "skills/tool/SKILL.md", "---\nname: tool\ndescription: A tool.\n---\nUse.")
    put(home, "workspace/trashed.bin", 40)
    first = backup()
    (home / "workspace/trashed.bin").unlink()
    (home / "skills/tool/data.bin").unlink()
    put(home, "workspace/dead.bin", 50)
    second = backup()
    (home / "workspace/dead.bin").unlink()
    put(home, "workspace/old-name.bin", 100, "big")
    put(home, "profiles/work/cache/images/photo.png", 20)
    for version in ("one", "two", "three"):
        put(home, "workspace/draft.bin", 10, version)
        backup()
    (home / "workspace/old-name.bin").rename(home / "workspace/x.bin")
    put(home, "workspace/y-duplicate.bin", 100, "big")
    backup()
    put(home, "workspace/draft.bin", 60, "never backed up")
    call("restore", "file:workspace/draft.bin", "latest", "--yes")
    put(scratch.user / "other", "shared.bin", 100, "big")
    put(scratch.user / "other", "own.bin", 70)
    backup("--home", scratch.user / "other")
    call("forget", first), call("forget", second, "--now", "--yes")

    found = stats()
    [copy], shares = found["copies"], found["shares"]
    assert sum(shares.values()) == copy["stored_bytes"] == sum(objects(copy["url"]).values())
    assert call("status", "--json", code=None).json["stored_bytes"] == copy["stored_bytes"]
    expected = {"history": 30, "safety": 60, "other_homes": 70, "trash": 40, "unneeded": 50}
    assert {name: shares[f"{name}_bytes"] for name in expected} == {
        name: about(kilobytes) for name, kilobytes in expected.items()
    }
    pieces = [(p["profile"], p["piece"], p["stored_bytes"]) for p in found["pieces"]]
    assert pieces[:2] == [("default", "files", about(132)), ("work", "media", about(20))]
    assert sum(piece[2] for piece in pieces) == shares["pieces_bytes"]
    largest = [(file["place"], file["stored_bytes"]) for file in found["largest"]]
    assert largest[:2] == [("workspace/x.bin", about(100)), ("workspace/draft.bin", about(30))]
    assert [(f["place"], f["versions"]) for f in found["most_changed"]] == [(largest[1][0], 3)]

    other = next(h for h in call("homes", "--json").json["homes"] if h["path"] != str(home))
    assert stats("--from", other["name"])["largest"][0]["place"] == "shared.bin"


def test_growth_stays_on_its_days_when_a_prune_thins_and_repacks(home):
    def day(ago):
        return str(date.today() - timedelta(days=ago))

    def periods():
        growth = stats()["copies"][0]["growth"]
        assert (growth["since"], growth["initial_bytes"]) == (day(6), about(90))
        return [(p["first_day"], p["last_day"], p["added_bytes"]) for p in growth["periods"]]

    ids = {}
    for ago, kilobytes in ((6, 90), (5, 20), (4, 30), (3, 40), (1, 50)):
        put(home, f"workspace/{ago}.bin", kilobytes)
        ids[ago] = backup("--time", f"{day(ago)} 12:00")
    before = periods()
    assert before == [(day(n), day(n), about(kb)) for n, kb in ((5, 20), (4, 30), (3, 40), (1, 50))]

    call("forget", ids[4], "--now", "--yes")
    assert call("prune", "--purge", "--json").json["repacked_bytes"]
    assert periods() == [before[0], (day(4), day(3), about(70)), (day(1), day(1), about(50))]
    chart = call("stats").stdout
    assert f"{day(4)} to {day(3)}" in chart and "2 days, 35." in chart
    assert [line.split()[1:] for line in chart.splitlines() if day(2) in line] == [["0", "B"]]


def test_a_read_only_key_gets_the_buckets_size_and_what_a_real_prune_frees(
    home, minio, bucket, monkeypatch
):
    def use(login):
        for name, value in (login.env | {"ARK_REPOSITORY": bucket.url}).items():
            monkeypatch.setenv(name, value)

    def stored():
        listing = bucket.client.list_objects_v2(Bucket=bucket.name)["Contents"]
        return {each["Key"]: each["Size"] for each in listing}

    minio.require_real()
    use(bucket)
    call("init")
    put(home, "workspace/dead.bin", 500)
    put(home, "workspace/live.bin", 100)
    first = backup()
    (home / "workspace/dead.bin").unlink()
    backup()
    call("forget", first, "--now", "--yes"), call("prune")
    monkeypatch.setattr("ark.prune.collector.RETIRED_SECONDS", -60)  # as a day later

    use(bucket.user("read-only"))
    before, found = stored(), stats("--price", "6/TB")
    [copy] = found["copies"]
    assert stored() == before
    assert (copy["stored_bytes"], copy["keeps_old_versions"]) == (sum(before.values()), False)
    assert copy["monthly_cost"] == pytest.approx(6 * sum(before.values()) / 10**12)

    use(bucket)
    call("prune")
    freed = sum(before.values()) - sum(stored().values())
    assert freed > 500 * KB and found["next_prune"]["freed_bytes"] == about(freed / KB)


def test_a_buckets_old_versions_are_said_to_be_left_out(home, locked_bucket, monkeypatch):
    for name, value in (locked_bucket.env | {"ARK_REPOSITORY": locked_bucket.url}).items():
        monkeypatch.setenv(name, value)
    call("init")
    assert "keeps old versions" in call("stats").stdout


def test_an_unreachable_copy_has_no_size_and_the_others_are_still_measured(home, tmp_path):
    backup()
    call("remote", "add", "usb", tmp_path / "usb"), call("push")
    main, usb = stats()["copies"]
    assert (usb["name"], usb["stored_bytes"]) == ("usb", sum(objects(usb["url"]).values()))

    (tmp_path / "usb").rename(tmp_path / "away")
    found = stats("--price", "1", code=3)
    assert [copy["stored_bytes"] for copy in found["copies"]] == [main["stored_bytes"], None]
    assert found["copies"][1]["monthly_cost"] is None and found["largest"]
    assert "usb   unreachable" in call("stats", code=3).stdout

    (tmp_path / "away").rename(tmp_path / "usb")
    Path(main["url"]).rename(tmp_path / "away")
    assert "ark stats --remote usb" in call("stats", code=3).stdout
    assert stats("--remote", "usb", code=3)["largest"][0]["place"] == "memories/MEMORY.md"


def test_what_lies_beneath_a_lost_tree_is_not_called_unneeded(home):
    call("stats", code=10)
    put(home, "workspace/big.bin", 50)
    backup()
    url = stats()["copies"][0]["url"]
    next(Path(url).glob("packs/meta-*")).unlink()
    found = stats(code=3)
    assert found["copies"][0]["stored_bytes"] == sum(objects(url).values())
    assert (found["shares"], found["next_prune"], found["copies"][0]["growth"]) == (None,) * 3
    assert "ark verify" in call("stats", code=3).stderr


def test_a_tree_that_many_snapshots_share_is_not_read_for_each(home, monkeypatch):
    homes.write(home / "workspace/\x1b[31mred", random.Random(0).randbytes(9 * KB))
    for number in range(8):
        homes.write(home / "counter.txt", "x" * number)
        backup()
    reads, read = Counter(), ChunkReader.read_structure

    def counting(self, chunk_id):
        reads[data := read(self, chunk_id)] += 1
        return data

    monkeypatch.setattr(ChunkReader, "read_structure", counting)
    shown = call("stats").stdout
    assert "workspace/\\x1b[31mred" in shown and "\x1b" not in shown
    # The prune's plan, the growth and the breakdown each walk once.
    assert [n for data, n in reads.items() if b"[31mred" in data] == [3]
