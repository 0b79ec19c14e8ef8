"""Applying a plan: stage, take the safety snapshot, then change the home under a journal."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark import disk
from ark.backup.run import BRAIN_WAIT_SECONDS
from ark.backup.safety import AtRisk, take_safety
from ark.content.scan import DAMAGED_SUFFIX
from ark.errors import Busy, LeftAlone, NoRepository, StoreError, Unsupported
from ark.grouping import grouped
from ark.hermes import layout
from ark.hermes.home import Home
from ark.hermes.instructions import Chats
from ark.history.chain import History
from ark.machine import homes
from ark.machine.homes import Identity
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.progress import SILENT, Progress
from ark.repository.crypto import MasterKey
from ark.repository.model import Problem, Snapshot, encode, folders_above
from ark.repository.records import Restored, Undone
from ark.repository.repo import Repository
from ark.repository.view import View
from ark.restore.apply import chat_databases, databases, journal, omissions
from ark.restore.apply.journal import Journal
from ark.restore.apply.staging import Builder, Ready, make_durable
from ark.restore.apply.steps import Stepper, chats_path, staged_path
from ark.restore.model import Put, Remove, RemoveChats, RemoveFolder, RestorePlan
from ark.text import from_os, to_os

_CANNOT_WRITE = (StoreError, NoRepository, Unsupported)
_APART_SECONDS = 0.001


class Applied(msgspec.Struct):
    safety: Snapshot | None = None
    problems: list[Problem] = []
    notes: list[str] = []


def apply(
    machine: Machine,
    history: History,
    plan: RestorePlan,
    progress: Progress = SILENT,
    ready: Ready | None = None,
) -> Applied:
    config, result = machine.config, Applied(problems=list(plan.problems))
    assert not plan.is_held
    if plan.is_empty and not plan.undoes:
        return result
    root, key = config.home.root, history.repository.key
    with config.home_lock("restore", 5):
        _finish(machine.opener)
        created = not root.exists()
        staging = disk.temporary_beside(root / "staging")
        entry = Journal(from_os(str(staging)), RestorePlan(plan.selector))
        journal.save(config, entry)
        try:
            root.parent.mkdir(parents=True, exist_ok=True)
            disk.private_folder(staging)
            _stage(config.home, history, plan, staging, result, progress, ready or {})
            with config.home_lock("brain", BRAIN_WAIT_SECONDS):
                progress.stage("Saving the present state")
                safety = _save_present(machine, history, plan, result, progress)
                result.safety = safety.snapshot
                entry.plan, entry.record = plan, _record(machine, history, plan, safety.snapshot)
                entry.is_local = safety.repository is machine.opener.local_safety(key)
                journal.save(config, entry)
                progress.stage("Restoring")
                _carry_out(machine.opener, entry, key, result, last_try=False)
        finally:
            if entry.record is None:
                disk.remove_tree(staging)
                journal.clear(config)
                if created:
                    with suppress(OSError):
                        root.rmdir()
    return result


def finish_interrupted(opener: Opener) -> Applied | None:
    """Finish a restore that was cut short, or clear away one that had not begun."""
    if journal.pending(opener.config):
        with suppress(Busy), opener.config.home_lock("restore", 0):  # If busy, it is still running.
            return _finish(opener)
    return None


def _finish(opener: Opener) -> Applied | None:
    entry = journal.load(opener.config)
    if entry is None:
        return None
    if entry.record is None:
        disk.remove_tree(Path(to_os(entry.staging)))
        journal.clear(opener.config)
        return None
    result = Applied()
    # With no staging folder, all was done but the record, or the home has gone again.
    if not Path(to_os(entry.staging)).is_dir():
        entry.plan = RestorePlan(entry.plan.selector)
    with opener.config.home_lock("brain", BRAIN_WAIT_SECONDS):
        _carry_out(opener, entry, None, result, last_try=True)
    return result


def _stage(
    home: Home,
    history: History,
    plan: RestorePlan,
    staging: Path,
    result: Applied,
    progress: Progress,
    ready: Ready,
) -> None:
    sources = [history.find(source.snapshot) for source in plan.sources]
    view = next((history.view(saved.snapshot) for saved in sources if saved), None)
    repository = view.repository if view else history.repository
    structure = view.structure if view else history.structure
    repository.chunks.unsaved |= plan.chunks
    builder, chats = Builder(repository, structure, ready=ready), Builder(repository, structure)
    from_databases = []
    for step in plan.steps():
        if isinstance(step, Put):
            builder.add(step.place, step.node, staged_path(staging, step.place))
        elif isinstance(step, Chats) and step.node.kind == "database":
            from_databases.append(step)
        elif isinstance(step, Chats):
            readable = replace(step.node, mode=0o600)
            chats.add(step.place, readable, chats_path(staging, step.node))
    builder.build(progress)
    if not plan.undoes:  # An undo puts back just what was there.
        for place, path in builder.databases().items():
            done = chat_databases.prepare(place, path, builder.files[str(path)], home.path(place))
            result.notes += done.notes
            result.problems += done.problems
    chats.build(progress)
    for excerpt, steps in grouped(from_databases, lambda s: chats_path(staging, s.node)).items():
        chats.excerpt(steps, Path(excerpt), progress)
    make_durable(staging, [*builder.files, *chats.files])
    result.problems += builder.problems + chats.problems
    broken = omissions.unstage_broken_units(plan, structure, staging, builder.failed)
    result.problems += [Problem(place, omissions.ONLY_WHOLE) for place in broken]
    omissions.leave_out(plan, builder.failed, only_replacing=True)


def _save_present(
    machine: Machine, history: History, plan: RestorePlan, result: Applied, progress: Progress
) -> View:
    config, home, key = machine.config, machine.config.home, history.repository.key
    at_risk = [step for step in plan.steps() if isinstance(step, Put | Remove) and step.expect]
    databases.require_none_open(plan, home)
    places = {step.place for step in at_risk}
    places.update(step.place for step in plan.steps() if isinstance(step, RemoveChats))
    places.update(place for edit in plan.edits.values() for place in (edit.place, edit.file))
    places.update(plan.folders)
    if not plan.undoes:  # for their modes; an undo's folders may still hold much that stays
        places.update(step.place for step in plan.steps() if isinstance(step, RemoveFolder))
    name, own = history.listed[0].snapshot.home_name, _own_identity(machine, history)
    identity = Identity(history.home, name, "", own.writer if own else config.home_tag)
    raw = {step.place for step in at_risk if step.unit and not step.over_database}
    # What SQLite reads through a log that is not the database's own lacks the main file's rows.
    logged = {s.place for s in at_risk if s.over_database and databases.has_log(home.path(s.place))}

    endangered = AtRisk(places, raw, logged, plan.pieces(), encode(plan))

    def take(repository: Repository) -> View:
        head = history.head if repository is history.repository else None
        return take_safety(config, repository, identity, head, endangered, progress)

    private = not config.settings.secrets and any(map(layout.is_secret, places))
    safety = None
    if not private:
        with suppress(*_CANNOT_WRITE):
            safety = take(_main(machine.opener, key))
    if safety is None:
        safety = take(machine.opener.make_local_safety(key))
        result.notes.append(f"The safety snapshot is on this machine, in {config.folder.data}.")

    doubtful = {p.place for p in safety.snapshot.problems if not p.saved_raw}
    doubtful.update(folder for place in list(doubtful) for folder in folders_above(place))

    def is_saved(place: str) -> bool:
        found = safety.node(place) or safety.node(place + DAMAGED_SUFFIX)
        return place not in doubtful and (bool(found) or not home.path(place).exists())

    # A -shm file is only an index, which SQLite makes again.
    unread = [s.place for s in at_risk if not (is_saved(s.place) or s.place.endswith("-shm"))]
    unread_edits = [edit for edit in plan.edits.values() if not is_saved(edit.file)]
    omissions.leave_out(plan, unread, only_replacing=False)
    for edit in unread_edits:
        del plan.edits[edit.place]
    result.problems += [
        Problem(place, "could not be read into the safety snapshot, so it was left alone.")
        for place in (*unread, *(edit.place for edit in unread_edits))
    ]
    changed = omissions.changed_since_the_plan(plan, home)
    omissions.leave_out(plan, changed, only_replacing=False)
    result.problems += [Problem(place, str(LeftAlone())) for place in changed]
    for step in plan.steps():
        if isinstance(step, Put | Remove) and step.over_database and step.expect:
            step.expect = databases.settle(home.path(step.place))
    return safety


def _main(opener: Opener, key: MasterKey | None) -> Repository:
    repository = opener.open()
    if key and repository.key.repository_id != key.repository_id:
        raise NoRepository("The main repository is another one.")
    return repository


def _own_identity(machine: Machine, history: History) -> Identity | None:
    """Return None where the restore fills this folder from another home's history."""
    identity = machine.identity()
    return identity if identity and identity.id == history.home else None


