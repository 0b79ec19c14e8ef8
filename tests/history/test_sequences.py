"""Sequences of harm and mending, in which an alert must be open exactly while its harm stands."""

import random
import shutil

import pytest

from tests.history.helpers import edit, log, run, saved, status
from tests.losses.helpers import backup, follow, lost, open_alerts, reasons, restore, undo
from tests.support import homes
from tests.support.homes import MEMORY, SOUL, USER, get_chats, get_memory, set_memory, write
from tests.support.inprocess import call

WEATHER = "skills/general/weather"


def test_a_chat_that_was_cut_and_grew_again_gets_its_messages_back_in_order(home):
    early, later = ([f"{word} {n}" for n in range(60)] for word in ("early", "later"))
    homes.add_chat(home, "work", "Work", early)
    backup()
    homes.sql(home, "DELETE FROM messages WHERE content LIKE 'early %' AND content != 'early 0'")
    for text in (*later, "one more"):
        homes.sql(home, "INSERT INTO messages VALUES (NULL, 'work', 'user', ?, 2e9)", text)
    backup()
    (notice,) = status()["notices"]
    assert notice["message"] == "1 chat lost 59 messages: Work"
    assert "-early 59" in call("show", log("sessions")[0]["id"], "--json").json["lines"]
    restore("session:Work")
    assert get_chats(home)["work"] == [*early, *later, "one more"]
    assert status()["notices"] == [] and restore("session:Work")["empty"]
    backup()
    assert status()["notices"] == [] and lost() == []


def test_one_backup_with_a_wrong_clock_erases_nothing(home, wait):
    shutil.rmtree(home / WEATHER)
    (alert,) = backup()
    for hours in (24 * 400, -24 * 400):
        wait(hours)
        write(home / "workspace/plan.md", str(hours))
        assert [each["id"] for each in backup()] == [alert["id"]]
    assert [row["name"] for row in lost()] == ["weather"]


@pytest.mark.parametrize("piece", ["secrets", "all"])
def test_masked_keys_come_back_beside_a_later_one(home, piece):
    write(home / ".env", "EXAMPLE_TOKEN=***\nOTHER_KEY=dumm...ther\n")
    assert reasons(backup()) == [("secrets", "masked")]
    write(home / ".env", (home / ".env").read_text() + "LATER_KEY=dummy-later\n")
    backup()
    for _ in range(2):
        restore(piece)
        kept = "EXAMPLE_TOKEN=dummy-env-secret\nOTHER_KEY=dummy-other\nLATER_KEY=dummy-later\n"
        assert (home / ".env").read_text() == kept
    assert backup() == []


def test_a_masked_key_in_the_config_alerts(home):
    edit(home / "config.yaml", "dummy-llm-key", "'***'")
    (alert,) = backup()
    assert alert["names"] == ["model.api_key"]
    assert "dummy-llm-key" not in str(follow(home, alert))
    assert (home / "config.yaml").read_text() == homes.CONFIG


def test_a_loss_right_after_a_restore_of_that_item_alerts(home):
    write(home / "SOUL.md", "A passing whim.")
    restore("soul")
    backup()
    (home / "SOUL.md").unlink()
    assert reasons(backup()) == [("soul", "gone")]
    restore("all")
    assert (home / "SOUL.md").read_text() == SOUL


def test_only_a_script_that_a_job_runs_is_an_alert(home):
    for name in ("feed.py", "scratch.py"):
        write(home / "scripts" / name, f"print({name!r})")
    homes.set_jobs(home, [*homes.get_jobs(home), homes.job("feed", script="feed.py")])
    backup()
    shutil.rmtree(home / "scripts")
    (alert,) = backup("--checkpoint")
    assert alert["command"] == "ark restore default/script:feed.py"
    assert [notice["names"] for notice in status()["notices"]] == [["scratch.py"]]
    restore("all")
    assert [path.name for path in (home / "scripts").iterdir()] == ["feed.py"]


