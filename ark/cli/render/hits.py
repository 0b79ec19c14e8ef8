"""How the hits of a search look, and what is said of the search after them."""

from __future__ import annotations

import sys
from datetime import datetime

import msgspec

from ark.cli.render.output import Output
from ark.cli.render.snapshots import piece_title
from ark.hermes.kinds import KINDS
from ark.history.story import cause_in_words
from ark.repository.model import Cause, piece_key
from ark.search.coverage import Why
from ark.search.hits import Event, Hit, Trace
from ark.search.query import AREAS, Query
from ark.search.run import FindResult, Skipped
from ark.text import count, local_time, some

_SKIPPED: dict[Why, str] = {
    "binary": "the content of binary files ({}). Add --thorough.",
    "raw": "what is compressed or encoded in binary files ({}).",
    "credentials": "parts of credentials ({}). Without --reveal, only a whole key matches.",
    "older_database": "older versions of large databases ({}). Add --thorough.",
    "older_chats": "older versions of {}, for rows that were edited in place. Add --thorough.",
    "fork": "the history of the other installation that backs up this home ({}).",
    "other_home": "the repository's other homes ({}). Name one with --from.",
}


def _when(moment: datetime) -> str:
    return local_time(moment.timestamp())


def _event(event: Event) -> str:
    facts = event.by, event.action, event.profile, event.chat, event.tool
    cause = cause_in_words(msgspec.convert([fact or "" for fact in facts], Cause))
    return f"{_when(event.time)}, {'or before the first snapshot' if event.first else cause}"


def _show_trace(out: Output, trace: Trace) -> None:
    for words, event in (("Added:        ", trace.added), ("Removed:      ", trace.removed)):
        if event:
            out.line((f"  {words} ", "dim"), f"{_event(event)}  ", (event.change, "command"))
    if trace.taken_back:
        out.line(("  You took this text back, or one that it repeats or led to.", "warn"))


def show_hit(out: Output, hit: Hit) -> None:
    kind = KINDS.get(hit.piece)
    title = piece_title(piece_key(hit.profile or "", hit.piece))
    name = "" if kind and kind.named_by_text else f"  {hit.name}"
    facts = [] if hit.where == "text" else [hit.where]
    if hit.other_chats:
        facts = [f"{hit.where} of this and {count(hit.other_chats, 'other chat')}"]
    if kind and kind.folder_items:
        facts.append(hit.path)
    if hit.written:
        facts.append(f"written {_when(hit.written)}")
    if hit.live:
        facts.append(f"in the newest snapshot, of {_when(hit.time)}")
    else:
        facts.append(f"last held {_when(hit.time)}{', in the trash' if hit.trashed else ''}")
    out.line((title, "bold"), name, (f"  ({'; '.join(facts)})", "dim"))
    if hit.excerpt != hit.name or not name:
        out.line(f"  {hit.excerpt}")
    if hit.trace:
        _show_trace(out, hit.trace)
    is_there = hit.live and not hit.missing
    commands = {
        "Show it:      ": hit.show,
        "Undelete it:  " if hit.trashed else "Bring it back:": None if is_there else hit.command,
        "Take it out:  ": hit.revert,
    }
    for words, command in commands.items():
        if command:
            out.line((f"  {words} ", "dim"), (command, "command"))
    sys.stdout.flush()  # A pipe would otherwise hold the first hits back until the search ends.


def show_summary(out: Output, query: Query, result: FindResult) -> None:
    hits = count(len(result.matches), "hit")
    if result.matches:
        out.line()
    if result.more:
        out.line(f"Stopped after {hits}, and there are more. Raise --limit, or use --in or --name.")
        return
    out.line(f"{hits}." if result.matches else "No hits.", " ", _searched(query, result))
    for skipped in result.not_searched:
        out.line(("Not searched: ", "warn"), _skipped(skipped))
    if not result.complete:
        out.line(("Not searched: ", "bad"), "what could not be read. Run: ark verify")
    if result.matches and query.text:
        out.line(("To remove a text from every backup, use `ark erase --text`.", "dim"))


def _searched(query: Query, result: FindResult) -> str:
    searched = result.searched
    things = {
        "brain": f"the brain ({count(searched.items, 'version')} of items)",
        "chats": count(searched.chats, "chat"),
        "files": f"files ({count(searched.files, 'version')})",
    }
    what = ", ".join(things[area] for area in AREAS if area in query.areas)
    if query.name:
        only = "" if {"brain", "files"} <= {*query.areas} else f" with --in {query.areas[0]}"
        what = f"files ({count(searched.files, 'version')}) of that name" if query.text else "names"
        what += only
    whose = f" of the profile {query.profile}" if query.profile else ""
    history = "" if query.areas == ("files",) else " and the history"
    return f"Searched {what}{whose} in {count(searched.snapshots, 'snapshot')}{history}."


def _skipped(skipped: Skipped) -> str:
    return _SKIPPED[skipped.why].format(some(skipped.names, 2))
