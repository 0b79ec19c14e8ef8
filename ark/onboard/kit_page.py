"""The text of a recovery kit."""

from __future__ import annotations

import shlex
import textwrap

from ark.errors import ArkError
from ark.keys import Kit
from ark.onboard.origin import install_steps
from ark.store.base import Location
from ark.store.registry import backend
from ark.text import local_time


def kit_lines(kit: Kit) -> list[str]:
    lines = [
        "ARK RECOVERY KIT",
        f"Made {local_time(kit.created)} for repository {kit.repository_id}.",
        "Whoever holds this page and can reach the storage can read every backup.",
        "",
        f"Recovery key (id {kit.change.added}):",
        f"    {kit.recovery_key}",
        "",
    ]
    if kit.homes:
        lines += ["Homes:", *(f"    {home.name}  {home.path}" for home in kit.homes), ""]
    lines += [
        "To recover on a new machine:",
        "  1. Install Ark, with Python 3.11 or later.",
        *(f"     {step}" for step in install_steps()),
        "  2. For S3, get storage credentials from the provider (they are not on this page),",
        "     and set ARK_S3_ACCESS_KEY_ID and ARK_S3_SECRET_ACCESS_KEY.",
        "  3. Run the command for one of the copies, and type the recovery key when asked.",
    ]
    for name, place in kit.places.items():
        title = f"The remote {name}" if name else "The main repository"
        if name in kit.change.failed:
            title += " (this key opens it only after the next push)"
        first = textwrap.wrap(
            _preparation(place), 90, break_on_hyphens=False, break_long_words=False
        )
        lines += ["", f"{title}:", *(f"  {line}" for line in first)]
        lines.append(f"    {_recover_command(place)}")
    if any(place.lock_days for place in kit.places.values()):
        lines += ["", 'After an attack, add --as-of "YYYY-MM-DD HH:MM", a time from before it.']
    return [
        *lines,
        "",
        "If Ark will not install, scripts/rescue.py in its source gets the files out without it.",
        "It reads a copy in a folder, so download the copy first. Keep that script with this page.",
    ]


def _preparation(place: Location) -> str:
    try:
        return backend(place).preparation()
    except ArkError:  # the kit's key exists already, so the page must be written
        return ""


def _recover_command(place: Location) -> str:
    try:
        endpoint = backend(place).endpoint()
    except ArkError:  # the kit's key exists already, so the page must be written
        endpoint = place.endpoint or ""
    words = ["ark", "recover", place.url]
    for flag, value in (("--endpoint", endpoint), ("--region", place.region)):
        words += [flag, value] if value else []
    return f'ark recover "{place.url}"' if "\\" in place.url else shlex.join(words)