def _record(
    machine: Machine, history: History, plan: RestorePlan, safety: Snapshot
) -> Restored | Undone:
    # Filling another folder from this history mends nothing in the home that it belongs to.
    own, config = _own_identity(machine, history), machine.config
    after, sequence = (history.head.id, history.head.sequence) if history.head else ("", 0)
    if own:  # A backup may have come between the plan and now.
        runs = homes.runs(config.folder, own.id, history.repository.key.repository_id)
        after, sequence = max((after, sequence), (runs.head, runs.sequence), key=lambda row: row[1])
    changed = tuple(plan.changed) if own else ()
    # Only their times order the records that follow one snapshot, and the clock may have gone back.
    peers = (r.time + _APART_SECONDS for r in history.pending() if r.after == after)
    now = max([config.now(), *peers])
    if plan.undoes:
        return Undone(
            time=now,
            home=history.home,
            restore=plan.undoes,
            after=after,
            changed=changed,
            left=plan.left,
        )
    record = Restored(
        time=now,
        home=history.home,
        writer=safety.writer,
        selector=plan.selector,
        safety=safety.id,
        after=after,
        pieces=plan.pieces(),
        changed=changed,
        left=plan.left,
        sequence=sequence,
        is_revert=plan.is_revert,
    )
    if not own:
        return record
    return replace(
        record,
        closed=tuple(plan.closes),
        remaining=tuple(plan.remaining),
        reverted=tuple(plan.reverted),
        rejects=tuple(plan.rejects),
        admits=tuple(plan.admits),
    )


