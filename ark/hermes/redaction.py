"""Hiding credentials in free text, such as a chat.

No rule finds every one. These find what the home's own .env and config hold, and what has a
credential's usual shape or name. They pass over prose and code that only speak of keys and tokens.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from ark.errors import Unreadable
from ark.hermes import envfile, yamlfile
from ark.hermes.documents import Unparsable
from ark.hermes.home import folder_of
from ark.hermes.yamlfile import HIDDEN, is_secret
from ark.repository.model import join
from ark.repository.view import Files

SHORTEST_SECRET = 8  # A shorter value would be found in ordinary words.

# A tool's arguments and results are JSON, where a line break and a quote follow a backslash.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
_QUOTE = r"\\{0,3}[\"']"
_NAME = r"(?:(?:api|access|secret|private)[-_ ]?key|_key|token|secret|pass(?:word|phrase|wd))"
_VALUE = r"[\w+/=.:~!@#$%^&*-]"
_SECRET = re.compile(
    "|".join(
        [
            r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)",
            rf"{_START}(?:sk|xox[a-z]|gh[pousr]|github_pat|glpat|hf|gsk|xai)[-_]"
            r"(?=[\w-]{0,80}[\dA-Z])[\w-]{16,}",
            rf"{_START}(?:A[KS]IA[A-Z\d]{{16}}|AIza[\w-]{{30,}}|eyJ[\w-]{{10,2000}}\.[\w.-]{{20,}})",
            rf"{_START}\d{{8,12}}:AA[\w-]{{30,}}",  # a Telegram bot's token
            r"(?P<user>://[^/\s:@]{0,100}:)[^/\s@\"']{1,200}(?=@)",
            rf"(?P<variable>(?:_KEY|TOKEN|SECRET|PASSWORD|PASSPHRASE)=(?:{_QUOTE})?)\w{_VALUE}{{5,}}",
            rf"(?P<quoted>(?i:{_NAME})(?:{_QUOTE})? ?[:=] ?{_QUOTE})\w{_VALUE}{{7,}}",
            # Without quotes, only a digit tells a value from the name of a variable.
            rf"(?P<bare>(?i:{_NAME}(?: ?[:=] ?| is:? )|bearer ))"
            rf"(?={_VALUE}{{0,80}}\d)\w{_VALUE}{{7,}}",
        ]
    )
)


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of whatever looks like a credential, without its name."""
    for found in _SECRET.finditer(text):
        yield found.end(found.lastindex) if found.lastindex else found.start(), found.end()


def hide_secrets(text: str) -> str:
    return _SECRET.sub(lambda found: "".join(filter(None, found.groups())) + HIDDEN, text)


class Redactor:
    """Call it with a text. `has_hidden` says whether any call took something out."""

    def __init__(self, files: Files, profile: str) -> None:
        self._known = sorted(_saved_secrets(files, profile), key=len, reverse=True)
        self.has_hidden = False

    def __call__(self, text: str) -> str:
        masked = text
        for secret in self._known:
            masked = masked.replace(secret, HIDDEN)
        masked = hide_secrets(masked)
        self.has_hidden |= masked != text
        return masked


def _saved_secrets(files: Files, profile: str) -> set[str]:
    """List the credentials in the profile's saved .env and config, as far as those can be read."""
    found: set[str] = set()
    for place in (join(folder_of(profile), name) for name in (".env", "config.yaml")):
        with suppress(Unreadable, Unparsable):
            if (node := files.node(place)) and node.content.kind == "file":
                values = values_in(place, files.read(place, node) or b"")
                found.update(v for v, is_named in values if is_named and len(v) >= SHORTEST_SECRET)
    return found


def values_in(place: str, data: bytes) -> Iterator[tuple[str, bool]]:
    """Yield what may be secret in a file of settings, and whether its name or form says so."""
    if ".env" in place.rpartition("/")[2]:
        for key, value in envfile.values(data).items():
            yield value, is_secret(key, value)
        return
    for key, spelled in yamlfile.values(data).items():  # YAML's parser reads JSON too.
        loaded = json.loads(spelled) if is_secret(key, spelled) else []
        for each in loaded if isinstance(loaded, list) else [loaded]:
            if isinstance(each, str) and not each.startswith("-"):  # as in [--token, VALUE]
                yield each, True
