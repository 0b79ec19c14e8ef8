import ast
import json
import os
import shutil
import sys

import pytest

from ark.hermes import plugin_setup
from ark.hermes.home import Home
from ark.plugin import passthrough
from ark.plugin.profile import Profile
from ark.plugin.runner import Failure, Runner
from tests.plugin.helpers import ENABLED, install, program, small_home
from tests.support.homes import write
from tests.support.inprocess import call
from tests.support.programs import require


def warnings(ark, **options):
    return " ".join(ark("plugin", "status", "--json", code=(0, 3), **options).json["warnings"])


def test_the_plugin_needs_only_the_standard_library():
    imported = set()
    for path in plugin_setup.SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"fastapi"}
    assert "sqlite3" not in imported


def test_no_secret_is_written_into_the_home(ark, scratch):
    names = ("ARK_PASSPHRASE", "ARK_S3_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY")
    ark.env = dict.fromkeys(names, "dummy-secret") | {"ARK_S3_ACCESS_KEY_ID": "dummy-id"}
    ark.env["HTTPS_PROXY"] = "http://sam:dummy-secret@127.0.0.1:1"
    install(ark, small_home(scratch.home))
    saved = (scratch.home / "plugins/ark/link.json").read_text()
    assert "dummy-" not in saved
    assert json.loads(saved)["environment"]["ARK_DIR"] == str(scratch.ark_dir)


def test_the_plugin_reaches_a_repository_that_needs_rclones_variables(scratch, monkeypatch):
    """Only a variable names the file with the remote "far", and another defines "near"."""
    home, store = small_home(scratch.home), scratch.user / "store"
    store.mkdir()
    write(scratch.user / "my.conf", f"[far]\ntype = alias\nremote = near:{store}\n")
    monkeypatch.setenv("PATH", os.path.dirname(require("rclone")), prepend=os.pathsep)
    monkeypatch.chdir(scratch.user)
    with monkeypatch.context() as shell:
        shell.setenv("RCLONE_CONFIG", "my.conf")
        shell.setenv("RCLONE_CONFIG_NEAR_TYPE", "local")
        shell.setenv("RCLONE_CONFIG_PASS", "dummy-secret")
        shell.setenv("RCLONE_DRY_RUN", "true")
        call("init", "--repository", "rclone:far:ark")
        call("plugin", "install")
    link_file = home / "plugins/ark/link.json"
    assert "dummy-" not in link_file.read_text() and "DRY_RUN" not in link_file.read_text()

    monkeypatch.setenv("RCLONE_CONFIG", "/planted/through/dotenv")
    linked, profile = Runner(link_file), Profile(home, "default")
    before = len(os.listdir(store / "ark/snapshots"))
    linked.run(profile, "backup")
    assert len(os.listdir(store / "ark/snapshots")) == before + 1
    (secrets,) = scratch.ark_dir.glob("keys/plugin-rclone-*")
    assert secrets.stat().st_mode & 0o077 == 0
    secrets.unlink()
    with pytest.raises(Failure, match="ark plugin install"):
        linked.run(profile, "backup")


def test_status_says_what_keeps_the_plugin_from_working(ark, scratch):
    home = small_home(scratch.home)
    assert not warnings(ark)
    install(ark, home)
    assert "another Ark or machine" in warnings(ark, env={"ARK_DIR": scratch.user / "new"})
    (home / "plugins/ark/guard.py").write_text("")
    shutil.rmtree(home / "profiles/work/plugins")
    said = warnings(ark)
    assert "default is out of date or edited" in said and "not installed in profile work" in said
    assert ark("plugin", "install", "--json").json["changed"] == ["default", "work"]
    assert not warnings(ark)


def test_what_cannot_be_installed_is_reported_and_left_alone(scratch):
    home = small_home(scratch.home)
    other = write(home / "plugins/ark/plugin.yaml", "name: ark\nauthor: someone else\n")
    configs = {"broken": "model: [", "odd": "plugins:\n  enabled: notes\n", "work": "a: 1\n"}
    for name, text in configs.items():
        write(home / f"profiles/{name}/config.yaml", text)
    write(home / "profiles/work/.managed", "")

    result = call("plugin", "install", "--json", code=3).json
    said = {problem["profile"]: problem["message"] for problem in result["problems"]}
    assert "another plugin" in said["default"] and "not YAML" in said["broken"]
    assert "is not a list" in said["odd"] and "Nix" in said["work"]
    assert all("list ark under plugins.enabled" in said[name] for name in configs)
    call("plugin", "remove")
    assert list(other.parent.iterdir()) == [other]
    assert not (home / "profiles/work/plugins/ark").exists()
    assert {n: (home / f"profiles/{n}/config.yaml").read_text() for n in configs} == configs


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "plugins:\n  enabled:\n    - ark\n"),
        ("plugins:\n", "plugins:\n  enabled:\n    - ark\n"),
        (
            "plugins:\n  enabled: [notes]  # mine\n  disabled:\n    - ark\n    - spark\n",
            "plugins:\n  enabled: [notes, ark]  # mine\n  disabled:\n    - spark\n",
        ),
    ],
)
def test_enabling_runs_no_hermes_and_changes_only_the_lists(scratch, before, after):
    home, mine = small_home(scratch.home), "# My notes.\nmodel:   {default: 'x'}  # odd\n"
    config = write(scratch.user / "dotfiles/config.yaml", mine + before, 0o640)
    (home / "config.yaml").unlink()
    (home / "config.yaml").symlink_to(config)
    (home / "profiles/work/config.yaml").unlink()
    hermes = program(scratch.user / "hermes", f"touch {scratch.user}/ran")
    result = call("plugin", "install", "--hermes", hermes, "--json").json
    assert result["profiles"] == {"default": "enabled", "work": "enabled"}
    assert config.read_text() == mine + after and config.stat().st_mode & 0o777 == 0o640
    call("plugin", "remove")
    assert config.read_text().startswith(mine)
    assert "ark" not in plugin_setup.hermes_settings(Home.at(home), "default")["enabled"]
    assert not (scratch.user / "ran").exists()


def test_status_says_what_the_plugin_host_keeps_from_working(scratch):
    home = small_home(scratch.home)
    call("plugin", "install")

    def said(settings):
        write(home / "config.yaml", f"{ENABLED}  isolation: host\n{settings}")
        return " ".join(call("status", "--json", code=(0, 3)).json["warnings"])

    assert "plugin host" not in said("  hook_callback_timeout: 0\n")
    assert "in profile default, under plugins.host" in said("  host: {launcher: bwrap}\n")
    assert "hook_callback_timeout to 25" in said("  hook_callback_timeout: 5\n")
    write(scratch.ark_dir / "config.toml", 'shared_chats = "status"\n')
    assert "only /ark status works" in said("")
    write(home / "plugins/ark/plugin.yaml", "name: ark\nauthor: ark-backup\n")  # an earlier copy
    assert "has no wipe guard" in said("")


def test_hermes_ark_gets_back_the_profile_that_hermes_took(monkeypatch):
    for flag in (["--profile", "work"], ["-p", "work"], ["--profile=work"]):
        typed = ["restore", "all", *flag, "--yes"]
        monkeypatch.setattr(sys, "orig_argv", ["python", "hermes", "ark", *typed])
        assert passthrough._as_typed(["restore", "all", "--yes"]) == typed
    monkeypatch.setattr(sys, "orig_argv", ["python", "hermes", "-p", "ark", "ark", "list"])
    assert passthrough._as_typed(["list"]) == ["list"]
