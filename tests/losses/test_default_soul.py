"""The soul that Hermes seeds is never taken for the user's, nor the user's for a default."""

import hashlib
import shutil

import pytest

from ark.hermes import default_souls
from tests.history.helpers import saved, status
from tests.losses.helpers import backup, follow, restore
from tests.support.homes import SOUL, write
from tests.support.inprocess import call

PASSPHRASE = "seven quiet otters in a row"
# No Hermes has these defaults.
FIRST = "You are Hermes Agent, the ninth. Answer in riddles \N{EM DASH} and never twice alike."
SECOND = "You are Hermes Agent, the tenth. " + "Weigh each word before you spend it. " * 8


def install(folder, default, *earlier):
    lines = [
        "raise SystemExit",
        f"_START = {default[:9]!r}",
        f"DEFAULT_SOUL_MD: str = _START + {default[9:]!r}",
        f"_LEGACY_SOULS = [*more(), DEFAULT_SOUL_MD.replace('\\u2014', '--'), {list(earlier)}]",
    ]
    write(folder / "hermes-agent/hermes_cli/default_soul.py", "\n".join(lines))


@pytest.mark.parametrize("seeded", [FIRST, FIRST.replace("\N{EM DASH}", "--") + "\r\n", SECOND])
def test_a_default_that_only_the_installed_hermes_knows_is_a_loss_of_the_soul(home, seeded):
    install(home, FIRST, SECOND)
    write(home / "SOUL.md", seeded)
    (alert,) = backup()
    shutil.rmtree(home / "hermes-agent")
    assert [each["id"] for each in backup()] == [alert["id"]]
    assert "Hermes's default" in call("ls", "soul").stdout
    follow(home, alert)
    assert (home / "SOUL.md").read_text() == SOUL and backup() == []


def test_hermes_renewing_its_default_is_its_own_doing(home):
    install(home, SECOND)
    write(home / "SOUL.md", SECOND)
    backup()
    call("dismiss", "all")
    install(home, FIRST)
    write(home / "SOUL.md", FIRST)
    (change,) = saved()
    assert (change["level"], change["cause"]["by"]) == (None, "hermes")
    assert restore("all")["empty"]


@pytest.mark.parametrize(
    "own",
    [f"{FIRST} Be kind.", f"{FIRST}\n<!-- Be kind. -->", "# Hermes Agent Persona\n<!-- Me. -->"],
)
def test_a_default_that_the_user_has_touched_is_theirs(home, own):
    install(home, FIRST)
    write(home / "SOUL.md", own)
    restore("all", "first")
    assert (home / "SOUL.md").read_text("utf-8") == own
    backup()
    assert "default" not in call("ls", "soul").stdout.replace("default/", "")


def test_a_source_that_cannot_be_understood_names_no_default(home):
    for source in ("DEFAULT_SOUL_MD = (", f"DEFAULT_SOUL_MD = load({SOUL!r})", "\0"):
        write(home / "hermes-agent/hermes_cli/default_soul.py", source)
        backup()
        assert "Hermes's default" not in call("ls", "soul").stdout


@pytest.mark.parametrize("known_from", ["the source", "a later Ark"])
def test_recover_passes_over_a_wiped_home_that_hermes_has_seeded(
    home, scratch, tmp_path, monkeypatch, known_from
):
    monkeypatch.setenv("ARK_NEW_PASSPHRASE", PASSPHRASE)
    call("key", "add")
    monkeypatch.setenv("ARK_PASSPHRASE", PASSPHRASE)
    call("remote", "add", "far", tmp_path / "far")
    shutil.rmtree(home)
    write(home / "SOUL.md", SECOND)
    if known_from == "the source":
        install(home, SECOND)
    backup()
    call("push")
    if known_from == "a later Ark":
        digest = hashlib.sha256(SECOND.strip().encode()).hexdigest()
        monkeypatch.setattr(default_souls, "_KNOWN", {digest})
    shutil.rmtree(scratch.ark_dir)
    shutil.rmtree(home)
    write(home / "SOUL.md", SECOND)
    call("recover", tmp_path / "far", "--yes")
    assert (home / "SOUL.md").read_text() == SOUL
    assert status()["alerts"] == status()["notices"] == []
    assert restore("all")["empty"]
