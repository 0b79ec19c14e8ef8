import itertools
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from ark.hermes import brain
from ark.hermes import code_files as daemons_code_files
from ark.hermes.home import Home
from ark.hermes.kinds import KINDS
from ark.machine.machine import Machine
from ark.plugin import code_files, fingerprint
from ark.plugin.profile import Profile
from ark.schedule.watcher import Watcher
from tests.plugin.helpers import small_home, write_memory, write_skill

WEATHER = "skills/tools/weather"
TAG = "Signature: 8a477f597d28d172789f06886806bc55"
JOB = {"id": "a1", "prompt": "Water.", "enabled": True, "repeat": {"times": None, "completed": 1}}


def write_job(home, **fields):
    (home / "cron").mkdir(exist_ok=True)
    saved = {"jobs": [JOB | fields], "updated_at": str(fields)}
    (home / "cron/jobs.json").write_text(json.dumps(saved))


def write(path, text="new"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def home(scratch):
    home = small_home(scratch.home)
    write_job(home)
    (home / "skills/linked").symlink_to(write_skill(scratch.user / "dotfiles", "linked"))
    (home / "skills/loop").symlink_to(home / "skills")
    write(home / "config.yaml", "skills:\n  external_dirs: [../team-skills]\n")
    write(home / WEATHER / "pyvenv.cfg")
    write(home / WEATHER / "lib/python3.12/site-packages/tool/a.py")
    write(home / WEATHER / "package.json", '{"dependencies": {"left": "1"}}')
    write(home / WEATHER / "node_modules/left/a.js")
    write(home / WEATHER / "vendor/node_modules/mine/a.js")
    for folder in ("target", "scripts"):
        write(home / WEATHER / folder / "CACHEDIR.TAG", TAG)
    return home


@pytest.fixture(params=["plugin walking", "plugin remembering", "daemon"])
def mark(request, home, monkeypatch):
    if request.param == "daemon":
        return watching(home)
    if request.param == "plugin remembering":
        monkeypatch.setattr(fingerprint, "SETTLED_NS", 20_000_000)
        time.sleep(0.03)
    fingerprints = fingerprint.BrainDigest(Profile(home, "default"))
    return lambda: fingerprints.take([str(home.parent / "team-skills")], [])


def watching(home):
    watcher, clock, machine = Watcher(Home.at(home)), itertools.count(100, 100), Machine()

    def mark():
        watcher.poll(next(clock), machine, with_chats=False)
        watcher._thread.join()
        return watcher.fingerprint

    return mark


CHANGES = {
    "memory": lambda home: write_memory(home, ["One."], "USER.md"),
    "soul": lambda home: (home / "SOUL.md").unlink(),
    "config": lambda home: write(home / "config.yaml"),
    "env": lambda home: write(home / ".env"),
    "deep in a skill": lambda home: write(home / "skills/tools/weather/scripts/a/b.sh"),
    "skill text": lambda home: write(home / "skills/tools/weather/SKILL.md"),
    "beside an environment": lambda home: write(home / WEATHER / "lib/mine.py"),
    "no manifest": lambda home: write(home / WEATHER / "vendor/node_modules/mine/a.js", "other"),
    "behind a link": lambda home: write(home / "skills/linked/SKILL.md"),
    "archive": lambda home: write(home / "skills/.archive/old/SKILL.md"),
    "external skill": lambda home: write(home.parent / "team-skills/new/SKILL.md"),
    "job prompt": lambda home: write_job(home, prompt="Weed."),
    "job paused": lambda home: write_job(home, enabled=False),
    "jobs unparsable": lambda home: write(home / "cron/jobs.json", "{"),
    "other profile's memory": lambda home: write_memory(home / "profiles/work", []),
    "other profile's skills": lambda home: shutil.rmtree(home / "profiles/work/skills/tools"),
    "whole home": shutil.rmtree,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_brain_shows(home, mark, change):
    before = mark()
    CHANGES[change](home)
    assert mark() != before


def test_bookkeeping_does_not_show(home, mark):
    before = mark()
    write_job(home, last_run_at="x", next_run_at="y", repeat={"times": None, "completed": 2})
    write(home / "skills/.usage.json")
    write(home / "skills/tools/weather/__pycache__/a.pyc")
    write(home / "memories/MEMORY.md.lock")
    write(home / "state.db")
    for cache in ("lib/python3.12/site-packages/tool", "node_modules/left", "target", ".npm"):
        write(home / WEATHER / cache / "more")
    assert mark() == before


def test_the_daemon_watches_what_the_patterns_save(home, scratch):
    write(scratch.ark_dir / "config.toml", 'exclude = ["*.log", "!node_modules/"]')
    mark = watching(home)
    before = mark()
    write(home / WEATHER / "run.log")
    assert mark() == before
    write(home / WEATHER / "node_modules/left/a.js", "patched")
    assert mark() != before


def test_odd_files_neither_block_nor_fail(home, mark):
    before = mark()
    (home / "cron/jobs.json").unlink()
    os.mkfifo(home / "cron/jobs.json")
    os.mkfifo(home / "skills/pipe")
    (home / "skills/itself").symlink_to("itself")
    write(home / "skills" / os.fsdecode(b"caf\xe9"))
    assert mark() != before


def test_only_a_plugin_s_code_is_watched_and_only_so_much_of_it(tmp_path):
    plugin = tmp_path / "plugins/busy"
    data = ["state.json", "a.db-wal", "node_modules/a/a.js", ".git/a.py", "__pycache__/a.pyc"]
    for name in ["__init__.py", "lib/b.py", *data, *(f"many/{n}.md" for n in range(300))]:
        write(plugin / name)
    for module in (code_files, daemons_code_files):
        files = [path for path, is_folder in module.watched(str(plugin.parent)) if not is_folder]
        assert files == [str(plugin / "__init__.py"), str(plugin / "lib/b.py")]


def test_the_plugin_and_the_daemon_watch_code_by_the_same_rules():
    sources = (Path(module.__file__).read_text() for module in (code_files, daemons_code_files))
    assert len({source.partition("from __future__")[2] for source in sources}) == 1


def test_a_plugin_s_code_shows_and_its_data_does_not(home, mark, monkeypatch):
    monkeypatch.setattr(fingerprint, "_CODE_FOLDERS", ["plugins"])
    monkeypatch.setattr(brain, "BRAIN_KINDS", [*brain.BRAIN_KINDS, KINDS["plugins"]])
    write(home / "plugins/busy/__init__.py")
    before = mark()
    for name in ("state.json", "data/a.db", "node_modules/a/a.js", ".git/index"):
        write(home / "plugins/busy" / name)
    assert mark() == before
    write(home / "plugins/busy/__init__.py", "Other code.")
    assert mark() != before
