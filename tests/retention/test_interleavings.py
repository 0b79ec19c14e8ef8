"""Writers and collectors take turns at every store call, in orders that a seed decides."""

import itertools
import random
import threading
from contextlib import suppress

import pytest

from ark.errors import ArkError, Damaged
from ark.prune import collector, trash
from ark.prune.deletion import Deleter
from ark.text import DAY
from tests.retention.world import SOAK, Hooked, noise

GARBAGE, SHARED, TRASHED = noise("garbage", 300), noise("shared", 300), noise("trashed", 300)


class Crash(Exception):
    pass


class Turns:
    """Lets one actor run at a time. Some sleep for long, some crash, and no listing is atomic."""

    def __init__(self, seed, store):
        self._chance = random.Random(seed)
        self._switch = self._chance.choice([0.04, 0.1, 0.3])
        self._crash = self._chance.choice([0, 0, 0.01])
        self._store = store
        self._gates = {}
        self._failures = []

    def _pass_on(self):
        if self._gates:
            self._gates[self._chance.choice(sorted(self._gates))].release()

    def _store_for(self, name):
        lock, crashed = threading.Lock(), []  # an actor uploads on threads of its own

        def pause(verb, _):
            with lock:
                if verb != "get" and not crashed:
                    if self._chance.random() < self._switch:
                        self._pass_on()
                        self._gates[name].acquire()
                    if self._chance.random() < self._crash:
                        crashed.append(True)
                if crashed:
                    raise Crash

        def listed(folder, early):
            pause("list", folder)
            late = self._store.list(folder)
            unsure = sorted(set(early) ^ set(late))
            return [*set(early) & set(late), *(s for s in unsure if self._chance.random() < 0.5)]

        return Hooked(self._store, pause, listed)

    def run(self, actors):
        def act(name, actor):
            self._gates[name].acquire()
            try:
                with suppress(Crash, ArkError):  # to fail loudly breaks no promise
                    actor(self._store_for(name))
            except BaseException as error:
                self._failures.append(error)
            del self._gates[name]
            self._pass_on()

        self._gates = {name: threading.Semaphore(0) for name in actors}
        threads = [threading.Thread(target=act, args=pair, daemon=True) for pair in actors.items()]
        for thread in threads:
            thread.start()
        self._pass_on()
        for thread in threads:
            thread.join()
        if self._failures:
            raise RuntimeError("An actor broke.") from self._failures[0]


@pytest.fixture
def start(world, clock):
    """A dead pack, a mostly dead one, and a snapshot whose time in the trash is up."""
    doomed = [world.save({"g": GARBAGE}), world.save({"s": SHARED, "x": noise("x", 900)})]
    world.trashed = world.save({"t": TRASHED})
    world.head = world.save({"s": SHARED})
    world.forget(*doomed, skip_trash=True)
    repository = world.open()
    trash.drop(repository, trash.among(repository, doomed), Deleter(repository))
    world.forget(world.trashed)
    clock.advance(8 * DAY)
    return world


def undelete(world, store, snapshot_id):
    repository = world.open(store)
    if saved := repository.ledger.saved.get(snapshot_id):
        trash.undelete(repository, saved)
        return [snapshot_id]
    return []


def play(start, seed):
    """Returns the world afterwards, and the snapshots that were reported as saved."""
    world, reported = start.fork(), [start.head]

    def first_writer(store):
        reported.append(world.save({"g": GARBAGE, "s": SHARED}, store=store, home="one"))

    def second_writer(store):
        if seed % 2:
            reported.extend(undelete(world, store, start.trashed))
        else:
            reported.append(world.save({"t": TRASHED, "g": GARBAGE}, store=store, home="two"))

    def prunes(store):
        world.prune(store, skip_wait=True)

    actors = {"w1": first_writer, "w2": second_writer, "c1": prunes, "c2": prunes}
    Turns(seed, world.store).run(actors)
    return world, reported


def test_two_writers_and_two_collectors_lose_nothing_and_block_no_later_prune(start):
    saved = 0
    seeds = range(20_000 if SOAK else 150)
    for seed in seeds:
        world, reported = play(start, seed)
        world.check(*reported)
        world.prune(skip_wait=True)
        world.check(*reported)
        assert not world.names("records/retire") and not world.packs_with(noise("x", 900)), seed
        saved += len(reported) - 1
    assert saved > len(seeds)  # so the promise was not kept by failing every writer


def trust_the_plans_snapshots(patch):
    patch.setattr(collector.Collector, "_list_snapshots", lambda self: self._needs.chunks)


def count_only_kept_snapshots(patch):
    def kept_only(self):
        self._repository.refresh("snapshots", "packs")
        self._needs.add_each(saved.snapshot for saved in self._repository.ledger.kept())
        return self._needs.chunks

    patch.setattr(collector.Collector, "_list_snapshots", kept_only)


def secure_nothing(patch):
    patch.setattr(collector.Collector, "_secure", lambda self, needed, doomed: None)


def drop_without_reading_again(patch):
    patch.setattr(trash, "_wanted_again", lambda repository, going: set())


def delete_the_retire_record_first(patch):
    real = Deleter.delete

    def delete(self, names):
        names = set(names)
        if any(name.startswith("packs/") for name in names):
            real(self, collector.due(self._repository, float("inf")))
        return real(self, names)

    patch.setattr(Deleter, "delete", delete)


@pytest.mark.parametrize(
    "break_rule",
    [
        trust_the_plans_snapshots,
        count_only_kept_snapshots,
        secure_nothing,
        drop_without_reading_again,
        delete_the_retire_record_first,
    ],
)
def test_the_check_notices_a_collector_that_breaks_a_rule(start, monkeypatch, break_rule):
    break_rule(monkeypatch)
    with pytest.raises((AssertionError, Damaged)):
        for seed in range(5000):
            world, reported = play(start, seed)
            world.check(*reported)


def sleeping_at(number, meanwhile):
    counter = itertools.count()
    return lambda verb, _: verb != "get" and next(counter) == number and meanwhile()


def steps_of(start, operation):
    world = start.fork()
    store = Hooked(world.store)
    operation(world, store)
    return range(sum(verb != "get" for verb, _ in store.calls))


def test_a_prune_sleeps_at_each_step_while_a_backup_reuses_its_victims(start):
    for step in steps_of(start, lambda world, store: world.prune(store, skip_wait=True)):
        world, reported = start.fork(), []

        def backup(world=world, reported=reported):
            reported.append(world.save({"g": GARBAGE, "t": TRASHED, "x": noise("x", 900)}))

        world.prune(Hooked(world.store, sleeping_at(step, backup)), skip_wait=True)
        world.check(start.head, *reported)
        assert reported


def test_a_backup_sleeps_at_each_step_for_days_of_prunes(start, clock):
    def backup(world, store):
        return world.save({"g": GARBAGE, "new": noise("new")}, store=store)

    outcomes = set()
    for step in steps_of(start, backup):
        world = start.fork()

        def days_pass(world=world):
            for _ in range(3):
                clock.advance(DAY)
                world.prune()

        try:
            world.check(backup(world, Hooked(world.store, sleeping_at(step, days_pass))))
            outcomes.add("saved")
        except Damaged:
            outcomes.add("failed, and said so")
        world.check(start.head, backup(world, world.store))
        world.prune(skip_wait=True)
    assert len(outcomes) == 2