def _carry_out(
    opener: Opener, entry: Journal, key: MasterKey | None, result: Applied, *, last_try: bool
) -> None:
    staging = Path(to_os(entry.staging))
    stepper = Stepper(opener.config.home, staging, result.problems, result.notes)
    if last_try:
        stepper.sweep(entry.plan)
    stepper.change_files(entry.plan)
    stepper.change_chats(entry.plan)
    result.notes += chat_databases.expiry_warnings(opener.config.home, entry.plan)
    if stepper.worth_another_try and not last_try:
        result.notes.append("The next `ark` command tries the rest again.")
        return
    record = entry.record
    if isinstance(record, Restored) and result.problems:
        # The next backup sees what is back.
        record = entry.record = replace(record, closed=(), remaining=(), reverted=())
        journal.save(opener.config, entry)
    disk.remove_tree(staging)
    assert record
    if isinstance(record, Restored) or not result.problems:  # a partial undo can be run again
        key = key or _any_key(opener)
        try:
            holder = opener.make_local_safety(key) if entry.is_local else _main(opener, key)
            holder.put_record(record)
        except _CANNOT_WRITE:
            opener.make_local_safety(key).put_record(record)
        if any(identity.id == record.home for identity in homes.known(opener.folder)):
            # A backup that is waiting for the brain's lock listed the records before this one.
            with homes.edit_runs(opener.folder, record.home, key.repository_id) as runs:
                runs.restore = record.id
    journal.clear(opener.config)


def _any_key(opener: Opener) -> MasterKey:
    for remote in opener.config.copy_names:
        with suppress(*_CANNOT_WRITE):
            return opener.open(remote).key
    return opener.open().key
