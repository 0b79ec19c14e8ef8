"""What /ark says: a few short lines, for a phone."""

from __future__ import annotations

from collections.abc import Sequence

from .kinds import KINDS, those_with
from .profile import DEFAULT, Profile
from .queries import own, shown_lines
from .runner import Json
from .sanitize import ago, count, for_chat, is_addition, restore_command

MOST_ROWS = 8
MOST_NOTICES = 3
HELP = """\
/ark status: am I protected?
/ark log [piece] [when]: numbered changes, and who made them
/ark find WORDS: search old chats, memory and skills
/ark revert NUMBER: preview taking a change back
/ark lost: what went missing
/ark restore [piece] [when]: preview a restore
/ark undo: preview undoing the last restore or revert
/ark yes: go ahead with the preview
/ark diff [piece] [when]: what differs since then
/ark backup [label]: back up now
/ark list: recent snapshots
/ark push [remote]: update the other copies
/ark verify [quick] [remote]: check for damage"""

_NOUNS = {name: KINDS[name]["nouns"][0] for name in those_with("nouns")} | {"files": "file"}
_TROUBLES = ("missing", "incomplete", "damaged", "failing", "behind")
SIGNS = {"added": "+", "restore": "+", "removed": "−", "remove": "−", "archived": "−"}


def _rows(rows: Sequence[str], most: int = MOST_ROWS) -> list[str]:
    return [*rows[:most], f"… and {len(rows) - most} more"] if len(rows) > most else list(rows)


def item_in_words(item: Json, width: int = 60) -> str:
    kind = "memory" if item["piece"] == "memory" else _NOUNS.get(item["piece"], item["piece"])
    return f"{for_chat(kind)}: {for_chat(item['name'], width)}"


def _totals(items: list[Json]) -> str:
    pieces = [item["piece"] for item in items]
    return ", ".join(
        count(pieces.count(piece), _NOUNS[piece]) if piece in _NOUNS else for_chat(piece)
        for piece in dict.fromkeys(pieces)
    )


def _alerts(alerts: list[Json]) -> list[str]:
    rows = [f"⚠ {for_chat(alert['message'], 140)}" for alert in alerts]
    hints = [
        f"In a terminal, run: {restore_command(alert)}"
        if alert["piece"] == "profiles" or is_addition(alert)
        else "To bring it back: /ark restore"
        for alert in alerts
    ]
    return [*_rows(rows, 4), *list(dict.fromkeys(hints))[:2]]


def _notices(notices: list[Json]) -> list[str]:
    rows = [
        f"◦ {for_chat(notice['message'], 140)}\n  Take it back: {_terminal_command(notice)}"
        f"\n  Accept it: ark dismiss {for_chat(notice['id'][:8])}"
        for notice in notices
    ]
    heading = f"{count(len(notices), 'notice')}, with commands for a terminal:"
    hint = "To take one back from here: /ark log"
    return [heading, *_rows(rows, MOST_NOTICES), hint] if notices else []


def _terminal_command(notice: Json) -> str:
    """A name in the command could be a mention or a link to a chat platform."""
    command = str(notice.get("command"))
    return command if for_chat(command, 160) == command else "see ark status"


def _offsite(answer: Json) -> str:
    if answer.get("offsite"):
        return "yes"
    states = (remote.get("state") for remote in answer.get("remotes", ()))
    return next((f"none ({state})" for state in states if state in _TROUBLES), "none")


