"""Have a real Hermes build a populated home, driven by the scripted LLM.

    python -m tests.support.make_real_home DEST --hermes VENV/bin/hermes [--bundled-skills DIR]

Only config.yaml and the dummy .env are written here; Hermes makes the rest.
The PyPI wheel has no bundled skills: pass the skills/ folder of the Hermes
source, or Hermes is given two small stand-ins to sync.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.scripted_llm import ScriptedLLM, call, hermes_config

# Hermes has no switch for its update check or its model metadata downloads, so every
# Python child gets this sitecustomize, which refuses any address but loopback.
LOOPBACK_ONLY = """\
import sys

def _refuse_remote(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if isinstance(host, bytes):
        host = host.decode()
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        raise OSError(f"loopback only, refused: {host}")

sys.addaudithook(_refuse_remote)
"""
# After 0.19, `hermes chat -q` hides the tool that writes skills. The scripted chats stand in for
# interactive ones, which have it, so they start Hermes with that list of hidden tools emptied.
WITH_EVERY_TOOL = """\
import contextlib, sys
sys.argv[0] = "hermes"
from hermes_cli.main import main
with contextlib.suppress(ModuleNotFoundError):
    import agent.oneshot_footprint
    agent.oneshot_footprint.ONESHOT_HIDDEN_TOOLS = frozenset()
sys.exit(main())
"""


def skill_text(name: str, description: str) -> str:
    return f"---\nname: {name}\ndescription: {description}\n---\n\n# {name}\n\n{description}\n"


def remember(target: str, content: str) -> dict:
    return call("memory", action="add", target=target, content=content)


SCRIPT = {
    "Remember my setup": [
        remember("memory", "The garden project lives in ~/src/garden and uses Python 3.12."),
        remember("memory", "Releases go out on Tuesdays.\nNever release on a Friday."),
        remember("user", "Sam prefers short answers and metric units."),
        remember("user", "Sam is learning Japanese (日本語) and lives in Zürich."),
        "Saved.",
    ],
    "Save the release steps": [
        call(
            "skill_manage",
            action="create",
            name="garden-release",
            category="devops",
            content=skill_text("garden-release", "Release the garden project."),
        ),
        call(
            "skill_manage",
            action="write_file",
            name="garden-release",
            file_path="scripts/release.sh",
            file_content="#!/bin/sh\necho releasing\n",
        ),
        call("skill_view", name="garden-release"),
        "The skill is saved.",
    ],
    "Check the shell": [call("terminal", command="echo pelican"), "The shell said pelican."],
    "sourdough": ["Feed the starter twice a day."],
    "rye flour": ["Rye ferments faster."],
    "Delegate the seed list": [
        call("delegate_task", goal="List three winter seeds."),
        "A subagent is on it.",
    ],
    "winter seeds": ["Kale, leek, spinach."],
    "Remember my job": [remember("memory", "Invoices are due on the 25th."), "Saved."],
}


class Hermes:
    """Runs the hermes command against one home, cut off from the caller's own."""

    def __init__(self, executable: Path, home: Path, scratch: Path, bundled_skills: Path) -> None:
        guard = scratch / "guard"
        guard.mkdir(parents=True, exist_ok=True)
        (guard / "sitecustomize.py").write_text(LOOPBACK_ONLY)
        self.executable = executable
        self.scratch = scratch
        self.env = {
            "PATH": f"{executable.parent}{os.pathsep}{os.defpath}",
            "LANG": "C.UTF-8",
            "HOME": str(scratch),
            "HERMES_HOME": str(home),
            "HERMES_BUNDLED_SKILLS": str(bundled_skills),
            "HERMES_DISABLE_LAZY_INSTALLS": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "PYTHONPATH": str(guard),
        }

    def run(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        command = [str(self.executable)]
        if "chat" in args:
            command = [str(self.executable.with_name("python")), "-c", WITH_EVERY_TOOL]
        done = subprocess.run(
            [*command, *args],
            env=self.env,
            cwd=self.scratch,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        if check and done.returncode:
            raise RuntimeError(f"hermes {' '.join(args)} failed:\n{done.stdout}{done.stderr}")
        return done

    def chat(self, prompt: str, *options: str, profile: str = "default") -> str:
        """Run one turn and return its session id."""
        done = self.run("-p", profile, "chat", "-Q", "-q", prompt, *options)
        return done.stderr.rsplit("session_id:", 1)[1].split()[0]


def stand_in_skills(folder: Path) -> Path:
    for path in ("notes/daily-journal", "research/papers/paper-summary"):
        skill = folder / path
        skill.mkdir(parents=True)
        (skill / "SKILL.md").write_text(skill_text(skill.name, "A stand-in bundled skill."))
    return folder


def configure(home: Path, base_url: str) -> None:
    home.mkdir(parents=True, exist_ok=True)
    (home / "config.yaml").write_text(hermes_config(base_url))
    (home / ".env").write_text("EXAMPLE_SERVICE_TOKEN=dummy-env-secret\n")
    (home / ".env").chmod(0o600)


def populate(hermes: Hermes, home: Path, base_url: str) -> None:
    configure(home, base_url)
    hermes.chat("Remember my setup, please.")
    hermes.chat("Save the release steps as a skill.")
    hermes.chat("Check the shell works.")
    baking = hermes.chat("How do I keep a sourdough starter?")
    hermes.chat("And with rye flour?", "--resume", baking)
    hermes.run("sessions", "rename", baking, "Baking")
    hermes.chat("Delegate the seed list.")

    hermes.run("cron", "create", "0 8 * * *", "Summarise my day.", "--name", "morning-brief")
    release_check = ("--name", "release-check", "--skill", "garden-release")
    hermes.run("cron", "create", "every 6h", "Check the release.", *release_check)
    hermes.run("cron", "run", "morning-brief")
    hermes.run("cron", "tick")

    hermes.run("profile", "create", "work", "--no-alias")
    configure(home / "profiles" / "work", base_url)
    hermes.chat("Remember my job details.", profile="work")

    expected = (
        "memories/MEMORY.md",
        "memories/USER.md",
        "skills/.bundled_manifest",
        "skills/devops/garden-release/scripts/release.sh",
        "cron/jobs.json",
        "profiles/work/memories/MEMORY.md",
        "profiles/work/state.db",
    )
    if missing := [path for path in expected if not (home / path).exists()]:
        raise RuntimeError(f"Hermes did not create: {', '.join(missing)}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Have a real Hermes build a populated home.")
    parser.add_argument("dest", type=Path, help="folder to create")
    parser.add_argument("--hermes", type=Path, default=shutil.which("hermes"))
    parser.add_argument("--bundled-skills", type=Path)
    args = parser.parse_args()
    if args.hermes is None:
        parser.error("hermes is not on PATH; pass --hermes")
    if args.dest.exists():
        parser.error(f"{args.dest} already exists")
    home = args.dest.resolve()
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as tmp, ScriptedLLM(SCRIPT) as llm:
        scratch = Path(tmp)
        bundled = args.bundled_skills or stand_in_skills(scratch / "bundled")
        hermes = Hermes(args.hermes.absolute(), home, scratch, bundled.resolve())
        populate(hermes, home, llm.base_url)
        print(hermes.run("sessions", "list").stdout)


if __name__ == "__main__":
    main()
