"""Starting child processes. Outside the plugin, no other module does so."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO, NamedTuple

from ark import debug
from ark.text import decode

Child = subprocess.Popen[bytes]
windows_command_line = subprocess.list2cmdline


class Finished(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes

    @property
    def said(self) -> str:
        """What the child gave as its reason, for a message."""
        return decode(self.stderr.strip() or self.stdout.strip(), errors="replace")


def ark_command() -> list[str]:
    """-P keeps a folder named ark in the working directory from standing in for Ark."""
    return [sys.executable, "-P", "-m", "ark"]


def _spawn(
    command: list[str] | str,
    environment: Mapping[str, str] | None,
    *,
    stdin: int = DEVNULL,
    stdout: int = DEVNULL,
    stderr: int | IO[bytes] = PIPE,
    folder: Path | None = None,
    hidden: bool = False,
    detached: bool = False,
) -> Child:
    """A `command` that is one string goes to the shell.

    A `hidden` child opens no console on Windows. A `detached` one is hidden too, and has no
    terminal on any system, so it cannot prompt and Ctrl-C does not reach it.
    """
    return subprocess.Popen(
        command,
        shell=isinstance(command, str),
        env=environment,
        cwd=folder,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=detached,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) if hidden or detached else 0,
    )


def start(
    command: Sequence[str], environment: Mapping[str, str] | None = None, *, hidden: bool = False
) -> Child:
    """Start a child that gets no input. On Windows, a `hidden` child opens no console."""
    return _spawn(list(command), environment, stdout=PIPE, hidden=hidden)


def start_tied(command: Sequence[str], environment: Mapping[str, str]) -> Child:
    """Start a helper that ends with its input, which the system closes however Ark ends.

    It is kept from the terminal, so that it still serves Ark's tidying up after Ctrl-C.
    """
    return _spawn(list(command), environment, stdin=PIPE, detached=True)


def run(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> Finished:
    """Raises OSError if the program cannot be started, and TimeoutError after `seconds`."""
    program = os.path.basename(command[0])
    with debug.timed("child", program=program), start(command, environment) as child:
        try:
            stdout, stderr = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{program} did not end within {seconds} seconds.") from None
        finally:
            child.kill()
    return Finished(child.returncode, stdout, stderr)


def run_in_shell(line: str) -> Finished:
    """Run a command line that the user wrote. The command may prompt on the terminal."""
    done = subprocess.run(line, shell=True, stdout=PIPE, check=False)
    return Finished(done.returncode, done.stdout, b"")


@contextmanager
def unattended_shell(
    line: str, environment: Mapping[str, str], folder: Path, errors: IO[bytes]
) -> Iterator[Child]:
    """Run a command line that the user wrote, with no terminal at which it could wait for input.

    If it still runs when the block is left, it is killed with all that it has started.
    """
    import psutil

    with _spawn(line, environment, stderr=errors, folder=folder, detached=True) as child:
        try:
            yield child
        finally:
            started: list[psutil.Process] = []
            with suppress(psutil.Error):
                started += () if ends_within(child, 0) else psutil.Process(child.pid).children(True)
            child.kill()
            for process in started:
                with suppress(psutil.Error):
                    process.kill()


def ends_within(child: Child, seconds: float) -> bool:
    try:
        child.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def python_path() -> dict[str, str]:
    """PYTHONPATH for any working directory, with the checkout if Ark was run from inside one."""
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    paths += [path for path in sys.path[:1] if Path(path) == Path(__file__).parents[1]]
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths))} if paths else {}
