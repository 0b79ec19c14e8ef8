"""Cron jobs: cron/jobs.json, by id. Run state is neither compared nor brought back."""

from __future__ import annotations

import json
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, TypedDict, cast

from msgspec.structs import replace

from ark.clock import system_time
from ark.hermes.documents import Document, Unparsable, dump_json, load_json
from ark.hermes.instructions import SetEntry
from ark.hermes.kinds.base import (
    Fates,
    HarmfulEdit,
    ItemMerge,
    Items,
    Listing,
    Merging,
    Side,
    Wanted,
    is_gutted,
    is_unparsable,
)
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.skills import SKILLS
from ark.hermes.layout import JOBS_FILE
from ark.hermes.textdiff import changed_fields
from ark.repository.model import Item, show
from ark.repository.view import Files
from ark.text import count, shorten, some, valid

Job = dict[str, Any]
_CLAIMS = ("fire_claim", "run_claim", "pending_slot")
_RUN_STATE = ("next_run_at", "state", *_CLAIMS)  # and every field that starts with "last_"


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def definition(text: str) -> str:
    """A job without its run state. Unknown fields are part of it."""
    job = {k: v for k, v in json.loads(text).items() if k not in _RUN_STATE and k[:5] != "last_"}
    if isinstance(job.get("repeat"), dict):
        job["repeat"] = {k: v for k, v in job["repeat"].items() if k != "completed"}
    return json.dumps(job, sort_keys=True)


def _moment(value: object) -> float | None:
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except (ValueError, OverflowError, OSError):
        return None


def _disarmed(job: Job, now: float) -> Job:
    """Clear a next run that is due.

    Hermes then schedules a recurring job anew, and no other job.
    """
    due = _moment(job.get("next_run_at"))
    if job.get("next_run_at") and (due is None or due < now + 300):
        job = job | {"next_run_at": None}
    return job | {claim: None for claim in _CLAIMS if job.get(claim)}


class JobFacts(TypedDict, total=False):
    job: str  # as JSON, with its run state. Only `complete` adds it.


def _whole_job(item: Item) -> Job:
    return dict(json.loads(cast(JobFacts, item.facts).get("job", item.text)))


class JobsFile(Document):
    has_counters = True

    def essence(self, data: bytes) -> object:
        return [definition(job) for job in self.parse(data).values()]

    def parse(self, data: bytes) -> dict[str, str]:
        value = load_json(data)
        jobs = value.get("jobs", []) if isinstance(value, dict) else value
        if not isinstance(jobs, list) or not all(isinstance(job, dict) for job in jobs):
            raise Unparsable("it is not a list of jobs")
        entries: dict[str, str] = {}
        seen: Counter[str] = Counter()
        for job in jobs:
            key = first = valid(str(job.get("id") or job.get("name") or "job"))
            while key in entries:
                seen[first] += 1
                key = f"{first}+{seen[first]}"
            entries[key] = json.dumps(job)
        return entries

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        jobs = [json.loads(text) for text in entries.values()]
        now = datetime.now(UTC).isoformat()
        return dump_json(_mapping(load_json(data)) | {"jobs": jobs, "updated_at": now})

    def lock_file(self, path: Path) -> Path:
        return path.with_name(".jobs.lock")

    def same(self, one: str, other: str) -> bool:
        return definition(one) == definition(other)

    def make_safe(self, data: bytes) -> bytes:
        try:
            entries = self.parse(data)
        except Unparsable:
            return data
        safe = {key: self.safe_entry(text) for key, text in entries.items()}
        return data if safe == entries else self.render(data, safe)

    def safe_entry(self, value: str) -> str:
        return json.dumps(_disarmed(json.loads(value), system_time()))


JOBS = JobsFile()


def _has_finished(job: Job, now: float) -> bool:
    """Hermes removes a job after its last run. Could that have happened by now?"""
    repeat, schedule = _mapping(job.get("repeat")), _mapping(job.get("schedule"))
    times = repeat.get("times") or (1 if schedule.get("kind") == "once" else None)
    done = repeat.get("completed") or 0
    if not isinstance(times, int) or not isinstance(done, int) or not 0 < times < 2**31:
        return False
    due = _moment(job.get("next_run_at") or schedule.get("run_at"))
    if done >= times or job.get("state") == "completed":
        return True
    if due is None or due > now or job.get("enabled") is False:
        return False
    from cronsim import CronSim, CronSimError

    try:
        if isinstance(minutes := schedule.get("minutes"), int | float):
            return due + (times - done - 1) * minutes * 60 <= now
        runs = CronSim(str(schedule.get("expr")), datetime.fromtimestamp(due))
        return all(next(runs).timestamp() <= now for _ in range(min(times - done - 1, 10_000)))
    except (CronSimError, StopIteration, ValueError, OverflowError, OSError):
        return times - done == 1


def _fields(item: Item) -> dict[str, str]:
    job = json.loads(item.text or "{}")
    if job.get("schedule_display") and job.get("schedule"):
        job["schedule"] = job.pop("schedule_display")
    return {
        valid(name): valid(v if isinstance(v, str) else json.dumps(v, ensure_ascii=False))
        for name, v in job.items()
        if v not in (None, [], "", {"times": None})
    }


