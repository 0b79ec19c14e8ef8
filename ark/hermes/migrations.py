"""What Hermes's migrations take away on purpose, each with the config version that does it.

A migration that is missing here is still known by the rise of `_config_version`. It then raises an
alert only if it takes as much as an accident does.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_ENV_KEYS = {
    "ANTHROPIC_TOKEN": 9,
    "LLM_MODEL": 13,
    "OPENAI_MODEL": 13,
    "TERMINAL_VERCEL_RUNTIME": 49,
}
_CONFIG_KEYS = {
    "display.personality": 34,
    "agent.system_prompt": 34,
    "model_catalog.ttl_hours": 40,
    "cron.model_drift_guard": 42,
    "gateway.multiplex_profile_allowlist": 43,
    "mcp_servers.*.disabled": 46,
    "compression.threshold_tokens": 47,
    "terminal.*_image": 48,
    "terminal.vercel_runtime": 49,
    "security.tirith_*": 50,
}
_SOUL_SECTION, _SOUL_VERSION = "## Messaging other agents", 41


def _number(version: object) -> int:
    return int(str(version)) if re.fullmatch(r"[0-9]{1,6}", str(version)) else 0


def versions_passed(before: object, after: object) -> range:
    """List the migrations between two values of `_config_version`, which a config may lack."""
    return range(_number(before) + 1, _number(after) + 1)


def clears_env_key(key: str, passed: range) -> bool:
    return _ENV_KEYS.get(key, 0) in passed


def retired_keys(keys: Iterable[str], passed: range) -> set[str]:
    """Return those of the config's dotted keys that the migrations drop or blank."""
    patterns = [pattern for pattern, version in _CONFIG_KEYS.items() if version in passed]
    return {key for key in keys if any(fnmatchcase(key, pattern) for pattern in patterns)}


def migrated_soul(text: str, passed: range) -> str:
    """Return a soul without the section that an old plugin of Hermes's added, if that goes."""
    if _SOUL_VERSION not in passed:
        return text
    start, _, rest = text.partition(_SOUL_SECTION)
    _, next_heading, end = rest.partition("\n## ")
    return start + next_heading + end
