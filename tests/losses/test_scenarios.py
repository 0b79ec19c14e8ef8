"""What really happens to people, with real Hermes reading the result."""

import json
import shutil

import pytest

from tests.losses.helpers import (
    actions,
    backup,
    follow,
    lost,
    reasons,
    restore,
    restore_twice,
    skill_folders,
)
from tests.support import homes
from tests.support.hermes import BUNDLED_SKILLS, mentions
from tests.support.homes import MEMORY, USER, contents, get_memory, set_memory
from tests.support.inprocess import call

LEARNED = ["Owns a grey cat.", "Plays cello on Mondays.", "Dislikes coriander.", "Born in Lyon."]


def test_emptied_memory_comes_back_beside_what_was_learned_since(home, ark):
    set_memory(home, [], "USER.md")
    for number in range(4):
        homes.write(home / "workspace/plan.md", f"Plan {number}")
        assert reasons(backup()) == [("memory", "gone")]
    set_memory(home, LEARNED, "USER.md")
    ark("restore", "memory", "--yes")
    assert get_memory(home, "USER.md") == USER + LEARNED
    assert restore("memory")["empty"]
    assert backup() == []
    assert restore("memory")["empty"]


def test_a_reworded_entry_is_not_merged_back_beside_its_new_form(home):
    reworded = "Sam likes short answers, always in metric units."
    set_memory(home, [reworded, *USER[1:3]], "USER.md")
    assert backup() == []
    for args in (
        ["memory"],
        ["memory", "first"],
        ["all", "first"],
        ["memory", "--match", "metric"],
    ):
        restore(*args)
        assert get_memory(home, "USER.md") == [reworded, *USER[1:]]


def test_entries_that_hermes_adds_during_a_restore_stay(real_home, ark):
    old = get_memory(real_home.path)
    backup()
    set_memory(real_home.path, [])
    backup()
    adding = """
        import select, sys
        from tools.memory_tool import MemoryStore
        store = MemoryStore(memory_char_limit=10**6)
        store.load_from_disk()
        number = 0
        while not select.select([sys.stdin], [], [], 0.005)[0]:
            assert store.add("memory", f"note{number}")["success"]
            number += 1
            if number == 1:
                print("going")
        print(number)
    """
    with real_home.start_python(adding) as agent:
        assert agent.stdout.readline() == "going\n"
        ark("restore", "memory", "--yes")
        added = int(agent.communicate("stop\n")[0])
    assert added > 5
    assert get_memory(real_home.path) == old + [f"note{number}" for number in range(added)]


def test_entries_over_the_size_limit_are_all_written_and_the_plan_says_so(home):
    old, new = ([f"{word}{n} " * 60 + "." for n in range(4)] for word in ("old", "new"))
    set_memory(home, old, "USER.md")
    backup("--label", "full")
    set_memory(home, [], "USER.md")
    backup()
    set_memory(home, new, "USER.md")
    notes = " ".join(restore("memory", "full")["notes"])
    assert get_memory(home, "USER.md") == old + new
    assert all(text in notes for text in ("refuse new", "--pick", "memory.user_char_limit"))


def test_hermes_lists_restored_skills_and_goes_on_updating_a_bundled_one(real_home, tmp_path):
    home, sync = real_home.path, "from tools.skills_sync import sync_skills; sync_skills(True)"
    bundled = next(f for f in skill_folders(home) if f.endswith("/arxiv"))
    backup()
    shutil.rmtree(home / "skills")
    (alert,) = backup()
    restore("skill:arxiv")
    restore_twice(home, "skill:garden-release")
    assert skill_folders(home) == ["devops/garden-release", bundled]
    assert "garden-release" in json.loads((home / "skills/.usage.json").read_text())
    follow(home, alert)
    assert "garden-release" in real_home.hermes.run("skills", "list").stdout
    newer = shutil.copytree(BUNDLED_SKILLS, tmp_path / "bundled")
    with open(newer / bundled / "SKILL.md", "a") as file:
        file.write("\nA later edition.\n")
    real_home.python(sync, env={"HERMES_BUNDLED_SKILLS": str(newer)})
    assert "A later edition." in (home / "skills" / bundled / "SKILL.md").read_text()
    assert backup() == []


def test_one_command_undoes_the_curators_archiving_and_keeps_new_skills(real_home):
    if not mentions(real_home.venv, "tools/skill_usage.py", "prune_builtins"):
        pytest.skip("the curator of this build of Hermes archives no bundled skill")
    home = real_home.path
    before, config = skill_folders(home), home / "config.yaml"
    # After 0.19, the curator spares the bundled skills unless it is told otherwise.
    config.write_text(config.read_text().replace("curator:", "curator:\n  prune_builtins: true"))
    backup()
    curate = """
        import sys
        from datetime import datetime, timedelta, timezone
        from agent import curator
        from tools import skill_usage
        curator.apply_automatic_transitions()
        if sys.argv[1] == "later":
            long_ago = (datetime.now(timezone.utc) - timedelta(days=200)).isoformat()
            usage = skill_usage.load_usage()
            for name in [name for name in sorted(usage) if name != "garden-release"][:54]:
                usage[name] |= {"created_at": long_ago, "last_used_at": long_ago, "use_count": 1}
            skill_usage.save_usage(usage)
        print(curator.apply_automatic_transitions()["archived"])
    """
    assert real_home.python(curate, "later").split()[-1] == "54"
    new = [homes.add_skill(home, f"umbrella-{n}").name for n in range(12)]
    (alert,) = backup()
    assert (alert["reason"], len(alert["names"])) == ("archived", 54)
    follow(home, alert)
    assert skill_folders(home) == sorted([*before, *(f"general/{name}" for name in new)])
    assert real_home.python(curate, "now").split()[-1] == "0"
    assert backup() == [] and lost() == []