class Cron(EntryKind):
    name = prefix = "cron"
    noun = "job"
    places, also_reads = (JOBS_FILE,), SKILLS.places
    rank, title, aliases = 60, "Jobs", ("job",)
    personal = has_ids = logs_lines = True
    documents: ClassVar[Mapping[str, Document]] = {JOBS_FILE: JOBS}

    def entry_items(self, listing: Listing, place: str, entries: dict[str, str]) -> Iterator[Item]:
        for key, whole in entries.items():
            job = json.loads(text := definition(whole))
            name = shorten(valid(str(job.get("name") or key)), 200) or key
            prompt = str(job.get("prompt") or "")
            yield Item(key, name, listing.digest(text), place, len(prompt.strip()), text)

    def complete(self, items: Sequence[Item], files: Files, profile: str) -> list[Item]:
        if not items or is_unparsable(items[0]):
            return list(items)
        jobs = JOBS.parse(files.read(items[0].place) or b"")
        return [replace(item, facts=JobFacts(job=jobs.get(item.key, item.text))) for item in items]

    def fates(self, gone: Sequence[Item], before: Items, after: Items, now: float) -> Fates:
        new = {item.name: item for key, item in after.items() if key not in before}

        def is_made_again(item: Item) -> bool:
            return item.name in new and not self.harm(item, new[item.name])

        return {
            item.key: "replaced" if is_made_again(item) else "gone"
            for item in gone
            if not _has_finished(_whole_job(item), now)
        }

    def harm(self, old: Item, new: Item) -> HarmfulEdit | None:
        if is_unparsable(old) or is_unparsable(new):
            return None
        before, after = _fields(old).get("prompt", ""), _fields(new).get("prompt", "")
        only_its_name = after != before and after.strip() in (new.name, new.key)
        if (only_its_name and new.size < old.size) or is_gutted(old.size, new.size, 60):
            return HarmfulEdit("gutted", (old.name,))
        return None

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        if reason == "unparsable":
            return "jobs.json can no longer be read"
        if reason == "gutted":
            what = "its prompt" if len(items) == 1 else "their prompts"
            return f"{count(len(items), self.noun)} lost most of {what}: {some(names)}"
        return super().announce(reason, items, names)

    def searched(self, item: Item) -> str:
        return "\n".join(_fields(item).values())

    def summary(self, item: Item) -> str:
        fields = _fields(item)
        return fields.get("schedule", "") + ", paused" * (fields.get("enabled") == "false")

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return [line for name, value in _fields(item).items() for line in _shown(name, value)]

    def heading(self, item: Item, earlier: Item | None) -> list[str]:
        return [""] if earlier else []

    def difference(self, old: Side, new: Side, *, reveal: bool) -> list[str]:
        sides = {"-": _fields(old.item), "+": _fields(new.item)}
        return [
            sign + line
            for sign, name in changed_fields(sides["-"], sides["+"])
            for line in _shown(name, sides[sign][name])
        ]

    def set_entry(self, want: Wanted, live: Item | None, merging: Merging) -> SetEntry:
        item = want.item
        job = _disarmed(_whole_job(item), merging.now)
        if live and not is_unparsable(live):
            now = json.loads(JOBS.parse(merging.read_live(item.place)).get(item.key, "{}"))
            job |= {name: value for name, value in now.items() if name.startswith("last_")}
            if isinstance(job.get("repeat"), dict) and "completed" in _mapping(now.get("repeat")):
                job["repeat"]["completed"] = now["repeat"]["completed"]
        return SetEntry(item.place, item.key, json.dumps(job))

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        keys = {want.item.key for want in wanted}
        others = {item.name for key, item in merging.live.items() if key not in keys}
        for entry in super().merge(wanted, merging):
            want = entry.wanted
            if want and entry.action == "restore" and not merging.exact and entry.name in others:
                if want.force:
                    entry.detail += "; a live job has its name, and both will run"
                else:
                    entry.action, entry.detail = "keep", "a live job has its name"
            yield entry

    def advise(self, entries: Sequence[ItemMerge], merging: Merging) -> Iterator[str]:
        jobs = [
            e.wanted.item for e in entries if e.wanted and e.instructions and e.wanted.item.text
        ]
        for item in jobs:
            if needs := list(self._needs(json.loads(item.text), entries, merging)):
                yield f"Job {item.name} needs {'; '.join(needs)}."
        if jobs:
            yield "No job runs for a time that passed while it was away."

    def _needs(self, job: Job, entries: Sequence[ItemMerge], merging: Merging) -> Iterator[str]:
        def unless(there: bool, piece: str) -> str:
            return "" if there else f" (missing now: ark restore {shlex.quote(piece)})"

        for skill in _names(job.get("skills") or job.get("skill")):
            live = merging.live_of(SKILLS).get(skill)
            piece = f"{merging.profile}/skill:{skill}"
            there = bool(live and not SKILLS.is_archived(live)) or merging.is_coming(piece)
            yield f"the skill {skill}{unless(there, piece)}"
        for script in _names(job.get("script")):
            path = merging.home.path(merging.place("scripts")) / script.replace("\0", "")
            place = merging.home.place(path)
            there = os.path.exists(path) or merging.is_coming(place)
            yield f"the script {script}{unless(there, 'file:' + show(place))}"
        for other in _names(job.get("context_from")):
            there_too = other in merging.live or any(entry.key == other for entry in entries)
            yield f"the job {other}" + " (missing now)" * (not there_too)


def _names(value: object) -> list[str]:
    return [valid(str(name)) for name in (value if isinstance(value, list) else [value]) if name]


def _shown(name: str, value: str) -> list[str]:
    first, *rest = value.splitlines() or [""]
    return [f"{name}: {first}", *(f"  {line}" for line in rest)]


CRON = Cron()
