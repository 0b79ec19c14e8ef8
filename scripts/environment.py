"""Makes the virtual environments of scripts/ark and scripts/test, with the standard library."""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
BIN = "Scripts" if os.name == "nt" else "bin"


class SetupFailed(Exception):
    pass


def say(message):
    print(message, file=sys.stderr, flush=True)


def run(*command):
    """Quiet unless it fails, and never on standard output, which belongs to the real command."""
    command = [str(part) for part in command]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        output = done.stdout.decode(errors="replace")[-4000:]
        raise SetupFailed(f"{output}\nThis failed: {' '.join(command)}")


def find_python(newest=99):
    """A Python from 3.11 to 3.`newest`: this one if it fits."""
    if (3, 11) <= sys.version_info[:2] <= (3, newest):
        return sys.executable
    for minor in range(11, min(newest, 20) + 1):
        found = shutil.which(f"python3.{minor}")
        if found and subprocess.run([found, "-V"], capture_output=True).returncode == 0:
            return found
    return None


def python_in(venv):
    return venv / BIN / ("python.exe" if os.name == "nt" else "python")


def pip(venv, *args):
    run(python_in(venv), "-m", "pip", "--disable-pip-version-check", *args)


def conda_install(prefix, *packages):
    verb = "install" if (prefix / "conda-meta").is_dir() else "create"
    source = "--override-channels", "-c", "conda-forge"
    run("micromamba", verb, "-y", "-p", prefix, *source, *packages)


@contextmanager
def one_at_a_time(name):
    TOOLS.mkdir(exist_ok=True)
    with open(TOOLS / f"{name}.lock", "a") as file:
        if os.name != "nt":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def ensure_venv(venv, python, recipe, fill):
    """Call `fill` unless it has finished here, with this recipe, before."""
    stamp = venv / "ark-ready"
    digest = hashlib.sha256(f"{venv}{recipe}".encode()).hexdigest()
    with one_at_a_time(venv.name):
        if python_in(venv).exists() and stamp.exists() and stamp.read_text() == digest:
            return
        say(f"Setting up {venv.relative_to(ROOT)}. This happens once.")
        try:
            run(python, "-m", "venv", "--clear", venv)
        except SetupFailed as error:
            raise SetupFailed(f"{error}\nOn Debian and Ubuntu, install python3-venv.") from None
        fill()
        stamp.write_text(digest)


def ark_environment(name, extras=""):
    """An environment under .tools with this checkout installed at the pinned versions."""
    python = find_python()
    if python is None:
        raise SetupFailed("Ark needs Python 3.11 or later. Install one, and put it on PATH.")
    venv, constraints = TOOLS / name, ROOT / "constraints.txt"
    recipe = (extras, constraints.read_bytes(), (ROOT / "pyproject.toml").read_bytes())
    install = ("install", "-c", constraints, "-e", f"{ROOT}{extras}")
    ensure_venv(venv, python, recipe, lambda: pip(venv, *install))
    return venv


def become(prepare):
    """Replace this process with the command that `prepare` returns."""
    try:
        command = [str(part) for part in prepare()]
    except (SetupFailed, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
