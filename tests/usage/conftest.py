import pytest

from tests.support import homes


@pytest.fixture
def home(scratch):
    homes.set_memory(scratch.home, homes.MEMORY)
    return scratch.home
