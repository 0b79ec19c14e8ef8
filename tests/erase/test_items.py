"""`ark erase PIECE` takes a file, a chat or another item out of every snapshot."""

import shutil

import pytest

from tests.erase.helpers import delete_carelessly, erase, every_snapshot, holds, listed
from tests.format.test_sample import expected  # noqa: F401
from tests.losses.helpers import backup, lost, open_alerts, restore, undo
from tests.support import homes
from tests.support.inprocess import call

WORDS = "The zebrafinch nests behind the boiler house."


def add_file(home):
    homes.write(home / "workspace/private/diary.md", WORDS)


def add_entry(home):
    homes.set_memory(home, [homes.MEMORY[0], WORDS, *homes.MEMORY[1:]])


def add_job(home):
    homes.set_jobs(home, [*homes.get_jobs(home), homes.job("birds", prompt=WORDS)])
    homes.write(home / f"cron/output/{homes.job('birds')['id']}/run.md", WORDS)


def add_key(home):
    homes.write(home / ".env", (home / ".env").read_text() + f'BIRDS="{WORDS}"\n', 0o600)


def add_chat(home):
    homes.add_chat(home, "birds-1", "Birds", [WORDS * 200, "How nice."], end_reason="compression")
    homes.add_chat(home, "birds-2", None, [WORDS], parent_session_id="birds-1")
    homes.write(home / "sessions/request_dump_birds-1_0800.json", WORDS)
    homes.write(home / "sessions/session_birds-2.json", WORDS)
    homes.sql(home, "CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT)")
    homes.sql(home, "INSERT INTO state_meta VALUES ('goal:birds-1', ?)", WORDS)


def add_profile(home):
    homes.set_memory(home / "profiles/birds", [WORDS])
    homes.add_chat(home / "profiles/birds", "birds-1", "Birds", [WORDS])


def essence(contents):
    """Taking out a job writes the time into the file, and leaves the folders around a file."""
    return {
        place: it[1].partition(b',\n  "updated_at')[0].rstrip(b"}\n") if "jobs" in place else it
        for place, it in contents.items()
        if isinstance(it, dict) or it[0] != "folder"
    }


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (add_file, ["file:workspace/private"]),
        (add_file, ["file:workspace/private/diary.md"]),
        (add_entry, ["memory", "--match", "ZEBRAFINCH"]),
        (add_job, ["job:birds"]),
        (add_key, ["secrets", "--match", "BIRDS"]),
        (add_chat, ["session:Birds"]),
        (add_profile, ["profile:birds"]),
        (lambda home: homes.add_skill(home, "birds", body=WORDS), ["skill:birds"]),
        (lambda home: homes.write(home / "scripts/birds.sh", WORDS), ["scripts"]),
        (
            lambda home: homes.write(home / "skills/general/weather/birds.md", WORDS),
            ["file:skills/general/weather/birds.md"],
        ),
    ],
)
def test_it_goes_from_snapshots_history_and_restores_and_all_else_stays(home, tmp_path, add, words):
    (plain,) = every_snapshot(tmp_path / "out").values()
    add(home)
    backup("--label", "with it")
    piece = "secrets" if add is add_key else "all"
    restore(piece, "first", "--exact")  # Its safety snapshot has the thing too.
    backup()
    restore(piece, "with it")
    before = listed()

    done = erase(*words)
    assert not holds("zebrafinch") and not holds("diary.md") and listed() == before
    assert {each["kind"] for each in done["remaining"]} == {"home"}
    for contents in every_snapshot(tmp_path / "out").values():
        assert essence(contents) == essence(plain)
    assert "irds" not in call("log").output + call("lost", "--all").output
    call("verify"), call("undo", "--yes"), backup(), call("prune")
    erase(*words)


def test_a_deleted_chat_does_not_come_back_from_free_pages(home):
    add_chat(home)
    backup()
    delete_carelessly(home, "birds-2"), delete_carelessly(home, "birds-1")
    shutil.rmtree(home / "sessions")
    homes.sql(home, "DELETE FROM state_meta")
    backup()
    assert erase("session:birds-2")["remaining"] == []
    assert b"zebrafinch" in (home / "state.db").read_bytes()
    homes.add_chat(home, "later", "Later", ["Long enough for pages of its own. " * 150])
    assert backup() == [] and not holds("zebrafinch") and lost() == []
    homes.delete_chat(home, "later")
    restore("session:later")


def test_a_memory_entry_leaves_the_system_prompts_and_other_sentences_stay(home, tmp_path):
    others = ["Dislikes teasing.", "My sister likes teaching."]
    homes.set_memory(home, ["Likes tea", others[0]])
    homes.sql(home, "UPDATE sessions SET model_config = ?", "MEMORY\nLikes tea\n§\nCycles.")
    homes.add_chat(home, "sister", None, others)
    backup()
    homes.set_memory(home, others[:1])
    backup()
    (key,) = (row["key"] for row in lost() if row["name"] == "Likes tea")
    (left,) = erase("memory", "--match", key)["remaining"]
    assert left["where"] == "the live home: state.db"
    call("restore", "all", "latest~1", "--target", out := tmp_path / "out")
    assert "tea" not in str(homes.sql(out, "SELECT model_config FROM sessions"))
    assert homes.get_memory(out) == others[:1] and homes.get_chats(out)["sister"] == others


