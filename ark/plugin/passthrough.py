"""hermes ark ..."""

from __future__ import annotations

import argparse
import functools
import os
import subprocess
import sys
from typing import Any, NoReturn

from . import profile as profiles
from .runner import Failure, Runner

_TERMINAL = (
    *("TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES"),
    *("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),  # for `ark service`
)


def register(ctx: Any, ark: Runner) -> None:
    ctx.register_cli_command(
        "ark", "Back up and restore this home with Ark", _set_up, functools.partial(_run, ark)
    )


def _set_up(parser: argparse.ArgumentParser) -> None:
    parser.prefix_chars = "\0"  # every option is Ark's, --help too
    parser.add_argument("ark_arguments", nargs=argparse.REMAINDER)


def _run(ark: Runner, namespace: argparse.Namespace) -> NoReturn:
    """Hermes ignores what a handler returns, so this exits."""
    profile = profiles.current()
    try:
        link = ark.find(profile)
    except Failure as error:
        raise SystemExit(f"Error: {error}") from None
    environment = link.environment | {n: os.environ[n] for n in _TERMINAL if n in os.environ}
    # Naming the default profile too keeps Ark from following `active_profile` past `hermes -p`.
    sticky = (profile.root / "active_profile").exists()
    environment["HERMES_HOME"] = str(
        profile.root / "profiles" / profile.name if sticky else profile.folder
    )
    if unused := [n for n, v in os.environ.items() if n[:4] == "ARK_" and environment.get(n) != v]:
        sys.stderr.write(
            f"Warning: `hermes ark` ignores {', '.join(sorted(unused))}, which could come from"
            " Hermes's .env. To use such settings, run `ark` itself.\n"
        )
    try:
        command = [*link.command, *_as_typed(namespace.ark_arguments)]
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise SystemExit(f"Error: Ark cannot be started: {error.strerror}.") from None
    while True:
        try:
            code = process.wait()
        except KeyboardInterrupt:  # Ark got it too, and says what became of its work
            continue
        raise SystemExit(code if code >= 0 else 128 - code)


def _as_typed(arguments: list[str]) -> list[str]:
    """Hermes takes --profile out wherever it stands, which would widen `restore all -p work`."""
    words = sys.orig_argv
    for length in (1, 2):
        start = len(words) - len(arguments) - length
        if start > 0 and words[start - 1] == "ark":
            typed = words[start:]
            for at, word in enumerate(typed):
                taken = word == "-p" or word.startswith("--profile")
                if at and taken and typed[:at] + typed[at + length :] == arguments:
                    return typed
    return arguments