def status(answer: Json, profile: Profile, *, brief: bool) -> str:
    """`brief` leaves out every name and path, for a shared chat."""
    alerts = own(answer["alerts"], profile)
    notices = own(answer.get("notices", []), profile)  # An older Ark has none.
    verdict = "protected" if answer["healthy"] else "needs attention"
    last = answer.get("last_backup")
    lines = [
        f"Ark{'' if profile.name == DEFAULT else f' ({profile.name})'}: {verdict}",
        f"Last full backup: {ago(last) if last else 'never'}",
        f"Off-site copy: {_offsite(answer)}",
    ]
    if brief:
        counted = [f"Notices: {len(notices)}"] if notices else []
        return "\n".join([*lines, f"Open alerts: {len(alerts)}", *counted])
    if risk := answer.get("at_risk"):
        lines.append(for_chat(risk["text"], 240))
    told = {alert["message"] for alert in answer["alerts"]}
    reasons = [text for text in answer.get("reasons", ()) if text not in told]
    notes = [f"• {for_chat(text, 240)}" for text in (*reasons, *answer.get("warnings", ()))]
    return "\n".join(
        [*lines, *_alerts(alerts), *_rows(notes, 3), *_notices(notices), "More: /ark help"]
    )


def backup(answer: Json, profile: Profile) -> str:
    done = "Nothing changed since snapshot" if answer["unchanged"] else "Saved snapshot"
    lines = [f"{done} {answer['snapshot'][:8]}."]
    if problems := answer["problems"]:
        lines.append(f"⚠ {count(len(problems), 'problem')}. In a terminal, run: ark status")
    for pushed in answer.get("pushed") or ():
        if pushed.get("error"):
            lines.append(f"⚠ The copy to {for_chat(pushed.get('remote'))} failed.")
    return "\n".join([*lines, *_alerts(own(answer["alerts"], profile))])


def pushed(results: list[Json], remotes: list[Json]) -> str:
    """`remotes` come from a later status, since a push can succeed and leave one behind."""
    behind, rows = {remote["name"] for remote in remotes if remote["behind"]}, []
    for result in results:
        name = for_chat(result["remote"] or "the main copy")
        if result["error"]:
            rows.append(f"⚠ The push to {name} failed. {for_chat(result['error'], 200)}")
        elif result["remote"] in behind:
            rows.append(f"⚠ {name} lacks the newest backup. In a terminal, run: ark status")
        elif result["snapshots"]:
            rows.append(f"Pushed {count(result['snapshots'], 'snapshot')} to {name}.")
        else:
            rows.append(f"{name} is up to date.")
    return "\n".join(_rows(rows)) or "There is no remote to push to."


def verified(answer: Json) -> str:
    name = for_chat(answer["remote"] or "the main copy")
    if not answer["ok"]:
        option = f" --remote {name}" if answer["remote"] else ""
        return (
            f"⚠ Damage in {name}: {for_chat(answer['damage'], 200)}.\n"
            f"To mend it, in a terminal run: ark repair{option}"
        )
    how = "Every byte was read." if answer["mode"] == "full" else "All is there, but was not read."
    return f"No damage in {name}: {count(answer['snapshots'], 'snapshot')}. {how}"


def snapshots(listed: list[Json], profile: Profile) -> str:
    rows = []
    for snapshot in listed:
        if snapshot["kind"] == "safety":
            continue
        memory, skills = (
            snapshot["counts"].get(f"{profile.name}/{piece}", 0) for piece in ("memory", "skills")
        )
        label = f" “{for_chat(snapshot['label'], 30)}”" if snapshot.get("label") else ""
        rows.append(
            f"{snapshot['id'][:8]} {ago(snapshot['time'])}{label}\n"
            f"  {count(memory, 'memory entry')}, {count(skills, 'skill')}"
        )
    return "\n".join(_rows(rows, 6)) or "There are no snapshots yet. Send /ark backup."


def lost(items: list[Json]) -> str:
    if not items:
        return "Nothing was lost as of the newest snapshot. /ark diff shows what changed since."
    rows = [f"• {item_in_words(item)} ({ago(item['time'])})" for item in items]
    hint = "To bring something back: /ark restore memory, or /ark restore skill:NAME"
    return "\n".join([f"Lost: {_totals(items)}", *_rows(rows), hint])


def changes(items: list[Json]) -> str:
    if not items:
        return "Nothing changed."
    rows = []
    for item in items:
        row = f"{SIGNS.get(item['change'], '~')} {item_in_words(item)}"
        if item["change"] == "changed" and len(items) <= 3 and item["piece"] != "skills":
            row += "".join(f"\n    {for_chat(line)}" for line in shown_lines(item)[:4])
        rows.append(row)
    return "\n".join([f"Changed: {_totals(items)}", *_rows(rows)])


