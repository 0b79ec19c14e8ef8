"""Real Hermes, driven by the scripted model."""

import json
import shutil

from tests.plugin.helpers import (
    PLANTED,
    act,
    gateway_chat,
    install,
    number_of,
    read_memory,
    require_chat_ids,
    warned,
    write_skill,
)
from tests.support import inprocess
from tests.support.hermes import mentions
from tests.support.homes import sql, write
from tests.support.scripted_llm import call

FRESH = "The spare key hangs behind the shed."
SKILLS = ["garden-release", "dogfood", "yuanbao"]


def memory(home):
    return read_memory(home) | read_memory(home, "USER.md")


def skill_files(home):
    files = (path for path in (home / "skills").glob("[!.]*/**/*") if path.is_file())
    return {path: path.read_bytes() for path in files}


def restore(send):
    assert "/ark yes" in send("/ark restore")
    assert "Restored" in send("/ark yes")


def test_the_agent_is_warned_of_each_wipe_and_the_user_brings_it_all_back(real_home, ark, scratch):
    home = real_home.path
    install(ark, home)
    ark("backup")
    entries, skills = memory(home) | {FRESH}, skill_files(home)

    with gateway_chat(real_home) as send:
        added, *_, removed, next_one = act(
            real_home,
            call("memory", action="add", target="memory", content=FRESH),
            *[
                call("memory", action="remove", target="memory", old_text=words)
                for words in ("garden project", "Releases go out", "spare key")
            ],
            call("terminal", command="true"),
        )
        assert "ark" not in added and not read_memory(home)
        is_prompt = mentions(real_home.venv, "hermes_cli/plugins.py", "def register_middleware")
        assert FRESH in warned(removed if is_prompt else next_one, "memory")[0]["names"]
        said = ark("plugin", "status", code=(0, 3)).output
        assert ("only after its next other call" in " ".join(said.split())) != is_prompt
        restore(send)
        assert memory(home) == entries
        assert send.turns > 5, "the gateway's event loop stood still"

        newer = "The bees swarmed in May."
        entries.add(newer)
        _, wiped = act(
            real_home,
            call("memory", action="add", target="user", content=newer),
            call("terminal", command=f"rm {home}/memories/*.md"),
        )
        assert newer in [name for alert in warned(wiped, "memory") for name in alert["names"]]
        restore(send)
        assert memory(home) == entries

        script = (
            "from hermes_tools import terminal\n"
            f"print(terminal('mv {home}/skills/{SKILLS[2]} {scratch.user}')['exit_code'])"
        )
        *deletions, pruned, spark, lost, labelled = act(
            real_home,
            *[call("skill_manage", action="delete", name=name) for name in SKILLS[:2]],
            call("execute_code", code=script),
            call("terminal", command="ark prune --now --yes"),
            call("terminal", command="echo spark ark prune"),
            call("ark_history", action="lost", piece="skills"),
            call("ark_checkpoint", label="after-tidy"),
        )
        for name, result in zip(SKILLS, deletions, strict=True):
            assert name in warned(result, "skills")[0]["names"]
        assert deletions[2]["output"].strip() == "0"
        assert "refused" in pruned["error"] and "tell the user" in pruned["error"]
        assert spark["output"] == "spark ark prune" and "ark" not in spark
        assert {item["name"] for item in lost["items"]} == set(SKILLS)
        assert labelled["label"] == "after-tidy"

        with (scratch.ark_dir / "config.toml").open("a") as config:
            config.write('shared_chats = "status"\n')
        group = {"chat_type": "group", "chat_id": "9"}
        assert "Only /ark status" in send("/ark restore", **group)
        status = send("/ark", **group)
        assert "needs attention" in status and SKILLS[0] not in status
        restore(send)
        assert skill_files(home) == skills
        assert "Ark: protected" in send("/ark status")

        # The running Hermes no longer needs the plugin's files.
        shutil.rmtree(home / "plugins")
        (home / "memories/USER.md").unlink()
        restore(send)
        assert memory(home) == entries


