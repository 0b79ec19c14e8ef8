"""Going on past an object that the store has and will not give, such as an archived one."""

from __future__ import annotations

from collections.abc import Iterable

from ark.errors import Missing, Unreadable, Withheld
from ark.store.base import Store
from ark.store.wrappers import Wrapper


class Sparing(Wrapper):
    """Notes a withheld object in `withheld`, and has the reader skip it as one that has gone."""

    def __init__(self, inner: Store, withheld: dict[str, Withheld]) -> None:
        super().__init__(inner)
        self._withheld = withheld

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        try:
            return self.inner.get(name, offset, length)
        except Withheld as error:
            self._withheld[name] = error
            raise Missing(str(error)) from error


def first_withheld(failures: Iterable[Unreadable]) -> Withheld | None:
    return next((error for error in failures if isinstance(error, Withheld)), None)
