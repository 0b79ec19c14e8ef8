"""`ark lost`, `log`, `find`, `diff`, `ls` and `cat`, and how they and the plan look."""

import re
import shutil

from ark.text import cells
from tests.losses.helpers import archive, backup, follow, lost, restore
from tests.support import homes
from tests.support.command import on_terminal
from tests.support.homes import MEMORY, USER, get_memory, set_memory, write
from tests.support.inprocess import call

READERS = [
    ["diff", "first"],
    ["log", "all"],
    ["lost", "--all"],
    ["restore", "all", "first", "--exact", "--dry-run"],
    *(["log", piece] for piece in ("memory", "config", "secrets", "skill:weather", "cron")),
    *(["ls", piece] for piece in ("memory", "secrets", "skills", "cron", "sessions")),
    *(["cat", piece] for piece in ("memory", "config", "secrets", "cron")),
]


def find(text):
    return call("find", text, "--json").json["matches"]


def test_diff_speaks_in_items(home):
    set_memory(home, [MEMORY[0].replace("3.12", "3.13"), MEMORY[1], "Likes tea."])
    write(home / "config.yaml", homes.CONFIG.replace("scripted", "other"))
    write(home / "SOUL.md", homes.SOUL + "\nBe brief.")
    archive(home, "general/weather")
    homes.set_jobs(home, [job | {"last_status": "ok"} for job in homes.get_jobs(home)])
    homes.delete_chat(home, "chat-1")
    write(home / "workspace/plan.md", "Dig the third bed.\n")
    changes = call("diff", "--json").json["changes"]
    assert [(c["piece"], c["change"], c["lines"][-1:]) for c in changes] == [
        ("memory", "changed", ["+" + MEMORY[0].replace("3.12", "3.13")]),
        ("memory", "removed", ["-" + MEMORY[2]]),
        ("memory", "added", ["+Likes tea."]),
        ("soul", "changed", ["+Be brief."]),
        ("config", "changed", ['+model.default: "other"']),
        ("skills", "archived", []),
        ("sessions", "removed", []),
        ("files", "changed", ["+Dig the third bed."]),
    ]
    backup()
    assert call("diff", "first", "latest", "--json").json["changes"] == changes
    assert call("diff", "first", "--piece", "soul", "--json").json["changes"] == changes[3:4]
    assert "Nothing changed" in call("diff", "first", "--profile", "work").stdout


def test_the_agent_cannot_shadow_a_label_of_the_users(home):
    set_memory(home, ["Rewritten."])
    backup("--checkpoint", "--agent", "--label", "first")
    assert MEMORY[0] in call("cat", "memory", "first").stdout


def test_log_follows_one_item(home):
    for number in range(3):
        homes.add_skill(home, "weather" if number else "other", body=f"Edition {number}.\n" * 40)
        backup()
    shutil.rmtree(home / "skills/general/weather")
    backup()
    versions = call("log", "skill:weather", "--json").json["versions"]
    assert [v["changes"][0]["change"] for v in versions] == ["removed", *["changed"] * 2, "added"]
    assert "older ones" in call("log", "skills", "-n", "1").stdout


def test_find_gives_a_command_for_whatever_is_no_longer_there(home):
    texts = ["hazelnuts", "PostgreSQL 16", "echo  SUNNY", "carry out morning", "baking"]
    assert [match["live"] for text in texts for match in find(text)] == [True] * 5
    set_memory(home, USER[:2], "USER.md")
    set_memory(home, [*MEMORY[:2], MEMORY[2].replace("16", "17")])
    write(home / "skills/general/weather/scripts/fetch.sh", "echo rain")
    homes.set_jobs(home, [])
    homes.delete_chat(home, "chat-1")
    backup()
    for text in texts:
        (match,) = find(text)
        assert not match["live"]
        follow(home, match)
    backup()
    assert [match["live"] for text in texts for match in find(text)] == [True] * 5
    assert get_memory(home, "USER.md") == USER[:3] and find("zebra") == []


def test_each_command_of_lost_brings_back_just_that(home):
    set_memory(home, ["fact 1", "fact 10", "-it's $HOME", "long " * 30 + "a", "bell\a"])
    backup("--label", "facts")
    call("dismiss", "all")
    set_memory(home, [])
    backup()
    rows = [row for row in lost() if row["time"] == lost()[0]["time"]][:5]
    for number, row in enumerate(rows, 1):
        follow(home, row)
        assert len(get_memory(home)) == number


