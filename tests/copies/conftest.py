"""`world` is a home with two backups. `cli` runs the command in this process, for speed."""

import pytest

from tests.copies.world import World, in_process


@pytest.fixture
def cli():
    return in_process


@pytest.fixture
def world(cli, scratch, tmp_path, monkeypatch):
    return World(cli, scratch, tmp_path, monkeypatch)
