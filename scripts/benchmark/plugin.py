#!/usr/bin/env python3
"""How long the Hermes plugin delays a tool call, idle and during a long backup. Prints JSON.

Run it with the Python that has Ark. The plugin is installed into a scratch home with Hermes's
bundled skills, and timed inside Hermes's own Python, through Hermes's middleware chain.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS_MS = {"unchanged_call": 25, "checkpoint": 400}

# Times one tool call for each line of its input. The tool does nothing, or adds a memory entry.
INSIDE_HERMES = """
import os, sys, time
import agent.skill_utils
from hermes_cli.middleware import run_tool_execution_middleware
from hermes_cli.plugins import discover_plugins

def tool(args):
    if line.strip() == "checkpoint":
        with open(os.environ["HERMES_HOME"] + "/memories/MEMORY.md", "a", encoding="utf-8") as file:
            file.write(f"\\n\\u00a7\\nFact {time.time_ns()}.")
    return "{}"

discover_plugins()
for line in sys.stdin:
    start = time.perf_counter()
    result = run_tool_execution_middleware("terminal", {"command": "ls -l src | head"}, tool)
    print(time.perf_counter() - start, result, flush=True)
"""


class Bench:
    def __init__(self, folder, venv):
        self.home = folder / "hermes"
        shutil.copytree(venv / "bundled-skills", self.home / "skills")
        (self.home / "memories").mkdir()
        (self.home / "memories/MEMORY.md").write_text("The first fact.")
        (self.home / "config.yaml").write_text("plugins:\n  enabled: [ark]\n")
        self.env = {
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "HERMES_HOME": str(self.home),
            "ARK_DIR": str(folder / "ark"),
            "HERMES_DISABLE_LAZY_INSTALLS": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.ark("plugin", "install")
        self.ark("backup")
        self.hermes = subprocess.Popen(
            [venv / "bin/python", "-c", INSIDE_HERMES],
            env=self.env,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ark(self, *words):
        command = [sys.executable, "-m", "ark", *words, "--json"]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"ark {' '.join(words)} failed:\n{done.stderr}")
        return json.loads(done.stdout)

    def call(self, kind):
        print(kind, file=self.hermes.stdin, flush=True)
        seconds, _, result = self.hermes.stdout.readline().strip().partition(" ")
        if result != "{}":
            sys.exit(f"The call did not go through cleanly: {result}")
        return float(seconds) * 1000

    def sample(self, times, still=lambda: True):
        """One checkpoint and five unchanged calls. Those that outlast `still` do not count."""
        for kind in ("checkpoint", *["unchanged_call"] * 5):
            took = self.call(kind)
            if still():
                times[kind].append(took)

    def idle(self, runs):
        times = {kind: [] for kind in TARGETS_MS}
        self.call("checkpoint")
        before = len(self.ark("list")["snapshots"])
        for _ in range(runs):
            self.sample(times)
        if (made := len(self.ark("list")["snapshots"]) - before) != runs:
            sys.exit(f"{runs} changes made {made} snapshots, so the times would mean nothing.")
        return times

    def during_backup(self, runs, megabytes):
        """Backs up fresh random data, again and again, until there are enough samples."""
        times = {kind: [] for kind in TARGETS_MS}
        (self.home / "workspace").mkdir()
        for _ in range(runs):
            with open(self.home / "workspace/large.bin", "wb") as file:
                for _ in range(megabytes):
                    file.write(os.urandom(1_000_000))
                os.fsync(file.fileno())
            backup = threading.Thread(target=self.ark, args=("backup",))
            backup.start()
            time.sleep(0.3)  # until it is reading
            while backup.is_alive():
                self.sample(times, backup.is_alive)
            if len(times["checkpoint"]) >= runs:
                break
        return times


def summary(times):
    if not times:
        sys.exit("Each backup ended before a checkpoint did. Raise --megabytes.")
    ordered = sorted(times)
    return {
        "samples": len(times),
        "median_ms": round(statistics.median(times), 1),
        "p95_ms": round(ordered[int(0.95 * len(times))], 1),
        "max_ms": round(ordered[-1], 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--hermes",
        type=Path,
        default=os.environ.get("ARK_TEST_HERMES") or ROOT / ".tools/hermes",
        help="Hermes's environment, as `scripts/test --prepare` makes it",
    )
    parser.add_argument("--runs", type=int, default=15, help="checkpoints in each condition")
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the long backup")
    args = parser.parse_args()
    if not (args.hermes / "bundled-skills").is_dir():
        parser.error(f"{args.hermes} has no bundled-skills. Run: scripts/test --prepare")
    if min(args.runs, args.megabytes) < 1:
        parser.error("--runs and --megabytes must be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.hermes.absolute())
        skills = len(list(bench.home.glob("skills/**/SKILL.md")))
        result = {"skills": skills, "cores": os.cpu_count(), "targets_ms": TARGETS_MS}
        result["load_average"] = round(os.getloadavg()[0], 2)
        with bench.hermes:
            measured = {"idle": bench.idle(args.runs)}
            measured["during_backup"] = bench.during_backup(args.runs, args.megabytes)
    for condition, times in measured.items():
        result[condition] = {kind: summary(times[kind]) for kind in TARGETS_MS}
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
