"""Ark's own settings or state are lost: backups go on as they were, and say so."""

import json
import shutil
import tomllib

import pytest

from ark.hermes import plugin_setup
from tests.support import homes
from tests.support.inprocess import call


@pytest.fixture
def home(scratch, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "seven quiet otters in a row")
    return homes.make_home(scratch.home, profile=False)


@pytest.fixture
def config(scratch, home, configure, tmp_path):
    """Of a machine that has backed up to a repository elsewhere, and pushed."""
    configure(f'repository = "{tmp_path / "main"}"\nsecrets = false\nexclude = ["workspace"]\n')
    call("init")
    call("remote", "add", "usb", tmp_path / "usb")
    call("backup")
    return scratch.ark_dir / "config.toml"


def back_up(home, code):
    with (home / "SOUL.md").open("a") as soul:
        soul.write("One more rule.\n")
    return call("backup", "--json", code=code).json


def holds(place):
    return call("cat", f"file:{place}", "--reveal", code=(0, 1)).code == 0


def snapshots(*options):
    return len(call("list", "--json", *options).json["snapshots"])


def without(word):
    return lambda text: "".join(line for line in text.splitlines(True) if word not in line)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda text: "", "usb"),
        (lambda text: None, "repository"),
        (without("repository ="), "repository"),
        (without("secrets"), "secrets = false"),
    ],
)
def test_lost_settings_stay_in_force_and_are_told_until_put_back(home, config, spoil, named):
    before = config.read_text()
    config.unlink() if (text := spoil(before)) is None else config.write_text(text)
    assert named in call("status", code=3).stdout
    for _ in range(2):
        (problem,) = back_up(home, 3)["problems"]
        assert named in problem["message"] and "ark settings restore" in problem["message"]
    assert not holds(".env") and not holds("workspace/plan.md")
    assert snapshots("--remote", "usb") == 3
    call("settings", "restore")
    assert tomllib.loads(config.read_text()) == tomllib.loads(before)
    back_up(home, 0)
    call("status")


def test_a_line_that_is_deleted_takes_effect_and_is_mentioned(home, config):
    before = config.read_text()
    config.write_text(edited := without("exclude")(before.partition("[remotes")[0]))
    named = "no longer has the remote usb, exclude"
    assert named in call("status").stdout
    for _ in range(2):
        done = back_up(home, 0)
        assert named in str(done["warnings"]) and done["pushed"] == []
    assert holds("workspace/plan.md")
    config.write_text(before)
    assert back_up(home, 0)["warnings"] == []
    config.write_text(edited)
    call("settings", "accept")
    assert back_up(home, 0)["warnings"] == []


@pytest.mark.parametrize("pattern", [".env", "*.json", "/mcp-tokens/"])
def test_a_deleted_pattern_that_kept_credentials_out_stays_in_force(home, configure, pattern):
    configure(f'every = "2h"\nexclude = ["{pattern}"]')
    call("backup")
    configure('every = "2h"')
    assert "has lost exclude" in back_up(home, 3)["problems"][0]["message"]


def test_an_emptied_file_stays_lost_when_ark_writes_to_it(home, config, tmp_path):
    config.write_text("")
    call("remote", "add", "second", tmp_path / "second")
    assert [copy["remote"] for copy in back_up(home, 3)["pushed"]] == ["second", "usb"]
    assert not holds("workspace/plan.md")


def test_a_deliberate_change_takes_one_edit_or_one_command(home, config, tmp_path):
    config.write_text(config.read_text().replace("false", "true").replace('"workspace"', ""))
    back_up(home, 0)
    assert holds(".env") and holds("workspace/plan.md")
    config.write_text(without("secrets")(config.read_text()).replace("remotes.usb", "remotes.key"))
    back_up(home, 0)
    call("remote", "remove", "key")
    assert back_up(home, 0)["pushed"] == []

    text = config.read_text()
    for command in (("remote", "remove", "usb"), ("settings", "accept")):
        call("remote", "add", "usb", tmp_path / "usb")
        config.write_text("")
        back_up(home, 3)
        config.write_text(text)
        back_up(home, 3)
        call(*command)
        assert back_up(home, 0)["pushed"] == []


