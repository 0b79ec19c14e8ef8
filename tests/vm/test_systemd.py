"""An ordinary user sets Ark up under real systemd, and it goes on without them."""

import json

from tests.vm.image import USER
from tests.vm.machine import MAKE_HOME, VirtualMachine, wait_until

DAEMON_ID = f"systemctl --user -M {USER}@ show --value -p MainPID ark"
# Root looks at the repository's folder, since a login of the user would start the service itself.
SNAPSHOTS = f"ls /home/{USER}/.local/share/ark-backup/repository/snapshots"


def change_a_file_and_await_its_backup(vm, text):
    """A file outside the brain gets no checkpoint, so only the schedule can save it."""
    before = set(vm.run(SNAPSHOTS).split())
    vm.run(f"runuser -u {USER} -- sh -c 'echo {text} > ~/.hermes/workspace/plan.md'")
    wait_until(lambda: set(vm.run(SNAPSHOTS).split()) - before)
    wait_until(lambda: vm.as_user("ark cat file:workspace/plan.md").strip() == text)


def test_backups_go_on_after_a_reboot_and_a_killed_daemon(tmp_path):
    with VirtualMachine(tmp_path, spare_disk=True) as vm:
        vm.start()
        vm.run(f"echo '/dev/vdc /mnt ext4' >> /etc/fstab; mount /mnt; chown {USER} /mnt")
        vm.as_user(f"""{MAKE_HOME}; mkdir -p .config/ark-backup
            echo 'every = "2m"' > .config/ark-backup/config.toml""")

        said = vm.as_user("ARK_PASSPHRASE='seven quiet otters' ark setup --remote /mnt/ark --yes")

        assert "loginctl enable-linger" in said
        vm.run(f"loginctl enable-linger {USER}")
        vm.reboot()
        change_a_file_and_await_its_backup(vm, "after-the-reboot")

        killed = vm.run(DAEMON_ID).strip()
        vm.run(f"kill -KILL {int(killed) or 'no-daemon'}")
        wait_until(lambda: vm.run(DAEMON_ID).strip() not in (killed, "0"))
        change_a_file_and_await_its_backup(vm, "after-the-kill")

        pushed = "ark cat file:workspace/plan.md --repository /mnt/ark"
        wait_until(lambda: vm.as_user(pushed).strip() == "after-the-kill")
        status = json.loads(vm.as_user("ark status --json"))
        assert status["healthy"] and status["offsite"]
        assert status["scheduler"]["running"] and status["scheduler"]["service"]

        vm.as_user("ark service uninstall")
        assert vm.run(DAEMON_ID).strip() == "0"
