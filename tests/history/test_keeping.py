"""The history outlives retention, travels with every copy, expires by its rule, and is mended."""

import json
import random
import shutil
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ark.history import pages
from ark.history.choose import open_history
from ark.history.log import Log, Removals
from ark.machine.machine import Machine
from ark.repository.model import NO_ITEM, Cause, Change
from ark.repository.records import Bad, Dismiss, Expire, Retire
from ark.repository.view import Structure
from ark.repository.vouched import Vouched
from ark.text import DAY
from tests.copies.world import flip
from tests.retention.conftest import clock  # noqa: F401
from tests.support import homes
from tests.support.inprocess import call

ONLY_THE_LAST = '[retention]\nwithin = "0"\nlast = 1\n' + "".join(
    f"{rule} = 0\n" for rule in ("hourly", "daily", "weekly", "monthly")
)


def soul(version):
    return f"{homes.SOUL}\nThis is version {version}.\n"


class Agent:
    """A small home whose policy keeps only the newest snapshot."""

    def __init__(self, scratch, time):
        self.home, self.ark_dir, self.wait = scratch.home, scratch.ark_dir, time.advance
        self.now, self.main = time, scratch.ark_dir / "repository"
        homes.set_memory(self.home, homes.MEMORY)
        homes.write(self.home / "SOUL.md", soul(0))
        self.configure()

    def configure(self, history="1y"):
        homes.write(self.ark_dir / "config.toml", f'history = "{history}"\n{ONLY_THE_LAST}')

    def backup(self, *options, code=0):
        return call("backup", "--json", *options, code=code).json

    def edit(self, version, *options):
        """Save a new version of the soul, and return the id of that change."""
        homes.write(self.home / "SOUL.md", soul(version))
        return f"{self.backup(*options)['snapshot']}.1"

    def thin_out(self, *options):
        """The first prune puts snapshots in the trash, and the second deletes them."""
        call("prune", "--yes", *options)
        self.wait(8 * DAY)
        call("prune", "--purge", "--yes", *options)

    def damage(self, chunk_id, root=None):
        with Machine() as machine:
            repository = machine.opener.open()
            repository.load("meta", "data")
            for slot in repository.locator.slots(chunk_id):
                flip((root or self.main) / slot.pack, slot.offset + 1)
        shutil.rmtree(self.ark_dir / "cache")


@pytest.fixture
def agent(scratch, clock, monkeypatch):  # noqa: F811
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase")
    return Agent(scratch, clock)


def changes():
    with Machine() as machine:
        return list(open_history(machine).log.newest_first())[::-1]


def ids():
    return {change.id for change in changes()}


def kept(*options):
    return [snapshot["id"] for snapshot in call("list", "--json", *options).json["snapshots"]]


def records(kind):
    with Machine() as machine:
        return machine.opener.open().ledger.records(kind)


def is_stored(text):
    """Whether any chunk in any pack holds the text, be the chunk needed or not."""
    with Machine() as machine:
        repository = machine.opener.open()
        repository.load("meta", "data")
        rows = (row for table in repository.locator.tables.values() for row in table.rows())
        return any(text.encode() in repository.chunks.read(row[0]) for row in rows)


@pytest.mark.parametrize("store", ["folder", "bucket"])
def test_changes_outlive_retention_reach_a_remote_and_come_back_with_recover(
    agent, store, request, tmp_path, monkeypatch
):
    url = tmp_path / "far"
    if store == "bucket":
        bucket = request.getfixturevalue("bucket")
        url = bucket.url
        for name, value in bucket.env.items():
            monkeypatch.setenv(name, value)
    homes.add_chat(agent.home, "chat-1", "Baking", ["How do I keep a starter?", "Feed it."])
    homes.add_chat(agent.home, "chat-2")
    agent.backup()
    homes.delete_chat(agent.home, "chat-1")
    agent.backup()
    first, _ = agent.edit(1), agent.edit(2)
    before = changes()
    call("prune", "--yes")
    call("remote", "add", "far", url), call("push")
    assert len(kept("--remote", "far")) == 1

    shutil.rmtree(agent.ark_dir), shutil.rmtree(agent.home)
    call("recover", url, "--yes")
    assert changes() == before
    call("revert", first, "--prefer", "earlier", "--yes")
    assert (agent.home / "SOUL.md").read_text() == soul(0)
    call("restore", "session:chat-1", "--yes")
    assert homes.get_chats(agent.home)["chat-1"] == ["How do I keep a starter?", "Feed it."]


