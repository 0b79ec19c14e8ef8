"""Runs the real `ark` command."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.programs import ROOT


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def output(self):
        return self.stdout + self.stderr


class Ark:
    """`env` is added to the environment of every run. A value of None removes a variable."""

    def __init__(self, cwd):
        self.cwd = cwd
        self.env = {}

    def __call__(self, *args, code=0, env=None, cwd=None, input=None, timeout=300):
        """`code` is the expected exit code, a tuple of them, or None for any."""
        stdin = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
        done = subprocess.run(
            **self._options(args, env, cwd), **stdin, capture_output=True, timeout=timeout
        )
        result = Result(done.returncode, done.stdout, done.stderr)
        story = f"ark {' '.join(map(str, args))} exited {result.code}:\n{result.output}"
        assert "Traceback (most recent call last)" not in result.output, story
        if code is not None:
            assert result.code in (code if isinstance(code, tuple) else (code,)), story
        return result

    @contextmanager
    def start(self, *args, env=None, cwd=None, stdout=subprocess.PIPE, stderr=subprocess.STDOUT):
        """The command in the background, as a Popen that is killed on leaving."""
        with subprocess.Popen(
            **self._options(args, env, cwd), stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def _options(self, args, env, cwd):
        merged = {**os.environ, "PYTHONPATH": ROOT, **self.env, **(env or {})}
        words = [
            os.fspath(arg) if isinstance(arg, bytes | os.PathLike) else str(arg) for arg in args
        ]
        return {
            "args": [sys.executable, "-m", "ark", *words],
            "env": {name: str(value) for name, value in merged.items() if value is not None},
            "cwd": cwd or self.cwd,
            "encoding": "utf-8",
            "errors": "surrogateescape",
        }


def on_terminal(*args, typed="", colour=False, answers=()):
    """The real command on a pseudo-terminal: its exit code, and all that it showed.

    Each of the `answers` is a prompt and what to type once it shows. A hidden prompt needs that,
    since it discards what was typed ahead.
    """
    answers = list(answers)
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "dumb", "NO_COLOR": "" if colour else "1"}
    with subprocess.Popen([sys.executable, "-m", "ark", *args], env=env, **streams) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        try:
            while block := os.read(ours, 4096):
                shown += block
                if answers and answers[0][0].encode() in shown:
                    os.write(ours, answers.pop(0)[1].encode())
        except OSError:
            pass  # how Linux says that the other end has closed
        finally:
            os.close(ours)
    return process.returncode, shown.decode()
