import pytest

from tests.erase.helpers import clean_up, leak
from tests.losses.conftest import home
from tests.losses.helpers import backup

__all__ = ["home", "leaked"]


@pytest.fixture
def leaked(home):
    """The key was in every kind of item for one snapshot, and is out of the home again."""
    leak(home)
    backup("--label", "with the key")
    clean_up(home)
    backup()
    return home
