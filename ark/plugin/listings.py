"""The numbered lists of /ark log and /ark find, a phone's screen at a time."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from .choices import Choice, Choices
from .kinds import those_with
from .profile import Profile
from .queries import own, shown_lines
from .replies import MOST_ROWS, SIGNS, item_in_words
from .runner import Json
from .sanitize import ago, count, for_chat

PAGE_CHARACTERS = 800
_DAMAGED = "⚠ Part of the backups cannot be read, so this may lack something. Send /ark verify."
_ACTIONS = {"curator": "the curator", "pruning": "pruning old chats"}


class Row(NamedTuple):
    heading: str  # Rows that follow each other share it.
    text: str
    choice: Choice | None


class Listing(NamedTuple):
    rows: list[Row]
    hint: str  # what a number is good for
    end: list[str]  # the lines after the last row
    is_complete: bool


def page(listing: Listing, choices: Choices) -> tuple[str, Listing | None]:
    """Word the first rows, and return the rest."""
    rows, room = list[Row](), PAGE_CHARACTERS
    for row in listing.rows[:MOST_ROWS]:
        room -= len(row.heading + row.text)
        if rows and room < 0:
            break
        rows.append(row)
    numbers = choices.number([row.choice for row in rows if row.choice])
    lines = []
    for heading, group in groupby(rows, lambda row: row.heading):
        lines += [heading] if heading else []
        # Not "7.", because a chat that renders Markdown would number such a list anew.
        lines += [f"[{numbers[r.choice]}] {r.text}" if r.choice else f"• {r.text}" for r in group]
    rest = listing.rows[len(rows) :]
    lines += [f"{len(rest)} more: /ark more"] if rest else listing.end
    lines += [] if listing.is_complete else [_DAMAGED]
    lines += [listing.hint] if numbers else []
    if any(choice.chat for choice in numbers):
        lines.append("For all that its chat changed: /ark revert chat NUMBER")
    return "\n".join(lines), listing._replace(rows=rest) if rest else None


def _cause(cause: Json, profile: Profile) -> str:
    if cause["by"] == "agent":
        if cause["profile"] not in (None, profile.name):
            return "by another profile's agent"
        return f"by the agent ({for_chat(cause['tool'], 24)})" if cause["tool"] else "by the agent"
    who = {"hermes": "by Hermes", "ark": "by Ark"}.get(cause["by"], "cause unknown")
    action = _ACTIONS.get(cause["action"], cause["action"])
    return f"{who} ({for_chat(action)})" if action else who


def _revert(change_id: str, cause: Json, profile: Profile) -> Choice:
    chat = cause["chat"] if cause["profile"] == profile.name else None
    return Choice("revert", (change_id,), chat or "")


def of_log(answer: Json, profile: Profile) -> Listing:
    rows = []
    for version in answer["versions"]:
        changes = filter(_is_worth_a_row, own(version["changes"], profile))
        # A change to plain files has a row for each file.
        for change_id, group in groupby(changes, lambda change: change["id"]):
            change, *others = group
            text = f"{SIGNS.get(change['change'], '~')} {item_in_words(change)}"
            text += f" and {len(others)} more" if others else ""
            if change.get("reverted"):
                text += " (taken back)"
            elif change["level"] == "alert":
                text += " ⚠"
            if change["change"] == "changed":
                text += "".join(f"\n    {for_chat(line)}" for line in _one_of_each_sign(change))
            heading = f"{ago(version['time']).capitalize()}, {_cause(change['cause'], profile)}:"
            rows.append(Row(heading, text, _revert(change_id, change["cause"], profile)))
    end = [] if rows else ["No changes were found, as of the newest backup."]
    if answer["more"]:
        end.append("There are older changes. Try /ark log memory, or /ark find WORDS.")
    return Listing(rows, "To take one back: /ark revert NUMBER", end, answer["complete"])


def _is_worth_a_row(change: Json) -> bool:
    """The first backup changed nothing. Chats and files grow all day, so only losses count."""
    if not change["id"] or change.get("parent", "") is None:
        return False
    is_deleted_chat = change["piece"] == "sessions" and change["change"] == "removed"
    return change["piece"] not in ("sessions", "files") or is_deleted_chat or bool(change["level"])


def _one_of_each_sign(change: Json) -> list[str]:
    lines = [line for line in shown_lines(change) if line[1:].strip()]
    firsts = (next((line for line in lines if line[0] == sign), "") for sign in "-+")
    return list(filter(None, firsts))


def of_hits(answer: Json, profile: Profile) -> Listing:
    rows = [_hit(hit, profile) for hit in answer["matches"]]
    pieces = ", ".join(those_with("shows_lines"))
    end = [
        f"Ark stopped at {count(len(rows), 'hit')}. Give more words to see the others."
        if answer["more"]
        else f"Searched the backups of this profile's {pieces} and chats."
    ]
    hint = "To bring back what is gone, or take out what was added: /ark revert NUMBER"
    return Listing(rows, hint, end if rows else ["Nothing was found.", *end], answer["complete"])


def _hit(hit: Json, profile: Profile) -> Row:
    added, removed = hit["trace"]["added"], hit["trace"]["removed"]
    choice, facts = None, []
    if hit["chat"]:
        when = f", {ago(hit['written'])}" if hit["written"] else ""
        facts += [f"{for_chat(hit['where'])}{when}", *([] if hit["live"] else ["now gone"])]
        # The newest backup may have a chat that was deleted since, so each can be chosen.
        choice = Choice("restore", (f"session:{hit['chat']}", hit["snapshot"]))
        choice = Choice("revert", (hit["change"],)) if hit["change"] else choice
    elif not hit["live"]:
        facts.append(f"went {ago(removed['time'])}" if removed else "gone")
        choice = removed and _revert(removed["change"], removed, profile)
    # The first backup added whole files, which is too much to take out for some words in them.
    elif added and (hit["piece"] == "memory" or not added["first"]):
        when = f"added {ago(added['time'])}, {_cause(added, profile)}"
        facts.append("there since the first backup" if added["first"] else when)
        choice = _revert(added["change"], added, profile)
    if hit["trace"]["taken_back"]:
        facts.append("you took this back" if not hit["chat"] else "you took back what it taught")
        choice = choice if hit["live"] or hit["chat"] else None
    is_its_name = hit["piece"] == "memory"
    text = item_in_words(hit | {"name": hit["excerpt"]} if is_its_name else hit, 100)
    text += "" if is_its_name else f"\n    “{for_chat(hit['excerpt'], 110)}”"
    text += f"\n    ({'; '.join(facts)})" if facts else ""
    return Row("", text, None if hit["trashed"] else choice)
