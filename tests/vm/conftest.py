"""These tests take about an hour and need root, so only scripts/soak collects them."""

from tests.faults.faulty import SOAK

collect_ignore_glob = [] if SOAK else ["test_*.py"]
