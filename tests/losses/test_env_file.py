""".env is read as Hermes reads it, and a merge changes only the lines of its keys."""

import json
import random
import re

import pytest
from msgspec.structs import replace

from ark.hermes import envfile
from ark.hermes.envfile import ENV
from ark.hermes.kinds.secrets import Secrets
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.repository.model import Item
from tests.losses.helpers import actions, backup, lost, restore, restore_twice, undo
from tests.support.hermes import mentions
from tests.support.homes import write
from tests.support.inprocess import call

KEYS = ["{}", "'{}'", "export {}", "  {} ", "export\t'{}' ", "# {}", '"{}"', "{} x", "{}\0"]
VALUES = [
    *(
        "x",
        "",
        " spaced out ",
        "x # note",
        "x#y",
        " #y",
        "a=b",
        "é",
        "pas\0ted",
        "it's",
        "${{A}}/b",
    ),
    *('"x y"', '"x" # note', '"x" y', '"open', "'open", 'shut"', "shut'", '""', r'"a\"b\n"'),
    *(r"'it\'s'", r'"ends\\"', '"two\n  lines"', "'two\r\nlines'", "a\u2028b", "a\x0cb"),
]
ENCODINGS = ["utf-8", "utf-8", "utf-8", "utf-16", "utf-16-be"]
HERMES_LOADS = """
    import json, os, pathlib, sys
    from hermes_cli.env_loader import load_hermes_dotenv
    import hermes_cli.config
    before, loaded = dict(os.environ), []
    for folder in sorted(pathlib.Path(sys.argv[1]).iterdir()):
        load_hermes_dotenv(hermes_home=folder)
        loaded.append({name: os.environ.pop(name) for name in os.environ.keys() - before.keys()})
    print(json.dumps(loaded))
"""


def odd_file(chance):
    lines = []
    for _ in range(chance.randint(1, 6)):
        key = chance.choice(KEYS[:1] * 4 + KEYS).format(chance.choice("ABCD"))
        lines.append(chance.choice([f"{key}={chance.choice(VALUES).format()}"] * 9 + [key, ""]))
    newline = chance.choice(["\n", "\n", "\r\n", "\r"])
    text, encoding = newline.join(lines) + chance.choice(["", newline]), chance.choice(ENCODINGS)
    return ("\ufeff" * (encoding == "utf-16-be") + text).encode(encoding)


def test_hermes_loads_the_same_keys_and_values_before_and_after_a_merge(real_home, tmp_path):
    if not mentions(real_home.venv, "hermes_cli/env_loader.py", "utf-16"):
        pytest.skip("this build of Hermes cannot read a .env in UTF-16")
    chance = random.Random(0)
    files = [odd_file(chance) for _ in range(300)]
    files += ["A=é\nB=1\n".encode("latin-1"), "A=1\r\nB='x y'\r\n".encode("utf-16-le")]
    merged = []
    for data in files:
        entries = ENV.parse(data) | {"A": 'A="back again"', "NEW": "NEW='new too'"}
        entries.pop("B", None)
        merged.append(ENV.render(data, entries))
        assert entries.items() <= ENV.parse(merged[-1]).items()
    for number, data in enumerate(files + merged):
        write(tmp_path / f"{number:04}/.env", data)
    loaded = json.loads(real_home.python(HERMES_LOADS, tmp_path))
    for data, theirs in zip(files + merged, loaded, strict=True):
        # After 0.19, a value of several lines keeps the file's line endings, which Ark's omits.
        theirs = {key: re.sub("\r\n?", "\n", value) for key, value in theirs.items()}
        assert {key: envfile.lookup(data, key) for key in ENV.parse(data)} == theirs, data
    assert {(it["A"], it["NEW"]) for it in loaded[len(files) :]} == {("back again", "new too")}


def test_an_open_quote_loses_the_key_quietly_and_a_restore_mends_that_line(home, ark):
    good = (home / ".env").read_bytes()
    broken = write(home / ".env", good.replace(b"EXAMPLE_TOKEN=", b'EXAMPLE_TOKEN="')).read_bytes()
    done = ark("backup")
    assert ".env lost 1 key: EXAMPLE_TOKEN" in done.output and "dotenv" not in done.output
    restore_twice(home, "secrets")
    assert (home / ".env").read_bytes() == good
    undo()
    assert (home / ".env").read_bytes() == broken