def test_the_loss_is_told_to_the_urls_that_were_lost_with_it(ark, home, configure, listener):
    configure(f'notify = ["json://{listener.address}/tell"]')
    call("backup")
    configure("")
    for _ in range(2):
        status = ark("status", "--notify", "--json", code=3)
    assert status.json["lost_settings"] == ["notify"] and listener.address not in status.output
    (message,) = listener.messages()
    assert "ark settings restore" in message


def test_no_lost_file_of_state_starts_a_second_history(scratch, home, config):
    state, name = scratch.ark_dir / "state", call("status", "--json").json["home_name"]
    for number, path in enumerate([*sorted(state.glob("*.json")), state, scratch.ark_dir / "keys"]):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        warnings = back_up(home, 0)["warnings"]
        assert ("carries on" in str(warnings)) == (path.name in ("homes.json", "state"))
        status = call("status", "--json").json
        assert (status["home_name"], status["snapshots"], status["forks"]) == (name, number + 2, [])
    assert "carries on" in str(status["warnings"])


@pytest.mark.parametrize("join", [False, True])
def test_with_all_of_arks_folder_lost_the_snapshots_give_the_settings(
    scratch, home, config, tmp_path, join
):
    name = call("status", "--json").json["home_name"]
    shutil.rmtree(scratch.ark_dir)
    call("init", "--repository", tmp_path / "main", *["--as", name] * join)
    assert "secrets = false" in call("status", code=3).stdout
    back_up(home, 3)
    assert not holds(".env") and snapshots() == snapshots("--remote", "usb") == 2
    call("settings", "accept")
    back_up(home, 0)
    assert holds(".env")


def test_a_folder_from_before_ark_remembered_settings_knows_what_was_removed(scratch, home, config):
    call("remote", "remove", "usb")
    (scratch.ark_dir / "state/settings.json").unlink()
    config.write_text(without("secrets")(config.read_text()))
    assert call("status", "--json", code=3).json["lost_settings"] == ["secrets = false"]


def test_a_new_repository_in_place_of_a_forgotten_one_gets_no_credentials(
    scratch, home, config, tmp_path
):
    call("plugin", "install")
    shutil.rmtree(scratch.ark_dir)
    for _ in range(2):
        assert str(tmp_path / "main") in back_up(home, 3)["problems"][0]["message"]
    assert not holds(".env")
    call("status", code=3)
    call("init", "--repository", tmp_path / "main")
    call("settings", "restore")
    back_up(home, 0)
    assert snapshots() == 2 and not holds(".env")

    link = home / "plugins/ark" / plugin_setup.LINK
    link.write_text(json.dumps({}))
    for name in ("state", "repository"):
        shutil.rmtree(scratch.ark_dir / name)
    config.unlink()
    assert "folder was lost" in call("init").stderr  # This time only the cache shows it.
    back_up(home, 3)
    call("settings", "accept")
    back_up(home, 0)
    assert holds(".env")


def test_a_history_that_only_a_remote_holds_is_named_with_the_way_back(
    scratch, home, config, tmp_path
):
    shutil.rmtree(scratch.ark_dir)
    call("remote", "add", "usb", tmp_path / "usb")
    told = " ".join(problem["message"] for problem in back_up(home, 3)["problems"])
    assert not holds(".env")
    for command in told.split("`")[1:4:2]:
        call(*command.split()[1:])
    call("settings", "restore")
    back_up(home, 0)
    status = call("status", "--json").json
    assert (status["snapshots"], status["forks"]) == (2, [])


def test_another_home_at_the_same_path_is_not_mixed_in(scratch, home, config):
    shutil.rmtree(scratch.ark_dir / "state")
    homes.set_memory(home, ["A stranger's note."])
    homes.set_memory(home, ["A stranger."], "USER.md")
    done = back_up(home, 0)
    assert "ark init --as" in str(done["warnings"]) and done["alerts"] == []
    assert snapshots() == 1


@pytest.mark.parametrize("emptied", [False, True])
def test_after_an_upgrade_only_an_emptied_file_is_held(scratch, home, configure, tmp_path, emptied):
    configure('every = "2h"\nexclude = ["workspace"]\n')
    call("remote", "add", "usb", tmp_path / "usb"), call("backup")
    (scratch.ark_dir / "state/settings.json").unlink()
    configure("" if emptied else 'every = "2h"\n')
    back_up(home, 3 * emptied)
    assert holds("workspace/plan.md") != emptied
    assert snapshots("--repository", tmp_path / "usb") == 1 + emptied
    assert "the remote usb" in call("status", code=3 * emptied).stdout
