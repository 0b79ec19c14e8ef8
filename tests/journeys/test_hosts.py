"""Hermes under Charm and Paperclip, through their real adapters; and several homes at once."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.homes import contents, get_chats, get_memory, make_home, set_memory, sql, write
from tests.support.inprocess import call

HOSTS = programs.ROOT / ".tools/hosts"
UNDER_CHARM = """
    import sys
    sys.path.insert(0, sys.argv[1])
    if sys.argv[2] == "early":
        import hermes_state
    from charm_adapter_hermes.adapter import HermesAdapter
    HermesAdapter(object())
    from hermes_state import SessionDB
    from tools.memory_tool import MemoryStore
    store = MemoryStore()
    store.load_from_disk()
    store.add("memory", "Learned under Charm.")
    database = SessionDB()
    database.create_session("charm-1", "cli")
    database.append_message("charm-1", "user", "Hello from Charm.")
    database.close()
    print(database.db_path)
"""
HEARTBEAT = """
    const { execute } = await import(process.argv[1] + "/server");
    const result = await execute({
        runId: "run-1",
        agent: { id: "agent-1", name: "Gardener", companyId: "company-1",
                 adapterConfig: JSON.parse(process.argv[2]) },
        config: JSON.parse(process.argv[2]),
        runtime: { sessionParams: process.argv[3] ? { sessionId: process.argv[3] } : null },
        context: {},
        onLog: async (stream, text) => process.stderr.write(text),
    });
    console.log(JSON.stringify(result));
"""


def installed(name):
    if not (HOSTS / name).is_dir():
        programs.lacking(f"{name} is not installed; scripts/test installs it")
    return HOSTS / name


@pytest.mark.parametrize("hermes_imported", ["late", "early"])
def test_charms_home_is_found_and_a_split_one_reported(
    real_home, scratch, tmp_path, monkeypatch, hermes_imported
):
    charm = {"CHARM_WORKSPACE_DIR": str(tmp_path / "daemon_shared"), "HERMES_HOME": ""}
    printed = real_home.python(UNDER_CHARM, installed("charm"), hermes_imported, env=charm)
    chats_in = Path(printed.splitlines()[-1]).parent
    for name, value in charm.items():
        monkeypatch.setenv(name, value)
    home = tmp_path / "daemon_shared/.hermes"
    # Up to 0.19, Hermes fixes the place of its chats when it is imported.
    assert chats_in == home or (hermes_imported, chats_in) == ("early", scratch.user / ".hermes")

    result = call("backup", "--json").json
    assert result["home"] == str(home)
    assert any("split" in warning for warning in result["warnings"]) == (chats_in != home)
    shutil.rmtree(home.parent)  # as Charm's rollback does
    call("restore", "all", "--yes")
    assert get_memory(home) == ["Learned under Charm."]
    assert get_chats(chats_in) == {"charm-1": ["Hello from Charm."]}


@pytest.mark.parametrize(
    "adapter", ["hermes-paperclip-adapter", "@paperclipai/hermes-paperclip-adapter"]
)
def test_paperclips_chats_and_links_survive_as_they_are(real_home, scratch, adapter):
    installed(f"node_modules/{adapter}")
    node = programs.require("node")
    (scratch.user / ".hermes").mkdir()  # The adapter puts its links there.
    (scratch.user / ".hermes/skills").symlink_to(real_home / "skills")
    source = scratch.user / ".paperclip/instances/default/skills/company-1/standup"
    write(source / "SKILL.md", "---\nname: standup\ndescription: Report.\n---\nReport.\n")
    skill = {"key": "company/standup", "runtimeName": "standup", "source": str(source)}
    config = {
        "hermesCommand": str(real_home.hermes.executable),
        "model": "scripted",
        "provider": "auto",
        "quiet": True,
        "paperclipRuntimeSkills": [skill],
        "paperclipSkillSync": {"desiredSkills": [skill["key"]]},
        "cwd": str(scratch.user),
    }

    def heartbeat(session=""):
        done = subprocess.run(
            [node, "--input-type=module", "-e", HEARTBEAT, adapter, json.dumps(config), session],
            cwd=HOSTS,
            env=real_home.hermes.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["exitCode"] == 0, done.stderr

    earlier = set(sql(real_home.path, "SELECT id FROM sessions"))
    heartbeat()
    ((session,),) = set(sql(real_home.path, "SELECT id FROM sessions")) - earlier
    said, link = get_chats(real_home.path)[session], real_home / "skills/standup"
    assert link.is_symlink() == adapter.startswith("@")
    call("backup")
    assert session in [chat["key"] for chat in call("ls", "sessions", "--json").json["items"]]
    if link.is_symlink():
        assert "skills/standup" in call("status", "--json").json["not_covered"]

    shutil.rmtree(real_home.path)
    call("restore", "all", "--yes")
    assert get_chats(real_home.path)[session] == said
    if adapter.startswith("@"):
        assert os.readlink(link) == str(source)
    heartbeat(session)
    assert len(get_chats(real_home.path)[session]) > len(said)


def test_several_homes_share_one_repository_and_keep_apart(tmp_path, monkeypatch):
    one, two = make_home(tmp_path / "one"), make_home(tmp_path / "two")
    set_memory(two, ["Only the second knows this."])
    first = call("backup", "--home", one, "--json").json
    second = call("backup", "--home", two, "--json").json
    assert second["alerts"] == []
    assert second["stored_bytes"] < first["stored_bytes"]
    listed = call("list", "--home", two, "--json").json
    assert [snapshot["id"] for snapshot in listed["snapshots"]] == [second["snapshot"]]
    assert (
        "Only the second" in call("cat", "memory", "--home", one, "--from", listed["home"]).stdout
    )

    saved = contents(two)
    shutil.rmtree(two)
    call("restore", "all", "--home", two, "--yes")
    assert contents(two) == saved
    unknown = call("list", "--home", tmp_path / "three", "--json", code=2).json
    assert unknown["error"]["code"] == "which_home"


def test_a_profiles_folder_resolves_to_its_root_and_names_that_profile(home):
    result = call("backup", "--home", home / "profiles/work", "--json").json
    assert result["home"] == str(home)
    assert "Invoices" in call("cat", "memory", "--home", home / "profiles/work").stdout
    assert "Invoices" not in call("cat", "memory").stdout
    write(home / "active_profile", "work\n")
    assert "Invoices" in call("cat", "memory").stdout
