"""Asking whether Hermes can still use a file, a secret or a job, by Hermes's own rules.

Each `_fault` function returns a reason that continues "cannot be understood: ", or "" if all is
well. No reason quotes the file.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from ark.hermes import yamlfile
from ark.hermes.documents import Unparsable, as_text

LISTED_CHARACTERS = 4000  # Hermes reads only this much of a SKILL.md when it lists skills.
# These are the section sign, what wrong encodings make of it, and its escapes.
_SIGN = r"(?:[ÂÃ\u0082\u201a\u0412\u0e22]{0,3}§|\u6402|\u7c1e|\u0e22\u0e07|\\u00a7|&sect;)"
_STRAY_DELIMITER = rf"{_SIGN}(?! ?\d)|(?m:^(?:\ufffd+|\?\??)$)"
_MASK = (
    r"(?:Bearer |Basic )?(?:[\w-]{0,12}:?\*{3,}[\w-]{0,4}|[^\s.]{2,10}(?:\.\.\.|…)[^\s./]{2,6}"
    r"|«redacted[^»]{0,40}»|[\[<](?i:redacted)[\w :-]{0,40}[\]>])"
)
_MASK_IN_URL = r"[:/]\*\*\*@|[?&][\w.-]{1,40}=\*\*\*(?:&|$)"


def text_fault(data: bytes) -> str:
    """Hermes reads text as UTF-8 only. NUL bytes are valid UTF-8, but are what a crash leaves."""
    try:
        as_text(data)
    except Unparsable as why:
        return str(why)
    return "it holds NUL bytes" if b"\0" in data else ""


def skill_fault(text: str) -> str:
    """Find front matter that makes Hermes leave a skill out of its list, or misread it.

    Hermes needs no front matter, and reads one that is not YAML line by line, so neither is a
    fault. It drops a skill whose name or description is not text, and ignores front matter whose
    fences are wrong.
    """
    text = text.removeprefix("\ufeff")[:LISTED_CHARACTERS]
    if not text.startswith("---"):
        misplaced = re.match(r"\s*(?:```\w*\n|\d+\|)?---\s*\n(?:\s*\d+\|)?name:", text)
        return "its front matter does not start the file" if misplaced else ""
    end = re.search(r"\n---[^\S\n]*\n", text)
    if not end:
        is_meant = len(text) < LISTED_CHARACTERS and re.search(r"(?m)^(name|description):", text)
        return "its front matter is not closed" if is_meant else ""
    front = text[3 : end.start()]
    values = re.findall(r"""(?m)^["']?(?:name|description)["']? *:(.*)""", front)
    if all(_is_plainly_text(value.strip()) for value in values):
        return ""
    try:
        fields = yamlfile.load(front.encode(errors="replace"))
    except Unparsable:
        pairs = (line.partition(":") for line in front.split("\n"))
        fields = {key.strip(): value for key, colon, value in pairs if colon}
    name, description = fields.get("name", "its folder's"), fields.get("description")
    if name is None or (isinstance(name, str) and not name.strip()):
        return "its name is blank"
    if not isinstance(name, str):
        return "its name is not text"
    if description and not isinstance(description, str | list | dict):
        return "its description is not text"
    return ""


def _is_plainly_text(value: str) -> bool:
    """Whether YAML is sure to read a value as text that is not blank, which saves parsing it."""
    if value.startswith(("'", '"')):
        return value[1:2].isalnum()
    first = value.partition(" #")[0].strip().lower()
    return first[:1].isalpha() and first not in ("null", "true", "false", "yes", "no", "on", "off")


def delimiter_fault(before: Sequence[str], after: Sequence[str]) -> str:
    """Find entries of one memory file that ran together.

    Hermes splits only at a section sign on a line of its own. An entry may cite "§ 12", so it is a
    fault only when there are fewer entries than before, and new stray signs make up for at least
    half of those that went.
    """
    fewer = len(before) - len(after)
    if fewer <= 0:
        return ""
    old, new = (len(re.findall(_STRAY_DELIMITER, "\n".join(side))) for side in (before, after))
    return "its § delimiters no longer separate the entries" if 2 * (new - old) >= fewer else ""


def is_masked(value: str) -> bool:
    """Whether a secret is one of the masks that Hermes shows the agent in place of a secret."""
    value = value.strip().strip("\"'")
    return bool(re.fullmatch(_MASK, value) or re.search(_MASK_IN_URL, value))


def job_fault(job: Mapping[str, object]) -> str:
    """Find what keeps Hermes from scheduling a job, or leaves the job with nothing to do."""
    if not _is_schedule(job.get("schedule")):
        return "it has no usable schedule"

    def has(field: str) -> bool:
        value = job.get(field)
        return bool(value.strip() if isinstance(value, str) else value)

    if job.get("no_agent") and not has("script"):
        return "it runs without the agent, but has no script"
    if not any(map(has, ("prompt", "skill", "skills", "script"))):
        return "it has no prompt, skill or script"
    return ""


def _is_schedule(schedule: object) -> bool:
    """Cron libraries differ in what they accept, so only the shape of an expression is checked."""
    match schedule:
        case {"kind": "interval", "minutes": int() | float()}:
            return True
        case {"kind": "cron", "expr": str(expression)}:
            fields = expression.split()
            if len(fields) == 1:
                return expression.strip().startswith("@")
            return 5 <= len(fields) <= 7 and bool(re.match(r"[\d*RrHh]", fields[0]))
        case {"kind": "once", "run_at": str(moment)}:
            try:
                datetime.fromisoformat(moment)
            except ValueError:
                return False
            return True
    return False
