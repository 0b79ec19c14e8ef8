from tests.losses.conftest import home

__all__ = ["home"]
