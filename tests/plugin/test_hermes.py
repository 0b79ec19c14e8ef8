"""Real Hermes, driven by the scripted model."""

import json
import shutil

from tests.plugin.helpers import gateway_chat, install, read_memory
from tests.support.programs import ROOT
from tests.support.scripted_llm import call

FRESH = "The spare key hangs behind the shed."
SKILLS = ["garden-release", "dogfood", "yuanbao"]


def act(real_home, *steps, profile="default"):
    """Have the agent take these steps, and return what each one told it."""
    real_home.llm.script["Carry on"] = list(steps)
    real_home.hermes.chat("Carry on.", "--yolo", profile=profile)
    results = [json.loads(text) for text in real_home.llm.tool_results()]
    assert len(results) == len(steps)
    return results


def memory(home):
    return read_memory(home) | read_memory(home, "USER.md")


def skill_files(home):
    files = (path for path in (home / "skills").glob("[!.]*/**/*") if path.is_file())
    return {path: path.read_bytes() for path in files}


def warned(result, piece):
    alerts = result.get("ark", {}).get("alerts", [])
    return [
        a for a in alerts if a["piece"] == piece and a["user_command"].startswith("ark restore")
    ]


def restore(send):
    assert "/ark yes" in send("/ark restore")
    assert "Restored" in send("/ark yes")


def test_the_agent_is_warned_of_each_wipe_and_the_user_brings_it_all_back(real_home, ark, scratch):
    home = real_home.path
    install(ark, home)
    ark("backup")
    entries, skills = memory(home) | {FRESH}, skill_files(home)

    with gateway_chat(real_home) as send:
        added, *removals = act(
            real_home,
            call("memory", action="add", target="memory", content=FRESH),
            *[
                call("memory", action="remove", target="memory", old_text=words)
                for words in ("garden project", "Releases go out", "spare key")
            ],
        )
        assert "ark" not in added and not read_memory(home)
        assert FRESH in warned(removals[-1], "memory")[0]["names"]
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


def test_install_pass_through_and_remove(real_home, ark):
    hermes = real_home.hermes
    ark.env = {name: hermes.env[name] for name in ("PATH", "HERMES_BUNDLED_SKILLS")}
    ark.env["PYTHONPATH"] = f"{hermes.env['PYTHONPATH']}:{ROOT}"  # keeps Hermes on loopback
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

    hermes.run("-p", "work", "plugins", "disable", "ark")
    assert "disabled in profile work" in ark("status", code=(0, 3)).stdout
    result = ark("plugin", "remove", "--json").json
    assert set(result["profiles"].values()) == {"missing"}
    assert not (real_home / "plugins/ark").exists()
    assert "plugin is" not in ark("status", code=(0, 3)).stdout
