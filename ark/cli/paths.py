"""The type of an argument that names a file or folder for Ark to write."""

from __future__ import annotations

import os
from pathlib import Path

import click

from ark.store.address import require_local


class LocalPath(click.Path):
    """Checks the text as it was typed, because a Path drops the ./ that marks it as local."""

    def convert(
        self,
        value: str | os.PathLike[str],
        param: click.Parameter | None,
        ctx: click.Context | None,
    ) -> Path:
        require_local(os.fspath(value))
        return Path(os.path.expanduser(value))


LOCAL_PATH = LocalPath()
