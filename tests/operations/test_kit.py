"""The recovery kit says where this very Ark came from, and never sends its reader to an index."""

import json
import subprocess

import pytest

from ark.onboard import origin
from tests.support import homes
from tests.support.inprocess import call
from tests.support.programs import require


@pytest.fixture
def kit(scratch, tmp_path, monkeypatch):
    """The kit's text, for an Ark whose code lies in `folder` and whose installer wrote `record`."""
    homes.make_home(scratch.home)
    call("init")

    def make(folder=tmp_path / "site", record=None):
        info = tmp_path / "site/ark_backup-1.dist-info"
        homes.write(info / "METADATA", "Name: ark-backup\nVersion: 1\n")
        if record:
            homes.write(info / "direct_url.json", json.dumps(record))
        monkeypatch.syspath_prepend(tmp_path / "site")
        monkeypatch.setattr(origin, "__file__", str(folder / "ark/onboard/origin.py"))
        call("kit", "--output", tmp_path / "kit.txt")
        text = (tmp_path / "kit.txt").read_text()
        (tmp_path / "kit.txt").unlink()
        assert "install ark-backup" not in text and "dummy" not in text
        assert "scripts/rescue.py" in text
        return text

    return make


@pytest.mark.parametrize(
    ("record", "said"),
    [
        (None, "Nothing records where"),
        ({"url": "file:///my%20ark", "dir_info": {}}, "/my ark, which would be lost"),
        (
            {"url": "https://me:dummy@a.example/ark.whl?token=dummy", "archive_info": {}},
            "pip install https://a.example/ark.whl\n",
        ),
        (
            {"url": "ssh://git:dummy@a.example/x", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git clone ssh://git@a.example/x ark-source\n       git -C ark-source checkout abc\n",
        ),
    ],
)
def test_it_gives_what_the_installer_recorded(kit, record, said):
    assert said in kit(record=record)


def test_a_checkout_gives_the_newest_commit_that_its_remote_has(kit, tmp_path):
    folder = tmp_path / "checkout"
    homes.write(folder / "pyproject.toml", "")
    homes.write(folder / "scripts/rescue.py", "")

    def git(*arguments):
        who = "-c", "user.name=Test", "-c", "user.email=test@a.example"
        command = [require("git"), *who, "-C", folder, *arguments]
        return subprocess.check_output(command, text=True).strip()

    git("init", "-q"), git("add", "."), git("commit", "-qm", "First")
    git("remote", "add", "origin", str(tmp_path / "beside"))
    assert f"{folder}, which would be lost" in kit(folder)

    git("remote", "set-url", "origin", "https://dummy-token@a.example/ark.git")
    git("update-ref", "refs/remotes/origin/main", pushed := git("rev-parse", "HEAD"))
    for text in (kit(folder), kit(record={"url": folder.as_uri(), "dir_info": {}})):
        assert "git clone https://a.example/ark.git" in text and f"checkout {pushed}" in text
        assert "may lack" not in text

    git("commit", "-qm", "Not pushed", "--allow-empty")
    text = kit(folder)
    assert f"checkout {pushed}" in text and "may lack changes" in text


def test_its_command_has_an_endpoint_that_only_the_shell_knew(scratch, bucket, monkeypatch):
    homes.make_home(scratch.home)
    for name, value in (bucket.env | {"ARK_REPOSITORY": bucket.url}).items():
        monkeypatch.setenv(name.replace("ARK_S3_ENDPOINT", "AWS_ENDPOINT_URL"), value)
    call("init")
    call("kit", "--output", scratch.user / "kit.txt")
    assert f"--endpoint {bucket.endpoint}" in (scratch.user / "kit.txt").read_text()
