"""Has the system keep `ark daemon` running for this user."""

from __future__ import annotations

import getpass
import hashlib
import os
import shutil
import sys
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark import disk, processes
from ark.errors import ArkError, Busy, Unsupported
from ark.hermes.home import Home
from ark.machine import first_use, keyring
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.schedule import service_files, state
from ark.schedule.environment import environment, forget_private, keep_private, left_out
from ark.schedule.service_files import Launch
from ark.store.base import Location
from ark.store.registry import traits
from ark.text import from_os, shorten, valid

START_SECONDS = 5.0
NO_MANAGER = (
    "Run `ark daemon` under whatever keeps programs running here (in a container: as its command,"
    " or beside Hermes under its supervisor), or have cron run `ark backup`."
)


class Installed(msgspec.Struct, frozen=True):
    manager: str
    file: Path
    running: bool
    notes: list[str]
    installed: bool = True


def _call(*command: str, check: bool = True) -> bool:
    """Run a service manager's command, and return whether it succeeded."""
    try:
        done = processes.run(command, seconds=60)
        worked, said = not done.code, done.said
    except OSError as error:
        worked, said = False, str(error)
    if check and not worked:
        raise ArkError(f"`{' '.join(command)}` failed: {shorten(said, 300)} {NO_MANAGER}")
    return worked


class Systemd:
    name = "systemd"

    def file(self, suffix: str) -> Path:
        base = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        return Path(base, "systemd/user", f"ark{suffix}.service")

    def check(self) -> None:
        if not shutil.which("systemctl"):
            raise Unsupported(f"This system has no service manager that Ark knows. {NO_MANAGER}")
        if not _call("systemctl", "--user", "show-environment", check=False):
            raise Unsupported(
                "systemd runs no user services in this session. On a server, run"
                f" `sudo loginctl enable-linger $USER` and log in again. Or else: {NO_MANAGER}"
            )

    def define(self, launch: Launch, file: Path) -> bytes:
        return service_files.systemd_unit(launch)

    def start(self, file: Path) -> list[str]:
        _call("systemctl", "--user", "daemon-reload")
        _call("systemctl", "--user", "enable", file.name)
        _call("systemctl", "--user", "restart", file.name)
        if Path("/var/lib/systemd/linger", _user()).exists():
            return []
        return ["It stops when you log out. To keep it running: loginctl enable-linger"]

    def stop(self, file: Path) -> None:
        _call("systemctl", "--user", "disable", "--now", file.name, check=False)
        file.unlink(missing_ok=True)
        _call("systemctl", "--user", "daemon-reload", check=False)

    def log(self, file: Path, folder: ArkFolder) -> str:
        return f"journalctl --user -u {file.name}"


class Launchd:
    name = "launchd"

    def file(self, suffix: str) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"ark-backup{suffix}.plist"

    def check(self) -> None:
        if not _call("launchctl", "print", self._domain(), check=False):
            raise Unsupported(f"launchd runs agents only once you log in at the Mac. {NO_MANAGER}")

    def define(self, launch: Launch, file: Path) -> bytes:
        return service_files.launchd_agent(launch, file.stem)

    def start(self, file: Path) -> list[str]:
        target = f"{self._domain()}/{file.stem}"
        _call("launchctl", "bootout", target, check=False)
        _call("launchctl", "enable", target, check=False)
        for last in [False] * 9 + [True]:  # refused until the old one has gone
            if _call("launchctl", "bootstrap", self._domain(), str(file), check=last):
                break
            time.sleep(1)
        return ["It runs while you are logged in."]

    def stop(self, file: Path) -> None:
        _call("launchctl", "bootout", f"{self._domain()}/{file.stem}", check=False)
        file.unlink(missing_ok=True)

    def log(self, file: Path, folder: ArkFolder) -> str:
        return str(log_file(folder))

    def _domain(self) -> str:
        return f"gui/{getattr(os, 'getuid', int)()}"


class WindowsTask:
    name = "Task Scheduler"

    def file(self, suffix: str) -> Path:
        base = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local"
        return Path(base, "ark-backup", f"ark-backup{suffix}.xml")

    def check(self) -> None:
        if not shutil.which("schtasks"):
            raise Unsupported(f"This Windows has no Task Scheduler. {NO_MANAGER}")

    def define(self, launch: Launch, file: Path) -> bytes:
        windowless = Path(launch.command[0]).with_name("pythonw.exe")
        if windowless.exists():
            launch = replace(launch, command=[str(windowless), *launch.command[1:]])
        user = "\\".join(filter(None, (os.environ.get("USERDOMAIN"), _user())))
        return service_files.windows_task(launch, user)

    def start(self, file: Path) -> list[str]:
        _call("schtasks", "/End", "/TN", file.stem, check=False)
        _call("schtasks", "/Create", "/F", "/TN", file.stem, "/XML", str(file))
        _call("schtasks", "/Run", "/TN", file.stem)
        return ["It runs while you are logged in."]

    def stop(self, file: Path) -> None:
        _call("schtasks", "/End", "/TN", file.stem, check=False)
        _call("schtasks", "/Delete", "/F", "/TN", file.stem, check=False)
        file.unlink(missing_ok=True)

    def log(self, file: Path, folder: ArkFolder) -> str:
        return str(log_file(folder))


