import pytest

from tests.support.homes import make_home


@pytest.fixture
def home(scratch):
    return make_home(scratch.home)
