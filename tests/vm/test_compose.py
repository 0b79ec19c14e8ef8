"""The commands of docs/docker.md, on a real Docker engine."""

import json
import re

from tests.support.homes import MEMORY
from tests.support.programs import ROOT
from tests.vm.machine import MAKE_HOME, VirtualMachine, wait_until

MEMORY_FILE = ".hermes/memories/MEMORY.md"


def make_base_images(vm):
    """Nothing can be pulled here, so local files get the names of the three images."""
    python = re.search(r"FROM (\S+)", (ROOT / "Dockerfile").read_text())[1]
    rclone = re.search(r"--from=(\S+)", (ROOT / "Dockerfile").read_text())[1]
    minio = re.search(r"MINIO_IMAGE:-(\S+)}", (ROOT / "docker-compose.yml").read_text())[1]
    vm.run(f"""set -e; cd /opt/images
        docker import python.tar {python}
        tar -c --transform s,^,usr/local/bin/, rclone | docker import - {rclone}
        tar -c minio | docker import -c 'ENTRYPOINT ["/minio"]' -c 'ENV HOME=/data' - {minio}""")


def test_the_daemon_backs_up_to_minio_and_the_host_restores(tmp_path):
    start, restore = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/docker.md").read_text())[:2]
    exports = "".join(line for line in start.splitlines(True) if line.startswith("export"))
    in_checkout = f"exec 2>&1; cd /src\n{exports}"

    def status():
        command = f"{in_checkout}docker compose exec ark ark status --json || true"
        said = vm.as_user(command)
        return json.loads(said) if said.startswith("{") else {}

    with VirtualMachine(tmp_path) as vm:
        vm.start()
        make_base_images(vm)
        vm.as_user(MAKE_HOME)

        # The last command there is `ark status`, which exits 3 until the first backup is done.
        vm.as_user(f"cd /src\n{start.rstrip()} || test $? = 3")
        wait_until(lambda: status().get("healthy"))

        vm.as_user(f": > {MEMORY_FILE}")
        wait_until(lambda: status().get("alerts"))
        # scripts/ark would need the network, to make an environment like the one on this PATH.
        vm.as_user(in_checkout + restore.replace("scripts/ark", "ark").rstrip() + " --yes")

        assert vm.as_user(f"cat {MEMORY_FILE}").split("\n§\n") == MEMORY
        wait_until(lambda: status().get("healthy"))

        for command in (
            "rclone config create spare local",
            "ark remote add spare rclone:spare:/var/lib/ark/spare",
            "ark push spare",
        ):
            vm.as_user(f"{in_checkout}docker compose exec ark {command}")

        vm.reboot()
        vm.run("docker ps")  # Docker starts at its first use here, and at boot elsewhere.
        wait_until(lambda: status().get("healthy") and status()["scheduler"]["running"])
