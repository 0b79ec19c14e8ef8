"""The parts of changes, listed with ids by which a later command can choose among them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from ark.cli.render.output import Output
from ark.errors import NotFound
from ark.repository.model import encode
from ark.restore.model import Line
from ark.results import piece_fields


def _id_of(part: Line) -> str:
    """The id covers what was shown of the part, and not its place in a list that may shrink."""
    return hashlib.sha256(encode((part.piece, part.name, part.detail))).hexdigest()[:8]


def show_parts(out: Output, parts: Sequence[Line]) -> None:
    out.table([[(_id_of(part), "command"), part.name, (part.detail, "dim")] for part in parts])
    if parts:
        out.line(("To take back only some, repeat this with --part ID in place of --parts.", "dim"))
    else:
        out.line("No part is left to take back.")
    out.result({"parts": [_described(part) for part in parts]})


def _described(part: Line) -> dict[str, object]:
    change, _, detail = part.detail.partition("  ")  # as `picked` in restore/plan/parts joins them
    what = {"action": part.action, "name": part.name, "detail": detail}
    return {"id": _id_of(part), "change": change} | piece_fields(part.piece) | what


def with_ids(ids: Sequence[str], parts: Sequence[Line]) -> list[Line]:
    by_id, wanted = {_id_of(part): part for part in parts}, [each.strip().lower() for each in ids]
    for unknown in (each for each in wanted if each not in by_id):
        raise NotFound(
            f"No part {unknown} is left to take back, so nothing was changed. --parts lists them."
        )
    return [by_id[each] for each in wanted]
