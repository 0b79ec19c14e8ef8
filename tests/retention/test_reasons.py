"""What retention keeps, and why."""

import time

import pytest

from ark.errors import Unsupported
from ark.prune.retention import worth_copying
from ark.repository.commit import commit
from ark.repository.model import Alert
from ark.repository.needs import Needs
from ark.repository.records import Dismiss, Label, Pin
from ark.repository.view import Structure
from ark.text import DAY, HOUR
from tests.retention.world import LAST_ONE, World, only


def daily(world, clock, days, **fields):
    ids = []
    for _ in range(days):
        clock.advance(DAY)
        ids.append(world.save(**fields))
    return ids


def alert_after(before):
    return Alert("a1", time.time(), "default/memory", "gone", (), (), "Gone.", "memory", before)


def test_the_default_policy_keeps_a_day_and_thins_out_the_rest(world, clock):
    old = daily(world, clock, 70)
    clock.advance(2 * DAY)
    recent = [world.save() for _ in range(30)]
    found = world.reasons()
    assert found[recent[-1]] == "newest"
    assert {found[each] for each in recent[:-1]} == {"within 24h"}
    assert all(found[each] == "hourly" for each in old[-22:])
    assert found[old[0]] == "monthly"
    assert 2 <= sum(found[each] is not None for each in old[:-23]) <= 5


def test_the_users_labels_pins_and_imports_stay_for_good(world, clock):
    world.policy = LAST_ONE
    labelled, pinned, unpinned, plain, head = daily(world, clock, 5)
    imported = world.save(kind="import")
    world.record(Label(snapshot=labelled, label="before the update"))
    for record in (Pin(snapshot=pinned), Pin(snapshot=unpinned)):
        world.record(record)
    world.record(Pin(snapshot=unpinned, pinned=False))
    clock.advance(3000 * DAY)
    assert world.reasons() == {
        labelled: "labelled",
        pinned: "pinned",
        imported: "imported",
        unpinned: None,
        plain: None,
        head: "newest",
    }


def test_only_the_agents_newest_20_labels_hold(world, clock):
    world.policy = LAST_ONE
    ids = daily(world, clock, 26)
    world.record(Label(snapshot=ids[0], label="mine"))
    for each in ids[:25]:
        world.record(Label(snapshot=each, label="the agent's", by_agent=True))
        world.record(Label(snapshot=each, label="and again", by_agent=True))
    assert world.staying() == {ids[0], *ids[5:]}


def test_the_snapshot_before_an_open_alert_stays_90_days(world, clock):
    world.policy = LAST_ONE
    before = world.save()
    daily(world, clock, 2, alerts=(alert_after(before),))
    clock.advance(87 * DAY)
    assert world.reasons()[before] == "before an open alert"
    dismissed = world.fork()
    dismissed.record(Dismiss(home="home", alerts=("a1",)))
    assert dismissed.reasons()[before] is None
    clock.advance(2 * DAY)
    assert world.reasons()[before] is None


def test_one_snapshot_with_a_lost_chat_stays_30_days(world, clock):
    world.policy = LAST_ONE
    earlier, last_with_it = daily(world, clock, 2)
    head = world.save(lost_chat=last_with_it)
    clock.advance(29 * DAY)
    assert world.reasons() == {earlier: None, last_with_it: "holds a lost chat", head: "newest"}
    world.forget(last_with_it)
    assert world.reasons()[earlier] == "holds a lost chat"
    clock.advance(2 * DAY)
    assert world.staying() == {head}


def test_the_last_sound_database_and_populated_home_never_go(world, clock):
    world.policy = LAST_ONE
    _, sound = daily(world, clock, 2)
    *_, populated = daily(world, clock, 3, damaged=True)
    *_, head = daily(world, clock, 3, populated=False, emptied=True)
    clock.advance(3000 * DAY)
    assert world.staying() == {sound, populated, head}
    assert world.reasons()[sound] == "last with a sound database"


def test_a_safety_snapshot_stays_for_undo_and_takes_no_place(world, clock):
    world.policy = only(last=2)
    kept = daily(world, clock, 2)
    safety = world.save(kind="safety")
    clock.advance(29 * DAY)
    assert world.staying() == {*kept, safety}
    clock.advance(2 * DAY)
    assert world.staying() == set(kept)


