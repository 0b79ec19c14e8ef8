"""Cron jobs: cron/jobs.json, by id. A job is compared by the fields that its author sets.

All its other fields are saved and restored with it, except those that would make it run.
"""

from __future__ import annotations

import json
import os
import posixpath
import shlex
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypedDict, cast

from blake3 import blake3
from msgspec.structs import replace

from ark.clock import system_time
from ark.hermes import levels, threeway
from ark.hermes.documents import Document, Unparsable, dump_json, load_json
from ark.hermes.instructions import SetEntry
from ark.hermes.kinds.base import ItemMerge, Listing, Merging, Wanted, is_unparsable
from ark.hermes.kinds.comparing import Around, Harm, Pair, Present, Scene, Side
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.reverting import Part, Reverting
from ark.hermes.kinds.skills import SKILLS
from ark.hermes.layout import JOBS_FILE
from ark.hermes.textdiff import changed_fields
from ark.hermes.usable import job_fault
from ark.repository.model import Change, Item, show
from ark.repository.view import Files
from ark.text import count, shorten, some, valid

Job = dict[str, Any]
_CLAIMS = ("fire_claim", "run_claim", "pending_slot")
_ONE_RUN = ("manual_run_at", "manual_run_prompt")  # These ask for one run, with an extra prompt.
_SCHEDULING = ("next_run_at", "state", *_CLAIMS, *_ONE_RUN)
# With the fields that start with "last_", these tell how the runs went.
_RESULTS = "failure_streak monitor_state preflight_alerted quota_hold_until quota_hold_cron_expr"
_RUN_STATE = (*_SCHEDULING, *_RESULTS.split(), "unreachable_retry")
_AUTHORED = frozenset(
    "id created_at name prompt skills skill model provider model_snapshot provider_snapshot"
    " base_url script no_agent context_from schedule schedule_display repeat enabled paused_at"
    " paused_reason deliver origin enabled_toolsets workdir attach_to_session".split()
)
# Later versions of Hermes have these too, and may write them with no value into an older job.
_AUTHORED_IF_SET = frozenset(
    "monitor_script monitor_url reasoning_effort failure_deliver interpreter".split()
)
_IDENTITY = ("id", "created_at")
# Hermes keeps each of these fields in step with another, so they are taken back together.
_FOLLOWERS = {
    "schedule_display": "schedule",
    "skill": "skills",
    "paused_at": "enabled",
    "paused_reason": "enabled",
}


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _is_run_state(name: str) -> bool:
    return name in _RUN_STATE or name.startswith("last_")


def _without_run_state(job: Job) -> Job:
    """Fields that Ark does not know stay, and so does the fact that the job has finished."""
    kept = {name: value for name, value in job.items() if not _is_run_state(name)}
    if isinstance(job.get("repeat"), dict):
        kept["repeat"] = {k: v for k, v in job["repeat"].items() if k != "completed"}
    return kept | ({"state": "completed"} if job.get("state") == "completed" else {})


def _authored(whole: Job) -> Job:
    """A job without a schedule has a form that Ark does not know, so there every field counts."""
    job = _without_run_state(whole)
    if job.pop("state", None):  # Hermes disables a job after its last run.
        job["enabled"] = True
    if "schedule" not in job:
        return job
    return {
        name: value
        for name, value in job.items()
        if name in _AUTHORED or (name in _AUTHORED_IF_SET and value is not None)
    }


def definition(text: str) -> str:
    return json.dumps(_authored(json.loads(text)), sort_keys=True)


def _moment(value: object) -> float | None:
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except (ValueError, OverflowError, OSError):
        return None


def _disarmed(job: Job, now: float) -> Job:
    """Clear a next run that is due, and one that was asked for by hand.

    Hermes then schedules a recurring job anew, and no other job.
    """
    job = {name: value for name, value in job.items() if name not in _ONE_RUN}
    due = _moment(job.get("next_run_at"))
    if job.get("next_run_at") and (due is None or due < now + 300):
        job = job | {"next_run_at": None}
    return job | {claim: None for claim in _CLAIMS if job.get(claim)}


def _with_run_state(job: Job, live: Job, now: float) -> Job:
    """Give a merged job the live one's run state, so far as that still fits the job."""
    job = job | {name: live[name] for name in _SCHEDULING if name in live}
    if live.get("state") == "completed" and job.get("schedule") == live.get("schedule"):
        return job | {"enabled": live.get("enabled", False)}
    if all(job.get(name) == live.get(name) for name in ("schedule", "enabled")):
        return job
    job["state"] = "paused" if job.get("enabled") is False else "scheduled"
    # Hermes works out the next run of a recurring job anew, but not that of a one-shot job.
    job["next_run_at"] = _mapping(job.get("schedule")).get("run_at")
    return _disarmed(job, now)


