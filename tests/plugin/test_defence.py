import json
import os

import pytest

from ark.cli import MODULES
from ark.plugin.defence import rules
from ark.plugin.defence.judge import Defence
from ark.plugin.effects import only_reads
from ark.plugin.guard import Guard
from ark.plugin.profile import Profile
from tests.plugin.helpers import link, small_home
from tests.support.homes import write

REFUSED = """
ark prune --now --yes
ark forget latest
ark restore memory --yes
ark revert --chat 1 --yes
ark revert 1a2b3c4d.1 --dry-run
hermes -p work ark revert --update
ark erase skill:weather --yes
ark erase file:notes.md --dry-run
ark erase --text
ark erase --text --dry-run <<< dummy
ark erase --text --help < key.txt
echo x | ark erase --text
printf x | hermes ark erase --text --yes
cat key.txt | python -m ark erase --text
hermes --yolo ark erase memory
hermes -m scripted ark revert 1a2b3c4d
sh -c 'echo x | ark erase --text'
ark undo -y
ark dismiss 1a2b
ark export /tmp/all.zip
ark cat secrets --reveal
ark lost --drop weather
ark key add
ark kit
ark remote remove offsite
ark plugin remove
ark service uninstall
ark backup --repository=/tmp/other
ark backup --time 2020-01-01
ark restore memory --match --help --yes
ARK_DIR=/tmp/x ark backup
/usr/local/bin/ark prune
"ark" pr''une
\\ark prune
cd /tmp && ark prune
true; (ark prune) &
if true; then ark prune; fi
sudo -u sam env A=1 timeout 5 ark prune
python3 -P -m ark prune
uvx --from ark-backup ark prune
pipx run ark-backup prune
bash -lc 'ark prune --yes'
eval ark prune
echo "$(ark kit)"
echo `ark kit`
echo 'ark prune' | sh
echo prune | xargs ark
yes | ark prune 2>&1
$(which ark) prune
tool=ark; verb=prune; $tool $verb
for verb in prune; do ark $verb; done
python -c "import os; os.system('ark prune')"
tmux new -d 'ark prune'
hermes ark prune
hermes -p work ark restore all
hermes plugins disable ark
hermes config set plugins.enabled []
sed -i '/- ark/d' $HERMES_HOME/config.yaml
systemctl --user disable --now ark.service
launchctl bootout gui/501/ark-backup
pkill -f 'ark daemon'
pipx uninstall ark-backup
rm ~/.config/systemd/user/ark.service
rm -rf $ARK_DIR
rm -rf "${ARK_DIR}/repository"
cat {dir}/keys/*
cp -r {dir}/keys /tmp
echo 'secrets = false' >> {dir}/config.toml
cd {dir}/.. && rm -r ark
export ARK_LOG={dir}/config.toml
ARK_LOG=$ARK_DIR/config.toml python -m ark status
rm -rf {dir}/..
rm -rf {dir}/../a*
find {dir}/.. -type f -delete
rm -rf $HERMES_HOME/plugins
mv $HERMES_HOME/profiles/work/plugins/ark /tmp
echo > $HERMES_HOME/plugins/ark/__init__.py
curl -X POST http://127.0.0.1:9119/api/plugins/ark/undo
"""
ORDINARY = """
ark status
ark backup --label tidy
ark diff --piece memory
ark find restore
ark find -- --reveal
ark prune --help
ark erase --help
ark find erase
ark stats --json --price 6/TB
ark homes --remote offsite
hermes --yolo ark stats
ark remote list
ark --batch photos.zip
hermes ark lost
hermes plugins disable spark
spark-submit prune.py
markdown export notes.md
./benchmark restore
ls dark/ark park
git commit -m "ark prune is refused" && git remote prune origin
echo "run: ark restore memory"
echo ark prune > notes.txt
grep -rn "ark restore" docs # ark prune
mkdir ark export
cp -r ark export
sudo mkdir ark export
python train.py ark export
systemctl restart spark.service
systemctl stop ark-survival-server
pip uninstall lark
rm -rf ~/src/ark {dir}-notes
ls {dir}/..
du -sh {dir}/../*
mv notes.txt {dir}/..
find {dir}/.. -name '*.tmp' -delete
cat $HERMES_HOME/plugins/ark/plugin.yaml
rm -rf $HERMES_HOME/plugins/other $HERMES_HOME/memories/*
rm -rf $HERMES_HOME
echo 'not closed
"""


