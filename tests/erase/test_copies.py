"""An erase reaches every copy, says which it did not reach, and is not undone by the others."""

import shutil
import time
from datetime import datetime

import pytest

from ark.machine.machine import Machine
from tests.copies.world import in_process
from tests.erase.helpers import (
    KEY,
    downloaded,
    erase,
    erase_text,
    holds,
    leak,
    listed,
    main_folder,
    recovery_key,
)
from tests.losses.helpers import backup, restore
from tests.support import homes
from tests.support.inprocess import call


def copies_in(result):
    return {each["where"]: each for each in result["remaining"] if each["kind"] == "copy"}


@pytest.fixture
def drive(leaked, tmp_path):
    call("remote", "add", "drive", tmp_path / "drive"), call("push")
    return tmp_path / "drive"


@pytest.fixture
def was_away(drive, leaked):
    """The drive has missed the erase, and has a snapshot that the main repository has not."""
    homes.write(leaked / "workspace/only", KEY)
    only = call("backup", "--json").json["snapshot"]
    (leaked / "workspace/only").unlink()
    backup()
    with Machine() as machine:  # It is as if the main repository had never had that one.
        main = machine.opener.open()
        names = [n for n, r in main.records.items() if getattr(r, "snapshot", "") == only]
        for name in (*names, *main.ledger.saved[only].objects):
            main.store.delete(name)
    away = drive.rename(drive.with_name("away"))
    assert list(copies_in(erase_text(code=3).json)) == ["the remote drive"]
    away.rename(drive)
    return only


def test_a_remote_that_was_away_brings_nothing_back_until_the_erase_is_repeated(
    was_away, drive, leaked, tmp_path
):
    homes.write(leaked / "workspace/new", "Newer.")
    backup()
    assert "may still hold a text that you erased" in call("push").stderr
    assert "may still hold a text that you erased" in call("status", code=(0, 3)).output
    assert "--despite-erase" in call("pull", code=3).stderr
    call("repair", code=(0, 3))
    assert not holds("leak0042") and holds(root=drive)

    assert erase_text().json["proven"] == ["the main repository", "the remote drive"]
    assert call("pull", "--json").json["snapshots"] == 1 and not call("push").stderr
    assert not holds("leak0042") and not holds("leak0042", drive)
    call("verify"), call("verify", "--remote", "drive")

    call("remote", "add", "new", tmp_path / "new"), call("push")
    assert not call("push").stderr and call("pull", "new", "--json").json["problem"] is None


def test_an_erase_in_one_remote_names_the_copies_that_it_leaves(drive):
    only = "--yes", "--json", "--remote"
    erase_text(KEY, *only, "nothing", code=(1, 2))
    assert list(copies_in(erase_text(KEY, *only, "drive", code=3).json)) == ["the main repository"]
    assert holds() and not holds("leak0042", drive)


def test_a_main_repository_that_is_made_again_does_not_get_it_unasked(was_away):
    shutil.rmtree(main_folder())
    call("pull", "--yes", code=3)
    assert not holds()
    call("pull", "--despite-erase")
    assert holds() and not call("push").stderr


def test_another_machines_push_does_not_bring_it_back(drive, leaked, scratch, tmp_path):
    other = {"ARK_DIR": tmp_path / "other", "HERMES_HOME": tmp_path / "other-home"}
    other["ARK_PASSPHRASE"] = recovery_key()
    in_process("recover", drive, "--yes", env=other)
    erase_text()
    homes.write(tmp_path / "other-home/workspace/new", "Newer.")
    assert "erased" in in_process("backup", env=other, code=3).output
    assert not holds("leak0042", drive)

    with pytest.MonkeyPatch.context() as patch:
        for name, value in other.items():
            patch.setenv(name, str(value))
        erase_text()
        assert call("push", "--json").json["pushed"][0]["snapshots"]
    homes.write(leaked / "workspace/new", "Newer here too.")
    assert call("backup", "--json").json["pushed"][0]["snapshots"] == 1
    assert not holds("leak0042", drive)


def test_safety_snapshots_on_this_machine_lose_it_too(home, scratch):
    homes.write(scratch.ark_dir / "config.toml", "secrets = false\n")
    homes.write(home / ".env", f"FEED_KEY={KEY}\n")
    restore("secrets", "first", "--exact")
    (local,) = (scratch.ark_dir / "safety").iterdir()
    assert erase_text().json["proven"] == ["the main repository", "this machine's safety snapshots"]
    shutil.copytree(main_folder() / "keys", local / "keys")
    assert not holds(root=local)


def test_a_key_that_may_not_delete_rewrites_and_a_later_one_finishes(leaked, bucket, tmp_path):
    limited = bucket.user("no-delete")
    in_process("remote", "add", "cloud", bucket.url, "--no-delete", env=limited.env)
    call("push")
    before = listed("--remote", "cloud")
    assert "will not delete" in copies_in(erase_text(code=3).json)["the remote cloud"]["why"]
    assert KEY not in call("cat", "soul", "with the key", "--remote", "cloud").stdout
    assert listed("--remote", "cloud") == before
    call("verify", "--remote", "cloud")

    call("remote", "remove", "cloud")
    in_process("remote", "add", "cloud", bucket.url, env=bucket.env)
    erase_text()
    assert not holds("leak0042", downloaded(bucket, tmp_path / "bucket"))


@pytest.mark.parametrize("is_main", [False, True])
def test_a_locked_bucket_says_until_when_and_recover_sees_past_the_erase(
    home, locked_bucket, tmp_path, is_main
):
    leak(home)
    backup()
    in_process("remote", "add", "cloud", locked_bucket.url, "--lock-days", 2, env=locked_bucket.env)
    call("push")
    erase_text(code=3)
    left = copies_in(erase("memory", code=3))["the remote cloud"]
    assert round((datetime.fromisoformat(left["until"]).timestamp() - time.time()) / 86_400) == 2
    assert "Object Lock protects them until" in left["why"]
    assert not holds("leak0042", downloaded(locked_bucket, tmp_path / "bucket"))

    new = {"ARK_DIR": tmp_path / "new", "HERMES_HOME": tmp_path / "new-home"} | locked_bucket.env
    new["ARK_PASSPHRASE"] = recovery_key()
    if is_main:
        new["ARK_REPOSITORY"] = locked_bucket.url
    assert (
        "Something was erased" in in_process("recover", locked_bucket.url, "--yes", env=new).output
    )
    assert homes.get_memory(tmp_path / "new-home") == homes.get_memory(home)
    assert homes.MEMORY[0] in in_process("cat", "memory", "first", env=new).stdout
    homes.write(tmp_path / "new-home/workspace/new", "Newer.")
    assert in_process("backup", "--json", env=new).json["alerts"] == []
    in_process("verify", env=new)


def test_a_damaged_list_of_items_in_one_copy_does_not_stop_the_erase_in_another(drive, leaked):
    homes.add_chat(leaked, "unpushed", None, ["No other copy lists this chat."])
    newest = call("backup", "--no-push", "--json").json["snapshot"]
    with Machine() as machine:
        main = machine.opener.open()
        main.chunks.read(block := main.ledger.saved[newest].snapshot.manifest["default/sessions"])
        (slot,) = main.locator.slots(block)
    with open(main_folder() / slot.pack, "r+b") as pack:
        pack.seek(slot.offset)
        pack.write(bytes(8))
    assert holds("which you should keep safe", drive)

    result = erase("session:leaky", code=3)

    assert list(copies_in(result)) == ["the main repository"]
    assert not holds("which you should keep safe", drive)
