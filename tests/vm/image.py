"""Builds the virtual machine's disks from Debian's packages. This needs root and a package mirror.

    python -m tests.vm.image

The machine itself has no network, so all that it needs is put on its disk here: Ark's dependencies,
and files from which to make the images that Docker would otherwise pull.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support import programs
from tests.support.programs import OUTER_ENVIRONMENT, ROOT, TOOLS

FOLDER = TOOLS / "vm"
SUITE, PYTHON = "trixie", "3.13"  # The Dockerfile's base image is made of the same two.
USER, USER_ID = "sam", 1000
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
PYTHON_PACKAGES = "python3", "python3-pip", "python3-venv", "python-is-python3"
SYSTEM_PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "dbus-user-session", "libpam-systemd", "polkitd"),
    *("udev", "kmod", "linux-image-cloud-amd64", "e2fsprogs", "apparmor", "iptables"),
    *("docker.io", "docker-cli", "docker-compose", "docker-buildx"),
)
# It runs each line that comes from the host as a shell command, and ends the output with a mark.
AGENT = r"""#!/bin/bash
export PATH=/opt/ark/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 AWS_EC2_METADATA_DISABLED=true
if [ $$ = 1 ]; then  # Without systemd, the machine starts in a third of the time.
    modprobe virtio_console
    mount -a
fi
until [ -e /dev/vport*p1 ]; do sleep 0.2; done
exec 3<> "$(echo /dev/vport*p1)"
printf '\0360\n' >&3
while read -r command <&3; do
    bash -c "$(base64 -d <<< "$command")" < /dev/null 2>&1 3>&- | cat >&3
    printf '\036%d\n' "${PIPESTATUS[0]}" >&3
done
"""
FILES = {
    "usr/local/bin/agent": AGENT,
    "etc/systemd/system/agent.service": (
        "[Unit]\nAfter=systemd-user-sessions.service systemd-logind.service\n"
        "[Service]\nExecStart=/usr/local/bin/agent\n"
        "[Install]\nWantedBy=multi-user.target\n"
    ),
    "etc/fstab": "/dev/vdb /src ext4 ro 0 0\n",
    "etc/hostname": "guest\n",
    "etc/hosts": "127.0.0.1 localhost guest\n",
    "etc/resolv.conf": "",
    f"opt/ark/lib/python{PYTHON}/site-packages/checkout.pth": "/src\n",
    "opt/ark/bin/ark": "#!/opt/ark/bin/python\nfrom ark.cli import main\nmain()\n",
}
PIP_WITHOUT_NETWORK = "[global]\nno-index = true\nfind-links = /wheels\nbreak-system-packages = 1\n"


def run(*command, env=None):
    env = env or OUTER_ENVIRONMENT | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(
        list(map(str, command)), env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-4000:]


def inside(root, *command):
    env = {"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}
    run("chroot", root, *command, env=env)


def make_disk(path, size, folder=None):
    path.unlink(missing_ok=True)
    run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", *["-d", folder] * bool(folder), path, size)
    return path


def _add_wheels(root):
    tags = (f"--platform=manylinux_2_{minor}_x86_64" for minor in range(5, 42))
    target = *tags, "--platform=manylinux2014_x86_64", "--python-version", PYTHON
    wanted = "-c", ROOT / "constraints.txt", "hatchling", "pytest", *DEPENDENCIES
    download = sys.executable, "-m", "pip", "download", "--only-binary=:all:"
    run(*download, "-d", root / "wheels", *target, *wanted)
    (root / "etc/pip.conf").write_text(PIP_WITHOUT_NETWORK)


def _build(root):
    run("debootstrap", "--variant=minbase", f"--include={','.join(PYTHON_PACKAGES)}", SUITE, root)
    inside(root, "apt-get", "clean")
    _add_wheels(root)
    # So far the tree is what the Dockerfile's base image holds: Debian, Python and pip.
    run("tar", "-C", root, "--exclude=./usr/share/doc", "-cf", FOLDER / "python.tar", ".")
    (root / "opt/images").mkdir()
    (FOLDER / "python.tar").rename(root / "opt/images/python.tar")
    for name in ("minio", "rclone"):
        shutil.copy(programs.require(name), root / "opt/images")

    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")  # No service starts here.
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    inside(root, "apt-get", "update")
    inside(root, "apt-get", "install", "-y", "--no-install-recommends", *SYSTEM_PACKAGES)
    inside(root, "apt-get", "clean")
    inside(root, "python3", "-m", "venv", "/opt/ark")
    inside(root, "/opt/ark/bin/pip", "install", "pytest", *DEPENDENCIES)
    for name, text in FILES.items():
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if text.startswith("#!") else 0o644)
    (root / "src").mkdir()
    inside(root, "useradd", "-m", "-u", USER_ID, "-G", "docker", "-s", "/bin/bash", USER)
    inside(root, "systemctl", "enable", "agent")
    inside(root, "systemctl", "disable", "docker", "containerd")  # Docker's socket starts them.
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(next(root.glob(f"boot/{name}-*")), FOLDER / name)
    make_disk(FOLDER / "root.img", "8G", root)


def system():
    """Build the system's disk, kernel and initrd in FOLDER, unless they are up to date."""
    if os.geteuid():
        programs.lacking("only root can build the virtual machine")
    for name in ("debootstrap", "mkfs.ext4", "qemu-system-x86_64"):
        programs.require(name)
    recipe = Path(__file__).read_bytes() + (ROOT / "constraints.txt").read_bytes()
    stamp = FOLDER / hashlib.sha256(recipe).hexdigest()
    if not stamp.exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir(parents=True)
        _build(FOLDER / "tree")
        stamp.touch()


def checkout(folder, edit=lambda source: None):
    """Make the disk that the machine has at /src. `edit` may change that copy of the project."""
    source, skipped = folder / "src", shutil.ignore_patterns(".git", ".tools", ".*_cache")
    shutil.copytree(ROOT, source, ignore=skipped)
    edit(source)
    # The emulated processor would take a minute to compile Ark, so the guest's Python does it here.
    usr = FOLDER / "tree/usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    python = libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, usr / "bin/python3"
    moved = "-s", source, "-p", "/src"
    run(*python, "-m", "compileall", "-q", *moved, source, env={"PYTHONHOME": str(usr)})
    return make_disk(folder / "src.img", "128M", source)


if __name__ == "__main__":
    system()