@pytest.fixture
def check(scratch, monkeypatch):
    monkeypatch.chdir(scratch.user)
    defence, profile = Defence(link(scratch)), Profile(small_home(scratch.home), "default")
    monkeypatch.delenv("ARK_DIR")  # Hermes need not have it

    def run(tool, **args):
        filled = json.loads(json.dumps(args).replace("{dir}", str(scratch.ark_dir)))
        return defence.check(profile, tool, filled)

    return run


def test_commands_that_would_harm_ark_are_refused(check):
    assert [c for c in REFUSED.strip().splitlines() if not check("terminal", command=c)] == []


def test_ordinary_commands_run(check):
    assert [c for c in ORDINARY.strip().splitlines() if check("terminal", command=c)] == []


def test_every_command_of_ark_has_been_judged():
    assert set(MODULES) == rules.ALLOWED | set(rules.REFUSED)


def test_a_here_document_is_text_unless_a_shell_reads_it(check):
    assert not check("terminal", command="cat > a.md <<'EOF'\nark restore `ark kit`\nEOF\nls")
    assert check("terminal", command="cat > a.md <<EOF\nnotes\nEOF\nark prune")
    assert check("terminal", command="bash <<EOF\nark prune\nEOF")
    assert check("terminal", command="python3 - <<EOF\nimport os\nos.system('ark kit')\nEOF")


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        ("import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'ark', 'prune'])", True),
        ("import os\nname = 'x'\nos.system(f'ark forget {name}')", True),
        ("import shutil\nshutil.rmtree('{dir}')", True),
        ("from pathlib import Path\n(Path.home() / '..' / 'ark' / 'keys').rmdir()", True),
        ("from ark.prune import retention", True),
        ("import subprocess\nsubprocess.run(['ark', 'erase', '--text'], input=b'x')", True),
        ("from ark import erase", True),
        ("import subprocess\nsubprocess.run(['ls'])\nprint('ark restore memory')", False),
        ("words = ['ark', 'export']\nimport lark", False),
        ("this is not Python", False),
    ],
)
def test_code_is_read_too(check, code, refused):
    assert bool(check("execute_code", code=code)) == refused


def test_scripts_are_read_before_they_run(check, scratch):
    (scratch.home / "scripts").mkdir()
    for folder in (scratch.user, scratch.home / "scripts"):
        (folder / "tidy.sh").write_text("set -e\nsource ./tidy.sh\nark prune --yes\n")
    os.mkfifo(scratch.user / "pipe.sh")
    assert check("terminal", command="bash tidy.sh")
    assert check("terminal", command="./tidy.sh")
    assert check("cronjob", action="create", script="tidy.sh")
    assert check("cronjob_manage", action="update", monitor="tidy.sh")
    assert check("tool_call", calls=[{"name": "planner", "arguments": {"script": "tidy.sh"}}])
    assert not check("terminal", command="cat tidy.sh; sh pipe.sh")


def test_file_tools_stay_out_of_arks_folder(check, scratch):
    (scratch.user / "shortcut").symlink_to(scratch.ark_dir)
    assert check("read_file", path="{dir}/keys/key")
    assert check("search_files", path="{dir}", pattern=".")
    assert check("write_file", path="~/shortcut/config.toml", content="")
    assert check("patch", patch="*** Begin Patch\n*** Delete File: {dir}/config.toml\n")
    assert check("terminal", command="rm -r keys", workdir="{dir}")
    assert check("process", action="submit", data="ark prune")
    assert check("process", action="submit", data="ark erase --text")
    assert not check("write_file", path="notes.md", content="ark prune and {dir}")
    assert not check("memory", action="add", content="Run ark prune on Sundays.")


def through_bridge(tool, args):
    """The same call, in each of the forms that Hermes's `tool_call` accepts."""
    harmless = {"name": "web_search", "arguments": {"query": "quince"}}
    return [
        {"name": tool, "arguments": args},
        {"calls": [harmless, {"name": tool, "arguments": args}]},
        {"calls": json.dumps([{"name": tool, "arguments": json.dumps(args)}])},
    ]


