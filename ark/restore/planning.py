"""From a request to a plan. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ark.backup.live import Live, look
from ark.errors import NotFound, Unreadable, UsageError
from ark.hermes import layout
from ark.hermes.home import DEFAULT_PROFILE, Home, folder_of, split_profile
from ark.hermes.kinds import KINDS
from ark.hermes.left_out import left_out_of
from ark.hermes.piece import Piece, parse_piece
from ark.hermes.rules import HomeRules, only
from ark.history.choose import choose_snapshot
from ark.history.items import require_profile
from ark.history.line import History
from ark.machine.machine import Machine
from ark.repository.model import Problem, Snapshot, join
from ark.restore import databases, items, loose
from ark.restore.closing import close
from ark.restore.draft import Draft, Pick
from ark.restore.plan import Plan
from ark.restore.sources import Chooser, require_covered
from ark.restore.spelling import Spellings, folded
from ark.restore.trees import TreePlanner
from ark.text import local_time, some


@dataclass(frozen=True)
class Request:
    piece: str = "all"
    snapshot: str | None = None
    exact: bool = False
    profile: str | None = None
    match: str | None = None
    credentials: bool = False  # replace live ones too, though `secrets` is not named
    pick: Pick | None = None  # shown the choices, returns those that are wanted


def plan_restore(machine: Machine, history: History, request: Request) -> Plan:
    piece = parse_piece(request.piece, machine.home, request.profile)
    machine.check_apart()
    if not history.versions and not request.snapshot:
        raise NotFound("There are no snapshots to restore from. Make one: ark backup")
    if request.match is not None and not request.match.strip():
        raise UsageError("--match needs some text to look for.")
    snapshot = choose_snapshot(history, request.snapshot).snapshot if request.snapshot else None
    if piece.what != "profile":
        require_profile(history, machine.home, piece)
    try:
        if piece.is_whole and not snapshot:
            history.view(history.head or history.versions[0]).children("")
        plan = _plan(machine, history, piece, request, snapshot)
    except Unreadable as error:
        if snapshot or not piece.is_whole or request.exact:
            raise
        snapshot = next((s for s in history.versions if _opens(history, s)), history.versions[0])
        plan = _plan(machine, history, piece, request, snapshot)
        why = f"Ark cannot tell what was lost, so it drew on snapshot {snapshot.id[:8]} alone."
        plan.problems.append(Problem("", f"{why} {error}"))
    databases.require_none_open(plan, machine.home)
    return plan


def _opens(history: History, snapshot: Snapshot) -> bool:
    try:
        history.view(snapshot).children("")
    except Unreadable:
        return False
    return True


def _plan(
    machine: Machine, history: History, piece: Piece, request: Request, snapshot: Snapshot | None
) -> Plan:
    draft = _start(machine, history, piece, request, snapshot)
    items.add_items(draft)
    loose.add_files(draft)
    items.start_blank_documents_whole(draft)
    items.add_advice(draft)
    close(draft)
    if unread := draft.choice.unread:
        what = f"The items of {some(list(unread))} cannot be read, so only whole files come back."
        draft.plan.problems.append(Problem("", f"{what} {next(iter(unread.values()))}"))
    return draft.plan


def _reads(piece: Piece) -> Callable[[str], bool]:
    """The live items that planning needs."""
    folder = folder_of(piece.profile or DEFAULT_PROFILE)
    if piece.is_whole:
        plugins = KINDS["plugins"].places
        return lambda place: (
            layout.leads_to_brain(place) or split_profile(place)[1].split("/")[0] in plugins
        )
    if piece.kind is None:
        return lambda place: False
    extra = ["config.yaml", *(["skills"] if piece.what == "cron" else [])]
    return only([join(folder, inner) for inner in (*piece.kind.places, *extra)])


def _start(
    machine: Machine, history: History, piece: Piece, request: Request, snapshot: Snapshot | None
) -> Draft:
    key, head = history.repository.key, history.view(history.head) if history.head else None
    live = look(machine, key, head, _reads(piece), check_chats=True, trust_stamps=not request.exact)
    # One item or file is replaced whole in any case, and may outlive its snapshots.
    exact = request.exact and (snapshot is not None or not _is_one_thing(history, piece))
    why = "as you asked"
    if exact and snapshot is None:
        snapshot = _last_good(history, live, piece)
        why = "the last before any loss"
    match = " ".join((request.match or "").split()).casefold()
    chooser = Chooser(history, live, piece, broad=bool(match or request.pick))
    source = history.view(snapshot) if snapshot else None
    if snapshot and exact:
        require_covered(snapshot, piece)
    if source and not source.node(folder_of(piece.profile or DEFAULT_PROFILE)):
        when = local_time(source.snapshot.time)
        raise NotFound(f"The snapshot of {when} has no profile named {piece.profile}.")
    choice = chooser.from_snapshot(snapshot, why) if snapshot else chooser.by_default()

    def is_protected(place: str, real: str) -> bool:
        if layout.is_secret(place) and piece.what not in ("secrets", "outside"):
            return not request.credentials
        return real.startswith("/") and (piece.is_whole or piece.what in ("media", "secrets"))

    plan, excluded = Plan(str(piece)), _exclusions(live, snapshot)
    trees = TreePlanner(live.rules, key, plan.edits, plan.problems, is_protected, excluded)
    return Draft(history, live, piece, choice, source, exact, match, request.pick, plan, trees)


def _last_good(history: History, live: Live, piece: Piece) -> Snapshot:
    chooser = Chooser(history, live, piece, broad=False)
    choice = chooser.by_default()
    if piece.what in loose.PIECES_OF_FILES:
        key = history.repository.key
        trial = TreePlanner(live.rules, key, {}, [], lambda *_: False, lambda *_: False)
        choice.files += loose.last_loss(history, trial, choice, piece, choice.files)
    return chooser.oldest_source()


def _is_one_thing(history: History, piece: Piece) -> bool:
    if piece.what == "file":
        views = map(history.view, history.versions)
        view = next((view for view in views if view.node(piece.name or "")), None)
        return view is None or loose.is_one_thing(view, piece)
    return bool(piece.kind and (piece.name or piece.kind.single))


def _exclusions(live: Live, snapshot: Snapshot | None) -> Callable[[str, bool], bool]:
    """What is excluded now or was then, or could not be read then, is never removed."""
    unread = {problem.place for problem in snapshot.problems} if snapshot else set()
    tests: list[Callable[[str, bool], bool]] = [live.rules.is_skipped]
    if snapshot:
        tests += [left_out_of(snapshot, live.home), _excluded_when_respelled(snapshot, live.home)]
    return lambda place, is_folder: place in unread or any(t(place, is_folder) for t in tests)


def _excluded_when_respelled(snapshot: Snapshot, home: Home) -> Callable[[str, bool], bool]:
    """Patterns respect case, so a folder may have been excluded under another of its spellings."""
    patterns = [folded(pattern) for pattern in snapshot.settings.get("exclude", ())]
    rules, spellings = HomeRules(home, exclude=patterns), Spellings(home)
    return lambda place, is_folder: (
        bool(patterns)
        and rules.skip(folded(place), is_folder) is layout.Why.EXCLUDED
        and spellings.folds(place)
    )
