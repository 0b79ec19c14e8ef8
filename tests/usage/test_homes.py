"""Finding the homes in a repository, and the copy that has one."""

import shlex

from tests.support import homes
from tests.support.inprocess import call


def test_another_machines_home_is_listed_and_found_in_the_remote(
    home, scratch, tmp_path, monkeypatch
):
    monkeypatch.setenv("ARK_PASSPHRASE", "a dummy passphrase for two machines")
    call("backup")
    call("remote", "add", "far", tmp_path / "far"), call("push")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("ARK_DIR", str(tmp_path / "ark"))
        elsewhere.setenv("HERMES_HOME", str(tmp_path / "laptop"))
        call("init", "--repository", tmp_path / "far")
        for entries in (["One."], ["One.", "Two."]):
            homes.set_memory(tmp_path / "laptop", entries)
            newest = call("backup", "--json").json["snapshot"]

    assert [h["path"] for h in call("homes", "--json").json["homes"]] == [str(home)]
    assert "ark homes --remote far" in call("homes").stdout
    listed = {h["path"]: h for h in call("homes", "--remote", "far", "--json").json["homes"]}
    mine, theirs = listed[str(home)], listed[str(tmp_path / "laptop")]
    assert (mine["this_machine"], mine["snapshots"]) == (True, 1)
    assert (theirs["this_machine"], theirs["snapshots"], theirs["snapshot"]) == (False, 2, newest)

    error = call("stats", "--from", theirs["name"], "--json", code=1).json["error"]
    assert error["code"] == "not_found" and "the remote far does" in error["message"]
    pasted = shlex.split(error["message"].rpartition(": ark ")[2])
    assert newest[:8] in call(*pasted).stdout

    assert "far" not in call("list", "--from", "nobody", code=1).stderr
    (tmp_path / "far").rename(tmp_path / "away")
    assert "could not open the remote far" in call("list", "--from", "nobody", code=1).stderr
