"""A key that was pasted into real Hermes leaves a folder and a MinIO bucket in one command."""

import sqlite3
from contextlib import closing

from tests.copies.world import in_process
from tests.erase.helpers import KEY, downloaded, every_snapshot, holds, listed, unmasked
from tests.losses.helpers import backup
from tests.support import homes
from tests.support.inprocess import call
from tests.support.scripted_llm import call as use

SYSTEM_PROMPT = """
    import sys, hermes_state
    print(hermes_state.SessionDB().get_session(sys.argv[1])["system_prompt"])
"""
TABLES = ("sessions", "messages", "session_model_usage", "state_meta", "system_prompts")


def all_rows(snapshot, folder, *where):
    call("restore", "file:state.db", snapshot, "--target", folder, *where)
    with closing(sqlite3.connect(folder / "state.db")) as database:
        for index in ("messages_fts", "messages_fts_trigram"):
            database.execute(f"INSERT INTO {index}({index}) VALUES ('integrity-check')")
        present = {name for (name,) in database.execute("SELECT name FROM sqlite_schema")}
        tables = present.intersection(TABLES)
        return {table: database.execute(f"SELECT * FROM {table}").fetchall() for table in tables}


def test_one_erase_leaves_a_pasted_key_in_no_chunk_of_either_copy(real_home, ark, bucket, tmp_path):
    home, hermes, entry = real_home.path, real_home.hermes, f"The feed's key is {KEY}."
    backup()
    in_process("remote", "add", "cloud", bucket.url, env=bucket.env)
    real_home.llm.script["Keep my key"] = [
        use("memory", action="add", target="memory", content=entry),
        use("write_file", path=str(home / "scripts/feed.sh"), content=f'curl -u "{KEY}" feed\n'),
        "Kept.",
    ]
    real_home.llm.script["About the quince"] = ["Prune it in February."]
    pasted = hermes.chat(f"Keep my key {KEY}", "--yolo")
    backup()
    later = hermes.chat("About the quince")
    assert KEY in real_home.python(SYSTEM_PROMPT, later)
    assert KEY in (home / "scripts/feed.sh").read_text() and entry in homes.get_memory(home)
    backup("--label", "with the key")
    hermes.run("sessions", "delete", pasted, "--yes")
    backup()

    copies = [(), ("--remote", "cloud")]
    ids, contents = listed(), every_snapshot(tmp_path / "out")
    rows = {id_: all_rows(id_, tmp_path / id_) for id_ in contents}
    assert holds() and holds(root=downloaded(bucket, tmp_path / "before"))
    done = ark("erase", "--text", "--yes", input=KEY + "\n")
    assert "finds nothing in the main repository, the remote cloud" in done.stdout
    assert "the live home: scripts/feed.sh" in done.stdout and KEY not in done.output

    for root in (None, downloaded(bucket, tmp_path / "after")):
        assert not holds(KEY, root) and not holds("leak0042", root)
    assert unmasked(every_snapshot(tmp_path / "out", *copies[1])) == contents
    for number, where in enumerate(copies):
        call("verify", *where)
        assert listed(*where) == ids
        for id_ in contents:
            assert unmasked(all_rows(id_, tmp_path / f"{id_}-{number}", *where)) == rows[id_]
    call("restore", f"session:{pasted}", "--yes")
    assert pasted in hermes.run("sessions", "list").stdout
