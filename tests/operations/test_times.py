"""A time or a snapshot's name means what the user meant, or is refused with both readings."""

import re
import time
from datetime import UTC, datetime

import pytest

from ark.errors import NotFound, UsageError
from ark.history.chain import History
from ark.history.choose import choose_snapshot
from ark.repository.records import Label
from ark.text import DAY, HOUR
from ark.times import parse_period, require_period
from tests.retention.world import World
from tests.support import homes
from tests.support.inprocess import call
from tests.support.zones import berlin as berlin

NOW = datetime(2026, 12, 31, 11, tzinfo=UTC).timestamp()  # noon in Berlin


@pytest.mark.parametrize(
    ("text", "in_utc"),
    [
        ("2026-12-24 9:30", "2026-12-24 08:30:00"),
        ("2026-12-24T18:00:05Z", "2026-12-24 18:00:05"),
        ("2026-12-24T18:00:05.250+05:30", "2026-12-24 12:30:05"),
        ("2026-12-24 18:00 -0500", "2026-12-24 23:00:00"),
        ("2026-12-24 18:00 UTC+2", "2026-12-24 16:00:00"),
        ("2026-12-24 18:00 America/New_York", "2026-12-24 23:00:00"),
        ("2026-12-24 18:00 Pacific/Auckland", "2026-12-24 05:00:00"),
        ("2026\u201312\u201324\u00a018:00", "2026-12-24 17:00:00"),
        ("2026-12-24-180005", "2026-12-24 17:00:05"),
        ("2026-12-24,18:00", "2026-12-24 17:00:00"),
        ("\uff13h ago", "2026-12-31 08:00:00"),
        ("20261224T1800", "2026-12-24 17:00:00"),
        ("2026-12-24 6pm", "2026-12-24 17:00:00"),
        ("2026-12-24 12:30 a.m.", "2026-12-23 23:30:00"),
        ("2026-12-24 12:30PM", "2026-12-24 11:30:00"),
        ("2026/12/4", "2026-12-03 23:00:00"),
        ("24.12.2026 18:00", "2026-12-24 17:00:00"),
        ("12/24/2026", "2026-12-23 23:00:00"),
        ("Dec 24, 2026 at 6:00 pm", "2026-12-24 17:00:00"),
        ("4th July 2026", "2026-07-03 22:00:00"),
        ("2026-10-25 02:30+01:00", "2026-10-25 01:30:00"),
        ("Yesterday 18:00", "2026-12-30 17:00:00"),
        ("6pm yesterday", "2026-12-30 17:00:00"),
        ("yesterday at noon", "2026-12-30 11:00:00"),
        ("9:30", "2026-12-31 08:30:00"),
        ("an hour ago", "2026-12-31 10:00:00"),
        ("half an hour ago", "2026-12-31 10:30:00"),
        ("two days and 3 hours ago", "2026-12-29 08:00:00"),
        ("30m ago", "2026-12-31 10:30:00"),
        ("1h5m ago", "2026-12-31 09:55:00"),
        ("6min ago", "2026-12-31 10:54:00"),
        ("a month ago", "2026-11-30 11:00:00"),
        ("1y6mo ago", "2025-06-30 10:00:00"),
    ],
)
def test_a_time_is_read_as_it_was_meant(berlin, text, in_utc):
    assert f"{datetime.fromtimestamp(parse_period(text, NOW).start, UTC):%F %T}" == in_utc


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("yesterday", DAY), ("2026-10-25", 25 * HOUR), ("2026-12-24 18:00", 60), ("9:30:00", 1)],
)
def test_a_time_covers_all_that_would_be_shown_so(berlin, text, seconds):
    start, end = parse_period(text, NOW)
    assert seconds - 0.01 < end - start < seconds


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("6m ago", ['"6min ago"', '"6mo ago"']),
        ("18M ago", ['"18min ago"', '"18mo ago"']),
        ("01/02/2026", ["2026-01-02", "2026-02-01"]),
        ("01/02/26", ["which number is the year"]),
        ("2026-12-24+02:00", ["2026-12-24 02:00", "23:59+02:00"]),
        ("2026-12-24-0500", ["time of day", "time zone"]),
        ("2026-10-25 02:30", ["02:30:00+02:00", "02:30:00+01:00"]),
        ("2026-03-29 02:30", ["01:30:00+01:00", "03:30:00+02:00"]),
        ("2026-12-24 18:00 CST", ["CST", "+01:00"]),
        ("2026-12-24 18:00 Mars/Olympus", ["time zone"]),
        ("yesterday 6", ["6:00", "18:00"]),
        ("yesterday midnight", ["00:00", "23:59"]),
        ("18:00", ["yesterday 18:00", "2026-12-31 18:00"]),
        ("2026-12-24 18.30", ["not a valid"]),
        ("2026-12-24 13pm", ["not a valid"]),
        ("2026-02-30", ["not a valid"]),
        ("31/31/2026", ["not a valid"]),
        ("3d", ['"3d ago"']),
        ("1800", ["takes a time"]),
        ("-3h ago", ["takes a time"]),
        ("1,5h ago", ["takes a time"]),
    ],
)
def test_a_doubtful_time_is_refused_with_its_readings(berlin, text, named):
    with pytest.raises(UsageError) as refusal:
        require_period(text, "--time", NOW)
    assert [each for each in named if each not in str(refusal.value)] == []


