"""A sparse file is not read through its holes, and comes back sparse."""

import random

import psutil
import pytest

from ark.backup.reader import HashingSink
from ark.content.extract import disk_bytes
from ark.content.files import read_file
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.progress import SILENT
from ark.repository.crypto import MasterKey
from ark.restore.apply import steps
from tests.support.inprocess import call

MIB = 2**20


def make_sparse(path, size, islands):
    """`islands` maps each offset to the bytes there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(size)
        if allocated(path):
            pytest.skip("this file system has no holes")
        for offset, data in islands.items():
            file.seek(offset)
            file.write(data)
    return path


def allocated(path):
    return path.stat().st_blocks * 512


def test_a_huge_sparse_file_costs_only_its_data(scratch, tmp_path):
    size = 64 * 2**30
    islands = {0: b"head", 2**35 + 17: random.Random(1).randbytes(MIB), size - 4: b"tail"}
    make_sparse(scratch.home / "disk.img", size, islands)
    before = psutil.Process().io_counters().read_chars
    call("backup")
    assert psutil.Process().io_counters().read_chars - before < 64 * MIB

    call("restore", "all", "--target", out := tmp_path / "out")
    assert (out / "disk.img").stat().st_size == size
    assert allocated(out / "disk.img") < 2 * MIB
    with open(out / "disk.img", "rb") as file:
        for offset, data in islands.items():
            file.seek(offset)
            assert file.read(len(data)) == data
    with Machine() as machine:
        history = open_history(machine)
        node = history.view(history.head).node("disk.img")
        assert allocated(out / "disk.img") <= disk_bytes(history.repository.key, [node]) < 32 * MIB


@pytest.mark.parametrize(
    ("size", "offsets"),
    [(MIB, []), (MIB, [0]), (MIB, [MIB - 1]), (9 * MIB, []), (9 * MIB, range(5, 9 * MIB, MIB))],
)
def test_holes_of_any_size_come_back_as_holes(scratch, size, offsets):
    path = make_sparse(scratch.home / "holes", size, dict.fromkeys(offsets, b"x"))
    content, blocks = path.read_bytes(), allocated(path)
    call("backup")
    path.unlink()
    call("restore", "file:holes", "--yes")
    assert path.read_bytes() == content
    assert allocated(path) <= blocks + 2**14  # the file system may add blocks of its own


@pytest.mark.parametrize("seed", range(5))
def test_a_file_has_the_same_chunks_with_and_without_holes(tmp_path, seed):
    rng, sink = random.Random(seed), HashingSink(MasterKey.generate())
    size = rng.randrange(20 * MIB, 40 * MIB)
    islands = {rng.randrange(size): rng.randbytes(rng.choice([1, 5000, 5 * MIB])) for _ in range(3)}
    holed = make_sparse(tmp_path / "holed", size, islands)
    (dense := tmp_path / "dense").write_bytes(holed.read_bytes())
    one, two = (read_file(str(p), sink, "data", SILENT, sniff=False) for p in (holed, dense))
    assert (one.chunks, one.sizes) == (two.chunks, two.sizes)


@pytest.mark.parametrize("offsets", [(), (0,), (5_000_000, 29_999_990)])
def test_holes_outlast_the_copy_to_another_file_system(tmp_path, offsets):
    staged = make_sparse(tmp_path / "staged", 30_000_000, dict.fromkeys(offsets, b"some data"))
    content = staged.read_bytes()
    steps._copy_across(staged, path := tmp_path / "restored")
    assert path.read_bytes() == content
    assert allocated(path) < 100_000
