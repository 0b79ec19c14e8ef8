"""A home's stamps in the local cache. The brain's lie apart, so a checkpoint loads no others."""

from __future__ import annotations

import os
from typing import Literal

from ark.content.stamps import Known
from ark.hermes.home import Home
from ark.repository.repo import Repository

Share = Literal["brain", "rest"]


class StampCache:
    def __init__(self, repository: Repository, home: Home) -> None:
        self._cache = repository.cache
        name = "stamps-" + repository.key.digest(os.fsencode(home.root)).hex()
        self._names: dict[Share, str] = {"rest": name, "brain": f"{name}-brain"}
        self._loaded: dict[Share, Known] = {}

    def load(self, share: Share) -> Known:
        self._loaded[share] = self._cache.load(self._names[share], Known) or Known()
        return self._loaded[share]

    def save(self, share: Share, seen: Known) -> None:
        if seen != self._loaded.get(share):
            self._cache.save(self._names[share], seen)
