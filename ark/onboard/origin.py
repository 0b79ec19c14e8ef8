"""Where this Ark came from, so that a new machine can install the same one.

Ark is on no package index, so a package of its name there would be somebody else's.
"""

from __future__ import annotations

import shlex
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from ark import processes
from ark.text import decode

_BY_NO_NAME = "Ark is on no package index: a package of that name is somebody else's."


class _Checkout(msgspec.Struct):
    vcs: str
    commit_id: str


class _DirectUrl(msgspec.Struct):
    """What an installer records of a source that is not an index, by PEP 610."""

    url: str
    vcs_info: _Checkout | None = None
    subdirectory: str = ""


def install_steps() -> list[str]:
    """Return the lines for the recovery kit. The indented lines are commands."""
    running_from = Path(__file__).resolve().parents[2]
    if (running_from / "scripts/rescue.py").is_file():
        return [*_from_folder(running_from), _BY_NO_NAME]
    try:
        recorded = metadata.distribution("ark-backup").read_text("direct_url.json")
        source = msgspec.json.decode(recorded or "", type=_DirectUrl)
    except (metadata.PackageNotFoundError, msgspec.DecodeError):
        return [
            "Nothing records where this Ark came from. Keep a copy of its source with this page,",
            "and run `pip install .` in that.",
            _BY_NO_NAME,
        ]
    return [*_from_url(source), _BY_NO_NAME]


def _from_url(source: _DirectUrl) -> list[str]:
    parts = urlsplit(source.url)
    if parts.scheme == "file":
        return _from_folder(Path(url2pathname(parts.path), source.subdirectory))
    url = _without_credentials(source.url)
    if source.vcs_info and source.vcs_info.vcs == "git":
        return _cloning(url, source.vcs_info.commit_id, source.subdirectory)
    if source.vcs_info:
        url = f"{source.vcs_info.vcs}+{url}@{source.vcs_info.commit_id}"
    url += f"#subdirectory={source.subdirectory}" if source.subdirectory else ""
    return [f"  pip install {shlex.quote(url)}"]


def _from_folder(path: Path) -> list[str]:
    """A checkout gives its newest commit that a remote on another machine is known to have."""
    if _git(path, "ls-files", "pyproject.toml"):
        head, inner = _git(path, "rev-parse", "HEAD"), _git(path, "rev-parse", "--show-prefix")
        for remote in sorted(_git(path, "remote").split(), key=lambda name: name != "origin"):
            url = _git(path, "remote", "get-url", "--", remote)
            branches = _git(
                path, "for-each-ref", "--format=%(objectname)", f"refs/remotes/{remote}"
            )
            shared = _git(path, "merge-base", "HEAD", *branches.split()) if branches else ""
            if _is_elsewhere(url):
                steps = _cloning(_without_credentials(url), shared or head, inner)
                if shared != head or _git(path, "status", "--porcelain", "--", "ark"):
                    steps.append(f"That remote may lack changes that are in {path}.")
                    steps.append("Push them, or keep a copy of that folder with this page.")
                return steps
    return [
        f"This Ark came from {path}, which would be lost with this machine.",
        "Keep a copy of that with this page, and run `pip install` on the copy.",
    ]


def _cloning(url: str, commit: str, inner: str) -> list[str]:
    return [
        f"  git clone {shlex.quote(url)} ark-source",
        f"  git -C ark-source checkout {shlex.quote(commit)}",
        f"  pip install {shlex.quote(f'./ark-source/{inner}'.rstrip('/'))}",
    ]


def _is_elsewhere(url: str) -> bool:
    """To git, a colon before any slash names a host, unless the colon follows a drive letter."""
    before, colon, _ = url.partition(":")
    return bool(colon) and len(before) > 1 and "/" not in before and before != "file"


def _without_credentials(url: str) -> str:
    """SSH needs its user's name. Over HTTP that is often a token, and so may a query be."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    user = f"{parts.username}@" if parts.username and parts.scheme.endswith("ssh") else ""
    return f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}"


def _git(folder: Path, *arguments: str) -> str:
    """Return git's answer, or "" where git fails or is not installed."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        done = processes.run(command, seconds=20)
    except OSError:
        return ""
    return "" if done.code else decode(done.stdout, errors="replace").strip()
