"""A first copy over SFTP, to OpenSSH's server on loopback: Ark's push beside restic's backup."""

import os
import shlex
import shutil
from collections import defaultdict
from pathlib import Path

from checks import compare, restore_and_compare
from contenders import PASSPHRASE, Ark, Restic
from versus import summary

from tests.support import file_servers, programs


def _ark(bench, home, server):
    ark = Ark(bench.place(), home)
    server.trust(ark.folder)
    ark.env["PATH"] += f"{os.pathsep}{Path(programs.require('rclone')).parent}"
    return ark


def _push(bench, home, server, costs):
    ark = _ark(bench, home, server).init()
    costs["Ark's backup to a folder, before the push"].append(ark.backup())
    ark.run("remote", "add", "nas", server.url("copy"))
    os.sync()
    costs["Ark's push"].append(ark.run("push"))
    ark.run("restore", "all", "latest", "--remote", "nas", "--target", ark.folder / "restored")
    compare(home, ark.folder / "restored", by_rows=True)
    return ark


def _straight(bench, home, server, costs):
    ark = _ark(bench, home, server)
    ark.env["ARK_REPOSITORY"] = server.url("copy")
    ark.init()
    os.sync()
    costs["Ark's backup straight to the server"].append(ark.backup())
    costs["Ark's restore"].append(restore_and_compare(ark))
    return ark


class ResticBySsh(Restic):
    """restic runs the system's ssh, which looks for its keys by the account and not by HOME."""

    def __init__(self, folder, home, server):
        super().__init__(folder, home)
        ssh = server.trust(folder)
        command = [programs.require("ssh"), "-F", os.devnull, "-i", str(ssh / "id_ed25519")]
        command += ["-o", f"UserKnownHostsFile={ssh / 'known_hosts'}", "-p", str(server.port)]
        command += [f"{server.user}@127.0.0.1", "-s", "sftp"]
        self._options = "-o", f"sftp.command={shlex.join(command)}"
        self.env["RESTIC_PASSWORD"] = PASSPHRASE
        self.env["RESTIC_REPOSITORY"] = f"sftp:127.0.0.1:{server.data}/copy"

    def run(self, *words, **options):
        return super().run(*self._options, *words, **options)


def _restic(bench, home, server, costs):
    restic = ResticBySsh(bench.place(), home, server)
    restic.run("init")
    os.sync()
    costs["restic's backup"].append(restic.backup())
    costs["restic's restore"].append(restore_and_compare(restic))
    return restic


def sftp(bench):
    """Each round has fresh repositories, and the programs take turns at going first."""
    home, costs = bench.copy(bench.homes.standard()), defaultdict(list)
    with file_servers.run_sshd() as server:
        for number in range(bench.runs):
            for measure in (_push, _straight, _restic)[:: -1 if number % 2 else 1]:
                measure(bench, home, server, costs).remove()
                shutil.rmtree(server.data / "copy")
            bench.say(f"round {number + 1} of {bench.runs}")
    return {name: summary(each) for name, each in costs.items()}
