"""Writing a snapshot as a zip that `hermes import` accepts."""

from __future__ import annotations

import os
import stat
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ark import disk
from ark.content import units
from ark.content.extract import extract
from ark.errors import UsageError
from ark.hermes import layout
from ark.hermes.kinds import document_at
from ark.progress import SILENT, Progress
from ark.repository.model import Node, Problem, show
from ark.repository.view import View
from ark.restore.apply import chat_databases
from ark.restore.target import external_place
from ark.text import local_time

BATCH_BYTES = 64 * 2**20  # so much is fetched to scratch at a time, or one larger file
_ZIP_YEARS = 315_619_200, 4_354_646_400  # 1980 to 2107, with a day to spare


class Exported(msgspec.Struct):
    files: int = 0
    problems: list[Problem] = []
    warnings: list[str] = []


def _files(view: View, result: Exported) -> Iterator[tuple[str, Node]]:
    """`hermes import` knows no links, so a followed one becomes what it led to."""
    for root, top in view.roots.items():
        if root.startswith("//"):
            result.warnings.append(f"{show(root)} is left out: Hermes imports nothing to there.")
            continue
        transient: set[str] = set()
        for place, node in view.walk(root, top):
            if place.rpartition("/")[0] in transient or layout.is_transient(place):
                transient.add(place)
                if node.content.kind != "folder" and layout.is_waiting(place):
                    result.warnings.append(f"{show(place)} is left out: Hermes would send it late.")
                continue
            if node.content.kind == "link":
                result.warnings.append(f"{show(place)} is left out: it links to {node.target}.")
            elif "\0" in place:
                result.problems.append(Problem(place, "is left out: a zip cannot hold its name."))
            elif node.content.kind != "folder" and not _is_stale_sidecar(view, place):
                yield place, node.content


def _is_stale_sidecar(view: View, place: str) -> bool:
    folder, _, name = place.rpartition("/")
    return bool(units.owner_of(name)) and units.is_stale_sidecar(name, view.children(folder))


def _batches(files: Iterator[tuple[str, Node]]) -> Iterator[dict[str, Node]]:
    batch: dict[str, Node] = {}
    held = 0
    for place, node in files:
        batch[place], held = node, held + node.size
        if held >= BATCH_BYTES:
            yield batch
            batch, held = {}, 0
    yield batch


def export_zip(view: View, path: Path, scratch: Path, progress: Progress = SILENT) -> Exported:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already. Name a new file.")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.")
    result = Exported()
    if view.snapshot.scope is not None:
        result.warnings.append("This snapshot holds only part of the home.")
    for place, read_at in view.snapshot.carried.items():
        result.warnings.append(f"{show(place)} is as of {local_time(read_at)}.")
    progress.stage("Writing the zip", sum(root.size for root in view.roots.values()))
    with disk.new_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for batch in _batches(_files(view, result)):
            with disk.scratch_folder(scratch) as folder:
                _write_batch(view, batch, folder, archive, result, progress)
    return result


def _write_batch(
    view: View,
    batch: dict[str, Node],
    folder: Path,
    archive: zipfile.ZipFile,
    result: Exported,
    progress: Progress,
) -> None:
    paths = {place: str(folder / str(number)) for number, place in enumerate(batch)}
    fetched = extract(view.repository, {paths[place]: node for place, node in batch.items()})
    result.warnings += fetched.warnings.values()
    for place, node in batch.items():
        if error := fetched.failed.get(paths[place]):
            if isinstance(error, OSError):
                raise error
            result.problems.append(Problem(place, f"is left out: {error}"))
            continue
        prepared = chat_databases.prepare(place, Path(paths[place]), node)
        result.warnings += prepared.notes
        result.problems += prepared.problems
        seconds = min(max(node.mtime_ns // 10**9, _ZIP_YEARS[0]), _ZIP_YEARS[1])
        info = zipfile.ZipInfo(external_place(place), time.localtime(seconds)[:6])
        info.external_attr = (stat.S_IFREG | node.mode & 0o777) << 16
        info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, node.size * 2
        os.chmod(paths[place], 0o600)
        with open(paths[place], "rb") as source, archive.open(info, "w") as member:
            if document := document_at(place):
                member.write(document.make_safe(source.read()))
            while block := source.read(2**20):
                member.write(block)
                progress.advance(len(block))
        result.files += 1
