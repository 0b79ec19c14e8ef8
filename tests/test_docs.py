"""The manual's commands run, and what it names exists."""

import re
import shlex
import signal
import time

import click
import pytest

from ark.cli import ark as root
from tests.support.homes import make_home, write
from tests.support.inprocess import call
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_SNAPSHOT = "3fa85f64"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [line for line in lines if re.match(r"(scripts/)?ark ", line)]


def localised(words, bucket, folder):
    """The same command, aimed at this test's bucket and folders."""
    text = shlex.join(words)
    text = re.sub(r" --(provider|region|endpoint) \S+", "", text)
    text = re.sub(r" /(mnt|media|tmp)/", f" {folder}/", text)
    text = re.sub(r"s3://\S+", f"{bucket.url} --endpoint {bucket.endpoint}", text)
    assert re.findall(r"https?://[^\s/]+", text) in ([], [bucket.endpoint])
    if EXAMPLE_SNAPSHOT in text:
        text = text.replace(EXAMPLE_SNAPSHOT, call("list", "--json").json["snapshots"][0]["id"])
    return shlex.split(text)


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_the_commands_on_each_page_run_in_order(
    page, ark, scratch, request, tmp_path, monkeypatch, hermes_venv
):
    bucket = request.getfixturevalue("locked_bucket" if "s3://" in page.read_text() else "bucket")
    for name in ("systemctl", "loginctl"):  # so that no real service is installed
        write(tmp_path / "bin" / name, "#!/bin/sh\n", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{hermes_venv / 'bin'}", prepend=":")
    for name, value in (bucket.env | {"ARK_PASSPHRASE": "dummy"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(scratch.user)
    for drive in ("usb", "me/usb", "backup"):
        (tmp_path / drive).mkdir(parents=True)
    make_home(scratch.home)
    call("backup")
    if page.name == "verify.md":
        call("remote", "add", "cloud", tmp_path / "cloud"), call("push")

    for line in commands(page):
        words = localised(shlex.split(line, comments=True)[1:], bucket, tmp_path)
        if words[0] == "daemon":
            with ark.start(*words) as daemon:
                assert daemon.stdout.readline()
                time.sleep(0.2)
                daemon.send_signal(signal.SIGTERM)
                assert daemon.wait(60) == 0
            continue
        result = call(*words, code=(0, 2, 3))
        assert result.code != 2 or "--yes" in result.stderr, result.output
        assert result.code != 3 or words[0] == "status", result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_and_option_that_a_page_names_exists(page):
    for mention in re.findall(r"`ark ([a-z][^`]*)`", page.read_text()):
        words, command = mention.split(), root
        while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, mention
        known = {name for parameter in command.params for name in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", mention)) <= known | {"--help"}, mention


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], anchor


def test_the_map_of_the_code_names_each_module_and_no_other():
    text = (ROOT / "docs/architecture.md").read_text()
    named = {}
    for folder, row in re.findall(r"^\| (?:`(\S+)/`|\(top\)) \| (.*)", text, re.MULTILINE):
        named.setdefault(folder, set()).update(re.findall(r"`([a-z_][a-z0-9_]*)`", row))
    modules = {path for path in (ROOT / "ark").rglob("*.py") if not path.name.startswith("__")}
    mapped = {ROOT / "ark" / folder / f"{name}.py" for folder in named for name in named[folder]}
    assert modules - mapped == set()
    assert {path.stem for path in mapped - modules} == {"__init__", "recover", "exclude"}


def test_the_apis_example_runs(scratch, capsys):
    make_home(scratch.home)
    call("backup")
    write(scratch.home / "memories/USER.md", "")
    exec(blocks(ROOT / "docs/api.md", "python")[0], {})
    assert "memory entries are gone" in capsys.readouterr().out
    assert (scratch.home / "memories/USER.md").read_text()
