"""Which commands the agent may not run. Each rule gives what the command would do."""

from __future__ import annotations

import re
from collections.abc import Sequence

ARK_PROGRAMS = frozenset({"ark", "ark-backup", "ark_backup", "ark.cli", "ark.__main__"})

_REMOVE = "remove backups or change which are kept"
_RESTORE = "restore from the backups, or take a restore back"
_RECONFIGURE = "reconfigure Ark"
_KEYS = "use or change Ark's keys"
DISABLE = "disable Ark"

# A list of what is refused, because other programs are called "ark" too.
REFUSED = {
    **dict.fromkeys(["prune", "forget", "undelete", "pin", "unpin", "repair"], _REMOVE),
    **dict.fromkeys(["restore", "revert", "undo", "recover"], _RESTORE),
    **dict.fromkeys(["init", "setup", "import", "daemon", "service", "plugin"], _RECONFIGURE),
    "settings": _RECONFIGURE,
    **dict.fromkeys(["key", "kit"], _KEYS),
    **dict.fromkeys(["remote", "pull"], "change Ark's remotes"),
    "erase": "erase something from the backups for good",
    "dismiss": "dismiss an alert",
    "export": "export the backups unencrypted",
}
ALLOWED = frozenset(
    {
        *("backup", "status", "list", "show", "ls", "cat", "diff", "log", "find", "lost"),
        *("stats", "homes", "push", "verify", "demo", "completion"),
    }
)
_LOOKING = {("remote", "list"), ("key", "list"), ("service", "status"), ("plugin", "status")}
_OPTIONS = {
    "--reveal": "reveal credentials from the backups",
    "--drop": _REMOVE,
    "--time": "misdate a snapshot",
    **dict.fromkeys(["--repository", "--endpoint", "--region"], _RECONFIGURE),
}

SERVICE = re.compile(r"(?:.*[/.\\])?ark(?:-backup)?(?:-[0-9a-f]{6,})?(?:[.*].*)?", re.IGNORECASE)
_STOPPING = frozenset(
    {
        *("stop", "disable", "mask", "kill", "edit", "freeze", "revert"),
        *("unload", "bootout", "remove", "/delete", "/end", "/change"),
    }
)
_INSTALLERS = re.compile(r"pip[\dx.]*|uv|conda|brew")


def ark_rule(arguments: Sequence[str]) -> str | None:
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    names = [word for word in arguments if not word.startswith("-")]
    if not names or (list(options) == list(arguments) and _only_help(arguments)):
        return None
    if "$" in names[0]:
        return "run an Ark command that cannot be told in advance"
    if names[0] in REFUSED and tuple(names[:2]) not in _LOOKING:
        return REFUSED[names[0]]
    if names[0] in REFUSED or names[0] in ALLOWED:
        given = {word.partition("=")[0] for word in options}
        return next((why for option, why in _OPTIONS.items() if option in given), None)
    return None


def _only_help(arguments: Sequence[str]) -> bool:
    """After another option, --help could be that option's value."""
    return [word for word in arguments if word.startswith("-")] in (["--help"], ["-h"])


def hermes_rule(arguments: Sequence[str]) -> str | None:
    words, rest = [], iter(arguments)
    for word in rest:
        if word in ("-p", "--profile"):
            next(rest, None)
        elif not word.startswith("--profile="):
            words.append(word)
    # Hermes takes options of its own before a command, and some of those have a value.
    if "ark" in words and (words[0] == "ark" or words[0].startswith("-")):
        if reason := ark_rule(words[words.index("ark") + 1 :]):
            return reason
    if words[:1] == ["plugins"] and "ark" in words[2:]:
        return DISABLE if words[1] in ("disable", "remove", "rm", "uninstall") else None
    if words[:2] in (["config", "set"], ["config", "unset"]) and words[2:]:
        key, names_ark = words[2], bool(re.search(r"\bark\b", " ".join(words[3:])))
        if key.startswith("plugins.disabled"):
            return DISABLE if names_ark else None
        if key == "plugins" or key.startswith("plugins.enabled"):
            return None if names_ark else DISABLE
        if key == "HERMES_SAFE_MODE":
            return DISABLE
    return None


def program_rule(program: str, arguments: Sequence[str]) -> str | None:
    if program in ARK_PROGRAMS:
        return ark_rule(arguments)
    if program in ("hermes", "hermes_cli.main"):
        return hermes_rule(arguments)
    lowered = {word.lower() for word in arguments}
    if program in ("systemctl", "launchctl", "schtasks", "service") and lowered & _STOPPING:
        return DISABLE if any(map(SERVICE.fullmatch, arguments)) else None
    if program in ("pkill", "killall"):
        daemon = re.compile(r"(?:.*[ /])?ark(?:[ .*]+daemon.*)?|ark-backup")
        return DISABLE if any(map(daemon.fullmatch, arguments)) else None
    if _INSTALLERS.fullmatch(program) and lowered & {"uninstall", "remove"}:
        return DISABLE if lowered & {"ark-backup", "ark_backup"} else None
    return None
