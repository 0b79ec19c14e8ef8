"""Results as Markdown tables, and as a chart."""

import statistics

OPERATIONS = {
    "first": "First backup",
    "hour": "After an hour of chat",
    "idle": "Nothing changed",
    "restore": "Full restore",
    "memory": "`restore memory`",
}
STORES = ("folder", "MinIO")
# Ark ÷ restic, for each store.
TIME_TARGETS = {
    "first": (0.75, 0.75),
    "hour": (0.40, 0.60),
    "idle": (0.35, 0.70),
    "restore": (0.70, 0.90),
    "memory": (0.50, 0.90),
}
MEMORY_TARGET = 1.15
FIND_TARGET_SECONDS, FIND_TARGET_MIB = 3, 300
HISTORY_TARGETS = {"checkpoint": 0.4, "log": 1, "lost": 1, "revert": 1}  # seconds
ONE_CHAT_TARGETS = {"standard": "8 MB", "large": "15 MB and 60 requests"}


def _table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _against(value, target, digits=2):
    missed = "**missed** " if value > target else ""
    return f"{value:.{digits}f}", f"{missed}{target:.2f}"


def _mb(size):
    return f"{size / 1e6:,.{2 if size < 1e7 else 0}f} MB"


def _cost(cost):
    return f"{cost['seconds']:.2f} s, {cost['peak_mib']:.0f} MiB"


def speed(found):
    rows = []
    for at, store in enumerate(STORES):
        pair = f"Ark {store}", f"restic {store}"
        for operation, title in OPERATIONS.items():
            ark, restic = (found[operation][name] for name in pair)
            times = [
                f"{c['seconds']:.2f} s ({c['fastest']:.2f}–{c['slowest']:.2f})"
                for c in (ark, restic)
            ]
            ratio = _against(ark["seconds"] / restic["seconds"], TIME_TARGETS[operation][at])
            rows.append([title, store, *times, *ratio])
        ark, restic = (max(found[o][name]["peak_mib"] for o in OPERATIONS) for name in pair)
        peaks = f"{ark:.0f} MiB", f"{restic:.0f} MiB"
        rows.append(["Peak memory", store, *peaks, *_against(ark / restic, MEMORY_TARGET)])
    key_file, passphrase = found["list"]["key file"], found["list"]["passphrase"]
    return (
        _table(["", "Store", "Ark", "restic", "Ark ÷ restic", "Target"], rows)
        + f"\n\n`ark list` takes {_cost(key_file)} with the key file, and {_cost(passphrase)}"
        " with a passphrase.\n`ark restore all --yes` into an empty home takes"
        f" {_cost(found['restore in place']['Ark folder'])}."
    )


def day(found):
    spans = {"first": "First backup", "hour": "Ordinary hour", "day": "24 hours"}
    rows = []

    def add(title, ours, theirs, span, target):
        ark, restic = found[ours][span], found[theirs][span]
        rows.append([*title, _mb(ark), _mb(restic), *_against(ark / restic, target, 3)])

    for store in STORES:
        for (span, title), target in zip(spans.items(), (1.0, 0.04, 0.33), strict=True):
            add([title, store], f"Ark {store}", f"restic {store}", span, target)
    pair = "Ark, rebuild", "restic folder"
    add(["First backup of `state.db` alone, rebuild", "folder"], *pair, "database", 0.3)
    add(["24 hours, rebuild", "folder"], *pair, "day", 0.01)
    return (
        _table(["", "Store", "Ark", "restic", "Ark ÷ restic", "Target"], rows)
        + f"\n\nThe worst ordinary hour stores {found['worst_over_floor']:.2f} times its changed"
        " pages under zstd 3 (target 1.2)."
    )


def context(found):
    def cell(cost):
        if not cost:
            return ""
        return f"{cost['seconds']:.2f} s" + (f", {_mb(cost['bytes'])}" if "bytes" in cost else "")

    operations = list(OPERATIONS)[:4]
    rows = [[name, *(cell(by.get(o)) for o in operations)] for name, by in found.items()]
    return _table(["", *map(OPERATIONS.get, operations)], rows)


def large(found):
    titles = OPERATIONS | {
        "hour, cache lost": "After an hour, with the cache lost",
        "rewrite": "After Hermes rewrote its indexes",
        "hour after it": "Three hours after that",
    }
    rows = [
        [titles[name], _cost(cost), _mb(cost["bytes"]) if "bytes" in cost else ""]
        for name, cost in found.items()
        if name in titles
    ]
    size = f"{_mb(found['database_bytes'])} of `state.db`, {found['files']:,} files"
    return (
        _table([size, "Time, peak memory", "Stored"], rows)
        + f"\n\nThe worst of those three hours stores {found['worst_over_floor']:.2f} times its"
        " changed pages (target 1.2)."
    )


def snapshots(found):
    names = next(iter(found.values()))
    rows = [[name, *(_cost(by[name]) for by in found.values())] for name in names]
    return _table(["", *(f"{int(count):,} snapshots" for count in found)], rows)