def _staying(live: Job, job: Job, *, is_merge: bool) -> Job:
    """Return the live fields that stay in a job that is replaced: results, and unknown fields.

    A merge takes back only what the author changed. A saved job brings its own unknown fields.
    """
    ours = {*_SCHEDULING, *_AUTHORED_IF_SET, *_authored(live)}
    return {
        name: value
        for name, value in live.items()
        if name not in ours and (is_merge or name not in job or _is_run_state(name))
    }


class JobFacts(TypedDict, total=False):
    job: str  # as JSON, with its run state. Only `complete` adds it.


def _whole_job(item: Item) -> Job:
    return dict(json.loads(cast(JobFacts, item.facts).get("job", item.text)))


class JobsFile(Document):
    has_counters = True
    run_state = _RUN_STATE

    def essence(self, data: bytes) -> object:
        return [definition(job) for job in self.parse(data).values()]

    def parse(self, data: bytes) -> dict[str, str]:
        value = load_json(data)
        jobs = value.get("jobs", []) if isinstance(value, dict) else value
        if isinstance(value, dict) and "jobs" not in value and value.keys() - {"updated_at"}:
            jobs = None  # Its jobs may lie under another name, where a merge would not see them.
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


def _as_text(value: object) -> str:
    return valid(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def scripts_of(item: Item) -> list[str]:
    """List the paths within scripts/ that the job runs."""
    job = json.loads(item.text or "{}")
    paths = [*_names(job.get("script")), *_names(job.get("monitor_script"))]
    return [posixpath.normpath(path).rpartition("/scripts/")[2] for path in paths]


def _fields(item: Item) -> dict[str, str]:
    job = _without_run_state(json.loads(item.text or "{}"))
    if job.get("schedule_display") and job.get("schedule"):
        job["schedule"] = job.pop("schedule_display")
    return {
        valid(name): _as_text(v)
        for name, v in job.items()
        if v not in (None, [], "", {"times": None})
    }


class Cron(EntryKind):
    name = prefix = "cron"
    noun = "job"
    places, also_reads = (JOBS_FILE,), SKILLS.places
    rank, title, aliases = 60, "Jobs", ("job",)
    personal = has_ids = logs_lines = True
    agent_verbs, merged_parts = ("added",), "single jobs"
    documents: ClassVar[Mapping[str, Document]] = {JOBS_FILE: JOBS}

    def entry_items(self, listing: Listing, place: str, entries: dict[str, str]) -> Iterator[Item]:
        # An unchanged job keeps its digest, though an earlier Ark counted more fields into it.
        digests = {definition(item.text): item.digest for item in listing.previous() if item.text}
        for key, whole in entries.items():
            job, authored = _without_run_state(json.loads(whole)), definition(whole)
            text, digest = json.dumps(job, sort_keys=True), digests.get(authored)
            name = shorten(valid(str(job.get("name") or key)), 200) or key
            prompt = str(job.get("prompt") or "")
            yield Item(
                key, name, digest or listing.digest(authored), place, len(prompt.strip()), text
            )

    def complete(self, items: Sequence[Item], files: Files, profile: str) -> list[Item]:
        if not items or is_unparsable(items[0]):
            return list(items)
        if all("job" in item.facts for item in items):
            return list(items)
        jobs = JOBS.parse(files.read(items[0].place) or b"")
        return [replace(item, facts=JobFacts(job=jobs.get(item.key, item.text))) for item in items]

    def pairs(self, scene: Scene) -> Iterator[Pair]:
        """A job that is made again under its name is one change, and a finished one is no loss."""
        found = list(super().pairs(scene))
        added = {pair.item.name: pair for pair in found if pair.old is None and pair.item.text}
        went = [pair for pair in found if pair.new is None and pair.item.text]
        jobs = self.complete([pair.item for pair in went], scene.old_files, "")
        for pair, job in zip(went, jobs, strict=True):
            if _has_finished(_whole_job(job), scene.now):
                pair.fate = ""
            elif heir := added.pop(job.name, None):
                pair.new, pair.verb, pair.fate, heir.new = heir.new, "changed", "replaced", None
        return (pair for pair in found if pair.old or pair.new)

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        if is_unparsable(old.item) or is_unparsable(new.item):
            return None
        was, job = json.loads(old.item.text), json.loads(new.item.text)
        before, after = (_fields(side.item).get("prompt", "") for side in (old, new))
        if job.get("script") and job["script"] != was.get("script") and not job_fault(job):
            return None  # The script does now what the prompt did.
        if before != after and after.strip() in (new.item.name, new.item.key):
            return Harm("alert", "gutted") if new.item.size < old.item.size else None
        level = levels.text_level(before, after, around.elsewhere) if before != after else None
        if level != "alert" and job_fault(job) and not job_fault(was):
            return Harm("alert", "unparsable")
        return level and Harm(level, "gutted" if level == "alert" else "rewritten")

    def is_missed(self, change: Change, present: Present) -> bool | None:
        old = change.old
        if old and change.verb == "removed" and old.key not in present.items:
            named = (item for item in present.items.values() if item.name == old.name)
            twins = (item for item in named if not self._is_another(item, old, change.time))
            sides = ((Side(old, present.past), Side(twin, present.files)) for twin in twins)
            return all(self.harm(*pair, Around()) for pair in sides)
        return super().is_missed(change, present)

    def _is_another(self, item: Item, lost: Item, lost_at: float) -> bool:
        """A namesake that was there before the loss, with another task, is no replacement."""
        created = _moment(_fields(item).get("created_at"))
        return bool(created and created < lost_at and not self.marks(item) & self.marks(lost))

    def marks(self, item: Item) -> set[str]:
        """A job that is planted again has a new id, so it is also known by what it does."""
        task = json.dumps([_fields(item).get(name) for name in ("prompt", "script", "skills")])
        return {item.key, blake3(task.encode()).hexdigest(8)}

    def revert_parts(self, old: Item, new: Item | None, live: Item, reverting: Reverting) -> Item:
        """Merge by field, and a prompt also by line and word."""
        if not (new and old.text and new.text and live.text):
            return super().revert_parts(old, new, live, reverting)
        before, after = (_authored(json.loads(item.text)) for item in (old, new))
        job = json.loads(live.text)
        for name in [name for name in {**before, **after} if name not in _FOLLOWERS]:
            was, became, now = (side.get(name) for side in (before, after, job))
            if was in (became, now) or name in _IDENTITY:
                continue
            texts = [_as_text(value) for value in (was, became, now)]
            part = Part(name, "changed", partial("\n".join, texts[:2]), texts[:2].copy)
            if not reverting.wants(part):
                continue
            is_prompt = name == "prompt" and now != became and all((was, became, now))
            if is_prompt and (text := threeway.revert_entry(*texts)) is not None:
                job[name] = text
            elif now == became or reverting.takes_earlier(name, texts[0], texts[2]):
                for field in (name, *(f for f, leader in _FOLLOWERS.items() if leader == name)):
                    job.pop(field, None)
                    job |= {field: before[field]} if field in before else {}
        if job == json.loads(live.text):
            return live
        listing = Listing.of_merge(reverting)
        return next(self.entry_items(listing, live.place, {live.key: json.dumps(job)}))

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        if reason == "unparsable":
            return f"{count(len(items), self.noun)} can no longer be read or run: {some(names)}"
        if reason == "gutted":
            what = "its prompt" if len(items) == 1 else "their prompts"
            return f"{count(len(items), self.noun)} lost most of {what}: {some(names)}"
        return super().announce(reason, items, names)

    def searched(self, item: Item, files: Files) -> str:
        return "\n".join(_fields(item).values())

    def by_products(self, item: Item) -> Sequence[str]:
        return [f"cron/output/{item.key}"]

    def summary(self, item: Item) -> str:
        fields = _fields(item)
        if fields.get("state") == "completed":
            return fields.get("schedule", "") + ", finished"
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
            now = json.loads(merging.live_entries(item.place, JOBS).get(item.key, "{}"))
            if want.replaces:
                job = _with_run_state(job, now, merging.now)
            job |= _staying(now, job, is_merge=want.replaces is not None)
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
        keys = {*merging.live, *(entry.key for entry in entries)}
        for item in jobs:
            if needs := list(self._needs(json.loads(item.text), keys, merging)):
                yield f"Job {item.name} needs {'; '.join(needs)}."
        if jobs:
            yield "No job runs for a time that passed while it was away."

    def _needs(self, job: Job, keys: Container[str], merging: Merging) -> Iterator[str]:
        """`keys` are those of the jobs that will be there after the restore."""

        def unless(there: bool, piece: str) -> str:
            return "" if there else f" (missing now: ark restore {shlex.quote(piece)})"

        for skill in _names(job.get("skills") or job.get("skill")):
            live = merging.live_of(SKILLS).get(skill)
            piece = f"{merging.profile}/skill:{skill}"
            there = bool(live and not SKILLS.is_archived(live)) or merging.is_coming(piece)
            yield f"the skill {skill}{unless(there, piece)}"
        for script in (*_names(job.get("script")), *_names(job.get("monitor_script"))):
            path = merging.home.path(merging.place("scripts")) / script.replace("\0", "")
            place = merging.home.place(path)
            there = os.path.exists(path) or merging.is_coming(place)
            yield f"the script {script}{unless(there, 'file:' + show(place))}"
        for other in _names(job.get("context_from")):
            yield f"the job {other}" if other in keys else f"the job {other} (missing now)"


def _names(value: object) -> list[str]:
    return [valid(str(name)) for name in (value if isinstance(value, list) else [value]) if name]


def _shown(name: str, value: str) -> list[str]:
    first, *rest = value.splitlines() or [""]
    return [f"{name}: {first}", *(f"  {line}" for line in rest)]


CRON = Cron()
