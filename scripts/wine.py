"""Runs tests with a Windows Python under Wine. Start it with `scripts/test --windows`.

It needs Debian's wine, wine64 and binutils, and micromamba. Without arguments it runs all the
engine, restore and journey tests. `--prepare` only installs, and other arguments go to pytest.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle, repeat
from pathlib import Path

from environment import ROOT, TOOLS, SetupFailed, one_at_a_time, run, say

FOLDER = TOOLS.resolve() / "windows"
PYTHON = FOLDER / "python"
PREFIX = FOLDER / "prefix"
VERSION = "3.12"
# pip judges markers by the system that it runs on, so it misses what only Windows needs.
PACKAGES = "hypothesis", "pytest", "pytest-timeout", "pytest-xdist", "colorama", "tzdata"
# The Rust wheels take their random numbers from a library that Wine 8 lacks.
RANDOM_LIBRARY = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
# Wine's services stay off, because each `stat` would ask the mount manager among them about the
# volume, which takes three times as long. That leaves the drives to be named, by NAME_DRIVES.
NOT_STARTED = "explorer.exe,services.exe"
NAME_DRIVES = r"""
from ctypes import windll
for number, drive in enumerate(["C:", "Z:"], 1):
    assert windll.kernel32.DefineDosDeviceW(1, drive, rf"\Device\HarddiskVolume{number}")
