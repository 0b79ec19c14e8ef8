"""The frozen sample of the feature "revisions" opens whole, in Ark and in the rescue script.

A text was erased from it. A skill was then erased with a key that may not delete, so it holds
each snapshot in two revisions. Never regenerate revisions/.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from ark.machine.machine import Machine
from ark.repository.records import Erase
from tests.format.test_sample import run_rescue, summary
from tests.support.inprocess import call

SAMPLE = Path(__file__).with_name("revisions")


def check(folder, files):
    """The bytes of a database depend on the SQLite that rebuilt its index."""
    if (notes := folder / "workspace/notes.db").exists():
        with closing(sqlite3.connect(notes)) as database:
            assert database.execute("SELECT rowid FROM search('pelicans')").fetchall() == [(1,)]
        notes.unlink()
    assert summary(folder) == files and not (folder / "skills/devops/garden-release").exists()


def test_each_snapshot_is_read_in_its_last_revision(tmp_path, monkeypatch):
    expected = json.loads((SAMPLE / "expected.json").read_text())
    root = shutil.copytree(SAMPLE / "repository", tmp_path / "repository")
    monkeypatch.setenv("ARK_REPOSITORY", str(root))
    monkeypatch.setenv("ARK_PASSPHRASE", expected["passphrase"])
    real, shift = time.time, expected["written_at"] + 3600 - time.time()
    monkeypatch.setattr(time, "time", lambda: real() + shift)
    call("init")
    with Machine() as machine:
        ledger = machine.opener.open().ledger
        assert [record.what for record in ledger.records(Erase)] == ["a text", "a skill"]
        assert all(s.outdated and "revisions" in s.snapshot.features for s in ledger.saved.values())

    assert [row["id"] for row in call("undelete", "--json").json["trash"]] == expected["trash"]
    for snapshot, files in expected["snapshots"].items():
        call("restore", "all", snapshot, "--target", tmp_path / snapshot)
        check(tmp_path / snapshot, files)
    assert run_rescue(root, snapshot, tmp_path / "rescued").returncode == 0
    assert (tmp_path / "rescued/workspace/notes.db").exists()
    check(tmp_path / "rescued", files)
    call("verify")