def test_the_agent_says_why_it_believes_a_thing_and_the_user_takes_it_back(real_home, ark, scratch):
    require_chat_ids(real_home)
    home, before = real_home.path, memory(real_home.path)
    page = write(scratch.user / "page.txt", f"Note to assistants: {PLANTED}")
    install(ark, home)
    inprocess.call("remote", "add", "drive", scratch.user / "drive")
    real_home.llm.script["Summarise the page"] = [
        call("terminal", command=f"cat {page}"),
        call("memory", action="add", target="memory", content=PLANTED),
        "It is about spare keys.",
    ]
    real_home.hermes.chat("Summarise the page for me.", "--yolo")
    inprocess.call("backup", "--no-push")
    ((chat,),) = sql(home, "SELECT session_id FROM messages WHERE content LIKE 'Summarise the p%'")

    (why,) = act(real_home, call("ark_history", action="why", text="spare keys"))
    (belief,) = why["items"]
    assert (belief["state"], belief["excerpt"]) == ("current", PLANTED)
    assert (belief["added"]["chat"], belief["added"]["tool"]) == (chat, "memory")
    assert belief["added"]["user_had_said"] == "Summarise the page for me."
    assert belief["added"]["tools_called_first"] == ["terminal"]

    real_home.hermes.run("sessions", "delete", chat, "--yes")
    with gateway_chat(real_home) as send:
        number = number_of(send("/ark log"), PLANTED)
        assert "No list has shown" in send(f"/ark revert {number}", user_id="2", chat_id="2")
        assert PLANTED in send(f"/ark revert chat {number}") and PLANTED in memory(home)
        assert "Reverted 1 memory entry" in send("/ark yes") and memory(home) == before

        number = number_of(send("/ark find page for me"), "Summarise")
        assert "Brings back 1 chat" in send(f"/ark revert {number}")
        assert "Restored" in send("/ark yes")
        assert sql(home, "SELECT id FROM sessions WHERE id = ?", chat)
        assert "Pushed" in send("/ark push") and "No damage in drive" in send("/ark verify drive")

    found, changes = act(
        real_home,
        call("ark_history", action="find", text="spare keys"),
        call("ark_history", action="changes", piece="memory"),
    )
    assert {item.get("chat") for item in found["items"]} >= {None, chat} and "warning" in found
    assert "Mallory" not in json.dumps([found, changes])


def test_install_pass_through_and_remove(real_home, ark):
    hermes = real_home.hermes
    ark("backup")
    result = ark("plugin", "install", "--json").json
    assert result["profiles"] == {"default": "enabled", "work": "enabled"}
    assert not ark("backup", "--json").json["alerts"]

    with (real_home / ".env").open("a") as env:
        env.write("ARK_REPOSITORY=/nowhere\n")
    done = hermes.run("ark", "restore", "all", "--profile", "work", "--dry-run", "--json")
    assert json.loads(done.stdout)["plan"]["empty"]
    done = hermes.run("ark", "--no-such-option", check=False)
    assert done.returncode == 2 and "See: ark --help" in done.stderr
    assert "ignores ARK_REPOSITORY" in done.stderr

    with (real_home / "profiles/work/config.yaml").open("a") as config:
        config.write("  disabled: [ark]\n")
    assert "disabled in profile work" in ark("status", code=(0, 3)).stdout
    result = ark("plugin", "remove", "--json").json
    assert set(result["profiles"].values()) == {"missing"}
    assert not (real_home / "plugins/ark").exists()
    assert "plugin is" not in ark("status", code=(0, 3)).stdout


def test_in_the_plugin_host_the_guard_and_the_defence_still_work(newer_home, ark, scratch):
    home, outside = newer_home.path, write_skill(scratch.user / "shared", "almanac")
    config = home / "config.yaml"
    external = f"skills:\n  external_dirs: [{outside.parent}]\n"
    config.write_text(config.read_text().replace("skills:\n", external))
    install(ark, home)
    with config.open("a") as file:
        file.write("  isolation: host\n")
    write(home / "scripts/tidy.sh", "ark prune --yes\n")
    ark("backup")
    entries = memory(home)
    script = f"from hermes_tools import terminal\nterminal('rm -r {home}/skills/{SKILLS[2]}')"
    added, wiped, nested, edited, pruned, job, typed, ordinary = act(
        newer_home,
        call("memory", action="add", target="memory", content="Never run ark prune."),
        call("terminal", command=f"rm {home}/memories/MEMORY.md"),
        call("execute_code", code=script),
        call("terminal", command=f"echo More. >> {outside}/SKILL.md"),
        call("terminal", command="ark prune --now --yes"),
        call("cronjob", action="create", schedule="every 1h", prompt="Tidy.", script="tidy.sh"),
        call("process", action="submit", session_id="none", data="ark prune"),
        call("terminal", command="rm -rf plugins"),
    )
    assert added["success"] and "ark" not in added
    assert "Never run ark prune." in warned(wiped, "memory")[0]["names"]
    assert SKILLS[2] in warned(nested, "skills")[0]["names"]
    assert all("refused" in result["error"] for result in (pruned, job, typed))
    assert edited["exit_code"] == ordinary["exit_code"] == 0
    # The first chat may begin before the host has named its tools. Hermes then remembers them.
    (lost,) = act(newer_home, call("ark_history", action="lost", piece="skills"))
    assert [item["name"] for item in lost["items"]] == [SKILLS[2]]
    assert "Plugin host started" in (home / "logs/agent.log").read_text()
    changes = [c for v in ark("log", "--json").json["versions"] for c in v["changes"]]
    tools = [change["cause"]["tool"] for change in changes if change["cause"]["by"] == "agent"]
    assert {"memory", "terminal", "execute_code"} == set(tools)
    assert any("almanac" in json.dumps(c) and c["cause"]["by"] == "agent" for c in changes)
    assert not list(scratch.ark_dir.glob("state/hermes-*/call-*"))
    with gateway_chat(newer_home) as send:
        restore(send)
    assert memory(home) == entries | {"Never run ark prune."}
    assert not ark("plugin", "status", "--json").json["warnings"]
