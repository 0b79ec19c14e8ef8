"""A fixture for tests of local time. Import it into the test's module."""

import time

import pytest


@pytest.fixture
def berlin():
    if not hasattr(time, "tzset"):
        pytest.skip("needs a settable time zone")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()
