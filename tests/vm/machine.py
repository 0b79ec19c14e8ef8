"""Runs the virtual machine in QEMU, with an emulated processor and no network."""

import base64
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack

from tests.vm import image
from tests.vm.image import FOLDER, USER

_END = "\x1e"  # The guest's agent prints this and the exit code after each command.
# An emulated machine on a busy host can take this long over one step of a build.
SILENCE_SECONDS = 1800
MAKE_HOME = """python -c 'from tests.support.homes import make_home; make_home(".hermes")'"""


def wait_until(holds, seconds=900):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(5)


class VirtualMachine:
    """Its disks lie in `folder`, and keep their content from one start to the next."""

    def __init__(self, folder, *, edit=lambda source: None, spare_disk=False):
        image.system()
        self._folder, self._running = folder, ExitStack()
        image.run("cp", "--sparse=always", FOLDER / "root.img", folder)
        self._disks = [folder / "root.img", image.checkout(folder, edit)]
        self._disks += [image.make_disk(folder / "spare.img", "256M")] if spare_disk else []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.cut_power()
        self._disks[0].unlink()
        shutil.rmtree(self._folder / "src")

    def start(self, *, systemd=True):
        ours, theirs = socket.socketpair()
        ours.settimeout(SILENCE_SECONDS)
        kernel = "root=/dev/vda rw console=ttyS0 quiet mitigations=off panic=-1"
        command = [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "2G", "-no-reboot"),
            *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "file:console.log"),
            *("-kernel", FOLDER / "vmlinuz", "-initrd", FOLDER / "initrd.img"),
            *("-append", kernel if systemd else f"{kernel} init=/usr/local/bin/agent"),
            *(f for disk in self._disks for f in ("-drive", f"file={disk},format=raw,if=virtio")),
            *("-device", "virtio-rng", "-device", "virtio-serial"),
            *("-chardev", f"socket,id=agent,fd={theirs.fileno()}"),
            *("-device", "virtserialport,chardev=agent"),
        ]
        with theirs:
            self._qemu = subprocess.Popen(
                command, cwd=self._folder, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        self._running.callback(self._qemu.wait)
        self._running.callback(self._qemu.kill)
        self._running.enter_context(ours)
        self._agent = self._running.enter_context(ours.makefile("rw", errors="replace"))
        self._answer()

    def cut_power(self):
        """Whatever the guest's kernel has not yet given to its disks is lost."""
        self._running.close()

    def reboot(self):
        self._send("systemctl poweroff")
        self._qemu.wait(SILENCE_SECONDS)
        self._running.close()
        self.start()

    def run(self, command, *, code=0, until=None):
        """Run a shell command as root. With `until`, return as soon as it prints that line."""
        self._send(command)
        output, exit_code = self._answer(until)
        assert code is None or exit_code == (None if until else code), f"{command}\n{output}"
        return output

    def as_user(self, command, *, code=0):
        """Run it in a login session of the ordinary user, as over SSH."""
        script = f"export PATH=/opt/ark/bin:$PATH AWS_EC2_METADATA_DISABLED=true; {command}"
        login = "-p", f"User={USER}", "-p", "PAMName=login", "-p", "WorkingDirectory=~"
        words = "systemd-run", "-q", "--wait", "--pipe", "--expand-environment=no", *login
        return self.run(shlex.join([*words, "bash", "-ec", script]), code=code)

    def _send(self, command):
        print(base64.b64encode(command.encode()).decode(), file=self._agent, flush=True)

    def _answer(self, until=None):
        output = ""
        for line in self._agent:
            text, is_end, exit_code = line.partition(_END)
            output += text
            if is_end or line.strip() == until:
                return output, int(exit_code) if is_end else None
        console = (self._folder / "console.log").read_text(errors="replace")
        raise AssertionError(f"The virtual machine stopped.\n{output}\n{console[-3000:]}")
