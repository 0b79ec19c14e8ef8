"""Text from the home, made safe for a model or a chat."""

from __future__ import annotations

import os
import re
import unicodedata
from datetime import UTC, datetime

from .runner import Json

MASK = "[hidden]"
_SECRET_NAME = r"(?:pass(?:word|phrase|wd|code)|secret|token|credential|\bpin\b|(?:\b|_|api)key)"
_SECRETS = re.compile(
    r"(?!(?<=\d )keys?\b)"  # "lost 3 keys: a, b, c" only names them
    rf"(?P<name>{_SECRET_NAME}\w*[\"']?(?:[^.:=\n]{{0,30}}? (?:is|was) |\s*[:=]\s*)|\bbearer )"
    r"(?!(?:in|at|on|an?|the|not|gone|missing|wrong|kept|saved|stored|ark)\s)"
    r"(?:\"[^\"]*\"?|'[^']*'?|\S+)"
    r"|(?<=://)[^/\s:@]*:[^/\s@]+(?=@|…)"
    r"|\b(?:sk|pk|rk|xox[a-z]|gh[pousr]|github_pat|glpat|hf)[-_][\w-]{6,}"
    r"|(?-i:\b(?:AKIA|ASIA|AIza|eyJ)[\w.-]{6,})"
    r"|(?<![\w+])(?=[a-z+_]*\d)(?=[\d+_]*[a-z])[\w+]{24,}"
    r"|-----BEGIN.*",
    re.IGNORECASE,
)
# What a model could take for the edge of a message, and a chat for markup.
_LOOKALIKES = str.maketrans("<>`", "‹›'")


def inert(text: object, width: int = 80) -> str:
    """One short line, with no invisible character, no tag and nothing that looks like a secret."""
    line = " ".join(str(text)[: width + 400].split())
    line = "".join(c for c in line if unicodedata.category(c) not in ("Cc", "Cf", "Cs", "Co"))
    line = _masked(line).translate(_LOOKALIKES)
    return line if len(line) <= width else line[: width - 1] + "…"


def _masked(line: str) -> str:
    for name, value in list(os.environ.items()):
        # By its start, since Ark may have cut the line in the middle of it.
        if len(value) >= 8 and value[:8] in line and re.search(_SECRET_NAME, name, re.IGNORECASE):
            line = re.sub(re.escape(value[:8]) + r"\S*", MASK, line.replace(value, MASK))
    return _SECRETS.sub(lambda found: (found["name"] or "") + MASK, line)


def for_chat(text: object, width: int = 60) -> str:
    """Make text inert, and defuse what the gateway acts on in a reply: attachments, links,
    mentions.
    """
    line = re.sub(r"(?i)(media):", r"\1∶", inert(text, width))
    line = line.replace("](", "] (").replace("[[", "[ [")
    line = re.sub(r"(?<!\w)@(?=\w)", "＠", line)
    return re.sub(r"(?<![/:\w.])(?:~?/|[A-Za-z]:[/\\])\S*\.\w+", r"`\g<0>`", line)


def is_addition(alert: Json) -> bool:
    return alert.get("restore") == "" or alert.get("reason") == "returned"


def restore_command(loss: Json) -> str:
    """Ark's own command for an alert or a lost item, unless a name in it is not inert."""
    command = str(loss.get("command"))
    if inert(command, 160) == command:
        return command
    if "how" in loss:  # restoring its whole piece might bring back another item
        return "ark lost"
    if is_addition(loss):  # An addition is reverted, and no restore takes it back.
        return "ark status"
    return f"ark restore {loss['profile']}/{loss['piece']}" if loss.get("profile") else "ark status"


def count(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def ago(time: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"
