"""Turning a request into a plan, by asking each part of the planning for its share."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ark import debug
from ark.backup.live import Live
from ark.errors import NotFound, Unreadable, UsageError
from ark.hermes import brain, layout
from ark.hermes.home import Home, split_profile
from ark.hermes.kinds import KINDS, PROFILES
from ark.hermes.kinds.config import CONFIG
from ark.hermes.left_out import left_out_of
from ark.hermes.rules import HomeRules, only
from ark.hermes.selector import Selector, parse_selector
from ark.history.browse import with_matches
from ark.history.chain import History
from ark.history.choose import choose_snapshot
from ark.history.items import require_profile
from ark.machine.config import Config
from ark.repository.model import Problem, Snapshot, join
from ark.restore.apply import databases
from ark.restore.model import Put, RestorePlan
from ark.restore.plan import effects, files, items, profiles, screening
from ark.restore.plan.by_default import Chooser
from ark.restore.plan.choice import Choice, pieces_in
from ark.restore.plan.context import Context, Planned
from ark.restore.plan.file_sources import (
    PIECES_OF_FILES,
    FileSources,
    file_sources,
    is_one_thing,
    last_loss,
)
from ark.restore.plan.from_snapshot import from_snapshot, merge_inside, require_covered
from ark.restore.plan.parts import Pick
from ark.restore.plan.spelling import Spellings, folded
from ark.restore.plan.tree_diff import TreePlanner
from ark.restore.plan.workbench import Workbench, changed_meanwhile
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
    folded_match(request.match)
    snapshot = choose_snapshot(history, request.snapshot).snapshot if request.snapshot else None
    if selector.what != "profile":
        require_profile(history, config.home, selector)
    selector = with_matches(history, config.home, selector, request.snapshot)
    if selector.matches and request.exact:
        raise UsageError("--exact takes no glob. Name the folder, or leave --exact out.")
    try:
        if selector.is_whole and not snapshot:
            history.require_openable(history.newest)
        plan = _plan(config, history, selector, request, snapshot)
    except Unreadable as error:
        if snapshot or not selector.is_whole or request.exact:
            raise
        snapshot = next((s for s in history.versions if _opens(history, s)), history.versions[0])
        plan = _plan(config, history, selector, request, snapshot)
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


def folded_match(match: str | None) -> str:
    if match is not None and not match.strip():
        raise UsageError("--match needs some text to look for.")
    return " ".join((match or "").split()).casefold()


def assemble(context: Context, trees: TreePlanner, read_again: Callable[[], Live]) -> RestorePlan:
    """Each part returns its share. `trees` only keeps two parts from claiming one place."""
    bench, choice, selector = context.bench, context.choice, context.selector
    is_named = (
        context.is_revert
        or context.selective
        or (selector.kind and (selector.name or selector.kind.single))
    )
    left_out, screened = ([], []) if is_named else screening.screen(bench, choice)
    merges, notes = items.merge_items(context, trees)
    parts = [items.plan_items(context, trees, merges), *files.plan_emptied(context, trees)]
    parts.append(Planned(screening.lines_for(left_out), handled=screened))
    older, taken = list(choice.older), FileSources([], choice.why)
    if files.takes_files(context):
        taken, handled = file_sources(context, trees), Planned.joined(parts).handled
        parts.append(files.plan_files(context, trees, taken.views, handled))
        older += [*taken.older, *files.unrelated_files(context)]
    planned, idle = Planned.joined(parts), screening.keep_out_of(trees.edits, left_out, bench)
    lines = [line for line in planned.lines if line.is_item or line.steps or line.key not in idle]
    lines = files.without_repeats(merges, lines)
    revived = profiles.revive(context, trees, lines)
    planned, lines = Planned.joined([planned, revived]), lines + revived.lines
    notes += [*choice.notes, *planned.notes, *items.advice(context, trees, merges, lines)]
    notes += effects.last_notes(context, lines, trees.outside)
    edits = {place: items.with_saved_bytes(context, edit) for place, edit in trees.edits.items()}
    problems = [*planned.problems, *trees.problems]
    if unread := choice.unread:
        what = f"The items of {some(list(unread))} cannot be read, so only whole files come back."
        problems.append(Problem("", f"{what} {next(iter(unread.values()))}"))
    _require_unchanged(choice, read_again)

    acting = (merge for found in merges.values() for merge in found if merge.action != "keep")
    used = {*planned.used, *(merge.wanted.snapshot for merge in acting if merge.wanted)}
    sources = [source for source in taken.why.values() if source.snapshot in used]
    if not sources and (context.source or edits or any(line.steps for line in lines)):
        sources = list(taken.why.values())[:1]
    plan = RestorePlan(str(selector), lines, edits, sources, list(dict.fromkeys(notes)), older)
    brought = effects.brought_by(merges, lines)
    debug.log("plan", sources=[s.snapshot for s in sources], lines=len(lines), exact=context.exact)
    shown = {(line.piece, line.name) for line in lines}
    plan = replace(
        plan,
        problems=problems,
        changed=effects.changed_items(context, lines),
        left=taken.left | effects.left_by(context, plan, brought),
        folders=planned.folders,
        conflicts=[c for c in choice.conflicts if context.is_revert or (c.piece, c.name) in shown],
        chunks=bench.made_for(step.node for step in plan.steps() if isinstance(step, Put)),
    )
    return effects.settled(context, plan, brought)


def _require_unchanged(choice: Choice, read_again: Callable[[], Live]) -> None:
    """The steps guard each file from now on. This covers the time since a merge read the file."""
    merged = [(p, want.replaces) for p, wanted in choice.wanted.items() for want in wanted]
    merged += [(piece, item) for piece, found in choice.removed.items() for item in found]
    if files := [(piece, item) for piece, item in merged if item and item.node]:
        live, pieces = read_again(), {piece for piece, _ in files}
        now = {(p, i.place, i.digest) for p in pieces for i in live.files.items(p)}
        for piece, item in files:
            if (piece, item.place, item.digest) not in now:
                raise changed_meanwhile(item.place)


def _reads(selector: Selector) -> Callable[[str], bool]:
    """The live items that planning needs."""
    if selector.is_whole:
        others = only([inner for kind in KINDS.values() if not kind.brain for inner in kind.places])
        return lambda place: brain.leads_to_brain(place) or others(split_profile(place)[1])
    if selector.kind is None:
        return lambda place: False
    inner = (*selector.kind.places, *CONFIG.places, *selector.kind.also_reads)
    return only([join(selector.folder, place) for place in inner])


def _plan(
    config: Config,
    history: History,
    selector: Selector,
    request: Request,
    snapshot: Snapshot | None,
) -> RestorePlan:
    key, head = history.repository.key, history.head_view()
    reads, trusting = _reads(selector), not request.exact
    live = Live(config, key, head, reads, check_chats=True, trust_stamps=trusting)
    bench, match = Workbench(history, live), folded_match(request.match)
    known = [*(head.snapshot.manifest if head else ()), *live.files.pieces()]
    with suppress(*[Unreadable] * bool(snapshot)):  # A named snapshot does without the newest.
        bench.compare([*pieces_in(selector, known), *[PROFILES] * (selector.what == "all")])
    # One item or file is replaced whole in any case, and may outlive its snapshots.
    exact = request.exact and (snapshot is not None or not _is_one_thing(history, selector))
    why = "as you asked"
    if exact and snapshot is None:
        snapshot = _last_good(bench, selector)
        why = "the last before any loss"
    source = history.view(snapshot) if snapshot else None
    if snapshot and exact:
        require_covered(snapshot, selector)
    if source and not source.node(selector.folder):
        when = local_time(source.snapshot.time)
        raise NotFound(f"The snapshot of {when} has no profile named {selector.profile}.")
    if source:
        choice = from_snapshot(bench, selector, source.snapshot, why)
        if match or not (exact or request.pick):
            merge_inside(bench, choice, selector, source, match)
    else:
        choice = Chooser(bench, selector, broad=bool(match or request.pick), match=match).choose()

    def is_protected(place: str, real: str) -> bool:
        if layout.is_secret(place) and not (selector.is_credentials or selector.what == "outside"):
            return not request.credentials
        return real.startswith("/") and (
            selector.is_whole or selector.is_credentials or selector.what == "media"
        )

    trees = TreePlanner(live.rules, key, is_protected, _exclusions(live, snapshot))
    pieces = tuple(pieces_in(selector, [*known, *choice.wanted]))
    context = Context(bench, selector, choice, source, exact, match, request.pick, pieces)
    return assemble(context, trees, lambda: Live(config, key, head, reads))


def _last_good(bench: Workbench, selector: Selector) -> Snapshot:
    history, live, chooser = bench.history, bench.live, Chooser(bench, selector)
    choice, more = chooser.choose(), []
    chooser.choice = choice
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
