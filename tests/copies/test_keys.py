"""Passphrases, recovery keys and the kit."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.copies.world import objects

RECOVERY_KEY = re.compile(r"ARK(-[A-Z2-7]{4}){8}")


def opens(world, folder, secret):
    env = world.bare() | {"ARK_REPOSITORY": folder, "ARK_PASSPHRASE": secret}
    return world.cli("list", env=env, code=(0, 12)).code == 0


def add(cli, passphrase, code=0):
    return cli("key", "add", "--json", env={"ARK_NEW_PASSPHRASE": passphrase}, code=code).json


def test_key_changes_reach_every_remote(world, ark, cli):
    world.add_drive()
    cli("key", "add", code=2)
    assert add(ark, "one")["reached"] == ["drive"]
    assert opens(world, world.drive, "one")

    (world.tmp / "new").write_text("two\n")
    new = {"ARK_NEW_PASSPHRASE_FILE": world.tmp / "new"}
    cli("key", "passwd", env=new | {"ARK_PASSPHRASE": "wrong"}, code=12)
    assert "master key is unchanged" in cli("key", "passwd", env=new).stdout
    for folder in (world.main, world.drive):
        assert (opens(world, folder, "one"), opens(world, folder, "two")) == (False, True)
    kinds = {key["kind"] for key in cli("key", "list", "--json").json["keys"]}
    assert kinds == {"recovery", "passphrase"}
    cli("verify")
    cli("verify", "--remote", "drive")


def test_a_remote_that_was_away_is_named_and_catches_up(world, cli):
    old = add(cli, "old")["added"]
    world.add_drive()
    world.drive.rename(world.tmp / "away")
    assert [gap["remote"] for gap in add(cli, "new", 3)["not_reached"]] == ["drive"]
    cli("key", "remove", old[:8], code=2)
    assert "did not reach drive" in cli("key", "remove", old[:8], "--yes", code=3).stderr

    (world.tmp / "away").rename(world.drive)
    cli("pull")
    assert not opens(world, world.main, "old")
    cli("push")
    assert (opens(world, world.drive, "old"), opens(world, world.drive, "new")) == (False, True)


def test_a_login_that_cannot_be_read_stops_no_other_remote(world, cli, bucket):
    world.add_drive()
    cli("remote", "add", "cloud", bucket.url, env=bucket.env)
    (world.ark_dir / "keys/credentials.json").write_text("{")
    change = add(cli, "new", 3)
    assert (change["reached"], change["not_reached"][0]["remote"]) == (["drive"], "cloud")
    assert opens(world, world.drive, "new")


def test_a_key_that_a_store_cannot_delete_is_said_to_remain(world, cli, bucket):
    old = add(cli, "old")["added"]
    world.add_bucket(bucket.user("no-delete"), "--no-delete")
    assert "cloud cannot delete" in cli("key", "remove", old, "--yes").stderr
    assert "has not deleted it" in cli("key", "list", "--remote", "cloud").stdout
    cli("key", "check", "--remote", "cloud", env={"ARK_PASSPHRASE": "old"}, code=12)


def test_the_last_key_that_works_cannot_be_removed(world, cli):
    (only,) = cli("key", "list", "--json").json["keys"]
    cli("key", "remove", "zz", "--yes", code=1)
    assert "last key" in cli("key", "remove", only["id"], "--yes", code=2).stderr
    add(cli, "soon damaged")
    objects(world.main, "keys/")[-1].write_text("{}")
    cli("key", "remove", only["id"], "--yes", code=2)
    assert opens(world, world.main, world.secret["ARK_PASSPHRASE"])


def test_key_check_ends_the_reminder_and_removes_the_file(world, cli):
    (file,) = (world.ark_dir / "keys").glob("*.recovery-key.txt")
    cli("key", "check", code=2)
    cli("key", "check", env={"ARK_PASSPHRASE": "wrong"}, code=12)
    cli("key", "check", env={"ARK_PASSPHRASE_FILE": file}, code=2)
    assert file.exists() and "ark key check" in cli("status", code=None).output

    cli("key", "check", env=world.secret)
    assert not file.exists() and "ark key check" not in cli("status", code=None).output


def test_without_a_terminal_the_kit_goes_only_to_a_private_file(world, ark, cli, bucket):
    world.add_bucket(bucket)
    made = ark("kit", "--json")
    file = Path(made.json["file"])
    page = file.read_text()
    assert not RECOVERY_KEY.search(made.output) and file.stat().st_mode & 0o777 == 0o600
    assert f"ark recover {bucket.url} --endpoint {bucket.endpoint}" in page
    assert bucket.secret not in page and bucket.key not in page

    secret = {"ARK_PASSPHRASE": RECOVERY_KEY.search(page)[0]}
    cli("list", env=world.bare() | bucket.env | secret | {"ARK_REPOSITORY": bucket.url})
    cli("key", "check", env=secret)
    assert not file.exists()

    cli("kit", "--output", world.home / "kit.txt", code=2)
    cli("kit", "--output", world.tmp / "kit.txt")
    cli("kit", "--output", world.tmp / "kit.txt", code=2)
    assert len(objects(world.main, "keys/")) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_on_a_terminal_the_kit_is_shown_and_not_written(world):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        subprocess.run([sys.executable, "-m", "ark", "kit"], **streams, check=True, timeout=60)
        os.write(theirs, b"THE END")
        shown = b""
        while b"THE END" not in shown:
            shown += terminal.read(4096)
        os.close(theirs)
    assert opens(world, world.main, RECOVERY_KEY.search(shown.decode())[0])
    assert not list((world.ark_dir / "keys").glob("recovery-kit-*"))
