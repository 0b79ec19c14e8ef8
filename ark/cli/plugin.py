"""ark plugin install, remove and status."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from ark.cli.common import PROBLEMS, Run, command
from ark.errors import ArkError
from ark.hermes import plugin_setup
from ark.machine import keyring, settings
from ark.machine.machine import Machine
from ark.text import from_os, some

# The plugin gives Ark these as they are now, and nothing from Hermes's own environment, where
# the agent can set any variable through .env. They are saved in the home, so none is a secret.
_KEPT = """
    HOME USER LOGNAME USERNAME USERPROFILE LOCALAPPDATA APPDATA SYSTEMROOT PATH LANG LC_ALL LC_CTYPE
    TZ XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME CHARM_WORKSPACE_DIR LD_LIBRARY_PATH
    SSL_CERT_FILE SSL_CERT_DIR AWS_PROFILE AWS_REGION AWS_DEFAULT_REGION AWS_CONFIG_FILE
    AWS_SHARED_CREDENTIALS_FILE AWS_CA_BUNDLE AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3
    AWS_EC2_METADATA_DISABLED
"""
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy")

hermes_option = click.option(
    "--hermes",
    metavar="PATH",
    type=click.Path(exists=True, dir_okay=False),
    help="The hermes command, if it is not on PATH.",
)


class Wanted(msgspec.Struct):
    """Kept outside the home, so that a plugin which vanished differs from one that was removed."""

    homes: list[str] = []


@click.group("plugin")
def plugin_command() -> None:
    """Put Ark inside Hermes: checkpoints, a wipe guard, /ark and a dashboard tab."""


@command("install", group=plugin_command)
@hermes_option
def install_command(run: Run, hermes: str | None) -> int:
    """Install or update the plugin, and enable it in every profile."""
    result = install_plugin(run, hermes)
    run.out.result(result)
    return PROBLEMS if result["problems"] else 0


@command("remove", group=plugin_command)
@hermes_option
def remove_command(run: Run, hermes: str | None) -> int:
    """Disable and remove the plugin in every profile. Backups stay."""
    if "enabled" in plugin_setup.state(run.machine.home).values():
        _save_config(run)
    report = plugin_setup.remove(run.machine.home, hermes=hermes and os.path.abspath(hermes))
    _want(run.machine, False)
    if report.changed:
        run.out.line(f"Removed the plugin from: {some(report.changed)}. Your backups stay.")
        run.out.line("A Hermes that is running keeps it until it restarts.")
    elif not report.problems:
        run.out.line("The plugin is not installed.")
    run.out.result(_present(run, report))
    return PROBLEMS if report.problems else 0


@command("status", group=plugin_command)
def status_command(run: Run) -> int:
    """Show in which profiles the plugin is enabled."""
    run.machine.home.require()
    profiles, warnings = plugin_setup.state(run.machine.home), plugin_warnings(run.machine)
    run.out.table(
        [[name, (how, "good" if how == "enabled" else "warn")] for name, how in profiles.items()]
    )
    for warning in warnings:
        run.out.warn(warning)
    run.out.result({"profiles": profiles, "warnings": warnings})
    return PROBLEMS if warnings else 0


def install_plugin(run: Run, hermes: str | None = None) -> dict[str, Any]:
    """Install, say what happened, and return `profiles`, `changed` and `problems`."""
    machine = run.machine
    machine.home.require()
    machine.check_apart()
    if set(plugin_setup.state(machine.home).values()) != {"enabled"}:
        _save_config(run)
    report = plugin_setup.install(
        machine.home,
        _ark_command(),
        _environment(machine),
        data_folder=machine.folder.data,
        config_file=machine.folder.config_file,
        guarded=machine.own_folders(),
        repository=machine.location().url if machine.known.repositories else "",
        hermes=hermes and os.path.abspath(hermes),
    )
    _want(machine, True)
    if enabled := [name for name, how in report.profiles.items() if how == "enabled"]:
        run.out.line(("The Hermes plugin is enabled", "good"), f" in: {some(enabled)}.")
        if report.changed:
            run.out.line("Restart the gateway and the dashboard to load it. Then try /ark in chat.")
    given = machine.settings
    in_environment = keyring.given_credentials() or os.environ.get("AWS_ACCESS_KEY_ID")
    if given.repository.startswith("s3://") and in_environment:
        if not keyring.load_credentials(machine.folder, given.repository, given.endpoint):
            run.out.warn(
                "The plugin passes on no credentials from the environment, and none are saved for"
                f" {given.repository}. Put them in ~/.aws/credentials, or checkpoints will fail."
            )
    return _present(run, report)


def plugin_warnings(machine: Machine) -> list[str]:
    """What keeps a plugin that the user installed, or recovered with the home, from working."""
    home, fix = machine.home, "Run: ark plugin install"
    states = plugin_setup.state(home)
    enabled = [name for name, how in states.items() if how == "enabled"]
    warnings = []
    if from_os(str(home.root)) in machine.folder.load("plugin", Wanted).homes:
        for bad, word in (("disabled", "disabled"), ("missing", "not installed")):
            if names := [name for name, how in states.items() if how == bad]:
                warnings.append(
                    f"The Hermes plugin is {word} in {_profiles(names)}, so changes there get no"
                    f" checkpoint. {fix}"
                )
    if names := [name for name in enabled if not _leads_here(machine, name)]:
        warnings.append(
            f"The Hermes plugin in {_profiles(names)} was set up for another Ark or machine. {fix}"
        )
    elif names := [name for name in enabled if not plugin_setup.is_current(home, name)]:
        warnings.append(f"The Hermes plugin in {_profiles(names)} is out of date or edited. {fix}")
    return warnings


def _profiles(names: list[str]) -> str:
    return f"profile{'s' * (len(names) > 1)} {some(names)}"


def _leads_here(machine: Machine, profile: str) -> bool:
    link = plugin_setup.read_link(machine.home, profile)
    words = link.get("command")
    runs = isinstance(words, list) and bool(words) and os.path.exists(str(words[0]))
    return runs and link.get("folder") == str(machine.folder.data)


def _ark_command() -> list[str]:
    # -P keeps a folder named "ark" in the working directory from being imported in Ark's place.
    return [sys.executable, "-P", "-m", "ark"]


def _environment(machine: Machine) -> dict[str, str]:
    kept = {name: os.environ.get(name, "") for name in _KEPT.split()}
    kept |= {name: url for name in _PROXIES if "@" not in (url := os.environ.get(name, ""))}
    if os.environ.get("ARK_DIR", "").strip():
        kept["ARK_DIR"] = str(machine.folder.data)
    for name, variable in settings.ENVIRONMENT.items():
        if machine.flags.get(name) or os.environ.get(variable, "").strip():
            kept[variable] = getattr(machine.settings, name)
    if paths := os.environ.get("PYTHONPATH"):
        absolute = (str(Path(path).absolute()) for path in paths.split(os.pathsep))
        kept["PYTHONPATH"] = os.pathsep.join(absolute)
    return {name: value for name, value in kept.items() if value}


def _save_config(run: Run) -> None:
    """Hermes rewrites config.yaml to switch a plugin, and drops its comments."""
    if not run.machine.known.repositories:
        return
    from ark.backup.run import Options, backup

    try:
        backup(run.machine, Options(checkpoint=True))
    except ArkError as error:
        run.out.warn(f"No checkpoint was made before Hermes rewrites config.yaml. {error}")


def _want(machine: Machine, wanted: bool) -> None:
    root = from_os(str(machine.home.root))
    with machine.folder.edit("plugin", Wanted) as state:
        state.homes = [path for path in state.homes if path != root] + [root] * wanted


def _present(run: Run, report: plugin_setup.Report) -> dict[str, Any]:
    for profile, message in report.problems.items():
        run.out.warn(f"Plugin, profile {profile}: {message}")
    problems = [{"profile": name, "message": text} for name, text in report.problems.items()]
    return {"profiles": report.profiles, "changed": report.changed, "problems": problems}