def test_an_entry_that_lost_most_of_its_sections_is_replaced_and_not_doubled(home):
    start = "## Search\nUse the local index first"
    whole = start + (
        ".\n## Git\nRebase, never merge; sign every commit.\n## Travel\nTrains under five hours."
        "\n## Health\nAllergic to walnuts and penicillin.\n## Money\nTaxes fall on the 15th."
    )
    set_memory(home, [USER[0], whole], "USER.md")
    backup(), call("dismiss", "all")
    set_memory(home, [USER[0], start + ", always."], "USER.md")
    (alert,) = backup()
    follow(home, alert)
    assert get_memory(home, "USER.md") == [USER[0], whole] and backup() == []


def test_a_checkpoint_does_not_raise_the_alert_for_restored_chats_again(home):
    for lost_again in (False, True):
        for chat in ("chat-1", "chat-2"):
            homes.delete_chat(home, chat)
        assert reasons(backup()) == [("sessions", "gone")]
        restore("sessions")
        set_memory(home, [*MEMORY, f"Learned {lost_again}."])
        assert backup("--checkpoint") == []
        if lost_again:
            homes.sql(home, "DELETE FROM messages"), homes.sql(home, "DELETE FROM sessions")
        assert len(backup()) == lost_again


def test_keys_that_went_weeks_apart_are_each_their_own_loss(home, wait):
    for more, days in (("old_key: 1\n", 1), ("", 29), ("kept: 1\nlab: {url: x}\n", 20)):
        write(home / "config.yaml", homes.CONFIG + more)
        backup()
        wait(24 * days)
    write(home / "config.yaml", homes.CONFIG + "kept: 2\n")
    assert backup() == []
    assert [notice["names"] for notice in status()["notices"]] == [["lab.url"]]
    restore("config")
    assert (home / "config.yaml").read_text() == homes.CONFIG + "kept: 2\nlab: {url: x}\n"


def test_a_profile_that_is_made_anew_is_still_missed(home):
    work = home / "profiles/work"
    memory, config = get_memory(work), (work / "config.yaml").read_text()
    shutil.rmtree(work)
    backup()
    write(work / "config.yaml", config)
    (alert,) = backup()
    assert "came back without" in alert["message"]
    follow(home, alert)
    assert get_memory(work) == memory and backup() == []


def test_profiles_that_go_together_make_one_alert_that_shrinks(home):
    for name in "abcd":
        set_memory(home / "profiles" / name, [f"This is the profile called {name * 5}."])
    backup()
    shutil.rmtree(home / "profiles")
    (alert,) = backup()
    assert alert["names"] == [*"abcd", "work"]
    restore("profile:b")
    for alerts in (open_alerts(), backup()):
        assert [(each["id"], each["names"]) for each in alerts] == [(alert["id"], [*"acd", "work"])]
    undo()
    assert open_alerts()[0]["names"] == alert["names"]


def test_one_accident_in_several_pieces_makes_one_alert_that_shrinks(home):
    set_memory(home, []), (home / "SOUL.md").unlink()
    shutil.rmtree(home / "skills")
    (alert,) = backup()
    assert alert["command"] == "ark restore all"
    restore("memory"), restore("soul"), restore("skill:weather")
    (smaller,) = backup()
    assert (smaller["id"], smaller["command"]) == (
        alert["id"],
        "ark restore default/skill:garden-release",
    )
    homes.add_skill(home, "garden-release", body="Todo.")
    assert len(backup()) == 1  # Something else has only taken the name.
    follow(home, smaller)
    assert backup() == [] and lost() == []