Manager = Systemd | Launchd | WindowsTask


def manager() -> Manager:
    kinds: dict[str, type[Manager]] = {"darwin": Launchd, "win32": WindowsTask}
    return kinds.get(sys.platform, Systemd)()


def log_file(folder: ArkFolder) -> Path:
    return folder.data / "daemon.log"


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "?"


def _mark(folder: ArkFolder) -> str:
    return "ark-" + hashlib.sha256(os.fsencode(folder.data)).hexdigest()[:12]


def definition_file(folder: ArkFolder) -> Path:
    """The plain name, unless another program or another Ark folder has taken it."""
    plain, marked = manager().file(""), manager().file(_mark(folder).removeprefix("ark"))
    if marked.exists():
        return marked
    if not plain.exists() or _mark(folder).encode() in plain.read_bytes().replace(b"\0", b""):
        return plain
    return marked


def credentials_of(location: Location) -> tuple[str, str] | None:
    """Return the credentials to save for a service.

    A session's are left out, as they soon expire.
    """
    if traits(location.url).has_password:
        return location.user or "", location.password or ""
    key_id, secret = location.access_key_id, location.secret_access_key
    if traits(location.url).has_login and not key_id and not os.environ.get("AWS_SESSION_TOKEN"):
        key_id, secret = (
            os.environ.get(f"AWS_{n}") for n in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
        )
    return (key_id, secret) if key_id and secret else None


def prepare(machine: Machine) -> None:
    """Keep all that runs without this shell will need: the key, credentials and the home."""
    first_use.open_for_backup(machine)
    for name in machine.config.copy_names:
        place = machine.config.location(name)
        if credentials := credentials_of(place):
            keyring.save_credentials(machine.config.folder, place, credentials)
    enlist(machine)


def enlist(machine: Machine) -> None:
    """Put the home among `homes` in config.toml, in place of its old path if it has moved."""
    state.note_paths(machine.config.folder)
    configured = list(machine.config.settings.homes)
    wanted = [str(home.root) for home in state.looked_after(machine.config)] if configured else []
    wanted = list(dict.fromkeys([*wanted, str(machine.config.home.root)]))
    if wanted != [str(Home.at(path).root) for path in configured]:
        with machine.keeper.edit() as document:
            document["homes"] = [path for path in wanted if valid(path) == path]


def install(machine: Machine) -> Installed:
    """Write the service's definition and restart the daemon. Repeating this is safe."""
    system, folder = manager(), machine.config.folder
    machine.config.home.require()
    system.check()
    file = definition_file(folder)
    if state.is_running(folder) and not file.exists():
        raise Busy("`ark daemon` is already running outside a service. Stop it first.")
    command = [*processes.ark_command(), "daemon"]
    launch = Launch(command, environment(machine.config), log_file(folder), _mark(folder))
    definition = system.define(launch, file)
    prepare(machine)
    keep_private(folder)
    existed = file.exists()
    file.parent.mkdir(parents=True, exist_ok=True)
    disk.write_atomically(file, definition, 0o644)
    installed_at = machine.config.now()
    try:
        notes = [*system.start(file), *left_out(machine.config)]
    except ArkError:
        if not existed:
            system.stop(file)
        raise
    with state.edit_service(folder) as saved:
        saved.file, saved.installed_at = from_os(str(file)), installed_at
    return Installed(system.name, file, _becomes(folder, running=True), notes)


def uninstall(folder: ArkFolder) -> Path | None:
    """Returns the definition that was removed, if there was one. Backups stay."""
    file = definition_file(folder)
    if existed := file.exists():
        manager().stop(file)
    forget_private(folder)
    with state.edit_service(folder) as saved:
        saved.file, saved.installed_at = "", 0.0
    if not existed and state.is_running(folder):
        return None
    if not _becomes(folder, running=False):
        raise ArkError(
            f"{file} was removed, but the daemon still runs. End process {state.load(folder).pid}."
        )
    if state.load(folder).started_at:  # however it ended, nobody expects it to run any more
        with folder.edit("daemon", state.DaemonState) as daemon:
            daemon.stopped_at = daemon.stopped_at or time.time()
    return file if existed else None


def _becomes(folder: ArkFolder, *, running: bool) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while state.is_running(folder) != running:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
