"""First use, bad input, exit codes and output, through the real command."""

import io
import re
import shutil
import stat
import sys

import pytest

from ark.cli import MODULES
from ark.cli.render.output import Output
from tests.support.command import on_terminal
from tests.support.homes import USER, contents, get_memory, set_memory, write
from tests.support.inprocess import call
from tests.support.programs import free_port

PASSPHRASE = {"ARK_PASSPHRASE": "dummy passphrase"}


def test_without_a_terminal_the_recovery_key_goes_only_to_a_private_file(ark, home, scratch):
    result = ark("backup")
    (file,) = (scratch.ark_dir / "keys").glob("*recovery*")
    key = file.read_text().strip()
    assert key not in result.output
    assert str(file) in result.stderr
    modes = {stat.S_IMODE(p.stat().st_mode) for p in file.parent.iterdir()}
    assert modes == {0o600} or sys.platform == "win32"  # Windows has no modes.

    shutil.rmtree(scratch.ark_dir / "keys")
    assert "ARK_PASSPHRASE" in ark("list", code=2).stderr
    from_paper = key.lower().replace("-", " ").replace("o", "0")
    assert ark("list", "--json", env={"ARK_PASSPHRASE": from_paper}).json["snapshots"]


def test_a_terminal_shows_the_recovery_key_once_asks_and_has_colour(home, scratch):
    code, shown = on_terminal("backup")
    assert code == 0
    assert re.search(r"ARK(-[A-Z2-7]{4}){8}", shown)
    assert not list((scratch.ark_dir / "keys").glob("*recovery*"))
    set_memory(home, [], "USER.md")
    code, shown = on_terminal("restore", "memory", typed="n\n", colour=True)
    assert (code, get_memory(home, "USER.md")) == (2, [])
    assert "\x1b[" in shown
    code, shown = on_terminal("restore", "memory", typed="y\n")
    assert (code, get_memory(home, "USER.md")) == (0, USER)
    assert not re.search(r"\x1b\[3\dm", shown)


def test_a_passphrase_comes_from_a_variable_a_file_or_a_command(home, scratch, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "pâss phrase")
    call("backup")
    shutil.rmtree(scratch.ark_dir / "keys")
    monkeypatch.setenv("ARK_PASSPHRASE", "not it")
    wrong = call("list", "--json", code=12)
    assert wrong.json["error"]["code"] == "wrong_passphrase"
    assert "not it" not in wrong.output
    monkeypatch.delenv("ARK_PASSPHRASE")

    file = write(scratch.user / "secret", "\ufeffpa\u0302ss phrase\r\n")
    monkeypatch.setenv(
        "ARK_PASSPHRASE_COMMAND", f"{'type' if sys.platform == 'win32' else 'cat'} {file}"
    )
    call("list")
    monkeypatch.setenv("ARK_PASSPHRASE_COMMAND", "exit 7")
    assert "exit code 7" in call("list", code=2).stderr
    monkeypatch.setenv("ARK_PASSPHRASE_FILE", str(file))
    call("list")


def test_a_missing_home_creates_nothing(scratch):
    assert "--home" in call("backup", code=1).stderr
    assert not (scratch.ark_dir / "repository").exists()


def test_a_repository_inside_the_home_is_refused(home, monkeypatch, scratch):
    before = contents(home)
    (scratch.user / "link").symlink_to(home)
    for inside in (home / "repository", scratch.user / "link/repository"):
        assert "inside the home" in call("init", "--repository", inside, code=2).stderr
    monkeypatch.setenv("ARK_DIR", str(home / "ark"))
    assert "inside the home" in call("backup", code=2).stderr
    assert contents(home) == before


def test_a_vanished_repository_is_never_replaced_by_an_empty_one(home, scratch):
    assert "ark init" in call("list", code=10).stderr
    call("backup")
    shutil.rmtree(scratch.ark_dir / "repository")
    assert "vanished" in call("backup", code=10).stderr
    assert not (scratch.ark_dir / "repository").exists()
    call("init")
    call("backup")


