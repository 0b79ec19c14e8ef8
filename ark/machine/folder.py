"""Ark's own folder, and the small JSON files of state in it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ark import disk
from ark.errors import ArkError, Busy
from ark.store.address import require_local

T = TypeVar("T")


class Joined(msgspec.Struct):
    repositories: dict[str, str] = {}  # by address: the id of the repository that was joined there
    unchecked: list[str] = []  # repositories whose only secret nobody has shown that they hold


class ArkFolder(msgspec.Struct, frozen=True):
    data: Path
    config_file: Path
    cache: Path

    @classmethod
    def at(cls, folder: str | Path) -> ArkFolder:
        path = Path(os.path.abspath(os.path.expanduser(folder)))
        return cls(path, path / "config.toml", path / "cache")

    @classmethod
    def find(cls) -> ArkFolder:
        if named := os.environ.get("ARK_DIR", "").strip():
            require_local(named, "Set ARK_DIR to a folder on this machine.")
            return cls.at(named)
        from platformdirs import PlatformDirs

        folders = PlatformDirs("ark-backup", appauthor=False)
        config_file = folders.user_config_path / "config.toml"
        return cls(folders.user_data_path, config_file, folders.user_cache_path)

    @property
    def all(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((self.data, self.config_file.parent, self.cache)))

    @property
    def keys(self) -> Path:
        return self.data / "keys"

    @property
    def repository(self) -> Path:
        return self.data / "repository"

    @property
    def state(self) -> Path:
        return self.data / "state"

    @property
    def scratch(self) -> Path:
        return self.cache / "scratch"

    def lock(self, name: str, wait_seconds: float, busy: str) -> AbstractContextManager[None]:
        return disk.locked(disk.private_folder(self.state) / f"{name}.lock", wait_seconds, busy)

    def is_locked(self, name: str) -> bool:
        """Another look like this one holds the lock only briefly, and so does not count."""
        with suppress(Busy), self.lock(name, 0.02, ""):
            return False
        return True

    def load(self, name: str, kind: type[T]) -> T:
        """The state of that name, or `kind()` if there is none yet."""
        return load_json(self.state / f"{name}.json", kind)

    @contextmanager
    def edit(self, name: str, kind: type[T]) -> Iterator[T]:
        """Change that state in place, safely beside other processes."""
        with self.lock(name, 30, f"Another Ark is stuck while it writes {name}.json."):
            value = self.load(name, kind)
            before = msgspec.json.encode(value)
            yield value
            if (after := msgspec.json.encode(value)) != before:
                disk.write_atomically(self.state / f"{name}.json", after)

    def joined(self) -> Joined:
        return self.load("repositories", Joined)

    def edit_joined(self) -> AbstractContextManager[Joined]:
        return self.edit("repositories", Joined)


def load_json(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return kind()
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        advice = " The next backup finds each home's history again." * (path.stem == "homes")
        raise ArkError(f"{path} is damaged. Your backups are not. Remove it.{advice}") from None
