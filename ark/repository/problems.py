"""A problem as it is given to programs, in JSON and through the API."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from ark.repository.model import Problem, show
from ark.text import inert


class ProblemResult(msgspec.Struct, frozen=True):
    path: str | None
    message: str

    @classmethod
    def all(cls, problems: Iterable[Problem]) -> list[ProblemResult]:
        return [cls(inert(show(p.place)) if p.place else None, inert(str(p))) for p in problems]
