"""Results as Markdown tables, and as a chart."""

import statistics

OPERATIONS = {
    "first": "First backup",
    "hour": "After an hour of chat",
    "idle": "Nothing changed",
    "restore": "Full restore",
    "memory": "`restore memory`",
}
# Each target is of Ark ÷ restic. These are for default settings and a folder.
TIME_TARGETS = {"first": 0.55, "hour": 0.40, "idle": 0.30, "restore": 3.0, "memory": 0.50}
DAY_TARGETS = {"0.19": 0.005, "newer": 0.01}
RECOVER_TARGET = 0.75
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


def _spread(cost):
    return f"{cost['seconds']:.2f} s ({cost['fastest']:.2f}–{cost['slowest']:.2f})"


def speed(layouts):
    rows, others = [], []
    for layout, found in layouts.items():
        for operation, title in OPERATIONS.items():
            by = found[operation]
            ark, restic = by["Ark folder"], by["restic folder"]
            ratio = _against(ark["seconds"] / restic["seconds"], TIME_TARGETS[operation])
            rows.append([title, layout, _spread(ark), _spread(restic), *ratio])
            pairs = (("Ark store", "restic folder"), ("Ark MinIO", "restic MinIO"))
            times = [(by[ours]["seconds"], by[theirs]["seconds"]) for ours, theirs in pairs]
            others.append([title, layout, *(f"{a:.2f} s, {a / b:.2f}" for a, b in times)])
        ark, restic = (
            max(found[o][f"{name} folder"]["peak_mib"] for o in OPERATIONS)
            for name in ("Ark", "restic")
        )
        peaks = f"{ark:.0f} MiB", f"{restic:.0f} MiB"
        rows.append(["Peak memory", layout, *peaks, *_against(ark / restic, MEMORY_TARGET)])
    found = layouts["0.19"]
    key_file, passphrase = found["list"]["key file"], found["list"]["passphrase"]
    return (
        _table(["", "Hermes", "Ark", "restic", "Ark ÷ restic", "Target"], rows)
        + "\n\n"
        + _table(["Ark's time, and Ark ÷ restic", "Hermes", '`"store"`', "To MinIO"], others)
        + f"\n\n`ark list` takes {_cost(key_file)} with the key file, and {_cost(passphrase)}"
        " with a passphrase.\n`ark restore all --yes` into an empty home takes"
        f" {_cost(found['restore in place']['Ark folder'])}."
    )


def day(layouts):
    spans = {"first": "First backup", "hour": "Ordinary hour", "day": "24 hours"}
    rows = []
    for layout, found in layouts.items():
        for span, title in spans.items():
            ark, restic, stored = (
                found[name][span] for name in ("Ark folder", "restic folder", "Ark store")
            )
            target = DAY_TARGETS[layout] if span == "day" else None
            missed = "**missed** " if target and ark / restic > target else ""
            ratio = f"{ark / restic:.3f}", f"{missed}{target or ''}"
            rows.append([title, layout, _mb(ark), _mb(restic), *ratio, _mb(stored)])
    worst = max(found["worst_over_floor"] for found in layouts.values())
    head = ["", "Hermes", "Ark", "restic", "Ark ÷ restic", "Target", 'Ark with `"store"`']
    return (
        _table(head, rows) + f'\n\nWith `"store"`, the worst ordinary hour stores {worst:.2f} times'
        " its changed pages under zstd 3 (target 1.2)."
    )


def recovery(layouts):
    links, uses = [], []
    for layout, found in layouts.items():
        link, before, after = found["link"], *found["hermes"].values()
        times = (f"{link[name]:.1f} s" for name in ("Ark", "Ark, to its end", "restic"))
        links.append([layout, *times, *_against(link["Ark"] / link["restic"], RECOVER_TARGET)])
        cells = (f"{1000 * before[name]:.1f}, {1000 * after[name]:.1f}" for name in before)
        uses.append([layout, *cells])
    head = ["Hermes", "Ark: home is back", "Ark: ended", "restic", "Ark ÷ restic", "Target"]
    firsts = [f"First {name}" for name in before]
    return f"{_table(head, links)}\n\n{_table(['ms before, and after', *firsts], uses)}"


def context(found):
    def cell(cost):
        if not cost:
            return ""
        return f"{cost['seconds']:.2f} s" + (f", {_mb(cost['bytes'])}" if "bytes" in cost else "")

    operations = list(OPERATIONS)[:4]
    rows = [[name, *(cell(by.get(o)) for o in operations)] for name, by in found.items()]
    return (
        _table(["", *map(OPERATIONS.get, operations)], rows)
        + f"\n\nLitestream ships {_mb(found['Litestream']['day_bytes'])} in 24 hours of chat."
    )


def large(found):
    titles = OPERATIONS | {
        "hour, cache lost": "After an hour, with the cache lost",
        "rewrite": "After Hermes rewrote its indexes",
    }
    rows = [
        [titles[name], _cost(cost), _mb(cost["bytes"]) if "bytes" in cost else ""]
        for name, cost in found.items()
        if name in titles
    ]
    size = f"{_mb(found['database_bytes'])} of `state.db`, {found['files']:,} files"
    return _table([size, "Time, peak memory", "Stored"], rows)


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
    rows = [[name, _spread(cost)] for name, cost in found.items()]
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
    colours = {"Ark": "#1f6feb", "restic": "#9aa4ae", "Ark, store": "#8fb7f5"}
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
        "Ark, store": ("Ark store", 'Ark, search_index = "store"'),
        "Ark": ("Ark folder", "Ark"),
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
