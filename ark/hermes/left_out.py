"""What a snapshot did not look at, so that its absence there says nothing of the home."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from ark.hermes.home import Home, split_profile
from ark.hermes.rules import HomeRules
from ark.repository.model import Snapshot, within_any

# A snapshot with no `skipped` field was made when these were skipped whole, by name alone.
_FIRST_SKIP_LIST = re.compile(
    r"""(?: node | bin | logs | models | runtimes | installs | tools | backups | checkpoints | state
    | runtime | locks | [^/]*_cache\.json | \.(?:restart|update)_[^/]* | [^/]*\.(?:lock|pid|sock)
    | cache/(?!(?:images|audio|videos|documents|screenshots|citations|generated)(?:/|$))[^/]+
    | cron/ticker_[^/]* | (?:cron|memories|skills)/\.[^/]*\.(?:lock|tmp)
    | (?:memories|shared|kanban|kanban/boards/[^/]+)/[^/]*\.lock )(?:/|$)""",
    re.VERBOSE,
)
# And these, wherever they lay beside a pyvenv.cfg.
_FIRST_ENVIRONMENT = frozenset(
    "bin lib lib64 include share etc man Scripts Lib Include .gitignore".split()
)


def left_out_of(snapshot: Snapshot, home: Home) -> Callable[[str, bool], bool]:
    """A test of a place, and whether it is a folder. Where it cannot know, it says yes."""
    exclude = snapshot.settings.get("exclude", ())
    if snapshot.skipped is None:  # a "!" pattern did not always bring back then what it does now
        exclude = [pattern for pattern in exclude if not pattern.startswith("!")]
    rules = HomeRules(home, exclude=exclude, secrets=snapshot.settings.get("secrets", True))
    marked = frozenset(snapshot.skipped or ())

    def is_left_out(place: str, is_folder: bool) -> bool:
        if snapshot.skipped is None and _was_on_first_list(home, place):
            return True
        return within_any(place, marked) or rules.is_skipped(place, is_folder)

    return is_left_out


def _was_on_first_list(home: Home, place: str) -> bool:
    names = place.split("/")
    return bool(_FIRST_SKIP_LIST.match(split_profile(place)[1])) or any(
        os.path.exists(home.path("/".join([*names[:depth], "pyvenv.cfg"])))
        for depth, name in enumerate(names)
        if name in _FIRST_ENVIRONMENT
    )