@pytest.mark.parametrize("by_hand", [False, True])
def test_one_of_two_entries_that_are_nearly_alike_does_not_bring_back_the_other(home, by_hand):
    first, second = (f"The staging server is at 10.0.0.{n} and takes SSH keys only." for n in "12")
    set_memory(home, [first, second])
    for alert in backup():
        call("dismiss", alert["id"])
    set_memory(home, [])
    (alert,) = backup()
    if by_hand:
        set_memory(home, [first])
    else:
        restore("memory", "--match", "10.0.0.1")
        assert [each["id"] for each in open_alerts()] == [alert["id"]]
    (smaller,) = backup()
    assert smaller["message"].startswith("1 memory entry is gone")
    follow(home, smaller)
    assert get_memory(home) == [first, second] and backup() == []


def test_two_losses_with_no_known_cause_can_be_accepted_apart(home):
    set_memory(home, []), shutil.rmtree(home / WEATHER)
    memory, skill = sorted(backup(), key=lambda alert: alert["piece"])
    call("dismiss", skill["id"])
    assert [alert["id"] for alert in backup()] == [memory["id"]]


def test_a_migration_by_real_hermes_is_its_own_and_quiet(real_home):
    config = real_home.path / "config.yaml"
    lines = [line for line in config.read_text().splitlines() if "_config_version" not in line]
    latest = "from hermes_cli.config import DEFAULT_CONFIG as d; print(d['_config_version'])"
    version = min(31, int(real_home.python(latest)) - 1)
    lines += "delegation:", "  max_async_children: 3", f"_config_version: {version}\n"
    write(config, "\n".join(lines))
    backup()
    real_home.python("from hermes_cli.config import migrate_config as m; m(interactive=False)")
    causes = [change["cause"] for change in saved() if change["piece"] == "config"]
    assert {(cause["by"], cause["action"]) for cause in causes} == {("hermes", "migration")}
    assert (status()["alerts"], status()["notices"]) == ([], [])


def test_entries_that_are_folded_into_one_raise_no_alert(home):
    short = ["**Name:** Ada Quill", "**What to call them:** Addy", "**Timezone:** Europe/Oslo"]
    set_memory(home, [*short, *USER], "USER.md")
    backup()
    set_memory(home, ["**Profile:** Ada Quill (Addy). TZ: Europe/Oslo.", *USER], "USER.md")
    assert backup() == []


def test_a_gutted_script_of_a_skill_comes_back_beside_a_later_edit(home):
    script, code = (
        home / WEATHER / "flow.py",
        "".join(f"def helper_{n}(): pass\n" for n in range(807)),
    )
    write(script, code)
    backup()
    write(script, "".join(f"def retry_{n}(): pass\n" for n in range(186)))
    assert backup()
    edit(home / WEATHER / "SKILL.md", "step by step.\n", "step by step.\nThen rest.\n")
    backup()
    restore("skill:weather")
    assert script.read_text() == code and "Then rest." in (home / WEATHER / "SKILL.md").read_text()
    assert backup() == []


def test_a_home_that_is_wiped_twice_comes_back_as_before_the_first_time(home):
    for _ in range(2):
        shutil.rmtree(home), home.mkdir()
        backup()
        write(home / "SOUL.md", "# Hermes Agent Persona")
        write(
            home / "config.yaml",
            homes.CONFIG.replace("scripted", "stock").replace("custom", "auto"),
        )
        assert reasons(backup()) == [("home", "emptied")]
    restore("all")
    assert (home / "SOUL.md").read_text() == SOUL and get_memory(home) == MEMORY
    assert (home / "config.yaml").read_text() == homes.CONFIG and backup() == []


@pytest.mark.parametrize("how", ["all", "its command"])
def test_an_emptied_workspace_alerts_and_comes_back_beside_new_files(home, how):
    for number in range(44):
        write(home / f"workspace/papers/{number}.pdf", random.randbytes(300))
    backup()
    shutil.rmtree(home / "workspace")
    (alert,) = backup()
    assert alert["message"] == "45 files are gone from workspace/"
    write(home / "workspace/new.md", "New.")
    assert backup()
    restore("all") if how == "all" else follow(home, alert)
    assert len(list(home.glob("workspace/**/*.*"))) == 46
    assert open_alerts() == [] and backup() == [] and lost() == []


