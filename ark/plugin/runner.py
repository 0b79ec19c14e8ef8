"""Finding and running the `ark` command."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from .profile import PLUGIN_FOLDER, Profile

Json = dict[str, Any]

READ_SECONDS = 120.0
SEARCH_SECONDS = 5.0  # the longest that the first tool call waits for Ark to be found
WRITE_SECONDS = 24 * 3600.0  # a first backup or a large restore over a slow line
# All that an Ark without a link takes from Hermes's environment, which holds the whole of .env.
_BASICS = (
    *("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA", "SYSTEMROOT", "PATH", "LANG", "TZ"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "AWS_EC2_METADATA_DISABLED"),
)


class Failure(Exception):
    """`code` is one of Ark's error codes, or "unlinked", "timeout" or "broken".

    `answer` is all that Ark said, which for a conflict includes the plan.
    """

    def __init__(self, code: str, message: str, answer: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.answer = code, answer or {}


@dataclass(frozen=True)
class Link:
    """How to run Ark on this machine, as `ark plugin install` wrote it down."""

    command: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    config_file: str = ""
    guarded: list[str] = field(default_factory=list)
    repository: str = ""

    @classmethod
    def read(cls, path: Path) -> Link | None:
        try:
            return cls.parse(json.loads(path.read_bytes()))
        except (OSError, ValueError):
            return None

    @classmethod
    def parse(cls, saved: Any) -> Link | None:
        try:
            return cls(
                [str(word) for word in saved["command"]],
                {name: str(value) for name, value in saved["environment"].items()},
                str(saved["folder"]),
                str(saved["config_file"]),
                [str(folder) for folder in saved["guarded"]],
                str(saved.get("repository", "")),
            )
        except (LookupError, TypeError, AttributeError):
            return None

    @property
    def works(self) -> bool:
        # Without its folder, Ark would quietly start an empty repository.
        runs = bool(self.command) and os.path.isfile(self.command[0])
        return runs and (not self.folder or os.path.isdir(self.folder))


class Runner:
    def __init__(self, link_file: Path = PLUGIN_FOLDER / "link.json") -> None:
        self._link_file = link_file
        self.link = Link.read(link_file) or Link()
        self._has_searched = False

    def find_once(self, profile: Profile) -> None:
        """A copy that Hermes installed has no link, and must learn which folders to defend."""

        def search() -> None:
            with suppress(Failure):  # The next checkpoint fails too, and says why.
                self.find(profile)

        if not self._has_searched and not self.link.works:
            self._has_searched = True
            thread = threading.Thread(target=search, daemon=True)
            thread.start()
            thread.join(SEARCH_SECONDS)

    def find(self, profile: Profile) -> Link:
        if not self.link.works:
            self.link = Link.read(self._link_file) or self.link
        if not self.link.works:
            self.link = self._search(profile)
        return self.link

    def _search(self, profile: Profile) -> Link:
        """Find an `ark` on PATH that already backs up this home.

        This serves a copy that Hermes installed, and one whose Ark or home has moved.
        """
        old, same_machine = self.link, os.path.isdir(self.link.folder)
        basics = {name: os.environ[name] for name in _BASICS if name in os.environ}
        places = [basics.get("PATH", os.defpath), os.path.expanduser("~/.local/bin")]
        found = shutil.which("ark", path=os.pathsep.join(places)) or ""
        link = replace(old, command=[found]) if same_machine else Link([found], basics)
        if not os.path.isabs(found) or not _is_ark(link):
            raise Failure(
                "unlinked",
                "Ark is missing: Hermes finds no ark command. Install it with `pipx install .` in"
                " a clone of Ark's repository, then run `ark setup`. If it is installed, run:"
                " ark plugin install",
            )
        if same_machine:
            return link
        with suppress(Failure):
            if _ask(link, profile, "list").get("snapshots"):
                return _described(link, profile)
        raise Failure(
            "unlinked",
            "Ark is not set up for this home on this machine. Run `ark setup`, or if Ark already"
            " backs up this home: ark plugin install",
        )

    def run(
        self,
        profile: Profile,
        command: str,
        *options: str,
        operands: Sequence[str] = (),
        seconds: float = READ_SECONDS,
        on_progress: Callable[[Json], None] | None = None,
    ) -> Json:
        """Text from a user goes in `operands`, or in an option of the form --name=value."""
        words = [*options, "--", *operands] if operands else options
        return _ask(self.find(profile), profile, command, words, seconds, on_progress)


def _is_ark(link: Link) -> bool:
    """KDE's archiver has the same name, and would open a window."""
    try:
        return _run(link, ["--version"], 10)[1].startswith(b"ark, version")
    except Failure:
        return False


def _described(link: Link, profile: Profile) -> Link:
    """Ask Ark for the link that it would write. An older Ark does not say, and works without."""
    with suppress(Failure, ValueError, AttributeError):
        arguments = ["plugin", "status", "--json", f"--home={profile.root}"]
        told = Link.parse(json.loads(_run(link, arguments, READ_SECONDS)[1]).get("link"))
        if told and told.works:
            return told
    return link


def _ask(
    link: Link,
    profile: Profile,
    command: str,
    words: Sequence[str] = (),
    seconds: float = READ_SECONDS,
    on_progress: Callable[[Json], None] | None = None,
) -> Json:
    arguments = [command, "--json", f"--home={profile.root}", *words]
    code, output = _run(link, arguments, seconds, on_progress)
    try:
        answer = json.loads(output)
    except ValueError:
        answer = None
    if isinstance(answer, dict) and isinstance(error := answer.get("error"), dict):
        raise Failure(str(error.get("code")), str(error.get("message")), answer)
    if not isinstance(answer, dict) or code not in (0, 3):  # 3: finished, with problems
        raise Failure(
            "broken",
            f"Ark ended with exit code {code} and gave no answer. To see why, run: ark status",
        )
    return answer


def _run(
    link: Link,
    arguments: Sequence[str],
    seconds: float,
    on_progress: Callable[[Json], None] | None = None,
) -> tuple[int, bytes]:
    try:
        process = subprocess.Popen(
            [*link.command, *arguments],
            env=link.environment | ({"ARK_PROGRESS": "json"} if on_progress else {}),
            cwd=os.path.abspath(os.sep),  # Hermes's own may have been deleted
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if on_progress else subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C in the chat is not meant for a restore
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        message = f"Ark cannot be started: {error.strerror}. Run: ark plugin install"
        raise Failure("broken", message) from None
    except ValueError:
        raise Failure("usage", "That text holds a character that Ark cannot be given.") from None
    if on_progress:
        lines, process.stderr = process.stderr, None
        threading.Thread(target=_follow, args=(lines, on_progress), daemon=True).start()
    with process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            process.kill()
            message = f"Ark did not answer within {seconds:.0f} s. To see why, run: ark status"
            raise Failure("timeout", message) from None
    return process.returncode, output


def _follow(lines: IO[bytes], on_progress: Callable[[Json], None]) -> None:
    with lines:
        for line in lines:
            try:
                on_progress(json.loads(line)["progress"])
            except (ValueError, LookupError, TypeError):
                continue  # a warning, which the answer repeats
