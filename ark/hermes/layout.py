"""What lies where in a home. Patterns are matched at a profile's top level, never deeper."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from blake3 import blake3

from ark.disk import TEMPORARY_PREFIX
from ark.hermes.home import Home, folder_of, split_profile

STATE_DB = "state.db"
JOBS_FILE = "cron/jobs.json"
USAGE_FILE = "skills/.usage.json"
# `.env` is read with the brain, so that a key's loss is noticed as soon.
BRAIN = ("memories", "SOUL.md", "config.yaml", ".env", "skills", JOBS_FILE)
_MEDIA_CACHES = ("images", "audio", "videos", "documents", "screenshots", "citations", "generated")
MEDIA = (
    *(f"cache/{name}" for name in _MEDIA_CACHES),
    *("image_cache", "audio_cache", "document_cache", "images"),
)


def _any_of(patterns: str) -> str:
    return "|".join(patterns.split())


_SKIPPED = re.compile(
    "(?P<regenerable>"
    + _any_of(rf"""
        hermes-agent node bin mcp-installs logs models runtimes installs tools
        plugin-update-checks source-checks [^/]*_cache\.json context_length_cache\.yaml
        \.skills_prompt_snapshot\.json \.update_check channel_directory\.json
        cache/(?!(?:{"|".join(_MEDIA_CACHES)}|(?:bws|op)_cache\.json)$)[^/]+
        skills/\.hub/(?:index-cache|quarantine)
    """)
    + ")|(?P<copies>"
    + _any_of(r"""
        backups state-snapshots checkpoints skills/\.curator_backups
        state\.db\.(?:pre-update-emergency|retired-wal)-[^/]*
    """)
    + ")|(?P<runtime>"
    + _any_of(r"""
        (?!(?:uv|poetry|Cargo|yarn|flake|Pipfile|Gemfile)\.lock)[^/]*\.(?:lock|pid|sock)
        gateway_state\.json gateway-starts\.log processes\.json state runtime locks install_id
        \.clean_shutdown \.restart_[^/]* \.update_[^/]* profiles/\.deleted
        cron/(?:ticker_[^/]*|\.[^/]*\.(?:lock|tmp)) memories/(?:[^/]*\.lock|\.[^/]*\.tmp)
        skills/\.[^/]*\.(?:lock|tmp) (?:kanban|shared)/[^/]*\.lock
        kanban/boards/[^/]+/[^/]*\.lock
    """)
    + ")"
)
_WHY = {"regenerable": "regenerable", "copies": "Hermes's own copies", "runtime": "runtime state"}
_SECRET = re.compile(
    "(?:"
    + _any_of(r"""
        \.env(?:\.[^/]*)? \.op\.env auth\.json(?:\.[^/]*)? auth \.anthropic_oauth\.json
        shared/nous_auth\.json mcp-tokens webhook_subscriptions\.json google_token\.json
        google_client_secret\.json google_oauth_pending\.json google_chat_user_[^/]*
        slack_tokens\.json weixin/accounts cache/(?:bws|op)_cache\.json
        (?:honcho|mem0|supermemory)\.json hindsight/config\.json home vault webapp chrome-debug
        (?:platforms/)?(?:pairing|whatsapp/session|matrix/store)
        bws_cache\.enc\.json photon-sidecar\.json browser[-_]profiles?
    """)
    + ")(?:/|$)"
)
_OUTSIDE_SECRET = re.compile(
    r"/(?:\.secrets|\.env|\.honcho/config\.json|\.hindsight/(?:config\.json|.*\.env)|ovcli\.conf)"
    r"(?:/|$)"
)


def why_skipped(place: str) -> str | None:
    name = place.rpartition("/")[2]
    if name == "__pycache__":
        return "regenerable"
    if name.startswith(TEMPORARY_PREFIX):
        return "runtime state"
    found = _SKIPPED.fullmatch(split_profile(place)[1])
    return _WHY[found.lastgroup or ""] if found else None


def is_secret(place: str) -> bool:
    """Whether this is a known credential file. No such list is complete."""
    if place.startswith("/"):
        return bool(_OUTSIDE_SECRET.search(place))
    return bool(_SECRET.match(split_profile(place)[1]))


def is_config(place: str) -> bool:
    """config.yaml, or one of the copies that Hermes makes of it."""
    return split_profile(place)[1].startswith("config.yaml")


def is_brain(place: str) -> bool:
    inner = split_profile(place)[1]
    return inner.startswith(("skills/", "memories/")) or inner in BRAIN


def leads_to_brain(place: str) -> bool:
    """Whether a checkpoint reads this, or something beneath it."""
    return (
        is_brain(place)
        or split_profile(place)[1] == "cron"
        or bool(re.fullmatch("profiles(/[^/]+)?", place))
    )


def brain_fingerprint(home: Home) -> bytes:
    """Changes when the brain does. Job run state and skill usage counters do not count."""
    from ark.hermes.documents import Unparsable
    from ark.hermes.kinds.cron import JOBS, definition

    digest = blake3()
    entered: set[tuple[int, int]] = set()
    waiting = [
        f"{folder}/{place}" if (folder := folder_of(profile)) else place
        for profile in home.profiles()
        for place in BRAIN
    ]
    while waiting:
        place = waiting.pop()
        path, inner = os.path.join(home.root, place), split_profile(place)[1]
        if inner == USAGE_FILE or why_skipped(place):
            continue
        with suppress(OSError):
            stat = os.stat(path)
            mark: object = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            if os.path.isdir(path):
                mark = None
                if (stat.st_dev, stat.st_ino) not in entered:
                    entered.add((stat.st_dev, stat.st_ino))
                    if "pyvenv.cfg" not in (names := sorted(os.listdir(path))):
                        waiting += (f"{place}/{name}" for name in names)
            elif inner == JOBS_FILE:
                with open(path, "rb") as file, suppress(Unparsable):
                    mark = [definition(job) for job in JOBS.parse(file.read()).values()]
            digest.update(ascii((place, mark)).encode())
    return digest.digest()
