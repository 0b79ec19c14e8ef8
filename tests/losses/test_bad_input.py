"""Files as people really save them, and files that nothing can parse."""

import json
import shutil
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ark.hermes import yamlfile
from ark.hermes.documents import Unparsable
from ark.hermes.kinds import KINDS
from ark.hermes.kinds.comparing import Scene
from ark.hermes.kinds.cron import JOBS
from ark.hermes.kinds.memory import MemoryFile
from ark.repository.model import Item
from tests.losses.helpers import backup, restore, undo
from tests.support import homes
from tests.support.hermes import mentions
from tests.support.homes import MEMORY, get_memory, set_memory, write
from tests.support.inprocess import call

SKILL = "skills/general/weather/SKILL.md"
BRAIN = ["memories/MEMORY.md", "cron/jobs.json", "config.yaml", ".env", SKILL, "SOUL.md"]
SAVED_AS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n§\n", "\n\n§\n\n") + "\n\n",
}
BOMB = "a0: &a0 {x: 1, y: 2}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}], k: [*a{n}, *a{n}]}}\n" for n in range(60)
)
UNPARSABLE = {
    "latin-1": ("memories/MEMORY.md", "Zürich".encode("latin-1")),
    "utf-16": ("SOUL.md", homes.SOUL.encode("utf-16")),
    "utf-32": (".env", "A=1".encode("utf-32")),
    "skill": (SKILL, "---\nname: weather\n---\nété".encode("cp1252")),
    "no list": ("cron/jobs.json", b'{"jobs": 7}'),
    "deep json": ("cron/jobs.json", b"[" * 200_000),
    "deep job": ("cron/jobs.json", b'[{"a": ' + b"[" * 900 + b"]" * 900 + b"}]"),
    "deep yaml": ("config.yaml", b"[" * 200_000),
    "alias bomb": ("config.yaml", BOMB.encode()),
    "alias loop": ("config.yaml", b"a: &a [*a]"),
    "long number": ("config.yaml", b"a: 1" + b":1" * 400_000),
    "bad tag": ("config.yaml", b"a: !!timestamp x\nb: !!python/name:os.getcwd"),
}


def changed():
    changes = call("diff", "first", "--json").json["changes"]
    return {change["piece"] for change in changes}


@pytest.mark.parametrize("form", SAVED_AS)
def test_another_editor_loses_nothing_and_its_bytes_are_kept(home, form):
    saved = {place: SAVED_AS[form]((home / place).read_text("utf-8")).encode() for place in BRAIN}
    for place, data in saved.items():
        write(home / place, data)
    assert backup() == [] and changed() <= {"soul", "config", "skills"}
    shutil.rmtree(home)
    restore("all")
    assert {place: (home / place).read_bytes() for place in BRAIN} == saved


def test_odd_files_are_understood_as_hermes_understands_them(real_home):
    home = real_home.path
    write(home / "memories/MEMORY.md", "a § b\r\n\r\n§\r\n\r\nc\n§ \nd\n§\n§\ne\n§\n\n§\nf\n§")
    mark = "\ufeff" if mentions(real_home.venv, "cron/jobs.py", "utf-8-sig") else ""
    jobs = [homes.job("bare", prompt="a")]
    is_bare = mentions(real_home.venv, "cron/jobs.py", "isinstance(data, list)")
    write(home / "cron/jobs.json", mark + json.dumps(jobs if is_bare else {"jobs": jobs}))
    write(home / ".env", "export A=1\nB = 'x\nC=y'\n# D=1\nE=pas\0ted\nF=é\n".encode("latin-1"))
    names = ['"quoted" # why', ">-\n  folded", "\n  below", "2024"]
    for number, name in enumerate(names):
        write(home / f"skills/odd/s{number}/SKILL.md", f"{mark}---\nname: {name}\nx: y\n---\nHi")
    backup()
    hermes = """
        import json, os, pathlib, dotenv
        from agent.skill_utils import parse_frontmatter
        from cron.jobs import load_jobs
        from tools.memory_tool import MemoryStore
        home = pathlib.Path(os.environ["HERMES_HOME"])
        skills = sorted(home.glob("skills/odd/*/SKILL.md"))
        print(json.dumps({
            "memory": [" ".join(e.split()) for e in MemoryStore._read_file(home / "memories/MEMORY.md")],
            "cron": [job["name"] for job in load_jobs()],
            "secrets": list(dotenv.dotenv_values(home / ".env", encoding="latin-1")),
            "skills": [str(parse_frontmatter(p.read_text())[0]["name"]) for p in skills],
        }))
    """  # noqa: E501
    for piece, expected in json.loads(real_home.python(hermes)).items():
        items = call("ls", piece, "--json").json["items"]
        ours = [i for i in items if i["path"].startswith(("memories/M", "cron", "skills/odd/"))]
        if piece == "secrets":
            ours = [item for item in items if item["detail"] == ".env"]
        assert [item["name"] for item in ours] == expected