def test_files_that_move_or_that_hermes_clears_away_are_no_loss(home):
    for number in range(20):
        for folder in ("workspace/papers", "cache/images", "cron/output"):
            write(home / f"{folder}/{number}", random.randbytes(30))
    backup()
    (home / "workspace").rename(home / "desk")
    shutil.rmtree(home / "cache"), shutil.rmtree(home / "cron/output")
    assert backup() == [] and status()["notices"] == [] and lost() == []


@pytest.mark.parametrize("how", ["emptied", "deleted", "truncated", "made anew"])
def test_an_emptied_task_board_alerts_and_all_mends_it(home, how):
    board, tasks = home / "kanban.db", "SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 30"
    homes.leave_in_the_log(board, f"CREATE TABLE tasks AS WITH c(n) AS ({tasks}) SELECT n FROM c")
    backup()
    if how == "emptied":
        homes.leave_in_the_log(board, "DELETE FROM tasks")
    for path in home.glob("kanban.db*") if how != "emptied" else ():
        path.unlink()
    if how == "truncated":
        board.touch()
    (alert,) = backup()
    if how == "made anew":
        homes.leave_in_the_log(board, "CREATE TABLE tasks (n)")
        assert backup()[0]["id"] == alert["id"]
    assert alert["message"].startswith("kanban.db ") and len(backup("--checkpoint")) == 1
    restore("all")
    assert open_alerts() == [] and backup() == []
    board.rename(home / "state.db")
    assert homes.sql(home, "SELECT count(*) FROM tasks") == [(30,)]


@pytest.mark.parametrize("place", ["SOUL.md", f"{WEATHER}/SKILL.md", "memories/MEMORY.md"])
def test_a_file_of_nul_bytes_alerts_and_is_mended(home, place):
    good = (home / place).read_bytes()
    write(home / place, bytes(len(good)))
    assert [alert["reason"] for alert in backup()] == ["unparsable"]
    restore("all")
    assert (home / place).read_bytes() == good and backup() == []


@pytest.mark.parametrize(
    ("place", "old", "new"),
    [
        (f"{WEATHER}/SKILL.md", "name: weather", "name:"),
        ("memories/MEMORY.md", "\n§\n", " § "),
        ("cron/jobs.json", '"kind": "cron"', '"kind": "often"'),
    ],
)
def test_what_hermes_can_no_longer_use_alerts_and_is_mended(home, place, old, new):
    write(home / place, (home / place).read_text().replace(old, new))
    (alert,) = backup()
    assert alert["reason"] == "unparsable"
    follow(home, alert)
    assert call("diff", "first", "--json").json["changes"] == [] and backup() == []


def test_a_notice_leaves_the_status_healthy_and_fades(home, wait):
    set_memory(home, USER[:3], "USER.md")
    done = call("backup", "--json").json
    (notice,) = done["notices"]
    assert done["alerts"] == [] and notice.keys() >= {"id", "message", "command", "piece"}
    assert call("status", "--json").json["notices"] == [notice]
    for days, listed in ((13, [notice]), (2, [])):
        wait(24 * days)
        assert call("backup", "--json").json["notices"] == listed
    assert [row["name"] for row in lost()] == [USER[3]]


def test_a_notice_closes_by_its_command_or_by_dismissal(home):
    set_memory(home, USER[:3], "USER.md")
    edit(home / "config.yaml", "  nudge_interval: 0\n", "  other: 1\n")
    backup()
    notices = {notice["piece"]: notice for notice in status()["notices"]}
    run(notices["memory"]["command"])
    assert get_memory(home, "USER.md") == USER and status()["notices"] == [notices["config"]]
    call("dismiss", notices["config"]["id"])
    assert call("backup", "--json").json["notices"] == [] and restore("config")["empty"]