def test_s3_failures_name_their_cause(ark, home, bucket):
    bucket.server.require_real()
    ark.env = bucket.env | PASSPHRASE | {"ARK_REPOSITORY": bucket.url}
    assert "bucket" in ark("init", env={"ARK_REPOSITORY": "s3://no-such-bucket"}, code=10).stderr
    refused = ark("init", "--json", env={"ARK_S3_SECRET_ACCESS_KEY": "dummy-wrong"}, code=1)
    assert refused.json["error"]["code"] == "forbidden"
    assert "dummy-wrong" not in refused.output
    closed = {"ARK_S3_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    assert ark("init", "--json", env=closed, code=1).json["error"]["code"] == "unreachable"
    assert bucket.keys() == []


def test_a_restore_needs_no_right_to_write(ark, home, bucket, scratch):
    ark.env = bucket.env | PASSPHRASE | {"ARK_REPOSITORY": bucket.url}
    ark("init"), ark("backup")
    ark.env |= bucket.user("read-only").env
    set_memory(home, ["Newly learned."], "USER.md")
    assert "on this machine" in ark("restore", "memory", "--yes").stdout
    assert get_memory(home, "USER.md") == [*USER, "Newly learned."]
    ark("undo", "--yes")
    assert get_memory(home, "USER.md") == ["Newly learned."]


def test_a_whole_journey_on_each_kind_of_server(home, any_bucket, scratch, monkeypatch, tmp_path):
    for name, value in (any_bucket.env | PASSPHRASE).items():
        monkeypatch.setenv(name, value)
    call("init", "--repository", any_bucket.url)
    first = call("backup", "--json").json["snapshot"]
    set_memory(home, ["Newly learned."], "USER.md")
    assert call("backup", "--json").json["alerts"]
    call("restore", "memory", "--yes")
    call("backup")
    call("forget", first, "--now", "--yes")
    call("prune", "--now", "--yes")
    call("verify"), call("verify", "--drill")
    saved = contents(home)
    shutil.rmtree(home), shutil.rmtree(scratch.ark_dir)
    call("recover", any_bucket.url, "--yes")
    assert contents(home) == saved
    assert call("backup", "--json").json["alerts"] == []


def test_a_label_goes_on_the_newest_snapshot_when_nothing_changed(home):
    first = call("backup", "--time", "2026-01-02T03:04:05+00:00", "--json").json
    again = call("backup", "--label", "before the update", "--json").json
    assert (again["unchanged"], again["snapshot"]) == (True, first["snapshot"])
    (listed,) = call("list", "--json").json["snapshots"]
    assert (listed["label"], listed["time"]) == ("before the update", "2026-01-02T03:04:05+00:00")
    for name in ("before the update", first["snapshot"][:6], "latest", "yesterday", "3h ago"):
        assert call("show", name, "--json").json["id"] == first["snapshot"]
    call("show", "2025-12-31", code=1)
    for bad in (["--time", "2999-01-01"], ["--time", "soon"], ["--label", "a\nb"]):
        call("backup", *bad, code=2)


def test_the_newest_is_last_in_the_chain_whatever_the_clock_says(home):
    call("backup")
    set_memory(home, [*get_memory(home), "After the clock went back."])
    newest = call("backup", "--time", "2020-01-01", "--json").json["snapshot"]
    assert call("list", "--json").json["snapshots"][0]["id"] == newest


@pytest.mark.parametrize("name", MODULES)
def test_every_command_has_help_and_answers_wrong_usage_in_json(name):
    assert "Usage:" in call(name, "--help").stdout
    assert call(name, "--json", "--no-such-option", code=2).json["error"]["code"] == "usage"


def test_a_question_shows_no_empty_default(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n\n"))
    out = Output(as_json=False)
    assert (out.ask("User", ""), out.ask("Side", "s")) == ("", "s")
    shown = capsys.readouterr().err
    assert "User:" in shown and "Side [s]:" in shown


def test_a_machine_with_no_home_is_told_how_to_recover():
    assert "ark recover URL" in call("backup", code=1).stderr


def test_the_shell_completes_commands_and_pieces(ark):
    def complete(*words):
        asked = {"COMP_WORDS": " ".join(["ark", *words]), "COMP_CWORD": len(words)}
        return ark(env=asked | {"_ARK_COMPLETE": "bash_complete"}).stdout.split()

    assert complete("resto") == ["plain,restore"]
    assert complete("restore", "mem") == ["plain,memory"]
    assert "_ARK_COMPLETE" in ark("completion", "fish").stdout
    assert "Did you mean restore?" in ark("restor", code=2).stderr


def test_the_demo_touches_nothing_of_the_users(home, scratch, monkeypatch, tmp_path):
    monkeypatch.setenv("ARK_REPOSITORY", str(tmp_path / "real"))
    before = contents(home)
    assert len(call("demo", "--json").json["memory"]) == 4
    shown = call("demo").stdout
    (change,) = re.findall(r"\$ ark revert (\S+)", shown)
    assert f"{change}  ~ memory" in shown and "Alert: 1 skill is gone" in shown
    assert contents(home) == before
    assert not scratch.ark_dir.exists()
    assert not (tmp_path / "real").exists()