def _acting(shown: Json) -> list[Json]:
    return [entry for entry in shown["entries"] if entry["action"] != "keep"]


def _notes(texts: Sequence[str]) -> list[str]:
    return _rows([for_chat(text, 200) for text in texts], 3)


def _diff(entries: list[Json]) -> list[str]:
    replaced = (entry for entry in entries if entry["action"] == "replace")
    changed = (shown_lines(entry | {"lines": entry.get("diff")}) for entry in replaced)
    rows = [f"    {for_chat(line, 80)}" for lines in changed for line in lines if line[1:].strip()]
    return ["Lines that go (-) and come (+):", *_rows(rows, 6)] if rows else []


def conflicts(plan: Json) -> str:
    rows = []
    for conflict in plan["conflicts"]:
        row = f"~ {item_in_words(conflict)}"
        for side in ("earlier", "later") if conflict["piece"] in those_with("shows_lines") else ():
            row += f"\n    {side}: {for_chat(conflict[side], 100) or '(nothing)'}"
        rows.append(row)
    heading = "Later changes touched the same places, so nothing has changed."
    return "\n".join([heading, *_rows(rows, 3), "Send it again, with earlier or later at its end."])


def preview(answer: Json, command: str) -> str:
    shown = answer["plan"]
    notes = _notes(
        [*(f"⚠ {problem['message']}" for problem in answer["problems"]), *shown["notes"]]
    )
    if shown["empty"] and command == "undo":
        further = "To pass over it, so that the next undo goes further back: /ark yes"
        return "\n".join(
            ["Nothing of the last restore or revert is left to undo.", *notes, further]
        )
    if shown["empty"] and command == "revert":
        return "\n".join(["There is nothing to take back.", *notes])
    if shown["empty"]:
        return "\n".join(["There is nothing to restore.", *notes, "/ark lost shows older losses."])
    lines = [f"{command.capitalize()} preview. Nothing has changed yet."]
    for action, title in (
        ("remove", "Removes"),
        ("replace", "Replaces"),
        ("restore", "Brings back"),
    ):
        if entries := [entry for entry in shown["entries"] if entry["action"] == action]:
            lines.append(f"{title} {_totals(entries)}:")
            lines += _rows(
                [f"{SIGNS.get(action, '~')} {item_in_words(entry)}" for entry in entries], 6
            )
    if command == "revert":
        lines += _diff(_acting(shown))
    if shown.get("conflicts") and command == "revert":
        lines.append(f"Settles {count(len(shown['conflicts']), 'conflict')} as you chose.")
    if kept := len(shown["entries"]) - len(_acting(shown)):
        lines.append(f"Leaves {count(kept, 'item')} as now.")
    if command == "restore" and shown["sources"]:
        source = shown["sources"][0]
        more = f", and {len(shown['sources']) - 1} more" if shown["sources"][1:] else ""
        lines.append(f"From snapshot {source['snapshot'][:8]}, {ago(source['time'])}{more}.")
    return "\n".join([*lines, *notes, "To go ahead: /ark yes"])


def applied(answer: Json, command: str) -> str:
    if not answer["applied"]:
        return "Nothing was changed."
    entries = _acting(answer["plan"])
    if problems := answer["problems"]:
        rows = [f"⚠ {for_chat(problem['message'], 160)}" for problem in problems]
        lines = [f"Only part of the {command} was done.", *_rows(rows, 3)]
    elif command == "undo":
        lines = ["It was undone."]
    else:
        lines = [f"{'Reverted' if command == 'revert' else 'Restored'} {_totals(entries)}."]
    lines += _notes(answer.get("notes", ()))
    if command != "undo":
        if any(entry["piece"] in ("memory", "soul") for entry in entries):
            lines.append("The agent sees it from the next chat on (/new).")
        lines.append("To take it back: /ark undo")
    return "\n".join(lines)
