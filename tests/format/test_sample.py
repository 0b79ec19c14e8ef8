"""The frozen sample of format 1 opens whole, in Ark and in a reader that shares no code with it.

Never regenerate format-1/. If a test here fails, users' backups would fail too.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
import typing
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from ark.content import maps
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.repository import model
from ark.repository.records import ANY_RECORD
from ark.restore.model import RestorePlan
from tests.support.homes import CONFIG, USER, get_chats, get_memory
from tests.support.inprocess import call
from tests.support.programs import ROOT

SAMPLE = Path(__file__).with_name("format-1")
WRITTEN_AT = 1_798_203_000
FORMAT_1_RECORDS = "keep forget drop retire bad label pin dismiss restored undone revoke confirm"


def summary(folder):
    """A digest for each top-level name, of the paths, modes and content beneath it."""
    digests = {}
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        if place.parts[:2] == ("_external", "dotfiles") or place.parts == ("_external",):
            continue  # seen through SOUL.md
        if path.name == "state.db":
            with closing(sqlite3.connect(path)) as database:
                assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                search = "SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'pelicans'"
                content = ascii([get_chats(path.parent), database.execute(search).fetchall()])
        else:
            content = path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        mode = path.stat().st_mode & 0o777 if path.is_file() else 0
        line = ascii([os.fsencode(place), mode, content])
        digests.setdefault(place.parts[0], hashlib.sha256()).update(line.encode())
    return {name: digest.hexdigest()[:16] for name, digest in digests.items()}


@pytest.fixture
def expected(tmp_path, monkeypatch):
    found = json.loads((SAMPLE / "expected.json").read_text())
    monkeypatch.setenv(
        "ARK_REPOSITORY", str(shutil.copytree(SAMPLE / "repository", tmp_path / "r"))
    )
    monkeypatch.setenv("ARK_PASSPHRASE", found["passphrase"])
    call("init")
    return found


def test_every_snapshot_restores_as_it_did_when_it_was_written(expected, tmp_path):
    for home, snapshots in expected["homes"].items():
        listed = call("list", "--from", home, "--json").json["snapshots"]
        assert [snapshot["id"] for snapshot in listed] == list(snapshots)
        for snapshot in listed:
            out = tmp_path / snapshot["id"]
            call("restore", "all", snapshot["id"], "--from", home, "--target", out)
            facts = {name: snapshot[name] for name in ("kind", "label", "pinned")}
            assert facts | {"files": summary(out)} == snapshots[snapshot["id"]]
    call("verify")


def test_its_history_still_works_and_goes_on(expected, scratch, monkeypatch):
    lost = call("lost", "--all", "--from", "sample", "--json").json["lost"]
    assert sorted([it["piece"], it["how"], it["name"]] for it in lost) == expected["lost"]
    call("init", "--as", "sample")
    call("undelete", expected["trashed"])
    with monkeypatch.context() as patch:  # lost items are kept for a year
        patch.setattr(time, "time", lambda: WRITTEN_AT + 3600)
        call("restore", "all", "--yes")
    assert get_memory(scratch.home, "USER.md") == [*USER, "Learned after the wipe."]
    assert (scratch.home / "skills/general/weather/scripts/fetch.sh").exists()
    call("restore", "config", "first", "--yes")
    assert (scratch.home / "config.yaml").read_text() == CONFIG
    call("backup")
    call("prune", "--now", "--yes")
    call("verify")


def test_the_sample_uses_every_feature(expected):
    with Machine() as machine:
        history = open_history(machine, home_name="sample")
        repository, views = history.repository, [history.view(s.snapshot) for s in history.listed]
        nodes = [n for v in views for root in v.roots.items() for _, n in v.walk(*root)]
        assert {node.kind for node in nodes} == {"file", "folder", "link", "database", "damaged"}
        for field in ("sizes", "behind", "rebuild"):
            assert any(getattr(node, field) for node in nodes), field
        assert any(node.kind == "folder" and len(node.chunks) > 1 for node in nodes)
        for field in ("features", "ancestry", "lost", "steps", "alerts", "scope", "carried"):
            assert any(getattr(view.snapshot, field) for view in views), field
        assert any(v.structure.block(p).blocks for v in views for p in v.snapshot.manifest.values())
        kinds = {type(record).__name__.lower() for record in repository.records.values()}
        assert kinds == set(FORMAT_1_RECORDS.split())
        assert kinds <= {kind.__name__.lower() for kind in typing.get_args(ANY_RECORD)}
        assert len(repository.stats("index")) == 2
        for view in (view for view in views if view.snapshot.steps):
            steps = b"".join(map(repository.chunks.read, view.snapshot.steps))
            assert model.decode(steps, RestorePlan, "a plan").lines


def test_the_sample_has_a_page_map_whose_blocks_overlap(expected):
    with Machine() as machine:
        history = open_history(machine, home_name="sample-maps")
        view = history.view(history.head)
        found = maps.read(view.node("notes.db").chunks, view.structure.read_chunk)
    assert view.snapshot.features == ("layered-maps",)
    assert sum(len(numbers) for _, numbers in found.blocks) > len(found.runs)


def run_rescue(*args):
    """Run the rescue script where nothing of Ark can be imported."""
    blocked = "import runpy, sys; sys.modules['ark'] = None; del sys.argv[0]; "
    blocked += "runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", blocked, ROOT / "scripts/rescue.py"]
    return subprocess.run([*command, *args], capture_output=True, text=True)


def test_the_rescue_script_restores_them_all_without_ark(expected, tmp_path, monkeypatch):
    rescue = partial(run_rescue, SAMPLE / "repository")
    listing = rescue().stdout
    monkeypatch.setenv("ARK_PASSPHRASE", expected["recovery_key"])
    for snapshots in expected["homes"].values():
        for snapshot, facts in snapshots.items():
            assert snapshot in listing
            done = rescue(snapshot, tmp_path / snapshot)
            assert (done.returncode, done.stderr) == (0, "")
            assert summary(tmp_path / snapshot) == facts["files"]
    monkeypatch.setenv("ARK_PASSPHRASE", "removed")
    assert "opens no key" in rescue().stderr
