"""What the collector frees, what it leaves, and where it stops."""

import itertools
import os
import time
from collections import Counter

import msgspec
import pytest

from ark.disk import temporary_beside
from ark.errors import Forbidden, StoreFull, Unreachable, Unsupported
from ark.prune import preconditions, trash
from ark.prune.preconditions import Doubt
from ark.repository import model
from ark.repository.catalog import seal_object
from ark.repository.commit import copy_chunks
from ark.repository.crypto import fresh_id
from ark.repository.model import Alert
from ark.repository.records import Bad, Dismiss, Label, Pin, Restored, Undone
from ark.repository.view import View
from ark.store.folder import FolderStore
from ark.text import DAY, HOUR
from tests.retention.world import LAST_ONE, Hooked, World, noise, only

SHARED = noise("shared")


@pytest.fixture
def ripe(world, clock):
    """Every step has work: a retired pack, expired trash, dead and small packs, an old index."""
    world.policy = only(last=2)
    for day in range(12):
        clock.advance(DAY)
        world.prune()
        world.save({"shared": SHARED, "day": noise(day), "SOUL.md": noise(-day, 500)})
    clock.advance(DAY)
    return world


def kinds(world):
    return Counter(name.partition("/")[2].partition("-")[0] for name in world.names("records/"))


def fail_at(number, error, verbs=("put", "list", "delete")):
    counter = itertools.count()

    def hook(verb, name):
        if verb in verbs and next(counter) >= number:
            raise error

    return hook


def test_data_goes_after_seven_days_in_the_trash_and_one_more(world, clock):
    world.policy = LAST_ONE
    first = world.save({"old": noise(1), "shared": SHARED})
    head = world.save({"shared": SHARED})
    assert world.prune(skip_wait=True).forgotten == [first]
    clock.advance(7 * DAY - HOUR)
    assert world.prune(skip_wait=True).deleted == []
    world.check(head)
    clock.advance(2 * HOUR)
    outcome = world.prune()
    assert outcome.deleted == [first] and outcome.waiting_bytes > 20_000
    clock.advance(HOUR)
    world.prune()
    assert world.packs_with(noise(1))
    clock.advance(DAY)
    assert world.prune().freed_bytes > 20_000
    assert not world.packs_with(noise(1))
    assert kinds(world) == {"keep": 1, "drop": 1}
    world.check(head)


def test_a_plan_changes_nothing_and_a_finished_prune_leaves_nothing_to_do(ripe):
    before = dict(ripe.store.objects)
    assert not ripe.plan(skip_wait=True, dry_run=True).idle
    assert ripe.store.objects == before
    ripe.prune(skip_wait=True)
    watched = Hooked(ripe.store)
    ripe.prune(watched, skip_wait=True)
    assert {verb for verb, _ in watched.calls} == {"list", "get"}
    assert len(ripe.names("index/")) == 2


def test_the_deadest_packs_go_first_until_waste_is_under_15_percent(world):
    staying, old = {}, []
    for dead in (0, 1, 2, 7, 9):  # of 20 chunks in each pack
        files = {f"{dead}-{n}": noise(f"{dead}-{n}") for n in range(20)}
        old.append(world.save(files))
        staying |= dict(list(files.items())[dead:])
    homes = {dead: world.packs_with(noise(f"{dead}-19")) for dead in (0, 1, 2, 7, 9)}
    head = world.save(staying)
    world.forget(*old, skip_trash=True)
    world.prune(skip_wait=True)
    moved = {
        dead for dead, packs in homes.items() if world.packs_with(noise(f"{dead}-19")) != packs
    }
    assert 9 in moved and moved <= {7, 9}
    assert world.size("packs/data") < 1.15 * sum(map(len, staying.values()))
    world.check(head)


def test_only_a_purge_rewrites_a_large_pack_for_one_small_secret(world):
    files = {str(n): noise(n) for n in range(20)}
    leaked, head = world.save(files | {"secret": b"hunter2"}), world.save(files)
    world.forget(leaked, skip_trash=True)
    world.prune(skip_wait=True)
    assert world.packs_with(b"hunter2")
    world.prune(purge=True)
    assert not world.packs_with(b"hunter2")
    world.check(head)


