"""Joining the tab's modules into the single file that Hermes Desktop loads.

Desktop resolves no import of a sibling file. So each module becomes a function that returns its
exports. This reads only the forms of import and export that the tab's modules use.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from graphlib import TopologicalSorter

FILE = "desktop/plugin.js"
_ENTRY = "entry"
_HEAD = "// `ark plugin install` writes this file from the modules in dashboard/ and desktop/.\n"
_OWN_IMPORT = re.compile(r'^import (\w+|\{[^}]*\}) from "\.[./\w]*/(\w+)\.js";\n', re.MULTILINE)
_DESKTOPS_IMPORT = re.compile(r'^import [^;]* from "[^."][^"]*";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const) (\w+))", re.MULTILINE)


def render(files: Mapping[str, bytes]) -> bytes:
    """`files` are the plugin's, by path. A module in desktop/ stands in for its namesake."""

    def source(name: str) -> str:
        return (files.get(f"desktop/{name}.js") or files[f"dashboard/{name}.js"]).decode()

    sources: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    waiting = [_ENTRY]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name] = source(name).replace("\r\n", "\n")
            needs[name] = [found[2] for found in _OWN_IMPORT.finditer(sources[name])]
            waiting += needs[name]
    imports = [line for text in sources.values() for line in _DESKTOPS_IMPORT.findall(text)]
    style = f"const STYLE = {json.dumps(files['dashboard/style.css'].decode())};\n"
    modules = [_wrapped(name, sources[name]) for name in TopologicalSorter(needs).static_order()]
    end = f"export default {_ENTRY}_js.default;\n"
    return "".join([_HEAD, *dict.fromkeys(imports), style, *modules, end]).encode()


def _wrapped(name: str, text: str) -> str:
    def bind(found: re.Match[str]) -> str:
        return f"const {found[1]} = {found[2]}_js{'' if '{' in found[1] else '.default'};\n"

    exported = [found[2] for found in _EXPORT.finditer(text)]
    text = _EXPORT.sub(r"\1", _OWN_IMPORT.sub(bind, _DESKTOPS_IMPORT.sub("", text)))
    text, defaults = re.subn(r"(?m)^export default ", "const byDefault = ", text)
    exported += ["default: byDefault"] if defaults else []
    return f"\nconst {name}_js = (() => {{\n{text}return {{ {', '.join(exported)} }};\n}})();\n"
