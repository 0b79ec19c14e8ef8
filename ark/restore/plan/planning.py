"""Turning a request into a plan, by asking each part of the planning for its share."""

from __future__ import annotations

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from ark import debug
from ark.backup.live import Live
from ark.errors import NotFound, Unreadable, UsageError
from ark.hermes import brain, layout
from ark.hermes.home import Home, split_profile
from ark.hermes.kinds import KINDS
from ark.hermes.kinds.config import CONFIG
from ark.hermes.left_out import left_out_of
from ark.hermes.rules import HomeRules, only
from ark.hermes.selector import Selector, parse_selector
from ark.history.chain import History
from ark.history.choose import choose_snapshot
from ark.history.items import require_profile
from ark.machine.config import Config
from ark.repository.model import Problem, Snapshot, join
from ark.restore.apply import databases
from ark.restore.model import RestorePlan
from ark.restore.plan import effects, files, items
from ark.restore.plan.context import Context, Pick, Planned
from ark.restore.plan.file_sources import (
    PIECES_OF_FILES,
    FileSources,
    file_sources,
    is_one_thing,
    last_loss,
)
from ark.restore.plan.sources import Chooser, require_covered
from ark.restore.plan.spelling import Spellings, folded
from ark.restore.plan.tree_diff import TreePlanner
from ark.text import local_time, some


class Request(msgspec.Struct, frozen=True):
    selector: str = "all"
    snapshot: str | None = None
    exact: bool = False
    profile: str | None = None
    match: str | None = None
    credentials: bool = False  # replace live ones too, though `secrets` is not named
    pick: Pick | None = None  # shown the choices, returns those that are wanted


def plan_restore(config: Config, history: History, request: Request) -> RestorePlan:
    selector = parse_selector(request.selector, config.home, request.profile)
    config.check_apart()
    if not history.versions and not request.snapshot:
        raise NotFound("There are no snapshots to restore from. Make one: ark backup")
    if request.match is not None and not request.match.strip():
        raise UsageError("--match needs some text to look for.")
    snapshot = choose_snapshot(history, request.snapshot).snapshot if request.snapshot else None
    if selector.what != "profile":
        require_profile(history, config.home, selector)
    try:
        if selector.is_whole and not snapshot:
            history.require_openable(history.newest)
        plan = _plan(*_resolve(config, history, selector, request, snapshot))
    except Unreadable as error:
        if snapshot or not selector.is_whole or request.exact:
            raise
        snapshot = next((s for s in history.versions if _opens(history, s)), history.versions[0])
        plan = _plan(*_resolve(config, history, selector, request, snapshot))
        why = f"Ark cannot tell what was lost, so it drew on snapshot {snapshot.id[:8]} alone."
        plan.problems.append(Problem("", f"{why} {error}"))
    databases.require_none_open(plan, config.home)
    return plan


def _opens(history: History, snapshot: Snapshot) -> bool:
    try:
        history.require_openable(snapshot)
    except Unreadable:
        return False
    return True


