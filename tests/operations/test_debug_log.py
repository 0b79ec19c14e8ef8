"""The debug log tells what Ark did, and nothing that a user would have to hide."""

import stat

from tests.support import homes
from tests.support.inprocess import call


def test_the_log_has_requests_timings_and_decisions_but_no_secret_or_content(
    scratch, bucket, tmp_path, monkeypatch
):
    home, log = homes.make_home(scratch.home), tmp_path / "ark.log"
    for name, value in (
        bucket.env | {"ARK_PASSPHRASE": "dummy-passphrase", "ARK_LOG": log}
    ).items():
        monkeypatch.setenv(name, str(value))
    call("remote", "add", "cloud", bucket.url), call("backup", "--label", "private-label")
    homes.set_memory(home, [])
    call("restore", "memory", "--yes"), call("prune"), call("cat", "file:weather.txt", code=1)

    text = log.read_text()
    for event in ("store request='put packs/", "backup snapshot=", "plan sources=", "prune snap"):
        assert event in text
    assert "push snapshots=1" in text and "command name='cat' error='NotFound' ms=" in text
    hidden = "dummy", "private-label", "weather", "MEMORY", *homes.MEMORY, str(home), bucket.url
    assert [each for each in (*hidden, *bucket.env.values()) if each in text] == []
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_verbose_writes_to_standard_error_and_leaves_the_answer_whole(scratch):
    homes.make_home(scratch.home)
    result = call("backup", "--verbose", "--json")
    assert f"backup snapshot='{result.json['snapshot']}' changed=True" in result.stderr
    assert call("list").stderr == ""


def test_a_log_that_cannot_be_written_does_not_stop_a_backup(scratch, tmp_path, monkeypatch):
    home = homes.make_home(scratch.home)
    monkeypatch.setenv("ARK_LOG", str(tmp_path / "no/such/folder"))
    assert "ARK_LOG cannot be written" in call("backup").stderr

    homes.set_memory(home, [*homes.MEMORY, "Learned since."])
    monkeypatch.setenv("ARK_LOG", "/dev/full")
    assert "Traceback" not in call("backup").stderr
    assert len(call("list", "--json").json["snapshots"]) == 2