def test_only_a_prune_expires_changes_and_then_their_space_is_freed(agent):
    agent.configure("90d")
    agent.backup()
    old = agent.edit(1)
    agent.wait(50 * DAY)
    recent = agent.edit(2)
    agent.thin_out()
    assert len(kept()) == 1 and is_stored("version 0")
    agent.wait(40 * DAY)
    agent.edit(3)
    assert old in ids()
    call("prune", "--dry-run")
    assert old in ids()
    call("prune", "--yes")
    assert old not in ids() and recent in ids()
    agent.edit(4)
    agent.thin_out()
    assert not is_stored("version 0") and is_stored("version 1")
    call("verify")


def test_a_shorter_setting_expires_nothing_until_it_is_confirmed(agent):
    agent.configure("forever")
    agent.backup()
    old = agent.edit(1)
    agent.wait(800 * DAY)
    call("prune", "--yes")
    agent.configure("30d")
    agent.edit(2)
    call("prune", code=None)
    assert old in ids() and not records(Expire)
    call("prune", "--yes")
    assert old not in ids()


def test_a_change_that_an_open_alert_names_never_expires(agent):
    skill = homes.add_skill(agent.home, "weather") / "SKILL.md"
    text = skill.read_text()
    agent.backup()
    shutil.rmtree(skill.parent)
    agent.backup()
    other = agent.edit(1)
    agent.wait(400 * DAY)
    call("prune", "--yes")
    agent.edit(2)
    agent.thin_out()
    assert other not in ids() and len(kept()) == 1
    call("restore", "skill:weather", "--yes")
    assert skill.read_text() == text


@pytest.mark.parametrize("earlier", ["recent", "due", "expired"])
def test_one_wrongly_dated_snapshot_expires_nothing(agent, earlier):
    agent.backup()
    first = agent.edit(1)
    agent.wait(DAY if earlier == "recent" else 400 * DAY)
    if earlier == "expired":
        call("prune", "--yes")
    wrong, later = agent.edit(2, "--time", "2001-01-01 12:00"), agent.edit(3)
    call("prune", "--yes")
    assert ids() >= {wrong, later}
    assert (first in ids()) == (earlier == "recent")
    agent.wait(400 * DAY)
    call("prune", "--yes")
    assert ids().isdisjoint({first, wrong, later})


def test_a_dismissal_lasts_as_long_as_the_changes_that_it_accepted(agent):
    agent.configure("forever")
    skill = homes.add_skill(agent.home, "weather")
    agent.backup()
    shutil.rmtree(skill)
    agent.backup(), call("dismiss", "all")
    agent.wait(500 * DAY)
    agent.edit(1), call("prune", "--yes")
    assert records(Dismiss)
    agent.configure("1y")
    call("prune", "--yes"), call("prune", "--yes")
    assert not records(Dismiss)


@pytest.mark.parametrize("place", ["workspace/notes.bin", "skills/general/maps/atlas.bin"])
def test_what_the_history_only_names_keeps_its_snapshot_for_30_days(agent, place):
    chance, is_in_skill = random.Random(0), place.startswith("skills/")
    homes.add_skill(agent.home, "maps")
    content = chance.randbytes(500_000) + bytes(10_000_000 * is_in_skill)
    file = homes.write(agent.home / place, content)
    before = agent.backup()["snapshot"]
    if is_in_skill:  # A file of the same size takes its place, so that this is no alert.
        homes.write(file.with_name("blank.bin"), bytes(len(content)))
    file.unlink()
    assert agent.backup()["alerts"] == []
    agent.wait(20 * DAY)
    agent.edit(1), agent.thin_out()
    assert before in kept()
    assert call("cat", f"file:{place}", before).code == 0
    agent.wait(3 * DAY)
    agent.thin_out()
    assert before not in kept()
    assert sum(path.stat().st_size for path in agent.main.glob("packs/*")) < 100_000
    call("log"), call("verify")


