"""Taking a change to config.yaml back by key, and leaving the rest of the file as it is.

`keymerge` decides the values, and `yamledit` writes them into the live file.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from ark.hermes import keymerge, threeway, yamlfile
from ark.hermes.documents import Unparsable
from ark.hermes.threeway import Conflict, Merged, Prefer, everything


def _load(data: bytes) -> dict[Any, Any]:
    config = yamlfile.load(data)
    yamlfile.flatten(config)  # This refuses a file whose dotted keys are too long.
    return config


def _hidden(lines: str, harmless: set[str]) -> str:
    shown = (line if line in harmless else yamlfile.HIDDEN for line in lines.splitlines())
    return "".join(f"{line}\n" for line in shown)


def _revert_comments(before: bytes, after: bytes, live: bytes, prefer: Prefer) -> Merged:
    """Take back, by line, a change that touched only comments or layout.

    A line whose value was edited since stays as it is, whichever side is preferred.
    """
    for side in (prefer, "later"):
        data, conflicts = threeway.revert_text(before, after, live, side)
        if not keymerge.loads_as(data, yamlfile.load(live)):
            continue
        if conflicts:
            # These conflicts quote the file, so they may show only lines that masking leaves alone.
            old = set(yamlfile.masked_lines(before, live))
            now = set(yamlfile.masked_lines(live, before))
            conflicts = [
                Conflict(part, _hidden(earlier, old), _hidden(later, now))
                for part, earlier, later in conflicts
            ]
        return Merged(data, conflicts)
    raise Unparsable("its earlier comments and layout do not fit the keys that it has now")


def revert_keys(
    before: bytes,
    after: bytes,
    live: bytes,
    prefer: Prefer,
    wants: Callable[[str], bool] = everything,
) -> Merged:
    """Take the wanted keys of a change back out of `live`, and within a list its items.

    Every conflict is reported, and resolved as `prefer` says. Raise `Unparsable` if a version does
    not parse, or if the live text cannot be edited to hold the merged values.
    """
    old, new, now = _load(before), _load(after), _load(live)
    wants = cache(wants)
    whole = all(map(wants, keymerge.changed(old, new, "")))
    if whole and live == after:
        return Merged(before, [])
    if whole and keymerge.same(old, new):
        return _revert_comments(before, after, live, prefer)
    revert = keymerge.Revert(prefer, everything if whole else wants)
    wanted = revert.section(old, new, now, "")
    if keymerge.same(wanted, now):
        return Merged(live, revert.conflicts)
    from ark.hermes import yamledit, yamltree  # Only an edit pays for importing ruamel.yaml.

    present, saved = yamltree.Document(live, now), yamltree.Document(before, old)
    return Merged(yamledit.rewritten(present, wanted, saved, after), revert.conflicts)
