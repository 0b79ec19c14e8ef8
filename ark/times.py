"""Dates and times as people type them. What can be read two ways is refused, with both named."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from ark.errors import UsageError
from ark.spans import doubtful_m, parse_span, spell_m

_EXAMPLES = '"2026-12-24 18:00", "yesterday 9:30" or "3h ago"'
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"""(?ix)
    (?P<relative>today|yesterday)
  | (?P<iso>(?:19|20)\d{{6}}(?=$|[t\s_-])|\d{{4}}-?w\d\d-?\d)
  | (?P<year_first>\d{{4}}[-/.]\d\d?[-/.]\d\d?)(?!\d)
  | (?P<year_last>\d\d?[-/.]\d\d?[-/.]\d{{4}})(?!\d)
  | (?P<named>(?:\d\d?(?:st|nd|rd|th|\.)?[\s-]{_MONTH}|{_MONTH}\s\d\d?(?:st|nd|rd|th)?)
      ,?[\s-]\d{{4}})(?!\d)
"""
_CLOCK = r"""(?ix)
    (?P<hour>\d\d?)
    (?:(?P<colon>:?)(?P<minute>\d\d)(?:(?P=colon)(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?)?
    (?:\s?(?P<half>[ap])\.?m\b\.?)?
    \s?(?P<zone>[a-z+-].*)?
"""
_BEFORE_CLOCK = r"(?i)[t_/@-]|,? (?:at )?|,(?=\d\d?:)"
# Up to this number, "6m ago" may well count months. "30m ago" is taken as minutes.
_MOST_MONTHS = 12
# Times are shown cut to the minute or the second, and typing one back must find its snapshot.
_LAST_INSTANT_SECONDS = 0.001


class Period(NamedTuple):
    """The first and last moment that a text covers: a whole day for a date, a minute for 18:00."""

    start: float
    end: float


def parse_time(text: str, now: float | None = None) -> float | None:
    """The last moment that `text` covers, so the end of a bare date. None for what is no time."""
    period = parse_period(text, now)
    return period.end if period else None


def require_period(text: str, option: str, now: float | None = None) -> Period:
    """Parse the value of an option that can be nothing but a time."""
    if period := parse_period(text, now):
        return period
    if parse_span(text):
        raise UsageError(f'{option} takes a time, not a length of time. Write: "{text} ago"')
    raise UsageError(f'{option} takes a time such as {_EXAMPLES}, not "{text}".')


def parse_period(text: str, now: float | None = None) -> Period | None:
    """Return None for text that is no time.

    Raise for a time that is invalid or has two readings.
    """
    now = now or time.time()
    # Word processors and chat programs put dashes and minus signs in the place of hyphens.
    text = re.sub("[\u2010-\u2015\u2212]", "-", " ".join(text.split()))
    if text.lower() == "now":
        return Period(now, now)
    if text.lower().endswith("ago"):
        return _ago(text[:-3].strip(), now)
    try:
        return _dated(text, now)
    except (ValueError, OverflowError, OSError):
        raise UsageError(f'"{text}" is not a valid date or time. Write: 2026-12-24 18:00') from None


def _ago(text: str, now: float) -> Period | None:
    if (span := parse_span(text)) is None:
        return None
    doubt = doubtful_m(text)
    if doubt and (doubt.number <= _MOST_MONTHS or doubt.unit == "M" or span.months):
        raise UsageError(
            f'In "{text} ago", {doubt.unit} can mean minutes or months.'
            f' Write "{spell_m(text, "min")} ago" or "{spell_m(text, "mo")} ago".'
        )
    moment = max(span.before(now), 0.0)
    return Period(moment, moment)


def _dated(text: str, now: float) -> Period | None:
    """A day, a day with a time, or a time of today."""
    today = date.fromtimestamp(now)
    if turned := re.fullmatch(r"(?i)(.+) (today|yesterday)", text):
        text = f"{turned[2]} {turned[1]}"
    if not (found := re.match(_DAY, text)):
        if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d(?: |$)", text):
            raise UsageError(f'"{text}" does not show which number is the year. Write: 2026-12-24')
        return _earlier_today(text, today, now)

    rest = text[found.end() :]
    separator = re.match(_BEFORE_CLOCK, rest)
    clock = rest[separator.end() :] if separator else rest
    if rest and not re.match(r"(?i)\+?\d|noon|midnight", clock):
        if found["relative"]:  # It may be a label, such as "today's work".
            return None
        raise ValueError(rest)
    day = _day(found, today)
    if not rest:
        first, last = (datetime.combine(day, end.time()) for end in (datetime.min, datetime.max))
        return Period(first.timestamp(), last.replace(fold=1).timestamp())
    if clock.lower() == "midnight":
        raise UsageError(
            f'"{text}" can mean the start or the end of that day.'
            f' Write "{day} 00:00" or "{day} 23:59".'
        )
    if re.fullmatch(r"[+-](?:0\d|1[0-4])(?::?\d\d)?", rest):
        raise UsageError(
            f'In "{text}", {rest} can be a time of day or a time zone.'
            f' Write "{day} {rest[1:]}" or "{day} 23:59{rest}".'
        )
    return _on(day, clock)


def _earlier_today(text: str, today: date, now: float) -> Period | None:
    if not re.match(r"(?i)\d\d?(?::\d\d| ?[ap]\.?m\b)|noon$", text):
        return None
    period = _on(today, text)
    if period.start > now:
        raise UsageError(
            f'It is not yet {text} today. Write "yesterday {text}" or "{today} {text}".'
        )
    return period


def _day(found: re.Match[str], today: date) -> date:
    text = found[0].lower()
    if found["relative"]:
        return today - timedelta(1 if text == "yesterday" else 0)
    if found["iso"]:
        return date.fromisoformat(text.upper())
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if found["year_first"]:
        return date(*numbers)
    if found["named"]:
        word = re.findall(_MONTH, text)[0]
        (month,) = (n for n, name in enumerate(_MONTH_NAMES, 1) if name.startswith(word))
        return date(numbers[1], month, numbers[0])
    first, second, year = numbers
    readings = set()
    for month, day in ((first, second), (second, first)):
        with suppress(ValueError):
            readings.add(date(year, month, day))
    if len(readings) == 2:
        both = " or ".join(f"{each} ({each.day} {each:%B})" for each in sorted(readings))
        raise UsageError(f'"{text}" can mean {both}. Write the year first.')
    (only,) = readings
    return only


def _on(day: date, text: str) -> Period:
    """The time of day `text`, which has 24 hours unless it says am or pm."""
    found = re.fullmatch(_CLOCK, re.sub(r"(?i)^noon", "12:00", text))
    if not found:
        raise ValueError(text)
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(text)
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    elif len(found["hour"]) == 1 and not found["minute"]:
        raise UsageError(f'The hour "{text}" can mean {hour}:00 or {hour + 12}:00. Write either.')
    clock = hour, int(found["minute"] or 0), int(found["second"] or 0)
    zone = _zone(found["zone"]) if found["zone"] else None
    start = _only_moment(datetime(day.year, day.month, day.day, *clock, tzinfo=zone))
    if found["fraction"]:
        start += float(found["fraction"].replace(",", "."))
        return Period(start, start)
    return Period(start, start + (1 if found["second"] else 60) - _LAST_INSTANT_SECONDS)


def _zone(text: str) -> tzinfo:
    if text.lower() in ("z", "utc", "gmt"):
        return UTC
    if found := re.fullmatch(r"(?i)(?:utc|gmt)?([+-])(\d\d?)(?::?([0-5]\d))?", text):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    if re.fullmatch(r"[A-Za-z]+(?:/[\w+-]+){1,2}", text):
        from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

        with suppress(ZoneInfoNotFoundError):
            return ZoneInfo(text)
    raise UsageError(
        f'Ark does not know the time zone "{text}", and short names such as CST stand for several.'
        " Write UTC, an offset such as +01:00, or a name such as Europe/Berlin."
    )


def _only_moment(clock: datetime) -> float:
    """When the clocks change, they skip some times and show others twice."""
    first, second = (clock.replace(fold=fold).timestamp() for fold in (0, 1))
    if first == second:
        return first
    both = " or ".join(
        datetime.fromtimestamp(moment, UTC).astimezone(clock.tzinfo).isoformat()
        for moment in sorted((first, second))
    )
    what = "came twice, as the clocks went back" if first < second else "was skipped by the clocks"
    raise UsageError(f"{clock:%Y-%m-%d %H:%M} {what}. Write {both}.")