@pytest.mark.parametrize("case", UNPARSABLE)
def test_what_cannot_be_parsed_is_stored_flagged_and_restorable(home, case):
    place, data = UNPARSABLE[case]
    good = (home / place).read_bytes()
    write(home / place, data)
    done = call("backup", "--label", "broken")
    assert "cannot be understood" in done.output and "can no longer be read" in done.output
    assert changed()
    restore("all")
    assert (home / place).read_bytes() == good
    restore(*(["secrets"] if place == ".env" else [f"file:{place}"]), "broken")
    assert (home / place).read_bytes() == data
    undo()
    assert (home / place).read_bytes() == good


def test_a_merge_leaves_memory_in_the_form_that_hermes_edits(home):
    write(home / "memories/MEMORY.md", "\ufeffLikes tea.\r\n\r\n§\r\n\r\nOwns a cat.\r\n")
    restore("memory")
    entries = [*MEMORY, "Likes tea.", "Owns a cat."]
    assert (home / "memories/MEMORY.md").read_bytes() == "\n§\n".join(entries).encode()


@pytest.mark.timeout(120)
def test_huge_files_do_not_take_quadratic_time(home):
    set_memory(home, [f"entry {number}" for number in range(10_000)])
    write(home / "cron/jobs.json", json.dumps([{}] * 5_000))
    write(home / "config.yaml", f"a: {'key' * 30_000}\n? {'b.' * 100_000}\n: 1\n")
    write(home / ".env", " " * 200_000 + "\nA=" + '\\"' * 100_000)
    write(home / SKILL, "---\nname: a" + " " * 200_000 + "b\n---\n")
    write(home / "SOUL.md", "".join(f"{number % 200}\n" for number in range(40_000)))
    backup("--label", "huge")
    set_memory(home, [f"other {number}" for number in range(10_000)])
    write(home / "SOUL.md", "".join(f"{number * 7 % 200}\n" for number in range(40_000)))
    write(home / "config.yaml", f"a: {'key' * 30_001}\n? {'b.' * 100_000}\n: 2\n")
    backup()
    assert len(call("diff", "huge", "--json").json["changes"]) == 20_002
    restore("memory")
    assert len(get_memory(home)) == 20_003


fuzz = settings(deadline=None, database=None, derandomize=True, suppress_health_check=HealthCheck)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers() | st.just(10**400),
    st.floats(),
    st.text(max_size=8),
    st.sampled_from(["\ud800", "\0", "0001-01-01", "2020-01-01T00:00:00", "once", "* * * * *"]),
)
FIELDS = "id name prompt schedule repeat times completed kind minutes expr run_at next_run_at"
FIELDS += " skills script context_from enabled schedule_display memory provider external_dirs"
fields = st.sampled_from(FIELDS.split())
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(fields, v), max_leaves=8)
mappings = st.dictionaries(fields, values | st.dictionaries(fields, scalars), max_size=10)


@given(jobs=st.lists(mappings, max_size=6), config=mappings)
@settings(fuzz, max_examples=15)
def test_odd_values_never_stop_a_command(home, jobs, config):
    write(home / "cron/jobs.json", json.dumps(jobs))
    write(home / "config.yaml", yaml.safe_dump(config))
    write(home / "skills/.usage.json", json.dumps({"weather": config}))
    backup("--checkpoint", code=(0, 3))
    for args in (["diff", "first"], ["ls", "cron"], ["cat", "config"], ["lost"]):
        call(*args)
    (home / "cron/jobs.json").unlink()
    call("restore", "cron", "latest", "--yes")
    assert len(JOBS.parse((home / "cron/jobs.json").read_bytes())) == len(jobs)


@given(mappings)
@settings(fuzz, max_examples=200)
def test_an_odd_job_is_gone_or_finished(job):
    item = Item("a", "a", b"", "cron/jobs.json", text=json.dumps(job))
    scene = Scene({"a": replace(item, facts={"job": item.text})}, {}, None, None, 2e9)
    assert [pair.fate for pair in KINDS["cron"].pairs(scene)] in ([""], ["gone"])


TOKENS = [*"{}[]:,-?&*#'\"\\|>=\n\r\t\0 a1§é", "!!set ", "!!binary ", "!!omap ", "<<: ", "\n§\n"]


@given(st.binary() | st.lists(st.sampled_from(TOKENS)).map("".join).map(str.encode))
@settings(fuzz, max_examples=500)
def test_any_bytes_are_parsed_or_refused_and_entries_survive_writing(data):
    yamlfile.masked_lines(data)
    for document in (d for kind in KINDS.values() for d in kind.documents.values()):
        with suppress(Unparsable):
            entries = document.parse(data)
            # Hermes itself cannot write back an entry that ends in half a delimiter.
            if not (isinstance(document, MemoryFile) and any("§" in key for key in entries)):
                assert document.parse(document.render(data, entries)) == entries