def test_restored_jobs_do_not_fire_for_times_that_passed(real_home):
    home, past = real_home.path, "2020-01-01T08:00:00+00:00"
    due = "from cron import jobs; print(len(jobs.list_jobs(True)), len(jobs.get_due_jobs()))"
    jobs = [job | {"next_run_at": past} for job in homes.get_jobs(home)]
    homes.set_jobs(home, jobs)
    backup("--label", "due")
    if (counts := real_home.python(due).split()) == ["2", "0"]:
        pytest.skip("this build of Hermes itself runs no job whose time has long passed")
    assert counts == ["2", "2"]
    homes.set_jobs(home, [])
    (alert,) = backup()
    plan = follow(home, alert)
    assert "needs the skill garden-release." in " ".join(plan["notes"])
    assert real_home.python(due).split() == ["2", "0"]
    homes.set_jobs(home, [])
    restore("cron", "due", "--exact")
    assert real_home.python(due).split() == ["2", "0"]


def test_prompts_replaced_by_names_alert_and_one_job_restores_alone(home):
    jobs = homes.get_jobs(home)
    ran = {"last_run_at": "2026-01-01T08:00:00", "last_status": "ok"}
    homes.set_jobs(home, [job | ran | {"prompt": job["name"]} for job in jobs])
    assert reasons(backup()) == [("cron", "gutted")]
    shown = call("diff", "first", "latest").stdout
    assert jobs[0]["prompt"] in shown and "last_" not in shown
    restore_twice(home, "cron:morning-brief")
    assert homes.get_jobs(home) == [jobs[0] | ran, jobs[1] | ran | {"prompt": "release-check"}]
    assert reasons(backup()) == [("cron", "gutted")]
    assert actions(restore("cron")) == {"release-check": "replace"}
    assert backup() == []


def test_a_config_rewritten_with_defaults_comes_back_byte_for_byte(home):
    defaults = "".join(f"setting_{n}: {n}\n" for n in range(60))
    homes.write(home / "config.yaml", "model:\n  provider: auto\n  default: x\n" + defaults)
    (alert,) = backup()
    assert "providers.backup.base_url" in alert["message"] and "dummy" not in str(alert)
    assert "drops 60 live keys" in " ".join(follow(home, alert)["notes"])
    assert (home / "config.yaml").read_text() == homes.CONFIG


def test_a_chat_restores_by_title_beside_a_running_gateway(real_home, ark):
    home, hermes = real_home.path, real_home.hermes
    ((baking,),) = homes.sql(home, "SELECT id FROM sessions WHERE title = 'Baking'")
    said = homes.get_chats(home)[baking]
    backup()
    real_home.python(f"from hermes_state import SessionDB; SessionDB().delete_session({baking!r})")
    with real_home.gateway() as gateway:
        gateway.chat("Name some winter seeds.")
        backup()
        newer = homes.get_chats(home)
        ark("restore", "session:baking", "--yes")
        assert homes.get_chats(home) == newer | {baking: said}
        assert "Kale" in gateway.chat("More winter seeds, please.")
    assert len(homes.get_chats(home)) == len(newer) + 2
    assert "Baking" in hermes.run("sessions", "list").stdout
    search = "from hermes_state import SessionDB; print(SessionDB().search_messages('sourdough'))"
    assert baking in real_home.python(search)
    assert hermes.chat("And with rye flour?", "--resume", baking) == baking
    assert homes.get_chats(home)[baking][:-2] == said


def test_a_damaged_database_alerts_and_its_last_sound_version_is_restored(home):
    chats, data = homes.get_chats(home), (home / "state.db").read_bytes()
    (home / "state.db").write_bytes(data[:4096] + b"\xff" * (len(data) // 2))
    set_memory(home, [*MEMORY, "Learned on a full disk."])
    for _ in range(2):
        (alert,) = backup(code=3)
    assert alert["reason"] == "damaged" and "full disk" in call("cat", "memory").stdout
    follow(home, alert)
    assert homes.get_chats(home) == chats
    assert len(list(home.glob("state.db.damaged-*"))) == 1
    assert backup() == []


def test_one_command_brings_back_a_deleted_home(home, ark):
    def without_databases():
        return {k: v for k, v in contents(home).items() if not k.endswith(".db")}

    before, chats = without_databases(), homes.get_chats(home)
    shutil.rmtree(home)
    ark("restore", "all", "--yes")
    assert restore("all")["empty"]
    assert without_databases() == before and homes.get_chats(home) == chats
    assert backup() == []


def test_200_snapshots_hold_three_versions_of_memory(home):
    for number in range(1, 200):
        homes.write(home / "SOUL.md", f"{homes.SOUL}{number}")
        if number in (70, 140):
            set_memory(home, [*get_memory(home), f"Milestone {number}."])
        backup("--checkpoint")
    assert len(call("list", "--json").json["snapshots"]) == 200
    versions = call("log", "memory", "--json").json["versions"]
    assert [len(version["changes"]) for version in versions] == [1, 1, 7]
