"""The variables that a service needs, to reach its stores as this shell does.

A service's definition is no place for a secret, so only variables that are known to hold none
go there.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress

from ark import disk, processes
from ark.errors import ArkError
from ark.machine.config import Config
from ark.machine.folder import ArkFolder, load_json
from ark.store.rclone import variables as rclone
from ark.store.registry import backend, traits

_PATHS = (
    "ARK_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "CHARM_WORKSPACE_DIR",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CREDENTIAL_FILE",
    "AWS_LOGIN_CACHE_DIRECTORY",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "BOTO_CONFIG",
    "AWS_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    *rclone.PATHS,
)
_WORDS = (
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_STS_REGIONAL_ENDPOINTS",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_EC2_METADATA_DISABLED",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
    "TZ",
)
_ADDRESS = re.compile(
    r"(?i:HTTPS?_PROXY|NO_PROXY)|AWS_ENDPOINT_URL(_\w+)?|AWS_EC2_METADATA_SERVICE_ENDPOINT"
    r"|AWS_CONTAINER_CREDENTIALS_(FULL|RELATIVE)_URI"
)
_PRIVATE_FILE = "service-environment.json"
_TOKENS = ("AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN")
# Not every system's definition can hold these characters, and one folder must not stop it.
_UNWRITABLE = re.compile("[\x00-\x1f\ud800-\udfff%]")


def environment(config: Config) -> dict[str, str]:
    given = {name: value for name in _WORDS if (value := os.environ.get(name))}
    given |= {name: value for name, value in _addresses().items() if not _has_login(value)}
    for name in _PATHS:
        if value := os.environ.get(name, "").strip():
            given[name] = os.path.abspath(os.path.expanduser(value))
    # rclone, and a profile's credential_process, are looked up on PATH.
    folders = filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
    if usable := [path for path in folders if not _UNWRITABLE.search(path)]:
        given["PATH"] = os.pathsep.join(dict.fromkeys(usable))
    given |= config.variables | processes.python_path()
    return given | {"HERMES_HOME": str(config.home.root)}


def keep_private(folder: ArkFolder) -> None:
    """Save what may hold a password, such as a proxy's address, beside Ark's other secrets."""
    forget_private(folder)
    private = {name: value for name, value in _addresses().items() if _has_login(value)}
    private |= rclone.secret_variables()
    if private:
        disk.private_folder(folder.keys)
        disk.write_atomically(folder.keys / _PRIVATE_FILE, json.dumps(private).encode())


def forget_private(folder: ArkFolder) -> None:
    (folder.keys / _PRIVATE_FILE).unlink(missing_ok=True)


def private_environment(folder: ArkFolder) -> dict[str, str]:
    """What `keep_private` saved, which the daemon adds to its own variables."""
    saved = load_json(folder.keys / _PRIVATE_FILE, dict[str, str])
    return {
        name: value
        for name, value in saved.items()
        if _ADDRESS.fullmatch(name) or rclone.is_secret(name)
    }


def left_out(config: Config) -> list[str]:
    """A note for each way in which this shell reaches a store, and which a service cannot keep."""
    places = [config.location(name) for name in config.copy_names]
    notes = []
    for place in places:
        with suppress(ArkError):  # A store that does not answer has its own report.
            notes += backend(place).cautions()
    return notes + [
        f"{name} is a secret that expires, so the service does not get it. Set lasting keys"
        " (ARK_S3_ACCESS_KEY_ID and ARK_S3_SECRET_ACCESS_KEY) or AWS_PROFILE, and install it again."
        for name in _TOKENS
        if os.environ.get(name)
        and any(traits(place.url).has_login and not place.access_key_id for place in places)
    ]


def _addresses() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if value and _ADDRESS.fullmatch(name)}


def _has_login(address: str) -> bool:
    return "@" in address
