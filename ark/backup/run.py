"""A backup or checkpoint of one home."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from ark import debug
from ark.backup import changes, coverage, former_databases
from ark.backup.capture import Capture
from ark.backup.inventory import Inventory
from ark.backup.large_files import LargeFile, new_large_files
from ark.backup.reader import rules_for
from ark.backup.stamp_cache import StampCache
from ark.errors import ArkError, Damaged, ErasedMeanwhile, UsageError
from ark.hermes import brain, chat_digest
from ark.hermes.home import split_profile
from ark.hermes.kinds import document_at
from ark.hermes.kinds.skills import SKILLS
from ark.history.alerts import open_notices
from ark.history.calls import Calls, calls_under_way
from ark.history.causes import Witness
from ark.history.chain import History
from ark.history.choose import history_of
from ark.machine import first_use, homes
from ark.machine.machine import Machine
from ark.progress import SILENT, Progress
from ark.repository.commit import record_bad_chunks, secure, secure_baseline, secure_history
from ark.repository.crypto import fresh_id
from ark.repository.model import Alert, Problem, Snapshot, folders_above
from ark.repository.records import Label
from ark.repository.repo import Repository
from ark.repository.writer import ChunkWriter
from ark.text import DAY, inert, local_time

MAX_LABEL_CHARACTERS = 200
BRAIN_WAIT_SECONDS = 600
BACKUP_WAIT_SECONDS = DAY / 4
COMMAND_FAILED = "The before_backup command failed, so what it writes may be old or incomplete."


class BackupOptions(msgspec.Struct, frozen=True):
    checkpoint: bool = False
    label: str | None = None
    by_agent: bool = False
    time: float | None = None
    skip_command: bool = False  # Do not run `before_backup`.


FULL = BackupOptions()


class BackedUp(msgspec.Struct):
    snapshot: Snapshot
    unchanged: bool
    alerts: list[Alert]  # all that are open
    new_alerts: list[Alert]
    notices: list[Alert]
    problems: list[Problem]
    warnings: list[str] = []
    large_files: list[LargeFile] = []
    stored_bytes: int = 0


def check_label(label: str | None) -> None:
    if label is None:
        return
    if not label.strip() or len(label) > MAX_LABEL_CHARACTERS or inert(label) != label:
        raise UsageError(f"A label is one line of 1 to {MAX_LABEL_CHARACTERS} characters.")
    if label.strip().lower().partition("~")[0] == "latest":
        raise UsageError(f'"{label}" already means the newest snapshot. Choose another label.')


def backup(
    machine: Machine, options: BackupOptions = FULL, progress: Progress = SILENT
) -> BackedUp:
    check_label(options.label)
    if options.time is not None and not 0 < options.time <= machine.config.now() + 1:
        raise UsageError("A snapshot cannot be dated in the future, or before 1970.")
    try:
        machine.config.home.require()
        # What `before_backup` wrote must stay as it is until this backup has read it.
        with ExitStack() as stack:
            if machine.config.settings.before_backup and not options.checkpoint:
                stack.enter_context(machine.config.home_lock("dump", BACKUP_WAIT_SECONDS))
            return _backup(machine, options, progress)
    except (ArkError, OSError) as error:
        with suppress(ArkError, OSError):
            _note_failure(machine, error)
        raise


def _backup(machine: Machine, options: BackupOptions, progress: Progress) -> BackedUp:
    repository = first_use.open_for_backup(machine)
    identity = first_use.register(machine, repository)
    stored_before = repository.stored_bytes
    skips_command = options.checkpoint or options.skip_command
    problems = [] if skips_command else _run_command(machine, repository, identity, progress)
    attempt = partial(_BackupRun, machine, repository, identity, options, progress)
    try:
        outcome = attempt().run(options.checkpoint)
    except ErasedMeanwhile:
        repository.catch_up()
        outcome = attempt().run(options.checkpoint)
    except Damaged:
        # Something that this run counted on is gone from the repository. Now that this is known,
        # reading the whole home stores it again, or leaves it out and says so.
        record_bad_chunks(repository)
        repository.catch_up()
        outcome = attempt(after_damage=True).run(checkpoint=False)
    record_bad_chunks(repository)
    if options.label:
        label, by_agent = options.label.strip(), options.by_agent
        repository.put_record(Label(snapshot=outcome.snapshot.id, label=label, by_agent=by_agent))
    outcome.stored_bytes = repository.stored_bytes - stored_before
    outcome.problems += [
        Problem("", f"{name} in the repository cannot be read. Run: ark verify")
        for name in repository.unreadable
    ]
    outcome.problems += [Problem("", each) for each in (*problems, *machine.keeper.troubles())]
    outcome.warnings += [*machine.news, *filter(None, [machine.keeper.deletion()])]
    changed, alerts = not outcome.unchanged, len(outcome.alerts)
    debug.log("backup", snapshot=outcome.snapshot.id, changed=changed, alerts=alerts)
    return outcome


def _run_command(
    machine: Machine, repository: Repository, identity: homes.Identity, progress: Progress
) -> list[str]:
    """Run `before_backup`. Its failure is a problem of this backup, which goes on."""
    config = machine.config
    if not config.settings.before_backup:
        return []
    from ark.backup.before_backup import run_before_backup

    # A checkpoint that meets damage reads the whole home, and must not find a half-written dump.
    with config.home_lock("backup", BACKUP_WAIT_SECONDS):
        error = run_before_backup(config, progress)
    with homes.edit_runs(config.folder, identity.id, repository.key.repository_id) as runs:
        runs.command_failing_since = (runs.command_failing_since or config.now()) if error else 0.0
        runs.command_error = inert(error)
    return [f"{COMMAND_FAILED} {error}"] if error else []


def _note_failure(machine: Machine, error: Exception) -> None:
    identity = machine.identity()
    repository_id = machine.opener.known_id()
    if identity and repository_id:
        with homes.edit_runs(machine.config.folder, identity.id, repository_id) as runs:
            runs.error, runs.failures = inert(str(error)), runs.failures + 1


def _is_skills(place: str) -> bool:
    return split_profile(place)[1] in SKILLS.places


class _BackupRun(msgspec.Struct, dict=True):
    machine: Machine
    repository: Repository
    identity: homes.Identity
    options: BackupOptions
    progress: Progress
    after_damage: bool = False

    def __post_init__(self) -> None:
        self.config = self.machine.config
        self.where = self.config.folder, self.identity.id, self.repository.key.repository_id
        self.started = self.options.time or self.repository.now()

    def run(self, checkpoint: bool) -> BackedUp:
        with ExitStack() as stack:
            lock = ("brain", BRAIN_WAIT_SECONDS) if checkpoint else ("backup", BACKUP_WAIT_SECONDS)
            stack.enter_context(self.config.home_lock(*lock))
            if not checkpoint:  # This comes before the read, so that it never vouches for more.
                self.chats = chat_digest.take(rules_for(self.config), homes.runs(*self.where).chats)
            writer = stack.enter_context(ChunkWriter(self.repository))
            history = self._history()
            parent, self.seen = history.head, {record.id for record in history.pending()}
            capture = Capture(self.config, writer, rules_for(self.config), parent, self.progress)
            capture.scanner.is_accepted = partial(former_databases.is_accepted_as_file, history)
            stamps, scanner = StampCache(self.repository, self.config.home), capture.scanner
            if not checkpoint:
                scanner.trust(stamps.load("rest"))
            scanner.trust(known := stamps.load("brain"))

            size = parent and not checkpoint and parent.size
            self.progress.stage("Reading the home", size or None)
            if not checkpoint:
                # The brain is read again under the lock, so the skills wait, unless they are new.
                capture.read_home(lambda place: not (known.files and parent and _is_skills(place)))
                capture.read_outside(everything=True)
                writer.flush_data()
                scanner.trust(rest := scanner.take_seen())
                stack.enter_context(self.config.home_lock("brain", BRAIN_WAIT_SECONDS))
            history = self._history()
            history.structure = capture.structure
            if history.head and history.head != parent:
                capture.parent = history.view(history.head)
            calls = calls_under_way(self.config)
            capture.read_home(brain.leads_to_brain)
            capture.read_outside(everything=False)

            self.progress.stage("Saving the snapshot")
            outcome = self._finish(capture, history, calls, checkpoint)
            stamps.save("brain", scanner.take_seen())
            if not checkpoint:
                stamps.save("rest", rest)
            return outcome

    def _history(self) -> History:
        """Read the history afresh, since another run may have committed after the listing."""
        repository, identity = self.repository, self.identity
        runs = homes.runs(*self.where)
        if runs.erase and all(r.id != runs.erase for r in repository.records.values()):
            repository.refresh("records")
        repository.check_no_new_erase()
        ours = [runs.head, *runs.attempted] if runs.head else runs.attempted
        if not all(snapshot_id in repository.ledger.saved for snapshot_id in ours):
            repository.refresh("snapshots", "records", "packs")
        elif runs.restore and all(r.id != runs.restore for r in repository.records.values()):
            repository.refresh("records", "snapshots", "packs")
        history = history_of(self.machine.opener, repository, identity)
        last, head = history.find(runs.head), history.head
        if last and last.kept and head and head.id not in ours and head.sequence >= runs.sequence:
            if head.writer == identity.writer == last.snapshot.writer:
                homes.change_writer(self.config.folder, identity)
            if head.writer == identity.adopted == last.snapshot.writer:
                local = history.local_safety
                return History(repository, identity.id, local_safety=local, head=last.snapshot)
        return history

    def _finish(
        self, capture: Capture, history: History, calls: Calls, checkpoint: bool
    ) -> BackedUp:
        repository, parent = self.repository, history.head
        inventory, findings = capture.inventory(), capture.scanner.findings
        open_before = history.open_alerts()
        version = parent.hermes if parent else ""
        witness = Witness(self.config, history.head_view() or inventory, inventory, version, calls)
        snapshot, is_news = self._describe(capture, inventory, history, witness, checkpoint)
        unchanged = bool(parent) and not is_news
        unchanged = unchanged and _is_same(capture, inventory, snapshot, open_before)
        if parent and unchanged:
            needs = capture.store(parent)
            if not all(map(repository.has, needs.chunks)):
                secure(repository, needs.chunks)
            secure_baseline(repository, [parent], needs.chunks, needs.baseline)
            secure_history(repository, [parent])
        else:
            with homes.edit_runs(*self.where) as runs:
                runs.attempted = [*runs.attempted[-20:], snapshot.id]
            if parent and witness.updated:
                label = f"before Hermes {witness.version}"
                repository.put_record(Label(snapshot=parent.id, label=label))
            snapshot = capture.commit(snapshot)
        witness.settle()

        saved = parent if parent and unchanged else snapshot
        problems, warnings = list(dict.fromkeys(findings.problems)), inventory.warnings()
        with homes.edit_runs(*self.where) as runs:
            runs.head, runs.sequence, runs.attempted = saved.id, saved.sequence, []
            runs.restore = runs.erase = ""
            runs.checked_at, runs.problems = self.repository.now(), list(snapshot.problems)
            runs.not_merged = inventory.not_merged()
            runs.alerts = [alert.id for alert in snapshot.alerts]
            if checkpoint:
                runs.skipped |= coverage.skipped(findings)
                runs.excluded = sorted({*(runs.excluded or ()), *coverage.excluded(findings)})
            else:
                runs.read_at, runs.error, runs.failures = self.started, "", 0
                runs.chats = self.chats
                runs.regular_at = runs.regular_at if self.options.skip_command else self.started
                runs.skipped = coverage.skipped(findings)
                runs.excluded = coverage.excluded(findings)
                runs.not_covered = coverage.not_covered(self.config.home, findings, inventory)
        ours = History(repository, saved.home, saved.writer, local_safety=history.local_safety)
        warnings += [
            f"This home has forked: {tip.host} also backs it up, last at {local_time(tip.time)}."
            " Each side keeps its own history, and nothing is lost. See: ark status"
            for tip in ours.forks
        ]
        known = {alert.id for alert in open_before}
        new = [alert for alert in snapshot.alerts if alert.id not in known]
        ours.structure = capture.structure
        alerts, large = list(snapshot.alerts), new_large_files(capture.structure, parent, saved)
        notices = open_notices(ours)
        return BackedUp(saved, unchanged, alerts, new, notices, problems, warnings, large)

    def _describe(
        self,
        capture: Capture,
        inventory: Inventory,
        history: History,
        witness: Witness,
        checkpoint: bool,
    ) -> tuple[Snapshot, bool]:
        """Also return whether the history has gained or lost anything."""
        parent, findings = history.head, capture.scanner.findings
        now = self.options.time or self.repository.now()

        def was_read(place: str) -> bool:
            return not checkpoint or capture.rules.is_brain(place) or brain.leads_to_brain(place)

        every = (saved.snapshot for saved in self.repository.ledger.saved.values())
        sequences = [each.sequence for each in every if each.writer == self.identity.writer]
        sequence = 1 + max([parent.sequence if parent else 0, *sequences])
        stamp = changes.Stamp(fresh_id(8), sequence, now, checkpoint)
        recorded = changes.record(
            capture, inventory, history, witness, stamp, after_damage=self.after_damage
        )
        findings.problems = former_databases.with_advice(
            findings.problems, findings.foreign, recorded.alerts
        )

        carried, problems = {}, list(findings.problems)
        if parent:
            carried = {place: at for place, at in parent.carried.items() if not was_read(place)}
            for place in findings.unread:
                around = *folders_above(place), place
                earlier = (parent.carried[other] for other in around if other in parent.carried)
                read_at = parent.time if brain.is_brain(place) else parent.read_at
                carried[place] = min(earlier, default=read_at)
            problems += [p for p in parent.problems if p.place and not was_read(p.place)]
        ancestry = parent.ancestry | {parent.writer: parent.sequence} if parent else {}
        ancestry.pop(self.identity.writer, None)
        snapshot = capture.describe(
            inventory,
            self.identity,
            time=now,
            kind="checkpoint" if checkpoint else "backup",
            parent=parent.id if parent else "",
            id=stamp.id,
            sequence=sequence,
            ancestry=ancestry,
            history=recorded.history,
            renames=recorded.renames,
            unseen=tuple(r.id for r in history.pending() if checkpoint or r.id not in self.seen),
            rows=recorded.rows,
            hermes=witness.version,
            alerts=recorded.alerts,
            scope=(parent.scope if parent else _brain_scope(inventory)) if checkpoint else None,
            skipped=_skipped(capture, parent if checkpoint else None),
            read_at=(parent.read_at if parent else 0.0) if checkpoint else self.started,
            carried=carried,
            problems=tuple(dict.fromkeys(problems)),
            damaged=bool(findings.damaged) or bool(checkpoint and parent and parent.damaged),
        )
        still_empty = bool(parent and parent.emptied) and not snapshot.populated
        return replace(snapshot, emptied=recorded.emptied or still_empty), recorded.is_news


def _skipped(capture: Capture, carried_from: Snapshot | None) -> tuple[str, ...] | None:
    """A checkpoint carries most of its parent, and with that what its parent skipped."""
    if carried_from and carried_from.skipped is None:
        return None
    earlier = carried_from.skipped if carried_from else None
    unread = (place for place in earlier or () if not capture.rules.is_brain(place))
    return tuple(sorted({*unread, *capture.rules.skips.marked()}))


def _brain_scope(inventory: Inventory) -> tuple[str, ...]:
    folders = ["", *(f"profiles/{name}/" for name in inventory.profiles()[1:])]
    return tuple(folder + place for folder in folders for place in brain.BRAIN)


def _is_same(
    capture: Capture, inventory: Inventory, new: Snapshot, open_before: list[Alert]
) -> bool:
    """Whether a new snapshot would tell nothing that its parent does not."""
    assert capture.parent
    old = capture.parent.snapshot
    fields = "writer path scope settings hermes problems".split()
    if any(getattr(old, name) != getattr(new, name) for name in fields):
        return False
    if list(new.alerts) != open_before or old.manifest != new.manifest:
        return False
    if new.kind != "checkpoint":
        return old.roots == new.roots
    try:  # The manifest has shown that no item changed, so a file with counters says nothing new.
        documents = (document_at(place) for place, _, _ in capture.parent.changed_places(inventory))
        return all(document and document.has_counters for document in documents)
    except Damaged:
        return False
