"""`ark erase --text` takes a text out of everything, and leaves all else."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from tests.erase.helpers import (
    KEY,
    MASK,
    clean_up,
    erase_text,
    every_snapshot,
    holds,
    leak,
    listed,
    unmasked,
)
from tests.losses.helpers import backup, open_alerts, reasons, restore, restore_twice, undo
from tests.support import homes
from tests.support.command import on_terminal
from tests.support.inprocess import call


def change_ids():
    versions = call("log", "--json").json["versions"]
    return [change["id"] for version in versions for change in version["changes"]]


def test_a_key_leaves_every_snapshot_and_all_else_stays(leaked, scratch, tmp_path):
    call("pin", "with the key"), call("prune")
    before = listed(), change_ids(), reasons(open_alerts())
    contents = every_snapshot(tmp_path / "out")
    plan = erase_text(KEY, "--dry-run").stdout
    for place in ("workspace/run.sh", "memories/MEMORY.md", ".env", "state.db", "cannot be undone"):
        assert place in plan
    erase_text(KEY, "--json", code=2)
    assert holds()

    done = erase_text(KEY + "\r\n").json
    assert done["proven"] == ["the main repository"] and len(done["snapshots"]) == 3
    assert {each["kind"] for each in done["remaining"]} == {"home"}
    # The memory entry's name, and the untitled chat's, were cut in the middle of the key.
    assert not holds() and not holds(KEY[:12]) and not holds("leak0042")
    assert not list(scratch.ark_dir.glob("cache/*/*"))
    assert (listed(), change_ids(), reasons(open_alerts())) == before
    assert unmasked(every_snapshot(tmp_path / "out")) == contents
    call("verify")

    assert b"Leak0042" in (leaked / "state.db").read_bytes()
    homes.add_chat(leaked, "later", "Later")
    backup(), call("prune", "--purge"), call("verify")
    assert not holds("leak0042")
    assert erase_text().json["snapshots"] == []


def test_what_was_masked_is_restored_as_any_other_item(leaked):
    erase_text()
    for piece in ("memory", "cron", "secrets", "skill:weather", "soul", "config", "session:leaky"):
        restore_twice(leaked, piece, "with the key")
    assert MASK.search(homes.get_memory(leaked)[-1]) and len(homes.get_memory(leaked)) == 4
    assert MASK.search(homes.get_chats(leaked)["leaky"][0])
    restore("file:workspace/run.sh")
    assert backup() == [] and call("lost", "--json").json["lost"] == []


def test_the_trash_labels_and_safety_snapshots_lose_it_and_stay_what_they_are(home):
    leak(home)
    backup("--label", f"before {KEY}")
    homes.write(home / "workspace/other", "1")
    trashed = call("backup", "--json").json["snapshot"]
    homes.write(home / "workspace/other", "22")
    backup(), call("forget", trashed)
    restore("all", "first", "--exact")
    restore("file:workspace/run.sh", "latest")
    (home / "workspace/run.sh").unlink()
    restore("file:workspace/other", "latest")
    erase_text()
    assert not holds()
    assert [row["id"] for row in call("undelete", "--json").json["trash"]] == [trashed]
    assert any(MASK.search(label or "") for _, _, _, label, _ in listed())
    undo(), undo(), undo()
    assert MASK.search((home / "SOUL.md").read_text())
    call("undelete", trashed), call("verify")


def test_it_is_found_across_chunks_and_pages_and_in_each_spelling(home, tmp_path):
    text = 'Die Türklinke ist "pässwört" für das Gewächshaus'
    noise = random.Random(1)
    # A row of each length puts a page's end into the text for some of them.
    rows = ["".join(noise.choices("abc ", k=n)) + text + "." * 4200 for n in range(0, 4200, 41)]
    homes.add_chat(home, "long", "Long", rows)
    homes.write(
        home / "workspace/large",
        b"".join(noise.randbytes(9) + text.encode() for _ in range(50_000)),
    )
    homes.write(home / "workspace/call.json", json.dumps({"arguments": json.dumps({"x": text})}))
    homes.write(home / "workspace/wrapped.md", text.replace(" ist ", "\r\n   IST "))
    homes.write(home / f"workspace/{text}.txt", "Named after it.")
    backup()
    erase_text(text)
    assert not any(map(holds, ("Türklinke", "rklinke", "Gewächshaus", "chshaus")))
    call("restore", "all", "--target", out := tmp_path / "out")
    assert json.loads(json.loads((out / "workspace/call.json").read_text())["arguments"])["x"]
    assert unmasked(homes.get_chats(out)["long"], text) == rows
    assert (out / "workspace/large").stat().st_size == (home / "workspace/large").stat().st_size
    assert [path.read_text() for path in out.glob("workspace/ERASED*.txt")] == ["Named after it."]


def test_a_key_in_a_file_that_powershell_wrote_goes_too(home, tmp_path):
    homes.write(home / ".env", f"FEED_KEY={KEY}\r\nOTHER=1\r\n".encode("utf-16"))
    backup()
    assert [
        each["where"] for each in erase_text(f'"{KEY}"\r\n'.encode("utf-16")).json["remaining"]
    ] == ["the live home: .env"]
    call("restore", "all", "--target", tmp_path / "out")
    saved = (tmp_path / "out/.env").read_bytes().decode("utf-16")
    assert saved != unmasked(saved) == f"FEED_KEY={KEY}\r\nOTHER=1\r\n"


@pytest.mark.parametrize(
    ("setup", "stays"),
    [
        ("CREATE VIRTUAL TABLE search USING fts5(text, content='notes')", False),
        ("CREATE VIRTUAL TABLE search USING fts4(text)", False),
        ("PRAGMA auto_vacuum = FULL; VACUUM; CREATE VIRTUAL TABLE search USING fts5(text)", False),
        ("CREATE VIRTUAL TABLE search USING fts5(text, content='')", True),
    ],
)
def test_any_database_loses_it_or_ark_says_that_it_has_not(home, tmp_path, setup, stays):
    with closing(sqlite3.connect(home / "workspace/app.db")) as database:
        database.executescript(
            f"""CREATE TABLE notes (text UNIQUE, data); {setup};
            CREATE TRIGGER audit AFTER UPDATE ON notes
            BEGIN INSERT INTO notes VALUES (1, old.text); END;
            INSERT INTO notes VALUES ('Plain words', NULL), ('Key {KEY}', CAST('{KEY}' AS BLOB));
            CREATE TABLE bare (text); INSERT INTO bare(rowid, text) VALUES (7, 'Seven');
            INSERT INTO search(rowid, text) SELECT rowid, text FROM notes;"""
        )
    backup()
    erase_text(code=3 if stays else 0)
    done = erase_text(code=3 if stays else 0).json
    assert holds("leak0042abcdef") == stays == ("search index" in done["remaining"][0]["why"])
    call("restore", "all", "--target", tmp_path / "out")
    with closing(sqlite3.connect(tmp_path / "out/workspace/app.db")) as database:
        rows = database.execute("SELECT * FROM notes ORDER BY rowid").fetchall()
        assert unmasked(rows) == [("Plain words", None), (f"Key {KEY}", KEY.encode())]
        assert database.execute("SELECT rowid FROM search WHERE search MATCH 'plain'").fetchall()
        assert database.execute("SELECT rowid FROM bare").fetchall() == [(7,)]
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_number_leaves_a_column_of_numbers_and_the_plan_warns_of_broken_json(home, tmp_path):
    homes.sql(home, "UPDATE sessions SET message_count = 4111111111111111")
    homes.write(home / "workspace/card.json", '{"card": 4111111111111111}')
    backup()
    found = {row["where"]: row["action"] for row in erase_text("4111111111111111").json["found"]}
    assert "may no longer open" in found["workspace/card.json"]
    call("restore", "all", "--target", tmp_path / "out")
    assert "4111111" not in str(homes.sql(tmp_path / "out", "SELECT message_count FROM sessions"))


def test_every_home_of_this_machine_is_searched(leaked, tmp_path):
    homes.write(homes.make_home(other := tmp_path / "other") / "workspace/run.sh", KEY)
    backup("--home", other)
    left = [each["where"] for each in erase_text().json["remaining"]]
    assert f"the live home {other}: workspace/run.sh" in left and not holds()


def test_it_says_what_the_home_still_holds_and_erases_it_again_once_it_is_back(home):
    leak(home)
    homes.write(home / "logs/agent.log", KEY)
    backup()
    left = {each["where"]: each["why"] for each in erase_text().json["remaining"]}
    assert "saves it again" in left["the live home: workspace/run.sh"]
    assert "backups leave that out" in left["the live home: logs/agent.log"]
    assert "Rows still hold it" in left["the live home: state.db"] and not holds()
    assert backup() == [] and holds()
    clean_up(home)
    backup()
    erase_text()
    assert not holds()


def test_the_erased_database_can_replace_the_live_one_that_still_has_the_text(home):
    homes.add_chat(home, "leak", messages=[f"Use {KEY} please"])
    call("backup")
    erase_text()
    call("restore", "file:state.db", "latest", "--yes")
    assert KEY.encode() not in (home / "state.db").read_bytes()
    assert "Nothing to restore" in call("restore", "file:state.db", "latest", "--yes").output


def test_a_key_that_only_pruned_snapshots_held_goes_too(home):
    homes.write(home / "workspace/run.sh", KEY)
    homes.write(home / "workspace/stays", "It keeps the pack alive.")
    snapshot = call("backup", "--json").json["snapshot"]
    homes.write(home / "workspace/run.sh", "")
    backup(), call("forget", snapshot, "--now")
    assert holds() and "1 unused chunk" in erase_text(KEY, "--yes").stdout
    assert not holds()


def test_the_raw_bytes_of_a_damaged_database_are_named(home):
    leak(home)
    backup()
    data = (home / "state.db").read_bytes()
    homes.write(home / "state.db", data[:4096] + b"\xff" * 4096 + data[8192:])
    backup(code=3)
    (stuck,) = (each for each in erase_text(code=3).json["remaining"] if each["kind"] == "copy")
    call(*stuck["why"].rpartition(": ark ")[2].split(), "--yes")
    assert not holds("leak0042")


def test_a_text_that_only_the_settings_hold_is_not_denied(home, scratch):
    homes.write(scratch.ark_dir / "config.toml", f'exclude = ["{KEY}"]\n')
    backup()
    assert "in the settings" in erase_text(code=3).json["remaining"][0]["why"]


def test_bad_input_is_refused_and_changes_nothing(leaked):
    for text in ("", " \n", "abc123", "x" * 20_000, b"\xff\xfe\x00", "config.yaml"):
        erase_text(text, code=2)
    assert "could no longer be read" in erase_text("provider: custom", code=2).stderr
    for words in (["--text", KEY], ["--text", "--match", KEY], [f"--text={KEY}"]):
        assert KEY not in call("erase", *words, "--yes", code=2).output
    nothing = erase_text("No such words at all", "--yes").stdout
    assert "searched the main repository, and found nothing" in nothing and holds()


def test_a_terminal_asks_for_the_text_and_then_for_agreement(leaked):
    answers = [("Text to erase", f"{KEY}\n"), ("for good?", "y\n")]
    code, shown = on_terminal("erase", "--text", answers=answers)
    assert code == 0 and "cannot be undone" in shown and "replace it" in shown
    assert KEY not in shown and not holds()
