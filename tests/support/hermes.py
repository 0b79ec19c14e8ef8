"""Real Hermes, and copies of a home that it made."""

import hashlib
import json
import re
import shutil
import subprocess
import tempfile
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from importlib.metadata import PathDistribution
from pathlib import Path

from ark.disk import locked
from tests.support import make_real_home, scripted_llm
from tests.support.make_real_home import SCRIPT, Hermes, populate
from tests.support.programs import TOOLS, free_port, lacking, serving
from tests.support.scripted_llm import ScriptedLLM

GATEWAY_KEY = "dummy-gateway-key-0123456789abcdef"
RELEASED = TOOLS / "hermes"  # scripts/test installs 0.19.0 here.
BUNDLED_SKILLS = RELEASED / "bundled-skills"


def find_venv(path):
    venv = Path(path).resolve()
    if not (venv / "bin" / "hermes").exists():
        lacking(f"no Hermes in {venv}: run scripts/test, or set ARK_TEST_HERMES")
    return venv


def packages_of(venv):
    """The site-packages folder, in which a test can see whether a build has some feature."""
    return next(venv.glob("lib/python*/site-packages"))


def mentions(venv, modules, text):
    """Whether those files of Hermes hold the text, by which a test tells that it has a feature."""
    paths = list(packages_of(venv).glob(modules))
    assert paths, f"Hermes has moved {modules}"
    return any(text in path.read_text() for path in paths)


def distribution_of(venv):
    """Hermes's package metadata, with its `name` and `version`."""
    return PathDistribution(next(packages_of(venv).glob("hermes_agent*.dist-info")))


def runner(venv, home, scratch):
    """Every build is given the bundled skills of 0.19.0, since no wheel has any."""
    return Hermes(venv / "bin" / "hermes", home, scratch, BUNDLED_SKILLS)


def built_home(venv):
    """The home that tests copy. It is built again when Hermes or the recipe changes."""
    recipe = b"".join(Path(each.__file__).read_bytes() for each in (make_real_home, scripted_llm))
    version = [path.name for path in venv.glob("lib/*/site-packages/hermes_agent*")]
    digest = hashlib.sha256(recipe + f"{venv}{version}".encode()).hexdigest()[:16]
    homes = TOOLS / "homes"
    homes.mkdir(parents=True, exist_ok=True)
    with locked(homes / "lock", 550, "Another test run is still building the Hermes home."):
        if not (homes / digest).exists():
            # Outside the checkout, or Hermes would put the project's files in its prompts.
            with tempfile.TemporaryDirectory() as folder, ScriptedLLM(SCRIPT) as llm:
                home = Path(folder, "home")
                populate(runner(venv, home, Path(folder, "user")), home, llm.base_url)
                shutil.rmtree(homes / "partial", ignore_errors=True)
                shutil.move(home, homes / "partial")
            (homes / "partial").rename(homes / digest)
    return homes / digest


class RealHome:
    """A home at `path`, with `hermes` and the scripted `llm` wired to it."""

    def __init__(self, venv, path, scratch, llm):
        self.venv, self.path, self.llm = venv, path, llm
        self.hermes = runner(venv, path, scratch)
        for config in [*path.glob("config.yaml"), *path.glob("profiles/*/config.yaml")]:
            config.write_text(
                re.sub(r"http://127\.0\.0\.1:\d+/v1", llm.base_url, config.read_text())
            )

    def __fspath__(self):
        return str(self.path)

    def __truediv__(self, name):
        return self.path / name

    def at(self, path):
        """The same Hermes and LLM, for a home that was restored somewhere else."""
        return RealHome(self.venv, path, self.hermes.scratch, self.llm)

    def run_by(self, venv):
        """The same home and LLM under another build of Hermes, as after an update."""
        return RealHome(venv, self.path, self.hermes.scratch, self.llm)

    def import_archive(self, archive):
        """Run `hermes import`, and keep it from installing and starting a gateway service.

        After 0.19 it does so, unless it fills another home than a default one that is in use.
        """
        default = self.hermes.scratch / ".hermes"
        assert default != self.path
        default.mkdir(exist_ok=True)
        (default / "config.yaml").touch()
        self.hermes.run("import", str(archive), "--force")

    def python(self, code, *args, env=None):
        """Run code in Hermes's environment, and return what it printed."""
        with self.start_python(code, *args, env=env, stderr=subprocess.PIPE) as process:
            stdout, stderr = process.communicate(timeout=300)
        assert process.returncode == 0, stdout + stderr
        return stdout

    @contextmanager
    def start_python(self, code, *args, env=None, stderr=None):
        """The same in the background, with piped stdin and stdout. Killed on leaving."""
        with subprocess.Popen(
            [self.venv / "bin" / "python", "-u", "-c", textwrap.dedent(code), *map(str, args)],
            env=self.hermes.env | (env or {}),
            cwd=self.hermes.scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def gateway(self):
        # A gateway that serves several profiles takes its secrets only from their .env files.
        secrets, line = self.path / ".env", f"API_SERVER_KEY={GATEWAY_KEY}\n"
        if line not in (present := secrets.read_text()):
            secrets.write_text(line + present)
        port = free_port()
        env = self.hermes.env | {
            "API_SERVER_ENABLED": "true",
            "API_SERVER_HOST": "127.0.0.1",
            "API_SERVER_PORT": str(port),
        }
        with serving(
            [self.hermes.executable, "gateway", "run"],
            env=env,
            log=self.hermes.scratch / "gateway.log",
            ready=lambda: _ask(port, "/health"),
            grace_seconds=20,
        ) as process:
            yield Gateway(process, port)


@dataclass(frozen=True)
class Gateway:
    process: subprocess.Popen
    port: int

    def chat(self, prompt):
        request = {"model": "hermes-agent", "messages": [{"role": "user", "content": prompt}]}
        return _ask(self.port, "/v1/chat/completions", request)["choices"][0]["message"]["content"]


def _ask(port, path, body=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    headers = {"Authorization": f"Bearer {GATEWAY_KEY}", "Content-Type": "application/json"}
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read()
    finally:
        connection.close()
    assert response.status == 200, text
    return json.loads(text)