"""
MEMORY = "/dev/shm"
NOISE = re.compile(rb"wine: Read access denied for device .*\n")
PYTEST = "-m", "pytest", "-q", "-ra", "-p", "no:cacheprovider", "-m", "not hermes"
PLUGINS = "-p", "tests.platforms.gaps", "-p", "tests.platforms.linux_programs"

# These tests run on Linux, and start Ark under Wine themselves.
CROSSING = "tests/platforms/test_crossing.py"
# Two lanes run side by side, each in a Wine of its own.
LANES = (
    ["tests/platforms/test_windows.py", "tests/losses"],
    [CROSSING, "tests/engine", "tests/journeys"],
)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


SETTINGS = {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b;winedbg.exe,winemenubuilder.exe=d",
    "WINEPATH": ";".join(map(windows_path, (PYTHON, PYTHON / "Library/bin"))),
    "AWS_EC2_METADATA_DISABLED": "true",
    "LC_ALL": "C.UTF-8",  # Wine reads the names of files in the locale's encoding.
}


def install_python():
    source = "--override-channels", "-c", "conda-forge"
    run(
        "micromamba",
        "create",
        "-y",
        "-p",
        PYTHON,
        "--platform=win-64",
        *source,
        f"python={VERSION}",
    )
    shutil.rmtree(PYTHON / "lib", ignore_errors=True)  # Wine would take it for Lib.
    (PYTHON / "DLLs/_wmi.pyd").unlink()  # It crashes Wine, and Python does without it.


def install_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wheels = "--platform=win_amd64", f"--python-version={VERSION}", "--only-binary=:all:"
    place = "--target", FOLDER / "packages", "--no-compile"
    wanted = "-c", ROOT / "constraints.txt", *project["dependencies"], *PACKAGES
    run(sys.executable, "-m", "pip", "install", *wheels, *place, *wanted)


def make_prefix():
    run("wine", "winecfg", "-v", "win10")
    with tempfile.TemporaryDirectory() as folder:
        exports = Path(folder, "exports.def")
        exports.write_text(RANDOM_LIBRARY)
        empty = Path(folder, "empty.o")
        run("as", "-o", empty, os.devnull)
        run("objcopy", "-O", "pe-x86-64", empty)
        library = PREFIX / "drive_c/windows/system32/bcryptprimitives.dll"
        run("ld", "-m", "i386pep", "--shared", "-e", "0", "-o", library, empty, exports)
    share = PREFIX / "dosdevices/unc/nas/share"
    share.parent.mkdir(parents=True)
    share.symlink_to("/")
    run("wineserver", "-w")


def install():
    if missing := [name for name in ("wine", "ld", "micromamba") if not shutil.which(name)]:
        raise SetupFailed(f"The tests for Windows need {', '.join(missing)} on PATH.")
    sources = Path(__file__), ROOT / "constraints.txt", ROOT / "pyproject.toml"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = FOLDER / "ark-ready"
    with one_at_a_time("windows"):
        if stamp.exists() and stamp.read_text() == digest:
            return
        say("Setting up .tools/windows. This happens once.")
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir()
        with ThreadPoolExecutor() as pool:
            for step in [pool.submit(s) for s in (install_python, install_packages, make_prefix)]:
                step.result()
        site_packages = PYTHON / "Lib/site-packages"
        shutil.rmtree(site_packages, ignore_errors=True)
        (FOLDER / "packages").rename(site_packages)
        stamp.write_text(digest)


@contextmanager
def own_wine():
    """Yield the environment of a Wine that nothing else uses, and end that Wine afterwards."""
    with tempfile.TemporaryDirectory(dir=FOLDER, prefix="run-") as folder:
        prefix = Path(folder, "prefix")
        run("cp", "-al", PREFIX, prefix)
        for registry in prefix.glob("*.reg"):  # Wine writes to these, so they are no links.
            registry.unlink()
            shutil.copy(PREFIX / registry.name, registry)
        env = os.environ | {"WINEPREFIX": str(prefix)}
        env["WINEDLLOVERRIDES"] += f";{NOT_STARTED}=d"
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        # What Wine starts keeps the streams of the first command, so those must not be a test's.
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        try:
            subprocess.run(["wineserver", "-p"], env=env, check=True, **quiet)
            subprocess.run(["wine", "wineboot"], env=env, check=True, **quiet)
            if not relay(["wine", PYTHON / "python.exe", "-c", NAME_DRIVES], env):
                raise SetupFailed("Wine's drives could not be named.")
            yield env
        finally:
            subprocess.run(["wineserver", "-k"], env=env, **quiet)
            subprocess.run(["wineserver", "-w"], env=env, **quiet)


@contextmanager
def linux_programs():
    """Yield the variables by which tests/platforms/linux_programs.py finds MinIO and the rest."""
    sys.path.insert(0, str(ROOT))
    from tests.support import programs, s3

    variables = {"ARK_TEST_LINUX_PATH": f"{TOOLS / 'conda/bin'}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        if programs.find("minio"):
            variables["ARK_TEST_MINIO"] = running.enter_context(s3.run_minio(Path(folder))).endpoint
        yield variables


def run_lane(core, arguments, variables):
    """Run the tests on one core, where each call to Wine's server is several times as quick."""
    os.sched_setaffinity(0, {core})
    crossing = [word for word in arguments if word.startswith(CROSSING)]
    others = [word for word in arguments if word not in crossing]
    if crossing and not any(word.startswith("tests") for word in others):
        crossing, others = arguments, []  # The others are options for these tests.
    # Wine's server stands still during each flush, which costs nothing in memory.
    roomy = os.path.isdir(MEMORY) and shutil.disk_usage(MEMORY).free > 2**31
    with tempfile.TemporaryDirectory(dir=MEMORY if roomy else None) as temporary, own_wine() as env:
        passed, python = True, str(PYTHON / "python.exe")
        if crossing:
            command = [sys.executable, *PYTEST, f"--basetemp={temporary}/linux", *crossing]
            passed &= relay(command, env | {"ARK_TEST_WINDOWS_PYTHON": python})
        if others:
            options = *PLUGINS, f"--basetemp={windows_path(temporary)}/windows"
            settings = {"PYTHONPATH": windows_path(ROOT), "ARK_TEST_SHARE": r"\\nas\share"}
            passed &= relay(
                ["wine", python, *PYTEST, *options, *others], env | settings | variables
            )
        return passed


def relay(command, env):
    """Python under Wine cannot start with a file as its output, so it gets a pipe."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=env, cwd=ROOT, stdin=subprocess.DEVNULL, **streams) as tests:
        for line in tests.stdout:
            if line := NOISE.sub(b"", line):
                sys.stdout.buffer.write(line)
                sys.stdout.flush()
    return tests.returncode == 0


def main(arguments):
    os.environ.update(SETTINGS)
    install()
    if arguments == ["--prepare"]:
        return True
    cores, lanes = cycle(sorted(os.sched_getaffinity(0))), [arguments] if arguments else LANES
    with linux_programs() as variables, ThreadPoolExecutor() as pool:
        return all(list(pool.map(run_lane, cores, lanes, repeat(variables))))


if __name__ == "__main__":
    try:
        sys.exit(0 if main(sys.argv[1:]) else 1)
    except SetupFailed as error:
        sys.exit(str(error))
