"""Ark and Hermes on SQLites from either side of 3.48, with each layout of Hermes's own indexes."""

import json
import shutil
import subprocess
import sys
from functools import partial

import pytest

from tests.engine.test_trigrams import in_process
from tests.engine.two_sqlites import JOURNEYS
from tests.support import hermes

RUN_SQL = """
import json, sqlite3, sys
database, statement, rows = sqlite3.connect(sys.argv[1], isolation_level=None), "", []
for part in sys.stdin.read().split(";")[:-1]:
    if sqlite3.complete_statement(statement := statement + part + ";"):
        statement, rows = "", database.execute(statement).fetchall()
database.close()
print(json.dumps(rows))
"""
LIBRARY = """
import sqlite3
print(next(line.split()[-1] for line in open("/proc/self/maps") if "libsqlite3" in line))
"""


def run_sql(python, path, script, env=None):
    command = [python, "-I", "-S", "-c", RUN_SQL, path]
    done = subprocess.run(command, input=script, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def skips_nul(python, env=None):
    probe = "CREATE VIRTUAL TABLE t USING fts5(x, tokenize = trigram);"
    probe += "INSERT INTO t VALUES (char(0) || 'abc'); SELECT 1 FROM t('abc');"
    return bool(run_sql(python, ":memory:", probe, env))


def library_of(python, folder):
    """Return the variable with which Ark's Python loads the SQLite of that Python."""
    found = subprocess.run([python, "-c", LIBRARY], capture_output=True, text=True).stdout.strip()
    if not found:
        pytest.skip("this needs a Python that loads SQLite as a shared library, on Linux")
    shutil.copy(found, folder / "libsqlite3.so.0")
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize("hermes_has", ["newer", "older"])
@pytest.mark.parametrize("layout", ["inline", "external"])
@pytest.mark.parametrize("journey", JOURNEYS)
def test_the_index_stays_valid_for_hermes(
    scratch, newer_venv, ark, tmp_path, journey, layout, hermes_has
):
    venvs = {"newer": newer_venv, "older": hermes.find_venv(hermes.RELEASED)}
    theirs = venvs[hermes_has] / "bin/python"
    if skips_nul(sys.executable) == skips_nul(theirs):
        other = venvs["older" if hermes_has == "newer" else "newer"] / "bin/python"
        ark.env = library_of(other, tmp_path)
        if skips_nul(sys.executable, ark.env) == skips_nul(theirs):
            pytest.skip("this needs an SQLite from before 3.48, and a later one")
    made = hermes.built_home(venvs["older" if layout == "inline" else "newer"])
    scratch.home.mkdir()
    for name in ("state.db", "state.db-wal"):
        if (made / name).exists():
            shutil.copy(made / name, scratch.home)
    owner = partial(run_sql, theirs, scratch.home / "state.db")
    journey(owner, ark if ark.env else in_process)
