"""Finding what a package manager or installer put in a folder, from the evidence that it leaves.

Each finder takes a folder's path, and returns the paths within it that the manager can make
again. WHOLE stands for the folder itself. Whatever the evidence does not cover is someone's own.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cache

from ark.disk import read_or_empty
from ark.hermes.documents import json_object

WHOLE = ""
CACHE_TAG = "CACHEDIR.TAG"
_CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
_MOST_READ_BYTES = 16 * 2**20
_PYTHON = r"(?:python|pypy)\d\.\d+t?"
# What `venv`, virtualenv and uv write, and the compiled libraries that come with packages.
_ENVIRONMENT = re.compile(
    rf"""pyvenv\.cfg | CACHEDIR\.TAG | \.lock | [Ll]ib/site-packages
    | (?:lib|lib64|include)/{_PYTHON} | include/site | lib/[^/]+\.(?:so|dylib)[.\d]*
    | (?:bin|Scripts)/(?: (?:pythonw?|pypy|pip|𝜋thon)[-.\d]*t?(?:\.exe)? | __pycache__
        | (?:[Aa]ctivate|deactivate)(?:\.(?:bat|csh|fish|nu|ps1|xsh)|_this\.py)? | pydoc\.bat )""",
    re.VERBOSE,
)
_ENVIRONMENT_FOLDERS = ("bin", "lib", "lib64", "include", "Scripts", "Lib", "Include")
# A line of a package's RECORD that names a file outside site-packages, such as a command.
_RECORDED_OUTSIDE = re.compile(rb"\n(?:\.\./)+([^,\r\n]+)")
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_PACKAGE_NAME = re.compile(r"(?:@[^/]+/)?[^./][^/]*(?<!node_modules)")
_NODE_BOOKKEEPING = re.compile(
    r"\.(?:bin|cache|vite(?:-temp)?|pnpm|bun|store|package-lock\.json|modules\.yaml"
    r"|pnpm-workspace-state(?:-v\d+)?\.json|yarn-integrity|yarn-state\.yml)"
)


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _owned(
    folder: str, owns: Callable[[str], bool], may_hold: Callable[[str], bool], inner: str = WHOLE
) -> list[str]:
    """The outermost paths at or beneath `inner` that hold nothing but what `owns` accepts."""
    if inner and owns(inner):
        return [inner]
    if inner and not may_hold(inner):
        return []
    try:
        names = os.listdir(os.path.join(folder, inner))
    except OSError:
        return []
    children = [f"{inner}/{name}" if inner else name for name in names]
    found = [path for child in children for path in _owned(folder, owns, may_hold, child)]
    return [inner] if found == children else found


def among(folder: str, names: list[str]) -> list[str]:
    """Return the entries of the folder that have one of the given names."""
    return names if WHOLE in names else _owned(folder, names.__contains__, lambda inner: False)


def _is_file(path: str) -> bool:
    """Every folder is asked for its markers, and `access` is the quickest to say no."""
    return os.access(path, os.F_OK) and os.path.isfile(path)


def has_cache_tag(folder: str) -> bool:
    path = f"{folder}/{CACHE_TAG}"
    return _is_file(path) and read_or_empty(path, len(_CACHE_SIGNATURE)) == _CACHE_SIGNATURE


def is_environment(folder: str) -> bool:
    return _is_file(f"{folder}/pyvenv.cfg")


def in_environment(folder: str) -> list[str]:
    """A virtual environment can share its folder, even its bin/ and lib/, with someone's files."""

    @cache
    def recorded() -> tuple[set[str], set[str]]:
        files = set(_recorded_outside(folder))
        return files, {path[:end] for path in files for end, c in enumerate(path) if c == "/"}

    def owns(inner: str) -> bool:
        if inner == ".gitignore":
            return read_or_empty(f"{folder}/{inner}", _MOST_READ_BYTES).split()[-1:] == [b"*"]
        if inner == "lib64":
            return os.path.islink(f"{folder}/{inner}")
        if _ENVIRONMENT.fullmatch(inner):
            return True
        return inner not in _ENVIRONMENT_FOLDERS and inner in recorded()[0]

    return _owned(
        folder, owns, lambda inner: inner in _ENVIRONMENT_FOLDERS or inner in recorded()[1]
    )


def _recorded_outside(environment: str) -> Iterator[str]:
    libraries = [f"lib/{name}" for name in _names(f"{environment}/lib")]
    for library in (*libraries, "Lib"):
        packages = f"{environment}/{library}/site-packages"
        for name in _names(packages):
            if name.endswith(".dist-info"):
                record = b"\n" + read_or_empty(f"{packages}/{name}/RECORD", _MOST_READ_BYTES)
                yield from map(os.fsdecode, _RECORDED_OUTSIDE.findall(record))


def in_node_modules(folder: str) -> list[str]:
    """The packages that the package.json beside the folder asks for, directly or through others."""
    project = os.path.dirname(folder)
    folder = f"{project}/node_modules"  # Paths are compared as text below, also on Windows.
    if not (manifest := json_object(f"{project}/package.json")):
        return []
    names = _names(folder)
    names += [f"{s}/{name}" for s in names if s[0] == "@" for name in _names(f"{folder}/{s}")]
    # A workspace is linked in, and its dependencies are installed with the project's.
    links = {name for name in names if os.path.islink(f"{folder}/{name}")}
    workspaces = [f"{folder}/{name}" for name in links] if "workspaces" in manifest else []
    needed = _dependencies({project, *workspaces}, project)

    def owns(inner: str) -> bool:
        if _NODE_BOOKKEEPING.fullmatch(inner) or f"{folder}/{inner}" in needed:
            return True
        # pnpm links its own store's packages in.
        return inner in links and "/.pnpm/" in os.path.realpath(f"{folder}/{inner}")

    return _owned(folder, owns, lambda inner: inner.startswith("@") and "/" not in inner)


def _dependencies(roots: set[str], project: str) -> set[str]:
    """The folders of `roots` and of all the packages that they need, found as Node finds them."""
    found, waiting = set(roots), list(roots)
    while waiting:
        package = waiting.pop()
        manifest = json_object(f"{package}/package.json")
        # A package's own development tools are not installed with it.
        keys = [key for key in _DEPENDENCIES if package in roots or key != "devDependencies"]
        tables = [table for key in keys if isinstance(table := manifest.get(key), dict)]
        # A package that is said to come from node_modules itself can be fetched from nowhere.
        names = (n for table in tables for n in table if "node_modules/" not in str(table[n]))
        for name in filter(_PACKAGE_NAME.fullmatch, names):
            above = package
            while above != project and not os.path.lexists(f"{above}/node_modules/{name}"):
                above = above.rpartition("/node_modules/")[0]
            installed = f"{above}/node_modules/{name}"
            if installed not in found:
                found.add(installed)
                if not os.path.islink(installed):  # links can form a circle
                    waiting.append(installed)
    return found


def in_tool_store(folder: str) -> list[str]:
    """Hermes's package manager lists what it has put in tools/ in facts.json."""
    packages = json_object(f"{folder}/facts.json").get("packages")
    facts = packages.values() if isinstance(packages, dict) else ()
    named = (fact.get("entry") for fact in facts if isinstance(fact, dict))
    entries = [entry for entry in named if isinstance(entry, str) and entry]
    return [*entries, "facts.json", ".install.lock"] if entries else []