@pytest.mark.parametrize("kind", ["memory", "skill", "chat"])
def test_a_dropped_item_really_leaves_the_repository(agent, kind):
    secret, home = "The safe opens with 4711 and a quarter turn.", agent.home
    homes.add_chat(home, "chat-0")
    agent.backup()
    if kind == "memory":
        homes.set_memory(home, [*homes.MEMORY, secret])
    elif kind == "skill":
        homes.add_skill(home, "safe", body=secret), agent.backup()
        homes.add_skill(home, "safe", body=f"{secret}\nTell nobody.")
    else:
        homes.add_chat(home, "safe", "safe", ["How do I open it?", secret])
    agent.backup()
    homes.set_memory(home, homes.MEMORY)
    shutil.rmtree(home / "skills", ignore_errors=True)
    (home / "state.db").unlink(), homes.add_chat(home, "chat-0")
    agent.backup()
    other = agent.edit(1)
    holders = call("lost", "--drop", "safe", "--json").json["snapshots"]
    assert not agent.backup()["unchanged"]
    assert is_stored(secret)
    call("forget", *holders, "--now", "--yes"), call("prune", "--purge", "--yes")
    assert not is_stored(secret)
    assert other in ids()
    call("verify")


def test_joining_and_rewriting_pages_loses_no_change():
    chunks, chance, expected, index = {}, random.Random(0), [], ()

    def add(data, use):
        chunks[chunk_id := len(chunks).to_bytes(32, "big")] = data
        return chunk_id

    blank = Change(
        0, 0, "", "", 0.0, "a/b", "added", "", "", "", "", None, "", (), 0, Cause(), *[NO_ITEM] * 2
    )
    structure, sink = Structure(chunks.__getitem__), SimpleNamespace(add=add)
    for sequence in range(1, 400):
        writer = pages.PageWriter(structure, sink, Log(structure, index, (), Removals()).entries)
        names = ("n" * chance.choice([1] * 30 + [pages.PAGE_BYTES // 2]),)
        own = replace(blank, sequence=sequence, time=chance.random(), names=names)
        count = chance.choice([0, 1, 1, 2, 3] * 8 + [127, 128, 300]) if len(names[0]) == 1 else 3
        new = [replace(own, number=number) for number in range(1, count + 1)]
        writer.append(new)
        expected += new
        if sequence % 97 == 0:
            gone = chance.choice(expected).sequence
            writer.rewrite(lambda e, s=gone: [c for c in structure.page(e.id) if c.sequence != s])
            expected = [change for change in expected if change.sequence != gone]
        index = writer.finish()
    log = Log(structure, index, (), Removals())
    assert list(log.newest_first())[::-1] == expected
    assert len(index) > 1 and len(log.entries) < 200
    assert list(log.since(0.9))[::-1] == [change for change in expected if change.time >= 0.9]
    assert log.of_snapshots(range(0, 400, 7)) == [c for c in expected if c.sequence % 7 == 0]


@pytest.mark.parametrize("remote", [None, "far"], ids=["main", "remote"])
@pytest.mark.parametrize("fate", ["retired", "removed", "bad"])
def test_a_vouched_page_is_walked_again_when_one_of_its_packs_fails(agent, fate, remote, tmp_path):
    agent.backup()
    call("remote", "add", "far", tmp_path / "far")
    agent.edit(1), agent.edit(2), agent.edit(3)

    def look():
        """Return whether every page is vouched for, and the sound packs with an old version."""
        with Machine() as machine:
            repository = machine.opener.open(remote)
            repository.load("meta", "data")
            listed = {entry.id for entry in open_history(machine).log.entries}
            chunk_id = repository.key.chunk_id(soul(1).encode())
            packs = {slot.pack for slot in repository.locator.slots(chunk_id)}
            return listed <= Vouched(repository).pages, packs - repository.locator.retired, chunk_id

    is_vouched, (pack,), chunk_id = look()
    assert is_vouched
    if fate == "removed":
        ((tmp_path / "far" if remote else agent.main) / pack).unlink()
    else:
        record = (
            Retire(packs=(pack,)) if fate == "retired" else Bad(object=pack, chunks=(chunk_id,))
        )
        with Machine() as machine:
            machine.opener.open(remote).put_record(record)
    assert look()[:2] == (False, set())
    agent.edit(4)
    is_vouched, packs, _ = look()
    assert is_vouched and packs and pack not in packs


def hurt(agent, what):
    """Damage the history of a home whose early snapshots are gone. Return the changes' ids."""
    made = [agent.edit(version) for version in (1, 2, 3)]
    agent.thin_out()
    with Machine() as machine:
        history = open_history(machine)
        chunk_id = {
            "page": history.log.entries[2].id,
            "index": history.head.history[0],
            "version": history.repository.key.chunk_id(soul(1).encode()),
        }[what]
    return made, chunk_id


@pytest.mark.parametrize("what", ["page", "index", "version"])
def test_damage_to_the_history_is_told_stops_a_prune_and_is_mended_from_a_copy(
    agent, what, tmp_path
):
    agent.backup()
    made, chunk_id = hurt(agent, what)
    call("remote", "add", "far", tmp_path / "far"), call("push")
    agent.damage(chunk_id)
    (tmp_path / "far").rename(tmp_path / "away")
    found = call("verify", "--json", code=3).json
    assert "1 snapshot restores, but lacks a part of the history of changes" in found["damage"]
    assert [(it["pieces"], it["paths"]) for it in found["affected"]] == [(["history"], [])]
    for command in () if what == "version" else ("log", "lost"):
        assert "so this is incomplete" in call(command, code=3).output
    assert "ark repair" in call("prune", "--now", "--yes", code=1).output
    call("restore", "all", "latest", "--target", tmp_path / "out")

    (tmp_path / "away").rename(tmp_path / "far")
    call("repair"), call("verify"), call("prune", "--now", "--yes")
    assert ids() >= set(made)
    assert "version 1" in call("show", made[1]).stdout


@pytest.mark.parametrize("what", ["page", "index", "version"])
def test_without_a_copy_the_next_backup_goes_on_and_says_what_was_lost(agent, what):
    agent.backup()
    made, chunk_id = hurt(agent, what)
    (damaged,) = kept()
    agent.damage(chunk_id)
    call("verify", code=3)
    told = json.dumps(agent.backup(code=3)["problems"])
    assert ("version of SOUL.md" if what == "version" else "part of the history") in told
    assert ids().intersection(made) == (set() if what == "index" else {made[0], made[2]})
    agent.edit(4), call("log"), call("lost")
    call("forget", damaged, "--now", "--yes"), call("prune", "--purge", "--yes"), call("verify")
    if what != "index":
        call("revert", made[0], "--prefer", "earlier", "--yes")
        assert (agent.home / "SOUL.md").read_text() == soul(0)


def test_an_item_that_a_profile_lost_before_its_rename_can_be_dropped(agent):
    work, secret = agent.home / "profiles/work", "The safe opens with 4711."
    homes.set_memory(work, [*homes.MEMORY, secret]), agent.backup()
    homes.set_memory(work, homes.MEMORY), agent.backup()
    work.rename(work.with_name("office")), agent.backup()
    holders = call("lost", "--drop", "safe", "--json").json["snapshots"]
    assert call("lost", "--all", "--json").json["lost"] == []
    agent.backup()
    call("forget", *holders, "--now", "--yes"), call("prune", "--purge", "--yes")
    assert not is_stored(secret)


def test_the_changes_of_an_alert_that_an_undo_can_reopen_do_not_expire(agent):
    skill = homes.add_skill(agent.home, "weather")
    agent.backup()
    shutil.rmtree(skill)
    agent.backup(), agent.edit(1)
    agent.wait(400 * DAY)
    call("prune", "--yes"), call("restore", "skill:weather", "--yes")
    agent.backup(), call("undo", "--yes")
    assert agent.backup()["alerts"]
    call("restore", "skill:weather", "--yes")
    assert agent.backup()["alerts"] == []


def test_the_log_says_where_a_version_cannot_be_read(agent):
    agent.backup()
    agent.damage(hurt(agent, "version")[1])
    assert "a version cannot be read" in call("log").stdout
