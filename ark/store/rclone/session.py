"""One child rclone for each location, shared by all of a process's stores there."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from ark.store.rclone.variables import rclone_variables

if TYPE_CHECKING:
    from ark.store.rclone.process import Rclone

# Logs in, and returns rclone's name for the store's folder.
Connect = Callable[["Rclone"], str]

_SESSIONS: WeakValueDictionary[Hashable, Session] = WeakValueDictionary()


class Session:
    """The child starts with the first request, and again if it has ended."""

    def __init__(self, environment: Mapping[str, str], connect: Connect) -> None:
        self._environment, self._connect = environment, connect
        self._lock = threading.Lock()
        self._rclone: Rclone | None = None
        self._fs = ""

    @property
    def rclone(self) -> Rclone:
        return self._ready()[0]

    @property
    def fs(self) -> str:
        return self._ready()[1]

    def _ready(self) -> tuple[Rclone, str]:
        from ark.store.rclone.process import Rclone  # http.client is slow to import.

        with self._lock:
            if not self._rclone or not self._rclone.is_running:
                self._rclone, self._fs = Rclone(self._environment), ""
            self._fs = self._fs or self._connect(self._rclone)
            return self._rclone, self._fs


def session_for(place: Hashable, variables: Mapping[str, str], connect: Connect) -> Session:
    """The session lasts as long as some store uses it."""
    others = {n: value for n, value in os.environ.items() if not n.startswith(("ARK_", "RCLONE_"))}
    environment = {**others, **rclone_variables(), **variables}
    key = place, frozenset(environment.items())
    return _SESSIONS.setdefault(key, Session(environment, connect))
