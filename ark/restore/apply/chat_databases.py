"""Making a whole state.db fit for Hermes to start on, before it moves into the home."""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ark import disk
from ark.content import sqlite
from ark.content.extract import set_metadata
from ark.content.trigrams import AtNul
from ark.hermes import chat_expiry, chat_runtime
from ark.hermes.chat_index import ChatIndexes, end_backfill, trigram_indexes
from ark.hermes.chat_rows import highest_message_id, look_at
from ark.hermes.home import Home, folder_of, split_profile
from ark.hermes.layout import STATE_DB
from ark.repository.model import Node, Problem, join, show, within
from ark.restore.apply.staging import is_of_the_disk
from ark.restore.model import Put, RestorePlan
from ark.text import count


class Prepared(NamedTuple):
    notes: list[str]
    problems: list[Problem]


def prepare(place: str, staged: Path, node: Node, live: Path | None = None) -> Prepared:
    """Cancel waiting prompts, and suit the trigram index to the SQLite that will open it.

    `live` is the database that it will replace. One that needs no change stays byte for byte
    as it was saved, and so does any file but a state.db.
    """
    done = notes, problems = Prepared([], [])
    if node.kind != "database" or split_profile(place)[1] != STATE_DB:
        return done
    staged.chmod(0o600)
    try:
        with (
            sqlite.keeping_last_writer(staged) as last_writer,
            closing(sqlite.connect(staged, "rw")) as saved,
        ):
            if waiting := chat_runtime.count_waiting(saved):
                chat_runtime.cancel_waiting(saved)
                notes.append(
                    f"Cancelled {count(waiting, 'prompt')} that {show(place)} had waiting when it"
                    " was saved, so that none runs late."
                )
            if "messages_fts" in node.rebuild:
                end_backfill(saved)
            rule = _new_rule(live, saved, last_writer) if live else None
            for index in trigram_indexes(saved):
                if index.has_own_rows or rule:
                    index.index_all_as(rule, keep_nul=False)
    except sqlite3.Error as error:
        if is_of_the_disk(error):
            raise
        why = f"comes back as it was saved, but Ark could not prepare it for Hermes: {error}."
        problems.append(Problem(place, f"{why} Any prompt that was waiting in it may still run."))
    set_metadata(str(staged), node)
    return done


def _new_rule(live_path: Path, saved: sqlite3.Connection, last_writer: int) -> AtNul | None:
    """Return the rule of Hermes's SQLite, if the live database shows that it has another now.

    A header alone shows that only in a database that Hermes has made anew. In the same database it
    may name the program that did the harm.
    """
    before = AtNul.of_version(ChatIndexes(saved, last_writer).hermes_version)
    with suppress(OSError, sqlite3.Error):
        live_writer = sqlite.last_writer_of(live_path)
        with closing(look_at(live_path)) as live:
            indexes = ChatIndexes(live, live_writer)
            if sqlite.columns(live, "messages"):
                if (now := AtNul.of_version(indexes.hermes_version)) is not before:
                    is_new = highest_message_id(live) < highest_message_id(saved)
                    return indexes.shown_rule() or (now if is_new else None)
    return None


def expiry_warnings(home: Home, plan: RestorePlan) -> list[str]:
    """A whole database comes back with the pins that it had, so say what Hermes will prune."""
    puts, warnings = [step.place for step in plan.steps() if isinstance(step, Put)], []
    for profile in home.profiles() if puts and not plan.undoes else ():
        place = join(folder_of(profile), STATE_DB)
        if not any(within(place, put) for put in puts):
            continue
        config = home.path(join(folder_of(profile), "config.yaml"))
        if (expiry := chat_expiry.expiry_in(disk.read_or_empty(config))) is None:
            continue
        with suppress(OSError, sqlite3.Error), closing(look_at(home.path(place))) as live:
            if idle := len(chat_expiry.idle_chats(live, expiry.days)):
                prunes = expiry.is_explicit or "pinned" in sqlite.columns(live, "sessions")
                warnings.append(
                    f"{show(place)} has {count(idle, 'chat')} idle for over {expiry.days} days,"
                    f" which {'Hermes' if prunes else 'a Hermes after 0.19'} deletes when it"
                    f" starts. To prevent that, first run: {chat_expiry.switch_off(profile)}"
                )
    return warnings
