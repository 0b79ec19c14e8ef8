"""What any store can be wrapped in: retries, the bandwidth limit, and a view of its past."""

from __future__ import annotations

import builtins
import math
import threading
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

from ark import debug
from ark.errors import ArkError, Forbidden, Missing, Unreachable
from ark.store.base import Stat, Store

T = TypeVar("T")

FIRST_DELAY_SECONDS = 0.1
# (attempts, seconds after which no new one starts). A store that never worked is probably
# mistyped or offline, and someone is waiting. One that worked has a run worth saving.
AT_FIRST_CONTACT = (5, 6.0)
ONCE_IT_WORKED = (8, 300.0)


class Retry:
    """Repeats a call that was Unreachable, with growing, jittered delays."""

    def __init__(self, sleep: Callable[[float], None] = time.sleep) -> None:
        self._sleep = sleep
        self._worked = False

    def __call__(self, call: Callable[[], T]) -> T:
        started = time.monotonic()
        attempt = 0
        while True:
            try:
                result = call()
            except Unreachable:
                import random

                attempt += 1
                attempts, seconds = ONCE_IT_WORKED if self._worked else AT_FIRST_CONTACT
                if attempt >= attempts or time.monotonic() - started > seconds:
                    raise
                self._sleep(FIRST_DELAY_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))
            else:
                self._worked = True
                return result


class Wrapper:
    """Passes every call to `inner` through `_run`."""

    def __init__(self, inner: Store) -> None:
        self.inner = inner
        self.url = inner.url

    def _run(self, request: str, call: Callable[[], T]) -> T:
        return call()

    def create(self) -> None:
        self._run("create", self.inner.create)

    def put(self, name: str, data: bytes) -> None:
        self._run(f"put {name} ({len(data)} bytes)", lambda: self.inner.put(name, data))

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        return self._run(f"get {name} at {offset}", lambda: self.inner.get(name, offset, length))

    def stat(self, name: str) -> Stat:
        return self._run(f"stat {name}", lambda: self.inner.stat(name))

    def list(self, folder: str = "") -> builtins.list[Stat]:
        return self._run(f"list {folder}/", lambda: self.inner.list(folder))

    def delete(self, name: str) -> None:
        self._run(f"delete {name}", lambda: self.inner.delete(name))


class Retrying(Wrapper):
    """Every call is safe to repeat, because a name is only ever given the same bytes."""

    def __init__(self, inner: Store, sleep: Callable[[float], None] = time.sleep) -> None:
        super().__init__(inner)
        self._retry = Retry(sleep)

    def _run(self, request: str, call: Callable[[], T]) -> T:
        def attempt() -> T:
            with debug.timed("store", request=request):
                return call()

        try:
            return self._retry(attempt)
        except ArkError as error:
            error.store_url = self.url
            raise


class Throttled(Wrapper):
    """Holds the average rate of all threads together. A single object moves at full speed."""

    def __init__(
        self,
        inner: Store,
        bytes_per_second: int,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        super().__init__(inner)
        self._bytes_per_second = bytes_per_second
        self._clock = clock
        self._sleep = sleep
        self._lock = threading.Lock()
        self._paid_until = 0.0

    def put(self, name: str, data: bytes) -> None:
        start, end = self._book(len(data), self._clock())
        self._wait_until(start)
        self.inner.put(name, data)
        self._wait_until(end)

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        began = self._clock()
        data = self.inner.get(name, offset, length)
        self._wait_until(self._book(len(data), began)[1])
        return data

    def _book(self, size: int, earliest: float) -> tuple[float, float]:
        with self._lock:
            start = max(self._paid_until, earliest)
            self._paid_until = start + size / self._bytes_per_second
            return start, self._paid_until

    def _wait_until(self, moment: float) -> None:
        if (seconds := moment - self._clock()) > 0:
            self._sleep(seconds)


class ReadOnly:
    """A mixin that refuses every write, for a view of a store's past."""

    url: str

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Forbidden(f"The history of {self.url} can only be read.")

    create = put = delete = _refuse


class AsOf(ReadOnly, Wrapper):
    """Hides every object that the store received after `as_of`."""

    def __init__(self, inner: Store, as_of: float | None) -> None:
        super().__init__(inner)
        self._as_of = math.inf if as_of is None else as_of
        self._visible: set[str] = set()

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        if self._as_of != math.inf and name not in self._visible:
            self.stat(name)
        return self.inner.get(name, offset, length)

    def stat(self, name: str) -> Stat:
        stat = self.inner.stat(name)
        if stat.modified > self._as_of:
            raise Missing(f"{name} was not yet in {self.url} at that time.")
        self._visible.add(name)
        return stat

    def list(self, folder: str = "") -> builtins.list[Stat]:
        found = [stat for stat in self.inner.list(folder) if stat.modified <= self._as_of]
        self._visible.update(stat.name for stat in found)
        return found
