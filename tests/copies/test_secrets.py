"""Passphrases and recovery keys, as people choose and type them."""

import random
import string
import subprocess
import sys

import pytest

from ark.repository.passphrases import is_weak
from tests.support.homes import make_home, write
from tests.support.inprocess import call
from tests.support.programs import ROOT

STRONG = "gravel ostrich mandolin pewter sixty"
SETUP = "setup --yes --no-service --no-plugin"
SPELLINGS = {
    "quotes": lambda key: f'"{key}"',
    "curly quotes and a full stop": lambda key: f"“{key}”.",
    "code": lambda key: f"`{key}`",
    "long dashes": lambda key: key.replace("-", "–", 3).replace("-", "—", 3).replace("-", "−"),
    "no prefix": lambda key: key[4:],
    "no prefix or dashes": lambda key: key[4:].replace("-", "").lower(),
    "spaces": lambda key: f" {key.replace('-', chr(0xA0))} ",
    "invisible marks": lambda key: "\ufeff" + key.replace("-", "-\u200b\u00ad"),
    "full-width": lambda key: "".join(chr(ord(c) + 0xFEE0) for c in key).replace("－", "ー", 1),
    "wrapped": lambda key: f"{key[:24]}\r\n{key[24:]}\r\n",
    "a group on each line": lambda key: "\n" + key[4:].replace("-", "\n"),
}


def test_a_recovery_key_opens_however_it_was_copied(scratch, monkeypatch):
    call("init")
    key = next((scratch.ark_dir / "keys").glob("*.recovery-key.txt")).read_text().strip()
    for name, spell in SPELLINGS.items():
        file = write(scratch.user / "key.txt", spell(key).encode())
        for variable, value in (("ARK_PASSPHRASE", spell(key)), ("ARK_PASSPHRASE_FILE", str(file))):
            with monkeypatch.context() as patch:
                patch.setenv(variable, value)
                assert call("key", "check", code=None).code == 0, (name, variable)

    monkeypatch.setenv("ARK_PASSPHRASE", f"“{SPELLINGS['full-width'](key[4:])}”")
    rescue = [sys.executable, ROOT / "scripts/rescue.py", scratch.ark_dir / "repository"]
    assert subprocess.run(rescue).returncode == 0
    monkeypatch.setenv("ARK_PASSPHRASE", key[:-1])
    call("key", "check", code=12)


def test_a_passphrase_that_looks_like_a_recovery_key_counts_as_typed(scratch, monkeypatch):
    passphrase = "able baby cake dove east fern gold harp"
    monkeypatch.setenv("ARK_PASSPHRASE", passphrase)
    call("init")
    call("key", "check")
    monkeypatch.setenv("ARK_PASSPHRASE", passphrase.upper())
    call("key", "check", code=12)
    monkeypatch.delenv("ARK_PASSPHRASE")
    for text in (f"{passphrase}\n", f"{passphrase}\nuser: me\n"):
        monkeypatch.setenv("ARK_PASSPHRASE_FILE", str(write(scratch.user / "secret", text)))
        call("key", "check")


def test_short_and_patterned_passphrases_are_weak():
    weak = """
        x hunter2 Tr0ub4dor&3 Password123456789! passwordpassword P@ssw0rd-P@ssw0rd-2026
        aaaaaaaaaaaaaaaaaaaaaaaa abababababababababab qwertyuiopasdfghjkl 12345678901234567890
        zyxwvutsrqponmlkjihg my-hermes-backup-2026 4929173650284716 monkeymonkeymonkey
    """
    assert [text for text in (*weak.split(), " " * 30, "ab" * 10**5) if not is_weak(text)] == []


def test_random_words_and_generated_passphrases_are_not():
    chance = random.Random(1)
    generated = [
        "".join(chance.choices(alphabet, k=length))
        for alphabet, length in (
            (string.ascii_letters + string.digits, 20),
            ("0123456789abcdef", 32),
        )
        for _ in range(200)
    ]
    assert [text for text in (STRONG, "雨傘馬鈴薯燈塔駱駝", *generated) if is_weak(text)] == []


@pytest.mark.parametrize("command", ["key add", "key passwd", "init", "backup", SETUP])
@pytest.mark.parametrize("passphrase", ["hunter2", STRONG])
def test_a_weak_new_passphrase_is_taken_with_a_warning(scratch, monkeypatch, command, passphrase):
    make_home(scratch.home, profile=False)
    if command.startswith("key"):
        call("init")
    variable = "ARK_NEW_PASSPHRASE" if command.startswith("key") else "ARK_PASSPHRASE"
    monkeypatch.setenv(variable, passphrase)
    done = call(*command.split(), "--json", code=(0, 3) if command == SETUP else 0)
    assert done.json and passphrase not in done.output
    assert done.stderr.count("passphrase is weak") == (passphrase != STRONG)

    monkeypatch.setenv("ARK_PASSPHRASE", passphrase)
    assert "weak" not in call("key", "check").output + call("init").output
