"""The plugin as Hermes itself installs it: from a git repository, with nothing of Ark's install."""

import json
import shutil
import subprocess
import sys

import pytest

from ark.hermes import plugin_setup
from ark.plugin.profile import Profile
from ark.plugin.runner import Failure, Runner
from tests.plugin.helpers import ENABLED, act, program, small_home, warned
from tests.support.hermes import mentions
from tests.support.inprocess import call as ark
from tests.support.programs import ROOT, require
from tests.support.scripted_llm import call

# After 0.19, Hermes moves the checked clone into place in its package manager, which first
# downloads a Python. This runs that last step alone, and all the rest of the command as it is.
INSTALL = """
    import importlib.util, sys
    sys.argv[0] = "hermes"
    from hermes_cli.main import main
    if importlib.util.find_spec("pm"):
        import pm.client, pm.install, pm.publication
        def publish(*, plugins, **_):
            pm.install._publish_inactive(pm.publication.StagedPlugin(plugins.data))
        pm.client.sync_venv = publish
    sys.exit(main())
"""


def repository(folder):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(plugin_setup.SOURCE, folder / "ark/plugin", ignore=ignored)
    git = [require("git"), "-C", folder, "-c", "user.name=Test", "-c", "user.email=t@example.org"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    return folder.as_uri()


def put_ark_on_path(scratch):
    body = f'PYTHONPATH="{ROOT}" exec "{sys.executable}" -m ark "$@"'
    program(scratch.user / ".local/bin/ark", body)


def test_a_copy_from_git_guards_the_home_and_ark_adopts_it(real_home, scratch, monkeypatch):
    if not mentions(real_home.venv, "hermes_cli/plugins_cmd.py", "_resolve_subdir"):
        pytest.skip("this build of Hermes installs no plugin from a folder of a repository")
    home, url = real_home.path, repository(scratch.user / "ark.git")
    said = real_home.python(INSTALL, "plugins", "install", f"{url}/ark/plugin", "--no-enable")
    assert "One more step" in said and "ark setup" in said
    with (home / "config.yaml").open("a") as config:
        config.write(ENABLED)

    # With no link, the plugin knows only Ark's default folder, and its settings.
    for name in ("ARK_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name)
    put_ark_on_path(scratch)
    ark("backup")
    refused, wiped = act(
        real_home,
        call("terminal", command=f"rm -r {scratch.user}/.local/share"),
        call("terminal", command=f"rm {home}/memories/*.md"),
    )
    assert "refused" in refused["error"] and warned(wiped, "memory")
    assert "by the agent" in ark("log", "memory").stdout

    (warning,) = ark("plugin", "status", "--json", code=3).json["warnings"]
    assert "default is not linked" in warning and warning.endswith("ark plugin install")
    files = {path: path.stat().st_mtime_ns for path in (home / "plugins/ark").rglob("*.py")}
    ark("plugin", "install")
    ark("plugin", "status")
    assert {path: path.stat().st_mtime_ns for path in files} == files


def test_without_a_link_the_plugin_names_the_next_step(scratch, monkeypatch):
    runner = Runner(scratch.user / "link.json")
    profile = Profile(small_home(scratch.home), "default")
    monkeypatch.setenv("PATH", str(scratch.user))
    with pytest.raises(Failure, match=r"no ark command.*pipx install.*ark setup"):
        runner.run(profile, "status")
    put_ark_on_path(scratch)
    with pytest.raises(Failure, match=r"not set up for this home.*ark setup"):
        runner.run(profile, "backup")
    assert not list(scratch.user.rglob("repository"))


def test_hermes_validates_the_plugin_and_its_scan_lets_it_in(newer_home):
    done = newer_home.hermes.run("plugins", "validate", str(plugin_setup.SOURCE), "--json")
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert all(check["ok"] for check in checks.values())
    assert checks["security scan"]["detail"] == "safe"
