"""Each piece of `ark restore`, its options, and `ark undo`."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.losses.helpers import (
    actions,
    archive,
    backup,
    lost,
    restore,
    restore_twice,
    skill_folders,
    undo,
)
from tests.support import homes
from tests.support.command import on_terminal
from tests.support.homes import MEMORY, USER, contents, get_chats, get_memory, set_memory, write
from tests.support.inprocess import call

# What each piece is made of, and something newer in it.
PIECES = {
    "memory": ("memories/USER.md", lambda h: set_memory(h, ["Owns a cat."], "USER.md")),
    "soul": ("SOUL.md", None),
    "config": ("config.yaml", None),
    "skills": ("skills/general/weather", lambda h: homes.add_skill(h, "newer")),
    "skill:weather": ("skills/general/weather", None),
    "cron": ("cron/jobs.json", lambda h: homes.set_jobs(h, [homes.job("newer")])),
    "sessions": ("state.db", lambda h: homes.add_chat(h, "newer")),
    "plugins": ("plugins/notes", lambda h: write(h / "plugins/newer/plugin.yaml", "x")),
    "plugin:notes": ("plugin-data/notes", None),
    "media": ("cache/images/photo.png", lambda h: write(h / "cache/images/newer.png", "x")),
    "secrets": (".env", lambda h: write(h / ".env", "NEWER=1\n")),
    "profile:work": ("profiles/work", None),
    "work/memory": ("profiles/work/memories/MEMORY.md", None),
    "file:workspace/plan.md": ("workspace/plan.md", None),
}


def delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def changes():
    found = call("diff", "first", "--json").json["changes"]
    return [(c["change"], c["name"]) for c in found if "written anew" not in c["detail"]]


@pytest.mark.parametrize("how", [[], ["first"], ["--exact"], ["first", "--exact"]], ids=" ".join)
@pytest.mark.parametrize("piece", PIECES)
def test_a_piece_comes_back_alone_once_and_can_be_undone(home, piece, how):
    place, add_newer = PIECES[piece]
    delete(home / place)
    (home / "auth.json" if piece != "secrets" else home / "SOUL.md").unlink()
    backup()
    if add_newer:
        add_newer(home)
    before = changes()
    restore_twice(home, piece, *how)
    newer = bool(add_newer) and "--exact" not in how
    assert sorted(change for change, _ in changes()) == ["added"] * newer + ["removed"]
    undo()
    assert changes() == before


def test_a_live_item_that_differs_is_replaced_only_when_named(home):
    homes.add_skill(home, "weather", body="Another way, told at length.\n" * 12)
    write(home / "SOUL.md", homes.SOUL + "And more.")
    backup()
    assert restore("all")["empty"] and restore("skills")["empty"]
    assert actions(restore("all", "first")) == {"weather": "keep", "SOUL.md": "keep"}
    assert actions(restore_twice(home, "skill:weather")) == {"weather": "replace"}
    assert actions(restore_twice(home, "soul")) == {"SOUL.md": "replace"}
    assert changes() == [] and backup() == []
    assert restore("soul")["empty"] and restore("skill:weather")["empty"]


def test_naming_an_item_that_all_has_mended_does_not_bring_the_harm_back(home):
    write(home / "SOUL.md", "")
    backup()
    restore("all")
    assert restore("soul")["empty"]


def test_the_most_recent_loss_is_taken_and_older_ones_are_offered(home, wait):
    for entries in (USER[1:], USER[1:3]):
        set_memory(home, entries, "USER.md")
        wait(24 * 40)
        assert backup() == []
    (older,) = restore_twice(home, "memory")["older"]
    assert get_memory(home, "USER.md") == USER[1:]
    assert older["command"] == f"ark restore default/memory '--match={USER[0]}'"


def test_an_archived_skill_returns_to_its_category(home):
    archive(home, "general/weather")
    assert backup() == []
    shutil.rmtree(home / "skills/.archive")
    assert backup() == [] and len(lost()) == 1
    restore_twice(home, "skill:weather")
    assert skill_folders(home) == ["devops/garden-release", "general/weather"]


@pytest.mark.parametrize("backed_up", [False, True])
def test_an_archived_skill_stays_archived_when_a_whole_home_comes_back(home, backed_up):
    archive(home, "general/weather")
    backup()
    shutil.rmtree(home)
    home.mkdir()
    if backed_up:
        backup()
    restore_twice(home, "all")
    assert skill_folders(home) == [".archive/weather", "devops/garden-release"]


def test_a_moved_skill_is_never_there_twice(home):
    (home / "skills/general").rename(home / "skills/daily")
    for args in (["all"], ["skills", "first"], ["skill:weather", "first"]):
        assert restore(*args)["entries"] == []


def test_match_chooses_by_any_text_of_an_item(home):
    homes.set_jobs(home, [homes.job("a", prompt="日本語で"), homes.job("b")])
    backup()
    homes.set_jobs(home, [])
    set_memory(home, [], "USER.md")
    backup()
    restore_twice(home, "memory", "--match", "HAZELNUTS")
    assert get_memory(home, "USER.md") == [USER[2]]
    assert actions(restore("cron", "--match", "日本語")) == {"a": "restore"}
    assert "has that text" in restore("memory", "--match", "zebra")["notes"][0]
    restore("memory")
    assert get_memory(home, "USER.md") == USER


@pytest.mark.parametrize("snapshot", [[], ["first"]])
def test_pick_offers_lost_and_reworded_entries_on_a_terminal(home, snapshot):
    reworded = "Staging runs PostgreSQL 17 behind pgbouncer."
    set_memory(home, [MEMORY[1], reworded])
    backup()
    code, shown = on_terminal("restore", "memory", *snapshot, "--pick", typed="9\n2\ny\n")
    assert code == 0 and "from 1 to 2" in shown, shown
    assert sorted(get_memory(home)) == sorted([*MEMORY[1:], reworded])


def test_without_a_terminal_or_a_yes_the_plan_is_shown_and_nothing_changes(home, ark):
    set_memory(home, [])
    before = contents(home)
    assert "pgbouncer" in ark("restore", "memory", code=2).stdout
    assert ark("restore", "memory", "--json", code=2).json["plan"]["entries"]
    ark("restore", "memory", "--pick", code=2)
    assert on_terminal("restore", "memory", typed="n\n")[0] == 2
    assert contents(home) == before


def test_a_plan_is_refused_once_it_has_changed(home):
    set_memory(home, MEMORY[:2])
    seen = restore("memory", "--dry-run")["id"]
    set_memory(home, [])
    refused = call("restore", "memory", "--plan", seen, "--yes", "--json", code=2).json
    assert refused["error"]["code"] == "plan_changed" and get_memory(home) == []
    restore("memory", "--plan", refused["plan"]["id"])
    assert get_memory(home) == MEMORY


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        (["memroy"], "memory"),
        (["skill:wether"], "weather"),
        (["cron:morning-breif"], "morning-brief"),
        (["session:Bakng"], "Baking"),
        (["plugin:note"], "notes"),
        (["wrok/memory"], "work"),
        (["profile:wrok"], "work"),
        (["file:workspace/plna.md"], "plan.md"),
        (["memory", "frist"], "first"),
    ],
)
def test_a_near_miss_gets_a_suggestion(home, args, hint):
    assert f"Did you mean {hint}?" in call("restore", *args, code=(1, 2)).stderr


def test_a_live_credential_is_replaced_only_when_secrets_is_named(home):
    write(home / ".env", "# mine\nOTHER_KEY=rotated\nNEW=1\n")
    write(home / "auth.json", "{}")
    for args in (["all"], ["all", "first"], ["all", "first", "--exact"]):
        assert "dummy" not in str(restore(*args))
        assert (home / "auth.json").read_text() == "{}"
        kept = "# mine\nOTHER_KEY=rotated\nNEW=1\nEXAMPLE_TOKEN=dummy-env-secret\n"
        assert (home / ".env").read_text() == kept
    restore_twice(home, "secrets")
    assert (home / ".env").read_text() == kept.replace("rotated", "dummy-other")
    assert "dummy-auth" in (home / "auth.json").read_text()


def test_a_plugin_goes_back_as_one_with_its_database(home):
    data = home / "plugin-data/notes"

    def sql(statement):
        with closing(sqlite3.connect(data / "data.db")) as database, database:
            return database.execute(statement).fetchall()

    sql("PRAGMA journal_mode = WAL")
    sql("CREATE TABLE notes AS SELECT 'good'")
    backup()
    sql("UPDATE notes SET \"'good'\" = 'bad'")
    write(data / "migrated", "")
    backup()
    restore_twice(home, "plugin:notes")
    assert sql("SELECT * FROM notes") == [("good",)] and not (data / "migrated").exists()
    assert restore("plugin:notes")["empty"]


def test_the_plan_names_what_a_job_needs_unless_it_comes_too(home):
    homes.set_jobs(home, [homes.job("a", skills=["weather"], script="my check.py")])
    write(home / "scripts/my check.py", "print(1)")
    backup()
    call("dismiss", "all")
    for place in ("cron", "scripts", "skills"):
        delete(home / place)
    notes = " ".join(restore("cron", "--dry-run")["notes"])
    assert "restore default/skill:weather" in notes and "'file:scripts/my check.py'" in notes
    assert "missing" not in " ".join(restore("all")["notes"])


def test_undo_keeps_what_the_agent_wrote_after_the_restore(home):
    for place in ("memories", "skills", "cron", ".env"):
        delete(home / place)
    homes.add_chat(home, "newer")
    homes.delete_chat(home, "chat-1")
    homes.delete_chat(home, "chat-2")
    restore("all")
    set_memory(home, [*MEMORY, "Learned after."])
    write(home / "skills/general/weather/notes.md", "Written after.")
    first, second = homes.get_jobs(home)
    homes.set_jobs(home, [first | {"last_status": "ok"}, second | {"prompt": "Edited after."}])
    write(home / ".env", (home / ".env").read_text() + "AFTER=1\n")
    homes.sql(home, "INSERT INTO messages VALUES (NULL, 'chat-2', 'user', 'Said after.', 0)")
    kept = [name for name, action in actions(undo()).items() if action == "keep"]
    assert sorted(kept) == ["Seeds", "release-check", "weather"]
    assert get_memory(home) == ["Learned after."] and skill_folders(home) == ["general/weather"]
    assert [job["prompt"] for job in homes.get_jobs(home)] == ["Edited after."]
    assert (home / ".env").read_text() == "# tokens\nAFTER=1\n"
    assert sorted(get_chats(home)) == ["chat-2", "newer"]


def test_each_undo_goes_one_restore_further_back_for_30_days(home, wait):
    write(home / "SOUL.md", "One.")
    restore("soul")
    set_memory(home, [])
    restore("memory")
    undo()
    assert get_memory(home) == [] and (home / "SOUL.md").read_text() == homes.SOUL
    undo()
    assert (home / "SOUL.md").read_text() == "One."
    call("undo", "--yes", code=1)
    restore("soul")
    wait(24 * 31)
    call("undo", "--yes", code=1)


def test_a_job_that_undo_brings_back_is_not_due(home):
    homes.set_jobs(home, [homes.job("newer", next_run_at="2020-01-01T00:00:00+00:00")])
    restore("cron", "first", "--exact")
    homes.set_jobs(home, [*homes.get_jobs(home), homes.job("after")])
    undo()
    jobs = {job["name"]: job["next_run_at"] for job in homes.get_jobs(home)}
    assert jobs == {"newer": None, "after": None}
