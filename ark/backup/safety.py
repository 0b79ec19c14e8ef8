"""The safety snapshot: what a restore is about to replace or remove, and its steps.

It holds only those places, so it is quick, and it fits in a local folder when the repository
cannot be written.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ark.backup.capture import Capture
from ark.content.search_index import Policy
from ark.hermes.home import folder_of
from ark.hermes.kinds import split_piece
from ark.hermes.rules import HomeRules, only
from ark.machine.config import Config
from ark.machine.homes import Identity
from ark.progress import Progress
from ark.repository.model import PieceKey, Snapshot, join
from ark.repository.repo import Repository
from ark.repository.view import View
from ark.repository.writer import ChunkWriter, Sink

STEP_CHUNK_BYTES = 2**20
MOST_NODES = 20_000  # that stay in memory beside the plan, which may have a step for each file


class AtRisk(NamedTuple):
    """What a restore is about to change."""

    places: Collection[str]
    raw_only: Collection[str]  # The databases within these places are saved as plain files.
    raw_too: Collection[str]  # The databases at these places are saved in both ways.
    pieces: Collection[PieceKey]
    steps: bytes  # the encoded plan


def take_safety(
    config: Config,
    repository: Repository,
    identity: Identity,
    head: Snapshot | None,
    at_risk: AtRisk,
    progress: Progress,
) -> View:
    """Read every byte of the places, whatever a backup would skip. `head` only saves uploads."""
    places, raw_only, raw_too, pieces, steps = at_risk
    rules = HomeRules(config.home, exclude=["!*"], own_folders=config.own_folders(), respells=False)
    inside = {place for place in places if not place.startswith("/")}
    own: dict[PieceKey, list[str]] = {}
    for piece in pieces:
        profile, kind = split_piece(piece)
        own[piece] = [join(folder_of(profile), inner) for inner in kind.places] if kind else []
        if kind and kind.brain and not (kind.folder_items or kind.credentials):
            # These are small, and then the piece can be browsed and restored from here.
            inside.update(own[piece])
    reads = only(inside)
    listed = [piece for piece in own if any(map(reads, own[piece]))]

    with ChunkWriter(repository) as writer:
        capture = Capture(config, writer, rules, head, progress)
        capture.scanner.carry, capture.scanner.index_policy = False, Policy("store")
        capture.scanner.raw_only, capture.scanner.raw_too = raw_only, raw_too
        capture.parent = None
        capture.structure.most_nodes = MOST_NODES
        capture.read_home(reads)
        capture.roots = {"": capture.roots[""]}
        rules.reads = only(outside := set(places) - inside)
        for folder in {place.rpartition("/")[0] for place in outside}:
            if node := capture.scanner.root(folder, str(config.home.path(folder)), None):
                capture.roots[folder] = node
        snapshot = capture.describe(
            capture.inventory(),
            identity,
            listed,
            kind="safety",
            scope=tuple(sorted({*inside, *outside})),
            steps=write_steps(writer, steps),
        )
        capture.commit(snapshot)
    return View(repository, snapshot, capture.structure)


def write_steps(sink: Sink, steps: bytes) -> tuple[bytes, ...]:
    starts = range(0, len(steps), STEP_CHUNK_BYTES)
    return tuple(sink.add(steps[start : start + STEP_CHUNK_BYTES], "structure") for start in starts)
