"""Installing and removing the Hermes plugin for this installation of Ark."""

from __future__ import annotations

import os
from pathlib import Path
from shlex import quote

import msgspec

from ark import processes
from ark.backup.run import BackupOptions, backup
from ark.errors import ArkError
from ark.hermes import plugin_setup
from ark.hermes.plugin_setup import PluginLink, PluginReport
from ark.machine import keyring
from ark.machine.config import Config
from ark.machine.inherited import BASICS, SURROUNDINGS
from ark.machine.machine import Machine
from ark.processes import python_path
from ark.status.plugin import note_wanted
from ark.store.rclone import variables as rclone
from ark.store.registry import traits

# The plugin gives Ark these as they are now, and nothing from Hermes's own environment, where
# the agent can set any variable through .env. They are saved in the home, so none is a secret.
_AWS = "PROFILE REGION DEFAULT_REGION CONFIG_FILE SHARED_CREDENTIALS_FILE CA_BUNDLE ENDPOINT_URL"
_OF_AWS = [f"AWS_{name}" for name in (*_AWS.split(), "ENDPOINT_URL_S3")]
_KEPT = (*BASICS, *SURROUNDINGS, "LD_LIBRARY_PATH", *_OF_AWS)


class PluginChange(msgspec.Struct, frozen=True):
    report: PluginReport
    warnings: list[str]
    removed: bool = False


def link_to(machine: Machine) -> PluginLink:
    config = machine.config
    return PluginLink(
        command=processes.ark_command(),
        environment=_environment(config),
        folder=str(config.folder.data),
        config_file=str(config.folder.config_file),
        guarded=sorted(set(map(str, config.own_folders()))),
        repository="" if machine.opener.is_new else config.main_url,
    )


def install_plugin(machine: Machine) -> PluginChange:
    machine.config.home.require()
    machine.config.check_apart()
    is_enabled = set(plugin_setup.state(machine.config.home).values()) == {"enabled"}
    warnings, config = [] if is_enabled else _save_config(machine), machine.config
    rclone.save_secrets(_rclone_secrets(config))
    report = plugin_setup.install(config.home, link_to(machine))
    note_wanted(machine.config, True)
    url, main = config.main_url, config.settings.main_as_remote(config.main_url)
    in_environment = config.overrides.login or os.environ.get("AWS_ACCESS_KEY_ID")
    if traits(url).has_login and in_environment:
        if not keyring.load_credentials(config.folder, main):
            warnings.append(
                "The plugin passes on no credentials from the environment, and none are saved for"
                f" {url}. Put them in ~/.aws/credentials, or checkpoints will fail."
            )
    if traits(url).has_password and os.environ.get("ARK_STORAGE_PASSWORD"):
        if not keyring.load_credentials(config.folder, main):
            warnings.append(
                "The plugin passes on no password from the environment, and none is saved for"
                f" {url}, so checkpoints will fail. Save it: ark init --repository {quote(url)}"
            )
    return PluginChange(report, warnings)


def remove_plugin(machine: Machine) -> PluginChange:
    home = machine.config.home
    warnings = _save_config(machine) if "enabled" in plugin_setup.state(home).values() else []
    report = plugin_setup.remove(home)
    _rclone_secrets(machine.config).unlink(missing_ok=True)
    note_wanted(machine.config, False)
    return PluginChange(report, warnings, removed=True)


def _save_config(machine: Machine) -> list[str]:
    """Switching the plugin edits config.yaml, so that is saved first. Returns warnings."""
    try:
        if not machine.opener.is_new:
            backup(machine, BackupOptions(checkpoint=True))
    except ArkError as error:
        return [f"No checkpoint was made before config.yaml was edited. {error}"]
    return []


def _rclone_secrets(config: Config) -> Path:
    return config.folder.keys / f"plugin-rclone-{config.home_tag}.json"


def _environment(config: Config) -> dict[str, str]:
    """A proxy's address is left out where it holds a login."""
    kept = {name: value for name in _KEPT if (value := os.environ.get(name))}
    kept = {n: v for n, v in kept.items() if not (n.upper().endswith("_PROXY") and "@" in v)}
    for name in rclone.PATHS:  # The plugin starts Ark in another folder.
        if path := os.environ.get(name):
            kept[name] = os.path.abspath(os.path.expanduser(path))
    if _rclone_secrets(config).exists():
        kept[rclone.SAVED_IN] = str(_rclone_secrets(config))
    if os.environ.get("ARK_DIR", "").strip():
        kept["ARK_DIR"] = str(config.folder.data)
    return kept | config.variables | python_path()