def test_small_packs_merge_by_group_with_the_trees_side_by_side(world):
    ids = [world.save({"n": noise(n), "SOUL.md": noise(-n - 1, 9000)}) for n in range(40)]
    world.prune(skip_wait=True)
    assert sorted(name[6:10] for name in world.names("packs/")) == ["data", "meta"]
    assert world.packs_with(noise(-1, 9000))[0].startswith("packs/meta-")
    watched = Hooked(world.store)
    repository = world.open(watched)
    for snapshot in repository.snapshots.values():
        assert len(View(repository, snapshot).children("")) == 2
    assert len(watched.calls) == 3  # the listing, the index, and one window of trees
    world.check(*ids)


def test_a_running_backups_packs_are_left_alone_for_a_day(world, clock):
    world.save()
    with pytest.raises(Unreachable):
        world.save({"new": noise(1)}, store=Hooked(world.store, fail_at(5, Unreachable())))
    assert len(world.names("snapshots/")) == 2 and len(world.kept()) == 1
    assert world.prune().packs_retired == 0
    for _ in range(2):
        clock.advance(DAY)
        world.prune()
    assert len(world.names("snapshots/")) == 1 and not world.packs_with(noise(1))


def duplicated(world):
    head = world.save({"shared": SHARED})
    repository = world.open()
    copy_chunks(repository, repository, [world.key.chunk_id(SHARED)])
    assert len(world.packs_with(SHARED)) == 2
    return head


def test_one_of_two_copies_goes_without_any_rewriting(world):
    head = duplicated(world)
    assert world.prune(skip_wait=True).repacked_bytes == 0
    assert len(world.packs_with(SHARED)) == 1
    world.check(head)


@pytest.mark.parametrize("which", [0, 1])
def test_the_surviving_copy_is_read_back_before_the_other_goes(world, which):
    head = duplicated(world)
    world.flip(world.packs_with(SHARED)[which])
    for _ in range(2):
        world.prune(skip_wait=True)
        world.check(head)
    assert len(world.names("packs/data")) == 1 and "bad" not in kinds(world)


def test_yesterdays_repack_is_read_back_too(world, clock):
    ids = [world.save({"n": noise(n)}) for n in range(5)]
    old = world.names("packs/")
    world.prune()
    [new] = world.names("packs/data") - old
    world.flip(new)
    clock.advance(DAY)
    world.prune()
    assert not old & world.names()
    world.check(*ids)


def test_a_pack_with_a_bad_chunk_goes_once_the_chunk_is_mended(world):
    files = {str(n): noise(n) for n in range(20)}
    head = world.save(files)
    [damaged] = world.names("packs/data")
    world.flip(damaged)
    world.record(Bad(object=damaged, chunks=(world.key.chunk_id(noise(0)),)))
    with pytest.raises(Doubt, match=f"ark forget {head[:8]} --now"):
        world.prune(skip_wait=True)
    world.save(files)
    world.prune(skip_wait=True)
    assert damaged not in world.names() and "bad" not in kinds(world)
    world.check(head)


def test_spent_records_go_and_those_that_history_reads_stay(world, clock):
    world.policy = LAST_ONE
    alert = Alert("open", time.time(), "default/memory", "gone", (), (), "", "memory", "")
    gone = world.save()
    world.record(Label(snapshot=gone, label="x"))
    world.record(Pin(snapshot=gone))
    restored = Restored(home="home", writer="home-writer", selector="all", safety="s", after=gone)
    for record in (restored, Undone(home="home", restore=restored.id, after=gone)):
        world.record(record)
    world.record(Dismiss(home="home", items=(("default/skills", "weather"),)))
    world.record(Dismiss(home="home", alerts=("open",)))
    world.save(alerts=(alert,))
    world.forget(gone)
    clock.advance(500 * DAY)
    world.prune()
    assert kinds(world) == {"keep": 1, "drop": 1, "restored": 1, "undone": 1, "dismiss": 2}
    world.save(alerts=(alert,))  # only now has the home's history moved past them
    world.prune()
    assert kinds(world) == {"keep": 2, "forget": 1, "drop": 1, "dismiss": 1}


def test_day_old_temporary_files_are_swept(tmp_path):
    world = World(FolderStore(str(tmp_path)))
    world.save()
    old, new = (temporary_beside(tmp_path / "packs" / "x") for _ in range(2))
    old.touch()
    new.touch()
    os.utime(old, (time.time() - 2 * DAY,) * 2)
    world.prune()
    assert new.exists() and not old.exists()