def history(found):
    rows = []
    for name, cost in found["costs"].items():
        target = HISTORY_TARGETS.get(name.split()[0])
        rows.append([name, _cost(cost), _against(cost["seconds"], target)[1] if target else ""])
    sizes = [
        f"a change to one {kind} stores {statistics.median(each) / 1000:.1f} kB at the median, and"
        f" {max(each) / 1000:.1f} kB at most"
        for kind, each in found["stored"].items()
    ]
    table = _table([f"{found['changes']:,} changes", "Time, peak memory", "Target, s"], rows)
    return f"{table}\n\nWith its checkpoint, {'; '.join(sizes)} (target 10 kB)."


def erase(found):
    rows = [
        [name, each["snapshots"], f"{each['seconds']:.0f}", f"{each['peak_mib']:.0f}"]
        + [_mb(each[side]) for side in ("bytes_before", "bytes_after")]
        for name, each in found.items()
    ]
    return _table(["", "Snapshots rewritten", "s", "Peak MiB", "MB before", "MB after"], rows)


def find(found):
    rows = [
        [
            name,
            f"{cost['hits']:,}",
            f"{cost['first_seconds']:.2f}",
            *_against(cost["seconds"], FIND_TARGET_SECONDS),
            f"{cost['cpu_seconds']:.2f}",
            *_against(cost["peak_mib"], FIND_TARGET_MIB, 0),
        ]
        for name, cost in found.items()
    ]
    head = ["", "Hits", "First line, s", "All, s", "Target", "CPU, s", "Peak MiB", "Target"]
    return _table(head, rows)


def network(found):
    rows = [
        [name, _cost(cost), cost["requests"], _mb(cost["bytes"])]
        for name, cost in found.items()
        if name != "repository_bytes"
    ]
    ratio = found["restore, aged"]["bytes"] / found["restore, fresh"]["bytes"]
    return (
        _table(["", "Time, peak memory", "Requests", "Downloaded"], rows)
        + f"\n\nThe aged repository's restore reads {ratio:.2f} times the fresh one's (target 1.5)."
    )


def sftp(found):
    rows = [
        [name, f"{c['seconds']:.2f} s ({c['fastest']:.2f}–{c['slowest']:.2f})"]
        for name, c in found.items()
    ]
    ratio, target = _against(
        found["Ark's push"]["seconds"] / found["restic's backup"]["seconds"], 1
    )
    return (
        _table(["A first copy over SFTP", "Time"], rows)
        + f"\n\nArk's push takes {ratio} times restic's backup (target {target})."
    )


def one_chat(found):
    def downloaded(cost):
        return f"{_mb(cost['bytes'])}, {cost['requests']} requests" if cost else ""

    tables, caches = [], ("warm", "cold", "cold, never pruned")
    for name, home in found.items():
        rows = [
            [operation, *(downloaded(costs.get(cache)) for cache in caches)]
            for operation, costs in home["operations"].items()
        ]
        title = f"{_mb(home['database_bytes'])} (target {ONE_CHAT_TARGETS[name]})"
        tables.append(_table([title, *(f"Cache {cache}" for cache in caches)], rows))
    return "\n\n".join(tables)


def plugin(found):
    rows = [
        [f"{kind}, {condition}", times["median_ms"], times["p95_ms"], found["targets_ms"][kind]]
        for condition in ("idle", "during_backup")
        for kind, times in found[condition].items()
    ]
    return _table(["", "Median, ms", "95th percentile, ms", "Target, ms"], rows)


def chart(times, sizes):
    """Seconds to a folder on the left, and a day's bytes on the right."""
    colours = {"Ark": "#1f6feb", "restic": "#9aa4ae", "Ark, rebuild": "#1a7f37"}
    shapes = ['<rect width="860" height="310" rx="8" fill="#fff"/>']

    def text(x, y, words, more=""):
        shapes.append(f'<text x="{x:.0f}" y="{y:.0f}" {more}>{words}</text>')

    def bar(x, y, length, height, name, label):
        size = f'width="{max(length, 1.5):.1f}" height="{height}"'
        shapes.append(f'<rect x="{x}" y="{y}" {size} fill="{colours[name]}"/>')
        text(x + length + 6, y + height / 2 + 4, label)

    heading, right = 'font-size="15" font-weight="600"', 'text-anchor="end"'
    text(20, 30, "Seconds, to a folder", heading)
    longest = max(times[o][f"{n} folder"]["seconds"] for o in OPERATIONS for n in ("Ark", "restic"))
    for row, (operation, title) in enumerate(OPERATIONS.items()):
        y = 52 + row * 50
        text(160, y + 22, title.replace("`", ""), right)
        for at, name in enumerate(("Ark", "restic")):
            seconds = times[operation][f"{name} folder"]["seconds"]
            label = f"{seconds:.2f}" + (f" {name}" if row == 0 else "")
            bar(170, y + at * 18, 230 * seconds / longest, 16, name, label)

    text(510, 30, "Stored in 24 hourly backups", heading)
    bars = {
        "restic": ("restic folder", "restic"),
        "Ark": ("Ark folder", "Ark"),
        "Ark, rebuild": ("Ark, rebuild", 'Ark, search_index = "rebuild"'),
    }
    largest = max(sizes[key]["day"] for key, _ in bars.values())
    for row, (name, (key, title)) in enumerate(bars.items()):
        y, size = 78 + row * 80, sizes[key]["day"]
        text(510, y - 8, title)
        bar(510, y, 265 * size / largest, 34, name, _mb(size))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 310" width="860" height="310"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
