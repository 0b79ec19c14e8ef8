"""From setup to recovery on each kind of server, and through a fault at rclone's requests.

By default each runs on one server, with a few faults. With ARK_SOAK=1 they run on all.
"""

import itertools
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ark.store.rclone.errors import Interrupted
from ark.store.rclone.process import Rclone
from tests.faults.faulty import SOAK, run_forked, state
from tests.faults.test_each_step import World, live_on
from tests.support import homes
from tests.support.file_servers import PASSWORD, RUNNERS
from tests.support.inprocess import call


@pytest.fixture
def url(request, file_server, scratch):
    """The address of a new folder. A bucket, as rclone reaches it, has no folders of its own."""
    if request.param != "bucket":
        return file_server(request.param).url(f"{os.urandom(4).hex()}/my ark")
    file_server("sshd")
    bucket = request.getfixturevalue("bucket")
    homes.write(
        scratch.user / ".config/rclone/rclone.conf",
        f"[cloud]\ntype = s3\nprovider = Minio\nendpoint = {bucket.endpoint}\n"
        f"access_key_id = {bucket.key}\nsecret_access_key = {bucket.secret}\n",
    )
    return f"rclone:cloud:{bucket.name}/ark"


@pytest.mark.parametrize("url", [*RUNNERS, "bucket"] if SOAK else ["webdav"], indirect=True)
def test_a_server_serves_from_setup_to_recovery(url, scratch, monkeypatch):
    home = homes.make_home(scratch.home, profile=False)
    homes.write(home / "workspace/keys.txt", "The combination is 1234.")
    done = call("setup", "--remote", url, "--no-service", "--no-plugin", "--yes", "--json").json
    assert done["verified"] and done["offsite"]
    assert any("Only S3 with Object Lock" in note for note in done["notes"])
    kit = Path(done["kit"]["file"]).read_text()
    assert "install rclone" in kit and PASSWORD not in kit

    with monkeypatch.context() as later:  # From now on the saved login serves.
        for name in ("ARK_STORAGE_USER", "ARK_STORAGE_PASSWORD"):
            later.delenv(name, raising=False)
        live_on(home)
        second = call("backup", "--json").json["snapshot"]
        for place in ("workspace/large", "workspace/keys.txt"):
            (home / place).unlink()
        call("backup")
        sizes = [call("stats", "--json").json["copies"][1]["stored_bytes"]]
        call("forget", second, "--now", "--yes", "--remote", "offsite")
        call("prune", "--now", "--yes", "--remote", "offsite")
        sizes.append(call("stats", "--json").json["copies"][1]["stored_bytes"])
        assert sizes[1] < sizes[0] - 1_400_000

        search = "find", "combination", "--remote", "offsite"
        assert "keys.txt" in call(*search).stdout
        erased = call("erase", "file:workspace/keys.txt", "--yes").stdout
        assert ("in a trash" in erased) != url.startswith("sftp:")
        assert "No hits" in call(*search).stdout
        call("verify", "--remote", "offsite"), call("verify", "--drill", "--remote", "offsite")

    expected = state(home)
    shutil.rmtree(home), shutil.rmtree(scratch.ark_dir)
    monkeypatch.setenv("ARK_PASSPHRASE", re.search(r"ARK(-\w{4}){8}", kit)[0])
    call(*shlex.split(re.findall(r"ark (recover .*)", kit)[0]), "--yes")
    assert state(home) == expected
    homes.add_chat(home, "later")
    assert call("backup", "--json").json["pushed"][0]["snapshots"] == 1


class ServerWorld(World):
    """Its state includes a folder on the server, whose owner must stay."""

    def freeze_with(self, server, folder):
        self.server, self.folder = server, folder
        subprocess.run(["cp", "-a", folder, self.spare / "served"], check=True)

    def reset(self):
        super().reset()
        shutil.rmtree(self.folder)
        subprocess.run(["cp", "-a", self.spare / "served", self.folder], check=True)
        self.server.notice_changes()


def prepare(world, operation, url):
    if operation == "push":
        call("remote", "add", "usb", url)
    else:
        call("init", "--repository", url)
    world.backup("--no-push")
    live_on(world.home)
    if operation == "backup":
        return ("backup",)
    second = world.backup("--no-push")
    if operation == "push":
        return ("push",)
    (world.home / "workspace/large").unlink()
    world.backup()
    call("forget", second, "--now", "--yes")
    del world.saved[second]
    return "prune", "--now", "--yes"


def strike(patch, at, how, tally):
    """After rclone has done that request, kill Ark, kill rclone, or lose the answer."""
    real, counter = Rclone._request, itertools.count(1)

    def request(self, *arguments, **options):
        answer = real(self, *arguments, **options)
        with tally.open("a") as file:
            file.write(".")
        if next(counter) == at:
            if how == "kill Ark":
                os.kill(os.getpid(), signal.SIGKILL)
            if how == "kill rclone":
                self._child.kill()
            raise Interrupted
        return answer

    patch.setattr(Rclone, "_request", request)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kind", RUNNERS if SOAK else ["sshd"])
@pytest.mark.parametrize("operation", ["backup", "push", "prune"] if SOAK else ["push"])
def test_a_fault_at_a_request_loses_nothing_and_needs_no_help(
    file_server, scratch, tmp_path, monkeypatch, record_property, operation, kind
):
    server, path, tally = file_server(kind), os.urandom(4).hex(), tmp_path / "tally"
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase")
    world = ServerWorld(scratch.home.parent, homes.make_home(scratch.home, profile=False), tmp_path)
    command = prepare(world, operation, server.url(path))
    world.freeze_with(server, server.data / path)
    with monkeypatch.context() as patch:
        strike(patch, 0, "", tally)
        world.freeze(*command)

    steps, hows = tally.stat().st_size, itertools.cycle(["kill Ark", "kill rclone", "lose"])
    places = random.Random(operation + kind).sample(
        range(1, steps), min(steps - 1, 18 if SOAK else 2)
    )
    record_property("faults", len(places))
    for at, how in zip(places, hows, strict=False):
        world.reset()
        with monkeypatch.context() as patch:
            strike(patch, at, how, tally)
            code, printed, _ = run_forked(command, world.root)
        try:
            assert code == (-signal.SIGKILL if how == "kill Ark" else 0)
            world.check(code, printed)
        except AssertionError as error:
            error.add_note(f"{command}: {how} at request {at} of {steps}: {printed}")
            raise
