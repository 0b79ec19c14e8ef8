from tests.losses.conftest import home, wait

__all__ = ["home", "wait"]
