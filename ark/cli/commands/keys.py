"""ark key and ark kit."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from ark import disk, keys
from ark.cli.common import PROBLEMS, Run, command, remote_choice, yes_option
from ark.cli.render.tables import Styled
from ark.copies import key_objects
from ark.copies.key_objects import Key
from ark.errors import UsageError
from ark.keys import KeyChange, Kit
from ark.machine import keyring
from ark.repository import passphrases
from ark.text import inert, iso, local_time

_KINDS = {"passphrase": "passphrase", "recovery": "recovery key", None: "damaged key"}


@click.group("key")
def key_command() -> None:
    """List, add, remove, change and check passphrases and recovery keys."""


@command("list", group=key_command)
@remote_choice
def list_keys(run: Run, remote: str | None) -> int:
    """Show the keys that open the repository."""
    found = key_objects.list_keys(run.machine.opener.open(remote))
    run.out.result({"keys": [_key_json(key) for key in found]})
    run.out.table([_key_row(key) for key in found])
    return PROBLEMS if any(not key.kind and not key.removed for key in found) else 0


def _key_row(key: Key) -> list[Styled]:
    created = local_time(key.created) if key.created else ""
    remark = "removed, but the store has not deleted it" if key.removed else ""
    return [(key.id, "bold"), _KINDS[key.kind], created, (remark, "warn")]


def _key_json(key: Key) -> dict[str, Any]:
    created = key.created and iso(key.created)
    return {"id": key.id, "kind": key.kind or "damaged", "created": created, "removed": key.removed}


@command("add", group=key_command)
def add(run: Run) -> int:
    """Add a passphrase, from a prompt or ARK_NEW_PASSPHRASE, _FILE or _COMMAND."""
    run.machine.opener.open()
    return _set_passphrase(run)


@command("passwd", group=key_command)
def passwd(run: Run) -> int:
    """Replace a passphrase by one from a prompt or ARK_NEW_PASSPHRASE, _FILE or _COMMAND."""
    return _set_passphrase(run, keys.passphrase_to_replace(run.machine.opener))


@command("remove", group=key_command)
@click.argument("key_id", metavar="ID")
@yes_option
def remove(run: Run, key_id: str, yes: bool) -> int:
    """Remove a key from every copy."""
    main = run.machine.opener.open()
    key = keys.removable_key(main, key_id)
    run.out.note(f"This removes the {_KINDS[key.kind]} {key.id}. Be sure that you hold one of:")
    for other in key_objects.working_keys(main):
        if other != key:
            run.out.note(f"  the {_KINDS[other.kind]} {other.id}, {local_time(other.created or 0)}")
    run.out.confirm("Remove it?", yes=yes)
    return _report(run, keys.remove_key(run.machine.opener, key.id))


@command("check", group=key_command)
@remote_choice
def check(run: Run, remote: str | None) -> None:
    """Prove that a passphrase or recovery key that you hold opens the repository."""
    key, files = keys.check_key(run.machine.opener, remote)
    run.out.result({"key": _key_json(key), "removed_files": [str(path) for path in files]})
    url = run.config.location(remote).url
    run.out.line(("It works: ", "good"), f"the {_KINDS[key.kind]} {key.id} opens {url}.")
    for path in files:
        run.out.line(f"Removed {path}.")


def _set_passphrase(run: Run, replaces: Key | None = None) -> int:
    passphrase = _new_passphrase(run)
    code = _report(run, keys.add_key(run.machine.opener, passphrase, "passphrase", replaces))
    if passphrases.is_weak(passphrase):
        run.out.warn(passphrases.WEAK)
    return code


def _new_passphrase(run: Run) -> str:
    if given := keyring.given_secret("ARK_NEW_PASSPHRASE"):
        return given
    if not run.out.interactive:
        raise UsageError(
            "Give the new passphrase in ARK_NEW_PASSPHRASE, ARK_NEW_PASSPHRASE_FILE or"
            " ARK_NEW_PASSPHRASE_COMMAND, or run Ark in a terminal."
        )
    passphrase = run.out.ask("New passphrase", secret=True)
    if run.out.ask("The same again", secret=True) != passphrase:
        raise UsageError("The two differ. Nothing was changed. Try again.")
    return passphrase


def _report(run: Run, change: KeyChange) -> int:
    out = run.out
    done = {"added": change.added, "removed": change.removed, "reached": change.reached}
    gaps = {"not_reached": change.not_reached, "undeletable": change.undeletable}
    out.result(done, gaps, {"master_key_changed": False})
    also = f", here and in {', '.join(change.reached)}" if change.reached else ""
    if change.added:
        out.line(("Added ", "good"), f"the passphrase {change.added}{also}.")
    if change.removed:
        out.line(("Removed ", "good"), f"the key {change.removed}{also}.")
        out.line(
            "The master key is unchanged. Whoever has used the old key, or finds it in an old copy"
            " or in a versioned or locked bucket, can still read these backups. To shut them out,"
            " start a new repository."
        )
    return _warn_of_gaps(run, change)


def _warn_of_gaps(run: Run, change: KeyChange) -> int:
    for name in change.undeletable:
        run.out.warn(f"{name or 'The main repository'} cannot delete, so the old key opens it yet.")
    for name, why in change.failed.items():
        then = "The next push tries again." if name else f"Repeat: ark key remove {change.removed}"
        run.out.warn(f"The change did not reach {name or 'the main repository'}. {why} {then}")
    return PROBLEMS if change.failed else 0


@command("kit")
@click.option("--output", "-o", metavar="FILE", help="Write it to that new file, with mode 0600.")
def kit_command(run: Run, output: str | None) -> int:
    """Make a printable recovery kit, with a new recovery key."""
    path = Path(os.path.abspath(os.path.expanduser(output))) if output else None
    if path and (os.path.lexists(path) or not os.access(path.parent, os.W_OK | os.X_OK)):
        raise UsageError(f"{path} exists, or its folder cannot be written. Name a new file.")
    if path and Path(os.path.realpath(path)).is_relative_to(run.config.home.root):
        raise UsageError(f"{path} lies inside the home, where the agent reads. Choose another.")
    kit = keys.make_kit(run.machine.opener)
    run.out.result(deliver_kit(run, kit, path))
    return PROBLEMS if kit.change.failed else 0


def deliver_kit(run: Run, kit: Kit, path: Path | None = None) -> dict[str, Any]:
    """Show the kit on a terminal, or else write it to a 0600 file. The result holds no secret."""
    from ark.onboard.kit_page import kit_lines

    out, lines = run.out, kit_lines(kit)
    if path is None and out.interactive and sys.stdout.isatty():
        for line in ("", *lines, ""):
            out.line((line, "bold") if kit.recovery_key in line else line)
        out.line("It is shown only now. Print it or copy it somewhere else.")
    else:
        if path is None:
            disk.private_folder(run.config.folder.keys)
            path = keys.kit_file(run.config.folder, kit.change.added or "")
        disk.write_atomically(path, "".join(f"{inert(line)}\n" for line in lines).encode())
        out.line(f"The recovery kit is in {path}. Print it or copy it off this machine.")
    out.suggest("Then prove that you hold its key: ", "ark key check")
    _warn_of_gaps(run, kit.change)
    gaps = kit.change.not_reached
    return {"key": kit.change.added, "file": path and str(path), "not_reached": gaps}
