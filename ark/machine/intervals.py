"""Backup intervals and cron expressions as people type them."""

import re

from ark.errors import UsageError
from ark.spans import doubtful_m, parse_span, spell_m
from ark.text import DAY

AUTO = "auto"  # hourly, and within five minutes of a change to the chats
_INTERVAL_WORDS = {AUTO: "1h", "hourly": "1h", "daily": "1d", "weekly": "1w", "monthly": "1mo"}
CRON_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def every_ambiguity(text: str) -> str | None:
    """In an interval, "15m" is minutes to everyone. A capital M is months to many."""
    doubt = doubtful_m(text)
    if not doubt or doubt.unit != "M":
        return None
    return (
        f'The interval "{text}" is taken as minutes, but M can also mean months.'
        f' Write "{spell_m(text, "min")}" or "{spell_m(text, "mo")}".'
    )


def _words(text: str) -> str:
    return text.strip().lower().removeprefix("@").removeprefix("every ")


def is_auto(text: str) -> bool:
    return _words(text) == AUTO


def parse_every(text: str) -> float:
    """The seconds in "15m", "2 hours", "day" or "daily"."""
    words = _words(text)
    span = parse_span(_INTERVAL_WORDS.get(words, words)) or parse_span(f"a {words}")
    if span is None or len(words) == 1 or not 1 <= span.average_seconds <= 366 * DAY:
        raise UsageError(
            f'The interval "{text}" is not a time from 1s to 366d, such as 90s, 15m, 1h or daily.'
        )
    return span.average_seconds


def parse_cron(text: str) -> str:
    """The five fields of a cron expression that is sure to fire."""
    from datetime import datetime

    from cronsim import CronSim, CronSimError

    fields = CRON_WORDS.get(text.strip().lower(), text).lower().split()
    if len(fields) != 5:
        raise UsageError(
            f'The cron expression "{text}" does not have five fields: minute, hour, day, month'
            ' and weekday, as in "30 3 * * *".'
        )
    fields[4] = re.sub(r"(?<!sun)-sun", "-7", fields[4])  # cronsim's Sunday is 0: no range ends so
    try:
        next(CronSim(" ".join(fields), datetime(2000, 1, 1)))
    except (CronSimError, AssertionError, TypeError, ValueError) as error:
        cause = str(error).lower() if isinstance(error, CronSimError) else "bad field"
        raise UsageError(f'The cron expression "{text}" can never fire: {cause}.') from None
    except StopIteration:
        raise UsageError(f'The cron expression "{text}" can never fire: no day fits it.') from None
    return " ".join(fields)
