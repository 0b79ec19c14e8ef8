"""Shell completion."""

from __future__ import annotations

import click

from ark.cli.common import json_option
from ark.hermes.selector import NAMES


def complete_piece(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    profile, slash, word = start.rpartition("/")
    return [profile + slash + name for name in NAMES if name.startswith(word.lower())]


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@json_option
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    For bash, add this to ~/.bashrc: eval "$(ark completion bash)"
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    script = kind(context.find_root().command, {}, "ark", "_ARK_COMPLETE").source()
    for line in script.splitlines():
        context.obj.line(line)
    context.obj.result({"script": script})