@pytest.mark.parametrize("folder", ["scripts", "hooks/greet", "plugins/notes", WEATHER])
def test_a_log_beside_the_code_is_no_loss_and_does_not_stand_in_a_revert_s_way(home, folder):
    code, run_log = home / folder / "main.py", home / folder / "run.log"
    write(code, "print('good')\n"), write(run_log, "It ran well, as it does each day.\n" * 200)
    backup()
    write(code, "print('bad')\n"), write(run_log, "It ran.\n")
    assert backup() == [] and status()["notices"] == []
    write(run_log, "It failed.\n")
    call("revert", "latest", "--yes")
    assert (code.read_text(), run_log.read_text()) == ("print('good')\n", "It failed.\n")


def test_a_list_of_like_rows_that_is_cut_to_one_is_an_alert(home):
    rows = [f"Run the deploy command for server {number}.\n" for number in range(60)]
    homes.add_skill(home, "deploy", body="".join(rows)), backup()
    homes.add_skill(home, "deploy", body=rows[0])
    assert reasons(backup()) == [("skills", "gutted")]


def test_a_second_revert_of_a_change_says_why_it_does_nothing(home):
    edit(home / "memories/USER.md", "Allergic", "Not allergic")
    (change,) = saved()
    call("revert", change["id"], "--yes")
    assert "has taken that back already" in call("revert", change["id"], "--yes").stdout


@pytest.mark.parametrize("how", ["truncated", "made anew"])
def test_a_workspace_of_empty_files_alerts_until_their_content_is_back(home, how):
    notes = [write(home / f"workspace/{number}.md", f"Note {number}.") for number in range(9)]
    write(home / "workspace/.keep", ""), backup()
    before = homes.contents(home / "workspace")
    if how == "made anew":
        shutil.rmtree(home / "workspace"), backup()
    for path in notes:
        write(path, "")
    assert len(backup()) == 1 and lost()
    restore("all")
    assert homes.contents(home / "workspace") == before
    assert open_alerts() == [] and backup() == [] and lost() == []


def test_a_rejection_follows_its_profile_to_a_new_name(home):
    homes.add_skill(home / "profiles/work", "planted"), backup()
    call("revert", "latest", "--yes"), backup()
    (home / "profiles/work").rename(home / "profiles/office"), backup()
    homes.add_skill(home / "profiles/office", "planted")
    assert reasons(backup()) == [("skills", "returned")]


def test_the_first_snapshot_is_not_reverted_as_a_whole(home):
    first = call("list", "--json").json["snapshots"][-1]["id"]
    assert "The history begins with" in call("revert", first, "--yes", code=2).stderr


def test_the_lost_list_s_command_replaces_a_reworded_entry(home):
    edit(home / "memories/USER.md", "Allergic", "Not allergic"), backup()
    run(call("lost", "--all").stdout.partition("Bring it back:")[2].strip())
    assert get_memory(home, "USER.md") == USER


def test_a_drop_of_plain_files_names_the_snapshot_that_has_them(home):
    for number in range(9):
        write(home / f"workspace/{number}.md", f"Note {number}.")
    holder = call("backup", "--json").json["snapshot"]
    shutil.rmtree(home / "workspace")
    after = call("backup", "--json", code=None).json["snapshot"]
    named = call("lost", "--drop", "workspace/", "--json").json["snapshots"]
    assert holder in named and after not in named


def test_keys_that_a_repair_left_out_get_a_notice(home):
    config = home / "config.yaml"
    good = config.read_text()
    write(config, good + "extra: 1\n"), backup()
    write(config, "bad: ["), backup()
    write(config, good)
    assert backup() == []
    (notice,) = status()["notices"]
    assert "extra" in notice["message"]
    run(notice["command"])
    assert "extra: 1" in config.read_text() and status()["notices"] == []
    undo(), call("dismiss", notice["id"])
    assert status()["notices"] == []
