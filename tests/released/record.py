"""Records what a release promises to programs, and an installation that the release wrote.

Run this once for each release, with only that release's `ark` folder first on the path:

    PYTHONPATH=RELEASE:. python -P tests/released/record.py COMMIT

It writes COMMIT.json and COMMIT.tar.gz beside itself. Never record a release a second time.
"""

import inspect
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import click

import ark
from ark.cli import ark as root
from ark.machine.settings import Settings
from ark.plugin.routes import router
from tests.support import homes
from tests.support.inprocess import call

HERE = Path(__file__).parent
PASSPHRASE = "a dummy passphrase for the released sample"
KEYED_BY_DATA = ("counts", "skipped", "not_covered", "carried", "open")


def commands(command=root, name="ark"):
    yield name
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    yield from (f"{name} argument {number}" for number, _ in enumerate(arguments, 1))
    for option in (each for each in command.params if isinstance(each, click.Option)):
        yield from (f"{name} {flag}{'' if option.is_flag else ' VALUE'}" for flag in option.opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from commands(command.get_command(context, word), f"{name} {word}")


def parameters(name, function):
    for number, each in enumerate(inspect.signature(function).parameters.values()):
        where = "" if each.kind is each.KEYWORD_ONLY else f"{number} "
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{name}({where}{each.name}{default})"


def api():
    for name in ark.__all__:
        exported = getattr(ark, name)
        yield from parameters(name, exported)
        for method, function in inspect.getmembers(exported, inspect.isfunction):
            if not method.startswith("_"):
                yield from parameters(f"{name}.{method}", function)


def routes():
    for route in router.routes:
        for method in route.methods:
            yield f"{method} {route.path}"
            yield from (
                f"{method} {route.path} {n}" for n in inspect.signature(route.endpoint).parameters
            )


def surface():
    settings = (f"setting {name}" for name in Settings.__struct_fields__)
    return {*commands(), *api(), *routes(), *settings}


def shape(path, value):
    """The path and type of each value. Every key counts, but null says nothing of the type."""
    yield path
    if value is not None:
        yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict) and not path.endswith(KEYED_BY_DATA):
        for key, inner in value.items():
            yield from shape(f"{path}.{key}", inner)
    for inner in value if isinstance(value, list) else ():
        yield from shape(f"{path}[]", inner)


def environment(folder):
    """Stand-ins keep the journey from installing a service or running a real Hermes."""
    for name in ("systemctl", "hermes"):
        homes.write(folder / "bin" / name, "#!/bin/sh\n", 0o755)
    (folder / "user").mkdir(exist_ok=True)
    places = {"HOME": "user", "XDG_CONFIG_HOME": "user", "HERMES_HOME": "hermes", "ARK_DIR": "ark"}
    return {name: str(folder / inner) for name, inner in places.items()} | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "ARK_PASSPHRASE": PASSPHRASE,
        "ARK_NEW_PASSPHRASE": f"{PASSPHRASE} again",
    }


def lose_things(home):
    homes.set_memory(home, ["Learned since."])
    shutil.rmtree(home / "skills/general/weather")
    homes.delete_chat(home, "chat-2")
    homes.sql(home, "DELETE FROM messages WHERE content = 'Feed it twice a day.'")


def journey(folder):
    """Run every command but the daemon, and return each one's exit code and JSON keys."""
    found, home, far = set(), homes.make_home(folder / "hermes"), str(folder / "far")

    def run(line, *more):
        result = call(*line.split(), *more, "--json", code=None)
        found.update([f"{line} exits {result.code}", *shape(line, result.json)])
        return result.json

    def each(lines):
        for line in lines.split(", "):
            run(line)

    each("demo, init, backup --label first, backup --dry-run")
    run("remote add far", far)
    lose_things(home)
    each("diff, backup --no-push, push, pull, remote list, status --notify, list, show, ls")
    each("ls memory first, ls file:workspace, cat soul, log memory, find starter, lost")
    each("restore memory, restore all --dry-run, restore all --yes, undo --yes, dismiss all")
    each("lost --drop weather, restore nothing, show nothing, pin, unpin, forget first")
    each("undelete, list --trash, undelete first, prune --dry-run, prune, verify, verify --drill")
    managed = homes.write(home / ".managed", "")  # So the plugin reports that it is not enabled.
    each("repair, key list, key check, kit, plugin install, plugin status, plugin remove")
    managed.unlink()
    each("service status, service uninstall, setup --yes --no-service --no-plugin")
    run("restore skills first --target", folder / "out")
    run("export", folder / "out.zip"), run("import", folder / "out.zip")
    run("key remove --yes", run("key add")["added"])
    run("remote remove far"), run("key passwd")
    shutil.rmtree(home), shutil.rmtree(folder / "ark")
    run("recover --yes", far)
    return found


def leave_an_installation(folder):
    """It has a remote, an open alert, and two restores that can be undone."""
    home = homes.make_home(folder / "hermes")
    call("init"), call("remote", "add", "far", folder / "far"), call("backup", "--label", "first")
    lose_things(home)
    call("backup")
    (
        call("restore", "memory", "--yes"),
        call("restore", "sessions", "first", "--match=chat-", "--yes"),
    )


def main(commit):
    with (
        tempfile.TemporaryDirectory(prefix="ark-") as first,
        tempfile.TemporaryDirectory(prefix="ark-") as second,
    ):
        os.environ.update(environment(Path(first)))
        promised = {"surface": sorted(surface()), "json": sorted(journey(Path(first)))}
        os.environ.update(environment(Path(second)))
        leave_an_installation(Path(second))
        with tarfile.open(HERE / f"{commit}.tar.gz", "w:gz") as archive:
            for name in ("hermes", "ark", "far"):
                archive.add(Path(second, name), name)
    (HERE / f"{commit}.json").write_text(json.dumps(promised | {"folder": second}, indent=0) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
