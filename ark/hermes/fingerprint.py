"""A digest of what a checkpoint would read, taken from file stamps. It opens no database."""

from __future__ import annotations

import os
import stat as modes
from contextlib import suppress

from blake3 import blake3

from ark import disk
from ark.content import stamps
from ark.hermes import brain, code_files, saves
from ark.hermes.documents import Unparsable
from ark.hermes.home import folder_of
from ark.hermes.kinds import document_at
from ark.hermes.kinds.config import ConfigFacts, config_facts
from ark.hermes.outside import find_outside
from ark.hermes.rules import HomeRules
from ark.repository.model import join
from ark.repository.view import MAX_DEPTH
from ark.text import from_os, to_os


class Fingerprints:
    """Takes one home's fingerprints.

    A profile's config is parsed again only when it has changed.
    """

    def __init__(self) -> None:
        self._stamps: dict[str, stamps.Stamp] = {}
        self._configs: dict[str, ConfigFacts] = {}

    def take(self, rules: HomeRules) -> str:
        """Changes when the brain does. Job run state and skill usage counters do not count."""
        home, digest = rules.home, blake3()
        profiles = home.profiles()
        rules.learn(find_outside(home, {name: self._config(rules, name) for name in profiles}))
        places = []
        for profile in profiles:
            for place in (join(folder_of(profile), inner) for inner in brain.BRAIN):
                places += _code_places(rules, place) if brain.is_code(place) else [place]
        waiting = [(place, str(home.path(place)), 0) for place in (*places, *rules.skill_roots)]
        while waiting:
            place, path, depth = waiting.pop()
            with suppress(OSError):
                mark, names = _look(rules, place, path)
                if mark is not None:
                    digest.update(ascii((place, mark)).encode())
                waiting += (
                    (join(place, name), os.path.join(path, to_os(name)), depth + 1)
                    for name in (names if depth < MAX_DEPTH else ())
                )
        return digest.hexdigest()

    def _config(self, rules: HomeRules, profile: str) -> ConfigFacts:
        """A config that does not parse leaves the last sound config in force, as it does in a
        backup.
        """
        path = rules.home.path(join(folder_of(profile), "config.yaml"))
        with suppress(OSError, Unparsable):
            if modes.S_ISLNK((stat := disk.glance(path)).st_mode):
                stat = path.stat()
            if modes.S_ISREG(stat.st_mode) and self._stamps.get(profile) != stamps.of_file(stat):
                settled = stamps.is_settled(stat.st_mtime_ns, stat.st_ctime_ns)
                self._stamps[profile] = stamps.of_file(stat) if settled else ()
                self._configs[profile] = config_facts(disk.read_shared(path))
        return self._configs.get(profile, {})


def _code_places(rules: HomeRules, folder: str) -> list[str]:
    top = str(rules.home.path(folder))
    paths = (path[len(top) :] for path, is_folder in code_files.watched(top) if not is_folder)
    return [folder + from_os(path.replace(os.sep, "/")) for path in paths]


def _look(rules: HomeRules, place: str, path: str) -> tuple[object, list[str]]:
    """Return the mark that stands for one place, if any, and the names to look at beneath the
    place.
    """
    stat = disk.glance(path)
    is_folder = modes.S_ISDIR(stat.st_mode)
    if rules.skip(place, is_folder) and not (is_folder and rules.searches(place)):
        return None, []
    if modes.S_ISLNK(stat.st_mode) and rules.follow(place, path) is not None:
        stat = os.stat(path)
    if modes.S_ISDIR(stat.st_mode):
        # A folder's own stamp also moves with what is skipped in it, such as bytecode.
        return None, sorted(map(from_os, os.listdir(path)))
    if (document := document_at(place)) and document.has_counters and modes.S_ISREG(stat.st_mode):
        with suppress(Unparsable):
            return document.essence(saves.read_live(rules.home, place)), []
    return stamps.of_file(stat), []
