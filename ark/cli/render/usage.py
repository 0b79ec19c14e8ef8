"""How the answer of `ark stats` looks."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from datetime import date

from ark.cli.render.output import Output
from ark.cli.render.tables import Styled
from ark.content.search_index import LEAST_BYTES, Reason
from ark.grouping import grouped
from ark.machine.copy import remote_option
from ark.prune.trash import TRASH_SECONDS
from ark.text import count, size, span
from ark.usage.breakdown import FileUsage, PieceUsage, Shares, StoredIndex
from ark.usage.growth import ONE_DAY, Growth, Period
from ark.usage.price import Price
from ark.usage.stats import CopyUsage, NextPrune, Stats

CHART_ROWS = 14
BAR_CELLS = 24
MOST_PIECES = 8
MOST_FILES = 5
_WHY_STORED: dict[str, str] = {
    Reason.SETTING: 'The setting search_index is "store". With "auto", a day stores far less.',
    Reason.SMALL: f"It is under {size(LEAST_BYTES)}, so leaving it out would save too little.",
    Reason.FILE_FORMAT: "The database uses auto_vacuum or reserved bytes, so it is stored whole.",
    Reason.UNSUPPORTED: "It is not FTS5, or needs a tokenizer or option that Ark's SQLite lacks.",
    Reason.NO_ROWS: "Ark cannot prove that the database still holds the text that was indexed.",
    Reason.OUT_OF_STEP: (
        "It does not hold the same rows as its source, as while Hermes is still filling it, so a"
        " rebuilt one would find other messages."
    ),
    Reason.MALFORMED: "Ark could not tell its pages from the rows'. The database may be damaged.",
}


def show_stats(out: Output, stats: Stats, today: date) -> None:
    _show_copies(out, stats.copies, stats.price)
    copy = stats.examined
    if copy.error:
        if other := next((each for each in stats.copies if not each.error), None):
            option = remote_option(None if other.is_main else other.name)
            out.line()
            out.suggest(f"To see what takes the space in {other.name}: ", f"ark stats{option}")
        return
    if copy.growth:
        _show_growth(out, copy.name, copy.growth, today)
    if stats.shares:
        of_home = f" (pieces of {stats.home})" if stats.home else ""
        _heading(out, f"What takes the space in {copy.name}", of_home)
        _show_shares(out, stats.pieces, stats.shares)
    _show_files(out, "Largest files", stats.largest)
    _show_files(out, "Most often changed files", stats.most_changed)
    _show_stored_indexes(out, stats.stored_indexes)
    if stats.next_prune:
        _heading(out, "The next prune")
        for sentence in _prune_sentences(stats.next_prune):
            out.line("  ", sentence)


def _heading(out: Output, title: str, remark: str = "") -> None:
    out.line()
    out.line((title, "bold"), (remark, "dim"))


def _show_copies(out: Output, copies: Sequence[CopyUsage], price: Price | None) -> None:
    titles = ["Copy", "Size", "Snapshots", "Growth a day", *(["Cost a month"] if price else [])]
    rows: list[list[Styled]] = [[(title, "bold") for title in (*titles, "")]]
    for copy in copies:
        cells: list[Styled] = [("unreachable", "bad")] + [""] * (len(titles) - 2)
        if copy.stored_bytes is not None:
            daily = size(copy.growth.daily_bytes) if copy.growth else ""
            cells = [size(copy.stored_bytes), f"{copy.snapshots:,}", daily]
        if price and copy.monthly_cost is not None:
            cells.append(_cost(copy.monthly_cost, price))
        rows.append([copy.name, *cells, (copy.url, "dim")])
    out.table(rows)
    if price:
        amount = _money(f"{price.amount:.12f}".rstrip("0").rstrip("."), price)
        out.line(f"The cost is at {amount} per {price.unit} and month, for storage alone.")
    for copy in copies:
        if copy.keeps_old_versions:
            out.remark(
                f"The bucket of {copy.name} keeps old versions of what is deleted. Those are not"
                " counted here, and your provider may charge for them."
            )


def _cost(amount: float, price: Price) -> str:
    is_tiny = 0 < amount < 0.01
    return f"under {_money('0.01', price)}" if is_tiny else _money(f"{amount:,.2f}", price)


def _money(amount: str, price: Price) -> str:
    currency = price.currency or ""
    return f"{amount} {currency}" if currency.isalpha() else currency + amount


def _bar(value: float, greatest: float) -> Styled:
    """Anything above nothing gets a cell. A stream that cannot encode a block gets plain marks."""
    mark = "█" if "█".encode(sys.stdout.encoding or "ascii", "ignore") else "#"
    return mark * math.ceil(BAR_CELLS * value / greatest) if value > 0 else "", "command"


def _sizes(numbers: Sequence[int]) -> list[str]:
    """Word the sizes so that they line up at their right ends."""
    texts = [size(number) for number in numbers]
    return [text.rjust(max(map(len, texts))) for text in texts]


def _show_growth(out: Output, name: str, growth: Growth, today: date) -> None:
    _heading(out, f"Growth of {name}", " (what each day added, and is still stored)")
    periods = _chart_periods(growth, today)
    greatest = max(period.added_bytes / period.days for period in periods)
    added = _sizes([period.added_bytes for period in periods])
    rows: list[list[Styled]] = []
    for period, text in zip(periods, added, strict=True):
        rate = period.added_bytes / period.days
        remark = f"{count(period.days, 'day')}, {size(rate)} a day" if period.days > 1 else ""
        days = f"{period.first_day} to " if period.days > 1 else ""
        rows.append([f"{days}{period.last_day}", text, _bar(rate, greatest), (remark, "dim")])
    out.table(rows, "  ")
    out.line(f"  The oldest snapshot, of {growth.since}, takes {size(growth.initial_bytes)}.")
    if any(period.days > 1 for period in periods):
        out.line("  Days whose snapshots have been deleted share a row.")


def _chart_periods(growth: Growth, today: date) -> list[Period]:
    """Choose the latest periods, oldest first. A day without a snapshot has added nothing."""
    by_end = {period.last_day: period for period in growth.periods}
    day, chosen = max([today, growth.since, *by_end]), list[Period]()
    while day >= growth.since and len(chosen) < CHART_ROWS:
        chosen.append(by_end.get(day) or Period(day, day, 0))
        day = chosen[-1].first_day - ONE_DAY
    return chosen[::-1]


def _show_shares(out: Output, pieces: Sequence[PieceUsage], shares: Shares) -> None:
    several = len({piece.profile for piece in pieces} - {None}) > 1
    lines = [
        (f"{p.profile}/{p.piece}" if several and p.profile else p.piece, p.stored_bytes, "")
        for p in pieces
    ]
    if len(lines) > MOST_PIECES + 1:
        rest = [stored_bytes for _, stored_bytes, _ in lines[MOST_PIECES:]]
        lines[MOST_PIECES:] = [(f"{len(rest)} more pieces", sum(rest), "")]
    lines += [
        ("History", shares.history_bytes, "changes, and versions that no snapshot has"),
        ("Safety snapshots", shares.safety_bytes, "what restores replaced"),
        ("Other homes", shares.other_homes_bytes, "see: ark homes"),
        ("Trash", shares.trash_bytes, "what only forgotten snapshots need"),
        ("Unneeded", shares.unneeded_bytes, "what no snapshot needs, and second copies"),
        ("Overhead", shares.overhead_bytes, "keys, records, indexes and padding"),
    ]
    lines = [line for line in lines if line[1]]
    numbers = [stored_bytes for _, stored_bytes, _ in lines]
    *texts, total = _sizes([*numbers, sum(numbers)])
    rows: list[list[Styled]] = [
        [name, text, f"{stored_bytes / sum(numbers):4.0%}", (remark, "dim")]
        for (name, stored_bytes, remark), text in zip(lines, texts, strict=True)
    ]
    out.table([*rows, [("Total", "bold"), total, "", ""]], "  ")


def _show_files(out: Output, title: str, files: Sequence[FileUsage]) -> None:
    if not (files := files[:MOST_FILES]):
        return
    _heading(out, title, " (as stored, with the versions that snapshots hold)")
    rows: list[list[Styled]] = []
    for file, stored in zip(files, _sizes([file.stored_bytes for file in files]), strict=True):
        now = f"now {size(file.size)}" if file.present else "only in older snapshots"
        rows.append([stored, count(file.versions, "version"), (now, "dim"), file.place])
    out.table(rows, "  ")


def _show_stored_indexes(out: Output, indexes: Sequence[StoredIndex]) -> None:
    if indexes:
        _heading(out, "Search indexes that are stored", " (any others are rebuilt at a restore)")
    for (place, reason), alike in grouped(indexes, lambda i: (i.place, i.reason)).items():
        names = ", ".join(each.index for each in alike)
        out.line(f"  {place} ({names}): {_WHY_STORED.get(reason, reason)}")


def _prune_sentences(prune: NextPrune) -> Iterator[str]:
    yield f"It frees about {size(prune.freed_bytes)}." if prune.freed_bytes else "It frees nothing."
    if prune.repacked_bytes:
        yield f"It copies {size(prune.repacked_bytes)} that is still needed into new packs."
    if prune.waiting_bytes:
        yield f"It leaves {size(prune.waiting_bytes)} of old packs for the next day's to delete."
    if prune.snapshots_forgotten:
        forgotten = count(prune.snapshots_forgotten, "snapshot")
        yield f"It puts {forgotten} in the trash, to be deleted after {span(TRASH_SECONDS)}."
    yield from prune.notes
