"""`file_server(kind)` gives a running SFTP or WebDAV server, which the scratch user may use."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.file_servers import RUNNERS


@pytest.fixture(scope="session")
def _file_servers():
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(RUNNERS[kind]()))


@pytest.fixture
def file_server(_file_servers, scratch, monkeypatch):
    def start(kind):
        server = _file_servers(kind)
        server.admit(monkeypatch)
        return server

    return start