@pytest.mark.parametrize(
    "junk",
    [
        {"populated": False, "emptied": True},
        {"populated": False},
        {"kind": "checkpoint", "scope": ("memories",)},
        {"kind": "safety"},
        {"kind": "import"},
        "backdated",
        "postdated",
    ],
    ids=str,
)
def test_a_flood_of_junk_pushes_out_no_good_snapshot(world, clock, junk):
    world.policy = only(last=3, hourly=3, daily=4, weekly=3)
    daily(world, clock, 20)
    good, start = world.staying(), time.time()
    for number in range(40):
        if isinstance(junk, dict):
            daily(world, clock, 1, **junk)
        else:
            days = -number / 2 if junk == "backdated" else number + 1
            world.save(time=start + days * DAY - 60)
    assert world.staying() >= good


def test_snapshots_of_an_emptied_home_last_only_a_day(world, clock):
    good = world.save()
    *_, head = daily(world, clock, 5, populated=False, emptied=True)
    assert world.staying() == {good, head}


def test_each_home_follows_its_own_policy(world, clock):
    world.policy = LAST_ONE
    brief = daily(world, clock, 5, home="brief")
    world.policy = only(last=4)
    long = daily(world, clock, 5, home="long")
    assert world.staying() == {brief[-1], *long[1:]}


def test_each_side_of_a_fork_has_its_own_retention(world, clock):
    world.policy = only(last=3)
    shared = daily(world, clock, 4, writer="old")
    old = daily(world, clock, 1, writer="old")
    new = daily(world, clock, 9, writer="new", ancestry={"old": 4})
    assert world.staying() == {*shared[2:], *old, *new[-3:]}


def test_a_home_that_moved_to_another_machine_has_one_retention(world, clock):
    world.policy = only(last=3)
    old = daily(world, clock, 4, writer="old")
    new = daily(world, clock, 2, writer="new", ancestry={"old": 4})
    assert world.staying() == {old[-1], *new}


def test_a_shorter_policy_waits_for_the_user_however_long(world, clock):
    world.policy = only(last=4)
    ids = daily(world, clock, 4)
    world.policy = LAST_ONE
    for _ in range(20):
        ids += daily(world, clock, 1)
        plan = world.plan()
        assert [bound.applied for bound in plan.shorter] == [only(last=4)]
        world.prune()
        assert world.kept() >= set(ids[-4:])
    assert world.reasons()[ids[3]] == "holds the longer policy"

    world.prune(confirm=True)
    assert world.kept() == {ids[-1]}
    daily(world, clock, 3)
    assert not world.plan().shorter
    assert len(world.staying()) == 1


def test_a_longer_policy_applies_at_once_and_going_back_needs_the_user(world, clock):
    world.policy = only(last=2)
    ids = daily(world, clock, 5)
    plan = world.plan(configured={"home-writer": only(last=4)})
    assert not plan.shorter and [saved.snapshot.id for saved in plan.forget] == ids[:1]
    for policy in (only(last=4), only(last=2)):
        world.policy = policy
        daily(world, clock, 1)
    assert world.plan().shorter and len(world.staying()) == 4


def test_a_confirmed_setting_binds_other_machines_before_the_next_backup(world, clock):
    ids = daily(world, clock, 5)
    world.prune(configured={"home-writer": only(last=2)}, confirm=True)
    assert not world.plan().shorter
    assert world.kept() == world.staying() == set(ids[-2:])


def test_a_confirmation_on_one_side_of_a_fork_leaves_the_other_alone(world, clock):
    shared = daily(world, clock, 3, writer="old")
    old = daily(world, clock, 2, writer="old")
    world.policy = LAST_ONE
    new = daily(world, clock, 4, writer="new", ancestry={"old": 3})
    world.prune(confirm=True)
    assert world.kept() == {*shared, *old, new[-1]}


def test_a_policy_from_a_later_ark_stops_retention(world):
    world.save(settings={"retention": {"last": 1, "quarterly": 8}})
    with pytest.raises(Unsupported, match="retention policy of home"):
        world.prune()


def test_a_copy_skips_what_the_destination_would_drop_or_was_told_to_forget(world, clock):
    def copy_to(destination):
        source, there = world.open(), destination.open()
        ids = worth_copying(source, there, time.time())
        snapshots = [source.ledger.saved[each].snapshot for each in ids]
        needs = Needs(Structure(source.chunks.read_structure))
        for snapshot in snapshots:
            needs.add_snapshot(snapshot)
        commit(there, snapshots, needs.chunks, source)
        return ids

    world.policy = only(last=3)
    remote, ids = World(key=world.key), daily(world, clock, 5)
    assert copy_to(remote) == set(ids[2:])
    clock.advance(HOUR)
    remote.forget(ids[3], skip_trash=True)
    remote.prune()
    world.record(Pin(snapshot=ids[0]))
    assert copy_to(remote) == {ids[0], ids[1]}
    assert copy_to(remote) == set()
