"""Turning the zip of `hermes backup` into a snapshot of its date."""

from __future__ import annotations

import os
import re
import shutil
import stat
import time
import zipfile
import zlib
from pathlib import Path

from ark import disk
from ark.backup.capture import Capture
from ark.backup.reader import rules_for
from ark.errors import StoreFull, UsageError
from ark.hermes.home import Home
from ark.machine import first_use
from ark.machine.machine import Machine
from ark.progress import SILENT, Progress
from ark.repository.model import Snapshot
from ark.repository.writer import ChunkWriter
from ark.text import from_os, size

EXTERNAL = "_external"
MAX_MEMBERS = 1_000_000
# Real homes expand two to ten times. A small zip may pass that ratio, as sparse databases do.
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 256 * 2**20
_MARKERS = {"config.yaml", ".env", "state.db", "SOUL.md", "memories"}
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)

Members = dict[tuple[str, ...], zipfile.ZipInfo]


def _refuse(path: Path, why: str) -> UsageError:
    return UsageError(f"{path} was not imported: {why}.")


def _members(path: Path, archive: zipfile.ZipFile) -> Members:
    """Refuse an unsafe zip, and otherwise return its members by their paths within the home."""
    infos = archive.infolist()
    expanded = sum(info.file_size for info in infos)
    if len(infos) > MAX_MEMBERS or expanded > max(
        ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size
    ):
        raise _refuse(path, f"it claims {len(infos):,} files and {size(expanded)}, as no home does")
    members: Members = {}
    for info in infos:
        parts = tuple(re.split(r"[/\\]", info.orig_filename.removeprefix("./").rstrip("/\\")))
        odd = "\0" in info.orig_filename or re.match(r"[A-Za-z]:", parts[0]) or len(parts) > 100
        if parts == ("",) and info.is_dir():
            continue
        if odd or any(part in ("", ".", "..") for part in parts):
            raise _refuse(path, f"it holds the unsafe path {info.orig_filename[:200]}")
        if stat.S_ISLNK(info.external_attr >> 16):
            raise _refuse(path, f"{info.filename} is a link, which `hermes backup` never writes")
        if info.flag_bits & 1:
            raise _refuse(path, "it is encrypted")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _refuse(path, "it is compressed in a way that `hermes backup` does not use")
        if parts in members and not info.is_dir():
            raise _refuse(path, f"it holds {info.filename} twice")
        members[parts] = info
    if {parts[0] for parts in members} - {EXTERNAL} in ({".hermes"}, {"hermes"}):
        members = {p if p[0] == EXTERNAL else p[1:]: info for p, info in members.items() if p[1:]}
    if not any(parts[0] in _MARKERS for parts in members):
        raise _refuse(path, "it has no config.yaml, .env or state.db, so it is not a Hermes backup")
    return members


def _time(info: zipfile.ZipInfo) -> float:
    try:
        return max(0.0, time.mktime((*info.date_time, 0, 0, -1)))
    except (OverflowError, ValueError):
        return 0.0


def _date(path: Path, members: Members) -> float:
    """Date the zip by the name that Hermes gave it, or else by its newest file."""
    found = re.search(r"\d{4}-\d\d-\d\d-\d{6}", path.name)
    try:
        named = time.mktime(time.strptime(found[0], "%Y-%m-%d-%H%M%S")) if found else 0.0
    except (ValueError, OverflowError):
        named = 0.0
    past = [moment for moment in map(_time, members.values()) if moment <= time.time() + 2]
    return min(time.time(), named if named > 0 else max(past, default=time.time()))


def _unpack(archive: zipfile.ZipFile, members: Members, folder: Path, progress: Progress) -> None:
    total = sum(info.file_size for info in members.values())
    if total > shutil.disk_usage(folder).free:
        raise StoreFull(f"Importing needs {size(total)} free in {folder.parent}.")
    progress.stage("Unpacking", total)
    for parts, info in members.items():
        target = folder.joinpath(*parts if parts[0] == EXTERNAL else ("home", *parts))
        disk.private_folder(target if info.is_dir() else target.parent)
        if not info.is_dir():
            # zipfile reads no more than the size that a member declares, and checks its CRC.
            with archive.open(info) as source, open(target, "xb") as file:
                while block := source.read(2**20):
                    progress.advance(file.write(block))
            target.chmod((info.external_attr >> 16) & 0o777 | 0o600)
            os.utime(target, (_time(info), _time(info)))


def import_zip(machine: Machine, path: Path, progress: Progress = SILENT) -> Snapshot:
    """The snapshot stands outside the parent chain, pinned."""
    with disk.scratch_folder(machine.config.folder.scratch) as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                members = _members(path, archive)
                _unpack(archive, members, folder, progress)
        except _ZIP_ERRORS as error:
            raise _refuse(path, f"it is not a sound zip ({error})") from None
        except (FileExistsError, NotADirectoryError):
            raise _refuse(path, "it holds a file and a folder of one name") from None

        repository = first_use.open_for_backup(machine)
        identity = first_use.register(machine, repository)
        home = Home(Path(os.path.realpath(folder / "home")))
        rules = rules_for(machine.config, home, apart=False)
        with ChunkWriter(repository) as writer:
            capture = Capture(machine.config, writer, rules, None, progress)
            progress.stage("Reading")
            capture.read_home(lambda place: True)
            for outside in sorted((folder / EXTERNAL).glob("*")):
                place = f"/~/{from_os(outside.name)}"
                if node := capture.scanner.root(place, str(outside), None):
                    capture.roots[place] = node
            inventory, date = capture.inventory(), _date(path, members)
            snapshot = capture.describe(
                inventory,
                identity,
                kind="import",
                time=date,
                read_at=date,
                damaged=bool(capture.scanner.findings.damaged),
            )
            return capture.commit(snapshot)
