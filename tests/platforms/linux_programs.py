"""A pytest plugin that lets tests under Wine use Linux's git and MinIO, and a few other tools.

They only prepare or check what Ark works on. scripts/wine.py loads this, and starts MinIO.
"""

import ctypes
import os
import re
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support import programs, s3

PROGRAMS = {"git", "mc", "mkdir", "rm"}
_run_on_windows, _find_on_windows = subprocess.run, programs.find


def _as_on_linux(word):
    text = str(word)
    return text[2:].replace("\\", "/") if re.match(r"Z:[\\/]", text) else text


def _run(args, **options):
    """As `subprocess.run`, which under Wine can start a program of Linux's, but not wait for it."""
    if isinstance(args, str) or args[0] not in PROGRAMS:
        return _run_on_windows(args, **options)
    env = {**options.get("env", os.environ), "PATH": os.environ["ARK_TEST_LINUX_PATH"]}
    variables = [f"{name}={_as_on_linux(value)}" for name, value in env.items()]
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:  # Linux does not see C:.
        script = 'cd "$1" && to=$2 && shift 2 && exec env -i "$@" </dev/null >"$to/1" 2>"$to/2"'
        words = "/bin/sh", "-c", script, "sh", options.get("cwd") or os.getcwd(), folder
        encoded = [_as_on_linux(word).encode() for word in (*words, *variables, *args)]
        spawn = getattr(ctypes.WinDLL("ntdll"), "__wine_unix_spawnvp")
        code = spawn((ctypes.c_char_p * (len(encoded) + 1))(*encoded), True)
        output = [Path(folder, name).read_bytes() for name in "12"]
    if options.get("text"):
        output = [each.decode() for each in output]
    done = subprocess.CompletedProcess(args, code, *output)
    if options.get("check"):
        done.check_returncode()
    return done


def _find(name):
    is_there = name in PROGRAMS or (name == "minio" and "ARK_TEST_MINIO" in os.environ)
    return name if is_there else _find_on_windows(name)


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(subprocess, "run", _run)
    patch.setattr(programs, "find", _find)
    if endpoint := os.environ.get("ARK_TEST_MINIO"):
        patch.setattr(
            s3, "run_minio", lambda folder: nullcontext(s3.Server("minio", endpoint, folder))
        )
