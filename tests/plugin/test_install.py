import ast
import json
import shutil
import sys

from ark.hermes import plugin_setup
from ark.plugin import passthrough
from tests.plugin.helpers import install, program, small_home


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


def test_what_cannot_be_installed_is_reported_and_left_alone(ark, scratch):
    home = small_home(scratch.home)
    other = home / "plugins/ark/plugin.yaml"
    other.parent.mkdir(parents=True)
    other.write_text("name: ark\nauthor: someone else\n")
    (home / "profiles/work/config.yaml").write_text("")
    (home / "profiles/broken").mkdir()
    (home / "profiles/broken/config.yaml").write_text("model: [")
    hermes = program(scratch.user / "hermes", "echo 'managed by Nix' >&2; exit 1")

    result = ark("plugin", "install", "--hermes", hermes, "--json", code=3).json
    said = {problem["profile"]: problem["message"] for problem in result["problems"]}
    assert "another plugin" in said["default"] and "does not parse" in said["broken"]
    assert "managed by Nix" in said["work"] and "hermes -p work plugins enable ark" in said["work"]
    ark("plugin", "remove", "--hermes", hermes)
    assert list(other.parent.iterdir()) == [other]
    assert not (home / "profiles/work/plugins/ark").exists()


def test_hermes_ark_gets_back_the_profile_that_hermes_took(monkeypatch):
    for flag in (["--profile", "work"], ["-p", "work"], ["--profile=work"]):
        typed = ["restore", "all", *flag, "--yes"]
        monkeypatch.setattr(sys, "orig_argv", ["python", "hermes", "ark", *typed])
        assert passthrough._as_typed(["restore", "all", "--yes"]) == typed
    monkeypatch.setattr(sys, "orig_argv", ["python", "hermes", "-p", "ark", "ark", "list"])
    assert passthrough._as_typed(["list"]) == ["list"]
