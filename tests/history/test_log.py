"""`ark log`, `show` and `list` tell what changed, when, and by whom."""

import shutil

from tests.history.helpers import edit, log, revert_twice, saved, status
from tests.losses.helpers import backup, restore
from tests.support import homes
from tests.support.homes import MEMORY, get_memory, set_memory, write
from tests.support.inprocess import call

LONG = "The neighbour waters the garden on weekdays, and takes the post in while Sam is away, "


def test_each_change_has_an_id_a_level_and_a_cause(home):
    shutil.rmtree(home / "skills/general/weather")
    set_memory(home, MEMORY[:2])
    write(home / "workspace/new.md", "New.")
    changes = saved()
    assert [(c["piece"], c["change"], c["level"], c["cause"]["by"]) for c in changes] == [
        ("memory", "removed", "notice", "unknown"),
        ("skills", "removed", "alert", "unknown"),
        ("files", "added", None, "unknown"),
    ]
    shown = call("log").stdout
    assert all(change["id"] in shown for change in changes) and "cause unknown" in shown
    assert log("file:workspace")[0]["id"] == changes[2]["id"]
    restore("all")
    assert [c["cause"]["by"] for c in saved()] == ["ark"] and "by Ark (a restore)" in call(
        "log"
    ).stdout
    assert f"ark revert {changes[1]['id']}" in call("show", changes[1]["id"]).stdout
    assert "-name: weather" in call("show", changes[1]["id"].upper(), "--json").json["lines"]
    assert "no change" in call("show", changes[1]["id"] + "9", code=1).stderr


def test_shortened_text_shows_the_part_that_differs(home):
    for end in ("and has a key.", "and has no key."):
        set_memory(home, [*MEMORY, LONG * 2 + end])
        backup()
    shown = call("log", "-n", "1").stdout
    assert (
        "has a key" in shown and "has no key" in shown and max(map(len, shown.splitlines())) < 100
    )


def test_since_and_a_profile_narrow_the_log(home, wait):
    for folder in (home, home / "profiles/work"):
        wait(48)
        set_memory(folder, [*get_memory(folder), "Learned later."])
        backup()
    assert [c["profile"] for c in log("--since", "1 day ago")] == ["work"]
    assert [c["profile"] for c in log("--since", "3 days ago", "-p", "default")] == ["default"]
    assert "ago" in call("log", "--since", "3 days", code=2).stderr


def test_the_log_of_an_item_follows_it_through_a_rename_of_it_and_of_its_profile(home):
    skill = homes.add_skill(
        home / "profiles/work",
        "billing",
        body=f"{LONG}\nand more besides that.\nAnd still more to come.",
    )
    backup()
    edit(skill / "SKILL.md", "name: billing", "name: invoices")
    backup()
    (home / "profiles/work").rename(home / "profiles/office")
    backup()
    renamed, added = log("office/skill:invoices")
    assert (renamed["detail"], added["change"]) == ("was named billing", "added")
    revert_twice(home, renamed["id"])
    assert "name: billing" in (home / "profiles/office/skills/general/billing/SKILL.md").read_text()


def test_list_says_what_each_snapshot_changed(home):
    set_memory(home, [*MEMORY, "One more.", "And yet another thing."])
    shutil.rmtree(home / "skills/general/weather")
    backup()
    summaries = [each["summary"] for each in call("list", "--json").json["snapshots"]]
    assert summaries == ["skill weather removed, 2 memory entries added", "the first snapshot"]
    assert summaries[0] in call("list").stdout


def test_an_untitled_chat_is_shown_by_its_first_message_but_not_in_a_notice(home):
    homes.add_chat(home, "plain", None, ["How do I prune a quince?", "In winter."])
    assert [change["name"] for change in saved()] == ["How do I prune a quince?"]
    homes.delete_chat(home, "plain")
    backup()
    assert status()["notices"][0]["message"] == "1 chat is gone: plain"


def test_find_reaches_a_version_that_only_the_history_has(home):
    edit(home / "skills/general/weather/scripts/fetch.sh", "sunny", "cloudy")
    backup()
    call("forget", "first", "--now", "--yes")
    (match,) = call("find", "echo sunny", "--json").json["matches"]
    call(*match["command"].split()[1:], "--yes")
    assert "sunny" in (home / "skills/general/weather/scripts/fetch.sh").read_text()


def test_drop_takes_the_old_value_of_a_replaced_key_out_of_the_history(home):
    edit(home / ".env", "dummy-other", "dummy-rotated")
    backup()
    assert "dummy-other" in call("log", "--reveal", "--json").stdout
    assert len(call("lost", "--drop", "OTHER_KEY", "--json").json["snapshots"]) == 2
    for _ in range(2):
        assert "dummy-other" not in call("log", "--reveal", "--json").stdout
        backup()
    assert "dummy-rotated" in call("cat", "secrets", "--reveal").stdout
