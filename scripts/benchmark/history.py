"""Ark with a year of changes in the history."""

import json
import os
import random
import sys
import time

from contenders import MEMORY_FILE, Ark
from scale import in_process, new_history
from versus import summary

from ark.backup.run import BackupOptions, backup
from ark.history import accept
from ark.history.choose import open_history

CHANGES = 100_000
ENTRIES, JOBS, SKILLS = 70, 10, 20  # that each checkpoint changes
ORDINARY_ENTRIES = 22  # They fill the 2,200 characters that Hermes allows by default.
YEAR_SECONDS = 360 * 24 * 3600
JOBS_FILE = "cron/jobs.json"


class Agent:
    """Rewords and replaces memory entries, edits jobs and patches skills."""

    def __init__(self, home):
        self.home, self.random = home, random.Random(1)
        self.entries = [self.sentence() for _ in range(ENTRIES)]
        self.skills = sorted(home.glob("skills/**/SKILL.md"))

    def sentence(self):
        words = ("".join(self.random.choices("bdgklmnprstaeiou", k=6)) for _ in range(14))
        return " ".join(words) + "."

    def reword(self, number):
        self.entries[number] = f"{self.entries[number][:-8]} {self.sentence()[:6]}."
        self.save_memory()

    def save_memory(self):
        (self.home / MEMORY_FILE).write_text("\n§\n".join(self.entries))

    def patch(self, path):
        kept = [line for line in path.read_text().splitlines() if not line.startswith("Note: ")]
        path.write_text("\n".join([*kept, f"Note: {self.sentence()}", ""]))

    def work(self):
        """Each tenth entry gives way to another, so that the lost list grows too."""
        self.entries = [*self.entries[ENTRIES // 10 :]]
        for number in range(len(self.entries)):
            self.entries[number] = f"{self.entries[number][:-8]} {self.sentence()[:6]}."
        self.entries += (self.sentence() for _ in range(ENTRIES // 10))
        self.save_memory()
        every_hour = {"kind": "interval", "minutes": 60}
        jobs = [
            {"id": f"job{n}", "name": f"job {n}", "schedule": every_hour, "prompt": self.sentence()}
            for n in range(JOBS)
        ]
        (self.home / JOBS_FILE).parent.mkdir(exist_ok=True)
        (self.home / JOBS_FILE).write_text(json.dumps({"jobs": jobs}))
        for path in self.random.sample(self.skills, min(SKILLS, len(self.skills))):
            self.patch(path)


def _write_year(bench, folder):
    """Real checkpoints write it, and the prunes of the default policy follow each hundredth."""
    ark = new_history(bench, folder)
    agent, steps = Agent(ark.home), CHANGES // (ENTRIES + JOBS + SKILLS)
    start = time.time() - YEAR_SECONDS
    for number in range(steps + 1):
        agent.work()
        options = BackupOptions(bool(number), time=start + number * YEAR_SECONDS / steps)
        with in_process(ark) as machine:
            if backup(machine, options).alerts:
                accept.dismiss(open_history(machine), "all")
        if number % 100 == 0:
            bench.say(f"history: {number} of {steps} checkpoints")
            ark.run("prune", "--yes", "--json")
            if forgotten := json.loads(ark.output)["forgotten"]:
                ark.run("forget", "--now", *forgotten)  # as a week would
            ark.run("prune", "--yes", "--now")


def history(bench):
    folder = bench.copy(bench.homes.built(f"history-{CHANGES}", lambda to: _write_year(bench, to)))
    ark, stored = Ark(folder, folder / "home"), {"entry": [], "skill": []}
    agent = Agent(ark.home)
    agent.entries = (ark.home / MEMORY_FILE).read_text().split("\n§\n")
    found = {"first checkpoint with no cache": summary([ark.run("backup", "--checkpoint")])}
    del agent.entries[ORDINARY_ENTRIES:]
    agent.save_memory()
    ark.backup()
    ark.run("dismiss", "all")

    def checkpoint(kind):
        agent.reword(3) if kind == "entry" else agent.patch(agent.skills[0])
        before = ark.stored_bytes()
        cost = ark.run("backup", "--checkpoint")
        stored[kind].append(ark.stored_bytes() - before)
        return cost

    os.sync()
    for kind in stored:
        found[f"checkpoint of one {kind}"] = summary([checkpoint(kind) for _ in range(20)])
    ark.run("log", "--json", "--limit", "100000")
    changes = [
        change for version in json.loads(ark.output)["versions"] for change in version["changes"]
    ]
    newest = next(change["id"] for change in changes if change["piece"] == "skills")
    # This entry went in the first days, so the revert has to read every change since.
    oldest = next(change["id"] for change in reversed(changes) if change["change"] == "removed")

    def revert(change):
        cost = ark.run("revert", change, "--yes", "--json")
        if not json.loads(ark.output)["applied"]:
            sys.exit(f"Ark did not revert {change}.")
        ark.run("undo", "--yes")
        return cost

    actions = {
        "log": lambda: ark.run("log"),
        "log of one skill": lambda: ark.run("log", f"skill:{changes[0]['name']}"),
        "lost": lambda: ark.run("lost"),
        "lost --json": lambda: ark.run("lost", "--json"),
        "revert the newest change": lambda: revert(newest),
        "revert a change of a year ago": lambda: revert(oldest),
        "list": lambda: ark.run("list"),
    }
    found |= {name: summary([action() for _ in range(5)]) for name, action in actions.items()}
    return {"changes": len(changes), "costs": found, "stored": stored}