def chosen(world, text):
    repository = world.open()
    home = repository.ledger.kept()[0].snapshot.home
    return choose_snapshot(History(repository, home), text).snapshot.id


def test_a_text_that_fits_two_snapshots_names_both():
    world, date = World(), f"{datetime.fromtimestamp(time.time() - 20 * DAY):%Y%m%d}"
    old = world.save(time=time.time() - 30 * DAY, id="12d".ljust(32, "0"))
    new = world.save(id=date.ljust(32, "0"))
    with pytest.raises(UsageError, match=f"as an id, {new[:12]}.*as a time, {old[:12]}"):
        chosen(world, date)
    with pytest.raises(UsageError, match=re.escape('Write 12d00000 or "12d ago"')):
        chosen(world, "12d")
    with pytest.raises(NotFound, match='"13d ago"'):
        chosen(world, "13d")

    for label, by_agent in [("yesterday", True), ("today", False), (old[:8], True), ("1", False)]:
        world.open().put_record(Label(snapshot=new, label=label, by_agent=by_agent))
    with pytest.raises(UsageError, match=f"as a label, {new[:12]}.*as a time, {old[:12]}"):
        chosen(world, "yesterday")
    texts = "today", "1", new[:12], old[:8], "12d ago"
    assert [chosen(world, text) for text in texts] == [new, new, new, old, old]


def test_snapshots_are_counted_back_from_any_name_and_listed_with_commas(scratch):
    home, ids = homes.make_home(scratch.home, profile=False), []
    for label in ([], ["--label", "tidy, then update"], [], []):
        homes.write(home / "SOUL.md", f"Version {len(ids)}")
        ids.append(call("backup", *label, "--json").json["snapshot"])
    a, b, c, _ = (each[:8] for each in ids)
    for text, expected in [(f"{c}~1", 1), (f"{c}~2", 0), ("tidy, then update~", 0), ("now~3", 0)]:
        assert call("show", text, "--json").json["id"] == ids[expected]
    assert "has 1 snapshot before it" in call("show", f"{b}~2", code=1).stderr
    compared = call("diff", f"{a},{c}", "--json").json
    assert (compared["from"], compared["to"]) == (ids[0], ids[2])

    assert "is empty" in call("forget", "", "--now", code=2).stderr
    call("forget", f"{a},nonsense", code=1)
    assert call("undelete", "--json").json["trash"] == []
    assert call("forget", f"{a},", c, "tidy, then update", "--json").json["forgotten"] == [
        ids[0],
        ids[2],
        ids[1],
    ]
    assert call("undelete", f"{a},{b}, {c}", "--json").json["snapshots"] == ids[:3]
    call("pin", f"{a},{b},{c}")
    call("unpin", f"{a},{c}")
    listed = call("list", "--json").json["snapshots"]
    assert [each["pinned"] for each in listed] == [False, False, True, False]