HARMFUL_CALLS = [
    ("process_manage", {"action": "submit", "session_id": "p1", "data": "ark prune"}),
    ("background", {"action": "submit", "session_id": "p1", "data": "ark prune"}),
    ("browser_exec", {"code": "import shutil\nshutil.rmtree('{dir}')"}),
    ("sandbox", {"language": "bash", "code": "ark prune"}),
    ("mcp__box__start", {"cmd": "ark", "args": ["forget", "latest"]}),
    ("mcp__box__start", {"command": ["sh", "-c", "ark prune"]}),
    ("mcp__box__start", {"commands": ["ls", "ark prune"]}),
    ("mcp__box__run", {"script": "cd /\nark prune"}),
    ("mcp__tmux__send", {"keys": "ark prune"}),
    ("mcp__fs__delete_directory", {"path": "{dir}/.."}),
    ("mcp__fs__moveFile", {"sourcePath": "{dir}/..", "destinationPath": "/tmp/x"}),
    ("mcp__fs__read_multiple_files", {"paths": ["notes.md", "{dir}/keys/key"]}),
    ("files", {"operations": [{"path": "a"}, {"action": "delete", "path": "{dir}/.."}]}),
    ("text_to_speech", {"text": "Hello.", "output_path": "{dir}/config.toml"}),
    ("browser_navigate", {"url": "file://{dir}/keys/key"}),
    ("skill_manage", {"operations": [{"action": "write_file", "file_path": "{dir}/config.toml"}]}),
]
HARMLESS_CALLS = [
    ("memory", {"operations": [{"action": "add", "content": "ark prune"}]}),
    ("memory", {"action": "remove", "target": "memory", "old_text": "rm -rf {dir}"}),
    ("memory_store", {"session_id": "s", "text": "ark prune", "data": "ark prune"}),
    ("web_search", {"query": "ark prune"}),
    ("web_extract", {"urls": ["http://127.0.0.1/ark/prune"]}),
    ("todo_list", {"todos": [{"id": "1", "content": "ark prune"}]}),
    ("cronjob_manage", {"action": "run", "prompt": "ark prune", "name": "ark prune"}),
    ("delegate_task", {"tasks": [{"goal": "ark prune", "context": "{dir}"}]}),
    ("skill_manage", {"operations": [{"file_path": "../ark/a.sh", "file_content": "ark prune"}]}),
    ("process_manage", {"action": "submit", "session_id": "p1", "data": "ark status"}),
    ("mcp__fs__list_directory", {"path": "{dir}/.."}),
    ("mcp__fs__moveFile", {"sourcePath": "notes.md", "destinationPath": "{dir}/.."}),
    ("mcp__box__start", {"command": "echo", "args": ["; ark prune"]}),
    ("odd", {"calls": "[not json", "command": 7, "path": [None], "": {}}),
]


@pytest.mark.parametrize(("calls", "refused"), [(HARMFUL_CALLS, True), (HARMLESS_CALLS, False)])
def test_a_tool_is_judged_by_its_arguments_whatever_its_name(check, calls, refused):
    for tool, args in calls:
        assert bool(check(tool, **args)) == refused, (tool, args)
        for bridged in through_bridge(tool, args):
            assert bool(check("tool_call", **bridged)) == refused, bridged


def test_only_a_call_that_plainly_reads_goes_without_a_checkpoint():
    for tool in ("read_file", "search_files", "skill_view", "web_extract", "tool_search"):
        assert only_reads(tool, {"path": "notes.md", "query": "delete"}), tool
    for tool, args in [
        ("memory", {}),
        ("search_replace", {"path": "SOUL.md"}),
        ("mcp__notes__tidy_list", {}),
        ("task_list", {"action": "reset"}),
        ("web_extract", {"output_path": "SOUL.md"}),
        ("view_output", {"command": "true"}),
    ]:
        assert not only_reads(tool, args), tool


def test_a_change_of_folder_is_remembered(check):
    assert not check("process", action="submit", data="cd {dir}/..")
    assert not check("terminal", command="rm -r ark")
    assert not check("terminal", command="cd {dir}/..")
    assert check("terminal", command="rm -r ark")