def test_quotes_around_a_name_lose_nothing(home):
    write(home / ".env", "'EXAMPLE_TOKEN'=dummy-env-secret\nexport OTHER_KEY = 'dummy-other'\n")
    assert backup() == []
    assert call("diff", "first", "--json").json["changes"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_merge_keeps_every_other_byte(encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    data = saved("# café \n\n A=1 # one\nGONE='x\ny'\nB=pas\0ted\n???\nC=old\nD=last")
    entries = ENV.parse(data) | {"C": "C=new", "E": 'E="two\nlines"'}
    del entries["GONE"]
    expected = '# café \n\n A=1 # one\nB=pas\0ted\n???\nC=new\nD=last\nE="two\nlines"\n'
    assert ENV.render(data, entries) == saved(expected)


def test_a_key_is_never_restored_where_an_open_quote_would_swallow_it():
    data = b'A="open\nB=1\n'
    assert ENV.render(data, {"B": "B=1", "C": 'C="x y"'}) == b'C="x y"\n' + data


def test_what_the_first_release_listed_raises_no_alert_and_shows_no_change(home, monkeypatch):
    first_release = {  # each line, with the name and the value that it read there
        "'QUOTED'=x": ("'QUOTED'", "x"),
        r'ESCAPED="a\"b\n" # note': ("ESCAPED", r"a\"b\n"),
        r"APOSTROPHE='it\'s'": ("APOSTROPHE", "it\\"),
        'OPEN="open': ("OPEN", '"open'),
    }
    text = (home / ".env").read_text() + "".join(f"{line}\n" for line in first_release)
    entry_items = Secrets.entry_items

    def as_released(kind, listing, place, entries):
        for item in entry_items(kind, listing, place, entries):
            if item.text not in first_release:
                yield item
        for line, (name, value) in first_release.items():
            yield Item(name, name, listing.digest(value), place, text=line)

    def saved():
        with Machine() as machine:
            history = open_history(machine)
            return {item.key: item for item in history.view(history.head).items("default/secrets")}

    write(home / ".env", text)
    with monkeypatch.context() as patch:
        patch.setattr(Secrets, "entry_items", as_released)
        backup("--label", "released")
    before = saved()
    assert restore("secrets", "released")["empty"]

    write(home / ".env", text.replace(" # note", "") + "NEW=1\n")
    assert backup() == [] and lost() == []
    after = saved()
    assert after["APOSTROPHE"] == before["APOSTROPHE"]
    assert after["ESCAPED"].digest == before["ESCAPED"].digest
    assert after["QUOTED"] == replace(before["'QUOTED'"], key="QUOTED", name="QUOTED")

    write(home / ".env", text.replace("'QUOTED'=x\n", ""))
    assert actions(restore_twice(home, "secrets", "released")) == {"QUOTED": "restore"}


def test_a_backup_loads_the_parser_only_for_a_changed_file(home, ark):
    def loads_parser():
        return "dotenv" in ark("backup", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    write(home / "config.yaml", "skills:\n  external_dirs: ['${HERMES_HOME}/skills']\n")
    assert not loads_parser()
    write(home / ".env", (home / ".env").read_text() + "NEW=1\n")
    assert loads_parser()


def test_a_line_that_would_take_minutes_to_parse_is_stored_and_flagged(home):
    write(home / ".env", f"A=x{' ' * 500_000}y\n")
    assert ".env cannot be understood" in call("backup", code=(0, 3)).output


def test_a_merge_that_hermes_would_misread_changes_nothing_and_says_why(home):
    """To dotenv, the backslash escapes A's closing quote as soon as any later line has a quote."""
    ending = 'A="ends\\\\"\n'
    write(home / ".env", 'B="ends\\\\"\n')
    backup("--label", "other")
    write(home / ".env", ending)
    done = call("restore", "secrets", "other", "--yes", code=3)
    assert "quote in .env is not closed" in done.output
    assert (home / ".env").read_text() == ending
