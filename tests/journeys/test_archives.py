"""To and from the zip of `hermes backup`."""

import shutil
import stat
import zipfile

import pytest

from tests.support.homes import get_chats, get_jobs, get_memory, job, set_jobs, set_memory
from tests.support.inprocess import call


def test_a_real_hermes_backup_becomes_a_pinned_snapshot_of_its_date(real_home, tmp_path):
    archive = tmp_path / "hermes-backup-2026-03-04-050607.zip"
    real_home.hermes.run("backup", "-o", str(archive))
    memory, chats = get_memory(real_home.path), get_chats(real_home.path)
    set_memory(real_home.path, ["Learned much later."])
    newest = call("backup", "--json").json["snapshot"]

    imported = call("import", archive, "--json").json["snapshot"]
    listed = call("list", "--json").json["snapshots"]
    assert [(s["id"], s["pinned"]) for s in listed] == [(newest, False), (imported, True)]
    assert listed[1]["time"].startswith("2026-03-0")
    assert call("backup", "--json").json["unchanged"]

    call("restore", "memory", "2026-03-04", "--yes")
    assert get_memory(real_home.path) == [*memory, "Learned much later."]
    call("restore", "all", imported, "--target", tmp_path / "out")
    assert get_chats(tmp_path / "out") == chats


def test_real_hermes_imports_an_export(real_home, tmp_path):
    chats = get_chats(real_home.path)
    call("backup")
    call("export", archive := tmp_path / "out.zip")
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert "exists already" in call("export", archive, code=2).stderr

    shutil.rmtree(real_home.path)
    real_home.import_archive(archive)
    assert get_chats(real_home.path) == chats
    assert "Baking" in real_home.hermes.run("sessions", "list").stdout
    assert "morning-brief" in real_home.hermes.run("cron", "list").stdout


def test_an_export_holds_no_job_that_would_fire_at_once(home, tmp_path):
    set_jobs(home, [job("overdue", next_run_at="2020-01-01T08:00:00+00:00")])
    call("backup")
    call("export", tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        archive.extractall(tmp_path / "out")
    assert get_jobs(tmp_path / "out") == [job("overdue")]


def make_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_prefix_is_stripped_and_provider_files_become_outside_roots(scratch, tmp_path):
    members = {".hermes/config.yaml": "model: x\n", "_external/.honcho/config.json": "{}"}
    call("import", make_zip(tmp_path / "in.zip", members))
    call("restore", "all", "--yes")
    assert (scratch.home / "config.yaml").read_text() == "model: x\n"
    assert (scratch.user / ".honcho/config.json").read_text() == "{}"


LINK = zipfile.ZipInfo("link")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16


@pytest.mark.parametrize(
    ("members", "why"),
    [
        ({"../escape": "x"}, "unsafe path"),
        ({"/absolute": "x"}, "unsafe path"),
        ({"skills\\..\\..\\escape": "x"}, "unsafe path"),
        ({"C:/escape": "x"}, "unsafe path"),
        ({"_external/../../escape": "x"}, "unsafe path"),
        ({LINK: "/etc"}, "is a link"),
        ({"a": "x", "a/b": "y"}, "a file and a folder"),
    ],
)
def test_an_unsafe_zip_is_refused_and_leaves_nothing(scratch, tmp_path, members, why):
    archive = make_zip(tmp_path / "in.zip", {"config.yaml": "model: x\n", **members})
    assert why in call("import", archive, code=2).stderr
    assert [path for path in scratch.ark_dir.parent.rglob("*") if path.is_file()] == []


def test_an_absurd_expansion_is_refused_before_anything_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.yaml", "model: x\n")
        archive.writestr("state.db", bytes(1000))
        archive.getinfo("state.db").file_size = 2**40
    assert "as no home does" in call("import", tmp_path / "in.zip", code=2).stderr


def test_other_files_are_refused_with_the_cause(tmp_path):
    whole = make_zip(tmp_path / "in.zip", {"config.yaml": "model: x\n" * 100}).read_bytes()
    for damaged in (b"not a zip", whole[:60], whole[:45] + b"????" + whole[49:]):
        (tmp_path / "bad.zip").write_bytes(damaged)
        assert "not a sound zip" in call("import", tmp_path / "bad.zip", code=2).stderr
    photos = make_zip(tmp_path / "photos.zip", {"a.png": "x"})
    assert "not a Hermes backup" in call("import", photos, code=2).stderr
