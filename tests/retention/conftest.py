import time

import pytest

from ark.prune import preconditions
from ark.store.folder import FolderStore
from ark.store.s3.bucket import S3Store
from tests.retention.world import World


class Clock:
    """Runs at the real rate, and jumps when told to."""

    def __init__(self):
        self._real = time.time
        self.offset = 0.0

    def __call__(self):
        return self._real() + self.offset

    def advance(self, seconds):
        self.offset += seconds


@pytest.fixture
def clock(monkeypatch):
    """The time of this process, and of every store that it writes to."""
    clock, stored_at = Clock(), {}
    monkeypatch.setattr(time, "time", clock)
    monkeypatch.setattr(preconditions, "store_time", lambda store: clock())

    def follow(kind):
        real_put, real_list = kind.put, kind.list

        def put(store, name, data):
            stored_at[store.url, name] = clock()
            real_put(store, name, data)

        def list_(store, folder=""):
            return [
                stat._replace(modified=stored_at.get((store.url, stat.name), stat.modified))
                for stat in real_list(store, folder)
            ]

        monkeypatch.setattr(kind, "put", put)
        monkeypatch.setattr(kind, "list", list_)

    follow(FolderStore)
    follow(S3Store)
    return clock


@pytest.fixture
def world(clock):
    return World()
