"""The command line: parse, call, and present as text or JSON."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from ark.cli import interrupts
from ark.cli.render.output import Output
from ark.errors import ArkError, StoreFull, reason_of
from ark.text import suggestion

# Each command is imported only when it runs, because start-up is most of a small backup's time.
# The command `name` is the attribute `name_command` of its module.
SECTIONS = {
    "Start": {"demo": "demo", "setup": "setup", "init": "init", "recover": "recover"},
    "Back up": {
        "backup": "backup",
        "status": "status",
        "daemon": "schedule",
        "service": "schedule",
        "plugin": "plugin",
    },
    "Look": {
        **dict.fromkeys(["list", "show", "ls"], "browse"),
        "cat": "cat",
        "diff": "diff",
        **{name: name for name in ("log", "find", "lost", "stats", "homes")},
    },
    "Bring back": {"restore": "restore", "revert": "revert", "undo": "restore", "dismiss": "lost"},
    "Copies": {
        **dict.fromkeys(["remote", "push", "pull"], "remotes"),
        **dict.fromkeys(["import", "export"], "archive"),
    },
    "Upkeep": {
        **dict.fromkeys(["verify", "repair"], "verify"),
        "prune": "prune",
        **dict.fromkeys(["forget", "undelete", "pin", "unpin"], "forget"),
        "erase": "erase",
        **dict.fromkeys(["key", "kit"], "keys"),
        "settings": "settings",
        "completion": "completion",
    },
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no command {cmd_name}.{suggestion(cmd_name, MODULES)}")
        module = importlib.import_module(f"ark.cli.commands.{MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:10}", c.get_short_help_str(200)) for name, c in commands.items() if c]
                )


@click.group("ark", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ark-backup", prog_name="ark")
def ark() -> None:
    """Encrypted, versioned backups of a whole Hermes Agent, restorable one piece at a time."""


def _output_for(arguments: list[str]) -> Output:
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    return Output(as_json="--json" in options)


def _report_interrupt(output: Output) -> int:
    message = "Interrupted. The next run needs no clean-up."
    return output.fail("interrupted", message, interrupts.EXIT_CODE)


def run(arguments: list[str], output: Output | None = None) -> int:
    """Run one command, and return its exit code."""
    output = output or _output_for(arguments)
    try:
        code = ark.main(arguments, prog_name="ark", standalone_mode=False, obj=output)
        sys.stdout.flush()
        return code if isinstance(code, int) else 0
    except ArkError as error:
        return output.fail(error.code, str(error), error.exit_code)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 2
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        hint = f" See: {context.command_path} --help" if context else ""
        return output.fail("usage", error.format_message() + hint, 2)
    except (KeyboardInterrupt, click.Abort):
        return _report_interrupt(output)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        import errno

        where = f"{error.filename}: " if error.filename else ""
        message = f"{where}{reason_of(error)}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return output.fail(StoreFull.code, f"{message} Free some space and try again.", 1)
        return output.fail("failed", f"{message} Mend that and try again.", 1)


def _report_cpu() -> None:
    """Tell the daemon what this job has cost, with the children that have ended, such as rclone."""
    sys.stderr.write(f'{{"cpu_seconds": {sum(os.times()[:4]):.2f}}}\n')


def main() -> NoReturn:
    if os.environ.pop("ARK_REPORT_CPU", ""):
        atexit.register(_report_cpu)  # The first to be registered is the last to run.
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    # Imports and trees make many objects and no garbage. Searching them for cycles, as they are
    # made and again on the way out, would take a tenth of a small command's time.
    gc.set_threshold(100_000)
    output = _output_for(sys.argv[1:])
    try:
        interrupts.install(lambda: _report_interrupt(output))
        code = run(sys.argv[1:], output)
        gc.freeze()
        interrupts.leave(code)
    except KeyboardInterrupt:  # It came just before the command, or while an error was printed.
        interrupts.leave(_report_interrupt(output))
