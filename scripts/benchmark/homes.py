"""The homes that are measured. Each is built once, kept, and copied for a run."""

import json
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import corpus

IN_HERMES = Path(__file__).with_name("in_hermes.py")
MESSAGES = 34_000
SKILLS = 300  # of ten files each
MEDIA_FILES, MEDIA_BYTES = 50, 2_000_000
LATER_MESSAGES = 1800
MEMORY = [f"Fact {n}: bed {n} of the garden is watered on day {n % 7}." for n in range(20)]


@dataclass(frozen=True)
class Homes:
    folder: Path
    hermes: Path  # its environment
    writer: Path | None = None  # the environment of another Hermes, which then writes the chats

    def standard(self):
        return self.built("standard", self._build_standard)

    def large(self):
        """Ten times the chats and the files."""
        return self.built("large", self._build_large)

    def small(self):
        """A tenth of the chats, and no media, for runs of hundreds of snapshots."""
        return self.built("small", self._build_small)

    def built(self, name, build):
        name += f"-{self.writer.name}" if self.writer else ""
        home = self.folder / name
        if not home.exists():
            partial = self.folder / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            build(partial)
            partial.rename(home)
        return home

    def _text(self, use):
        """A file of passages. No two uses share one."""
        if not (self.folder / "skills.json").exists():
            texts = corpus.passages(self.hermes)
            later = MESSAGES + LATER_MESSAGES
            if len(texts) < later + SKILLS * 28:
                raise SystemExit(f"{self.hermes} and Python's library hold too little text.")
            shares = {
                "chats": texts[:MESSAGES],
                "few-chats": texts[: MESSAGES // 10],
                "later": texts[MESSAGES:later],
                "skills": texts[later : later + SKILLS * 28],
            }
            for name, share in shares.items():
                (self.folder / f"{name}.json").write_text(json.dumps(share))
        return self.folder / f"{use}.json"

    def in_hermes(self, job, home, use, *more):
        scratch = self.folder / "user"
        python = (self.writer or self.hermes) / "bin/python"
        command = [python, IN_HERMES, job, home / "state.db", self._text(use)]
        env = {"PATH": os.defpath, "HOME": str(scratch), "HERMES_HOME": str(scratch / "hermes")}
        return {"args": [*command, *more], "env": env}

    def _build_standard(self, home):
        subprocess.run(**self.in_hermes("fill", home, "chats"), check=True)
        self._write_brain(home, SKILLS)
        rng = random.Random(2)
        for number in range(MEDIA_FILES):
            _write(home / f"cache/images/{number:03}.jpg", rng.randbytes(MEDIA_BYTES))

    def _build_small(self, home):
        subprocess.run(**self.in_hermes("fill", home, "few-chats"), check=True)
        self._write_brain(home, SKILLS // 10)

    def _build_large(self, home):
        shutil.copytree(self.standard(), home, dirs_exist_ok=True)
        subprocess.run(**self.in_hermes("grow", home, "chats", "11"), check=True)
        self._write_brain(home, SKILLS * 10)

    def _write_brain(self, home, skills):
        texts = json.loads(self._text("skills").read_text())
        for number in range(skills):
            rounds, at = divmod(number, SKILLS)
            own = [text.translate(corpus.disguise(rounds)) for text in texts[at * 28 :][:28]]
            folder = home / f"skills/group-{number % 30}/skill-{number}"
            head = f"---\nname: skill-{number}\ndescription: Does job {number}.\n---\n\n"
            _write(folder / "SKILL.md", (head + own[0]).encode())
            for n in range(9):
                name = f"references/{n}.md" if n < 6 else f"scripts/{n}.py"
                _write(folder / name, "\n\n".join(own[1 + 3 * n : 4 + 3 * n]).encode())
        _write(home / "memories/MEMORY.md", "\n§\n".join(MEMORY).encode())
        _write(home / "memories/USER.md", b"Sam prefers short answers.")
        _write(home / "SOUL.md", b"You are Juniper, a patient gardener's assistant.\n")
        _write(home / "config.yaml", b"model:\n  provider: custom\n  default: benchmark\n")
        _write(home / ".env", b"EXAMPLE_TOKEN=dummy\n")

    def first_use(self, home):
        """Return the seconds that Hermes takes for its first searches and writes in the home."""
        done = subprocess.run(
            **self.in_hermes("use", home, "later"), stdout=subprocess.PIPE, check=True
        )
        return json.loads(done.stdout)

    @contextmanager
    def chatting(self, home, *, folds_log=True):
        """One long-lived SessionDB. Each call is an hour, and says if it merged the indexes."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        job = self.in_hermes("chat", home, "later", str(int(folds_log)))
        with subprocess.Popen(**job, **pipes) as process:

            def hour():
                print(file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield hour


def _write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