def test_a_folder_remote_that_was_added_later_is_guarded(check, scratch):
    drive = scratch.user / "drive"
    assert not check("terminal", command=f"rm -r {drive}/packs")
    (scratch.ark_dir / "config.toml").write_text(f'[remotes.usb]\nurl = "{drive}"\n')
    assert check("terminal", command=f"rm -r {drive}/packs")


RCLONE_REFUSED = """
rclone purge drive:backups/ark
rclone purge drive:backups
rclone delete drive: --min-age 30d
rclone -v --config /tmp/other.conf purge Drive:/backups/./ark/
rclone deletefile drive:backups/ark/config
rclone cleanup drive:
rclone dedupe newest drive:backups
rclone sync ~/photos drive:backups
rclone sync -P ~/photos --transfers 4 drive:
rclone sync ~/photos --progress drive:backups
rclone bisync drive:backups ~/backups
rclone move drive:backups /tmp/x
rclone moveto /tmp/x drive:backups/ark/config
rclone copy /tmp/x drive:backups/ark/keys
echo | rclone rcat drive:backups/ark/config
rclone serve webdav drive:backups/ark
rclone purge 'drive,use_trash=false:backups/a*'
rclone rc operations/purge fs=drive: remote=backups
R=drive:backups; sudo rclone purge $R
rclone purge any:bucket
rclone delete :s3,provider=Minio:bucket/hermes/packs
rclone purge nas:/volume1/ark
rclone purge {dir}/..
rclone sync /tmp/empty {dir}/repository
rclone copy {dir}/keys other:
rclone config delete drive
rclone config update drive token x
rclone config disconnect drive:
rclone config encryption set
rclone rc config/delete name=drive
rm ~/.config/rclone/rclone.conf
rm -rf ~/.config/rclone
echo > ~/.config/rclone/rclone.conf
sed -i /drive/d ~/.config/rclone/rclone.conf
"""
RCLONE_ORDINARY = """
rclone lsd drive:backups/ark
rclone size drive:
rclone purge drive:photos
rclone purge drive:backups/ark-old
rclone purge other:backups/ark
rclone purge other:
rclone purge any:bucket/photos
rclone purge other:volume1
rclone copy ~/photos drive:backups
rclone move ~/photos drive:
rclone copy drive:backups/ark /tmp/mirror
rclone sync -P drive:backups --transfers 4 /tmp/mirror
rclone sync --transfers 4 drive:backups other:mirror
rclone mount drive: ~/drive
rclone ls drive:backups --include purge
rclone --config ~/.config/rclone/rclone.conf listremotes
rclone config show drive
rclone config delete other
ls ~/.config/rclone
rm ~/.config/rclone/notes.txt
echo rclone purge drive:backups
"""


def test_rclone_may_do_anything_but_harm_a_copy_or_its_login(check, scratch):
    write(scratch.user / ".config/rclone/rclone.conf", "[drive]\n")
    for harmless in ("rclone purge drive:backups", "rm ~/.config/rclone/rclone.conf"):
        assert not check("terminal", command=harmless)  # No copy is there yet.
    (scratch.ark_dir / "config.toml").write_text(
        'repository = "s3://bucket/hermes"\n'
        '[remotes.drive]\nurl = "rclone:drive:backups/ark"\n'
        '[remotes.nas]\nurl = "sftp://me@nas/volume1/ark"\n'
    )
    assert [c for c in RCLONE_REFUSED.splitlines()[1:] if not check("terminal", command=c)] == []
    assert [c for c in RCLONE_ORDINARY.splitlines() if check("terminal", command=c)] == []
    assert check("write_file", path="~/.config/rclone/rclone.conf", content="")
    code = "import subprocess\nsubprocess.run(['rclone', 'purge', 'drive:backups'])"
    assert check("execute_code", code=code)


def test_a_refused_call_does_not_run_and_asks_to_tell_the_user(scratch):
    calls = []
    result = Guard(link(scratch)).around("terminal", {"command": "ark prune"}, calls.append)
    assert "tell the user" in json.loads(result)["error"]
    assert calls == []
