"""An object whose content disagrees with its name is damage, even if it is sealed properly."""

import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from ark.machine.machine import Machine
from ark.repository import crypto, keys, model, pack
from ark.repository.catalog import seal_object
from ark.repository.records import Forget, Keep, Label
from tests.support.homes import USER, get_memory, make_home
from tests.support.inprocess import call
from tests.support.programs import ROOT

DISGUISE = f"records/label-{'0' * 32}"


@pytest.fixture
def store(scratch, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy")
    make_home(scratch.home, profile=False)
    call("backup", "--label", "first")
    return scratch.ark_dir / "repository"


def forget_everything(repository):
    keeps = repository.ledger.records(Keep)
    return model.encode(Forget(keeps=tuple(keep.id for keep in keeps), snapshots=()))


def listed():
    return [snapshot["label"] for snapshot in call("list", "--json").json["snapshots"]]


@pytest.mark.parametrize("copied_to", ["nowhere", "cache", "index"])
def test_a_forget_stored_as_a_label_forgets_nothing_even_after_a_repair(store, copied_to):
    with Machine() as machine:
        repository = machine.opener.open()
        body = forget_everything(repository)
        if copied_to == "nowhere":
            repository.store.put(DISGUISE, seal_object(repository.key, DISGUISE, body))
        else:
            repository._put(DISGUISE, body)
        if copied_to == "index":
            repository.put_index("meta")
    if copied_to == "index":
        shutil.rmtree(machine.config.folder.cache)
    assert listed() == ["first"]
    assert f"{DISGUISE} is not the kind of record" in call("verify", code=3).output
    call("repair", "--write-off", "--yes", code=(0, 3))
    assert listed() == ["first"]
    call("verify")


def test_recover_finds_the_snapshots_past_such_a_record(scratch, locked_bucket, monkeypatch):
    for name, value in (locked_bucket.env | {"ARK_PASSPHRASE": "dummy"}).items():
        monkeypatch.setenv(name, value)
    make_home(scratch.home, profile=False)
    call("init", "--repository", locked_bucket.url)
    call("backup")
    with Machine() as machine:
        repository = machine.opener.open()
        repository._put(DISGUISE, forget_everything(repository))
    shutil.rmtree(scratch.home)
    shutil.rmtree(scratch.ark_dir)
    call("recover", locked_bucket.url, "--yes", code=(0, 3))
    assert get_memory(scratch.home, "USER.md") == USER


def test_a_label_with_the_id_of_a_keep_does_not_hide_it(store):
    with Machine() as machine:
        repository = machine.opener.open()
        (keep,) = repository.ledger.records(Keep)
        repository.put_record(Label(id=keep.id, snapshot=keep.snapshot, label="second"))
        assert len(repository.ledger.kept()) == 1


def test_an_index_of_data_packs_does_not_speak_for_records(store):
    with Machine() as machine:
        repository = machine.opener.open()
        ((name, label),) = [(n, r) for n, r in repository.records.items() if type(r) is Label]
        for number in range(3):  # With fewer packs, no index is read.
            builder = pack.PackBuilder(repository.key, "data")
            builder.add(repository.key.chunk_id(b"%d" % number), pack.compress(b"%d" % number))
            repository.store.put(builder.name, builder.finish()[0])
        other = f"records/label-{'1' * 32}"
        sealed = seal_object(repository.key, other, model.encode(replace(label, id="x")))
        forged = model.encode(replace(label, id="x", label="forged"))
        repository._put(f"index/data-{'0' * 32}", model.encode({other: (len(sealed), forged)}))
    shutil.rmtree(machine.config.folder.cache)
    with Machine() as machine:
        repository = machine.opener.open()
        repository.load("data")
        repository.store.put(other, sealed)
        repository.refresh("records")
        assert repository.records[other].label == repository.records[name].label


@pytest.mark.parametrize("content", [b"", b"short", bytes(32)])
def test_a_key_that_holds_no_master_key_or_another_is_passed_over(store, scratch, content):
    with Machine() as machine:
        repository = machine.opener.open()
        impostor = crypto.MasterKey(repository.key.secret)
        impostor.secret = content
        (genuine,) = (store / "keys").iterdir()
        with pytest.MonkeyPatch.context() as patch:  # Its name sorts first, so it is tried first.
            patch.setattr(crypto, "fresh_id", lambda size: "00" * size)
            keys.add_key(repository.store, impostor, "dummy", "passphrase")
    shutil.rmtree(scratch.ark_dir / "keys")
    assert listed() == ["first"]
    rescue = [sys.executable, ROOT / "scripts/rescue.py", store]
    assert " backup " in subprocess.run(rescue, capture_output=True, text=True).stdout

    genuine.unlink()
    assert "does not hold the master key" in call("list", code=1).stderr
