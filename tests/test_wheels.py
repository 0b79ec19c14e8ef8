"""The pinned versions install without a compiler on each platform that the README names."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.faults.faulty import SOAK
from tests.support.programs import OUTER_ENVIRONMENT, ROOT

pytestmark = pytest.mark.skipif(not SOAK, reason="only the soak downloads wheels for every system")

# Each has its `sys_platform`, its `platform_machine`, and the tags of the wheels that it takes.
PLATFORMS = {
    "Linux on x86-64": ("linux", "x86_64", ["manylinux_2_28_x86_64", "manylinux2014_x86_64"]),
    "Linux on Arm": ("linux", "aarch64", ["manylinux_2_28_aarch64", "manylinux2014_aarch64"]),
    "macOS on Apple silicon": ("darwin", "arm64", ["macosx_13_0_arm64"]),
    "macOS on Intel": ("darwin", "x86_64", ["macosx_13_0_x86_64"]),
    "Windows on x86-64": ("win32", "AMD64", ["win_amd64"]),
}


def as_on(system, machine, lines, file):
    """pip judges markers by the machine that it runs on, so they are applied here."""
    wanted = [Requirement(line) for line in lines if not line.startswith("#")]
    there = {"sys_platform": system, "platform_machine": machine}
    kept = (each for each in wanted if not each.marker or each.marker.evaluate(there))
    file.write_text("".join(f"{each.name}{each.specifier}\n" for each in kept))
    return file


@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_dependency_has_a_wheel(platform, python, tmp_path):
    system, machine, tags = PLATFORMS[platform]
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pinned = (ROOT / "constraints.txt").read_text().splitlines()
    command = [
        *(sys.executable, "-m", "pip", "download", "--only-binary=:all:", "-d", tmp_path),
        *(f"--python-version={python}", *(f"--platform={tag}" for tag in tags)),
        *("-r", as_on(system, machine, needed, tmp_path / "needed.txt")),
        *("-c", as_on(system, machine, pinned, tmp_path / "pinned.txt")),
    ]

    done = subprocess.run(command, env=OUTER_ENVIRONMENT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
