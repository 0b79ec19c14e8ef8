import time

import pytest

from tests.losses.helpers import backup
from tests.support.homes import make_home


@pytest.fixture
def home(scratch):
    """The small home, backed up once with the label "first"."""
    make_home(scratch.home)
    backup("--label", "first")
    return scratch.home


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by so many hours."""
    real, offset = time.time, [0.0]
    monkeypatch.setattr(time, "time", lambda: real() + offset[0])

    def move(hours):
        offset[0] += hours * 3600

    return move
