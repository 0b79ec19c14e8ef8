"""Reading YAML within bounds, and hiding the credentials in it."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ark.hermes.documents import Unparsable, as_text
from ark.text import valid

NOT_SET = "(not set)"
HIDDEN = "(hidden)"
MAX_BYTES = 2**20
MAX_DEPTH = 40
MAX_EXPANDED = 4 * MAX_BYTES  # aliases and long keys can make a small file expand without end
_VALUE_WEIGHT = 40  # what one value counts for, beside its characters
_LONG_NUMBER = re.compile(r"[-+]?[0-9][0-9a-fA-Fxob_:.]{500}")  # converting one is quadratic
_TOO_LARGE = "it is nested too deeply, or expands to too many values"
_SECRET_NAME = re.compile(
    r"(?i)(key|keys|token|secret|secrets|password|passwd|password_hash|passphrase|credentials?"
    r"|authorization|cookie|dsn|webhook(_url)?|headers)(\.|$)|(^|\.)env(\.|$)"
)
_SECRET_VALUE = re.compile(
    r"(?i)://[^/\s]*@|(key|token|secret|password|auth)\w{0,40}[= ]\S|\bbearer \S"
    r"|\b(sk|ghp|gho|github_pat|xox[a-z]|hf)[-_][\w-]{8}"
)
_SECRET_IN_COMMENT = re.compile(r"(?i)(key|token|secret|passw|authorization)\w{0,40}\W{0,3}[:=]")
_NOT_SECRET = ("", '""', "null", "~", "true", "false", "[]")


def _check_size(text: str, loader: Any) -> None:
    """Refuse YAML that is too large, before anything is built.

    Parsing events needs no recursion.
    """
    import yaml

    total, weights = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += _VALUE_WEIGHT
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            weights[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            if (event.tag or not event.style) and _LONG_NUMBER.match(event.value):
                raise Unparsable("it holds too long a number")
            weights[event.anchor] = _VALUE_WEIGHT + len(event.value)
            total += weights[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise Unparsable(_TOO_LARGE)
            total += weights.get(event.anchor, 0)
        if total > MAX_EXPANDED or len(opened) > MAX_DEPTH:
            raise Unparsable(_TOO_LARGE)


def load(data: bytes) -> dict[Any, Any]:
    import yaml

    if len(data) > MAX_BYTES:
        raise Unparsable("it is larger than 1 MiB")
    text, loader = as_text(data), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _check_size(text, loader)
        value = yaml.load(text, loader)
    except Unparsable:
        raise
    except Exception as error:  # PyYAML's constructors let all kinds through, as for `!!int x`
        mark = getattr(error, "problem_mark", None)
        raise Unparsable("it is not YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
    if not isinstance(value, dict | None):
        raise Unparsable("it is not a mapping of keys")
    return value or {}


def dump(value: Any) -> str:
    """Spell a value as Hermes does, in full and without anchors."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    return yaml.dump(value, Dumper=Dumper, allow_unicode=True, sort_keys=False)


def flatten(config: dict[Any, Any]) -> dict[str, Any]:
    """Return the values by dotted key. A list of plain values counts as one value."""
    flat: dict[str, Any] = {}
    waiting: list[tuple[str, Any]] = [("", config)]
    room = MAX_EXPANDED
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, list) and any(isinstance(v, dict | list | tuple) for v in value):
            names = [v.get("name") if isinstance(v, dict) else None for v in value]
            named = all(isinstance(n, str) for n in names) and len(set(names)) == len(names)
            value = dict(zip(names, value, strict=True) if named else enumerate(value))
        elif isinstance(value, tuple):
            value = dict(enumerate(value))
        if not isinstance(value, dict):
            flat[key] = value
            continue
        for name, inner in reversed(value.items()):
            path = valid(f"{key}.{name}" if key else str(name))
            if (room := room - len(path)) < 0:
                raise Unparsable(_TOO_LARGE)
            waiting.append((path, inner))
    return flat


def values(data: bytes) -> dict[str, str]:
    """Return each value as JSON, by dotted key."""
    return {
        key: valid(json.dumps(value, ensure_ascii=False, default=str))
        for key, value in flatten(load(data)).items()
    }


def is_secret(key: str, value: str) -> bool:
    if value.lower() in _NOT_SECRET:
        return False
    return bool(_SECRET_NAME.search(key) or _SECRET_VALUE.search(value.replace('", "', " ")))


def hidden_alike(key: str, sides: Sequence[str], whole: Sequence[str] = ()) -> list[str]:
    """Hide every version of a value if one is secret, as the others may hold the same secret.

    Where the sides are cut out of lists, `whole` gives those lists.
    """
    if not any(value == HIDDEN or is_secret(key, value) for value in (*sides, *whole)):
        return list(sides)
    return [v if v.lower() in (*_NOT_SECRET, NOT_SET) else HIDDEN for v in sides]


def _secret_spans(
    node: Any, key: str, also: Collection[str] = (), before: str = ""
) -> Iterator[tuple[int, int, str]]:
    """Where each secret value starts and ends, and its key. The keys in `also` count as secret."""
    import yaml

    if isinstance(node, yaml.MappingNode):
        for name, inner in node.value:
            label = name.value[-200:] if isinstance(name, yaml.ScalarNode) else ""
            yield from _secret_spans(inner, f"{key}.{label}", also)
    elif isinstance(node, yaml.SequenceNode):
        for inner in node.value:
            yield from _secret_spans(inner, key, also, before)
            # As in [--token, VALUE].
            is_flag = isinstance(inner, yaml.ScalarNode) and inner.value.startswith("-")
            before = f"{inner.value} " if is_flag else ""
    elif node is not None and node.value and (key in also or is_secret(key, before + node.value)):
        yield node.start_mark.index, node.end_mark.index, key


def _secret_keys(data: bytes) -> set[str]:
    import yaml

    try:
        flatten(load(data))
        return {key for *_, key in _secret_spans(yaml.compose(as_text(data), yaml.SafeLoader), "")}
    except (Unparsable, yaml.YAMLError):
        return set()


def masked_lines(data: bytes, beside: bytes = b"") -> list[str]:
    """The file with its comments and layout, and whatever looks like a credential hidden.

    Where the version `beside` is shown with it, a key that only that version hides is hidden too.
    """
    import yaml

    also = _secret_keys(beside) - _secret_keys(data) if beside else ()
    try:
        flatten(load(data))
        text = as_text(data)
        secrets = set(_secret_spans(yaml.compose(text, yaml.SafeLoader), "", also))
    except (Unparsable, yaml.YAMLError) as error:
        why = error if isinstance(error, Unparsable) else "it is not plain YAML"
        return [f"(It may hold credentials, which cannot be hidden as {why}. Add --reveal.)"]
    parts, at = list[str](), 0
    for start, end, _ in sorted(secrets):
        parts += text[at:start], HIDDEN, "\n" * text.endswith("\n", start, end)
        at = end
    return [_mask_comment(line) for line in "".join([*parts, text[at:]]).splitlines()]


def _mask_comment(line: str) -> str:
    start, sign, comment = line.partition("#")
    if found := _SECRET_IN_COMMENT.search(comment):
        rest = comment[found.end() :].strip()
        return f"{start}{sign}{comment[: found.end()]} {HIDDEN}" if rest else line
    looks_secret = any(_SECRET_VALUE.search(word) for word in comment.split())
    return f"{start}{sign} {HIDDEN}" if looks_secret or "bearer " in comment.lower() else line
