"""`ark demo`: the real engine on a sample home, all in a temporary folder."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from ark import disk, text
from ark.backup.run import BackedUp, backup
from ark.cli.common import json_option
from ark.cli.render.output import Output
from ark.cli.render.plans import show_plan
from ark.cli.render.snapshots import show_alerts
from ark.cli.render.story import show_version
from ark.errors import ArkError
from ark.hermes.kinds.memory import DELIMITER
from ark.history import story
from ark.history.chain import History
from ark.history.choose import open_history
from ark.history.choose_changes import choose_changes
from ark.machine import first_use
from ark.machine.config import Overrides
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.machine.settings import Settings
from ark.repository.crypto import fresh_id
from ark.restore.apply.run import apply
from ark.restore.model import RestorePlan
from ark.restore.plan.planning import Request, plan_restore
from ark.restore.plan.revert import Reversal, plan_revert
from ark.results import AlertResult

KNOWN = [
    "Prefers short answers and metric units.",
    "Is allergic to hazelnuts.",
    "Releases go out on Tuesdays, never on Fridays.",
]
REWRITTEN = "Releases go out on Fridays."
LEARNED = "Is training for a half marathon in May."
MEMORY = "memories/USER.md"
SKILL = "skills/daily/weather/SKILL.md"
FILES = {
    MEMORY: DELIMITER.join(KNOWN),
    "SOUL.md": "You are a patient assistant who explains before it acts.\n",
    "config.yaml": "model:\n  default: example-model\n",
    SKILL: "---\nname: weather\n---\n\nGive the forecast in Celsius.\n",
    "cron/jobs.json": '{"jobs": [{"id": "0a1b2c3d4e5f", "name": "brief", "prompt": "Brief me."}]}',
}
CHATS = """
CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT, title TEXT, started_at REAL);
CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id TEXT, role TEXT, content TEXT);
INSERT INTO sessions VALUES ('first', 'cli', 'Sourdough', unixtime);
INSERT INTO messages VALUES (1, 'first', 'user', 'How do I keep a starter alive?');
""".replace("unixtime", "strftime('%s', 'now')")


def _make_home(home: Path) -> None:
    for place, content in FILES.items():
        (home / place).parent.mkdir(parents=True, exist_ok=True)
        (home / place).write_bytes(content.encode())
    with closing(sqlite3.connect(home / "state.db")) as database:
        database.executescript(CHATS)


@click.command("demo")
@json_option
@click.pass_obj
def demo_command(out: Output) -> None:
    """Take back a bad edit and a wipe, on a sample agent in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="ark-demo-") as folder:
        home = Path(folder, "hermes")
        _make_home(home)
        # With settings of its own, nothing in the user's environment can point it at real data.
        own = ArkFolder.at(Path(folder, "ark"))
        with Machine(own, Overrides(str(home)), given=Settings()) as machine:
            first_use.init(machine, passphrase=fresh_id())
            _play(out, machine, home)


def _step(out: Output, title: str, command: str = "") -> None:
    out.line((title, "bold"), (f"   $ {command}" if command else "", "command"))


def _play(out: Output, machine: Machine, home: Path) -> None:
    out.line("This runs in a temporary folder. Your own Hermes is not touched.")
    out.line()
    _step(out, "1. Back up an agent with memory, a skill, a job and a chat.", "ark backup")
    first = backup(machine)
    out.line(f"Saved snapshot {first.snapshot.id[:8]}: {text.size(first.stored_bytes)}, encrypted.")
    out.line()
    _revert_an_edit(out, machine, home)
    wiped = _restore_a_loss(out, machine, home)
    out.line()
    out.suggest("To protect your own agent: ", "ark setup")
    alerts = [AlertResult.of(alert) for alert in wiped.alerts]
    ids = [first.snapshot.id, wiped.snapshot.id]
    out.result({"snapshots": ids, "alerts": alerts, "memory": _entries(home)})


def _revert_an_edit(out: Output, machine: Machine, home: Path) -> None:
    _step(out, "2. One memory entry is rewritten badly, and a good one is added.", "ark log")
    (home / MEMORY).write_bytes(DELIMITER.join([*KNOWN[:-1], REWRITTEN, LEARNED]).encode())
    snapshot = backup(machine).snapshot
    history = open_history(machine)
    changes, files = choose_changes(history, [snapshot.id]), history.view(history.newest)
    entries = [story.Entry(c, partial(story.told, c, files, reveal=False)) for c in changes]
    show_version(out, story.Version(snapshot.id, snapshot.time, entries), brief=True)

    (edit,) = (change for change in changes if change.old)
    _step(out, "3. Take back the bad one alone.", f"ark revert {edit.short_id}")
    plan = plan_revert(machine.config, history, Reversal([edit], f"change {edit.short_id}"))
    _carry_out(out, machine, history, plan)


def _restore_a_loss(out: Output, machine: Machine, home: Path) -> BackedUp:
    backup(machine)
    _step(out, "4. The memory and a skill are wiped. The next backup notices.", "ark backup")
    (home / MEMORY).write_bytes(b"")
    shutil.rmtree((home / SKILL).parent)
    wiped = backup(machine)
    show_alerts(out, wiped.alerts)
    out.line()

    _step(out, "5. Bring back what was lost.", "ark restore all")
    history = open_history(machine)
    _carry_out(out, machine, history, plan_restore(machine.config, history, Request("all")))
    _step(out, "6. The skill is back, and USER.md holds the old and the new:")
    for entry in _entries(home):
        out.line(f"  {entry}")
    return wiped


def _carry_out(out: Output, machine: Machine, history: History, plan: RestorePlan) -> None:
    """Both the revert and the restore must leave the same home, which is checked on the disk."""
    show_plan(out, plan)
    out.line()
    problems = apply(machine, history, plan).problems
    home = machine.config.home.root
    has_skill = disk.read_or_empty(home / SKILL, 2**16) == FILES[SKILL].encode()
    if problems or _entries(home) != [*KNOWN, LEARNED] or not has_skill:
        raise ArkError("The demo did not bring everything back. Please report this.")


def _entries(home: Path) -> list[str]:
    return (home / MEMORY).read_bytes().decode().split(DELIMITER)