def test_lost_groups_by_loss_and_drop_takes_an_item_off(home):
    shutil.rmtree(home / "profiles/work")
    shutil.rmtree(home / "skills")
    backup()
    shown = call("lost").stdout
    assert "(2 skills)" in shown and "ark restore profile:work" in shown
    assert "Invoices" not in shown and "Invoices" in call("lost", "--all").stdout
    assert {row["profile"] for row in lost("--profile", "work")} == {None, "work"}
    assert "Did you mean weather" in call("lost", "--drop", "wether", code=1).stderr
    first = call("show", "first", "--json").json["id"]
    assert first in call("lost", "--drop", "skill:weather", "--json").json["snapshots"]
    backup()
    assert "weather" not in call("lost").stdout
    assert [entry["name"] for entry in restore("skills")["entries"]][:1] == ["garden-release"]
    assert not (home / "skills/general/weather").exists()


def test_ls_and_cat_show_what_was_saved(home):
    def names(*args):
        return [item["name"] for item in call("ls", *args, "--json").json["items"]]

    assert names("Skills") == ["garden-release", "weather"]
    assert names("chats") == ["Baking", "Seeds"] and names("work/sessions") == ["Invoices"]
    assert names("skill:weather")[1].endswith("scripts/fetch.sh")
    assert names("file:workspace") == ["workspace/plan.md"]
    shutil.rmtree(home / "skills")
    backup()
    assert call("cat", "soul").stdout == homes.SOUL
    assert "name: weather" in call("cat", "skill:weather").stdout
    assert "[assistant]\nFeed it twice a day." in call("cat", "session:Baking").stdout
    assert all(entry in call("cat", "memory").stdout for entry in MEMORY + USER)
    call("cat", "skills", code=2)


def test_credentials_are_shown_only_with_reveal(home):
    more = """\
# old_token: dummy-comment
mcp:
  a: {env: {X: dummy-env}, args: [--token, dummy-arg], url: "https://u:dummy-url@h/"}
  api_keys:
    one: |
      dummy-block
  note: été
"""
    write(home / "config.yaml", homes.CONFIG.replace("llm", "new") + more)
    write(home / ".env", "OTHER_KEY=dummy-changed\n")
    write(home / "auth.json", "dummy-changed")
    for value in ("dummy-one", "dummy-two"):
        write(home / "skills/general/weather/.env", f"KEY={value}")
        backup()
    for args in [*READERS, ["find", "dummy-"]]:
        assert "dummy-" not in call(*args).output + call(*args, "--json").output, args
    shown = call("cat", "config").stdout
    assert shown.startswith("# My providers\nmodel:\n") and "  note: été\n" in shown
    for place in (".env", "auth.json", "skills/general/weather/.env"):
        call("cat", f"file:{place}", code=2)
        assert "dummy-" in call("cat", f"file:{place}", "--reveal").stdout
    assert "dummy-changed" in call("diff", "first", "--reveal").stdout


def test_control_characters_take_no_effect(home):
    evil = "\x1b]0;title\x07\x1b[2J\u202e[red]"
    set_memory(home, [*MEMORY, f"note {evil}"])
    homes.set_jobs(home, [homes.job(f"job{evil}", prompt=f"note {evil}")])
    homes.add_chat(home, "evil", f"note {evil}", [evil])
    write(home / "SOUL.md", homes.SOUL + evil)
    write(home / f"workspace/{evil}", "x")
    backup()
    homes.set_jobs(home, [])
    shown = call("backup").output + on_terminal("cat", "soul")[1]
    for args in [*READERS, ["find", "note"], ["cat", "session:evil"]]:
        shown += call(*args).output
    assert "\\x1b[2J" in shown and not re.search("[\x1b\x07\u202e]", shown)


def test_a_plan_lines_up_wide_characters_and_stays_short(home):
    for number in range(100):
        homes.add_skill(home, f"skill-{number}")
    backup()
    shutil.rmtree(home)
    lines = call("restore", "all", "--dry-run").stdout.splitlines()
    assert len({cells(line) for line in lines if line.endswith("  USER.md")}) == 1
    assert len(lines) < 80 and any("and 94 more" in line for line in lines)
