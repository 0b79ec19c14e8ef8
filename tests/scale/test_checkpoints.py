"""A checkpoint costs what the brain costs, and still counts on no chunk that may be gone."""

import itertools

import pytest

from ark.backup.capture import Capture
from ark.machine.machine import Machine
from ark.repository.records import Bad, Retire
from ark.repository.repo import Repository
from ark.repository.vouched import Vouched
from tests.engine.helpers import let_stamps_settle
from tests.losses.helpers import backup
from tests.scale.work import work_of
from tests.support import homes
from tests.support.inprocess import call

NOTE = b"A note that no checkpoint reads."
_numbers = itertools.count()


def remember(home):
    homes.set_memory(home, [*homes.get_memory(home), f"Fact number {next(_numbers)}."])


@pytest.fixture
def home(scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase")
    homes.make_home(scratch.home)
    homes.write(scratch.home / "work/deep/note.txt", NOTE)
    let_stamps_settle()
    backup()
    call("remote", "add", "far", tmp_path / "far")
    call("push")
    return scratch.home


def test_other_files_add_nothing_to_a_checkpoint_or_to_its_push(home, monkeypatch):
    def checkpoint():
        remember(home)
        return work_of("backup", "--checkpoint").total()

    checkpoint()
    alone = checkpoint()
    for n in range(1500):
        homes.write(home / f"work/{n // 5}/{n}.txt", f"Note {n}")
    let_stamps_settle()
    backup()
    loaded, load = set(), Repository.load
    monkeypatch.setattr(
        Repository, "load", lambda r, *names: loaded.update(names) or load(r, *names)
    )
    assert checkpoint() < alone + 1500
    assert loaded == {"meta"}
    assert work_of("backup")["files.py read_file"] <= 1


def packs_with_the_note(remote):
    with Machine() as machine:
        repository = machine.opener.open(remote)
        repository.load("meta", "data")
        slots = repository.locator.slots(repository.key.chunk_id(NOTE))
        return {slot.pack for slot in slots} - repository.locator.retired


def put(record, remote=None):
    with Machine() as machine:
        machine.opener.open(remote).put_record(record)


@pytest.mark.parametrize("remote", [None, "far"])
@pytest.mark.parametrize("fate", ["retired", "removed", "bad"])
def test_what_a_checkpoint_carries_is_stored_again_when_its_pack_fails(
    home, fate, remote, scratch, tmp_path
):
    (pack,) = packs_with_the_note(remote)
    if fate == "removed":
        ((tmp_path / "far" if remote else scratch.ark_dir / "repository") / pack).unlink()
    elif fate == "retired":
        put(Retire(packs=(pack,)), remote)
    else:
        with Machine() as machine:
            chunk_id = machine.opener.open().key.chunk_id(NOTE)
        put(Bad(object=pack, chunks=(chunk_id,)), remote)
    remember(home)
    backup("--checkpoint")
    assert packs_with_the_note(remote) - {pack}


def test_a_pack_that_is_retired_after_the_walk_is_not_counted_on(home, monkeypatch):
    (pack,), store = packs_with_the_note(None), Capture.store

    def store_then_retire(capture, snapshot):
        needs = store(capture, snapshot)
        assert needs.baseline.packs
        put(Retire(packs=(pack,)))
        return needs

    monkeypatch.setattr(Capture, "store", store_then_retire)
    remember(home)
    backup("--checkpoint", "--no-push")
    assert packs_with_the_note(None) - {pack}


def test_a_pack_of_an_earlier_checkpoint_is_still_watched(home, scratch):
    """Its chunks are in no later walk, so only the packs that a baseline hands on can name it."""
    homes.add_skill(home, "late")
    before = set((scratch.ark_dir / "repository/packs").iterdir())
    backup("--checkpoint")
    (pack,) = set((scratch.ark_dir / "repository/packs").iterdir()) - before
    remember(home)
    backup("--checkpoint")
    with Machine() as machine:
        baseline = Vouched(machine.opener.open()).baseline(machine.identity().id)
    assert f"packs/{pack.name}" in baseline.packs and packs_with_the_note(None) <= {*baseline.packs}