def test_repeating_an_erase_goes_on_to_no_other_item(home):
    homes.write(home / ".env", "API_KEY=dummy-one\nOPENAI_API_KEY=dummy-two\n")
    backup()
    erase("secrets", "--match", "API_KEY"), erase("secrets", "--match", "API_KEY")
    assert holds("dummy-two") and not holds("dummy-one")


def test_the_other_files_of_a_restore_can_still_be_undone(home):
    for version in ("first", "second"):
        for name in ("diary.md", "plan.md"):
            homes.write(home / "workspace" / name, f"{name} in its {version} version")
        backup() if version == "first" else restore("file:workspace", "latest", "--exact")
    erase("file:workspace/diary.md")
    undo()
    assert "second" in (home / "workspace/plan.md").read_text() and not holds("diary.md")


def test_a_skill_within_the_erased_ones_folder_stays(home):
    homes.add_skill(home, "birds", "", body=WORDS)
    backup()
    shutil.rmtree(home / "skills/birds")
    homes.add_skill(home, "feeding", "birds", body="Waxwings like berries.")
    backup()
    erase("skill:birds")
    assert not holds("zebrafinch") and "Waxwings" in call("cat", "skill:feeding").stdout


def test_a_name_that_two_profiles_had_is_left_to_the_user(home):
    homes.write(home / "profiles/work/notes.md", "Waxwings, of the first profile.")
    backup()
    shutil.rmtree(home / "profiles/work")
    backup()
    homes.set_memory(home / "profiles/work", ["Of the second profile."])
    homes.write(home / "profiles/work/notes.md", WORDS)
    backup()
    (home / "profiles/work").rename(home / "profiles/office")
    backup()
    done = erase("file:profiles/office/notes.md", code=3)
    assert done["proven"] == [] and holds("waxwings")
    assert done["remaining"][0]["why"].endswith("ark erase file:profiles/work/notes.md")


def test_a_renamed_profiles_leftovers_stay_out(home):
    add_chat(work := home / "profiles/work")
    backup()
    delete_carelessly(work, "birds-2"), delete_carelessly(work, "birds-1")
    shutil.rmtree(work / "sessions")
    homes.sql(work, "DELETE FROM state_meta")
    erase("work/session:birds-1")
    work.rename(home / "profiles/office")
    backup()
    assert not holds("zebrafinch")


def test_an_alert_stays_open_for_the_rest_and_an_undo_takes_back_the_rest(home):
    shutil.rmtree(home / "skills")
    backup()
    erase("skill:weather")
    (alert,) = open_alerts()
    assert "weather" not in str(alert) and "garden-release" in alert["message"]
    assert [row["name"] for row in lost()] == ["garden-release"] and len(backup()) == 1
    restore("skills")
    assert backup() == [] and not (home / "skills/general/weather").exists()

    homes.set_memory(home, [WORDS, "Another one that the restore takes away."])
    restore("memory", "first", "--exact")
    erase("memory", "--match", "zebrafinch")
    undo()
    assert homes.get_memory(home) == ["Another one that the restore takes away."]


def test_a_path_is_offered_as_a_pattern_and_a_renamed_copy_is_named(home):
    homes.write(home / "workspace/a [1].md", WORDS)
    homes.write(home / "workspace/b.md", WORDS)
    backup()
    done = erase("file:workspace/a [1].md", "--exclude")
    assert (done["exclude"], done["excluded"]) == ("/workspace/a \\[1].md", True)
    assert "ark erase file:workspace/b.md" in done["remaining"][0]["why"]
    assert "/workspace/b.md" in call("erase", "file:workspace/b.md", "--yes").stdout
    (home / "workspace/b.md").unlink()
    assert backup() == [] and not holds("zebrafinch")


def test_an_item_goes_under_its_profiles_earlier_name_and_behind_a_link(home, tmp_path):
    homes.add_skill(home / "profiles/work", "birds", body=WORDS)
    (home / "skills/linked").symlink_to(homes.add_skill(tmp_path, "linked", body="Waxwings wait."))
    backup()
    (home / "profiles/work").rename(home / "profiles/office")
    backup()
    erase("office/skill:birds")
    erase(f"file:{tmp_path}/skills/general/linked")
    assert not holds("zebrafinch") and not holds("waxwings")
    call("verify"), backup()


def test_what_is_unclear_or_not_there_is_refused(home):
    before = call("log").stdout
    for words in ([], ["all"], ["file:."], ["soul", "memory"], ["file:x", "--match", "y"]):
        erase(*words, code=2)
    erase("file:workspace/plan.md ", code=2), erase("soul", "--match", "Juniper", code=2)
    erase("soul", "--exclude", code=2), erase("memory", "--match", " ", code=2)
    erase("file:skills/general/weather/SKILL.md", code=2)
    for words in (["file:nothing"], ["skill:wether"], ["memory", "--match", "zebra"]):
        assert erase(*words, code=1)["error"]["code"] == "not_found"
    call("erase", "soul", code=2), call("erase", "soul", "--dry-run")
    assert call("log").stdout == before and holds("Juniper")


def test_the_first_releases_snapshots_and_lost_lists_lose_it_too(expected):  # noqa: F811
    sample = "--from", "sample"
    gone = lost(*sample)
    assert {"skills", "sessions"} <= {row["piece"] for row in gone}
    before = listed(*sample)
    erase("file:profiles/work/state.db.ark-damaged", *sample)
    for row in gone:
        if row["piece"] in ("skills", "sessions"):
            erase(row["restore"], *sample)
    assert not {"skills", "sessions"} & {row["piece"] for row in lost(*sample)}
    assert listed(*sample) == before
    call("verify")
