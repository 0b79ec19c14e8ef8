"""A search of all that a home's backups hold: the brain, then the chats, then the files."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property

import msgspec
from msgspec.structs import replace

from ark.hermes import brain, layout
from ark.hermes.globs import ends_like
from ark.hermes.home import Home, split_profile
from ark.hermes.kinds import document_at
from ark.hermes.kinds.sessions import SESSIONS
from ark.history.chain import History
from ark.progress import SILENT, Progress
from ark.repository.model import show
from ark.repository.problems import ProblemResult
from ark.search.brain import BrainSearch
from ark.search.chats import ChatSearch
from ark.search.coverage import Coverage, Why
from ark.search.databases import Allowance
from ark.search.files import FileSearch, batches
from ark.search.hits import Hit, HitMaker
from ark.search.holdings import HeldFile, Holdings
from ark.search.match import InFile, Match
from ark.search.needle import Needle, Passage, fold
from ark.search.query import Query
from ark.search.taken_back import TakenBack
from ark.search.tracing import trace_of


class Searched(msgspec.Struct, frozen=True):
    snapshots: int
    items: int  # distinct versions of the brain's items
    chats: int
    files: int  # distinct versions, those in the brain's items among them


class Skipped(msgspec.Struct, frozen=True):
    why: Why
    names: list[str]


class FindResult(msgspec.Struct, frozen=True):
    """Printed as JSON. Programs depend on every field's name."""

    matches: list[Hit]
    more: bool  # The search stopped at its limit, so the fields below tell only of its start.
    searched: Searched
    not_searched: list[Skipped]
    complete: bool  # Nothing that the search needed was damaged or withheld.
    problems: list[ProblemResult]  # what was


class Search:
    """`hits` reads only as far as it is asked to, and `coverage` tells of what it has read."""

    def __init__(self, history: History, query: Query, progress: Progress = SILENT) -> None:
        self._history, self._query = history, query
        self.coverage = Coverage(progress=progress)
        for name, error in history.repository.unreadable.items():
            self.coverage.fail("", name, error)
        self._holdings = Holdings(history, self.coverage)
        others = (saved.snapshot for saved in history.repository.ledger.kept())
        skipped = self.coverage.skipped
        skipped["other_home"] = {each.home_name for each in others if each.home != history.home}
        skipped["fork"] = {tip.host for tip in history.forks}

    def hits(self, home: Home, options: Sequence[str] = ()) -> Generator[Hit, None, None]:
        """`options` end each command in a hit. Close the generator to stop early."""
        maker = HitMaker(self._history, self._holdings, home, options, reveal=self._query.reveal)
        with closing(self._matches()) as matches:
            for match in matches:
                hit = maker.hit(match)
                trace = trace_of(match, hit, self._taken_back) if self._query.trace else None
                yield replace(hit, trace=trace)

    @cached_property
    def _taken_back(self) -> TakenBack:
        return TakenBack(self._history, self._holdings.changes, self.coverage)

    def result(self, hits: list[Hit], *, more: bool) -> FindResult:
        coverage, counts = self.coverage, self.coverage.searched
        snapshots = len(self._holdings.snapshots)
        searched = Searched(snapshots, counts["items"], counts["chats"], counts["files"])
        skipped = [
            Skipped(why, sorted(map(show, it))) for why, it in coverage.skipped.items() if it
        ]
        problems = ProblemResult.all(coverage.problems)
        return FindResult(hits, more, searched, skipped, not problems, problems)

    def _matches(self) -> Generator[Match, None, None]:
        holdings, query, coverage = self._holdings, self._query, self.coverage
        if query.text is None:
            yield from self._by_name()
            return
        needle, older = Needle(query.text), Allowance(unlimited=query.thorough)
        files = FileSearch(query, needle, coverage, older)
        if query.name:
            coverage.progress.stage("Searching the files")
            yield from self._in_files(files, self._named(), set())
            return
        places: set[str] = set()  # of the documents, such as MEMORY.md, in which an entry matched
        if "brain" in query.areas:
            coverage.progress.stage("Searching the brain")
            for match in BrainSearch(holdings, query, needle, files, coverage).matches():
                places.update([match.place] if document_at(match.place) else [])
                yield match
        if "chats" in query.areas:
            coverage.progress.stage("Searching the chats")
            yield from ChatSearch(holdings, query, needle, coverage, older).matches()
        if "brain" in query.areas or "files" in query.areas:
            coverage.progress.stage("Searching the files")
            # A brain file can hold more than its items do, such as a comment or a job's last error.
            yield from self._in_files(files, filter(self._is_wanted, holdings.files()), places)

    def _is_wanted(self, file: HeldFile) -> bool:
        is_brain = file.source.change is not None or brain.is_brain(file.place)
        area = "brain" if is_brain else "files"
        return area in self._query.areas and self._query.covers(file.place) and bool(file.place)

    def _named(self) -> Iterator[HeldFile]:
        pattern = fold(self._query.name or "")
        wanted = filter(self._is_wanted, self._holdings.files())
        return (file for file in wanted if ends_like(fold(show(file.place)), pattern))

    def _by_name(self) -> Iterator[Match]:
        found = set()
        for file in self._named():
            if file.place not in found:
                found.add(file.place)
                yield Match.of_file(file, InFile(Passage("", show(file.place), ""), "name"))

    def _in_files(
        self, search: FileSearch, files: Iterable[HeldFile], found: set[str]
    ) -> Iterator[Match]:
        """Yield the newest version that holds the text, for each place that is not in `found`."""
        for batch in batches(file for file in files if file.place not in found):
            search.load(batch)
            for file in batch:
                if file.place not in found:
                    inside = None if self._has_chats(file) else search.in_text(file)
                    if inside := inside or (None if self._query.name else search.in_name(file)):
                        found.add(file.place)
                        yield Match.of_file(file, inside)

    def _has_chats(self, file: HeldFile) -> bool:
        """Whether the search of the chats answers for the file. It does not run with --name."""
        profile, inner = split_profile(file.place)
        is_state = inner == layout.STATE_DB and file.node.content.kind == "database"
        is_listed = SESSIONS.piece(profile) in file.source.view.snapshot.manifest
        return is_state and is_listed and not self._query.name
