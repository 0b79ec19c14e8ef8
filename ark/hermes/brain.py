"""The places that a checkpoint reads, and the names that Hermes opens, derived from the kinds."""

from __future__ import annotations

import re
from collections.abc import Collection

from ark.hermes.home import split_profile
from ark.hermes.kinds import KINDS
from ark.hermes.layout import MEDIA
from ark.repository.model import folders_above, join

BRAIN_KINDS = [kind for kind in KINDS.values() if kind.brain]
BRAIN = tuple(inner for kind in KINDS.values() for inner in kind.brain_places)  # within a profile
_BENEATH = tuple(f"{i}/" for kind in KINDS.values() for i in kind.brain_places if kind.is_folder(i))
_CODE = {inner for kind in KINDS.values() if not kind.follows_links for inner in kind.places}
_ABOVE = {folder for inner in BRAIN for folder in folders_above(inner)}
_PLACES = (*(inner for kind in KINDS.values() for inner in kind.places), *MEDIA, "profiles")
# By folder within a profile and lower-case name. The disk may spell these in other letter case.
_USUAL_NAMES = {
    (folder, name.lower()): name
    for place in _PLACES
    for folder, _, name in (each.rpartition("/") for each in (*folders_above(place), place))
    if folder != "cache"
}
_USUAL_FOLDERS = {folder for folder, _ in _USUAL_NAMES}


def is_brain(place: str) -> bool:
    inner = split_profile(place)[1]
    return inner.startswith(_BENEATH) or inner in BRAIN


def leads_to_brain(place: str) -> bool:
    """Whether a checkpoint reads this place, or something beneath it."""
    if is_brain(place) or split_profile(place)[1] in _ABOVE:
        return True
    return bool(re.fullmatch("profiles(/[^/]+)?", place))


def is_code(place: str) -> bool:
    """Whether the place is among the scripts, hooks or plugins, where links and caches abound."""
    return split_profile(place)[1].partition("/")[0] in _CODE


def respellings(folder: str, names: Collection[str]) -> dict[str, str]:
    """Map each of the names that is one of Hermes's in other letter case to Hermes's spelling."""
    if folder == "profiles":
        return {name: name.lower() for name in names if name.isascii() and name != name.lower()}
    inner = split_profile(join(folder, "."))[1].removesuffix(".").removesuffix("/")
    if inner not in _USUAL_FOLDERS:
        return {}
    return {n: usual for n in names if (usual := _USUAL_NAMES.get((inner, n.lower()), n)) != n}
