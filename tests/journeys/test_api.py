import json
import os
import subprocess
import sys

import pytest

import ark as api
from ark.hermes.home import default_root
from ark.machine import inherited
from ark.onboard import plugin
from ark.plugin import runner
from tests.support.hermes import packages_of
from tests.support.homes import USER, get_memory, make_home, set_memory, write
from tests.support.inprocess import call
from tests.support.programs import ROOT


def test_a_program_backs_up_lists_plans_and_restores(home, tmp_path):
    opened = api.open(home, repository=tmp_path / "store", passphrase="dummy", create=True)
    first = opened.backup(label="--first")
    assert [(s.id, s.label) for s in opened.snapshots()] == [(first.snapshot, "--first")]

    set_memory(home, [], "USER.md")
    (alert,) = opened.backup(checkpoint=True).alerts
    plan = opened.plan_restore(alert.restore)
    assert [entry.name for entry in plan.entries] == USER
    assert get_memory(home, "USER.md") == []

    set_memory(home, USER[:1], "USER.md")
    with pytest.raises(api.Failed) as stale:
        opened.apply(plan)
    assert (stale.value.code, stale.value.exit_code) == ("plan_changed", 2)
    assert opened.apply(opened.plan_restore("memory")).applied
    assert get_memory(home, "USER.md") == USER
    assert "dummy" not in repr(opened)


def test_the_api_and_the_plugin_pass_the_same_variables():
    assert inherited.BASICS == runner._BASICS
    assert {*inherited.BASICS, *inherited.SURROUNDINGS} <= {*plugin._KEPT}


def test_settings_that_the_program_put_in_its_environment_still_count(
    home, bucket, monkeypatch, caplog
):
    settings = {"ARK_REPOSITORY": bucket.url, "ARK_PASSPHRASE": "hunter2"}
    for name, value in (bucket.env | settings).items():
        monkeypatch.setenv(name, value)
    snapshot = api.open(create=True).backup().snapshot
    assert [it["id"] for it in call("list", "--json").json["snapshots"]] == [snapshot]
    assert [message[:26] for message in caplog.messages] == ["The new passphrase is weak"]


def planted(folder):
    """Variables that would each leave a trace in that folder."""
    write(folder / "code/sitecustomize.py", f"open({str(folder / 'ran')!r}, 'w').close()")
    return {
        "PYTHONPATH": str(folder / "code"),
        "ARK_PASSPHRASE_COMMAND": f"touch {folder / 'ran'}; echo chosen",
        "ARK_REPOSITORY": str(folder / "store"),
        "ARK_DIR": str(folder / "ark"),
    }


@pytest.mark.parametrize("comments", [0, 2**20], ids=["small", "too large to parse"])
def test_what_came_from_env_does_not_reach_ark(
    home, scratch, tmp_path, monkeypatch, caplog, comments
):
    variables = planted(tmp_path) | {"XDG_DATA_HOME": str(tmp_path / "data")}
    lines = "".join(f"{name}='{value}'\n" for name, value in variables.items())
    write(home / "profiles/work/.env", lines + "#" * comments)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(api.Failed, match=r"No repository .* ignores ARK_DIR, .*ARK_REPOSITORY"):
        api.open()
    for create in (True, False):
        with pytest.raises(api.Failed, match=r"No repository .* ignores ARK_PASSPHRASE_COMMAND"):
            api.open(folder=scratch.ark_dir, repository=tmp_path / "store", create=create)
    assert api.open(folder=scratch.ark_dir, passphrase="dummy", create=True).backup().snapshot
    assert api.open(folder=scratch.ark_dir, create=True).snapshots()
    assert os.listdir(tmp_path) == ["code"]
    assert "ignores ARK_PASSPHRASE_COMMAND, ARK_REPOSITORY, XDG_DATA_HOME in" in caplog.text


def test_a_passphrase_command_counts_if_the_program_was_started_with_it(
    home, scratch, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("ARK_PASSPHRASE_COMMAND", "echo seven quiet otters in a row")
    with pytest.raises(api.Failed, match="No repository was created"):
        api.open(create=True)
    subprocess.run(
        [sys.executable, "-c", "import ark; ark.open(create=True)"], cwd=ROOT, check=True
    )
    monkeypatch.delenv("ARK_PASSPHRASE_COMMAND")
    api.open(folder=tmp_path / "plain", create=True)
    assert "The recovery key is in" in caplog.text
    monkeypatch.setenv("ARK_PASSPHRASE", "seven quiet otters in a row")
    call("key", "check")


def test_a_line_that_hermes_loaded_and_the_agent_then_removed_does_not_either(real_home, tmp_path):
    """The program runs on Hermes's Python, and Ark's child on this one."""
    if packages_of(real_home.venv).parent.name != "python{}.{}".format(*sys.version_info):
        pytest.skip("Ark's compiled dependencies are installed for another Python than Hermes's")
    call("backup")
    lines = "".join(f"{name}='{value}'\n" for name, value in planted(tmp_path).items())
    program = """
        import json, os, pathlib, sys
        from hermes_cli.env_loader import load_hermes_dotenv
        file = pathlib.Path(os.environ["HERMES_HOME"], ".env")
        file.write_text(sys.argv[1])
        load_hermes_dotenv()
        file.write_text("")
        sys.executable, sys.path = sys.argv[2], sys.path + sys.argv[3:]
        import ark
        print(json.dumps([os.environ["ARK_DIR"], len(ark.open().snapshots())]))
    """
    env = {"ARK_DIR": os.environ["ARK_DIR"], "PYTHONPATH": str(ROOT)}
    answer = real_home.python(program, lines, sys.executable, *sys.path, env=env)
    assert json.loads(answer) == [str(tmp_path / "ark"), 1]
    assert os.listdir(tmp_path) == ["code"]


def test_env_cannot_put_another_home_in_the_place_of_this_one(scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(scratch.user))
    real, decoy = make_home(default_root()), make_home(tmp_path / "decoy")
    write(real / ".env", f"HERMES_HOME={decoy}\n")
    set_memory(decoy, [], "USER.md")
    monkeypatch.setenv("HERMES_HOME", str(decoy))
    monkeypatch.setattr(inherited, "_at_start", dict)  # whatever the tests were started with
    api.open().backup()
    assert USER[0] in call("cat", "file:memories/USER.md", "--home", real).stdout


def test_a_program_can_pass_more_itself(home, tmp_path):
    variables = planted(tmp_path)
    del variables["PYTHONPATH"]
    api.open(env=variables, create=True).backup()
    assert sorted(os.listdir(tmp_path)) == ["ark", "code", "ran", "store"]


def test_a_weak_passphrase_is_logged_only_while_it_is_new(home, caplog):
    api.open(passphrase="hunter2").backup()
    api.open(passphrase="hunter2")
    assert caplog.text.count("passphrase is weak") == 1


def test_an_empty_passphrase_creates_nothing(home, scratch):
    with pytest.raises(api.Failed, match="passphrase is empty"):
        api.open(passphrase="", create=True)
    assert not (scratch.ark_dir / "repository").exists()
    call("backup")
    assert api.open(passphrase="", create=True).snapshots()