def test_a_pin_that_retention_did_not_see_brings_its_snapshot_back(world, clock):
    world.policy = LAST_ONE
    first, _ = world.save({"old": noise(1)}), world.save()
    world.prune()
    world.record(Label(snapshot=first, label="copied here late"))
    clock.advance(30 * DAY)
    world.prune(skip_wait=True)
    world.check(first)


def test_an_undeleted_snapshot_is_not_forgotten_again_at_once(world, clock):
    world.policy = LAST_ONE
    first, _ = world.save({"old": noise(1)}), world.save()
    world.prune()
    trash.undelete(world.open(), world.saved(first))
    clock.advance(29 * DAY)
    world.prune(skip_wait=True)
    world.check(first)
    clock.advance(2 * DAY)
    assert world.prune().forgotten == [first]


def test_a_slow_clock_on_the_machine_that_forgot_does_not_shorten_the_trash(world, clock):
    first, _ = world.save(), world.save()
    clock.advance(-30 * DAY)
    world.forget(first)
    clock.advance(30 * DAY)
    [name] = world.names("records/forget")
    world.store.put(name, world.store.get(name))  # received just now, by the store's clock
    assert world.prune().deleted == []


@pytest.mark.parametrize("hours", [-3, 3, 24 * 365])
def test_nothing_changes_while_the_clocks_disagree(ripe, monkeypatch, hours):
    monkeypatch.setattr(preconditions, "store_time", lambda store: time.time() - hours * HOUR)
    before = dict(ripe.store.objects)
    with pytest.raises(preconditions.WrongClock):
        ripe.prune(skip_wait=True)
    assert ripe.store.objects == before


def test_after_a_crash_at_any_step_all_restores_and_the_next_prune_finishes(ripe):
    whole = ripe.fork()
    watched = Hooked(whole.store)
    whole.prune(watched, skip_wait=True)
    steps = sum(verb != "get" for verb, _ in watched.calls)
    assert steps > 30
    for step in range(steps):
        world = ripe.fork()
        with pytest.raises(Unreachable):
            world.prune(Hooked(world.store, fail_at(step, Unreachable())), skip_wait=True)
        world.check(*whole.kept())
        world.prune(skip_wait=True)
        world.check(*whole.kept())
        assert kinds(world).keys() == kinds(whole).keys()
        assert world.names("snapshots/") == whole.names("snapshots/")
        assert world.size("packs/") < 1.1 * whole.size("packs/")


def test_nothing_is_deleted_after_a_listing_fails(ripe):
    watched = Hooked(ripe.fork().store)
    ripe.prune(watched, skip_wait=True)
    for number in range(sum(verb == "list" for verb, _ in watched.calls)):
        counter = itertools.count()

        def hook(verb, name, number=number, counter=counter):
            if verb == "list" and next(counter) == number:
                raise Unreachable("The listing broke off.")

        store = Hooked(ripe.fork().store, hook)
        with pytest.raises(Unreachable):
            ripe.prune(store, skip_wait=True)
        assert store.calls[-1][0] == "list"


@pytest.mark.parametrize("hidden", ["snapshots/", "records/", "records/keep", "packs/"])
@pytest.mark.parametrize("shown", [0, 0.5])
def test_a_listing_that_is_silently_short_deletes_nothing(ripe, hidden, shown):
    names = sorted(ripe.names(hidden))
    unseen = set(names[int(len(names) * shown) :])
    if hidden == "packs/":
        unseen.update(ripe.packs_with(SHARED))
    before = ripe.names()
    short = Hooked(ripe.store, listed=lambda _, stats: [s for s in stats if s.name not in unseen])
    with pytest.raises(Doubt):
        ripe.prune(short, skip_wait=True)
    assert ripe.names() == before


def test_a_listing_that_is_short_just_once_loses_nothing(ripe):
    whole = ripe.fork()
    watched = Hooked(whole.store)
    whole.prune(watched, skip_wait=True)
    listings = sum(verb == "list" for verb, _ in watched.calls)
    for number, share in itertools.product(range(listings), (0, 0.5)):
        world, counter = ripe.fork(), itertools.count()

        def cut(folder, stats, number=number, share=share, counter=counter):
            return stats[: int(len(stats) * share)] if next(counter) == number else stats

        try:
            world.prune(Hooked(world.store, listed=cut), skip_wait=True)
        except Doubt:
            world.prune(skip_wait=True)
        world.check(*whole.kept())