def _plan(context: Context, trees: TreePlanner) -> RestorePlan:
    """Each part returns its share. `trees` only keeps two parts from claiming one place."""
    choice = context.choice
    merges, notes = items.merge_items(context, trees)
    parts, taken = [items.plan_items(context, trees, merges)], FileSources([], choice.why)
    older = list(choice.older)
    if files.takes_files(context):
        taken = file_sources(context, trees)
        parts.append(files.plan_files(context, trees, taken.views, parts[0].handled))
        older += [*taken.older, *files.unrelated_files(context)]
    planned = Planned.joined(parts)
    notes += [*planned.notes, *items.advice(context, trees, merges, planned.lines)]
    lines = [*planned.lines, *effects.deletion_markers(context.live.home, planned.lines)]
    notes += effects.last_notes(context, lines, trees.outside)
    edits = {place: items.with_saved_bytes(context, edit) for place, edit in trees.edits.items()}
    problems = [*planned.problems, *trees.problems]
    if unread := choice.unread:
        what = f"The items of {some(list(unread))} cannot be read, so only whole files come back."
        problems.append(Problem("", f"{what} {next(iter(unread.values()))}"))

    acting = (merge for found in merges.values() for merge in found if merge.action != "keep")
    used = {*planned.used, *(merge.wanted.snapshot for merge in acting if merge.wanted)}
    sources = [source for source in taken.why.values() if source.snapshot in used]
    if not sources and (context.source or edits or any(line.steps for line in lines)):
        sources = list(taken.why.values())[:1]
    unique_notes = list(dict.fromkeys(notes))
    plan = RestorePlan(str(context.selector), lines, edits, sources, unique_notes, older, problems)
    brought = effects.brought_by(merges, lines)
    debug.log("plan", sources=[s.snapshot for s in sources], lines=len(lines), exact=context.exact)
    return replace(
        plan,
        closes=effects.closed_alerts(context, plan, brought),
        changed=effects.changed_items(context, lines),
        left=taken.left | effects.left_by(context, plan, brought),
        folders=planned.folders,
    )


def _reads(selector: Selector) -> Callable[[str], bool]:
    """The live items that planning needs."""
    if selector.is_whole:
        others = only([inner for kind in KINDS.values() if not kind.brain for inner in kind.places])
        return lambda place: brain.leads_to_brain(place) or others(split_profile(place)[1])
    if selector.kind is None:
        return lambda place: False
    inner = (*selector.kind.places, *CONFIG.places, *selector.kind.also_reads)
    return only([join(selector.folder, place) for place in inner])


def _resolve(
    config: Config,
    history: History,
    selector: Selector,
    request: Request,
    snapshot: Snapshot | None,
) -> tuple[Context, TreePlanner]:
    key, head = history.repository.key, history.head_view()
    reads, trusting = _reads(selector), not request.exact
    live = Live(config, key, head, reads, check_chats=True, trust_stamps=trusting)
    # One item or file is replaced whole in any case, and may outlive its snapshots.
    exact = request.exact and (snapshot is not None or not _is_one_thing(history, selector))
    why = "as you asked"
    if exact and snapshot is None:
        snapshot = _last_good(history, live, selector)
        why = "the last before any loss"
    match = " ".join((request.match or "").split()).casefold()
    chooser = Chooser(history, live, selector, broad=bool(match or request.pick))
    source = history.view(snapshot) if snapshot else None
    if snapshot and exact:
        require_covered(snapshot, selector)
    if source and not source.node(selector.folder):
        when = local_time(source.snapshot.time)
        raise NotFound(f"The snapshot of {when} has no profile named {selector.profile}.")
    choice = chooser.from_snapshot(snapshot, why) if snapshot else chooser.by_default()

    def is_protected(place: str, real: str) -> bool:
        if layout.is_secret(place) and not (selector.is_credentials or selector.what == "outside"):
            return not request.credentials
        return real.startswith("/") and (
            selector.is_whole or selector.is_credentials or selector.what == "media"
        )

    trees = TreePlanner(live.rules, key, is_protected, _exclusions(live, snapshot))
    return Context(history, live, selector, choice, source, exact, match, request.pick), trees


def _last_good(history: History, live: Live, selector: Selector) -> Snapshot:
    chooser = Chooser(history, live, selector, broad=False)
    choice, more = chooser.by_default(), []
    if selector.what in PIECES_OF_FILES:
        trial = TreePlanner(live.rules, history.repository.key, lambda *_: False, lambda *_: False)
        more = last_loss(history, trial, selector, choice.files)
    return chooser.oldest_source(more)


def _is_one_thing(history: History, selector: Selector) -> bool:
    if selector.what == "file":
        views = map(history.view, history.versions)
        view = next((view for view in views if view.node(selector.name or "")), None)
        return view is None or is_one_thing(view, selector)
    return bool(selector.kind and (selector.name or selector.kind.single))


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
