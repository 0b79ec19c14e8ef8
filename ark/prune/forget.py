"""Forgetting the snapshots that the user names, in one copy of the repository."""

from __future__ import annotations

import msgspec

from ark.history.chain import History
from ark.machine.copy import Copy
from ark.prune import trash
from ark.prune.deletion import Deleter, limits_of, refused
from ark.repository.ledger import Saved
from ark.store.base import Location


class Forgotten(msgspec.Struct):
    forgotten: list[str]  # ids
    deleted: list[str] = []
    notes: list[str] = []
    problems: list[str] = []


def forget(copy: Copy, history: History, chosen: list[Saved], *, skip_trash: bool) -> Forgotten:
    """With `skip_trash`, the snapshots are deleted at once, if the store allows that."""
    done = Forgotten([saved.snapshot.id for saved in chosen])
    for repository in dict.fromkeys(history.holder(saved.snapshot) for saved in chosen):
        ours = [saved for saved in chosen if history.holder(saved.snapshot) is repository]
        if fresh := [s for s in ours if skip_trash or s.kept or not s.forgets[-1].by_user]:
            trash.forget(repository, fresh, by_user=True, skip_trash=skip_trash)
        if not skip_trash:
            continue
        is_local = repository is history.local_safety
        location = Location(url=repository.store.url) if is_local else copy.location
        limits, deleter = limits_of(repository, location), Deleter(repository)
        if limits.deletes:
            going = trash.among(repository, (saved.snapshot.id for saved in ours))
            done.deleted += trash.drop(repository, going, deleter)
        if deleter.refused:
            limits = refused(location)
        if not limits.frees:
            told = done.notes if limits.declared else done.problems
            told.append(f"The store still has it: {limits.why}")
    if copy.name:
        done.notes.append(
            f"Only {copy.name} was changed. Every other repository keeps its own copy."
        )
    elif other := next(iter(copy.opener.config.settings.remotes), None):
        done.notes.append(f"Remotes keep their own copy. To forget there, add: --remote {other}")
    return done