@pytest.mark.parametrize("kind", ["snapshots/", "records/keep", "records/retire", "packs/"])
def test_an_unreadable_object_stops_it(ripe, kind):
    for name in ripe.names("index/"):
        ripe.store.delete(name)
    damaged = min(ripe.names(kind))
    ripe.flip(damaged, -1)
    before = ripe.names()
    with pytest.raises(Doubt, match=damaged):
        ripe.prune(skip_wait=True)
    assert ripe.names() == before


@pytest.mark.parametrize("harm", ["damaged", "removed"])
def test_an_object_that_repair_wrote_off_stops_it_no_longer(world, harm):
    lost, head = world.save({"old": noise(1)}), world.save()
    [name] = world.saved(lost).objects
    world.flip(name) if harm == "damaged" else world.store.delete(name)
    with pytest.raises(Doubt, match="ark repair"):
        world.prune(skip_wait=True)
    world.record(Bad(object=name))
    world.prune(skip_wait=True)
    assert name not in world.names() and not world.packs_with(noise(1))
    assert kinds(world)["keep"] == 1 and "bad" not in kinds(world)
    world.check(head)


@pytest.mark.parametrize("stranger", ["record", "feature", "name"])
def test_what_a_later_ark_wrote_stops_it(ripe, stranger):
    if stranger == "record":
        name = f"records/hold-{fresh_id()}"
        ripe.store.put(name, seal_object(ripe.key, name, model.encode({"type": "hold"})))
    elif stranger == "feature":
        snapshot = next(iter(ripe.open().snapshots.values()))
        ripe.open().put_snapshot(msgspec.structs.replace(snapshot, features=("new",)))
    else:
        ripe.store.put("snapshots/v2-of-something", b"?")
    before = ripe.names()
    with pytest.raises((Unsupported, Doubt), match="Upgrade Ark"):
        ripe.prune(skip_wait=True)
    assert ripe.names() == before


def test_a_missing_chunk_stops_it_until_that_snapshot_is_given_up(ripe):
    broken = ripe.save({"only here": noise("lost")})
    head = ripe.save()
    ripe.store.delete(ripe.packs_with(noise("lost"))[0])
    before = ripe.names()
    with pytest.raises(Doubt, match=f"snapshot {broken[:8]} needs"):
        ripe.prune(skip_wait=True)
    assert ripe.names() == before
    ripe.forget(broken, skip_trash=True)
    assert broken in ripe.prune(skip_wait=True).deleted
    ripe.check(head)


def test_with_every_snapshot_forgotten_nothing_is_deleted(ripe, clock):
    ripe.forget(*ripe.kept())
    clock.advance(30 * DAY)
    before = ripe.names()
    with pytest.raises(Doubt, match="no snapshot"):
        ripe.prune(skip_wait=True)
    assert ripe.names() == before


def test_a_full_store_still_gets_rid_of_unused_packs(world):
    ids = [world.save({"n": noise(n)}) for n in range(6)]
    world.forget(ids[0], skip_trash=True)

    def full(verb, name):
        if verb == "put" and name.startswith(("packs/", "index/")):
            raise StoreFull("The disk is full.")

    outcome = world.prune(Hooked(world.store, full), skip_wait=True)
    assert "no room" in outcome.problems[0] and outcome.freed_bytes > 19_000
    world.check(*ids[1:])


def test_a_store_with_no_room_even_for_a_record_makes_some_first(ripe):
    full_at = ripe.size()

    def full(verb, name):
        if verb == "put" and ripe.size() >= full_at:
            raise StoreFull("The disk is full.")

    outcome = ripe.prune(Hooked(ripe.store, full))
    assert outcome.forgotten and outcome.deleted and outcome.packs_deleted
    ripe.check()


@pytest.mark.parametrize("refusing", ["", "packs/", "index/"])
def test_a_store_that_turns_out_to_refuse_deletion_does_not_grow(ripe, clock, refusing):
    def refuse(verb, name):
        if verb == "delete" and name.startswith(refusing):
            raise Forbidden("No.")

    sizes, problems = [], []
    for _ in range(30):
        clock.advance(DAY)
        problems += ripe.prune(Hooked(ripe.store, refuse)).problems
        sizes.append(ripe.size())
    assert "refuses to delete" in problems[-1]
    assert sizes[-1] <= sizes[12] <= sizes[0] * 1.5
    ripe.check()
