"""`ark demo`: the real engine on a sample home, all in a temporary folder."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import click

from ark import text
from ark.backup.run import backup
from ark.cli.common import json_option
from ark.cli.render.output import Output
from ark.cli.render.plans import show_plan
from ark.cli.render.snapshots import show_alerts
from ark.errors import ArkError
from ark.hermes.kinds.memory import DELIMITER
from ark.history.choose import open_history
from ark.machine import first_use
from ark.machine.config import Overrides
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.machine.settings import Settings
from ark.repository.crypto import fresh_id
from ark.restore.apply.run import apply
from ark.restore.plan.planning import Request, plan_restore
from ark.results import AlertResult

KNOWN = [
    "Prefers short answers and metric units.",
    "Is allergic to hazelnuts.",
    "Releases go out on Tuesdays, never on Fridays.",
]
LEARNED = "Is training for a half marathon in May."
FILES = {
    "memories/USER.md": DELIMITER.join(KNOWN),
    "SOUL.md": "You are a patient assistant who explains before it acts.\n",
    "config.yaml": "model:\n  default: example-model\n",
    "skills/daily/weather/SKILL.md": "---\nname: weather\n---\n\nGive the forecast in Celsius.\n",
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
    """Back up, wipe and restore a sample home in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="ark-demo-") as folder:
        home = Path(folder, "hermes")
        _make_home(home)
        # With settings of its own, nothing in the user's environment can point it at real data.
        own = ArkFolder.at(Path(folder, "ark"))
        with Machine(own, Overrides(str(home)), given=Settings()) as machine:
            first_use.init(machine, passphrase=fresh_id())
            _play(out, machine, home)


def _play(out: Output, machine: Machine, home: Path) -> None:
    def step(title: str, command: str = "") -> None:
        out.line()
        out.line((title, "bold"), (f"   $ {command}" * bool(command), "command"))

    out.line("This runs in a temporary folder. Your own Hermes is not touched.")
    step("1. Back up an agent with memory, a skill, a job and a chat.", "ark backup")
    first = backup(machine)
    out.line(f"Saved snapshot {first.snapshot.id[:8]}: {text.size(first.stored_bytes)}, encrypted.")

    step("2. The agent tidies up: its memory and a skill go. Then it learns something new.")
    memory = home / "memories/USER.md"
    memory.write_bytes(LEARNED.encode())
    shutil.rmtree(home / "skills/daily/weather")
    out.line(f"USER.md now holds only: {LEARNED}")

    step("3. The next backup notices.", "ark backup")
    second = backup(machine)
    show_alerts(out, second.alerts)

    step("4. Bring back what was lost, and keep what is new.", "ark restore all")
    history = open_history(machine)
    plan = plan_restore(machine.config, history, Request("all"))
    show_plan(out, plan)
    result = apply(machine, history, plan)

    entries = memory.read_bytes().decode().split(DELIMITER)
    skill = "skills/daily/weather/SKILL.md"
    is_back = entries == [*KNOWN, LEARNED] and (home / skill).read_text() == FILES[skill]
    if result.problems or not is_back:
        raise ArkError("The demo's restore did not bring everything back. Please report this.")
    step("5. The skill is back, and USER.md holds the old and the new:")
    for entry in entries:
        out.line(f"  {entry}")
    out.line()
    out.suggest("To protect your own agent: ", "ark setup")
    alerts = [AlertResult.of(alert) for alert in second.alerts]
    ids = [first.snapshot.id, second.snapshot.id]
    out.result({"snapshots": ids, "alerts": alerts, "memory": entries})
