"""What Ark merges, hides and says when a list is edited twice or a broken file is repaired."""

import pytest

from ark.hermes.configfile import revert_keys
from ark.hermes.yamlfile import load, masked_lines
from tests.history.helpers import edit, revert, saved
from tests.losses.helpers import backup
from tests.support import homes
from tests.support.command import on_terminal
from tests.support.homes import MEMORY, set_memory, write
from tests.support.inprocess import call


def args(items):
    return f"args: [{items}]\n".encode()


@pytest.mark.parametrize("before", ["srv", "srv, --token"])
def test_replacing_an_added_item_is_a_conflict_that_shows_no_secret(before):
    live = args("srv, --token, SECRET2")
    data, conflicts = revert_keys(args(before), args("srv, --token, SECRET1"), live, "later")
    assert data == live and len(conflicts) == 1 and "SECRET" not in str(conflicts)


@pytest.mark.parametrize(("live", "left"), [("a, b, x, c", "abc"), ("c, a, b", "cab")])
def test_a_later_addition_to_a_list_stays(live, left):
    data, conflicts = revert_keys(args("a, b"), args("a, b, x"), args(live), "later")
    assert load(data)["args"] == list(left) and not conflicts


def test_a_value_that_is_hidden_on_one_side_is_hidden_on_both(home):
    path, sides = home / "config.yaml", (args("srv, --token, SECRET"), args("srv, SECRET"))
    original = path.read_bytes()
    for side in sides:
        write(path, original + side)
        backup()
    shown = call("log", "config", "--json").json
    assert "args" in str(shown) and "SECRET" not in str(shown)
    assert "SECRET" not in str(masked_lines(sides[1], sides[0]))


def test_a_repaired_config_closes_its_alert_and_its_keys_can_be_had(home):
    path = home / "config.yaml"
    original = path.read_text()
    write(path, original + "one: 1\ntwo: 2\nthree: 3\n")
    backup()
    write(path, path.read_text() + "  bad: [\n")
    (broken,) = saved()
    write(path, original + "later: 4\n")
    assert backup() == []
    assert "it can be read again" in str(call("log", "config", "--json").json["versions"][0])
    revert(broken["id"])
    assert load(path.read_bytes()).keys() >= {"one", "two", "three", "later"}


@pytest.mark.parametrize(
    ("place", "repaired", "words"),
    [
        ("config.yaml", "other: 1\n", "config.yaml lost"),
        ("cron/jobs.json", '{"jobs": []}', "gone"),
        ("memories/MEMORY.md", MEMORY[0], "gone from MEMORY.md"),
        ("SOUL.md", "Hi.\n", "lost most"),
        (
            "skills/general/weather/SKILL.md",
            "---\nname: weather\ndescription: x\n---\n",
            "lost most",
        ),
    ],
)
def test_a_repair_that_loses_much_is_told_as_that_loss(home, place, repaired, words):
    rules = "".join(f"Rule {n}: the {word} is watered.\n" for n, word in enumerate("abcdefghijkl"))
    write(home / "SOUL.md", rules)
    homes.add_skill(home, "weather", body=rules)
    set_memory(home, MEMORY)
    backup()
    call("dismiss", "all")
    write(home / place, bytes(300))
    assert [alert["reason"] for alert in backup()] == ["unparsable"]
    write(home / place, repaired)
    (alert,) = backup()
    assert words in alert["message"] and "be read" not in alert["message"]


def test_the_rows_to_pick_from_are_readable(home):
    write(home / "SOUL.md", "Be kind.\n")
    backup()
    write(home / "SOUL.md", "Be very kind.\n")
    edit(home / "config.yaml", "default: scripted", "default: bad")
    backup()
    shown = on_terminal("revert", "latest", "--pick", typed="1\nn\n")[1]
    assert "SOUL.md, edit 1" in shown and "Be kind. -> Be very kind." in shown
    assert '"scripted" -> "bad"' in shown
